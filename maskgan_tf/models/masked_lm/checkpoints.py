"""Reading a published masked language model: its sizes, its vocabulary, and its weights under our names."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from maskgan_tf.errors import UserError
from maskgan_tf.models import hub
from maskgan_tf.models.blocks import is_by_rows
from maskgan_tf.models.layers import Weights
from maskgan_tf.models.masked_lm.networks import new_word_ids
from maskgan_tf.models.settings import MaskedLmSettings, Sizes
from maskgan_tf.text import pretrained, tokenizer_files
from maskgan_tf.text.vocabulary import Vocabulary

WINDOW = 96  # Tokens that an untrained model reads around a blank.

Layers = dict[str, dict[str, np.ndarray]]  # Each layer's weights, by our names.


class Architecture(NamedTuple):
    """What an architecture calls things."""

    prefix: str
    size_keys: tuple[str, str, str, str]  # of layers, width, heads and inner width, in config.json
    activation_key: str
    block: str
    block_parts: tuple[str, ...]  # in the order of _BLOCK_PARTS
    head_parts: tuple[str, str, str]  # dense layer, norm, bias
    decoder: str  # the output layer, which shares the embedding's matrix and the head's bias
    has_segments: bool = True
    positions_follow_padding: bool = False  # The first position is numbered one more than the padding token's id.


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
    "cls.predictions.decoder",
)
# By `model_type`.
ARCHITECTURES = {
    "bert": _BERT,
    "roberta": _BERT._replace(
        prefix="roberta.",
        head_parts=("lm_head.dense", "lm_head.layer_norm", "lm_head.bias"),
        decoder="lm_head.decoder",
        positions_follow_padding=True,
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
        "vocab_projector",
        has_segments=False,
    ),
}
_UNUSED = re.compile(r"pooler\..*|cls\.seq_relationship\..*|.*position_ids")  # Other tasks' heads, and counters.


def load(name: str) -> tuple[MaskedLmSettings, Vocabulary, Weights]:
    """The weights are fetched last, so that a model which cannot be read is refused before a large download."""
    repository = hub.Repository(name)
    config = repository.config()
    with repository.reading(hub.CONFIG):
        architecture = _architecture(name, config)
        first_position = int(config.get("pad_token_id", 1)) + 1 if architecture.positions_follow_padding else 0
        sizes = _sizes(config, architecture, first_position)
    tokenizer_files.fetch(repository.file)
    vocabulary = pretrained.vocabulary_from(repository.folder)
    assert vocabulary.published
    if len(vocabulary.published.pieces) > sizes.pieces:
        raise UserError(f"The tokenizer of {name} has more pieces than its weights do. They do not belong together.")

    def rename(key: str) -> str:
        return key.removeprefix(architecture.prefix).replace(".gamma", ".weight").replace(".beta", ".bias")

    tensors = hub.Tensors(repository, rename)
    layers = _embedding(tensors, architecture, sizes, first_position) | _head(tensors, architecture, sizes, vocabulary)
    for number in range(sizes.layers):
        layers |= _block(tensors, architecture, sizes, number)
    tensors.check_all_taken(_UNUSED)
    weights = {f"generator.{layer}.{key}": value for layer, own in layers.items() for key, value in own.items()}
    settings = MaskedLmSettings(
        pretrained=name, pretrained_revision=repository.revision, pretrained_sizes=sizes.to_json()
    )
    return settings, vocabulary, weights


def _architecture(name: str, config: Mapping[str, Any]) -> Architecture:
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
    return architecture


def _sizes(config: Mapping[str, Any], architecture: Architecture, first_position: int) -> Sizes:
    layers, width, heads, inner_width = (int(config[key]) for key in architecture.size_keys)
    positions = int(config["max_position_embeddings"]) - first_position
    epsilon = float(config.get("layer_norm_eps", 1e-12))
    return Sizes(layers, width, heads, inner_width, positions, int(config["vocab_size"]), epsilon)


def _dense(tensors: hub.Tensors, key: str, inputs: int, outputs: int) -> dict[str, np.ndarray]:
    kernel = tensors.take(f"{key}.weight", outputs, inputs)
    return {"kernel": kernel if is_by_rows(inputs, outputs) else kernel.T, "bias": tensors.take(f"{key}.bias", outputs)}


def _norm(tensors: hub.Tensors, key: str, width: int) -> dict[str, np.ndarray]:
    return {"gain": tensors.take(f"{key}.weight", width), "bias": tensors.take(f"{key}.bias", width)}


def _embedding(tensors: hub.Tensors, architecture: Architecture, sizes: Sizes, first_position: int) -> Layers:
    output_matrix = f"{architecture.decoder}.weight"
    table = tensors.take_tied("embeddings.word_embeddings.weight", output_matrix, sizes.pieces, sizes.width)
    positions = tensors.take("embeddings.position_embeddings.weight", first_position + sizes.positions, sizes.width)
    positions = positions[first_position:]
    if architecture.has_segments:  # Every token is of the first segment.
        positions = positions + tensors.take("embeddings.token_type_embeddings.weight", None, sizes.width)[0]
    return {
        "embedding": {"table": table, "positions": positions},
        "embedding.norm": _norm(tensors, "embeddings.LayerNorm", sizes.width),
    }


def _block(tensors: hub.Tensors, architecture: Architecture, sizes: Sizes, number: int) -> Layers:
    prefix = architecture.block.format(number)
    keys = {ours: prefix + theirs for ours, theirs in zip(_BLOCK_PARTS, architecture.block_parts, strict=True)}
    width = sizes.width
    key = _dense(tensors, keys["key"], width, width)
    value = _dense(tensors, keys["value"], width, width)
    layers = {
        "query": _dense(tensors, keys["query"], width, width),
        "key_value": {part: np.concatenate([key[part].T, value[part].T]) for part in key},
        "mix": _dense(tensors, keys["mix"], width, width),
        "attention_norm": _norm(tensors, keys["attention_norm"], width),
        "expand": _dense(tensors, keys["expand"], width, sizes.inner_width),
        "contract": _dense(tensors, keys["contract"], sizes.inner_width, width),
        "output_norm": _norm(tensors, keys["output_norm"], width),
    }
    return {f"transformer.blocks.{number}.{part}": weights for part, weights in layers.items()}


def _head(tensors: hub.Tensors, architecture: Architecture, sizes: Sizes, vocabulary: Vocabulary) -> Layers:
    """What only a corpus teaches starts at zero."""
    dense, norm, bias = architecture.head_parts
    return {
        "head": {
            "piece_bias": tensors.take_tied(bias, f"{architecture.decoder}.bias", sizes.pieces),
            "word_bias": np.zeros(vocabulary.output_size, np.float32),
            "new_words": np.zeros((len(new_word_ids(vocabulary)), sizes.width), np.float32),
        },
        "head.transform": _dense(tensors, dense, sizes.width, sizes.width),
        "head.norm": _norm(tensors, norm, sizes.width),
    }
