"""A grid of styled characters to draw on. A wide character takes two of its cells."""

import itertools

from rich.cells import cell_len
from rich.text import Text

from .panels import Colour


def swatch(colour: Colour) -> str:
    """Return the style that fills a cell with a colour. With no colour it leaves a blank."""
    return "on #{:02x}{:02x}{:02x}".format(*colour)


class Canvas:
    """Rows of cells, from the top. Whatever falls outside is dropped."""

    def __init__(self, width: int, height: int) -> None:
        self.width = width
        self.cells = [[(" ", "")] * width for _ in range(height)]

    def put(self, row: int, column: int, character: str, style: str = "") -> None:
        """Set one cell."""
        if 0 <= row < len(self.cells) and 0 <= column < self.width:
            self.cells[row][column] = character, style

    def write(self, row: int, column: int, text: str, style: str = "") -> None:
        """Set a run of cells.

        >>> canvas = Canvas(5, 1)
        >>> canvas.write(0, 0, "\\u65e5x"); canvas.put(0, 4, "|")
        >>> canvas.lines()[0].cell_len
        5
        """
        for character in text:
            size = cell_len(character)
            if size == 0 and 0 < column <= self.width:  # an accent joins the letter before it
                self.put(row, column - 1, self.cells[row][column - 1][0] + character, style)
            elif column + size <= self.width:
                self.put(row, column, character, style)
                if size == 2:
                    self.put(row, column + 1, "", style)
            column += size

    def is_free(self, row: int, column: int, length: int) -> bool:
        """Say whether a text would fit here, with a blank to each side."""
        if not (0 <= row < len(self.cells) and 0 <= column <= self.width - length):
            return False
        around = self.cells[row][max(column - 1, 0) : column + length + 1]
        return all(character == " " for character, _ in around)

    def lines(self) -> list[Text]:
        """Return the rows, with each run of one style as one span."""
        lines = []
        for cells in self.cells:
            line = Text()
            while cells and cells[-1] == (" ", ""):
                cells = cells[:-1]
            for style, run in itertools.groupby(cells, key=lambda cell: cell[1]):
                line.append("".join(character for character, _ in run), style)
            lines.append(line)
        return lines
