"""Reading what earlier releases stored. Everything stored names its format, and is brought up to date on reading.

To rename, drop or add a setting, or to rename arrays: add a step to `_STEPS`, and keep a folder that the last release
wrote in `tests/released`.
"""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from maskgan_tf.config import Config
from maskgan_tf.data.tables import TABLE_SUFFIXES
from maskgan_tf.data.text_files import inner_suffix
from maskgan_tf.errors import UserError

Values = dict[str, Any]


class _Step(NamedTuple):
    """From one format to the next."""

    settings: Callable[[Values], Values]
    array_name: Callable[[str], str]


def _settings_of_format_1(values: Values) -> Values:
    # Every run held the settings of the original's defects. Only one that uses them belongs to that family.
    without_defects = {"encoder_reads": "targets", "label_every_step": True, "critic_context": True}
    if all(values.get(name, default) == default for name, default in without_defects.items()):
        values = {name: value for name, value in values.items() if name not in without_defects}
    if values.get("reward") == "full_vocabulary":
        values = values | {"dis_word_head": True}
    return {"min_count": 1} | values


def _array_name_of_format_1(name: str) -> str:
    """These patterns also match inside the names of an optimizer's moments and of the anchor's weights."""
    name = re.sub(r"(generator|discriminator)\.(encoder|decoder|readout|leftwards|filters|mix)\b", r"\1.trunk.\2", name)
    name = name.replace(".decoder.lstm.", ".decoder.")
    name = re.sub(r"\.(\d+)\.(kernel|recurrent|bias)\b", r".cells.\1.\2", name)
    return re.sub(r"\.filters\.(\d)", lambda match: f".filters.{int(match[1]) - 2}", name)


def _settings_of_format_2(values: Values) -> Values:
    # Such a run read Markdown and subtitles as lines, and left a folder's other documents out. It still does.
    paths = [values.get(name) for name in ("data_path", "valid_path", "test_path")]
    may_have_documents = any(path and inner_suffix(Path(path)) not in (".txt", *TABLE_SUFFIXES) for path in paths)
    return {"reads_documents": False} | values if may_have_documents else values


_STEPS = [_Step(_settings_of_format_1, _array_name_of_format_1), _Step(_settings_of_format_2, str)]
FORMAT = len(_STEPS) + 1


def check_format(version: int, holder: object) -> None:
    if version > FORMAT:
        raise UserError(
            f"{holder} has format version {version}, which is newer than this program's {FORMAT}. "
            "Upgrade maskgan_tf to open it."
        )
    if version < 1:
        raise ValueError(f"no format {version}")


def settings(values: Mapping[str, Any], version: int) -> Values:
    """Stored settings, under today's names."""
    current = dict(values)
    for step in _STEPS[version - 1 :]:
        current = step.settings(current)
    return current


def array_name(name: str, version: int) -> str:
    """Today's name of a stored array."""
    for step in _STEPS[version - 1 :]:
        name = step.array_name(name)
    return name


def config(values: Mapping[str, Any], version: int, holder: object) -> Config:
    """The `Config` that stored settings come to. `holder` names their file in messages."""
    check_format(version, holder)
    current = settings(values, version)
    if unknown := sorted(current.keys() - Config.fields().keys()):
        raise UserError(
            f"{holder} has the setting {unknown[0]!r}, which this version of maskgan_tf does not know. "
            "Upgrade maskgan_tf, or correct the name if it was edited by hand."
        )
    try:
        return Config().replace(**current)
    except UserError as error:
        raise UserError(f"{holder} has a setting that this version of maskgan_tf cannot use. {error}") from None
