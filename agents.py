"""Q-learning, with an oracle that knows how alike the actions are (Zhou et al. 2022).

Give a task many copies of each action, and Q-learning must learn each one's value anew. An oracle
knows the similarity K(a, b) of two actions: 1 for an action and itself or its copy, down to 0 for
unrelated ones. After the transition (s, a, r, s'), every action b learns in that proportion:

    y = r + gamma max Q(s', .)                  td_target
    Q(s, b) += rate K(a, b) (y - Q(s, b))       oracle_error

Plain Q-learning is the case of K = identity, so there is one trainer. How far it falls behind the
oracle is the action-generalization gap, which `law.action_gap` measures.

    Tabular   that rule, on a table of values
    DQN       that rule as a loss for a network, with a replay and a target network
    train     the loop of acting and learning
    Config    the learners' settings

A learner is a population of independent agents that take their steps together. So every array
starts with the axes (agents, copies) while acting, and (agents, batch) while learning.

>>> from gengrad.envs import Tables, play, spinach
>>> rng = np.random.default_rng(0)
>>> batch = Tables(spinach("S.x ..G"), stimuli=[0], copies=1, rng=rng)
>>> agent = Tabular(batch, TabularConfig(steps=500, rate=0.5, gamma=0.9, explore_for=200))
>>> for step in train(agent, batch, rng):
...     pass
>>> play(agent.act, batch).returns
array([[1.]])
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from .envs import Batch, Step
from .fast.networks import Adam, Networks
from .fast.replay import Replay, Sample
from .fast.target import Target
from .fast.tensors import Inputs, rows_of, send
from .similarity import Discovery, checked_similarity, coupling, g_score
from .support import Array, InputError, Json
from .support.learners import Config, TabularConfig, check_population

__all__ = [
    "DQN",
    "Config",
    "Tabular",
    "TabularConfig",
    "coupling",
    "double_value",
    "exploration",
    "g_score",
    "huber_gradient",
    "oracle_error",
    "oracle_loss",
    "td_target",
    "train",
]

Values = TypeVar("Values", Array, Tensor)
# A further loss for a DQN. It is given the function from observations to the last hidden layer.
Auxiliary = Callable[[Callable[[Array], Tensor], Generator], Tensor]


def td_target(reward: Values, discount: Values, value: Values) -> Values:
    """Return y = r + discount V(s').

    The discount is 0 after a termination, where there is no future. After a time-out it stays
    gamma: the task would have gone on, and the agent cannot see the clock. With a `lookahead` of n,
    the replay hands over the discounted sum of n rewards, gamma^n, and the state n steps on.

    >>> td_target(np.array([1.0, 1.0]), np.array([0.5, 0.0]), np.array([4.0, 4.0]))
    array([3., 1.])
    """
    y: Values = reward + discount * value
    return y


def double_value(q_target: Tensor, q_online: Tensor) -> Tensor:
    """Return V = Q_target(argmax Q_online) (van Hasselt et al. 2016).

    One network picks the action and another values it, so that a lucky error is not counted twice.

    >>> double_value(torch.tensor([9.0, 2.0]), torch.tensor([0.0, 1.0]))
    tensor(2.)
    """
    best = q_online.argmax(-1, keepdim=True)
    return q_target.gather(-1, best).squeeze(-1)


def oracle_error(q: Values, target: Values, similarity: Values) -> Values:
    """Return e[b] = K(a, b) (y - Q(s, b)) for every action b (Zhou et al. 2022).

    `similarity` is K's row for the action a that was taken.

    >>> oracle_error(np.array([1.0, 2.0, 7.0]), np.array(4.0), np.array([1.0, 0.5, 0.0]))
    array([ 3.,  1., -0.])
    """
    error: Values = similarity * (target[..., None] - q)
    return error


def oracle_loss(q: Tensor, target: Tensor, similarity: Tensor) -> Tensor:
    """Return the mean over the batch and the actions of Huber(Q(s, b) - T_b), summed over agents.

    Each action has its own target T_b = Q(s, b) + e[b], which is held constant. The agents share
    no weights, so the sum gives each one the gradient of its own loss. With K = identity, it is the
    usual DQN loss over the number of actions, a factor that Adam ignores.

    >>> oracle_loss(torch.zeros(1, 2), torch.tensor([3.0]), torch.tensor([[1.0, 0.0]]))
    tensor(1.2500)
    """
    fixed = q.detach()
    targets = fixed + oracle_error(fixed, target, similarity)
    batch, actions = q.shape[-2:]
    return functional.huber_loss(q, targets, reduction="sum") / (batch * actions)


def huber_gradient(error: Tensor) -> Tensor:
    """Return the slope of that loss in Q, given the oracle errors.

    Training leaves this to autograd. Written out, it shows that K is inside the Huber function:
    K = 0.2 with an error of 10 pulls as hard as K = 1. Weighting the loss by K would pull a fifth
    as hard.

    >>> huber_gradient(torch.tensor([[0.5, -10.0]]))
    tensor([[-0.2500,  0.5000]])
    """
    batch, actions = error.shape[-2:]
    return -error.clamp(-1, 1) / (batch * actions)


def exploration(t: int, config: TabularConfig) -> float:
    """Return epsilon = final + (1 - final) exp(-t / D), where t counts steps since the warm-up.

    >>> round(exploration(100, Config(steps=100, epsilon=0.0, explore_for=100)), 3)
    0.368
    """
    decay = math.exp(-max(t, 0) / config.explore_for)
    return config.epsilon + (1 - config.epsilon) * decay


class Learner:
    """What both learners have: K, a way to explore, and a count of their steps."""

    def __init__(self, batch: Batch, config: TabularConfig, similarity: Array | None) -> None:
        agents, _ = batch.shape
        if not batch.has_discrete_actions:
            raise InputError("Q-learning needs discrete actions: use simulators.DiscreteActions")
        if config.discover and similarity is not None:
            raise InputError("a learner that is to discover K cannot also be given one")
        self.config = config
        self.similarity = checked_similarity(similarity, agents, batch.actions)
        self.explorer = Explorer(batch, config.hold)
        self.discovery = Discovery(batch, config) if config.discover else None
        self.steps = 0

    def values(self, observation: Array) -> Array:
        """Return Q[agent, copy, action]."""
        raise NotImplementedError

    def act(self, observation: Array) -> Array:
        """Return the greedy actions [agent, copy]."""
        if np.ndim(observation) < 2:
            raise InputError("observations must start with the axes (agents, copies)")
        return np.asarray(self.values(observation).argmax(-1))

    def remember(self, step: Step) -> None:
        """Take in a transition."""
        raise NotImplementedError

    def learn(self, rate: float, rng: Generator) -> None:
        """Make one update."""
        raise NotImplementedError

    def weights(self) -> dict[str, Array]:
        """Return a copy of all that decides the actions, each with the agents first."""
        raise NotImplementedError

    def load_weights(self, weights: dict[str, Array]) -> None:
        """Take such weights back."""
        raise NotImplementedError

    def state_dict(self) -> Json:
        """Return all that training has changed."""
        return {
            "weights": self.weights(),
            "similarity": self.similarity,
            "explorer": self.explorer.state_dict(),
            "discovery": self.discovery.state_dict() if self.discovery else None,
            "steps": self.steps,
        }

    def load_state_dict(self, state: Json) -> None:
        """Go on from such a state."""
        self.load_weights(state["weights"])
        self.similarity = state["similarity"]
        self.explorer.load_state_dict(state["explorer"])
        if self.discovery:
            self.discovery.load_state_dict(state["discovery"])
        self.steps = state["steps"]


class Tabular(Learner):
    """A Q-value for each distinct observation and action, updated as each transition arrives."""

    def __init__(
        self, batch: Batch, config: TabularConfig, similarity: Array | None = None
    ) -> None:
        super().__init__(batch, config, similarity)
        agents, copies = batch.shape
        if copies != 1 or not batch.observations:
            raise InputError("a tabular agent needs one copy of a task with numbered observations")
        if config.rate > 1:
            raise InputError(f"a tabular agent's rate must be at most 1, not {config.rate:g}")
        self.q = np.zeros((agents, batch.observations, batch.actions), np.float32)
        self.each_agent = np.arange(agents)[:, None]

    def values(self, observation: Array) -> Array:
        """Look the values up."""
        return rows_of(self.q, observation)

    def remember(self, step: Step) -> None:
        """Keep the latest transition alone."""
        self.latest = step

    def learn(self, rate: float, rng: Generator) -> None:
        """Move every action's value towards the target, by its similarity to the one taken."""
        step = self.latest
        q = self.values(step.before)
        discount = self.config.gamma * ~step.terminated
        y = td_target(step.reward, discount, self.values(step.after).max(-1))
        error = oracle_error(q, y.astype(np.float32), rows_of(self.similarity, step.action))
        self.q[self.each_agent, step.before] = q + rate * error

    def weights(self) -> dict[str, Array]:
        """Return the tables."""
        return {"weights": self.q.copy()}

    def load_weights(self, weights: dict[str, Array]) -> None:
        """Take tables back."""
        self.q = weights["weights"].copy()


class DQN(Learner):
    """Deep Q-learning (Mnih et al. 2015). Each agent draws its first weights from one of `rngs`."""

    config: Config

    def __init__(
        self,
        batch: Batch,
        config: Config,
        rngs: Sequence[Generator],
        similarity: Array | None = None,
        auxiliary: Auxiliary | None = None,
    ) -> None:
        super().__init__(batch, config, similarity)
        check_population(config, batch.shape, rngs)
        self.auxiliary = auxiliary
        self.inputs = Inputs(batch.observation, batch.frames, config.device)
        self.online = Networks(self.inputs.shape, batch.actions, config, rngs)
        self.target = Target(self.online, self.inputs, batch.observations, config)
        self.optimiser = Adam(self.online.parameters(), config.weight_decay)
        self.replay = Replay(batch.observation, config)
        self.updates = 0

    def values(self, observation: Array) -> Array:
        """Ask the online network."""
        with torch.no_grad():
            q: Array = self.online(self.inputs(observation)).cpu().numpy()
        if np.isnan(q).any():
            raise FloatingPointError(
                "training diverged to NaN: lower the rate or scale the rewards"
            )
        return q

    def embed(self, observation: Array) -> Tensor:
        """Return the online network's last hidden layer."""
        return self.online.hidden(self.inputs(observation))

    def remember(self, step: Step) -> None:
        """Add the transition to the replay."""
        self.replay.add(*step)

    def learn(self, rate: float, rng: Generator) -> None:
        """Learn from a batch of past transitions."""
        if self.config.standardise and self.updates == 0:
            self.inputs.standardise(self.replay.everything().before)
        self.update(self.replay.sample(rng), rate, rng)

    def update(self, sample: Sample, rate: float, rng: Generator) -> None:
        """Take one Adam step on the loss, and now and then move the target network."""
        with torch.no_grad():
            q_after = self.target(sample.after)
            if self.config.double:
                value = double_value(q_after, self.online(self.inputs(sample.after)))
            else:
                value = q_after.amax(-1)
            y = td_target(sample.reward, sample.discount, value)

        q = self.online(self.inputs(sample.before))
        k = send(rows_of(self.similarity, sample.action), self.config.device)
        loss = oracle_loss(q, y, k)
        if self.auxiliary is not None:
            loss = loss + self.auxiliary(self.embed, rng)

        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step(rate)

        self.updates += 1
        if self.updates % self.config.target_every == 0:
            self.target.move_towards(self.online, self.config.target_share)

    def weights(self) -> dict[str, Array]:
        """Return each layer as (agents, inputs + 1, outputs), and the scaling of the inputs."""
        named = self.online.as_arrays() | self.inputs.state_dict()
        return {f"weights.{name}": array for name, array in named.items()}

    def load_weights(self, weights: dict[str, Array]) -> None:
        """Take layers and scaling back."""
        named = {name.removeprefix("weights."): array for name, array in weights.items()}
        self.online.load_arrays(named)
        self.inputs.load_state_dict(named)

    def state_dict(self) -> Json:
        """Return all that training has changed: as copies, but for the replay, which is large."""
        return super().state_dict() | {
            "target": copy.deepcopy(self.target.state_dict()),
            "optimiser": copy.deepcopy(self.optimiser.state_dict()),
            "replay": self.replay.state_dict(),
            "updates": self.updates,
        }

    def load_state_dict(self, state: Json) -> None:
        """Go on from such a state."""
        super().load_state_dict(state)
        self.target.load_state_dict(state["target"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.replay.load_state_dict(state["replay"])
        self.updates = state["updates"]

    def seeing(self, batch: Batch) -> "DQN":
        """Return these same agents, reading the frames of another batch."""
        other = copy.copy(self)
        other.inputs = self.inputs.with_frames(batch.frames)
        return other


class Explorer:
    """Epsilon-greedy actions. A copy keeps its coin and random action for `hold` steps on average.

    Holding an action makes for long runs in one direction, which find distant rewards.
    """

    def __init__(self, batch: Batch, hold: Sequence[float]) -> None:
        _, copies = batch.shape
        self.actions = batch.actions
        self.hold = np.resize(hold, copies)
        self.coin = np.zeros(batch.shape)
        self.random_action = np.zeros(batch.shape, int)

    def choose(self, greedy: Callable[[], Array], epsilon: float, rng: Generator) -> Array:
        """Return a random action with chance epsilon, and otherwise the greedy one."""
        patience, coin, choice = rng.random((3, *self.coin.shape))
        is_redrawn = patience < 1 / self.hold
        self.coin = np.where(is_redrawn, coin, self.coin)
        random_action = (choice * self.actions).astype(int)
        self.random_action = np.where(is_redrawn, random_action, self.random_action)
        explores = self.coin < epsilon
        if explores.all():
            return self.random_action
        return np.where(explores, self.random_action, greedy())

    def state_dict(self) -> Json:
        """Return what is being held."""
        return {"coin": self.coin, "random_action": self.random_action}

    def load_state_dict(self, state: Json) -> None:
        """Hold that again."""
        self.coin = state["coin"]
        self.random_action = state["random_action"]


def train(agent: Learner, batch: Batch, rng: Generator) -> Iterator[int]:
    """Act and learn, yielding the count of steps: 0 first, and then after each step.

    An agent that has been trained in part goes on from there.
    """
    config = agent.config
    config.check_that_it_learns()
    final_rate = config.rate if config.final_rate is None else config.final_rate
    if agent.steps == 0:
        yield 0
    for t in range(agent.steps + 1, config.steps + 1):
        epsilon = exploration(t - config.warmup, config)
        action = agent.explorer.choose(lambda: agent.act(batch.observation), epsilon, rng)
        step = batch.step(action)
        agent.remember(step)

        if agent.discovery is not None:  # with no oracle, K is estimated from experience
            agent.discovery.remember(step)
            if agent.discovery.is_due(t):
                agent.similarity = agent.discovery.estimate()

        if t > config.warmup and t % config.learn_every == 0:
            rate = config.rate + (final_rate - config.rate) * t / config.steps
            agent.learn(rate, rng)

        agent.steps = t
        yield t
