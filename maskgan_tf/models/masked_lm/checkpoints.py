"""Reading a published masked language model: its sizes, its vocabulary, and its weights under our names."""

import abc
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from maskgan_tf.errors import UserError
from maskgan_tf.models import hub
from maskgan_tf.models.blocks import stored_kernel
from maskgan_tf.models.layers import Weights
from maskgan_tf.models.masked_lm.networks import new_word_ids
from maskgan_tf.models.settings import MaskedLmSettings, Sizes
from maskgan_tf.text import pretrained, tokenizer_files
from maskgan_tf.text.vocabulary import Vocabulary

WINDOW = 96  # Tokens that an untrained model reads around a blank.

Layers = dict[str, dict[str, np.ndarray]]  # Each layer's weights, by our names.
Json = Mapping[str, Any]

_SIZE_KEYS = ("num_hidden_layers", "hidden_size", "num_attention_heads", "intermediate_size")
_BLOCK_PARTS = ("query", "key", "value", "mix", "attention_norm", "expand", "contract", "output_norm")
_UNUSED = re.compile(r"pooler\..*|cls\.seq_relationship\..*|.*position_ids")  # Other tasks' heads, and counters.


class Architecture(abc.ABC):
    """How one kind of published model describes itself, and what it calls its tensors."""

    prefix: str  # of the keys below the head
    table: str  # the embedding of pieces
    head_parts: tuple[str, str, str]  # dense layer, norm, bias
    decoder: str  # the output layer, which shares the embedding's matrix and the head's bias
    usual: Json  # settings in config.json that must have these values, if they are there

    @abc.abstractmethod
    def sizes(self, config: Json) -> Sizes: ...

    @abc.abstractmethod
    def body(self, tensors: hub.Tensors, config: Json, sizes: Sizes) -> Layers:
        """All but the embedding of pieces and the head."""


@dataclass(frozen=True)
class _Bert(Architecture):
    """BERT and its relatives, which differ in little but names."""

    prefix: str = "bert."
    table: str = "embeddings.word_embeddings"
    head_parts: tuple[str, str, str] = (
        "cls.predictions.transform.dense",
        "cls.predictions.transform.LayerNorm",
        "cls.predictions.bias",
    )
    decoder: str = "cls.predictions.decoder"
    size_keys: tuple[str, ...] = _SIZE_KEYS
    block: str = "encoder.layer.{}."
    block_parts: tuple[str, ...] = (  # in the order of _BLOCK_PARTS
        *("attention.self.query", "attention.self.key", "attention.self.value"),
        *("attention.output.dense", "attention.output.LayerNorm"),
        *("intermediate.dense", "output.dense", "output.LayerNorm"),
    )
    has_segments: bool = True
    positions_follow_padding: bool = False  # The first position is numbered one more than the padding token's id.

    usual = MappingProxyType(
        {"hidden_act": "gelu", "activation": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
    )

    def sizes(self, config: Json) -> Sizes:
        layers, width, heads, inner_width = (int(config[key]) for key in self.size_keys)
        positions = int(config["max_position_embeddings"]) - self._first_position(config)
        epsilon = float(config.get("layer_norm_eps", 1e-12))
        return Sizes(layers, width, heads, inner_width, positions, int(config["vocab_size"]), epsilon)

    def body(self, tensors: hub.Tensors, config: Json, sizes: Sizes) -> Layers:
        first = self._first_position(config)
        positions = tensors.take("embeddings.position_embeddings.weight", first + sizes.positions, sizes.width)[first:]
        if self.has_segments:  # Every token is of the first segment.
            positions = positions + tensors.take("embeddings.token_type_embeddings.weight", None, sizes.width)[0]
        layers = {
            "embedding": {"positions": positions},
            "embedding.norm": _norm(tensors, "embeddings.LayerNorm", sizes),
        }
        for number in range(sizes.layers):
            layers |= _in_block(number, self._block(tensors, self.block.format(number), sizes))
        return layers

    def _first_position(self, config: Json) -> int:
        return int(config.get("pad_token_id", 1)) + 1 if self.positions_follow_padding else 0

    def _block(self, tensors: hub.Tensors, prefix: str, sizes: Sizes) -> Layers:
        keys = {ours: prefix + theirs for ours, theirs in zip(_BLOCK_PARTS, self.block_parts, strict=True)}
        width = sizes.width
        key = _dense(tensors, keys["key"], width, width, sizes)
        value = _dense(tensors, keys["value"], width, width, sizes)
        return {
            "query": _dense(tensors, keys["query"], width, width, sizes),
            "key_value": {part: np.concatenate([key[part].T, value[part].T]) for part in key},
            "mix": _dense(tensors, keys["mix"], width, width, sizes),
            "attention_norm": _norm(tensors, keys["attention_norm"], sizes),
            "expand": _dense(tensors, keys["expand"], width, sizes.inner_width, sizes),
            "contract": _dense(tensors, keys["contract"], sizes.inner_width, width, sizes),
            "output_norm": _norm(tensors, keys["output_norm"], sizes),
        }


class _ModernBert(Architecture):
    """Warner et al. (2024): norms first, no biases, a gated feed-forward layer, rotary positions, local attention."""

    prefix = "model."
    table = "embeddings.tok_embeddings"
    head_parts = ("head.dense", "head.norm", "decoder.bias")
    decoder = "decoder"
    usual = MappingProxyType(
        {"hidden_activation": "gelu", "classifier_activation": "gelu", "decoder_bias": True, "rope_scaling": None}
        | dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias", "classifier_bias", "is_causal"), False)
    )

    def sizes(self, config: Json) -> Sizes:
        layers, width, heads, inner_width = (int(config[key]) for key in _SIZE_KEYS)
        sizes = Sizes(
            layers,
            width,
            heads,
            inner_width,
            positions=int(config["max_position_embeddings"]),
            pieces=int(config["vocab_size"]),
            epsilon=float(config.get("norm_eps", 1e-5)),
            norm_first=True,
            biases=False,
            gated=True,
            rotary_base=self._rotary_base(config, "full_attention", config.get("global_rope_theta", 160_000)),
            local_reach=int(config.get("local_attention", 128)) // 2,
            local_rotary_base=self._rotary_base(config, "sliding_attention", config.get("local_rope_theta", 10_000)),
        )
        if kinds := config.get("layer_types"):
            return replace(sizes, local_layers=[n for n in range(layers) if kinds[n] == "sliding_attention"])
        every = max(int(config.get("global_attn_every_n_layers", 3)), 1)
        return replace(sizes, local_layers=[n for n in range(layers) if n % every])

    def _rotary_base(self, config: Json, kind: str, otherwise: float) -> float:
        """transformers 5 writes it under `rope_parameters`."""
        parameters = config.get("rope_parameters") or {}
        return hub.rotary_base(parameters | (parameters.get(kind) or {}), otherwise)

    def body(self, tensors: hub.Tensors, config: Json, sizes: Sizes) -> Layers:
        layers = {
            "embedding.norm": _norm(tensors, "embeddings.norm", sizes),
            "transformer.final_norm": _norm(tensors, "final_norm", sizes),
        }
        width = sizes.width
        for number in range(sizes.layers):
            prefix = f"layers.{number}."
            query, key_value = np.split(tensors.take(f"{prefix}attn.Wqkv.weight", 3 * width, width), [width])
            expand, multiplier = np.split(tensors.take(f"{prefix}mlp.Wi.weight", 2 * sizes.inner_width, width), 2)
            matrices = {"query": query, "key_value": key_value, "expand": expand, "multiplier": multiplier}
            block = {part: {"kernel": stored_kernel(matrix)} for part, matrix in matrices.items()}
            block["mix"] = _dense(tensors, f"{prefix}attn.Wo", width, width, sizes)
            block["contract"] = _dense(tensors, f"{prefix}mlp.Wo", sizes.inner_width, width, sizes)
            block["output_norm"] = _norm(tensors, f"{prefix}mlp_norm", sizes)
            if number > 0:
                block["attention_norm"] = _norm(tensors, f"{prefix}attn_norm", sizes)
            layers |= _in_block(number, block)
        return layers


_ROBERTA = _Bert(
    prefix="roberta.",
    head_parts=("lm_head.dense", "lm_head.layer_norm", "lm_head.bias"),
    decoder="lm_head.decoder",
    positions_follow_padding=True,
)
# By `model_type`.
ARCHITECTURES: dict[str, Architecture] = {
    "bert": _Bert(),
    "camembert": _ROBERTA,
    "distilbert": _Bert(
        prefix="distilbert.",
        head_parts=("vocab_transform", "vocab_layer_norm", "vocab_projector.bias"),
        decoder="vocab_projector",
        size_keys=("n_layers", "dim", "n_heads", "hidden_dim"),
        block="transformer.layer.{}.",
        block_parts=(
            *("attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin", "sa_layer_norm"),
            *("ffn.lin1", "ffn.lin2", "output_layer_norm"),
        ),
        has_segments=False,
    ),
    "modernbert": _ModernBert(),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
}


def load(repository: hub.Repository) -> tuple[MaskedLmSettings, Vocabulary, Weights]:
    """A model that predicts words."""
    architecture, sizes, vocabulary, tensors = _open(repository, "AutoModelForMaskedLM")
    table = tensors.take_tied(
        f"{architecture.table}.weight", f"{architecture.decoder}.weight", sizes.pieces, sizes.width
    )
    layers = _head(tensors, architecture, sizes, vocabulary) | architecture.body(tensors, repository.config(), sizes)
    layers.setdefault("embedding", {})["table"] = table
    tensors.check_all_taken(_UNUSED)
    weights = {f"generator.{layer}.{key}": value for layer, own in layers.items() for key, value in own.items()}
    settings = MaskedLmSettings(
        pretrained=repository.name, pretrained_revision=repository.revision, pretrained_sizes=sizes.to_json()
    )
    return settings, vocabulary, weights


def load_tagger(repository: hub.Repository, tags: int) -> tuple[Sizes, Vocabulary, Weights]:
    """A model that gives each piece one of so many tags. The weights are a `PieceEncoder`'s, and the `classifier`'s."""
    architecture, sizes, vocabulary, tensors = _open(repository, "AutoModelForTokenClassification")
    layers = architecture.body(tensors, repository.config(), sizes)
    table = tensors.take(f"{architecture.table}.weight", sizes.pieces, sizes.width)
    layers.setdefault("embedding", {})["table"] = table
    layers["classifier"] = {
        "kernel": tensors.take("classifier.weight", tags, sizes.width).T,
        "bias": tensors.take("classifier.bias", tags),
    }
    tensors.check_all_taken(_UNUSED)
    named = ((layer.removeprefix("transformer."), own) for layer, own in layers.items())
    return sizes, vocabulary, {f"{layer}.{key}": value for layer, own in named for key, value in own.items()}


def _open(repository: hub.Repository, auto_class: str) -> tuple[Architecture, Sizes, Vocabulary, hub.Tensors]:
    """The weights are fetched last, so that a model which cannot be read is refused before a large download."""
    name = repository.name
    config = repository.config()
    with repository.reading(hub.CONFIG):
        architecture = _architecture(name, config)
        sizes = architecture.sizes(config)
    tokenizer_files.fetch(repository.file)
    vocabulary = pretrained.vocabulary_from(repository.folder)
    assert vocabulary.published
    if len(vocabulary.published.pieces) > sizes.pieces:
        raise UserError(f"The tokenizer of {name} has more pieces than its weights do. They do not belong together.")

    def rename(key: str) -> str:
        return key.removeprefix(architecture.prefix).replace(".gamma", ".weight").replace(".beta", ".bias")

    return architecture, sizes, vocabulary, hub.Tensors(repository, rename, auto_class)


def _architecture(name: str, config: Json) -> Architecture:
    kind = config.get("model_type")
    if kind not in ARCHITECTURES:
        raise UserError(
            f"{name} is a model of the type {kind}. Supported are: {', '.join(ARCHITECTURES)}, gpt2, llama."
        )
    architecture = ARCHITECTURES[kind]
    for key, value in {**architecture.usual, "tie_word_embeddings": True}.items():
        if config.get(key, value) != value:
            raise UserError(f"{name} has {key} = {config[key]}, and only {value} is supported.")
    return architecture


def _in_block(number: int, parts: Layers) -> Layers:
    return {f"transformer.blocks.{number}.{part}": weights for part, weights in parts.items()}


def _dense(tensors: hub.Tensors, key: str, inputs: int, outputs: int, sizes: Sizes) -> dict[str, np.ndarray]:
    kernel = stored_kernel(tensors.take(f"{key}.weight", outputs, inputs))
    return {"kernel": kernel} | ({"bias": tensors.take(f"{key}.bias", outputs)} if sizes.biases else {})


def _norm(tensors: hub.Tensors, key: str, sizes: Sizes) -> dict[str, np.ndarray]:
    gain = tensors.take(f"{key}.weight", sizes.width)
    return {"gain": gain} | ({"bias": tensors.take(f"{key}.bias", sizes.width)} if sizes.biases else {})


def _head(tensors: hub.Tensors, architecture: Architecture, sizes: Sizes, vocabulary: Vocabulary) -> Layers:
    """What only a corpus teaches starts at zero."""
    dense, norm, bias = architecture.head_parts
    return {
        "head": {
            "piece_bias": tensors.take_tied(bias, f"{architecture.decoder}.bias", sizes.pieces),
            "word_bias": np.zeros(vocabulary.output_size, np.float32),
            "new_words": np.zeros((len(new_word_ids(vocabulary)), sizes.width), np.float32),
        },
        "head.transform": _dense(tensors, dense, sizes.width, sizes.width, sizes),
        "head.norm": _norm(tensors, norm, sizes),
    }
