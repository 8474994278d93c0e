"""Prompts that stop inside a word, for a model of byte pairs. This is known as token healing, and is graph code.

The model has never read ` mu` as the start of `much`, which is one piece. So the prompt's last pieces are taken back,
and the first piece that is drawn must begin with their letters. That is done only if the longer pieces are far likelier
than the word as it stands, so that `I saw the` does not become `I saw them`.

Shapes: B prompts, N tokens in all of them, C tokens that could be taken back, H healed prompts, V tokens.
"""

import math
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.decoding.constraints import TokenClasses
from maskgan_tf.inference.graph.clozes import ClozeReader, Spans, hide
from maskgan_tf.text.markers import MAX_TEXT_BYTES
from maskgan_tf.text.strings import matches, select
from maskgan_tf.text.tokenizer import Tokenizer

_MOST_TAKEN_BACK = 3
_LEAST_ODDS = 30


class Healed(NamedTuple):
    prompts: tf.Tensor  # string [B], without what was taken back
    rule: tf.Tensor  # int32 [B], each prompt's row of `rules`, or -1
    rules: tf.Tensor  # float [H, V], 1 for the tokens that may come first


class PromptHealer:
    def __init__(self, reader: ClozeReader, tokenizer: Tokenizer, classes: TokenClasses) -> None:
        self._reader = reader
        self._tokenizer = tokenizer
        self._classes = classes
        self._pieces = tf.constant(classes.pieces)

    def __call__(
        self, prompts: tf.Tensor, labels: tf.Tensor, allowed: tf.Tensor, ends_word: tf.Tensor | bool
    ) -> Healed:
        """For string [B], with the `labels` [B] and what is `allowed` [V]. No prompt that `ends_word` is healed."""
        may_heal = matches(prompts, r".*\pL'?") & (tf.strings.length(prompts) <= MAX_TEXT_BYTES)
        may_heal &= tf.logical_not(ends_word)
        as_given = Healed(prompts, tf.fill(tf.shape(prompts), -1), tf.zeros([0, len(self._classes.pieces)]))
        return tf.cond(
            tf.reduce_any(may_heal), lambda: self._heal(prompts, may_heal, labels, allowed), lambda: as_given
        )

    def _heal(self, prompts: tf.Tensor, may_heal: tf.Tensor, labels: tf.Tensor, allowed: tf.Tensor) -> Healed:
        encoded = self._tokenizer.encode(tf.where(may_heal, prompts, ""))
        stops = tf.searchsorted(encoded.row, encoded.row, side="right")  # [N], where each token's prompt ends
        at = tf.range(tf.size(stops))
        in_last_word = encoded.ends == tf.gather(tf.strings.length(prompts), encoded.row)
        at = select(at, in_last_word & (stops - at <= _MOST_TAKEN_BACK))  # [C]
        row, ids, stops = (tf.gather(values, at) for values in (encoded.row, encoded.ids, stops))

        # Each of these tokens, with those after it: the bytes that they write, and their log-probability.
        later = tf.range(tf.size(at))[:, None] + tf.range(_MOST_TAKEN_BACK)
        exists = at[:, None] + tf.range(_MOST_TAKEN_BACK) < stops[:, None]
        later = tf.where(exists, later, 0)
        rests = tf.strings.reduce_join(tf.where(exists, tf.gather(self._pieces, tf.gather(ids, later)), ""), axis=1)
        spans = Spans(at, at + 1, tf.searchsorted(encoded.row, row), at + 1, tf.gather(labels, row))
        clozes = hide(encoded.ids, spans, self._reader.window)
        log_probs, _ = self._reader.next_distributions(clozes, tf.zeros_like(at))  # [C, V]
        own = tf.gather(log_probs, ids, batch_dims=1)
        as_it_stands = tf.reduce_sum(tf.where(exists, tf.gather(own, later), 0.0), axis=1)

        completes = tf.map_fn(self._completions, rests, fn_output_signature=tf.TensorSpec(self._pieces.shape, tf.bool))
        is_allowed = tf.gather(allowed, self._classes.as_word)
        log_odds = tf.reduce_logsumexp(tf.where(completes & is_allowed, log_probs, -math.inf), axis=1) - as_it_stands

        # The user's own bytes must come back, which a tokenizer that composes letters may have changed.
        letters = tf.strings.regex_replace(rests, "^ ", "")
        whole = tf.gather(prompts, row)
        size = tf.maximum(tf.strings.length(whole) - tf.strings.length(letters), 0)
        kept = tf.strings.substr(whole, tf.zeros_like(size), size)
        log_odds = tf.where(kept + letters == whole, log_odds, -math.inf)

        is_best = log_odds >= tf.gather(tf.math.segment_max(log_odds, row), row)
        chosen = select(tf.range(tf.size(at)), is_best & (log_odds > math.log(_LEAST_ODDS)))  # [H]
        places = tf.gather(row, chosen)[:, None]
        return Healed(
            tf.tensor_scatter_nd_update(prompts, places, tf.gather(kept, chosen)),
            tf.tensor_scatter_nd_update(tf.fill(tf.shape(prompts), -1), places, tf.range(tf.size(chosen))),
            tf.cast(tf.gather(completes, chosen), tf.float32),
        )

    def _completions(self, start: tf.Tensor) -> tf.Tensor:
        """bool [V]: the pieces of words that go on past these bytes."""
        fronts = tf.strings.substr(self._pieces, 0, tf.strings.length(start))
        return (fronts == start) & (self._pieces != start) & self._classes.word
