import hashlib
import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from conftest import cli, saved
from gymnasium.utils.env_checker import check_env

import gengrad
from gengrad import agents, envs, metrics, pse, simulators, studies, sweep
from gengrad.fast.replay import Sample


def play(jump_at, **task):
    env = gym.make("gengrad.simulators:Jumping-v0", **task)
    frames, rewards, ended = [env.reset()[0]], [], False
    while not ended:
        frame, reward, ended, *_ = env.step(int(len(rewards) == jump_at))
        frames.append(frame)
        rewards.append(reward)
    return np.array(frames), sum(rewards)


@pytest.mark.parametrize(
    ("position", "height", "digest"),
    [
        (20, 10, "3c644b600afa309e2f81e718caef1c7983f7fdfeba7e13f8eae627d958f563a1"),
        (45, 20, "f6c8377bc6484a90d71c5bdaeefffc7150dd4f74f154ba9c05c6af6a21cd1874"),
    ],
)
def test_jumping_frames_match_the_original_environment(position, height, digest):
    frames, total = play(position - 14, position=position, height=height)
    assert hashlib.sha256((2 * frames).astype(np.uint8).tobytes()).hexdigest() == digest
    assert total == 156


def test_one_jump_succeeds_and_green_pays_for_none():
    assert [t for t in range(30) if play(t, position=33)[1] > 100] == [19]
    assert play(None, position=20)[1] == play(None, position=20, colour="red")[1] == 14
    assert (play(None, colour="green")[1], play(16, colour="green")[1]) == (254, 156)
    assert play(None, colour="green")[0][0, 44, 33].tolist() == [0, 0.5, 0]
    check_env(gym.make("Jumping-v0", colour="red").unwrapped, skip_render_check=True)


def test_the_random_grid_is_the_authors():
    tasks = studies.STUDIES["jumping"](grid="random").training_tasks(1)
    assert tasks[:3] == [(25, 15), (31, 12), (32, 14)] and tasks[-1] == (40, 19)


@pytest.mark.parametrize("beta", [None, 0.7])
def test_the_contrastive_loss_is_equation_4(beta):
    rng = np.random.default_rng(0)
    x, y, d = rng.standard_normal((5, 3)), rng.standard_normal((4, 3)), rng.random((5, 4))
    losses = []
    for anchor, apart in zip(y, d.T):
        e = [math.exp(z @ anchor / np.linalg.norm(z) / np.linalg.norm(anchor) / 0.5) for z in x]
        g, match = np.exp(-apart / (beta or 1)), apart.argmin()
        positive = e[match] * (g[match] if beta else 1)
        negative = sum(e[i] * (1 - g[i] if beta else 1) for i in range(5) if i != match)
        losses.append(-math.log(positive / (positive + negative)))
    found = pse.contrastive_loss(*map(torch.tensor, (x, y, d)), 0.5, beta)
    assert found.item() == pytest.approx(np.mean(losses))


def test_the_auxiliary_loss_reaches_dqn_as_autograd_would_send_it():
    from test_agents import Shapes, plain_network

    rng = np.random.default_rng(0)
    s, extra = rng.standard_normal((2, 1, 6, 5), np.float32)
    d = rng.random((1, 3, 3))

    def loss(z):
        return pse.contrastive_loss(z[:, :3], z[:, 3:], d, 0.5).sum()

    config = agents.Config(steps=1, hidden=(8, 7))
    ours = agents.DQN(Shapes(1, (5,), 3), config, [rng], None, lambda embed, _: loss(embed(extra)))
    net = plain_network(ours, 0)
    zero = torch.zeros(1, 6)
    ours.update(Sample(s, np.zeros((1, 6), int), zero, zero, s), 0.01, rng)
    q = net(torch.tensor(s))[0, :, 0]
    (torch.nn.functional.huber_loss(q, 0 * q) / 3 + loss(net[:-1](torch.tensor(extra)))).backward()
    first_layer = ours.online.dense.grad[0, : 5 * 8].view(5, 8)
    torch.testing.assert_close(first_layer, net[0].weight.grad.T)


def test_bisimulation_transfer_solves_the_trained_positions_alone():
    solved = pse.bisimulation_transfer(range(20, 46, 5), range(20, 46))
    assert [p for p in solved if solved[p]] == list(range(20, 46, 5))  # the paper's 17.9%


def test_pses_carry_the_jump_to_most_unseen_tasks():
    methods = ["randconv+pse", "bisimulation"]
    result = gengrad.run("jumping", methods=methods, seeds=1, seed=77, steps=1000, out="run")
    assert result.solved["randconv+pse"][0] > 60
    assert result.solved["bisimulation"] == [pytest.approx(100 * 48 / 268)]
    assert saved(result, "solved", method="randconv+pse") == result.solved["randconv+pse"]
    assert result.training.sum() == 18 and "Solved by randconv+pse" in cli("report", "run").stdout


@pytest.mark.parametrize("method", studies.jumping.LAPTOP)
@pytest.mark.parametrize("preset", ["laptop", "paper"])
def test_every_jumping_recipe_trains_the_layers_that_it_should(method, preset):
    learner = {"channels": [4, 4, 4], "width": 16, "batch": 8}
    given = {"methods": [method], "preset": preset, "learner": learner, "steps": 2}
    recipe = studies.configure(studies.STUDIES["jumping"], given).recipes[method]
    tasks = [
        simulators.Jump(20, 10, "red"),
        simulators.Jump(30, 10, "red"),
        simulators.Jump(20, 10, "green"),
    ]
    jumper = pse.Jumper(tasks, recipe, np.random.default_rng(0))
    before = [w.clone() for w in jumper.parameters()]
    jumper.learn()
    moved = [not torch.equal(a, b) for a, b in zip(before, jumper.parameters())]
    contrastive = recipe.metric and recipe.embedding != "l2"
    assert all(moved[:10]) and moved[-1] == bool(contrastive)


def test_the_lqr_cost_has_its_closed_forms():
    turn = torch.linalg.qr(torch.tensor(np.random.default_rng(0).standard_normal((20, 20))))[0]
    assert pse.lqr_cost(0.8 * turn, 0 * turn, 10).item() == pytest.approx(20 / 0.36)
    assert pse.lqr_cost(0.8 * turn, 0.4624405 * turn, 10).item() == pytest.approx(27.39905)


def test_psm_aggregation_alone_ignores_the_distractors():
    result = gengrad.run("lqr", distractors=[300], methods=["plain", "psm"], seeds=1, seed=77)
    (condition,) = result.conditions
    assert condition.error["psm"][0] < 0.003 and condition.error["plain"][0] > 20
    assert "distractors" in str(result)
    assert saved(result, "error", method="plain") == condition.error["plain"]


def test_two_hues_are_learned_with_and_without_pses():
    result = gengrad.run("hue-pse", values=[0, 30, 200], size=5, seeds=1, steps=1000)
    assert min(result.own["dqn"] + result.own["dqn+pse"]) > 0.85
    assert "dqn+pse" in str(result)
    assert saved(result, "return", method="dqn+pse") == result.returns["dqn+pse"][0]


def test_pses_bring_the_two_views_of_a_state_together():
    """Both learners draw the same random numbers, so only the loss's weight parts them."""
    room = simulators.room(5, ((envs.colour(0),), (envs.colour(180),)))
    P, R = room.matrices()
    pi = metrics.optimal_policy(P, R, gamma=0.9)
    d = metrics.psm(P, pi, P, pi, gamma=0.9)[:-1, :-1]

    def contrast(alpha):
        rng = np.random.default_rng(0)
        batch = envs.Tables(room, [[0, 1]], 2, rng)
        loss = pse.auxiliary(room.views, d, 1, alpha, temperature=0.5)
        agent = agents.DQN(batch, agents.Config(steps=200, warmup=20), [rng], auxiliary=loss)
        list(agents.train(agent, batch, rng))
        return pse.contrastive_loss(
            *agent.embed(room.views.reshape(1, -1)).chunk(2, 1), d, 0.5, 0.1
        )

    assert contrast(1.0) < contrast(0.0) - 0.3


def test_the_study_hands_the_loss_to_one_learner_alone(monkeypatch):
    def diverging(*_, **__):
        return lambda embed, rng: float("nan") * embed(np.zeros((1, 1), int)).sum()

    monkeypatch.setattr(pse, "auxiliary", diverging)
    study = studies.STUDIES["hue-pse"](values=[0], size=5, seeds=1, steps=100)
    with_pses, without = (sweep.Job(cells, 0, lambda _: None, b"") for cells in study.jobs())
    study.work(without)
    with pytest.raises(FloatingPointError):
        study.work(with_pses)


def regulator(method, **settings):
    config = pse.Regulation(**settings)
    learner = pse.Regulator(100, method, config, np.random.default_rng(77))
    for _ in range(config.steps):
        learner.learn()
    return learner


def test_the_papers_penalty_comes_near_the_optimum():
    assert regulator("psm-paper", weight=1e6).error() < 0.1


def test_a_heavy_l1_penalty_silences_the_policy():
    doing_nothing = 20 / 0.36 - 27.39905
    assert regulator("l1", weight=10, steps=300).error() == pytest.approx(doing_nothing, abs=0.05)


def test_ipo_solves_its_training_tasks_and_no_others():
    learner = regulator("ipo", rate=5e-3, steps=300)
    costs = pse.lqr_cost(learner.A, learner.feedback(learner.W_train), 10)
    assert costs.tolist() == pytest.approx([27.39905] * 2, abs=0.5)
    assert learner.error() > 20


def test_colours_teach_both_to_jump_and_to_run():
    result = gengrad.run("jumping", methods=["pse"], colours=True, seeds=1, steps=300)
    assert (result.maps["pse"] * result.training).sum() >= 17  # of 18 red ones, to jump
    assert result.solved_green["pse"][0] > 30  # where a jump fails
    assert saved(result, "solved", obstacle="green") == result.solved_green["pse"]


def test_the_losses_take_arrays_and_refuse_bad_numbers():
    z = torch.eye(2, requires_grad=True)
    assert pse.distance_loss(z, z, np.zeros((2, 2))).item() == pytest.approx(1)
    with pytest.raises(ValueError, match="d must be"):
        pse.distance_loss(z, z, np.zeros(2))
    for temperature, beta in (0, None), (-0.1, 1), (1, 0):
        with pytest.raises(ValueError, match="above 0"):
            pse.contrastive_loss(z, z, np.zeros((2, 2)), temperature, beta)
