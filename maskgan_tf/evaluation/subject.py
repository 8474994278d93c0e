"""A trained model under evaluation: it scores, fills and samples in token ids."""

import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from maskgan_tf.config import STAGES, settled
from maskgan_tf.data.batching import BATCH_SPEC, Batch, Windows
from maskgan_tf.data.corpus import Split
from maskgan_tf.evaluation.likelihood import Likelihood, Scorer
from maskgan_tf.inference.filler import Filler
from maskgan_tf.networks import sampling
from maskgan_tf.networks.ops import Noise
from maskgan_tf.run import Run

Ids = list[int]
GREEDY = 1e-6  # As a temperature.
_TOKENS_A_BATCH = 5_000


class Subject:
    """Unlike `Infiller`, it bans no token and uses no search: it shows the model's own distribution."""

    def __init__(self, run: Run, stage: str | None = None, length: int | None = None, guidance: float = 0.0) -> None:
        self.run, self.snapshot, self.vocabulary = run, run.model(stage), run.vocabulary()
        self.stage: str = self.snapshot.facts["stage"]
        self.kind = f"guided {self.stage}" if guidance else self.stage
        self.name = f"{run.path.resolve().name}:{self.kind}"
        self.length = length or settled(self.snapshot.config.training.sequence_length)
        self._filler = Filler(self.snapshot, self.vocabulary, guidance=guidance)
        self._generator = self._filler.generator
        self.scorer = Scorer(
            self._generator, self.vocabulary, self.length, self.snapshot.config.training.carry_state, self._filler.blind
        )
        self._fill = tf.function(
            self._draw, input_signature=[BATCH_SPEC, tf.TensorSpec([]), tf.TensorSpec([2], tf.int64)], autograph=False
        )

    @classmethod
    def named(cls, name: str, length: int | None = None) -> "Subject":
        """From `RUN` or `RUN:STAGE`."""
        folder, _, stage = name.rpartition(":")
        return cls(Run(folder), stage, length) if folder and stage in STAGES else cls(Run(name), None, length)

    def _draw(self, batch: Batch, temperature: tf.Tensor, seed: tf.Tensor) -> sampling.Rollout:
        end = self.vocabulary.end if self.vocabulary.layout == "records" else None
        context = self._generator.encode(batch.blind() if self._filler.blind else batch)
        return sampling.sample(self._generator, context, batch, Noise(seed), end, temperature)

    def fill(self, batch: Batch, temperature: float, seed: Sequence[int] = (0, 0)) -> list[Ids]:
        tokens, chosen = (part.numpy() for part in self._fill(batch, temperature, np.array(seed, np.int64)))
        return [row[kept].tolist() for row, kept in zip(tokens, chosen | batch.given, strict=True)]

    def sample(self, count: int, temperature: float, seed: int) -> list[Ids]:
        """Texts of `length` tokens from the start of a record or line. A record stops at its end marker."""
        size, samples = max(_TOKENS_A_BATCH // self.length, 1), []
        for first in range(0, count, size):
            rows, end = min(size, count - first), self.vocabulary.end
            empty = Windows(
                np.full((rows, self.length + 1), end, np.int32),
                np.full(rows, self.length),
                np.full(rows, end, np.int32),
            )
            samples += self.fill(empty.hiding(np.ones((rows, self.length), bool)), temperature, (seed, first))
        return samples

    def openings(self, split: Split, count: int) -> list[Ids]:
        """Real text to set beside `sample`'s: the starts of up to `count` records or lines."""
        if self.vocabulary.layout == "stream":
            ids = next(split.records())
            starts = np.append(0, np.flatnonzero(ids[: -self.length] == self.vocabulary.end) + 1)
            return [
                ids[start : start + self.length].tolist()
                for start in np.random.default_rng(0).permutation(starts)[:count]
            ]
        return [
            record[: self.length].tolist()
            for record in split.select(np.random.default_rng(0).permutation(len(split))[:count]).records()
        ]

    def score_texts(self, texts: Sequence[Ids], source: "Subject") -> Likelihood:
        """As a language model that reads each text from its start. The ids are those of `source`."""
        ids = self.vocabulary.word_ids()
        ours = np.array([ids.get(token, self.vocabulary.unknown) for token in source.vocabulary.tokens])
        return self._isolated.score(
            Split.of([ours[text] for text in texts], np.full(len(texts), self.vocabulary.end)), "all", 0
        )

    @functools.cached_property
    def _isolated(self) -> Scorer:
        return Scorer(self._generator, self.vocabulary, self.length, False, self._filler.blind)

    def words(self, text: Ids) -> list[str]:
        """Each token as written, with any space before it. A line's end shows as a slash."""
        if self.vocabulary.layout == "records" and text[-1:] == [self.vocabulary.end]:
            text = text[:-1]
        codec, ids = self._filler.codec, tf.constant(text, tf.int32)
        spaces = tf.where(tf.range(len(text)) > 0, codec.space_between(tf.roll(ids, 1, 0), ids), "")
        return [
            word.decode()
            for word in (spaces + tf.where(ids == self.vocabulary.end, "/", codec.spelt(ids, False))).numpy()
        ]

    def realness(self, texts: Sequence[Ids]) -> np.ndarray:
        """[texts, length]: the discriminator's probability of each token, with the whole text hidden."""
        tokens = np.array([text + [self.vocabulary.end] * (self.length - len(text)) for text in texts], np.int32)
        ends = np.full(len(texts), self.vocabulary.end, np.int32)
        windows = Windows(np.column_stack([ends, tokens]), np.array([len(text) for text in texts]), ends)
        batch = Batch(*map(tf.constant, windows.masked("all", 0, np.random.default_rng(0))))
        judge = Filler(self.snapshot, self.vocabulary, adversarial=True).model.discriminator
        return tf.sigmoid(judge.judge(batch, batch.targets, batch.missing).logits).numpy()
