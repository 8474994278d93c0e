"""`Corrector`: from texts to their corrections."""

import bisect
import collections
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import regex

from maskgan_tf.data import memory, tables
from maskgan_tf.data.formats import columns
from maskgan_tf.documents import plain
from maskgan_tf.documents.passage import PROTECTED, Edit, Passage, Verbatim, rewritten
from maskgan_tf.errors import UserError
from maskgan_tf.inference import work
from maskgan_tf.inference.augmentation import protection
from maskgan_tf.inference.correction import excerpts
from maskgan_tf.inference.correction.context import ContextScorer, Edge
from maskgan_tf.inference.correction.edits import EditModel
from maskgan_tf.inference.correction.excerpts import Excerpt, folded
from maskgan_tf.inference.correction.features import CONFIDENCE, WEIGHTS, features
from maskgan_tf.inference.correction.lattice import Document, marginals
from maskgan_tf.inference.correction.lexicon import ListedWords, WordList
from maskgan_tf.inference.options import Correcting
from maskgan_tf.inference.packing import chunks
from maskgan_tf.inference.results import Alternative, Change, Correction, ranked_alternatives
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.text.utf8 import NOT_UNICODE, is_unicode

# A table with the columns `wrong` and `right`, in a file or in memory; or pairs of a wrong text and the right one.
Examples = Any

_NEEDED = "--examples needs a table with the columns `wrong` and `right`."
_CHARACTERS_A_DOCUMENT = 200_000  # Edits and recurring words are learnt from so much text at a time.
_PASSAGES_AT_ONCE = 64
_MOST_WORDS_A_PASSAGE = 40
_DOUBTFUL = 0.1  # A word that is left is reported if its alternatives have this probability together.
# No context can tell that a number is wrong.
_NUMBER = regex.compile(r"\b\d[.,:/]?\d[\d.,:/]*(?:\pL{1,2})?\b|\b\d\pL{1,2}\.")  # Such as 1871, 15s and 5ft.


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
                counts.update(excerpts.words_of(right))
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
        passages: Iterable[Passage],
        options: Correcting,
        examples: Examples = (),
        progress: Callable[[int], object] | None = None,
    ) -> Iterator[Correction]:
        """The correction of each passage. They are one document, which is read a part at a time.

        `progress` is called with the number of words that have just been done.
        """
        learnt = Learnt.of(examples)
        for some in chunks(passages, lambda passage: len(passage.text) + 1, _CHARACTERS_A_DOCUMENT):
            as_read = [plain.read(each.text) if isinstance(each, Verbatim) else each for each in some]
            changes: list[list[Change]] = [[] for _ in some]
            for document, excerpt, edges in work.giving_way(self.edges(as_read, options, learnt)):
                changes[excerpt.source] += _proposed_changes(as_read[excerpt.source].text, document, excerpt, edges)
                if progress:
                    progress(len(excerpt.tokens))
            for given, passage, proposed in zip(some, as_read, changes, strict=True):
                proposed = _writable(passage, proposed)
                if given is not passage:
                    proposed = [_in_source(passage, change) for change in proposed]
                made = [change for change in proposed if change.probability >= options.threshold]
                doubts = [change for change in proposed if _is_doubt(change, options.threshold)]
                yield Correction.of(given.text, made, doubts)

    def edges(
        self, passages: Sequence[Passage], options: Correcting, learnt: Learnt
    ) -> Iterator[tuple[Document, Excerpt, list[Edge]]]:
        """Each excerpt of the passages, with its candidates in their context."""
        if not all(is_unicode(passage.text) for passage in passages):
            raise UserError(NOT_UNICODE)
        label = self._runtime.vocabulary.label_id(options.label)
        keep = protection.compiled(options.keep)
        most_words = min(max(self._runtime.window * 3 // 4, 1), _MOST_WORDS_A_PASSAGE)
        all_excerpts = (
            excerpt
            for source, passage in enumerate(passages)
            for excerpt in excerpts.cut(passage, source, _kept_spans(passage, keep), most_words)
        )
        for some in chunks(work.giving_way(all_excerpts), _characters, _CHARACTERS_A_DOCUMENT):
            document = Document(some, WordList(self._listed, _own_words(some, learnt)), *learnt)
            in_context = ContextScorer(self._runtime, document, label)
            for first in range(0, len(some), _PASSAGES_AT_ONCE):
                for excerpt, edges in in_context(range(len(some))[first : first + _PASSAGES_AT_ONCE]):
                    yield document, excerpt, edges


def _kept_spans(passage: Passage, keep: regex.Pattern | None) -> list[tuple[int, int]]:
    """In a text with tags, `keep` may match with those or without."""
    spans = protection.kept_spans(passage.text, keep) + protection.kept_spans(passage.text, _NUMBER)
    if keep and not passage.keeps_lines and passage.text != passage.source:
        in_source = protection.kept_spans(passage.source, keep)
        spans += [tuple(bisect.bisect_left(passage.starts, at) for at in span) for span in in_source]  # type: ignore[misc]
    return spans


def _writable(passage: Passage, changes: list[Change]) -> list[Change]:
    """Those that touch nothing protected, and that can be made without changing the markup."""
    changes = [each for each in changes if not passage.has(PROTECTED, each.start, each.end)]
    possible = set(passage.writable([Edit(each.start, each.end, each.now) for each in changes]))
    return [each for each in changes if Edit(each.start, each.end, each.now) in possible]


def _in_source(passage: Passage, change: Change) -> Change:
    """The change to a text that has tags, from the one to that text without them."""
    start = passage.starts[change.start]
    end = passage.ends[change.end - 1]
    was = passage.source[start:end]
    if was == change.was:
        return dataclasses.replace(change, start=start, end=end)
    alternatives = []
    for each in change.alternatives:
        if edits := passage.writable([Edit(change.start, change.end, each.text)]):
            patches = (Edit(patch.start - start, patch.end - start, patch.text) for patch in passage.patches(edits))
            alternatives.append(Alternative(rewritten(was, patches), each.probability))
    return Change(start, end, was, alternatives[0].text, change.probability, alternatives)


def _characters(excerpt: Excerpt) -> int:
    return excerpt.tokens[-1].end - excerpt.tokens[0].start + 1


def _own_words(some: Sequence[Excerpt], learnt: Learnt) -> dict[str, str]:
    """The spelling of each word that the examples have or that recurs in the excerpts, by its form."""
    spellings = collections.Counter(token.text for excerpt in some for token in excerpt.tokens)
    recurring = {folded(spelling): spelling for spelling, count in reversed(spellings.most_common()) if count > 1}
    return {form: form for form in learnt.counts} | recurring


def _proposed_changes(text: str, document: Document, excerpt: Excerpt, edges: list[Edge]) -> list[Change]:
    """The likeliest change of each span, in order. Of two that overlap, only the likelier is kept."""
    evidence = features(document, excerpt, edges)
    firsts, stops, _, _ = zip(*(edge.span for edge in edges), strict=True)
    shares = np.array(marginals(len(excerpt.tokens), firsts, stops, (evidence @ np.array(WEIGHTS)).tolist()))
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
        if taken.isdisjoint(tokens) and (change := _change(text, document, excerpt, sorted(options, reverse=True))):
            taken.update(tokens)
            changes.append(change)
    return sorted(changes, key=lambda change: change.start)


def _change(text: str, document: Document, excerpt: Excerpt, options: list[tuple[float, Edge]]) -> Change | None:
    """From the candidates of one span, best first. It is None if they change nothing that is written."""
    lexicon = document.lexicon
    span = options[0][1].span
    start = excerpt.tokens[span.first].start
    end = excerpt.tokens[span.stop - 1].end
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
        now = excerpts.in_form_of(was, words, span.first == 0) + space if words else ""
        written.append((now, probability / total))
    if written[0][0] == was + space:
        return None
    alternatives = ranked_alternatives(option for option in written if option[0] != was + space)
    return Change(start, end + len(space), was + space, alternatives[0].text, alternatives[0].probability, alternatives)


def _is_doubt(change: Change, threshold: float) -> bool:
    return change.probability < threshold and sum(each.probability for each in change.alternatives) >= _DOUBTFUL
