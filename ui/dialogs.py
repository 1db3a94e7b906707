"""A question or some help, on top of a screen."""

from collections.abc import Callable, Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from .. import plots
from ..support import InputError
from ..sweep import RunError

USERS_ERRORS = InputError, RunError, OSError


def harmless(words: str, style: str = "") -> Text:
    """Return anyone's text as text, and never as markup or escapes."""
    return Text("\n".join(map(plots.safe, words.splitlines())), style)


def gist(error: Exception) -> str:
    """Return an error in brief: of a traceback, the last place and the cause."""
    lines = str(error).splitlines()
    places = [line.strip() for line in lines if line.startswith('  File "')]
    return f"{lines[-1]} ({places[-1]})" if places else " ".join(lines[-2:])


class Field(Input):
    """One line to type in. Its cursor is still, since blinking would be traffic."""

    def __init__(self, value: str = "") -> None:
        super().__init__(plots.safe(value), select_on_focus=False, compact=True)
        self.cursor_blink = False


class Question(ModalScreen[None]):
    """Asks for one line. If the answer is refused, it stays there to be corrected."""

    BINDINGS = [Binding("escape", "dismiss")]

    def __init__(self, question: str, draft: str, answer: Callable[[str], object]) -> None:
        super().__init__()
        self.question = question
        self.draft = draft
        self.answer = answer

    def compose(self) -> ComposeResult:
        """Put the question over the line."""
        with Vertical(classes="dialog") as box:
            box.border_subtitle = "enter accepts, esc cancels"
            yield Static(harmless(self.question))
            yield Field(self.draft)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        """Hand over what was typed. The answer may open a screen, so this one closes first."""
        self.dismiss()
        try:
            self.answer(event.value)
        except USERS_ERRORS as error:
            question = f"{self.question.splitlines()[0]}\nError: {gist(error)}"
            self.app.push_screen(Question(question, event.value, self.answer))


class Help(ModalScreen[None]):
    """Words to read and scroll through."""

    BINDINGS = [
        Binding("escape,question_mark,enter", "dismiss"),
        Binding("q", "app.leave"),
        Binding("j", "scroll(1)"),
        Binding("k", "scroll(-1)"),
    ]

    def __init__(self, sections: Sequence[plots.Words]) -> None:
        super().__init__()
        self.sections = sections

    def compose(self) -> ComposeResult:
        """Show the sections, one under another."""
        width = min(self.app.size.width, 100) - 6
        with VerticalScroll(classes="dialog") as box:
            box.border_subtitle = "j and k scroll, esc closes"
            yield Static(Text("\n").join(plots.arrange(self.sections, width, 0)))

    def action_scroll(self, step: int) -> None:
        """Move by a few lines."""
        self.query_one(VerticalScroll).scroll_relative(y=3 * step, animate=False)
