"""Workers see what the user's program set up, and no edit ever meets an old result."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import ROOT, SOURCES, cli

import gengrad

SHOP = """
import gymnasium as gym

PRICE = 1
EXTRAS = {"tip": 0}

class Shop(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)
    tax = 0

    def __init__(self, items=1, extras=EXTRAS):
        self.items, self.extras = items, extras

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.items * PRICE + self.extras["tip"] + self.tax, True, False, {}

gym.register("Shop-v0", "shop:Shop")
"""
STUDY = "values, episodes, policies = [1, 2], 1, [lambda seen: 0] * 2\n"


@pytest.fixture(autouse=True)
def shop(in_a_scratch_folder):
    Path("shop.py").write_text(SHOP)


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


def paid(*flags):
    done = cli("run", "study.py", "--json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["returns"][0][0]


def script(code):
    """Run code with no file, as a notebook does, and return the lines that it prints."""
    preamble = STUDY + textwrap.dedent("""
        import gengrad, gymnasium as gym, pathlib

        def show(make_env):
            found = gengrad.run(make_env, values=values, policies=policies, episodes=1)
            print(*found["returns"][0][0])

        def edit(old, new):
            path = pathlib.Path("shop.py")
            path.write_text(path.read_text().replace(old, new))
    """)
    words = [sys.executable, "-c", preamble + textwrap.dedent(code)]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


SET_UP = """
import gymnasium as gym, minigrid, shop
from gymnasium.envs.classic_control import acrobot

shop.PRICE, shop.Shop.tax, shop.EXTRAS["tip"] = 10, 100, 1000
acrobot.AcrobotEnv.LINK_MASS_1 = 7
gym.register("Mine-v0", lambda items: shop.Shop(items))

def make_env(items):
    gym.make("MiniGrid-Empty-5x5-v0")
    return gym.make("Mine-v0", items=items * gym.make("Acrobot-v1").unwrapped.LINK_MASS_1)
"""


def test_workers_see_a_study_files_set_up_and_its_seed():
    Path("study.py").write_text(STUDY + SET_UP + "seed = 40")
    assert paid("--out", "run") == [1170, 1240] and gengrad.load("run").settings.seed == 40


def test_workers_see_a_notebooks_set_up_and_each_change_of_it():
    shown = script(SET_UP + "show(make_env)\nshop.PRICE = 20\nshow(make_env)")
    assert shown == ["1170.0 1240.0", "1240.0 1380.0"]


def test_an_edit_reaches_a_long_lived_process_and_keeps_what_it_had_set():
    shown = script("""
        import shop
        shop.Shop.tax = 100
        show(shop.Shop)
        edit("PRICE = 1", "PRICE = 2")
        show(shop.Shop)
        edit("self.items *", "3 * self.items *")
        show(shop.Shop)
    """)
    assert shown == ["101.0 102.0", "102.0 104.0", "106.0 112.0"]


def test_an_attribute_that_only_training_reads_is_followed():
    Path("late.py").write_text("X = 1")
    Path("study.py").write_text(LATE.format("__import__('late').X"))
    shown = script("""
        print(gengrad.run("study.py").returns[0, 0, 0])
        import late
        late.X = 5
        print(gengrad.run("study.py").returns[0, 0, 0])
    """)
    assert shown == ["1.0", "5.0"]


def test_a_mere_import_changes_no_run():
    shown = script("""
        import shop
        show(shop.Shop)
        import minigrid
        gym.make("Acrobot-v1")
        show(shop.Shop)
    """)
    assert shown == ["1.0 2.0"] * 2 and len(os.listdir("runs")) == 1


def test_a_study_file_leaves_nothing_behind_in_its_caller():
    Path("a.py").write_text(STUDY + "import shop\nshop.PRICE = 5\nmake_env = shop.Shop")
    Path("b.py").write_text(STUDY + "import shop\nmake_env = shop.Shop")
    assert [gengrad.run(name).returns[0, 0, 0] for name in ("a.py", "b.py")] == [5, 1]


def test_an_entry_point_is_found_here_and_followed():
    def run():
        flags = "--env shop:Shop-v0 --vary items --values 1 2 --seeds 1 --episodes 1 --steps 201"
        return json.loads(cli("run", "gym", *flags.split(), "--json").stdout)["returns"][0][0]

    assert run() == [1, 2]
    edit("shop.py", "PRICE = 1", "PRICE = 3")
    assert run() == [3, 6]


LATE = """
import gymnasium as gym, pathlib, shop
values, episodes, seeds = [1, 2], 1, 1
make_env = lambda n: gym.wrappers.TransformReward(shop.Shop(n), lambda paid: paid * BONUS[0])
BONUS = [1]

def train():
    BONUS[0] = {}
    return lambda seen: 0
"""


@pytest.mark.parametrize(
    ("reading", "name", "content"),
    [
        ("__import__('late').X", "late.py", "X = {}"),
        ("int(pathlib.Path('data', 'x' + '.txt').read_text())", "data/x.txt", "{}"),
        ("pathlib.Path('data', 'x' + '.bin').stat().st_size", "data/x.bin", "{0:{0}}"),
        ("int(__import__('os').listdir('data')[0])", "data/{}", ""),
        ("max(int(x.stem) for x in pathlib.Path().glob('*.lvl'))", "{}.lvl", ""),
        ("int(__import__('subprocess').check_output(['cat', 'data/x.txt']))", "data/x.txt", "{}"),
    ],
)
def test_what_only_training_reads_is_followed(reading, name, content):
    def write(value):
        shutil.rmtree("data", ignore_errors=True)
        Path("data").mkdir()
        Path(name.format(value)).write_text(content.format(value))

    Path("study.py").write_text(LATE.format(reading))
    write(3)
    assert paid() == [3, 6]
    assert "Reused the finished run" in cli("run", "study.py").stderr
    write(4)
    assert paid() == [4, 8] and len(os.listdir("runs")) == 2


def test_an_environment_variable_is_followed(monkeypatch):
    Path("study.py").write_text(
        LATE.format("int(__import__('os').getenv('BO' + 'nus'.upper(), 1))")
    )
    assert paid() == [1, 2]
    monkeypatch.setenv("BONUS", "3")
    assert paid() == [3, 6]


def test_what_a_run_writes_is_no_input_of_it():
    logging = "(open('log.txt', 'a').write('x'), open('log.txt').read(), 1)[-1]"
    Path("study.py").write_text(LATE.format(logging))
    paid()
    assert "Reused" in cli("run", "study.py").stderr


def test_a_stale_folder_is_refused_and_kept_and_still_reported():
    Path("study.py").write_text(STUDY + "from shop import Shop as make_env")
    paid("--out", "run")
    before = {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}
    edit("shop.py", "PRICE = 1", "PRICE = 2")
    done = cli("run", "study.py", "--out", "run")
    assert done.returncode == 2 and "stale, since shop.py has changed" in done.stderr
    assert before == {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}
    Path("shop.py").unlink()
    assert cli("report", "run").returncode == 0


def test_an_edit_in_mid_run_never_mixes_two_versions():
    Path("x.txt").write_text("1")
    editor = "__import__('os').system('sleep 0.1; echo 2 > x.txt') or 1"
    Path("study.py").write_text(LATE.format(f"int(open('x.txt').read()) * ({editor})"))
    done = cli("run", "study.py", "--workers", 1)
    assert done.returncode == 1 and "x.txt changed during the run" in done.stderr


def test_an_edit_to_gengrad_itself_gives_a_new_run():
    for path in SOURCES:
        Path("checkout", path.parent).mkdir(exist_ok=True)
        shutil.copy(ROOT / path, Path("checkout", path))
    Path("study.py").write_text(STUDY + "from shop import Shop as make_env")
    env = os.environ | {"PYTHONPATH": str(Path("checkout").resolve())}
    first = json.loads(cli("run", "study.py", "--json", env=env).stdout)
    edit("checkout/envs.py", "returns += last_reward", "returns += 2 * last_reward")
    second = json.loads(cli("run", "study.py", "--json", env=env).stdout)
    assert (first["returns"][0][0], second["returns"][0][0]) == ([1, 2], [2, 4])


def test_jobs_share_neither_generators_nor_modules_whoever_runs_them():
    Path("luck.py").write_text("import random\nrng = random.Random(0)")
    draws = "__import__('luck').rng.random() + __import__('numpy').random.random()"
    Path("study.py").write_text(LATE.format(draws))
    one, two = (gengrad.run("study.py", workers=n, out=str(n)).returns for n in (1, 2))
    with ThreadPoolExecutor(2) as threads:
        threaded = gengrad.run("study.py", executor=threads).returns
    assert one.tolist() == two.tolist() == threaded.tolist() and one[0, 0, 0] != one[0, 1, 0]


@pytest.mark.parametrize(
    ("lines", "flags", "cause"),
    [
        ("", "--seeds 3", "seeds is 3, but policies holds 1"),
        ("", "--steps 99", "steps would do nothing"),
        ("", "--values 1 3", "none for the stimulus 3"),
        ("agent = 'ppo'", "", "sets agent, which would do nothing"),
        ("episode = 5", "", "did you mean episodes?"),
        ("workers = 2", "", "use --workers"),
        ("preset = 'fast'", "", "preset must be one of"),
    ],
)
def test_no_setting_of_a_study_file_is_ignored(lines, flags, cause):
    Path("study.py").write_text(STUDY + f"from shop import Shop as make_env\n{lines}")
    done = cli("run", "study.py", *flags.split())
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and cause in done.stderr


def test_policies_stay_with_their_stimuli_when_a_flag_reorders_them():
    Path("study.py").write_text(
        "import gymnasium as gym, shop\n"
        "values, preset = [1, 2], 'paper'\n"
        "policies = [lambda seen: 10, lambda seen: 20]\n"
        "class Tipped(shop.Shop):\n"
        "    action_space = gym.spaces.Discrete(21)\n"
        "    def step(self, action):\n"
        "        return 0, self.items + action, True, False, {}\n"
        "make_env = Tipped"
    )
    assert paid("--values", 2, 1, "--out", "run") == [22, 21]
    assert gengrad.load("run").settings.episodes == 100
    assert "PPO" not in str(gengrad.load("run"))
