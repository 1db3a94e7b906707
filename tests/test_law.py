import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import gengrad
from gengrad import law

X = np.arange(9.0)
D = abs(X[:, None] - X)


def noisy(g, seed=0, noise=0.02):
    return g + noise * np.random.default_rng(seed).standard_normal((5, *g.shape))


@pytest.mark.parametrize(
    ("beta", "shape"), [(0.7, "stretched"), (1, "exponential"), (2, "gaussian"), (4, "compressed")]
)
def test_known_laws_are_recovered_on_a_warped_line(beta, shape):
    x = X**1.5
    g = np.exp(-((abs(x[:, None] - x) / 11) ** beta))
    fits = [gengrad.fit_law(noisy(g, seed)) for seed in range(6)]
    assert np.median([fit.beta for fit in fits]) == pytest.approx(beta, rel=0.05)
    assert sum(fit.beta_ci[0] <= beta <= fit.beta_ci[1] and fit.shape == shape for fit in fits) >= 5
    assert all(fit.dims == 1 and np.ptp(fit.beta_ci) < beta / 2 for fit in fits)


@pytest.mark.parametrize(("metric", "p"), [("euclidean", 2), ("cityblock", 1)])
def test_the_dimension_and_metric_come_from_the_data(metric, p):
    x = np.random.default_rng(0).random((16, 2))
    fit = gengrad.fit_law(noisy(np.exp(-2 * cdist(x, x, metric))))
    assert (fit.dims, fit.p) == (2, p) and fit.beta == pytest.approx(1, abs=0.05)
    assert fit.stress == pytest.approx(
        gengrad.nmds(np.nanmax(fit.g) - fit.g, 2, p=p).stress, abs=0.01
    )


def test_lines_plateaus_and_noise_are_not_called_exponential():
    assert gengrad.fit_law(noisy(1 - D / 9)).shape == "linear"
    flat = gengrad.fit_law(noisy(np.ones((9, 9))))
    assert (flat.shape, flat.beta) == ("flat", None) and flat.notes
    noise = [gengrad.fit_law(np.random.default_rng(seed).random((5, 9, 9))) for seed in range(4)]
    assert all(fit.beta is None and fit.shape in ("flat", "undetermined") for fit in noise)


def test_scores_count_from_the_floor_and_two_negatives_make_no_positive():
    fit = gengrad.fit_law([[100, -300], [-250, 100]], floor=-200)
    assert fit.g[0, 1] == 0 and fit.clipped == 2
    assert gengrad.fit_law([[200, 0], [-150, -100]], floor=-200).g[0, 1] == pytest.approx(0.5)


def test_asymmetry_has_a_direction_and_follows_values_not_rows():
    scores = noisy(np.exp(-D / np.where(X[:, None] > X, 5, 3)))
    fit = gengrad.fit_law(scores)
    assert fit.asymmetry > 0 and fit.asymmetry_p < 0.01
    assert gengrad.fit_law(scores, stimuli=-X).asymmetry == pytest.approx(-fit.asymmetry)


def test_the_asymmetry_test_is_a_t_test_with_few_false_alarms():
    scores = noisy(np.full((4, 4), 0.5))
    scores[:, range(4), range(4)] = 1
    by_seed = [np.mean((p.T - p)[np.triu_indices(4, 1)]) for p in scores]
    assert gengrad.fit_law(scores).asymmetry_p == pytest.approx(
        stats.ttest_1samp(by_seed, 0).pvalue
    )
    harder = np.exp(-D[:4, :4] / 3) * [1, 0.8, 0.6, 0.5]  # a harder stimulus is no asymmetry
    assert (
        np.mean([gengrad.fit_law(noisy(harder, seed)).asymmetry_p < 0.05 for seed in range(300)])
        <= 0.07
    )


def test_the_physical_fit_goes_round_the_circle():
    hues = np.arange(0, 360, 30)
    d = np.minimum(abs(hues[:, None] - hues), 360 - abs(hues[:, None] - hues))
    physical = gengrad.fit_law(noisy(np.exp(-d / 80)), stimuli=hues, period=360).physical
    assert (physical.beta, physical.scale) == pytest.approx((1, 80), rel=0.05)


def test_an_untested_stimulus_is_predicted():
    fit = gengrad.fit_law(noisy(np.exp(-((D / 4) ** 2))), stimuli=X)
    g, (low, high) = fit.predict(1, 4.5)
    assert low < np.exp(-((3.5 / 4) ** 2)) < high and high - low < 0.15 and low < g < high
    assert fit.prediction.coverage > 0.85
    assert (fit.tolerance.change, fit.tolerated(0.5).change) == (1, 3)
    with pytest.raises(ValueError, match="only from 0 to 8"):
        fit.predict(0, 9)


def test_missing_agents_and_cells_are_passed_over():
    scores = noisy(np.exp(-D / 3))
    scores[0, 2] = scores[:, 5] = scores[:, 0, 3] = scores[:, 3, 0] = scores[1:, 7] = np.nan
    fit = gengrad.fit_law(scores, stimuli=X)
    assert fit.beta == pytest.approx(1, abs=0.1) and 5 not in fit.fitted
    assert "Left out" in str(fit)


def test_any_small_matrix_gives_a_report_without_warnings(recwarn):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        n = rng.integers(2, 9)
        scores = rng.choice(
            [0, 0.5, 1, -1, np.nan],
            (rng.integers(1, 4), n, n),
            p=rng.dirichlet([2, 2, 4, 0.3, 0.5]),
        )
        fit = gengrad.fit_law(scores, stimuli=range(n))
        assert fit.verdict[:30] in str(fit) and (fit.beta is not None or fit.notes)
    assert not [str(w.message) for w in recwarn]


def test_the_hand_written_normal_equations_match_finite_differences():
    rng = np.random.default_rng(0)
    for name, p in ("free", 2), ("free", 1), ("linear", 2):
        start, residual = rng.random(13) / 2 + 0.1, rng.random((5, 5))
        residual += residual.T

        def fit(v, name=name, p=p):
            return law.fitting.Fit(v[:10].reshape(2, 1, 5), v[None, 10:], p, name)

        def g(v):
            return fit(v).at(fit(v).distances()[0]).ravel()

        jacobian = (
            np.array([g(start + step) - g(start - step) for step in 1e-6 * np.eye(13)]) / 2e-6
        )
        hessian, slope = law.fitting._normal_equations(
            fit(start), residual[None], np.ones((1, 5, 5))
        )
        np.testing.assert_allclose(hessian[0], jacobian @ jacobian.T, atol=1e-5)
        np.testing.assert_allclose(slope.ravel(), jacobian @ residual.ravel(), atol=1e-5)
