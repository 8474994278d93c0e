"""The blanks of a user's text: parsing them into slots, and splicing fills back. All in the graph."""

import re
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.data.tokenizers import SPACE
from maskgan_tf.errors import UserError
from maskgan_tf.inference.codec import Codec, cut_around, places_in_row

HIDDEN, UNDECIDED, ABSENT = -1, -2, -3
MAX_BLANK_TOKENS = 200
MAX_LENGTH_CHOICES = 16
MAX_TEXT_BYTES = 100_000
MAX_SLOTS = 20_000

# Anything that starts like a counted blank is taken for one, so that a typing slip is reported.
DEFAULT_MARKER = r"(?i)<m(?::[^<>]{0,20})?>|_{3,}"
_COUNTED = r"(?i)<m: *(\d{1,4})(?: *[-–] *(\d{1,4}))? *>"
_BAD_BLANK = (
    f"write <m>, <m:3> or <m:1-4>, with lengths from 1 to {MAX_BLANK_TOKENS} and at most "
    f"{MAX_LENGTH_CHOICES} of them in a range."
)
_TOO_LONG = f"The text is past the limit of {MAX_TEXT_BYTES:,} bytes or {MAX_SLOTS:,} tokens: break it into lines."
_OPENERS = r"\"'“‘«(\[{"
_SENTENCE_END = rf"[.!?…]+[\"'”’»)\]]*[{SPACE}]*[{_OPENERS}]*"


def marker_pattern(marker: str | None) -> str:
    """The RE2 pattern of the blanks: the usual spellings, or exactly `marker`."""
    if marker is None:
        return DEFAULT_MARKER
    if not marker.strip():
        raise UserError("--blank needs a visible marker, such as --blank=[MASK].")
    return re.sub(r"[\x00-\x2f\x3a-\x40\x5b-\x60\x7b-\x7f]", lambda match: f"\\x{ord(match[0]):02x}", marker)


def may_have_range(text: str) -> bool:
    """A quick test, outside the graph, that never misses a blank of open length."""
    return bool(re.search(r"(?i)<m:[^<>]{0,20}[-–]", text))


class Slots(NamedTuple):
    """Texts as rows [B, L] of places for a token. A blank has as many as its longest length.

    The slots that a ranged blank may leave empty come first in it.
    """

    tokens: tf.Tensor  # an id, HIDDEN, UNDECIDED (may stay empty) or ABSENT (padding)
    is_blank: tf.Tensor  # where it is True, an id is a fill that the search must use
    extra: tf.Tensor  # 1, 2, ... over a blank's UNDECIDED slots; 0 elsewhere
    choices: tf.Tensor  # how many lengths the slot's blank can have
    starts_word: tf.Tensor  # the blank that this slot belongs to may not continue the word before it

    @classmethod
    def fixed(cls, tokens: tf.Tensor, is_blank: tf.Tensor) -> "Slots":
        return cls(tokens, is_blank, tf.zeros_like(tokens), tf.ones_like(tokens), is_blank)


class Parsed(NamedTuple):
    """B texts. `pieces` alternate between given text and markers; `piece` numbers them over all texts."""

    slots: Slots
    piece: tf.Tensor  # int32 [B, L], the piece that each slot comes from
    pieces: tf.RaggedTensor
    unknown: tf.Tensor  # string [B, L], the word where the vocabulary lacks it, else ""
    problem: tf.Tensor  # string [B], why a text cannot be filled, else ""


def parse(codec: Codec, texts: tf.Tensor, marker: str | tf.Tensor) -> Parsed:
    """A text with a problem gets no slots."""
    count = tf.size(texts)
    too_long = tf.strings.length(texts) > MAX_TEXT_BYTES
    pieces = cut_around(tf.where(too_long, "", texts), marker)
    row, column = places_in_row(pieces)
    written, is_marker = pieces.values, column % 2 == 1

    counted = is_marker & tf.strings.regex_full_match(written, _COUNTED)
    low, high = (
        tf.strings.to_number("0" + tf.strings.regex_replace(tf.where(counted, written, ""), _COUNTED, group), tf.int32)
        for group in (r"\1", r"\2")
    )
    has_range = tf.strings.regex_full_match(written, r".*[-–].*")
    low, high = tf.where(counted, low, 1), tf.where(counted, tf.where(has_range, high, low), 1)
    slip = ~counted & tf.strings.regex_full_match(written, r"(?is)<m:.*")
    bad = is_marker & (slip | (low < 1) | (high < low) | (high > MAX_BLANK_TOKENS) | (high - low >= MAX_LENGTH_CHOICES))
    problem = tf.strings.unsorted_segment_join(tf.where(bad, written + " ", ""), row, count)
    problem = tf.where(problem == "", "", problem + f"is not a blank: {_BAD_BLANK}")

    token_piece, ids, words = codec.encode(tf.where(is_marker, "", written))
    given = tf.math.unsorted_segment_sum(tf.ones_like(ids), token_piece, tf.size(written))
    sizes = tf.where(is_marker, high, given)
    problem = tf.where(too_long | (tf.math.unsorted_segment_sum(sizes, row, count) > MAX_SLOTS), _TOO_LONG, problem)
    sizes = tf.where(tf.gather(problem, row) == "", sizes, 0)

    lengths = tf.math.unsorted_segment_sum(sizes, row, count)
    at = tf.range(tf.maximum(tf.reduce_max(lengths), 0) + 1)  # One to spare, for an end marker.
    exists = at < lengths[:, None]
    flat = tf.cumsum(lengths, exclusive=True)[:, None] + at
    piece = tf.reshape(tf.searchsorted(tf.cumsum(sizes), tf.reshape(flat, [-1]), side="right"), tf.shape(flat))
    piece = tf.where(exists, piece, 0)

    def of_piece(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(values, piece)

    within = flat - of_piece(tf.cumsum(sizes, exclusive=True))
    is_blank = exists & of_piece(is_marker)
    optional = is_blank & (within < of_piece(high - low))
    token = tf.where(exists & ~is_blank, of_piece(tf.cumsum(given, exclusive=True)) + within + 1, 0)
    ids, words = (tf.gather(tf.concat([[0], ids], 0), token), tf.gather(tf.concat([[""], words], 0), token))
    tokens = tf.where(is_blank, tf.where(optional, UNDECIDED, HIDDEN), tf.where(exists, codec.known(ids), ABSENT))
    follows_word = tf.strings.regex_full_match(tf.roll(written, 1, 0), r"(?s).*[\pL\pN]") | (
        (tf.roll(written, 1, 0) == "") & (column > 1)
    )
    slots = Slots(
        tokens,
        is_blank,
        tf.where(optional, within + 1, 0),
        tf.where(is_blank, of_piece(high - low + 1), 1),
        is_blank & ~of_piece(follows_word),
    )
    return Parsed(slots, piece, pieces, tf.where(ids < 0, words, ""), problem)


def splice(codec: Codec, parsed: Parsed, filled: tf.Tensor, line_end: int | None = None) -> tuple[tf.Tensor, tf.Tensor]:
    """Writes out the fills `filled` [B, K, L]. The id `line_end` becomes a line break.

    Returns:
        The texts [B, K], and what stands in each marker's place [B, K, most markers], padded with "".
    """
    written, size = parsed.pieces.values, tf.size(parsed.pieces.values)
    row, column = places_in_row(parsed.pieces)
    count, fills = tf.shape(filled)[0], tf.shape(filled)[1]
    places = tf.cast(tf.where(filled >= 0), tf.int32)
    ids, slot = tf.gather_nd(filled, places), tf.stack([places[:, 0], places[:, 2]], axis=1)
    previous, piece = tf.roll(ids, 1, 0), tf.gather_nd(parsed.piece, slot)
    hypothesis = places[:, 0] * fills + places[:, 1]
    first = (hypothesis != tf.roll(hypothesis, 1, 0)) | (tf.range(tf.size(ids)) == 0)
    opens_piece = first | (piece != tf.roll(piece, 1, 0))
    closes_piece = tf.roll(opens_piece, -1, 0)

    def around(shift: int, pattern: str) -> tf.Tensor:
        """Whether the given text before (1) or after (-1) each token's marker matches."""
        return tf.gather(tf.roll(tf.strings.regex_full_match(written, f"(?s){pattern}"), shift, 0), piece)

    # Where the user has put a space, a quote or a bracket beside a marker, the spacing is theirs.
    joins_marker = around(1, "")
    spaced_by_user = opens_piece & around(1, rf".*[{SPACE}{_OPENERS}]")
    before = tf.where(first | spaced_by_user, "", codec.space_between(previous, ids))
    after = tf.where(closes_piece & around(-1, r"[\pL\pN].*"), codec.space_between(ids, tf.roll(ids, -1, 0)), "")
    follows_stop = tf.strings.regex_full_match(tf.gather(codec.spellings, previous), "[.!?]")
    only_space = joins_marker | around(1, rf"[{SPACE}]+")
    opens_text = (tf.gather(column, piece) == 1) & around(1, rf"[{SPACE}{_OPENERS}]*")
    at_start = tf.where(
        opens_piece, opens_text | around(1, f".*{_SENTENCE_END}") | (only_space & follows_stop & ~first), follows_stop
    )
    words = before + codec.spelt(ids, at_start) + after
    if line_end is not None:
        words = tf.where(
            ids == line_end, "\n", tf.where((previous == line_end) & ~first, codec.spelt(ids, True), words)
        )

    in_blank = tf.gather_nd(parsed.slots.is_blank, slot)
    fill = tf.strings.unsorted_segment_join(words[in_blank], (places[:, 1] * size + piece)[in_blank], fills * size)
    is_marker = column % 2 == 1
    whole = tf.where(is_marker, tf.reshape(codec.tidied(fill), [fills, size]), written)
    texts = tf.strings.unsorted_segment_join(tf.transpose(whole), row, count)
    markers = tf.cast(parsed.pieces.row_lengths() // 2, tf.int32)
    nth = tf.range(tf.maximum(tf.reduce_max(markers), 0))
    index = tf.cast(parsed.pieces.row_starts(), tf.int32)[:, None] + 2 * nth + 1
    blanks = tf.gather(
        tf.pad(tf.transpose(whole), [[1, 0], [0, 0]], constant_values=""),
        tf.where(nth < markers[:, None], index + 1, 0),
    )
    return texts, tf.transpose(blanks, [0, 2, 1])
