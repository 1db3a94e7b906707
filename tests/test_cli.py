import csv
import doctest
import importlib
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import QUICK, ROOT, SOURCES, cli

import gengrad
from gengrad import studies


@pytest.mark.parametrize("name", [".".join(path.with_suffix("").parts) for path in SOURCES])
def test_doctests(name):
    name = name.removesuffix(".__init__")
    module = importlib.import_module(name if name == "gengrad" else f"gengrad.{name}")
    assert doctest.testmod(module).failed == 0


def test_with_no_terminal_a_run_prints_text_and_is_then_listed():
    done = cli(*QUICK, "--ascii")
    assert done.returncode == 0 and done.stdout.isascii() and "\x1b" not in done.stdout
    assert "trained (down)" in done.stdout and "Running hue" in done.stderr
    assert "finished" in cli().stdout and cli().stdout == cli("list").stdout
    assert "trained (down)" in cli("watch").stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run hew", "no study 'hew'"),
        ("run hue --values 0", "at least 2 stimuli"),
        ("run hue --values 0 15 15.0", "twice"),
        ("run hue --values 0 360", "same colour"),
        ("run hue --values red 15", "must be a number"),
        ("run hue --seeds 0", "seeds must be from 1"),
        ("run hue --size 100", "size must be from 4 to 12"),
        ("run hue --env CartPole-v1", "no setting env"),
        ("run hue --device cuda:99", "no device cuda:99"),
        ("run hue --learner nothing=1", "nothing"),
        ("run hue --save x.txt", "must end in"),
        ("run pole-length --agent tabular", "dqn or ppo"),
        ("run gym --env CartPole-v1 --vary length --vary gravity --values 1 2", "its own --values"),
        ("run hue --learner double=maybe", "double must be True or False"),
        ("run hue --learner rate=0.1 --learner rate=0.2", "rate is given twice"),
        ("run hue --learner double", "KEY=VALUE"),
        ("run hue --agent tabular --learner lookahead=3", "tabular learner has no setting look"),
        ("run hue --steps 20", "within the warm-up"),
        ("run hue --learner hidden=[300000,300000]", "GB of memory"),
        ("run pole-length --learner conv=[[4,3,1]]", "cannot read inputs"),
        ("run pole-length --sample", "no stochastic policy"),
        ("run jumping --learner metric=bisim", "one of psm, bisimulation"),
        ("run jumping --methods randconv --learner temperature=1", "any use for"),
        ("run hue-pse --preset paper", "no such preset"),
        ("run missing.py", "No such file"),
        ("run gym --env CartPole-v1 --vary length --values 1 2 --values 3 4", "given twice"),
        ("probe nowhere --values 1 2", "no such run folder"),
        ("report nowhere", "not a run folder"),
        ("fit nowhere.csv", "No such file"),
        ("frobnicate", "invalid choice"),
    ],
)
def test_bad_usage_gets_one_line_and_status_2(words, cause):
    done = cli(*words.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr and not Path("runs").exists()


def test_a_saved_table_reads_back_and_viewing_never_imports_torch(hue):
    code = (
        "import gengrad, atexit, sys\n"
        "atexit.register(lambda: print('torch' in sys.modules, file=sys.stderr))\n"
        "gengrad.main()"
    )
    for words in ["report", hue.folder, "--save", "hue.csv"], ["fit", "hue.csv", "--json"]:
        done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
        assert done.stderr == "False\n"
    again = json.loads(done.stdout)
    assert again["returns"] == hue["returns"] and again["beta"] == pytest.approx(hue.beta)


def test_reports_compare_and_predict(hue):
    assert "b is not clearly wider" in cli("report", *[hue.folder] * 2, "--names", "a", "b").stdout
    found = json.loads(
        cli("report", hue.folder, "--json", "--predict", 130, 140, "--share", 0.5).stdout
    )
    assert found["predicted"]["g"] > 0.9 and found["tolerance"]["share"] == 0.5


def test_labels_stay_text_everywhere():
    labels = ["[red]x[/]", "\x1b[2Jboo", "=1+1", "<b>&$x^$", "\u65e5\u672c", "@A1"]
    x = np.arange(6)
    with open("m.csv", "w", encoding="utf-8") as file:
        rows = np.exp(-abs(x[:, None] - x) / 2)
        csv.writer(file).writerows(
            [["", *labels], *([name, *row] for name, row in zip(labels, rows))]
        )
    shown = cli("fit", "m.csv", "--all", "--save", "m.svg").stdout
    assert "[red]x[/]" in shown and "\x1b" not in shown
    assert "<b>&$x^$" in {node.text for node in ElementTree.parse("m.svg").iter()}
    assert cli("fit", "m.csv", "--all", "--log", "--ascii", "--save", "out.csv").stdout.isascii()
    with open("out.csv", encoding="utf-8") as file:
        assert {"'=1+1", "'@A1"} <= {row[0] for row in csv.reader(file)}


def test_the_wheel_runs_beside_a_users_own_modules():
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", ".", ROOT],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        assert {name.split("/")[0] for name in wheel.namelist()} == {
            "gengrad",
            f"gengrad-{gengrad.__version__}.dist-info",
        }
        wheel.extractall("site")
    for path in ROOT.glob("*.py"):
        if path.stem != "gengrad":
            Path(path.name).write_text("raise SystemExit('the wrong module')")
    code = (
        "import gengrad\n"
        "result = gengrad.run('hue', values=[0, 9], seeds=1, steps=50)\n"
        "print(gengrad.__file__, result.returns.shape)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"PYTHONPATH": "site"},
        capture_output=True,
        text=True,
    )
    assert done.stdout.endswith("site/gengrad/__init__.py (1, 2, 2)\n"), done.stderr


def test_save_never_replaces_the_commands_own_input():
    text = "1,.5,.2\n.5,1,.4\n.1,.5,1\n"
    Path("m.csv").write_text(text)
    Path("link.csv").symlink_to("m.csv")
    Path("k.csv").write_text("\n".join(",".join("01"[i == j] for j in range(6)) for i in range(6)))
    small = "--copies 2 --seeds 1 --steps 501 --similarity k.csv --save ./k.csv"
    for words in "fit link.csv --save m.csv", f"run duplicate {small}":
        done = cli(*words.split())
        assert done.returncode == 2 and "made from that file" in done.stderr
    with pytest.raises(ValueError, match="made from that file"):
        gengrad.fit("m.csv").save("m.csv")
    assert Path("m.csv").read_text() == text and not Path("runs").exists()


def test_a_bug_shows_its_traceback_and_is_not_bad_usage():
    np.save("m.npy", np.eye(3))
    code = "import gengrad; gengrad.law.readers.fit_law = lambda *_, **__: int('x'); gengrad.main()"
    words = [sys.executable, "-c", code, "fit", "m.npy"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" in done.stderr and "a bug" in done.stderr


def test_words_are_read_as_their_settings_types():
    words = "run hue --learner double=no hidden=32 --learner replay=1e4 --values -1e-3 90"
    given = studies.command.settings_in(studies.command.parse(words.split()))
    study = studies.configure(studies.STUDIES["hue"], given)
    assert (study.config.double, study.config.hidden, study.config.replay) == (False, (32,), 10_000)
    assert study.values == (-0.001, 90)


def test_python_m_runs_the_command_line():
    done = subprocess.run([sys.executable, "-m", "gengrad", "list"], capture_output=True, text=True)
    assert "pole-length" in done.stdout and not done.stderr


def test_a_studys_help_shows_its_own_flags_and_its_learners_keys():
    words = cli("run", "hue", "--help").stdout
    assert "--size" in words and "--env" not in words and "gamma=0.9 " in words
    assert "metric=by method" in cli("run", "jumping", "--help").stdout


def test_a_report_opens_with_the_finding_and_keeps_the_rest_behind_all(hue):
    env = {name: x for name, x in os.environ.items() if not name.startswith("LC_")}
    brief = cli("report", hue.folder, env=env | {"LANG": "C"}).stdout
    assert brief.isascii() and len(brief.splitlines()) < 45 and "stress" not in brief
    assert brief.index("The gradient") < brief.index("The width") < brief.index("distance")
    assert "stress" in cli("report", hue.folder, "--all").stdout
    wrong = cli("report", hue.folder, "--view", "matirx")
    assert wrong.returncode == 2 and "did you mean matrix" in wrong.stderr
