"""Digests of the user's objects, which are the same in every process.

Pickle walks the objects. Code that a worker can import counts by its name, since `inputs` follows
its file. Any other code, such as a script's, counts by its content and all that it refers to.

>>> fingerprint(lambda x: x + 1) == fingerprint(lambda x: x + 1) != fingerprint(lambda x: x + 2)
True
"""

import contextlib
import hashlib
import os
import pickle
import sys
import types
from collections.abc import Iterator
from pathlib import PurePath


def fingerprint(value: object, names: set[str] | None = None) -> str:
    """Return a digest of `value`. Every short text within it is added to `names`."""
    digest = hashlib.sha256()
    walker = _Walker(types.SimpleNamespace(write=digest.update), protocol=4)
    walker.visited = {}
    walker.texts = set() if names is None else names
    walker.dump(value)
    return digest.hexdigest()[:16]


def is_importable(module: object) -> bool:
    """Say whether a worker can import the module of this name."""
    spec = getattr(sys.modules.get(str(module)), "__spec__", None)
    return module != "__main__" and spec is not None


class _Walker(pickle.Pickler):
    """A pickler that puts a lasting description in place of all that varies between processes."""

    visited: dict[int, object]
    texts: set[str]

    def persistent_id(self, x: object) -> object:
        if isinstance(x, str | PurePath):
            text = str(x)
            if len(text) < 1000:
                self.texts.add(text)
            # As bytes, so that it does not matter whether equal texts are one object.
            return text.encode(errors="backslashreplace")
        if isinstance(x, set | frozenset):
            return sorted(map(repr, x))
        if isinstance(x, getattr(sys.modules.get("torch"), "Tensor", ())):
            return [x.detach().cpu().double().numpy()]  # type: ignore[attr-defined]
        if isinstance(x, property):
            return [x.fget]
        if isinstance(x, staticmethod | classmethod):
            return [x.__func__]
        if isinstance(x, types.CodeType):
            return x.co_code, x.co_consts, x.co_names
        if isinstance(x, types.FunctionType | types.ModuleType | type):
            return self.describe(x)
        return None

    def describe(self, x: types.FunctionType | types.ModuleType | type) -> object:
        name = f"{getattr(x, '__module__', '')}:{getattr(x, '__qualname__', x.__name__)}"
        home = x.__name__ if isinstance(x, types.ModuleType) else x.__module__
        if id(x) in self.visited or (is_importable(home) and "<" not in name):
            return name
        self.visited[id(x)] = x
        if isinstance(x, types.FunctionType):
            return _function_content(x)
        return name, getattr(x, "__bases__", ()), _members(x)

    def reducer_override(self, x: object) -> object:  # type: ignore[override]
        if isinstance(x, types.BuiltinFunctionType):
            return NotImplemented
        if x is os.environ:
            return str, ("os.environ",)
        try:
            return x.__reduce_ex__(4)
        except Exception:  # an open file, a lock: nothing that holds a result
            return str, (type(x).__name__,)


def _function_content(function: types.FunctionType) -> object:
    enclosed = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # a variable that has no value yet
            enclosed.append(cell.cell_contents)
    used = []
    if not is_importable(function.__module__):
        used = [function.__globals__.get(name) for name in _names(function.__code__)]
    return function.__code__, function.__defaults__, function.__kwdefaults__, enclosed, used


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _members(owner: object) -> list[tuple[str, object]]:
    return [
        (name, value)
        for name, value in sorted(vars(owner).items())
        if isinstance(value, types.FunctionType) or not name.startswith(("__", "_abc"))
    ]
