import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from conftest import cli, saved
from gymnasium.utils.env_checker import check_env

import gengrad
from gengrad import agents, envs, law, simulators
from gengrad.similarity import Discovery
from gengrad.similarity.outcomes import similarity_of_outcomes


class Echo(gym.Env):
    """Pays the number of the action that reached it."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(3, start=1)

    def step(self, action):
        return 0, action, False, False, {}


@pytest.mark.parametrize(
    "make",
    [
        lambda: simulators.DuplicateActions(gym.make("CartPole-v1"), 5),
        lambda: simulators.NoOpActions(gym.make("CartPole-v1"), 3),
        lambda: simulators.RandomActions(gym.make("CartPole-v1"), 3),
        lambda: simulators.SemiDuplicateActions(gym.make("Pendulum-v1"), 0.2),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_action_sets_are_ordinary_wrappers(make):
    env = make()
    check_env(env, skip_render_check=True)
    assert env.similarity.shape == (env.action_space.n,) * 2


@pytest.mark.parametrize(
    ("wrapper", "performed", "like_the_last"),
    [
        (simulators.DuplicateActions, [{1}, {1}, {2}, {2}, {3}, {3}], [0, 0, 0, 0, 1, 1]),
        (simulators.NoOpActions, [{1}, {2}, {3}, {1}, {1}, {1}], [1, 0, 0, 1, 1, 1]),
        (simulators.RandomActions, [{1}, {2}, {3}, *[{1, 2, 3}] * 3], [0, 0, 0, 1, 1, 1]),
    ],
)
def test_each_added_action_does_what_its_k_says(wrapper, performed, like_the_last):
    env = wrapper(Echo(), 2)
    env.reset(seed=0)
    assert [{env.step(a)[1] for _ in range(40)} for a in range(6)] == performed
    assert env.similarity[-1].tolist() == like_the_last


def test_semi_duplicates_have_the_papers_torques_and_k():
    env = simulators.SemiDuplicateActions(gym.make("Pendulum-v1"), 0.2)
    torques = [env.action(a).item() for a in range(15)]
    assert torques == pytest.approx([-2, *[-0.4] * 4, *[0] * 5, 2, *[0.4] * 4], abs=1e-6)
    assert env.similarity[11].tolist() == [*[0] * 10, 0.2, 1, 1, 1, 1]
    assert env.similarity[5].tolist() == [*[0] * 5, *[1] * 5, *[0] * 5]


def test_pendulums_follow_gymnasium_step_for_step():
    rng, real = np.random.default_rng(0), gym.make("Pendulum-v1")
    ours = envs.Pendulums((1, 1), rng)
    real.reset()
    real.unwrapped.state = ours.state[0, 0].copy()
    for _ in range(200):
        action = 2 * (ours.state[..., 1] > 0)  # pump it up to the speed limit
        step, (after, reward, _, late, _) = ours.step(action), real.step(2.0 * action[0] - 2)
        np.testing.assert_allclose(
            [*step.after[0, 0], step.reward[0, 0]], [*after, reward], 0, 1e-4
        )
        assert (step.ended.item(), step.terminated.item()) == (late, False)


def test_a_toy_text_batch_scores_as_the_real_environment_does():
    policy = np.array([0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0])
    real = gym.make("FrozenLake-v1")
    batch = envs.Tables(simulators.finite(real), [0], 5000, np.random.default_rng(0))
    wanted = simulators.episodes(real, lambda s: int(policy[s]), range(1000)).mean()
    assert envs.play(policy.take, batch).returns.mean() == pytest.approx(wanted, abs=0.04)


def test_coupling_is_what_a_small_gradient_step_moves():
    rng = np.random.default_rng(0)
    layers = [rng.standard_normal(shape) for shape in [(4, 8), (9, 8), (9, 5)]]
    state = rng.standard_normal(3)

    def q(weights):
        x = torch.tensor(state)
        for i, w in enumerate(weights):
            x = (x.relu() if i else x) @ w[:-1] + w[-1]
        return x

    weights, moved = [torch.tensor(w, requires_grad=True) for w in layers], []
    for a in range(5):
        slopes = torch.autograd.grad(q(weights)[a], weights)
        change = (q([w + 1e-8 * s for w, s in zip(weights, slopes)]) - q(weights)).detach().numpy()
        moved.append((change - change.min()) / np.ptp(change))
    np.testing.assert_allclose(agents.coupling(layers, state[None]), moved, atol=1e-4)


def test_the_gap_and_the_share_closed_by_hand():
    middles = {"baseline": [8, 8], "oracle": [8, 8], "dqn": [1, 1.2], "learned": [6, 6.4]}
    curves = {name: np.array([[0, y, 10] for y in ys]) for name, ys in middles.items()}
    found = law.action_gap(np.array([0, 5, 10]), curves)
    assert found["gap"] == pytest.approx(6.9 / 2 / 10)
    assert found["gap_ci"] == pytest.approx([0.345 - 0.0635, 0.345 + 0.0635], abs=1e-4)
    assert found["closed"] == pytest.approx(5.1 / 6.9)
    assert found["steps_to_threshold"] == {"baseline": 5, "oracle": 5, "dqn": 10, "learned": 10}


@pytest.mark.parametrize("copies", [1, 2, 10])
@pytest.mark.parametrize("task", ["pendulum", "cartpole", "lake"])
def test_k_is_discovered_from_random_play_in_any_order(task, copies):
    rng = np.random.default_rng(0)
    inner = {
        "pendulum": lambda: envs.Pendulums((2, 1), rng),
        "cartpole": lambda: envs.CartPoles(np.full(2, 0.5), 1, rng),
        "lake": lambda: envs.Tables(
            simulators.finite(gym.make("FrozenLake-v1", is_slippery=False)), [0, 0], 1, rng
        ),
    }[task]()
    actions = envs.duplicate(inner.actions, copies).shuffled(rng)
    batch = envs.Enlarged(inner, actions, rng)
    history = Discovery(batch, agents.Config(steps=3000))
    for _ in range(3000):
        history.remember(batch.step(rng.integers(batch.actions, size=(2, 1))))
    del batch.action_set
    assert abs(history.estimate() - actions.similarity).mean() < 0.03


@pytest.mark.parametrize("copies", [1, 2, 5, 50])
def test_k_is_discovered_on_slippery_ice(copies):
    """With 50 copies, an action is tried 30 times in all, and any two may slip the same way."""
    rng = np.random.default_rng(copies)
    ice = envs.Tables(simulators.finite(gym.make("FrozenLake-v1")), [0, 0], 1, rng)
    actions = envs.duplicate(4, copies).shuffled(rng)
    batch = envs.Enlarged(ice, actions, rng)
    history = Discovery(batch, agents.Config(steps=6000))
    for _ in range(6000):
        history.remember(batch.step(rng.integers(batch.actions, size=(2, 1))))
    k = history.estimate()
    assert k[:, actions.similarity == 1].mean() > 0.9
    assert k[:, actions.similarity == 0].mean() < 0.01


def test_actions_that_have_hardly_been_tried_are_not_taken_as_alike():
    rng = np.random.default_rng(0)
    state, action, slip = rng.integers([5, 200, 3], size=(500, 3)).T
    k = similarity_of_outcomes(state, action, np.zeros(500), after=(action + slip) % 4)
    assert k.mean() < 0.05


def test_more_distinct_actions_than_kinds_are_not_lumped_together():
    """Each of 40 actions leads to a state of its own."""
    state, action = np.random.default_rng(0).integers(40, size=(2, 4000))
    k = similarity_of_outcomes(state, action, np.zeros(4000), after=action)
    assert np.array_equal(k, np.eye(40))


def test_the_oracle_and_the_learned_k_lead_on_a_finite_task():
    flags = "--agent tabular --env CliffWalking-v1 --copies 20 --seeds 6 --steps 5000 --episodes 1"
    done = cli("run", "duplicate", *flags.split(), "--out", "run", "--json", "--save", "gap.csv")
    (condition,) = json.loads(done.stdout)["conditions"]
    assert condition["copies"] == 20 and condition["gap_ci"][0] > 0 and condition["closed"] > 0
    assert np.shape(condition["curves"]["oracle"]) == (6, len(condition["steps"]))
    assert "K from experience" in cli("report", "run", "--all").stdout


def test_a_users_k_reaches_the_oracle_alone():
    def run(k):
        learner = {"hidden": [8], "warmup": 20, "rate": 0.1}
        settings = {"copies": [2], "seeds": 1, "steps": 100, "episodes": 1, "learner": learner}
        return gengrad.run("duplicate", similarity=k, **settings).conditions[0]

    own, usual = run(np.full((6, 6), 0.5)), run(None)
    assert own.similarity[0, -1] == 0.5 and usual.similarity[0].tolist() == [1, 1, 0, 0, 0, 0]
    assert (
        own.curves["dqn"] == usual.curves["dqn"] and own.curves["oracle"] != usual.curves["oracle"]
    )
    with pytest.raises(ValueError, match="K must be 6 x 6"):
        run(np.eye(3))


def tiny_gap(study, **settings):
    learner = {"hidden": [8], "warmup": 20, "rate": 0.1}
    return gengrad.run(study, seeds=1, steps=100, episodes=1, learner=learner, **settings)


def test_semi_duplicates_are_alike_by_their_strength():
    result = tiny_gap("semi-duplicate", values=[0.25])
    (condition,) = result.conditions
    assert saved(result, "return", curve="oracle") == condition.curves["oracle"][0]
    assert condition.similarity[0].tolist() == [1] + [0.25] * 4 + [0] * 10
    assert condition.curves["oracle"] != condition.curves["dqn"]


def test_shuffling_moves_k_with_the_actions():
    k = tiny_gap("duplicate", copies=[3], shuffle=True).conditions[0].similarity
    order = np.argsort(k.argmax(1), kind="stable")  # which puts each action beside its copies
    assert order.tolist() != list(range(9))
    assert k[np.ix_(order, order)].tolist() == envs.duplicate(3, 3).similarity.tolist()
    actions = envs.duplicate(3, 3).shuffled(np.random.default_rng(0))
    assert (actions.similarity == (actions.base[:, None] == actions.base)).all()
