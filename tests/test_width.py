import numpy as np
import pytest
import scipy

import gengrad
from gengrad import law
from gengrad.law.intervals import Estimate

X = np.arange(13.0)


def gradient(scale, beta=1.0, trained=X, noise=0.0, seeds=5, seed=0, x=X, low=0.0, high=1.0):
    d = abs(np.array(trained, float)[:, None] - x)
    wobble = noise * np.random.default_rng(seed).standard_normal((seeds, *d.shape))
    return low + (high - low) * (np.exp(-((d / scale) ** beta)) + wobble)


def fitted(scores, trained=X, x=X, **options):
    return gengrad.fit_law(scores, stimuli=x, trained=trained, kind="scores", **options)


@pytest.mark.parametrize("beta", [1, 2, 4])
@pytest.mark.parametrize("trained", [X, [6], [0], [2, 9]], ids=len)
def test_the_width_is_where_the_curve_is_half_way_to_the_floor(beta, trained):
    scores = gradient(3, beta, trained, noise=0.01, low=-200, high=100)
    result = fitted(scores, trained, floor=-200)
    truth = 3 * np.log(2) ** (1 / beta)
    assert result.width == pytest.approx(truth, rel=0.03) and result.width_at_least is None
    assert result.width_ci[0] < result.width < result.width_ci[1] < 1.15 * truth
    assert f"The width is {result.width:.3g}" in str(result)[:600]


def test_the_width_averages_the_sides_that_cross():
    def tent(left, right):
        return np.clip(1 - np.where(X < 5, (5 - X) / left, (X - 5) / right), 0, 1)[None]

    assert fitted(tent(4, 6), [5], floor=0).width == pytest.approx(2.5)
    assert fitted(tent(400, 6), [5], floor=0).width == pytest.approx(3)


def test_what_can_be_said_where_there_is_no_width():
    shallow = gradient(30, trained=[2], noise=0.001)
    never = fitted(shallow, [2], floor=0)
    assert (never.width, never.width_ci, never.width_at_least) == (None, None, 10)
    unknown = fitted(shallow, [2])
    assert unknown.floor is None and unknown.width is None
    half_way_to_the_lowest = -30 * np.log((1 + np.exp(-1 / 3)) / 2)
    assert unknown.width_at_least == pytest.approx(half_way_to_the_lowest, rel=0.03)
    assert any("floor is unknown" in note for note in unknown.notes)
    assert gengrad.fit_law(gradient(3)).width is None  # positions are no stimulus values


def test_a_cliff_between_two_stimuli_is_not_placed_more_surely_than_that():
    result = fitted(np.tile(1.0 * (X < 5), (5, 1, 1)), [0], floor=0)
    assert result.width_ci == pytest.approx([4, 5])


def test_widths_go_round_a_circle_and_over_uneven_steps():
    hues = np.arange(0, 360, 20.0)
    d = law.physical_distance(np.array([350.0]), 360, hues)
    own = {"own": [[1.0]]}
    circle = law.fit_law(
        np.exp(-((d / 70) ** 2)), 0, stimuli=hues, trained=[350], period=360, facts=own
    )
    assert circle["width"] == pytest.approx(70 * np.log(2) ** 0.5, rel=0.01)
    x = np.array([0, 0.4, 1.1, 2, 3.3, 4, 5.9, 8, 11])
    assert fitted(gradient(3, 1, x, x=x), x, x, floor=0).width == pytest.approx(2.08, rel=0.03)


def test_the_range_that_keeps_a_share():
    scores = np.array([[100, 470, 500, 490, 440, 480, 20.0]])
    result = fitted(scores, [2], np.arange(7), floor=0)
    assert result.tolerance.range == [1, 3] and result.tolerated(0.8).range == [1, 5]
    assert "from 1 to 3" in str(result)


@pytest.mark.parametrize("paired", [True, False])
def test_differences_of_means_are_students_and_welchs(paired):
    a, b = np.random.default_rng(3).normal(0, [[1], [3]], (2, 6))

    def estimate(x, first):
        return Estimate.of(np.append(x.mean(), (x.sum() - x) / 5), range(first, first + 6))

    peer = scipy.stats.ttest_rel(b, a) if paired else scipy.stats.ttest_ind(b, a, equal_var=False)
    _, interval = estimate(b, 0 if paired else 9).minus(estimate(a, 0))
    assert interval == pytest.approx(list(peer.confidence_interval()))


def test_a_comparison_is_on_the_physical_axis_with_one_floor():
    narrow = fitted(gradient(2, 2, noise=0.02, low=0.3))
    wide = fitted(gradient(2.5, 2, noise=0.02, low=0.3, seed=1))
    both = gengrad.compare(narrow, wide, names=["plain", "[b]mine"])
    (found,) = both.comparisons
    assert both.runs[0].floor == both.runs[1].floor == pytest.approx(0.3, abs=0.01)
    assert found.width_difference == pytest.approx(both.runs[1].width - both.runs[0].width)
    assert found.width_difference_ci[0] < 0.5 * np.log(2) ** 0.5 < found.width_difference_ci[1]
    assert found.mean_difference == pytest.approx((wide.returns - narrow.returns).mean())
    assert "[b]mine is wider than plain" in str(both) and "latent" not in str(both)


def test_a_wider_gradient_is_not_called_narrower_because_one_side_no_longer_crosses():
    def run(left, right):
        tent = np.clip(1 - np.where(X < 6, (6 - X) / left, (X - 6) / right), 0, 1)
        return fitted(np.tile(tent, (3, 1, 1)), [6], floor=0)

    both = gengrad.compare(run(4, 10), run(6, 20))
    assert [each.width for each in both.runs] == pytest.approx([3.5, 3])
    assert both.comparisons[0].width_difference == pytest.approx(1)


def test_runs_that_cannot_be_compared_get_the_reason():
    first = fitted(gradient(2), floor=0)
    far = fitted(gradient(2), X + 100, X + 100, floor=0)
    (found,) = gengrad.compare(first, far).comparisons
    assert (
        found.width_difference is found.mean_difference is None and "do not meet" in found.verdict
    )
    (found,) = gengrad.compare(first, fitted(gradient(200), floor=0)).comparisons
    assert found.width_difference is None and found.mean_difference > 0.5
    assert "at least 12" in found.verdict


@pytest.mark.parametrize(("p", "name"), [(1, "city-block"), (2, "euclidean")])
@pytest.mark.parametrize("is_square", [False, True])
def test_a_grid_tells_city_block_from_euclidean(p, name, is_square):
    side = 4 if is_square else 7
    points = [(a, 10.0 * b) for a in range(side) for b in range(side)]
    trained = points if is_square else [(3, 30.0)]
    differences = (np.array(trained)[:, None] - points) / [2, 30]
    scores = np.exp(-np.linalg.norm(differences, p, axis=-1))
    scores = scores + np.random.default_rng(p).normal(0, 0.02, (5, *scores.shape))
    result = fitted(scores, trained, points, floor=0)
    assert result.metric.better == name and result.metric.weight == pytest.approx(2 / 30, rel=0.1)
    assert [each.width for each in result.widths] == pytest.approx([1.386, 20.8], rel=0.07)
    assert result.width is None and "(down)" in str(result)


@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_the_width_is_in_the_stimulus_own_units_however_small(unit):
    result = fitted(gradient(3, 2), X * unit, X * unit, floor=0)
    assert result.width / unit == pytest.approx(3 * np.log(2) ** 0.5, rel=0.01)


def test_a_trained_value_outside_the_tested_ones_gives_no_width():
    result = fitted(gradient(3, 2, [-2]), [-2], floor=0)
    assert result.width is result.tolerance is None and "its trained value" in str(result.notes)


def test_one_seeds_rows_that_are_one_agent_have_an_interval_from_episodes():
    by_episode = gradient(3, trained=[6] * 13, noise=0.05, seeds=10)
    facts = {"by_episode": by_episode, "own_by_episode": by_episode.diagonal(0, 1, 2)}
    result = law.fit_law(by_episode.mean(0), 0, stimuli=X, facts=facts)
    assert result["design"] == "one agent" and result["width_ci"][0] < 2.08 < result["width_ci"][1]


def test_a_mixtures_width_runs_from_its_mean_and_a_hole_is_named():
    scores = np.exp(-((abs(abs(X - 6) - 3) / 1.5) ** 2))[None]
    facts = {"mixture": [3, 9], "own": [[1.0]]}
    result = law.fit_law(scores, 0, stimuli=X, trained=[6], facts=facts)
    assert result["width"] == pytest.approx(3 + 1.5 * np.log(2) ** 0.5, rel=0.02)
    assert "collapses between" in result["warning"] and "Left out" not in str(result["notes"])


@pytest.mark.parametrize("first_seed", [0, 10])
def test_a_files_groups_are_paired_by_the_numbers_of_their_seeds(first_seed):
    with open("groups.csv", "w") as file:
        print("method,seed,train,test,score", file=file)
        for name, first in ("old", 0), ("new", first_seed):
            for (seed, _, x), score in np.ndenumerate(gradient(3, trained=[0], noise=0.01)):
                print(f"{name},{first + seed},0,{x},{score}", file=file)
    assert gengrad.fit("groups.csv", floor=0).comparisons[0].paired == (first_seed == 0)


def test_one_small_drop_at_the_end_is_no_floor():
    result = fitted(np.array([[500, 500, 500, 500, 467.0]]), [0.5], [0.25, 0.5, 1, 2, 4])
    assert result.floor is result.width is None and result.shape in ("flat", "undetermined")


def test_a_mixture_is_compared_with_the_agents_of_its_own_stimuli_and_not_of_its_mean():
    each = fitted(gradient(2, 2, noise=0.01), floor=0)
    scores = gradient(2, 2, [3, 9], noise=0.01).max(1, keepdims=True)
    facts = {"mixture": [3, 9], "own": np.ones((5, 1))}
    mixed = gengrad.sweep.plain(law.fit_law(scores, 0, stimuli=X, trained=[6], facts=facts))
    assert mixed["beta"] == pytest.approx(2, rel=0.1)
    (found,) = gengrad.compare(each, mixed).comparisons
    assert found.mean_difference == pytest.approx(scores.mean() - each.returns[:, [3, 9]].mean())
    assert "trained on 3.0, 9.0" in found.verdict
