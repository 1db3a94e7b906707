"""Tasks and their stimuli, stepped for a whole population at once.

    Table       a finite task: successors, rewards, endings and a frame for each state
    room        MiniGrid's empty room as a table, with goals of any colour
    Batch       copies of a task, in arrays of shape (agents, copies)
    Tables      a batch that looks its steps up in a table
    CartPoles   a batch of Gymnasium's CartPole, with a pole length for each agent
    play        the return of one episode in every copy of a batch

A table is scored exactly, from every start. Turning left for ever never reaches the goal:

>>> table = room(5, ((colour(120),),))
>>> float(table.returns(np.zeros((1, len(table.frames)), int))[0, 0])
0.0
"""

import colorsys
import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

__all__ = ["Batch", "CartPoles", "Step", "Table", "Tables", "colour", "play", "room"]

Array = NDArray[Any]
Colour = tuple[int, int, int]
Policy = Callable[[Array], Array]  # observations (agents, copies, ...) -> actions (agents, copies)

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
        return centre_pixels(self.frames)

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


def centre_pixels(frames: Array) -> Array:
    """Bring bytes of colour to about -1 to 1. The scale is fixed, so no test stimulus leaks in."""
    x = np.subtract(frames, 96, dtype=np.float32)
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

    env = EmptyEnv(size=size)
    env.reset(seed=0)
    env.grid.set(size - 2, size - 2, None)
    look, env.gen_obs = env.gen_obs, lambda: None  # step() need not draw what each state will
    index = {state: s for s, state in enumerate(room_states(size, count))}
    successor, reached = np.zeros((len(index), 3), int), np.full((len(index), 3), -1)
    views: dict[bytes, int] = {}
    seen, images, goals = [], [], []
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

    def step(self, action: Array, wanted: Array | None = None) -> Step:
        """Take one action in every copy. A slow task may skip the copies that are not wanted."""
        raise NotImplementedError

    def inputs(self, observation: Array) -> Array:
        """Return what a network is shown for these observations."""
        return observation


class Dynamics(Batch):
    """A batch whose steps are array arithmetic. A subclass says how to start, move and see."""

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
    """A table, with one stimulus for each agent. An observation is the number of a frame.

    Rewards leave out the table's `hurry`, which depends on a step count that the agent cannot
    see; discounting asks for the same haste.
    """

    def __init__(self, table: Table, stimuli: Any, copies: int, rng: Generator) -> None:
        self.table, self.stimuli = table, np.array(stimuli)[:, None]
        self.actions = table.successor.shape[1]
        super().__init__((len(stimuli), copies), table.limit, rng)

    def start(self) -> Array:
        return self.table.starts[self.rng.integers(len(self.table.starts), size=self.shape)]

    def move(self, state: Array, action: Array) -> tuple[Array, Array, Array]:
        table, at = self.table, state * self.actions + action
        return table.successor.take(at), table.reward.take(at), table.terminal.take(at)

    def see(self, state: Array) -> Array:
        return self.table.view[self.stimuli, state]

    def inputs(self, observation: Array) -> Array:
        return self.table.inputs.take(observation, axis=0)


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


def play(policy: Policy, batch: Batch) -> tuple[Array, Array]:
    """Return the return of the next episode in every copy, and that episode's last reward."""
    total, last = np.zeros(batch.shape), np.zeros(batch.shape)
    going = np.ones(batch.shape, bool)
    while going.any():
        step = batch.step(policy(batch.observation), going)
        np.copyto(last, step.reward, where=going)
        total += last * going
        going &= ~step.ended
    return total, last
