"""The family on a left-to-right model: what its networks share, how they start, and the recipe that suits a corpus."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from maskgan_tf.data.corpus import Corpus
from maskgan_tf.models import fine_tuning
from maskgan_tf.models.blocks import Block
from maskgan_tf.models.causal_lm.networks import CausalLmDiscriminator, CausalLmGenerator
from maskgan_tf.models.causal_lm.transformer import CausalTransformer, TiedEmbedding
from maskgan_tf.models.family import Family, WarmStart
from maskgan_tf.models.interface import Critic, Discriminator
from maskgan_tf.models.layers import Weights
from maskgan_tf.models.settings import CausalLmSettings, FamilySettings, Sizes

_TRAINED_WEIGHTS = 30e6  # By default, as many of the top layers learn as have about this many weights.
_WINDOWS = (32, 128)
_SCHEDULE = fine_tuning.Schedule(batch_tokens=300, fewest_texts=4, passes=2, learning_rate=3e-4)


def _trained_layers(sizes: Sizes) -> int:
    each = sizes.width * (2 * sizes.width + 2 * sizes.key_width + (2 + sizes.gated) * sizes.inner_width)
    return int(np.clip(_TRAINED_WEIGHTS // each, 1, min(sizes.layers, 64)))


class CausalLmFamily(Family):
    """The embedding and the lower layers are frozen and shared. Each network has its own upper layers."""

    settings_class = CausalLmSettings
    settings: CausalLmSettings
    generator: CausalLmGenerator

    @classmethod
    def defaults(cls, corpus: Corpus, values: Mapping[str, Any]) -> dict[str, object]:
        length = int(np.clip(np.percentile(corpus.splits["train"].lengths, 98), *_WINDOWS))
        shared = fine_tuning.defaults(_SCHEDULE, corpus, length, values["batch_size"])
        return shared | {
            "trained_layers": _trained_layers(CausalLmSettings(causal_sizes=values["causal_sizes"]).sizes),
            "mask_strategy": "all",
            "gan_batch_size": max(2 * (shared["batch_size"] // 4), 2),
            "validate_every": 80,
            "validation_tokens": 1_500,
        }

    @classmethod
    def product_width(cls, settings: FamilySettings) -> int:
        assert isinstance(settings, CausalLmSettings)
        return settings.sizes.width

    def make_generator(self) -> CausalLmGenerator:
        sizes = self.settings.sizes
        blocks = [Block(self.compute, sizes) for _ in range(sizes.layers)]
        for block in blocks[: -(self.settings.trained_layers or _trained_layers(sizes))]:
            block.trainable = False
        embedding = TiedEmbedding(self.compute, sizes, self.vocabulary.output_size)
        return CausalLmGenerator(CausalTransformer(sizes, self.vocabulary, embedding, blocks))

    def make_discriminator_and_critic(self) -> tuple[Discriminator, Critic]:
        sizes = self.settings.sizes
        ours = self.generator.transformer.blocks
        blocks = [Block(self.compute, sizes) if block.trainable else block for block in ours]
        transformer = CausalTransformer(sizes, self.vocabulary, self.generator.embedding, blocks)
        return CausalLmDiscriminator(transformer), Critic(self.compute, sizes.width)

    def warm_start(self, weights: Weights, causal_only: bool = False) -> WarmStart:
        """A new discriminator starts as a copy of the generator."""
        taken = self.load_matching(weights)
        if not self.has_own_discriminator:
            return WarmStart(taken, [])
        copied = self.copy_missing(weights, taken, self.generator.transformer, self.discriminator.transformer)
        return WarmStart(taken, copied)
