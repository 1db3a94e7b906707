"""The whole analysis of a train-by-test table: its design, its space, its curve and its floor."""

from collections.abc import Hashable, Mapping

import numpy as np
import scipy
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from .. import metrics
from ..support import Array, InputError, Json
from . import forecasts, grids, maps, verdict
from .designs import (
    FEWEST_STIMULI,
    Design,
    Labels,
    as_label,
    as_numbers,
    choose_design,
    left_out_notes,
)
from .equations import (
    asymmetry,
    known_mean,
    physical_distance,
    shepard_normalize,
    triangle_breaks,
)
from .evidence import CountEvidence, Evidence, ScoreEvidence
from .fitting import FLOOR
from .intervals import jackknife, student, without_each_seed
from .profiles import usable_scores
from .questions import Question, check_question, checked_labels, checked_scores, names_of
from .search import Candidate, Search, dissimilarity, physical_candidate
from .spaces import Free, Ring
from .width import add_width

FLAT = 0.1  # scores that scatter by less than this share of their size may be called flat
NOBODY = "no agent did well on its own stimulus, which more training steps may mend"


def fit_law(
    scores: ArrayLike,
    floor: float | None = None,
    seed: int = 0,
    *,
    stimuli: Labels | None = None,
    trained: Labels | None = None,
    period: float | None = None,
    dims: int | None = None,
    p: float | None = None,
    counts: bool = False,
    measure: str = "the score",
    excuses: Mapping[Hashable, str] | None = None,
    facts: Json | None = None,
) -> Json:
    """Test the law on scores[seed, trained on, tested on], or on one matrix. NaN is missing.

    `floor` is the score that means that nothing carried over, which is estimated if it is None.
    The columns are the `stimuli`, and so are the rows unless they are `trained`. Numbers, which may
    repeat with a `period`, add the physical space. With `counts`, the columns are responses.
    `measure` names the scores in the verdict, and `excuses` say why a row is empty. `facts` are
    what else a study knows, such as its `failed` agents and their `own` scores. They join
    the result.
    """
    returns = checked_scores(scores)
    if trained is None and returns.shape[1] != returns.shape[2]:
        raise InputError(
            f"scores of shape {returns.shape[1:]} are not square: give stimuli= and trained="
        )
    tested = checked_labels(stimuli, returns.shape[2], "stimuli", "column")
    rows = (
        tested if trained is None else checked_labels(trained, returns.shape[1], "trained", "row")
    )
    question = Question(floor, period, dims, p, seed, counts)
    check_question(question, tested)
    result = maps.empty_result()
    result |= {"measure": measure, "returns": returns, "period": period}
    result |= {"stimuli": names_of(tested), "trained": names_of(rows)}
    result["has_values"] = stimuli is not None
    result |= {"seeds": list(range(len(returns))), **(facts or {})}
    returns = usable_scores(result)
    result["asked"] = {"floor": floor, "period": period, "dims": dims, "p": p}
    if floor is not None:
        result |= {"floor": floor, "floor_source": "given"}
    mixture = [as_label(each) for each in result.get("mixture", ())]
    if counts:
        design = _counts_design(returns, rows, tested)
    else:
        design = choose_design(returns, rows, tested, floor, excuses or {}, mixture)
    result["design"] = design.name
    result["notes"] = [*result.get("remarks", []), *design.notes]
    if design.name == "one agent":
        result["origin"] = names_of(design.trained)[0]
    result["fitted"] = [tested.index(label) for label in design.tested]
    with threadpool_limits(1):
        reason = _fit(result, design, question)
    _add_directed_figures(result, returns, rows, tested, question)
    add_width(result)
    return result | {"verdict": verdict.in_words(result, reason)}


def refit(result: Json, floor: float) -> Json:
    """Return a gradient's result as it would be with this floor."""
    if (
        result["kind"] != "gradient"
        or result["returns"] is None
        or result.get("read_as") == "counts"
    ):
        raise InputError("only a gradient of scores has a floor")
    asked = result["asked"] | {"floor": floor}
    fitted = {*maps.empty_result(), "asked", "verdict", "fitted", "origin"} - {"readout"}
    facts = {name: value for name, value in result.items() if name not in fitted}
    if result["has_values"]:
        asked |= {"stimuli": result["stimuli"], "trained": result["trained"]}
    return fit_law(result["returns"], **asked, facts=facts)


def _counts_design(counts: Array, stimuli: Labels, responses: Labels) -> Design:
    """Pool the subjects, and keep the stimuli that were shown."""
    if (counts < 0).any():
        raise InputError("counts must be 0 or more")
    pooled = np.where(np.isnan(counts).all(0), np.nan, np.nansum(counts, 0))
    shown = [i for i in range(len(stimuli)) if np.nansum(pooled[i]) > 0]
    values = as_numbers(stimuli)
    if values is not None:
        shown.sort(key=lambda i: values[i])
    place = {label: j for j, label in enumerate(responses)}
    shown = [i for i in shown if stimuli[i] in place]
    labels = [stimuli[i] for i in shown]
    square = pooled[np.ix_(shown, [place[label] for label in labels])]
    reasons = {label: "it was never shown" for label in responses if label not in labels}
    reasons |= {label: "it is not among the responses" for label in stimuli if label not in place}
    return Design("square", square[None], labels, labels, left_out_notes(reasons))


class _Units:
    """The scores' own scale: 0 at the floor, or at a rough guess of it, and 1 at the own scores."""

    def __init__(self, design: Design, floor: float | None) -> None:
        mean = known_mean(design.scores)
        own = mean[design.is_own() & ~np.isnan(mean)]
        self.top = float(own.mean() if len(own) else np.nanmax(mean))
        if not len(own) and 0 <= np.nanmin(mean) <= self.top <= 1:
            self.top = 1.0  # similarities with no diagonal
        self.zero = float(np.nanmin(mean)) if floor is None else floor
        self.span = self.top - self.zero


def _fit(result: Json, design: Design, question: Question) -> str:
    """Add to `result` all that the curve shows. Return the reason, if there is none."""
    distances = design.distances(question.period)
    if lack := _what_is_lacking(design, distances, question):
        if len(design.tested) > maps.MOST_STIMULI and design.name == "square":
            mean = known_mean(design.scores)
            pooled = known_mean(np.array([mean, mean.T]))
            result |= maps.simplest_map(
                dissimilarity(pooled), question.dims, question.p, question.seed
            )
        return lack
    rng = np.random.default_rng(question.seed)
    units = _Units(design, question.floor)
    evidence: Evidence
    if question.are_counts:
        evidence = CountEvidence(design.scores[0], rng)
    elif flat := _flatness(
        design, units, question.floor, most=0.01 if question.floor is not None else 0
    ):
        result["shape"] = "flat"
        return flat
    elif units.span <= 0:
        return "the scores on the trained stimuli are no higher than the others"
    else:
        scores = (design.scores - units.zero) / units.span
        is_square = design.name == "square"
        evidence = ScoreEvidence(
            scores, design.is_own(), is_square, question.floor is not None, rng
        )
    if np.ptp(evidence.rough_g[evidence.others]) < 1e-9:
        return "every other stimulus scores the same, so the fall lies between the ones tested"
    physical = _physical_fit(result, design, evidence, question)
    judged = _judge_spaces(design, physical, evidence, question, rng)
    chosen = next(iter(judged.values()))
    _add_curves(result, judged, evidence, units)
    if "latent" in judged:
        _add_map(result, judged["latent"], evidence, question)
    if chosen.has_curve:
        _add_checks(result, design, chosen, evidence)
        return ""
    result["metric"] = None
    if not question.are_counts and (flat := _flatness(design, units, question.floor, most=FLAT)):
        result["shape"] = "flat"
        return flat
    return "no curve predicts new cells better than a constant"


def _what_is_lacking(design: Design, distances: Array | None, question: Question) -> str:
    known = ~np.isnan(known_mean(design.scores))
    n = len(design.tested)
    if design.name == "square":
        pairs = np.triu(known | known.T, 1).sum()
        if n > maps.MOST_STIMULI:
            return f"past {maps.MOST_STIMULI} stimuli there is a map but no curve"
        if n < FEWEST_STIMULI or pairs < Free(question.dims or 1).unknowns(n) + 5:
            return f"a curve needs {FEWEST_STIMULI} usable stimuli, and more pairs than unknowns"
        return ""
    if question.dims or question.p:
        raise InputError("dims and p need a square table: this one shows physical distance alone")
    if not known.any():
        return NOBODY
    if distances is None:
        return "with few trained stimuli, a curve needs stimuli that are numbers"
    wanted = 5 if question.floor is None else 4
    if len(np.unique(distances[known].round(9))) < wanted:
        curve = "a curve and its floor need" if question.floor is None else "a curve needs"
        return f"{curve} scores at {wanted} distances from the trained stimuli, 0 included"
    return ""


def _flatness(design: Design, units: _Units, floor: float | None, most: float) -> str:
    """Describe the scores if they scatter by at most a share of their size, above any floor."""
    mean = known_mean(design.scores)
    size = abs(units.top) if floor is None else units.span
    is_own = design.is_own()
    drop = abs(units.top - np.nanmean(mean[~is_own])) if is_own.any() else 0
    if max(np.nanstd(mean), drop / 2) > (most + 1e-12) * size:
        return ""
    return f"it stays near {np.nanmean(mean):.3g} whatever the change"


def _physical_fit(
    result: Json, design: Design, evidence: Evidence, question: Question
) -> Candidate | None:
    """Fit the stimuli's own distances. Two parameters add the question of their metric."""
    differences = design.differences(question.period)
    if differences is None:
        return None
    if len(differences) == 1:
        return physical_candidate(differences[0], evidence)
    candidate, result["metric"] = grids.judge_metrics(differences, evidence)
    return candidate


def _judge_spaces(
    design: Design,
    physical: Candidate | None,
    evidence: Evidence,
    question: Question,
    rng: np.random.Generator,
) -> dict[str, verdict.Judgement]:
    """Judge the curve in the physical space and in the best latent one. The better comes first."""
    candidates: dict[str, Candidate] = {}
    tried: list[Candidate] = []
    if design.name == "square":
        search = Search(evidence, as_numbers(design.tested), question.period, rng)
        candidates["latent"] = search.best(question.dims, question.p)
        tried = search.tried
    if physical is not None:
        candidates["physical"] = physical
    best = next(iter(candidates))
    if len(candidates) == 2 and not (question.dims or question.p):
        both = (each.errors for each in candidates.values())
        best = "latent" if evidence.predicts_better(*both) else "physical"
    # A space that predicts a little better, though not clearly, may yet be the true one.
    errors = candidates[best].errors
    contenders = [each for each in tried if evidence.predicts_better(each.errors, errors)]
    is_untested = not evidence.could_refute(Free(2).unknowns(len(design.tested)))
    if is_untested and candidates[best].fit.space.dims == 1:
        contenders += [each for each in tried if each.fit.space.dims == 2]
    judged = {best: verdict.judge(candidates.pop(best), evidence, contenders)}
    return judged | {name: verdict.judge(other, evidence) for name, other in candidates.items()}


def _add_curves(
    result: Json, judged: dict[str, verdict.Judgement], evidence: Evidence, units: _Units
) -> None:
    """Add the verdict's figures, the floor, and each space's curves."""
    chosen = next(iter(judged.values()))
    result |= verdict.beta_fields(chosen) | {"shape": chosen.shape, "space": chosen.fit.space.name}
    if chosen.misfit is not None and chosen.has_curve:
        result["misfit"], result["seed_noise"] = chosen.misfit
    floor: float | None = 0.0
    if isinstance(evidence, ScoreEvidence):
        floor = None if chosen.floor_reach == np.inf else float(chosen.best.theta[0, FLOOR])
        observed = np.where(evidence.whole.weight > 0, evidence.whole.observed, np.nan)[0]
        if floor is None:
            result["observed"] = units.zero + units.span * observed
        else:
            result["observed"] = (observed - floor) / evidence.whole.span(np.array(floor))[0]
        if floor is not None and not evidence.knows_floor:
            ends = floor + chosen.floor_reach * np.array([-1, 1])
            result["floor"] = units.zero + units.span * floor
            result["floor_ci"] = units.zero + units.span * ends
            result["floor_source"] = "estimated"
    else:
        assert isinstance(evidence, CountEvidence)
        _add_counts_figures(result, chosen, evidence)
    for name, each in judged.items():
        result[name] = verdict.curve_fields(each, evidence, floor)
        if floor is None:
            fields = result[name]
            fields["band"] = units.zero + units.span * fields["band"]
            fields["curves"] = {k: units.zero + units.span * y for k, y in fields["curves"].items()}


def _add_counts_figures(result: Json, chosen: verdict.Judgement, evidence: CountEvidence) -> None:
    result["observed"] = shepard_normalize(evidence.whole.observed[0])
    bias = np.exp(chosen.fit.effects[1, 0] - chosen.fit.effects[1, 0].max())
    result["bias"] = bias / bias.sum()
    if not evidence.are_whole:
        result["notes"].append("The number of trials is unknown, so the residuals set the noise.")
        return
    result["dispersion"] = evidence.dispersion(chosen.fit) * evidence.unit
    if result["dispersion"] > 1.5:
        result["notes"].append(
            f"The counts vary {result['dispersion']:.1f} times as much about the curve as "
            "independent trials would, and beta's interval allows for that."
        )


def _add_map(
    result: Json, latent: verdict.Judgement, evidence: Evidence, question: Question
) -> None:
    """Add the NMDS map, or the fitted points where most pairs are too far apart for NMDS."""
    space = latent.fit.space
    x = latent.fit.x[:, 0]
    if isinstance(space, Ring):  # it is drawn in a plane
        x = np.vstack([np.cos(x), np.sin(x)])
    p = question.p or (space.p if isinstance(space, Free) else 2)
    order = dissimilarity(np.where(np.isnan(result["observed"]), np.nan, evidence.rough_g))
    try:
        result |= maps.embed(order, len(x), p, question.seed, starts=20 if len(order) < 100 else 1)
    except InputError:  # the known pairs fall into groups, or are all alike
        result["notes"].append("The known pairs do not link all the stimuli, so there is no map.")
        result |= {"dims": len(x), "p": p}
        return
    if result["collapsed"]:
        result["points"] = x.T - x.mean(1)
        result["stress"] = metrics.stress(order, result["points"], p=p)
        result["notes"].append(
            "NMDS collapsed into clumps, so the map shows the points fitted with the curve."
        )


def _add_checks(
    result: Json, design: Design, chosen: verdict.Judgement, evidence: Evidence
) -> None:
    """Add the tests of the triangle inequality and of predictions, or say why there are none."""
    if design.name != "square":
        result["notes"].append(
            "With few trained stimuli, the curve is fitted against physical distance. That cannot "
            "show a latent space, in which the shape may differ, nor g or asymmetry, nor tell a "
            "far stimulus from a hard one."
        )
        return
    if chosen.floor_reach == np.inf:
        return
    g = result["observed"]
    result["triangle"] = {
        "shepard": triangle_breaks(g, 1),
        "fitted": triangle_breaks(g, chosen.fit.beta),
    }
    values = as_numbers(design.tested)
    if values is not None:
        result["prediction"] = forecasts.check_predictions(chosen.fit, evidence.whole, g, values)


def _add_directed_figures(
    result: Json, returns: Array, trained: Labels, tested: Labels, question: Question
) -> None:
    """Add g, asymmetry and tolerance, which count each score from the floor."""
    notes = result["notes"]
    floor = 0.0 if question.are_counts else result["floor"]
    if floor is None and result["shape"] != "flat":
        why = "The scores do not level off" if result["beta_ci"] else "There is no curve"
        notes.append(f"{why}, so the floor is unknown, and g with it. --floor gives one.")
    if result["design"] == "one agent" or list(trained) != list(tested):
        return
    versions = np.concatenate([known_mean(returns)[None], without_each_seed(returns)])
    if floor is not None:
        result["clipped"] = int((versions[0] < floor).sum())
        if result["clipped"] and result["floor_source"] == "given":
            notes.append(
                f"{result['clipped']} mean scores lay below the floor of {floor:g} and count as 0."
            )
        versions = (versions - floor).clip(min=0)
        result["g"] = _generalization(versions[0])
    if question.are_counts or isinstance(tested[0], tuple):  # a grid has no one direction
        return
    if (versions < 0).any():  # shares mean nothing, so take each score less the one at home
        own = np.diagonal(versions, 0, 1, 2)[:, None, :]
        versions = 1 + (versions - own) / (np.ptp(versions[~np.isnan(versions)]) or 1)
    else:
        result["directed"] = versions[0]
    values = as_numbers(tested)
    order = np.arange(len(tested)) if values is None else np.argsort(values)
    result |= _asymmetry_test(versions[:, order][:, :, order])
    if len(returns) < 2:
        notes.append("One seed cannot show how seeds vary, so asymmetry is untested.")
    has_shares = result["directed"] is not None and (versions[0].diagonal() > 0).any()
    if values is not None and len(values) <= maps.MOST_STIMULI and has_shares:
        change = physical_distance(values, question.period)
        result["tolerance"] = forecasts.tolerance(versions[0], change, 0.9)


def _generalization(above_floor: Array) -> Array:
    """Return g. With no diagonal at all, the scores are taken as similarities out of 1, or more."""
    if not np.isnan(above_floor.diagonal()).all():
        return shepard_normalize(above_floor)
    shares = above_floor / np.nanmax(above_floor, initial=1)
    np.fill_diagonal(shares, 1)
    g = shepard_normalize(shares)
    np.fill_diagonal(g, np.nan)
    return g


def _asymmetry_test(versions: Array) -> Json:
    """A t-test over seeds: a permutation test of 5 seeds could never reach 5%."""
    value, *left_out = asymmetry(versions)
    if len(left_out) < 2 or np.isnan([value, *left_out]).any():
        return {"asymmetry": value}
    half = float(jackknife(np.array(left_out)))
    freedom = len(left_out) - 1
    t = abs(value) / (half + 1e-12) * student(freedom)
    return {
        "asymmetry": value,
        "asymmetry_ci": [value - half, value + half],
        "asymmetry_p": 2 * scipy.special.stdtr(freedom, -t),
    }
