"""The pretrained family: what its networks share, how they start, and the recipe that suits a corpus."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from maskgan_tf.data.corpus import Corpus
from maskgan_tf.models.blocks import Block
from maskgan_tf.models.family import Family, WarmStart
from maskgan_tf.models.interface import Critic, Discriminator
from maskgan_tf.models.layers import Weights
from maskgan_tf.models.masked_lm import counting
from maskgan_tf.models.masked_lm.networks import MaskedLmDiscriminator, MaskedLmGenerator
from maskgan_tf.models.masked_lm.transformer import PieceEmbedding, Transformer
from maskgan_tf.models.settings import MAX_NEIGHBOUR_COUNTS, TRAINED_LAYERS, FamilySettings, MaskedLmSettings

_BATCH_TOKENS = 220
_PASSES = 5.5  # A small corpus is learnt by heart after more.
_STEPS = (150, 1_000)


class MaskedLmFamily(Family):
    """The embedding and the lower layers are frozen and shared. Each network has its own upper layers."""

    settings_class = MaskedLmSettings
    settings: MaskedLmSettings
    generator: MaskedLmGenerator

    @classmethod
    def defaults(cls, corpus: Corpus, values: Mapping[str, Any]) -> dict[str, object]:
        train = corpus.splits["train"]
        length = max(values["sequence_length"], 32)
        text_length = min(train.num_tokens / len(train), length)
        batch_size = values["batch_size"] or 2 * round(float(np.clip(_BATCH_TOKENS / text_length, 8, 32)) / 2)
        return {
            "trained_layers": TRAINED_LAYERS,
            "neighbour_counts": int(np.clip(len(counting.count(corpus).keys), 1, MAX_NEIGHBOUR_COUNTS)),
            "sequence_length": length,
            "batch_size": batch_size,
            "mask_strategy": "sparse",
            "is_present_rate": 0.7,
            "learning_rate": 4.5e-5,
            "mle_steps": int(np.clip(_PASSES * train.num_tokens / (batch_size * text_length), *_STEPS)),
            "dis_steps": 20,
            "gan_steps": 10,
            "dis_learning_rate": 1e-4,
            "gan_learning_rate": 2e-6,
            "validate_every": 120,
            "validation_tokens": 1_200,
            "patience": 3,
        }

    @classmethod
    def product_width(cls, settings: FamilySettings) -> int:
        assert isinstance(settings, MaskedLmSettings)
        return settings.sizes.width

    def make_generator(self) -> MaskedLmGenerator:
        sizes = self.settings.sizes
        blocks = [Block(self.compute, sizes) for _ in range(sizes.layers)]
        for block in blocks[: -(self.settings.trained_layers or TRAINED_LAYERS)]:
            block.trainable = False
        transformer = Transformer(sizes, self.vocabulary, PieceEmbedding(self.compute, sizes, self.vocabulary), blocks)
        return MaskedLmGenerator(transformer, self.settings.neighbour_counts or 0)

    def make_discriminator_and_critic(self) -> tuple[Discriminator, Critic]:
        sizes = self.settings.sizes
        blocks = [
            Block(self.compute, sizes) if block.trainable else block for block in self.generator.transformer.blocks
        ]
        transformer = Transformer(sizes, self.vocabulary, self.generator.embedding, blocks)
        return MaskedLmDiscriminator(transformer), Critic(self.compute, sizes.width)

    def initialize(self, seed: int, corpus: Corpus | None = None) -> None:
        super().initialize(seed)
        if corpus is not None and self.generator.neighbours is not None:
            self.generator.neighbours.learn(counting.count(corpus))

    def warm_start(self, weights: Weights, causal_only: bool = False) -> WarmStart:
        """The counts stay those of the corpus at hand. A new discriminator starts as a copy of the generator."""
        neighbours = self.generator.neighbours
        counts = self.names_of(neighbours.non_trainable_weights if neighbours else [])
        taken = self.load_matching({name: weights[name] for name in weights if name not in counts})
        if not self.adversarial:
            return WarmStart(taken, [])
        sources = self.names_of(self.generator.transformer.weights)
        targets = self.names_of(self.discriminator.transformer.weights)
        pairs = zip(sources, targets, strict=True)
        num_samples = {target: weights[source] for source, target in pairs if source in taken and target not in taken}
        return WarmStart(taken, self.load_matching(num_samples))
