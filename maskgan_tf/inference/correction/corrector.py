"""`Corrector`: from texts to their corrections."""

import bisect
import collections
import dataclasses
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import regex

from maskgan_tf.documents import plain
from maskgan_tf.documents.passage import PROTECTED, Edit, Passage, Verbatim, rewritten
from maskgan_tf.errors import UserError
from maskgan_tf.inference import work
from maskgan_tf.inference.augmentation import protection
from maskgan_tf.inference.correction import excerpts, languages, weights
from maskgan_tf.inference.correction.context import ContextScorer, Edge, edges_of
from maskgan_tf.inference.correction.excerpts import Excerpt, folded
from maskgan_tf.inference.correction.features import ChangeEvidence
from maskgan_tf.inference.correction.knowledge import Knowledge
from maskgan_tf.inference.correction.lattice import Document
from maskgan_tf.inference.correction.lexicon import ListedWords, WordList
from maskgan_tf.inference.options import Correcting
from maskgan_tf.inference.packing import chunks
from maskgan_tf.inference.results import Alternative, Change, Correction, ranked_alternatives
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.text.utf8 import NOT_UNICODE, is_unicode

log = logging.getLogger(__name__)

_CHARACTERS_A_DOCUMENT = 200_000  # Edits and recurring words are learnt from so much text at a time.
_EXCERPTS_AT_ONCE = 64
_MOST_WORDS_AN_EXCERPT = 40
_DOUBTFUL = 0.1  # A word that is left is reported if its alternatives have this probability together.
_WORTH_A_NOTICE = 0.05  # Of the words. Most scans have a few lines that are beyond reading.
_UNKNOWN_LANGUAGE = (
    "Some of the text is in a language that neither the corrector nor the model knows, or is too damaged to tell. "
    "A word there changes only to a spelling that the document itself prefers, or to one of your own words."
)


class WeighedExcerpt(NamedTuple):
    """The changes that an excerpt may need, and what is known of each."""

    document: Document
    excerpt: Excerpt
    edges: list[Edge]
    features: np.ndarray  # [edges, fields of `ChangeFeatures`]
    from_engine: list[float]  # log-odds


class Corrector:
    def __init__(self, runtime: Runtime | None = None) -> None:
        """With no model it reads no context."""
        if runtime and runtime.tokenizer.unit != "words":
            raise UserError(
                "Correcting needs a model whose tokens are whole words. Train one with the default --tokenizer, or "
                "from a masked model with --pretrained."
            )
        self._runtime = runtime
        self._listed = ListedWords(runtime) if runtime else None

    def __call__(
        self,
        passages: Iterable[Passage],
        options: Correcting,
        knowledge: Knowledge,
        progress: Callable[[int], object] | None = None,
    ) -> Iterator[Correction]:
        """The correction of each passage. They are one document, which is read a part at a time.

        `progress` is called with the number of words that have just been done.
        """
        for some in chunks(passages, lambda passage: len(passage.text) + 1, _CHARACTERS_A_DOCUMENT):
            as_read = [plain.read(each.text) if isinstance(each, Verbatim) else each for each in some]
            changes: list[list[Change]] = [[] for _ in some]
            words = 0
            in_unknown_language: collections.Counter[int] = collections.Counter()
            for found in work.giving_way(self.weighed(as_read, options, knowledge)):
                source = found.excerpt.source
                changes[source] += _proposed_changes(as_read[source].text, found)
                words += len(found.excerpt.tokens)
                if not (found.document.lexicon.language or found.document.lexicon.listed):
                    in_unknown_language[source] += len(found.excerpt.tokens)
                if progress:
                    progress(len(found.excerpt.tokens))
            if in_unknown_language.total() < _WORTH_A_NOTICE * words:
                in_unknown_language.clear()
            for source, (given, passage, proposed) in enumerate(zip(some, as_read, changes, strict=True)):
                proposed = _writable(passage, sorted(proposed, key=lambda change: change.start))
                if given is not passage:
                    proposed = [_in_source(passage, change) for change in proposed]
                made = [change for change in proposed if change.probability >= options.threshold]
                doubts = [change for change in proposed if _is_doubt(change, options.threshold)]
                yield Correction.of(given.text, made, doubts, [_UNKNOWN_LANGUAGE] * (source in in_unknown_language))

    def weighed(
        self, passages: Sequence[Passage], options: Correcting, knowledge: Knowledge
    ) -> Iterator[WeighedExcerpt]:
        """Each excerpt of the passages, one language after another."""
        if not all(is_unicode(passage.text) for passage in passages):
            raise UserError(NOT_UNICODE)
        runtime = self._runtime
        label = runtime.vocabulary.label_id(options.label) if runtime else 0
        keep = protection.compiled(options.keep)
        all_excerpts = (
            excerpt
            for source, passage in enumerate(passages)
            for excerpt in excerpts.cut(passage, source, _kept_spans(passage, keep), _MOST_WORDS_AN_EXCERPT)
        )
        for some in chunks(work.giving_way(all_excerpts), _characters, _CHARACTERS_A_DOCUMENT):
            for document in self._documents(some, knowledge):
                evidence = ChangeEvidence(document)
                in_context = ContextScorer(runtime, document, label) if runtime and document.lexicon.listed else None
                for numbers in chunks(range(len(document.excerpts)), lambda _: 1, _EXCERPTS_AT_ONCE):
                    all_edges = in_context(numbers) if in_context else [edges_of(document, each) for each in numbers]
                    for number, edges in zip(numbers, all_edges, strict=True):
                        changes, features = evidence.of(number, edges)
                        from_engine = [evidence.from_engine(number, edge) for edge in changes]
                        yield WeighedExcerpt(document, document.excerpts[number], changes, features, from_engine)

    def _documents(self, some: Sequence[Excerpt], knowledge: Knowledge) -> Iterator[Document]:
        """One for each language."""
        codes = languages.codes_of([[folded(token.text) for token in excerpt.tokens] for excerpt in some])
        for code in dict.fromkeys(codes):
            its_excerpts = [excerpt for excerpt, its_code in zip(some, codes, strict=True) if its_code == code]
            forms = [folded(token.text) for excerpt in its_excerpts for token in excerpt.tokens]
            language = languages.language(code) if code else None
            listed = self._listed if self._listed and self._listed.reads(forms, language) else None
            own = {form: form for form in knowledge.counts} | _recurring(its_excerpts)
            lexicon = WordList(language, listed, own, knowledge.words, bool(language and language.may_be_old(forms)))
            scripts = self._listed.scripts if self._listed else None
            yield Document(its_excerpts, lexicon, knowledge.edits, knowledge.counts, scripts)


def with_notices_logged(corrections: Iterable[Correction]) -> Iterator[Correction]:
    """Each notice is logged once."""
    said = set()
    for correction in corrections:
        for notice in correction.notices:
            if notice not in said:
                said.add(notice)
                log.warning("%s", notice)
        yield correction


def _kept_spans(passage: Passage, keep: regex.Pattern | None) -> list[tuple[int, int]]:
    """In a text with tags, `keep` may match with those or without."""
    spans = protection.kept_spans(passage.text, keep)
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


def _recurring(some: Sequence[Excerpt]) -> dict[str, str]:
    """The usual spelling of each word that recurs, by its form. A capital that opens a sentence says nothing."""
    tokens = [token for excerpt in some for token in excerpt.tokens]
    counts = collections.Counter(folded(token.text) for token in tokens)
    spellings = collections.Counter(
        token.text.lower() if token.opens_sentence or token.text.isupper() else token.text for token in tokens
    )
    return {folded(text): text for text, _ in reversed(spellings.most_common()) if counts[folded(text)] > 1}


def _proposed_changes(text: str, found: WeighedExcerpt) -> list[Change]:
    """The likeliest change of each span. Of two that overlap, only the likelier is kept."""
    log_odds = weights.fitted().network.log_odds(found.features) + found.from_engine
    by_span = collections.defaultdict(list)
    for edge, probability in zip(found.edges, np.exp(-np.logaddexp(0, -log_odds)).tolist(), strict=True):
        if probability >= 0.01:
            by_span[edge.span].append((probability, edge))

    changes = []
    taken: set[int] = set()
    for span, options in sorted(by_span.items(), key=lambda item: -max(item[1])[0]):
        tokens = range(span.first, span.stop)
        if taken.isdisjoint(tokens) and (change := _change(text, found, sorted(options, reverse=True))):
            taken.update(tokens)
            changes.append(change)
    return changes


def _change(text: str, found: WeighedExcerpt, options: list[tuple[float, Edge]]) -> Change | None:
    """From the candidates of one span, best first. It is None if they change nothing that is written."""
    span = options[0][1].span
    first = found.excerpt.tokens[span.first]
    end = found.excerpt.tokens[span.stop - 1].end
    was = text[first.start : end]
    space = "" if options[0][1].candidate.words else " "  # A speck takes the space after it along.
    written = []
    total = max(sum(probability for probability, _ in options), 1)
    for probability, edge in options:
        words = [(form, found.document.lexicon.spelling(form)) for form in edge.candidate.words]
        now = excerpts.in_form_of(was, words, first.opens_sentence) + space if words else ""
        written.append((now, probability / total))
    if written[0][0] == was + space:
        return None
    alternatives = ranked_alternatives(option for option in written if option[0] != was + space)
    best = alternatives[0]
    return Change(first.start, end + len(space), was + space, best.text, best.probability, alternatives)


def _is_doubt(change: Change, threshold: float) -> bool:
    return change.probability < threshold and sum(each.probability for each in change.alternatives) >= _DOUBTFUL
