import errno
import functools
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
import types
from pathlib import Path

import numpy as np
import pytest
from conftest import GENGRAD, QUICK, ROOT, cli

import gengrad
from gengrad import simulators, sweep

LONGER = [
    "run",
    "hue",
    "--values",
    "0",
    "60",
    "120",
    "--seeds",
    "9",
    "--steps",
    "500",
    "--out",
    "run",
    "--json",
]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return json.loads(cli(*LONGER, "--workers", 1, cwd=tmp_path_factory.mktemp("unbroken")).stdout)


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def session(leader):
    """The living processes that a run started, with their command lines."""
    lines = subprocess.run(
        ["ps", "-eww", "-o", "pgid=,pid=,stat=,args="], capture_output=True, text=True
    ).stdout
    rows = [line.split(None, 3) for line in lines.splitlines()]
    return {
        int(pid): args
        for group, pid, state, args in rows
        if int(group) == leader and state[0] != "Z"
    }


def start():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*GENGRAD, *LONGER, "--workers", "1"], start_new_session=True, **pipes)


@pytest.mark.parametrize(("victim", "status"), [("ctrl+c", 130), ("run", -9), ("worker", 1)])
def test_a_broken_run_resumes_to_the_same_numbers(unbroken, victim, status):
    run = start()
    first = wait_for(lambda: list(Path("run").glob("jobs/*.npz")))[0]
    written = first.stat().st_mtime_ns
    if victim == "ctrl+c":
        os.killpg(run.pid, signal.SIGINT)
    else:
        workers = [pid for pid, args in session(run.pid).items() if "serve(" in args]
        os.kill(run.pid if victim == "run" else workers[0], signal.SIGKILL)
    error = run.communicate(timeout=30)[1]
    assert run.returncode == status and "Traceback" not in error
    assert ("worker died" in error) == (victim == "worker")
    wait_for(lambda: not session(run.pid), 10)
    assert sweep.state(Path("run")) == ("failed" if victim == "worker" else "interrupted")
    assert "resume" in cli("report", "run").stderr
    assert json.loads(cli(*LONGER, "--workers", 2).stdout) == unbroken
    assert first.stat().st_mtime_ns == written


def test_a_live_folder_is_refused_and_can_be_stopped():
    run = start()
    wait_for(lambda: Path("run/status.json").exists())
    run.send_signal(signal.SIGSTOP)
    second = cli(*LONGER)
    run.send_signal(signal.SIGCONT)
    assert second.returncode == 2 and "live run" in second.stderr
    sweep.Folder("run").stop()
    run.communicate(timeout=30)
    assert run.returncode == 130


def test_a_full_disk_and_damaged_files_lose_nothing(unbroken):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    full = cli(*LONGER, preexec_fn=small_disk)
    assert full.returncode == 1 and "Cannot write" in full.stderr and "Traceback" not in full.stderr
    assert not list(Path("run").rglob("*.tmp"))
    assert json.loads(cli(*LONGER).stdout) == unbroken
    for name in "result.json", "jobs/0001.npz":
        os.truncate(Path("run", name), 500)
    assert "damaged" in cli("report", "run").stderr
    assert json.loads(cli(*LONGER).stdout) == unbroken


def test_other_settings_versions_and_files_are_never_mixed_in():
    assert cli(*QUICK, "--out", "run").returncode == 0
    before = Path("run/result.json").read_bytes()
    other = cli(*QUICK, "--out", "run", "--size", 5)
    assert other.returncode == 2 and "size was 6, now 5" in other.stderr
    assert Path("run/result.json").read_bytes() == before
    plan = sweep.Folder("run").plan
    sweep.files.write_json(
        Path("run/run.json"), plan | {"versions": plan["versions"] | {"torch": "1.0"}}
    )
    Path("run/jobs/0000.npz").unlink()
    assert "begun with torch 1.0" in cli(*QUICK, "--out", "run").stderr
    assert "holds other files" in cli(*QUICK, "--out", ".").stderr


def test_the_folder_holds_weights_that_give_the_reported_scores(hue):
    from gengrad import envs

    plan = sweep.Folder(hue.folder).plan
    assert plan["format"] == 2 and plan["versions"]["numpy"] == np.__version__
    table = simulators.room(6, tuple((envs.colour(value),) for value in hue.stimuli))
    x, (row, seed) = table.inputs.reshape(-1, 147), plan["jobs"][0][2]
    with np.load(Path(hue.folder, "jobs/0000.npz")) as saved:
        for i in range(3):
            x = (x.clip(0) if i else x) @ saved[f"weights.{i}"][2, :-1] + saved[f"weights.{i}"][
                2, -1
            ]
    np.testing.assert_allclose(
        table.returns(x.argmax(1)[None])[0], hue.returns[seed, row], atol=0.01
    )


def test_a_folder_of_format_1_opens_whole():
    shutil.copytree(ROOT / "tests" / "format1", "old")
    result, folder = gengrad.load("old"), sweep.Folder("old")
    assert result.stimuli == [0, 30, 60, 90, 120] and result.returns.shape == (2, 5, 5)
    np.testing.assert_equal(np.swapaxes(folder.data()["returns"], 0, 1), result.returns)
    assert not folder.unfinished() and folder.progress().jobs[0]["done"] == 1
    assert "Latent map" in cli("report", "old", "--all").stdout


def test_a_newer_format_is_named():
    Path("run.json").write_text('{"format": 3}')
    with pytest.raises(ValueError, match="newer format 3"):
        gengrad.load(".")


def test_a_mangled_folder_gives_the_right_result_or_one_line(hue):
    rng = np.random.default_rng(0)
    shutil.copytree(hue.folder, "run")
    for path in list(Path("run").rglob("*.json")) * 25:
        whole = path.read_bytes()
        at = rng.integers(len(whole))
        rest = whole[at + rng.choice([1, 9999]) :]
        junk = [b"\xff", b"\0", b"#]"][rng.integers(3)]
        path.write_bytes(whole[:at] + junk + rest)
        if path.name in ("run.json", "result.json"):
            with pytest.raises(gengrad.InputError, match=f"{path.name} is damaged"):
                gengrad.load("run")
        else:
            assert gengrad.load("run") | {"folder": hue.folder} == hue
            assert sweep.Folder("run").progress().state == "finished"
        path.write_bytes(whole)


def test_a_worker_that_dies_in_the_middle_of_its_answer_does_not_hang_the_run():
    Path("dying.py").write_text(
        "import os\n"
        "def answer(tools):\n"
        "    outgoing = tools.post.__closure__[1].cell_contents\n"
        "    outgoing.write(b'\\x80\\x04\\x95\\x20')\n"
        "    outgoing.flush()\n"
        "    os._exit(1)\n"
    )
    script = (
        "import dying\n"
        "from gengrad.sweep import program, workers\n"
        "workers.Worker(None).ask(workers.Call(dying.answer, program.capture(), 0, {}))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert done.stderr.endswith(
        "RunError: A worker died: it crashed, was killed or ran out of memory.\n"
    )


def test_a_good_result_stays_until_its_successor_is_whole(hue):
    shutil.copytree(hue.folder, "run")
    Path("run/jobs/0000.npz").unlink()
    words = ["run", "hue", "--values", *hue.stimuli, "--seeds", 3, "--seed", 7, "--steps", 2000]

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    assert "Cannot write" in cli(*words, "--out", "run", preexec_fn=small_disk).stderr
    assert gengrad.load("run") | {"folder": hue.folder} == hue


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--learner", "rate=1e30"], 1)])
def test_closed_pipes_change_neither_a_run_nor_its_status(flags, status):
    unread, pipe = os.pipe()
    os.close(unread)
    done = subprocess.run([*GENGRAD, *QUICK, "--out", "run", *flags], stdout=pipe, stderr=pipe)
    os.close(pipe)
    assert done.returncode == status
    assert sweep.state(Path("run")) == ("failed" if status else "finished")


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_with_no_locks_is_named_and_its_runs_are_still_listed(hue, number):
    shutil.copytree(hue.folder, "runs/done")
    shutil.copytree(hue.folder, "runs/cut", ignore=shutil.ignore_patterns("result.json"))
    Path("runs/cut/lock").touch()
    status = sweep.Folder("runs/cut").status() | {"pid": 2**22 + 1}
    sweep.files.write_json(Path("runs/cut/status.json"), status)
    code = (
        "import fcntl, os\n"
        f"def refuse(*_): raise OSError({number}, os.strerror({number}))\n"
        "fcntl.flock = refuse\n"
        "import gengrad; gengrad.main()"
    )

    def without_locks(*words):
        return subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)

    listed = without_locks("list").stdout
    assert "finished" in listed and "interrupted" in listed
    done = without_locks("run", "psm")
    assert done.returncode == 2 and "no locks" in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("listing", "files", "limits"),
    [
        (
            "0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_0",
            {
                "system.slice/slurmstepd.scope/job_7/step_0/user/task_0/memory.max": "max",
                "system.slice/slurmstepd.scope/job_7/memory.max": "4000",
                "system.slice/slurmstepd.scope/job_8/memory.max": "1",
            },
            [4000],
        ),
        (
            "5:cpu,cpuacct:/slurm\n4:memory:/slurm/uid_1/job_7/step_0\n0::/",
            {
                "memory/slurm/uid_1/job_7/memory.limit_in_bytes": "3000",
                "memory/memory.limit_in_bytes": "9223372036854771712",
            },
            [3000, 9223372036854771712],
        ),
        ("0::/docker/abc", {"memory.max": "2000"}, [2000]),  # a container sees its own at the root
    ],
)
def test_the_jobs_own_memory_limit_is_found(listing, files, limits):
    named = {f"sys/fs/cgroup/{name}": x for name, x in files.items()} | {
        "proc/self/cgroup": listing
    }
    for name, text in named.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    assert list(sweep.resources.cgroup_limits(Path())) == limits


def test_workers_are_sized_by_the_jobs_memory_and_the_gpus(monkeypatch):
    monkeypatch.setattr(sweep.resources, "cores", lambda: 64)
    monkeypatch.setattr(sweep.resources, "cgroup_limits", lambda root: [7.1e9])
    monkeypatch.setattr("psutil.virtual_memory", lambda: types.SimpleNamespace(total=1e12))
    fitting = functools.partial(sweep.resources.fitting_workers, sweep.Needs(memory=6e8), 99)
    assert (fitting(None, None), fitting(None, 80e9), fitting(None, 2.5e9)) == (7, 5, 2)
    with pytest.raises(ValueError, match=r"this job may use 7\.1 GB"):
        fitting(8, None)


def test_commands_that_need_no_torch_never_import_it_in_workers_either():
    Path("site").mkdir()
    Path("site/torch.py").write_text("open('imported', 'w').close()")
    Path("mine.py").write_text("def policy(seen): return int(seen[2] > 0)")
    env = os.environ | {"PYTHONPATH": "site", "LOKY_MAX_CPU_COUNT": "2"}
    probe = "probe mine.py --env CartPole-v1 --vary length --values 1 2 --episodes 1"
    for line in "run psm", probe, "run hue --help":
        assert cli(*line.split(), env=env).returncode == 0
    assert not Path("imported").exists()
