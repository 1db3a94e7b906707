import itertools

import gymnasium as gym
import numpy as np
import ot
import pytest
from conftest import saved
from scipy import sparse

import gengrad
from gengrad import envs, law, metrics, simulators


def random_mdp(rng, states, actions=2, successors=3, even=False):
    p = np.zeros((states, actions, states))
    for row in p.reshape(-1, states):
        to = rng.choice(states, rng.integers(1, successors + 1), replace=False)
        row[to] = 1 / len(to) if even else rng.dirichlet(np.ones(len(to)))
    pi = rng.dirichlet(np.ones(actions), states)
    pure = rng.random(states) < (1 if even else 0.4)
    pi[pure] = np.eye(actions)[rng.integers(actions, size=pure.sum())]
    return p, pi, rng.standard_normal((states, actions))


def iterate(costs, xs, ys, gamma):
    d = np.zeros(costs[0].shape)
    for _ in range(int(np.log(1e-10) / np.log(gamma))):
        moved = [[[ot.emd2(p, q, d) for q in y] for p in x] for x, y in zip(xs, ys)]
        d = (np.array(costs) + gamma * np.array(moved)).max(0)
    return d


@pytest.mark.parametrize(
    ("seed", "successors", "even"), [(0, 1, False), (1, 3, False), (2, 6, False), (3, 6, True)]
)
def test_all_three_metrics_match_value_iteration_over_pot(seed, successors, even):
    rng, gamma = np.random.default_rng(seed), 0.6
    (p, pi, r), (q, rho, s) = (random_mdp(rng, n, 2, successors, even) for n in (7, 6))
    chains = [np.einsum("sa,sat->st", pi, p)], [np.einsum("sa,sat->st", rho, q)]
    tv = abs(pi[:, None] - rho).sum(-1) / 2
    paid = abs((pi * r).sum(1)[:, None] - (rho * s).sum(1))
    each = [abs(r[:, None, a] - s[:, a]) for a in range(2)]
    for found, wanted in [
        (gengrad.psm(p, pi, q, rho, gamma), iterate([tv], *chains, gamma)),
        (gengrad.bisimulation(p, r, q, s, gamma, (pi, rho)), iterate([paid], *chains, gamma)),
        (
            gengrad.bisimulation(p, r, q, s, gamma),
            iterate(each, p.swapaxes(0, 1), q.swapaxes(0, 1), gamma),
        ),
    ]:
        np.testing.assert_allclose(found, wanted, atol=1e-8, rtol=0)


@pytest.mark.parametrize(
    ("states", "successors", "gamma"), [(40, 3, 0.99), (25, 25, 0.99), (30, 1, 0.999)]
)
def test_a_high_discount_gives_pots_fixed_point(states, successors, gamma):
    rng = np.random.default_rng(states)
    (p, pi, _), (q, rho, _) = (random_mdp(rng, states, 2, successors) for _ in range(2))
    d = gengrad.psm(sparse.coo_array(p), pi, sparse.csr_matrix(q.reshape(-1, states)), rho, gamma)
    x, y = np.einsum("sa,sat->st", pi, p), np.einsum("sa,sat->st", rho, q)
    moved = np.array([[ot.emd2(a, b, d) for b in y] for a in x])
    residual = abs(pi[:, None] - rho).sum(-1) / 2 + gamma * moved - d
    assert abs(residual).max() / (1 - gamma) < 1e-7  # which bounds the error


@pytest.mark.parametrize("seed", range(8))
def test_pseudometric_laws_indifference_to_rewards_and_the_transfer_bound(seed):
    rng, gamma = np.random.default_rng(seed), 0.9
    p, pi, r = random_mdp(rng, 9, 3, even=seed % 2)
    d = gengrad.psm(p, pi, p, pi, gamma)
    assert not d.diagonal().any() and d.min() >= 0 and d.max() > 0
    np.testing.assert_allclose(d, d.T, atol=1e-9)
    assert (d[:, None] <= d[..., None] + d + 1e-9).all()

    best, rescaled = (gengrad.optimal_policy(p, paid, gamma) for paid in (r, 7 * r + 3))
    assert not gengrad.psm(p, best, p, rescaled, gamma).diagonal().any()
    assert gengrad.bisimulation(p, r, p, 7 * r + 3, gamma).diagonal().min() > 1

    q = 0.99 * p + 0.01 * random_mdp(rng, 9, 3)[0]
    rho = 0.99 * pi + 0.01 * rng.dirichlet(np.ones(3), 9)
    d = gengrad.psm(p, pi, q, rho, gamma)
    nearest, disagreement = metrics.transfer(d, pi, q, rho, gamma)
    chain, wrong = np.einsum("sa,sat->st", pi[nearest], q), abs(pi[nearest] - rho).sum(1) / 2
    np.testing.assert_allclose(disagreement, np.linalg.solve(np.eye(9) - gamma * chain, wrong))
    assert (disagreement > 0).all() and (disagreement <= metrics.transfer_bound(d, gamma)).all()


def test_the_cake_by_hand():
    (p, r), (q, s) = envs.cake(1).matrices(), envs.cake(3).matrices()
    pi = gengrad.optimal_policy(p, r, 0.9)
    assert gengrad.bisimulation(p, r, q, s, 0.9)[0, :2] == pytest.approx([3.8, 3.0])
    assert gengrad.bisimulation(p, r, q, s, 0.9, (pi, pi))[0, :2] == pytest.approx([3.8, 2.9])
    for ending, apart in ([1, 0], 1.9), ([0.5, 0.5], 1.45), ([0, 1], 1):
        pi[2] = ending
        assert gengrad.psm(p, pi, q, pi, 0.9)[0, :2] == pytest.approx([0, apart])


def test_the_jumping_task_has_its_closed_form():
    tasks = simulators.Jump(25, 10), simulators.Jump(45, 20)
    u, v = 11 - np.arange(56)[:, None], 31 - np.arange(56)
    wanted = (u != v) * ((u >= 0) * 0.99**u + (v >= 0) * 0.99**v)
    found = gengrad.trajectory_psm(*(task.demonstration()[1] for task in tasks))
    np.testing.assert_allclose(found, wanted, atol=1e-12)
    assert found[0, 0] == pytest.approx(1.6276416) and (found == 0).sum() == 1068
    (p, r), (q, s) = (task.finite().matrices() for task in tasks)
    pi, rho = gengrad.optimal_policy(p, r), gengrad.optimal_policy(q, s)
    np.testing.assert_allclose(gengrad.psm(p, pi, q, rho)[:56, :56], wanted, atol=1e-9)
    paid = np.array(tasks[0].demonstration()[2])
    assert metrics.along(abs(paid[:, None] - paid), 0.99)[0, [1, 20]] == pytest.approx(
        [58.1166, 1280.929], abs=1e-3
    )


def test_continuous_actions_are_their_mean_absolute_difference_apart():
    found = gengrad.trajectory_psm([[0, 0], [1, 3]], [[1, 1]], gamma=0.5)
    assert found.tolist() == [[2], [2]]
    assert gengrad.trajectory_psm([0.0], [3.0], gamma=0).tolist() == [[3]]


def test_the_psm_study_finds_the_known_matches():
    result = gengrad.run("psm", tasks=["MiniGrid-Empty-5x5-v0", "MiniGrid-Empty-6x6-v0"])
    own, cake, spinach, jumping = result.conditions
    assert spinach.start.psm == 0 and spinach.start.psm_disagreement == 0
    assert cake.psm_match[0] == 0 and cake.bisimulation_match[0] != 0
    assert cake.bisimulation[:, 0] == pytest.approx([3.8, 2.9, 1.9])
    for c in result.conditions:
        assert (np.array(c.psm_disagreement) <= np.array(c.bound) + 1e-6).all()
    assert jumping.psm[10, 0] == 0 < jumping.start.psm and jumping.start.psm_disagreement == 0
    assert own.psm.shape == (8 * 4 + 1, 15 * 4 + 1) and "4 of the 4." in result.verdict
    assert "nearest" in str(result)
    assert saved(result, "bisimulation", tasks=cake.label, y="0") == pytest.approx([3.8, 2.9, 1.9])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"gamma": 1}, "below 1"),
        ({"P_x": np.zeros((1, 2, 1))}, r"P_x\[0, 0\] is not a distribution.*terminal"),
        ({"pi_y": [[1.5, -0.5]]}, r"pi_y\[0\] is not a distribution"),
        ({"pi_y": [[np.nan, 1]]}, "not a distribution"),
        ({"P_y": np.ones((1, 3, 1))}, "must have the shape"),
        ({"P_y": np.ones((1, 1, 1)), "pi_y": [[1]]}, "share their actions"),
    ],
)
def test_bad_tasks_are_refused(change, cause):
    stay = np.ones((1, 2, 1))
    with pytest.raises(ValueError, match=cause):
        gengrad.psm(**{"P_x": stay, "pi_x": [[1, 0]], "P_y": stay, "pi_y": [[1, 0]]} | change)


def test_a_size_past_the_limit_is_refused():
    p, pi = sparse.eye_array(50_000), np.ones((50_000, 1))
    with pytest.raises(ValueError, match="limit is 2 GB"):
        gengrad.psm(p, pi, p, pi)


def test_hue_is_neutral_and_the_obstacles_position_is_not(hue):
    assert hue.neutrality.shape == (5, 5) and not hue.neutrality.any()
    settings = itertools.product((20, 25), (10, 15))
    tasks = [[simulators.finite(simulators.Jumping(*setting))] for setting in settings]
    apart = 0.99**6 + 0.99**11
    assert law.neutrality(tasks)[0] == pytest.approx([0, 0, apart, apart])


@pytest.mark.parametrize("states", [6, 600])
@pytest.mark.parametrize("penalty", [-np.inf, -1e9, -1e30])
def test_a_forbidden_action_leaves_the_choice_among_the_others_as_it_was(states, penalty):
    p, _, r = random_mdp(np.random.default_rng(states), states, actions=4)
    r *= 1e-3
    wanted = gengrad.optimal_policy(p[:, 1:], r[:, 1:], 0.9)
    r[:, 0] = penalty
    np.testing.assert_equal(gengrad.optimal_policy(p, r, 0.9)[:, 1:], wanted)


@pytest.mark.parametrize("penalty", [-np.inf, -1e9])
def test_the_best_policy_keeps_clear_of_a_trap_and_still_sees_small_gains(penalty):
    task = envs.Table.certain([[1, 0, 0], [1, 1, 1]], [[9, 0.5, 0.5001], [0] * 3], np.zeros((2, 3)))
    p, r = task.matrices()
    r[1] = penalty
    assert gengrad.optimal_policy(p, r)[0].tolist() == [0, 0, 1]
    r[1, 0] = np.nan
    with pytest.raises(ValueError, match="no NaN"):
        gengrad.optimal_policy(p, r)


@pytest.mark.parametrize(
    "name",
    ["MiniGrid-RedBlueDoors-6x6-v0", "BabyAI-OpenRedDoor-v0", "MiniGrid-Empty-Random-5x5-v0"],
)
def test_a_minigrid_task_with_many_layouts_is_refused(name):
    with pytest.raises(ValueError, match="layout at random"):
        simulators.finite(simulators.make(name))


def test_a_table_that_the_real_task_departs_from_is_refused():
    class Gusty(gym.ActionWrapper):
        def action(self, action):
            return (action + (self.np_random.random() < 0.3)) % 4

    class Timed(gym.RewardWrapper):
        def reward(self, reward):
            return reward + (self.unwrapped.step_count == 7)

    lake = gym.make("FrozenLake-v1")
    lake.unwrapped.P[0][0] = [(0.9, 0, 0, False), (0.1, 4, 0, False)]
    true_step = gym.make("FrozenLake-v1").unwrapped.P
    skewed = simulators.enumeration._toy_text(lake.unwrapped, 100)
    lake.unwrapped.P = true_step
    with pytest.raises(ValueError, match="does not behave"):
        simulators.enumeration._check(skewed, lake, lambda seen: seen, "lake")
    for env in (
        Gusty(gym.make("FrozenLake-v1", is_slippery=False)),
        Timed(simulators.make("MiniGrid-Empty-5x5-v0")),
    ):
        with pytest.raises(ValueError, match="does not behave"):
            simulators.finite(env)


def test_a_minigrid_table_pays_in_a_test_as_the_real_task_does():
    real = simulators.make("MiniGrid-Empty-5x5-v0")
    batch = envs.Tables(simulators.finite(real), [0], 1, np.random.default_rng(0), test=True)
    real.reset()
    for action in 2, 2, 1, 2, 2:
        assert batch.step(np.array([[action]])).reward.item() == pytest.approx(real.step(action)[1])
    assert real.unwrapped.agent_pos == (3, 3)
