"""The Textual UI: a home screen of studies and runs, and a screen for one run or an overlay.

    Home      the studies to start, and the runs to open
    Run       one run's views, live or finished, or two finished runs overlaid
    Gengrad   the app

The UI only reads run folders. A run is a process of its own, so it outlives the UI and the SSH
connection. Each screen is a `ui.page.Page`: it says which lines it has, and what its keys do.
"""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import App
from textual.binding import Binding, BindingType

from . import plots, sweep
from .studies import STUDIES, Study, command, comparisons, console, reports
from .studies.results import Result
from .support import InputError, Json, fields_of
from .sweep import Folder
from .ui.page import Page
from .ui.runs import Launcher, repeated_order, typed_order

__all__ = ["Gengrad"]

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
VIEW_STEPS = {"l": 1, "right": 1, "tab": 1, "h": -1, "left": -1}
ROOM_FOR_TWO_VIEWS = 34  # lines

Item = type[Study] | Path  # on the home screen: a study, or a run's folder


class AppPage(Page):
    """What all the screens share: the keys that work everywhere, and starting and stopping runs."""

    app: "Gengrad"

    def press(self, key: str) -> None:
        """Quit, go back or show the keys."""
        if key == "q":
            self.app.action_leave()
        elif key == "escape" and not isinstance(self, Home):
            self.app.pop_screen()
        elif key == "?" and not isinstance(self, Help):
            self.app.push_screen(Help(self.ascii))

    def set_up(self, words: Sequence[str], advice: str = "") -> None:
        """Offer a command line to edit, and start what it then says."""

        def begin(order: console.Order) -> None:
            self.app.launcher.start(order)
            self.app.push_screen(Run([order.folder], self.ascii))

        def answer(line: str) -> None:
            order = typed_order(line)
            self.replacing(order.save, lambda: begin(order))

        draft = shlex.join(["gengrad", *words]) + " "
        self.ask(f"Edit, then enter to start or esc to cancel. {advice}", draft, answer)

    def manage(self, key: str, folder: Folder) -> None:
        """Stop a run (s), change its settings (c) or resume it (r)."""
        state = self.app.launcher.state(folder)
        if key == "s":
            self.message = "Stopping." if state == "running" else "This run is not running."
            folder.stop()
            return
        words = command.words_for(folder.plan)
        if words is None:
            self.message = "This run is of your own code: run its script or command again."
            return
        words += command.as_flags(folder.status().get("options", {}))
        if key == "c":
            self.set_up(words)
        elif state in ("running", "starting", "finished"):
            self.message = f"This run is already {state}."
        else:
            order = repeated_order(folder, words)
            self.replacing(order.save, lambda: self.app.launcher.start(order))


class Help(AppPage):
    """The keys."""

    def content(self, width: int, height: int) -> tuple[list[Text], list[Text]]:
        """List them."""
        return [Text("Keys", "bold")], self.words(KEYS)


class Home(AppPage):
    """The studies, and then the runs."""

    hints = "enter open  / filter  o overlay  s stop  r resume  ? keys  q quit"

    def __init__(self, ascii: bool) -> None:
        super().__init__(ascii)
        self.items: list[Item] = []
        self.cursor = 0
        self.filter = ""
        self.marked: Path | None = None
        self.finished: dict[tuple[Path, int], str] = {}  # by folder and the time of its last change

    @property
    def chosen(self) -> Item | None:
        """The item under the cursor."""
        return self.items[self.cursor] if self.items else None

    def content(self, width: int, height: int) -> tuple[list[Text], list[Text]]:
        """List what passes the filter, and scroll so that the cursor is in sight."""
        texts = self.refresh_items()
        body: list[Text] = []
        section = ""
        for item in self.items:
            heading = "Runs" if isinstance(item, Path) else "Studies, and their time on two cores"
            if heading != section:
                section = heading
                body.append(Text(heading, "bold"))
            if item == self.chosen:
                body += self.words(f"> {texts[item]}", "reverse")[:3]
                self.top = max(self.top, len(body) - height + 1)
                self.top = min(self.top, max(len(body) - 4, 0))
            else:
                mark = "o" if item == self.marked else " "
                body.append(self.line(f"{mark} {texts[item]}"))
        title = f"gengrad   filter: {self.filter}" if self.filter else "gengrad"
        return [self.line(title, "bold")], body or [Text("Nothing matches.")]

    def refresh_items(self) -> dict[Item, str]:
        """Find the items anew, with the cursor on the same one. Return each one's line."""
        texts: dict[Item, str] = {}
        for study in STUDIES.values():
            texts[study] = f"{study.name:20}{study.cost:>6}  {study.question}"
        for path in sweep.find_runs():
            texts[path] = f"{path.name:27} {self.describe(path)}"
        chosen = self.chosen
        self.items = [item for item, text in texts.items() if self.filter.lower() in text.lower()]
        self.cursor = self.items.index(chosen) if chosen in self.items else 0
        return texts

    def describe(self, path: Path) -> str:
        """Return a run's state and its flags. A finished one is read only once."""
        version = path, path.stat().st_mtime_ns
        if version in self.finished:
            return self.finished[version]
        try:
            folder = Folder(path)
            state = self.app.launcher.state(folder)
            status = reports.status(folder.progress()) if state == "running" else state
            words = command.words_for(folder.plan) or []
        except (InputError, OSError) as error:
            return f"unreadable   {error}"
        text = f"{status:12} {' '.join(words[2:])}"
        if state == "finished":
            self.finished[version] = text
        return text

    def move(self, step: int) -> None:
        """Move the cursor."""
        self.cursor = max(min(self.cursor + step, len(self.items) - 1), 0)

    def press(self, key: str) -> None:
        """Filter the list, or act on the chosen item."""
        item = self.chosen
        if key == "/":
            self.ask("Show only what holds this text:", self.filter, self.set_filter)
        elif key == "escape":
            self.filter = ""
            self.marked = None
        elif isinstance(item, type) and key == "enter":
            flags = " ".join(map(command.flag, fields_of(item)))
            self.set_up(["run", item.name], f"Flags: {flags}")
        elif isinstance(item, Path) and key == "enter":
            self.open([item])
        elif isinstance(item, Path) and key == "o":
            self.mark(item)
        elif isinstance(item, Path) and key in ("s", "r", "c"):
            self.manage(key, Folder(item))
        else:
            super().press(key)

    def set_filter(self, text: str) -> None:
        """Show only what holds some text."""
        self.filter = text

    def mark(self, path: Path) -> None:
        """Mark a run, or overlay it on the one that is marked."""
        if self.marked is None or self.marked == path:
            self.marked = path
            self.message = "Marked. Press o on another run to overlay the two."
        else:
            self.open([self.marked, path])

    def open(self, paths: Sequence[Path]) -> None:
        """Go to the screen of some runs."""
        self.app.push_screen(Run([Folder(path) for path in paths], self.ascii))
        self.marked = None


class Run(AppPage):
    """A run's status and verdict, a row of tabs, and the chosen view."""

    def __init__(self, folders: list[Folder], ascii: bool) -> None:
        super().__init__(ascii)
        self.folders = folders
        self.results: Json = {}
        self.final: sweep.Progress | None = None  # once there are results, nothing changes
        self.names: list[str] = []  # of the views
        self.view = ""
        self.log_axis = False
        self.drawing: list[Text] = []
        self.drawn_from: object = None

    def content(self, width: int, height: int) -> tuple[list[Text], list[Text]]:
        """Draw the view again only if something that it depends on has changed."""
        now = self.progress()
        if self.results:
            keys = "e export  g log"
        else:
            keys = "s stop" if now.state in ("running", "starting") else "r resume"
        self.hints = f"1-9 views  {keys}  esc home  ? keys  q quit"

        verdict = []
        if self.results and height > 14:
            verdict = self.words("\n".join(reports.headline(self.results)))
        facts = self.log_axis, width, height, now.state, now.error, now.jobs, len(self.results)
        if (self.view, facts) != self.drawn_from:
            self.drawing = self.draw(now, width, height - 2 - len(verdict))
            self.drawn_from = self.view, facts
        return [self.heading(now), *verdict, self.tabs(width)], self.drawing

    def progress(self) -> sweep.Progress:
        """Return how far the first run has come, and read the results when they are there."""
        state = self.app.launcher.state(self.folders[0])
        now = (self.final or self.folders[0].progress())._replace(state=state)
        if not self.results and (state == "finished" or len(self.folders) > 1):
            runs = [Result.in_folder(folder) for folder in self.folders]
            self.results = runs[0] if len(runs) == 1 else comparisons.compared(runs, None, None)
            self.final = now
            self.view = ""
        return now

    def heading(self, now: sweep.Progress) -> Text:
        """Return the runs' names and the status."""
        title = " + ".join(folder.path.name for folder in self.folders)
        if self.folders[0].path.resolve() in self.app.launcher.reused:
            title += " (reused: nothing has changed)"
        return self.line(f"{title}  {reports.status(now)}", "bold")

    def tabs(self, width: int) -> Text:
        """Return the views' numbers, with their names if all fit."""
        has_room = sum(len(name) + 4 for name in self.names) <= width + 2
        tabs = Text()
        for number, name in enumerate(self.names, 1):
            shown = plots.safe(name, self.ascii)
            if name == self.view:
                tabs.append(f"[{number} {shown}]", "reverse")
            else:
                tabs.append(f" {number} {shown} " if has_room else f" {number} ")
        return tabs

    def draw(self, now: sweep.Progress, width: int, height: int) -> list[Text]:
        """Return the chosen view's lines. A tall screen shows the next view under it."""
        views = self.views(now)
        self.names = list(views)
        if self.view not in views:
            self.view = self.names[0]
        panels = views[self.view]
        if height >= ROOM_FOR_TWO_VIEWS and not isinstance(panels[0], plots.Words):
            height = height // 2 - 1
            later = self.names[self.names.index(self.view) + 1 :]
            if later and len(panels) <= 2:
                panels = panels + [panel for panel in views[later[0]] if panel is not panels[0]]
        return plots.arrange(panels, width, max(height, 8), self.ascii)

    def views(self, now: sweep.Progress) -> plots.Views:
        """Return any error, the results' views, the live ones, and last the figures and notes."""
        views = plots.Views()
        if error := now.error or self.app.launcher.failure(self.folders[0]):
            lines = error.splitlines()
            if len(lines) > 2:  # the cause stands at the end of a traceback, so repeat it on top
                lines = [*lines[-2:], "", *lines]
            views["Error"] = [plots.Words("", lines)]
        if self.results:
            views |= reports.views(self.results, self.log_axis)
        if len(self.folders) == 1:
            views |= reports.live(self.folders[0].plan, now)
        figures = views.pop("Figures", [])
        if self.results and (notes := reports.notes(self.results)):
            figures.append(plots.Words("", notes))
        views["Figures"] = [*figures, plots.Words("The same from a shell", self.commands())]
        return {name: panels for name, panels in views.items() if panels}

    def commands(self) -> list[str]:
        """Return the commands that make this run and this report."""
        paths = [str(folder.path) for folder in self.folders]
        report = shlex.join(["gengrad", "report", *paths])
        if words := command.words_for(self.folders[0].plan):
            return [shlex.join(["gengrad", *words, "--out", paths[0]]), report]
        return [report]

    def press(self, key: str) -> None:
        """Change the view, export it, or manage the run."""
        numbered = dict(zip("123456789", self.names))
        if key in numbered:
            self.show_view(numbered[key])
        elif key in VIEW_STEPS and self.view in self.names:
            place = self.names.index(self.view) + VIEW_STEPS[key]
            self.show_view(self.names[place % len(self.names)])
        elif key == "g":
            self.log_axis = not self.log_axis
        elif key == "e" and self.results:
            draft = f"{self.folders[0].path.name}.csv"
            self.ask("Save as .csv, .svg, .png or .pdf:", draft, self.export)
        elif key in ("s", "r", "c"):
            self.manage(key, self.folders[0])
        else:
            super().press(key)

    def show_view(self, name: str) -> None:
        """Go to the top of a view."""
        self.view = name
        self.top = 0

    def export(self, name: str) -> None:
        """Save the results as a table or a figure."""
        path = Path(name).expanduser()

        def save() -> None:
            reports.save(self.results, path, reports.Look(log=self.log_axis))
            self.message = f"Saved, as by: {self.commands()[-1]} --save {shlex.quote(name)}"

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
        self.launcher = Launcher()
        if isinstance(first, console.Order):
            self.launcher.start(first)
            first = first.folder
        self.first = first

    def on_mount(self) -> None:
        """Open the home screen, and any run on top of it."""
        self.push_screen(Home(self.ascii))
        if self.first:
            self.push_screen(Run([self.first], self.ascii))

    def action_leave(self) -> None:
        """Quit. The runs go on."""
        runs = [screen for screen in self.screen_stack if isinstance(screen, Run)]
        folder = runs[-1].folders[0] if runs else None
        if folder:
            self.launcher.wait_for_start(folder)
        self.exit(folder)
