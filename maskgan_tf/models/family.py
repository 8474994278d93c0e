"""`Family`: a generator with its discriminator and critic, and all that training must know of their kind."""

import dataclasses
import functools
import random
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from maskgan_tf.data.batching import Batch, Windows
from maskgan_tf.data.corpus import Corpus
from maskgan_tf.errors import UserError
from maskgan_tf.models import layers
from maskgan_tf.models.compute import Compute
from maskgan_tf.models.interface import Critic, Discriminator, Generator, Network
from maskgan_tf.models.layers import Variables, Weights
from maskgan_tf.models.masked_lm.discriminator import PublishedDiscriminator
from maskgan_tf.models.settings import FamilySettings
from maskgan_tf.models.user_discriminator import UserDiscriminator
from maskgan_tf.text.vocabulary import Vocabulary

ROLES = ("generator", "discriminator", "critic")
FOR_TRAINING = Compute()
FOR_INFERENCE = Compute(trains=False)


class WarmStart(NamedTuple):
    """The names of the weights that did not start fresh."""

    taken: list[str]  # from the earlier model
    copied: list[str]  # from this model's own generator


class Family(Network):
    """A family names its `settings_class` and writes the two `make_` methods. The rest works as it is."""

    settings_class: ClassVar[type[FamilySettings]]
    generator: Generator
    discriminator: Discriminator
    critic: Critic

    def __init__(
        self,
        settings: FamilySettings,
        vocabulary: Vocabulary,
        compute: Compute = FOR_TRAINING,
        adversarial: bool = False,
        seed: int = 0,
    ) -> None:
        """Only an `adversarial` one has a discriminator and a critic. `seed` starts stock Keras layers."""
        super().__init__(compute)
        self.settings = settings
        self.vocabulary = vocabulary
        self.adversarial = adversarial
        self.describe = functools.partial(_config, type(self), settings, vocabulary, compute, adversarial)
        callers_state = random.getstate()
        random.seed(seed)  # Keras seeds its initializers from this module.
        try:
            self.build()
        finally:
            random.setstate(callers_state)
        for role in ROLES if adversarial else ["generator"]:
            getattr(self, role).describe = functools.partial(self.describe, role=role)

    @classmethod
    def load(
        cls, settings: FamilySettings, vocabulary: Vocabulary, weights: Weights, adversarial: bool = False
    ) -> Self:
        """A trained model, ready for inference. Every weight must be there, but for the critic's."""
        with layers.no_larger_than(weights):
            family = cls(settings, vocabulary, FOR_INFERENCE, adversarial)
        optional = family.trained_by("critic") if adversarial else {}
        lacking = family.named_weights().keys() - set(family.load_matching(weights, shares=True)) - optional.keys()
        if lacking:
            raise UserError(
                f"The model's weights do not fit its settings and vocabulary ({min(lacking)}). Restore it from a copy."
            )
        family.generator.freeze()
        return family

    @property
    def has_own_discriminator(self) -> bool:
        """Whether it has the one that `make_discriminator_and_critic` makes, and not a published one or the user's."""
        return self.adversarial and self.settings.has_builtin_discriminator

    def make_generator(self) -> Generator:
        raise NotImplementedError

    def make_discriminator_and_critic(self) -> tuple[Discriminator, Critic]:
        """The networks that judge `self.generator`, whose embedding they may share."""
        raise NotImplementedError

    @classmethod
    def defaults(cls, corpus: Corpus, values: Mapping[str, Any]) -> dict[str, object]:
        """Values for automatic settings, its own or training's, in place of the general ones.

        `values` has every setting, with None for those that are still open.
        """
        return {}

    @classmethod
    def product_width(cls, settings: FamilySettings) -> int:
        """The typical width of its matrix products, which decides whether bfloat16 pays."""
        return 0

    def build(self, input_shape: None = None) -> None:
        self.generator = self.make_generator()
        if self.adversarial:
            self.discriminator, self.critic = self._chosen_discriminator_and_critic()
        if not all(part.built for part in layers.contents(self).values() if isinstance(part, keras.Layer)):
            self._read_an_example()  # Stock layers make their weights when they are first called.

    def _chosen_discriminator_and_critic(self) -> tuple[Discriminator, Critic]:
        settings = self.settings
        if settings.has_builtin_discriminator:
            return self.make_discriminator_and_critic()
        if settings.has_published_discriminator:
            published = PublishedDiscriminator(self.compute, settings, self.vocabulary)
            return published, Critic(self.compute, published.encoder.sizes.width)
        return UserDiscriminator(self.compute, settings.discriminator, len(self.vocabulary)), Critic(self.compute, 1)

    def _read_an_example(self) -> None:
        tokens = np.full((1, 3), self.vocabulary.end, np.int32)
        windows = Windows(tokens, np.array([2]), tokens[:, 0])
        batch = windows.hiding(np.array([[True, False]])).as_tensors()
        self.generator.read_window(batch)
        if self.adversarial and not self.settings.has_published_discriminator:  # That has no tokenizer yet.
            dis_output = self.discriminator(batch, batch.targets[:, None], batch.missing[:, None])
            self.critic(dis_output, tf.ones_like(dis_output.logits))

    def call(self, batch: Batch) -> tf.Tensor:
        """The generator's logits [N, V] at the blanks."""
        return self.generator.read_window(batch)[0]

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        settings = cls.settings_class(**config["settings"])
        vocabulary = Vocabulary.from_json(config["vocabulary"])
        return cls(settings, vocabulary, Compute(**config["compute"]), config["adversarial"])

    def named_weights(self) -> Variables:
        """Every weight, once, by the name that it is stored under."""
        return {name: part for name, part in layers.contents(self).items() if isinstance(part, keras.Variable)}

    def names_of(self, weights: Iterable[keras.Variable]) -> list[str]:
        """The stored names of some of its weights, in the same order."""
        names = {id(weight): name for name, weight in self.named_weights().items()}
        return [names[id(weight)] for weight in weights]

    def trained_by(self, optimizer: str, with_embedding: bool = False) -> Variables:
        """The weights that the optimizer of the `generator`, the `discriminator` or the `critic` updates.

        A shared weight belongs to the first of those that holds it. `with_embedding` lets a later one train it too.
        """
        own = {id(weight) for weight in getattr(self, optimizer).trainable_weights}
        for earlier in [] if with_embedding else ROLES[: ROLES.index(optimizer)]:
            own -= {id(weight) for weight in getattr(self, earlier).weights}
        return {name: weight for name, weight in self.named_weights().items() if id(weight) in own}

    def frozen(self) -> list[str]:
        """The weights that no stage trains, which a run need store only once."""
        return [name for name, weight in self.named_weights().items() if not weight.trainable]

    def rate_factors(self) -> dict[str, float]:
        """The weights that learn at a multiple of their optimizer's rate."""
        factors = {name: getattr(weight, "rate_factor", 1) for name, weight in self.named_weights().items()}
        return {name: factor for name, factor in factors.items() if factor != 1}

    def initialize(self, seed: int, corpus: Corpus | None = None) -> None:
        """Gives the hand-written layers their random first values. A family may also learn from the `corpus`."""
        for name, weight in self.named_weights().items():
            if initial := getattr(weight, "initial", None):
                rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
                weight.assign(initial(rng, tuple(weight.shape)).astype(np.float32))

    def warm_start(self, weights: Weights, causal_only: bool = False) -> WarmStart:
        """Takes what it can from an earlier model. A `causal_only` one was trained with nothing given."""
        return WarmStart(self.load_matching(weights), [])

    def copy_missing(self, weights: Weights, taken: list[str], source: keras.Layer, target: keras.Layer) -> list[str]:
        """Gives the weights of `target` that were not `taken` the values of their twins in `source` that were."""
        pairs = zip(self.names_of(source.weights), self.names_of(target.weights), strict=True)
        return self.load_matching({new: weights[old] for old, new in pairs if old in taken and new not in taken})

    def arrays(self) -> dict[str, np.ndarray]:
        return layers.values_of(self.named_weights())

    def load_matching(self, weights: Weights, shares: bool = False) -> list[str]:
        """Assigns the weights whose name and shape fit, and returns their names.

        If it `shares`, each array of `weights` gives way to an equal one that takes no memory beside its variable.
        """
        taken = []
        for name, weight in self.named_weights().items():
            if name in weights and (value := weights[name]).shape == tuple(weight.shape):
                if shares and isinstance(weights, dict) and value.dtype == weight.dtype and value.size > layers.LARGE:
                    weights[name] = layers.moved(value, weight)
                else:
                    weight.assign(value)
                taken.append(name)
        return taken


def _config(
    family: type[Family],
    settings: FamilySettings,
    vocabulary: Vocabulary,
    compute: Compute,
    adversarial: bool,
    role: str | None = None,
) -> dict[str, Any]:
    """The Keras config of a family or, with a `role`, of one of its networks."""
    return {
        "family": keras.saving.get_registered_name(family),
        "settings": dataclasses.asdict(settings),
        "vocabulary": vocabulary.to_json(),
        "compute": dataclasses.asdict(compute),
        "adversarial": adversarial and role != "generator",
        "role": role,
    }
