"""Run a study's jobs, and keep the run folder, which is a run's only channel to the outside.

    Study    what a study must say: its settings, rows, jobs, work and summary
    Job      some of a study's agents, their checkpoint, and the line on which they report
    Folder   a run on disk
    run      do the jobs that a folder lacks, then summarise

A study is a grid of cells, one for each row and seed. Which cells share a job depends on the
settings alone, and every job runs on one thread, so the numbers never depend on the workers.
A long job hands a checkpoint back every two minutes and is sent out again with it, so only the
run itself writes checkpoints, and workers need no shared files.
docs/reference.md describes the files.
"""

from .files import FORMAT, digest, plain, replacing
from .fingerprints import fingerprint
from .folder import LIBRARIES, Folder, Progress, find_runs, state
from .job import Array, Cell, Data, Job, Outputs, Paused, RunError, Settings, Study, split
from .resources import check_device, check_disk, fitting_workers
from .runner import CHECKPOINT_SECONDS, connect, run

__all__ = [
    "CHECKPOINT_SECONDS",
    "FORMAT",
    "LIBRARIES",
    "Array",
    "Cell",
    "Data",
    "Folder",
    "Job",
    "Outputs",
    "Paused",
    "Progress",
    "RunError",
    "Settings",
    "Study",
    "check_device",
    "check_disk",
    "connect",
    "digest",
    "find_runs",
    "fingerprint",
    "fitting_workers",
    "plain",
    "replacing",
    "run",
    "split",
    "state",
]
