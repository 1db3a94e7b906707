import asyncio
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import GENGRAD, QUICK, cli
from test_sweep import wait_for

import gengrad
from gengrad import sweep, tui
from gengrad.studies import STUDIES, command, console
from gengrad.support import fields_of
from gengrad.ui.settings import Settings


def drive(script, folder=None, ascii=False, size=(80, 24)):
    app = tui.Gengrad(folder, ascii)

    def screen():
        return "\n".join(strip.text for strip in app.screen._compositor.render_strips())

    async def session():
        async with app.run_test(size=size) as pilot:

            async def until(text):
                for _ in range(900):
                    if text in " ".join(screen().split()):
                        return
                    await pilot.pause(0.1)
                raise AssertionError(screen())

            pilot.until = until
            await pilot.pause()
            await script(pilot, screen)

    asyncio.run(session())


@pytest.mark.parametrize("size", [(80, 24), (160, 48), (40, 12)])
def test_every_screen_fits_is_ascii_and_keeps_the_verdict_in_view(hue, size):
    async def script(pilot, screen):
        seen = ""
        for key in "12345678g1":
            await pilot.press(key)
            lines = screen().splitlines()
            assert screen().isascii() and "The gradient of greedy" in lines[1]
            assert "q quit" in lines[-1] or size[0] < 80
            seen += screen()
        titles = "eneralization g", "Latent map", "% done", "by direction", "trained (down)"
        assert all(title in seen for title in titles)
        if size[1] > 20:  # the plot reaches down to the footer
            assert "latent distance" in screen().splitlines()[-2]
        for keys, sign in [("?", "Words on"), ("escape escape", "Studies"), ("enter", "values")]:
            await pilot.press(*keys.split())
            await pilot.until(sign)
            assert screen().isascii()

    drive(script, sweep.Folder(hue.folder), ascii=True, size=size)


def test_help_explains_the_terms_that_are_on_the_screen(hue):
    async def script(pilot, screen):
        await pilot.press("1", "?")
        assert "how much skill carries over" in screen() and "stress" not in screen()
        await pilot.press("escape", "5", "?")
        assert "under 0.05 is good" in screen() and "how much skill" not in screen()

    drive(script, sweep.Folder(hue.folder), size=(110, 48))


def test_home_lists_marks_compares_and_exports(hue):
    for name in "first", "second[bold]":
        shutil.copytree(hue.folder, f"runs/{name}")
    Path("runs/broken").mkdir()
    Path("runs/broken/run.json").write_text("{")

    async def script(pilot, screen):
        await pilot.until(f"width {hue.width:.3g}")
        for text in "Across stimuli", "Source: Shepard", "second[bold]", "unreadable", "--seeds 3":
            assert text in screen()
        await pilot.press("/", *"finished", "enter")
        await pilot.until("Runs with finished")
        assert "pole-length" not in screen()
        await pilot.press("o")
        assert ">*" in screen()
        await pilot.press("j", "o")
        await pilot.until("not clearly wider")
        for name in "both.csv", "both.svg":
            await pilot.press("e", "ctrl+u", *name, "enter")
            await pilot.until(f"--save {name}")

    drive(script, size=(120, 30))
    assert len(Path("both.csv").read_text().splitlines()) == 1 + 2 * 75
    assert "second[bold]" in Path("both.svg").read_text()


def test_a_run_is_set_up_in_the_form_stopped_and_resumed():
    async def script(pilot, screen):
        async def fill(name, text):
            pilot.app.screen.rows[name].editor.focus()
            await pilot.press("end", "ctrl+u", *text)

        await pilot.press("enter", *"0 360", "enter")
        await pilot.until("^ the hue values 0 and 360 draw the same colour")
        await fill("size", "1")
        await pilot.until("^ size must be from 4")
        for name, text in [("values", "0, 90"), ("size", "5"), ("learner.rate", "0.003")]:
            await fill(name, text)
        await fill("workers", "1")
        await fill("save", "out.csv")
        await pilot.until("gengrad run hue --values 0 90 --size 5 --learner rate=0.003 --save")
        await pilot.press("enter")
        await pilot.until("running")
        await pilot.press("s")
        await pilot.until("interrupted")
        await pilot.press("r")
        await pilot.until("finished")
        await pilot.press("c")
        await pilot.until("gengrad run hue --values 0 90 --size 5 --learner rate=0.003 --workers 1")

    drive(script)
    (path,) = sweep.find_runs()
    assert gengrad.load(path).settings.learner.rate == 0.003
    wait_for(Path("out.csv").exists)


@pytest.mark.parametrize("name", STUDIES)
def test_every_study_has_a_form_with_all_its_settings_and_says_what_it_asks(name):
    settings = Settings(["run", name])
    assert settings.fields.keys() >= fields_of(STUDIES[name]).keys()
    assert settings.words() == ["run", name] and STUDIES[name].about and STUDIES[name].source
    assert all(settings.help(row) and not settings.fault(row) for row in settings.defaults())
    assert (name == "psm") != any(row.startswith("learner.") for row in settings.defaults())


@pytest.mark.parametrize(
    "line",
    [
        "run gym --env CartPole-v1 --vary length --vary gravity --values 1 2 --values -1e-3 5",
        "run jumping --methods pse randconv --no-soft --learner channels=[4,4,4] rate=0.1",
        "run hue --agent ppo --learner n_steps=32 --out 'a b'",
        "probe a.zip b.zip --env CartPole-v1 --vary 'model.body(\"x\").mass' --values 1 2 --sample",
        "run mine.py --seeds 2",
    ],
)
def test_a_command_comes_back_out_of_the_form(line):
    words = shlex.split(line)
    assert vars(command.parse(Settings(words).words())) == vars(command.parse(words))


def test_an_agent_is_watched_at_play_and_probed_from_the_ui(hue):
    async def script(pilot, screen):
        await pilot.press("enter")
        await pilot.until("It reaches the goal")
        await pilot.press("left")
        await pilot.until("Trained on hue 130, shown 250")
        await pilot.until("never reaches")
        await pilot.press("escape", "p", "down", *"130 140", "enter")
        await pilot.until("finished")

    assert hue.returns[0, 0, -1] < 0.1
    drive(script, sweep.Folder(hue.folder), size=(120, 30))
    assert gengrad.load(sweep.find_runs()[0]).stimuli == [130, 140]


def test_export_asks_before_it_replaces_a_file(hue):
    Path("mine.csv").write_text("precious")

    async def script(pilot, screen):
        await pilot.press("e", "ctrl+u", *"mine.txt", "enter")
        await pilot.until("must end in")
        await pilot.press("ctrl+u", *"mine.csv", "enter")
        await pilot.until("Replace it?")
        await pilot.press("enter")
        assert Path("mine.csv").read_text() == "precious"
        await pilot.press("e", "ctrl+u", *"mine.csv", "enter", "y", "enter")
        assert Path("mine.csv").read_text().startswith("train,test")

    drive(script, sweep.Folder(hue.folder))


def test_the_ui_watches_the_run_that_it_starts_though_its_file_is_random():
    Path("study.py").write_text(
        "import gymnasium as gym, numpy as np\n"
        "push = np.random.default_rng().random(9)\n"
        "values, episodes = [5, 6], 1\n"
        "policies = [lambda seen: int(push[0] > 0.5)] * 2\n"
        "make_env = lambda n: gym.make('CartPole-v1', max_episode_steps=n)\n"
    )
    order = console.prepare(command.parse(["run", "study.py"]))

    async def script(pilot, screen):
        assert pilot.app.launcher.started[order.folder.path.resolve()].wait(60) == 0

    drive(script, order)
    assert sweep.find_runs() == [order.folder.path] and order.folder.state() == "finished"


def test_a_failed_job_shows_its_error():
    cli(*QUICK, "--out", "run", "--learner", "rate=1e30")

    async def script(pilot, screen):
        await pilot.until("diverged")
        assert "failed" in screen().splitlines()[0]

    drive(script, sweep.Folder("run"))


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_a_run_outlives_its_terminal_and_watch_comes_back():
    def tmux(*words):
        return subprocess.run(
            ["tmux", "-L", f"gengrad{os.getpid()}", *words], capture_output=True, text=True
        ).stdout

    def launch(*words):
        command = shlex.join(
            ["env", "-u", "LC_ALL", "-u", "LC_CTYPE", "LANG=C", "NO_COLOR=1", *GENGRAD, *words]
        )
        tmux("new-session", "-d", "-x", "80", "-y", "24", f"{command}; echo status $?; sleep 60")

    try:
        launch("run", "hue", "--seeds", "2", "--out", "run")
        wait_for(lambda: "running" in tmux("capture-pane", "-p"))
        tmux("kill-server")
        assert sweep.state(Path("run")) == "running"
        wait_for(lambda: not tmux("list-sessions"))
        launch("watch", "run")
        wait_for(lambda: "eneralization g" in tmux("capture-pane", "-p"))
        assert tmux("capture-pane", "-p").isascii()
        tmux("send-keys", "C-c")
        wait_for(lambda: "status 0" in tmux("capture-pane", "-p"))
    finally:
        tmux("kill-server")
