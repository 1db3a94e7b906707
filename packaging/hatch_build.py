"""Nest the flat modules under gengrad/ in the wheel, so that none is installed at the top level."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NestModules(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        for path in Path(self.root).glob("*.py"):
            name = "__init__.py" if path.name == "gengrad.py" else path.name
            build_data["force_include"][str(path)] = f"gengrad/{name}"
