"""The list of model families. A run's settings choose one, so this module loads no TensorFlow."""

import dataclasses
import pkgutil
from collections.abc import Collection
from typing import TYPE_CHECKING, ClassVar

from maskgan_tf.errors import UserError
from maskgan_tf.settings import Settings

if TYPE_CHECKING:
    from maskgan_tf.models.family import Family

# "module:class" of each family's settings, and of the family. The first is the default.
FAMILIES = {
    "maskgan_tf.models.lstm.settings:LstmSettings": "maskgan_tf.models.lstm.family:LstmFamily",
    "maskgan_tf.models.masked_lm.settings:MaskedLmSettings": "maskgan_tf.models.masked_lm.family:MaskedLmFamily",
    "maskgan_tf.compat.settings:OriginalSettings": "maskgan_tf.compat.networks:OriginalFamily",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class FamilySettings(Settings):
    """The settings of one family. Giving a setting that only this family has selects it."""

    is_pretrained: ClassVar[bool] = False  # Whether the family starts from a published model.

    def starts_from(self) -> str | None:
        """The model that a new run of this family begins with, named as for `--init_from`."""
        return None

    def shape(self, with_discriminator: bool) -> dict[str, object]:
        """The settings that trained weights depend on."""
        networks = ("generator", "discriminator") if with_discriminator else ("generator",)
        fields = dataclasses.fields(self)
        return {each.name: getattr(self, each.name) for each in fields if each.metadata["shapes"] in networks}


def settings_classes() -> list[type[FamilySettings]]:
    return [pkgutil.resolve_name(name) for name in FAMILIES]


def family_of(settings: FamilySettings) -> "type[Family]":
    index = settings_classes().index(type(settings))
    return pkgutil.resolve_name(list(FAMILIES.values())[index])


def switched(settings: FamilySettings, names: Collection[str]) -> FamilySettings:
    """`settings`, or those of the first family that has all of the model settings among `names`."""
    owned = {group: {each.name for each in dataclasses.fields(group)} for group in settings_classes()}
    needed = {name for name in names if any(name in its for its in owned.values())}
    for group in (type(settings), *owned):
        if needed <= owned[group]:
            return group(**{name: value for name, value in vars(settings).items() if name in owned[group]})
    nearest = max(owned.values(), key=lambda its: len(needed & its))
    one = min(needed & nearest)
    other = min(needed - nearest)
    raise UserError(f"--{one} and --{other} are settings of different kinds of model. Leave out one of them.")
