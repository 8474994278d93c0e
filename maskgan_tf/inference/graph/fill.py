"""Strings in, fills out: parse, search and splice, as graph code. Python, the command line and exports all run it.

Shapes: B texts, P segments in all of them, L slots, K fills of each text, A alternatives, Q patterns, V tokens.
"""

import functools
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.decoding.constraints import Constraints, Stops, TokenClasses
from maskgan_tf.decoding.patterns import Automata, PatternMatcher
from maskgan_tf.decoding.sampling import NEVER, Sampler
from maskgan_tf.decoding.search import Hypotheses, Search
from maskgan_tf.decoding.selection import KeepBest, KeepDraws, SearchStrategy
from maskgan_tf.decoding.windows import frame
from maskgan_tf.inference.calibration import Calibration
from maskgan_tf.inference.graph.clozes import ClozeReader
from maskgan_tf.inference.graph.healing import PromptHealer
from maskgan_tf.models.interface import Generator
from maskgan_tf.models.positions import count_through_last
from maskgan_tf.store.model import Model
from maskgan_tf.text import blanks, splice, word_patterns
from maskgan_tf.text.blanks import AFTER_SPACE, EMPTY, TOKEN, TOKEN_OR_END, WORD, ParsedTexts, Slots
from maskgan_tf.text.folding import LetterFolding
from maskgan_tf.text.regexes import ELISION, SPACE
from maskgan_tf.text.strings import matches, places_in_row
from maskgan_tf.text.tokenizer import tokenizer_for
from maskgan_tf.text.vocabulary import CONTINUATION

_END_OF_PROMPT = "\ue000"  # A character for private use.
_BEFORE_A_WORD = rf"|.*[{SPACE}(\[{{“‘„¿¡]|(?:.*\PL)?{ELISION}"  # Prompts that no closing mark may follow.
_NOTHING_ALLOWED = "No allowed word can fill the blanks."


class GraphFeatures(NamedTuple):
    """What a graph can do. One that does less is quicker to trace and to run."""

    ranges: bool = True  # blanks of open length, and ranking by the whole text
    patterns: bool = True


class SearchOptions(NamedTuple):
    labels: tf.Tensor  # int32 [B]
    allowed: tf.Tensor  # bool [V]
    widths: tf.Tensor  # int32 [B], how many fills to find; K is the largest
    wanted: tf.Tensor  # int32, how many of them to write out at least
    alternatives: tf.Tensor  # int32, A
    whole_text: tf.Tensor  # bool, to rank by the whole text even where no length is open
    sampler: Sampler | None = None


class ParsedArrays(NamedTuple):
    """B texts with blanks, as far as Python needs to know them."""

    segments: tf.Tensor  # string [P], given text and markers in turn
    splits: tf.Tensor  # [B + 1], where each text's segments start
    sizes: tf.Tensor  # int32 [P], how many slots each segment has
    patterns: tf.Tensor  # string [P], the pattern of each marker's word, or ""
    owners: tf.Tensor  # int32 [P], the segment that has the slots of each marker's word
    tokens: tf.Tensor  # int32 [B, L]
    is_word: tf.Tensor  # bool [B, L], True in a blank for a word
    follows_opening: tf.Tensor  # bool [B, L], True in a blank that touches an opening mark
    has_open_length: tf.Tensor  # bool [B]
    unknown: tf.Tensor  # string [B, L], the words that the model does not know, among ""
    problem: tf.Tensor  # string [B], why a text cannot be filled, or ""

    @classmethod
    def of(cls, parsed: ParsedTexts) -> "ParsedArrays":
        slots = parsed.slots
        return cls(
            segments=parsed.segments.values,
            splits=parsed.segments.row_splits,
            sizes=parsed.sizes,
            patterns=parsed.patterns.as_typed if parsed.patterns else tf.fill(tf.shape(parsed.sizes), ""),
            owners=parsed.patterns.owner if parsed.patterns else tf.range(tf.size(parsed.sizes)),
            tokens=slots.tokens,
            is_word=slots.kind == WORD,
            follows_opening=slots.left_edge == blanks.AFTER_OPENING,
            has_open_length=tf.reduce_any(slots.extra > 0, axis=1),
            unknown=parsed.unknown,
            problem=parsed.problem,
        )


class FillArrays(NamedTuple):
    """The fills of B texts, which have at most M markers each. S of the K fills are written out."""

    parsed: ParsedArrays
    texts: tf.Tensor  # string [B, S]
    blanks: tf.Tensor  # string [B, S, M]
    tokens: tf.Tensor  # int32 [B, S, L]
    scores: tf.Tensor  # [B, S], NEVER where there is no such fill
    probabilities: tf.Tensor  # float64 [B, S]
    log_total: tf.Tensor  # [B], what turns a score into a probability
    alternatives: tf.Tensor  # string [B, A, M], for blanks of one token
    alternative_probabilities: tf.Tensor  # float64 [P, A]
    unfilled: tf.Tensor  # string [P], why no word fits a blank, or "". Such a blank keeps its marker.
    problem: tf.Tensor  # string [B], why a text has no fill at all, or ""

    def first_problem(self) -> tf.Tensor:
        """string [B]: why a text is not wholly filled, or ""."""
        splits = self.parsed.splits
        text = tf.searchsorted(splits, tf.range(splits[-1]), side="right") - 1
        return tf.where(
            self.problem == "", blanks.first_problem(self.unfilled, text, tf.size(self.problem)), self.problem
        )


class WrittenArrays(NamedTuple):
    """K texts that go on from each of B prompts."""

    texts: tf.Tensor  # string [B, K]
    have_stopped: tf.Tensor  # bool [B, K], False where the limit on its length cut a text off
    problem: tf.Tensor  # string [B], what is wrong with a prompt, or ""


class FillGraph:
    """A model's generator and tokenizer, wired to the search."""

    def __init__(self, model: Model, generator: Generator, calibration: Calibration | None = None) -> None:
        self.generator = generator
        self.window = model.window
        self.vocabulary = model.vocabulary
        self.tokenizer = tokenizer_for(model.vocabulary)
        self.calibration = calibration or Calibration.of(model.card)
        self.classes = TokenClasses(self.tokenizer)
        self._fits = tf.constant(self.classes.fits())
        self.reader = ClozeReader(generator, self.vocabulary, self.window)
        self._healer = PromptHealer(self.reader, self.tokenizer, self.classes) if self.vocabulary.byte_pairs else None

    @functools.cached_property
    def matcher(self) -> PatternMatcher:
        spellings = self.vocabulary.tokens[: self.vocabulary.output_size]
        if self.tokenizer.unit == "pieces":
            spellings = [token.removeprefix(CONTINUATION) or token for token in spellings]
        with tf.init_scope():
            return PatternMatcher(
                LetterFolding(self.vocabulary),
                spellings,
                self.classes.starts_word,
                self.classes.continues_word,
                blanks.most_word_tokens(self.tokenizer),
            )

    def parse(self, texts: tf.Tensor, marker: tf.Tensor) -> ParsedArrays:
        """Reads the blanks of string [B], and fills none."""
        return ParsedArrays.of(blanks.parse(self.tokenizer, texts, marker))

    def fill(
        self, texts: tf.Tensor, marker: str | tf.Tensor, options: SearchOptions, features: GraphFeatures
    ) -> FillArrays:
        """Fills string [B]."""
        parsed = blanks.parse(self.tokenizer, texts, marker, features.patterns)
        automata = self.matcher(parsed.patterns.distinct) if parsed.patterns else None
        unfilled, slots = self._set_aside_unfillable(parsed, automata, options.allowed)
        whole_text = tf.reduce_any(slots.extra > 0, axis=1) | options.whole_text if features.ranges else None
        found = self.fill_slots(slots, options, whole_text, automata, texts)

        # Longer blanks take their alternatives from the fills, and different pieces may spell the same fill.
        is_marker = places_in_row(parsed.segments)[1] % 2 == 1
        needs_all = tf.reduce_any(is_marker & (parsed.sizes > 1)) | tf.reduce_any(slots.pattern > 0)
        needs_all |= self.generator.causal_only or self.tokenizer.unit == "pieces"
        width = tf.shape(found.scores)[1]
        shown = tf.where(needs_all, width, tf.minimum(options.wanted, width))
        tokens = found.tokens[:, :shown]
        scores = found.scores[:, :shown]

        segments = self._write_fills(parsed, tf.concat([tokens, _with_alternatives(parsed, found)], axis=1))
        segments = tf.where(unfilled[:, None] == "", segments, parsed.segments.values[:, None])
        written, in_blanks = splice.join(parsed.segments, segments)

        has_pattern = tf.reduce_any(slots.pattern > 0, axis=1, keepdims=True)
        has_no_fill = (parsed.problem == "") & ~tf.reduce_any(scores > NEVER, axis=1)
        shares = tf.exp(tf.cast(scores - found.log_total[:, None], tf.float64))
        return FillArrays(
            parsed=ParsedArrays.of(parsed),
            texts=written[:, :shown],
            blanks=in_blanks[:, :shown],
            tokens=tokens,
            scores=scores,
            probabilities=self.calibration.apply(shares, has_pattern),
            log_total=found.log_total,
            alternatives=in_blanks[:, shown:],
            alternative_probabilities=self._alternative_probabilities(parsed, found),
            unfilled=unfilled,
            problem=tf.where(has_no_fill, _NOTHING_ALLOWED, parsed.problem),
        )

    def spell(self, texts: tf.Tensor, marker: tf.Tensor, tokens: tf.Tensor, new_words: tf.Tensor) -> tf.Tensor:
        """string [B, K, M]: what stands in each marker's place, for fills whose `<unk>`s are the `new_words`.

        Both are [B, K, at least L].
        """
        parsed = blanks.parse(self.tokenizer, texts, marker)
        size = tf.shape(parsed.unknown)[1]
        return splice.join(parsed.segments, self._write_fills(parsed, tokens[..., :size], new_words[..., :size]))[1]

    def _write_fills(self, parsed: ParsedTexts, tokens: tf.Tensor, new_words: tf.Tensor | None = None) -> tf.Tensor:
        """string [P, K]: the segments, with the fills `tokens` [B, K, L] written as a reader would expect them."""
        segments = splice.fill_segments(self.tokenizer, parsed, tokens, new_words=new_words)
        if parsed.patterns:
            segments = word_patterns.keep_typed_letters(
                parsed.patterns, self.matcher.folding, self.vocabulary, segments
            )
        if self.tokenizer.unit == "other":  # The case of an atom or a note is part of its meaning.
            return segments
        return splice.match_capitals(self.vocabulary, parsed.segments, segments)

    def fill_slots(
        self,
        slots: Slots,
        options: SearchOptions,
        whole_text: tf.Tensor | None = None,
        automata: Automata | None = None,
        texts: tf.Tensor | None = None,
        closed: bool = True,
        stops: Stops | None = None,
        more_rules: tf.Tensor | None = None,
    ) -> Hypotheses:
        """Searches for the fills of parsed texts.

        Args:
            whole_text: bool [B], the texts to rank by their own score; it must cover every blank of open length.
            texts: string [B], which seed the draws if the options have a sampler.
            closed: whether a text ends where it stops, if the model's records do.
            stops: the tokens that finish a draw.
            more_rules: float [rules, V], what fits after each left edge past `blanks.LEFT_EDGES`.
        """
        fits = self._fits if more_rules is None else tf.concat([self._fits, more_rules], 0)
        selection: SearchStrategy
        if options.sampler:
            selection = KeepDraws(options.widths, options.sampler, options.sampler.keys(texts))
        else:
            selection = KeepBest(options.widths, self._fewest_choices(slots, options.allowed, automata))
            if self.generator.causal_only:  # With no encoder, only this lets the words after a blank count.
                whole_text = tf.ones_like(options.labels, tf.bool)
        search = Search(
            generator=self.generator,
            window=self.window,
            texts=frame(self.vocabulary, slots, options.labels, closed),
            constraints=self._constraints(options.allowed, automata)._replace(fits=fits, stops=stops),
            selection=selection,
            alternatives=options.alternatives,
            whole_text=whole_text,
        )
        found = search.run()
        return found._replace(tokens=tf.where(slots.is_blank[:, None], found.tokens, slots.tokens[:, None]))

    def write(
        self,
        prompts: tf.Tensor,
        length: tf.Tensor,
        options: SearchOptions,
        least: tf.Tensor | int = 0,
        stops: tf.Tensor | None = None,
        ends_word: tf.Tensor | bool = False,
    ) -> WrittenArrays:
        """Each prompt with up to `length` sampled tokens after it.

        Args:
            length, least: one number, or one for each prompt. The end marker is none of the first `least` tokens.
            stops: bool [V], the tokens that finish a text; by default the end of a record.
            ends_word: whether the last word of each prompt must stay as it is. Otherwise it may be completed.
        """
        vocabulary = self.vocabulary
        given = tf.strings.regex_replace(prompts, _END_OF_PROMPT, " ")
        healed = self._healer(given, options.labels, options.allowed, ends_word) if self._healer else None
        marked = (healed.prompts if healed else given) + _END_OF_PROMPT
        parsed = _stretched(blanks.parse(self.tokenizer, marked, _END_OF_PROMPT, with_patterns=False), length)
        is_blank = parsed.slots.is_blank
        may_end = tf.cumsum(tf.cast(is_blank, tf.int32), axis=1) > tf.reshape(least, [-1, 1])
        edges = _prompt_edges(given, parsed.slots.left_edge, ends_word)
        if healed:
            edges = tf.where(healed.rule[:, None] < 0, edges, len(blanks.LEFT_EDGES) + healed.rule[:, None])
        slots = parsed.slots._replace(kind=tf.where(may_end, TOKEN_OR_END, TOKEN), left_edge=edges)
        options = options._replace(allowed=options.allowed | self.classes.end)
        if stops is None:
            stops = tf.constant(self.classes.end & (vocabulary.layout == "records"))
        rules = healed.rules if healed else None
        tokens = self.fill_slots(
            slots, options, texts=prompts, closed=False, stops=Stops(stops, vocabulary.end), more_rules=rules
        ).tokens

        is_stop = is_blank[:, None] & tf.gather(stops, tf.where(is_blank[:, None], tf.maximum(tokens, 0), 0))
        tokens = tf.where(tf.cumsum(tf.cast(is_stop, tf.int32), axis=2, exclusive=True) > 0, EMPTY, tokens)
        line_end = vocabulary.end if self.classes.end.any() else None
        if line_end is not None:
            tokens = tf.where(is_stop & (tokens == line_end), EMPTY, tokens)
        texts, _ = splice.join(parsed.segments, splice.fill_segments(self.tokenizer, parsed, tokens, line_end=line_end))
        texts = tf.strings.regex_replace(texts, r"^\n+|\n+$", "")
        return WrittenArrays(texts, tf.reduce_any(is_stop, axis=2), parsed.problem)

    def _set_aside_unfillable(
        self, parsed: ParsedTexts, automata: Automata | None, allowed: tf.Tensor
    ) -> tuple[tf.Tensor, Slots]:
        """`FillArrays.unfilled`, and slots in which each such blank is an unknown word that is given."""
        slots = parsed.slots
        is_marker = places_in_row(parsed.segments)[1] % 2 == 1
        names = parsed.segments.values
        number = tf.zeros_like(parsed.sizes)
        is_known = tf.constant([True])  # By pattern.
        is_fillable = tf.reduce_any(allowed)[None]
        if automata and parsed.patterns:
            patterns = parsed.patterns
            number = tf.gather(patterns.number, patterns.owner)
            names = tf.where(number > 0, word_patterns.as_marker(patterns.as_typed, patterns.is_gap), names)
            is_known = tf.concat([is_known, tf.reduce_any(automata.begins[1:], axis=1)], 0)
            is_fillable = tf.concat([is_fillable, tf.reduce_any(automata.begins[1:] & allowed, axis=1)], 0)
        opening = tf.where(tf.gather(is_known, number), "No allowed word fits ", "No word that the model knows fits ")
        sentences = tf.where(is_marker & ~tf.gather(is_fillable, number), opening + names + ".", "")

        is_aside = slots.is_blank & ~tf.gather(is_fillable, slots.pattern)
        slots = slots._replace(
            tokens=tf.where(is_aside & (slots.tokens != EMPTY), self.vocabulary.unknown, slots.tokens),
            is_blank=slots.is_blank & ~is_aside,
            extra=tf.where(is_aside, 0, slots.extra),
            pattern=tf.where(is_aside, 0, slots.pattern),
        )
        return sentences, slots

    def _fewest_choices(self, slots: Slots, allowed: tf.Tensor, automata: Automata | None) -> tf.Tensor:
        """int32 [B]: how many tokens can begin the most constrained blank of each text."""
        begins = automata.begins if automata else self.classes.starts_word[None]
        choices = tf.math.count_nonzero(allowed & begins, axis=1, dtype=tf.int32)  # [1 + Q]
        return tf.maximum(tf.reduce_min(tf.gather(choices, slots.pattern), axis=1), 1)

    def _constraints(self, allowed: tf.Tensor, automata: Automata | None) -> Constraints:
        # Pieces spell any word, but a pattern can force them into one that the model has never seen.
        floor = self.calibration.unknown if self.tokenizer.unit == "words" else 0.0
        floor_under_pattern = 0.0 if self.tokenizer.unit == "other" else self.calibration.unknown
        shares = tf.constant([1.0])
        floors = tf.constant([floor])
        if automata:
            matching = tf.math.count_nonzero(automata.begins[1:], axis=1, dtype=tf.float32)
            matching /= max(int(self.classes.starts_word.sum()), 1)
            shares = tf.concat([shares, matching**self.calibration.exponent], 0)
            floors = tf.concat([floors, tf.fill(tf.shape(matching), floor_under_pattern)], 0)
        allowed = tf.cast(allowed, tf.float32)
        # A word is allowed or banned by its piece with a space, but after a mark it starts with another.
        allowed_first = tf.gather(allowed, self.classes.as_word) if self.vocabulary.byte_pairs else None
        return Constraints(self._fits, allowed, automata, self.vocabulary.unknown, shares, floors, allowed_first)

    def _alternative_probabilities(self, parsed: ParsedTexts, found: Hypotheses) -> tf.Tensor:
        """[P, A], of which only the rows of blanks of one token mean anything."""
        slots = parsed.slots
        by_slot = tf.where(slots.is_blank[..., None], found.alternatives.probabilities, 0.0)
        by_segment = tf.math.unsorted_segment_sum(by_slot, slots.segment, tf.size(parsed.sizes))
        has_pattern = False
        if parsed.patterns:
            by_segment = tf.gather(by_segment, parsed.patterns.owner)
            has_pattern = parsed.patterns.as_typed[:, None] != ""
        return self.calibration.apply(tf.cast(by_segment, tf.float64), has_pattern)


def _prompt_edges(prompts: tf.Tensor, edges: tf.Tensor, ends_word: tf.Tensor | bool) -> tf.Tensor:
    """int32 [B, L]: the left `edges` that a marker after each prompt would have, as they are for a sample."""
    changed = tf.where(ends_word, blanks.WORD_EDGE, edges)
    changed = tf.where(matches(prompts, _BEFORE_A_WORD)[:, None], AFTER_SPACE, changed)
    return tf.where(edges == blanks.AFTER_OPENING, edges, changed)


def _stretched(parsed: ParsedTexts, length: tf.Tensor) -> ParsedTexts:
    """The texts with their last slot, which is a blank, `length` times over. That is one number, or [B]."""
    length = tf.reshape(length, [-1, 1])
    last = count_through_last(parsed.slots.tokens != EMPTY)[:, None] - 1
    padding = tf.shape(parsed.unknown)[1] - 1
    at = tf.range(padding + tf.maximum(tf.reduce_max(length), 1))
    source = tf.where(at < last + length, tf.maximum(tf.minimum(at, last), 0), padding)
    slots, unknown = tf.nest.map_structure(
        lambda field: tf.gather(field, source, batch_dims=1), (parsed.slots, parsed.unknown)
    )
    return parsed._replace(slots=slots, unknown=unknown)


def _with_alternatives(parsed: ParsedTexts, found: Hypotheses) -> tf.Tensor:
    """int32 [B, A, L]: the best fill, with each blank of one token set to its first alternative, its second, ..."""
    is_single = parsed.slots.is_blank & (tf.gather(parsed.sizes, parsed.slots.segment) == 1)
    exists = is_single[..., None] & (found.alternatives.probabilities > 0)
    return tf.transpose(tf.where(exists, found.alternatives.tokens, found.tokens[:, 0, :, None]), [0, 2, 1])
