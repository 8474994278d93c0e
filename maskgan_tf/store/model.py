"""`Model`: a trained model apart from the run that made it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from maskgan_tf.config import Config
from maskgan_tf.errors import UserError
from maskgan_tf.models.families import FamilySettings
from maskgan_tf.models.masked_lm.settings import HUB_PREFIX
from maskgan_tf.settings import settled
from maskgan_tf.store.run import Run
from maskgan_tf.store.snapshots import has_discriminator
from maskgan_tf.text.vocabulary import Vocabulary

if TYPE_CHECKING:  # Opening a model does not load TensorFlow.
    from maskgan_tf.models.family import Family
    from maskgan_tf.models.interface import Generator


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
    """

    name: str
    config: Config
    vocabulary: Vocabulary
    weights: Mapping[str, np.ndarray]
    stage: str
    causal_only: bool = False
    card: Mapping[str, Any] = field(default_factory=dict)

    @property
    def has_discriminator(self) -> bool:
        return has_discriminator(self.weights)

    @property
    def settings(self) -> FamilySettings:
        return self.config.model

    @property
    def window(self) -> int:
        """The length in tokens of the windows that it was trained on."""
        return settled(self.config.training.sequence_length)

    @property
    def blind(self) -> bool:
        return self.causal_only

    def load_family(self, with_discriminator: bool = False) -> "Family":
        """Builds the networks, for inference. To fill or score text, use `load_generator`."""
        from maskgan_tf.models.family import load_family

        if with_discriminator and not self.has_discriminator:
            raise UserError(f"The {self.stage} model has no discriminator. Only the dis and gan stages have one.")
        return load_family(self.settings, self.vocabulary, self.weights, with_discriminator)

    def load_generator(self, guidance: float = 0.0) -> "Generator":
        """Builds the generator, for inference. `guidance` adds that many times the discriminator's logits."""
        from maskgan_tf.models.guidance import Guided
        from maskgan_tf.models.interface import CausalOnly

        family = self.load_family(with_discriminator=guidance > 0)
        generator = Guided(family, guidance) if guidance else family.generator
        return CausalOnly(generator) if self.causal_only else generator

    def generator_weights(self) -> dict[str, np.ndarray]:
        """Those that plain filling uses."""
        return {
            name: array for name, array in self.weights.items() if not name.startswith(("discriminator.", "critic."))
        }


def open_model(name: str | Path, stage: str | None = None) -> Model:
    """Whatever `--model` names. In a run folder that is the stage trained last, or `stage`."""
    if str(name).startswith(HUB_PREFIX):
        return _from_hub(str(name), stage)
    path = Path(name).expanduser()
    if path.is_file():
        return _from_file(path, stage)
    if not path.exists():
        raise UserError(f"There is no run folder or model file at {path}. Name one that train or export wrote.")
    return _from_run(Run(path), stage)


def _from_run(run: Run, stage: str | None) -> Model:
    snapshot = run.model(stage)
    facts = snapshot.facts
    return Model(
        run.path.resolve().name,
        snapshot.config,
        run.vocabulary(),
        snapshot.arrays,
        facts["stage"],
        bool(facts.get("blind")),
        run.card(facts),
    )


def _from_hub(name: str, stage: str | None) -> Model:
    from maskgan_tf.models.masked_lm import hub

    if stage is not None:
        raise UserError(f"{name} is a model as it comes, with no stages. Leave out --stage.")
    source = name.removeprefix(HUB_PREFIX)
    settings, vocabulary, weights = hub.load(source)
    card = {} if Path(source).expanduser().exists() else {"pretrained": source}  # A hub's name, never a path.
    config = Config(model=settings).replace(sequence_length=hub.WINDOW)
    return Model(name, config, vocabulary, weights, "pretrained", card=card)


def _from_file(path: Path, stage: str | None) -> Model:
    from maskgan_tf.store.model_file import read_model_file

    model = read_model_file(path)
    if stage not in (None, model.stage):
        raise UserError(f"{path} holds only a model of the {model.stage} stage. Leave out --stage.")
    return model
