import itertools

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import pdist, squareform
from sklearn.isotonic import IsotonicRegression
from sklearn.manifold import MDS

import gengrad


def kruskal(d, points, ties="primary", p=2, weights=None):
    """Stress-1, written apart from gengrad's, on scikit-learn's isotonic regression."""
    given, found = squareform(d, checks=False), pdist(points, "minkowski", p=p)
    w = np.ones_like(given) if weights is None else squareform(weights, checks=False)
    given, found, w = (x[~np.isnan(given) & (w > 0)] for x in (given, found, w))
    order = np.argsort(np.lexsort((found, given))) if ties == "primary" else given
    fit = IsotonicRegression().fit_transform(order, found, sample_weight=w)
    return np.sqrt(w @ (found - fit) ** 2 / (w @ found**2))


@pytest.mark.parametrize(
    ("name", "ties", "stress"),
    [
        ("ekman_similarity", "primary", 0.02310),
        ("ekman_similarity", "secondary", 0.03159),
        ("morse_dissimilarity", "primary", 0.18071),
        ("morse_dissimilarity", "secondary", 0.20159),
    ],
)
def test_stress_matches_de_leeuw(published, name, ties, stress):
    d = np.genfromtxt(published / f"{name}.csv", delimiter=",")[1:, 1:]
    assert gengrad.nmds(1 - d if "ekman" in name else d, ties=ties).stress == pytest.approx(
        stress, abs=1e-4
    )


@pytest.mark.parametrize(
    ("ties", "p", "weighted"),
    list(itertools.product(["primary", "secondary"], [1, 2, 3], [False, True])),
)
def test_the_stress_is_that_of_the_points_and_is_a_minimum(ties, p, weighted):
    rng = np.random.default_rng(p)
    values = (3 * pdist(rng.random((11, 3)))).round() + 0.0  # many ties, and some zeros
    values[rng.random(55) < 0.1] = np.nan
    d, weights = squareform(values), squareform(rng.integers(0, 4, 55)) if weighted else None
    found = gengrad.nmds(d, ties=ties, p=p, weights=weights)
    assert found.stress == pytest.approx(kruskal(d, found.points, ties, p, weights), abs=1e-7)
    nearby = [found.points + 0.01 * rng.standard_normal((11, 2)) for _ in range(20)]
    assert min(kruskal(d, x, ties, p, weights) for x in nearby) > found.stress - 1e-4


def test_zeros_are_values_and_nan_is_missing():
    d = squareform(pdist(np.random.default_rng(0).random((10, 2))))
    far = np.unravel_index(d.argmax(), d.shape)
    d[far] = d[far[::-1]] = np.nan
    assert gengrad.nmds(d).stress < 1e-4
    assert gengrad.nmds(np.nan_to_num(d)).stress > 0.05


def test_restarts_escape_minima_that_trap_the_classical_start():
    gains = []
    for seed in range(6):
        d = squareform(np.random.default_rng(seed).random(45))
        best = gengrad.nmds(d).stress
        peer = MDS(metric_mds=False, metric="precomputed", init="random", n_init=8, random_state=0)
        assert best <= kruskal(d, peer.fit_transform(d)) + 1e-6
        gains.append(gengrad.nmds(d, starts=1).stress - best)
    assert max(gains) > 0.005


def test_one_dimension_is_as_good_as_trying_every_order():
    d = squareform(np.random.default_rng(3).random(15))
    orders = sorted(itertools.permutations(range(6)), key=lambda x: kruskal(d, np.c_[list(x)]))[
        :12:2
    ]
    best = min(
        minimize(lambda x: kruskal(d, x[:, None]), order, method="Nelder-Mead").fun
        for order in orders
    )
    assert gengrad.nmds(d, dims=1).stress <= best + 1e-6


def test_large_data_is_embedded_exactly():
    d = squareform(pdist(np.random.default_rng(0).random((600, 2)))) ** 3
    found = gengrad.nmds(d)
    assert found.stress < 1e-3 and not found.collapsed


def test_collapse_is_detected():
    rng, group = np.random.default_rng(0), np.arange(12) // 6
    assert gengrad.nmds(squareform(rng.random(66)) + 5 * (group[:, None] != group)).collapsed


def test_the_seed_decides_and_the_input_is_untouched():
    d = squareform(np.random.default_rng(0).random(66))
    d[0, 1] = d[1, 0] = np.nan
    kept = d.copy()
    assert np.array_equal(gengrad.nmds(d, seed=4).points, gengrad.nmds(d, seed=4).points)
    assert np.array_equal(d, kept, equal_nan=True)


GOOD = squareform(np.arange(1.0, 7))


@pytest.mark.parametrize(
    ("d", "options", "cause"),
    [
        (np.ones((3, 4)), {}, "square"),
        (np.broadcast_to(1.0, (50_000, 50_000)), {}, "at most 6,000"),
        (-GOOD, {}, "0 or more"),
        (np.triu(GOOD), {}, "symmetric"),
        (7 - GOOD, {}, "similarities"),
        (1 - np.eye(4), {}, "all equal"),
        (GOOD, {"weights": np.kron(np.eye(2), np.ones((2, 2)))}, "link every point"),
        (GOOD, {"dims": 4}, "dims"),
        (GOOD, {"p": 0.5}, "p must"),
        (GOOD, {"ties": "none"}, "ties"),
    ],
)
def test_bad_input_names_its_cause(d, options, cause):
    with pytest.raises(ValueError, match=cause):
        gengrad.nmds(d, **options)


def test_a_masked_cell_is_missing_whatever_lies_beneath():
    d = squareform(pdist(np.random.default_rng(0).random((8, 2))))
    hidden = np.zeros((8, 8), bool)
    hidden[0, 1] = hidden[1, 0] = True
    masked = gengrad.nmds(np.ma.array(np.where(hidden, 99, d), mask=hidden))
    np.testing.assert_equal(masked.points, gengrad.nmds(np.where(hidden, np.nan, d)).points)
    assert masked.stress < 1e-3
