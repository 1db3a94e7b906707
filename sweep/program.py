"""What the user's program set up, carried over to a worker.

A worker is a fresh Python, so it imports each module afresh from disk. Whenever it does, it then
sets the attributes that the user's program had changed. That covers the user's own modules, the
packages that provide Gymnasium environments, and Gymnasium's registry.
"""

import contextlib
import importlib.abc
import importlib.machinery
import importlib.util
import io
import marshal
import operator
import os
import pickle
import sys
import types
import warnings
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from typing import NamedTuple

import cloudpickle
import gymnasium as gym
import numpy as np

from ..support import InputError
from ..support.seeding import seed_torch
from .files import digest
from .fingerprints import fingerprint, is_importable
from .inputs import Inputs, is_own

REGISTRY = "gymnasium.envs.registration"
AS_IMPORTED = "as imported"  # the state of a module that the program had not itself imported


class Attribute(NamedTuple):
    """The value of a module's attribute, or of an attribute of one of its classes."""

    digest: str
    pickled: bytes


class ModuleState(NamedTuple):
    """A module as the user's program left it."""

    file: str
    attributes: dict[str, Attribute]
    code: bytes = b""  # as it was imported, since the file may have been edited since


class Program(NamedTuple):
    """All that a worker needs, to see what the user's program sees."""

    folder: str
    path: list[str]
    modules: dict[str, ModuleState]

    def digests(self) -> Inputs:
        """Return the state of each of the user's modules, as an input of the run."""
        return {
            f"module:{name}": digest({key: x.digest for key, x in state.attributes.items()})
            for name, state in self.modules.items()
            if name != REGISTRY and is_own(state.file)
        }


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]  # cloudpickle has no types
    def reducer_override(self, x: object) -> object:
        if isinstance(x, types.CodeType):  # cloudpickle drops the file that tracebacks name
            return marshal.loads, (marshal.dumps(x),)
        if "norm_obs_keys" in getattr(x, "__dict__", ()):
            # Stable-Baselines3 cannot pickle a VecNormalize that has itself come from a pickle.
            for name in "class_attributes", "returns":
                vars(x).setdefault(name, {})
        return super().reducer_override(x)


def pack(value: object) -> bytes:
    """Pickle for a worker, with any lambdas and classes of a script or notebook by value."""
    file = io.BytesIO()
    try:
        _Packer(file).dump(value)
    except (TypeError, RuntimeError, pickle.PicklingError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"your code cannot be sent to the workers: {cause}") from error
    return file.getvalue()


def capture() -> Program:
    """Return the state of this process's program, on top of any that it was itself given."""
    modules = dict(_importer.modules)
    providers = _providers()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not (isinstance(file, str) and file.endswith(".py") and is_importable(name)):
            continue
        if is_own(file):
            modules[name] = ModuleState(file, _attributes(module), _imported_code(module))
        elif f"{name}.".startswith(providers) and name != REGISTRY:
            modules[name] = ModuleState(file, _attributes(module, data_alone=True))
    modules[REGISTRY] = ModuleState("", _pickled(dict(gym.registry)))
    folder = os.getcwd()
    return Program(folder, [*map(os.path.abspath, sys.path), folder], modules)


def _providers() -> tuple[str, ...]:
    """Return the prefixes of the modules in which registered environments live."""
    packages = set()
    for spec in gym.registry.values():
        home = getattr(spec.entry_point, "__module__", spec.entry_point)
        packages.add(str(home).split(":")[0].split(".")[0])
    return ("gymnasium.envs.", *(f"{name}." for name in packages - {"gymnasium", "gengrad"}))


def _imported_code(module: types.ModuleType) -> bytes:
    """Return a module's code as it was when imported. A reload, which renews the spec, forgets."""
    memory = vars(module.__spec__)
    if "imported_code" not in memory:
        memory["imported_code"] = b""
        with contextlib.suppress(OSError, SyntaxError, TypeError):
            memory["imported_code"] = marshal.dumps(_compiled(str(module.__file__)))
        with contextlib.suppress(OSError):  # Python wrote this at the import
            cache = Path(importlib.util.cache_from_source(str(module.__file__)))
            memory["imported_code"] = cache.read_bytes()[16:]
    return bytes(memory["imported_code"])


def _compiled(file: str) -> types.CodeType:
    return compile(Path(file).read_bytes(), file, "exec", dont_inherit=True)


def _settable(owner: object, module: str) -> Iterator[tuple[str, object]]:
    """Yield what a program may have set in a module or a class: all but its own definitions."""
    for name, value in list(vars(owner).items()):
        is_code = isinstance(value, types.FunctionType | type)
        if is_code and value.__module__ == module and value.__name__ == name:
            if isinstance(value, type) and isinstance(owner, types.ModuleType):
                yield from ((f"{name}.{key}", x) for key, x in _settable(value, module))
            elif isinstance(value, types.FunctionType) and value.__defaults__:
                yield f"{name}.__defaults__", value.__defaults__
        elif is_code or not (name.startswith(("__", "_abc")) or _is_machinery(value)):
            yield name, value


def _is_machinery(value: object) -> bool:
    return isinstance(value, types.ModuleType) or hasattr(type(value), "__get__")


def _is_data(value: object) -> bool:
    """Say whether a value is plain data, or a function that the user wrote."""
    if isinstance(value, dict):
        return all(map(_is_data, value.values()))
    if isinstance(value, list | tuple | set):
        return all(map(_is_data, value))
    if isinstance(value, types.FunctionType):
        return is_own(value.__code__.co_filename) and "<frozen" not in value.__code__.co_filename
    return isinstance(value, int | float | str | np.ndarray | np.generic | None)


def _attributes(module: types.ModuleType, data_alone: bool = False) -> dict[str, Attribute]:
    found = dict(_settable(module, module.__name__))
    if data_alone:
        found = {
            name: value for name, value in found.items() if _is_data(value) and "cache" not in name
        }
    return _pickled(found)


def _pickled(values: dict[str, object]) -> dict[str, Attribute]:
    found = {}
    for name, value in values.items():
        with contextlib.suppress(Exception):  # a lock or an open file is left as the import made it
            found[name] = Attribute(fingerprint(value), pack(value))
    return found


def _set(module: types.ModuleType, name: str, value: object) -> None:
    owner_name, _, key = name.rpartition(".")
    try:
        owner = operator.attrgetter(owner_name)(module) if owner_name else module
    except AttributeError:  # an edit has removed the class
        return
    old = vars(owner).get(key)
    names_for_it = sum(other is old for other in vars(owner).values())
    if isinstance(old, dict) and type(old) is type(value) and names_for_it == 1:
        old.clear()  # in place, since a default argument may be the same dict
        old.update(value)
    else:
        setattr(owner, key, value)


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> types.CodeType | None:
        """Read the user's modules from their source: Python's cache misses a quick edit."""
        if is_own(self.path):
            return _compiled(self.path)
        return super().get_code(fullname)

    def exec_module(self, module: types.ModuleType) -> None:
        """Run the module, and then bring it to the state that the user's program gave it."""
        super().exec_module(module)
        vars(module.__spec__)["imported_code"] = b""  # it is what is on disk
        _importer.finish(module)


class _Importer(importlib.abc.MetaPathFinder):
    """A worker's hook on imports."""

    def __init__(self) -> None:
        self.program: Program | None = None
        self.modules: dict[str, ModuleState] = {}
        self.waiting: list[tuple[types.ModuleType, str, Attribute]] = []
        self.registered: dict[str, gym.envs.registration.EnvSpec] = {}
        self.changes: dict[str, str] = {}  # what has been set in installed modules
        self.states: dict[str, str] = {}  # of the user's modules, as their imports left them

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> ModuleSpec | None:
        """Find a module as Python would, and have it loaded by _Loader if it matters."""
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (other.find_spec(name, path, target) for other in others)), None)
        if spec is None and name in self.modules:  # the program loaded it by its path
            spec = importlib.util.spec_from_file_location(name, self.modules[name].file)
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return spec
        if name == "torch" or name in self.modules or is_own(spec.loader.path):
            spec.loader = _Loader(name, spec.loader.path)
        return spec

    def finish(self, module: types.ModuleType) -> None:
        """Set what the user's program changed in a module that has just been imported."""
        name = module.__name__
        if name == "torch":
            module.set_num_threads(1)
            module.set_flush_denormal(True)  # Adam's moments for dead units decay into slow ones
            seed_torch()
        if name in self.modules:
            fresh = dict(_settable(self.unchanged(module), name))
            for key, attribute in self.modules[name].attributes.items():
                if key not in fresh or fingerprint(fresh[key]) != attribute.digest:
                    self.waiting.append((module, key, attribute))
                    if not is_own(str(module.__file__)):
                        self.changes[f"{name}.{key}"] = attribute.digest
        self.set_waiting()
        gym.registry.update(self.registered)  # the program may have replaced what it registers
        if is_own(str(module.__file__)):
            self.states[name] = _state(module)

    def unchanged(self, module: types.ModuleType) -> types.ModuleType:
        """Return the module as the user's program first had it, before any edit of its file."""
        code = self.modules[module.__name__].code
        if not code or marshal.loads(code) == _compiled(str(module.__file__)):
            return module
        old = types.ModuleType(module.__name__)
        vars(old).update({key: x for key, x in vars(module).items() if key.startswith("__")})
        registry = dict(gym.registry)
        exec(marshal.loads(code), vars(old))
        for env_id, spec in registry.items():
            if fingerprint(spec) != fingerprint(gym.registry[env_id]):
                self.registered.pop(env_id, None)  # the edit has changed it
        gym.registry.update(registry)
        return old

    def set_waiting(self) -> None:
        """Set the attributes that can be set. One may need a module that is only half imported."""
        waiting = self.waiting
        self.waiting = []
        for module, key, attribute in waiting:
            try:
                _set(module, key, pickle.loads(attribute.pickled))
            except (ImportError, AttributeError):
                self.waiting.append((module, key, attribute))


_importer = _Importer()


def _state(module: types.ModuleType) -> str:
    try:
        return fingerprint(dict(_settable(module, module.__name__)))
    except Exception:  # such as a structure that is too deep to walk
        return os.urandom(8).hex()


def restore(program: Program, eagerly: bool = False) -> None:
    """Make this process, a worker, see what the program saw.

    If `eagerly`, installed modules are imported at once, so that `installed_changes` is complete.
    """
    if _importer.program is not None:
        return
    _importer.program = program
    _importer.modules = program.modules
    with contextlib.suppress(OSError):  # a cluster's node may lack the folder
        os.chdir(program.folder)
    sys.path[:] = dict.fromkeys([*program.path, *sys.path])
    sys.meta_path.insert(0, _importer)
    warnings.filterwarnings("ignore", ".*Overriding environment")
    for name in {*program.modules, "torch"} & sys.modules.keys() - {REGISTRY}:
        _importer.finish(sys.modules[name])
    for name, state in program.modules.items():
        if eagerly and not is_own(state.file):
            with contextlib.suppress(Exception):  # a study that needs it will say what is wrong
                importlib.import_module(name)
    specs = program.modules[REGISTRY].attributes
    for env_id, attribute in specs.items():
        if fingerprint(gym.registry.get(env_id)) != attribute.digest:
            _importer.registered[env_id] = pickle.loads(attribute.pickled)
            _importer.changes[env_id] = attribute.digest
    gym.registry.update(_importer.registered)


def installed_changes() -> list[tuple[str, str]]:
    """Return what the program changed in installed modules, and in Gymnasium's registry."""
    return sorted(_importer.changes.items())


def texts() -> set[str]:
    """Return the texts in the user's modules that this worker has imported."""
    found: set[str] = set()
    for name in _importer.states.keys() & sys.modules.keys():
        module = sys.modules[name]
        with contextlib.suppress(Exception):
            fingerprint([_compiled(str(module.__file__)), dict(_settable(module, name))], found)
    return found


def is_as_restored() -> bool:
    """Say whether the user's modules are as their imports left them, and so fit for another job."""
    states = _importer.states.items()
    return all(name in sys.modules and _state(sys.modules[name]) == was for name, was in states)


def used_modules() -> Inputs:
    """Return the digests of the user's modules that this worker has imported."""
    for module, key, _ in _importer.waiting:
        raise InputError(
            f"{module.__name__}.{key}, which your program set, cannot be set in the workers: "
            "set it inside make_env"
        )
    digests = _importer.program.digests() if _importer.program else {}
    names = [f"module:{name}" for name in _importer.states]
    return {name: digests.get(name, AS_IMPORTED) for name in names}


class Carried:
    """Holds a value that takes the program along, if the user's code sends it to a new process."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __reduce__(self) -> tuple[object, ...]:
        return _arrive, (_importer.program, pack(self.value))


def _arrive(program: Program | None, pickled: bytes) -> Carried:
    if program is not None:
        restore(program)
    return Carried(pickle.loads(pickled))
