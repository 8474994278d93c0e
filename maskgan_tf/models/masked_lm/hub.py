"""Finding a published model, in a folder or on the Hugging Face hub. Only JSON, text and safetensors are read."""

import logging
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from maskgan_tf.errors import UserError
from maskgan_tf.models.layers import Weights
from maskgan_tf.models.masked_lm import checkpoints, head
from maskgan_tf.models.masked_lm.settings import MaskedLmSettings
from maskgan_tf.text import pretrained
from maskgan_tf.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

WINDOW = 96  # Tokens that an untrained model reads around a blank.
_CONFIG = "config.json"
_WEIGHTS = "model.safetensors"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


class Published(NamedTuple):
    """A model as it comes."""

    settings: MaskedLmSettings
    vocabulary: Vocabulary
    weights: Weights


def load(name: str) -> Published:
    """From the folder of that name if there is one, and otherwise from the hub."""
    folder = Path(name).expanduser()
    revision = None
    if not folder.is_dir():
        folder = _download(name)
        revision = folder.name
    architecture, sizes = checkpoints.read_config(name, _existing(name, folder / _CONFIG))
    weights = checkpoints.read_weights(name, _existing(name, folder / _WEIGHTS), architecture, sizes)
    vocabulary = pretrained.vocabulary_from(folder)
    assert vocabulary.published
    if len(vocabulary.published.pieces) > sizes.pieces:
        raise UserError(f"The tokenizer of {name} has more pieces than its weights do. They do not belong together.")
    weights |= {  # What only a corpus teaches.
        "generator.head.word_bias": np.zeros(vocabulary.outputs, np.float32),
        "generator.head.new_words": np.zeros((len(head.new_word_ids(vocabulary)), sizes.width), np.float32),
    }
    settings = MaskedLmSettings(pretrained=name, pretrained_revision=revision, pretrained_sizes=sizes.to_json())
    return Published(settings, vocabulary, weights)


def _existing(name: str, path: Path) -> Path:
    if path.is_file():
        return path
    if path.name == _WEIGHTS:
        raise UserError(
            f"{name} has no {_WEIGHTS}. Weights in other formats can run code when they are opened, so they are "
            "never read. Save the model as one safetensors file."
        )
    raise UserError(f"{name} has no {path.name}, so it is not a Hugging Face model.")


def _download(name: str) -> Path:
    """The folder of one revision in the hub's cache. The small file that says what the model is comes first."""
    if not _HUB_NAME.fullmatch(name):
        raise UserError(
            f"There is no folder {name}, and that is not a name such as distilbert/distilbert-base-uncased."
        )
    import huggingface_hub
    from huggingface_hub import constants, errors

    try:
        if not isinstance(huggingface_hub.try_to_load_from_cache(name, _CONFIG), str):
            # One try, to fail at once without a network. A download itself tries again for half a minute.
            url = huggingface_hub.hf_hub_url(name, _CONFIG)
            huggingface_hub.get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        config = Path(huggingface_hub.hf_hub_download(name, _CONFIG))
        checkpoints.read_config(name, config)
        folder = config.parent
        if not (folder / _WEIGHTS).exists():
            log.info("Downloading %s.", name)
        for file in (*pretrained.TOKENIZER_FILES, _WEIGHTS):
            try:
                huggingface_hub.hf_hub_download(name, file, revision=folder.name)
            except errors.RemoteEntryNotFoundError:
                continue  # No model has every kind of tokenizer file.
            except errors.LocalEntryNotFoundError:
                if file == _WEIGHTS:
                    raise
    except UserError:
        raise
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError, errors.HFValidationError):
        raise UserError(
            f"There is no folder {name}, and no public model of that name on the Hugging Face hub. "
            "Try distilbert/distilbert-base-uncased."
        ) from None
    except Exception as error:  # The client lets through whatever the network or the disk raises.
        cause = " ".join(str(error.__cause__ or error).split())[:200]
        raise UserError(
            f"Could not download {name} ({cause}).\nCheck the name and the network, or name a folder that holds it."
        ) from None
    return folder
