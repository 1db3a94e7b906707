import numpy as np
import pytest
from scipy import optimize, stats
from scipy.spatial.distance import cdist

import gengrad
from gengrad import law
from gengrad.law import spaces
from gengrad.law.fitting import Fit, curvature
from gengrad.law.likelihoods import Counts, Scores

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
    fits = [gengrad.fit_law(noisy(g, seed), floor=0) for seed in range(6)]
    assert np.median([fit.beta for fit in fits]) == pytest.approx(beta, rel=0.05)
    assert sum(fit.beta_ci[0] <= beta <= fit.beta_ci[1] and fit.shape == shape for fit in fits) >= 5
    assert all(fit.dims == 1 and np.ptp(fit.beta_ci) < beta / 2 for fit in fits)


@pytest.mark.parametrize(("metric", "p"), [("euclidean", 2), ("cityblock", 1)])
def test_the_dimension_and_metric_come_from_the_data(metric, p):
    x = np.random.default_rng(0).random((16, 2))
    fit = gengrad.fit_law(noisy(np.exp(-2 * cdist(x, x, metric))), floor=0)
    assert (fit.dims, fit.p) == (2, p) and fit.beta == pytest.approx(1, abs=0.05)
    assert fit.stress == pytest.approx(
        gengrad.nmds(np.nanmax(fit.g) - fit.g, 2, p=p).stress, abs=0.01
    )


def test_lines_plateaus_and_noise_are_not_called_exponential():
    assert gengrad.fit_law(noisy(1 - D / 9), floor=0).shape == "linear"
    flat = gengrad.fit_law(noisy(np.ones((9, 9))))
    assert (flat.shape, flat.beta) == ("flat", None)
    noise = [gengrad.fit_law(np.random.default_rng(seed).random((5, 9, 9))) for seed in range(4)]
    assert all(fit.beta is None and fit.shape in ("flat", "undetermined") for fit in noise)


def test_scores_count_from_the_floor_and_two_negatives_make_no_positive():
    fit = gengrad.fit_law([[100, -300], [-250, 100]], floor=-200)
    assert fit.g[0, 1] == 0 and fit.clipped == 2
    assert gengrad.fit_law([[200, 0], [-150, -100]], floor=-200).g[0, 1] == pytest.approx(0.5)


def test_asymmetry_has_a_direction_and_follows_values_not_rows():
    scores = noisy(np.exp(-D / np.where(X[:, None] > X, 5, 3)))
    fit = gengrad.fit_law(scores, 0)
    assert fit.asymmetry > 0 and fit.asymmetry_p < 0.01
    assert gengrad.fit_law(scores, 0, stimuli=-X).asymmetry == pytest.approx(-fit.asymmetry)


def test_the_asymmetry_test_is_a_t_test_with_few_false_alarms():
    scores = noisy(np.full((4, 4), 0.5))
    scores[:, range(4), range(4)] = 1
    by_seed = [np.mean((p.T - p)[np.triu_indices(4, 1)]) for p in scores]
    assert gengrad.fit_law(scores, floor=0).asymmetry_p == pytest.approx(
        stats.ttest_1samp(by_seed, 0).pvalue
    )
    harder = np.exp(-D[:4, :4] / 3) * [1, 0.8, 0.6, 0.5]  # a harder stimulus is no asymmetry
    assert (
        np.mean([gengrad.fit_law(noisy(harder, seed), 0).asymmetry_p < 0.05 for seed in range(300)])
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
    for seed in range(60):
        rng = np.random.default_rng(seed)
        n = rng.integers(2, 9)
        scores = rng.choice(
            [0, 0.5, 1, -1, np.nan],
            (rng.integers(1, 4), n, n),
            p=rng.dirichlet([2, 2, 4, 0.3, 0.5]),
        )
        fit = gengrad.fit_law(scores, [None, 0][seed % 2], stimuli=range(n))
        assert fit.verdict[:30] in str(fit) and ": " in fit.verdict
    assert not [str(w.message) for w in recwarn]


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("space", [spaces.Free(2), spaces.Free(2, 1), spaces.Ring()])
@pytest.mark.parametrize("counts", [False, True])
def test_the_hand_written_normal_equations_match_finite_differences(counts, space, linear):
    rng = np.random.default_rng(0)
    observed, weight = rng.random((2, 1, 5, 5))
    own = 1 + rng.random((1, 5, 1))
    data = Counts(observed, weight) if counts else Scores(observed, weight, own, own.mT)
    points, effects = 5 * space.dims, 10 * counts
    start = 0.1 + rng.random(points + effects + (2 if counts else 4)) / 2

    def fit(v):
        x, effect, theta = np.split(v, [points, points + effects])
        held = (1,) if linear else ()
        return Fit(space, x.reshape(-1, 1, 5), effect.reshape(-1, 1, 5), theta[None], held, linear)

    def cells(v):
        return fit(v).expect(data).value.ravel()

    steps = 1e-6 * np.eye(len(start))
    jacobian = np.array([cells(start + step) - cells(start - step) for step in steps]) / 2e-6
    weighted = jacobian * weight.ravel() / (cells(start) if counts else 1)
    hessian, slope = curvature(fit(start), data)
    np.testing.assert_allclose(hessian[0], weighted @ jacobian.T, atol=1e-4)
    np.testing.assert_allclose(slope[0], weighted @ (observed.ravel() - cells(start)), atol=1e-4)


@pytest.mark.parametrize(("beta", "shape"), [(1, "exponential"), (2, "gaussian")])
@pytest.mark.parametrize(("low", "high"), [(0.3, 1), (-200, 200), (990, 1000)])
def test_a_floor_is_found_with_the_curve(beta, shape, low, high):
    scores = low + (high - low) * noisy(np.exp(-((D / 2.5) ** beta)))
    fit = gengrad.fit_law(scores)
    assert fit.shape == shape and fit.floor_ci[0] < low < fit.floor_ci[1]
    assert fit.g[0, 2] == pytest.approx(np.exp(-(0.8**beta)), abs=0.03)


def test_doubt_about_the_floor_widens_betas_interval():
    scores = noisy(np.exp(-D / 4))
    estimated, given = (gengrad.fit_law(scores, floor, stimuli=X) for floor in (None, 0))
    assert np.ptp(estimated.beta_ci) > 1.2 * np.ptp(given.beta_ci)


@pytest.mark.parametrize(
    ("g", "allowed"),
    [(np.exp(-D / 15), ("exponential", "undetermined")), (1 - D / 12, ["undetermined"])],
)
def test_a_tail_that_never_levels_off_leaves_the_floor_unknown(g, allowed):
    fit = gengrad.fit_law(noisy(g), stimuli=X)
    assert (fit.floor, fit.g) == (None, None) and fit.shape in allowed
    assert "the floor is unknown" in str(fit)


def test_a_counts_fit_is_the_multinomial_optimum():
    rng = np.random.default_rng(0)
    x, bias = np.array([0, 0.9, 2.1, 2.7, 4.2, 5]), np.array([1, 2, 1, 3, 1, 2])

    def chances(x, log_bias, beta):
        odds = np.exp(log_bias - abs(x[:, None] - x) ** beta)
        return odds / odds.sum(1, keepdims=True)

    counts = rng.multinomial([900, 300, 500, 2000, 400, 700], chances(x, np.log(bias), 1.5))
    best = optimize.minimize(
        lambda v: -(counts * np.log(chances(v[:6], v[6:12], v[12]))).sum(), [*x, *np.log(bias), 1.5]
    )
    fit = gengrad.fit_law(counts, dims=1)
    assert fit.read_as == "counts" and fit.beta == pytest.approx(best.x[12], abs=0.005)
    assert fit.bias == pytest.approx(np.exp(best.x[6:12]) / np.exp(best.x[6:12]).sum(), abs=0.005)
    shares = gengrad.fit_law(100 * counts / counts.sum(1, keepdims=True), kind="counts")
    assert shares.beta_ci[0] < 1.5 < shares.beta_ci[1]
    # Counting every trial four times is overdispersion, and makes nothing surer.
    assert np.ptp(gengrad.fit_law(4 * counts, dims=1).beta_ci) > 0.6 * np.ptp(fit.beta_ci)


def test_a_warped_circle_is_a_ring_and_six_stimuli_can_fill_a_plane():
    hues = np.arange(0, 360, 36)
    d = law.physical_distance(hues + 20 * np.sin(np.radians(2 * hues)), 360)
    fit = gengrad.fit_law(noisy(np.exp(-d / 70)), stimuli=hues, period=360)
    assert (fit.space, fit.shape) == ("ring", "exponential")
    assert fit.predict(0, 324)[0] == pytest.approx(np.exp(-d[0, -1] / 70), abs=0.03)
    corners = np.array([[0, 0], [1, 0], [2, 0], [0, 1.2], [1, 1.2], [2, 1.2]])
    assert gengrad.fit_law(noisy(np.exp(-cdist(corners, corners)), noise=0.01), 0).dims == 2


def test_one_trained_stimulus_is_fitted_against_physical_distance():
    scores = 20 + 480 * noisy(np.exp(-D[[2]] / 2), noise=0.01)
    fit = gengrad.fit_law(scores, stimuli=X, trained=[2])
    assert (fit.design, fit.space, fit.shape, fit.g) == ("partial", "physical", "exponential", None)
    assert fit.physical.scale == pytest.approx(2, rel=0.1) and "cannot show" in str(fit)


@pytest.mark.parametrize("noise", [0, 3, 25])
@pytest.mark.parametrize("floor", [None, 0])
def test_one_agent_in_every_row_is_never_flat(noise, floor):
    row = 20 + 480 * np.exp(-((X / 3) ** 2))
    fit = gengrad.fit_law(noisy(np.tile(row, (9, 1)), noise=noise), floor, stimuli=X)
    assert fit.design == "one agent" and fit.shape != "flat"
    assert floor == 0 or fit.beta_ci[0] <= 2 <= fit.beta_ci[1]


def test_a_cliff_gives_a_bound_and_no_estimate():
    fit = gengrad.fit_law(noisy(1.0 * (D < 3.5)), 0, stimuli=X)
    assert fit.beta is None and fit.beta_ci[1] == pytest.approx(20)
    assert fit.shape == "compressed" and "beta is at least" in fit.verdict


def test_a_misfit_is_told_apart_from_the_noise_of_seeds():
    bumpy = np.exp(-D / 3) + 0.25 * np.isin(D, (4, 5))
    fit = gengrad.fit_law(noisy(bumpy, noise=0.01), 0)
    assert fit.misfit > 5 * fit.seed_noise and "No curve fits" in fit.verdict
    assert fit.shape != "exponential" and gengrad.fit_law(noisy(np.exp(-D / 3)), 0).misfit is None


def test_a_shapes_name_never_contradicts_its_interval():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        g = np.exp(-((D / rng.uniform(2, 6)) ** rng.choice([0.5, 1, 1.1, 2, 6])))
        fit = gengrad.fit_law(noisy(g, seed, rng.choice([0.01, 0.1, 0.3]))[: 1 + seed % 3], 0)
        low, high = fit.beta_ci or (0, 99)
        assert {
            "exponential": 0.5 < low <= 1 <= high < 2,
            "gaussian": 1 < low <= 2 <= high < 4,
            "stretched": high < 0.97,
            "compressed": low > 1.04 and not low <= 2 <= high,
        }.get(fit.shape, True)


def test_each_stimulus_left_out_has_its_own_reason():
    scores = noisy(np.exp(-D / 3))
    scores[:, 1] = scores[:, 3, 3] = np.nan
    scores[:, 5] = -1
    notes = " ".join(gengrad.fit_law(scores, 0, stimuli=list("abcdefghi")).notes)
    for reason in "no scores: b.", "on itself is missing: d.", "not above the floor of 0: f.":
        assert reason in notes


def test_a_ring_is_found_though_no_period_is_given():
    hues = np.arange(0, 360, 30)
    g = np.exp(-law.equations.physical_distance(hues, 360) / 70)
    fit = gengrad.fit_law(noisy(g), stimuli=hues)
    assert (fit.space, fit.shape) == ("ring", "exponential")


@pytest.mark.parametrize(("beta", "shape"), [(1, "exponential"), (2, "gaussian")])
def test_subjects_may_differ_in_how_much_they_respond(beta, shape):
    tested = np.arange(-5, 6)
    for rng in np.random.default_rng(0).spawn(6):
        rate = rng.uniform(50, 200, (6, 1, 1))
        responses = rng.poisson(rate * (0.2 + np.exp(-((abs(tested) / 2) ** beta))))
        fit = gengrad.fit_law(responses, stimuli=tested, trained=0)
        assert fit.shape in (shape, "undetermined") and fit.beta_ci is not None


def test_one_row_of_scores_needs_no_brackets():
    fit = gengrad.fit_law(np.exp(-D[4] / 2), floor=0, stimuli=X, trained=4)
    assert fit.beta == pytest.approx(1, abs=0.01)
