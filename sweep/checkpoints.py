"""Nested state as a zip file of plain arrays, so that nothing in a run folder is a pickle.

>>> unpack(pack({"a": [np.arange(2), (1.5, None)], 3: "x"}))
{'a': [array([0, 1]), (1.5, None)], 3: 'x'}
"""

import io
import json
import sys
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..support import Array

Nested = Any  # dicts, lists and tuples, of arrays, tensors, numbers and texts


def pack(state: Nested) -> bytes:
    """Return the file's bytes: each array, and then an outline of the rest in JSON."""
    arrays: list[Array] = []

    def outline(value: Nested) -> object:
        if isinstance(value, Mapping):
            return {"dict": [[key, outline(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            return {"list" if isinstance(value, list) else "tuple": list(map(outline, value))}
        if isinstance(value, np.ndarray | np.generic):
            arrays.append(np.asarray(value))
            return {"array": len(arrays) - 1}
        if hasattr(value, "detach"):
            arrays.append(value.detach().cpu().numpy())
            return {"tensor": len(arrays) - 1}
        return value

    text = json.dumps(outline(state))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
        archive.writestr("outline.json", text)
    return file.getvalue()


def unpack(content: bytes) -> Nested:
    """Return the state that `pack` was given."""
    with np.load(io.BytesIO(content)) as members:

        def filled(outline: Nested) -> Nested:
            if not isinstance(outline, dict):
                return outline
            ((kind, inside),) = outline.items()
            if kind == "dict":
                return {key: filled(item) for key, item in inside}
            if kind in ("list", "tuple"):
                items = map(filled, inside)
                return list(items) if kind == "list" else tuple(items)
            array = members[str(inside)]
            return array if kind == "array" else sys.modules["torch"].from_numpy(array)

        return filled(json.loads(members["outline.json"]))
