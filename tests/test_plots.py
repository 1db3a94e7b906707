from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import gengrad
from gengrad import plots
from gengrad.plots import Chart, Grid, Ruler, Series

X = np.linspace(0, 1, 30)


def text(panel, width=60, height=16, ascii=False):
    return [line.plain for line in plots.draw(panel, width, height, ascii)]


@pytest.mark.parametrize("ascii", [False, True])
def test_curves_that_coincide_all_show_by_their_own_marks(ascii):
    lines = text(Chart("", "x", [Series(name, X, X) for name in "abc"]), ascii=ascii)
    marks = "*+x" if ascii else "●▲■"
    assert all(mark in lines[0] and "".join(lines[1:-3]).count(mark) >= 5 for mark in marks)


def test_a_band_is_a_shade_with_a_key_where_the_interval_lies():
    band = np.array([np.full(30, 0.25), np.full(30, 0.75)])
    chart = Chart(
        "", "x", [Series("", [0, 1], [0, 1], "dots"), Series("y", X, 0 * X + 0.5, band=band)]
    )
    key, *rows = text(chart, height=17)
    assert "░░ 95% interval" in key
    assert ["░" in row for row in rows[:13]] == [False] * 3 + [True] * 3 + [False] + [True] * 3 + [
        False
    ] * 3


@pytest.mark.parametrize("seed", range(30))
def test_any_panel_fits_its_room(seed):
    rng = np.random.default_rng(seed)
    width, height, n = rng.integers(30, 160), rng.integers(10, 48), rng.integers(1, 40)
    y = rng.standard_normal(n) * 10.0 ** rng.integers(-9, 9) + rng.choice([0, 1e6])
    names = ["\u65e5\u672c"[: i % 3] + str(i) * (i % 5) for i in range(n)]
    chart = Chart("t", "x", [Series("a", y[::-1], y, band=[y - 1, y + 1])], log=seed % 5 == 0)
    named = Chart("t", "x", [Series("", y[::-1], y, "text", texts=names)])
    for panel in chart, named, Ruler("t", "x", y, names), Grid("t", names, names, np.outer(y, y)):
        lines = plots.draw(panel, width, height, ascii=seed % 2)
        assert max(line.cell_len for line in lines) <= width
        assert not seed % 2 or all(line.plain.isascii() for line in lines)
    assert len(plots.draw(named, width, height)) == height


def test_a_matrix_is_a_heat_map_whose_wide_labels_keep_their_columns():
    names = ["\u65e5\u672c", "ab", "c"]
    lines = plots.draw(Grid("", names, names, np.eye(3) * 25), 20, 4)
    assert [line.plain.split()[1:] for line in lines[1:]] == (np.eye(3, dtype=int) * 25).astype(
        str
    ).tolist()
    assert len({line.cell_len for line in lines[1:]}) == 1
    high, low = (span.style for span in lines[1].spans)
    assert high.endswith("on #fde725") and low.endswith("on #440154")


def test_long_column_labels_stay_whole():
    lines = text(Grid("", ["a"], [0.0008, 0.0012], np.array([[10.0, 20.0]])), 11, 4)
    assert {"0.0008", "0.0012"} <= set(" ".join(lines).split())


def test_a_one_dimensional_map_is_a_line_with_every_name():
    x = np.arange(130, 251, 15)
    result = gengrad.fit_law(np.exp(-abs(x[:, None] - x) / 40), floor=0, stimuli=x)
    ruler = gengrad.studies.reports.views(result)["Map"][0]
    lines = text(ruler, 80)
    assert sum("•" in line for line in lines) == 1
    assert {"130", "160", "190", "220", "250"} <= set(" ".join(lines).split())
    crowded = text(Ruler("", "x", [0, 0.001, 0.002, 1], ["one", "two", "three", "far"]))
    assert all(name in " ".join(crowded) for name in ("one", "two", "three", "far"))


def test_the_stimuli_are_shown_beside_the_axes(hue):
    lines = plots.draw(gengrad.studies.reports.views(hue)["Matrix"][0], 80, 10)
    green = "on #{:02x}{:02x}{:02x}".format(*gengrad.envs.colour(130))
    assert sum(span.style == green for line in lines for span in line.spans) == 2


def test_a_plot_has_labelled_axes_and_one_colour_for_a_run(hue):
    axes = Figure().subplots()
    assert hue.plot(ax=axes) is axes and axes.get_xlabel() and axes.get_ylabel()
    colours = [line.get_color() for line in axes.lines] + [axes.collections[0].get_facecolor()[0]]
    assert len(colours) == 3 and len(set(map(to_hex, colours))) == 1
    both = gengrad.compare(hue, hue, names=["_ours", "$x$"]).plot(ax=Figure().subplots())
    assert [each.get_text() for each in both.get_legend().get_texts()][:2] == ["_ours", "$x$"]


def test_save_writes_one_plot_another_view_or_the_sheet(hue):
    def texts(view):
        hue.save("a.svg", view)
        return " ".join(node.text or "" for node in ElementTree.parse("a.svg").iter())

    assert "latent distance" in texts(None) and "tested hue" not in texts(None)
    assert "tested hue" in texts("matrix") and "latent distance" not in texts("matrix")
    assert "tested hue" in texts("all") and "latent distance" in texts("all")
    for name, start in ("a.png", b"\x89PNG"), ("a.pdf", b"%PDF"):
        hue.save(name)
        assert Path(name).read_bytes().startswith(start)


def test_a_notebook_shows_the_report_and_the_repr_is_short(hue):
    assert len(repr(hue)) < 200 and f"{hue.width:.3g}" in repr(hue)
    page = gengrad.compare(hue, hue, names=["a", "<img src=x>"])._repr_html_()
    assert "wider" in page and "&lt;img" in page and "<img" not in page
