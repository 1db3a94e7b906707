"""Atari, DM Control, checkpoints, devices and clusters."""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
import torch
from conftest import GENGRAD, saved
from test_sweep import wait_for

import gengrad
from gengrad import envs, pse, simulators, studies, sweep
from gengrad.simulators.frames import Frames

atari = pytest.mark.skipif(not find_spec("ale_py"), reason="needs the atari extra")
control = pytest.mark.skipif(not find_spec("dm_control"), reason="needs the control extra")
TINY = {"conv": [[4, 8, 8]], "hidden": [16], "batch": 4, "warmup": 20}


@atari
def test_enlarged_atari_actions_play_the_same_game_as_their_originals():
    study = studies.STUDIES["atari"](steps=100, learner={"warmup": 0})
    moves = np.random.default_rng(0).integers(4, size=40)

    def screen(name, copies, actions):
        condition = name and {"set": name, "copies": copies}
        batch = study.batch(condition, (1, 1), np.random.default_rng(1))
        for action in actions:
            batch.step(np.array([[action]]))
        return batch.frames[batch.observation[0, 0]].numpy().tobytes()

    original = screen(None, 1, moves)
    assert screen("duplicate", 5, 5 * moves + 3) == original != screen("duplicate", 5, moves)
    assert screen("noop", 3, np.where(moves, moves, 11)) == original
    assert screen("full", None, np.array([0, 1, 3, 4])[moves]) == original


@atari
def test_the_emulator_groups_breakouts_joystick():
    k = simulators.emulator_similarity("Breakout", states=10)
    groups = [[0, 2, 5], [1, 10, 13], [3, 6, 8], [4, 7, 9], [11, 14, 16], [12, 15, 17]]
    assert all((k[np.ix_(group, group)] == 1).all() for group in groups)
    assert k[3, 4] == k[0, 3] == k[11, 12] == 0


@atari
def test_frames_are_kept_once_and_stack_as_gymnasium_stacks_them():
    from gymnasium.wrappers import FrameStackObservation

    rng = np.random.default_rng(0)
    games = simulators.Gyms([[simulators.atari("Breakout")]], rng)
    batch = Frames(simulators.Lives(games), 4, 400, "cpu")
    real = FrameStackObservation(simulators.atari("Breakout"), 4)
    seed, kept, lost = int(games.seeds[0]), [], 0
    real.reset(seed=seed)
    for action in rng.integers(4, size=400):
        step, (stack, _, over, *_) = batch.step(np.array([[action]])), real.step(action)
        kept.append((step.after[0, 0], stack))
        lost += step.terminated.item()
        if over:
            real.reset(seed=(seed := seed + 1))
    assert all(np.array_equal(batch.frames[numbers], stack) for numbers, stack in kept)
    assert lost >= 5 and seed == games.seeds[0] and batch.frames.nbytes / 400 * 100_000 < 1e9


@atari
def test_the_atari_study_compares_three_learners():
    result = gengrad.run("atari", sets=["noop"], copies=[2], steps=60, episodes=1, learner=TINY)
    (condition,) = result.conditions
    assert condition.similarity[0].tolist() == [1, 0, 0, 0, 1, 1, 1, 1]
    assert list(condition.curves) == ["baseline", "dqn", "oracle"] and "noop 2x" in str(result)


@control
@pytest.mark.parametrize("task", simulators.CONTROL_TASKS)
def test_the_background_moves_and_differs_while_the_physics_does_not(task):
    one, two = simulators.Scene(task, [0]), simulators.Scene(task, [5])
    firsts = [env.reset(seed=3)[0] for env in (one, two)]
    action = np.full(one.action_space.shape, 0.5)
    (a, paid, *_), (b, also_paid, *_) = (env.step(action) for env in (one, two))
    body = one.sprite().any(-1)
    assert paid == also_paid and np.array_equal(one.state, two.state)
    assert 0.003 < body.mean() < 0.9 and np.array_equal(a[body], b[body])
    assert (a != b).any(-1)[~body].mean() > 0.99 and (a != firsts[0]).any(-1)[~body].mean() > 0.9


@control
def test_a_scene_pays_as_dm_control_does():
    ours = simulators.Scene("cartpole-swingup")
    ours.reset(seed=0)
    from dm_control import suite

    real = suite.load("cartpole", "swingup")
    real.reset()
    with real.physics.reset_context():
        real.physics.set_state(ours.env.physics.get_state())
    for step in range(125):
        _, reward, _, late, _ = ours.step([np.sin(step)])
        assert reward == pytest.approx(sum(real.step([np.sin(step)]).reward for _ in range(8)))
    assert late


def test_a_davis_folder_gives_disjoint_videos_that_turn_round():
    from PIL import Image

    for shade, name in enumerate(["bear", "bike", "cows", "dog", "elk"]):
        (folder := Path("davis/JPEGImages/480p", name)).mkdir(parents=True)
        for i in 1, 2, 10:
            Image.new("RGB", (30, 20), (shade, i, 0)).save(folder / f"{i}.png")
    assert [len(part) for part in simulators.video_folders("davis")] == [2, 3]
    (lists := Path("davis/ImageSets/2017")).mkdir(parents=True)
    (lists / "train.txt").write_text("bear\ncows\nelk\n")
    (lists / "val.txt").write_text("bike\ndog\n")
    train, test = simulators.video_folders("davis")
    assert [p.name for p in train + test] == ["bear", "cows", "bike", "dog"]
    shown = simulators.backdrop([train[1].resolve()], 1, np.random.default_rng(0))(np.arange(9))
    assert bytes([1, 2, 10, 2, 1]) in shown[:, 0, 0, 1].tobytes() and (shown[..., 0] == 2).all()
    with pytest.raises(ValueError, match="3 or more folders"):
        simulators.video_folders("davis/ImageSets")


def test_the_sac_losses_match_torchs_distributions():
    class Task(envs.Batch):
        observation, actions, shape = np.zeros((1, 1, 3), np.float32), 2, (1, 1)

    agent = pse.SAC(Task(), pse.Control(hidden=[8]), 10, np.random.default_rng(0))
    for w in agent.targets.twins[0].parameters():
        w.data += 0.1
    draw = torch.Generator().manual_seed(0)
    s, a, r, s2 = (torch.randn(6, *shape, generator=draw) for shape in ([3], [2], [], [3]))
    noise = torch.tensor(np.random.default_rng(1).standard_normal((6, 2)))

    def policy(x):
        mean, raw = agent.head(agent.body(x)).double().chunk(2, 1)
        normal = torch.distributions.Normal(mean, (-10 + 12 * (raw.tanh() + 1) / 2).exp())
        u = mean + normal.scale * noise
        return u.tanh().float(), (normal.log_prob(u) - (1 - u.tanh() ** 2).log()).sum(1)

    def twins(networks, x, action):
        return [network(torch.cat([x, action], 1))[:, 0] for network in networks.twins]

    then, log_pi = policy(s2)
    y = r + 0.9 * (torch.min(*twins(agent.targets, s2, then)) - 0.1 * log_pi)
    wanted = sum(((q - y) ** 2).mean() for q in twins(agent.critics, s, a))
    agent.rng = np.random.default_rng(1)
    found = agent.critic_loss(s, a, r, torch.full([6], 0.9), s2)
    assert found.item() == pytest.approx(wanted.item(), rel=1e-3)
    now, log_pi = policy(s)
    wanted = 0.1 * log_pi - torch.min(*twins(agent.critics, s, now)) + 0.1 * (2 - log_pi)
    agent.rng = np.random.default_rng(1)
    loss = agent.actor_loss(s)
    assert loss.item() == pytest.approx(wanted.mean().item(), rel=1e-3)
    slope = torch.autograd.grad(loss, agent.log_alpha)[0]
    assert slope.item() == pytest.approx(0.1 * (2 - log_pi).mean().item(), rel=1e-3)


def test_drqs_shift_is_a_crop_of_the_padded_image():
    image = torch.arange(144.0).view(1, 12, 12, 1)
    padded = np.pad(image[0, ..., 0], 4, "edge")
    crops = {padded[i : i + 12, j : j + 12].tobytes() for i in range(9) for j in range(9)}
    moved = pse.shift(image.repeat(900, 1, 1, 1), np.random.default_rng(0))
    assert {x.numpy().tobytes() for x in moved} == crops


@control
def test_the_distracting_study_is_labelled_and_tests_other_backgrounds():
    result = gengrad.run("distracting", seeds=1, steps=4, episodes=1)
    assert "not the paper's DrQ" in str(result)
    assert result.seen["imitation"] != result.unseen["imitation"] != result.unseen["imitation+pse"]
    assert saved(result, "return", test="unseen", method="imitation") == result.unseen["imitation"]


SMALL = {"hidden": [8], "warmup": 20}
JOBS = {
    "hue": ("hue", {"values": [0, 90], "steps": 60, "size": 4}, 0),
    "gym": ("gym", {"env": "CartPole-v1", "vary": "length", "values": [1, 2], "steps": 60,
                    "episodes": 1, "learner": SMALL}, 0),
    "learned K": ("duplicate", {"copies": [2], "steps": 320, "episodes": 1, "learner": SMALL}, 0),
    "tabular": ("duplicate", {"agent": "tabular", "env": "FrozenLake-v1", "steps": 320}, 0),
    "jumping": ("jumping", {"steps": 6, "learner": {"channels": [2, 2, 2], "width": 8}}, 1),
    "lqr": ("lqr", {"distractors": [30], "methods": ["ipo"], "steps": 20}, 0),
    "hue-pse": ("hue-pse", {"values": [0], "steps": 60, "size": 5}, 0),
    "atari": ("atari", {"steps": 60, "episodes": 1, "learner": TINY}, 2),
    "drq": ("distracting", {"methods": ["drq+pse"], "steps": 8, "episodes": 1,
                            "learner": TINY | {"warmup": 2, "anchors": 4}}, 0),
    "imitation": ("distracting", {"steps": 4, "episodes": 1, "learner": {"conv": TINY["conv"]}}, 0),
}  # fmt: skip


def work(case, pause_every=10**9, **changes):
    """Do one job in this process, perhaps starting it anew from a checkpoint every few steps."""
    name, given, index = JOBS[case]
    if not find_spec({"atari": "ale_py", "distracting": "dm_control"}.get(name, "numpy")):
        pytest.skip("needs an extra")
    study = studies.configure(studies.STUDIES[name], given | {"seeds": 1} | changes)

    class Hasty(sweep.Job):
        rests = 0

        def rest(self, done):
            self.rests += 1
            self.due = 0 if self.rests == pause_every else np.inf
            super().rest(done)

    checkpoints = [b""]
    while True:
        job = Hasty(study.jobs()[index], 0, lambda _: None, checkpoints[-1])
        try:
            return study.work(job) | {"curve": job.curve, "steps": job.steps}, len(checkpoints)
        except sweep.job.Paused as pause:
            checkpoints.append(pause.args[0])


@pytest.mark.parametrize("case", JOBS)
def test_a_job_resumed_from_checkpoints_gives_the_same_numbers(case):
    every = {"imitation": 11}.get(case, int(0.4 * JOBS[case][1]["steps"]))
    resumed, starts = work(case, every)
    assert starts >= 3
    np.testing.assert_equal(resumed, work(case)[0])


def weights(outputs):
    return np.concatenate([np.ravel(x) for name, x in outputs.items() if "weights" in name])


@pytest.mark.parametrize("case", ["gym", "learned K", "lqr", "hue-pse", "atari"])
@pytest.mark.parametrize("device", ["cpu:0", "cuda", "mps"])
def test_a_device_gives_the_cpus_weights(case, device):
    """cpu:0 takes a GPU's path, with the replay in tensors, where there is no GPU."""
    if not {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available()}.get(device, True):
        pytest.skip(f"needs {device}")
    there, here = (weights(work(case, device=name, steps=30)[0]) for name in (device, "cpu"))
    learned = here - weights(work(case, steps=24)[0])  # in the last 6 steps
    assert np.linalg.norm(there - here) < 0.1 * np.linalg.norm(learned)


def test_a_run_that_cannot_fit_is_refused_with_the_figure(monkeypatch):
    with pytest.raises(ValueError, match=r"needs [\d.,]+ GB of memory"):
        gengrad.run("pole-length", steps=10**9, learner={"replay": 10**10})
    monkeypatch.setattr(
        sweep.resources.shutil, "disk_usage", lambda _: type("Disk", (), {"free": 10**8})
    )
    with pytest.raises(ValueError, match=r"need [\d.]+ GB of disk, and .* has 0.1 GB"):
        gengrad.run("lqr", seeds=1000)
    assert not Path("runs").exists()


def test_a_cluster_gives_local_numbers_though_a_worker_is_killed():
    distributed = pytest.importorskip("distributed")
    settings = {"values": [0, 90], "seeds": 1, "size": 4, "steps": 4000}
    local = gengrad.run("hue", out="local", **settings)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        victim = cluster.workers[0].pid

        def kill_in_mid_job():
            wait_for(
                lambda: (
                    (sweep.files.read_json(Path("far/jobs/0000.json")) or {}).get("done", 0) > 0.01
                )
            )
            assert not Path("far/jobs/0000.npz").exists()
            os.kill(victim, signal.SIGKILL)

        with ThreadPoolExecutor() as threads:
            killing = threads.submit(kill_in_mid_job)
            far = gengrad.run("hue", out="far", scheduler=cluster.scheduler_address, **settings)
            killing.result()
        assert cluster.workers[0].pid != victim
    assert far == local | {"folder": "far"}
    with np.load("far/jobs/0000.npz") as there, np.load("local/jobs/0000.npz") as here:
        np.testing.assert_equal(dict(there), dict(here))


def test_any_executor_will_do_and_checkpoints_are_cleared_away():
    settings = {"values": [0, 90], "seeds": 1, "size": 4, "steps": 300}
    with ThreadPoolExecutor(1) as threads:
        mine = gengrad.run("hue", out="mine", executor=threads, checkpoint=0.2, **settings)
    assert mine.returns.tolist() == gengrad.run("hue", **settings)["returns"]
    assert not list(Path("mine").rglob("*.checkpoint"))


@atari
@pytest.mark.parametrize("game", ["AirRaid", "Carnival"])
def test_a_game_with_another_screen_is_played(game):
    with simulators.atari(game) as env:
        env.reset(seed=0)
        seen = env.step(0)[0]
    assert env.unwrapped.ale.getScreenDims() != (210, 160)
    assert seen.shape == (84, 84, 1) and seen.std() > 0


def test_a_cluster_with_no_workers_and_a_lost_scheduler_are_named():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        words = [*GENGRAD, "run", "psm", "--out", "run", "--scheduler", cluster.scheduler_address]
        run = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
        wait_for(
            lambda: Path("run/status.json").exists() and sweep.Folder("run").progress().waiting
        )
    error = run.communicate(timeout=60)[1]
    assert "has no workers" in error and "was lost" in error.splitlines()[-1]
    assert run.returncode == 1 and "Traceback" not in error


def test_a_worker_without_gengrad_can_take_its_job_and_says_what_it_lacks():
    Path("job").write_bytes(cloudpickle.dumps(sweep.cluster.sealed(sweep.resources.cores)))
    code = "import pickle, sys; sys.modules['gengrad'] = None; job = pickle.load(open('job', 'rb'))"
    done = subprocess.run(
        [sys.executable, "-c", f"{code}; print('taken'); job()"], capture_output=True, text=True
    )
    assert done.stdout == "taken\n"
    assert re.search("a worker's Python, .* cannot import gengrad", done.stderr)


def test_a_worker_with_other_libraries_or_too_little_memory_is_named(monkeypatch):
    here = sweep.resources.installed_versions(["numpy"])
    another_build = here | {"numpy": f"{np.__version__}+mkl"}
    sweep.resources.Demands(another_build, sweep.Needs()).check_here("cpu")
    for name in ("numpy", "gengrad", "absent"):
        with pytest.raises(ValueError, match=f"a worker on .* has {name} .*, and this run has 0.0"):
            sweep.resources.Demands(here | {name: "0.0"}, sweep.Needs()).check_here("cpu")
    monkeypatch.setattr(sweep.resources, "machine_memory", lambda: 2e8)
    with pytest.raises(ValueError, match=r"may use 0\.2 GB: ask for more"):
        sweep.resources.Demands(here, sweep.Needs()).check_here("cpu")


def test_an_update_never_waits_for_the_device():
    weight = torch.ones(3, device="meta", requires_grad=True)  # whose values cannot be asked for
    optimiser = torch.optim.SGD([weight])
    pse.networks.descend(optimiser, weight.square().sum(), 0.1)
    assert weight.grad.is_meta
