"""Digest the user's code."""

import hashlib
import inspect
import pickle
import sys
import sysconfig
import types
from typing import Any


def fingerprint(value: Any) -> str:
    """Digest the user's code and all that it refers to, so that no edit resumes from stale results.

    Pickle walks the objects. Installed code counts by its name; the user's own, by its content.
    """
    installed = tuple(sysconfig.get_path(key) for key in ("stdlib", "purelib", "platlib"))
    digest, seen = hashlib.sha256(), set()

    def local(module: str | None) -> bool:
        if str(module).split(".")[0] in ("gengrad", *sys.builtin_module_names):
            return False
        file = getattr(sys.modules.get(str(module)), "__file__", None) or ""
        return not file.startswith(installed) and "site-packages" not in file

    def names(code: types.CodeType) -> list[str]:
        inner = [c for c in code.co_consts if isinstance(c, types.CodeType)]
        return [*code.co_names, *(name for c in inner for name in names(c))]

    def content(x: Any) -> Any:
        if isinstance(x, types.CodeType):
            return x.co_code, x.co_consts, x.co_names
        if isinstance(x, types.FunctionType):
            used = (
                [x.__globals__.get(name) for name in names(x.__code__)]
                if local(x.__module__)
                else x.__module__
            )
            cells = [cell.cell_contents for cell in x.__closure__ or ()]
            return x.__code__, x.__defaults__, x.__kwdefaults__, cells, used
        members = sorted(
            (k, v)
            for k, v in vars(x).items()
            if not k.startswith(("__", "_abc")) or inspect.isfunction(v)
        )
        return (
            x.__name__,
            getattr(x, "__bases__", ()),
            members if local(getattr(x, "__module__", x.__name__)) else (),
        )

    class Walker(pickle.Pickler):
        def persistent_id(self, x: Any) -> Any:
            if isinstance(x, set | frozenset):  # their order differs from one process to the next
                return sorted(map(repr, x))
            if (
                type(x).__module__.startswith("torch")
                and hasattr(x, "numpy")
                and not isinstance(x, type)
            ):
                return [x.detach().cpu().numpy()]
            if isinstance(x, property | staticmethod | classmethod):
                return [getattr(x, "fget", None) or x.__func__]  # type: ignore[union-attr]
            if isinstance(x, types.CodeType | types.FunctionType | types.ModuleType | type):
                own = (
                    isinstance(x, types.CodeType)
                    or "<" in getattr(x, "__qualname__", "")
                    or local(getattr(x, "__module__", x.__name__))
                )
                if not own or id(x) in seen:
                    return getattr(x, "__qualname__", "") or getattr(x, "__name__", "code")
                seen.add(id(x))
                return [content(x)]
            return None

        def reducer_override(self, x: Any) -> Any:
            try:
                return (
                    NotImplemented
                    if isinstance(x, types.BuiltinFunctionType)
                    else x.__reduce_ex__(4)
                )
            except TypeError:  # an open file, a lock: nothing that holds a result
                return str, (type(x).__name__,)

    Walker(types.SimpleNamespace(write=digest.update), 4).dump(value)
    return digest.hexdigest()[:16]
