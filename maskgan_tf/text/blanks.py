"""Parses the blanks of a user's text into slots. All of this is graph code.

A text is cut into *segments*, which are given text and markers in turn. Each segment then gets a *slot* for every token
that it can hold. With a model of whole words:

    segments  `But th`  `___`  `t was `  `<m:1-3>`      `.`
    slots     but       ?      was       ?    ?    ?    .
    segment   0         1      2         3    3    3    4
    tokens    17        0      5         -1   -1   0    2      0 holds a blank's place, and -1 is EMPTY
    extra     0         0      0         2    1    0    0
    choices   1         1      1         3    3    3    1
    pattern   0         1      0         0    0    0    0      ParsedTexts.patterns.distinct is ["th_t"]

Shapes: B texts, P segments in all of them, L slots in the longest.
"""

from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.text import markers, word_patterns
from maskgan_tf.text.markers import (
    DEFAULT_MARKER,
    MAX_BLANK_TOKENS,
    MAX_LENGTH_CHOICES,
    MAX_PATTERN_LETTERS,
    MAX_PATTERNS,
    MAX_TEXT_BYTES,
    MAX_TEXT_TOKENS,
)
from maskgan_tf.text.regexes import ELISION, SPACE, UNSPACED_SCRIPTS
from maskgan_tf.text.strings import cut_around, following, matches, places_in_row, previous
from maskgan_tf.text.tokenizer import Encoded, Tokenizer
from maskgan_tf.text.word_patterns import WordPatterns

EMPTY = -1  # In place of a token: padding, or a slot that a blank of open length leaves unused.

# What a blank stands for.
KINDS = TOKEN, WORD, TOKEN_OR_END = range(3)
# What stands before a token: the edge of a word, a letter whose word the token may continue, or more of its own blank.
# A sample may also start after a space that is meant, unlike the one that people type before any marker.
# Byte pairs bring their own spaces. They have none after an opening mark, and choose for themselves after any other.
LEFT_EDGES = WORD_EDGE, AFTER_LETTER, INSIDE, AFTER_SPACE, AFTER_OPENING, AFTER_MARK = range(6)
# A text that the next word touches. It ends in an opening bracket or quote, a hyphen, a currency sign or an elision.
ENDS_OPEN = "|".join(
    (
        rf".*[(\[{{„¿¡（「『、。，；：！？{UNSPACED_SCRIPTS}]",
        rf"""(?:.*[{SPACE}(\[{{])?["'“‘«‹]+""",
        r".*[\pL\pN][-‐‑]",
        rf"(?:.*[^\pN{SPACE}])?[{SPACE}]*\p{{Sc}}",
        rf"(?:.*\PL)?{ELISION}",
    )
)

_MOST_FREE_LETTERS = 7  # What `*` may stand for, where each letter is a token.
_SMALL_VOCABULARY = 2_000

_BAD_COUNT = (
    f" is not a blank: write <m>, <m:3> or <m:1-4>, with lengths from 1 to {MAX_BLANK_TOKENS} and at most "
    f"{MAX_LENGTH_CHOICES} of them in a range."
)
_NO_SENTENCES = " cannot be scored, or filled by a SavedModel. Write a blank such as <m:4-12> in its place."
TOO_LONG = (
    f"The text is past the limit of {MAX_TEXT_BYTES:,} bytes, {MAX_TEXT_TOKENS:,} tokens or {MAX_PATTERNS} patterns: "
    "break it into lines."
)


class Slots(NamedTuple):
    """B texts as rows of L slots. Each field is [B, L], and int32 or bool."""

    tokens: tf.Tensor
    is_blank: tf.Tensor
    segment: tf.Tensor  # the segment that the slot comes from, numbered over all texts
    extra: tf.Tensor  # n: the slot is used if its blank takes at least n tokens more than it must
    choices: tf.Tensor  # how many lengths the slot's blank can have
    kind: tf.Tensor  # one of KINDS
    left_edge: tf.Tensor  # one of LEFT_EDGES, for the blank's first token
    before_space: tf.Tensor  # whether a typed space follows the blank
    pattern: tf.Tensor  # the number of the pattern that the blank must match, or 0

    @classmethod
    def of_tokens(cls, tokens: tf.Tensor, is_blank: tf.Tensor) -> "Slots":
        """Texts that are ids already. Each run of blank slots is one blank."""
        zeros = tf.zeros_like(tokens)
        return cls(
            tokens=tokens,
            is_blank=is_blank,
            segment=tf.cast(is_blank, tf.int32),
            extra=zeros,
            choices=zeros + 1,
            kind=zeros + TOKEN,
            left_edge=zeros + WORD_EDGE,
            before_space=tf.zeros_like(is_blank),
            pattern=zeros,
        )


class ParsedTexts(NamedTuple):
    slots: Slots
    segments: tf.RaggedTensor  # string [B, 2n + 1], with the markers at the odd places
    sizes: tf.Tensor  # int32 [P], how many slots each segment has
    patterns: WordPatterns | None
    unknown: tf.Tensor  # string [B, L], the word where the model cannot read it, and otherwise ""
    problem: tf.Tensor  # string [B], why a text cannot be filled, or ""


class _Blanks(NamedTuple):
    """What the markers ask for. Each field is [P], and means nothing at given text."""

    fewest: tf.Tensor  # tokens
    most: tf.Tensor
    kind: tf.Tensor
    pattern: tf.Tensor
    problem: tf.Tensor


def spells_words(tokenizer: Tokenizer) -> bool:
    """Whether a word may take several tokens, which are then pieces or letters."""
    return tokenizer.unit == "pieces" or (tokenizer.unit == "other" and not tokenizer.vocabulary.spaced)


def most_word_tokens(tokenizer: Tokenizer) -> int:
    """How many tokens the word in a blank may have."""
    if tokenizer.unit == "pieces":
        return 8 if len(tokenizer.vocabulary) < _SMALL_VOCABULARY else 4
    return MAX_PATTERN_LETTERS + _MOST_FREE_LETTERS if spells_words(tokenizer) else 1


def parse(tokenizer: Tokenizer, texts: tf.Tensor, marker: str | tf.Tensor, with_patterns: bool = True) -> ParsedTexts:
    """Parses string [B]. A text with a problem gets no slots.

    Args:
        marker: from `markers.marker_pattern`. A marker of the user's own stands for one token.
        with_patterns: False makes a smaller graph, for texts that are known to have no pattern.
    """
    count = tf.size(texts)

    def total(values: tf.Tensor) -> tf.Tensor:
        """[P] to [B]."""
        return tf.math.unsorted_segment_sum(values, text, count)

    # Cut the texts into given text and markers.
    too_long = tf.strings.length(texts) > MAX_TEXT_BYTES
    segments = cut_around(tf.where(too_long, "", texts), marker)
    text, column = places_in_row(segments)
    is_marker = column % 2 == 1
    given = tf.where(is_marker, "", segments.values)
    written = tf.where(is_marker & tf.equal(marker, DEFAULT_MARKER), segments.values, "")

    # Read what each marker asks for.
    blanks = _read_markers(tokenizer, written)
    patterns = None
    if with_patterns:
        patterns, given = word_patterns.read(given, written, blanks.kind == WORD, ELISION in tokenizer.pattern)
        blanks = _under_patterns(tokenizer, blanks, patterns)
        too_long |= total(tf.sign(blanks.pattern)) > MAX_PATTERNS

    # Count the slots of each segment.
    encoded = tokenizer.encode(given, opens_text=column == 0)
    given_sizes = tf.math.unsorted_segment_sum(tf.ones_like(encoded.ids), encoded.row, tf.size(given))
    sizes = tf.where(is_marker, blanks.most, given_sizes)
    too_long |= total(sizes) > MAX_TEXT_TOKENS
    problem = tf.where(too_long, TOO_LONG, first_problem(blanks.problem, text, count))
    sizes = tf.where(tf.gather(problem, text) == "", sizes, 0)

    places = _SlotPlaces.of(sizes, total(sizes))
    is_blank = places.exists & tf.gather(is_marker, places.segment)
    ids, unknown = _given_tokens(encoded, given_sizes, places, places.exists & ~is_blank)
    spare = tf.where(is_blank, tf.gather(blanks.most - blanks.fewest, places.segment), 0)
    extra = tf.maximum(spare - places.within, 0)
    slots = Slots(
        tokens=tf.where(places.exists & (extra == 0), ids, EMPTY),
        is_blank=is_blank,
        segment=places.segment,
        extra=extra,
        choices=spare + 1,
        kind=tf.gather(blanks.kind, places.segment),
        left_edge=tf.gather(_left_edges(tokenizer, given, column, blanks), places.segment),
        before_space=tf.gather(following(matches(given, f"[{SPACE}].*")), places.segment),
        pattern=tf.where(is_blank, tf.gather(blanks.pattern, places.segment), 0),
    )
    return ParsedTexts(slots, segments, sizes, patterns, unknown, problem)


def first_problem(problems: tf.Tensor, text: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """string [B]: each text's first problem among those of its segments [P], or ""."""
    none = tf.size(problems)
    first = tf.math.unsorted_segment_min(tf.where(problems == "", none, tf.range(none)), text, count)
    return tf.gather(tf.concat([problems, [""]], 0), first)


def _read_markers(tokenizer: Tokenizer, written: tf.Tensor) -> _Blanks:
    """Reads `<m>`, `<m:3>`, `<m:1-4>` and `___`. Whatever else is `written` [P] stands for one token."""
    is_counted = tf.strings.regex_full_match(written, markers.COUNTED_MARKER)
    counts = tf.where(is_counted, written, "<m:1>")
    low = tf.strings.regex_replace(counts, markers.COUNTED_MARKER, r"\1")
    high = tf.strings.regex_replace(counts, markers.COUNTED_MARKER, r"\2")
    fewest = tf.strings.to_number(low, tf.int32)
    most = tf.strings.to_number(tf.where(high == "", low, high), tf.int32)

    is_slip = matches(written, "(?i)<m:.*") & ~is_counted
    is_possible = (fewest >= 1) & (most >= fewest) & (most <= MAX_BLANK_TOKENS) & (most - fewest < MAX_LENGTH_CHOICES)
    problem = tf.where(is_slip | ~is_possible, written + _BAD_COUNT, "")
    problem = tf.where(matches(written, markers.SENTENCE_MARKER), written + _NO_SENTENCES, problem)

    is_word = matches(written, markers.WORD_MARKER) & (tokenizer.unit != "other")
    if tokenizer.unit == "pieces":
        most = tf.where(is_word, most_word_tokens(tokenizer), most)
    return _Blanks(fewest, most, tf.where(is_word, WORD, TOKEN), tf.zeros_like(most), problem)


def _under_patterns(tokenizer: Tokenizer, blanks: _Blanks, patterns: WordPatterns) -> _Blanks:
    """The owner of a pattern gets the slots of a whole word, and the word's other markers get none."""
    word_tokens: int | tf.Tensor = most_word_tokens(tokenizer)
    if tokenizer.unit == "other":  # Each letter is a token, so the pattern's length bounds the word's.
        letters = tf.strings.length(patterns.as_typed, unit="UTF8_CHAR")
        free = tf.where(matches(patterns.as_typed, r".*\*.*"), _MOST_FREE_LETTERS, 0)
        word_tokens = tf.minimum(letters + free, word_tokens)
    has_pattern = patterns.number > 0
    is_owner = patterns.owner == tf.range(tf.size(patterns.owner))
    return _Blanks(
        fewest=blanks.fewest,
        most=tf.where(is_owner, tf.where(has_pattern, word_tokens, blanks.most), 0),
        kind=tf.where(has_pattern, WORD, blanks.kind),
        pattern=patterns.number,
        problem=tf.where(patterns.problem == "", blanks.problem, patterns.problem),
    )


def _left_edges(tokenizer: Tokenizer, given: tf.Tensor, column: tf.Tensor, blanks: _Blanks) -> tf.Tensor:
    """int32 [P]: what stands before each marker. One that touches a letter or another marker may continue its word."""
    before = previous(given)
    touches_marker = (before == "") & (column > 1)
    may_continue = (touches_marker | matches(before, r".*[\pL\pN]")) & (blanks.pattern == 0)
    edges = tf.where(may_continue, AFTER_LETTER, WORD_EDGE)
    if not tokenizer.vocabulary.byte_pairs:
        return edges
    before = tf.where(column > 1, "a", "") + before  # An earlier blank counts as a word.
    edges = tf.where(matches(before, rf".*[^{SPACE}\pL\pN]"), AFTER_MARK, edges)
    return tf.where(matches(before, ENDS_OPEN), AFTER_OPENING, edges)


class _SlotPlaces(NamedTuple):
    """Where each slot comes from. Each field is [B, L]."""

    exists: tf.Tensor
    segment: tf.Tensor
    within: tf.Tensor  # its place in that segment

    @classmethod
    def of(cls, sizes: tf.Tensor, lengths: tf.Tensor) -> "_SlotPlaces":
        """From the number of slots in each segment [P] and in each text [B]."""
        at = tf.range(tf.maximum(tf.reduce_max(lengths), 0) + 1)  # One to spare, for an end marker.
        exists = at < lengths[:, None]
        number = tf.cumsum(lengths, exclusive=True)[:, None] + at  # Counted over all texts.
        segment = tf.searchsorted(tf.cumsum(sizes), tf.reshape(number, [-1]), side="right")
        segment = tf.where(exists, tf.reshape(segment, tf.shape(number)), 0)
        within = tf.where(exists, number - tf.gather(tf.cumsum(sizes, exclusive=True), segment), 0)
        return cls(exists, segment, within)


def _given_tokens(
    encoded: Encoded, sizes: tf.Tensor, places: _SlotPlaces, is_given: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """[B, L]: the id of each given slot, or else 0; and its word if that is unknown, or else ""."""
    first = tf.gather(tf.cumsum(sizes, exclusive=True), places.segment)
    token = tf.where(is_given, first + places.within + 1, 0)  # The other slots read a stand-in at 0.
    ids = tf.pad(encoded.ids, [[1, 0]])
    unknown = tf.concat([[""], tf.where(encoded.known, "", encoded.words)], 0)
    return tf.gather(ids, token), tf.gather(unknown, token)
