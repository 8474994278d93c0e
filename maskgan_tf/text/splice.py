"""Writes fills back into a user's text. All of this is graph code.

The user's own text is never respelt: only what stands in a marker's place is written here. For example:

    segments         `She said "good `   `<m:2>`       ` and left.`
    tokens           she said " good     night "       and left .
    space before     -   yes  yes no     yes   no      yes yes  no      by the corpus's conventions
    written                              `night` `"`                    the user typed the first space
    text             `She said "good night" and left.`

Shapes: B texts, K fills of each, L slots, P segments in all texts, N tokens in all fills.
"""

from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.text.blanks import ENDS_OPEN, ParsedTexts
from maskgan_tf.text.regexes import SPACE, UNSPACED_SCRIPTS
from maskgan_tf.text.spelling import REACH_AFTER, REACH_BEFORE, TokenContext, capitalised, in_capitals
from maskgan_tf.text.strings import (
    any_in_group,
    differs_from_previous,
    following,
    matches,
    places_in_row,
    prefix,
    previous,
    select,
    suffix,
)
from maskgan_tf.text.tokenizer import Tokenizer
from maskgan_tf.text.vocabulary import Vocabulary

# After these, a marker with no space before it is meant to have none.
_OPENER = rf".*['“‘«„¿¡(\[{{（「『、。，；：！？{UNSPACED_SCRIPTS}]"
_NEW_LINE = r"\r?\n[ \t]*"


class _FilledTokens(NamedTuple):
    """The N tokens, given and filled, of K fills of B texts, end to end."""

    ids: tf.Tensor  # int32 [N]
    tokens: tf.Tensor  # string [N]
    fill: tf.Tensor  # int32 [N], which of its text's K fills the token is in
    segment: tf.Tensor  # int32 [N]
    in_blank: tf.Tensor  # bool [N]
    opens_segment: tf.Tensor  # bool [N]
    context: TokenContext


def fill_segments(
    tokenizer: Tokenizer,
    parsed: ParsedTexts,
    filled: tf.Tensor,
    line_end: int | None = None,
    new_words: tf.Tensor | None = None,
) -> tf.Tensor:
    """string [P, K]: the segments, with the fills `filled`, int32 [B, K, L], in place of the markers.

    Args:
        line_end: the id to write as a line break.
        new_words: string [B, K, L], a word that has no id, or "" to write the slot's token.
    """
    tokens = _flatten(tokenizer, parsed, filled, new_words)
    if tokenizer.unit != "pieces":  # A word of many pieces may reach further.
        tokens = _near_blanks(tokens)
    written = _write(tokenizer, parsed.segments.values, tokens)
    if line_end is not None:
        written = tf.where(tokens.ids == line_end, "\n", written)

    count = tf.size(parsed.segments.values)
    fills = tf.shape(filled)[1]
    target = select(tokens.segment * fills + tokens.fill, tokens.in_blank)
    joined = tf.strings.unsorted_segment_join(select(written, tokens.in_blank), target, count * fills)
    is_marker = places_in_row(parsed.segments)[1] % 2 == 1
    return tf.where(is_marker[:, None], tf.reshape(joined, [count, fills]), parsed.segments.values[:, None])


def match_capitals(vocabulary: Vocabulary, original: tf.RaggedTensor, segments: tf.Tensor) -> tf.Tensor:
    """The `segments` [P, K], with each fill in the capitals that the text around it calls for."""
    text, column = places_in_row(original)
    is_marker = column % 2 == 1
    given = tf.where(is_marker, "\ufffc", original.values)  # A stand-in that is neither a letter nor a space.
    texts = tf.strings.unsorted_segment_join(given, text, original.nrows())

    if vocabulary.spaced and vocabulary.capitalises:
        opens_verse = is_marker & _opens_line_of_verse(given, texts, text)
        segments = tf.where(opens_verse[:, None], capitalised(segments, vocabulary), segments)
    is_in_capitals = is_marker & (tf.gather(_is_in_capitals(texts), text) | _line_is_in_capitals(given, column))
    return tf.where(is_in_capitals[:, None], in_capitals(segments, vocabulary), segments)


def join(original: tf.RaggedTensor, segments: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """From `segments` [P, K] to the texts [B, K], and what stands in each marker's place, [B, K, most markers]."""
    text, _ = places_in_row(original)
    texts = tf.strings.unsorted_segment_join(segments, text, original.nrows())
    markers = tf.cast(original.row_lengths() // 2, tf.int32)  # [B]
    nth = tf.range(tf.maximum(tf.reduce_max(markers), 0))
    exists = nth < markers[:, None]  # [B, most markers]
    index = tf.cast(original.row_starts(), tf.int32)[:, None] + 2 * nth + 1
    blanks = tf.where(exists[..., None], tf.gather(segments, tf.where(exists, index, 0)), "")
    return texts, tf.transpose(blanks, [0, 2, 1])


def _flatten(
    tokenizer: Tokenizer, parsed: ParsedTexts, filled: tf.Tensor, new_words: tf.Tensor | None
) -> _FilledTokens:
    places = tf.cast(tf.where(tokenizer.is_written(filled)), tf.int32)
    row, fill, position = tf.unstack(places, 3, axis=1)
    slot = tf.stack([row, position], axis=1)
    ids = tf.gather_nd(filled, places)
    segment = tf.gather_nd(parsed.slots.segment, slot)
    opens_text = differs_from_previous(row * tf.shape(filled)[1] + fill)
    # A bracket or a full stop counts as one even if the vocabulary lacks it.
    unlisted = tf.gather_nd(parsed.unknown, slot)
    if new_words is not None:
        unlisted += tf.gather_nd(new_words, places)
    tokens = tf.where(unlisted == "", tf.gather(tokenizer.tokens, ids), unlisted)
    return _FilledTokens(
        ids=ids,
        tokens=tokens,
        fill=fill,
        segment=segment,
        in_blank=tf.gather_nd(parsed.slots.is_blank, slot),
        opens_segment=opens_text | differs_from_previous(segment),
        context=TokenContext.of(tokens, opens_text),
    )


def _near_blanks(tokens: _FilledTokens) -> _FilledTokens:
    """Only the tokens that have a say in how a fill, or the space after it, is written. The rest would cost time."""
    offsets = range(-REACH_BEFORE, REACH_AFTER + 2)
    near = tf.where(tf.reduce_any([tf.roll(tokens.in_blank, offset, 0) for offset in offsets], axis=0))
    return tf.nest.map_structure(lambda values: tf.gather_nd(values, near), tokens)


def _write(tokenizer: Tokenizer, segments: tf.Tensor, tokens: _FilledTokens) -> tf.Tensor:
    """string [N]: each token with the spaces that it must bring. Only the tokens in blanks are used."""

    def opens_blank_after(pattern: str) -> tf.Tensor:
        return tokens.opens_segment & tf.gather(previous(matches(segments, pattern)), tokens.segment)

    # The spacing is the user's where a marker follows a space, an opening bracket, or a script that has no spaces.
    typed_space = opens_blank_after(f".*[{SPACE}]")
    usual_space = tokenizer.spaces(tokens.ids, tokens.context)
    space_before = usual_space & ~typed_space
    if not tokenizer.vocabulary.byte_pairs:  # There the search has chosen a piece that fits.
        space_before &= ~opens_blank_after(_OPENER if tokenizer.unit == "other" else f"{_OPENER}|{ENDS_OPEN}")

    # A fill keeps clear of a word that follows its marker directly.
    precedes_word = following(matches(segments, rf"(?:[^\PL{UNSPACED_SCRIPTS}]|\pN).*"))
    space_after = following(tokens.opens_segment & usual_space) & tf.gather(precedes_word, tokens.segment)

    words = tokenizer.words(tokens.ids, tokens.tokens, tokens.context, spaces=space_before | typed_space)
    return tf.strings.join([tf.where(space_before, " ", ""), words, tf.where(space_after, " ", "")])


def _is_in_capitals(texts: tf.Tensor) -> tf.Tensor:
    """A lone `I` or `A` is not enough."""
    return matches(texts, r"\P{Ll}*\p{Lu}\p{Lu}\P{Ll}*") & ~matches(texts, f".*[{UNSPACED_SCRIPTS}].*")


def _line_is_in_capitals(given: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
    """bool [P]: whether the line on which each segment ends is in capitals, as a heading may be."""
    count = tf.size(given)
    opens_line = matches(given, ".*\n.*") | (column == 0)
    line = tf.cumsum(tf.cast(opens_line, tf.int32))
    # A segment with line breaks gives its first line to the line before, and its last line to its own.
    first_line = tf.where(opens_line & (column > 0), prefix(given, "[^\n]*")[0], "")
    parts = tf.concat([suffix(given, "[^\n]*"), first_line], 0)
    lines = tf.strings.unsorted_segment_join(parts, tf.concat([line, line - 1], 0), count + 1)
    return tf.gather(_is_in_capitals(lines), line)


def _opens_line_of_verse(given: tf.Tensor, texts: tf.Tensor, text: tf.Tensor) -> tf.Tensor:
    """bool [P]: the segments that open a line of a text in which every line opens with a capital.

    Prose that is wrapped has lines that open with a small letter. If there is no later line to go by, a mark at the
    end of the line before is taken as a sign of verse.
    """
    opens_line = previous(matches(given, f".*{_NEW_LINE}"))
    follows_mark = previous(matches(given, rf".*\pP[ \t]*{_NEW_LINE}"))
    has_small_line = matches(texts, rf"(?:.*{_NEW_LINE})?\p{{Ll}}.*")
    has_capital_line = any_in_group(matches(given, rf".*{_NEW_LINE}\p{{Lu}}.*"), text, tf.size(texts))
    return opens_line & ~tf.gather(has_small_line, text) & (tf.gather(has_capital_line, text) | follows_mark)
