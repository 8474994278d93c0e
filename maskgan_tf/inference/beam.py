"""Filling the blanks of one window: beam search, of which greedy is width 1, or sampling."""

from typing import Any, NamedTuple

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.networks import ops, sampling, softmax
from maskgan_tf.networks.generator import Generator

NEVER = float("-inf")


class Sampler(NamedTuple):
    temperature: Any
    top_k: Any  # 0 keeps every word
    top_p: Any
    seed: Any  # int64 [2]

    def fork(self, index: tf.Tensor) -> "Sampler":
        return self._replace(seed=tf.random.fold_in(self.seed, tf.cast(index, tf.int64), alg="philox"))


class Rules(NamedTuple):
    """Which words may stand where."""

    allowed: tf.Tensor  # bool [V]
    continues: tf.Tensor  # bool [V], word pieces that cannot start a word
    starts_word: tf.Tensor  # bool [M, T]
    forced: tf.Tensor  # int32 [M, T], the only id allowed, or a negative number


def fill_window(
    generator: Generator, columns: tf.Tensor, batch: Batch, rules: Rules, width: tf.Tensor, sampler: Sampler | None
) -> tuple[tf.Tensor, tf.Tensor]:
    """The `width` best fills of `batch.missing`, or one sampled fill.

    `columns` [H, V] is the embedding transposed, which multiplies a few rows twice as fast.

    Returns:
        Tokens [M, width, T] and the model's log-probability of each fill [M, width], best first.
        Where fewer fills exist, the rest score minus infinity.
    """
    count, length, size = (tf.shape(batch.targets)[0], tf.shape(batch.targets)[1], generator.embedding.vocab_size)
    context = generator.encode(batch).rows(tf.repeat(tf.range(count), width))
    operands, branches = generator.decoder.operands(), tf.minimum(width, size)
    penalties = tf.where(tf.stack([rules.allowed, rules.allowed & ~rules.continues]), 0.0, NEVER)
    stop = tf.reduce_max(ops.count_through_last(batch.missing))
    unchanged = tf.zeros([count, 1], tf.int32) + tf.range(width)

    def extend(t: tf.Tensor, state: Any, scores: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Each hypothesis's parent, token and score after position t, each [M, width]."""
        blank = tf.gather(batch.missing, t, axis=1)[:, None]
        live = ops.Positions(blank & (scores > NEVER), generator.engine)
        wanted = ops.Positions(tf.reshape(live.mask, [-1, 1]), generator.engine)
        features = generator.features(context, state[-1].h[:, None], wanted, tf.fill([count * width, 1], t))
        log_probs = tf.nn.log_softmax(tf.nn.bias_add(tf.matmul(features, columns), generator.bias))
        forced, starts_word = (tf.gather(tf.gather(x, t, axis=1), live.rows) for x in (rules.forced, rules.starts_word))
        permitted = log_probs + tf.gather(penalties, tf.cast(starts_word, tf.int32))
        if sampler is None:
            gains, words = tf.math.top_k(permitted, branches)
        else:
            words = _draw(tf.ensure_shape(permitted, [None, size]), sampler.fork(t))[:, None]
            gains = tf.gather(permitted, words, batch_dims=1)
        only = tf.gather(log_probs, tf.maximum(forced, 0)[:, None], batch_dims=1)
        gains = tf.where(forced[:, None] >= 0, tf.where(tf.range(branches) == 0, only, NEVER), gains)
        words = tf.where(forced[:, None] >= 0, forced[:, None], words)
        totals = tf.where(live.mask[..., None], scores[..., None] + live.put(gains), NEVER)
        best, choice = tf.math.top_k(tf.reshape(totals, [count, -1]), width)
        chosen = tf.gather(tf.reshape(live.put(words), [count, -1]), choice, batch_dims=1)
        given = tf.gather(batch.targets, t, axis=1)[:, None]
        return (
            tf.where(blank, choice // branches, unchanged),
            tf.where(blank, chosen, given),
            tf.where(blank, best, scores),
        )

    def step(t: tf.Tensor, token: tf.Tensor, state: Any, tokens: tf.Tensor, scores: tf.Tensor) -> tuple:
        state = generator.step(context, token, tf.fill([count * width], t), state, operands)

        def branch() -> tuple:
            parents, chosen, best = extend(t, state, scores)
            sources = tf.reshape(parents + tf.range(count)[:, None] * width, [-1])
            written = tf.where(tf.range(length) == t, tf.reshape(chosen, [-1, 1]), tf.gather(tokens, sources))
            return tf.nest.map_structure(lambda x: tf.gather(x, sources), state), written, best

        any_blank = tf.reduce_any(tf.gather(batch.missing, t, axis=1))
        state, tokens, scores = tf.cond(any_blank, branch, lambda: (state, tokens, scores))
        return t + 1, tf.gather(tokens, t, axis=1), state, tokens, scores

    start = (
        0,
        tf.repeat(batch.inputs[:, 0], width),
        context.state,
        tf.repeat(batch.targets, width, axis=0),
        tf.where(unchanged == 0, 0.0, NEVER),
    )
    any_size = (
        tf.TensorShape([]),
        tf.TensorShape([None]),
        generator.decoder.state_spec(),
        *[tf.TensorShape([None, None])] * 2,
    )
    *_, tokens, scores = tf.while_loop(lambda t, *_: t < stop, step, start, any_size, parallel_iterations=1)
    return tf.reshape(tokens, [count, width, length]), scores


def _draw(logits: tf.Tensor, sampler: Sampler) -> tf.Tensor:
    logits = (logits - tf.reduce_max(logits, axis=1, keepdims=True)) / sampler.temperature

    def truncated() -> tf.Tensor:
        size = tf.shape(logits)[1]
        ranked = tf.math.top_k(logits, tf.where(sampler.top_k > 0, tf.minimum(sampler.top_k, size), size)).values
        kept = tf.cumsum(tf.nn.softmax(ranked), axis=1, exclusive=True) < sampler.top_p
        floor = tf.reduce_min(tf.where(kept, ranked, 0.0), axis=1, keepdims=True)
        return tf.where(logits >= floor, logits, NEVER)

    kept = tf.cond((sampler.top_k > 0) | (sampler.top_p < 1), truncated, lambda: logits)
    uniform = tf.random.stateless_uniform([tf.shape(logits)[0], 2], sampler.seed, alg="philox")
    return softmax.draw(tf.ensure_shape(kept, logits.shape), uniform)


def text_log_prob(generator: Generator, batch: Batch, counted: tf.Tensor) -> tf.Tensor:
    """[M]: the log-probability of the `counted` targets, read left to right with nothing given."""
    hidden = batch._replace(given=tf.zeros_like(batch.given))
    features, wanted = generator.teacher_forced(
        generator.encode(hidden), sampling.preceding(batch, batch.targets), counted
    )
    return tf.reduce_sum(wanted.put(generator.log_probs(features, wanted.take(batch.targets))), axis=1)
