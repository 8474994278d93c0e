"""`Model`: a trained model apart from the run that made it."""

import dataclasses
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from maskgan_tf.config import Config
from maskgan_tf.errors import UserError
from maskgan_tf.models.families import family_of
from maskgan_tf.models.masked_lm import counting
from maskgan_tf.models.settings import FamilySettings
from maskgan_tf.settings import FROM_FILE, form_of, settled
from maskgan_tf.store.snapshots import has_discriminator
from maskgan_tf.text.vocabulary import MIN_RECORDS_A_PHRASE, Vocabulary

if TYPE_CHECKING:  # Opening a model does not load TensorFlow.
    from maskgan_tf.models.family import Family
    from maskgan_tf.models.interface import Generator

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    """All that filling, exporting and `--init_from` need.

    Attributes:
        name: what to call it in messages.
        config: its family's settings and its window, among the rest.
        weights: by name.
        stage: the stage that trained it last.
        causal_only: it is a plain language model, which cannot read the text after a blank.
        card: plain facts, ready for JSON: `data`, `quality` and `pretrained`, where known. It holds no stored text.
        fingerprints: of each split's records, by which copies are known. A run folder may have them; no export does.
    """

    name: str
    config: Config
    vocabulary: Vocabulary
    weights: Mapping[str, np.ndarray]
    stage: str
    causal_only: bool = False
    card: Mapping[str, Any] = field(default_factory=dict)
    fingerprints: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @property
    def has_discriminator(self) -> bool:
        return has_discriminator(self.weights)

    @property
    def has_published_discriminator(self) -> bool:
        return self.has_discriminator and self.settings.has_published_discriminator

    @property
    def has_usable_discriminator(self) -> bool:
        """False also for the user's own, whose code runs only when a command that trains names it."""
        return self.has_discriminator and form_of(self.settings.discriminator) != FROM_FILE

    @property
    def is_anonymized(self) -> bool:
        data = self.card.get("data")
        return isinstance(data, Mapping) and "anonymized" in data

    @property
    def settings(self) -> FamilySettings:
        return self.config.model

    @property
    def window(self) -> int:
        """The length in tokens of the windows that it was trained on."""
        return settled(self.config.training.sequence_length)

    def load_family(self, with_discriminator: bool = False) -> "Family":
        """Builds the networks, for inference. To fill or score text, use `load_generator`."""
        if with_discriminator and not self.has_discriminator:
            raise UserError(f"The {self.stage} model has no discriminator. Only the dis and gan stages have one.")
        return family_of(self.settings).load(self.settings, self.vocabulary, self.weights, with_discriminator)

    def load_generator(self, guidance: float = 0.0) -> "Generator":
        """Builds the generator, for inference. `guidance` adds that many times the discriminator's logits."""
        from maskgan_tf.models.wrappers import CausalOnly, Guided

        family = self.load_family(with_discriminator=guidance > 0)
        generator = Guided(family, guidance) if guidance else family.generator
        return CausalOnly(generator) if self.causal_only else generator

    def for_export(self) -> "Model":
        """The model without the rare phrases of its training text, which only earlier versions stored."""
        counts = counting.pruned(self.weights)
        vocabulary = self.vocabulary.without_rare_phrases()
        if not counts and vocabulary is self.vocabulary:
            return self
        log.warning(
            "%s was trained by an earlier version, which stored phrases of the training text. The export is pruned of "
            "those that fewer than %d records may hold, so its scores differ from those of the original. Train again "
            "to get a model that equals its export.",
            self.name,
            MIN_RECORDS_A_PHRASE,
        )
        card = dict(self.card)
        if isinstance(quality := card.get("quality"), Mapping):  # Its accuracies were measured before pruning.
            card["quality"] = {"calibration": quality.get("calibration")}
        return dataclasses.replace(self, weights={**self.weights, **counts}, vocabulary=vocabulary, card=card)

    def without_discriminator(self) -> "Model":
        settings = self.settings
        if not settings.has_builtin_discriminator:
            settings = settings.with_default_discriminator()
        config = dataclasses.replace(self.config, model=settings)
        return dataclasses.replace(self, config=config, weights=self.generator_weights())

    def generator_weights(self) -> dict[str, np.ndarray]:
        """Those that plain filling uses."""
        return {
            name: array for name, array in self.weights.items() if not name.startswith(("discriminator.", "critic."))
        }
