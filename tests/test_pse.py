import hashlib
import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from conftest import cli
from gymnasium.utils.env_checker import check_env

import gengrad
from gengrad import agents, envs, pse, studies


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
    ours = agents.DQN(Shapes(1, (5,), 3), agents.Config(steps=1, hidden=(8, 7)), [rng])
    net, (s, extra) = plain_network(ours, 0), rng.standard_normal((2, 1, 6, 5), np.float32)
    zero, d = np.zeros((1, 6), np.float32), torch.tensor(rng.random((1, 3, 3)), dtype=torch.float32)

    def loss(z):
        return pse.contrastive_loss(z[:, :3], z[:, 3:], d, 0.5).sum()

    ours.update((s, zero.astype(int), zero, zero, s), 0.01, (extra, loss))
    q = net(torch.tensor(s))[0, :, 0]
    (torch.nn.functional.huber_loss(q, 0 * q) / 3 + loss(net[:-1](torch.tensor(extra)))).backward()
    torch.testing.assert_close(ours.gradient.layers[0][0, :-1], net[0].weight.grad.T)


def test_bisimulation_transfer_solves_the_trained_positions_alone():
    solved = pse.bisimulation_transfer(range(20, 46, 5), range(20, 46))
    assert [p for p in solved if solved[p]] == list(range(20, 46, 5))  # the paper's 17.9%


def test_pses_carry_the_jump_to_most_unseen_tasks():
    methods = ["randconv+pse", "bisimulation"]
    result = gengrad.run("jumping", methods=methods, seeds=1, seed=77, steps=1000, out="run")
    assert result.solved["randconv+pse"][0] > 60
    assert result.solved["bisimulation"] == [pytest.approx(100 * 48 / 268)]
    assert result.training.sum() == 18 and "o is trained" in cli("report", "run").stdout


@pytest.mark.parametrize("method", studies.jumping.LAPTOP)
@pytest.mark.parametrize("preset", ["laptop", "paper"])
def test_every_jumping_recipe_trains_the_layers_that_it_should(method, preset):
    learner = {"channels": [4, 4, 4], "width": 16, "batch": 8}
    given = {"methods": [method], "preset": preset, "learner": learner, "steps": 2}
    recipe = studies.configure(studies.STUDIES["jumping"], given).recipes[method]
    tasks = [envs.Jump(20, 10, "red"), envs.Jump(30, 10, "red"), envs.Jump(20, 10, "green")]
    jumper = pse.Jumper(tasks, recipe, np.random.default_rng(0))
    before = [w.clone() for w in jumper.optimiser.weights]
    jumper.learn()
    moved = [not torch.equal(a, b) for a, b in zip(before, jumper.optimiser.weights)]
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


def test_two_hues_are_learned_with_and_without_pses():
    result = gengrad.run("hue-pse", values=[0, 30, 200], size=5, seeds=1, steps=1000)
    assert min(result.own["dqn"] + result.own["dqn+pse"]) > 0.85
    assert result.returns["dqn"] != result.returns["dqn+pse"] and "dqn+pse" in str(result)
