"""The files of a published model, from a folder or the Hugging Face hub. Only JSON, text and safetensors are read."""

import contextlib
import json
import logging
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors
from huggingface_hub import constants, errors

from maskgan_tf.errors import UserError

log = logging.getLogger(__name__)

CONFIG = "config.json"
_WEIGHTS = "model.safetensors"
_SHARD_INDEX = "model.safetensors.index.json"
_SHARD = re.compile(r"\w[\w.-]*\.safetensors")
_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*(?:/\w[\w.-]*)?)(?:@(?P<revision>\w[\w.-]*(?:/\w[\w.-]*)*))?")
_CONVERT = (
    "import transformers as t; "
    '[c.from_pretrained({}, revision={}).save_pretrained("converted") for c in (t.{}, t.AutoTokenizer)]'
)


class Repository:
    """One revision of a published model: the folder of that name if there is one, and otherwise the hub's.

    Attributes:
        folder: where its files are, once `file` has been asked for them.
        revision: the hub's commit; None for a folder.
    """

    def __init__(self, name: str) -> None:
        """`name` is a folder, or `NAME` or `NAME@REVISION` on the hub."""
        self.name = name
        self.folder = Path(name).expanduser()
        self.revision: str | None = None
        self._hub_failure: Exception | None = None
        if self.folder.is_dir():
            return
        parts = _HUB_NAME.fullmatch(name)
        if parts is None:
            raise UserError(
                f"There is no folder {name}, and that is not a name such as distilbert/distilbert-base-uncased."
            )
        self._repository = parts["repository"]
        with self._explaining_failures():
            self.folder = self._download_config(parts["revision"]).parent
        self.revision = self.folder.name

    def file(self, name: str) -> Path | None:
        """The path of a file, which is downloaded if need be. None only if the model is known not to have it."""
        path = self.folder / name
        if self.revision is not None and not path.is_file():
            with self._explaining_failures():
                self._download(name)
        return path if path.is_file() else None

    def config(self) -> dict[str, Any]:
        path = self.file(CONFIG)
        if path is None:
            raise UserError(f"{self.name} has no {CONFIG}, so it is not a Hugging Face model.")
        with self.reading(CONFIG):
            return dict(json.loads(path.read_text("utf-8-sig")))

    def weight_files(self, auto_class: str) -> list[Path]:
        """Its one safetensors file, or all of its shards. `auto_class` is what `transformers` opens it with."""
        if whole := self.file(_WEIGHTS):
            return [whole]
        index = self.file(_SHARD_INDEX)
        if index is None:
            source = self._repository if self.revision else str(self.folder)
            program = _CONVERT.format(json.dumps(source), json.dumps(self.revision or "main"), auto_class)
            raise UserError(
                f"{self.name} has no {_WEIGHTS}. Weights in other formats can run code when they are opened, so they "
                "are never read. If a pull request on the hub adds safetensors, name it as NAME@refs/pr/NUMBER. "
                f"Or, if you trust the model, convert it and name the new folder:\npython -c {shlex.quote(program)}"
            )
        with self.reading(_SHARD_INDEX):
            shards = sorted(set(json.loads(index.read_text("utf-8-sig"))["weight_map"].values()))
            if not all(_SHARD.fullmatch(shard) for shard in shards):
                raise ValueError("it lists a file that is not a shard")
        if lacking := [shard for shard in shards if self.file(shard) is None]:
            raise UserError(f"{self.name} lacks {lacking[0]}, which holds a part of its weights.")
        return [self.folder / shard for shard in shards]

    @contextlib.contextmanager
    def reading(self, file: str) -> Iterator[None]:
        """Turns whatever a damaged JSON file raises into one plain error."""
        try:
            yield
        except UserError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise UserError(f"The {file} of {self.name} is damaged or incomplete ({error}).") from None

    def _download_config(self, revision: str | None) -> Path:
        """Asks the hub once, since a download tries again for half a minute. If it fails, the cache serves."""
        try:
            url = huggingface_hub.hf_hub_url(self._repository, CONFIG, revision=revision)
            huggingface_hub.get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        except Exception as error:
            cached = huggingface_hub.try_to_load_from_cache(self._repository, CONFIG, revision=revision)
            if not isinstance(cached, str):
                raise
            self._hub_failure = error
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(self._repository, CONFIG, revision=revision))

    def _download(self, file: str) -> None:
        if huggingface_hub.try_to_load_from_cache(self._repository, file, revision=self.revision) is not None:
            return  # The cache remembers that the hub has no such file.
        if self._hub_failure:
            if any(self.folder.glob("*.safetensors")):
                return  # Weights are fetched last, or with everything else, so the model has no such file.
            raise self._hub_failure
        if _SHARD.fullmatch(file):
            log.info("Downloading %s of %s.", file, self.name)
        try:
            huggingface_hub.hf_hub_download(self._repository, file, revision=self.revision)
        except (errors.RemoteEntryNotFoundError, errors.LocalEntryNotFoundError) as error:
            # A mirror's 404 may lack the hub's error code, and the client then wraps it.
            responses = (getattr(each, "response", None) for each in (error, error.__cause__))
            if not any(response is not None and response.status_code == 404 for response in responses):
                raise

    @contextlib.contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except errors.GatedRepoError:
            raise UserError(
                f"{self._repository} is a gated model. Accept its licence on its page on the Hugging Face hub, and "
                "then log in with `hf auth login`, or set HF_TOKEN."
            ) from None
        except errors.RevisionNotFoundError:
            raise UserError(f"The Hugging Face hub has {self._repository}, but not the revision {self.name}.") from None
        except errors.RemoteEntryNotFoundError:
            raise UserError(f"{self.name} has no {CONFIG}, so it is not a model that can be read.") from None
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            raise UserError(
                f"There is no folder {self.name}, and no public model of that name on the Hugging Face hub. "
                "Try distilbert/distilbert-base-uncased. For a private model, log in with `hf auth login`."
            ) from None
        except Exception as error:  # The client lets through whatever the network or the disk raises.
            cause = " ".join(str(error.__cause__ or error).split())[:200]
            raise UserError(
                f"Could not download {self.name} ({cause}).\n"
                "Check the name and the network and try again, or name a folder that holds the model."
            ) from None


def rotary_base(parameters: Mapping[str, Any], otherwise: float) -> float:
    """From a config's `rope_parameters`, which may ask for nothing but a base."""
    for key, usual in (("rope_type", "default"), ("type", "default"), ("partial_rotary_factor", 1)):
        if parameters.get(key, usual) != usual:
            raise UserError(f"The model's rotary positions have {key} = {parameters[key]}. Only {usual} is supported.")
    return float(parameters.get("rope_theta") or otherwise)


class Tensors:
    """A published model's weights, read strictly: each tensor is taken once, or is known to be of no use."""

    def __init__(self, repository: Repository, rename: Callable[[str], str], auto_class: str) -> None:
        """`rename` turns a stored key into the one that the tensor is asked for by."""
        self._name = repository.name
        self._left: dict[str, tuple[Path, str]] = {}  # The file and the stored key of each tensor not yet taken.
        for path in repository.weight_files(auto_class):
            with self._reading(), safetensors.safe_open(path, "numpy") as file:
                self._left |= {rename(key): (path, key) for key in file.keys()}  # noqa: SIM118 - it is not a dictionary

    def take(self, key: str, *shape: int | None) -> np.ndarray:
        """The tensor as float32. None in `shape` allows any size."""
        if key not in self._left:
            raise UserError(
                f"{self._name} lacks the tensor {key}. It must be a whole language model, with the head that "
                "predicts words, and not one made for another task."
            )
        path, stored_key = self._left.pop(key)
        with self._reading(), safetensors.safe_open(path, "numpy", backend="pread") as file:  # Quicker than mapping it.
            value = file.get_tensor(stored_key)
        fits = value.ndim == len(shape) and all(n in (None, size) for n, size in zip(shape, value.shape, strict=True))
        if not fits:
            raise UserError(f"The tensor {key} of {self._name} does not have the shape that its {CONFIG} gives.")
        return value.astype(np.float32, copy=False)

    def take_tied(self, key: str, twin: str, *shape: int | None) -> np.ndarray:
        """A tensor that two layers share. A file may hold it under either key, or under both."""
        if twin not in self._left:
            return self.take(key, *shape)
        value = self.take(twin, *shape)
        if key in self._left and not np.array_equal(value, self.take(key, *shape)):
            raise UserError(f"In {self._name}, {twin} differs from {key}. Only a model that ties them is supported.")
        return value

    def check_all_taken(self, unused: re.Pattern[str]) -> None:
        if unknown := [key for key in self._left if not unused.fullmatch(key)]:
            raise UserError(f"{self._name} has tensors that its architecture does not, such as {unknown[0]}.")

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (safetensors.SafetensorError, TypeError) as error:
            raise UserError(f"The weights of {self._name} cannot be read ({error}). Download them again.") from None
