"""Results and runs in progress, as views, as text, and as files."""

import contextlib
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from rich.text import Text

from .. import plots
from ..plots import Chart, Grid, Series, Views, Words
from ..support import InputError, Json, require
from ..sweep import Folder, Progress, replacing
from ..sweep.inputs import files_among
from .catalogue import KINDS
from .study import Study

SUFFIXES = ".csv", ".svg", ".png", ".pdf"
MOST_CURVES = 5


def views(results: Sequence[Json], log: bool = False) -> Views:
    """Return a result's views. With several, overlay each one's first chart."""
    each = [KINDS.get(result["kind"], Study).views(result, log) for result in results]
    if len(results) == 1:
        return each[0]
    charts: dict[str, Chart] = {}
    figures: list[plots.Panel] = []
    for number, found in enumerate(each, 1):
        panels = (panel for view in found.values() for panel in view)
        if chart := next((panel for panel in panels if isinstance(panel, Chart)), None):
            overlay = charts.setdefault(chart.title, chart._replace(series=[]))
            for series in chart.series:
                overlay.series.append(series._replace(label=f"{number}: {series.label}", band=None))
        figures += [panel._replace(title=f"Run {number}") for panel in found.get("Figures", [])]
    return {"Overlay": list(charts.values()), "Figures": figures}


def headline(results: Sequence[Json]) -> list[str]:
    """Return the sentences that open a report."""
    if len(results) == 1:
        return [line for line in (results[0]["verdict"], results[0].get("read")) if line]
    lines = []
    for number, result in enumerate(results, 1):
        lines.append(f"{number}: {_name(result)}. {result['verdict']}")
    return lines + list(dict.fromkeys(result["read"] for result in results if "read" in result))


def _name(result: Json) -> str:
    return str(result.get("group") or result.get("folder") or result["study"])


def notes(results: Sequence[Json]) -> list[str]:
    """Return the notes that close a report."""
    lines = []
    for number, result in enumerate(results, 1):
        prefix = f"Note on {number}: " if len(results) > 1 else "Note: "
        lines += [prefix + note for note in result["notes"] if note not in result["verdict"]]
    return lines


def report(
    results: Sequence[Json],
    width: int,
    ascii: bool = False,
    everything: bool = False,
    log: bool = False,
) -> Text:
    """Return the verdict, the first view (or all of them), the figures and the notes."""
    blocks = [plots.wrap(headline(results), width, ascii)]
    for position, (name, panels) in enumerate(views(results, log).items()):
        if everything or position == 0 or name == "Figures":
            blocks.append(plots.arrange(panels, width, 16, ascii))
    blocks.append(plots.wrap(notes(results), width, ascii))
    return Text("\n\n").join(Text("\n").join(block) for block in blocks if block)


def status(now: Progress) -> str:
    """Return a run's state in a few words.

    >>> status(Progress("running", 0.4, 125.0, None, []))
    'running 40%, about 2 min left'
    """
    if now.state == "finished":
        return now.state
    words = f"{now.state} {math.floor(100 * now.done)}%"
    left = now.seconds_left
    if left is None:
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
            Grid("Percent done, by seed", rows, columns, np.floor(100 * done)),
            Chart("Learning curves", "steps", series),
        ]
    }
    if now.state == "finished":
        return found
    latest = {row: plots.floats(pictures[row]) for row in sorted(pictures)}
    return found | KINDS.get(plan["kind"], Study).live_views(rows, latest)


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


def save(results: Sequence[Json], path: Path, log: bool = False) -> None:
    """Write the results' numbers as a long table, or their charts and grids as one figure."""
    check_destination(path, sources(results))
    if path.suffix.lower() == ".csv":
        content = plots.as_csv(_records(results)).encode()
    else:
        panels = [panel for view in views(results, log).values() for panel in view]
        drawn = [panel for panel in panels if not isinstance(panel, Words)]
        content = plots.picture(drawn, path.suffix[1:].lower())
    with replacing(path) as file:
        file.write(content)


def _records(results: Sequence[Json]) -> list[plots.Record]:
    found = []
    for result in results:
        origin = {}
        if len(results) > 1:
            origin = {"folder" if "folder" in result else "group": _name(result)}
        found += [origin | record for record in KINDS.get(result["kind"], Study).records(result)]
    return found
