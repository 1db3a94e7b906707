import csv
import os
import subprocess
import sys
from pathlib import Path

import pytest

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
# The tests already fill the cores, so a second worker for a run would only import torch again.
os.environ["LOKY_MAX_CPU_COUNT"] = "1"

ROOT = Path(__file__).parent.parent
SOURCES = [
    path.relative_to(ROOT)
    for path in sorted([*ROOT.glob("*.py"), *ROOT.glob("*/*.py")])
    if path.parent == ROOT or (path.parent / "__init__.py").exists()
]
GENGRAD = [sys.executable, "-P", "-c", "import gengrad; gengrad.main()"]
QUICK = ["run", "hue", "--values", "0", "60", "120", "--seeds", "2", "--steps", "300"]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def published():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the published data sets are not beside this checkout")
    return folder


def cli(*words, **options):
    return subprocess.run(
        [*GENGRAD, *map(str, words)], capture_output=True, text=True, timeout=300, **options
    )


def saved(result, column, **where):
    """Save a result as CSV, and return one column's numbers in the rows that match."""
    result.save("saved.csv")
    with open("saved.csv", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if where.items() <= row.items()]
    return [float(row[column]) for row in rows]


def in_process(study):
    """Do a study's jobs in this process, and return the outputs as [name][row][seed]."""
    from gengrad import sweep

    study.check()
    found = {}
    for cells in study.jobs():
        outputs = study.work(sweep.Job(cells, study.seed, lambda progress: None))
        for name, by_cell in outputs.items():
            for (row, _), value in zip(cells, by_cell):
                found.setdefault(name, [[] for _ in study.rows()])[row].append(value)
    return found


@pytest.fixture(scope="session")
def hue(tmp_path_factory):
    """A small finished hue study, on hues that no default uses."""
    import gengrad

    out = tmp_path_factory.mktemp("hue")
    return gengrad.run(
        "hue", values=[130, 160, 190, 220, 250], seeds=3, seed=7, steps=2000, out=out
    )
