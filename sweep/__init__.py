"""Run a study's jobs, and keep the run folder, which is a run's only channel to the outside.

    job            some of a study's agents, their checkpoint, and the line on which they report
    checkpoints    a job's state as plain arrays
    folder, files  a run on disk; docs/reference.md describes it
    locks          whether a run is live
    runner         do the jobs that a folder lacks, then summarise
    workers        the processes in which all of a study's code runs
    program        what the user's program set up, carried over to those processes
    inputs         what they read, so that no edit ever meets an old result
    fingerprints   digests of the user's objects
    resources      refuse a run that the machine cannot hold
    cluster        Dask

A study is a grid of cells, one for each row and seed. Which cells share a job depends on the
settings alone, and every job runs on one thread, so the numbers never depend on the workers.
"""

from .files import digest, plain, replacing
from .folder import Folder, Launch, Progress, find_runs, state
from .job import Cell, Data, Job, Needs, Outputs, split
from .runner import CHECKPOINT_SECONDS, Options, run
from .workers import Pool, RunError

__all__ = [
    "CHECKPOINT_SECONDS",
    "Cell",
    "Data",
    "Folder",
    "Job",
    "Launch",
    "Needs",
    "Options",
    "Outputs",
    "Pool",
    "Progress",
    "RunError",
    "digest",
    "find_runs",
    "plain",
    "replacing",
    "run",
    "split",
    "state",
]
