"""The Textual UI. It shows run folders, and starts and stops runs as separate processes.

    Home   the studies, beside what the chosen one asks; and the runs, with what they found
    Form   a study's or a probe's settings, and the command line that they equal
    Run    one run's views, live or finished, or several runs compared
    Play   a saved agent at play in the room

Each screen has a file under ui/. This one joins them: it says how they look, and which opens which.
The UI only reads run folders. A run is a process of its own, so it outlives the UI and the SSH
connection.
"""

from collections.abc import Sequence

from textual.app import App
from textual.binding import Binding
from textual.filter import LineFilter

from .studies import console
from .sweep import Folder
from .ui.form import Form
from .ui.home import Home
from .ui.run import Run
from .ui.runs import Launcher
from .ui.widgets import OnlyAscii

__all__ = ["Gengrad"]

# Only the terminal's own colours are used, since they suit its own background.
LOOK = """
Screen { overflow: hidden; }
* { scrollbar-size: 0 1; scrollbar-color: ansi_bright_black; scrollbar-background: ansi_default; }
Lines { height: 1fr; }
#status { height: auto; max-height: 3; text-style: bold; }
.error { display: none; color: ansi_red; text-style: bold; padding-left: 2; }

Menu, Menu:focus, #about, Rows, .dialog {
    border: round ansi_bright_black;
    border-title-color: ansi_default;
    border-title-style: bold;
    border-subtitle-color: ansi_default;
    padding: 0;
}
Menu:focus, Rows, .dialog { border: round ansi_cyan; }
Menu { max-height: 100%; text-wrap: nowrap; }
Menu > .option-list--option-disabled { color: ansi_cyan; text-style: bold; }
Menu > .option-list--option-highlighted {
    color: ansi_default;
    background: ansi_default;
    text-style: none;
}
Menu:focus > .option-list--option-highlighted {
    color: ansi_default;
    background: ansi_default;
    text-style: reverse;
}

#top { height: 3fr; max-height: 24; }
#studies { width: 25; height: 100%; }
#about { width: 1fr; height: 100%; padding: 0 1; }
#runs { height: 2fr; }
Home.-no-runs #runs { height: 3; }
Home.-narrow #about { display: none; }
Home.-narrow #studies { width: 1fr; }

Rows { height: 1fr; overflow-y: auto; }
Row, Row > Horizontal { height: auto; }
Row Label { width: 19; }
Row Field { width: 1fr; }
Row Choice { width: 14; }
Row Choice Static#label { width: 1fr; }
Row Field:focus, Row Choice:focus Static#label { text-style: underline; }
.heading { color: ansi_cyan; text-style: bold; }
#help { height: 2; padding: 0 1; }
#command {
    height: auto;
    max-height: 4;
    border-top: solid ansi_bright_black;
    border-title-color: ansi_default;
    padding: 0 1;
}

#matrix { width: 3fr; }
#room { width: 2fr; margin-left: 2; }

ModalScreen { align: center middle; }
.dialog {
    width: 100%;
    max-width: 100;
    height: auto;
    max-height: 100%;
    padding: 0 1;
    background: ansi_default;
}
"""


class Gengrad(App[Folder | None]):
    """The UI, opened on a folder or on a run to start. It exits with the run last on screen."""

    TITLE = "gengrad"
    CSS = LOOK
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [Binding("ctrl+c", "leave", priority=True, show=False)]
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (60, "-wide")]

    def __init__(self, first: Folder | console.Order | None = None, ascii: bool = False) -> None:
        self.ascii = ascii
        self.only_ascii = OnlyAscii()
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"
        self.animation_level = "none"
        self.launcher = Launcher()
        if isinstance(first, console.Order):
            self.launcher.start(first)
            first = first.folder
        self.first = first

    def get_line_filters(self) -> Sequence[LineFilter]:
        """In ASCII mode, let no widget draw anything else."""
        filters = super().get_line_filters()
        return [*filters, self.only_ascii] if self.ascii else filters

    def on_mount(self) -> None:
        """Open the home screen, and any run on top of it."""
        self.push_screen(Home())
        if self.first:
            self.open([self.first])

    def set_up(self, words: Sequence[str]) -> None:
        """Open the form, filled in from the words of a command."""
        self.push_screen(Form(words))

    def open(self, folders: list[Folder], instead: bool = False) -> None:
        """Show a run, or compare several: on top of this screen, or `instead` of it."""
        if instead:
            self.switch_screen(Run(folders))
        else:
            self.push_screen(Run(folders))

    def action_leave(self) -> None:
        """Quit. The runs go on."""
        runs = [screen for screen in self.screen_stack if isinstance(screen, Run)]
        folder = runs[-1].folder() if runs and len(runs[-1].folders) == 1 else None
        if folder:
            self.launcher.wait_for_start(folder)
        self.exit(folder)
