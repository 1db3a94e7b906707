"""Nest the modules under gengrad/ in the wheel, so that none is installed at the top level."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

MODULES = ["agents.py", "envs.py", "metrics.py", "tui.py"]
FOLDERS = [
    "fast",
    "law",
    "plots",
    "pse",
    "similarity",
    "simulators",
    "studies",
    "support",
    "sweep",
    "ui",
]


def layout(root: Path) -> dict[Path, str]:
    """Return the place in the wheel of each source file."""
    places = {root / "gengrad.py": "gengrad/__init__.py"}
    places[root / "packaging" / "__main__.py"] = "gengrad/__main__.py"
    for name in MODULES:
        places[root / name] = f"gengrad/{name}"
    for folder in FOLDERS:
        for path in sorted((root / folder).glob("*.py")):
            places[path] = f"gengrad/{folder}/{path.name}"
    return places


class NestModules(BuildHookInterface):
    """The build hook. An editable install needs no nesting: gengrad.py finds its neighbours."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Add the source files to the wheel."""
        if version == "editable":
            return
        for path, place in layout(Path(self.root)).items():
            build_data["force_include"][str(path)] = place
