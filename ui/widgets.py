"""What Textual lacks for a slow line and a plain terminal."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.segment import Segment
from rich.text import Text
from textual.color import Color
from textual.filter import LineFilter
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

BYTES_A_STYLE = 30
IN_ASCII = str.maketrans("─━│┃┌┐└┘╭╮╰╯▼▲…╸╺▏▕▊▎▔▁▂▃▄▅▆▇", "--||++++++++v^~--||          ")


class Lines(Widget):
    """Lines of text, of which only those that change are sent again."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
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


class OnlyAscii(LineFilter):
    """Replaces every other character on its way to the terminal, in whichever widget."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        """Keep each character's columns."""
        return [segment._replace(text=_in_ascii(segment.text)) for segment in segments]


def _in_ascii(text: str) -> str:
    if text.isascii():
        return text
    return "".join(c if c.isascii() else "?" * cell_len(c) for c in text.translate(IN_ASCII))
