"""The room, as text."""

from rich.text import Text

from ..plots.canvas import Canvas, swatch
from ..plots.panels import Colour
from ..simulators.rooms import RoomState

ARROWS = {False: "▶▼◀▲", True: ">v<^"}  # by whether the text must be ASCII
WALL = {False: "▒", True: "#"}


def draw_room(size: int, state: RoomState, colour: Colour, zoom: int, ascii: bool) -> list[Text]:
    """Return the room from above. A tile is `zoom` lines tall, and twice as many columns wide."""
    canvas = Canvas(2 * zoom * size, zoom * size)

    def tile(place: tuple[int, int], fill: str, sign: str, style: str) -> None:
        left, top = 2 * zoom * place[0], zoom * place[1]
        for line in range(zoom):
            canvas.write(top + line, left, fill * 2 * zoom, style)
        canvas.put(top + (zoom - 1) // 2, left + zoom - 1, sign, style)

    for x in range(size):
        for y in range(size):
            if {x, y} & {0, size - 1}:
                tile((x, y), WALL[ascii], WALL[ascii], "dim")
            else:
                tile((x, y), " ", ".", "dim")
    on_the_goal = f"bold #000000 {swatch(colour)}"
    tile(state.goals[0], " ", "G", on_the_goal)
    style = on_the_goal if state.agent in state.goals else "bold red"
    tile(state.agent, " ", ARROWS[ascii][state.facing], style)
    return canvas.lines()
