"""Prints text badly, and has Tesseract read it. It needs Tesseract 5.4 or later, since earlier ones write no PAGE."""

import shutil
import subprocess
import textwrap
from pathlib import Path

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from benchmarks.corpora import MissingError

FORMATS = {"alto": ".xml", "page": ".page.xml", "hocr": ".hocr"}
_ROWS_A_PAGE = 15


def scan(rows: list[str], folder: Path, pages: int) -> None:
    """Writes pages of the last rows to a subfolder for each format. `pictures` gets each picture and its true text."""
    if not shutil.which("tesseract"):
        raise MissingError("This table needs the program tesseract, in version 5.4 or later.")
    rows = rows[-pages * _ROWS_A_PAGE :]
    font = ImageFont.truetype(font_manager.findfont("STIXGeneral"), 22)
    rng = np.random.default_rng(0)
    for name in (*FORMATS, "pictures"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for number in range(pages):
        lines = textwrap.wrap(" ".join(rows[number * _ROWS_A_PAGE :][:_ROWS_A_PAGE]), 70)
        picture = Image.new("L", (760, 30 * len(lines) + 60), 255)
        ImageDraw.Draw(picture).multiline_text((30, 30), "\n".join(lines), 0, font, spacing=8)
        worn = np.array(picture.filter(ImageFilter.GaussianBlur(1.0))) + rng.normal(0, 22, picture.size[::-1])
        stem = folder / "pictures" / f"{number:02}"
        Image.fromarray(np.where(worn > 165, 255, 0).astype(np.uint8)).save(f"{stem}.png")
        stem.with_suffix(".txt").write_text("\n".join(lines), "utf-8")
        command = ["tesseract", f"{stem}.png", str(stem), "-c", "page_xml_level=1", *FORMATS]
        subprocess.run(command, check=True, capture_output=True)
        for name, suffix in FORMATS.items():
            Path(f"{stem}{suffix}").rename(folder / name / f"{stem.name}{suffix}")
