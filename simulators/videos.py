"""Background videos: the user's folders of frames, or drifting colours made from a number."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator

from ..support import Array, InputError

SIDE = 84
Videos = Sequence[Path | int]


def video_folders(root: str | Path) -> tuple[list[Path], list[Path]]:
    """Return the training and test videos under a folder, each a folder of frames.

    Training takes the first 2 by name. In DAVIS's layout those are the first of its training list,
    and the test takes its validation list; otherwise the test takes all the others.
    """
    base = Path(root)
    if not base.is_dir():
        raise InputError(f"there is no folder {root}")
    places = [*base.glob("JPEGImages/480p"), *sorted(base.glob("JPEGImages/*")), base]
    folders = [path for path in sorted(places[0].iterdir()) if path.is_dir()]
    videos = [path for path in folders if not path.name.startswith(".") and _frame_files(path)]
    train = videos[:2]
    test = videos[2:]
    lists = base / "ImageSets" / "2017"
    if lists.is_dir():
        for_training = (lists / "train.txt").read_text().split()
        for_testing = (lists / "val.txt").read_text().split()
        train = [path for path in videos if path.name in for_training][:2]
        test = [path for path in videos if path.name in for_testing and path not in train]
    if len(train) < 2 or not test:
        raise InputError(
            f"{root} must hold 3 or more folders of .jpg or .png frames: "
            "2 to train on, and others to test on"
        )
    return train, test


def _frame_files(folder: Path) -> list[Path]:
    images = [path for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg", ".png")]
    shown = [path for path in images if not path.name.startswith(".")]
    return sorted(shown, key=lambda path: (len(path.name), path.name))  # 2.png before 10.png


@functools.lru_cache(maxsize=40)
def video(source: Path | int) -> Array:
    """Return (frames, 84, 84, 3) bytes."""
    if isinstance(source, int):
        return _drifting_colours(np.random.default_rng(source))
    from PIL import Image

    images = (Image.open(file).convert("RGB") for file in _frame_files(source))
    return np.array([image.resize((SIDE, SIDE)) for image in images])


def _drifting_colours(rng: Generator) -> Array:
    """Mix six travelling waves into the three channels."""
    time_and_place = np.ogrid[:60, :SIDE, :SIDE]
    waves = []
    for _ in range(6):
        frequencies = rng.normal(0, 0.12, 3)
        phase = sum(k * x for k, x in zip(frequencies, time_and_place)) + rng.uniform(0, 7)
        waves.append(np.sin(phase, dtype="f"))
    mixed = np.tanh(2 * np.stack(waves, -1)) @ rng.normal(0, 22, (6, 3)) + rng.uniform(70, 180, 3)
    return np.asarray(mixed.clip(0, 255), np.uint8)


def backdrop(videos: Videos, repeat: int, rng: Generator) -> Callable[[Array | int], Array]:
    """Draw a video, a first frame and a direction. Return the background at each step.

    The video moves `repeat` frames a step, and turns round at its ends.
    """
    frames = video(videos[int(rng.integers(len(videos)))])
    there_and_back = max(2 * len(frames) - 2, 1)
    start = rng.integers(there_and_back)

    def at(step: Array | int) -> Array:
        time = start + repeat * step
        return np.asarray(frames[np.minimum(time % there_and_back, -time % there_and_back)])

    return at


def in_front(sprite: Array, background: Array) -> Array:
    """Show the background wherever nothing was drawn, which is where the sprite is pure black."""
    is_empty = (sprite[..., 0] | sprite[..., 1] | sprite[..., 2]) == 0
    return np.asarray(sprite + background * is_empty.repeat(3).reshape(sprite.shape))
