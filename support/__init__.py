"""What all the rest stands on. Nothing here imports torch or any other part of gengrad.

errors     how bad input is refused
fields     settings as frozen dataclasses, whose annotations give their checks and help
learners   the settings of each learner
seeding    the global generators that other people's code draws on
"""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from .errors import InputError, require
from .fields import About, Checked, Field, changed, fields_of

__all__ = [
    "About",
    "Array",
    "Checked",
    "Field",
    "Given",
    "InputError",
    "Json",
    "changed",
    "fields_of",
    "require",
]

Array = NDArray[Any]
Json = dict[str, Any]  # an object as a JSON file holds it
Given = Mapping[str, object]  # settings as a user gave them, not yet checked
