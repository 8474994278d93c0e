"""Reading a published model's settings and weights, strictly: every tensor is used or known to be of no use."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors

from maskgan_tf.errors import UserError
from maskgan_tf.models.masked_lm.blocks import is_by_rows
from maskgan_tf.models.masked_lm.settings import Sizes


class Architecture(NamedTuple):
    """What an architecture calls things."""

    prefix: str
    size_keys: tuple[str, str, str, str]  # of layers, width, heads and inner width, in config.json
    activation_key: str
    block: str
    block_parts: tuple[str, ...]  # in the order of _BLOCK_PARTS
    head_parts: tuple[str, str, str]  # dense layer, norm, bias
    first_position: int = 0


_BLOCK_PARTS = ("query", "key", "value", "mix", "attention_norm", "expand", "contract", "output_norm")
_BERT = Architecture(
    "bert.",
    ("num_hidden_layers", "hidden_size", "num_attention_heads", "intermediate_size"),
    "hidden_act",
    "encoder.layer.{}.",
    (
        *("attention.self.query", "attention.self.key", "attention.self.value"),
        *("attention.output.dense", "attention.output.LayerNorm"),
        *("intermediate.dense", "output.dense", "output.LayerNorm"),
    ),
    ("cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm", "cls.predictions.bias"),
)
# By `model_type`.
ARCHITECTURES = {
    "bert": _BERT,
    "roberta": _BERT._replace(
        prefix="roberta.", head_parts=("lm_head.dense", "lm_head.layer_norm", "lm_head.bias"), first_position=2
    ),
    "distilbert": Architecture(
        "distilbert.",
        ("n_layers", "dim", "n_heads", "hidden_dim"),
        "activation",
        "transformer.layer.{}.",
        (
            *("attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin", "sa_layer_norm"),
            *("ffn.lin1", "ffn.lin2", "output_layer_norm"),
        ),
        ("vocab_transform", "vocab_layer_norm", "vocab_projector.bias"),
    ),
}
# Other tasks' heads, counters, and copies of the tied output matrix and its bias.
_UNUSED = re.compile(
    r"pooler\..*|cls\.seq_relationship\..*|.*position_ids|.*\.decoder\.(weight|bias)|vocab_projector\.weight"
)


def read_config(name: str, path: Path) -> tuple[Architecture, Sizes]:
    try:
        config = json.loads(path.read_text("utf-8-sig"))
        kind = config.get("model_type")
        if kind not in ARCHITECTURES:
            raise UserError(f"{name} is a model of the type {kind}. Supported are: {', '.join(ARCHITECTURES)}.")
        architecture = ARCHITECTURES[kind]
        usual = {
            architecture.activation_key: "gelu",
            "position_embedding_type": "absolute",
            "tie_word_embeddings": True,
            "is_decoder": False,
        }
        for key, value in usual.items():
            if config.get(key, value) != value:
                raise UserError(f"{name} has {key} = {config[key]}, and only {value} is supported.")
        layers, width, heads, inner_width = (int(config[key]) for key in architecture.size_keys)
        positions = int(config["max_position_embeddings"]) - architecture.first_position
        epsilon = float(config.get("layer_norm_eps", 1e-12))
        return architecture, Sizes(layers, width, heads, inner_width, positions, int(config["vocab_size"]), epsilon)
    except UserError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"The config.json of {name} is damaged or incomplete ({error}).") from None


class _Tensors:
    """A file's tensors, each of which is taken once."""

    def __init__(self, name: str, path: Path, prefix: str) -> None:
        self._name = name
        self._file = safetensors.safe_open(path, "numpy")
        self.left = {}
        for key in self._file.keys():  # noqa: SIM118 - it is not a dictionary
            plain = key.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias")
            self.left[plain] = key

    def take(self, key: str, *shape: int | None) -> np.ndarray:
        if key not in self.left:
            raise UserError(
                f"{self._name} lacks the tensor {key}. It must be a whole masked language model, with the head that "
                "predicts words, and not one made for another task."
            )
        value = self._file.get_tensor(self.left.pop(key))
        fits = value.ndim == len(shape) and all(n in (None, size) for n, size in zip(shape, value.shape, strict=True))
        if not fits:
            raise UserError(f"The tensor {key} of {self._name} does not have the shape that its config.json gives.")
        return value.astype(np.float32, copy=False)

    def dense(self, key: str, inputs: int, outputs: int) -> dict[str, np.ndarray]:
        kernel = self.take(f"{key}.weight", outputs, inputs)
        return {
            "kernel": kernel if is_by_rows(inputs, outputs) else kernel.T,
            "bias": self.take(f"{key}.bias", outputs),
        }

    def norm(self, key: str, width: int) -> dict[str, np.ndarray]:
        return {"gain": self.take(f"{key}.weight", width), "bias": self.take(f"{key}.bias", width)}


def read_weights(name: str, path: Path, architecture: Architecture, sizes: Sizes) -> dict[str, np.ndarray]:
    """The weights, under the names of `MaskedLmGenerator`'s."""
    try:
        tensors = _Tensors(name, path, architecture.prefix)
        layers = _embedding(tensors, architecture, sizes) | _head(tensors, architecture, sizes)
        for number in range(sizes.layers):
            block = _block(tensors, architecture, sizes, number)
            layers |= {f"transformer.blocks.{number}.{part}": weights for part, weights in block.items()}
    except (safetensors.SafetensorError, TypeError) as error:
        raise UserError(f"{path} cannot be read ({error}). Download it again.") from None
    if unknown := [key for key in tensors.left if not _UNUSED.fullmatch(key)]:
        raise UserError(f"{name} has tensors that its architecture does not, such as {unknown[0]}.")
    return {f"generator.{layer}.{key}": value for layer, weights in layers.items() for key, value in weights.items()}


Layers = dict[str, dict[str, np.ndarray]]


def _embedding(tensors: _Tensors, architecture: Architecture, sizes: Sizes) -> Layers:
    table = tensors.take("embeddings.word_embeddings.weight", sizes.pieces, sizes.width)
    first = architecture.first_position
    positions = tensors.take("embeddings.position_embeddings.weight", first + sizes.positions, sizes.width)[first:]
    if architecture.prefix != "distilbert.":  # Every token is of the first segment.
        positions = positions + tensors.take("embeddings.token_type_embeddings.weight", None, sizes.width)[0]
    return {
        "embedding": {"table": table, "positions": positions},
        "embedding.norm": tensors.norm("embeddings.LayerNorm", sizes.width),
    }


def _block(tensors: _Tensors, architecture: Architecture, sizes: Sizes, number: int) -> Layers:
    prefix = architecture.block.format(number)
    keys = {ours: prefix + theirs for ours, theirs in zip(_BLOCK_PARTS, architecture.block_parts, strict=True)}
    width = sizes.width
    key = tensors.dense(keys["key"], width, width)
    value = tensors.dense(keys["value"], width, width)
    return {
        "query": tensors.dense(keys["query"], width, width),
        "key_value": {part: np.concatenate([key[part].T, value[part].T]) for part in key},
        "mix": tensors.dense(keys["mix"], width, width),
        "attention_norm": tensors.norm(keys["attention_norm"], width),
        "expand": tensors.dense(keys["expand"], width, sizes.inner_width),
        "contract": tensors.dense(keys["contract"], sizes.inner_width, width),
        "output_norm": tensors.norm(keys["output_norm"], width),
    }


def _head(tensors: _Tensors, architecture: Architecture, sizes: Sizes) -> Layers:
    dense, norm, bias = architecture.head_parts
    return {
        "head": {"piece_bias": tensors.take(bias, sizes.pieces)},
        "head.transform": tensors.dense(dense, sizes.width, sizes.width),
        "head.norm": tensors.norm(norm, sizes.width),
    }
