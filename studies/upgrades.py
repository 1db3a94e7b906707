"""Bring a result of format 1 to the present form. Its folder stays as it is."""

import numpy as np

from ..law.maps import empty_result
from ..law.width import add_width
from ..simulators import ROOM
from ..support import Json
from ..sweep import plain


def upgraded(result: Json) -> Json:
    """Return a result with the fields that it lacks. Those that it has keep their values."""
    if result["kind"] != "gradient" or "width" in result:
        return result
    fitted = np.ix_(result["fitted"], result["fitted"])
    implied = {
        "trained": result["stimuli"],
        "has_values": True,
        "seeds": [result["settings"]["seed"] + i for i in range(len(result["returns"]))],
        "task": ROOM if "obs" in result["settings"] else result["settings"].get("env"),
        "design": "square",
        "space": "latent",
        "readout": "return",
        "measure": "greedy return",
        "observed": np.array(result["g"], float)[fitted] if result["g"] else None,
        "floor_source": "given",
        "asked": {"floor": result["floor"], "period": result["period"]},
        "remarks": [note for note in result["notes"] if "did not reach" in note],
    }
    present = empty_result() | implied | result
    add_width(present)
    return plain(present)
