"""What the screens share: a line for messages, the help, and a budget of bytes for redrawing."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import Footer, Static

from .. import plots
from ..studies import command, glossary, reports
from ..support import InputError
from ..sweep import Folder
from .dialogs import USERS_ERRORS, Help, Question, gist, harmless
from .runs import repeated_order

if TYPE_CHECKING:
    from ..tui import Gengrad

BYTES_A_SECOND = 3000
REST_PER_WORK = 30  # seconds of rest for each one spent drawing
KEYS = {
    "arrows, j, k": "move or scroll; tab goes to the other panel",
    "enter": "set a study up, or open a run; in a run of the room, watch an agent play",
    "/": "filter the lists",
    "o, space": "mark a run; o on another run compares it with those marked",
    "p": "probe a run's agents on other stimuli",
    "1 to 9, h, l": "change the view",
    "g": "log or linear axis",
    "s, r": "stop a run, which keeps its finished jobs; resume it",
    "c": "change a run's settings, and start that as a new run",
    "e": "export the view as .svg, .png or .pdf, or the numbers as .csv",
    "esc, q": "go back; quit. Runs go on",
}
LEAVING = [  # first in the footer, so that a narrow screen keeps them
    Binding("question_mark", "help", "help", key_display="?"),
    Binding("q", "app.leave", "quit"),
]


class Page(Screen[None]):
    """A screen that looks for changes every second, and acts on runs."""

    app: "Gengrad"
    KEYS = KEYS

    def __init__(self) -> None:
        super().__init__()
        self.status = Static(id="status")
        self.status.display = False
        self.rest_until = 0.0

    def foot(self) -> ComposeResult:
        """Yield the message line and the keys."""
        yield self.status
        yield Footer(compact=True, show_command_palette=False)

    def redraw(self) -> int:
        """Show things as they now stand, and return about how many bytes that costs."""
        return 0

    def words_on_screen(self) -> str:
        """Return the text whose terms the help explains."""
        return ""

    def on_mount(self) -> None:
        """Look for changes every second."""
        self.set_interval(1, self.tick)

    def on_screen_resume(self) -> None:
        """Draw on coming to this page."""
        self.update()

    def on_resize(self) -> None:
        """Draw at the new size, once the layout has settled."""
        self.call_after_refresh(self.update)

    def tick(self) -> None:
        """Draw, unless the last drawing is still being paid for."""
        if self.is_active and time.monotonic() >= self.rest_until:
            self.update()

    def update(self) -> None:
        """Draw now, and then rest for as long as that took to compute and to send."""
        if not self.is_active:
            return
        start = time.monotonic()
        cost = 0
        with self.saying_errors():
            cost = self.redraw()
        rest = max(cost / BYTES_A_SECOND, min(REST_PER_WORK * (time.monotonic() - start), 3))
        self.rest_until = start + rest - 0.1  # so that a tick that comes a little early counts

    def say(self, message: str) -> None:
        """Show a message until the next key."""
        if message or self.status.display:
            self.status.update(harmless(message))
            self.status.display = bool(message)
            self.call_after_refresh(self.update)

    @contextlib.contextmanager
    def saying_errors(self) -> Iterator[None]:
        """Show what the user or the machine got wrong, and go on."""
        try:
            yield
        except USERS_ERRORS as error:
            self.status.update(harmless(f"Error: {gist(error)}"))
            self.status.display = True

    def on_key(self) -> None:
        """A message has been read by the time of the next key."""
        self.say("")

    def action_help(self) -> None:
        """Explain the terms on the screen, and the keys."""
        sections = [plots.table("Keys", list(self.KEYS.items()))]
        if meanings := glossary.explained(self.words_on_screen()):
            sections.insert(0, reports.terms(meanings)._replace(title="Words on this screen"))
        self.app.push_screen(Help(sections))

    def replacing(self, path: Path | None, action: Callable[[], None]) -> None:
        """Do what will write to a file: at once if it is new, and otherwise only after a yes."""

        def answer(word: str) -> None:
            if word.strip().lower() in ("y", "yes"):
                action()
            else:
                self.say(f"Kept {path} as it was.")

        if path is not None and path.exists():
            self.app.push_screen(Question(f"{path} exists. Replace it? Type y or n.", "", answer))
        else:
            action()

    def folder(self) -> Folder:
        """Return the run that the keys act on."""
        raise NotImplementedError

    def asking_for(self, folder: Folder) -> list[str]:
        """Return the words of the command that asks for a run."""
        words = command.words_for(folder.plan)
        if words is None:
            raise InputError("this run is of your own code: run its script again")
        return words + command.as_flags(folder.status().get("options", {}))

    def action_stop(self) -> None:
        """Stop the run."""
        with self.saying_errors():
            folder = self.folder()
            is_running = self.app.launcher.state(folder) == "running"
            folder.stop()
            self.say("Stopping." if is_running else "This run is not running.")

    def action_resume(self) -> None:
        """Resume the run."""
        with self.saying_errors():
            folder = self.folder()
            state = self.app.launcher.state(folder)
            if state in ("running", "starting", "finished"):
                self.say(f"This run is already {state}.")
                return
            order = repeated_order(folder, self.asking_for(folder))
            self.replacing(order.save, lambda: self.app.launcher.start(order))
            self.update()

    def action_change(self) -> None:
        """Open the run's settings, to start another."""
        with self.saying_errors():
            self.app.set_up(self.asking_for(self.folder()))

    def action_probe(self) -> None:
        """Set up a probe of the run's agents."""
        with self.saying_errors():
            folder = self.folder()
            if "sources" in folder.plan:
                self.app.set_up(self.asking_for(folder))
            else:
                self.app.set_up(["probe", str(folder.path)])
