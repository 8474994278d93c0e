"""Cutting texts into the windows that a model reads.

A text is filled from left to right in *rounds*. A round puts a window of the training length around the next blank,
and fills the blanks in it, but for those in its last quarter. With a window of 8, and blanks at 1, 2 and 3:

    slots      a b c d e 1 2 f 3 g h i j
    round 1      b c d e 1 2 f 3            fills 1 and 2; 3 is hidden, and waits for text on both sides
    round 2            e 1 2 f 3 g h i      fills 3; 1 and 2 are now given text

A *layout* gives a length to each of a round's blanks of open length. Layouts are numbered like an odometer.
"""

from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.decoding.constraints import rule_number
from maskgan_tf.models.compute import Compute
from maskgan_tf.models.positions import Path, count_through_last
from maskgan_tf.text.blanks import EMPTY, INSIDE, Slots
from maskgan_tf.text.markers import MAX_LENGTH_CHOICES
from maskgan_tf.text.vocabulary import Vocabulary

_FIRST_ROUND_LAYOUTS = MAX_LENGTH_CHOICES  # Later rounds follow several hypotheses, and take one open length each.


class FramedTexts(NamedTuple):
    """B texts as the model reads them."""

    slots: Slots
    bos_ids: tf.Tensor  # int32 [B], the token before each text
    labels: tf.Tensor  # int32 [B]


def frame(vocabulary: Vocabulary, slots: Slots, labels: tf.Tensor, closed: bool = True) -> FramedTexts:
    """Opens and ends the texts as in training. A `closed` text ends where it stops, if the model's records do."""
    tokens = slots.tokens
    at = tf.range(tf.shape(tokens)[1])
    bos_ids = labels
    if vocabulary.whole_records and closed:
        tokens = tf.where(at == count_through_last(tokens != EMPTY)[:, None], vocabulary.end, tokens)
    if vocabulary.first_word_given:
        is_bos = ~slots.is_blank[:, 0] & (tokens[:, 0] != EMPTY) & (labels == vocabulary.end)
        bos_ids = tf.where(is_bos, tokens[:, 0], labels)
        tokens = tf.where(is_bos[:, None] & (at == 0), EMPTY, tokens)
    return FramedTexts(slots._replace(tokens=tokens), bos_ids, labels)


class Round(NamedTuple):
    """Where a round works in each of B texts."""

    start: tf.Tensor  # int32 [B], the first slot that no earlier round has dealt with
    stop: tf.Tensor  # int32 [B], where the next round starts
    visible: tf.Tensor  # bool [B, L], the slots in the window
    to_fill: tf.Tensor  # bool [B, L]
    before: tf.Tensor  # int32 [B], how many slots there are up to the last token before the window
    layouts: tf.Tensor  # int32 [B], how many; 0 for a text that is done
    place_values: tf.Tensor | None  # int32 [B, L], of each blank's digit in a layout's number


def plan_round(slots: Slots, start: tf.Tensor, length: int, with_ranges: bool) -> Round:
    """The round that begins at the slots `start` [B], for windows of `length` tokens."""
    size = tf.shape(slots.tokens)[1]
    at = tf.range(size)
    required = tf.cast(slots.tokens != EMPTY, tf.int32)
    position = tf.cumsum(required, axis=1, exclusive=True)  # In the text, with every blank at its shortest.
    total = tf.reduce_sum(required, axis=1, keepdims=True)
    waiting = slots.is_blank & (at >= start[:, None])

    next_blank = tf.reduce_min(tf.where(waiting, position, size), axis=1, keepdims=True)
    begin = tf.maximum(tf.minimum(next_blank - length // 2, total - length), 0)
    end = begin + length
    must_wait = position >= tf.where(end >= total, total, end - length // 4)

    layouts_so_far: tf.Tensor | int = 1
    place_values = None
    if with_ranges:
        opens_range = waiting & (slots.extra > 0) & (slots.extra == slots.choices - 1)
        products = tf.math.cumprod(tf.cast(tf.where(opens_range, slots.choices, 1), tf.float32), axis=1)
        layouts_so_far = tf.cast(tf.minimum(products, 1e6), tf.int32)
        place_values = tf.maximum(layouts_so_far // slots.choices, 1)
        most = tf.where(start == 0, _FIRST_ROUND_LAYOUTS, 1)[:, None]
        must_wait |= opens_range & (place_values > 1) & (layouts_so_far > most)

    stop = tf.reduce_min(tf.where(waiting & must_wait, at, size), axis=1)
    to_fill = waiting & (at < stop[:, None])
    return Round(
        start=start,
        stop=stop,
        visible=(position >= begin) & (position < end),
        to_fill=to_fill,
        before=tf.reduce_max(tf.where(position < begin, at + 1, 0), axis=1),
        layouts=tf.reduce_max(tf.where(to_fill, layouts_so_far, 0), axis=1),
        place_values=place_values,
    )


def lay_out(slots: Slots, plan: Round, text: tf.Tensor, tokens: tf.Tensor, layout: tf.Tensor) -> tf.Tensor:
    """The tokens [M, L] of the texts `text` [M], with a place held in each slot that the `layout` [M] uses."""
    if plan.place_values is None:
        return tokens
    extra_tokens = layout[:, None] // tf.gather(plan.place_values, text) % tf.gather(slots.choices, text)
    is_used = tf.gather(plan.to_fill, text) & (tf.gather(slots.extra, text) <= extra_tokens)
    return tf.where(is_used, 0, tokens)


class SearchWindows(NamedTuple):
    """M windows of T positions. The other fields are [M, T], and mean something at `batch.missing`."""

    batch: Batch
    counted: tf.Tensor  # bool, the positions that this round adds to a score of the whole text
    rule: tf.Tensor  # int32, the row of `Constraints.fits`
    pattern: tf.Tensor  # int32
    opens_blank: tf.Tensor  # bool
    tokens_left: tf.Tensor  # int32, how many more the word has


def cut(texts: FramedTexts, plan: Round, text: tf.Tensor, tokens: tf.Tensor) -> tuple[SearchWindows, Path]:
    """This round's window in each row of `tokens` [M, L], which is a version of the text `text` [M].

    Returns:
        The windows, and the path that they take through the slots.
    """
    path = Path.only(tf.gather(plan.visible, text) & (tokens != EMPTY), Compute())
    places = tf.stack([tf.broadcast_to(text[:, None], tf.shape(path.at)), path.at], axis=2)
    slots = tf.nest.map_structure(lambda field: tf.gather_nd(field, places), texts.slots)
    is_new = path.inside & (path.at >= tf.gather(plan.start, text)[:, None])
    counted = is_new & (path.at < tf.gather(plan.stop, text)[:, None])

    targets = tf.where(path.inside, path.cut(tokens), 0)
    earlier_tokens = tf.concat([tf.gather(texts.bos_ids, text)[:, None], tokens], axis=1)
    bos_id = tf.gather(earlier_tokens, tf.gather(plan.before, text)[:, None], batch_dims=1)
    batch = Batch(
        inputs=tf.concat([bos_id, targets[:, :-1]], axis=1),
        targets=targets,
        missing=counted & slots.is_blank,
        given=path.inside & ~(is_new & slots.is_blank),
        encoder_length=tf.reduce_sum(tf.cast(path.inside, tf.int32), axis=1),
        labels=tf.gather(texts.labels, text),
    )

    blank = tf.where(path.inside & slots.is_blank, slots.segment, 0)
    opens_blank = blank != tf.pad(blank[:, :-1], [[0, 0], [1, 0]])
    closes_blank = blank != tf.pad(blank[:, 1:], [[0, 0], [0, 1]])
    rule = rule_number(slots.kind, tf.where(opens_blank, slots.left_edge, INSIDE), closes_blank & slots.before_space)
    return SearchWindows(batch, counted, rule, slots.pattern, opens_blank, slots.extra), path
