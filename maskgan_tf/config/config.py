"""`Config`: everything that describes a training run. Each setting is also a flag of `bin/train`."""

import dataclasses
import difflib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from maskgan_tf.config.gan import GanConfig
from maskgan_tf.config.training import TrainingConfig
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.errors import UserError
from maskgan_tf.models import families
from maskgan_tf.models.families import FamilySettings
from maskgan_tf.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Config:
    """All settings of a run. `Config().replace(data_path="my.txt")` sets them by flag name.

    Attributes:
        model: the settings of one family of models. Naming a setting of another family switches to it.
        given: the settings that were named, as opposed to left at their defaults.
    """

    data: DataConfig = DataConfig()
    model: FamilySettings = field(default_factory=lambda: families.settings_classes()[0]())
    training: TrainingConfig = TrainingConfig()
    gan: GanConfig = GanConfig()
    given: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.gan.baseline_method == "leave_one_out" and self.gan.num_rollouts < 2:
            raise UserError("--baseline_method=leave_one_out needs --num_rollouts=2 or more.")
        start = self.training.curriculum_start
        length = self.training.sequence_length
        if start and length and start > length:
            raise UserError(f"--curriculum_start={start} exceeds --sequence_length={length}.")
        if self.training.jit_compile and self.training.sampled_softmax:
            raise UserError("--jit_compile needs fixed shapes: add --sampled_softmax=0.")

    @staticmethod
    def groups() -> list[type[Settings]]:
        """The classes that declare settings."""
        return [DataConfig, TrainingConfig, *families.settings_classes(), GanConfig]

    @staticmethod
    def fields() -> dict[str, dataclasses.Field]:
        """The declaration of every setting, those of all families included."""
        return {each.name: each for group in Config.groups() for each in dataclasses.fields(group)}

    def run_directory(self) -> Path:
        """`base_directory`, or a folder under `runs/` named after the data."""
        if self.training.base_directory:
            return Path(self.training.base_directory)
        name = self.data.data_set
        if name == "text" and self.data.data_path:
            name = Path(self.data.data_path).resolve().stem
        return Path("runs", re.sub(r"[^\w.-]", "_", name))

    def sections(self) -> dict[str, Settings]:
        return {"data": self.data, "model": self.model, "training": self.training, "gan": self.gan}

    def values(self) -> dict[str, Any]:
        """Every setting that applies to this run, by its flag name."""
        return {name: value for section in self.sections().values() for name, value in vars(section).items()}

    def given_values(self) -> dict[str, Any]:
        """What the user set: the settings that were named, and any others that differ from their defaults.

        None is never among them, as it leaves a setting open.
        """
        defaults = {
            each.name: each.default for section in self.sections().values() for each in dataclasses.fields(section)
        }
        values = {name: value for name, value in self.values().items() if value is not None}
        return {name: value for name, value in values.items() if name in self.given or value != defaults[name]}

    def replace(self, **values: Any) -> "Config":
        """A copy with the named settings changed, whichever section they are in."""
        known = self.fields()
        for name in values.keys() - known.keys():
            near = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, known, 1))
            raise UserError(f"There is no setting called {name}.{near}")
        given = self.given | values.keys()
        sections: dict[str, Any] = self.sections() | {"model": families.switched(self.model, given)}
        for title, section in sections.items():
            changes = {name: value for name, value in values.items() if name in vars(section)}
            sections[title] = dataclasses.replace(section, **changes)
        return Config(**sections, given=frozenset(given))
