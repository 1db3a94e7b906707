"""A command line as the rows of a form, and back."""

import contextlib
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..studies import STUDIES, Study, command, configure, probing
from ..studies.own import Own
from ..studies.visitors import Visitors
from ..support import About, Field, InputError, fields_of
from ..support.fields import check, literal
from ..sweep import Folder, Options

FIRST = "source", "file", "env", "vary", "values", "trained", "seeds"
DECISIVE = "preset", "agent", "obs", "size", "steps"  # other rows' defaults follow these
LEARNER = "learner."  # before the name of one of its keys
GRID_HELP = "; for a grid, give two with a ; between"
NEEDED = {"source": "a saved model, a file or a run", "file": "a study file"}


def _text(name: str, help: str) -> Field:
    return Field(name, About(help), None, str, choices=(), depth=0, optional=True)


SOURCE = _text("source", "a saved model.zip, a FILE.py that defines policy, or a run's folder")
FILE = _text("file", "a Python file that defines make_env(stimulus)")
OUTPUT = {
    "out": _text("out", "the run's folder; by default a new one under ./runs"),
    "save": _text("save", "a .csv, .svg, .png or .pdf file to write at the end"),
}


class Settings:
    """The text of each row. An empty one leaves its setting at the default."""

    def __init__(self, words: Sequence[str]) -> None:
        self.command, *rest = words
        flags = [i for i, word in enumerate(rest) if word.startswith("--")]
        named = rest[: flags[0]] if flags else rest
        self.study = STUDIES.get(named[0]) if named and self.command == "run" else None
        self.texts: dict[str, str] = {}
        if self.study is None:
            self.texts["source" if self.command == "probe" else "file"] = shlex.join(named)
        self.fields = self.own_fields() | self.learner_fields({}) | OUTPUT | fields_of(Options)
        for start, end in zip(flags, [*flags[1:], len(rest)]):
            self.take(rest[start].removeprefix("--").replace("-", "_"), rest[start + 1 : end])

    def own_fields(self) -> dict[str, Field]:
        """Return the study's settings, those that are most often changed first."""
        if self.command == "probe":
            fields = {"source": SOURCE, **probing.SETTINGS}
        else:
            fields = fields_of(self.study) if self.study else {"file": FILE, **fields_of(Own)}
        order = [name for name in FIRST if name in fields]
        order += [name for name in fields if name not in (*order, "learner")]
        return {name: fields[name] for name in [*order, "learner"] if name in fields}

    def learner_fields(self, given: Mapping[str, object]) -> dict[str, Field]:
        """Return the learner's keys, under some settings of the study."""
        keys = configure(self.study, given).learner_keys() if self.study else {}
        return {LEARNER + name: field for name, field in keys.items()}

    def take(self, name: str, words: Sequence[str]) -> None:
        """Put one flag's words in their row."""
        if name == "learner":
            pairs = [word.partition("=") for word in words]
            self.texts |= {LEARNER + key: x for key, _, x in pairs if LEARNER + key in self.fields}
            words = [
                word for word, pair in zip(words, pairs) if LEARNER + pair[0] not in self.fields
            ]
        if name != "learner" and not words:
            self.texts[name.removeprefix("no_")] = str(not name.startswith("no_"))
        else:
            self.texts[name] = " ; ".join(filter(None, [self.texts.get(name), shlex.join(words)]))

    def title(self) -> str:
        """Return the question that is being set up."""
        study: type[Study] = self.study or (Visitors if self.command == "probe" else Own)
        return study.question

    def help(self, name: str) -> str:
        """Return a row's line of help."""
        field = self.fields[name]
        words = field.about.help
        if name in ("vary", "values") and "vary" in self.fields:
            words += GRID_HELP
        if choices := self.choices(name):
            words += f". Left and right choose: {', '.join(choices)}"
        elif field.depth and not name.startswith(LEARNER):
            words += ". Put spaces between them"
        return words

    def choices(self, name: str) -> Sequence[str]:
        """List what a row may hold, if it is a choice."""
        field = self.fields[name]
        if field.kind is bool:
            return "False", "True"
        return () if field.depth or field.optional else field.choices

    def defaults(self) -> dict[str, str]:
        """Return what each row that now applies stands for while it is empty."""
        found = {name: command.as_typed(field.default) for name, field in self.fields.items()}
        found |= {name: f"needed: {words}" for name, words in NEEDED.items() if name in found}
        if self.study is None:
            return self.defaults_of_a_probe(found) if self.command == "probe" else found
        given = {name: literal(self.texts[name]) for name in DECISIVE if self.texts.get(name)}
        with contextlib.suppress(InputError):
            study = configure(self.study, given)
            keys = self.learner_fields(given)
            found = {name: text for name, text in found.items() if not name.startswith(LEARNER)}
            found |= {x: command.as_typed(y) for x, y in study.as_dict().items() if x not in given}
            found |= {
                x: command.as_key_value(y.default) for x, y in keys.items() if x in self.fields
            }
            if "steps" in found and not self.texts.get("steps"):
                found["steps"] = command.as_typed(study.usual_steps())
        return found | {"learner": ""} if "learner" in found else found

    def defaults_of_a_probe(self, usual: dict[str, str]) -> dict[str, str]:
        """A run has settled most things, and its own settings stand for the rest."""
        try:
            settled = Folder(self.texts["source"].strip("'\" ") or "?").plan["settings"]
        except (InputError, OSError):
            return usual
        unused = {*probing.OF_AGENTS, *(probing.SETTINGS.keys() - settled.keys() - {"readout"})}
        found = {name: text for name, text in usual.items() if name not in unused}
        return found | {
            x: command.as_typed(settled[x]) for x in found.keys() & settled.keys() - {"source"}
        }

    def flags(self, name: str) -> list[str]:
        """Return the words that one row stands for."""
        text = self.texts.get(name, "").strip()
        if not text:
            return []
        if name.startswith(LEARNER):
            return ["--learner", f"{name.removeprefix(LEARNER)}={text}"]
        if self.fields[name].kind is bool:
            return [command.flag(name if text == "True" else f"no_{name}")]
        words = []
        is_list = self.fields[name].depth > 0
        is_several = is_list or name == "learner" or (name == "source" and not Path(text).exists())
        for part in text.split(";") if name in command.BY_PARAMETER else [text]:
            words += [] if name in NEEDED else [command.flag(name)]
            is_quoted = part.strip().startswith(("'", '"'))
            words += _split(part, is_list) if is_several or is_quoted else [part.strip()]
        return words

    def words(self) -> list[str]:
        """Return the command line, after `gengrad`."""
        applying = self.defaults()
        words = [self.command, *([self.study.name] if self.study else [])]
        for name in self.fields:
            flags = self.flags(name) if name in applying else []
            is_further_key = name.startswith(LEARNER) and "--learner" in words
            words += flags[1:] if is_further_key else flags
        return words

    def fault(self, name: str) -> str:
        """Return what is wrong with one row by itself, if anything is."""
        field = self.fields[name]
        try:
            flags = self.flags(name)
            if not flags or name in (*NEEDED, *OUTPUT):
                return ""
            args = command.parse(["probe" if self.command == "probe" else "run", "-", *flags])
            given = vars(args)
            if ";" not in self.texts[name]:
                given |= command.settings_in(args)
            if name.startswith(LEARNER):
                check(field, given["learner"][field.name])
            elif ";" not in self.texts[name] and name != "learner":
                check(field, given[name])
        except InputError as error:
            return str(error).partition(" (see ")[0]
        return ""

    def blamed(self, message: str) -> str | None:
        """Return the row that an error is most likely about."""
        words = [word.strip("-,:;.'") for word in message.split()]
        quoted = re.findall(r"'([^']+)'", message)
        names = {name.removeprefix(LEARNER): name for name in self.defaults()}
        named = [names[word] for word in words if word in names]
        typed = [name for name in named if self.texts.get(name)]
        holding = [x for x in names.values() if set(self.texts.get(x, "").split()) & set(words)]
        cited = [name for name in holding if set(self.texts[name].split()) & set(quoted)]
        return next(iter(cited or typed or holding or named), None)


def _split(text: str, is_list: bool) -> list[str]:
    """Split as a shell would. People also put commas between numbers."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = lexer.escape = ""
    if is_list and not set("[(") & set(text):
        lexer.whitespace += "," if ", " in text or text.count(",") > 1 else ""
    try:
        return list(lexer)
    except ValueError as error:
        raise InputError(str(error).lower()) from None
