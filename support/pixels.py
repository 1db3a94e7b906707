"""The one scale on which a network is shown colours."""

from typing import TYPE_CHECKING, TypeVar

from numpy.typing import NDArray

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

Pixels = TypeVar("Pixels", "NDArray[np.float32]", "Tensor")


def centre_pixels(x: Pixels) -> Pixels:
    """Bring colours to about -1 to 1, in place. The scale is fixed, so no test hue leaks in."""
    x -= 96
    x *= 1 / 128
    return x
