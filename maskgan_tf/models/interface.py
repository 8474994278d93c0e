"""The three networks, as the rest of the package sees them.

Shapes: B texts, K fills of each, T positions, N chosen positions in reading order, V tokens, H features.
A `Context` or a `State` is a nest of tensors that only its own generator looks inside.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import keras
import tensorflow as tf

from maskgan_tf.data.batching import Batch
from maskgan_tf.models import softmax
from maskgan_tf.models.compute import Compute, Size, dimension
from maskgan_tf.models.layers import Score
from maskgan_tf.models.noise import NO_DROPOUT, Dropout
from maskgan_tf.models.positions import Path, Positions, for_each_fill

Context = Any  # What a generator made of B masked texts. All fills share it, so it is never copied or reordered.
State = Any  # Every tensor has a row for each of the B * K fills, and a search reorders those rows.

CHANCE_REWARD = math.log(0.5)  # What a discriminator gives when it cannot tell, and what a new critic expects.


def spec_of(state: State) -> State:
    """The signature of states like this one, with any number of rows."""
    return tf.nest.map_structure(lambda x: tf.TensorSpec([None, *x.shape[1:]], x.dtype), state)


class Network(keras.Model):
    """A Keras model that takes token ids and nests of tensors as they are, and that Keras can save and load.

    The networks of a family share layers, so only the family knows how to build one. A network's config is therefore
    its family's config and its own role there.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        keras.saving.register_keras_serializable("maskgan_tf")(cls)

    def __init__(self, compute: Compute) -> None:
        super().__init__(dtype="float32", autocast=False)
        self.compute = compute
        self.describe: Callable[[], dict[str, Any]] | None = None  # Its family sets this.

    def get_config(self) -> dict[str, Any]:
        if self.describe is None:
            raise NotImplementedError(f"Only a {type(self).__name__} that a family has built can be saved.")
        return self.describe()

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        family = keras.saving.get_registered_object(config["family"]).from_config(config)
        return getattr(family, config["role"])

    def get_build_config(self) -> None:
        """None, because `from_config` makes all the weights."""


class Decoder:
    """Writes K fills of B texts from left to right, one step of its `path` at a time."""

    path: Path

    def start(self) -> State:
        """The state that is ready to predict step 0."""
        raise NotImplementedError

    def logits(self, state: State, step: tf.Tensor, live: Positions) -> tf.Tensor:
        """[N, V] for the token at this step, in the `live` fills [B, K]."""
        raise NotImplementedError

    def advance(self, state: State, step: tf.Tensor, tokens: tf.Tensor) -> State:
        """Reads the tokens [B, K] that stand at this step. The result is ready to predict the next."""
        raise NotImplementedError


class Generator(Network):
    """Gives the distribution of each hidden token, from the given text and the fills to its left.

    A family writes `encode` and `call`. The other methods work as they are, and may be made faster.
    """

    causal_only = False  # True for a plain language model, which cannot read the text after a blank.

    def __init__(self, compute: Compute, vocab_size: int) -> None:
        """It can write the ids below `vocab_size`."""
        super().__init__(compute)
        self.vocab_size = vocab_size

    def encode(self, batch: Batch, dropout: Dropout = NO_DROPOUT) -> Context:
        """Reads the masked text, and never a hidden token."""
        raise NotImplementedError

    def call(self, context: Context, tokens: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
        """Logits [N, V] at `where` [B, K, T], teacher-forced: the texts, once filled, are `tokens` [B, K, T]."""
        raise NotImplementedError

    def decoder(self, context: Context, batch: Batch, blanks: tf.Tensor, num_samples: Size) -> Decoder:
        """A decoder for `num_samples` fills of each text, whose path covers the `blanks` [B, T]."""
        return Rereader(self, context, batch, blanks, num_samples)

    def first_carry(self, rows: int) -> State:
        """What `read_window` starts a stream with. It is empty if the model reads each window alone."""
        return ()

    def read_window(
        self, batch: Batch, dropout: Dropout = NO_DROPOUT, carry: State = (), shortlist: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, State]:
        """Logits at the blanks of the true text, and what to carry to the next window of a stream.

        Args:
            carry: from the window before; empty to read this one alone.
            shortlist: int32 [W], the only ids to score beside the true token. The logits are then [N, 1 + W], with
                the true token's first, and otherwise [N, V].
        """
        logits = self(self.encode(batch, dropout), batch.targets[:, None], batch.missing[:, None])
        return self._shortlisted(logits, batch, shortlist), carry

    def _shortlisted(self, logits: tf.Tensor, batch: Batch, shortlist: tf.Tensor | None) -> tf.Tensor:
        if shortlist is None:
            return logits
        return softmax.shortlisted(logits, Positions(batch.missing, self.compute).take(batch.targets), shortlist)

    def log_probs(self, context: Context, tokens: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
        """[B, K, T]: the log-probability of each of the `tokens` at `where`, and zero elsewhere."""
        chosen = Positions(where, self.compute)
        return chosen.put(softmax.log_prob_of(self(context, tokens, where), chosen.take(tokens)))

    def text_score(self, batch: Batch, tokens: tf.Tensor, counted: tf.Tensor) -> tf.Tensor:
        """[B, K]: a log-probability of the filled texts [B, K, T], on which fills of different lengths compete.

        Here it is that of the `counted` tokens [B, T], read from left to right with nothing given.
        """
        context = self.encode(batch._replace(given=tf.zeros_like(batch.given)))
        return tf.reduce_sum(self.log_probs(context, tokens, for_each_fill(counted, dimension(tokens, 1))), axis=2)

    def word_vectors(self) -> tf.Tensor | None:
        """[V, H], in which words of like meaning lie near each other; None if it has no such thing."""
        return None

    def piece_log_probs(self, batch: Batch) -> tf.Tensor | None:
        """[B, P]: the log-probability of each published piece at each text's first blank; None if it has no pieces."""
        return None

    def freeze(self) -> None:
        """Says that the weights are final, so whatever follows from them alone may be worked out once."""


class Rereader(Decoder):
    """A decoder for any generator. Its state is the text so far, which each step reads again."""

    def __init__(
        self, generator: Generator, context: Context, batch: Batch, blanks: tf.Tensor, num_samples: Size
    ) -> None:
        self.path = Path.only(blanks, generator.compute)
        self._generator = generator
        self._context = context
        self._unfilled = for_each_fill(batch.targets, num_samples)

    def _here(self, step: tf.Tensor) -> tf.Tensor:
        """bool [B, 1, T]: the position of this step."""
        at = tf.gather(self.path.at, step, axis=1)
        inside = tf.gather(self.path.inside, step, axis=1)
        return ((tf.range(dimension(self._unfilled, 2)) == at[:, None]) & inside[:, None])[:, None]

    def start(self) -> State:
        return tf.reshape(self._unfilled, [-1, dimension(self._unfilled, 2)])

    def logits(self, state: State, step: tf.Tensor, live: Positions) -> tf.Tensor:
        where = self._here(step) & live.mask[..., None]
        logits = self._generator(self._context, tf.reshape(state, tf.shape(self._unfilled)), where)
        if self._generator.compute.packed:
            return logits
        return live.take(tf.reduce_sum(Positions(where, self._generator.compute).put(logits), axis=2))

    def advance(self, state: State, step: tf.Tensor, tokens: tf.Tensor) -> State:
        texts = tf.reshape(state, tf.shape(self._unfilled))
        return tf.reshape(tf.where(self._here(step), tokens[..., None], texts), tf.shape(state))


class DiscriminatorOutput(NamedTuple):
    """A discriminator's pass over K fills of B texts."""

    tokens: tf.Tensor  # int32 [B, K, T]
    where: tf.Tensor  # bool [B, K, T], the N judged positions
    logits: tf.Tensor  # [B, K, T], that the token is real; zero where none was judged
    before: tf.Tensor  # [N, H], features that have seen neither the judged token nor a later fill


class Discriminator(Network):
    """Says of each filled token how likely it is to be the real one."""

    # If True, it judges each text as a whole. A token's logit is then its share of the text's, and they add up to that.
    judges_whole_texts = False

    def call(
        self, batch: Batch, tokens: tf.Tensor, where: tf.Tensor, dropout: Dropout = NO_DROPOUT
    ) -> DiscriminatorOutput:
        """Judges the fills `tokens` [B, K, T] of the masked `batch`, at `where` [B, K, T]."""
        raise NotImplementedError

    def score_words(self, before: tf.Tensor) -> tf.Tensor | None:
        """[N, V]: the logit that each word would get after `DiscriminatorOutput.before`; None if it cannot tell."""
        return None

    def guide(self) -> Generator | None:
        """`score_words` in the form of a generator, to steer decoding with; None if it has no such form."""
        return None


class Critic(Network):
    """Predicts the return of each blank before its token is drawn, as a baseline for REINFORCE."""

    def __init__(self, compute: Compute, size: int) -> None:
        """`size` is the width of `DiscriminatorOutput.before`."""
        super().__init__(compute)
        self.head = Score(compute, size)
        self.built = True

    def call(self, dis_output: DiscriminatorOutput, horizon: tf.Tensor, dropout: Dropout = NO_DROPOUT) -> tf.Tensor:
        """[B, K, T]: the mean reward of the blanks to come, times how many there are. Gradients stop at the head.

        Args:
            horizon: [B, 1, T], the discounted number of blanks from each position on.
        """
        scale = self.head.kernel.shape[0] ** -0.5
        mean_reward = self.head(tf.stop_gradient(dis_output.before)) * scale + CHANCE_REWARD
        return Positions(dis_output.where, self.compute).put(mean_reward) * horizon
