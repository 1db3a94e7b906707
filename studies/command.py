"""The command line's words, made from the studies' typed settings."""

import argparse
import re
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from ..law.kinds import KINDS
from ..plots import shortened
from ..simulators.policies import is_pair
from ..support import About, Field, Given, InputError, Json, fields_of
from ..support.fields import literal
from ..sweep import Options
from . import probing
from .catalogue import STUDIES
from .gradient import Gradient
from .study import Study

COMMANDS = {
    "list": "the studies, and the runs under ./runs",
    "run": "run a study, or resume it",
    "probe": "test a run's saved agents, or your own, on any stimuli",
    "watch": "show a live or past run (the latest by default)",
    "report": "print a finished run, or compare later ones with the first",
    "fit": "test the law on a matrix in a file",
}
# Every setting that some study takes. Those of one name differ only in their limits and help.
SETTINGS = {
    name: field for study in reversed(STUDIES.values()) for name, field in fields_of(study).items()
}
BY_PARAMETER = "vary", "values", "trained"  # a grid gives each of these twice


class _Once(argparse.Action):
    """Store a flag's value. A second, different one is refused, since one would be ignored."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        found: argparse.Namespace,
        value: object,
        flag: str | None = None,
    ) -> None:
        if self.nargs == 0:
            value = not str(flag).startswith("--no-")
        given = vars(found).setdefault("flags_given", set())
        if self.dest in given and getattr(found, self.dest) != value:
            parser.error(f"{flag} is given twice")
        given.add(self.dest)
        setattr(found, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: str) -> None:
        super().__init__(**options)  # type: ignore[arg-type]
        self.register("action", None, _Once)
        self._negative_number_matcher = re.compile(r"-\.?\d|-inf$")  # such as -1e-3

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def flag(name: str) -> str:
    """Return a setting's flag."""
    return f"--{name.replace('_', '-')}"


def _add_settings(parser: argparse.ArgumentParser, fields: Iterable[Field]) -> None:
    for field in fields:
        shared: Json = {"help": field.about.help, "default": argparse.SUPPRESS, "dest": field.name}
        name = flag(field.name)
        if field.kind is bool:
            parser.add_argument(name, f"--no-{name[2:]}", nargs=0, **shared)
        elif field.kind is Mapping:
            parser.add_argument(name, nargs="+", action="extend", metavar="KEY=VALUE", **shared)
        else:
            if field.depth:
                shared["nargs"] = "+"
            if field.name in BY_PARAMETER:
                shared["action"] = "append"
            metavar = "|".join(field.choices) or None
            kind = str if field.kind is str or field.name == "vary" else literal
            parser.add_argument(name, type=kind, metavar=metavar, **shared)


def _add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--save", type=Path, metavar="FILE", help="write .csv, .svg, .png or .pdf")
    parser.add_argument("--view", metavar="NAME", help="show or save this view, such as matrix")
    parser.add_argument("--all", action="store_true", help="print or save every view")
    parser.add_argument("--log", action="store_true", help="plot g on a log axis")
    parser.add_argument("--plain", action="store_true", help="print text, with no UI or colour")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _add_questions(parser: argparse.ArgumentParser) -> None:
    pair = "TRAINED", "TESTED"
    parser.add_argument(
        "--predict", type=float, nargs=2, metavar=pair, help="predict g between two"
    )
    parser.add_argument("--share", type=float, help="find the largest change that keeps this share")


def _add_fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--kind", choices=list(KINDS), help="what the numbers are")
    parts = {"train": "trained stimulus", "test": "tested stimulus", "score": "scores"}
    for name, part in parts.items():
        parser.add_argument(flag(name), metavar="COLUMN", help=f"a long table's {part}")
    parser.add_argument("--by", nargs="+", metavar="COLUMN", help="fit each of its values apart")
    parser.add_argument("--dims", type=int, metavar="K", help="dimensions of the map")
    parser.add_argument("--p", type=float, help="2 for Euclidean distance, 1 for city-block")
    for name in "floor", "period":
        parser.add_argument(flag(name), type=float, help=fields_of(Gradient)[name].about.help)


def as_typed(value: object) -> str:
    """Return a setting's value as a user would type it after its flag.

    >>> as_typed((0, 0.5, "a")), as_typed(None)
    ('0 0.5 a', '')
    """
    if value is None or value == (None,):
        return ""
    return " ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def as_key_value(value: object) -> str:
    """Return a learner's setting as a user would type it after its key."""
    if isinstance(value, tuple):
        return f"[{','.join(map(as_key_value, value))}]"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _with_defaults(fields: Mapping[str, Field]) -> dict[str, Field]:
    found = {}
    for name, field in fields.items():
        default = shortened(as_typed(field.default), 40, ascii=True)
        words = f"{field.about.help} ({default})" if default else field.about.help
        found[name] = field._replace(about=About(words.replace("%", "%%")))
    return found


def _learners_help(study: type[Study]) -> str | None:
    lines = []
    for name, field in study().learner_keys().items():
        key = f"  {name}={as_key_value(field.default)} ".ljust(24)
        lines.append(textwrap.fill(key + field.about.help, 79, subsequent_indent=" " * 24))
    if not lines:
        return None
    if issubclass(study, Gradient):
        lines.append("With --agent ppo, the keys are those of Stable-Baselines3's PPO.")
    return "\n".join(["the keys of --learner, with this study's values:", *lines])


def parse(words: Sequence[str]) -> argparse.Namespace:
    """Read a command line. Help on one study shows that study's own settings."""
    package = sys.modules["gengrad"]
    parser = _Parser(prog="gengrad", description=str(package.__doc__).partition("\n")[0])
    parser.add_argument("--version", action="version", version=package.__version__)
    parser.add_argument("--ascii", action="store_true", help="draw with ASCII alone")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    sub = {
        name: commands.add_parser(name, help=about, description=about)
        for name, about in COMMANDS.items()
    }
    settings = SETTINGS
    named = [STUDIES[word] for word in words if word in STUDIES]
    if named and {"-h", "--help"} & set(words):
        settings = fields_of(named[0])
        settings = _with_defaults(settings)
        sub["run"].description = textwrap.fill(f"{named[0].question} {named[0].about}", 79)
        sub["run"].epilog = _learners_help(named[0])
        sub["run"].formatter_class = argparse.RawDescriptionHelpFormatter
    sub["run"].add_argument("study", metavar=named[0].name if named else "STUDY|FILE.py")
    _add_settings(sub["run"], settings.values())
    sub["probe"].add_argument("sources", nargs="+", metavar="RUN|MODEL.zip|FILE.py")
    _add_settings(sub["probe"], probing.SETTINGS.values())
    for name in "run", "probe":
        sub[name].add_argument("--out", metavar="DIR", help="the folder (by default under ./runs)")
        _add_settings(sub[name], fields_of(Options).values())
    sub["watch"].add_argument("folder", nargs="?", metavar="DIR")
    sub["report"].add_argument("folders", nargs="+", metavar="DIR")
    sub["report"].add_argument("--names", nargs="+", metavar="NAME", help="one for each run")
    sub["report"].add_argument("--floor", type=float, help=SETTINGS["floor"].about.help)
    _add_fit(sub["fit"])
    for name in "probe", "report", "fit":
        _add_questions(sub[name])
    for name in "run", "probe", "report", "fit":
        _add_output(sub[name])
    for command in sub.values():
        command.add_argument(
            "--ascii", action="store_true", default=argparse.SUPPRESS, help="draw with ASCII alone"
        )
    return parser.parse_args(words)


def settings_in(args: argparse.Namespace) -> Given:
    """Return the study's settings that a command gives."""
    settings = {name: value for name, value in vars(args).items() if name in SETTINGS}
    if "learner" in settings:
        settings["learner"] = _pairs(settings["learner"])
    parameters = len(settings.get("vary", ()))
    may_be_a_grid = parameters > 1 or (args.command == "probe" and not parameters)
    for name in settings.keys() & BY_PARAMETER:
        first, *others = settings[name]
        if others and not may_be_a_grid and any(other != first for other in others):
            raise InputError(f"{flag(name)} is given twice, which needs a grid: two of --vary")
        if name == "values" and parameters > 1 and len(settings[name]) != parameters:
            raise InputError("each --vary needs its own --values")
        if not (others and may_be_a_grid):
            settings[name] = first
    return settings


def sources_in(args: argparse.Namespace) -> list[object]:
    """Return what a probe names. A saved VecNormalize goes with the model before it."""
    found: list[object] = []
    for word in args.sources:
        pair = found[-1] if found else None, word
        if isinstance(pair[0], str) and is_pair(pair):
            found[-1] = pair
        else:
            found.append(word)
    return found


def _pairs(words: Sequence[str]) -> Given:
    found: dict[str, object] = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals:
            raise InputError(f"--learner takes KEY=VALUE, not {word!r}")
        if found.setdefault(key, literal(text)) != literal(text):
            raise InputError(f"the learner's {key} is given twice")
    return found


def options_in(args: argparse.Namespace) -> Options:
    """Return how a command wants its run carried out."""
    return Options(**{name: x for name, x in vars(args).items() if name in fields_of(Options)})


def as_flags(settings: Given, is_grid: bool = False) -> list[str]:
    """Return the words that give these settings.

    >>> as_flags({"values": [0, "1"], "force": False, "learner": {"double": True}})
    ['--values', '0', "'1'", '--no-force', '--learner', 'double=True']
    """
    words = []
    for name, value in settings.items():
        field = SETTINGS.get(name) or fields_of(Options).get(name)
        if field is None or value is None or value == {}:
            continue
        if field.kind is bool:
            words.append(flag(name if value else f"no-{name}"))
        elif isinstance(value, dict):
            words += [flag(name), *(f"{key}={item!r}" for key, item in value.items())]
        elif is_grid and name in BY_PARAMETER and isinstance(value, list):
            for axis in value:
                words += as_flags({name: axis})
        else:
            items = value if field.depth and isinstance(value, list) else [value]
            words += [flag(name), *(_as_word(field, item) for item in items)]
    return words


def _as_word(field: Field, item: object) -> str:
    if isinstance(item, str) and (field.kind is str or literal(item) == item):
        return item
    return repr(item)


def words_for(plan: Json) -> list[str] | None:
    """Return the words after `gengrad` that ask for a folder's run, if a command can."""
    flags = as_flags(plan["given"], is_grid=isinstance(plan["settings"].get("vary"), list))
    if "sources" in plan:
        return ["probe", *plan["sources"], *flags]
    study = plan.get("file") or plan["study"]
    if plan.get("from_python") or not (plan.get("file") or study in STUDIES):
        return None
    return ["run", study, *flags]
