"""`Infiller`: a trained run, ready to fill, score and sample."""

import functools
import itertools
import logging
import math
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from maskgan_tf.errors import UserError
from maskgan_tf.inference import blanks
from maskgan_tf.inference.beam import Sampler
from maskgan_tf.inference.blanks import ABSENT, Slots
from maskgan_tf.inference.codec import cut_around
from maskgan_tf.inference.decoding import Decoding, Sampling
from maskgan_tf.inference.filler import Filled, Filler
from maskgan_tf.run import Run

log = logging.getLogger(__name__)

MAX_SAMPLE_LENGTH = 10_000
_BATCH_TEXTS = 128
_BATCH_CHARS = 1 << 19  # Texts times hypotheses times the longest text: bounds the padding.

_TEXTS, _IDS, _GRID = (
    tf.TensorSpec([None], tf.string),
    tf.TensorSpec([None], tf.int32),
    tf.TensorSpec([None, None], tf.int32),
)
_TEXT, _NUMBER, _MASK = (tf.TensorSpec([], tf.string), tf.TensorSpec([], tf.int32), tf.TensorSpec([None], tf.bool))
_SAMPLER = Sampler(tf.TensorSpec([]), _NUMBER, tf.TensorSpec([]), tf.TensorSpec([2], tf.int64))


@dataclass(frozen=True)
class Fill:
    """One way to fill a text.

    Attributes:
        text: the whole text.
        blanks: what stands in each marker's place.
        score: the log-probability of the fills; of the whole text if their length was open.
        unknown: the words of the given text that the model does not know.
    """

    text: str
    blanks: list[str]
    score: float
    unknown: tuple[str, ...] = ()


def _bytes(texts: Iterable[str]) -> tf.Tensor:
    return tf.constant([text.encode("utf-8", "surrogateescape") for text in texts], tf.string)


def _text(value: bytes) -> str:
    return value.decode("utf-8", "surrogateescape")


def _compiled(function: Callable, *specs: Any) -> Callable:
    return tf.function(function, input_signature=specs, autograph=False)


def _fill_function(filler: Filler, sampled: bool, ranges: bool) -> Callable:
    """Traced when it is first needed, and then once for all lengths."""

    def fill(*given: Any) -> Filled:
        texts, marker, labels, allowed, width, *sampler = given
        return filler.fill(texts, marker, labels, allowed, width, sampler[0] if sampled else None, ranges)

    return _compiled(fill, _TEXTS, _TEXT, _IDS, _MASK, _NUMBER, *[_SAMPLER] * sampled)


class Infiller:
    """Options are the flags of `bin/infill`, given by keyword: see `docs/infilling.md`."""

    def __init__(self, run: Run, stage: str | None = None, guidance: float = 0.0) -> None:
        self._snapshot, self._vocabulary = run.model(stage), run.vocabulary()
        self._filler = filler = Filler(self._snapshot, self._vocabulary, guidance=guidance)
        self._fill = {key: _fill_function(filler, *key) for key in itertools.product((False, True), repeat=2)}
        self._write = _compiled(filler.write, _TEXTS, _NUMBER, _IDS, _MASK, _SAMPLER)
        self._force = _compiled(self._forced_scores, _GRID, tf.TensorSpec([None, None], tf.bool), _IDS, _MASK)

    @classmethod
    def load(cls, path: str | Path, stage: str | None = None, guidance: float = 0.0) -> "Infiller":
        """Opens a run folder at the stage trained last, or at `stage`.

        `guidance` adds that many times the discriminator's logit of each word to the generator's.
        """
        return cls(Run(path), stage, guidance)

    @property
    def labels(self) -> list[str]:
        return list(self._vocabulary.labels)

    def fill(self, text: str, num_fills: int = 1, **options: Any) -> list[Fill]:
        """The best fills of one text, best first."""
        return next(self.fill_many([text], num_fills, **options))

    def fill_many(self, texts: Iterable[str], num_fills: int = 1, **options: Any) -> Iterator[list[Fill]]:
        """The fills of each text in turn. Texts are read and filled in batches, as they are needed."""
        if isinstance(texts, str):
            raise TypeError("fill_many takes several texts; use fill for one.")
        decoding = Decoding(num_fills=num_fills, **options)
        marker, allowed, seed = (blanks.marker_pattern(decoding.blank), self._allowed(decoding), _seed(decoding))
        label, sampled = self._vocabulary.label_id(decoding.label), decoding.method == "sample"
        candidates = max(decoding.beam_size, num_fills) if decoding.method == "beam" or decoding.rerank else num_fills
        for number, batch in enumerate(_batches(texts, candidates)):
            rows = [text for text in batch for _ in range(candidates)] if sampled else batch
            given = (_bytes(rows), marker, np.full(len(rows), label, np.int32), allowed)
            fill = self._fill[sampled, any(map(blanks.may_have_range, batch))]
            if sampled:
                filled = fill(*given, 1, _sampler(decoding, seed, number))
            else:
                filled = fill(*given, 1 if decoding.method == "greedy" else candidates)
            filled = Filled(*(part.numpy() for part in filled))
            scores = (
                filled.scores + decoding.rerank * self._fill_logits(filled, label) if decoding.rerank else filled.scores
            )
            for row, text in zip(range(0, len(rows), len(rows) // len(batch)), batch, strict=True):
                yield _fills(text, filled, scores, range(row, row + len(rows) // len(batch)), not sampled)[:num_fills]

    def score(
        self, text: str, fills: Sequence[str | Sequence[str]], label: str | None = None, blank: str | None = None
    ) -> list[Fill]:
        """Scores your own fills, best first. Each has a string for every marker, or is one string."""
        codec, marker = self._filler.codec, blanks.marker_pattern(blank)
        parsed = blanks.parse(codec, _bytes([text]), marker)
        _check(text, parsed.problem.numpy()[0])
        between = [_text(piece) for piece in cut_around(_bytes([text]), marker).values.numpy()[::2]]
        unscored, rows = [], []
        for fill in fills:
            strings = [fill] if isinstance(fill, str) else list(fill)
            if len(strings) != len(between) - 1 or not all(string.strip() for string in strings):
                raise UserError(
                    f"The text has {len(between) - 1} blanks, so each fill needs that many parts; got {strings}."
                )
            pieces = [piece for pair in zip(between, [*strings, ""], strict=True) for piece in pair]
            piece, ids, words = codec.encode(_bytes(pieces))
            rows.append((codec.known(ids).numpy(), piece.numpy() % 2 == 1))
            unscored.append(Fill("".join(pieces), strings, 0.0, _distinct(words[ids < 0].numpy())))
        if not rows:
            return []
        width = max(len(ids) for ids, _ in rows) + 1
        tokens = np.stack([np.pad(ids, (0, width - len(ids)), constant_values=ABSENT) for ids, _ in rows])
        is_blank = np.stack([np.pad(mask, (0, width - len(mask))) for _, mask in rows])
        lengths_vary = bool(np.any(is_blank != is_blank[0]) or tf.reduce_any(parsed.slots.extra > 0))
        scores = self._force(
            tokens, is_blank, np.full(len(rows), self._vocabulary.label_id(label), np.int32), [lengths_vary] * len(rows)
        )
        return sorted(
            (replace(f, score=float(s)) for f, s in zip(unscored, scores.numpy(), strict=True)), key=lambda f: -f.score
        )

    def looks_real(self, text: str, label: str | None = None) -> list[tuple[str, float]]:
        """Each token with the discriminator's probability that it is real, were it the only blank."""
        _check(text, blanks.parse(self._filler.codec, _bytes([text]), "\ue000").problem.numpy()[0])
        words, probabilities = self._judges[1](_bytes([text]), [self._vocabulary.label_id(label)])
        return [(_text(word), float(p)) for word, p in zip(words.numpy()[0], probabilities.numpy()[0], strict=True)]

    def sample(self, count: int = 1, length: int | None = None, prompt: str = "", **options: Any) -> list[str]:
        """New texts: `prompt`, then up to `length` tokens (by default the training length)."""
        return list(self.sample_many(count, length, prompt, **options))

    def sample_many(self, count: int, length: int | None = None, prompt: str = "", **options: Any) -> Iterator[str]:
        """As `sample`, yielding each batch as it is drawn."""
        sampling, length = Sampling(**options), self._filler.length if length is None else length
        if count < 0 or not 1 <= length <= MAX_SAMPLE_LENGTH:
            raise UserError(f"--count must be 0 or more, and --length from 1 to {MAX_SAMPLE_LENGTH:,}.")
        label, allowed, seed = (self._vocabulary.label_id(sampling.label), self._allowed(sampling), _seed(sampling))
        done = empty = number = 0
        while done < count:
            size = min(count - done, _BATCH_TEXTS)
            texts, problems = self._write(
                _bytes([prompt] * size),
                length,
                np.full(size, label, np.int32),
                allowed,
                _sampler(sampling, seed, number),
            )
            _check(prompt, problems.numpy()[0])
            # No record is empty, so draw again; but not for ever, if that is all the model writes.
            kept = [text for text in texts.numpy() if text.strip() or empty > 20]
            done, empty, number = done + len(kept), 0 if kept else empty + 1, number + 1
            yield from map(_text, kept)

    def augment(self, texts: Sequence[str], variants: int = 1, share: float = 0.15, **options: Any) -> list[list[str]]:
        """For each text, `variants` copies in which that share of the words, at least one, is drawn afresh."""
        if variants < 1 or not 0 < share <= 1:
            raise UserError("--augment must be 1 or more, and --refill a share above 0 and at most 1.")
        marker, seed = "\ue000\ue001", _seed(Sampling(**options))
        rng, templates = np.random.default_rng(seed), []
        for pieces in self._filler.codec.pieces(_bytes(texts)).to_list():
            words = len(pieces) // 2
            for _ in range(variants):
                chosen = set(2 * rng.permutation(words)[: max(round(share * words), 1)] + 1)
                templates.append(
                    _text(b"".join(marker.encode() if n in chosen else piece for n, piece in enumerate(pieces)))
                )
        filled = [fills[0].text for fills in self.fill_many(templates, decode="sample", blank=marker, **options)]
        return [filled[start : start + variants] for start in range(0, len(filled), variants)]

    def _forced_scores(
        self, tokens: tf.Tensor, is_blank: tf.Tensor, labels: tf.Tensor, whole_text: tf.Tensor
    ) -> tf.Tensor:
        filler = self._filler
        return filler.search(
            Slots.fixed(tokens, is_blank), labels, tf.constant(filler.ordinary), tf.constant(1), None, whole_text
        )[1][:, 0]

    @functools.cached_property
    def _judges(self) -> tuple[Callable, Callable]:
        judge = Filler(self._snapshot, self._vocabulary, adversarial=True)
        return _compiled(judge.realness, _GRID, _GRID, _IDS), _compiled(judge.looks_real, _TEXTS, _IDS)

    def _fill_logits(self, filled: Filled, label: int) -> np.ndarray:
        """[B, K]: the discriminator's logits, summed over each fill."""
        logits = []
        for tokens, is_blank in zip(filled.tokens, filled.is_blank, strict=True):
            order = np.argsort(tokens < 0, axis=1, kind="stable")
            judged = self._judges[0](
                np.take_along_axis(tokens, order, 1), is_blank[order].astype(np.int32), [label] * len(tokens)
            )
            logits.append(judged.numpy().sum(axis=1))
        return np.stack(logits)

    def _allowed(self, options: Sampling) -> np.ndarray:
        allowed = self._filler.ordinary.copy()
        if options.allow:
            allowed &= self._spelling(options.allow, "allow")
        if options.ban:
            allowed &= ~self._spelling(options.ban, "ban")
        if not allowed.any():
            raise UserError("--allow and --ban leave no word that the model knows.")
        return allowed

    def _spelling(self, words: Sequence[str], flag: str) -> np.ndarray:
        """bool [V]: the tokens that are one of these words."""
        row, ids, _ = (part.numpy() for part in self._filler.codec.encode(_bytes(words)))
        single = (np.bincount(row, minlength=len(words))[row] == 1) & (ids >= 0)
        if others := [word for n, word in enumerate(words) if n not in row[single]]:
            log.warning("--%s ignores what is not one token of the vocabulary: %s", flag, ", ".join(others))
        return np.isin(np.arange(len(self._vocabulary)), ids[single])


def _seed(options: Sampling) -> int:
    return secrets.randbits(31) if options.seed is None else options.seed


def _sampler(options: Sampling, seed: int, batch: int) -> Sampler:
    return Sampler(options.temperature, options.top_k, options.top_p, np.array([seed, batch], np.int64))


def _batches(texts: Iterable[str], hypotheses: int) -> Iterator[list[str]]:
    batch: list[str] = []
    longest = 0
    try:
        for text in texts:
            if batch and (len(batch) + 1) * hypotheses * max(longest, len(text)) > _BATCH_CHARS:
                yield batch
                batch, longest = [], 0
            batch.append(text)
            longest = max(longest, len(text))
            if len(batch) == _BATCH_TEXTS:
                yield batch
                batch, longest = [], 0
    except UserError:  # A bad line in a file must not cost the good ones before it.
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def _check(text: str, problem: bytes) -> None:
    if problem:
        raise UserError(f"In {text[:60]!r}: {_text(problem)[-300:]}")


def _distinct(words: Iterable[bytes]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_text(word) for word in words if word))


def _fills(text: str, filled: Filled, scores: np.ndarray, rows: range, distinct: bool) -> list[Fill]:
    _check(text, filled.problem[rows[0]])
    unknown, markers = _distinct(filled.unknown[rows[0]]), filled.markers[rows[0]]
    if not markers:
        return [Fill(text, [], 0.0, unknown)]
    fills = [
        Fill(_text(filled.texts[row, k]), [_text(b) for b in filled.blanks[row, k, :markers]], float(score), unknown)
        for row in rows
        for k, score in enumerate(scores[row])
        if math.isfinite(score)
    ]
    if not fills:
        raise UserError(f"In {text[:60]!r}: no allowed word can fill the blanks.")
    fills.sort(key=lambda fill: -fill.score)
    # Different word pieces can spell the same text.
    return sorted({fill.text: fill for fill in reversed(fills)}.values(), key=fills.index) if distinct else fills
