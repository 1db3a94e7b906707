"""The similarity K of actions: checked, estimated from experience, and read off a network.

discovery   K from an agent's own transitions
outcomes    the same in a finite task
coupling    how far a network already moves alike actions together
"""

import numpy as np

from ..support import Array, InputError
from .coupling import coupling, g_score
from .discovery import Discovery

__all__ = ["Discovery", "checked_similarity", "coupling", "g_score"]


def checked_similarity(similarity: Array | None, agents: int, actions: int) -> Array:
    """Return K as (agents, actions, actions), given one K for all, one for each, or None."""
    k = np.eye(actions) if similarity is None else np.asarray(similarity, float)
    if k.shape not in ((actions, actions), (agents, actions, actions)):
        raise InputError(f"K must be {actions} x {actions}, one row an action, not {k.shape}")
    if not ((k >= 0) & (k <= 1)).all():
        raise InputError("every entry of K must lie between 0 and 1")
    if not k.diagonal(axis1=-2, axis2=-1).all():
        raise InputError("K must not be 0 on its diagonal, or the action taken would never learn")
    return np.broadcast_to(k, (agents, actions, actions)).astype(np.float32, order="C")
