"""Tasks and their stimuli, stepped for a whole population at once.

    Table       a finite task: successors, rewards, endings and a frame for each state
    room        MiniGrid's empty room as a table, with goals of any colour
    Batch       copies of a task, in arrays of shape (agents, copies)
    Tables      a batch that looks its steps up in a table
    CartPoles   a batch of Gymnasium's CartPole, with a pole length for each agent
    Pendulums   a batch of Gymnasium's Pendulum, with a few fixed torques
    MDP, MDPs   a finite task whose steps may be random, and a batch of it
    Jump        the jumping task; `cake` and `spinach` are smaller examples of PSM
    ActionSet   a larger set of actions with its similarity K: duplicate, semi_duplicate, ...
    play        the return of one episode in every copy of a batch

A table is scored exactly, from every start. Turning left for ever never reaches the goal:

>>> table = room(5, ((colour(120),),))
>>> float(table.returns(np.zeros((1, len(table.frames)), int))[0, 0])
0.0
"""

import colorsys
import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from .support import Array, InputError

__all__ = [
    "MDP", "ActionSet", "Batch", "CartPoles", "Enlarged", "Jump", "MDPs", "Pendulums", "Step",
    "Table", "Tables", "cake", "colour", "duplicate", "no_ops", "play", "random_actions", "room",
    "semi_duplicate", "spinach",
]  # fmt: skip

Colour = tuple[int, int, int]
Policy = Callable[[Array], Array]  # observations (agents, copies, ...) -> actions (agents, copies)

MAX_STATES = 5000
TILE = 8  # pixels along a tile's side, as in MiniGrid's RGB wrappers


@dataclass(frozen=True)
class Table:
    """A deterministic task with S states and A actions, seen under several stimuli."""

    successor: Array  # (S, A)
    reward: Array  # (S, A)
    terminal: Array  # (S, A): whether the action ends the episode
    starts: Array  # the states in which an episode may start, all equally likely
    view: Array  # (stimuli, S): which frame the agent sees
    frames: Array  # every distinct observation, once
    limit: int  # steps until a time-out
    hurry: float = 0.0  # the real task pays reward * (1 - hurry * steps / limit)

    @functools.cached_property
    def inputs(self) -> Array:
        """The frames as a network is shown them."""
        return centre_pixels(self.frames.astype(np.float32))

    def parts(self, count: int) -> list["MDP"]:
        """Return the task as MDPs: `count` equal runs of states, of which none leads to another."""
        runs = zip(*(np.split(x, count) for x in (self.successor, self.reward, self.terminal)))
        return [MDP.certain(to % len(to), paid, ends, np.ones(len(to))) for to, paid, ends in runs]

    def ask(self, act: Policy, stimuli: Array) -> Array:
        """Return policy[agent, frame], for the frames that the stimuli[agent] can show."""
        policy = np.zeros((len(stimuli), len(self.frames)), int)
        shown = self._distinct_views[stimuli].reshape(len(stimuli), -1)
        for start in range(0, shown.shape[1], 256):
            frames = shown[:, start : start + 256]
            np.put_along_axis(policy, frames, act(frames), axis=1)
        return policy

    @functools.cached_property
    def _distinct_views(self) -> Array:
        return np.unique(self.view, axis=1)

    def returns(self, policy: Array, stimuli: Array | None = None) -> Array:
        """Return [agent, stimulus], the exact mean over starts of policy[agent, frame]'s return.

        stimuli[agent] lists the stimuli to score that agent on; the default is all.
        """
        view = self.view[None] if stimuli is None else self.view[stimuli]
        chosen = policy[np.arange(len(policy))[:, None, None], view]
        agents, count, states = chosen.shape
        chosen = chosen.reshape(-1, states)
        lane = np.repeat(np.arange(len(chosen)), len(self.starts))
        state = landmark = np.tile(self.starts, len(chosen))
        total = np.zeros(len(chosen))
        loops_pay = self.reward[~self.terminal].any()
        for t in range(1, self.limit + 1):
            action = chosen[lane, state]
            paid = np.bincount(lane, self.reward[state, action], len(total))
            total += paid * (1 - self.hurry * t / self.limit)
            going, state = ~self.terminal[state, action], self.successor[state, action]
            if not loops_pay:  # Brent's cycle detection: an episode that loops is over
                going &= state != landmark
            landmark = state if t.bit_count() == 1 else landmark
            lane, state, landmark = lane[going], state[going], landmark[going]
            if not len(lane):
                break
        return total.reshape(agents, count) / len(self.starts)


def centre_pixels(x: Any) -> Any:
    """Bring colours to about -1 to 1, in place. The scale is fixed, so no test hue leaks in."""
    x -= 96
    x *= 1 / 128
    return x


def colour(hue: float, saturation: float = 100) -> Colour:
    """Return the RGB bytes of a hue in degrees and a saturation in percent, at full brightness.

    >>> colour(30)
    (255, 128, 0)
    """
    r, g, b = colorsys.hsv_to_rgb(hue / 360 % 1, saturation / 100, 1)
    return round(255 * r), round(255 * g), round(255 * b)


def round_colour(hue: float) -> Colour:
    """Return a colour on a true circle round grey. `colour` follows a hexagon, whose corners
    (yellow, green, ...) excite a network most, whatever it was trained on.

    >>> round_colour(0)
    (255, 64, 64)
    """
    r, g, b = (round(127.5 * (1 + np.cos(np.radians(hue - phase)))) for phase in (0, 120, 240))
    return r, g, b


@functools.lru_cache(maxsize=2)
def room(
    size: int,
    stimuli: tuple[tuple[Colour, ...], ...],
    pixels: bool = False,
    pays: tuple[float, ...] = (1.0,),
) -> Table:
    """Return MiniGrid's empty room, with the agent and the goals placed at random.

    Goal k pays pays[k], and has the colour stimuli[i][k] under stimulus i. The actions are left,
    right and forward. A frame is the egocentric view: 56 x 56 pixels, or each tile's mean colour.
    """
    from minigrid.utils.rendering import highlight_img

    successor, reached, seen, images, goals = _enumerate_room(size, len(pays))
    if pixels:
        goals = goals.repeat(TILE, axis=1).repeat(TILE, axis=2)
    else:
        images = images.reshape(-1, 7, TILE, 7, TILE, 3).mean(axis=(2, 4), dtype=np.float32)
    # MiniGrid knows six colours and caches its tiles by name, so the goals are painted here.
    paints = np.array(stimuli, np.uint8)
    highlight_img(paints)
    frames: dict[bytes, int] = {}
    view = []
    for paint in paints:
        painted = np.where(goals[..., None] >= 0, paint[goals], images)
        index = [frames.setdefault(frame.tobytes(), len(frames)) for frame in painted]
        view.append(np.array(index)[seen])
    return Table(
        successor=successor,
        reward=np.where(reached >= 0, np.array(pays)[reached], 0.0),
        terminal=reached >= 0,
        starts=np.arange(len(successor)),
        view=np.array(view),
        frames=np.frombuffer(b"".join(frames), images.dtype).reshape(-1, *images.shape[1:]),
        limit=4 * size**2,
        hurry=0.9,
    )


def room_states(size: int, goals: int = 1) -> list[tuple[Any, ...]]:
    """List a room's states in table order: (goal cells..., agent's cell, agent's direction)."""
    cells = itertools.product(range(1, size - 1), repeat=2)
    return [(*at, facing) for at in itertools.permutations(cells, goals + 1) for facing in range(4)]


@functools.cache
def _enumerate_room(size: int, count: int) -> tuple[Array, Array, Array, Array, Array]:
    """Try every action in every state of the real environment, and render each distinct view.

    Return successor[s, a]; the goal reached[s, a], or -1; the view seen[s]; and for each view,
    its image and which goal lies on each tile, or -1.
    """
    from minigrid.core.constants import OBJECT_TO_IDX
    from minigrid.core.world_object import Goal
    from minigrid.envs import EmptyEnv

    env: Any = EmptyEnv(size=size)
    env.reset(seed=0)
    env.grid.set(size - 2, size - 2, None)
    look, env.gen_obs = env.gen_obs, lambda: None  # step() need not draw what each state will
    index = {state: s for s, state in enumerate(room_states(size, count))}
    successor, reached = np.zeros((len(index), 3), int), np.full((len(index), 3), -1)
    views: dict[bytes, int] = {}
    seen, images, goals = [], list[Array](), []
    for (*cells, agent, facing), s in index.items():
        for cell, name in zip(cells, ("red", "green")):  # colour codes 0 and 1 number the goals
            env.grid.set(*cell, Goal(name))
        env.agent_pos, env.agent_dir = agent, facing
        codes = look()["image"]
        seen.append(views.setdefault(codes.tobytes(), len(views)))
        if len(views) > len(images):
            images.append(env.get_frame(tile_size=TILE, agent_pov=True))
            kind, number, _ = codes.T.astype(int)
            goals.append(np.where(kind == OBJECT_TO_IDX["goal"], number, -1))
        for action in range(3):
            env.agent_pos, env.agent_dir = agent, facing
            if env.step(action)[2]:
                successor[s, action], reached[s, action] = s, cells.index(env.agent_pos)
            else:
                successor[s, action] = index[(*cells, env.agent_pos, env.agent_dir)]
        for cell in cells:
            env.grid.set(*cell, None)
    return successor, reached, np.array(seen), np.array(images), np.array(goals)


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
    observations = 0  # in a finite task, how many there are; an observation is then a number
    frames: Any = None  # what a network is shown for each number, where observations are numbers

    def step(self, action: Array, wanted: Array | None = None) -> Step:
        """Take one action in every copy. A slow task may skip the copies that are not wanted."""
        raise NotImplementedError

    def close(self) -> None:
        """Free a real simulator."""


class Dynamics(Batch):
    """A batch whose steps are array arithmetic. A subclass says how to start, move and see."""

    KEPT = "rng", "age", "state", "observation"  # what a checkpoint holds: see sweep.Job.keep

    def __init__(self, shape: tuple[int, int], limit: int, rng: Generator) -> None:
        self.shape, self.limit, self.rng = shape, limit, rng
        self.age = np.zeros(shape, int)
        self.state = self.start()
        self.observation = self.see(self.state)

    def start(self) -> Array:
        raise NotImplementedError

    def move(self, state: Array, action: Array) -> tuple[Array, Array, Array]:
        """Return the next state, the reward, and whether the episode terminates."""
        raise NotImplementedError

    def see(self, state: Array) -> Array:
        return state.astype(np.float32)

    def step(self, action: Array, wanted: Array | None = None) -> Step:
        before = self.observation
        self.state, reward, terminated = self.move(self.state, action)
        self.observation = after = self.see(self.state)
        self.age += 1
        ended = terminated | (self.age >= self.limit)
        fresh = self.start()  # drawn for all, so that no agent's luck depends on another's endings
        if ended.any():
            self.state[ended], self.age[ended] = fresh[ended], 0
            self.observation = self.see(self.state)
        return Step(before, action, reward, after, terminated, ended)


class Tables(Dynamics):
    """A table, with a stimulus for each agent or each copy. An observation is a frame's number.

    Rewards leave out the table's `hurry`, which depends on a step count that the agent cannot
    see; discounting asks for the same haste.
    """

    def __init__(self, table: Table, stimuli: Any, copies: int, rng: Generator) -> None:
        self.table, self.stimuli = table, np.reshape(stimuli, (len(stimuli), -1))
        self.actions, self.observations = table.successor.shape[1], len(table.frames)
        super().__init__((len(stimuli), copies), table.limit, rng)

    def start(self) -> Array:
        return self.table.starts[self.rng.integers(len(self.table.starts), size=self.shape)]

    def move(self, state: Array, action: Array) -> tuple[Array, Array, Array]:
        table, at = self.table, state * self.actions + action
        return table.successor.take(at), table.reward.take(at), table.terminal.take(at)

    def see(self, state: Array) -> Array:
        return self.table.view[self.stimuli, state]

    @property
    def frames(self) -> Array:
        return self.table.inputs


class CartPoles(Dynamics):
    """Gymnasium's CartPole-v1, with half the pole's length given for each agent or each copy."""

    actions = 2

    def __init__(self, length: Array, copies: int, rng: Generator, limit: int = 500) -> None:
        self.length = np.reshape(length, (len(length), -1))
        super().__init__((len(length), copies), limit, rng)

    def start(self) -> Array:
        return self.rng.uniform(-0.05, 0.05, (*self.shape, 4))

    def move(self, state: Array, action: Array) -> tuple[Array, Array, Array]:
        gravity, pole, total, tau = 9.8, 0.1, 1.1, 0.02
        _, speed, angle, spin = state.transpose(2, 0, 1)
        sin, cos, moment = np.sin(angle), np.cos(angle), pole * self.length / total
        push = (20 * action - 10) / total + moment * spin**2 * sin
        turn = (gravity * sin - cos * push) / (self.length * (4 / 3 - pole / total * cos**2))
        state = state + tau * np.stack([speed, push - moment * turn * cos, spin, turn], axis=-1)
        fell = (abs(state[..., 0]) > 2.4) | (abs(state[..., 2]) > np.pi / 15)
        return state, np.ones(self.shape), fell


class Pendulums(Dynamics):
    """Gymnasium's Pendulum-v1, in which action a applies torques[a]."""

    def __init__(self, shape: tuple[int, int], rng: Generator, torques: Any = (-2, 0, 2)) -> None:
        self.torques, self.actions = np.array(torques, float), len(torques)
        super().__init__(shape, 200, rng)

    def start(self) -> Array:
        return self.rng.uniform(-1, 1, (*self.shape, 2)) * [np.pi, 1]

    def move(self, state: Array, action: Array) -> tuple[Array, Array, Array]:
        angle, spin, torque = state[..., 0], state[..., 1], self.torques[action]
        cost = ((angle + np.pi) % (2 * np.pi) - np.pi) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        state = state.copy()
        state[..., 1] = (spin + 0.05 * (15 * np.sin(angle) + 3 * torque)).clip(-8, 8)
        state[..., 0] += 0.05 * state[..., 1]
        return state, -cost, np.zeros(self.shape, bool)

    def see(self, state: Array) -> Array:
        seen = np.empty((*self.shape, 3), np.float32)
        seen[..., 0] = np.cos(state[..., 0])
        seen[..., 1] = np.sin(state[..., 0])
        seen[..., 2] = state[..., 1]
        return seen


class MDP(NamedTuple):
    """A fully observed finite task. The first four arrays are (states, actions, outcomes)."""

    chance: Array
    successor: Array
    reward: Array
    terminal: Array
    start: Array  # (states,): the chance of starting there
    limit: int = 1000
    hurry: float = 0.0  # the real task pays reward * (1 - hurry * steps / limit)

    @classmethod
    def certain(cls, successor: Any, reward: Any, terminal: Any, start: Any = None) -> "MDP":
        """Make a deterministic task from (states, actions) tables, by default starting at 0."""
        to, paid, ends = (np.array(table)[..., None] for table in (successor, reward, terminal))
        start = np.arange(len(to)) == 0 if start is None else start
        return cls(np.ones(to.shape), to, 1.0 * paid, ends > 0, start / start.sum())

    def matrices(self) -> tuple[Any, Array]:
        """Return P, sparse as (states * actions, states), and R as (states, actions). One state
        is added last, in which every finished episode stays, unpaid."""
        from scipy import sparse

        states, actions, outcomes = self.chance.shape
        rows = np.r_[
            np.arange(states * actions).repeat(outcomes), states * actions + np.r_[:actions]
        ]
        columns = np.append(np.where(self.terminal, states, self.successor), [states] * actions)
        p = sparse.csr_array((np.append(self.chance, [1] * actions), (rows, columns)))
        return p, np.vstack([(self.chance * self.reward).sum(-1), np.zeros(actions)])


def explore(starts: Sequence[Any], actions: int, move: Callable[[Any, int], Any]) -> MDP:
    """Return the deterministic task of all that can be reached from `starts`, which become its
    first states. move(state, action) gives the next state, the reward and whether that ends it."""
    states, rows = list(starts), list[Any]()
    index = {state: i for i, state in enumerate(states)}
    for state in states:
        row = []
        for after, reward, ended in (move(state, action) for action in range(actions)):
            if not ended and index.setdefault(after, len(states)) == len(states):
                states.append(after)
            row.append((len(rows) if ended else index[after], reward, ended))
        rows.append(row)
        if len(states) > MAX_STATES:
            raise InputError(f"this task has more than {MAX_STATES:,} states")
    successor, reward, terminal = np.transpose(rows, (2, 0, 1))
    return MDP.certain(successor.astype(int), reward, terminal)


def cake(reward: float) -> MDP:
    """Agarwal et al.'s example: it pays to take the cake (action 0), and then to leave it."""
    return MDP.certain([[1, 0], [1, 1]], [[reward, 0], [0, reward]], [[0, 1], [1, 1]])


def spinach(rows: str) -> MDP:
    """Return the grid world drawn in `rows`, such as "S.x ..G": from S, the goal G pays 1 and a
    hazard x costs 1, and either ends the episode. The actions are right, down, left and up."""
    cells = {(i, j): c for i, row in enumerate(rows.split()) for j, c in enumerate(row) if c != "#"}

    def move(at: tuple[int, int], action: int) -> tuple[Any, int, bool]:
        to = at[0] + (0, 1, 0, -1)[action], at[1] + (1, 0, -1, 0)[action]
        reward = {"G": 1, "x": -1}.get(cells.get(to, "."), 0)
        return to if to in cells else at, reward, reward != 0

    return explore([at for at, c in cells.items() if c == "S"], 4, move)


@dataclass(frozen=True)
class Jump:
    """The jumping task (Tachet des Combes et al. 2018): run right (action 0), and jump (action 1)
    just in time to clear an obstacle. A green obstacle pays to be run into instead.

    A state is (x, steps into a jump, whether a green obstacle has been touched).

    >>> sum(Jump(20, 10).demonstration()[2])
    156
    """

    position: int
    height: int
    colour: str = "white"

    def __post_init__(self) -> None:
        if self.position not in range(14, 48) or self.height not in range(41):
            raise InputError("the obstacle's position must be 14 to 47, and the height 0 to 40")
        if self.colour not in ("white", "red", "green"):
            raise InputError(f"the obstacle must be white, red or green, not {self.colour!r}")

    def move(self, state: Any, action: int) -> tuple[Any, int, bool]:
        x, air, touched = state[0] + 1, (state[1] + 1) % 32 if state[1] or action else 0, state[2]
        contact = self.position - 5 < x < self.position + 9 and min(air, 32 - air) < 10
        if contact and not touched:
            green = self.colour == "green"
            return (x, air, green), 99 if green and not air else -1, not green or x == 56
        return (x, air, touched), 101 if x == 56 else 1, x == 56

    def draw(self, state: Any) -> Array:
        """Return 60 x 60 greys with the floor at the top, or in colour the right way up."""
        x, y = state[0], self.height + min(state[1], 32 - state[1])
        paint = {"white": [0.5], "red": [0.5, 0, 0], "green": [0, 0.5, 0]}[self.colour]
        image = np.zeros((60, 60, len(paint)), np.float32)
        image[y : y + 10, x : x + 5] = 1
        image[self.height : self.height + 10, self.position : self.position + 9] = paint
        image[[0, 59, self.height]] = image[:, [0, 59]] = 1
        return image[..., 0] if self.colour == "white" else image[::-1].copy()

    def demonstration(self) -> tuple[list[Any], list[int], list[int]]:
        """Return the best episode's 56 states, actions and rewards."""
        actions = [int(t == self.position - 14 and self.colour != "green") for t in range(56)]
        states, rewards = [(0, 0, False)], []
        for action in actions:
            state, reward, _ = self.move(states[-1], action)
            states.append(state)
            rewards.append(reward)
        return states[:-1], actions, rewards

    def finite(self) -> MDP:
        """Return the task as an MDP whose first 56 states are the best episode's."""
        return explore(self.demonstration()[0], 2, self.move)


class MDPs(Dynamics):
    """Copies of an MDP. An observation is the state's number, which a network sees one-hot.

    As in Tables, the rewards leave out the task's `hurry`, except in a `test`.
    """

    def __init__(
        self, task: MDP, shape: tuple[int, int], rng: Generator, test: bool = False
    ) -> None:
        self.hurry = task.hurry if test else 0.0
        self.observations, self.actions, self.outcomes = task.chance.shape
        self.task, self.starts = task, task.start.cumsum()[:-1]
        self.thresholds = task.chance.cumsum(-1).reshape(-1, self.outcomes).T[:-1].copy()
        super().__init__(shape, task.limit, rng)

    def start(self) -> Array:
        return self.starts.searchsorted(self.rng.random(self.shape), "right")

    def move(self, state: Array, action: Array) -> tuple[Array, Array, Array]:
        task, at = self.task, state * self.actions + action
        outcome = (self.rng.random(self.shape) >= self.thresholds.take(at, 1)).sum(0)
        at = at * self.outcomes + outcome
        reward = task.reward.take(at)
        if self.hurry:
            reward = reward * (1 - self.hurry * (self.age + 1) / self.limit)
        return task.successor.take(at), reward, task.terminal.take(at)

    def see(self, state: Array) -> Array:
        return state.copy()

    @property
    def frames(self) -> Array:
        return np.eye(self.observations, dtype=np.float32)


class ActionSet(NamedTuple):
    """Actions that stand for a task's own, and how alike they are (Zhou et al. 2022)."""

    base: Array  # which of the task's actions each one performs; -1 draws one afresh at every step
    similarity: Array  # K

    @classmethod
    def of(cls, base: Array) -> "ActionSet":
        """Make the set in which actions are alike exactly when they do the same."""
        return cls(base, 1.0 * (base[:, None] == base))

    def perform(self, action: Any, rng: Generator) -> Array:
        base = self.base[action]
        if self.base.min() >= 0:
            return base
        return np.where(base < 0, rng.integers(self.base.max() + 1, size=np.shape(base)), base)

    def shuffled(self, rng: Generator) -> "ActionSet":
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
    return ActionSet.of(np.r_[:actions, np.zeros(actions * (copies - 1), int)])


def random_actions(actions: int, copies: int) -> ActionSet:
    """Return the task's actions, then random ones until there are `copies` times as many."""
    return ActionSet.of(np.r_[:actions, np.full(actions * (copies - 1), -1)])


def semi_duplicate(h: float, copies: int = 5) -> tuple[ActionSet, Array]:
    """Return a full push each way with weak copies of strength h, and `copies` of no push; and
    the strength of each base action. K is h between a full push and its weak copies.

    >>> actions, strengths = semi_duplicate(0.5, copies=2)
    >>> strengths[actions.base], actions.similarity[0]
    (array([-1. , -0.5,  0. ,  0. ,  1. ,  0.5]), array([1. , 0.5, 0. , 0. , 0. , 0. ]))
    """
    if not 0 < h <= 1:
        raise InputError(f"the weak actions' strength h must be above 0 and at most 1, not {h}")
    strengths = np.array([-1, -h, 0, 1, h])
    base = np.repeat(range(5), [1, copies - 1, copies, 1, copies - 1])
    push = strengths[base]
    similarity = np.where(push[:, None] == push, 1, h * (push[:, None] * push > 0))
    return ActionSet(base, similarity), strengths


class Enlarged(Batch):
    """A batch that is played through a larger action set."""

    KEPT = "batch", "rng", "observation"

    def __init__(self, batch: Batch, actions: ActionSet, rng: Generator) -> None:
        self.batch, self.action_set, self.rng = batch, actions, rng
        self.actions, self.shape = len(actions.base), batch.shape
        self.observation, self.observations = batch.observation, batch.observations

    def step(self, action: Array, wanted: Array | None = None) -> Step:
        before, _, *outcome = self.batch.step(self.action_set.perform(action, self.rng), wanted)
        self.observation = self.batch.observation
        return Step(before, action, *outcome)

    @property
    def frames(self) -> Any:
        return self.batch.frames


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
    """Play the next episode in every copy of a batch. Every test of an agent comes through here."""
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
