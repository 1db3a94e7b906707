"""What the home screen says of a run on disk."""

import time
from pathlib import Path
from typing import NamedTuple

from ..studies import STUDIES, command, reports
from ..studies.results import Result
from ..support import InputError, fields_of
from ..sweep import Folder, plain
from .runs import Launcher

AGES = {"d": 86_400, "h": 3600, "m": 60}


class Entry(NamedTuple):
    """A run, in words."""

    state: str
    changed: float = 0  # when
    differs: str = ""  # from the defaults
    finding: str = ""
    more: tuple[str, ...] = ()  # the opening of its report

    def age(self) -> str:
        """Return how long ago it last changed."""
        seconds = time.time() - self.changed
        units = (f"{seconds // size:.0f}{unit}" for unit, size in AGES.items() if seconds >= size)
        return next(units, "now") if self.changed else ""


def differences(folder: Folder) -> str:
    """Return the study, and the settings that are not its defaults."""
    plan = folder.plan
    study = STUDIES.get(plan["study"])
    defaults = plain({name: x.default for name, x in fields_of(study).items()}) if study else {}
    given = {name: x for name, x in plan["given"].items() if defaults.get(name) != x}
    words = command.as_flags(given, is_grid=isinstance(plan["settings"].get("vary"), list))
    sources = [Path(source).name for source in plan.get("sources", [])]
    return " ".join([plan["study"], *sources, *words])


def entry(path: Path, launcher: Launcher) -> Entry:
    """Read a run's folder."""
    try:
        folder = Folder(path)
        state = launcher.state(folder)
        found = Entry(state, path.stat().st_mtime, differences(folder))
        if state == "finished":
            result = Result.in_folder(folder)
            return found._replace(
                finding=reports.finding(result), more=(*reports.headline(result),)
            )
        now = folder.progress()._replace(state=state)
    except (InputError, OSError) as error:
        return Entry("unreadable", finding=str(error))
    if state in ("running", "starting"):
        return found._replace(changed=0, finding=reports.status(now))
    cause = (now.error or "").strip().splitlines()[-2:]
    return found._replace(finding=" ".join([f"{reports.status(now)}; r resumes it.", *cause]))
