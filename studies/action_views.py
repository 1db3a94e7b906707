"""What a study of the action-generalization gap shows and saves."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..plots import Chart, Grid, Panel, Record, Series, Views, figure, floats, mean_curve, table
from ..support import Json

MATRICES = {
    "similarity": "K",
    "coupling": "what moves together in DQN",
    "estimate": "K from experience",
}


def views(result: Json, log: bool) -> Views:
    """Show the gap, each condition's curves, and what each learner knows of the actions."""
    conditions = result["conditions"]
    curves: list[Panel] = [_curves(each) for each in reversed(conditions)]
    return {
        "Gap": [curves[0], _gap(conditions)],
        "Curves": curves,
        "Similarity": _matrices(conditions),
        "Figures": _figures(conditions),
    }


def _curves(condition: Json) -> Chart:
    series = [mean_curve(name, condition["steps"], y) for name, y in condition["curves"].items()]
    return Chart(f"Return with {condition['label']}", "steps", series, y_label="return")


def _gap(conditions: Sequence[Json]) -> Chart:
    if "set" in conditions[0]:
        x_label = "actions"
        x = np.array([len(each["similarity"]) for each in conditions])
    else:
        x_label = "h" if "h" in conditions[0] else "copies"
        x = np.array([each[x_label] for each in conditions])
    order = np.argsort(x, kind="stable")
    gap = floats([each["gap"] for each in conditions])
    series = Series("", x[order], gap[order], "dots")
    if len(set(x)) == len(x) > 1:
        series = series._replace(style="line")
    if conditions[0]["gap_ci"]:
        series = series._replace(band=floats([each["gap_ci"] for each in conditions])[order].T)
    return Chart("Gap to the oracle", x_label, [series])


def _matrices(conditions: Sequence[Json]) -> list[Panel]:
    grids: list[Panel] = []
    for each in conditions:
        for key, title in MATRICES.items():
            if each[key] is not None:
                actions = range(len(each[key]))
                name = f"{each['label']}: {title}"
                grids.append(
                    Grid(
                        name,
                        actions,
                        actions,
                        floats(each[key]),
                        "action",
                        "action",
                        limits=(0, 1),
                        numbered=False,
                    )
                )
    return grids


def _figures(conditions: Sequence[Json]) -> list[Panel]:
    learners = list(conditions[0]["curves"])
    gaps = [["", "Gap", "Closed by learned K", "g-score"]]
    steps = [["", *learners]]
    for each in conditions:
        gaps.append(
            [
                each["label"],
                figure(each["gap"], each["gap_ci"]),
                figure(each["closed"], each["closed_ci"], ".0%"),
                figure(each["g_score"], each["g_score_ci"]),
            ]
        )
        reached = [figure(each["steps_to_threshold"][name], form=",") for name in learners]
        steps.append([each["label"], *reached])
    threshold = conditions[0]["threshold"]
    return [table("", gaps), table(f"Steps to a return of {threshold:.3g}", steps)]


def records(result: Json) -> Iterator[Record]:
    """Yield each point of each learning curve."""
    for each in result["conditions"]:
        for name, by_seed in each["curves"].items():
            for i, j in np.ndindex(len(by_seed), len(each["steps"])):
                yield {
                    "condition": each["label"],
                    "copies": each["copies"],
                    "curve": name,
                    "seed": result["settings"]["seed"] + i,
                    "step": each["steps"][j],
                    "return": by_seed[i][j],
                }
