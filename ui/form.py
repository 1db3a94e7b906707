"""A study's settings as a form, which is made from their types."""

import shlex
from collections.abc import Sequence

from rich.text import Text
from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.widgets import Input, Label, Select, Static

from .. import plots
from ..studies import command, console
from ..support import InputError
from .dialogs import USERS_ERRORS, Field, gist, harmless
from .page import Page
from .settings import LEARNER, NEEDED, Settings

HEADINGS = {"learner": "The learner", "out": "How it is run"}


class Choice(Select[str], inherit_bindings=False):
    """A choice that the left and right keys step through, so that up and down can leave it."""

    BINDINGS = [
        Binding("space", "show_overlay", show=False),
        Binding("left,h", "step(-1)", show=False),
        Binding("right,l", "step(1)", show=False),
    ]

    def __init__(self, choices: Sequence[str], value: str) -> None:
        options = [(choice, choice) for choice in choices]
        super().__init__(options, value=value, allow_blank=False, compact=True)
        self.choices = choices

    def action_step(self, step: int) -> None:
        """Take the next choice, or the one before."""
        place = self.choices.index(str(self.value)) + step
        self.value = self.choices[place % len(self.choices)]


class Setting(Field):
    """A value to type. It leaves the question mark to the help."""

    BINDINGS = [Binding("enter", "submit", "start", key_display="enter")]

    def check_consume_key(self, key: str, character: str | None) -> bool:
        """Take every other printable key."""
        return character != "?" and super().check_consume_key(key, character)


class Rows(Vertical):
    """The rows, which scroll to follow the cursor."""


class Row(Vertical):
    """A setting's name, its value, and beneath them anything that is wrong with it."""

    def __init__(self, setting: str, settings: Settings, default: str) -> None:
        super().__init__()
        self.setting = setting
        self.default = default
        text = settings.texts.get(setting, "")
        choices = settings.choices(setting)
        self.editor = Choice(choices, text or default or choices[0]) if choices else Setting(text)
        self.label = Label()
        self.error = Static(classes="error")

    def compose(self) -> ComposeResult:
        """Put the name beside the value."""
        with Horizontal():
            yield self.label
            yield self.editor
        yield self.error

    def text(self) -> str:
        """Return what the user has set, which is nothing if it is the default choice."""
        value = str(self.editor.value)
        return "" if isinstance(self.editor, Choice) and value == self.default else value

    def show(self, default: str | None, is_chosen: bool) -> None:
        """Show the default where nothing is set. A row with none does not now apply."""
        self.display = default is not None
        if isinstance(self.editor, Choice) and not self.text() and default in self.editor.choices:
            self.editor.value = str(default)
        elif isinstance(self.editor, Field):
            self.editor.placeholder = default or ""
        self.default = default or self.default
        name = f"{'>' if is_chosen else ' '} {self.setting.removeprefix(LEARNER)}"
        label = Text(name + (" *" if self.text() else ""), "bold" if is_chosen else "")
        if label != self.label.content:
            self.label.update(label)

    def complain(self, message: str) -> None:
        """Show an error in place, or take it away."""
        self.error.update(harmless(f"^ {message}"))
        self.error.display = bool(message)


class Form(Page):
    """The rows, a line of help on the chosen one, and the command line that they equal."""

    BINDINGS = [
        Binding("enter", "start", "start", key_display="enter"),
        Binding("down", "move(1)", "move", key_display="up/down"),
        Binding("up", "move(-1)", show=False),
        Binding("pagedown", "move(8)", show=False),
        Binding("pageup", "move(-8)", show=False),
        Binding("escape", "app.pop_screen", "cancel", key_display="esc"),
        Binding("question_mark", "help", "help", key_display="?", priority=True),
    ]
    KEYS = {
        "up, down": "go to another setting",
        "left, right, space": "change a choice; list the choices",
        "enter": "start the run",
        "esc": "go back",
    }
    AUTO_FOCUS = "Field"

    def __init__(self, words: Sequence[str]) -> None:
        super().__init__()
        self.settings = Settings(words)
        defaults = self.settings.defaults()
        self.rows = {x: Row(x, self.settings, defaults.get(x, "")) for x in self.settings.fields}
        self.help = Static(id="help")
        self.line = Static(id="command")
        self.is_checking = False

    def compose(self) -> ComposeResult:
        """Lay the form out."""
        with Rows() as rows:
            rows.border_title = plots.shortened(self.settings.title(), self.app.size.width - 6)
            rows.border_subtitle = "empty is the default; * is changed"
            for name, row in self.rows.items():
                if name in HEADINGS:
                    yield Label(HEADINGS[name], classes="heading")
                yield row
        yield self.help
        self.line.border_title = "The same from a shell"
        yield self.line
        yield from self.foot()

    def chosen(self) -> Row | None:
        """Return the row under the cursor."""
        return next((row for row in self.rows.values() if row.has_focus_within), None)

    def follow(self) -> None:
        """Bring the defaults, the help and the command line up to date."""
        self.settings.texts = {name: row.text() for name, row in self.rows.items()}
        defaults = self.settings.defaults()
        chosen = self.chosen()
        for name, row in self.rows.items():
            row.show(defaults.get(name), row is chosen)
        if chosen:
            name = chosen.setting.removeprefix(LEARNER)
            self.help.update(
                Text.assemble((name, "bold"), ": ", self.settings.help(chosen.setting))
            )
        try:
            self.line.update(harmless(shlex.join(["gengrad", *self.settings.words()])))
        except InputError:  # its row says what is wrong
            self.line.update("")

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        """Follow the cursor."""
        self.follow()

    def on_input_changed(self, event: Input.Changed) -> None:
        """Check a row as it is typed."""
        self.follow()
        for name, row in self.rows.items():
            if row.editor is event.input:
                row.complain(self.settings.fault(name))

    def on_select_changed(self) -> None:
        """Follow a choice, which may change other rows' defaults."""
        self.follow()

    def words_on_screen(self) -> str:
        """Return the help of the rows."""
        return " ".join(
            f"{name} {self.settings.help(name)}"
            for name in self.rows
            if not name.startswith(LEARNER)
        )

    def action_move(self, step: int) -> None:
        """Go to another row."""
        shown = [row for row in self.rows.values() if row.display]
        chosen = self.chosen()
        place = shown.index(chosen) + step if chosen in shown else 0
        self.set_focus(shown[min(max(place, 0), len(shown) - 1)].editor)

    def on_input_submitted(self) -> None:
        """Enter starts the run from any row."""
        self.action_start()

    def action_start(self) -> None:
        """Check the rows, and then have the study checked as a whole."""
        self.follow()
        faults = {name: self.settings.fault(name) for name in self.settings.defaults()}
        for name in NEEDED.keys() & faults.keys():
            faults[name] = "" if self.settings.texts[name].strip() else f"name {NEEDED[name]}"
        for name, fault in faults.items():
            self.rows[name].complain(fault)
        if wrong := [name for name, fault in faults.items() if fault]:
            self.set_focus(self.rows[wrong[0]].editor)
        elif not self.is_checking:
            self.is_checking = True
            self.say("Checking the settings, and trying the task out...")
            self.check(self.settings.words())

    @work(thread=True)
    def check(self, words: list[str]) -> None:
        """Set the run up, which may take seconds, while the screen stays alive."""
        try:
            order = console.prepare(command.parse(words))
        except USERS_ERRORS as error:
            self.app.call_from_thread(self.refuse, gist(error))
        else:
            self.app.call_from_thread(self.replacing, order.save, lambda: self.begin(order))
        finally:
            self.is_checking = False

    def refuse(self, message: str) -> None:
        """Show an error at its row, if it has one."""
        name = self.settings.blamed(message)
        self.say("" if name else f"Error: {message}")
        if name:
            self.rows[name].complain(message)
            self.set_focus(self.rows[name].editor)
            self.call_after_refresh(self.rows[name].scroll_visible, animate=False)

    def begin(self, order: console.Order) -> None:
        """Start the run and show it, unless the form has been left meanwhile."""
        if self.app.screen is self:
            self.app.launcher.start(order)
            self.app.open([order.folder], instead=True)
