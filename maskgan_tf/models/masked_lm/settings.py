"""The settings of the pretrained family."""

import dataclasses
import json
from dataclasses import dataclass

from maskgan_tf.errors import UserError
from maskgan_tf.models.families import FamilySettings
from maskgan_tf.settings import setting

HUB_PREFIX = "hf://"
MAX_NEIGHBOUR_COUNTS = 1_000_000
TRAINED_LAYERS = 4


@dataclass(frozen=True)
class Sizes:
    """A published Transformer's dimensions."""

    layers: int
    width: int
    heads: int
    inner_width: int
    positions: int
    pieces: int
    epsilon: float

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))


@dataclass(frozen=True, kw_only=True)
class MaskedLmSettings(FamilySettings):
    """A model that starts from a pretrained one. The settings with no help are recorded, not chosen."""

    is_pretrained = True

    pretrained: str | None = setting(
        None,
        "Start from this pretrained model, by its Hugging Face name or its folder, such as "
        "distilbert/distilbert-base-uncased. Best for small corpora of ordinary language.",
        shapes="generator",
    )
    trained_layers: int | None = setting(
        None,
        f"How many of the pretrained model's top layers learn (auto: {TRAINED_LAYERS}).",
        low=1,
        high=64,
        shapes="generator",
    )
    neighbour_counts: int | None = setting(
        None,
        "Most counts of neighbouring words that a pretrained model keeps from the corpus; 0 for none (auto: all).",
        low=0,
        high=MAX_NEIGHBOUR_COUNTS,
        shapes="generator",
    )
    pretrained_revision: str | None = setting(None, "", shapes="generator")
    pretrained_sizes: str | None = setting(None, "", shapes="generator")

    def starts_from(self) -> str | None:
        return self.pretrained and HUB_PREFIX + self.pretrained.removeprefix(HUB_PREFIX)

    @property
    def sizes(self) -> Sizes:
        if self.pretrained_sizes is None:
            raise UserError("--trained_layers and --neighbour_counts are for a model named with --pretrained.")
        try:
            return Sizes(**json.loads(self.pretrained_sizes))
        except (TypeError, ValueError):
            raise UserError("The model's record of its sizes is damaged. Restore it from a copy.") from None
