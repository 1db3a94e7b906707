"""What each kind of result shows and saves."""

import csv
import importlib.util
import io
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich.text import Text

from ..sweep import Array, Progress, replacing
from .figures import _picture
from .panels import (
    Chart,
    Grid,
    Panel,
    Result,
    Series,
    Views,
    Words,
    _array,
    _curve,
    _figure,
    _label,
    _mean,
    _table,
    safe,
)
from .text import arrange, wrap


def _fitted(title: str, x_label: str, g: Array, fit: Result, log: bool, rivals: bool) -> Chart:
    pairs = np.triu_indices(len(g), 1)
    series = [Series("pairs", _array(fit["distance"])[pairs], g[pairs], "dots")]
    if fit["beta"] is not None:
        curves = fit["curves"]
        series.append(
            Series(
                f"beta {fit['beta']:.2f}",
                fit["grid"],
                curves["free"],
                band=None if rivals else fit["band"],
            )
        )
        series += [
            Series(name, fit["grid"], y) for name, y in curves.items() if rivals and name != "free"
        ]
    return Chart(title, x_label, series, log)


def _gradient(r: Result, log: bool) -> Views:
    labels, kept = [_label(value) for value in r["stimuli"]], r["fitted"]
    name, latent = r.get("stimulus", "stimulus"), r["latent"]
    found: Views = {"Gradient": []}
    g = None if r["g"] is None else _array(r["g"])[np.ix_(kept, kept)]
    if latent and g is not None:
        found["Gradient"].append(
            _fitted("Generalization g", "latent distance", g, latent, log, False)
        )
        found["Rivals"] = [
            _fitted("g and the rival curves", "latent distance", g, latent, log, True)
        ]
        if r["physical"]:
            found["Rivals"].append(
                _fitted(
                    "g against physical distance", f"change of {name}", g, r["physical"], log, False
                )
            )
    if r["points"] is not None:
        points = _array(r["points"])
        x, y = points[:, 0], points[:, 1] if r["dims"] > 1 else np.arange(len(points))
        title = "Latent map" + {1: " (height is only the order)", 2: ""}.get(
            r["dims"], f" (2 of {r['dims']} dimensions)"
        )
        spots = Series(
            "", x, y, "text" if len(x) <= 60 else "dots", texts=[labels[i] for i in kept]
        )
        found["Map"] = [Chart(title, "dimension 1", [spots])]
        given = 1 - g if g is not None else r.get("dissimilarity")
        if given is not None:
            i, j = (index[:: len(x) ** 2 // 20_000 + 1] for index in np.triu_indices(len(x), 1))
            d = np.linalg.norm(points[i] - points[j], r["p"], axis=1)
            diagram = [Series("", _array(given)[i, j], d, "dots")]
            found["Map"].append(
                Chart(
                    f"Shepard diagram: distance (stress {r['stress']:.3f})",
                    "dissimilarity",
                    diagram,
                )
            )
    if g is not None:
        mean = _mean(r["returns"])
        found["Gradient"].append(
            Grid("Score: trained (down), tested (across)", labels, labels, mean)
        )
        numeric = all(isinstance(value, int | float) for value in r["stimuli"])
        order = np.argsort(r["stimuli"]) if numeric else np.arange(len(labels))
        p, steps = _array(r["directed"])[np.ix_(order, order)], np.arange(1, len(order))
        ways = [
            Series(way, steps, [_mean(p.diagonal(sign * k)[:, None])[0] for k in steps])
            for way, sign in (("to larger", 1), ("to smaller", -1))
        ]
        found["Transfer"] = [Chart("Score above the floor, by direction", "stimuli apart", ways)]
        if "landing_rate" in r:
            found["Transfer"].append(Grid("Landing rate", labels, labels, _mean(r["landing_rate"])))
    return {view: panels for view, panels in found.items() if panels} | {
        "Figures": [_gradient_figures(r)]
    }


def _gradient_figures(r: Result) -> Words:
    rows = {}
    if r["points"] is not None:
        metric = {1: "city-block", 2: "Euclidean"}.get(r["p"], f"Minkowski {r['p']}")
        rows["Space"] = f"{r['dims']}-D {metric}, stress {r['stress']:.4f}"
    if r["beta"] is not None:
        brief = {"exponential": "exp", "gaussian": "gauss", "linear": "line"}
        errors = r["latent"]["held_out"].items()
        rows["Held-out error"] = ", ".join(f"{brief.get(name, name)} {e:.3f}" for name, e in errors)
        one, fitted = (r["triangle"][key] or 0 for key in ("shepard", "fitted"))
        rows["Triangle breaks"] = f"{one:.0%} of triples at beta 1, {fitted:.0%} at the fitted beta"
    if fit := r["physical"]:
        rows["Physical fit"] = f"{fit['shape']}, beta {_figure(fit['beta'], fit['beta_ci'])}"
    if r["asymmetry"] is not None:
        test = "untested"
        if (p := r["asymmetry_p"]) is not None:
            side = "larger" if r["asymmetry"] > 0 else "smaller"
            test = f"p = {p:.2g}" + f"; {side} values transfer better" * (p < 0.05)
        rows["Asymmetry"] = f"{_figure(r['asymmetry'], r['asymmetry_ci'], '+.2f')}, {test}"

    def held(share: float | None) -> str:
        return "" if share is None else f"; held for {share:.0%} of left-out pairs"

    if check := r["prediction"]:
        rows["Prediction"] = f"g to within {check['margin']:.2f}" + held(check["coverage"])
    if asked := r.get("predicted"):
        rows["g from {:g} to {:g}".format(*asked["stimuli"])] = _figure(asked["g"], asked["g_ci"])
    if bound := r["tolerance"]:
        reach = (
            f"up to a change of {bound['change']:g}" if bound["change"] else "at no tested change"
        )
        rows[f"Keeps {bound['share']:.0%}"] = reach + held(bound["held"])
    if r.get("neutrality") is not None:
        most = np.max(r["neutrality"])
        answer, size = ("no", f"up to {most:.3g}") if most else ("yes", "0")
        rows["Neutral"] = f"{answer}: PSM between the same starts is {size}"
    if "floor" in r:
        rows["Floor"] = f"{r['floor']:.4g}, with {r['clipped']} cells clipped"
    if failed := r.get("failed"):
        agents = [f"{_label(f['stimulus'])} (seed {f['seed']}: {f['score']:.3g})" for f in failed]
        rows["Failed agents"] = ", ".join(agents[:6]) + ", ..." * (len(agents) > 6)
    return _table("", list(rows.items()))


def _gradient_rows(r: Result) -> list[list[Any]]:
    if r["returns"] is None:
        header = ["stimulus", *(f"dimension_{k + 1}" for k in range(r["dims"]))]
        return [header, *([label, *point] for label, point in zip(r["stimuli"], r["points"]))]
    first, labels = r.get("settings", {}).get("seed", 0), r["stimuli"]
    failed = {(f["stimulus"], f["seed"]) for f in r.get("failed", [])}
    rows: list[list[Any]] = [["train", "test", "seed", "score", "learned", "g"]]
    for seed, i, j in np.ndindex(len(r["returns"]), len(labels), len(labels)):
        learned = (labels[i], first + seed) not in failed
        rows.append(
            [labels[i], labels[j], first + seed, r["returns"][seed][i][j], learned, r["g"][i][j]]
        )
    return rows


def _peak_shift(r: Result, log: bool) -> Views:
    names = [
        "control" if c["separation"] is None else _label(c["separation"]) for c in r["conditions"]
    ]
    charts: list[Panel] = [
        Chart(
            title,
            "hue from rewarded; punished is below 0",
            [Series(name, r["offsets"], _mean(c[key])) for name, c in zip(names, r["conditions"])],
        )
        for key, title in (("value", "Q of stepping onto the goal"), ("approach", "Approach rate"))
    ]
    rows = [
        (name, _figure(c["shift"], c["shift_ci"], "+.0f"))
        for name, c in zip(names, r["conditions"])
    ]
    return {
        "Response": charts,
        "Figures": [_table("", [("Separation", "Shift away, in degrees (95% interval)"), *rows])],
    }


def _peak_shift_rows(r: Result) -> list[list[Any]]:
    return [["separation", "seed", "offset", "value", "approach"]] + [
        [c["separation"], seed, *cells]
        for c in r["conditions"]
        for seed, both in enumerate(zip(c["value"], c["approach"]), r["settings"]["seed"])
        for cells in zip(r["offsets"], *both)
    ]


def _actions(r: Result, log: bool) -> Views:
    conditions = r["conditions"]
    curves: list[Panel] = [
        Chart(
            f"Return with {c['label']}",
            "steps",
            [_curve(name, c["steps"], y) for name, y in c["curves"].items()],
        )
        for c in conditions[::-1]
    ]
    x_label = "h" if "h" in conditions[0] else "copies"
    if "set" in conditions[0]:
        x_label, conditions = "actions", [c | {"actions": len(c["similarity"])} for c in conditions]
    ordered = sorted(conditions, key=lambda c: c[x_label])
    band = np.transpose([c["gap_ci"] for c in ordered]) if ordered[0]["gap_ci"] else None
    style = "line" if len({c[x_label] for c in ordered}) == len(ordered) > 1 else "dots"
    gap = Chart(
        "Gap",
        x_label,
        [Series("", [c[x_label] for c in ordered], [c["gap"] for c in ordered], style, band)],
    )
    maps: list[Panel] = [
        Grid(
            f"{c['label']}: {title}",
            range(len(c[key])),
            range(len(c[key])),
            _array(c[key]),
            limits=(0, 1),
        )
        for c in conditions
        for key, title in (
            ("similarity", "K"),
            ("coupling", "what moves together in DQN"),
            ("estimate", "K from experience"),
        )
        if c[key] is not None
    ]
    names = list(conditions[0]["curves"])
    figures = [("", "Gap", "Closed by learned K", "g-score")] + [
        (
            c["label"],
            *(
                _figure(c[key], c[f"{key}_ci"], form)
                for key, form in (("gap", ".2f"), ("closed", ".0%"), ("g_score", ".2f"))
            ),
        )
        for c in conditions
    ]
    steps = [("", *names)] + [
        (c["label"], *(_figure(c["steps_to_threshold"][name], form=",") for name in names))
        for c in conditions
    ]
    tables: list[Panel] = [
        _table("", figures),
        _table(f"Steps to a return of {conditions[0]['threshold']:.3g}", steps),
    ]
    return {"Gap": [curves[0], gap], "Curves": curves, "Similarity": maps, "Figures": tables}


def _actions_rows(r: Result) -> list[list[Any]]:
    return [["condition", "copies", "curve", "seed", "step", "return"]] + [
        [c["label"], c["copies"], name, seed, *point]
        for c in r["conditions"]
        for name, by_seed in c["curves"].items()
        for seed, curve in enumerate(by_seed, r["settings"]["seed"])
        for point in zip(c["steps"], curve)
    ]


def _spread(by_seed: Any, form: str) -> str:
    x = _array(by_seed)
    return (
        "-"
        if np.isnan(x).any()
        else f"{x.mean():{form}}" + (f" ({x.std(ddof=1):{form}})" if len(x) > 1 else "")
    )


def _by_seed(r: Result, columns: dict[str, dict[str, Any]], form: str) -> Words:
    """Return a table of methods (down) by columns, each cell a mean over seeds."""
    rows = [
        (m, *(_spread(column[m], form) for column in columns.values()))
        for m in next(iter(columns.values()))
    ]
    return _table(
        f"Mean (standard deviation) over {r['settings']['seeds']} seeds", [("", *columns), *rows]
    )


def _seed_rows(
    r: Result, name: str, columns: dict[Any, dict[str, Any]], value: str
) -> list[list[Any]]:
    return [[name, "method", "seed", value]] + [
        [key, method, *cell]
        for key, column in columns.items()
        for method, by_seed in column.items()
        for cell in enumerate(by_seed, r["settings"]["seed"])
    ]


def _psm(r: Result, log: bool) -> Views:
    found: Views = {}
    for name, c in zip(("Tasks", "Cake", "Spinach", "Jumping"), r["conditions"]):
        shown = np.s_[:56, :56] if name == "Jumping" else np.s_[:, :]  # the two best episodes
        found[name] = []
        for metric, title in ("psm", "PSM"), ("bisimulation", "Bisimulation"):
            d = _array(c[metric])
            best = np.arange(len(d))[:, None] == c[f"{metric}_match"]
            rows, columns = map(range, d[shown].shape)
            found[name].append(
                Grid(f"{title}, x (down) by y; o is nearest", rows, columns, d[shown], best[shown])
            )
        states = np.arange(len(c["bound"]))
        series = [
            Series(label, states, c[key], "dots")
            for label, key in (("bound", "bound"), ("disagreement", "psm_disagreement"))
        ]
        found[name].append(Chart(f"Transfer by PSM: {c['label']}", "state y", series))
    keys = "psm", "bound", "psm_disagreement", "bisimulation_disagreement"
    table = [("", "PSM", "Bound", "Wrong by PSM", "by bisim.")] + [
        (c["label"][:38], *(f"{c['start'][key]:.2f}" for key in keys)) for c in r["conditions"]
    ]
    return found | {
        "Figures": [
            _table("From the start: distance, and discounted disagreement after transfer", table)
        ]
    }


def _psm_rows(r: Result) -> list[list[Any]]:
    return [["tasks", "x", "y", "psm", "bisimulation"]] + [
        [c["label"], x, y, c["psm"][x][y], c["bisimulation"][x][y]]
        for c in r["conditions"]
        for x, y in np.ndindex(len(c["psm"]), len(c["psm"][0]))
    ]


def _solved(method: str, solved: Any, training: Any) -> Grid:
    """Return the share of seeds that solve each jumping task, by height (up) and position."""
    marked = _mean(training)[::-1] == 1  # a random grid's tasks differ from seed to seed
    return Grid(
        f"{method}; o is trained",
        range(20, 9, -1),
        range(20, 46),
        _mean(solved)[::-1],
        marked,
        (0, 1),
    )


def _jumping_columns(r: Result) -> dict[str, Any]:
    return (
        {"red": r["solved"], "green": r["solved_green"]}
        if "solved_green" in r
        else {"white": r["solved"]}
    )


def _jumping(r: Result, log: bool) -> Views:
    columns = {f"Solved, % ({colour})": column for colour, column in _jumping_columns(r).items()}
    found: Views = {"Solved": [_solved(m, x, r["training"]) for m, x in r["maps"].items()]}
    if r["settings"]["grid"] == "random":
        found["First seed"] = [_solved(m, x[:1], r["training"][:1]) for m, x in r["maps"].items()]
    return found | {"Figures": [_by_seed(r, columns, ".1f")]}


def _lqr_columns(r: Result) -> dict[Any, Any]:
    return {c["distractors"]: c["error"] for c in r["conditions"]}


def _lqr(r: Result, log: bool) -> Views:
    errors = dict(sorted(_lqr_columns(r).items()))
    series = [
        Series(
            m,
            list(errors),
            np.log10([_array(e[m]).mean() + 1e-12 for e in errors.values()]),
            "line" if len(errors) > 1 else "dots",
        )
        for m in r["settings"]["methods"]
    ]
    return {
        "Error": [Chart("log10 of the cost above the optimum", "distractors", series)],
        "Figures": [_by_seed(r, errors, ".2g")],
    }


def _hue_pse(r: Result, log: bool) -> Views:
    order = np.argsort(r["stimuli"])
    series = [
        _curve(m, _array(r["stimuli"])[order], _array(x)[:, order]) for m, x in r["returns"].items()
    ]
    columns = {
        "Trained hues": r["own"],
        "All hues": {m: np.mean(x, 1) for m, x in r["returns"].items()},
    }
    title = "Return after training on {:g} and {:g}".format(*r["settings"]["trained"])
    return {
        "Gradients": [Chart(title, "hue", series, log)],
        "Figures": [_by_seed(r, columns, ".2f")],
    }


def _hue_pse_rows(r: Result) -> list[list[Any]]:
    by_hue = {
        hue: {m: [row[i] for row in x] for m, x in r["returns"].items()}
        for i, hue in enumerate(r["stimuli"])
    }
    return _seed_rows(r, "hue", by_hue, "return")


def _distracting_columns(r: Result) -> dict[str, Any]:
    if r["settings"]["protocol"] == "sac":
        return {"state": r["seen"]}
    expert = {"expert": dict.fromkeys(r["seen"], r["expert"])} if r["expert"] else {}
    return {"seen": r["seen"], "unseen": r["unseen"]} | expert


def _distracting(r: Result, log: bool) -> Views:
    series = [Series(m, r["seen"][m], y, "dots") for m, y in r["unseen"].items()]
    chart = Chart("Each seed's return on unseen backgrounds", "return on seen backgrounds", series)
    found: Views = {} if r["settings"]["protocol"] == "sac" else {"Returns": [chart]}
    return found | {"Figures": [_by_seed(r, _distracting_columns(r), ".0f")]}


KINDS: dict[str, tuple[Callable[[Result, bool], Views], Callable[[Result], list[list[Any]]]]] = {
    "gradient": (_gradient, _gradient_rows),
    "actions": (_actions, _actions_rows),
    "peak-shift": (_peak_shift, _peak_shift_rows),
    "psm": (_psm, _psm_rows),
    "jumping": (_jumping, lambda r: _seed_rows(r, "obstacle", _jumping_columns(r), "solved")),
    "lqr": (_lqr, lambda r: _seed_rows(r, "distractors", _lqr_columns(r), "error")),
    "hue-pse": (_hue_pse, _hue_pse_rows),
    "distracting": (
        _distracting,
        lambda r: _seed_rows(r, "test", _distracting_columns(r), "return"),
    ),
}


def views(results: Sequence[Result], log: bool = False) -> Views:
    """Return a result's views. With several, overlay the lead series of each first chart."""
    each = [KINDS[r["kind"]][0](r, log) if r["kind"] in KINDS else {} for r in results]
    if len(results) == 1:
        return each[0]
    charts: dict[str, Chart] = {}
    for number, found in enumerate(each, 1):
        for chart in [p for panels in found.values() for p in panels if isinstance(p, Chart)][:1]:
            both = charts.setdefault(chart.title, chart._replace(series=[]))
            both.series.extend(
                s._replace(label=f"{number}: {s.label}", band=None) for s in chart.series
            )
    figures = [
        panel._replace(title=f"Run {n}")
        for n, found in enumerate(each, 1)
        for panel in found.get("Figures", [])
    ]
    return {"Overlay": list(charts.values()), "Figures": figures}


def headline(results: Sequence[Result]) -> list[str]:
    """Return the sentences that open a report."""
    if len(results) > 1:
        return [
            f"{n}: {r.get('folder', r['study'])}. {r['verdict']}" for n, r in enumerate(results, 1)
        ]
    return [line for line in (results[0]["verdict"], results[0].get("read")) if line]


def notes(results: Sequence[Result]) -> list[str]:
    prefix = "Note on {}: " if len(results) > 1 else "Note: "
    return [
        prefix.format(n) + note
        for n, r in enumerate(results, 1)
        for note in r["notes"]
        if note not in r["verdict"]
    ]


def status(now: Progress) -> str:
    """Return a run's state in a few words.

    >>> status(Progress("running", 0.4, 125.0, None, []))
    'running 40%, about 2 min left'
    """
    words = now.state + f" {math.floor(100 * now.done)}%" * (now.state != "finished")
    if (left := now.seconds_left) is None:
        return words
    unit, name = (1, "s") if left < 100 else (60, "min") if left < 6000 else (3600, "h")
    return f"{words}, about {left / unit:.0f} {name} left"


def live(plan: Result, now: Progress) -> Views:
    """Return the views of a run's training, from what its jobs have posted."""
    rows, seeds = plan["rows"], plan["settings"]["seeds"]
    done = np.zeros((len(rows), seeds))
    curves: dict[int, list[tuple[list[int], list[float]]]] = {}
    pictures: dict[int, list[Any]] = {}
    for cells, post in zip(plan["jobs"], now.jobs):
        for i, (row, seed) in enumerate(cells):
            done[row, seed] = post["done"]
            if post.get("steps"):
                curves.setdefault(row, []).append((post["steps"], post["curve"][i]))
            if post.get("picture"):
                pictures.setdefault(row, []).append(post["picture"][i])
    series = []
    for row, runs in sorted(curves.items()):  # the mean of the seeds that have come so far
        steps = max((steps for steps, _ in runs), key=len)
        series.append(
            Series(rows[row], steps, _mean([y + [None] * (len(steps) - len(y)) for _, y in runs]))
        )
    shown = (
        [series[i] for i in np.unique(np.linspace(0, len(series) - 1, 5).round().astype(int))]
        if series
        else []
    )
    columns = range(plan["settings"]["seed"], plan["settings"]["seed"] + seeds)
    found: Views = {
        "Training": [
            Grid("Percent done, by seed", rows, columns, np.floor(100 * done)),
            Chart("Learning curves", "steps", shown),
        ]
    }
    if plan["kind"] == "gradient" and now.state != "finished":
        matrix = np.array(
            [_mean(pictures.get(row, [[np.nan] * len(rows)])) for row in range(len(rows))]
        )
        found["Matrix"] = [Grid("Score: trained (down), tested (across)", rows, rows, matrix)]
    if plan["kind"] == "jumping" and now.state != "finished" and pictures:
        maps = {rows[row]: _array(x) for row, x in sorted(pictures.items())}
        found = {"Solved": [_solved(m, x[:, 0], x[:, -1]) for m, x in maps.items()], **found}
    return found


def report(
    results: Sequence[Result],
    width: int,
    ascii: bool = False,
    everything: bool = False,
    log: bool = False,
) -> Text:
    """Return the verdict, the first view (or all of them), the figures and the notes."""
    found = views(results, log)
    names = [name for i, name in enumerate(found) if everything or i == 0 or name == "Figures"]
    blocks = [wrap(headline(results), width, ascii)]
    blocks += [arrange(found[name], width, 16, ascii) for name in names]
    blocks.append(wrap(notes(results), width, ascii))
    return Text("\n\n").join(Text("\n").join(block) for block in blocks if block)


def check_destination(path: Path) -> None:
    """Refuse a file that cannot be saved, before the work that would go into it."""
    if path.suffix.lower() not in (".csv", ".svg", ".png", ".pdf"):
        raise ValueError(f"cannot save {path}: the name must end in .csv, .svg, .png or .pdf")
    if path.suffix.lower() != ".csv" and importlib.util.find_spec("matplotlib") is None:
        raise ValueError(
            "figures need the figures extra: pip install '.[figures]' in gengrad's checkout"
        )
    if not path.parent.is_dir():
        raise ValueError(f"cannot save {path}: there is no folder {path.parent}")


def save(results: Sequence[Result], path: Path, log: bool = False) -> None:
    """Write the results' numbers as a long table, or their charts and grids as one figure."""
    check_destination(path)
    if path.suffix.lower() == ".csv":
        content = _csv(results).encode()
    else:
        panels = [
            p for view in views(results, log).values() for p in view if not isinstance(p, Words)
        ]
        content = _picture(panels, path.suffix[1:].lower())
    with replacing(path) as file:
        file.write(content)


def _csv(results: Sequence[Result]) -> str:
    def cell(value: Any) -> Any:  # a spreadsheet would run text that starts like a formula
        return (
            "'" * value.lstrip().startswith(tuple("=+-@")) + safe(value)
            if isinstance(value, str)
            else value
        )

    tables = [KINDS[r["kind"]][1](r) for r in results if r["kind"] in KINDS]
    if len(tables) < len(results) or any(table[0] != tables[0][0] for table in tables):
        raise ValueError(
            "these results do not fit in one table: save them one at a time, or use --json"
        )
    rows = tables[0]
    if len(results) > 1:
        rows = [
            ["folder", *rows[0]],
            *([r.get("folder"), *row] for r, t in zip(results, tables) for row in t[1:]),
        ]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([cell(value) for value in row] for row in rows)
    return text.getvalue()
