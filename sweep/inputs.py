"""What a run reads, so that an edit to any of it gives a new run.

A worker records what it really opens, rather than predicting it. Each input has a name and a
digest, and a folder is stale once any of its inputs has another digest.

    file:PATH        a module or a data file, by its content; within the current folder, relative
    listing:PATH     the names of the files in a folder
    package:PATH     an installed package, by the sizes and dates of its files
    variable:NAME    an environment variable that the user's code reads
    module:NAME      the attributes that the user's program left in a module: see `program`
    gengrad:         gengrad's own source
"""

import contextlib
import functools
import hashlib
import inspect
import os
import re
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from .files import digest

Inputs = dict[str, str]

ROOT = Path(__file__).parent.parent
CORE = "gengrad", "__init__", "agents", "envs", "metrics", "tui"
STANDARD = sysconfig.get_path("stdlib")
SITES = "site-packages", "dist-packages"
BY_VERSION = "gengrad", "numpy", "scipy", "torch"  # a run's plan holds their versions
SYSTEM = "/dev/", "/etc/", "/proc/", "/sys/", "/usr/share/", "/usr/lib/", "/var/cache/", "/System/"
# Such files are heard when they are read. A mere mention of one is more likely of an output.
OPENED_BY_PYTHON = ".py", ".csv", ".json", ".txt", ".log", ".svg", ".pdf"
MISSING = "missing"


def is_own(file: str) -> bool:
    """Say whether a file is the user's own, and not part of Python or of an installed package."""
    if any(site in file for site in SITES):
        return False
    return not os.path.normcase(file).startswith(_system_folders()) and not is_gengrads(file)


def is_gengrads(file: str) -> bool:
    """Say whether a file is part of gengrad's source."""
    return file in _gengrad_files()


@functools.cache
def _system_folders() -> tuple[str, ...]:
    archive = os.path.join(os.path.dirname(STANDARD), "python3")  # python311.zip
    caches = [os.path.expanduser(f"~/{name}/matplotlib") for name in (".cache", ".config")]
    caches.append(os.path.expanduser("~/.matplotlib"))
    windows = [os.path.join(sys.base_prefix, "DLLs"), os.environ.get("SYSTEMROOT", STANDARD)]
    return tuple(map(os.path.normcase, [*SYSTEM, STANDARD, archive, *caches, *windows]))


@functools.cache
def _gengrad_files() -> frozenset[str]:
    files = [ROOT / f"{name}.py" for name in CORE]
    for marker in ROOT.glob("*/__init__.py"):
        files.extend(marker.parent.glob("*.py"))
    return frozenset(str(file) for file in files if file.exists())


def measure(name: str) -> str:
    """Return the digest that an input has now."""
    kind, _, place = name.partition(":")
    try:
        if kind == "file":
            status = os.stat(place)
            changed = max(status.st_ctime_ns, status.st_mtime_ns)  # Windows has only the second
            return _file_digest(os.path.abspath(place), status.st_size, changed)
        if kind == "listing":
            return digest(sorted(entry.name for entry in os.scandir(place) if entry.is_file()))
        if kind == "package":
            return _package_digest(place)
    except OSError:
        return MISSING
    if kind == "variable":
        return digest(os.environ.get(place))
    return digest([measure(f"file:{file}") for file in sorted(_gengrad_files())])


def _file_digest(path: str, size: int, changed: int) -> str:
    # A clock's tick can hide a second change, so a file that has just changed is always read.
    if time.time_ns() - changed < 2e9:
        return _hash.__wrapped__(path, size, changed)
    return _hash(path, size, changed)


@functools.lru_cache(maxsize=100_000)
def _hash(path: str, size: int, changed: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _package_digest(place: str) -> str:
    files = [place] if os.path.isfile(place) else []
    for folder, subfolders, names in os.walk(place):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        files.extend(os.path.join(folder, name) for name in names)
    if not files:
        return MISSING
    statuses = map(os.stat, sorted(files))
    return digest([(status.st_size, status.st_mtime_ns) for status in statuses])


def describe(name: str) -> str:
    """Name an input in a message.

    >>> describe("file:tasks.py"), describe("module:tasks")
    ('tasks.py', 'what your program set in the module tasks')
    """
    kind, _, place = name.partition(":")
    phrases = {
        "file": place,
        "listing": f"the list of files in {place}",
        "package": f"the installed package {os.path.basename(place)}",
        "variable": f"the environment variable {place}",
        "module": f"what your program set in the module {place}",
    }
    return phrases.get(kind, "gengrad's own source")


def files_among(inputs: Iterable[str]) -> list[Path]:
    """List the inputs that are files."""
    return [Path(name.removeprefix("file:")) for name in inputs if name.startswith("file:")]


def _is_called_by_the_user() -> bool:
    """Say whether the user's own code made this call, by way of the standard library at most."""
    frame = inspect.currentframe()
    while frame is not None:
        file = frame.f_code.co_filename
        is_standard = file.startswith(("<frozen", STANDARD))
        if "importlib" in file or any(site in file for site in SITES):
            return False
        if not is_standard and file != __file__:
            return is_own(file)
        frame = frame.f_back
    return False


class Recorder:
    """Listens in a worker for all that is read. A file that the run itself wrote is no input."""

    def __init__(self, started: float, known: Mapping[str, str]) -> None:
        self.started = started
        self.home = os.getcwd() + os.sep
        self.known = known  # the inputs that the run was already known to have
        self.inputs: Inputs = {"gengrad:": measure("gengrad:")}
        self.changed: list[str] = []  # the inputs that were read twice, and differed
        self.written: set[str] = set()
        self.named: set[str] = set()  # paths that were only looked at, or only mentioned
        self.busy = threading.local()

    def listen(self) -> None:
        """Start recording, for the rest of the process's life."""
        _system_folders()  # it reads the environment, so it must be known before that is watched
        sys.addaudithook(self.hear)
        os.stat = self.watching(os.stat)
        look_up = type(os.environ).__getitem__

        def watched(environment: "os._Environ[str]", name: str) -> str:
            if isinstance(name, str) and _is_called_by_the_user():
                self.inputs.setdefault(f"variable:{name}", "")
            return look_up(environment, name)

        type(os.environ).__getitem__ = watched  # type: ignore[method-assign]

    def watching(self, stat: Callable[..., os.stat_result]) -> Callable[..., os.stat_result]:
        """Native code opens files unheard, but its Python wrapper checks that they exist."""

        @functools.wraps(stat)
        def watched(path: object, **options: object) -> os.stat_result:
            if isinstance(path, str | os.PathLike) and not getattr(self.busy, "now", False):
                self.named.add(os.path.abspath(os.fsdecode(path)))
            return stat(path, **options)

        for abilities in os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks:
            if stat in abilities:
                abilities.add(watched)
        return watched

    def hear(self, event: str, details: tuple[object, ...]) -> None:
        """Take one of Python's audit events."""
        if event in (
            "subprocess.Popen",
            "os.system",
        ):  # another program reads the files it is given
            words = re.findall(r"""[^\s'"<>|;=,()\[\]]+""", str(details[:2]))
            self.named.update(map(os.path.abspath, words))
        if event not in ("open", "os.listdir", "os.scandir", "os.rename", "sqlite3.connect"):
            return
        place = details[1] if event == "os.rename" else details[0]
        if getattr(self.busy, "now", False) or not isinstance(place, str | bytes | os.PathLike):
            return
        path = os.path.abspath(os.fsdecode(place))
        flags = details[2] if event == "open" else 0
        writes = isinstance(flags, int) and flags & (os.O_WRONLY | os.O_CREAT)
        self.busy.now = True
        try:
            if writes or event == "os.rename":
                self.written.add(path)
            elif event in ("open", "sqlite3.connect"):
                self.note_file(path)
            else:
                self.note_listing(path)
        finally:
            self.busy.now = False

    def note_file(self, path: str) -> None:
        """Record a file as it is now."""
        if path in self.written or "__pycache__" in path or not is_own(path):
            return
        if os.path.exists(path) and not os.path.isfile(path):
            return
        name = f"file:{path.removeprefix(self.home)}"
        is_old_input = name in self.inputs or name in self.known or path.endswith(".py")
        if not is_old_input and self.is_new(path):
            return
        now = measure(name)
        if self.inputs.setdefault(name, now) not in (now, MISSING):
            self.changed.append(name)

    def note_listing(self, path: str) -> None:
        """Record a folder's files. One that holds modules counts only if the user lists it."""
        if not (is_own(path + os.sep) and os.path.isdir(path)):
            return
        is_searched = path in map(os.path.abspath, sys.path) or path.startswith(str(ROOT))
        if is_searched or os.path.exists(os.path.join(path, "__init__.py")):
            is_input = _is_called_by_the_user()
        else:
            is_input = not self.is_new(path)
        if is_input:
            name = f"listing:{(path + os.sep).removeprefix(self.home) or '.'}"
            self.inputs.setdefault(name, measure(name))

    def is_new(self, path: str) -> bool:
        """Say whether a file has been written since the run began."""
        with contextlib.suppress(OSError, ValueError):
            return self.started < os.path.getmtime(path) < time.time() + 1
        return False

    def mention(self, texts: Iterable[str]) -> None:
        """Take the texts in the user's code, any of which may name a file."""
        for text in texts:
            if "\0" not in text and not text.endswith(OPENED_BY_PYTHON):
                self.named.add(os.path.abspath(text))

    def collect(self) -> Inputs:
        """Return all the inputs so far. The run fills in the digests of packages and variables."""
        self.busy.now = True
        try:
            for path in list(self.named):
                is_seen = f"file:{path.removeprefix(self.home)}" in self.inputs
                if not is_seen and os.path.isfile(path) and not self.is_new(path):
                    self.note_file(path)
            self.named.clear()
            for module in list(sys.modules.values()):
                self.note_module(module)
        finally:
            self.busy.now = False
        made = {f"file:{path.removeprefix(self.home)}" for path in self.written}
        return {name: found for name, found in self.inputs.items() if name not in made}

    def note_module(self, module: object) -> None:
        """Record an installed module's package, or a compiled module of the user's."""
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str):
            return
        for site in SITES:
            folder, found, inside = file.partition(site + os.sep)
            package = inside.split(os.sep)[0]
            if found and package not in BY_VERSION:
                self.inputs.setdefault(f"package:{folder}{found}{package}", "")
        if not file.endswith(".py") and os.path.isabs(file):
            self.note_file(file)
