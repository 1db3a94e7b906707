"""Measure how far what an RL agent learned carries over: across stimuli, actions and states.

    run       run a study, or resume it, and return its result
    load      the result in a run folder
    fit_law   test Shepard's law on a train-by-test matrix
    fit       the same, for a matrix in a file
    nmds      non-metric multidimensional scaling
    psm       the policy similarity metric; also trajectory_psm, bisimulation, optimal_policy
    main      the command line

>>> import numpy as np
>>> x = np.arange(9)
>>> result = fit_law(np.exp(-((x[:, None] - x) / 4) ** 2))
>>> result.shape, round(result.beta, 2)
('gaussian', 2.0)
"""

import argparse
import ast
import contextlib
import importlib
import inspect
import json
import os
import runpy
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, NoReturn

__version__ = "0.1.0"

# This file acts as a package, so that its neighbours import as gengrad.envs, and so on.
__path__ = [str(Path(__file__).parent)]
__package__ = "gengrad"
__spec__.submodule_search_locations = __path__

import numpy as np

from . import studies, sweep
from .sweep import RunError

# These come from gengrad.metrics when first used: the command line should not wait for scipy.
_LAZY = "nmds", "psm", "bisimulation", "trajectory_psm", "optimal_policy"

__all__ = ["Result", "RunError", "fit", "fit_law", "load", "main", "run", *_LAZY]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'gengrad' has no attribute {name!r}")
    return getattr(importlib.import_module("gengrad.metrics"), name)


class Result(dict[str, Any]):
    """A result as --json prints it, whose fields are also attributes. print() shows its report.

    As an attribute, a table of numbers is a numpy array, with NaN where JSON has null.
    """

    def __getattr__(self, name: str) -> Any:
        def wrap(value: Any) -> Any:
            if isinstance(value, dict):
                return Result(value)
            if isinstance(value, list) and value and isinstance(value[0], list):
                with contextlib.suppress(ValueError, TypeError):
                    return np.array(value, float)
            return [wrap(item) for item in value] if isinstance(value, list) else value

        if name not in self:
            raise AttributeError(f"this result has no {name!r}; it has {', '.join(self)}")
        return wrap(self[name])

    def __dir__(self) -> list[str]:
        return [*self, "predict", "save", "tolerated"]

    def __str__(self) -> str:
        from . import plots

        return plots.report([self], width=80).plain if "kind" in self else repr(self)

    def save(self, path: str | Path) -> None:
        """Write the numbers as .csv, or the plots as .svg, .png or .pdf."""
        from . import plots

        plots.save([self], Path(path))

    def predict(self, trained: float, tested: float) -> tuple[float, list[float]]:
        """Return g between two stimuli within the measured range, and its 95% interval."""
        from . import law

        return law.predict(self, trained, tested)

    def tolerated(self, share: float = 0.9) -> "Result":
        """Return the largest tested `change` of stimulus that keeps `share` of the score."""
        from . import law

        if self.get("tolerance") is None:
            raise ValueError("the tolerated change needs scores over stimuli that are numbers")
        change = law.physical_distance(np.array(self["stimuli"], float), self["period"])
        return Result(sweep.plain(law.tolerance(self.directed, change, share)))


def run(
    study: str | Path | Callable[[Any], Any],
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    checkpoint: float = sweep.CHECKPOINT_SECONDS,
    **settings: Any,
) -> Result:
    """Run a study, resuming from its folder if that exists, and return the result.

    `study` is a name from `gengrad list`, a study file, or a function from stimulus to
    environment. The last takes `values`, and may take `train` or `policies`. The other settings
    are the command line's flags. Bad input raises ValueError, and a failed job RunError.
    """
    with sweep.connect(scheduler) as cluster:
        executor = executor or cluster
        found, folder = _prepare(study, settings, out, workers, local=executor is None)
        result = sweep.run(found, folder, workers, executor, period=checkpoint)
    return Result(result, folder=str(folder.path))


def load(folder: str | Path) -> Result:
    """Return the result in a finished run folder."""
    return Result(sweep.Folder(folder).result(), folder=str(folder))


def fit_law(scores: Any, floor: float = 0.0, seed: int = 0, **options: Any) -> Result:
    """Test Shepard's law on scores[trained on, tested on], or on one such matrix for each seed.

    The options are `stimuli`, `period`, `dims` and `p`, as in gengrad.law.fit_law.
    """
    from . import law

    return Result(sweep.plain(law.fit_law(scores, floor, seed, **options)))


def fit(path: str | Path, kind: str | None = None, **options: Any) -> Result:
    """Analyse the matrix in a file. `kind` is scores, similarity or dissimilarity."""
    from . import law
    from .law import readers

    values, labels, layout = readers.read_matrix(path)
    if kind not in (None, "scores", "similarity", "dissimilarity"):
        raise ValueError(f"kind must be scores, similarity or dissimilarity, not {kind!r}")
    kind, reason = (kind, "as asked") if kind else readers.guess_kind(values)
    if kind == "similarity" and not np.nan_to_num(values.diagonal(0, 1, 2)).any():
        values[:, np.eye(values.shape[1], dtype=bool)] = np.nan  # zeros there only fill the place
    analyse = law.fit_map if kind == "dissimilarity" else law.fit_law
    options.setdefault("stimuli", labels)
    result = analyse(values, **options)
    words = {"scores": "scores", "similarity": "similarities", "dissimilarity": "distances"}
    count = f"{values.shape[1]} stimuli" + f" and {len(values)} seeds" * (len(values) > 1)
    read = f"Read {layout} of {count} as {words[kind]} ({reason})."
    return Result(sweep.plain(result), study=Path(path).name, read=read, read_as=kind)


def _prepare(
    study: Any, settings: dict[str, Any], out: str | Path | None, workers: int | None, local: bool
) -> tuple[sweep.Study, sweep.Folder]:
    """Find the study, check its settings, and make or find its folder."""
    if workers is not None and workers < 1:
        raise ValueError(f"workers must be at least 1, not {workers}")
    asked: dict[str, Any] = {"given": {}}
    if callable(study):
        study = studies.Own(study, settings.pop("train", None), settings.pop("policies", None))
    elif str(study).endswith(".py"):
        path = Path(study)
        source = path.read_text("utf-8-sig")
        sys.path.insert(0, str(path.resolve().parent))  # as Python does for a script
        names = runpy.run_path(str(path.resolve()))
        if "make_env" not in names:
            raise ValueError(f"{path} must define make_env(stimulus)")
        study = studies.Own(
            names["make_env"], names.get("train"), names.get("policies"), path.stem, source
        )
        asked = {"given": settings, "file": str(path.resolve())}
        data = {k: v for k, v in names.items() if not (callable(v) or inspect.ismodule(v))}
        settings = {key: data[key] for key in study.laptop if key in data} | settings
    elif study in studies.STUDIES:
        study, asked = studies.STUDIES[study], {"given": settings}
    elif not isinstance(study, sweep.Study):
        raise ValueError(
            f"there is no study {study!r}: choose from {', '.join(studies.STUDIES)}, or a .py file"
        )
    full = studies.configure(study, settings)
    if local:
        sweep.fitting_workers(study, full, workers)
    asked["given"] = {
        key: value if key == "learner" else full[key] for key, value in asked["given"].items()
    }
    return study, sweep.Folder.prepare(study, full, out, asked)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


def _literal(word: str) -> Any:
    """Read a number, a truth value or a list as Python would; anything else stays text."""
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(word, word))
    except (ValueError, SyntaxError):
        return word


def _parser() -> _Parser:
    parser = _Parser(prog="gengrad", description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("--ascii", action="store_true", help="draw with ASCII alone")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    abouts = {
        "list": "the studies, and the runs under ./runs",
        "run": "run a study, or resume it",
        "watch": "show a live or past run (the latest by default)",
        "report": "print finished runs, side by side if several",
        "fit": "test the law on a matrix in a file",
    }
    sub = {
        name: commands.add_parser(name, help=about, description=about)
        for name, about in abouts.items()
    }
    sub["run"].add_argument("study", metavar="STUDY|FILE.py")
    for name, setting in studies.SETTINGS.items():
        options: dict[str, Any] = {"help": setting.help, "default": argparse.SUPPRESS}
        if setting.kind is bool:
            options["action"] = argparse.BooleanOptionalAction
        elif setting.kind is dict:
            options |= {"nargs": "+", "metavar": "KEY=VALUE"}
        else:
            options["type"] = setting.kind if setting.kind in (int, float, str) else _literal
            options["nargs"] = "+" if setting.many else None
            options["metavar"] = "|".join(setting.choices) if 0 < len(setting.choices) < 4 else None
        sub["run"].add_argument(f"--{name}", **options)
    sub["run"].add_argument("--out", metavar="DIR", help="the run folder (by default under ./runs)")
    sub["run"].add_argument("--workers", type=int, metavar="N", help="processes (one a core)")
    sub["run"].add_argument("--scheduler", metavar="ADDRESS", help="send the jobs to Dask")
    sub["run"].add_argument(
        "--checkpoint",
        type=float,
        default=sweep.CHECKPOINT_SECONDS,
        metavar="SECONDS",
        help="how often a long job is saved (120)",
    )
    sub["watch"].add_argument("folder", nargs="?", metavar="DIR")
    sub["report"].add_argument("folders", nargs="+", metavar="DIR")
    sub["fit"].add_argument("file", metavar="FILE")
    sub["fit"].add_argument("--kind", choices=["scores", "similarity", "dissimilarity"])
    sub["fit"].add_argument("--dims", type=int, metavar="K", help="dimensions of the map")
    sub["fit"].add_argument("--p", type=float, help="2 for Euclidean distance, 1 for city-block")
    for name in "floor", "period":
        sub["fit"].add_argument(f"--{name}", type=float, help=studies.SETTINGS[name].help)
    for name in "report", "fit":
        sub[name].add_argument(
            "--predict",
            type=float,
            nargs=2,
            metavar=("TRAINED", "TESTED"),
            help="predict g between two stimuli",
        )
        sub[name].add_argument(
            "--share", type=float, help="find the largest change that keeps this share"
        )
    for name in "run", "report", "fit":
        sub[name].add_argument(
            "--save", type=Path, metavar="FILE", help="write .csv, .svg, .png or .pdf"
        )
        sub[name].add_argument("--all", action="store_true", help="print every view")
        sub[name].add_argument("--log", action="store_true", help="plot g on a log axis")
        sub[name].add_argument(
            "--plain", action="store_true", help="print text, with no UI or colour"
        )
        sub[name].add_argument("--json", action="store_true", help="print one JSON object")
    for command in sub.values():
        command.add_argument(
            "--ascii", action="store_true", default=argparse.SUPPRESS, help="draw with ASCII alone"
        )
    return parser


def _prepare_command(args: argparse.Namespace) -> tuple[sweep.Study, sweep.Folder]:
    settings = {name: value for name, value in vars(args).items() if name in studies.SETTINGS}
    if "learner" in settings:
        pairs = (word.partition("=") for word in settings["learner"])
        settings["learner"] = {key: _literal(value) for key, _, value in pairs}
    with contextlib.redirect_stdout(sys.stderr):  # a study file may print
        return _prepare(args.study, settings, args.out, args.workers, local=not args.scheduler)


def _print_progress(folder: sweep.Folder) -> Callable[[], None]:
    """Return a function that prints a line of progress, at pauses that grow to a minute."""
    from . import plots

    start = last = time.monotonic()

    def waiting() -> None:
        nonlocal last
        if time.monotonic() - last > min(3 + (last - start) / 2, 60):
            last = time.monotonic()
            print(plots.status(folder.progress()), file=sys.stderr, flush=True)

    print(
        plots.safe(f"Running {folder.plan['study']} in {folder.path}"), file=sys.stderr, flush=True
    )
    return waiting


def _show(results: list[Result], args: argparse.Namespace) -> None:
    for result in results:
        if getattr(args, "share", None) is not None:
            result["tolerance"] = result.tolerated(args.share)
        if getattr(args, "predict", None):
            g, interval = result.predict(*args.predict)
            result["predicted"] = {"stimuli": args.predict, "g": g, "g_ci": interval}
    if args.save or not args.json:
        from . import plots
    if args.save:
        plots.save(results, args.save, args.log)
    if args.json:
        print(json.dumps(results[0] if len(results) == 1 else {"runs": results}, allow_nan=False))
        return
    from rich.console import Console

    console = Console(color_system=None if args.plain else "auto")
    text = plots.report(results, min(console.width, 120), args.ascii, args.all, args.log)
    console.print(text, soft_wrap=True)


def _command(words: Sequence[str]) -> None:
    args = _parser().parse_args(words)
    args.ascii = args.ascii or not _speaks_unicode()
    terminal = sys.stdout.isatty() and sys.stdin.isatty() and os.environ.get("TERM") != "dumb"
    if getattr(args, "save", None):
        from . import plots

        plots.check_destination(args.save)
    if args.command == "list" or (args.command is None and not terminal):
        print(_listing())
    elif args.command == "fit":
        options = {
            key: value
            for key in ("dims", "p", "floor", "period")
            if (value := getattr(args, key)) is not None
        }
        _show([fit(args.file, args.kind, **options)], args)
    elif args.command == "report":
        _show([load(folder) for folder in args.folders], args)
    elif args.command == "run" and (args.plain or args.json or not terminal):
        with sweep.connect(args.scheduler) as cluster:
            study, folder = _prepare_command(args)
            sweep.run(
                study, folder, args.workers, cluster, _print_progress(folder), args.checkpoint
            )
        _show([load(folder.path)], args)
    else:
        folder, start = None, None
        if args.command == "run":
            folder, start = _prepare_command(args)[1], list(words)
        elif args.command == "watch":
            if not args.folder and not sweep.find_runs():
                raise ValueError("there are no runs under ./runs: name a run folder")
            folder = sweep.Folder(args.folder or sweep.find_runs()[0])
        _view(folder, start, args.ascii, terminal)


def _view(
    folder: sweep.Folder | None, start: list[str] | None, ascii: bool, terminal: bool
) -> None:
    """Open the UI, or with no terminal follow the run in text. Then say where things stand."""
    from . import plots

    if terminal:
        from . import tui

        def prepare(words: list[str]) -> sweep.Folder:
            return _prepare_command(_parser().parse_args(words))[1]

        folder = tui.Gengrad(prepare, folder, start, ascii).run(mouse=False)
    elif folder and folder.is_live():
        waiting = _print_progress(folder)
        while folder.is_live():
            waiting()
            time.sleep(0.5)
    if folder is None:
        return
    if folder.state() == "running":
        print(plots.safe(f"The run goes on. Come back to it with: gengrad watch {folder.path}"))
    elif folder.state() == "finished" or not terminal:
        print(plots.report([load(folder.path)], 80, ascii).plain)
    elif folder.state() == "failed":
        raise RunError(folder.progress().error)


def _speaks_unicode() -> bool:
    """Python writes UTF-8 in the C locale all the same, so ask the locale as well."""
    locale = (
        os.environ.get("LC_ALL") or os.environ.get("LC_CTYPE") or os.environ.get("LANG") or "utf"
    )
    return "utf" in locale.lower() and "utf" in (sys.stdout.encoding or "").lower()


def _listing() -> str:
    lines = ["Studies, with their time on two cores (gengrad run STUDY):"]
    lines += [f"  {s.name:20}{s.cost:>6}  {s.question}" for s in studies.STUDIES.values()]
    if runs := sweep.find_runs():
        lines += ["", "Runs (gengrad report DIR):"]
        lines += [f"  {ascii(str(path))[1:-1]:34}{sweep.state(path)}" for path in runs]
    return "\n".join(lines)


def _interrupt(signum: int, frame: Any) -> None:
    signal.signal(signum, signal.SIG_IGN)  # a second one must not cut the cleaning up short
    raise KeyboardInterrupt


def main(words: Sequence[str] | None = None) -> NoReturn:
    """Run the command line. Exit with 0 if done, 1 if failed, 2 for bad input, 130 if stopped."""
    for signum in signal.SIGINT, signal.SIGTERM:
        signal.signal(signum, _interrupt)
    words = sys.argv[1:] if words is None else words
    status, message = 0, ""
    try:
        _command(words)
        sys.stdout.flush()
    except KeyboardInterrupt:
        status, message = 130, "interrupted"
        if "run" in words:
            message += ". Finished jobs are kept, and the same command resumes."
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    except RunError as error:
        status, message = 1, str(error)
    except Exception as error:
        files = {frame.filename for frame in traceback.extract_tb(error.__traceback__)}
        own = {os.path.realpath(word) for word in words if word.endswith(".py")}
        if isinstance(error, SyntaxError) or files & own:
            status, message = 1, f"your study file failed:\n{traceback.format_exc().rstrip()}"
        elif isinstance(error, OSError):
            bad_path = FileNotFoundError, IsADirectoryError, NotADirectoryError, FileExistsError
            status = 2 if isinstance(error, bad_path) else 1
            message = f"{error.filename or 'error'}: {error.strerror or error}"
        elif isinstance(error, ValueError):
            status, message = 2, str(error)
        else:
            raise
    if message:
        from . import plots

        print("gengrad:", "\n".join(map(plots.safe, message.splitlines())), file=sys.stderr)
    sys.exit(status)
