"""Builds the three networks, and decides what they share and which optimizer trains what."""

import zlib
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from maskgan_tf.config import Config, settled
from maskgan_tf.data.vocabulary import Vocabulary
from maskgan_tf.networks.critic import BlindCritic, Critic
from maskgan_tf.networks.discriminator import Discriminator
from maskgan_tf.networks.embedding import Embedding
from maskgan_tf.networks.generator import Generator
from maskgan_tf.networks.ops import Engine
from maskgan_tf.networks.trunks import Shape

Weights = Mapping[str, np.ndarray]


class MaskGAN(keras.Model):
    """The generator and, if `adversarial`, the discriminator and the critic. Weights start at zero."""

    def __init__(self, config: Config, vocabulary: Vocabulary, adversarial: bool, engine: Engine | None = None) -> None:
        super().__init__(name="maskgan")
        self.built = True
        self.adversarial = adversarial
        model, engine, labelled = config.model, engine or Engine(), bool(vocabulary.labels)
        aligned = model.architecture == "aligned"

        def embedding(name: str, size: int) -> Embedding:
            return Embedding(f"{name}.embedding", engine, len(vocabulary), size, 8.0 if aligned else 1.0)

        shared = embedding("generator", settled(model.rnn_size))
        self.generator = Generator("generator", model, shared, labelled)
        if not adversarial:
            return
        size = model.dis_rnn_size or shared.size
        shares = model.dis_embedding == "shared" and size == shared.size
        self._dis_trains_shared = shares and config.gan.dis_trains_embedding
        scores_words = config.gan.reward == "full_vocabulary" or (aligned and model.discriminator == "seq2seq")
        layers = model.dis_num_layers or model.num_layers
        shape = Shape(model, layers, shared if shares else embedding("discriminator", size), labelled, scores_words)
        self.discriminator = Discriminator("discriminator", shape)
        blind = not model.critic_context and model.discriminator == "seq2seq"
        self.critic = (BlindCritic if blind else Critic)("critic", self.discriminator)

    def named(self) -> dict[str, Any]:
        """Every variable, once."""
        return {variable.name: variable for variable in self.weights}

    def trained_by(self, optimizer: str) -> list[Any]:
        """The variables that the `generator`, `discriminator` or `critic` optimizer updates.

        A network's own variables carry its name. The shared embedding is the generator's, so the
        others only read it unless `dis_trains_embedding` is set. The critic trains its head alone.
        """
        variables = [variable for name, variable in self.named().items() if name.startswith(f"{optimizer}.")]
        if optimizer == "discriminator" and self._dis_trains_shared:
            variables.append(self.generator.embedding.table)
        return variables

    def initialize(self, seed: int, counts: np.ndarray | None = None) -> None:
        """Random first values. With word `counts`, the softmax starts at their frequencies."""
        for name, variable in self.named().items():
            if variable.initial:
                rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
                variable.assign(variable.initial(rng, tuple(variable.shape)).astype(np.float32))
        if counts is not None:
            log_counts = np.log(counts + 1.0)
            self.generator.bias.assign((log_counts - log_counts.mean()).astype(np.float32))

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self.named().items()}

    def take_over(self, weights: Weights) -> list[str]:
        """Assigns the weights whose name and shape fit, and returns their names."""
        fitting = {n: v for n, v in self.named().items() if n in weights and weights[n].shape == tuple(v.shape)}
        for name, variable in fitting.items():
            variable.assign(weights[name])
        return list(fitting)
