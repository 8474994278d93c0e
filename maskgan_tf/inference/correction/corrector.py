"""`Corrector`: from texts to their corrections."""

import collections
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import regex

from maskgan_tf.data import memory, tables
from maskgan_tf.data.formats import columns
from maskgan_tf.errors import UserError
from maskgan_tf.inference import work
from maskgan_tf.inference.augmentation import protection
from maskgan_tf.inference.correction import passages
from maskgan_tf.inference.correction.context import ContextScorer, Edge
from maskgan_tf.inference.correction.edits import EditModel
from maskgan_tf.inference.correction.features import CONFIDENCE, WEIGHTS, features
from maskgan_tf.inference.correction.lattice import Document, marginals
from maskgan_tf.inference.correction.lexicon import ListedWords, WordList
from maskgan_tf.inference.correction.passages import Passage, folded
from maskgan_tf.inference.options import Correcting
from maskgan_tf.inference.packing import chunks
from maskgan_tf.inference.results import Change, Correction, ranked_alternatives
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.text.utf8 import NOT_UNICODE, is_unicode

# A table with the columns `wrong` and `right`, in a file or in memory; or pairs of a wrong text and the right one.
Examples = Any

_NEEDED = "--examples needs a table with the columns `wrong` and `right`."
_CHARACTERS_A_DOCUMENT = 200_000  # Edits and recurring words are learnt from so much text at a time.
_PASSAGES_AT_ONCE = 64
_MOST_WORDS_A_PASSAGE = 40
_DOUBTFUL = 0.1  # A word that is left is reported if its alternatives have this probability together.
# No context can tell that a number or an address is wrong.
_NUMBER = r"\b\d[.,:/]?\d[\d.,:/]*(?:\pL{1,2})?\b|\b\d\pL{1,2}\."  # Such as 1871, 15s and 5ft.
_ADDRESS = r"(?<!\S)\S{0,200}(?:://|www\.|\w@\w)\S*"
_ALWAYS_KEPT = regex.compile(f"{_NUMBER}|{_ADDRESS}")


class Learnt(NamedTuple):
    """What the user's examples teach."""

    edits: EditModel | None
    counts: collections.Counter[str]  # of the words of their right side

    @classmethod
    def of(cls, examples: Examples) -> "Learnt":
        counts: collections.Counter[str] = collections.Counter()
        is_file = isinstance(examples, str | os.PathLike)

        def pairs() -> Iterator[tuple[str, str]]:
            for wrong, right in _read_examples(Path(examples)) if is_file else _pairs_in(examples):
                counts.update(passages.words_of(right))
                yield folded(wrong), folded(right)

        edits = EditModel.of_examples(pairs())
        return cls(edits if counts else None, counts)


def _pairs_in(examples: Examples) -> Iterator[tuple[str, str]]:
    """As in a file, a row that lacks one of its two texts is left out."""
    for row in memory.rows(() if examples is None else examples, "examples"):
        if isinstance(row, dict):
            row = [row[key] for side in ("wrong", "right") for key in row if columns.name_key(key) == side]
        if not isinstance(row, list) or len(row) != 2:
            raise UserError(f"{_NEEDED} Pairs of a wrong text and the right one will do too.")
        wrong, right = memory.texts(row, "examples")
        if wrong and right:
            yield wrong, right


def _read_examples(path: Path) -> Iterator[tuple[str, str]]:
    count = 0
    try:
        for row in tables.read_rows(path.expanduser(), text_field="wrong", label_field="right"):
            if row.label:
                count += 1
                yield row.text, row.label
    except UserError as error:
        raise UserError(f"{_NEEDED} {error}") from None
    if not count:
        raise UserError(f"{_NEEDED} {path} has no row with both.")


class Corrector:
    def __init__(self, runtime: Runtime) -> None:
        if runtime.tokenizer.unit != "words":
            raise UserError(
                "Correcting needs a model whose tokens are whole words. Train one with the default --tokenizer, or "
                "from a masked model with --pretrained."
            )
        self._runtime = runtime
        self._listed = ListedWords(runtime)

    def __call__(
        self,
        texts: Iterable[str],
        options: Correcting,
        examples: Examples = (),
        progress: Callable[[int], object] | None = None,
    ) -> Iterator[Correction]:
        """The correction of each text. The texts are one document, which is read a part at a time.

        `progress` is called with the number of words that have just been done.
        """
        learnt = Learnt.of(examples)
        for some in chunks(texts, lambda text: len(text) + 1, _CHARACTERS_A_DOCUMENT):
            changes: list[list[Change]] = [[] for _ in some]
            for document, passage, edges in work.giving_way(self.edges(some, options, learnt)):
                changes[passage.source] += _proposed_changes(some[passage.source], document, passage, edges)
                if progress:
                    progress(len(passage.tokens))
            for text, proposed in zip(some, changes, strict=True):
                made = [change for change in proposed if change.probability >= options.threshold]
                doubts = [change for change in proposed if _is_doubt(change, options.threshold)]
                yield Correction.of(text, made, doubts)

    def edges(
        self, texts: Sequence[str], options: Correcting, learnt: Learnt
    ) -> Iterator[tuple[Document, Passage, list[Edge]]]:
        """Each passage of the texts, with its candidates in their context."""
        if not all(map(is_unicode, texts)):
            raise UserError(NOT_UNICODE)
        label = self._runtime.vocabulary.label_id(options.label)
        keep = protection.compiled(options.keep)
        most_words = min(max(self._runtime.window * 3 // 4, 1), _MOST_WORDS_A_PASSAGE)
        cut = functools.partial(passages.cut, most_words=most_words)
        all_passages = (
            passage
            for source, text in enumerate(texts)
            for passage in cut(
                text, source, protection.kept_spans(text, keep) + protection.kept_spans(text, _ALWAYS_KEPT)
            )
        )
        for some in chunks(work.giving_way(all_passages), _characters, _CHARACTERS_A_DOCUMENT):
            document = Document(some, WordList(self._listed, _own_words(some, learnt)), *learnt)
            in_context = ContextScorer(self._runtime, document, label)
            for first in range(0, len(some), _PASSAGES_AT_ONCE):
                for passage, edges in in_context(range(len(some))[first : first + _PASSAGES_AT_ONCE]):
                    yield document, passage, edges


def _characters(passage: Passage) -> int:
    return passage.tokens[-1].end - passage.tokens[0].start + 1


def _own_words(some: Sequence[Passage], learnt: Learnt) -> dict[str, str]:
    """The spelling of each word that the examples have or that recurs in the passages, by its form."""
    spellings = collections.Counter(token.text for passage in some for token in passage.tokens)
    recurring = {folded(spelling): spelling for spelling, count in reversed(spellings.most_common()) if count > 1}
    return {form: form for form in learnt.counts} | recurring


def _proposed_changes(text: str, document: Document, passage: Passage, edges: list[Edge]) -> list[Change]:
    """The likeliest change of each span, in order. Of two that overlap, only the likelier is kept."""
    evidence = features(document, passage, edges)
    firsts, stops, _, _ = zip(*(edge.span for edge in edges), strict=True)
    shares = np.array(marginals(len(passage.tokens), firsts, stops, (evidence @ np.array(WEIGHTS)).tolist()))
    calibrated = CONFIDENCE.probabilities(evidence, shares, document.lexicon.listed.has_pieces)
    probabilities = np.where(shares >= 0.01, calibrated, 0).tolist()
    by_span = collections.defaultdict(list)
    for edge, probability in zip(edges, probabilities, strict=True):
        if edge.candidate.edits and probability >= 0.01:
            by_span[edge.span].append((probability, edge))

    changes = []
    taken: set[int] = set()
    for span, options in sorted(by_span.items(), key=lambda item: -max(item[1])[0]):
        tokens = range(span.first, span.stop)
        if taken.isdisjoint(tokens) and (change := _change(text, document, passage, sorted(options, reverse=True))):
            taken.update(tokens)
            changes.append(change)
    return sorted(changes, key=lambda change: change.start)


def _change(text: str, document: Document, passage: Passage, options: list[tuple[float, Edge]]) -> Change | None:
    """From the candidates of one span, best first. It is None if they change nothing that is written."""
    lexicon = document.lexicon
    span = options[0][1].span
    start = passage.tokens[span.first].start
    end = passage.tokens[span.stop - 1].end
    was = text[start:end]
    # A speck takes one of the spaces around it along.
    space = ""
    if not options[0][1].candidate.words and text[start - 1 : start] in " \n" and text[end : end + 1] == " ":
        space = " "
    written = []
    total = max(sum(probability for probability, _ in options), 1)
    for probability, edge in options:
        forms = edge.candidate.words
        words = [lexicon.spellings[lexicon.index[form]] if form in lexicon.index else form for form in forms]
        now = passages.in_form_of(was, words, span.first == 0) + space if words else ""
        written.append((now, probability / total))
    if written[0][0] == was + space:
        return None
    alternatives = ranked_alternatives(option for option in written if option[0] != was + space)
    return Change(start, end + len(space), was + space, alternatives[0].text, alternatives[0].probability, alternatives)


def _is_doubt(change: Change, threshold: float) -> bool:
    return change.probability < threshold and sum(each.probability for each in change.alternatives) >= _DOUBTFUL
