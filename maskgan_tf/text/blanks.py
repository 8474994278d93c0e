"""The blanks of a user's text, parsed into slots. All in the graph.

A text is cut into *pieces*: given text and markers in turn. Each piece then gets a *slot* for every token that it
can hold. On a model of whole words:

    pieces    `But th`  `___`  `t was `  `<m:1-3>`      `.`
    slots     but       ?      was       ?    ?    ?    .
    piece     0         1      2         3    3    3    4
    tokens    17        0      5         -1   -1   0    2      0 holds a blank's place; -1 is EMPTY
    extra     0         0      0         2    1    0    0
    choices   1         1      1         3    3    3    1
    pattern   0         1      0         0    0    0    0      Parsed.patterns is ["th_t"]
"""

from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.text import markers
from maskgan_tf.text.markers import (
    DEFAULT_MARKER,
    MAX_BLANK_TOKENS,
    MAX_LENGTH_CHOICES,
    MAX_PATTERN_LETTERS,
    MAX_PATTERNS,
    MAX_TEXT_BYTES,
    MAX_TEXT_TOKENS,
)
from maskgan_tf.text.patterns import ELISION, SPACE
from maskgan_tf.text.strings import cut_around, matches, places_in_row
from maskgan_tf.text.tokenizer import Tokenizer

EMPTY = -1  # In place of a token: padding, or a slot that a blank of open length leaves unused.
GAP = "_"  # In a pattern: the lost letters of a word such as th___t.

# What a blank stands for.
KINDS = TOKEN, WORD, TOKEN_OR_END = range(3)
# What stands before a token: a letter, a mark, a space, or more of the same blank. The start of the text, an
# opening bracket and the French l' count as a space: no full stop belongs after them.
LEFT_EDGES = AFTER_LETTER, AFTER_MARK, AFTER_SPACE, INSIDE = range(4)

_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LETTERS = rf"(?:[^\PL{_UNSPACED_SCRIPTS}]\pM*)+"
_START_OF_WORD = rf"(?:{_LETTERS}['’])*(?:{_LETTERS})?$"
_END_OF_WORD = rf"^\pM*(?:{_LETTERS})?(?:['’]{_LETTERS})*"
_MOST_GAPS = 9  # RE2 can name no more groups.
_MOST_FREE_LETTERS = 7  # What `*` may stand for, where each letter is a token.
_SMALL_VOCABULARY = 2_000

_BAD_COUNT = (
    f" is not a blank: write <m>, <m:3> or <m:1-4>, with lengths from 1 to {MAX_BLANK_TOKENS} and at most "
    f"{MAX_LENGTH_CHOICES} of them in a range."
)
_BAD_PATTERN = (
    f" is not a blank: write one word of at most {MAX_PATTERN_LETTERS} letters, with ? for one lost letter and * for "
    "any run, as in <w:th????t>."
)
TOO_LONG = (
    f"The text is past the limit of {MAX_TEXT_BYTES:,} bytes, {MAX_TEXT_TOKENS:,} tokens or {MAX_PATTERNS} patterns: "
    "break it into lines."
)


class Slots(NamedTuple):
    """B texts as rows of L slots. Each field is [B, L], and int32 or bool."""

    tokens: tf.Tensor
    is_blank: tf.Tensor
    piece: tf.Tensor  # the piece that the slot comes from, numbered over all texts
    extra: tf.Tensor  # n: the slot is used if its blank takes at least n tokens more than it must
    choices: tf.Tensor  # how many lengths the slot's blank can have
    kind: tf.Tensor  # one of KINDS
    left_edge: tf.Tensor  # one of LEFT_EDGES, for the blank's first token
    before_space: tf.Tensor  # a typed space follows the blank
    pattern: tf.Tensor  # from 1, the pattern that the blank must match; 0 for none

    @classmethod
    def of_tokens(cls, tokens: tf.Tensor, is_blank: tf.Tensor) -> "Slots":
        """Texts that are ids already. Each run of blank slots is one blank."""
        zeros = tf.zeros_like(tokens)
        return cls(
            tokens=tokens,
            is_blank=is_blank,
            piece=tf.cast(is_blank, tf.int32),
            extra=zeros,
            choices=zeros + 1,
            kind=zeros + TOKEN,
            left_edge=zeros + AFTER_MARK,
            before_space=tf.zeros_like(is_blank),
            pattern=zeros,
        )


class Patterns(NamedTuple):
    """The words that must match a pattern. The markers of `c___tr___ed` share one word, whose slots the first owns."""

    distinct: tf.Tensor  # string [Q]
    number: tf.Tensor  # int32 [P], as in `Slots.pattern`
    as_written: tf.Tensor  # string [P], by piece: the pattern of its word, or ""
    owner: tf.Tensor  # int32 [P], the piece that has its word's slots
    is_gap: tf.Tensor  # bool [P], a marker inside a word


class Parsed(NamedTuple):
    """B texts in P pieces."""

    slots: Slots
    pieces: tf.RaggedTensor  # string [B, 2n + 1], with the markers at the odd places
    sizes: tf.Tensor  # int32 [P], how many slots each piece has
    patterns: Patterns | None
    unknown: tf.Tensor  # string [B, L], the word where the vocabulary lacks it, else ""
    problem: tf.Tensor  # string [B], why a text cannot be filled, else ""


class _Blanks(NamedTuple):
    """What the markers ask for. Each field is [P], and means nothing at given text."""

    fewest: tf.Tensor  # tokens
    most: tf.Tensor
    kind: tf.Tensor
    pattern: tf.Tensor
    problem: tf.Tensor


def spells_words(tokenizer: Tokenizer) -> bool:
    """Whether a word may take several tokens: pieces, or letters."""
    return tokenizer.unit == "pieces" or (tokenizer.unit == "other" and not tokenizer.vocabulary.spaced)


def most_word_tokens(tokenizer: Tokenizer) -> int:
    """How many tokens the word in a blank may have."""
    if tokenizer.unit == "pieces":
        return 8 if len(tokenizer.vocabulary) < _SMALL_VOCABULARY else 4
    return MAX_PATTERN_LETTERS + _MOST_FREE_LETTERS if spells_words(tokenizer) else 1


def parse(tokenizer: Tokenizer, texts: tf.Tensor, marker: str | tf.Tensor, with_patterns: bool = True) -> Parsed:
    """Parses string [B]. A text with a problem gets no slots.

    Args:
        marker: from `markers.marker_pattern`. A marker of the user's own stands for one token.
        with_patterns: False makes a smaller graph, for texts that are known to have no pattern.
    """
    count = tf.size(texts)
    too_long = tf.strings.length(texts) > MAX_TEXT_BYTES
    pieces = cut_around(tf.where(too_long, "", texts), marker)
    row, column = places_in_row(pieces)
    is_marker = column % 2 == 1
    given = tf.where(is_marker, "", pieces.values)
    usual = tf.where(is_marker & tf.equal(marker, DEFAULT_MARKER), pieces.values, "")

    blanks = _read_markers(tokenizer, usual)
    patterns = None
    if with_patterns:
        given, blanks, patterns = _read_patterns(tokenizer, given, usual, blanks)
        too_long |= tf.math.unsorted_segment_sum(tf.sign(blanks.pattern), row, count) > MAX_PATTERNS

    encoded = tokenizer.encode(given)
    given_sizes = tf.math.unsorted_segment_sum(tf.ones_like(encoded.ids), encoded.row, tf.size(given))
    sizes = tf.where(is_marker, blanks.most, given_sizes)
    too_long |= tf.math.unsorted_segment_sum(sizes, row, count) > MAX_TEXT_TOKENS
    problem = tf.where(too_long, TOO_LONG, first_problem(blanks.problem, row, count))
    sizes = tf.where(tf.gather(problem, row) == "", sizes, 0)

    exists, piece, within = _lay_out(sizes, row, count)
    is_blank = exists & tf.gather(is_marker, piece)
    spare = tf.where(is_blank, tf.gather(blanks.most - blanks.fewest, piece), 0)
    extra = tf.maximum(spare - within, 0)
    # An index among the given tokens, from 1. Other slots read a stand-in at 0.
    token = tf.where(exists & ~is_blank, tf.gather(tf.cumsum(given_sizes, exclusive=True), piece) + within + 1, 0)
    slots = Slots(
        tokens=tf.where(exists & (extra == 0), tf.gather(tf.pad(encoded.ids, [[1, 0]]), token), EMPTY),
        is_blank=is_blank,
        piece=piece,
        extra=extra,
        choices=spare + 1,
        kind=tf.gather(blanks.kind, piece),
        left_edge=tf.gather(_left_edges(given, column, blanks), piece),
        before_space=tf.gather(_before_space(given, patterns), piece),
        pattern=tf.where(is_blank, tf.gather(blanks.pattern, piece), 0),
    )
    unknown = tf.gather(tf.concat([[""], tf.where(encoded.known, "", encoded.words)], 0), token)
    return Parsed(slots, pieces, sizes, patterns, unknown, problem)


def first_problem(problems: tf.Tensor, row: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """string [B]: each text's first problem among those of its pieces [P], or ""."""
    none = tf.size(problems)
    first = tf.math.unsorted_segment_min(tf.where(problems == "", none, tf.range(none)), row, count)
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

    is_word = matches(written, markers.WORD_MARKER) & (tokenizer.unit != "other")
    if tokenizer.unit == "pieces":
        most = tf.where(is_word, most_word_tokens(tokenizer), most)
    return _Blanks(fewest, most, tf.where(is_word, WORD, TOKEN), tf.zeros_like(most), problem)


def _read_patterns(
    tokenizer: Tokenizer, given: tf.Tensor, written: tf.Tensor, blanks: _Blanks
) -> tuple[tf.Tensor, _Blanks, Patterns]:
    """Adds `<w:th????t>` and `th___t` to the `blanks`. The `given` text loses the letters that join a pattern."""
    given, with_gaps, owner = _words_with_gaps(tokenizer, given, blanks.kind == WORD)
    is_gap = with_gaps != ""
    is_tag = matches(written, markers.PATTERN_MARKER)
    in_tag = tf.strings.strip(tf.strings.regex_replace(written, "^...|>$", ""))
    pattern = tf.where(is_tag, in_tag, with_gaps)
    has_slots = owner == tf.range(tf.size(owner))
    has_pattern = (is_tag | is_gap) & has_slots

    gaps = tf.strings.length(tf.strings.regex_replace(with_gaps, f"[^{GAP}]", ""))
    letters = tf.strings.length(pattern, unit="UTF8_CHAR") + gaps
    is_misspelt = is_tag & ~matches(pattern, r"[\pL\pN\pM'’·.?*\x{200c}\x{200d}-]+")
    is_bad = is_misspelt | (letters > MAX_PATTERN_LETTERS) | (gaps > _MOST_GAPS)
    problem = tf.where(is_bad, as_marker(pattern, is_gap) + _BAD_PATTERN, blanks.problem)

    word_tokens: int | tf.Tensor = most_word_tokens(tokenizer)
    if tokenizer.unit == "other":
        word_tokens = tf.minimum(letters + tf.where(matches(pattern, r".*\*.*"), _MOST_FREE_LETTERS, 0), word_tokens)
    is_usable = has_pattern & ~is_bad
    distinct, number = tf.unique(tf.concat([[""], tf.where(is_usable, pattern, "")], 0))
    blanks = _Blanks(
        fewest=blanks.fewest,
        most=tf.where(has_slots, tf.where(is_usable, word_tokens, blanks.most), 0),
        kind=tf.where(is_tag, WORD, blanks.kind),
        pattern=number[1:],
        problem=problem,
    )
    return given, blanks, Patterns(distinct[1:], blanks.pattern, pattern, owner, is_gap)


def as_marker(patterns: tf.Tensor, is_gap: tf.Tensor) -> tf.Tensor:
    """How a message names each pattern."""
    shortened = tf.strings.regex_replace(patterns, r"(?s)^(.{40}).+", r"\1…")
    return tf.where(is_gap, tf.strings.regex_replace(shortened, GAP, "___"), "<w:" + shortened + ">")


def _words_with_gaps(tokenizer: Tokenizer, given: tf.Tensor, is_word: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Joins each word marker to the letters that it touches.

    Returns:
        By piece: the given text without those letters; the word with a GAP for each of its markers, or "" where
        none is touched; and the first marker of that word, or else the piece itself.
    """
    start_before = tf.roll(_ending(given, _START_OF_WORD), 1, 0)
    after_end = tf.strings.regex_replace(given, _END_OF_WORD, "")
    end = tf.strings.substr(given, tf.zeros_like(is_word, tf.int32), _bytes(given) - _bytes(after_end))
    touches_letter = matches(start_before, ".*[^'’]") | matches(tf.roll(end, -1, 0), "[^'’].*")
    is_gap = is_word & touches_letter

    # From here on by stretch of given text: it may end one word, and then start another.
    follows_gap = tf.roll(is_gap, 1, 0)
    precedes_gap = tf.roll(is_gap, -1, 0)
    end = tf.where(follows_gap, end, "")
    given = tf.where(follows_gap, after_end, given)
    joins_gaps = follows_gap & precedes_gap & (given == "")
    start = tf.where(precedes_gap, _ending(given, _START_OF_WORD), "")
    if ELISION in tokenizer.pattern:  # The l' of l'am___r is a word of its own.
        start = tf.strings.regex_replace(start, f"^{ELISION}", "")
    given = tf.strings.substr(given, tf.zeros_like(is_word, tf.int32), _bytes(given) - _bytes(start))

    index = tf.range(tf.size(given))
    word = tf.cumsum(tf.cast(is_gap & ~tf.roll(joins_gaps, 1, 0), tf.int32))
    parts = tf.where(is_gap, tf.roll(start, 1, 0) + GAP + tf.roll(end, -1, 0), "")
    words = tf.gather(tf.strings.unsorted_segment_join(parts, word, tf.size(given)), word)
    first_marker = tf.gather(tf.math.segment_min(index, word), word)
    return given, tf.where(is_gap, words, ""), tf.where(is_gap, first_marker, index)


def _bytes(strings: tf.Tensor) -> tf.Tensor:
    return tf.strings.length(strings)


def _ending(strings: tf.Tensor, pattern: str) -> tf.Tensor:
    """The longest end of each string that matches a pattern, which ends in `$`."""
    return tf.strings.substr(strings, _bytes(tf.strings.regex_replace(strings, pattern, "")), _bytes(strings))


def _left_edges(given: tf.Tensor, column: tf.Tensor, blanks: _Blanks) -> tf.Tensor:
    """int32 [P]: what stands before each marker. One that touches another marker may go on with its word."""
    before = tf.roll(given, 1, 0)
    after_nothing = before == ""
    opens_text = after_nothing & (column == 1)
    may_go_on = (after_nothing | matches(before, r".*[\pL\pN]")) & (blanks.pattern == 0)
    edges = tf.where(may_go_on, AFTER_LETTER, AFTER_MARK)
    return tf.where(opens_text | matches(before, rf".*[{SPACE}(\[{{“‘„¿¡]|(?:.*\PL)?{ELISION}"), AFTER_SPACE, edges)


def _before_space(given: tf.Tensor, patterns: Patterns | None) -> tf.Tensor:
    """bool [P]: whether a typed space follows each marker's word."""
    before_space = tf.roll(matches(given, f"[{SPACE}].*"), -1, 0)
    if patterns is None:
        return before_space
    return tf.math.unsorted_segment_max(tf.cast(before_space, tf.int32), patterns.owner, tf.size(given)) > 0


def _lay_out(sizes: tf.Tensor, row: tf.Tensor, count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Puts the pieces' slots in rows. Returns [B, L]: whether a slot exists, its piece, and its place in that piece."""
    lengths = tf.math.unsorted_segment_sum(sizes, row, count)
    at = tf.range(tf.maximum(tf.reduce_max(lengths), 0) + 1)  # One to spare, for an end marker.
    exists = at < lengths[:, None]
    number = tf.cumsum(lengths, exclusive=True)[:, None] + at  # Counted over all texts.
    piece = tf.searchsorted(tf.cumsum(sizes), tf.reshape(number, [-1]), side="right")
    piece = tf.where(exists, tf.reshape(piece, tf.shape(number)), 0)
    return exists, piece, tf.where(exists, number - tf.gather(tf.cumsum(sizes, exclusive=True), piece), 0)
