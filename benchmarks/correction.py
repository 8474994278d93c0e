"""How many word errors does the corrector remove, and how much right text does it change?

  correction.py scans DATA --model=MODEL [--texts=news_fr,news_de] [--examples=TABLE]
  correction.py noisy DATA --folder=FOLDER [--texts=icdar_fr] [TRAINING FLAGS]    learns from those very rows
  correction.py harm DATA --model=MODEL     GSM8K's questions, French poems, a book of 1640, and this manual
  correction.py typed DATA --model=MODEL    typing errors in Markdown, mail and subtitles, beside codespell

It reads the rows that `correction_texts.py` keeps for reporting, or with --tuning the others. Without --model the
corrector reads no context. Words are compared in lower case and without marks, but harm counts every character.
"""

import argparse
import collections
import csv
import difflib
import json
import random
import re
import resource
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from correction_texts import SCANS, Pairs, pairs_of, slip
from rapidfuzz.distance import Levenshtein

from maskgan_tf.cli import console

console.set_up()
console.load_tensorflow()

from maskgan_tf import Infiller  # noqa: E402
from maskgan_tf.documents import markdown, plain  # noqa: E402
from maskgan_tf.documents.passage import PROTECTED, Edit, Passage, Verbatim, rewritten  # noqa: E402
from maskgan_tf.inference.correction import scoring  # noqa: E402
from maskgan_tf.inference.correction.corrector import Corrector  # noqa: E402
from maskgan_tf.inference.correction.knowledge import Knowledge  # noqa: E402
from maskgan_tf.inference.options import Correcting  # noqa: E402
from maskgan_tf.inference.results import Correction  # noqa: E402

ROOT = Path(__file__).parent.parent
WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
BANDS = (0.1, 0.45, 0.8)  # Where each band of probabilities starts.


def words(text: str) -> list[str]:
    return WORD.findall(re.sub(r"[¬⸗-][ \t]*\n\s*|¬", "", text.lower().replace("’", "'")))


def corrected(corrector: Corrector, passages: Iterable[Passage], examples: str | None = None) -> list[Correction]:
    return list(corrector(passages, Correcting(), Knowledge.of(examples)))


def quality(pairs: Pairs, corrections: list[Correction]) -> dict[str, object]:
    before = after = new = good = 0
    bands = collections.defaultdict(list)
    for (wrong, right), correction in zip(pairs, corrections, strict=True):
        before += Levenshtein.distance(words(wrong), words(right))
        after += Levenshtein.distance(words(correction.text), words(right))
        was, truth, now = (collections.Counter(words(text)) for text in (wrong, right, correction.text))
        new += (now - was).total()
        good += ((now & truth) - was).total()
        changes = [each for each in correction.changes + correction.doubts if each.probability >= BANDS[0]]
        are_right = scoring.are_right(wrong, right, [(each.start, each.end, each.now) for each in changes])
        for change, is_right in zip(changes, are_right, strict=True):
            bands[max(band for band in BANDS if band <= change.probability)].append((change.probability, is_right))
    return {
        "errors": before,
        "removed": round(1 - after / before, 3),
        "new_words_right": round(good / max(new, 1), 3),
        "changes, probability, right": [[len(bands[b]), *np.mean(bands[b], axis=0).round(2)] for b in sorted(bands)],
    }


def changed_runs(text: str, after: str) -> int:
    """How many runs of characters between spaces did not come back exactly."""
    blocks = difflib.SequenceMatcher(None, text.split(), after.split(), autojunk=False).get_matching_blocks()
    return len(text.split()) - sum(block.size for block in blocks)


def harm_to(corrector: Corrector, passages: list[Passage], show: bool) -> float:
    corrections = corrected(corrector, passages)
    if show:
        print(*(change for each in corrections for change in each.changes), file=sys.stderr)
    changed = sum(changed_runs(each.input, each.text) for each in corrections if each.changes)
    return round(changed / sum(len(each.input.split()) for each in corrections), 5)


def report(name: str, corrector: Corrector, options: argparse.Namespace) -> None:
    pairs = pairs_of(options.data, name, options.tuning)[: options.rows]
    corrected(corrector, [Verbatim(pairs[0][0])])  # It loads the language, and traces the graphs.
    began = time.perf_counter()
    corrections = corrected(corrector, (Verbatim(wrong) for wrong, _ in pairs), options.examples)
    speed = sum(len(wrong.split()) for wrong, _ in pairs) / (time.perf_counter() - began)
    figures = quality(pairs, corrections) | {
        "harm": harm_to(corrector, [Verbatim(right) for _, right in pairs], options.show),
        "words_a_second": round(speed),
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }
    print(name, json.dumps(figures), flush=True)


def corrector_of(model: str | Path | None) -> Corrector:
    return Infiller.load(model).corrector if model else Corrector()


def scans(options: argparse.Namespace, _: list[str]) -> None:
    corrector = corrector_of(options.model)
    for name in options.texts.split(","):
        report(name, corrector, options)


def noisy(options: argparse.Namespace, flags: list[str]) -> None:
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.texts.split(","):
        table = options.folder / f"{name}.csv"
        with table.open("w", encoding="utf-8", newline="") as file:
            pairs = pairs_of(options.data, name, options.tuning)[: options.rows]
            csv.writer(file).writerows([["text"], *([wrong] for wrong, _ in pairs)])
        given = [f"--data_path={table}", f"--base_directory={options.folder / name}", "--noisy", *flags]
        subprocess.run([sys.executable, "-m", "maskgan_tf", "train", *given], check=True, stdout=sys.stderr)
        report(name, corrector_of(options.folder / name), options)


def harm(options: argparse.Namespace, _: list[str]) -> None:
    corrector = corrector_of(options.model)
    texts: dict[str, list[Passage]] = {
        name: [Verbatim(text) for text, _ in pairs_of(options.data, name, options.tuning)]
        for name in ("gsm8k", "poems", "eebo")
    }
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    texts["manual"] = [passage for page in pages for passage in markdown.read(page.read_text("utf-8"))]
    for name, passages in texts.items():
        print(name, json.dumps({"harm": harm_to(corrector, passages, options.show)}), flush=True)


def typed(options: argparse.Namespace, _: list[str]) -> None:
    """The mail and the subtitles are made of GSM8K's questions, and the Markdown is two pages of the manual."""
    corrector = corrector_of(options.model)
    questions = [text for text, _ in pairs_of(options.data, "gsm8k", options.tuning)]
    lines = [line for text in questions[60:120] for line in textwrap.wrap(text, 42)]
    sources = {
        "markdown": (
            "".join((ROOT / f"docs/{page}.md").read_text("utf-8") for page in ("playground", "training")),
            markdown.read,
        ),
        "mail": (
            "".join(
                f"From: a@example.org\nSubject: A question\n\n{textwrap.fill(text, 72)}\n\n" for text in questions[:60]
            ),
            lambda source: [plain.read(source)],
        ),
        "subtitles": (
            "".join(f"{n}\n00:00:01,000 --> 00:00:02,000\n<i>{line}</i>\n\n" for n, line in enumerate(lines, 1)),
            plain.read_subtitles,
        ),
    }
    rng = random.Random(1)
    for name, (right, read) in sources.items():
        found = [(each, word) for each in read(right) for word in re.finditer(r"(?<!\S)[a-z]{3,}(?= )", each.text)]
        chosen = rng.sample([(each, word) for each, word in found if not each.has(PROTECTED, *word.span())], 40)
        patches = [each.patches([Edit(*word.span(), slip(word[0], rng))]) for each, word in chosen]
        wrong = rewritten(right, (patch for its in patches for patch in its))
        passages = read(wrong)
        ours = [
            patch
            for passage, correction in zip(passages, corrected(corrector, passages), strict=True)
            for patch in passage.patches(Edit(each.start, each.end, each.now) for each in correction.changes)
        ]
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder, "text")).write_text(wrong, "utf-8")
            subprocess.run([sys.executable, "-m", "codespell_lib", "-w", copy], capture_output=True, check=False)
            results = {"ours": rewritten(wrong, ours), "codespell": copy.read_text("utf-8")}
        figures = {"planted": changed_runs(right, wrong), "words": sum(len(each.text.split()) for each in passages)}
        for who, text in results.items():
            damaged = lost(right, text) - lost(right, wrong)
            figures |= {f"{who}_mended": len(lost(right, wrong) - lost(right, text)), f"{who}_damaged": len(damaged)}
            if options.show:
                print(who, [right.split()[at] for at in damaged], file=sys.stderr)
        print(name, json.dumps(figures), flush=True)


def lost(right: str, text: str) -> set[int]:
    """The places of the right text's words that this text lacks."""
    blocks = Levenshtein.opcodes(right.split(), text.split())
    return {at for block in blocks if block.tag != "equal" for at in range(block.src_start, block.src_end)}


if __name__ == "__main__":
    jobs = {each.__name__: each for each in (scans, noisy, harm, typed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--texts", default=",".join(SCANS))
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--examples")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--show", action="store_true", help="Prints the changes to right text.")
    parsed, training_flags = parser.parse_known_args()
    jobs[parsed.job](parsed, training_flags)
