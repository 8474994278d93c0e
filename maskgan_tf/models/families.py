"""The list of model families. A family's code, and so TensorFlow, is imported only when it is needed."""

import dataclasses
import pkgutil
from collections.abc import Collection
from typing import TYPE_CHECKING

from maskgan_tf.errors import UserError
from maskgan_tf.models.settings import (
    CausalLmSettings,
    FamilySettings,
    LstmSettings,
    MaskedLmSettings,
    OriginalSettings,
)

if TYPE_CHECKING:
    from maskgan_tf.models.family import Family

# Each family's settings, and its class as "module:class". The first is the default.
FAMILIES: dict[type[FamilySettings], str] = {
    LstmSettings: "maskgan_tf.models.lstm.family:LstmFamily",
    MaskedLmSettings: "maskgan_tf.models.masked_lm.family:MaskedLmFamily",
    CausalLmSettings: "maskgan_tf.models.causal_lm.family:CausalLmFamily",
    OriginalSettings: "maskgan_tf.models.lstm.original:OriginalFamily",
}


def settings_classes() -> list[type[FamilySettings]]:
    return list(FAMILIES)


def family_of(settings: FamilySettings) -> "type[Family]":
    return pkgutil.resolve_name(FAMILIES[type(settings)])


def register_with_keras() -> None:
    """Imports every family, so that `keras.saving.load_model` finds its classes in a new process."""
    for name in FAMILIES.values():
        pkgutil.resolve_name(name)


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
