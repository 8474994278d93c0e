"""A command's flags, on absl. Most are generated from the fields of a `Settings` class."""

import dataclasses
import os
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from absl import flags as absl_flags

from maskgan_tf import settings
from maskgan_tf.cli import flag_files
from maskgan_tf.config import STAGES, Config
from maskgan_tf.errors import UserError
from maskgan_tf.inference.decoding import MAX_GUIDANCE

_DEFINERS: dict[type, Any] = {
    bool: absl_flags.DEFINE_boolean,
    int: absl_flags.DEFINE_integer,
    float: absl_flags.DEFINE_float,
}


class Flags:
    """Each command has its own set, so that no other library's flags get in."""

    def __init__(self) -> None:
        self._values = absl_flags.FlagValues()
        self._help: list[str] = []
        self._fields: dict[str, dataclasses.Field] = {}
        self.takes_texts = False
        self.texts: list[str] = []

    def heading(self, title: str) -> None:
        self._help.append(f"\n{title}")

    def add(self, name: str, kind: type, default: Any = None, help: str | None = None, **limits: Any) -> None:
        """Defines a flag. One with no `help` stays out of `--help`. `limits` are those of `setting`."""
        field = settings.setting(default, help or "", **limits)
        field.name, field.type = name, kind
        self._add_field(field)

    def add_settings(self, group: type, only: Iterable[str] | None = None, hidden: bool = False) -> None:
        for field in dataclasses.fields(group):
            if only is None or field.name in only:
                self._add_field(field, hidden)

    def add_hidden_config(self) -> None:
        """Every training setting, left out of `--help`."""
        for section in Config().sections().values():
            self.add_settings(type(section), hidden=True)

    def add_model(self) -> None:
        self.add("model", str, None, "The run folder.")
        self.add("stage", str, None, "Which of its models (auto: the one trained last).", choices=STAGES)

    def add_guidance(self) -> None:
        about = "Weight of the discriminator in the choice of each word, such as 1.5."
        self.add("guidance", float, 0.0, about, low=0, high=MAX_GUIDANCE)

    def add_json(self) -> None:
        self.add("json", bool, False, "Print the results as JSON.")

    def _add_field(self, field: dataclasses.Field, hidden: bool = False) -> None:
        kind, about = settings.value_type(field), field.metadata
        _DEFINERS.get(kind, absl_flags.DEFINE_string)(field.name, None, "-", flag_values=self._values)
        self._fields[field.name] = field
        if about["help"] and not hidden:
            default = ",".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
            shown = (
                f"--[no]{field.name}"
                if kind is bool
                else f"--{field.name}={'|'.join(about['choices']) or ('N' if kind in (int, float) else '...')}"
            )
            text = about["help"] + ("" if default in (None, "") or default is False else f" Default: {default}.")
            self._help.append(
                f"  {shown}\n" + textwrap.fill(text, 100, initial_indent=" " * 6, subsequent_indent=" " * 6)
            )

    def help(self) -> str:
        return "\n".join([*self._help, "  --flagfile=FILE\n      Read flags from a file, one a line. Later flags win."])

    @staticmethod
    def asks_for_help(arguments: Sequence[str]) -> bool:
        before_texts = arguments[: arguments.index("--")] if "--" in arguments else arguments
        return not {"-h", "--help", "--helpfull", "--helpshort"}.isdisjoint(before_texts)

    def parse(self, arguments: Sequence[str]) -> None:
        # Arguments are UTF-8 even where the locale says otherwise.
        arguments = [os.fsencode(a).decode("utf-8", "surrogateescape") for a in arguments]
        try:
            self.texts = self._values(["maskgan", *flag_files.expand(arguments)])[1:]
        except absl_flags.Error as error:
            raise UserError(f"{error}\n--help lists the flags.") from None
        if self.texts and not self.takes_texts:
            raise UserError(f"Unexpected argument {self.texts[0]!r}. Write flags as --name=value, --name or --noname.")
        self.given()  # Checks every value.

    def given(self, among: Iterable[str] | None = None) -> dict[str, Any]:
        """The values that the user supplied."""
        names = self._fields if among is None else [name for name in among if name in self._fields]
        return {name: self[name] for name in names if self._values[name].present}

    def given_settings(self, group: type) -> dict[str, Any]:
        return self.given(field.name for field in dataclasses.fields(group))

    def __getitem__(self, name: str) -> Any:
        field, flag = self._fields[name], self._values[name]
        return settings.checked(field, flag.value) if flag.present else field.default

    def required(self, name: str) -> Any:
        if not self[name]:
            raise UserError(f"--{name} is missing. {self._fields[name].metadata['help']}")
        return self[name]
