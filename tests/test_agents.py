import copy
import dataclasses
import itertools

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from gengrad import agents, envs, simulators
from gengrad.agents import DQN, Config, Tabular, TabularConfig, train
from gengrad.fast.replay import Replay, Sample
from gengrad.similarity import checked_similarity


class Shapes(envs.Batch):
    def __init__(self, count, shape, actions):
        self.observation, self.actions = np.zeros((count, 1, *shape), np.float32), actions
        self.shape = count, 1


class Flatten(nn.Module):
    def forward(self, x):
        return x.permute(0, 2, 3, 1).flatten(1)


def plain_network(agent, index):
    """One agent's network, rebuilt from torch.nn's layers."""
    modules, conv = [], agent.config.conv
    for i, layer in enumerate(w[index].clone() for w in agent.online.layers()):
        if i < len(conv):
            channels, size, stride = conv[i]
            weight = layer[:-1].view(size, size, -1, channels).permute(3, 2, 0, 1)
            module = nn.Conv2d(weight.shape[1], channels, size, stride)
        else:
            weight, module = layer[:-1].T, nn.Linear(len(layer) - 1, layer.shape[1])
        module.weight.data, module.bias.data = weight.contiguous(), layer[-1]
        modules += [module, nn.ReLU(), *[Flatten()] * (i == len(conv) - 1)]
    return nn.Sequential(*modules[:-1])


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize("conv", [(), ((4, 3, 2), (5, 2, 1))])
@pytest.mark.parametrize("oracle", [False, True])
def test_updates_match_a_plain_one_agent_dqn(double, conv, oracle):
    rng, shape = np.random.default_rng(0), (9, 11, 3) if conv else (5,)
    k = np.array([[1, 0.2, 0], [0.5, 1, 0.1], [0, 0.7, 1]], np.float32)
    config = Config(
        steps=9, hidden=(8, 7), conv=conv, double=double, target_every=2, target_share=0.5
    )
    ours = DQN(Shapes(2, shape, 3), config, rng.spawn(2), k if oracle else None)
    net = plain_network(ours, 1)
    target, optimiser = copy.deepcopy(net), torch.optim.Adam(net.parameters(), 0.02)
    for t in range(1, 9):
        before, after = rng.standard_normal((2, 2, 16, *shape), np.float32)
        reward = 3 * rng.standard_normal((2, 16), np.float32)
        discount = np.float32(0.9) * (rng.random((2, 16)) < 0.8)
        action = rng.integers(3, size=(2, 16))
        sample = Sample(before, action, torch.tensor(reward), torch.tensor(discount), after)
        ours.update(sample, 0.02, rng)
        s, a, r, gamma, s2 = (torch.as_tensor(x[1]) for x in sample)
        s, s2 = (x.permute(0, 3, 1, 2) if conv else x for x in (s, s2))
        with torch.no_grad():
            y = r + gamma * target(s2)[range(16), (net if double else target)(s2).argmax(1)]
        q = net(s)
        if oracle:
            loss = nn.functional.huber_loss(
                q, (q + torch.from_numpy(k)[a] * (y[:, None] - q)).detach()
            )
        else:
            loss = nn.functional.huber_loss(q[range(16), a], y) / 3
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        for slow, fast in zip(target.parameters(), net.parameters()):
            slow.data += 0.5 * (fast.data - slow.data) * (t % 2 == 0)
    for found, wanted in zip(plain_network(ours, 1).parameters(), net.parameters()):
        torch.testing.assert_close(found, wanted, atol=2e-4, rtol=0)


def test_k_scales_the_error_inside_the_huber_function():
    error = agents.oracle_error(
        torch.zeros(1, 3), torch.tensor([10.0]), torch.tensor([[1, 0.2, 0.05]])
    )
    # Weighting the loss by K would give -1, -0.2 and -0.05.
    assert (3 * agents.huber_gradient(error)).tolist() == [pytest.approx([-1, -1, -0.5])]


def test_the_loss_has_the_slope_that_is_written_down():
    q, k = torch.rand(2, 4, 6, 3, generator=torch.Generator().manual_seed(0))
    y = torch.linspace(-5, 5, 24).view(4, 6)
    (slope,) = torch.autograd.grad(agents.oracle_loss(q.requires_grad_(), y, k), q)
    torch.testing.assert_close(slope, agents.huber_gradient(agents.oracle_error(q, y, k)))


def test_the_tabular_oracle_rule_by_hand():
    batch = envs.Tables(simulators.room(4, ((envs.colour(0),),)), [0], 1, np.random.default_rng(0))
    agent = Tabular(
        batch, TabularConfig(steps=1, gamma=0.5), np.array([[1, 0.5, 0], [0.25, 1, 0.1], [0, 0, 1]])
    )
    agent.q[0, :2] = [[1, 2, 3], [0, 8, 4]]
    agent.remember(envs.Step(*(np.array([[x]]) for x in (0, 1, 1.0, 1, False, True))))  # a time-out
    agent.learn(0.5, None)  # y = 1 + 0.5 * 8 = 5
    assert agent.q[0, 0].tolist() == pytest.approx([1.5, 3.5, 3.1])
    agent.remember(envs.Step(*(np.array([[x]]) for x in (0, 2, 1.0, 1, True, True))))  # an ending
    agent.learn(1, None)
    assert agent.q[0, 0].tolist() == pytest.approx([1.5, 3.5, 1])


@pytest.mark.parametrize("k", [np.eye(2), np.eye(3) * 2, -np.eye(3), np.full((3, 3), np.nan)])
def test_a_bad_k_is_refused(k):
    with pytest.raises(ValueError, match="K must"):
        checked_similarity(k, 1, 3)


def test_tabular_learning_reaches_value_iteration_through_time_outs():
    rng = np.random.default_rng(0)
    successor = rng.integers(12, size=(12, 3))
    reward = rng.random((12, 3))
    terminal = rng.random((12, 3)) < 0.2
    table = dataclasses.replace(
        envs.Table.certain(successor, reward, terminal, np.ones(12)), limit=3
    )
    q = np.zeros((12, 3))
    for _ in range(200):
        q = reward + 0.8 * ~terminal * q.max(1)[successor]
    batch = envs.Tables(table, [0, 0], 1, rng)
    agent = Tabular(batch, TabularConfig(steps=6000, gamma=0.8, rate=1, epsilon=1))
    list(train(agent, batch, rng))
    np.testing.assert_allclose(agent.q, [q, q], atol=1e-4)


def test_no_agents_data_reaches_anothers_weights():
    def trained(lengths):
        rng = np.random.default_rng(0)
        batch = envs.CartPoles(np.array(lengths), 2, rng)
        agent = DQN(
            batch,
            Config(steps=150, warmup=20, lookahead=3, standardise=True, double=True),
            rng.spawn(3),
        )
        list(train(agent, batch, rng))
        return agent.online.dense

    first, second = trained([0.5, 0.5, 0.5]), trained([0.5, 2.0, 0.5])
    assert [torch.equal(a, b) for a, b in zip(first, second)] == [True, False, True]
    assert not any(torch.equal(a, b) for a, b in itertools.combinations(first, 2))


def test_replay_sums_rewards_within_an_episode_and_bootstraps_only_time_outs():
    replay = Replay(np.zeros((1, 1)), Config(steps=99, replay=6, gamma=0.5, lookahead=2))
    endings = {2: (True, True), 5: (False, True)}
    for t in range(7):  # the last overwrites the first
        step = t, 0, t + 1.0, t + 0.5, *endings.get(t, (False, False))
        replay.add(*(np.array([[x]]) for x in step))
    before, _, reward, discount, after = (column[0].tolist() for column in replay.everything())
    assert before == [6, 1, 2, 3, 4, 5]
    assert reward == [7, 3.5, 3, 6.5, 8, 6]
    assert discount == [0.5, 0, 0, 0.25, 0.25, 0.5]
    assert after == [6.5, 2.5, 2.5, 4.5, 5.5, 5.5]


def test_the_targets_table_holds_what_its_network_would_say():
    rng = np.random.default_rng(0)
    room = simulators.room(5, ((envs.colour(0),), (envs.colour(90),)))
    batch = envs.Tables(room, [0, 1], 4, rng)
    agent = DQN(batch, Config(steps=300, warmup=20, rate=0.01, target_every=25), rng.spawn(2))
    for step in train(agent, batch, rng):
        if step > 0:
            seen = agent.replay.sample(rng).after
            direct = agent.target.network(agent.inputs(seen))
            torch.testing.assert_close(agent.target(seen), direct)
    assert agent.target.is_known.sum() > 20


def lake(rng):
    return simulators.Gyms([[gym.make("FrozenLake-v1", is_slippery=False)]], rng)


@pytest.mark.parametrize("learner", ["tabular", "dqn"])
def test_numbered_observations_of_a_real_environment_need_no_wrapper(learner):
    rng = np.random.default_rng(0)
    batch = lake(rng)
    if learner == "tabular":
        agent = Tabular(batch, TabularConfig(steps=6000, rate=1, gamma=0.9, epsilon=1))
    else:
        agent = DQN(batch, Config(steps=4000, gamma=0.9, epsilon=1, learn_every=2), [rng])
    list(train(agent, batch, rng))
    assert envs.play(agent.act, lake(rng)).returns.item() == 1


def test_a_state_stays_as_it_was_taken_and_weights_can_be_saved():
    rng = np.random.default_rng(0)
    batch = lake(rng)
    config = Config(steps=60, target_every=10)
    agent = DQN(batch, config, [rng])
    for step in train(agent, batch, rng):
        if step == 20:
            state = agent.state_dict()
            target = agent.target.network.dense.clone()
    assert torch.equal(state["target"]["network"]["dense"], target)
    assert state["optimiser"]["steps"][0] == 20
    np.savez("weights.npz", **agent.weights())
    other = DQN(batch, config, [rng])
    other.load_weights(dict(np.load("weights.npz")))
    every = np.arange(16)[None]
    np.testing.assert_array_equal(other.values(every), agent.values(every))


@pytest.mark.parametrize(
    ("settings", "k", "cause"),
    [
        ({"warmup": 1000}, None, "within the warm-up"),
        ({"learn_every": 1000}, None, "never learn"),
        ({"copies": 8}, None, "the batch has 1"),
        ({"standardise": True}, None, "warm-up"),
        ({"conv": [[8, 3, 1]]}, None, "cannot read inputs"),
        ({"discover": True}, np.eye(4), "cannot also be given"),
        ({}, 1 - np.eye(4), "diagonal"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(settings, k, cause):
    rng = np.random.default_rng(0)
    batch = lake(rng)
    with pytest.raises(ValueError, match=cause):
        list(train(DQN(batch, Config(steps=100, **settings), [rng], k), batch, rng))


def test_weight_decay_is_torchs_adamw():
    from gengrad.fast.networks import Adam

    ours, theirs = (torch.nn.Parameter(torch.linspace(-1, 2, 7)) for _ in range(2))
    optimiser, peer = Adam([ours], decay=0.7), torch.optim.AdamW([theirs], 0.05, weight_decay=0.7)
    for _ in range(5):
        ours.grad, theirs.grad = ours.detach().cos(), theirs.detach().cos()
        optimiser.step(0.05)
        peer.step()
    torch.testing.assert_close(ours, theirs)
