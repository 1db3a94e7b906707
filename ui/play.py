"""Pick a cell of a room's matrix, and watch that agent play under that stimulus."""

import functools
import subprocess
import threading
import time

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal

from .. import plots
from ..studies import gradient_views, playback
from ..studies.playback import Episode, Scene
from ..support import Json
from ..sweep import Folder, program
from ..sweep.workers import Call, Worker
from .dialogs import USERS_ERRORS, gist
from .page import LEAVING, Page
from .room import draw_room
from .widgets import Lines

STEP_SECONDS = 0.3


class Play(Page):
    """The matrix with a cursor, beside the room."""

    KEYS = {
        "arrows, h, j, k, l": "pick a trained stimulus (down) and a tested one (across)",
        "enter": "play from another start",
        "n": "play the next seed's agent",
        "esc, q": "go back; quit",
    }
    BINDINGS = [
        *LEAVING,
        Binding("down,j", "move(1, 0)", "pick a cell", key_display="arrows"),
        Binding("up,k", "move(-1, 0)", show=False),
        Binding("left,h", "move(0, -1)", show=False),
        Binding("right,l", "move(0, 1)", show=False),
        Binding("enter,space", "again(1, 0)", "new start", key_display="enter"),
        Binding("n", "again(0, 1)", "next seed"),
        Binding("escape", "app.pop_screen", "back", key_display="esc"),
    ]

    def __init__(self, folder: Folder, result: Json) -> None:
        super().__init__()
        self.path = folder.path.resolve()
        self.result = result
        self.matrix = Lines(id="matrix")
        self.room = Lines(id="room")
        self.scene = Scene()
        self.episode: Episode | None = None
        self.step = 0
        self.player = Worker(subprocess.DEVNULL, ["torch"])
        self.asking = threading.Lock()

    def compose(self) -> ComposeResult:
        """Put the matrix beside the room."""
        with Horizontal():
            yield self.matrix
            yield self.room
        yield from self.foot()

    def on_mount(self) -> None:
        """Play the first cell."""
        self.set_interval(STEP_SECONDS, self.advance)
        self.fetch(self.scene)

    def on_unmount(self) -> None:
        """End the worker."""
        self.player.close()

    @work(thread=True)
    def fetch(self, scene: Scene) -> None:
        """Have an episode played, unless the cursor has moved on meanwhile."""
        with self.asking:
            if scene != self.scene:
                return
            play = functools.partial(playback.play, self.path, scene)
            try:
                answer = self.player.ask(Call(play, self.program, time.time(), known={}))
            except USERS_ERRORS as error:
                if self.is_attached:
                    self.app.call_from_thread(self.say, f"Error: {gist(error)}")
                return
        if scene == self.scene:
            self.step = -1
            self.episode = answer.value

    @functools.cached_property
    def program(self) -> program.Program:
        """What the worker is to see."""
        return program.capture()

    def advance(self) -> None:
        """Take the episode's next step."""
        if self.episode and self.step + 1 < len(self.episode.states):
            self.step += 1
            self.room.show(self.scene_lines())

    def redraw(self) -> int:
        """Draw both halves."""
        (grid,) = gradient_views.matrix(self.result)
        assert isinstance(grid, plots.Grid)
        grid = grid._replace(cursor=(self.scene.row, self.scene.column))
        if not self.matrix.size.area:
            return 0
        lines = plots.draw(grid, *self.matrix.size, self.app.ascii)
        return self.matrix.show(lines) + self.room.show(self.scene_lines())

    def scene_lines(self) -> list[Text]:
        """Return who plays, the room, and how the episode ends."""
        width, height = self.room.size
        result = self.result
        tested = result["stimuli"][self.scene.column]
        trained = result.get("mixture") or result["trained"][self.scene.row]
        who = f"Trained on {result['stimulus']} {plots.label(trained)}, shown {plots.label(tested)}"
        score = result["returns"][self.scene.seed][self.scene.row][self.scene.column]
        seed = f"Seed {result['seeds'][self.scene.seed]}: {score:.2f} over all starts"
        head = [*plots.draw(plots.Words(who, [seed]), width, 0), Text()]
        episode = self.episode
        swatches = gradient_views.swatches_of(result)
        if episode is None or swatches is None:
            return [*head, Text("Loading the agent...", "dim")]
        step = max(self.step, 0)
        ending = f"Step {step}"
        if step + 1 == len(episode.states) and episode.reward:
            ending = f"It reaches the goal at step {step}, for a return of {episode.reward:.2f}."
        elif step + 1 == len(episode.states):
            ending = "It goes on like this, and never reaches the goal."
        zoom = max(min(width // (2 * episode.size), (height - len(head) - 3) // episode.size), 1)
        room = draw_room(episode.size, episode.states[step], swatches(tested), zoom, self.app.ascii)
        return [*head, *room, Text(), *plots.wrap([ending], width)]

    def words_on_screen(self) -> str:
        """Return both halves' text."""
        return " ".join(line.plain for line in self.matrix.lines + self.room.lines)

    def action_move(self, down: int, across: int) -> None:
        """Pick another cell."""
        row = (self.scene.row + down) % len(self.result["trained"])
        column = (self.scene.column + across) % len(self.result["stimuli"])
        self.show(self.scene._replace(row=row, column=column))

    def action_again(self, starts: int, seeds: int) -> None:
        """Play from another start, or with another seed's agent."""
        seed = (self.scene.seed + seeds) % len(self.result["seeds"])
        self.show(self.scene._replace(start=self.scene.start + starts, seed=seed))

    def show(self, scene: Scene) -> None:
        """Play a scene."""
        self.scene = scene
        if self.episode:  # its first frame stands in until the new one comes
            self.episode = self.episode._replace(states=self.episode.states[:1] * 99)
            self.step = 0
        self.fetch(scene)
        self.update()
