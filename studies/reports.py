"""Results and runs in progress, as views, as text, and as files."""

import contextlib
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.text import Text

from .. import plots
from ..plots import Chart, Grid, Series, Views, Words
from ..support import InputError, Json, require
from ..support.errors import suggest
from ..sweep import Folder, Progress, replacing
from ..sweep.inputs import files_among
from . import comparisons, glossary
from .catalogue import KINDS
from .study import Study

SUFFIXES = ".csv", ".svg", ".png", ".pdf"
MOST_CURVES = 5
HEIGHT = 18  # lines, of a printed plot


class Look(NamedTuple):
    """What is shown of a result: one view, by default its first, or every one."""

    view: str | None = None
    everything: bool = False
    log: bool = False


USUAL = Look()


def parts(result: Json) -> list[Json]:
    """Return the results under `runs`, or else this one alone."""
    return list(result.get("runs", [result]))


def _study(result: Json) -> type[Study]:
    return KINDS.get(result["kind"], Study)


def views(result: Json, log: bool = False) -> Views:
    """Return a result's views. Runs that cannot be compared have their first charts overlaid."""
    if "runs" not in result:
        return _study(result).views(result, log)
    if found := comparisons.views(result):
        return found
    overlaid: dict[tuple[str, str], Chart] = {}
    apart: list[plots.Panel] = []
    figures: list[plots.Panel] = []
    for run in result["runs"]:
        own = views(run, log)
        figures += [panel._replace(title=run["name"]) for panel in own.get("Figures", [])]
        first = next(panel for view in own.values() for panel in view)
        if isinstance(first, Chart) and run["kind"] != "gradient":  # latent axes have no one unit
            chart = overlaid.setdefault((first.title, first.x_label), first._replace(series=[]))
            chart.series.extend(x._replace(label=f"{run['name']}: {x.label}") for x in first.series)
        elif not isinstance(first, Words):
            apart.append(first._replace(title=f"{run['name']}: {first.title}"))
    found = {"Runs": [*overlaid.values(), *apart], "Figures": figures}
    return {name: panels for name, panels in found.items() if panels}


def chosen(views: Views, look: Look) -> Views:
    """Return the views that were asked for."""
    if look.everything:
        return views
    names = {name.lower(): name for name in views}
    wanted = (look.view or next(iter(names))).lower()
    if wanted not in names:
        raise InputError(f"this result has no view {look.view}; {suggest(wanted, names)}")
    return {names[wanted]: views[names[wanted]]}


def headline(result: Json) -> list[str]:
    """Return the sentences that open a report."""
    runs = parts(result)
    read = list(dict.fromkeys(run["read"] for run in runs if run.get("read")))
    if "runs" not in result:
        return _study(result).headline(result) + read
    lines = [each["verdict"] for each in result.get("comparisons", [])]
    if not result.get("profiles") or "group" in runs[0]:
        lines += [f"{run['name']}: {' '.join(_study(run).headline(run))}" for run in runs]
    return lines + read


def notes(result: Json) -> list[str]:
    """Return the notes that close a report. One that all the runs have stands once."""
    runs = parts(result)
    lines = []
    for run in runs:
        for note in run["notes"]:
            is_general = all(note in other["notes"] for other in runs)
            if note not in run["verdict"]:
                lines.append(f"Note: {note}" if is_general else f"Note on {run['name']}: {note}")
    return list(dict.fromkeys(lines))


def finding(result: Json) -> str:
    """Return a run's result in a few words."""
    return _study(result).finding(result)


def terms(meanings: dict[str, str]) -> Words:
    """Return terms beside their meanings."""
    return plots.table("", list(meanings.items()))


def report(result: Json, width: int, ascii: bool = False, look: Look = USUAL) -> Text:
    """Return the finding, one view, what its terms mean, and the notes; or else everything."""
    found = views(result, look.log)
    shown = chosen(found, look)
    if look.view is None:
        shown |= {name: panels for name, panels in found.items() if name == "Figures"}
    opening = plots.wrap(headline(result), width, ascii)
    blocks = [opening, *(plots.arrange(panels, width, HEIGHT, ascii) for panels in shown.values())]
    meanings = glossary.explained(" ".join(line.plain for block in blocks for line in block))
    if not look.everything:
        meanings = {x: meanings[x] for x in glossary.IN_EVERY_REPORT if x in meanings}
    blocks.append(plots.draw(terms(meanings), width, HEIGHT, ascii))
    closing = notes(result)
    if others := [name.lower() for name in found if name not in shown]:
        closing.append(f"For more, add --all, or --view with: {', '.join(others)}.")
    blocks.append(plots.wrap(closing, width, ascii))
    return Text("\n\n").join(Text("\n").join(block) for block in blocks if block)


def pictures(result: Json, look: Look) -> list[plots.Drawn]:
    """Return what a figure holds: a view's main plot, or the sheet of all."""
    found = chosen(views(result, look.log), look)
    drawn = [panel for view in found.values() for panel in view if not isinstance(panel, Words)]
    if look.everything or not drawn:
        return drawn
    are_peers = all(isinstance(panel, Grid) and not panel.numbered for panel in drawn)
    return drawn if are_peers or "runs" in result else drawn[:1]


def status(now: Progress) -> str:
    """Return a run's state in a few words.

    >>> status(Progress("running", 0.4, 125.0, None, []))
    'running 40%, about 2 min left'
    """
    if now.state == "finished":
        return now.state
    words = f"{now.state} {math.floor(100 * now.done)}%"
    if now.waiting:
        return f"{words}, waiting for workers"
    left = now.seconds_left
    if left is None or now.done < 0.01:  # so far, only the start-up has been timed
        return words
    if left < 100:
        return f"{words}, about {left:.0f} s left"
    if left < 6000:
        return f"{words}, about {left / 60:.0f} min left"
    return f"{words}, about {left / 3600:.0f} h left"


def live(plan: Json, now: Progress) -> Views:
    """Return the views of a run's training, from what its jobs have posted."""
    rows = plan["rows"]
    first_seed = plan["settings"]["seed"]
    seeds = plan["settings"]["seeds"]
    done = np.zeros((len(rows), seeds))
    curves: dict[int, list[Series]] = {}
    pictures: dict[int, list[object]] = {}
    for cells, post in zip(plan["jobs"], now.jobs):
        for i, (row, seed) in enumerate(cells):
            done[row, seed] = post["done"]
            if post.get("steps"):
                curves.setdefault(row, []).append(Series("", post["steps"], post["curve"][i]))
            if post.get("picture"):
                pictures.setdefault(row, []).append(post["picture"][i])
    series = [_mean_so_far(rows[row], curves[row]) for row in _a_few(sorted(curves))]
    columns = range(first_seed, first_seed + seeds)
    found: Views = {
        "Training": [
            Grid(
                "% done",
                rows,
                columns,
                np.floor(100 * done),
                "agent",
                "seed",
                limits=(0, 100),
            )
        ]
    }
    if "source" in plan["settings"]:
        found = {"Progress": found["Training"]}
    else:
        found["Training"].append(Chart("Learning curves", "steps", series, y_label="score"))
    if now.state == "finished":
        return found
    latest = {row: plots.floats(pictures[row]) for row in sorted(pictures)}
    return found | KINDS.get(plan["kind"], Study).live_views(plan, latest)


def _a_few(rows: Sequence[int]) -> list[int]:
    places = np.linspace(0, len(rows) - 1, min(len(rows), MOST_CURVES))
    return [rows[round(place)] for place in places]


def _mean_so_far(name: str, curves: Sequence[Series]) -> Series:
    """Return the mean at each step of the seeds that have come that far."""
    steps = max((plots.floats(curve.x) for curve in curves), key=len)
    padded = np.full((len(curves), len(steps)), np.nan)
    for row, curve in zip(padded, curves):
        scores = plots.floats(curve.y)
        row[: len(scores)] = scores
    return Series(name, steps, plots.known_mean(padded))


def sources(results: Iterable[Json]) -> list[Path]:
    """List the files that results were made from."""
    found = []
    for result in results:
        if "file" in result:
            found.append(Path(result["file"]))
        if "folder" in result:
            with contextlib.suppress(InputError):
                found += folder_sources(Folder(result["folder"]))
    return found


def folder_sources(folder: Folder) -> list[Path]:
    """List the files that a run has read."""
    home = Path(folder.plan.get("directory", ""))
    files = files_among(folder.inputs())
    return [*files, *(home / file for file in files)]


def check_destination(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a file that cannot be saved, or that is one of the `inputs`."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot save {path}: the name must end in .csv, .svg, .png or .pdf")
    if path.suffix.lower() != ".csv":
        require("figures")
    if not path.parent.is_dir():
        raise InputError(f"cannot save {path}: there is no folder {path.parent}")
    if path.is_dir():
        raise InputError(f"cannot save {path}: it is a folder")
    if path.exists() and any(file.exists() and file.samefile(path) for file in inputs):
        raise InputError(f"cannot save {path}: the result is made from that file")


def save(result: Json, path: Path, look: Look = USUAL) -> None:
    """Write a result's numbers as a long table, or its charts and grids as one figure."""
    check_destination(path, sources(parts(result)))
    if path.suffix.lower() == ".csv":
        content = plots.as_csv(_records(result)).encode()
    else:
        content = plots.picture(pictures(result, look), path.suffix[1:].lower())
    with replacing(path) as file:
        file.write(content)


def _records(result: Json) -> list[plots.Record]:
    found = []
    for run in parts(result):
        origin = {key: run[key] for key in ("folder", "group") if key in run and "runs" in result}
        found += [origin | record for record in _study(run).records(run)]
    return found
