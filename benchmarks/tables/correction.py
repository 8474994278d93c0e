"""How many errors the corrector removes, and how much right text it changes."""

import difflib
import random
import re
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein
from sklearn.metrics import roc_auc_score

import maskgan_tf
from benchmarks import models
from benchmarks.correction_texts import BLN600_FOR_TRAINING, Pairs, pairs_of, slip
from benchmarks.harness import ROOT, Row, Work, percent, share_of, table
from benchmarks.models import DISTILBERT, XLM_ROBERTA
from maskgan_tf.documents import markdown, plain
from maskgan_tf.documents.passage import PROTECTED, Edit, Passage, Verbatim, rewritten
from maskgan_tf.inference.correction import scoring
from maskgan_tf.inference.correction.corrector import Corrector
from maskgan_tf.inference.correction.knowledge import Knowledge
from maskgan_tf.inference.options import Correcting
from maskgan_tf.inference.results import Correction

_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
_SLIPS = 40  # In each text.
_LINES = 300


def _words(text: str) -> list[str]:
    return _WORD.findall(re.sub(r"[¬⸗-][ \t]*\n\s*|¬", "", text.lower().replace("’", "'")))


def _corrector(model: str | Path | None) -> Corrector:
    return maskgan_tf.Infiller.load(model).corrector if model else Corrector()


def _corrected(corrector: Corrector, passages: Iterable[Passage], examples: Pairs = ()) -> list[Correction]:
    return list(corrector(passages, Correcting(), Knowledge.of(examples)))


def _errors(texts: Iterable[str], pairs: Pairs) -> int:
    return sum(Levenshtein.distance(_words(text), _words(right)) for text, (_, right) in zip(texts, pairs, strict=True))


def _changed_runs(text: str, after: str) -> int:
    """How many runs of characters between spaces did not come back exactly."""
    blocks = difflib.SequenceMatcher(None, text.split(), after.split(), autojunk=False).get_matching_blocks()
    return len(text.split()) - sum(block.size for block in blocks)


def _harm(corrector: Corrector, passages: list[Passage]) -> str:
    corrections = _corrected(corrector, passages)
    changed = sum(_changed_runs(each.input, each.text) for each in corrections if each.changes)
    return percent(changed / sum(len(each.input.split()) for each in corrections), 2)


def _scan_cells(model: str | Path | None, pairs: Pairs, examples: Pairs = ()) -> Row:
    corrector = _corrector(model)
    _corrected(corrector, [Verbatim(pairs[0][0])])  # It loads the language.
    began = time.perf_counter()
    corrections = _corrected(corrector, (Verbatim(wrong) for wrong, _ in pairs), examples)
    speed = sum(len(wrong.split()) for wrong, _ in pairs) / (time.perf_counter() - began)
    claimed = []
    are_right = []
    for (wrong, right), correction in zip(pairs, corrections, strict=True):
        claimed += [change.probability for change in correction.changes]
        are_right += scoring.are_right(wrong, right, [(each.start, each.end, each.now) for each in correction.changes])
    before = _errors((wrong for wrong, _ in pairs), pairs)
    return {
        "Word errors": f"{before:,}",
        "Removed": percent(1 - _errors((each.text for each in corrections), pairs) / before),
        "Changes that are right / their mean probability": f"{share_of(are_right):.0%} / {np.mean(claimed):.0%}",
        "Right words changed": _harm(corrector, [Verbatim(right) for _, right in pairs]) if model else "",
        "Words a second": f"{speed:,.0f}",
    }


@table(minutes=10)
def scans(work: Work) -> Iterator[Row]:
    """Errors are the edit distance between lists of words, in lower case and without marks. The scans are BLN600's test
    part, and the odd rows of five tables of HIPE-OCRepair. The corrector's weights were fitted on other rows. With no
    model it goes by the frequencies of words alone. The `news` tables are small, so their figures are rough."""

    def row(name: str, title: str, model: str | Path, examples: Pairs = ()) -> Row:
        pairs = pairs_of(work.corpora, name, for_tuning=False)
        cells = work.once(f"scans-{name}-{title}", lambda: _scan_cells(model, pairs, examples))
        control = work.once(f"scans-{name}", lambda: _scan_cells(None, pairs))
        return {"Scans": f"`{name}`", "Model": title} | cells | {"Removed with no model": control["Removed"]}

    def from_scans(name: str, *flags: str) -> Path:
        rows = [[wrong] for wrong, _ in pairs_of(work.corpora, name, for_tuning=False)]
        path = models.write_table(work, name, ["text"], rows)
        return work.train(f"noisy-{name}", f"--data_path={path}", "--noisy", "--stages=mle", *flags).path

    newspapers = models.newspapers(work).path
    yield row("bln600", "An LSTM of 9,600 transcriptions", newspapers)
    examples = work.corpora.pairs("bln600_train")[:BLN600_FOR_TRAINING]
    yield row("bln600", "The same, with `--examples`", newspapers, examples)
    yield row("icdar_en", "From DistilBERT, `--noisy`", from_scans("icdar_en", f"--pretrained={DISTILBERT}"))
    yield row("icdar_fr", "An LSTM, `--noisy`", from_scans("icdar_fr"))
    yield row("news_en", "DistilBERT, untrained", f"hf://{DISTILBERT}")
    for name in ("news_fr", "news_de"):
        yield row(name, "XLM-RoBERTa, untrained", f"hf://{XLM_ROBERTA}")


@table(minutes=3)
def typed_text(work: Work) -> Iterator[Row]:
    """120 random slips are planted in mail, subtitles and two pages of this manual, so they change when those pages do.
    codespell lists common misspellings. The last columns give the share of words that are changed in clean text:
    GSM8K's questions, *Les Fleurs du mal*, and an English book of 1640."""
    documents = list(_mistyped_documents(work))
    clean = {
        title: [Verbatim(text) for text, _ in pairs_of(work.corpora, name, for_tuning=False)]
        for title, name in (("Questions", "gsm8k"), ("French", "poems"), ("1640", "eebo"))
    }

    def slip_cells(mend: Callable[[str, Callable], str]) -> Row:
        mended = 0
        damaged = 0
        for right, wrong, read in documents:
            lost = _lost(right, mend(wrong, read))
            mended += len(_lost(right, wrong) - lost)
            damaged += len(lost - _lost(right, wrong))
        return {"Slips mended": str(mended), "Words damaged": str(damaged)}

    def row(title: str, model: str | Path) -> Row:
        corrector = _corrector(model)
        harm = {name: _harm(corrector, passages) for name, passages in clean.items()}
        return {"Corrector": title} | slip_cells(lambda text, read: _mended(corrector, text, read(text))) | harm

    def codespell(text: str, _: Callable) -> str:
        path = work.path("texts/mistyped.txt")
        path.write_text(text, "utf-8")
        subprocess.run([sys.executable, "-m", "codespell_lib", "-w", path], capture_output=True, check=False)
        return path.read_text("utf-8")

    yield row("DistilBERT, untrained", f"hf://{DISTILBERT}")
    yield row("The newspapers' LSTM", models.newspapers(work).path)
    yield {"Corrector": "codespell"} | slip_cells(codespell)


def _mistyped_documents(work: Work) -> Iterator[tuple[str, str, Callable]]:
    """Each right text, the same with slips, and its reader. The mail and the subtitles are made of GSM8K's
    questions."""
    questions = [text for text, _ in pairs_of(work.corpora, "gsm8k", for_tuning=False)]
    pages = (ROOT / f"docs/{page}.md" for page in ("playground", "training"))
    mail = (f"From: a@example.org\nSubject: A question\n\n{textwrap.fill(text, 72)}\n\n" for text in questions[:60])
    lines = [line for text in questions[60:120] for line in textwrap.wrap(text, 42)]
    cues = (f"{number}\n00:00:01,000 --> 00:00:02,000\n<i>{line}</i>\n\n" for number, line in enumerate(lines, 1))
    sources = (
        ("".join(page.read_text("utf-8") for page in pages), markdown.read),
        ("".join(mail), lambda source: [plain.read(source)]),
        ("".join(cues), plain.read_subtitles),
    )
    rng = random.Random(1)
    for right, read in sources:
        found = [(each, word) for each in read(right) for word in re.finditer(r"(?<!\S)[a-z]{3,}(?= )", each.text)]
        chosen = rng.sample([(each, word) for each, word in found if not each.has(PROTECTED, *word.span())], _SLIPS)
        patches = [each.patches([Edit(*word.span(), slip(word[0], rng))]) for each, word in chosen]
        yield right, rewritten(right, (patch for its in patches for patch in its)), read


def _mended(corrector: Corrector, source: str, passages: list[Passage]) -> str:
    patches = []
    for passage, correction in zip(passages, _corrected(corrector, passages), strict=True):
        patches += passage.patches(Edit(each.start, each.end, each.now) for each in correction.changes)
    return rewritten(source, patches)


def _lost(right: str, text: str) -> set[int]:
    """The places of the right text's words that this text lacks."""
    blocks = Levenshtein.opcodes(right.split(), text.split())
    return {at for block in blocks if block.tag != "equal" for at in range(block.src_start, block.src_end)}


@table(minutes=2)
def wrong_words(work: Work) -> Iterator[Row]:
    """The AUC is the chance that `--looks_real` scores a wrong word below a right one, in 300 test lines of BLN600 with
    the newspapers' LSTM. The control looks each word up in that model's training text."""
    infiller = maskgan_tf.Infiller.load(models.newspapers(work).path)
    training = work.corpora.pairs("bln600_train")[:BLN600_FOR_TRAINING]
    known = {word for _, right in training for word in _runs(right)}
    pairs = work.corpora.pairs("bln600_test")
    pairs = pairs[:: len(pairs) // _LINES][:_LINES]

    rng = random.Random(0)
    plain_word = re.compile(r"(?<!\S)[a-z]+(?!\S)")
    pool = [word for _, right in pairs for word in plain_word.findall(right)]
    swapped = []
    for _, right in pairs:
        for word in rng.sample(found := list(plain_word.finditer(right)), min(len(found), 1)):
            swapped.append((right[: word.start()] + rng.choice(pool) + right[word.end() :], right))

    for title, its_pairs in (("The scanner's errors", pairs), ("A real word, swapped in", swapped)):
        words = [
            (set(_runs(right)).issuperset(runs), probability, known.issuperset(runs))
            for wrong, right in its_pairs
            for word, probability in infiller.looks_real(wrong)
            if (runs := _runs(word))
        ]
        is_right, ours, control = np.array(words).T
        yield {"Wrong words": title, "AUC": _auc(ours, is_right > 0), "The control": _auc(control, is_right > 0)}


def _runs(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def _auc(scores: np.ndarray, is_right: np.ndarray) -> str:
    return f"{roc_auc_score(is_right, scores):.2f}"
