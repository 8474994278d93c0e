"""`Infiller`: a trained model, ready to fill, score and sample. It is a front for the other modules of this folder."""

import functools
import itertools
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

import numpy as np

from maskgan_tf.data import memory
from maskgan_tf.data.labels import as_known
from maskgan_tf.errors import UserError, worded
from maskgan_tf.inference import tensors, work  # First, since `tensors` imports TensorFlow quietly.
from maskgan_tf.inference.augmentation import protection
from maskgan_tf.inference.augmentation.augmenter import Augmenter
from maskgan_tf.inference.augmentation.new_rows import RowWriter
from maskgan_tf.inference.calibration import Calibration
from maskgan_tf.inference.correction.corrector import Corrector, Examples
from maskgan_tf.inference.filling.batches import BatchFiller, column_results
from maskgan_tf.inference.filling.candidates import CandidateScorer
from maskgan_tf.inference.filling.graph import FillGraph
from maskgan_tf.inference.filling.notations import MarkedText
from maskgan_tf.inference.filling.runner import SearchRunner, refusal
from maskgan_tf.inference.options import CHANGED_SHARE, MAX_GUIDANCE, Correcting, Decoding, Writing
from maskgan_tf.inference.results import Correction, Fill, Fills, Result, Results, Word
from maskgan_tf.inference.scoring.clozes import ClozeReader, Clozes
from maskgan_tf.inference.scoring.scorer import Scorer
from maskgan_tf.inference.scoring.words import WordScores
from maskgan_tf.inference.writing.drafts import Drafter, chosen_temperature
from maskgan_tf.inference.writing.sentences import Filler, SentenceFiller
from maskgan_tf.inference.writing.writer import MASKED_MODEL_ADVICE, Samples, Writer
from maskgan_tf.settings import typed
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.model import Model
from maskgan_tf.text import blanks, markers

log = logging.getLogger(__name__)

FEW_CALLS = 3  # As `eager_calls`, for a program that may well end after one call.


class Infiller:
    """Options are the flags of `bin/infill`, given by keyword: see `docs/infilling.md`.

    Attributes:
        model: with its `card`.
        length: the window that it was trained on, in tokens.
        temperature: at which it writes, unless it is given another.
        writes_sentences: whether it can fill `<m:sentence>`.
    """

    def __init__(self, model: Model, guidance: float = 0.0, eager_calls: int = 0) -> None:
        """
        Args:
            guidance: adds that many times the discriminator's logit of each word to the generator's.
            eager_calls: how many calls of each kind run eagerly, before its graph is traced.
        """
        guidance = typed("guidance", guidance, float)
        if not 0 <= guidance <= MAX_GUIDANCE:
            raise UserError(f"--guidance must be from 0 to {MAX_GUIDANCE}.")
        self.model = model
        self.length = model.window
        self.generator = model.load_generator(guidance)
        calibration = Calibration.of(model.card)
        if guidance:  # The curves were fitted to the generator alone.
            calibration = Calibration(unknown=calibration.unknown, exponent=calibration.exponent)
        self.graph = FillGraph(model, self.generator, calibration)
        self.tokenizer = self.graph.tokenizer
        self.scorer = Scorer(ClozeReader(self.generator, model.vocabulary, model.window), self.tokenizer, eager_calls)
        self.runner = SearchRunner(self.graph, self.scorer, eager_calls)
        self._candidates = CandidateScorer(self.runner, eager_calls)

        self.temperature = chosen_temperature(model.card)
        self._drafter = Drafter(self.graph, self.scorer, self.temperature, eager_calls)
        self._writer = Writer(self._drafter, self.runner)
        has_learnt_to_write = self.generator.causal_only or not model.settings.is_pretrained
        self.writes_sentences = has_learnt_to_write and self.tokenizer.unit != "other"
        self._advice: tuple[str, ...] = () if has_learnt_to_write else (MASKED_MODEL_ADVICE,)
        self._unsaid_advice = self._advice

    @classmethod
    def load(cls, path: str | Path, stage: str | None = None, guidance: float = 0.0) -> Self:
        """Opens whatever `--model` takes. In a run folder that is the stage trained last, or `stage`."""
        return cls(open_model(path, stage), guidance)

    @property
    def labels(self) -> list[str]:
        return list(self.model.vocabulary.labels)

    def work_limit(self, units: int) -> AbstractContextManager[work.WorkMeter]:
        """In this `with` block, a call that would read more than so many tokens raises `WorkLimitError` instead."""
        return work.limit(units)

    def fill_work(self, texts: Sequence[str], **options: Any) -> list[int]:
        """The work of filling each text, which it charges to the `work_limit` without doing it."""
        decoding = Decoding(**options)
        if decoding.notation:
            texts = [MarkedText(text, decoding.notation).with_blanks for text in texts]
        costs = self.runner.cost.charge_fills(list(texts), decoding)
        if self.model.vocabulary.has_spelling and not (decoding.allow or decoding.blank):
            self.runner.cost.charge_pieces(texts)
        return costs

    def fill(self, text: str, num_fills: int = 1, **options: Any) -> list[Fill]:
        """The best fills of one text, best first."""
        text = memory.text(text, "text", "For several, use results or fill_many.")
        return next(self.fill_many([text], num_fills, **options))

    def fill_many(
        self, texts: Iterable[str], num_fills: int = 1, labels: Iterable | None = None, **options: Any
    ) -> Iterator[list[Fill]]:
        """The fills of each text in turn. Texts are read and filled in batches, as they are needed."""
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
        """A function from texts to their `Result`s, for many calls with the same options."""
        decoding = Decoding(num_fills=num_fills, **self._with_label(options))
        filler = BatchFiller(self.runner, decoding, self._discriminator if decoding.rerank else None, repeats_draws)
        return SentenceFiller(filler, self._drafter, self.runner, decoding, self.writes_sentences)

    def score(
        self, text: str, fills: str | Sequence[str | Sequence[str]], label: str | None = None, blank: str | None = None
    ) -> list[Fill]:
        """Scores your own fills, best first. Each has a string for every marker, or is one string."""
        text = memory.text(text, "text")
        strings = [
            list(memory.texts(fill if isinstance(fill, list) else [fill], "fills"))
            for fill in memory.column([fills] if isinstance(fills, str | bytes) else fills, "fills")
        ]
        return Fills(self._candidates(text, strings, self._label(label), Decoding(blank=blank).blank))

    def word_probabilities(self, text: str, label: str | None = None) -> list[Word]:
        """Each word and mark, with the generator's probability of it when it alone is hidden."""
        text = memory.text(text, "text")
        scores = self._score_words(text, label)
        words = []
        end = 0
        for word, log_prob, is_listed in zip(
            map(tensors.to_text, scores.words), scores.log_probs, scores.is_listed, strict=True
        ):
            start = text.find(word, end)
            end = start + len(word)
            words.append(Word(word, start, end, math.exp(log_prob), bool(is_listed)))
        return words

    def gap_log_probs(self, gaps: Sequence[tuple[str, str]]) -> np.ndarray:
        """[gap, token]: the generator's log-probability of each token between the two plain texts of each gap."""
        sides = [encoded.ids for encoded in self.scorer.encode([side for gap in gaps for side in gap])]
        pairs = list(zip(sides[::2], sides[1::2], strict=True))
        tokens = [[*before, self.tokenizer.unknown, *after] for before, after in pairs]
        is_hidden = [[False] * len(before) + [True] + [False] * len(after) for before, after in pairs]
        return self.scorer.distributions(Clozes.of(tokens, is_hidden, [self.tokenizer.end] * len(gaps)))

    def looks_real(self, text: str, label: str | None = None) -> list[tuple[str, float]]:
        """Each word and mark, with the probability that it belongs there and was not swapped in, at even odds."""
        scores = self._score_words(memory.text(text, "text"), label)
        return list(zip(map(tensors.to_text, scores.words), scores.looks_real.tolist(), strict=True))

    def sample(self, count: int = 1, length: int | None = None, prompt: str = "", **options: Any) -> list[str]:
        """New texts: `prompt`, then up to `length` tokens (by default the training length).

        They are whole, and differ from each other; if there are too few, it logs why. With a `temperature` they are
        raw draws. The options are the flags of `bin/sample`: see `docs/writing.md`.
        """
        return list(self.sample_many(count, length, prompt, **options))

    def sample_many(self, count: int, length: int | None = None, prompt: str = "", **options: Any) -> Iterator[str]:
        """As `sample`, yielding each batch as it is drawn."""
        texts = self._write(count, length, prompt, options, lambda notice: _log([notice]))
        _log(self._unsaid_advice)
        self._unsaid_advice = ()
        return texts

    def sample_result(self, count: int = 1, length: int | None = None, prompt: str = "", **options: Any) -> Samples:
        """As `sample`, but it returns its `notices` with the `texts`, and logs nothing."""
        notices = list(self._advice)
        texts = list(self._write(count, length, prompt, options, notices.append))
        return Samples(texts, tuple(map(worded, notices)))

    def _write(
        self, count: int, length: int | None, prompt: str, options: dict[str, Any], notify: Callable[[str], None]
    ) -> Iterator[str]:
        length = None if length is None else typed("length", length, int)
        writing = Writing(**self._with_label(options))
        return self._writer(typed("count", count, int), length, memory.text(prompt, "prompt"), writing, notify)

    def notices(self, **options: Any) -> tuple[str, ...]:
        """Sentences about those of `sample`'s options that have no effect, such as a banned word that is unknown."""
        return self.runner.allowed_words(Writing(**self._with_label(options))).notices

    def augment(
        self, texts: Sequence[str], variants: int = 1, share: float = CHANGED_SHARE, **options: Any
    ) -> list[list[str]]:
        """For each text, up to `variants` that change that share of its words. `Augmenter` has the other options."""
        return self._augmenter(texts, variants, share, **self._with_label(options))

    def correct(self, text: str, **options: Any) -> Correction:
        """The text with its wrong words mended, and the list of changes. `correct_many` has the options."""
        return next(self.correct_many([memory.text(text, "text", "For several, use correct_many.")], **options))

    def correct_many(
        self,
        texts: Iterable[str],
        examples: Examples = (),
        progress: Callable[[int], object] | None = None,
        **options: Any,
    ) -> Iterator[Correction]:
        """The correction of each text in turn. The texts are taken as one document, whose slips are learnt.

        Args:
            examples: more to learn the slips from: a table with the columns `wrong` and `right`, or such pairs.
            progress: is called with the number of words that have just been done.
            options: `threshold`, `keep` and `label`.
        """
        if progress is not None and not callable(progress):
            raise UserError("--progress takes a function, which is called with a number of words.")
        if keep := protection.compiled(options.get("keep")):
            options["keep"] = keep.pattern
        correcting = Correcting(**self._with_label(options))
        return self.corrector(memory.texts(texts, "texts"), correcting, examples, progress)

    @functools.cached_property
    def corrector(self) -> Corrector:
        return Corrector(self.scorer, self.graph.calibration.unknown)

    def _label(self, label: object) -> str | None:
        """A class, which may be a number, as the model spells it."""
        return as_known(memory.label(label, "label"), self.labels)

    def _with_label(self, options: dict[str, Any]) -> dict[str, Any]:
        return options | {"label": self._label(options.get("label"))}

    def _score_words(self, text: str, label: str | None) -> WordScores:
        """For a text in which no marker counts."""
        if len(text.encode("utf-8", "replace")) > markers.MAX_TEXT_BYTES:
            raise refusal(text, blanks.TOO_LONG)
        (encoded,) = self.scorer.encode([text])
        if len(encoded.ids) > markers.MAX_TEXT_TOKENS:
            raise refusal(text, blanks.TOO_LONG)
        return self.scorer.words([text], [self.model.vocabulary.label_id(self._label(label))])

    @functools.cached_property
    def _augmenter(self) -> Augmenter:
        return Augmenter(self._drafter, RowWriter(self._writer, self._drafter) if self.writes_sentences else None)

    @functools.cached_property
    def _discriminator(self) -> Callable[[Clozes], np.ndarray]:
        return self.scorer.discriminator_scorer(self.model.load_family(with_discriminator=True).discriminator)


def _paired(texts: Iterator, labels: Iterator) -> Iterator[tuple]:
    absent = object()
    for text, label in itertools.zip_longest(texts, labels, fillvalue=absent):
        if text is absent or label is absent:
            raise UserError("The texts and the labels differ in number. Give one label for each text.")
        yield text, label


def _log(notices: Iterable[str]) -> None:
    for notice in notices:
        log.warning("%s", worded(notice))
