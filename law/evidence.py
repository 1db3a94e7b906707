"""How well a fit predicts, and how sure it is: for scores, and for counts.

Scores are refitted without some of them. That shows which fit predicts best, and, by the
jackknife, how much a parameter would vary. Counts know their own noise, up to overdispersion.
"""

import functools

import numpy as np
import scipy
from numpy.random import Generator

from ..support import Array
from .equations import both_ways, known_mean, shepard_normalize
from .fitting import FLOOR, Fit, refine
from .intervals import MOST_GROUPS, student, without_each_seed
from .likelihoods import Counts, Likelihood, Scores

MOST_TRIALS = 50  # refits, to test one fit's predictions


class Evidence:
    """What the search for a space and the verdict ask of the data."""

    whole: Likelihood
    held: tuple[int, ...] = ()  # the parameters that are known
    rough_g: Array  # good enough to start from
    faintest: float  # the least g that still says how far apart two stimuli are
    others: Array  # the cells that are known, and lie off the agents' own stimuli
    cells: int  # how many of them are independent

    def errors(self, fit: Fit) -> Array:
        """Return how badly a fit is expected to predict new data, in independent parts."""
        raise NotImplementedError

    def constant_errors(self) -> Array:
        """Return the same for a constant, to which every other stimulus is as far as any."""
        raise NotImplementedError

    def beats(self, errors: Array, others: Array, margin: float = 1.0) -> bool:
        """Say whether some errors are clearly below `margin` times the others."""
        raise NotImplementedError

    def predicts_better(self, errors: Array, others: Array) -> bool:
        """Say whether some errors are below the others at all."""
        return self.beats(errors, others)

    def could_refute(self, unknowns: int) -> bool:
        """Say whether the data could have refuted a line, in favour of so many unknowns."""
        return True

    def resamples(self) -> dict[str, Likelihood]:
        """Return sets of versions of the data, each of which lacks one group of them."""
        raise NotImplementedError

    def allowance(self, fit: Fit) -> float:
        """Return by how much the loss may rise within a 95% interval, if cells are independent."""
        raise NotImplementedError

    def is_independent(self) -> bool:
        """Say whether that allowance is enough, with no jackknife."""
        return False


class ScoreEvidence(Evidence):
    """Scores [seed, trained, tested], in units where a known floor is 0 and own scores are near 1.

    `is_own` marks each agent's own stimulus. If `paired`, both directions are pooled, as in g.
    """

    faintest = 0.1

    def __init__(
        self, scores: Array, is_own: Array, paired: bool, knows_floor: bool, rng: Generator
    ) -> None:
        self.is_own = is_own
        self.paired = paired
        self.knows_floor = knows_floor
        self.held = (FLOOR,) if knows_floor else ()
        self.mean = known_mean(scores)
        # Where no agent was tested on its own stimulus, the curve's height finds that score.
        self.own = np.nan_to_num(self.own_scores(self.mean), nan=1.0)
        self.whole: Scores = self.likelihood(self.mean[None])
        self.others = (self.whole.weight[0] > 0) & ~is_own
        self.cells = int(self.others.sum()) // (2 if paired else 1)
        g = self.whole.observed[0] / self.whole.span(np.zeros(1))[0]
        self.rough_g = np.where(self.whole.weight[0] > 0, g, np.nan)
        rest = without_each_seed(scores)
        self.without_seed = np.where(np.isnan(rest), self.mean, rest)
        self.folds = self.deal_cells(rng)
        self.agents = self.deal_agents(rng) if len(rest) == 0 else self.folds[:0]

    def own_scores(self, means: Array) -> Array:
        """Return each agent's score on its own stimulus."""
        return known_mean(np.where(self.is_own, means, np.nan), axis=-1)

    def likelihood(self, means: Array) -> Scores:
        """Return versions of the mean scores, with NaN where they are missing, as a likelihood."""
        own = self.own_scores(means)
        own = np.where(np.isnan(own), self.own, own)
        observed = means.clip(min=0) if self.knows_floor else means
        row_own = column_own = own[:, :, None]
        size = self.own.clip(min=0.2)[:, None] ** 2
        if self.paired:
            observed = both_ways(observed)
            column_own = own[:, None, :]
            size = np.sqrt(size * size.T)
            if self.knows_floor:
                observed = np.sqrt(observed * observed.mT)
            else:  # the geometric mean would need the floor
                observed = (observed + observed.mT) / 2
        return Scores(np.nan_to_num(observed), ~np.isnan(observed) / size, row_own, column_own)

    def deal_cells(self, rng: Generator) -> Array:
        """Deal the cells into folds. Every stimulus loses about as many to each."""
        if self.paired:
            rank = rng.permutation(len(self.mean))
            fold = (rank[:, None] + rank) % min(len(rank), MOST_GROUPS)
        else:
            fold = self.others.cumsum().reshape(self.others.shape) % MOST_GROUPS
        return np.array([self.others & (fold == k) for k in np.unique(fold[self.others])])

    def deal_agents(self, rng: Generator) -> Array:
        """Deal one seed's agents into folds, if their rows are separate measurements.

        An agent's quirks run through its whole row. They are noise, but only other agents show it.
        """
        rows = len(self.mean)
        is_mirrored = self.paired and not (abs(self.mean - self.mean.T) > 1e-9).any()
        if is_mirrored or rows < 3:
            return self.folds[:0]
        fold = rng.permutation(rows) % (rows if rows <= 2 * MOST_GROUPS else MOST_GROUPS)
        known = self.others & ~np.isnan(self.mean)
        folds = np.array([known & (fold[:, None] == k) for k in range(fold.max() + 1)])
        return np.asarray(folds[folds.any((1, 2))])

    def levelled(self, versions: Array) -> Array:
        """Give each version the level and the height of the mean.

        One subject may respond twice as much as another to everything. That is no noise in the
        shape, and would hide how much better a curve predicts than a constant.
        """
        known = ~np.isnan(self.mean)
        profile = np.stack([np.ones(known.sum()), self.mean[known]], axis=1)
        changes = (versions - self.mean)[:, known].T
        explained = profile @ np.linalg.lstsq(profile, changes)[0]
        levelled = versions.copy()
        levelled[:, known] -= explained.T
        return levelled

    @functools.cached_property
    def trials(self) -> tuple[Scores, Array, Array]:
        """Versions to fit, the cells that each one hides, and the values to predict there.

        A spare dimension could learn an agent's quirks, and predict the rest of its row. So the
        hidden cells are taken from a hidden seed, or with one seed from a hidden agent.
        """
        if len(self.agents) and self.paired:
            directed = self.mean.clip(min=0) if self.knows_floor else self.mean
            training = self.likelihood(np.where(self.agents, np.nan, self.mean))
            return training, self.agents, np.nan_to_num(directed)[None]
        rest = self.without_seed if len(self.without_seed) else self.mean[None]
        if not self.paired:
            rest = self.levelled(rest)
        fold, seed = np.indices((len(self.folds), len(rest))).reshape(2, -1)
        if len(fold) > MOST_TRIALS or self.others.size > 400:
            keep = (fold - seed) % min(len(rest), len(self.folds)) == 0
            fold = fold[keep]
            seed = seed[keep]
        everything = self.whole.observed
        # What the hidden seed alone would show, to first order.
        alone = everything + (len(rest) - 1) * (everything - self.likelihood(rest).observed)
        training = self.likelihood(np.where(self.folds[fold], np.nan, rest[seed]))
        return training, self.folds[fold], alone[seed]

    def held_out(self, predicted: Array) -> Array:
        """Return the squared errors on hidden cells, less the scatter that nothing predicts."""
        _, hidden, actual = self.trials
        excess = (predicted - actual) ** 2 - (self.whole.observed - actual) ** 2
        errors = np.where(hidden, self.whole.weight * excess, np.nan)
        if len(self.agents) and self.paired:
            return known_mean(errors, axis=(1, 2))
        return np.asarray(known_mean(errors)[np.triu(self.others) if self.paired else self.others])

    def errors(self, fit: Fit) -> Array:
        """Refit without the hidden cells, and predict them."""
        training = self.trials[0]
        fits, _ = refine(fit, training, steps=25, tolerance=1e-3, damping=1e-3)
        return self.held_out(fits.expect(training).value)

    def constant_errors(self) -> Array:
        """Predict each hidden cell by the mean of the others."""
        training = self.trials[0]
        weight = training.weight * self.others
        mean = (weight * training.observed).sum((1, 2)) / (weight.sum((1, 2)) + 1e-12)
        return self.held_out(mean[:, None, None])

    def beats(self, errors: Array, others: Array, margin: float = 1.0) -> bool:
        """Ask for two standard errors or, since a few huge errors blunt that test, for a third."""
        gain = margin * others - errors - 1e-7
        is_clear = gain.mean() * np.sqrt(len(gain) - 1) > 2 * gain.std()
        return bool(is_clear or 1e-5 < 3 * errors.mean() < others.mean())

    def predicts_better(self, errors: Array, others: Array) -> bool:
        """Compare the mean errors."""
        return bool(errors.mean() < others.mean() - 1e-9)

    def resamples(self) -> dict[str, Likelihood]:
        """Leave out seeds or agents, which shows the noise of training, and then cells, which
        shows the noise of one matrix and the curve's misfit."""
        versions = {
            "seeds": self.without_seed,
            "agents": np.where(self.agents, np.nan, self.mean),
            "cells": np.where(self.folds, np.nan, self.mean),
        }
        return {name: self.likelihood(means) for name, means in versions.items() if len(means) > 1}

    def freedom(self, fit: Fit) -> int:
        """Return the degrees of freedom of the residuals."""
        has_own = bool((self.whole.weight[0] * self.is_own).any())
        return max(self.cells + has_own - fit.unknowns(), 1)

    def allowance(self, fit: Fit) -> float:
        """Judge the noise by the residuals."""
        freedom = self.freedom(fit)
        return student(freedom) ** 2 * float(fit.loss(self.whole)[0]) / freedom

    def misfit(self, fit: Fit) -> tuple[float, float] | None:
        """Return the size of the residuals and of the seeds' noise, if there are seeds."""
        if not len(self.without_seed):
            return None
        versions = self.likelihood(self.without_seed).observed
        noise = self.whole.weight[0] * (len(versions) - 1) * versions.var(0)
        residual = self.whole.deviance(fit.expect(self.whole).value)[0]
        inflation = self.cells / self.freedom(fit)
        return (inflation * residual[self.others].mean()) ** 0.5, noise[self.others].mean() ** 0.5


class CountEvidence(Evidence):
    """Counts [stimulus, response]. Shares of a row are counts whose number of trials is unknown."""

    faintest = 1e-4

    def __init__(self, counts: Array, rng: Generator) -> None:
        known = ~np.isnan(counts)
        counts = np.nan_to_num(counts)
        self.are_whole = bool((counts % 1 == 0).all())
        self.trials = float(counts.sum()) if self.are_whole else 100.0 * len(counts)
        self.unit = counts.sum() / len(counts)  # the loss is per trial of a row, and so near 1
        self.whole: Counts = Counts(counts[None] / self.unit, 1.0 * known[None])
        self.others = known & ~np.eye(len(counts), dtype=bool)
        self.cells = int(np.triu(self.others | self.others.T).sum())
        smoothed = counts + 0.002 * self.unit * np.eye(len(counts))
        pooled = (smoothed + smoothed.T) / 2
        # Where one direction has no confusion, its mean still says that the pair is near.
        self.rough_g = np.maximum(shepard_normalize(smoothed), shepard_normalize(pooled) / 2)
        self.rng = rng

    def dispersion(self, fit: Fit) -> float:
        """Return the variance of a cell as a multiple of its mean, in units of a row.

        That is the deviance over its degrees of freedom, to which a cell that expects next to
        nothing adds next to nothing. True counts vary at least as Poisson's do, and a sparse table,
        which says little more, is drawn towards that.
        """
        expected = fit.expect(self.whole).value[self.whole.weight > 0]
        loss = fit.loss(self.whole).item()
        poisson = 1 / self.unit if self.are_whole else 1e-9
        prior = 0.15 * (expected < poisson / 2).sum() if self.are_whole else 0
        found = max(loss / len(expected), poisson)
        for _ in range(10):
            freedom = _expected_deviance(expected / found).sum() - fit.unknowns()
            freedom = max(freedom, len(self.others))
            found = max((loss + prior * poisson) / (freedom + prior), poisson)
        return float(found)

    def errors(self, fit: Fit) -> Array:
        """Return what an information criterion needs: the loss, unknowns and dispersion."""
        return np.array([fit.loss(self.whole).item(), fit.unknowns(), self.dispersion(fit)])

    def constant_errors(self) -> Array:
        """Return the same for a model with one similarity between any two stimuli."""
        observed = self.whole.observed[0]
        weight = self.whole.weight[0]
        expected = weight.copy()
        for _ in range(50):  # iterative proportional fitting
            expected *= observed.sum(1, keepdims=True) / (expected.sum(1, keepdims=True) + 1e-300)
            expected *= observed.sum(0) / (expected.sum(0) + 1e-300)
            expected[self.others] *= observed[self.others].sum() / (
                expected[self.others].sum() + 1e-300
            )
        return np.array([self.whole.deviance(expected + 1e-300).sum(), 2 * len(observed), np.inf])

    def beats(self, errors: Array, others: Array, margin: float = 1.0) -> bool:
        """Charge 3 for each further unknown, since free points gain more by chance than 1 each."""
        return self.lead(errors, others, price=3) > (2 if margin < 1 else 0)

    def predicts_better(self, errors: Array, others: Array) -> bool:
        """Compare by Akaike's criterion."""
        return self.lead(errors, others, price=2) > 1e-6

    def could_refute(self, unknowns: int) -> bool:
        """A few chains of confusions can always be laid out on a line."""
        is_confused = self.whole.observed[0] * self.others > 0
        return bool(np.triu(is_confused | is_confused.T).sum() >= unknowns)

    def lead(self, errors: Array, others: Array, price: float) -> float:
        """Return the gain in deviance, by the better fit's dispersion, less the unknowns' price."""
        (loss, unknowns, dispersion) = errors
        (other_loss, other_unknowns, other_dispersion) = others
        gain = (other_loss - loss) / min(dispersion, other_dispersion)
        return float(gain - price * (unknowns - other_unknowns))

    def resamples(self) -> dict[str, Likelihood]:
        """Leave out each tenth of the trials."""
        per_row = self.trials / len(self.others)
        counts = np.round(self.whole.observed[0] * per_row).astype(int)
        tenths = self.rng.multinomial(counts, np.full(MOST_GROUPS, 1 / MOST_GROUPS))
        rest = (counts - tenths.transpose(2, 0, 1)) / (per_row * (1 - 1 / MOST_GROUPS))
        return {"trials": Counts(rest, self.whole.weight)}

    def allowance(self, fit: Fit) -> float:
        """Return the likelihood ratio test's threshold, widened for any overdispersion.

        It is widened too where few confusions have to place many points, which flatters the fit.
        """
        confusions = max((self.whole.observed[0] * self.others > 0).sum(), 1)
        scarcity = 1 + fit.space.unknowns(len(self.others)) / confusions
        return float(student(max(self.cells, 5)) ** 2 * self.dispersion(fit) * scarcity)

    def is_independent(self) -> bool:
        """Trials are independent, as far as the dispersion does not say otherwise."""
        return True


def _expected_deviance(mean: Array) -> Array:
    """Return the mean deviance of a Poisson count, which is 1 for a large one.

    >>> _expected_deviance(np.array([1e-9, 1.0, 1e3])).round(2).tolist()
    [0.0, 1.14, 1.0]
    """
    means = np.geomspace(1e-6, 30, 80)[:, None]
    count = np.arange(100)
    chance = np.exp(count * np.log(means) - means - scipy.special.gammaln(count + 1))
    table = (chance * 2 * scipy.special.kl_div(count, means)).sum(1)
    return np.asarray(np.interp(mean, means[:, 0], table, left=0, right=1))
