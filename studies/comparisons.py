"""Several runs side by side: their names, one floor, and each later one against the first."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .. import law
from ..law.comparison import like_for_like, obstacle
from ..law.profiles import profile
from ..plots import Chart, Series, Views, figure, floats, label, table
from ..support import InputError, Json
from ..sweep import Folder, plain
from .gradient_views import swatches_of

MOST_IN_A_NAME = 3
PAIRS = {"seeds": "seeds", "agents": "trained stimuli", "episodes": "episodes"}


def compared(results: Sequence[Json], names: Sequence[str] | None, floor: float | None) -> Json:
    """Return `runs`, refitted with one floor, and their `comparisons`."""
    if names is not None and not len(names) == len(set(names)) == len(results):
        raise InputError(f"give {len(results)} different names, one for each run")
    alike = [each for each in results if obstacle(results[0], each) is None]
    common = law.shared_floor(alike) if floor is None and alike else floor
    runs = []
    for result, name in zip(results, names or names_of(results)):
        shares_it = floor is not None or any(result is each for each in alike)
        if common is not None and shares_it and result.get("floor") != common:
            result = plain(law.refit(result, common))
            result["floor_source"] = "shared" if floor is None else "given"
        runs.append(result | {"name": str(name)})
    found = against_the_first(runs, common)
    for comparison, later in zip(found["comparisons"], results[1:]):
        if floor is None and not comparison["reason"] and _floors_disagree(results[0], later):
            floors = f"{results[0]['floor']:.3g} and {later['floor']:.3g}"
            comparison["verdict"] += f" Alone, their floors are {floors}: check the shared one."
    return {"runs": runs} | found


def _floors_disagree(first: Json, later: Json) -> bool:
    if first["floor"] is None or later["floor"] is None:
        return False
    height = np.nanmax(floats(first["returns"])) - min(first["floor"], later["floor"])
    return bool(abs(first["floor"] - later["floor"]) > 0.15 * height)


def against_the_first(runs: Sequence[Json], floor: float | None) -> Json:
    """Return the `comparisons` of named runs, and the `profiles` to plot them by."""
    first, *later = runs
    comparisons = []
    for run in later:
        found = law.compare(first, run, floor) | {"first": first["name"], "later": run["name"]}
        comparisons.append(found | {"verdict": in_words(found, [first["name"], run["name"]], run)})
    alike = [run for run in runs if obstacle(first, run) is None]
    versions = like_for_like(alike) if len(alike) > 1 else []
    as_change = any(len(each.trained) > 1 for each in versions)
    profiles = {
        run["name"]: profile(x, run["period"], as_change) for run, x in zip(alike, versions)
    }
    return plain({"comparisons": comparisons, "profiles": profiles})


def names_of(results: Sequence[Json]) -> list[str]:
    """Name runs by the settings that differ, or else by their folders."""
    settings = [_flat({"study": each.get("study"), **each.get("settings", {})}) for each in results]
    keys = dict.fromkeys(key for each in settings for key in each)
    differing = [key for key in keys if any(x.get(key) != settings[0].get(key) for x in settings)]
    asked = {key for each in results for key in _flat(_given(each))}
    telling = [key for key in differing if key in asked and key not in ("seed", "seeds")]
    if "study" in differing:
        telling = ["study"]
    elif "source" in differing and any(each.get("agent") == "own" for each in settings):
        telling = ["source"]
    chosen = (telling or [key for key in differing if key in asked] or differing)[:MOST_IN_A_NAME]
    names = [" ".join(_setting(key, each.get(key)) for key in chosen) for each in settings]
    if len(set(names)) == len(names):
        return names
    places = [each.get("folder") or each.get("file") or "run" for each in results]
    folders = [Path(place).name for place in places]
    if len(set(folders)) == len(folders):
        return folders
    return [f"{number}: {place}" for number, place in enumerate(places, 1)]


def _flat(settings: Json) -> Json:
    learner = settings.get("learner") or {}
    return {key: x for key, x in settings.items() if key != "learner"} | learner


def _given(result: Json) -> Json:
    """Return the settings that the user gave to a run, and to any run that it probed."""
    given: Json = {}
    for path in result.get("settings", {}).get("source"), result.get("folder"):
        with contextlib.suppress(InputError, OSError):
            given |= _flat(Folder(str(path)).plan["given"])
    return given


def _setting(key: str, value: object) -> str:
    if key in ("study", "source"):
        return Path(str(value).split(" /")[0]).name
    if value is None:
        return {"trained": "trained=each"}.get(key, f"no {key}")
    if isinstance(value, list) and key in ("values", "trained") and isinstance(value[0], list):
        return f"{key}={' x '.join(_setting('', axis)[1:] for axis in value)}"
    if isinstance(value, list) and len(value) > 4:
        return f"{key}={label(value[0])}..{label(value[-1])}({len(value)})"
    return f"{key}={','.join(map(label, value)) if isinstance(value, list) else label(value)}"


def in_words(comparison: Json, names: Sequence[str], later: Json) -> str:
    """Say whether the later run is wider than the first, by how much and how surely."""
    if comparison["reason"]:
        return f"{names[1]} cannot be compared with {names[0]}: {comparison['reason']}."
    sentences = []
    for width in comparison["widths"]:
        along = f"Along {width['parameter']}: " if len(comparison["widths"]) > 1 else ""
        sentences.append(f"{along}{_width_in_words(width, names, comparison)}.")
    if not sentences:
        sentences.append(f"{names[1]} and {names[0]} have no widths: the stimuli are no numbers.")
    if comparison["mean_difference"] is not None:
        gain = figure(comparison["mean_difference"], comparison["mean_difference_ci"], "+.3g")
        measure = later.get("readout") or "score"
        sentences.append(
            f"Over the tested stimuli, the mean {measure} of {names[1]} differs by {gain}."
        )
    if any(comparison["failed"]):
        counts = zip(comparison["failed"], comparison["agents"], names)
        listed = ", and ".join(f"{failed} of {agents} in {name}" for failed, agents, name in counts)
        sentences.append(f"Agents that failed to learn, and are left out: {listed}.")
    return " ".join(sentences + comparison["notes"])


def _width_in_words(width: Json, names: Sequence[str], comparison: Json) -> str:
    first, later = names
    difference = width["width_difference"]
    if difference is None:
        return _bounds_in_words(width, names, comparison["floor"])
    before, after = width["width"]
    share = f", or {difference / before:+.0%}" if before else ""
    side = f" towards {width['side']} values, where both fall" if "side" in width else ""
    sizes = f"{after:.3g} against {before:.3g}{side}, a difference of {difference:+.3g}{share}"
    if width["width_difference_ci"] is None:
        return f"{later} against {first} has a width of {sizes}; one seed cannot say how surely"
    low, high = width["width_difference_ci"]
    finding = "not clearly wider or narrower"
    if low > 0 or high < 0:
        finding = "wider" if low > 0 else "narrower"
    over = PAIRS.get(comparison["over"], "seeds and episodes")
    how = f"{'paired' if comparison['paired'] else 'unpaired'} {over}"
    if comparison["over"] != "seeds":
        how += ", which says nothing of other seeds"
    surely = f"95% interval {low:+.3g} to {high:+.3g}, over {how}"
    return f"{later} is {finding} than {first}: {sizes} ({surely})"


def _bounds_in_words(width: Json, names: Sequence[str], floor: float | None) -> str:
    start = f"The widths of {names[1]} and {names[0]} cannot be subtracted"
    if width["width_at_least"] is None:
        return f"{start}: {width['reason']}"
    if floor is None:
        return f"{start}: the floor is unknown, and --floor gives one"
    parts = []
    for name, known, bound in zip(names, width["width"], width["width_at_least"]):
        unknown = f"never falls half way, so its width is at least {bound:.3g}"
        parts.append(f"{name} {unknown if known is None else f'has a width of {known:.3g}'}")
    if None not in width["width"]:
        parts.append("they fall on opposite sides")
    return f"{start}: {'; '.join(reversed(parts))}"


def views(result: Json) -> Views:
    """Plot the runs on the stimulus's own axis, each in its band."""
    runs = result["runs"]
    profiles = {name: x for name, x in result.get("profiles", {}).items() if x is not None}
    if not profiles:
        return {}
    stimulus = next((run["stimulus"] for run in runs if "stimulus" in run), "stimulus")
    as_change = next(iter(profiles.values()))["as_change"]
    series = [Series(name, x["x"], x["score"], band=x["band"]) for name, x in profiles.items()]
    x_label = f"change of {stimulus} from training" if as_change else stimulus
    chart = Chart(runs[0]["measure"].capitalize(), x_label, series)
    if not as_change:
        chart = chart._replace(swatches=swatches_of(runs[0]))
    rows = [["Run", "Width (95% interval)", "Beta", "Failed"]]
    for run in runs:
        if run["name"] in profiles:
            width = figure(run["width"], run["width_ci"], ".3g")
            if run["width_at_least"] is not None:
                width = f"at least {run['width_at_least']:.3g}"
            beta = figure(run["beta"], run["beta_ci"])
            rows.append([run["name"], width, beta, str(len(run.get("failed", [])))])
    return {"Comparison": [chart], "Figures": [table("", rows)]}
