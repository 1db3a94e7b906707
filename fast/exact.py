"""The returns of many policies from every start of a deterministic table, all at once."""

import numpy as np

from ..support import Array


def returns_from_starts(
    chosen: Array, successor: Array, reward: Array, terminal: Array, start: Array, worth: Array
) -> Array:
    """Return each policy's mean return, where chosen[policy, state] is its action.

    The three tables are [state, action], and start[state] is a chance. A reward at step t counts
    worth[t], and the episode times out after the last of those.
    """
    starts = np.flatnonzero(start)
    policy = np.repeat(np.arange(len(chosen)), len(starts))  # of each episode that is still going
    state = np.tile(starts, len(chosen))
    chance = start[state]
    total = np.zeros(len(chosen))
    # An episode that has come round to a state again will loop for ever, so unless loops pay it is
    # over. Brent's method finds that by moving a landmark to the state at steps 1, 2, 4, 8, ...
    do_loops_pay = reward[~terminal].any()
    landmark = state
    for t, factor in enumerate(worth, 1):
        action = chosen[policy, state]
        total += factor * np.bincount(policy, chance * reward[state, action], len(total))
        going = ~terminal[state, action]
        state = successor[state, action]
        if not do_loops_pay:
            going &= state != landmark
        if t.bit_count() == 1:
            landmark = state
        if not going.any():
            break
        policy, state, chance, landmark = (x[going] for x in (policy, state, chance, landmark))
    return total
