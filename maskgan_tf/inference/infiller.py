"""`Infiller`: a trained model, ready to fill, score and sample. It is a front for the other modules of this folder."""

import dataclasses
import functools
import itertools
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np

from maskgan_tf.data import memory
from maskgan_tf.data.fingerprints import Originals
from maskgan_tf.data.labels import as_known
from maskgan_tf.documents.passage import Passage, Verbatim
from maskgan_tf.errors import UserError, worded
from maskgan_tf.inference import graph, work  # noqa: F401 (`graph` is first to import TensorFlow, and does it quietly)
from maskgan_tf.inference.allowed import allowed_words
from maskgan_tf.inference.augmentation import protection
from maskgan_tf.inference.augmentation.augmenter import Augmenter
from maskgan_tf.inference.filling.filler import BatchFiller, Filler, column_results, rank_own_fills
from maskgan_tf.inference.filling.gaps import FilledPassage, GapFiller, with_blanks
from maskgan_tf.inference.filling.sentences import SentenceFiller
from maskgan_tf.inference.options import CHANGED_SHARE, MAX_GUIDANCE, MAX_PER_LABEL, Correcting, Decoding, Writing
from maskgan_tf.inference.propose.document_words import DocumentWords
from maskgan_tf.inference.propose.new_words import NewWords
from maskgan_tf.inference.propose.sentences import SentenceProposer
from maskgan_tf.inference.results import Correction, Fill, Fills, Result, Results, Word
from maskgan_tf.inference.runtime import Runtime, refusal
from maskgan_tf.inference.templates import Cloze
from maskgan_tf.inference.writing.rows import RowWriter
from maskgan_tf.inference.writing.writer import MASKED_MODEL_ADVICE, Samples, Writer
from maskgan_tf.settings import typed
from maskgan_tf.store.model import Model
from maskgan_tf.text.utf8 import to_text

if TYPE_CHECKING:  # The corrector's dictionaries are slow to import, and filling needs none.
    from maskgan_tf.inference.correction.corrector import Corrector
    from maskgan_tf.inference.correction.knowledge import Examples, OwnWords

log = logging.getLogger(__name__)

_UNCHECKED_ROWS = (
    "This model has no fingerprints of its training records, as only a newer run folder has, so its rows may copy "
    "them. To prevent that, give the training text as --exclude."
)


class Infiller:
    """Options are the flags of `bin/infill`, given by keyword: see `docs/infilling.md`.

    In the examples, `infiller` has learnt from toy reviews such as "The plot was very good.", labelled pos and neg.

    Attributes:
        model: with its `card`.
        length: the window that it was trained on, in tokens.
        temperature: at which it writes, unless it is given another.
        writes_sentences: whether it can fill `<m:sentence>`.
    """

    def __init__(self, model: Model, guidance: float = 0.0, eager_calls: int | None = None) -> None:
        """
        Args:
            guidance: adds that many times the discriminator's logit of each word to the generator's.
            eager_calls: how many calls of each kind run eagerly, before its graph is traced. By default it
                suits the model.
        """
        guidance = typed("guidance", guidance, float)
        if not 0 <= guidance <= MAX_GUIDANCE:
            raise UserError(f"--guidance must be from 0 to {MAX_GUIDANCE}.")
        self.model = model
        self.length = model.window
        self.runtime = runtime = Runtime(model, guidance, eager_calls)
        self.generator = runtime.generator
        self.tokenizer = runtime.tokenizer
        self.temperature = runtime.temperature
        self.writes_sentences = runtime.has_learnt_to_write and self.tokenizer.unit != "other"
        self._new_words = NewWords(runtime)
        self._sentences = SentenceProposer(runtime) if self.writes_sentences else None
        records = b"".join(model.fingerprints.values())
        self._writer = Writer(runtime, Originals(records) if model.is_anonymized else None)
        self._row_writer = RowWriter(runtime, records)
        self._advice: tuple[str, ...] = () if runtime.has_learnt_to_write else (MASKED_MODEL_ADVICE,)
        self._unsaid_advice = self._advice

    @property
    def labels(self) -> list[str]:
        return list(self.model.vocabulary.labels)

    def work_limit(self, units: int) -> AbstractContextManager[work.WorkMeter]:
        """In this `with` block, a call that would read more than so many tokens raises `WorkLimitError` instead.

        >>> with infiller.work_limit(100_000) as meter:
        ...     fills = infiller.fill("The plot ___ good.")
        >>> meter.spent > 0
        True
        """
        return work.limit(units)

    def fill_work(self, texts: Sequence[str], **options: Any) -> list[int]:
        """The work of filling each text, which it charges to the `work_limit` without doing it.

        >>> short, long = infiller.fill_work(["The plot ___.", "The plot <m:1-9>."])
        >>> short < long
        True
        """
        decoding = Decoding(**options)
        parts = [with_blanks(text, decoding.notation) if decoding.notation else [text] for text in texts]
        texts = list(itertools.chain(*parts))
        costs = iter(self.runtime.cost.charge_fills(texts, decoding))
        if self.model.vocabulary.has_spelling and not (decoding.allow or decoding.blank):
            self.runtime.cost.charge_pieces(texts)
        return [sum(itertools.islice(costs, len(its_parts))) for its_parts in parts]

    def fill(self, text: str, num_fills: int = 1, **options: Any) -> list[Fill]:
        """The best fills of one text, best first.

        >>> infiller.fill("The plot ___ good.")[0].text
        'The plot was good.'
        """
        text = memory.text(text, "text", "For several, use results or fill_many.")
        return next(self.fill_many([text], num_fills, **options))

    def fill_many(
        self, texts: Iterable[str], num_fills: int = 1, labels: Iterable | None = None, **options: Any
    ) -> Iterator[list[Fill]]:
        """The fills of each text in turn. Texts are read and filled in batches, as they are needed.

        >>> [fills[0].blanks for fills in infiller.fill_many(["The pl___ was good.", "___ music was bad."])]
        [['ot'], ['The']]
        """
        logged: set[str] = set()
        for result in self._results(texts, labels, num_fills=num_fills, **options):
            if result.error:
                raise refusal(result.input, result.error)
            _log(notice for notice in result.notices if notice not in logged)
            logged.update(result.notices)
            yield Fills(result.fills)

    def results(
        self, texts: Iterable[str], num_fills: int = 1, labels: Iterable | None = None, **options: Any
    ) -> list[Result]:
        """An answer for each text, as if it were alone. A bad or missing text gets an `error`; only bad options raise.

        `labels` has each text's class, in place of one `label` for all.

        >>> [result.error for result in infiller.results(["The plot ___ good.", None])]
        [None, 'The text is missing.']
        """
        return Results(self._results(texts, labels, num_fills=num_fills, repeats_draws=True, **options))

    def _results(self, texts: Iterable, labels: Iterable | None, **options: Any) -> Iterator[Result]:
        cells = memory.column(texts, "texts")
        for_all = self.filler(**options)
        if labels is None:
            return column_results(zip(cells, itertools.repeat(None)), lambda _: for_all)

        @functools.cache
        def filler_for(label: str | None) -> Filler:
            labelled: dict[str, Any] = options | {"label": label}
            return for_all if label is None else self.filler(**labelled)

        if not self.labels:
            raise UserError("This model has no labels. Train with --label_field to use them.")
        return column_results(_paired(cells, memory.classes(labels)), filler_for)

    def filler(self, num_fills: int = 1, repeats_draws: bool = False, **options: Any) -> Filler:
        """A function from texts to their `Result`s, for many calls with the same options.

        >>> fill = infiller.filler(num_fills=2)
        >>> [len(result.fills) for result in fill(["The ___ was good."])]
        [2]
        """
        decoding = Decoding(num_fills=num_fills, **self._with_label(options))
        filler = self._filler(decoding, self._new_words, repeats_draws)
        return GapFiller(self.runtime, filler, decoding) if decoding.notation else filler

    def fill_passages(
        self, passages: Iterable[Passage], document: Iterable[str] = (), **options: Any
    ) -> Iterator[FilledPassage]:
        """The edits that fill the gaps and the blanks of each of a document's passages.

        `document` has the texts whose words a model that cannot spell may offer for a damaged word, beside its own.

        >>> from maskgan_tf.documents import markdown
        >>> [edit.text for edit in next(infiller.fill_passages(markdown.read("The *plot* ___ good."))).edits]
        ['was']
        """
        decoding = dataclasses.replace(Decoding(**self._with_label(options)), partial=True)
        new_words = self._new_words
        if self.tokenizer.unit == "words" and not self.model.vocabulary.has_spelling:
            new_words = NewWords(self.runtime, DocumentWords(self.runtime, document))
        return GapFiller(self.runtime, self._filler(decoding, new_words), decoding).fill_passages(passages)

    def _filler(self, decoding: Decoding, new_words: NewWords, repeats_draws: bool = False) -> Filler:
        filler = BatchFiller(self.runtime, new_words, decoding, repeats_draws)
        return SentenceFiller(filler, self._sentences, decoding)

    def score(
        self, text: str, fills: str | Sequence[str | Sequence[str]], label: str | None = None, blank: str | None = None
    ) -> list[Fill]:
        """Scores your own fills, best first. Each has a string for every marker, or is one string.

        >>> [fill.blanks for fill in infiller.score("The plot ___ good.", ["music", "was"])]
        [['was'], ['music']]
        """
        text = memory.text(text, "text")
        strings = [
            list(memory.texts(fill if isinstance(fill, list) else [fill], "fills"))
            for fill in memory.column([fills] if isinstance(fills, str | bytes) else fills, "fills")
        ]
        return Fills(rank_own_fills(self.runtime, text, strings, Decoding(label=self._label(label), blank=blank)))

    def word_probabilities(self, text: str, label: str | None = None) -> list[Word]:
        """Each word and mark, with the generator's probability of it when it alone is hidden.

        >>> [word.text for word in infiller.word_probabilities("The plot was good.") if word.probability > 0.9]
        ['The', 'was', '.']
        """
        text = memory.text(text, "text")
        scores = self.runtime.word_scores(text, self._label_id(label))
        words = []
        end = 0
        for word, log_prob, is_listed in zip(
            map(to_text, scores.words), scores.log_probs, scores.is_listed, strict=True
        ):
            start = text.find(word, end)
            end = start + len(word)
            words.append(Word(word, start, end, math.exp(log_prob), bool(is_listed)))
        return words

    def gap_log_probs(self, gaps: Sequence[tuple[str, str]]) -> np.ndarray:
        """[gap, token]: the generator's log-probability of each token between the two plain texts of each gap.

        >>> infiller.model.vocabulary.tokens[infiller.gap_log_probs([("The plot", " good.")]).argmax()]
        'was'
        """
        sides = [encoded.ids for encoded in self.runtime.encode([side for gap in gaps for side in gap])]
        pairs = zip(sides[::2], sides[1::2], strict=True)
        clozes = [Cloze(pair, [[self.tokenizer.unknown]], self.tokenizer.end) for pair in pairs]
        found = np.zeros((len(gaps), self.generator.vocab_size), np.float32)
        for numbers, log_probs in self.runtime.distributions(clozes):
            found[numbers] = log_probs
        return found

    def looks_real(self, text: str, label: str | None = None) -> list[tuple[str, float]]:
        """Each word and mark, with the probability that it belongs there and was not swapped in, at even odds.

        >>> dict(infiller.looks_real("The plot was goqd."))["goqd"] < 0.1
        True
        """
        scores = self.runtime.word_scores(memory.text(text, "text"), self._label_id(label))
        return list(zip(map(to_text, scores.words), scores.looks_real.tolist(), strict=True))

    def sample(self, count: int = 1, length: int | None = None, prompt: str = "", **options: Any) -> list[str]:
        """New texts: `prompt`, then up to `length` tokens (by default the training length).

        They are whole, and differ from each other; if there are too few, it logs why. With a `temperature` they are
        raw draws. The options are the flags of `bin/sample`: see `docs/writing.md`.

        >>> infiller.sample(length=1, prompt="The plot", temperature=0.1)
        ['The plot was']
        """
        return list(self.sample_many(count, length, prompt, **options))

    def sample_many(self, count: int, length: int | None = None, prompt: str = "", **options: Any) -> Iterator[str]:
        """As `sample`, yielding each batch as it is drawn.

        >>> sum(1 for text in infiller.sample_many(5, seed=0))
        5
        """
        texts = self._write(count, length, prompt, options, lambda notice: _log([notice]))
        _log(self._unsaid_advice)
        self._unsaid_advice = ()
        return texts

    def sample_result(self, count: int = 1, length: int | None = None, prompt: str = "", **options: Any) -> Samples:
        """As `sample`, but it returns its `notices` with the `texts`, and logs nothing.

        >>> infiller.sample_result(ban=["zebra"]).notices
        ('`ban` ignores what is not one token of the vocabulary: zebra.',)
        """
        notices = list(self._advice)
        texts = list(self._write(count, length, prompt, options, notices.append))
        return Samples(texts, tuple(map(worded, notices)))

    def sample_table(
        self, per_label: int, length: int | None = None, prompt: str = "", exclude: Iterable[str] = (), **options: Any
    ) -> list[dict[str, str]]:
        """A table of new rows in random order, each with a `text` and a `label`. If there are too few, it logs why.

        A row is whole, the model would give it its label, and it is no near copy of a training record or of a text to
        `exclude`. The options are those of `sample`, and a `label` gives that class alone.

        >>> sorted(row["label"] for row in infiller.sample_table(1, prompt="Well, all of it was", seed=0))
        ['neg', 'pos']
        """
        if not 1 <= (per_label := typed("per_label", per_label, int)) <= MAX_PER_LABEL:
            raise UserError(f"--per_label must be from 1 to {MAX_PER_LABEL:,}.")
        if not self.labels:
            raise UserError("--per_label needs a model with labels. Train one with --label_field.")
        writing = Writing(**self._with_label(options))
        self._label_id(writing.label)  # Refuses a class that the model lacks.
        length = None if length is None else typed("length", length, int)
        excluded = list(memory.texts(exclude, "exclude"))
        _log([*self._advice, *allowed_words(self.runtime, writing, bans_phrases=True).notices])
        _log([] if self.model.fingerprints or excluded else [_UNCHECKED_ROWS])
        counts = dict.fromkeys([writing.label] if writing.label else self.labels, per_label)
        by_label = self._row_writer(
            counts, length, memory.text(prompt, "prompt"), writing, excluded, lambda it: _log([it])
        )
        rows = [{"text": text, "label": label} for label, texts in by_label.items() for text in texts]
        return [rows[index] for index in np.random.default_rng(writing.some_seed()).permutation(len(rows))]

    def _write(
        self, count: int, length: int | None, prompt: str, options: dict[str, Any], notify: Callable[[str], None]
    ) -> Iterator[str]:
        length = None if length is None else typed("length", length, int)
        writing = Writing(**self._with_label(options))
        return self._writer(typed("count", count, int), length, memory.text(prompt, "prompt"), writing, notify)

    def notices(self, **options: Any) -> tuple[str, ...]:
        """Sentences about those of `sample`'s options that have no effect, such as a banned word that is unknown.

        >>> infiller.notices(ban=["good"])
        ()
        """
        return allowed_words(self.runtime, Writing(**self._with_label(options))).notices

    def augment(
        self, texts: Sequence[str], variants: int = 1, share: float = CHANGED_SHARE, **options: Any
    ) -> list[list[str]]:
        """For each text, up to `variants` that change up to that share of its words. `Augmenter` has the other options.

        >>> infiller.augment(["The plot was good."], label="pos", keep="The plot was", seed=1)
        [['The plot was great.']]
        """
        return self._augmenter(texts, variants, share, **self._with_label(options))

    def correct(self, text: str, **options: Any) -> Correction:
        """The text with its wrong words mended, and the list of changes. `correct_many` has the options.

        >>> infiller.correct("The mu sic was very good.").text
        'The music was very good.'
        """
        return next(self.correct_many([memory.text(text, "text", "For several, use correct_many.")], **options))

    def correct_many(
        self,
        texts: Iterable[str],
        examples: "Examples" = (),
        progress: Callable[[int], object] | None = None,
        words: "OwnWords" = (),
        **options: Any,
    ) -> Iterator[Correction]:
        """The correction of each text in turn. The texts are taken as one document, whose errors are learnt.

        Args:
            examples: more to learn the errors from: a table with the columns `wrong` and `right`, or such pairs.
            progress: is called with the number of words that have just been done.
            words: your own, which are right and may be written: a list, or a file that has one on each line.
            options: `threshold`, `keep` and `label`.

        >>> [len(each.changes) for each in infiller.correct_many(["The plot was good.", "The plot wasgood."])]
        [0, 1]
        """
        from maskgan_tf.inference.correction.corrector import with_notices_logged

        passages = map(Verbatim, memory.texts(texts, "texts"))
        return with_notices_logged(self.correct_passages(passages, examples, progress, words, **options))

    def correct_passages(
        self,
        passages: Iterable[Passage],
        examples: "Examples" = (),
        progress: Callable[[int], object] | None = None,
        words: "OwnWords" = (),
        **options: Any,
    ) -> Iterator[Correction]:
        """As `correct_many`, for a document's passages. A change's place is in its passage's text.

        It logs no notice, but each correction has its own.

        >>> from maskgan_tf.documents import markdown
        >>> next(infiller.correct_passages(markdown.read("The *mu sic* was very good."))).changes[0].start
        4
        """
        from maskgan_tf.inference.correction.knowledge import Knowledge

        if progress is not None and not callable(progress):
            raise UserError("--progress takes a function, which is called with a number of words.")
        if keep := protection.compiled(options.get("keep")):
            options["keep"] = keep.pattern
        correcting = Correcting(**self._with_label(options))
        return self.corrector(passages, correcting, Knowledge.of(examples, words), progress)

    @functools.cached_property
    def corrector(self) -> "Corrector":
        from maskgan_tf.inference.correction.corrector import Corrector

        return Corrector(self.runtime)

    def _label(self, label: object) -> str | None:
        """A class, which may be a number, as the model spells it."""
        return as_known(memory.label(label, "label"), self.labels)

    def _with_label(self, options: dict[str, Any]) -> dict[str, Any]:
        return options | {"label": self._label(options.get("label"))}

    def _label_id(self, label: object) -> int:
        return self.model.vocabulary.label_id(self._label(label))

    @functools.cached_property
    def _augmenter(self) -> Augmenter:
        return Augmenter(self.runtime, self._row_writer if self.writes_sentences else None)


def _paired(texts: Iterator, labels: Iterator) -> Iterator[tuple]:
    absent = object()
    for text, label in itertools.zip_longest(texts, labels, fillvalue=absent):
        if text is absent or label is absent:
            raise UserError("The texts and the labels differ in number. Give one label for each text.")
        yield text, label


def _log(notices: Iterable[str]) -> None:
    for notice in notices:
        log.warning("%s", worded(notice))
