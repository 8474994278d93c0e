"""Drawing the generator's fills for a batch, as training does."""

from typing import Any, NamedTuple

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.networks import ops, softmax
from maskgan_tf.networks.generator import Generator
from maskgan_tf.networks.seq2seq import Context, Span


class Rollout(NamedTuple):
    tokens: tf.Tensor  # int32 [B, T], sampled where chosen, the target where given
    chosen: tf.Tensor  # bool [B, T], True where the generator chose the token


def fillable(batch: Batch) -> tf.Tensor:
    """The blanks and, after a hidden end of a record, the padding that a longer fill may use."""
    return batch.missing | (~batch.given & tf.sequence_mask(batch.extent, ops.dimension(batch.given, 1)))


def preceding(batch: Batch, tokens: tf.Tensor) -> tf.Tensor:
    """The decoder's inputs when the window holds `tokens`."""
    return tf.concat([batch.inputs[:, :1], tokens[:, :-1]], axis=1)


def sample(
    generator: Generator, context: Context, batch: Batch, noise: ops.Noise, end: int | None, temperature: Any = 1.0
) -> Rollout:
    """Fills every blank. With `end`, a record stops at that token unless given text follows."""
    where = fillable(batch)
    tokens = redraw(generator, context, batch, batch.targets, where, noise, temperature)
    return Rollout(tokens, where & ~after_end(batch, tokens, end))


def after_end(batch: Batch, tokens: tf.Tensor, end: int | None) -> tf.Tensor:
    if end is None:
        return tf.zeros_like(batch.given)
    trailing = ~tf.sequence_mask(ops.count_through_last(batch.given), ops.dimension(tokens, 1))
    return tf.cumsum(tf.cast(trailing & (tokens == end), tf.int32), axis=1, exclusive=True) > 0


def redraw(
    generator: Generator,
    context: Context,
    batch: Batch,
    tokens: tf.Tensor,
    where: tf.Tensor,
    noise: ops.Noise,
    temperature: Any = 1.0,
) -> tf.Tensor:
    """`tokens` [B, T] with those at `where` drawn afresh, left to right. No gradient flows.

    The text before a row's first blank is read in bulk, and the loop then takes all rows through
    their spans together: fewer and larger products than going through the window column by column.
    """
    engine = generator.engine
    span = Span.of(where, engine)
    inputs = preceding(batch, tokens)
    context = generator.after_prefix(context, inputs, span)
    width = ops.dimension(tokens, 1)
    uniform = noise.uniform(ops.dimension(tokens, 0), width, 2)
    ats, olds, blanks = (tf.transpose(x) for x in (span.at, span.cut(tokens), span.cut(where) & span.inside))
    uniforms = tf.transpose(span.cut(uniform), [1, 0, 2])
    operands, table = generator.decoder.operands(), engine.operand(generator.embedding.table)
    steps = ops.dimension(ats, 0)

    def step(s: tf.Tensor, token: tf.Tensor, state: Any, written: tf.TensorArray) -> tuple:
        at, blank = tf.gather(ats, s), tf.gather(blanks, s)
        state = generator.step(context, token, at, state, operands)
        wanted = ops.Positions(blank[:, None], engine)
        logits = generator.logits(generator.features(context, state[-1].h[:, None], wanted, at[:, None]), table)
        if not isinstance(temperature, float) or temperature != 1:
            logits /= temperature
        drawn = softmax.draw(logits, tf.gather(tf.gather(uniforms, s), wanted.rows))
        token = tf.ensure_shape(tf.where(blank, wanted.put(drawn)[:, 0], tf.gather(olds, s)), token.shape)
        return s + 1, token, state, written.write(s, token)

    first = tf.gather(inputs, span.first, batch_dims=1)
    start = (0, first, context.state, tf.TensorArray(tf.int32, steps, element_shape=first.shape))
    written = tf.while_loop(lambda s, *_: s < steps, step, start, parallel_iterations=1)[-1].stack()
    column = tf.clip_by_value(tf.range(width) - span.first[:, None], 0, steps - 1)
    return tf.where(where, tf.gather(tf.transpose(written), column, batch_dims=1), tokens)
