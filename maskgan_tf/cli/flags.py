"""A command's flags, on absl. Most are generated from the fields of a `Settings` class."""

import dataclasses
import inspect
import os
import textwrap
import time
from collections.abc import Iterable, Sequence
from typing import Any

from absl import flags as absl_flags

from maskgan_tf import settings
from maskgan_tf.cli import flag_files
from maskgan_tf.config import STAGES, Config
from maskgan_tf.errors import UserError
from maskgan_tf.inference.options import MAX_GUIDANCE

_DEFINERS: dict[type, Any] = {
    bool: absl_flags.DEFINE_boolean,
    int: absl_flags.DEFINE_integer,
    float: absl_flags.DEFINE_float,
}


class Flags:
    """Each command has its own set, so that no other library's flags get in.

    `started` is when the command began, by `time.monotonic`.
    """

    def __init__(self, started: float | None = None) -> None:
        self.started = time.monotonic() if started is None else started
        self._values = absl_flags.FlagValues()
        self._fields: dict[str, dataclasses.Field] = {}
        self._sections: list[tuple[str, list[str]]] = [("", [])]  # A heading, and the flags under it.
        self._common: Sequence[str] | None = None
        self.takes_texts = False
        self.texts: list[str] = []

    def heading(self, title: str) -> None:
        self._sections.append((title, []))

    def common(self, *names: str) -> None:
        """Limits `--help` to the flags that most people need. `--helpfull` still shows all."""
        self._common = names

    def add(self, name: str, kind: type, default: Any = None, help: str | None = None, **limits: Any) -> None:
        """Defines a flag. One with no `help` stays out of `--help`. `limits` are those of `setting`."""
        field = settings.setting(default, help or "", **limits)
        field.name, field.type = name, kind
        self._add_field(field)

    def add_settings(self, group: type, only: Iterable[str] | None = None, hidden: bool = False) -> None:
        for field in dataclasses.fields(group):
            if only is None or field.name in only:
                self._add_field(field, hidden)

    def add_config(self) -> None:
        """Every training setting, under the heading of its group."""
        for group in Config.groups():
            self.heading(inspect.cleandoc(group.__doc__ or "").splitlines()[0])
            self.add_settings(group, [each.name for each in dataclasses.fields(group) if each.name not in self._fields])

    def add_hidden_config(self) -> None:
        """Every training setting, left out of the help."""
        for field in Config.fields().values():
            self._add_field(field, hidden=True)

    def add_model(self) -> None:
        self.add("model", str, None, "The model: a run folder, a .maskgan file, or hf://NAME.")
        self.add("stage", str, None, "Which stage's model to take from a run folder (auto: the last).", choices=STAGES)

    def add_guidance(self) -> None:
        about = "Weight of the discriminator, which tells fills from real text, in choosing each word; such as 1.5."
        self.add("guidance", float, 0.0, about, low=0, high=MAX_GUIDANCE)

    def add_json(self) -> None:
        self.add("json", bool, False, "Print the results as JSON.")

    def _add_field(self, field: dataclasses.Field, hidden: bool = False) -> None:
        define = _DEFINERS.get(settings.value_type(field), absl_flags.DEFINE_string)
        define(field.name, None, "-", flag_values=self._values)
        self._fields[field.name] = field
        if field.metadata["help"] and not hidden:
            self._sections[-1][1].append(field.name)

    def help(self, full: bool = False) -> str:
        is_short = self._common is not None and not full
        sections = [("", [name for name in self._common or () if name in self._fields])] if is_short else self._sections
        lines = []
        for title, names in sections:
            if title and names:
                lines.append(f"\n{title}")
            lines += [_help_entry(self._fields[name]) for name in names]
        lines.append("  --flagfile=FILE\n      Read flags from a file, one a line. Later flags win.")
        if is_short:
            lines.append("\n--helpfull lists every flag.")
        return "\n".join(lines)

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
            raise UserError(f"{error}\n--helpfull lists the flags.") from None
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


def _help_entry(field: dataclasses.Field) -> str:
    kind = settings.value_type(field)
    if kind is bool:
        usage = f"--[no]{field.name}"
    elif choices := field.metadata["choices"]:
        usage = f"--{field.name}={'|'.join(choices)}"
    else:
        usage = f"--{field.name}={'N' if kind in (int, float) else '...'}"
    text = field.metadata["help"]
    default = ",".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
    if default not in (None, "") and default is not False:
        text += f" Default: {default}."
    indent = " " * 6
    return f"  {usage}\n{textwrap.fill(text, 100, initial_indent=indent, subsequent_indent=indent)}"
