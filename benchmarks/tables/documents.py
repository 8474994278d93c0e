"""Whole documents: restoring an edition, and correcting scanned pages."""

import collections
import random
import re
from collections.abc import Iterator
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from benchmarks import models, scanning
from benchmarks.harness import Row, Work, maskgan, percent, share_of, table
from maskgan_tf.data.rewriting import TextFile
from maskgan_tf.documents import readers, trees
from maskgan_tf.documents.passage import PROTECTED, Edit, rewritten
from maskgan_tf.text import prose

_LETTERS_LOST = (1, 1, 1, 1, 1, 1, 2, 2, 3)  # About as in the book's own gaps.
_SURE = 0.9


def _words_in(path: Path) -> list[str]:
    return [word for placed in TextFile(path, {}).texts() for word in prose.words(placed.passage.text)]


@table(minutes=2)
def edition(work: Work) -> Iterator[Row]:
    """An LSTM learns from four fifths of a TEI book of 1640, and gaps of one to three letters are made in the rest. The
    control is the book's commonest word that fits."""
    source = work.corpora.file("tcp_A00011.tei.xml").read_text("utf-8")
    (body,) = trees.parse_xml(source).top.find(lambda each: each.tag == "body")
    held_out = list(body.find(lambda each: each.tag == "p"))[2::5]
    gaps, answers = _blanked(source, [range(each.start, each.end) for each in held_out])
    train, test, output = (work.path(f"edition/{name}.xml") for name in ("train", "test", "restored"))
    train.write_text(rewritten(source, (Edit(each.start, each.end, "") for each in held_out)), "utf-8")
    test.write_text(rewritten(source, sorted(gaps)), "utf-8")

    commonest = [word for word, _ in collections.Counter(_words_in(test)).most_common()]
    by_counting = [
        next(filter(re.compile(f"{before}.{{{len(lost)}}}{after}".lower()).fullmatch, commonest), "")
        == (before + lost + after).lower()
        for before, lost, after in answers.values()
    ]
    for option in ("", "--min_count=1"):
        run = work.train(f"edition{option}", f"--data_path={train}", *option.split()).path
        maskgan("infill", f"--model={run}", f"--input={test}", f"--output={output}")
        restored = trees.parse_xml(output.read_text("utf-8"))
        supplied = list(restored.top.find(lambda each: each.tag == "supplied" and each.get("n")))
        right = [restored.text_of(each).lower() == answers[each.get("n")][1].lower() for each in supplied]
        sure = [is_right for is_right, each in zip(right, supplied, strict=True) if float(each.get("cert")) >= _SURE]
        yield {
            "Settings": f"`{option}`" if option else "Default",
            f"Restored, of {len(answers)}": percent(sum(right) / len(answers)),
            "The control": percent(share_of(by_counting)),
            f"Right, where `cert` is {_SURE} or more": f"{percent(share_of(sure))} of {len(sure)}",
        }


def _blanked(source: str, spans: list[range]) -> tuple[list[Edit], dict[str, tuple[str, str, str]]]:
    """A gap in one of every eight words of three letters or more; and by its number, that word in three parts."""
    rng = random.Random(0)
    gaps = []
    answers = {}
    for passage in readers.read(source, "xml", "The book"):
        if not any(passage.starts[0] in span for span in spans):
            continue
        words = [word for word in prose.WORD.finditer(passage.text) if len(word[0]) >= 3 and word[0].isalpha()]
        for word in words[4::8]:
            size = min(rng.choice(_LETTERS_LOST), len(word[0]) - 2)
            first = rng.randrange(len(word[0]) - size + 1)
            start, end = passage.starts[word.start() + first], passage.ends[word.start() + first + size - 1]
            if end - start == size and not passage.has(PROTECTED, *word.span()):
                number = str(len(gaps))
                extent = f"{size} letter{'s' * (size > 1)}"
                gap = f'<gap reason="illegible" extent="{extent}" n="{number}">\n<desc>{"•" * size}</desc>\n</gap>'
                gaps.append(Edit(start, end, gap))
                answers[number] = (word[0][:first], word[0][first : first + size], word[0][first + size :])
    return gaps, answers


@table(minutes=6)
def scanned_pages(work: Work) -> Iterator[Row]:
    """20 pages of BLN600's test text are printed badly, read by Tesseract, and corrected with the newspapers' LSTM. The
    corrector's weights were partly fitted on other pages that were made in this way."""
    folder = work.path("pages")
    scanning.scan([right for _, right in work.corpora.pairs("bln600_test")], folder, pages=20)
    for path in (folder / "alto").iterdir():
        work.path(f"pages/bare/{path.name}").write_text(re.sub(' WC="[^"]*"', "", path.read_text("utf-8")), "utf-8")
    truth = [_words_in(path) for path in sorted(folder.glob("pictures/*.txt"))]

    def errors(pages: Path) -> int:
        return sum(map(Levenshtein.distance, map(_words_in, sorted(pages.iterdir())), truth))

    model = models.newspapers(work).path
    for name, title in {"alto": "ALTO", "page": "PAGE", "hocr": "hOCR", "bare": "ALTO, without confidences"}.items():
        mended = folder / f"{name}-mended"
        maskgan("correct", f"--model={model}", f"--input={folder / name}", f"--output={mended}")
        before = errors(folder / name)
        yield {"Format": title, "Word errors": str(before), "Removed": percent(1 - errors(mended) / before)}
