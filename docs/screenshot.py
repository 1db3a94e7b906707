"""Make the README's picture of the UI, from a fresh run of the hue study.

python docs/screenshot.py
"""

import asyncio
import contextlib
import os
import re
import tempfile
from pathlib import Path

import gengrad
from gengrad import sweep, tui

PICTURE = Path(__file__).resolve().with_suffix(".svg")
SIZE = 110, 19


async def picture_of(folder: str) -> str:
    """Return the run's screen as SVG, without the fonts that it would fetch."""
    app = tui.Gengrad(sweep.Folder(folder))
    async with app.run_test(size=SIZE) as pilot:
        await pilot.pause(0.5)
        await pilot.press("3")
        return re.sub(r"\s*@font-face \{.*?\}", "", app.export_screenshot(), flags=re.DOTALL)


if __name__ == "__main__":
    os.environ.pop("NO_COLOR", None)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        run = gengrad.run("hue", out="runs/hue")
        PICTURE.write_text(asyncio.run(picture_of(run.folder)), "utf-8")
