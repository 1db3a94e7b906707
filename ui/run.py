"""The screen of a run, live or finished, or of several that are compared."""

import shlex
from pathlib import Path

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding

from .. import plots, sweep
from ..studies import command, comparisons, playback, reports
from ..studies.results import Result
from ..support import Json
from ..sweep import Folder
from .dialogs import Question
from .page import LEAVING, Page
from .play import Play
from .widgets import Lines

LEAST_PLOT = 14  # lines, below which rows of plots scroll and are not squeezed
BAR = 20


class Run(Page):
    """A run's state and verdict, which stay in view, and under a row of tabs the chosen view."""

    BINDINGS = [
        *LEAVING,
        *(
            Binding(str(n), f"view({n - 1})", "views", key_display="1-9", show=n == 1)
            for n in range(1, 10)
        ),
        Binding("l,right,tab", "turn(1)", show=False),
        Binding("h,left,shift+tab", "turn(-1)", show=False),
        Binding("j,down", "scroll(1)", show=False),
        Binding("k,up", "scroll(-1)", show=False),
        Binding("pagedown,space", "scroll(10)", show=False),
        Binding("pageup", "scroll(-10)", show=False),
        Binding("enter", "watch", "watch", key_display="enter"),
        Binding("e", "export", "export"),
        Binding("p", "probe", "probe"),
        Binding("s", "stop", "stop"),
        Binding("r", "resume", "resume"),
        Binding("c", "change", "change"),
        Binding("g", "log", show=False),
        Binding("escape", "app.pop_screen", "back", key_display="esc"),
    ]

    def __init__(self, folders: list[Folder]) -> None:
        super().__init__()
        self.folders = folders
        self.lines = Lines()
        self.result: Json = {}
        self.now = sweep.Progress("starting", 0, None, None, [])
        self.names: list[str] = []  # of the views
        self.view = ""
        self.log_axis = False
        self.top = 0  # the first line of the view that is shown
        self.drawing: list[Text] = []
        self.drawn_from: object = None

    def compose(self) -> ComposeResult:
        """Fill the screen with lines."""
        yield self.lines
        yield from self.foot()

    def folder(self) -> Folder:
        """Return the first run."""
        return self.folders[0]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Offer the keys that now make sense."""
        is_one = len(self.folders) == 1
        offered = {
            "watch": is_one and bool(self.result) and playback.can_play(self.result),
            "export": bool(self.result),
            "probe": self.result.get("kind") in ("gradient", "hue-pse"),
            "stop": self.now.state in ("running", "starting"),
            "resume": self.now.state in ("failed", "interrupted"),
            "change": is_one,
        }
        return offered.get(action, True)

    # Drawing

    def redraw(self) -> int:
        """Draw the view again only if something that it depends on has changed."""
        self.follow_the_run()
        width, height = self.lines.size
        if not height:
            return 0
        verdict = self.verdict(width, height)
        room = max(height - 2 - len(verdict), 1)
        facts = self.log_axis, width, room, self.now.state, self.now.error, self.now.jobs
        if (self.view, facts) != self.drawn_from:
            self.drawing = self.draw(width, room)
            self.drawn_from = self.view, facts
        self.top = max(min(self.top, len(self.drawing) - room), 0)
        body = self.drawing[self.top : self.top + room]
        has_more = len(self.drawing) > self.top + room
        return self.lines.show([self.heading(width, has_more), *verdict, self.tabs(width), *body])

    def follow_the_run(self) -> None:
        """See how far the first run has come, and read the results when they are there."""
        if self.result:
            return
        was = self.now.state
        state = self.app.launcher.state(self.folder())
        self.now = self.folder().progress()._replace(state=state)
        if state == "finished":
            runs = [Result.in_folder(folder) for folder in self.folders]
            self.result = runs[0] if len(runs) == 1 else comparisons.compared(runs, None, None)
            self.view = ""
        if state != was:
            self.refresh_bindings()

    def verdict(self, width: int, height: int) -> list[Text]:
        """Return the first opening sentence, and more while they fit in a third of the screen."""
        lines = plots.wrap([self.now.waiting] if self.now.waiting else [], width)
        for sentence in reports.headline(self.result) if self.result else []:
            wrapped = plots.wrap([sentence], width)
            if lines and len(lines) + len(wrapped) > height // 3:
                lines[-1].append(
                    " (more: Notes)" if lines[-1].cell_len + 14 <= width else "", "dim"
                )
                break
            lines += wrapped
        return lines[: max(height // 2, 2)]

    def heading(self, width: int, has_more: bool) -> Text:
        """Return the runs' names, and the state with its bar."""
        title = " + ".join(folder.path.name for folder in self.folders)
        state = reports.status(self.now)
        if self.folder().path.resolve() in self.app.launcher.reused:
            state += " (reused: nothing has changed)"
        if not self.result and width >= 70:
            done = round(BAR * self.now.done)
            full, empty = "#." if self.app.ascii else "█░"
            state = f"{full * done}{empty * (BAR - done)} {state}"
        more = "j: more" if has_more else ""
        name = plots.shortened(plots.safe(title), max(width - len(state) - len(more) - 4, 8))
        line = Text.assemble((name, "bold"), "  ", (state, "green" if self.result else "cyan"))
        return line.append(more.rjust(width - line.cell_len), "bold") if more else line

    def tabs(self, width: int) -> Text:
        """Return the views' numbers, with their names if all fit."""
        has_room = sum(len(name) + 3 for name in self.names) + 1 <= width
        tabs = []
        for number, name in enumerate(self.names, 1):
            if name == self.view:
                tabs.append(Text(f"[{number} {name}]", "bold reverse"))
            else:
                tabs.append(
                    Text.assemble((str(number), "bold cyan"), f" {name}" if has_room else "")
                )
        is_wide = sum(tab.cell_len + 2 for tab in tabs) <= width
        return Text("  " if is_wide else " ").join(tabs)

    def draw(self, width: int, height: int) -> list[Text]:
        """Return the chosen view's lines, which fill the height."""
        views = self.views()
        self.names = list(views)
        if self.view not in views:
            self.view = self.names[0]
        rows = len(plots.in_rows(views[self.view], width))
        shared = (height - rows + 1) // rows
        each = shared if shared >= LEAST_PLOT else height
        return plots.arrange(views[self.view], width, each, self.app.ascii)

    def views(self) -> plots.Views:
        """Return any error, the result's views, the live ones, and last all that is in words."""
        views = plots.Views()
        if error := self.now.error or self.app.launcher.failure(self.folder()):
            lines = error.splitlines()
            if len(lines) > 2:  # the cause stands at the end of a traceback, so repeat it on top
                lines = [*lines[-2:], "", *lines]
            views["Error"] = [plots.Words("", lines)]
        words: list[plots.Panel] = []
        if self.result:
            views |= reports.views(self.result, self.log_axis)
            words += views.pop("Figures", [])
            words.append(plots.Words("", reports.notes(self.result)))
            words += views.pop("Details", [])
            words.append(plots.Words("In full", reports.headline(self.result)))
        if len(self.folders) == 1:
            views |= reports.live(self.folder().plan, self.now)
        words.append(plots.Words("The same from a shell", self.commands()))
        views["Notes"] = [x for x in words if not isinstance(x, plots.Words) or x.lines]
        return {name: panels for name, panels in views.items() if panels}

    def commands(self) -> list[str]:
        """Return the commands that make this run and this report."""
        paths = [str(folder.path) for folder in self.folders]
        report = shlex.join(["gengrad", "report", *paths])
        if len(paths) == 1 and (words := command.words_for(self.folder().plan)):
            return [shlex.join(["gengrad", *words, "--out", paths[0]]), report]
        return [report]

    def words_on_screen(self) -> str:
        """Return the verdict and the view."""
        opening = reports.headline(self.result) if self.result else []
        return " ".join([*opening, *(line.plain for line in self.drawing)])

    # Keys

    def action_view(self, place: int) -> None:
        """Go to the top of a view."""
        if place < len(self.names):
            self.view = self.names[place]
            self.top = 0
            self.update()

    def action_turn(self, step: int) -> None:
        """Go to the next view, or the one before."""
        if self.view in self.names:
            self.action_view((self.names.index(self.view) + step) % len(self.names))

    def action_scroll(self, step: int) -> None:
        """Scroll the view."""
        self.top += step
        self.update()

    def action_log(self) -> None:
        """Switch between a log and a linear axis."""
        self.log_axis = not self.log_axis
        self.update()

    def action_watch(self) -> None:
        """Watch the agents play."""
        self.app.push_screen(Play(self.folder(), self.result))

    def action_export(self) -> None:
        """Ask where to save."""
        question = (
            "Save this view's figure as .svg, .png or .pdf, or all the numbers as .csv. "
            "Name the file:"
        )
        stem = self.folder().path.name if len(self.folders) == 1 else "comparison"
        self.app.push_screen(Question(question, f"{stem}.csv", self.export))

    def export(self, name: str) -> None:
        """Save the result as a table, or the view as a figure."""
        path = Path(name).expanduser()
        panels = reports.views(self.result).get(self.view, [])
        is_drawn = any(not isinstance(panel, plots.Words) for panel in panels)
        look = reports.Look(self.view.lower() if is_drawn else None, log=self.log_axis)

        def save() -> None:
            reports.save(self.result, path, look)
            flags = ["--save", name]
            if path.suffix.lower() != ".csv":
                flags += (["--view", look.view] if look.view else []) + ["--log"] * look.log
            self.say(f"Saved, as by: {self.commands()[-1]} {shlex.join(flags)}")

        sources = [file for folder in self.folders for file in reports.folder_sources(folder)]
        reports.check_destination(path, sources)
        self.replacing(path, save)
