"""The one implementation of filling, as graph code. The command line, `Infiller` and exports call it."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.config import settled
from maskgan_tf.data.batching import Batch
from maskgan_tf.data.vocabulary import Vocabulary
from maskgan_tf.errors import UserError
from maskgan_tf.inference import blanks
from maskgan_tf.inference.beam import Sampler
from maskgan_tf.inference.blanks import ABSENT, Slots
from maskgan_tf.inference.codec import Codec
from maskgan_tf.inference.decoding import MAX_GUIDANCE
from maskgan_tf.inference.search import Request, Search
from maskgan_tf.networks.guided import Guided
from maskgan_tf.networks.maskgan import MaskGAN
from maskgan_tf.networks.ops import Engine
from maskgan_tf.run import Snapshot


class Filled(NamedTuple):
    """K fills for each of B texts."""

    texts: tf.Tensor  # string [B, K]
    blanks: tf.Tensor  # string [B, K, most markers]
    scores: tf.Tensor  # float [B, K], minus infinity where there is no such fill
    markers: tf.Tensor  # int [B]
    tokens: tf.Tensor  # int32 [B, K, L]
    is_blank: tf.Tensor  # bool [B, L]
    unknown: tf.Tensor  # string [B, L]
    problem: tf.Tensor  # string [B]


def load_model(snapshot: Snapshot, vocabulary: Vocabulary, adversarial: bool = False) -> MaskGAN:
    if adversarial and not snapshot.has_discriminator:
        raise UserError(
            f"The {snapshot.facts['stage']} model has no discriminator. Only the dis and gan stages have one."
        )
    model = MaskGAN(snapshot.config, vocabulary, adversarial, Engine(trains=False))
    loaded = model.take_over(snapshot.arrays)
    if lacking := [name for name in model.named() if name not in loaded and not name.startswith("critic.")]:
        raise UserError(
            f"The run's weights do not fit its settings and vocabulary ({lacking[0]}). Restore it from a copy."
        )
    return model


class Filler:
    def __init__(
        self, snapshot: Snapshot, vocabulary: Vocabulary, adversarial: bool = False, guidance: float = 0.0
    ) -> None:
        if not 0 <= guidance <= MAX_GUIDANCE:
            raise UserError(f"--guidance must be from 0 to {MAX_GUIDANCE}.")
        self.model = load_model(snapshot, vocabulary, adversarial or guidance > 0)
        self.generator = Guided(self.model, guidance) if guidance else self.model.generator
        self.vocabulary, self.codec = vocabulary, Codec(vocabulary)
        self.length, self.blind = (settled(snapshot.config.training.sequence_length), bool(snapshot.facts.get("blind")))
        columns = tf.transpose(self.generator.embedding.table)
        self._search = Search(self.generator, columns, self.codec.continues, self.length, self.blind)
        self.ordinary = np.ones(len(vocabulary), bool)
        self.ordinary[vocabulary.special_ids()] = False

    def _framed(self, slots: Slots, labels: tf.Tensor, closed: bool) -> tuple[Slots, tf.Tensor, tf.Tensor]:
        """The slots as the model reads them, the token before them, and where that token was taken from."""
        vocabulary, tokens = self.vocabulary, slots.tokens
        at, lengths = (tf.range(tf.shape(tokens)[1]), tf.reduce_sum(tf.cast(tokens != ABSENT, tf.int32), axis=1))
        if vocabulary.whole_records:
            tokens = tf.where((at == lengths[:, None]) & (tokens == ABSENT) & closed, vocabulary.end, tokens)
        taken = (
            (at == 0)
            & vocabulary.first_word_given
            & ~slots.is_blank
            & (tokens >= 0)
            & (labels == vocabulary.end)[:, None]
        )
        openers = tf.where(taken[:, 0], tokens[:, 0], labels)
        return slots._replace(tokens=tf.where(taken, ABSENT, tokens)), openers, taken

    def search(
        self,
        slots: Slots,
        labels: tf.Tensor,
        allowed: tf.Tensor,
        width: tf.Tensor,
        sampler: Sampler | None,
        whole_text: tf.Tensor | None = None,
        closed: bool = True,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Tokens [B, width, L] and scores [B, width].

        Args:
            whole_text: bool [B], the texts to rank by their own likelihood; it must cover every ranged blank.
            closed: whether a text ends where it stops, if the model's records do.
        """
        framed, openers, _ = self._framed(slots, labels, closed)
        if self.blind and sampler is None:  # With no encoder, only this lets the words after a blank count.
            whole_text = tf.ones_like(labels, tf.bool)
        tokens, scores = self._search.run(Request(framed, openers, labels, whole_text, allowed, width, sampler))
        return tf.where(slots.is_blank[:, None], tokens, slots.tokens[:, None]), scores

    def fill(
        self,
        texts: tf.Tensor,
        marker: str | tf.Tensor,
        labels: tf.Tensor,
        allowed: tf.Tensor,
        width: tf.Tensor,
        sampler: Sampler | None,
        ranges: bool = True,
    ) -> Filled:
        """Without `ranges` the graph is a third smaller, and no blank may have an open length."""
        parsed = blanks.parse(self.codec, texts, marker)
        ranged = tf.reduce_any(parsed.slots.extra > 0, axis=1) if ranges else None
        tokens, scores = self.search(parsed.slots, labels, allowed, width, sampler, ranged)
        filled, strings = blanks.splice(self.codec, parsed, tokens)
        return Filled(
            filled,
            strings,
            scores,
            parsed.pieces.row_lengths() // 2,
            tokens,
            parsed.slots.is_blank,
            parsed.unknown,
            parsed.problem,
        )

    def write(
        self, prompts: tf.Tensor, length: tf.Tensor, labels: tf.Tensor, allowed: tf.Tensor, sampler: Sampler
    ) -> tuple[tf.Tensor, ...]:
        """Each prompt with up to `length` sampled tokens after it; and any problem with the prompt."""
        end, marker = self.vocabulary.end, "\ue000"
        parsed = blanks.parse(self.codec, tf.strings.regex_replace(prompts, marker, " ") + marker, marker)
        # The marker is the last slot of a row: repeat it.
        last = tf.reduce_sum(tf.cast(parsed.slots.tokens != ABSENT, tf.int32), axis=1, keepdims=True) - 1
        at = tf.range(tf.shape(parsed.piece)[1] + length)
        source = tf.where(at < last + length, tf.maximum(tf.minimum(at, last), 0), tf.shape(parsed.piece)[1] - 1)
        slots, piece = tf.nest.map_structure(lambda x: tf.gather(x, source, batch_dims=1), (parsed.slots, parsed.piece))
        may_end = (tf.range(len(self.vocabulary)) == end) & (end in self.vocabulary.special_ids())
        tokens, _ = self.search(slots, labels, allowed | may_end, tf.constant(1), sampler, closed=False)
        ends = slots.is_blank[:, None] & tf.gather(may_end, tf.maximum(tokens, 0)) & (tokens >= 0)
        if self.vocabulary.layout == "records":
            tokens = tf.where(tf.cumsum(tf.cast(ends, tf.int32), axis=2) > 0, ABSENT, tokens)
        line_end = end if end in self.vocabulary.special_ids() else None
        texts, _ = blanks.splice(self.codec, parsed._replace(slots=slots, piece=piece), tokens, line_end)
        return tf.strings.regex_replace(texts[:, 0], r"^\n+|\n+$", ""), parsed.problem

    def realness(self, tokens: tf.Tensor, judged: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """[B, L]: the discriminator's logit of each `judged` token, in a window around it.

        Args:
            tokens: int32 [B, L], ids from the left and negative numbers after them.
            judged: int32 [B, L], 0 to skip; tokens with the same higher number are hidden together.
        """
        framed, openers, taken = self._framed(Slots.fixed(tokens, tf.zeros_like(tokens, tf.bool)), labels, True)
        tokens, skipped = framed.tokens, tf.cast(taken[:, 0], tf.int32)
        places = tf.cast(tf.where((judged > 0) & (tokens >= 0)), tf.int32)
        row, position = tf.unstack(places, 2, axis=1)
        first, stop = (
            tf.gather(skipped, row),
            tf.gather(tf.reduce_sum(tf.cast(tokens >= 0, tf.int32), axis=1) + skipped, row),
        )
        begin = tf.maximum(tf.minimum(position - self.length // 2, stop - self.length), first)
        at = begin[:, None] + tf.range(self.length)
        flat = row[:, None] * tf.shape(tokens)[1] + tf.minimum(at, stop[:, None] - 1)
        targets, groups, exists = (
            tf.gather(tf.reshape(tokens, [-1]), flat),
            tf.gather(tf.reshape(judged, [-1]), flat),
            at < stop[:, None],
        )
        before = tf.where(
            begin > first, tf.gather(tf.reshape(tokens, [-1]), tf.maximum(flat[:, 0] - 1, 0)), tf.gather(openers, row)
        )
        missing = exists & (groups == tf.gather_nd(judged, places)[:, None])
        inputs = tf.concat([before[:, None], targets[:, :-1]], axis=1)
        batch = Batch(
            inputs, targets, missing, exists & ~missing, tf.minimum(stop - begin, self.length), tf.gather(labels, row)
        )

        def judge() -> tf.Tensor:
            logits = self.model.discriminator.judge(batch, targets, missing).logits
            return tf.scatter_nd(places, tf.gather(logits, position - begin, batch_dims=1), tf.shape(tokens))

        return tf.cond(tf.size(row) > 0, judge, lambda: tf.zeros_like(tokens, tf.float32))

    def looks_real(self, texts: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each text's words [B, L], padded with "", and D's probability for each when it alone is hidden."""
        row, ids, words = self.codec.encode(texts)
        count = tf.size(texts, tf.int64)
        tokens, words = (
            tf.RaggedTensor.from_value_rowids(values, tf.cast(row, tf.int64), count).to_tensor(padding)
            for values, padding in ((self.codec.known(ids), ABSENT), (words, ""))
        )
        tokens = tf.pad(tokens, [[0, 0], [0, 1]], constant_values=ABSENT)
        each = tf.where(tokens >= 0, tf.range(1, tf.shape(tokens)[1] + 1), 0)
        return words, tf.sigmoid(self.realness(tokens, each, labels))[:, :-1]
