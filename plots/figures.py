"""Draw panels with matplotlib."""

import io
import itertools
import math
from collections.abc import Sequence

import numpy as np

from ..support import InputError
from .panels import Chart, Grid, floats, label, safe


def picture(panels: Sequence[Chart | Grid], form: str) -> bytes:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    if not panels:
        raise InputError("this result has nothing to plot: save it as .csv")
    columns = min(len(panels), 2 if len(panels) == 4 else 3)
    rows, file = math.ceil(len(panels) / columns), io.BytesIO()
    with rc_context(
        {"text.parse_math": False, "font.size": 8, "pdf.fonttype": 42, "svg.fonttype": "none"}
    ):
        figure = Figure(figsize=(3.4 * columns, 2.7 * rows), layout="constrained")
        for number, panel in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, number, title=safe(panel.title))
            if isinstance(panel, Grid):
                low, high = panel.limits or (None, None)
                figure.colorbar(axes.imshow(panel.values, vmin=low, vmax=high, aspect="auto"))
                for set_ticks, names in (
                    (axes.set_xticks, panel.columns),
                    (axes.set_yticks, panel.rows),
                ):
                    at = range(0, len(names), len(names) // 10 + 1)
                    set_ticks(at, [label(names[i]) for i in at])
                if panel.marked is not None:
                    axes.plot(*np.nonzero(panel.marked)[::-1], "r.", markersize=3)
                continue
            axes.set(xlabel=safe(panel.x_label))
            axes.spines[["top", "right"]].set_visible(False)
            for series, dashes in zip(panel.series, itertools.cycle(["-", "-", "--", ":", "-."])):
                x, y = floats(series.x), floats(series.y)
                (line,) = axes.plot(
                    x, y, dashes if series.style == "line" else ".", label=safe(series.label)
                )
                if series.band is not None:
                    axes.fill_between(
                        x, *floats(series.band), color=line.get_color(), alpha=0.2, linewidth=0
                    )
                for text, spot in zip(series.texts if series.style == "text" else (), zip(x, y)):
                    axes.annotate(text, spot, (2, 2), textcoords="offset points")
            if panel.log:
                axes.set(
                    yscale="log",
                    ylim=(1e-3, 1.5),
                    yticks=[0.001, 0.01, 0.1, 1],
                    yticklabels=["0.001", "0.01", "0.1", "1"],
                )
            if any(series.label for series in panel.series):
                axes.legend(frameon=False)
        figure.savefig(file, format=form, dpi=300)
    return file.getvalue()
