"""Measure how far what an RL agent learned carries over: across stimuli, actions and states.

    run       run a study, or resume it, and return its result
    probe     test a run's saved agents, or your own, on any stimuli
    load      the result in a run folder
    compare   whether later runs are wider than the first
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
import contextlib
import importlib
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import NoReturn

__version__ = "0.2.0"

# This file acts as a package, so that its neighbours import as gengrad.envs, and so on.
if __name__ == "gengrad":
    __path__ = [str(Path(__file__).parent)]
    __spec__.submodule_search_locations = __path__
__package__ = "gengrad"


from . import envs, law, metrics, simulators, sweep
from .law import readers
from .law.long_tables import Asked
from .metrics import bisimulation, nmds, optimal_policy, psm, trajectory_psm
from .studies import command, comparisons, console, reports
from .studies.launching import launch
from .studies.probing import Probe
from .studies.results import Result
from .support import InputError
from .sweep import RunError
from .sweep.runner import local_workers

__all__ = [
    "InputError",
    "Result",
    "RunError",
    "bisimulation",
    "compare",
    "envs",
    "fit",
    "fit_law",
    "law",
    "load",
    "main",
    "metrics",
    "nmds",
    "optimal_policy",
    "probe",
    "psm",
    "run",
    "simulators",
    "trajectory_psm",
]


def __getattr__(name: str) -> object:
    """Import the modules that need torch only when they are asked for."""
    if name in ("agents", "pse"):
        return importlib.import_module(f"gengrad.{name}")
    raise AttributeError(f"module 'gengrad' has no attribute {name!r}")


def run(
    study: str | Path | Callable[..., object] | Probe,
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    checkpoint: float = sweep.CHECKPOINT_SECONDS,
    **settings: object,
) -> Result:
    """Run a study, resuming from its folder if that exists, and return the result.

    `study` is a name from `gengrad list`, a study file, or a function from stimulus to
    environment. The last takes `values`, and may take `train` or `policies`. The other settings
    are the command line's flags. Bad input raises ValueError, and a failed job RunError.
    """
    options = sweep.Options(workers=workers, scheduler=scheduler, checkpoint=checkpoint)
    if executor and scheduler:
        raise InputError("give either an executor or a scheduler, not both")
    with contextlib.closing(sweep.Pool()) as pool:
        is_local = not (executor or scheduler)
        checked = launch(study, settings, pool if is_local else None, options.workers)
        if is_local:
            local_workers(checked, options)  # so that a run that is too large leaves no folder
        folder = sweep.Folder.prepare(checked, out)
        sweep.run(checked, folder, options, executor or pool)
    return Result.in_folder(folder)


def probe(source: object, make_env: object = None, **settings: object) -> Result:
    """Test agents without training them, and return the result. It resumes, as a run does.

    `source` is a run's folder or result, a policy, or a list of policies with one for each seed.
    A policy's task is `make_env(stimulus)`, or else `env` with `vary`. The settings are the command
    line's flags, such as `values` and `readout`.
    """
    return run(Probe.of(source, make_env), **settings)  # type: ignore[arg-type]


def load(folder: str | Path) -> Result:
    """Return the result in a finished run folder."""
    return Result.in_folder(sweep.Folder(folder))


def compare(
    *runs: str | Path | Result, names: Sequence[str] | None = None, floor: float | None = None
) -> Result:
    """Return `runs` with one floor, and `comparisons` of each later one with the first.

    Each run is a folder or a result. By default they are named by the settings that differ.
    """
    if len(runs) < 2:
        raise InputError("a comparison needs two runs or more")
    results = [each if isinstance(each, dict) else load(each) for each in runs]
    return Result(comparisons.compared(results, names, floor))


def fit_law(
    scores: object,
    floor: float | None = None,
    seed: int = 0,
    kind: str | None = None,
    **options: object,
) -> Result:
    """Test Shepard's law on scores[trained on, tested on], or on one such matrix for each seed.

    The `floor` is estimated unless it is given. One matrix of whole numbers that is largest on its
    diagonal is taken as counts, unless `kind` says otherwise. A pandas frame keeps its labels. The
    options are `stimuli`, `trained`, `period`, `dims` and `p`, as in gengrad.law.fit_law.
    """
    if hasattr(scores, "to_csv"):
        return fit(scores, kind, floor=floor, seed=seed, **options)  # type: ignore[arg-type]
    table = readers.table_of(scores, kind, floor)
    found = readers.fit_table(table, kind, {"floor": floor, "seed": seed, **options})
    return Result(sweep.plain(found))


def fit(
    path: object,
    kind: str | None = None,
    *,
    train: str | None = None,
    test: str | None = None,
    score: str | None = None,
    by: str | Sequence[str] | None = None,
    **options: object,
) -> Result:
    """Analyse the table in a file or a pandas frame.

    `kind` is scores, counts, similarity or dissimilarity. `train`, `test` and `score` name a long
    table's columns. A column `by` which it splits gives one result for each value, under `runs`.
    """
    asked = Asked(train, test, score, (by,) if isinstance(by, str) else tuple(by or ()))
    origin = {"study": "frame"}
    if isinstance(path, str | Path):
        tables = readers.read_tables(path, asked)
        origin = {"study": Path(path).name, "file": str(Path(path).resolve())}
    else:
        tables = readers.read_frame(path, asked)
    results = []
    for table in tables:
        found = sweep.plain(readers.fit_table(table, kind, options)) | origin
        results.append(
            found | {"group": table.group, "name": table.group} if table.group else found
        )
    if len(results) == 1:
        return Result(results[0])
    if any(each["read_as"] != "scores" for each in results):
        return Result(runs=results)
    return Result(runs=results, **comparisons.against_the_first(results, law.shared_floor(results)))


def main(words: Sequence[str] | None = None) -> NoReturn:
    """Run the command line. Exit with 0 if done, 1 if failed, 2 for bad input, 130 if stopped."""
    given = sys.argv[1:] if words is None else words
    console.exit_after(
        lambda: _obey(command.parse(given)), resumable=bool({"run", "probe"} & set(given))
    )


def _obey(args: argparse.Namespace) -> None:
    args.ascii = args.ascii or not console.speaks_unicode()
    if args.command in ("run", "probe"):
        _run(args)
    elif args.command == "watch":
        _watch(args)
    elif args.command in ("report", "fit"):
        _report(args)
    elif args.command is None and console.has_terminal():
        _open_ui(args)
    else:
        print(console.listing(args.ascii))


def _run(args: argparse.Namespace) -> None:
    if args.plain or args.json or not console.has_terminal():
        with contextlib.closing(sweep.Pool()) as pool:
            result = console.carry_out(console.prepare(args, pool), pool)
        console.show(result, args)
    else:
        _open_ui(args, console.prepare(args))


def _watch(args: argparse.Namespace) -> None:
    if not args.folder and not sweep.find_runs():
        raise InputError("there are no runs under ./runs: name a run folder")
    folder = sweep.Folder(args.folder or sweep.find_runs()[0])
    if console.has_terminal():
        _open_ui(args, folder)
        return
    if folder.is_live():
        console.follow(folder)
    if folder.state() == "failed":
        raise RunError(folder.progress().error)
    console.show(load(folder.path), args)


def _report(args: argparse.Namespace) -> None:
    if args.save:
        reports.check_destination(args.save, [Path(args.file)] if args.command == "fit" else [])
    if args.command == "fit":
        names = "train", "test", "score", "by", "dims", "p", "floor", "period"
        result = fit(args.file, args.kind, **{name: vars(args)[name] for name in names})
    elif len(args.folders) > 1:
        result = compare(*args.folders, names=args.names, floor=args.floor)
    elif args.names:
        raise InputError("--names tells compared runs apart, and there is only one")
    else:
        result = load(args.folders[0])
        if args.floor is not None:
            result = Result(sweep.plain(law.refit(result, args.floor)))
    if args.save:
        reports.save(result, args.save, console.look_in(args))
    console.show(result, args)


def _open_ui(args: argparse.Namespace, first: sweep.Folder | console.Order | None = None) -> None:
    """Open the UI. When it is left, say where the run that was on screen stands."""
    from . import tui  # Textual takes a while to import

    folder = tui.Gengrad(first, args.ascii).run(mouse=False)
    if folder is None:
        return
    if folder.state() == "running":
        console.say(f"The run goes on. Come back to it with: gengrad watch {folder.path}")
    elif folder.state() == "finished":
        console.show(load(folder.path), args)
    elif folder.state() == "failed":
        raise RunError(folder.progress().error)


if __name__ == "__main__":
    main()
