"""The Textual UI: a home screen of studies and runs, and a screen for one run or an overlay.

The UI only reads run folders. A run is a process of its own, in its own session, so it outlives
the UI and the SSH connection. To be light over SSH, a screen is a list of lines, and only the
lines that changed are sent, within a budget of bytes a second.
"""

import contextlib
import shlex
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Region
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input

from . import plots, sweep
from .studies import STUDIES, Study, command, console, reports
from .support import InputError, fields_of
from .sweep import Folder, RunError

__all__ = ["Gengrad"]

BYTES_A_SECOND = 3000
MOVES = {"j": 1, "down": 1, "k": -1, "up": -1, "pagedown": 10, "pageup": -10}
KEYS = """\
up, down, j, k   move or scroll
enter            set a study up, or open a run
/                filter the list
o                mark a run; mark a second to overlay the two
1 to 9, h, l     change the view (also left and right)
g                log or linear axis
s                stop the run; its finished jobs are kept
r                resume the run
c                change its settings, and start that as a new run
e                export as .csv, .svg, .png or .pdf
esc              go back
?                these keys
q, ctrl+c        quit; runs go on"""


def _gist(error: Exception) -> str:
    """Return the last lines of an error, which for a traceback say the most."""
    return "\n".join(str(error).splitlines()[-2:])


class Lines(Widget):
    """Lines of text, of which only those that change are redrawn."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Text] = []

    def show(self, lines: Sequence[Text]) -> int:
        """Take new lines, and return about how many bytes the change will cost."""
        old, self.lines, cost = self.lines, list(lines), 0
        for y in range(max(len(old), len(lines))):
            if old[y : y + 1] != self.lines[y : y + 1]:
                self.refresh(Region(0, y, self.size.width, 1))
                cost += self.size.width + sum(
                    len(t.plain.encode()) + 16 * len(t.spans) for t in lines[y : y + 1]
                )
        return cost

    def render_line(self, y: int) -> Strip:
        line = self.lines[y] if y < len(self.lines) else Text()
        segments = Text.assemble(line).render(self.app.console)
        return (
            Strip(segments)
            .apply_style(self.rich_style)
            .adjust_cell_length(self.size.width, self.rich_style)
        )


class Page(Screen[None]):
    """A header, a body and one footer line, which gives way to a prompt when one is needed."""

    app: "Gengrad"
    AUTO_FOCUS = ""
    hints = "esc back  q quit"

    def __init__(self) -> None:
        super().__init__()
        self.lines, self.prompt = Lines(), Input(select_on_focus=False, compact=True)
        self.prompt.cursor_blink = self.prompt.display = False
        self.answer: Callable[[str], None] | None = None
        self.message, self.top, self.rest_until = "", 0, 0.0

    def compose(self) -> ComposeResult:
        yield self.lines
        yield self.prompt

    def on_mount(self) -> None:
        self.set_interval(1, self.tick)

    def on_resize(self) -> None:
        self.redraw()

    def on_screen_resume(self) -> None:
        self.redraw()

    def tick(self) -> None:
        if self.is_current and time.monotonic() >= self.rest_until:
            self.redraw()

    def content(self, width: int, height: int) -> tuple[list[Text], list[Text]]:
        """Return the fixed lines at the top, and the lines that scroll."""
        raise NotImplementedError

    def redraw(self) -> None:
        start, (width, height) = time.monotonic(), self.app.size
        foot = (
            self.words(self.message, "bold")[:3] if self.message else [self.line(self.hints, "dim")]
        )
        height -= len(foot) + self.prompt.display
        try:
            head, body = self.content(width, height)
        except (InputError, OSError) as error:
            head, body = self.words(str(error), "bold"), []
        room = max(height - len(head), 0)
        self.top = max(min(self.top, len(body) - room), 0)
        if len(body) > self.top + room and not self.message:
            foot = [self.line(f"j more  {self.hints}", "dim")]
        body = (body[self.top :] + [Text()] * room)[:room]
        cost = self.lines.show((head + body)[:height] + foot)
        self.rest_until = start + max(cost / BYTES_A_SECOND, 60 * (time.monotonic() - start)) - 0.1

    def line(self, text: str, style: str = "") -> Text:
        return Text(plots.safe(text, self.app.ascii), style)

    def words(self, text: str, style: str = "") -> list[Text]:
        lines = plots.wrap(text.splitlines(), self.app.size.width, self.app.ascii)
        return [Text(line.plain, style) for line in lines]

    def ask(self, question: str, draft: str, answer: Callable[[str], None]) -> None:
        self.message, self.answer, self.prompt.display = question, answer, True
        self.prompt.value = plots.safe(draft)
        self.prompt.cursor_position = len(draft)
        self.prompt.focus()

    def close_prompt(self) -> None:
        self.message, self.answer, self.prompt.display = "", None, False
        self.set_focus(None)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        answer = self.answer
        self.close_prompt()
        try:
            if answer:
                answer(event.value)
        except (InputError, RunError, OSError) as error:  # keep what was typed, to be corrected
            self.ask(_gist(error), event.value, answer or str)  # type: ignore[arg-type]
        self.redraw()

    def on_key(self, event: events.Key) -> None:
        if self.answer and event.key != "escape":
            return
        event.stop()
        key, self.message = event.character if event.is_printable else event.key, ""
        try:
            if self.answer:
                self.close_prompt()
            elif key == "q":
                self.app.leave()
            elif key == "escape" and len(self.app.screen_stack) > 2:
                self.app.pop_screen()
            elif key == "?" and not isinstance(self, Help):
                self.app.push_screen(Help())
            elif step := MOVES.get(str(key)):
                self.move(step)
            else:
                self.press(str(key))
        except (InputError, RunError, OSError) as error:
            self.message = _gist(error)
        self.redraw()

    def move(self, step: int) -> None:
        self.top += step

    def press(self, key: str) -> None:
        """Act on a key of this page's own."""

    def set_up(self, words: Sequence[str], advice: str = "") -> None:
        """Offer a command line to edit, and start what it then says."""

        def start(line: str) -> None:
            try:
                words = shlex.split(line)
            except ValueError as error:
                raise InputError(str(error)) from None
            if {"-h", "--help"} & set(words):
                raise InputError("for help, leave the UI and run this command in the shell")
            if words[:2] != ["gengrad", "run"]:
                raise InputError("the command must begin with: gengrad run")
            order = console.prepare(command.parse(words[1:]))

            def begin() -> None:
                self.app.start(order)
                self.app.push_screen(Run([order.folder]))

            self.replacing(order.save, begin)

        self.ask(
            f"Edit, then enter to start or esc to cancel. {advice}",
            shlex.join(["gengrad", *words]) + " ",
            start,
        )

    def replacing(self, path: Path | None, action: Callable[[], None]) -> None:
        """Do what will write to a file: at once if it is new, and otherwise only after a yes."""

        def answer(word: str) -> None:
            if word.strip().lower() in ("y", "yes"):
                action()
            else:
                self.message = f"Kept {path} as it was."

        if path is not None and path.exists():
            self.ask(f"{path} exists. Replace it? Type y or n, then enter.", "", answer)
        else:
            action()

    def resume(self, folder: Folder, words: list[str]) -> None:
        """Start a run again as it was last started, and from the same directory."""
        status = folder.status()
        words = [*words, *command.as_flags(status.get("options", {}))]
        words += ["--out", str(folder.path.resolve())]
        if status.get("save"):
            words += ["--save", status["save"], *["--log"] * status["log"]]
        with contextlib.chdir(folder.plan.get("directory", ".")):
            order = console.prepare(command.parse(words))
        self.replacing(order.save, lambda: self.app.start(order))

    def manage(self, key: str, folder: Folder) -> None:
        """Stop, resume or vary a run."""
        words = command.words_for(folder.plan)
        if key == "s":
            self.message = (
                "Stopping." if self.app.state(folder) == "running" else "This run is not running."
            )
            folder.stop()
        elif key in "rc" and words is None:
            self.message = "This run is of your own code: run its script or command again."
        elif key == "c" and words:
            self.set_up(words + command.as_flags(folder.status().get("options", {})))
        elif key == "r" and words:
            if self.app.state(folder) in ("running", "starting", "finished"):
                raise InputError(f"This run is already {self.app.state(folder)}.")
            self.resume(folder, words)


class Help(Page):
    def content(self, width: int, height: int) -> tuple[list[Text], list[Text]]:
        return [Text("Keys", "bold")], self.words(KEYS)


class Home(Page):
    hints = "enter open  / filter  o overlay  s stop  r resume  ? keys  q quit"

    def __init__(self) -> None:
        super().__init__()
        self.cursor, self.filter = 0, ""
        self.marked: Path | None = None
        self.items: list[type[Study] | Path] = []
        self.settled: dict[Path, tuple[int, str]] = {}

    def describe(self, path: Path) -> str:
        stamp = path.stat().st_mtime_ns
        if self.settled.get(path, (0,))[0] == stamp:
            return self.settled[path][1]
        try:
            folder = Folder(path)
            state = self.app.state(folder)
            flags = " ".join((command.words_for(folder.plan) or [])[2:])
            text = (
                f"{reports.status(folder.progress()) if state == 'running' else state:12} {flags}"
            )
        except (InputError, OSError) as error:
            state, text = "", f"unreadable   {error}"
        if state == "finished":
            self.settled[path] = stamp, text
        return text

    def content(self, width: int, height: int) -> tuple[list[Text], list[Text]]:
        texts: dict[Any, str] = {
            s: f"{s.name:20}{s.cost:>6}  {s.question}" for s in STUDIES.values()
        }
        texts |= {path: f"{path.name:27} {self.describe(path)}" for path in sweep.find_runs()}
        chosen = self.items[self.cursor] if self.items else None
        self.items = [item for item, text in texts.items() if self.filter.lower() in text.lower()]
        self.cursor = self.items.index(chosen) if chosen in self.items else 0
        body, section, at = [], "", 0
        for i, item in enumerate(self.items):
            name = "Runs" if isinstance(item, Path) else "Studies, and their time on two cores"
            if name != section:
                body.append(Text(section := name, "bold"))
            mark = ">" if i == self.cursor else "o" if item == self.marked else " "
            text = f"{mark} {texts[item]}"
            body += self.words(text, "reverse")[:3] if i == self.cursor else [self.line(text)]
            at = len(body) if i == self.cursor else at
        self.top = min(max(self.top, at - height + 1), max(at - 4, 0))
        title = "gengrad" + f"   filter: {self.filter}" * bool(self.filter)
        return [self.line(title, "bold")], body or [Text("Nothing matches.")]

    def move(self, step: int) -> None:
        self.cursor = max(min(self.cursor + step, len(self.items) - 1), 0)

    def press(self, key: str) -> None:
        item = self.items[self.cursor] if self.items else None
        if key == "/":
            self.ask(
                "Show only what holds this text:",
                self.filter,
                lambda text: setattr(self, "filter", text),
            )
        elif key == "escape":
            self.filter, self.marked = "", None
        elif isinstance(item, type) and key == "enter":
            flags = " ".join(map(command.flag, fields_of(item)))
            self.set_up(["run", item.name], f"Flags: {flags}")
        elif isinstance(item, Path):
            if key == "enter" or (key == "o" and self.marked not in (None, item)):
                paths = [item] if key == "enter" or not self.marked else [self.marked, item]
                self.app.push_screen(Run([Folder(path) for path in paths]))
                self.marked = None
            elif key == "o":
                self.marked = item
                self.message = "Marked. Press o on another run to overlay the two."
            elif key in ("s", "r", "c"):
                self.manage(key, Folder(item))


class Run(Page):
    def __init__(self, folders: list[Folder]) -> None:
        super().__init__()
        self.folders, self.view, self.log_axis = folders, "", False
        self.names: list[str] = []
        self.drawn: tuple[Any, list[Text]] = None, []
        self.results: list[dict[str, Any]] = []
        self.final: sweep.Progress | None = None

    def content(self, width: int, height: int) -> tuple[list[Text], list[Text]]:
        folder = self.folders[0]
        state = self.app.state(folder)
        now = self.final or folder.progress()
        now = now._replace(state=state)
        if not self.results and (state == "finished" or len(self.folders) > 1):
            self.results = [each.result() | {"folder": str(each.path)} for each in self.folders]
            self.final, self.view = now, ""
        act = "s stop" if state in ("running", "starting") else "r resume"
        self.hints = (
            f"1-9 views  {'e export  g log' if self.results else act}  esc home  ? keys  q quit"
        )
        title = " + ".join(each.path.name for each in self.folders)
        if folder.path.resolve() in self.app.reused:
            title += " (reused: nothing has changed)"
        said = []
        if self.results and height > 14:
            said = self.words("\n".join(reports.headline(self.results)))
        key = self.view, self.log_axis, width, height, now.error, now.jobs, len(self.results), state
        if key != self.drawn[0]:
            found = self.views(now)
            self.names = list(found)
            self.view = self.view if self.view in found else self.names[0]
            panels, room = found[self.view], height - 2 - len(said)
            later = self.names[self.names.index(self.view) + 1 :][:1]
            if room >= 34 and not isinstance(panels[0], plots.Words):  # space for the next view too
                more = [p for name in later if len(panels) <= 2 for p in found[name]]
                panels = panels + [p for p in more if p is not panels[0]]
                room = room // 2 - 1
            self.drawn = (
                (self.view, *key[1:]),
                plots.arrange(panels, width, max(room, 8), self.app.ascii),
            )
        tabs = Text()
        for number, name in enumerate(self.names, 1):
            roomy = sum(len(name) + 4 for name in self.names) <= width + 2
            label = f" {number} {name} " if roomy else f" {number} "
            label = f"[{number} {name}]" if name == self.view else label
            tabs.append(plots.safe(label, self.app.ascii), "reverse" if name == self.view else "")
        return [self.line(f"{title}  {reports.status(now)}", "bold"), *said, tabs], self.drawn[1]

    def views(self, now: sweep.Progress) -> plots.Views:
        folder, found = self.folders[0], plots.Views()
        if error := now.error or self.app.failure(folder):
            lines = error.splitlines()
            found["Error"] = [plots.Words("", lines[-2:] + ["", *lines] * (len(lines) > 2))]
        if self.results:
            found |= reports.views(self.results, self.log_axis)
        if len(self.folders) == 1:
            found |= reports.live(folder.plan, now)
        words = command.words_for(folder.plan)
        commands = [shlex.join(["gengrad", *words, "--out", str(folder.path)])] if words else []
        commands.append(
            shlex.join(["gengrad", "report", *(str(each.path) for each in self.folders)])
        )
        about = [
            plots.Words("", reports.notes(self.results)),
            plots.Words("The same from a shell", commands),
        ]
        found["Figures"] = found.pop("Figures", []) + [words for words in about if words.lines]
        return {name: panels for name, panels in found.items() if panels}

    def press(self, key: str) -> None:
        at = self.names.index(self.view) if self.view in self.names else 0
        step = {"l": 1, "right": 1, "tab": 1, "h": -1, "left": -1}.get(key)
        if self.names and (step or key in list("123456789")[: len(self.names)]):
            self.view = self.names[(at + step) % len(self.names) if step else int(key) - 1]
            self.top = 0
        elif key == "g":
            self.log_axis = not self.log_axis
        elif key == "e" and self.results:
            self.ask(
                "Save as .csv, .svg, .png or .pdf:", f"{self.folders[0].path.name}.csv", self.export
            )
        elif key in ("s", "r", "c"):
            self.manage(key, self.folders[0])

    def export(self, name: str) -> None:
        path = Path(name).expanduser()

        def save() -> None:
            reports.save(self.results, path, self.log_axis)
            folders = (str(folder.path) for folder in self.folders)
            words = shlex.join(["gengrad", "report", *folders, "--save", name])
            self.message = f"Saved, as by: {words}"

        sources = [file for folder in self.folders for file in reports.folder_sources(folder)]
        reports.check_destination(path, sources)
        self.replacing(path, save)


class Gengrad(App[Folder | None]):
    """The UI, opened on a folder or on a run to start. It exits with the run last on screen."""

    CSS = "Screen { overflow: hidden } Lines { height: 1fr } Input { height: 1 }"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "leave", priority=True)]

    def __init__(self, first: Folder | console.Order | None = None, ascii: bool = False) -> None:
        super().__init__(ansi_color=True)  # the terminal's own colours suit its own background
        self.theme = "ansi-dark"
        self.animation_level = "none"
        self.ascii = ascii
        self.started: dict[Path, subprocess.Popen[bytes]] = {}
        self.reused: set[Path] = set()
        if isinstance(first, console.Order):
            self.start(first)
            first = first.folder
        self.first = first

    def on_mount(self) -> None:
        self.push_screen(Home())
        if self.first:
            self.push_screen(Run([self.first]))

    def start(self, order: console.Order) -> None:
        """Hand a run over to a process of its own."""
        path = order.folder.path.resolve()
        if order.folder.is_complete():
            self.reused.add(path)
        self.started[path] = console.detach(order)

    def state(self, folder: Folder) -> str:
        """A run that was started here is alive for a moment before it takes its folder's lock."""
        process = self.started.get(folder.path.resolve())
        alive, state = process is not None and process.poll() is None, folder.state()
        if state in ("interrupted", "failed") and alive:
            return "starting"
        return "failed" if state == "interrupted" and self.failure(folder) else state

    def failure(self, folder: Folder) -> str | None:
        """Return the end of the log of a run that failed before it could say so in its folder."""
        process = self.started.get(folder.path.resolve())
        if process is None or process.poll() not in (1, 2) or folder.state() != "interrupted":
            return None
        return "\n".join((folder.path / "log").read_text(errors="replace").splitlines()[-20:])

    def leave(self) -> None:
        runs = [page for page in self.screen_stack if isinstance(page, Run)]
        folder = runs[-1].folders[0] if runs else None
        deadline = time.monotonic() + 5
        while folder and self.state(folder) == "starting" and time.monotonic() < deadline:
            time.sleep(0.05)
        self.exit(folder)

    action_leave = leave
