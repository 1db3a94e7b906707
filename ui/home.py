"""The home screen: the studies beside a pane that explains one, and the runs beneath."""

import time
from pathlib import Path

from rich.cells import cell_len, set_cell_size
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from .. import plots, sweep
from ..studies import Study
from ..studies.catalogue import QUESTIONS
from ..studies.own import Own
from ..studies.visitors import Visitors
from ..sweep import Folder
from .dialogs import Question, harmless
from .listing import Entry, entry
from .page import LEAVING, Page

GROUPS: dict[str, list[type[Study]]] = {**QUESTIONS, "Your own": [Visitors, Own]}
STUDIES = {study.name: study for studies in GROUPS.values() for study in studies}
READING_SECONDS = 0.05  # of folders in one go, so that the first frame and the keys come soon
UNREAD = Entry("...")
NO_RUNS = "No runs yet. Choose a study above, and press enter."
STATE_STYLES = {"running": "cyan", "finished": "green", "failed": "red", "unreadable": "red"}


class Menu(OptionList):
    """A list whose ends lead on to the next."""

    BINDINGS = [
        Binding("j,down", "screen.move(1)", show=False),
        Binding("k,up", "screen.move(-1)", show=False),
        Binding("enter", "select", "open", key_display="enter"),
    ]

    name_shown = ""

    def places(self) -> list[int]:
        """List where the cursor can stand."""
        return [i for i, option in enumerate(self.options) if not option.disabled]

    def chosen(self) -> str | None:
        """Return the id of the option under the cursor."""
        return self.highlighted_option.id if self.highlighted_option else None

    def fill(self, options: list[Option]) -> int:
        """Show these options, with the cursor where it was. Return about what that costs."""
        if [each.id for each in options] != [each.id for each in self.options]:
            chosen = self.chosen()
            self.set_options(options)
            places = [i for i in self.places() if options[i].id == chosen] or self.places()
            self.highlighted = places[0] if places else None
            return self.size.area
        changed = [i for i, new in enumerate(options) if new.prompt != self.options[i].prompt]
        for i in changed:
            self.replace_option_prompt_at_index(i, options[i].prompt)
        return 2 * self.size.area if changed else 0


class Home(Page):
    """The studies, what one of them asks, and the runs."""

    BINDINGS = [
        *LEAVING,
        Binding("tab", "app.focus_next", "panel", key_display="tab"),
        Binding("slash", "filter", "filter", key_display="/"),
        Binding("o", "compare", "compare"),
        Binding("space", "mark", show=False),
        Binding("p", "probe", "probe"),
        Binding("c", "change", "change"),
        Binding("s", "stop", "stop"),
        Binding("r", "resume", "resume"),
        Binding("escape", "clear", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.studies = Menu(id="studies")
        self.runs = Menu(id="runs")
        self.about = Static(id="about")
        self.explained = Text()
        self.filter = ""
        self.marked: list[Path] = []
        self.entries: dict[Path, tuple[int, Entry]] = {}  # each with its folder's last change

    def compose(self) -> ComposeResult:
        """Lay the three panels out."""
        with Horizontal(id="top"):
            yield self.studies
            yield self.about
        yield self.runs
        yield from self.foot()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Offer the keys that make sense for the run under the cursor."""
        chosen = self.runs.chosen() if self.runs.has_focus else None
        state = self.entries[Path(chosen)][1].state if chosen else None
        offered = {
            "compare": state == "finished",
            "mark": state == "finished",
            "probe": state == "finished",
            "change": state is not None,
            "stop": state == "running",
            "resume": state in ("interrupted", "failed"),
        }
        return offered.get(action, True)

    # Drawing

    def redraw(self) -> int:
        """List what passes the filter."""
        self.read_runs()
        cost = self.studies.fill(self.study_options()) + self.runs.fill(self.run_options())
        shown = f" with {self.filter}" if self.filter else ""
        titles = {self.studies: f"Studies{shown}", self.runs: f"Runs{shown}"}
        for menu, title in titles.items():
            if menu.name_shown != title:
                menu.name_shown = title
                menu.border_title = harmless(title)
        self.set_class(not self.entries, "-no-runs")
        self.explain()
        return cost

    def read_runs(self) -> None:
        """Read the folders that may have changed. A finished one is read only once."""
        deadline = time.monotonic() + READING_SECONDS
        entries = {}
        for path in sweep.find_runs():
            version = path.stat().st_mtime_ns
            was, known = self.entries.get(path, (0, UNREAD))
            if (was != version or known.state != "finished") and time.monotonic() < deadline:
                was, known = version, entry(path, self.app.launcher)
            entries[path] = was, known
        self.entries = entries
        if any(known is UNREAD for _, known in entries.values()):
            self.set_timer(0.2, self.update)

    def passes(self, *texts: str) -> bool:
        """Say whether the filter lets something through."""
        return self.filter.lower() in " ".join(texts).lower()

    def study_options(self) -> list[Option]:
        """Return the studies under their questions."""
        options = []
        for question, studies in GROUPS.items():
            shown = [each for each in studies if self.passes(each.name, each.question)]
            if shown:
                options.append(Option(Text(question, "bold"), disabled=True))
            for study in shown:
                cursor = self.cursor(self.studies, study.name)
                options.append(Option(Text(f"{cursor} {study.name}"), study.name))
        return options

    def cursor(self, menu: Menu, name: str) -> str:
        """Return the sign that shows the chosen line without colour."""
        return ">" if menu.has_focus and menu.chosen() == name else " "

    def run_options(self) -> list[Option]:
        """Return two lines for each run: what it is, and what it found."""
        width = self.app.size.width - 3
        names = {path: plots.safe(path.name) for path in self.entries}
        name_width = min(max(map(cell_len, names.values()), default=0), width // 3)
        options = []
        for path, (_, run) in self.entries.items():
            if not self.passes(path.name, run.state, run.differs, run.finding):
                continue
            mark = "*" if path in self.marked else " "
            name = set_cell_size(self.fitted(names[path], name_width), name_width)
            line = Text(f"{self.cursor(self.runs, str(path))}{mark}")
            line.append(name, "bold").append(f" {run.state:11}", STATE_STYLES.get(run.state, ""))
            line.append(f"{run.age():>4}  ")
            line.append(self.fitted(run.differs, width - line.cell_len))
            line.append(f"\n    {self.fitted(run.finding, width - 4)}", "dim")
            options.append(Option(line, str(path)))
        return options or [Option("Nothing matches." if self.entries else NO_RUNS, disabled=True)]

    def fitted(self, text: str, width: int) -> str:
        """Return text that ends with a whole word."""
        return plots.shortened(plots.safe(text), width)

    def explain(self) -> None:
        """Fill the pane: with the chosen run's finding, or what the chosen study asks."""
        title, text = "", Text()
        if self.runs.has_focus and (chosen := self.runs.chosen()):
            run = self.entries[Path(chosen)][1]
            title = Path(chosen).name
            text = Text.assemble(harmless(run.differs, "bold"), "\n")
            text += harmless("\n".join(run.more) or run.finding)
        elif name := self.studies.chosen():
            title, text = name, _explanation(STUDIES[name])
        if text != self.explained:
            self.explained = text
            self.about.border_title = harmless(title)
            self.about.update(text)
            self.refresh_bindings()

    def words_on_screen(self) -> str:
        """Return the pane's text and the findings."""
        return " ".join([self.explained.plain, *(run.finding for _, run in self.entries.values())])

    def on_option_list_option_highlighted(self) -> None:
        """Follow the cursor."""
        self.update()

    def on_descendant_focus(self) -> None:
        """Follow the cursor into the other panel."""
        self.update()

    # Keys

    def action_move(self, step: int) -> None:
        """Move the cursor, from the last study on to the first run."""
        stops = [(menu, place) for menu in (self.studies, self.runs) for place in menu.places()]
        menu = self.runs if self.runs.has_focus else self.studies
        here = menu, menu.highlighted
        if stops:
            at = stops.index(here) + step if here in stops else 0
            menu, menu.highlighted = stops[min(max(at, 0), len(stops) - 1)]
            menu.focus()
            if menu.highlighted == menu.places()[0]:
                menu.scroll_home(animate=False)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        """Set a study up, or open a run."""
        name = str(event.option.id)
        with self.saying_errors():
            if event.option_list is self.runs:
                self.app.open([self.folder()])
            else:
                self.app.set_up(
                    {Visitors.name: ["probe"], Own.name: ["run"]}.get(name, ["run", name])
                )

    def folder(self) -> Folder:
        """Return the run under the cursor."""
        return Folder(str(self.runs.chosen()))

    def action_filter(self) -> None:
        """Ask what to show."""
        self.app.push_screen(
            Question("Show only what holds this text:", self.filter, self.show_only)
        )

    def show_only(self, text: str) -> None:
        """Filter both lists, and go to one in which something is left."""
        self.filter = text
        self.update()
        if not self.studies.places():
            self.runs.focus()

    def action_clear(self) -> None:
        """Drop the filter and the marks."""
        self.marked.clear()
        self.show_only("")

    def action_mark(self) -> None:
        """Mark a finished run, or take its mark away."""
        path = Path(str(self.runs.chosen()))
        if path in self.marked:
            self.marked.remove(path)
        else:
            self.marked.append(path)
            self.say("Marked with *. Move to another run, and press o to compare it with this.")
        self.update()

    def action_compare(self) -> None:
        """Compare the run under the cursor with those marked, or else mark it."""
        with self.saying_errors():
            paths = list(dict.fromkeys([*self.marked, self.folder().path]))
            if len(paths) == 1:
                self.action_mark()
                return
            self.marked.clear()
            self.app.open([Folder(path) for path in paths])


def _explanation(study: type[Study]) -> Text:
    text = Text.assemble((study.question, "bold"), "\n\n", study.about, "\n\n")
    text.append("Cost: ", "bold").append(f"about {study.cost} on two cores")
    if study.source:
        text.append("\nSource: ", "bold").append(study.source)
    return text
