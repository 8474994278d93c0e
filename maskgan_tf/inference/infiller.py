"""`Infiller`: a trained model, ready to fill, score and sample."""

import functools
import itertools
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from maskgan_tf.errors import UserError
from maskgan_tf.inference import answers, augmentation
from maskgan_tf.inference.graph import FillGraph, Job, load_networks
from maskgan_tf.inference.options import CHANGED_SHARE, MAX_GUIDANCE, MAX_SAMPLE_LENGTH, Decoding, Sampling
from maskgan_tf.inference.results import Fill, Result, Word
from maskgan_tf.inference.scoring.candidates import Template, unknown_word_penalty
from maskgan_tf.inference.scoring.judge import discriminator_logits
from maskgan_tf.inference.scoring.plausibility import looks_real
from maskgan_tf.inference.scoring.scorer import Scorer, Tokens
from maskgan_tf.inference.session import Session, Traces, sampler_of, seed_of
from maskgan_tf.inference.tensors import (
    IDS,
    NOT_UNICODE,
    ROWS,
    TEXT,
    TEXTS,
    as_numpy,
    compiled,
    is_unicode,
    to_tensor,
    to_text,
)
from maskgan_tf.models.guidance import Guided
from maskgan_tf.store.model import Model, open_model
from maskgan_tf.text import blanks, markers
from maskgan_tf.text.blanks import Parsed

log = logging.getLogger(__name__)

_SAMPLES_AT_ONCE = 128
_MOST_EMPTY_BATCHES = 20


class Infiller:
    """Options are the flags of `bin/infill`, given by keyword: see `docs/infilling.md`.

    Attributes:
        model: with its `card`.
        length: the window that it was trained on, in tokens.
    """

    def __init__(self, model: Model, guidance: float = 0.0) -> None:
        """`guidance` adds that many times the discriminator's logit of each word to the generator's."""
        if not 0 <= guidance <= MAX_GUIDANCE:
            raise UserError(f"--guidance must be from 0 to {MAX_GUIDANCE}.")
        self.model = model
        self._family = load_networks(model, with_discriminator=guidance > 0)
        self.generator = Guided(self._family, guidance) if guidance else self._family.generator
        self.graph = FillGraph(model, self.generator)
        self.tokenizer = self.graph.tokenizer
        self.length = self.graph.search.length
        self.scorer = Scorer(self.graph.search, self.tokenizer)
        self._vocabulary = model.vocabulary
        self.traces = Traces(self.graph)
        self._parse = compiled(self._parse_graph, TEXTS, TEXT)
        self._looks_real = compiled(functools.partial(looks_real, self.graph.search, self.tokenizer), TEXTS, IDS)

    @classmethod
    def load(cls, path: str | Path, stage: str | None = None, guidance: float = 0.0) -> "Infiller":
        """Opens whatever `--model` takes. In a run folder that is the stage trained last, or `stage`."""
        return cls(open_model(path, stage), guidance)

    @property
    def labels(self) -> list[str]:
        return list(self._vocabulary.labels)

    def warm_up(self) -> None:
        """Traces the graphs for filling, sampling and scoring now, so that no later call waits for that."""
        for decode in ("beam", "sample"):
            self.results(["<m:1-2> <w:*>"], decode=decode)
        self.score("<m:1-2>", ["a"])
        self.word_probabilities("a")
        self.looks_real("a")
        self.sample(1, 1)

    def fill(self, text: str, num_fills: int = 1, **options: Any) -> list[Fill]:
        """The best fills of one text, best first."""
        return next(self.fill_many([text], num_fills, **options))

    def fill_many(self, texts: Iterable[str], num_fills: int = 1, **options: Any) -> Iterator[list[Fill]]:
        """The fills of each text in turn. Texts are read and filled in batches, as they are needed."""
        for result in self.session(num_fills, **options)(_several(texts, "fill_many")):
            if result.error:
                raise _refusal(result.input, result.error)
            yield result.fills

    def results(self, texts: Sequence[str], num_fills: int = 1, **options: Any) -> list[Result]:
        """An answer for each text, as if it were alone. A bad text gets an `error`; only bad options raise."""
        session = Session(self, Decoding(num_fills=num_fills, **options), repeats_draws=True)
        return list(session(_several(texts, "results")))

    def session(self, num_fills: int = 1, **options: Any) -> Session:
        """A function from texts to `Result`s, for many calls. With a seed, a text that comes again gets new draws."""
        return Session(self, Decoding(num_fills=num_fills, **options))

    def score(
        self, text: str, fills: str | Sequence[str | Sequence[str]], label: str | None = None, blank: str | None = None
    ) -> list[Fill]:
        """Scores your own fills, best first. Each has a string for every marker, or is one string."""
        fills = [fills] if isinstance(fills, str) else fills
        strings = [[fill] if isinstance(fill, str) else list(fill) for fill in fills]
        marker = markers.marker_pattern(blank)
        label_id = self._vocabulary.label_id(label)
        _check_unicode(text, *(string for fill in strings for string in fill))
        parsed = as_numpy(self._parse(to_tensor([text]), marker))
        if parsed.problem[0]:
            raise _refusal(text, to_text(parsed.problem[0]))
        template = Template(parsed, self.tokenizer, self.scorer)
        candidates = template.candidates(strings, label_id)
        if not candidates:
            return []

        rows = [candidate.row for candidate in candidates]
        whole_text = self.model.blind or template.has_range or any(row.is_blank != rows[0].is_blank for row in rows)
        scores = self.scorer.scores(rows, whole_text) + [candidate.penalty for candidate in candidates]
        # The search knows the probability of all that could fill the blanks. Candidates of other lengths add to it.
        decoding = Decoding(label=label, blank=blank)
        log_total = Session(self, decoding).search([text], whole_text).log_total[0]
        distinct = {tuple(fill): score for fill, score in zip(strings, scores.tolist(), strict=True)}
        log_total = max(float(log_total), float(np.logaddexp.reduce(list(distinct.values()))))
        probabilities = self.graph.probabilities(scores, log_total, template.has_pattern).numpy().tolist()

        unknown = [candidate.unknown for candidate in candidates]
        found = list(map(answers.Found, strings, scores.tolist(), probabilities, unknown))
        found.sort(key=lambda each: -each.score)
        count = len(strings[0])
        alternatives = [answers.among(found, number, 1 / count) for number in range(count)]
        return [answers.complete(each, template.between, alternatives) for each in found]

    def word_probabilities(self, text: str, label: str | None = None) -> list[Word]:
        """Each word and mark, with the generator's probability of it when it alone is hidden."""
        tokens = self._plain_tokens(text)
        label_id = self._vocabulary.label_id(label)
        firsts = [at for at, start in enumerate(tokens.starts) if at == 0 or start != tokens.starts[at - 1]]
        spans = itertools.pairwise([*firsts, len(tokens.ids)])
        rows = [self.scorer.hiding(tokens.ids, first, stop, label_id) for first, stop in spans]
        words = []
        end = 0
        for first, score in zip(firsts, self.scorer.scores(rows).tolist(), strict=True):
            word = tokens.words[first]
            is_known = tokens.ids[first] != self.tokenizer.unknown
            penalty = 0.0 if is_known else unknown_word_penalty(word, self._vocabulary.outputs)
            start = text.find(word, end)
            end = start + len(word)
            words.append(Word(word, start, end, math.exp(score + penalty), is_known))
        return words

    def gap_log_probs(self, gaps: Sequence[tuple[str, str]], labels: Sequence[str | None] | None = None) -> np.ndarray:
        """[gap, token]: the generator's log-probability of each token between the two plain texts of each gap."""
        sides = self.scorer.encode([side for gap in gaps for side in gap])
        rows = []
        for before, after, label in zip(sides[::2], sides[1::2], labels or [None] * len(gaps), strict=True):
            at = len(before.ids)
            rows.append(self.scorer.hiding([*before.ids, 0, *after.ids], at, at + 1, self._vocabulary.label_id(label)))
        return self.scorer.first_blank_log_probs(rows)

    def looks_real(self, text: str, label: str | None = None) -> list[tuple[str, float]]:
        """Each token with the probability that it belongs there, and was not swapped in at random, at even odds."""
        self._plain_tokens(text)
        words, probabilities = self._looks_real(to_tensor([text]), [self._vocabulary.label_id(label)])
        return list(zip(map(to_text, words.numpy()[0]), probabilities.numpy()[0].tolist(), strict=True))

    def sample(self, count: int = 1, length: int | None = None, prompt: str = "", **options: Any) -> list[str]:
        """New texts: `prompt`, then up to `length` tokens (by default the training length)."""
        return list(self.sample_many(count, length, prompt, **options))

    def sample_many(self, count: int, length: int | None = None, prompt: str = "", **options: Any) -> Iterator[str]:
        """As `sample`, yielding each batch as it is drawn."""
        sampling = Sampling(**options)
        length = self.length if length is None else length
        if count < 0 or not 1 <= length <= MAX_SAMPLE_LENGTH:
            raise UserError(f"--count must be 0 or more, and --length from 1 to {MAX_SAMPLE_LENGTH:,}.")
        _check_unicode(prompt)
        labels = [self._vocabulary.label_id(sampling.label)]
        allowed = self.allowed(sampling)
        seed = seed_of(sampling)
        drawn = 0
        empty_batches = 0
        while count > 0:
            size = min(count, _SAMPLES_AT_ONCE)
            job = Job(labels, allowed, [size], size, 0, False, sampler_of(sampling, seed, [drawn]))
            texts, problems = self.traces.write(to_tensor([prompt]), length, *job)
            if problem := problems.numpy()[0]:
                raise _refusal(prompt, to_text(problem))
            # No record is empty, so draw again; but not for ever, if that is all the model writes.
            kept = [text for text in texts.numpy()[0] if text.strip() or empty_batches > _MOST_EMPTY_BATCHES]
            empty_batches = 0 if kept else empty_batches + 1
            drawn += size
            count -= len(kept)
            yield from map(to_text, kept)

    def augment(
        self, texts: Sequence[str], variants: int = 1, share: float = CHANGED_SHARE, **options: Any
    ) -> list[list[str]]:
        """For each text, up to `variants` that change that share of its words. `augmentation.augment` has the rest."""
        return augmentation.augment(self, texts, variants, share, **options)

    def allowed(self, options: Sampling) -> np.ndarray:
        """bool [V]: the tokens that `allow` and `ban` leave."""
        allowed = self.graph.classes.fill
        if options.allow:
            allowed = allowed & self._among(options.allow, "allow")
        if options.ban:
            allowed = allowed & ~self._among(options.ban, "ban")
        if not allowed.any():
            raise UserError("--allow and --ban leave no word that the model knows.")
        return allowed

    def _among(self, words: Sequence[str], flag: str) -> np.ndarray:
        """bool [V]: the tokens that are one of these words."""
        _check_unicode(*words)
        is_listed = np.zeros(self._vocabulary.outputs, bool)
        ignored = []
        for word, tokens in zip(words, self.scorer.encode(words), strict=True):
            ids = [token for token in tokens.ids if token < self._vocabulary.outputs]
            if len(ids) == 1 and ids[0] != self.tokenizer.unknown:
                is_listed[ids[0]] = True
            else:
                ignored.append(word)
        if ignored:
            log.warning("--%s ignores what is not one token of the vocabulary: %s", flag, ", ".join(ignored))
        return is_listed

    def _plain_tokens(self, text: str) -> Tokens:
        """The tokens of a text in which no marker counts."""
        _check_unicode(text)
        if len(text.encode("utf-8", "surrogateescape")) <= markers.MAX_TEXT_BYTES:
            (tokens,) = self.scorer.encode([text])
            if len(tokens.ids) <= markers.MAX_TEXT_TOKENS:
                return tokens
        raise _refusal(text, blanks.TOO_LONG)

    def _parse_graph(self, texts: tf.Tensor, marker: tf.Tensor) -> Parsed:
        parsed = blanks.parse(self.tokenizer, texts, marker)
        return parsed._replace(pieces=parsed.pieces.values)

    @functools.cached_property
    def discriminator_logits(self) -> Callable:
        """The traced `judge.discriminator_logits`."""
        family = self._family if self._family.adversarial else load_networks(self.model, with_discriminator=True)
        logits = functools.partial(discriminator_logits, family.discriminator, self._vocabulary, self.length)
        return compiled(logits, ROWS, ROWS, IDS)


def _several(texts: Iterable[str], method: str) -> Iterable[str]:
    if isinstance(texts, str):
        raise TypeError(f"{method} takes several texts. Put one text in a list, or use fill.")
    return texts


def _check_unicode(*texts: str) -> None:
    if not is_unicode("".join(texts)):
        raise UserError(NOT_UNICODE)


def _refusal(text: str, problem: str) -> UserError:
    return UserError(f"In {text[:60]!r}: {problem}")
