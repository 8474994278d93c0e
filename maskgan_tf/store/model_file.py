"""`NAME.maskgan`: a model in one file, to hand on. `docs/run-folder.md` specifies it.

It is a zip archive of JSON and safetensors, so opening one runs no code. Only what is listed here goes in: no held-out
text, no logs and no paths.
"""

import dataclasses
import json
import logging
import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from maskgan_tf import files
from maskgan_tf.errors import UserError
from maskgan_tf.models.settings import HUB_PREFIX
from maskgan_tf.settings import FROM_FILE, form_of
from maskgan_tf.store import migrations
from maskgan_tf.store.model import Model
from maskgan_tf.store.snapshots import DamageError, has_discriminator, reading
from maskgan_tf.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

SUFFIX = ".maskgan"
MAX_BYTES = 4 << 30

_ABOUT = "model.json"
_VOCABULARY = "vocabulary.json"
_WEIGHTS = "weights.safetensors"
_MOST_BYTES = {_ABOUT: 4 << 20, _VOCABULARY: 64 << 20, _WEIGHTS: MAX_BYTES}
_ZIP_MAGIC = b"PK\x03\x04"
# Beside the family's own settings: how the model reads a text, and the blanks that it was trained on.
_READING_SETTINGS = ("sequence_length", "carry_state", "mask_strategy", "is_present_rate", "precision")
_UNNAMED_START = "stored"


def write_model_file(
    model: Model, path: str | Path, with_discriminator: bool | None = None, half: bool = False
) -> Path:
    """Writes the file, in place of an earlier model file if there is one, and returns its path.

    Args:
        with_discriminator: keep the discriminator, if the model has one. Guidance needs it; plain fills do not.
            By default a published one is left out, since it is large.
        half: store the matrices as 16-bit numbers, which about halves the file.
    """
    path = Path(path).expanduser()
    check_path(path)
    model = _with_or_without_discriminator(model.for_export(), with_discriminator)
    weights = {name: np.asarray(_halved(array) if half else array, order="C") for name, array in model.weights.items()}
    if sum(array.nbytes for array in weights.values()) > MAX_BYTES:
        raise UserError(f"{model.name} is larger than the {MAX_BYTES >> 30} GB that a model file can hold.")
    settings = _shared_settings(model, has_discriminator(weights))
    about = {
        "format_version": migrations.FORMAT,
        "settings": settings,
        "stage": model.stage,
        "blind": model.causal_only,
        "card": dict(model.card),
    }
    with files.replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_member(_ABOUT), json.dumps(about, indent=2), zipfile.ZIP_DEFLATED)
        archive.writestr(_member(_VOCABULARY), model.vocabulary.to_json(), zipfile.ZIP_DEFLATED)
        _write_weights(archive, weights, settings)
    return path


def _with_or_without_discriminator(model: Model, wanted: bool | None) -> Model:
    if wanted and form_of(model.settings.discriminator) == FROM_FILE:
        raise UserError("A model file holds no code, and so no discriminator of your own. Export it without that.")
    if wanted is None and model.has_published_discriminator:
        log.warning(
            "The file leaves out the large discriminator, so its samples are not chosen by that. To keep it, give "
            "--with_discriminator."
        )
    keeps = model.settings.has_builtin_discriminator if wanted is None else wanted
    return model if keeps and model.has_discriminator else model.without_discriminator()


def check_path(path: Path, inputs: Iterable[str | Path] = ()) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give --output the name of a file, such as mine{SUFFIX}.")
    files.check_outputs([files.Output(path, "--output", _is_model_file)], inputs)


def shared(model: Model) -> Model:
    """The model in memory, with no more than a model file has: no path, column's name or fingerprint."""
    if form_of(model.settings.discriminator) == FROM_FILE:
        model = model.without_discriminator()
    config = migrations.config(_shared_settings(model, model.has_discriminator), migrations.FORMAT, model.name)
    weights = dict(model.weights)
    return dataclasses.replace(model, name=Path(model.name).name, config=config, weights=weights, fingerprints={})


def _halved(array: np.ndarray) -> np.ndarray:
    """Vectors stay exact: they take little room, and some hold counts. So does a matrix that 16 bits cannot hold."""
    if array.dtype != np.float32 or array.ndim < 2:
        return array
    with np.errstate(over="ignore"):
        halved = array.astype(np.float16)
    return halved if np.isfinite(halved).all() else array


def _write_weights(archive: zipfile.ZipFile, weights: dict[str, np.ndarray], settings: dict[str, Any]) -> None:
    """Goes through a temporary file, so that the weights are never in memory twice."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder, _WEIGHTS)
        try:
            # The weights repeat the settings, so that an edit to those shows as damage.
            safetensors.numpy.save_file(weights, scratch, metadata={"settings": json.dumps(settings)})
        except safetensors.SafetensorError as error:
            raise UserError(f"The weights could not be written to the temporary folder {folder} ({error}).") from None
        member = _member(_WEIGHTS)
        member.file_size = scratch.stat().st_size  # It tells the archive whether it needs 64-bit sizes.
        with scratch.open("rb") as source, archive.open(member, "w") as target:
            shutil.copyfileobj(source, target)


def read_model_file(path: Path) -> Model:
    """Raises UserError for a file that is damaged, newer, too large or of another kind."""
    with reading(path):
        if path.stat().st_size > MAX_BYTES + sum(_MOST_BYTES[name] for name in (_ABOUT, _VOCABULARY)):
            raise UserError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GB for a model file.")
        with path.open("rb") as file:
            if file.read(len(_ZIP_MAGIC)) != _ZIP_MAGIC:
                raise _other_kind(path)
        with zipfile.ZipFile(path) as archive:
            if _ABOUT not in archive.namelist():
                raise _other_kind(path)
            return _read(archive, path)


def _read(archive: zipfile.ZipFile, path: Path) -> Model:
    about = json.loads(_contents(archive, _ABOUT, path))
    version = int(about["format_version"])
    migrations.check_format(version, path)
    config = migrations.config(about["settings"], version, path)
    vocabulary = Vocabulary.from_json(_contents(archive, _VOCABULARY, path).decode("utf-8"))
    tensors = _contents(archive, _WEIGHTS, path)
    try:
        stored = safetensors.numpy.load(tensors)
    except safetensors.SafetensorError:
        raise DamageError(f"{path} is damaged: its weights cannot be read. Get a new copy.") from None
    if json.loads(_metadata(tensors)["settings"]) != about["settings"]:
        raise DamageError(f"{path} is damaged: its settings are not those of its weights. Get a new copy.")
    weights = {
        migrations.array_name(name, version): array.astype(np.float32) if array.dtype == np.float16 else array
        for name, array in stored.items()
    }
    return Model(path.stem, config, vocabulary, weights, str(about["stage"]), bool(about["blind"]), dict(about["card"]))


def _contents(archive: zipfile.ZipFile, name: str, path: Path) -> bytes:
    """A member, checked against its checksum. Weights hardly compress, so no member may outgrow the file by much."""
    size = archive.getinfo(name).file_size
    most = min(_MOST_BYTES[name], max(2 * path.stat().st_size, _MOST_BYTES[_VOCABULARY]))
    if size > most:
        raise UserError(f"{path} is refused: its {name} would unpack to {size:,} bytes, and the limit is {most:,}.")
    with archive.open(name) as member:
        return member.read(size + 1)  # With a size, a member that lies about its own is not unpacked further.


def _metadata(tensors: bytes) -> dict[str, str]:
    """safetensors starts with the length of its JSON header. Its library gives the metadata only of a file."""
    length = int.from_bytes(tensors[:8], "little")
    return json.loads(tensors[8 : 8 + length])["__metadata__"]


def _shared_settings(model: Model, with_discriminator: bool) -> dict[str, Any]:
    """The settings that using the model needs. Free text may be a path, so it goes in only as part of the shape."""
    family = model.settings
    shape = family.shape(with_discriminator)
    start = family.starts_from() or ""
    settings = {name: getattr(model.config.training, name) for name in _READING_SETTINGS}
    for field in dataclasses.fields(family):
        value = getattr(family, field.name)
        is_free_text = isinstance(value, str) and not field.metadata["choices"]
        if is_free_text and value and start.endswith(value):
            settings[field.name] = _UNNAMED_START
        elif field.name in shape or not is_free_text:
            settings[field.name] = value
    if family.has_published_discriminator:
        settings["discriminator"] = HUB_PREFIX + _UNNAMED_START
    return settings


def _member(name: str) -> zipfile.ZipInfo:
    """With a fixed date, so that the same model always gives the same file."""
    member = zipfile.ZipInfo(name)
    member.external_attr = 0o644 << 16
    return member


def _is_model_file(path: Path) -> bool:
    try:
        with reading(path), zipfile.ZipFile(path) as archive:
            return set(archive.namelist()) == _MOST_BYTES.keys()
    except DamageError:
        return False


def _other_kind(path: Path) -> UserError:
    return UserError(
        f"{path} is damaged, or is not a model file. Name a run folder, or a file from export --output=NAME{SUFFIX}."
    )
