"""Strings in, fills out: parse, search and splice, as graph code. Python, the command line and exports all run it."""

import functools
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.decoding.patterns import Automata, Matcher
from maskgan_tf.decoding.rules import Rules, TokenClasses
from maskgan_tf.decoding.sampling import NEVER, Sampler
from maskgan_tf.decoding.search import Hypotheses, Request, Search
from maskgan_tf.decoding.windows import frame
from maskgan_tf.errors import UserError
from maskgan_tf.inference.calibration import Calibration
from maskgan_tf.models.family import Family, load_family
from maskgan_tf.models.interface import Generator
from maskgan_tf.models.positions import count_through_last
from maskgan_tf.settings import settled
from maskgan_tf.store.model import Model
from maskgan_tf.text import blanks
from maskgan_tf.text.blanks import EMPTY, TOKEN_OR_END, Parsed, Slots
from maskgan_tf.text.splice import splice
from maskgan_tf.text.strings import places_in_row
from maskgan_tf.text.tokenizer import tokenizer_for

_END_OF_PROMPT = "\ue000"  # A character for private use.
_NOTHING_ALLOWED = "No allowed word can fill the blanks."


def load_networks(model: Model, with_discriminator: bool = False) -> Family:
    if with_discriminator and not model.has_discriminator:
        raise UserError(f"The {model.stage} model has no discriminator. Only the dis and gan stages have one.")
    return load_family(model.config.model, model.vocabulary, model.weights, with_discriminator)


class Features(NamedTuple):
    """What a graph can do. One that does less is quicker to trace."""

    ranges: bool = True  # blanks of open length, and ranking by the whole text
    patterns: bool = True


class Job(NamedTuple):
    """How to fill B texts."""

    labels: tf.Tensor  # int32 [B]
    allowed: tf.Tensor  # bool [V]
    widths: tf.Tensor  # int32 [B], how many fills to work out; K is the largest
    wanted: tf.Tensor  # int32, how many of them to write out at least
    alternatives: tf.Tensor  # int32, A
    whole_text: tf.Tensor  # bool, to rank by the whole text even where no length is open
    sampler: Sampler | None = None


class Filled(NamedTuple):
    """The fills of B texts, which have P pieces and at most M markers each. S of the K fills are written out."""

    texts: tf.Tensor  # string [B, S]
    blanks: tf.Tensor  # string [B, S, M]
    scores: tf.Tensor  # [B, S], NEVER where there is no such fill
    probabilities: tf.Tensor  # float64 [B, S]
    log_total: tf.Tensor  # [B], what turns a score into a probability
    alternatives: tf.Tensor  # string [B, A, M], for blanks of one token
    alternative_probabilities: tf.Tensor  # float64 [P, A]
    pieces: tf.Tensor  # string [P], given text and markers in turn
    splits: tf.Tensor  # [B + 1], where each text's pieces start
    sizes: tf.Tensor  # int32 [P], the most tokens that each blank can have
    tokens: tf.Tensor  # int32 [B, S, L]
    is_blank: tf.Tensor  # bool [B, L]
    unknown: tf.Tensor  # string [B, L], the words that the model does not know, among ""
    problem: tf.Tensor  # string [B], or ""


class FillGraph:
    """A model's generator and tokenizer, wired to the search."""

    def __init__(self, model: Model, generator: Generator) -> None:
        self.vocabulary = model.vocabulary
        self.tokenizer = tokenizer_for(model.vocabulary)
        self.search = Search(generator, settled(model.config.training.sequence_length), model.blind)
        self.calibration = Calibration.of(model.card)
        self.classes = TokenClasses(self.tokenizer)
        self.fits = tf.constant(self.classes.fits())

    @functools.cached_property
    def matcher(self) -> Matcher:
        with tf.init_scope():
            starts_word = tf.constant(self.classes.starts_word)
            return Matcher(self.tokenizer, starts_word, tf.constant(self.classes.continues_word))

    def fill(self, texts: tf.Tensor, marker: str | tf.Tensor, job: Job, features: Features) -> Filled:
        """Fills string [B]."""
        parsed = blanks.parse(self.tokenizer, texts, marker, features.patterns)
        slots = parsed.slots
        automata = self.matcher(parsed.patterns.distinct) if parsed.patterns else None
        whole_text = tf.reduce_any(slots.extra > 0, axis=1) | job.whole_text if features.ranges else None
        found = self.fill_slots(slots, job, whole_text, automata, texts)

        # Longer blanks take their alternatives from the fills, and different pieces may spell the same fill.
        is_marker = places_in_row(parsed.pieces)[1] % 2 == 1
        needs_all = tf.reduce_any(is_marker & (parsed.sizes > 1)) | tf.reduce_any(slots.pattern > 0)
        needs_all |= self.search.blind or self.tokenizer.unit == "pieces"
        width = tf.shape(found.scores)[1]
        shown = tf.where(needs_all, width, tf.minimum(job.wanted, width))
        tokens = found.tokens[:, :shown]
        scores = found.scores[:, :shown]

        rows = tf.concat([tokens, _with_alternatives(parsed, found)], axis=1)
        normalised = self.matcher.normalised(parsed.patterns.as_written) if parsed.patterns else None
        written, in_blanks = splice(self.tokenizer, parsed, rows, normalised=normalised)

        has_pattern = tf.reduce_any(slots.pattern > 0, axis=1, keepdims=True)
        return Filled(
            texts=written[:, :shown],
            blanks=in_blanks[:, :shown],
            scores=scores,
            probabilities=self.probabilities(scores, found.log_total[:, None], has_pattern),
            log_total=found.log_total,
            alternatives=in_blanks[:, shown:],
            alternative_probabilities=self._alternative_probabilities(parsed, found),
            pieces=parsed.pieces.values,
            splits=parsed.pieces.row_splits,
            sizes=tf.gather(parsed.sizes, parsed.patterns.owner) if parsed.patterns else parsed.sizes,
            tokens=tokens,
            is_blank=slots.is_blank,
            unknown=parsed.unknown,
            problem=_problem(parsed, automata, scores),
        )

    def probabilities(self, scores: tf.Tensor, log_total: tf.Tensor, has_pattern: tf.Tensor) -> tf.Tensor:
        """The chance that each fill is right, as float64. The arguments broadcast."""
        return self.calibration.apply(tf.exp(tf.cast(scores - log_total, tf.float64)), has_pattern)

    def fill_slots(
        self,
        slots: Slots,
        job: Job,
        whole_text: tf.Tensor | None = None,
        automata: Automata | None = None,
        texts: tf.Tensor | None = None,
        closed: bool = True,
    ) -> Hypotheses:
        """Searches for the fills of parsed texts.

        Args:
            whole_text: bool [B], the texts to rank by their own score; it must cover every blank of open length.
            texts: string [B], which seed the draws if the job has a sampler.
            closed: whether a text ends where it stops, if the model's records do.
        """
        if self.search.blind and job.sampler is None:  # With no encoder, only this lets the words after a blank count.
            whole_text = tf.ones_like(job.labels, tf.bool)
        choices = tf.math.count_nonzero(job.allowed & self.classes.starts_word, dtype=tf.int32)
        if automata:
            under_pattern = tf.where(slots.pattern > 0, tf.gather(automata.first_tokens, slots.pattern), choices)
            choices = tf.minimum(tf.reduce_min(under_pattern, axis=1), choices)
        request = Request(
            texts=frame(self.vocabulary, slots, job.labels, closed),
            rules=self._rules(job.allowed, automata),
            widths=job.widths,
            choices=tf.maximum(choices, 1),
            alternatives=job.alternatives,
            whole_text=whole_text,
            sampler=job.sampler,
            keys=job.sampler.keys(texts) if job.sampler else None,
        )
        found = self.search.run(request)
        return found._replace(tokens=tf.where(slots.is_blank[:, None], found.tokens, slots.tokens[:, None]))

    def _rules(self, allowed: tf.Tensor, automata: Automata | None) -> Rules:
        # Pieces spell any word, but a pattern can force them into one that the model has never seen.
        floor = self.calibration.unknown if self.tokenizer.unit == "words" else 0.0
        floor_under_pattern = 0.0 if self.tokenizer.unit == "other" else self.calibration.unknown
        share = tf.constant([1.0])
        floors = tf.constant([floor])
        if automata:
            matching = tf.cast(automata.first_tokens[1:], tf.float32) / max(int(self.classes.starts_word.sum()), 1)
            share = tf.concat([share, matching**self.calibration.exponent], 0)
            floors = tf.concat([floors, tf.fill(tf.shape(matching), floor_under_pattern)], 0)
        return Rules(self.fits, tf.cast(allowed, tf.float32), automata, self.vocabulary.unknown, share, floors)

    def _alternative_probabilities(self, parsed: Parsed, found: Hypotheses) -> tf.Tensor:
        """[P, A], of which only the rows of blanks of one token mean anything."""
        slots = parsed.slots
        by_slot = tf.where(slots.is_blank[..., None], found.alternatives.probabilities, 0.0)
        by_piece = tf.math.unsorted_segment_sum(by_slot, slots.piece, tf.size(parsed.sizes))
        has_pattern = False
        if parsed.patterns:
            by_piece = tf.gather(by_piece, parsed.patterns.owner)
            has_pattern = parsed.patterns.as_written[:, None] != ""
        return self.calibration.apply(tf.cast(by_piece, tf.float64), has_pattern)

    def write(self, prompts: tf.Tensor, length: tf.Tensor, job: Job) -> tuple[tf.Tensor, tf.Tensor]:
        """string [B, K]: each prompt with up to `length` sampled tokens after it. And any problem with it, [B]."""
        marked = tf.strings.regex_replace(prompts, _END_OF_PROMPT, " ") + _END_OF_PROMPT
        parsed = _stretched(blanks.parse(self.tokenizer, marked, _END_OF_PROMPT, with_patterns=False), length)
        slots = parsed.slots._replace(kind=tf.fill(tf.shape(parsed.slots.kind), TOKEN_OR_END))
        job = job._replace(allowed=job.allowed | self.classes.end)
        tokens = self.fill_slots(slots, job, texts=prompts, closed=False).tokens

        end = self.vocabulary.end if np.any(self.classes.end) else None
        if end is not None and self.vocabulary.layout == "records":
            ends = tf.cast(slots.is_blank[:, None] & (tokens == end), tf.int32)
            tokens = tf.where(tf.cumsum(ends, axis=2) > 0, EMPTY, tokens)
        texts, _ = splice(self.tokenizer, parsed, tokens, line_end=end)
        return tf.strings.regex_replace(texts, r"^\n+|\n+$", ""), parsed.problem


def _stretched(parsed: Parsed, length: tf.Tensor) -> Parsed:
    """The texts with their last slot, which is a blank, `length` times over."""
    last = count_through_last(parsed.slots.tokens != EMPTY)[:, None] - 1
    padding = tf.shape(parsed.unknown)[1] - 1
    at = tf.range(padding + length)
    source = tf.where(at < last + length, tf.maximum(tf.minimum(at, last), 0), padding)
    slots, unknown = tf.nest.map_structure(
        lambda field: tf.gather(field, source, batch_dims=1), (parsed.slots, parsed.unknown)
    )
    return parsed._replace(slots=slots, unknown=unknown)


def _with_alternatives(parsed: Parsed, found: Hypotheses) -> tf.Tensor:
    """int32 [B, A, L]: the best fill, with each blank of one token set to its first alternative, its second, ..."""
    is_single = parsed.slots.is_blank & (tf.gather(parsed.sizes, parsed.slots.piece) == 1)
    exists = is_single[..., None] & (found.alternatives.probabilities > 0)
    return tf.transpose(tf.where(exists, found.alternatives.tokens, found.tokens[:, 0, :, None]), [0, 2, 1])


def _problem(parsed: Parsed, automata: Automata | None, scores: tf.Tensor) -> tf.Tensor:
    """string [B]: why a text has no fill, or ""."""
    problem = tf.where(tf.reduce_any(scores > NEVER, axis=1), "", _NOTHING_ALLOWED)
    if automata and parsed.patterns:
        patterns = parsed.patterns
        is_hopeless = (patterns.number > 0) & (tf.gather(automata.first_tokens, patterns.number) == 0)
        sentences = "No word that the model knows fits " + blanks.as_marker(patterns.as_written, patterns.is_gap) + "."
        row, _ = places_in_row(parsed.pieces)
        no_match = blanks.first_problem(tf.where(is_hopeless, sentences, ""), row, tf.size(problem))
        problem = tf.where(no_match == "", problem, no_match)
    return tf.where(parsed.problem == "", problem, parsed.problem)
