"""Whole documents: restoring an edition, correcting scanned pages, and how the time grows with the size.

  documents.py edition BOOK.xml FOLDER [TRAINING FLAGS]   hides letters in every fifth paragraph, trains on the rest
  documents.py scan TABLE FOLDER                          prints its column `right` badly, and has tesseract read that
  documents.py correct FOLDER --model=MODEL               corrects those pages in each format, and with no confidences
  documents.py growth FILE ... --model=MODEL              the CPU time for each file, and for ten times its text

`scan` needs tesseract 5.4 or later on PATH, since earlier ones write no PAGE.
"""

import argparse
import collections
import csv
import json
import random
import re
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from rapidfuzz.distance import Levenshtein

from maskgan_tf.cli import console
from maskgan_tf.data.rewriting import TextFile
from maskgan_tf.documents import readers, trees
from maskgan_tf.documents.passage import PROTECTED, Edit, rewritten
from maskgan_tf.text import prose

LETTERS_LOST = (1, 1, 1, 1, 1, 1, 2, 2, 3)  # About as in the book's own gaps.
SCANS = {"alto": ".xml", "page": ".page.xml", "hocr": ".hocr"}
ROWS_A_PAGE = 15


def maskgan(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "maskgan_tf", *map(str, arguments)], check=True, stdout=sys.stderr)


def words_in(path: Path) -> list[str]:
    return [word for placed in TextFile(path, {}).texts() for word in prose.words(placed.passage.text)]


def edition(options: argparse.Namespace, flags: list[str]) -> None:
    book, folder = map(Path, options.paths)
    folder.mkdir(parents=True, exist_ok=True)
    source = book.read_text("utf-8")
    (body,) = trees.parse_xml(source).top.find(lambda each: each.tag == "body")
    held_out = list(body.find(lambda each: each.tag == "p"))[2::5]
    (folder / "train.xml").write_text(rewritten(source, (Edit(p.start, p.end, "") for p in held_out)), "utf-8")
    gaps, answers = blanked(source, [range(p.start, p.end) for p in held_out])
    (folder / "test.xml").write_text(rewritten(source, sorted(gaps)), "utf-8")

    maskgan("train", f"--data_path={folder}/train.xml", f"--base_directory={folder}/run", *flags)
    maskgan("infill", f"--model={folder}/run", f"--input={folder}/test.xml", f"--output={folder}/restored.xml")
    restored = trees.parse_xml((folder / "restored.xml").read_text("utf-8"))
    supplied = {
        each.get("n"): each for each in restored.top.find(lambda each: each.tag == "supplied" and each.get("n"))
    }
    right = {n: restored.text_of(each).lower() == answers[n][1].lower() for n, each in supplied.items()}
    sure = [right[n] for n, each in supplied.items() if float(each.get("cert")) >= 0.9]

    commonest = [word for word, _ in collections.Counter(words_in(folder / "test.xml")).most_common()]
    by_counting = [
        next(filter(re.compile(f"{before}.{{{len(lost)}}}{after}".lower()).fullmatch, commonest), "")
        == (before + lost + after).lower()
        for before, lost, after in answers.values()
    ]
    figures = {
        "gaps": len(answers),
        "filled": len(supplied) / len(answers),
        "restored": sum(right.values()) / len(answers),
        "sure": len(sure),
        "right_if_sure": np.mean(sure),
        "commonest_matching_word": np.mean(by_counting),
    }
    print(json.dumps({name: round(float(value), 3) for name, value in figures.items()}))


def blanked(source: str, spans: list[range]) -> tuple[list[Edit], dict[str, tuple[str, str, str]]]:
    """A gap in one of every eight words of three letters or more; and by its number, that word in three parts."""
    rng = random.Random(0)
    gaps = []
    answers = {}
    for passage in readers.read(source, "xml", "The book"):
        if not any(passage.starts[0] in span for span in spans):
            continue
        words = [word for word in prose.WORD.finditer(passage.text) if len(word[0]) >= 3 and word[0].isalpha()]
        for word in words[4::8]:
            size = min(rng.choice(LETTERS_LOST), len(word[0]) - 2)
            first = rng.randrange(len(word[0]) - size + 1)
            start, end = passage.starts[word.start() + first], passage.ends[word.start() + first + size - 1]
            if end - start == size and not passage.has(PROTECTED, *word.span()):
                number = str(len(gaps))
                extent = f"{size} letter{'s' * (size > 1)}"
                gap = f'<gap reason="illegible" extent="{extent}" n="{number}">\n<desc>{"•" * size}</desc>\n</gap>'
                gaps.append(Edit(start, end, gap))
                answers[number] = (word[0][:first], word[0][first : first + size], word[0][first + size :])
    return gaps, answers


def scan(options: argparse.Namespace, _: list[str]) -> None:
    table, folder = map(Path, options.paths)
    with table.open(encoding="utf-8", newline="") as file:
        rows = [row["right"] for row in csv.DictReader(file)][-options.pages * ROWS_A_PAGE :]
    font = ImageFont.truetype(font_manager.findfont("STIXGeneral"), 22)
    rng = np.random.default_rng(0)
    for name in (*SCANS, "pictures"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for number in range(options.pages):
        lines = textwrap.wrap(" ".join(rows[number * ROWS_A_PAGE :][:ROWS_A_PAGE]), 70)
        picture = Image.new("L", (760, 30 * len(lines) + 60), 255)
        ImageDraw.Draw(picture).multiline_text((30, 30), "\n".join(lines), 0, font, spacing=8)
        worn = np.array(picture.filter(ImageFilter.GaussianBlur(1.0))) + rng.normal(0, 22, picture.size[::-1])
        stem = folder / "pictures" / f"{number:02}"
        Image.fromarray(np.where(worn > 165, 255, 0).astype(np.uint8)).save(f"{stem}.png")
        stem.with_suffix(".txt").write_text("\n".join(lines), "utf-8")
        command = ["tesseract", f"{stem}.png", str(stem), "-c", "page_xml_level=1", *SCANS]
        subprocess.run(command, check=True, capture_output=True)
        for name, suffix in SCANS.items():
            Path(f"{stem}{suffix}").rename(folder / name / f"{stem.name}{suffix}")


def correct(options: argparse.Namespace, _: list[str]) -> None:
    folder = Path(options.paths[0])
    (folder / "no_confidences").mkdir(exist_ok=True)
    for path in (folder / "alto").iterdir():
        (folder / "no_confidences" / path.name).write_text(re.sub(' WC="[^"]*"', "", path.read_text("utf-8")), "utf-8")
    truth = [words_in(path) for path in sorted((folder / "pictures").glob("*.txt"))]

    def pages(name: str) -> list[list[str]]:
        return [words_in(path) for path in sorted((folder / name).iterdir())]

    def errors(name: str) -> int:
        return sum(map(Levenshtein.distance, pages(name), truth))

    print(f"{errors('alto')} errors in {sum(map(len, truth))} words.")
    for name in (*SCANS, "no_confidences"):
        maskgan("correct", f"--model={options.model}", f"--input={folder / name}", f"--output={folder / name}.mended")
        differing = sum(map(Levenshtein.distance, pages(f"{name}.mended"), pages("alto.mended")))
        print(
            f"{name}: {1 - errors(f'{name}.mended') / errors(name):.1%} removed; {differing} words differ from ALTO's"
        )


def growth(options: argparse.Namespace, _: list[str]) -> None:
    console.load_tensorflow()
    from maskgan_tf import Infiller

    infiller = Infiller.load(options.model)

    def seconds(source: str, kind: str) -> float:
        began = time.process_time()
        passages = readers.read(source, kind, "The file")
        if any(passage.gaps for passage in passages):
            document = (passage.prose() for passage in passages)
            edits = [filled.edits for filled in infiller.fill_passages(passages, document)]
        else:
            corrections = infiller.correct_passages(passages)
            edits = [[Edit(each.start, each.end, each.now) for each in its.changes] for its in corrections]
        rewritten(source, (patch for each, its in zip(passages, edits, strict=True) for patch in each.patches(its)))
        return time.process_time() - began

    for path in map(Path, options.paths):
        source = path.read_text("utf-8-sig")
        kind = readers.SUFFIXES[path.suffix]
        longer = f"{source}\n\n" * 10
        if kind == "xml":
            (root,) = trees.parse_xml(source).top.elements()
            longer = rewritten(
                source, [Edit(root.inner_end, root.inner_end, source[root.inner_start : root.inner_end] * 9)]
            )
        seconds(source, kind)  # It traces the graphs.
        once = seconds(source, kind)
        print(f"{path.name}: {once:.1f} CPU seconds, and {seconds(longer, kind) / once:.1f} times that", flush=True)


if __name__ == "__main__":
    jobs = {each.__name__: each for each in (edition, scan, correct, growth)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--model")
    parser.add_argument("--pages", type=int, default=20)
    parsed, training_flags = parser.parse_known_args()
    jobs[parsed.job](parsed, training_flags)
