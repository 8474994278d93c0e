"""The LSTM family: what its networks share, how they start, and the sizes that suit a corpus."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from maskgan_tf.data.corpus import Corpus
from maskgan_tf.models.family import Family, WarmStart
from maskgan_tf.models.interface import Critic, Discriminator
from maskgan_tf.models.layers import Weights
from maskgan_tf.models.lstm.discriminator import DISCRIMINATORS, LstmDiscriminator, Trunk
from maskgan_tf.models.lstm.generator import LstmGenerator
from maskgan_tf.models.lstm.seq2seq import Embedding, Seq2Seq
from maskgan_tf.models.settings import FamilySettings, LstmSettings
from maskgan_tf.settings import settled


class _Recipe(NamedTuple):
    tokens: float  # It suits a corpus of up to this many.
    width: int
    keep_prob: float
    weight_decay: float


_RECIPES = (
    _Recipe(50_000, 128, 0.65, 0.4),
    _Recipe(500_000, 160, 0.75, 0.2),
    _Recipe(5_000_000, 192, 0.85, 0.1),
    _Recipe(np.inf, 192, 1.0, 0.04),
)
_ENCODER = "generator.trunk.encoder."


class LstmFamily(Family):
    settings_class: ClassVar[type[FamilySettings]] = LstmSettings
    settings: LstmSettings
    generator: LstmGenerator

    @classmethod
    def defaults(cls, corpus: Corpus, values: Mapping[str, Any]) -> dict[str, object]:
        recipe = next(recipe for recipe in _RECIPES if corpus.splits["train"].num_tokens <= recipe.tokens)
        rate = float(np.clip(1 / (values["rnn_size"] or recipe.width), 0.001, 0.006))
        is_large = len(corpus.vocabulary) > 4_000
        return {
            "rnn_size": recipe.width,
            "dis_word_head": True if values["reward"] == "full_vocabulary" else None,
            "learning_rate": round(rate / 3 if values["init_from"] else rate, 5),
            "gen_keep_prob": recipe.keep_prob,
            "weight_decay": recipe.weight_decay,
            "sampled_softmax": 500 if is_large and not values["jit_compile"] else 0,
        }

    @classmethod
    def product_width(cls, settings: FamilySettings) -> int:
        assert isinstance(settings, LstmSettings)
        return settled(settings.rnn_size)

    def make_generator(self) -> LstmGenerator:
        settings = self.settings
        scale = 8.0 if settings.architecture == "aligned" else 1.0
        embedding = Embedding(self.compute, len(self.vocabulary), settled(settings.rnn_size), scale)
        separate = settings.encoder_embedding == "separate"
        return LstmGenerator(self.make_seq2seq(embedding, embedding.another(embedding.size) if separate else embedding))

    def make_seq2seq(self, embedding: Embedding, encoder_embedding: Embedding) -> Seq2Seq:
        labelled = bool(self.vocabulary.labels)
        return Seq2Seq(self.settings, self.settings.num_layers, embedding, encoder_embedding, labelled)

    def make_discriminator_and_critic(self) -> tuple[Discriminator, Critic]:
        settings = self.settings
        embedding = self.generator.embedding
        size = settings.dis_rnn_size or embedding.size
        if settings.dis_embedding == "separate" or size != embedding.size:
            embedding = embedding.another(size)
        trunk = self.make_trunk(settings.dis_num_layers or settings.num_layers, embedding)
        return LstmDiscriminator(embedding, trunk, settings.scores_words), Critic(self.compute, size)

    def make_trunk(self, layers: int, embedding: Embedding) -> Trunk:
        labelled = bool(self.vocabulary.labels)
        return DISCRIMINATORS[self.settings.discriminator](self.settings, layers, embedding, labelled)

    def initialize(self, seed: int, corpus: Corpus | None = None) -> None:
        """With a corpus, the softmax starts at the frequencies of its words."""
        super().initialize(seed)
        if corpus is not None:
            log_counts = np.log(corpus.counts + 1.0)
            self.generator.softmax_bias.assign((log_counts - log_counts.mean()).astype(np.float32))

    def warm_start(self, weights: Weights, causal_only: bool = False) -> WarmStart:
        """A discriminator that the earlier model lacks starts as a copy of the generator."""
        weights = dict(weights)
        if causal_only:  # A language model has trained no encoder, so its decoder starts the paper's too.
            weights |= _renamed(weights, "generator.trunk.decoder.", f"{_ENCODER}lstm.")
        weights.setdefault(f"{_ENCODER}embedding.table", weights["generator.embedding.table"])
        taken = self.load_matching(weights)
        if causal_only and self.settings.architecture == "aligned":
            untrained = set(self.names_of(self.generator.trunk.encoder.weights))
            untrained -= set(self.names_of(self.generator.embedding.weights))
            taken = [name for name in taken if name not in untrained]
        if not self.has_own_discriminator:
            return WarmStart(taken, [])
        like_generator = _renamed(self.arrays(), "generator.", "discriminator.")
        like_generator["discriminator.word_head.word_bias"] = like_generator["discriminator.softmax_bias"]
        copied = self.load_matching({name: value for name, value in like_generator.items() if name not in taken})
        return WarmStart(taken, copied)


def _renamed(weights: Weights, old: str, new: str) -> dict[str, np.ndarray]:
    return {new + name.removeprefix(old): value for name, value in weights.items() if name.startswith(old)}
