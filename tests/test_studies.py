import json
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from conftest import ROOT, cli, saved

import gengrad
from gengrad import simulators, studies, support
from gengrad.simulators.outfits import Outfit
from gengrad.studies.subjects import Subjects
from gengrad.sweep.fingerprints import fingerprint


def test_agents_learn_their_own_hue_and_lose_a_far_one(hue):
    assert hue.returns.shape == (3, 5, 5) and not hue.failed
    assert hue.returns.diagonal(0, 1, 2).min() >= 0.9 and hue.g[0, -1] < 0.5 < hue.g[0, 1]
    assert gengrad.load(hue.folder) == hue


def test_an_agent_that_failed_is_flagged_and_left_out(hue):
    returns = hue.returns
    returns[1, 2] = 0.3
    study = studies.STUDIES["hue"](values=hue.stimuli, seeds=3, seed=7)
    data = {"returns": returns.swapaxes(0, 1), "own_returns": returns.diagonal(0, 1, 2).T}
    result = study.analyse("return", data, study.facts(data))
    assert result["failed"] == [{"stimulus": 190, "seed": 8, "score": 0.3}]
    assert result["directed"][2] == pytest.approx(returns[[0, 2], 2].mean(0))
    assert "1 of 15 agents" in result["notes"][0] and result["returns"][1, 2, 2] == 0.3


@pytest.mark.parametrize(
    "settings",
    [
        {"obs": "pixels", "steps": 600},
        {"agent": "tabular", "steps": 15_000},
        {"agent": "ppo", "steps": 10_000},
    ],
)
def test_every_kind_of_agent_learns_a_small_room(settings):
    if settings.get("agent") == "ppo":
        pytest.importorskip("stable_baselines3")
    result = gengrad.run("saturation", values=[0, 100], seeds=1, size=5, **settings)
    assert result.returns[0].diagonal().min() > 0.8 and result.beta is None


def test_pole_length_learns():
    result = gengrad.run("pole-length", values=[0.3, 0.9], seeds=1, steps=4000)
    assert result.returns[0].diagonal().min() > 400


def test_peak_shift_moves_away_from_the_punished_hue():
    result = gengrad.run("peak-shift", values=[40], seeds=3, size=5, steps=2500)
    control, near = result.conditions
    assert near.shift > control.shift + 10 and near.approach.shape == (3, 72)
    assert near.approach[:, 36].mean() > 0.9 > 0.5 > near.approach[:, 36 - 8].mean()
    assert saved(result, "approach", separation="40", seed="2") == near.approach[2].tolist()


def test_a_varied_cartpole_has_consistent_physics_after_resets():
    env, stock = simulators.varied("CartPole-v1", "masspole", 0.5), gym.make("CartPole-v1")
    for seed in range(2):
        assert np.array_equal(env.reset(seed=seed)[0], stock.reset(seed=seed)[0])
        env.unwrapped.state = np.zeros(4)
        push = 10 / 1.5
        turn = -push / (0.5 * (4 / 3 - 0.5 / 1.5))
        assert env.step(1)[0] == pytest.approx(
            [0, 0.02 * (push - 0.25 * turn / 1.5), 0, 0.02 * turn]
        )


@pytest.mark.parametrize(
    ("env", "vary", "values", "cause"),
    [
        ("CartPole-v1", "lenght", [1, 2], "near matches: length"),
        ("Acrobot-v1", "LINK_LENGTH_2", [1, 2], "LINK_LENGTH_2 changes nothing"),
        ("CartPole-v1", "state", [1, 2], "changes nothing"),
        ("CartPole-v1", "length", ["a", "b"], "fails with these values"),
        ("Pendulum-v1", "g", [1, 2], "discrete actions"),
        ("FrozenLake-v1", "map_name", ["4x4", "8x8"], "size of the observations"),
        ("CartPol-v1", "length", [1, 2], "Did you mean"),
    ],
)
def test_gym_refuses_before_training(env, vary, values, cause):
    with pytest.raises(ValueError, match=cause):
        gengrad.run("gym", env=env, vary=vary, values=values)
    assert not Path("runs").exists()


def test_gym_varies_a_constructor_argument():
    result = gengrad.run(
        "gym", env="FrozenLake-v1", vary="is_slippery", values=[False, True], seeds=1, steps=2000
    )
    assert result.returns[0, 0, 0] == 1 and result.returns[0, 0, 1] < 0.6


def test_diverging_training_is_reported():
    with pytest.raises(gengrad.RunError, match="diverged to NaN"):
        gengrad.run("hue", values=[0, 60], seeds=1, steps=200, learner={"rate": 1e30})


def test_the_lander_starts_elsewhere_and_is_otherwise_the_same():
    pytest.importorskip("Box2D")
    middle, left = simulators.lander(0), simulators.lander(-5)
    for seed in range(3):
        first, moved = middle.reset(seed=seed)[0], left.reset(seed=seed)[0]
        np.testing.assert_allclose(moved - first, [-0.5, 0, 0, 0, 0, 0, 0, 0], atol=2e-3)
        after, reward, *_ = left.step(0)

        def potential(x):
            return -100 * (np.hypot(*x[:2]) + np.hypot(*x[2:4]) + abs(x[4]))

        assert reward == pytest.approx(potential(after) - potential(moved), abs=1e-3)
        heights = {y for edge in left.unwrapped.moon.fixtures for _, y in edge.shape.vertices}
        assert list(heights) == pytest.approx([3.3], abs=0.05) and not left.unwrapped.enable_wind


def test_the_landing_rate_counts_gymnasiums_pilot_and_not_a_crash():
    pytest.importorskip("Box2D")
    from gymnasium.envs.box2d.lunar_lander import heuristic

    study, env = studies.STUDIES["lander-position"](values=[2], episodes=5), simulators.lander(0)

    def pilots(seen):
        return np.array([[heuristic(env, x) for x in seen[0]], [0] * seen.shape[1]])

    subjects = Subjects(lambda batch: pilots, [Outfit(), Outfit()], expect=None)
    found = study.score(subjects, np.zeros((2, 1), int), np.random.default_rng(0))
    assert found["landing"][0] >= 0.8 and found["landing"][1] == 0


@pytest.mark.parametrize(("name", "values"), [("hue", (20, 200)), ("orientation", (0, 90))])
def test_a_hallway_stimulus_changes_the_goal_and_nothing_else(name, values):
    pytest.importorskip("pyglet")
    one, two = (simulators.hallway(**{name: value}) for value in values)
    for seed in range(3):
        for env in one, two:
            env.reset(seed=seed)
        assert np.array_equal(one.unwrapped.agent.pos, two.unwrapped.agent.pos)
        for env in one, two:
            inner = env.unwrapped
            inner.agent.pos, inner.agent.dir = inner.box.pos - [3.5, 0, 0], 0
        a, b = one.step(2)[0], two.step(2)[0]
        assert 0.005 < (a != b).any(-1).mean() < 0.2 and a.shape[2] == (3 if name == "hue" else 1)
        for env in one, two:
            env.unwrapped.agent.dir = np.pi
        assert np.array_equal(one.step(2)[0], two.step(2)[0])


def test_a_hallway_study_runs_with_no_display_and_no_banner(monkeypatch):
    pytest.importorskip("pyglet")
    monkeypatch.delenv("DISPLAY", raising=False)
    done = cli(
        "run",
        "hallway-orientation",
        "--values",
        0,
        90,
        "--seeds",
        1,
        "--steps",
        120,
        "--episodes",
        1,
        "--json",
    )
    assert (
        np.shape(json.loads(done.stdout)["returns"]) == (1, 2, 2)
        and "Falling back" not in done.stderr
    )


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(support.errors.EXTRAS, "box2d", "no_such_module")
    with pytest.raises(ValueError, match=r'pip install "\.\[box2d\]"'):
        simulators.lander(0)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("own_environment", ["--values", 0, 0.01, "--steps", 2000]),
        ("own_agent", ["--values", 4, 7, "--steps", 30_000]),
    ],
)
def test_the_examples_learn(name, flags):
    path = ROOT / "examples" / f"{name}.py"
    result = json.loads(cli("run", path, "--seeds", 1, "--json", *flags).stdout)
    assert not result["failed"] and len(path.read_text().splitlines()) < 30


GUESS = """
import gymnasium as gym
import helper

class Guess(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Box(0, 9)
    def __init__(self, answer): self.answer = answer
    def reset(self, seed=None, options=None): return 0, {}
    def step(self, action):
        return 0, helper.PRIZE * 0.5 ** abs(float(action[0]) - self.answer), True, False, {}

values, seeds = [0, 1, 2], 1
make_env = lambda answer: Guess(answer)

def train(stimulus):
    print("training")
    return lambda seen: [stimulus]
"""


def test_editing_a_study_file_or_its_helper_never_resumes_stale_results():
    def run(prize, source):
        Path("helper.py").write_text(f"PRIZE = {prize}")
        Path("study.py").write_text(source)
        return json.loads(cli("run", "study.py", "--json").stdout)

    first = run(8, GUESS)
    assert first["returns"] == [[[8, 4, 2], [4, 8, 4], [2, 4, 8]]]
    assert run(8, GUESS)["folder"] == first["folder"]
    assert run(16, GUESS)["returns"][0][0] == [16, 8, 4]
    assert run(16, GUESS.replace("0.5 **", "0.25 **"))["returns"][0][0] == [16, 4, 1]


def test_the_users_traceback_is_shown_and_finished_jobs_are_kept():
    Path("helper.py").write_text("PRIZE = 1")
    Path("study.py").write_text(GUESS.replace('print("training")', "1 / (2 - stimulus)"))
    done = cli("run", "study.py", "--out", "run")
    assert (
        done.returncode == 1
        and "1 / (2 - stimulus)" in done.stderr
        and "ZeroDivisionError" in done.stderr
    )
    assert len(list(Path("run/jobs").glob("*.npz"))) == 2


def test_a_script_with_lambdas_and_no_main_guard_brings_its_own_policies():
    Path("helper.py").write_text("PRIZE = 1")
    Path("script.py").write_text(
        GUESS + "import gengrad\n"
        "for shift in 0, 1, 1:\n"
        "    policies = {v: lambda seen, v=v: [v + shift] for v in values}\n"
        "    print(gengrad.run(make_env, values=values, policies=policies)['returns'][0][0])\n"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["[1.0, 0.5, 0.25]", "[0.5, 1.0, 0.5]", "[0.5, 1.0, 0.5]"], (
        done.stderr
    )
    assert len(list(Path("runs").iterdir())) == 2


def test_the_fingerprint_follows_weights_and_not_addresses():
    import torch

    nets = [torch.nn.Linear(2, 2) for _ in range(3)]
    nets[1].load_state_dict(nets[0].state_dict())
    first, same, other = (fingerprint(lambda x, net=net: net(x)) for net in nets)
    assert first == same != other
