"""A screen of lines. To be light over SSH, only those that change are sent, within a budget."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.geometry import Region
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input

from .. import plots
from ..support import InputError
from ..sweep import RunError

BYTES_A_SECOND = 3000
BYTES_A_STYLE = 16
REST_PER_WORK = 60  # seconds of rest for each one spent drawing
MOVES = {"j": 1, "down": 1, "k": -1, "up": -1, "pagedown": 10, "pageup": -10}
USERS_ERRORS = InputError, RunError, OSError


class Lines(Widget):
    """Lines of text, of which only those that change are redrawn."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Text] = []

    def line_at(self, y: int) -> Text:
        """Return a line, which past the end is empty."""
        return self.lines[y] if y < len(self.lines) else Text()

    def show(self, lines: Sequence[Text]) -> int:
        """Take new lines, and return about how many bytes the change will cost."""
        old = self.lines
        self.lines = list(lines)
        cost = 0
        for y in range(max(len(old), len(lines))):
            line = self.line_at(y)
            if y >= len(old) or old[y] != line:
                self.refresh(Region(0, y, self.size.width, 1))
                cost += self.size.width + len(line.plain.encode()) + BYTES_A_STYLE * len(line.spans)
        return cost

    def render_line(self, y: int) -> Strip:
        """Give Textual one line."""
        segments = Text.assemble(self.line_at(y)).render(self.app.console)
        strip = Strip(segments).apply_style(self.rich_style)
        return strip.adjust_cell_length(self.size.width, self.rich_style)


class Page(Screen[None]):
    """A header, a body and one footer line, which gives way to a prompt when one is needed."""

    AUTO_FOCUS = ""
    hints = "esc back  q quit"

    def __init__(self, ascii: bool) -> None:
        super().__init__()
        self.ascii = ascii
        self.lines = Lines()
        self.prompt = Input(select_on_focus=False, compact=True)
        self.prompt.cursor_blink = False
        self.prompt.display = False
        self.answer: Callable[[str], None] | None = None  # takes what is typed at the prompt
        self.message = ""
        self.top = 0  # the first line of the body that is shown
        self.rest_until = 0.0

    # What a page of its own supplies

    def content(self, width: int, height: int) -> tuple[list[Text], list[Text]]:
        """Return the fixed lines at the top, and the lines that scroll."""
        raise NotImplementedError

    def press(self, key: str) -> None:
        """Act on a key that is no move."""
        raise NotImplementedError

    def move(self, step: int) -> None:
        """Scroll."""
        self.top += step

    # Drawing

    def compose(self) -> ComposeResult:
        """Put the prompt under the lines."""
        yield self.lines
        yield self.prompt

    def on_mount(self) -> None:
        """Look for changes every second."""
        self.set_interval(1, self.tick)

    def on_resize(self) -> None:
        """Draw at the new size."""
        self.redraw()

    def on_screen_resume(self) -> None:
        """Draw on coming back to this page."""
        self.redraw()

    def tick(self) -> None:
        """Draw, unless the last drawing is still being paid for."""
        if self.is_current and time.monotonic() >= self.rest_until:
            self.redraw()

    def redraw(self) -> None:
        """Show the header, as much of the body as fits, and the footer."""
        start = time.monotonic()
        width, height = self.app.size
        foot = self.words(self.message, "bold")[:3] or [self.line(self.hints, "dim")]
        height -= len(foot) + self.prompt.display
        try:
            head, body = self.content(width, height)
        except (InputError, OSError) as error:
            head = self.words(str(error), "bold")
            body = []

        room = max(height - len(head), 0)
        self.top = max(min(self.top, len(body) - room), 0)
        if len(body) > self.top + room and not self.message:
            foot = [self.line(f"j more  {self.hints}", "dim")]
        shown = body[self.top : self.top + room]
        padding = [Text()] * (room - len(shown))
        cost = self.lines.show((head + shown + padding)[:height] + foot)

        work = time.monotonic() - start
        rest = max(cost / BYTES_A_SECOND, REST_PER_WORK * work)
        self.rest_until = start + rest - 0.1  # so that a tick that comes a little early counts

    def line(self, text: str, style: str = "") -> Text:
        """Return text as one harmless line."""
        return Text(plots.safe(text, self.ascii), style)

    def words(self, text: str, style: str = "") -> list[Text]:
        """Return text as harmless lines that fit the screen."""
        lines = plots.wrap(text.splitlines(), self.app.size.width, self.ascii)
        return [Text(line.plain, style) for line in lines]

    # Keys and questions

    def on_key(self, event: events.Key) -> None:
        """Act on a key, unless it is being typed at the prompt."""
        if self.answer and event.key != "escape":
            return
        event.stop()
        key = event.character if event.is_printable and event.character else event.key
        self.message = ""
        try:
            if self.answer:
                self.close_prompt()
            elif key in MOVES:
                self.move(MOVES[key])
            else:
                self.press(key)
        except USERS_ERRORS as error:
            self.message = _gist(error)
        self.redraw()

    def ask(self, question: str, draft: str, answer: Callable[[str], None]) -> None:
        """Open the prompt, with a draft to edit."""
        self.message = question
        self.answer = answer
        self.prompt.display = True
        self.prompt.value = plots.safe(draft)
        self.prompt.cursor_position = len(draft)
        self.prompt.focus()

    def close_prompt(self) -> None:
        """Give the keys back to the page."""
        self.message = ""
        self.answer = None
        self.prompt.display = False
        self.set_focus(None)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        """Hand over what was typed. If it is refused, keep it there to be corrected."""
        answer = self.answer
        if answer is None:
            return
        self.close_prompt()
        try:
            answer(event.value)
        except USERS_ERRORS as error:
            self.ask(_gist(error), event.value, answer)
        self.redraw()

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


def _gist(error: Exception) -> str:
    """Return the last lines of an error, which for a traceback say the most."""
    return "\n".join(str(error).splitlines()[-2:])
