"""Drawing the generator's own fills for a batch, as training does."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models import softmax
from maskgan_tf.models.compute import Size, dimension, dimensions
from maskgan_tf.models.interface import Context, Generator, State
from maskgan_tf.models.noise import Noise
from maskgan_tf.models.positions import Positions, after_last, for_each_fill

GREEDY = 1e-6  # As a temperature.

# Takes the tokens of the steps so far, [B, K, steps], and says whether to draw no more. For eager calls only.
Stop = Callable[[tf.Tensor], bool]


class Rollout(NamedTuple):
    tokens: tf.Tensor  # int32 [B, K, T], sampled where chosen, the target where given
    chosen: tf.Tensor  # bool [B, K, T], True where the generator chose the token


def fillable(batch: Batch) -> tf.Tensor:
    """bool [B, T]: the blanks and, after a hidden end of a record, the padding that a longer fill may use."""
    return batch.missing | (~batch.given & tf.sequence_mask(batch.encoder_length, dimension(batch.given, 1)))


def sample(
    generator: Generator,
    context: Context,
    batch: Batch,
    noise: Noise,
    end: int | None,
    temperature: tf.Tensor | float | None = None,
    num_samples: Size = 1,
    stop: Stop | None = None,
) -> Rollout:
    """Fills every blank, `num_samples` times. With `end`, a record stops at that token unless given text follows."""
    unfilled = for_each_fill(batch.targets, num_samples)
    tokens = redraw(generator, context, batch, unfilled, fillable(batch), noise, temperature, end, stop)
    return Rollout(tokens, written(batch, tokens, end))


def written(batch: Batch, tokens: tf.Tensor, end: int | None) -> tf.Tensor:
    """bool [B, K, T]: the fillable positions of `tokens`, up to the end marker of a record that ends in a fill."""
    blanks = for_each_fill(fillable(batch), dimension(tokens, 1))
    if end is None:
        return blanks
    ends_before = tf.cumsum(
        tf.cast(after_last(batch.given)[:, None] & (tokens == end), tf.int32), axis=2, exclusive=True
    )
    return blanks & (ends_before == 0)


def redraw(
    generator: Generator,
    context: Context,
    batch: Batch,
    tokens: tf.Tensor,
    where: tf.Tensor,
    noise: Noise,
    temperature: tf.Tensor | float | None = None,
    end: int | None = None,
    stop: Stop | None = None,
) -> tf.Tensor:
    """The fills `tokens` [B, K, T] with the blanks at `where` [B, T] drawn afresh, left to right.

    Once a fill has ended its record with `end`, nothing more is drawn for it, and it is padded with that token.
    With `stop`, the loop ends early when that says so or all fills have ended. The blanks left keep their `tokens`.
    """
    texts, num_samples, width = dimensions(tokens)
    decoder = generator.decoder(context, batch, fillable(batch), num_samples)
    path = decoder.path
    # Step-major, so that each turn of the loop takes one slice.
    old_tokens = tf.transpose(path.cut(tokens, axis=2), [2, 0, 1])  # [S, B, K]
    is_drawn = tf.transpose(path.cut(where) & path.inside)  # [S, B]
    uniforms = tf.transpose(path.cut(noise.uniform(texts, width, num_samples, 2)), [1, 0, 2, 3])  # [S, B, K, 2]
    may_end = tf.transpose(path.cut(after_last(batch.given)))  # [S, B]

    def draw(step: tf.Tensor, state: State, has_ended: tf.Tensor, output: tf.TensorArray) -> tuple:
        live = Positions(tf.gather(is_drawn, step)[:, None] & ~has_ended, generator.compute)
        logits = decoder.logits(state, step, live)
        if temperature is not None:
            logits /= temperature
        drawn = softmax.draw(logits, live.take(tf.gather(uniforms, step)))
        token = tf.where(live.mask, live.put(drawn), tf.gather(old_tokens, step))
        if end is not None:
            token = tf.where(has_ended, end, token)
            has_ended = tf.ensure_shape(has_ended | (tf.gather(may_end, step)[:, None] & (token == end)), fills_shape)
        return step + 1, decoder.advance(state, step, token), has_ended, output.write(step, token)

    def goes_on(step: tf.Tensor, _state: State, has_ended: tf.Tensor, output: tf.TensorArray) -> tf.Tensor:
        if stop is not None and step > 0:
            so_far = tf.transpose(output.stack()[:step], [1, 2, 0])
            if tf.reduce_all(has_ended) or stop(so_far):
                return tf.constant(False)
        return step < path.steps

    state = decoder.start()
    fills_shape = tokens.shape[:2]
    start = (
        0,
        state,
        tf.zeros_like(tokens[:, :, 0], tf.bool),
        tf.TensorArray(tf.int32, path.steps, element_shape=fills_shape),
    )
    shapes = (tf.TensorShape([]), state_shapes(state, generator), fills_shape, None)
    steps, *_, output = tf.while_loop(goes_on, draw, start, shapes, parallel_iterations=1)
    new_tokens = output.stack()  # [S, B, K]
    if stop is not None:
        new_tokens = tf.concat([new_tokens[:steps], old_tokens[steps:]], axis=0)
    return tf.where(where[:, None], path.spread(tf.transpose(new_tokens, [1, 2, 0])), tokens)


def state_shapes(state: State, generator: Generator) -> State:
    """What stays true of a state's shapes from step to step. XLA needs all of it to."""
    if not generator.compute.packed:
        return tf.nest.map_structure(lambda x: x.shape, state)
    return tf.nest.map_structure(lambda x: tf.TensorShape([None] + [size or None for size in x.shape[1:]]), state)
