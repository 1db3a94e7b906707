import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from conftest import ROOT, cli, in_process
from test_envs import real_room
from toys import Gauge

import gengrad
from gengrad import simulators, studies
from gengrad.simulators.outfits import Outfit
from gengrad.studies.probing import Probe
from gengrad.studies.subjects import Subjects

BALANCE = "def policy(seen):\n    return int(seen[2] + 0.3 * seen[3] + 0.02 * seen[1] > 0)\n"


def probed(source, make_env=None, **settings):
    """Probe in this process, which spares the workers' start."""
    study = Probe.of(source, make_env).study(settings)
    data = {name: list(map(np.array, rows)) for name, rows in in_process(study).items()}
    return gengrad.Result(gengrad.sweep.plain(study.summarise(data)))


def test_a_probe_gives_the_runs_own_numbers_and_new_ones(hue):
    before = {path: path.read_bytes() for path in Path(hue.folder).rglob("*.*")}
    result = gengrad.probe(hue, values=[250, 10, 130, 145])
    assert result.stimuli == [250, 10, 130, 145] and result.trained == hue.trained
    assert np.array_equal(result.returns[..., [2, 0]], hue.returns[..., [0, 4]])
    assert probed(hue, readout="value")["returns"] == hue.value["returns"]
    assert before == {path: path.read_bytes() for path in Path(hue.folder).rglob("*.*")}
    with pytest.raises(ValueError, match="itself a probe"):
        probed(result)


def test_the_q_learners_of_format_1_are_probed_and_compared():
    old = gengrad.load(shutil.copytree(ROOT / "tests" / "format1", "old"))
    np.testing.assert_allclose(probed("old").returns, old.returns, atol=1e-12)
    assert (
        30 < old.width < 120 and gengrad.compare("old", "old").comparisons[0].width_difference == 0
    )


def test_a_saved_policy_earns_its_return_and_its_value_in_real_minigrid(hue):
    from minigrid.core.constants import COLORS
    from minigrid.core.grid import Grid
    from minigrid.wrappers import RGBImgPartialObsWrapper

    policy, states = hue.policy(190, seed=8), simulators.rooms.room_states(6)[::16]
    returns = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Grid, "tile_cache", {})
        patch.setitem(COLORS, "purple", np.array(gengrad.envs.colour(190)))
        for state in states:
            real = RGBImgPartialObsWrapper(real_room(6, state))
            seen, outcome = real.observation(real.unwrapped.gen_obs()), [0, False, False]
            while not any(outcome[1:]):
                seen, *outcome, _ = real.step(policy(seen))
            returns.append(outcome[0])
    assert np.mean(returns) == pytest.approx(hue.returns[1, 2, 2], abs=0.03)
    assert hue.value.returns.diagonal(0, 1, 2).mean() == pytest.approx(1, abs=0.05)  # the reward
    for trained, seed in (191, 8), (190, 0), (None, 8):
        with pytest.raises(ValueError, match=r"must be one of|seeds are 7 to 9"):
            hue.policy(trained, seed)


def test_an_agent_in_the_registered_room_is_set_beside_ours(hue):
    settings = {"env": simulators.ROOM, "vary": "hue", "trained": [190], "episodes": 30}
    mine = probed(hue.policy(190, 7), values=[160, 190, 220], **settings)
    assert mine.floor == 0 and mine.returns[0, 0] == pytest.approx(hue.returns[0, 2, 1:4], abs=0.12)
    (found,) = gengrad.compare(hue, mine).comparisons
    assert found.reason is None and abs(found.mean_difference) < 0.15


def test_a_users_agent_has_its_returns_band_and_range():
    Path("mine.py").write_text(BALANCE)
    words = "probe mine.py --env CartPole-v1 --vary force_mag --values 0.1 1 5 10 20 --episodes 4"
    result = gengrad.Result(json.loads(cli(*words.split(), "--floor", 0, "--json").stdout))
    assert (
        result.trained == [10] and result.returns.shape == (1, 1, 5) and result.readout == "return"
    )
    assert result.returns[0, 0, 0] < 250 and result.returns[0, 0, 3] == 500
    assert result.tolerance.range[1] == 20 and 5 < result.width < 9.9
    assert result.profile.band[0, 0] < result.returns[0, 0, 0] < result.profile.band[1, 0]
    again = cli(*words.split(), "--floor", 0, "--share", 0.99)
    assert "Reused" in again.stderr and "keeps 99%" in again.stdout


def test_the_cost_of_a_probe_grows_with_its_values_and_not_their_square():
    calls = []

    def policy(seen):
        calls.append(seen)
        return int(seen[0] > 0)

    result = probed([policy, policy], Gauge, values=np.linspace(0, 1, 11).tolist(), episodes=50)
    assert len(calls) == 2 * 11 * 50 * 8 and result.trained == [0]
    assert result.returns.mean(0)[0] == pytest.approx(8 * (1 - np.linspace(0, 1, 11) / 2), abs=0.4)


def test_value_is_taken_on_the_same_states_where_they_can_be_had():
    def values(make_env, stimuli, begin):
        study = studies.own.Own(code=studies.own.Code(make_env), values=stimuli, episodes=5)
        subjects = Subjects(begin, [Outfit()], expect=lambda seen: seen[..., :1])
        return study.value(subjects, np.array([[0, 1]]), np.array([0]), np.random.default_rng(0))

    found = values(Gauge, [0, 3], lambda batch: lambda seen: 1 * (seen[..., 0] > 0))
    assert np.diff(found["value"]).item() == pytest.approx(3) and not found["moved"].any()

    def pole(length):
        return simulators.varied("CartPole-v1", "length", length)

    found = values(pole, [0.5, 0.2], lambda batch: lambda x: 1 * (x[..., 2] + x[..., 3] > 0))
    assert found["moved"].tolist() == [[False, True]]


@pytest.mark.parametrize("algorithm", ["PPO", "DQN", "SAC"])
def test_critics_are_read_as_stable_baselines3_reads_them(algorithm):
    sb3 = pytest.importorskip("stable_baselines3")
    import torch

    class Still(Gauge):
        def __init__(self, offset=0.0):
            super().__init__(offset)
            if algorithm == "SAC":
                self.action_space = gym.spaces.Box(-2, 2, (1,))

        def read(self):
            return np.float32([self.offset])

        def step(self, action):
            return self.read(), 0.0, True, False, {}

    small = {} if algorithm == "PPO" else {"buffer_size": 10}
    model = getattr(sb3, algorithm)("MlpPolicy", Still(), seed=0, **small)
    seen = torch.tensor([[0.0], [2.0]])
    if algorithm == "SAC":
        expected = torch.minimum(*model.critic(seen, model.actor(seen, deterministic=True)))
    else:
        expected = model.policy.predict_values(seen) if algorithm == "PPO" else model.q_net(seen)
    result = probed(model, Still, values=[0, 2], readout="value", episodes=2)
    assert result.returns[0, 0] == pytest.approx(expected.amax(1).detach().numpy(), abs=1e-5)
    with pytest.raises(ValueError, match="needs gengrad's own Q-learner"):
        probed(lambda seen: 0, Gauge, values=[0, 2], readout="value")


def normalised_gauge(offset):
    return gym.wrappers.NormalizeObservation(Gauge(100 + offset, first=3))


def test_a_mixture_with_a_normaliser_is_trained_extended_probed_and_taken_away():
    settings = {"values": [-2, -0.5, 0.1, 2], "trained": [-0.1, 0.1], "steps": 700, "out": "run"}
    first = gengrad.run(normalised_gauge, seeds=1, **settings)
    assert first.trained == [0] and first.mixture == [-0.1, 0.1] and first.own.item() > 7
    old_job = Path("run/jobs/0000.npz").stat().st_mtime_ns
    with ThreadPoolExecutor(1) as broken, pytest.raises(RuntimeError):
        broken.shutdown()
        gengrad.run(normalised_gauge, seeds=2, executor=broken, **settings)
    assert gengrad.load("run")["returns"] == first["returns"]
    more = gengrad.run(normalised_gauge, seeds=2, **settings)
    assert more.returns.shape == (2, 1, 4) and more["returns"][0] == first["returns"][0]
    assert Path("run/jobs/0000.npz").stat().st_mtime_ns == old_job
    with pytest.raises(ValueError, match="seeds was 2"):
        gengrad.run(normalised_gauge, seeds=1, **settings)

    assert (
        probed(more, normalised_gauge, values=[2, -0.5])["returns"]
        == more.returns[..., [3, 1]].tolist()
    )
    with pytest.raises(ValueError, match="keeps no code"):
        probed(more)
    policy = gengrad.load("run").policy([-0.1, 0.1], 1)
    assert [policy(np.float32([x])) for x in (99.5, 100.5)] == [3, 4]


def test_ppo_takes_continuous_actions_on_a_grid_and_is_probed():
    pytest.importorskip("stable_baselines3")
    words = "run gym --env Pendulum-v1 --vary g --values 5 10 --vary m --values 1 2 --trained 10 1"
    words += " --agent ppo --steps 256 --learner n_steps=32 --seeds 1 --episodes 2 --json"
    run = gengrad.Result(json.loads(cli(*words.split()).stdout))
    assert run["stimuli"] == [[5, 1], [5, 2], [10, 1], [10, 2]] and run["trained"] == [[10, 1]]
    assert len(set(run.returns.ravel())) == 4 and probed(run)["returns"] == run["returns"]
    assert run.policy()(np.float32([1, 0, 0])).shape == (1,)
    again = studies.command.words_for(gengrad.sweep.Folder(run.folder).plan)
    assert studies.command.settings_in(studies.command.parse(again))["values"] == [[5, 10], [1, 2]]


def test_agents_that_only_a_pickle_could_keep_are_refused_in_one_line():
    run = gengrad.run(Gauge, values=[0, 1], train=lambda: lambda seen: 0, seeds=1, episodes=1)
    done = cli("probe", run.folder)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "pickle" in done.stderr


def test_compared_runs_are_named_by_what_differs_and_count_their_failures(hue):
    words = {"values": hue.stimuli, "seeds": 2, "seed": 7, "steps": 2000}
    weak = gengrad.run("hue", learner={"weight_decay": 100}, trained=[190], **words)
    both = json.loads(cli("report", hue.folder, weak.folder, "--json").stdout)
    names = [run["name"] for run in both["runs"]]
    assert names == ["trained=each weight_decay=0", "trained=190 weight_decay=100"]
    assert "2 of 2 in trained=190" in both["comparisons"][0]["verdict"]


def test_an_agent_that_is_lost_on_the_stock_value_opens_its_report_with_that():
    def expert(seen):
        return int(seen[0] > 5)

    result = probed(expert, Gauge, values=[3, 4.5, 5, 5.5, 7], episodes=40)
    assert str(result).startswith("On 0, the score is not") and "--trained 5" in result.warning
    mixed = probed([expert, lambda seen: 0], Gauge, values=[4, 5, 6], trained=5, episodes=40)
    assert [each.seed for each in mixed.failed] == [1] and "warning" not in mixed
    with pytest.raises(ValueError, match=r"action 7, which is not in Discrete"):
        probed(lambda seen: 7, Gauge, values=[0, 1])
