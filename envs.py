"""Tasks, stimuli and action sets, stepped for a whole population at once.

An agent acts in a Batch, which holds copies of a task in arrays of shape (agents, copies).

    Batch, play            copies of a task; one test episode in each
    Table, Tables          a finite task, which serves training, exact scores and PSM; a batch of it
    cake, spinach          two small tables, on which PSM and bisimulation differ
    CartPoles, Pendulums   Gymnasium's two control tasks, as batches
    colour, round_colour   the stimuli of the room
    ActionSet, Enlarged    more actions that do nothing new, with their similarity K; their batch

Going right twice and then down avoids the hazard x, and reaches the goal:

>>> table = spinach("S.. x.G")
>>> batch = Tables(table, stimuli=[0], copies=1, rng=np.random.default_rng(0))
>>> [batch.step(np.array([[action]])).reward.item() for action in (0, 0, 1)]
[0.0, 0.0, 1.0]
"""

import colorsys
import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import scipy
from numpy.random import Generator
from numpy.typing import ArrayLike

from .fast.exact import returns_from_starts
from .support import Array, InputError, Json
from .support.pixels import centre_pixels

if TYPE_CHECKING:
    from torch import Tensor

__all__ = [
    "ActionSet",
    "Batch",
    "CartPoles",
    "Enlarged",
    "Episodes",
    "Pendulums",
    "Step",
    "Table",
    "Tables",
    "cake",
    "colour",
    "duplicate",
    "no_ops",
    "play",
    "random_actions",
    "round_colour",
    "semi_duplicate",
    "spinach",
]

Colour = tuple[int, int, int]
Policy = Callable[[Array], Array]  # observations (agents, copies, ...) -> actions (agents, copies)
State = TypeVar("State", bound=Hashable)
MOST_STATES = 5000


# Batches


class Step(NamedTuple):
    """One transition in every copy. `after` is the true next observation, even at an ending."""

    before: Array
    action: Array
    reward: Array
    after: Array
    terminated: Array
    ended: Array  # terminated or timed out


class Batch:
    """Copies of a task, in arrays of shape (agents, copies). A copy restarts when it ends."""

    actions: int
    shape: tuple[int, int]
    observation: Array
    has_discrete_actions = True
    observations = 0  # in a finite task, how many there are; an observation is then a number

    @property
    def frames(self) -> "Array | Tensor | None":
        """What a network is shown for each number, where observations are numbers."""
        return None

    def step(self, action: Array, wanted: Array | None = None) -> Step:
        """Take one action in every copy. A slow task may skip the copies that are not wanted."""
        raise NotImplementedError

    def state_dict(self) -> Json:
        """Return where every copy stands."""
        raise NotImplementedError

    def load_state_dict(self, state: Json) -> None:
        """Put every copy back there."""
        raise NotImplementedError

    def close(self) -> None:
        """Free a real simulator."""


class Dynamics(Batch):
    """A batch whose steps are array arithmetic. A subclass says how to start, move and see."""

    def __init__(self, shape: tuple[int, int], limit: int, rng: Generator) -> None:
        self.shape = shape
        self.limit = limit
        self.rng = rng
        self.age = np.zeros(shape, int)
        self.state = self.start()
        self.observation = self.see(self.state)

    def start(self) -> Array:
        """Draw a first state for every copy."""
        raise NotImplementedError

    def move(self, state: Array, action: Array) -> tuple[Array, Array, Array]:
        """Return the next state, the reward, and whether the episode terminates."""
        raise NotImplementedError

    def see(self, state: Array) -> Array:
        """Return a state's observation."""
        return state.astype(np.float32)

    def step(self, action: Array, wanted: Array | None = None) -> Step:
        """Move every copy, and restart those that end."""
        before = self.observation
        self.state, reward, terminated = self.move(self.state, action)
        after = self.see(self.state)
        self.observation = after
        self.age += 1
        ended = terminated | (self.age >= self.limit)
        fresh = self.start()  # drawn for all, so that no agent's luck depends on another's endings
        if ended.any():
            self.state[ended] = fresh[ended]
            self.age[ended] = 0
            self.observation = self.see(self.state)
        return Step(before, action, reward, after, terminated, ended)

    def state_dict(self) -> Json:
        """Return where every copy stands."""
        return {"rng": self.rng.bit_generator.state, "age": self.age, "state": self.state}

    def load_state_dict(self, state: Json) -> None:
        """Put every copy back there."""
        self.rng.bit_generator.state = state["rng"]
        self.age = state["age"]
        self.state = state["state"]
        self.observation = self.see(self.state)


class Episodes(NamedTuple):
    """How episodes went, in arrays of shape (agents, episodes)."""

    returns: Array
    last_reward: Array
    length: Array
    timed_out: Array

    def cut_at(self, limit: int | Array) -> Array:
        """Return which episodes were still going when they met a limit of so many steps."""
        return self.timed_out & (self.length >= limit)


def play(policy: Policy, batch: Batch) -> Episodes:
    """Play every copy of a batch to the end of its episode, which must have one."""
    returns = np.zeros(batch.shape)
    last_reward = np.zeros(batch.shape)
    length = np.zeros(batch.shape, int)
    terminated = np.zeros(batch.shape, bool)
    going = np.ones(batch.shape, bool)
    while going.any():
        step = batch.step(policy(batch.observation), going)
        np.copyto(last_reward, step.reward, where=going)
        returns += last_reward * going
        length += going
        terminated |= step.terminated & going
        going &= ~step.ended
    return Episodes(returns, last_reward, length, ~terminated)


def play_many(begin: Callable[[Batch], Policy], batch: Batch, episodes: int) -> Episodes:
    """Play rounds until each agent has had its episodes. `begin` gives a policy with no memory."""
    rounds = [play(begin(batch), batch) for _ in range(episodes // batch.shape[1])]
    return Episodes(*map(np.hstack, zip(*rounds)))


def copies_for(episodes: int, most: int) -> int:
    """Return how many copies of a task share out the episodes evenly.

    >>> copies_for(25, most=10)
    5
    """
    return max(copies for copies in range(1, most + 1) if episodes % copies == 0)


# Finite tasks


@dataclass(frozen=True)
class Table:
    """A finite task. The first four arrays are [state, action, outcome].

    The agent sees its state's number, unless there is a `view`: under each stimulus, which of the
    `frames` each state shows.
    """

    chance: Array
    successor: Array
    reward: Array
    terminal: Array  # whether the outcome ends the episode
    start: Array  # [state]: the chance of starting there
    limit: int = 1000  # steps until a time-out
    hurry: float = 0.0  # the real task pays reward * (1 - hurry * steps / limit)
    view: Array | None = None  # [stimulus, state]
    frames: Array | None = None  # every distinct image, once

    @classmethod
    def certain(
        cls,
        successor: ArrayLike,
        reward: ArrayLike,
        terminal: ArrayLike,
        start: Array | None = None,
    ) -> "Table":
        """Make a deterministic task from [state, action] tables, by default starting at state 0."""
        successor = np.array(successor, int)[..., None]
        if start is None:
            start = np.arange(len(successor)) == 0
        return cls(
            chance=np.ones(successor.shape),
            successor=successor,
            reward=np.array(reward, float)[..., None],
            terminal=np.array(terminal, bool)[..., None],
            start=start / start.sum(),
        )

    @functools.cached_property
    def views(self) -> Array:
        """The observation of each [stimulus, state]."""
        return np.arange(len(self.start))[None] if self.view is None else self.view

    @property
    def observations(self) -> int:
        """How many distinct observations there are."""
        return len(self.start) if self.frames is None else len(self.frames)

    @functools.cached_property
    def inputs(self) -> Array:
        """Each observation as a network is shown it: centred colours, or else one-hot."""
        if self.frames is None:
            return np.eye(self.observations, dtype=np.float32)
        return centre_pixels(self.frames.astype(np.float32))

    def worth(self, steps: Array) -> Array:
        """Return the share of a reward that the real task pays after so many steps."""
        return 1 - self.hurry * steps / self.limit

    def matrices(self) -> tuple["scipy.sparse.csr_array", Array]:
        """Return P, sparse as (states * actions, states), and R as (states, actions).

        One state is added last, in which every finished episode stays, unpaid.
        """
        states, actions, outcomes = self.chance.shape
        finished = np.zeros((1, actions, outcomes))
        finished[..., 0] = 1
        chance = np.concatenate([self.chance, finished])
        successor = np.where(self.terminal, states, self.successor)
        successor = np.concatenate([successor, np.full(finished.shape, states)])
        row = np.arange((states + 1) * actions).repeat(outcomes)
        P = scipy.sparse.csr_array((chance.ravel(), (row, successor.ravel())))
        R = np.vstack([(self.chance * self.reward).sum(-1), np.zeros(actions)])
        return P, R

    def parts(self, count: int) -> list["Table"]:
        """Split a deterministic task into equal runs of states, of which none leads to another."""
        size = len(self.start) // count
        found = []
        for first in range(0, len(self.start), size):
            run = np.s_[first : first + size, :, 0]
            tables = self.successor[run] - first, self.reward[run], self.terminal[run]
            found.append(Table.certain(*tables, start=np.ones(size)))
        return found

    def ask(self, act: Policy, stimuli: Array) -> Array:
        """Return policy[agent, observation], for all that the stimuli[agent] can show."""
        policy = np.zeros((len(stimuli), self.observations), int)
        shown = self._distinct_views[stimuli].reshape(len(stimuli), -1)
        for first in range(0, shown.shape[1], 256):
            some = shown[:, first : first + 256]
            np.put_along_axis(policy, some, act(some), axis=1)
        return policy

    @functools.cached_property
    def _distinct_views(self) -> Array:
        return np.unique(self.views, axis=1)

    def returns(self, policy: Array, stimuli: Array | None = None) -> Array:
        """Return [agent, stimulus]: in a deterministic task, the exact mean return over starts.

        stimuli[agent] lists the stimuli to score that agent on; the default is all.
        """
        seen = self.views[None] if stimuli is None else self.views[stimuli]
        chosen = policy[np.arange(len(policy))[:, None, None], seen]  # [agent, stimulus, state]
        tables = (x.squeeze(-1) for x in (self.successor, self.reward, self.terminal))
        successor, reward, terminal = tables
        worth = self.worth(np.arange(1, self.limit + 1))
        flat = chosen.reshape(-1, len(self.start))
        means = returns_from_starts(flat, successor, reward, terminal, self.start, worth)
        return means.reshape(chosen.shape[:2])


class Tables(Dynamics):
    """Copies of a table, with a stimulus for each agent or for each copy.

    Except in a `test`, the rewards leave out the table's `hurry`. It depends on a count of steps
    that the agent cannot see, and discounting asks for the same haste.
    """

    def __init__(
        self, table: Table, stimuli: ArrayLike, copies: int, rng: Generator, test: bool = False
    ) -> None:
        self.table = table
        self.test = test
        self.observations = table.observations
        _, self.actions, self.outcomes = table.chance.shape
        agents = len(np.asarray(stimuli))
        self.stimuli = np.reshape(stimuli, (agents, -1))
        # A uniform draw picks the start or the outcome whose threshold it is the first to be under.
        # The outcomes' thresholds are [outcome, state and action].
        self.start_thresholds = table.start.cumsum()[:-1]
        self.thresholds = table.chance.cumsum(-1).reshape(-1, self.outcomes).T[:-1].copy()
        super().__init__((agents, copies), table.limit, rng)

    @property
    def frames(self) -> Array:
        """What a network is shown for each observation."""
        return self.table.inputs

    def start(self) -> Array:
        """Draw first states."""
        return self.start_thresholds.searchsorted(self.rng.random(self.shape), "right")

    def move(self, state: Array, action: Array) -> tuple[Array, Array, Array]:
        """Look the step up, as an index into the flattened tables."""
        cell = state * self.actions + action
        if self.outcomes > 1:
            outcome = (self.rng.random(self.shape) >= self.thresholds.take(cell, 1)).sum(0)
            cell = cell * self.outcomes + outcome
        reward = self.table.reward.take(cell)
        if self.test:
            reward = reward * self.table.worth(self.age + 1)
        return self.table.successor.take(cell), reward, self.table.terminal.take(cell)

    def see(self, state: Array) -> Array:
        """Return what each state shows under its copy's stimulus."""
        return np.asarray(self.table.views[self.stimuli, state])


def explore(
    starts: Sequence[State], actions: int, move: Callable[[State, int], tuple[State, float, bool]]
) -> Table:
    """Return the deterministic task of all that can be reached from `starts`.

    They are numbered first, and episodes begin in the very first.
    move(state, action) gives the next state, the reward, and whether that ends the episode.
    """
    states = list(starts)
    numbers = {state: number for number, state in enumerate(states)}
    rows = []
    for number, state in enumerate(states):  # which grows as new states are found
        row = []
        for action in range(actions):
            after, reward, ends = move(state, action)
            if not ends and after not in numbers:
                numbers[after] = len(states)
                states.append(after)
            row.append((number if ends else numbers[after], reward, ends))
        rows.append(row)
        if len(states) > MOST_STATES:
            raise InputError(f"this task has more than {MOST_STATES:,} states")
    successor, rewards, terminal = np.moveaxis(np.array(rows), -1, 0)
    return Table.certain(successor, rewards, terminal)


def cake(reward: float) -> Table:
    """Return Agarwal et al.'s example: it pays to take the cake (action 0), then to leave it."""
    return Table.certain(
        successor=[[1, 0], [1, 1]], reward=[[reward, 0], [0, reward]], terminal=[[0, 1], [1, 1]]
    )


def spinach(rows: str) -> Table:
    """Return the grid world that is drawn in `rows`, such as "S.x ..G". A # is a wall.

    From the one start S, the goal G pays 1 and a hazard x costs 1, and either ends the episode.
    The actions are right, down, left and up.
    """
    cells: dict[tuple[int, int], str] = {}
    for i, row in enumerate(rows.split()):
        cells |= {(i, j): mark for j, mark in enumerate(row) if mark != "#"}

    def move(place: tuple[int, int], action: int) -> tuple[tuple[int, int], float, bool]:
        down, right = [(0, 1), (1, 0), (0, -1), (-1, 0)][action]
        ahead = place[0] + down, place[1] + right
        if ahead not in cells:
            return place, 0, False
        reward = {"G": 1, "x": -1}.get(cells[ahead], 0)
        return ahead, reward, reward != 0

    return explore([place for place, mark in cells.items() if mark == "S"], 4, move)


# Control tasks


class CartPoles(Dynamics):
    """Gymnasium's CartPole-v1, with a stimulus for each agent or copy: half the pole's length."""

    actions = 2

    def __init__(self, length: Array, copies: int, rng: Generator, limit: int = 500) -> None:
        self.stimuli = np.reshape(length, (len(length), -1))
        super().__init__((len(length), copies), limit, rng)

    def start(self) -> Array:
        """Draw the cart's place and speed, and the pole's angle and spin."""
        return self.rng.uniform(-0.05, 0.05, (*self.shape, 4))

    def move(self, state: Array, action: Array) -> tuple[Array, Array, Array]:
        """Push the cart left or right for 0.02 seconds."""
        gravity = 9.8
        pole_mass = 0.1
        total_mass = 1.1
        length = self.stimuli
        _, speed, angle, spin = state.transpose(2, 0, 1)
        sin = np.sin(angle)
        cos = np.cos(angle)
        force = 20 * action - 10
        moment = pole_mass * length / total_mass
        push = force / total_mass + moment * spin**2 * sin
        inertia = length * (4 / 3 - pole_mass / total_mass * cos**2)
        spin_change = (gravity * sin - cos * push) / inertia
        speed_change = push - moment * spin_change * cos
        state = state + 0.02 * np.stack([speed, speed_change, spin, spin_change], axis=-1)
        has_fallen = (abs(state[..., 0]) > 2.4) | (abs(state[..., 2]) > np.radians(12))
        return state, np.ones(self.shape), has_fallen


class Pendulums(Dynamics):
    """Gymnasium's Pendulum-v1, in which action a applies torques[a]."""

    def __init__(
        self, shape: tuple[int, int], rng: Generator, torques: ArrayLike = (-2, 0, 2)
    ) -> None:
        self.torques = np.array(torques, float)
        self.actions = len(self.torques)
        super().__init__(shape, 200, rng)

    def start(self) -> Array:
        """Draw the angle from upright, and the spin."""
        return self.rng.uniform(-1, 1, (*self.shape, 2)) * [np.pi, 1]

    def move(self, state: Array, action: Array) -> tuple[Array, Array, Array]:
        """Apply a torque for 0.05 seconds."""
        angle, spin = state.transpose(2, 0, 1)
        torque = self.torques[action]
        tilt = (angle + np.pi) % (2 * np.pi) - np.pi
        cost = tilt**2 + 0.1 * spin**2 + 0.001 * torque**2
        spin = (spin + 0.05 * (15 * np.sin(angle) + 3 * torque)).clip(-8, 8)
        angle = angle + 0.05 * spin
        return np.dstack([angle, spin]), -cost, np.zeros(self.shape, bool)

    def see(self, state: Array) -> Array:
        """Return the angle's cosine and sine, and the spin."""
        angle, spin = state.transpose(2, 0, 1)
        return np.dstack([np.cos(angle), np.sin(angle), spin]).astype(np.float32)


# Stimuli


def colour(hue: float, saturation: float = 100) -> Colour:
    """Return the RGB bytes of a hue in degrees and a saturation in percent, at full brightness.

    >>> colour(30)
    (255, 128, 0)
    """
    r, g, b = colorsys.hsv_to_rgb(hue / 360 % 1, saturation / 100, 1)
    return round(255 * r), round(255 * g), round(255 * b)


def round_colour(hue: float) -> Colour:
    """Return a colour on a true circle round grey.

    `colour` follows a hexagon, whose corners (yellow, green, ...) excite a network most, whatever
    it was trained on.

    >>> round_colour(0)
    (255, 64, 64)
    """
    r, g, b = (round(127.5 * (1 + np.cos(np.radians(hue - phase)))) for phase in (0, 120, 240))
    return r, g, b


# Action sets (Zhou et al. 2022)

RANDOM = -1  # in an action set, an action that performs a random one


class ActionSet(NamedTuple):
    """Actions that stand for a task's own, and how alike they are."""

    base: Array  # which of the task's actions each one performs
    similarity: Array  # K

    @classmethod
    def of(cls, base: Array) -> "ActionSet":
        """Make the set in which actions are alike exactly when they do the same."""
        return cls(base, 1.0 * (base[:, None] == base))

    def perform(self, action: Array | int, rng: Generator) -> Array:
        """Return the task's own actions that these stand for."""
        base: Array = self.base[action]
        if self.base.min() != RANDOM:
            return base
        drawn = rng.integers(self.base.max() + 1, size=np.shape(base))
        return np.where(base == RANDOM, drawn, base)

    def shuffled(self, rng: Generator) -> "ActionSet":
        """Return the same actions in a random order."""
        order = rng.permutation(len(self.base))
        return ActionSet(self.base[order], self.similarity[np.ix_(order, order)])


def duplicate(actions: int, copies: int) -> ActionSet:
    """Return `copies` of each action side by side, the original included.

    >>> duplicate(2, 3).base
    array([0, 0, 0, 1, 1, 1])
    """
    return ActionSet.of(np.arange(actions).repeat(copies))


def no_ops(actions: int, copies: int) -> ActionSet:
    """Return the task's actions, then action 0 again until there are `copies` times as many.

    >>> no_ops(3, 2).base
    array([0, 1, 2, 0, 0, 0])
    """
    added = np.zeros(actions * (copies - 1), int)
    return ActionSet.of(np.concatenate([np.arange(actions), added]))


def random_actions(actions: int, copies: int) -> ActionSet:
    """Return the task's actions, then random ones until there are `copies` times as many."""
    added = np.full(actions * (copies - 1), RANDOM)
    return ActionSet.of(np.concatenate([np.arange(actions), added]))


def semi_duplicate(h: float, copies: int = 5) -> tuple[ActionSet, Array]:
    """Return a full push each way with weak copies of strength h, and `copies` of no push.

    The strength of each base action is returned too. K is 1 between equal pushes, and h between a
    full push and its weak copies.

    >>> actions, strengths = semi_duplicate(0.5, copies=2)
    >>> strengths[actions.base], actions.similarity[0]
    (array([-1. , -0.5,  0. ,  0. ,  1. ,  0.5]), array([1. , 0.5, 0. , 0. , 0. , 0. ]))
    """
    if not 0 < h <= 1:
        raise InputError(f"the weak actions' strength h must be above 0 and at most 1, not {h}")
    strengths = np.array([-1, -h, 0, 1, h])
    base = np.repeat(np.arange(5), [1, copies - 1, copies, 1, copies - 1])
    push = strengths[base]
    is_equal = push[:, None] == push
    is_same_way = push[:, None] * push > 0
    return ActionSet(base, np.where(is_equal, 1, h * is_same_way)), strengths


class Enlarged(Batch):
    """A batch that is played through a larger action set."""

    def __init__(self, batch: Batch, actions: ActionSet, rng: Generator) -> None:
        self.batch = batch
        self.action_set = actions
        self.rng = rng
        self.actions = len(actions.base)
        self.shape = batch.shape
        self.observation = batch.observation
        self.observations = batch.observations

    @property
    def frames(self) -> "Array | Tensor | None":
        """The task's own frames."""
        return self.batch.frames

    def step(self, action: Array, wanted: Array | None = None) -> Step:
        """Perform the task's own action, and record the one that was chosen."""
        step = self.batch.step(self.action_set.perform(action, self.rng), wanted)
        self.observation = self.batch.observation
        return step._replace(action=action)

    def state_dict(self) -> Json:
        """Return where every copy stands."""
        return {"batch": self.batch.state_dict(), "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: Json) -> None:
        """Put every copy back there."""
        self.batch.load_state_dict(state["batch"])
        self.rng.bit_generator.state = state["rng"]
        self.observation = self.batch.observation
