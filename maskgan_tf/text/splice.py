"""Writing fills back into a user's text. All in the graph.

The user's own text is never respelt: only what stands in a marker's place is written here. For example:

    pieces           `She said "good `   `<m:2>`       ` and left.`
    tokens           she said " good     night "       and left .
    space before     -   yes  yes no     yes   no      yes yes  no      by the corpus's conventions
    written                              `night` `"`                    the user typed the first space
    text             `She said "good night" and left.`
"""

from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.text.blanks import GAP, Parsed, Patterns
from maskgan_tf.text.patterns import SPACE
from maskgan_tf.text.spelling import REACH_AFTER, REACH_BEFORE, Context
from maskgan_tf.text.strings import differs_from_previous, matches, places_in_row, select
from maskgan_tf.text.tokenizer import Tokenizer

# After these, a marker with no space before it is meant to have none.
_OPENERS = r"'“‘«„¿¡(\[{"


class _Tokens(NamedTuple):
    """The N tokens, given and filled, of K fills of B texts, end to end."""

    ids: tf.Tensor  # int32 [N]
    fill: tf.Tensor  # int32 [N], which of its text's K fills the token is in
    piece: tf.Tensor  # int32 [N], the marker or the stretch of given text that it comes from
    in_blank: tf.Tensor  # bool [N]
    opens_piece: tf.Tensor  # bool [N]
    context: Context


def splice(
    tokenizer: Tokenizer,
    parsed: Parsed,
    filled: tf.Tensor,
    line_end: int | None = None,
    normalised: tf.Tensor | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Writes out the fills `filled`, int32 [B, K, L]. The id `line_end` becomes a line break.

    Args:
        normalised: `parsed.patterns.as_written`, with its letters as the vocabulary has them.

    Returns:
        The texts [B, K], and what stands in each marker's place [B, K, most markers], padded with "".
    """
    tokens = _flatten(tokenizer, parsed, filled)
    if tokenizer.unit != "pieces":  # A word of many pieces may reach further.
        tokens = _near_blanks(tokens)
    written = _write(tokenizer, parsed.pieces.values, tokens)
    if line_end is not None:
        written = tf.where(tokens.ids == line_end, "\n", written)
    pieces = _replace_markers(parsed.pieces, tokens, written, fills=tf.shape(filled)[1])
    if parsed.patterns and normalised is not None:
        pieces = _keep_lost_letters(parsed.patterns, normalised, pieces)
    row, _ = places_in_row(parsed.pieces)
    texts = tf.strings.unsorted_segment_join(pieces, row, tf.shape(filled)[0])
    return texts, _blanks(parsed.pieces, pieces)


def _flatten(tokenizer: Tokenizer, parsed: Parsed, filled: tf.Tensor) -> _Tokens:
    places = tf.cast(tf.where(tokenizer.is_written(filled)), tf.int32)
    row, fill, position = tf.unstack(places, 3, axis=1)
    slot = tf.stack([row, position], axis=1)
    ids = tf.gather_nd(filled, places)
    piece = tf.gather_nd(parsed.slots.piece, slot)
    opens_text = differs_from_previous(row * tf.shape(filled)[1] + fill)
    # A bracket or a full stop counts as one even if the vocabulary lacks it.
    unknown = tf.gather_nd(parsed.unknown, slot)
    tokens = tf.where(unknown == "", tf.gather(tokenizer.tokens, ids), unknown)
    return _Tokens(
        ids=ids,
        fill=fill,
        piece=piece,
        in_blank=tf.gather_nd(parsed.slots.is_blank, slot),
        opens_piece=opens_text | differs_from_previous(piece),
        context=Context.of(tokens, opens_text),
    )


def _near_blanks(tokens: _Tokens) -> _Tokens:
    """Only the tokens that have a say in how a fill, or the space after it, is written. The rest would cost time."""
    offsets = range(-REACH_BEFORE, REACH_AFTER + 2)
    near = tf.where(tf.reduce_any([tf.roll(tokens.in_blank, offset, 0) for offset in offsets], axis=0))
    return tf.nest.map_structure(lambda values: tf.gather_nd(values, near), tokens)


def _write(tokenizer: Tokenizer, pieces: tf.Tensor, tokens: _Tokens) -> tf.Tensor:
    """string [N]: each token with the spaces that it must bring. Only the tokens in blanks are used."""

    def neighbour_matches(offset: int, pattern: str) -> tf.Tensor:
        """Whether the given text before (-1) or after (1) each token's marker matches."""
        return tf.gather(tf.roll(matches(pieces, pattern), -offset, 0), tokens.piece)

    # Where the user has put a space or an opening bracket before a marker, the spacing is theirs.
    typed_space = tokens.opens_piece & neighbour_matches(-1, f".*[{SPACE}]")
    typed_opener = tokens.opens_piece & neighbour_matches(-1, f".*[{_OPENERS}]")
    usual_space = tokenizer.spaces(tokens.ids, tokens.context)
    space_before = usual_space & ~typed_space & ~typed_opener

    # A fill keeps clear of a word that follows its marker directly.
    closes_piece = tf.roll(tokens.opens_piece, -1, 0)
    space_after = closes_piece & neighbour_matches(1, r"[\pL\pN].*") & tf.roll(usual_space, -1, 0)

    words = tokenizer.words(tokens.ids, tokens.context, spaces=space_before | typed_space)
    return tf.strings.join([tf.where(space_before, " ", ""), words, tf.where(space_after, " ", "")])


def _replace_markers(pieces: tf.RaggedTensor, tokens: _Tokens, written: tf.Tensor, fills: tf.Tensor) -> tf.Tensor:
    """string [P, K]: all the texts' pieces, with each fill in place of the markers."""
    count = tf.size(pieces.values)
    target = select(tokens.piece * fills + tokens.fill, tokens.in_blank)
    joined = tf.strings.unsorted_segment_join(select(written, tokens.in_blank), target, count * fills)
    is_marker = places_in_row(pieces)[1] % 2 == 1
    return tf.where(is_marker[:, None], tf.reshape(joined, [count, fills]), pieces.values[:, None])


def _keep_lost_letters(patterns: Patterns, normalised: tf.Tensor, pieces: tf.Tensor) -> tf.Tensor:
    """`pieces` [P, K], where a marker inside a word gets only its own letters: `ough` in `th___t`."""
    places = tf.where(patterns.is_gap)
    gap = tf.cast(places[:, 0], tf.int32)  # [G]
    owner = tf.gather(patterns.owner, gap)
    typed = tf.gather(patterns.as_written, gap)
    # RE2 does not know that İ is a capital i, and a word may come with either apostrophe.
    loose = tf.strings.regex_replace(tf.gather(normalised, gap), "[iı']", ".")
    expressions = "(?i)^ ?" + tf.strings.regex_replace(loose, GAP, "([^ ]+?)") + " ?$"
    groups = "\\" + tf.strings.as_string((gap - owner) // 2 + 1)
    words = tf.gather(pieces, owner)  # [G, K]

    def take_letters(at: tf.Tensor, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        letters = tf.strings.regex_replace(words[at], expressions[at], groups[at])
        return at + 1, tf.tensor_scatter_nd_update(words, [[at]], letters[None])

    _, letters = tf.while_loop(lambda at, _: at < tf.size(gap), take_letters, (0, words))

    opens_word = (gap == owner) & matches(typed, f"{GAP}.*")
    letters = tf.where(opens_word[:, None], letters, tf.strings.lower(letters, "utf-8"))
    in_capitals = matches(typed, r"\P{Ll}*") & matches(typed, r".+\p{Lu}.*")
    letters = tf.where(in_capitals[:, None], tf.strings.upper(letters, "utf-8"), letters)
    return tf.tensor_scatter_nd_update(pieces, places, letters)


def _blanks(pieces: tf.RaggedTensor, replaced: tf.Tensor) -> tf.Tensor:
    """string [B, K, most markers]: the rows of `replaced` [P, K] that were markers, by text."""
    markers = tf.cast(pieces.row_lengths() // 2, tf.int32)  # [B]
    nth = tf.range(tf.maximum(tf.reduce_max(markers), 0))
    exists = nth < markers[:, None]  # [B, most markers]
    index = tf.cast(pieces.row_starts(), tf.int32)[:, None] + 2 * nth + 1
    blanks = tf.where(exists[..., None], tf.gather(replaced, tf.where(exists, index, 0)), "")
    return tf.transpose(blanks, [0, 2, 1])
