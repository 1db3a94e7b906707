"""What every study says, and the settings that many of them share."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, TypeVar

import numpy as np

from ..plots import Record, Views, Words, floats, table
from ..support import About, Array, Checked, Field, Given, InputError, Json, fields_of
from ..support.fields import refuse_unknown
from ..support.learners import Device
from ..sweep import Cell, Data, Job, Needs, Outputs, split

Seeds = Annotated[int, About("how many seeds", low=1, high=10_000)]
Episodes = Annotated[int, About("test episodes for each agent and stimulus", low=1, high=10_000)]
EpisodeLimit = Annotated[
    int | None, About("the most steps in an episode (1,000 for a task with no limit)", low=1)
]
Methods = Annotated[Sequence[str], About("the methods to compare, or all", distinct=True)]
ByMethod = Mapping[str, Array]  # a figure for each seed


@dataclass(frozen=True, kw_only=True)
class Study(Checked):
    """One question. The fields' defaults are the laptop preset."""

    name: ClassVar[str]
    question: ClassVar[str]
    about: ClassVar[str] = ""  # what is done, and how to read it, for a newcomer
    source: ClassVar[str] = ""  # of the protocol
    cost: ClassVar[str]  # of the laptop preset, on two cores
    kind: ClassVar[str]  # of its result
    paper: ClassVar[Given] = {}  # what the source's protocol changes
    libraries: ClassVar[tuple[str, ...]] = ()  # whose versions matter, beyond the usual ones

    preset: Annotated[
        Literal["laptop", "paper"], About("the cheapest protocol, or the source's")
    ] = "laptop"
    seeds: Seeds = 5
    seed: Annotated[int, About("the first seed", low=0, high=2**30)] = 0

    def check(self) -> None:
        """Refuse settings that make no sense together. This may try the task out."""

    def title(self) -> str:
        """Return the name of the run."""
        return self.name

    def described(self) -> dict[str, object]:
        """Return the settings as a result shows them, with all that follows from them."""
        return self.as_dict()

    def learner_keys(self) -> dict[str, Field]:
        """Return the keys that `learner` takes, each with this study's value as its default."""
        return {}

    def usual_steps(self) -> int | None:
        """Return the steps that it trains for, if there is one such number."""
        return None

    def particulars(self) -> Json:
        """Return anything further that the run's plan should hold."""
        return {}

    def rows(self) -> list[str]:
        """Name the conditions. There is a cell for each row and seed."""
        raise NotImplementedError

    def jobs(self) -> list[list[Cell]]:
        """Say which cells are trained together."""
        return split(range(len(self.rows())), self.seeds, most=1)

    def needs(self) -> Needs:
        """Say how much memory and disk the study takes."""
        return Needs()

    def can_pause(self) -> bool:
        """Say whether a job can go on from a checkpoint to the same numbers."""
        return True

    def work(self, job: Job) -> Outputs:
        """Train and test a job's cells. Outputs named weights* are saved but not summarised."""
        raise NotImplementedError

    def summarise(self, data: Data) -> Json:
        """Return the result, which has a `verdict` and `notes`."""
        raise NotImplementedError

    @staticmethod
    def headline(result: Json) -> list[str]:
        """Return the sentences that open a result's report."""
        return [result["verdict"]]

    @staticmethod
    def finding(result: Json) -> str:
        """Return a result in a few words, for a list of runs."""
        return str(result["verdict"])

    @staticmethod
    def views(result: Json, log: bool) -> Views:
        """Return a result's panels, by view."""
        return {}

    @staticmethod
    def live_views(plan: Json, pictures: dict[int, Array]) -> Views:
        """Return the views of a run in progress, from each row's latest pictures by seed."""
        return {}

    @staticmethod
    def records(result: Json) -> Iterator[Record]:
        """Yield a result's numbers as the rows of a long table."""
        yield from ()


@dataclass(frozen=True, kw_only=True)
class Trained(Study):
    """A study in which something learns."""

    steps: Annotated[int | None, About("training steps for each agent", low=1, high=10**9)] = None
    learner: Annotated[
        Mapping[str, object], About("changes to the learner's settings, such as double=True")
    ] = dataclasses.field(default_factory=dict)
    device: Device = "cpu"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.learner.keys() & {"steps", "device"}:
            raise InputError(f"{name} is a setting of the study, not of its learner: use --{name}")

    def learners(self) -> list[Checked]:
        """Return the settings of each method's learner."""
        raise NotImplementedError

    def usual_steps(self) -> int | None:
        """Return the learners' steps."""
        steps = {getattr(learner, "steps", None) for learner in self.learners()}
        return steps.pop() if len(steps) == 1 else None

    def learner_keys(self) -> dict[str, Field]:
        """A key on which the methods differ has no one default."""
        keys = {}
        for learner in self.learners():
            for name, field in fields_of(type(learner)).items():
                values = [getattr(each, name) for each in self.learners()]
                is_shared = values.count(values[0]) == len(values)
                keys[name] = field._replace(default=values[0] if is_shared else "by method")
        return {name: x for name, x in keys.items() if name not in ("steps", "device", "discover")}


SomeStudy = TypeVar("SomeStudy", bound=Study)


def configure(study: type[SomeStudy], given: Given, **code: object) -> SomeStudy:
    """Return a study with its defaults, then its preset's settings, then those given."""
    refuse_unknown(given, list(fields_of(study)), study.name)
    settings = {name: value for name, value in given.items() if value is not None}
    if settings.get("preset") == "paper":
        if not study.paper:
            raise InputError(f"{study.name} follows no paper's protocol, so it has no such preset")
        settings = {**study.paper, **settings}
    return study(**settings, **code)  # type: ignore[arg-type]


def chosen_methods(asked: Sequence[str], known: Sequence[str]) -> list[str]:
    """Return the methods asked for, where `all` stands for every one."""
    if list(asked) == ["all"]:
        return list(known)
    for method in asked:
        if method not in known:
            raise InputError(f"there is no method {method}: choose from {', '.join(known)}, or all")
    return list(asked)


def means_in_words(values: ByMethod, form: str) -> str:
    """Return each method's mean over seeds, for a verdict."""
    return ", ".join(f"{method} {np.mean(by_seed):{form}}" for method, by_seed in values.items())


def methods_table(result: Json, columns: Mapping[str, ByMethod], form: str) -> Words:
    """Return a table of methods (down) by columns, each cell a mean over seeds."""
    rows = [["", *columns]]
    for method in next(iter(columns.values())):
        rows.append([method, *(_spread(column[method], form) for column in columns.values())])
    seeds = result["settings"]["seeds"]
    return table(f"Mean (standard deviation) over {seeds} seeds" if seeds > 1 else "One seed", rows)


def _spread(by_seed: Array, form: str) -> str:
    x = floats(by_seed)
    if np.isnan(x).any():
        return "-"
    if len(x) == 1:
        return f"{x.mean():{form}}"
    return f"{x.mean():{form}} ({x.std(ddof=1):{form}})"


def methods_records(
    result: Json, columns: Mapping[str, ByMethod], column_name: str, value_name: str
) -> Iterator[Record]:
    """Yield the figures behind a `methods_table`."""
    for key, column in columns.items():
        for method, by_seed in column.items():
            for seed, value in enumerate(by_seed, result["settings"]["seed"]):
                yield {column_name: key, "method": method, "seed": seed, value_name: value}


def cut_notes(cut: float, episodes: int, limit: int) -> list[str]:
    """Return the note, if one is due, on test episodes that gengrad's limit ended."""
    if not cut:
        return []
    return [
        f"{cut:,.0f} of {episodes:,} test episodes were cut at the limit of {limit:,} steps, "
        "which --episode-limit sets."
    ]
