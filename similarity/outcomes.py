"""K in a finite task: the chance that two actions have the same distribution of outcomes.

Where chance decides much, as on slippery ice, two actions are seldom tried often enough in the same
states to be compared directly. So the actions are sorted into kinds, and each is compared with all
that the others of a kind have shown. This is a Dirichlet process mixture of multinomials, fitted by
collapsed variational Bayes (Asuncion et al. 2009).
"""

import numpy as np
import scipy

from ..support import Array

MOST_KINDS = 12  # further kinds go unnoticed: each of their actions is then like itself alone
ROUNDS = 60
PRIOR_TRIES = 6.0  # the weight of the prior in each state


class Tally:
    """How often each action met each event, such as a state, and what the prior expects."""

    def __init__(self, action: Array, event: Array, prior: Array) -> None:
        counts = scipy.sparse.coo_array((np.ones(len(action)), (action, event))).tocsr()
        cells = counts.tocoo()
        self.by_event = counts.T
        self.action = cells.row
        self.event = cells.col
        self.count = cells.data[:, None]
        self.first_of_action = counts.indptr[:-1]
        self.prior = prior[cells.col, None]

    def log_weight(self, member: Array) -> Array:
        """Return [action, kind]: the sum over events of log Gamma(m + n) / Gamma(m).

        n is the action's own count, and m the prior's and that of the kind's other members.
        """
        of_kind = (self.by_event @ member)[self.event]
        own = member[self.action] * self.count
        others = self.prior + (of_kind - own).clip(min=0)
        terms = scipy.special.gammaln(others + self.count) - scipy.special.gammaln(others)
        return np.add.reduceat(terms, self.first_of_action)


def similarity_of_outcomes(state: Array, action: Array, reward: Array, after: Array) -> Array:
    """Return K among the actions tried. It rises from 0 at even odds of one kind, to 1 at 9 to 1.

    Here actions 0 and 2 stay where they are, and action 1 leaves:

    >>> state, action = np.mgrid[:30, :3].reshape(2, -1)
    >>> similarity_of_outcomes(state, action, 0 * state, state + (action == 1)).round(1)
    array([[1., 0., 1.],
           [0., 1., 0.],
           [1., 0., 1.]])
    """
    state = numbered(state)
    action = numbered(action)
    reward = numbered(reward)
    outcome = numbered((state * (after.max() + 1) + after) * (reward.max() + 1) + reward)
    state_of_outcome = state[np.unique(outcome, return_index=True)[1]]
    choices = np.bincount(state_of_outcome)
    outcomes = Tally(action, outcome, PRIOR_TRIES / choices[state_of_outcome])
    visits = Tally(action, state, np.full(len(choices), PRIOR_TRIES))

    member = _memberships(outcomes, visits, tries=np.bincount(action))
    same_kind = member @ member.T
    k = ((same_kind - 0.5) / 0.4).clip(0, 1)
    np.fill_diagonal(k, 1)
    return np.asarray(k)


def _memberships(outcomes: Tally, visits: Tally, tries: Array) -> Array:
    """Return [action, kind]: the chance that it belongs there. The rest is that it stands alone."""

    def log_likelihood(member: Array) -> Array:
        return np.asarray(outcomes.log_weight(member) - visits.log_weight(member))

    alone = log_likelihood(np.zeros((len(tries), 1)))
    founders = np.argsort(-tries, kind="stable")[:MOST_KINDS]
    member = np.eye(len(tries))[:, founders]
    for _ in range(ROUNDS):
        others = (member.sum(0) - member).clip(min=1e-9)  # a large kind is likelier beforehand
        seniority = -0.2 * np.arange(member.shape[1])  # so that of two alike kinds, one prevails
        log_odds = np.hstack([log_likelihood(member) + np.log(others) + seniority, alone])
        chance = scipy.special.softmax(log_odds, axis=1)[:, :-1]
        change = chance - member
        member = member + change / 2  # with whole steps, two alike founders would swap for ever
        member = member[:, member.sum(0) > 0.1]
        if abs(change).max(initial=0) < 0.01:
            break
    # The last word goes to each action's own outcomes, or a large kind would take in the untried.
    evidence = np.hstack([log_likelihood(member), alone])
    return np.asarray(scipy.special.softmax(evidence, axis=1)[:, :-1])


def numbered(values: Array) -> Array:
    """Number the distinct values from 0."""
    return np.unique(values, return_inverse=True)[1]
