"""A Transformer of stock Keras layers. It shows that a family needs no edit to the package."""

from dataclasses import dataclass

import keras
import tensorflow as tf

from maskgan_tf.models.compute import dimensions
from maskgan_tf.models.families import FAMILIES
from maskgan_tf.models.family import Family
from maskgan_tf.models.interface import Critic, Discriminator, DiscriminatorOutput, Generator
from maskgan_tf.models.noise import NO_DROPOUT
from maskgan_tf.models.positions import Positions
from maskgan_tf.models.settings import FamilySettings
from maskgan_tf.settings import setting


@dataclass(frozen=True, kw_only=True)
class TinySettings(FamilySettings):
    tiny_width: int = setting(8, "Width of the tiny Transformer.", low=2, shapes="generator")


class Reader(keras.layers.Layer):
    """Each position attends to the given text, and to the tokens before it."""

    def __init__(self, embedding):
        super().__init__()
        width = embedding.output_dim
        self.embedding = embedding
        self.positions = keras.layers.Embedding(256, width)
        self.attention = keras.layers.MultiHeadAttention(2, width)
        self.feed_forward = keras.Sequential([keras.layers.Dense(2 * width, "relu"), keras.layers.Dense(width)])
        self.norm = keras.layers.LayerNormalization()

    def call(self, bos_id, given, tokens):
        texts, num_samples, length = dimensions(tokens)
        tokens = tf.reshape(tokens, [texts * num_samples, length])
        at = tf.range(length)
        previous = tf.concat([tf.repeat(bos_id, num_samples)[:, None], tokens[:, :-1]], 1)
        x = self.embedding(previous) + self.positions(at)
        sees = tf.repeat(given, num_samples, 0)[:, None] | (at[:, None] > at)
        memory = tf.concat([x[:, :1], self.embedding(tokens) + self.positions(at)], 1)
        x += self.attention(x, memory, attention_mask=tf.pad(sees, [[0, 0], [0, 0], [1, 0]], constant_values=True))
        return tf.reshape(self.norm(x + self.feed_forward(x)), [texts, num_samples, length, x.shape[2]])


class TinyGenerator(Generator):
    def __init__(self, compute, vocab_size, width):
        super().__init__(compute, vocab_size)
        self.embedding = keras.layers.Embedding(vocab_size, width)
        self.reader = Reader(self.embedding)
        self.head = keras.layers.Dense(vocab_size)

    def encode(self, batch, dropout=NO_DROPOUT):
        return batch.inputs[:, 0], batch.given

    def call(self, context, tokens, where):
        return self.head(Positions(where, self.compute).take(self.reader(*context, tokens)))


class TinyDiscriminator(Discriminator):
    def __init__(self, compute, embedding):
        super().__init__(compute)
        self.reader = Reader(embedding)
        self.head = keras.layers.Dense(embedding.output_dim)

    def call(self, batch, tokens, where, dropout=NO_DROPOUT):
        judged = Positions(where, self.compute)
        before = judged.take(self.reader(batch.inputs[:, 0], batch.given, tokens))
        logits = tf.reduce_sum(self.head(before) * self.reader.embedding(judged.take(tokens)), axis=1)
        return DiscriminatorOutput(tokens, where, judged.put(logits), before)


class TinyFamily(Family):
    settings_class = TinySettings

    def make_generator(self):
        return TinyGenerator(self.compute, len(self.vocabulary), self.settings.tiny_width)

    def make_discriminator_and_critic(self):
        discriminator = TinyDiscriminator(self.compute, self.generator.embedding)
        return discriminator, Critic(self.compute, self.settings.tiny_width)


FAMILIES[TinySettings] = "tests.tiny_family:TinyFamily"
