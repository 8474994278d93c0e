"""What a fill earns. Shapes: B texts, K fills of each, T positions, N chosen positions, V tokens."""

import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from maskgan_tf import user_code
from maskgan_tf.config import GanConfig
from maskgan_tf.data.batching import Batch
from maskgan_tf.decoding import rollout
from maskgan_tf.decoding.rollout import Rollout
from maskgan_tf.errors import UserError
from maskgan_tf.models.compute import dimensions
from maskgan_tf.models.family import Family
from maskgan_tf.models.interface import Context, Discriminator, DiscriminatorOutput
from maskgan_tf.models.noise import Noise
from maskgan_tf.models.positions import Positions
from maskgan_tf.objectives import losses


class Episode(NamedTuple):
    """Fills, and everything that a reward may consult about them."""

    family: Family
    settings: GanConfig
    end: int | None  # the token that ends a record, if texts are records
    batch: Batch
    context: Context
    fake: Rollout
    dis_output: DiscriminatorOutput
    noise: Noise


class Rewards(NamedTuple):
    sampled: tf.Tensor  # [B, K, T], of the tokens that were drawn
    each_word: tf.Tensor | None = None  # [N, V], a further reward, known for every word that could have been


class Reward(NamedTuple):
    of: Callable[[Episode], Rewards]
    is_return: bool = False  # It already speaks for the rest of the text, so later rewards are not added.


def token_rewards(discriminator: Discriminator, logits: tf.Tensor) -> tf.Tensor:
    """[..., T]: the paper's log D of each token.

    A whole text earns its log D, counted from chance, and its tokens divide that in proportion to their logits.
    """
    if not discriminator.judges_whole_texts:
        return losses.log_realness(logits)
    total = tf.reduce_sum(logits, axis=-1, keepdims=True)
    is_even = tf.abs(total) < 1e-3
    slope = (tf.math.log_sigmoid(total) - math.log(0.5)) / tf.where(is_even, 1.0, total)
    return logits * tf.where(is_even, 0.5, slope)


def sampled(episode: Episode) -> Rewards:
    """The reward of each token that was drawn."""
    return Rewards(token_rewards(episode.family.discriminator, episode.dis_output.logits))


def full_vocabulary(episode: Episode) -> Rewards:
    """log D of every word, so that its expectation can stand in for the sample."""
    logits = episode.family.discriminator.score_words(episode.dis_output.before)
    if logits is None:
        raise UserError("--reward=full_vocabulary needs a discriminator that scores every word, and this one does not.")
    each_word = losses.log_realness(tf.stop_gradient(logits))  # They come from the generator's own embedding.
    chosen = Positions(episode.fake.chosen, episode.family.compute)
    of_drawn = chosen.put(tf.gather(each_word, chosen.take(episode.fake.tokens), batch_dims=1))
    # Whatever else the discriminator adds, having read the token, stays sampled.
    return Rewards(sampled(episode).sampled - of_drawn, each_word)


def monte_carlo(episode: Episode) -> Rewards:
    """SeqGAN's: at each t, the mean reward of M whole texts that keep the fill up to t."""
    family = episode.family
    batch = episode.batch
    texts, copies, width = dimensions(episode.fake.tokens)
    rollouts = episode.settings.monte_carlo_rollouts
    tokens = tf.repeat(episode.fake.tokens, rollouts, axis=1)  # [B, K * M, T]

    def roll_out(t: tf.Tensor, rewards: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        later = rollout.fillable(batch) & (tf.range(width) > t)
        whole = rollout.redraw(family.generator, episode.context, batch, tokens, later, episode.noise.fork(t))
        chosen = rollout.written(batch, whole, episode.end)
        logits = family.discriminator(batch, whole, chosen).logits
        each = tf.where(chosen, token_rewards(family.discriminator, logits), 0.0)
        per_text = tf.math.divide_no_nan(tf.reduce_sum(each, 2), tf.reduce_sum(tf.cast(chosen, tf.float32), 2))
        mean = tf.reduce_mean(tf.reshape(per_text, [texts, copies, rollouts]), axis=2, keepdims=True)
        return t + 1, tf.ensure_shape(rewards + mean * tf.one_hot(t, width), rewards.shape)

    start = (0, tf.zeros_like(episode.fake.tokens, tf.float32))
    return Rewards(tf.while_loop(lambda t, _: t < width, roll_out, start, parallel_iterations=1)[1])


def shuffled(rewards: Rewards, episode: Episode) -> Rewards:
    """The control: a blank gets its rewards from half a batch away, and a word that of a random word."""
    chosen = Positions(episode.fake.chosen, episode.family.compute)
    half = tf.size(chosen.flat) // 2
    each_word = rewards.each_word
    if each_word is not None:
        shift = tf.cast(episode.noise.uniform(1)[0] * each_word.shape[1], tf.int32)
        each_word = tf.roll(each_word, [half, shift], [0, 1])
    return Rewards(chosen.put(tf.roll(chosen.take(rewards.sampled), half, 0)), each_word)


REWARDS = {
    "sampled": Reward(sampled),
    "full_vocabulary": Reward(full_vocabulary),
    "monte_carlo": Reward(monte_carlo, is_return=True),
}


def reward_named(name: str) -> Reward:
    """One of `REWARDS`, or the user's function from an `Episode` to the rewards [B, K, T]."""
    if name in REWARDS:
        return REWARDS[name]
    function = user_code.provided(name, "reward")

    def of(episode: Episode) -> Rewards:
        with user_code.blamed(name):
            earned = function(episode)
        earned = earned if isinstance(earned, Rewards) else Rewards(earned)
        if not (tf.is_tensor(earned.sampled) and earned.sampled.shape.rank == 3):
            raise UserError(f"{name} must return a tensor with a reward for each token, as episode.dis_output.logits.")
        return earned._replace(sampled=tf.cast(earned.sampled, tf.float32))

    return Reward(of)
