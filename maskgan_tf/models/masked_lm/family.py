"""The pretrained family: what its networks share, how they start, and the recipe that suits a corpus."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from maskgan_tf.data.corpus import Corpus
from maskgan_tf.models import fine_tuning
from maskgan_tf.models.blocks import Block
from maskgan_tf.models.family import Family, WarmStart
from maskgan_tf.models.interface import Critic, Discriminator
from maskgan_tf.models.layers import Variables, Weights
from maskgan_tf.models.masked_lm import counting
from maskgan_tf.models.masked_lm.networks import MaskedLmDiscriminator, MaskedLmGenerator
from maskgan_tf.models.masked_lm.transformer import Transformer, WordEmbedding
from maskgan_tf.models.settings import (
    ADAPTER_RANK,
    MAX_NEIGHBOUR_COUNTS,
    TRAINED_LAYERS,
    FamilySettings,
    MaskedLmSettings,
)

_TOP_LAYERS = fine_tuning.Schedule(batch_tokens=220, fewest_texts=8, passes=5.5, learning_rate=4.5e-5)
# The gradient then runs through every layer, so a token takes more memory and teaches more.
_WITH_ADAPTERS = fine_tuning.Schedule(batch_tokens=160, fewest_texts=2, passes=3, learning_rate=7e-5)


class MaskedLmFamily(Family):
    """The embedding and the lower layers are shared, and frozen but for adapters. Each network has its upper layers."""

    settings_class = MaskedLmSettings
    settings: MaskedLmSettings
    generator: MaskedLmGenerator

    @classmethod
    def defaults(cls, corpus: Corpus, values: Mapping[str, Any]) -> dict[str, object]:
        is_deep = MaskedLmSettings(pretrained_sizes=values["pretrained_sizes"]).sizes.is_deep
        rank = values["adapter_rank"]
        if rank is None and values["trained_layers"] is None and is_deep:
            rank = ADAPTER_RANK
        schedule = _WITH_ADAPTERS if rank else _TOP_LAYERS
        length = max(values["sequence_length"], 32)
        return fine_tuning.defaults(schedule, corpus, length, values["batch_size"]) | {
            "adapter_rank": rank,
            "trained_layers": TRAINED_LAYERS,
            "neighbour_counts": int(np.clip(len(counting.count(corpus).keys), 1, MAX_NEIGHBOUR_COUNTS)),
            "mask_strategy": "sparse",
            "is_present_rate": 0.7,
            "validate_every": 120,
            "validation_tokens": 1_200,
        }

    @classmethod
    def product_width(cls, settings: FamilySettings) -> int:
        assert isinstance(settings, MaskedLmSettings)
        return settings.sizes.width

    @property
    def _shared_layers(self) -> int:
        return max(self.settings.sizes.layers - (self.settings.trained_layers or TRAINED_LAYERS), 0)

    def _block(self, layer: int) -> Block:
        sizes = self.settings.sizes
        is_shared = layer < self._shared_layers
        rank = (self.settings.adapter_rank or 0) if is_shared else 0
        block = Block(self.compute, sizes, has_attention_norm=layer > 0 or not sizes.norm_first, adapter_rank=rank)
        if is_shared:
            block.train_only_adapters()
        return block

    def make_generator(self) -> MaskedLmGenerator:
        sizes = self.settings.sizes
        blocks = [self._block(layer) for layer in range(sizes.layers)]
        embedding = WordEmbedding(self.compute, sizes, self.vocabulary)
        transformer = Transformer(sizes, self.vocabulary, embedding, blocks, self._shared_layers)
        return MaskedLmGenerator(transformer, self.settings.neighbour_counts or 0)

    def make_discriminator_and_critic(self) -> tuple[Discriminator, Critic]:
        sizes = self.settings.sizes
        shared = self._shared_layers
        blocks = [*self._shared_blocks(), *map(self._block, range(shared, sizes.layers))]
        transformer = Transformer(sizes, self.vocabulary, self.generator.embedding, blocks, shared)
        return MaskedLmDiscriminator(transformer), Critic(self.compute, sizes.width)

    def trained_by(self, optimizer: str, with_embedding: bool = False) -> Variables:
        """Adapters learn only until there is a discriminator, which reads through the same lower layers."""
        trained = super().trained_by(optimizer, with_embedding)
        if not self.adversarial:
            return trained
        shared = {id(weight) for block in self._shared_blocks() for weight in block.weights}
        return {name: weight for name, weight in trained.items() if id(weight) not in shared}

    def _shared_blocks(self) -> list[Block]:
        return list(self.generator.transformer.blocks[: self._shared_layers])

    def initialize(self, seed: int, corpus: Corpus | None = None) -> None:
        super().initialize(seed)
        if corpus is not None and self.generator.neighbours is not None:
            self.generator.neighbours.learn(counting.count(corpus))

    def warm_start(self, weights: Weights, causal_only: bool = False) -> WarmStart:
        """The counts stay those of the corpus at hand. A new discriminator starts as a copy of the generator."""
        neighbours = self.generator.neighbours
        counts = self.names_of(neighbours.non_trainable_weights if neighbours else [])
        taken = self.load_matching({name: weights[name] for name in weights if name not in counts})
        if not self.has_own_discriminator:
            return WarmStart(taken, [])
        return WarmStart(
            taken, self.copy_missing(weights, taken, self.generator.transformer, self.discriminator.transformer)
        )
