"""Reading a published left-to-right model: its sizes, its vocabulary, and its weights under our names."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from maskgan_tf.errors import UserError
from maskgan_tf.models import hub
from maskgan_tf.models.blocks import stored_kernel
from maskgan_tf.models.layers import Weights
from maskgan_tf.models.settings import CausalLmSettings, Sizes
from maskgan_tf.text import conventions, tokenizer_files
from maskgan_tf.text.lookups import causal
from maskgan_tf.text.vocabulary import Vocabulary

Json = Mapping[str, Any]
Arrays = dict[str, np.ndarray]

_UNUSED = re.compile(r".*\.attn\.(masked_)?bias|.*\.inv_freq")  # Constants that older libraries stored.
# Ours, by the names that config.json has for them.
_ACTIVATIONS = {
    **dict.fromkeys(("gelu", "gelu_python"), "gelu"),
    **dict.fromkeys(("gelu_new", "gelu_pytorch_tanh", "gelu_fast"), "gelu_tanh"),
    **dict.fromkeys(("silu", "swish"), "silu"),
}


class _Design(NamedTuple):
    """One kind of published model."""

    prefix: str  # of the keys below the head
    usual: Json  # settings in config.json that must have these values, if they are there
    sizes: Callable[[Json], Sizes]
    outer: Callable[[hub.Tensors, Sizes], Arrays]  # the embedding and the last norm
    block: Callable[[hub.Tensors, Sizes, int], Arrays]


def _activation(config: Json, key: str, usual: str) -> str:
    name = config.get(key, usual)
    if name not in _ACTIVATIONS:
        raise UserError(f"The model has {key} = {name}. Supported are: {', '.join(_ACTIVATIONS)}.")
    return _ACTIVATIONS[name]


def _gpt2_sizes(config: Json) -> Sizes:
    width = int(config["n_embd"])
    return Sizes(
        layers=int(config["n_layer"]),
        width=width,
        heads=int(config["n_head"]),
        inner_width=int(config.get("n_inner") or 4 * width),
        positions=int(config["n_positions"]),
        pieces=int(config["vocab_size"]),
        epsilon=float(config.get("layer_norm_epsilon", 1e-5)),
        norm_first=True,
        activation=_activation(config, "activation_function", "gelu_new"),
    )


def _gpt2_outer(tensors: hub.Tensors, sizes: Sizes) -> Arrays:
    """The table's mean moves to the positions, which changes no probability.

    As published, it makes every logit about -100, where bfloat16 has steps of 0.5.
    """
    table = tensors.take_tied("wte.weight", "lm_head.weight", sizes.pieces, sizes.width)
    mean = table.mean(axis=0)
    return {
        "embedding.table": table - mean,
        "embedding.positions": tensors.take("wpe.weight", sizes.positions, sizes.width) + mean,
        "head.norm.gain": tensors.take("ln_f.weight", sizes.width),
        "head.norm.bias": tensors.take("ln_f.bias", sizes.width),
    }


def _gpt2_block(tensors: hub.Tensors, sizes: Sizes, number: int) -> Arrays:
    """GPT-2 stores a matrix as [inputs, outputs], with the queries, keys and values side by side."""
    width = sizes.width

    def dense(key: str, inputs: int, outputs: int) -> tuple[np.ndarray, np.ndarray]:
        prefix = f"h.{number}.{key}"
        return tensors.take(f"{prefix}.weight", inputs, outputs).T, tensors.take(f"{prefix}.bias", outputs)

    matrix, bias = dense("attn.c_attn", width, 3 * width)
    layers = {
        "query": (matrix[:width], bias[:width]),
        "key_value": (matrix[width:], bias[width:]),
        "mix": dense("attn.c_proj", width, width),
        "expand": dense("mlp.c_fc", width, sizes.inner_width),
        "contract": dense("mlp.c_proj", sizes.inner_width, width),
    }
    arrays: Arrays = {}
    for name, (matrix, bias) in layers.items():
        arrays |= {f"{name}.kernel": stored_kernel(matrix), f"{name}.bias": bias}
    for ours, theirs in (("attention_norm", "ln_1"), ("output_norm", "ln_2")):
        arrays[f"{ours}.gain"] = tensors.take(f"h.{number}.{theirs}.weight", width)
        arrays[f"{ours}.bias"] = tensors.take(f"h.{number}.{theirs}.bias", width)
    return arrays


def _llama_sizes(config: Json) -> Sizes:
    rotary = config.get("rope_scaling") or config.get("rope_parameters") or {}  # Its names in transformers 4 and 5.
    sizes = Sizes(
        layers=int(config["num_hidden_layers"]),
        width=int(config["hidden_size"]),
        heads=int(config["num_attention_heads"]),
        inner_width=int(config["intermediate_size"]),
        positions=int(config["max_position_embeddings"]),
        pieces=int(config["vocab_size"]),
        epsilon=float(config.get("rms_norm_eps", 1e-6)),
        norm="rms",
        norm_first=True,
        biases=False,
        activation=_activation(config, "hidden_act", "silu"),
        gated=True,
        key_heads=int(config.get("num_key_value_heads") or 0),
        rotary_base=hub.rotary_base(rotary, config.get("rope_theta") or 10_000),
    )
    if config.get("head_dim") not in (None, sizes.head_width):
        raise UserError(f"The model has head_dim = {config['head_dim']}, and only {sizes.head_width} is supported.")
    return sizes


def _llama_outer(tensors: hub.Tensors, sizes: Sizes) -> Arrays:
    return {
        "embedding.table": tensors.take_tied("embed_tokens.weight", "lm_head.weight", sizes.pieces, sizes.width),
        "head.norm.gain": tensors.take("norm.weight", sizes.width),
    }


def _llama_block(tensors: hub.Tensors, sizes: Sizes, number: int) -> Arrays:
    width = sizes.width

    def take(key: str, *shape: int) -> np.ndarray:
        return tensors.take(f"layers.{number}.{key}.weight", *shape)

    matrices = {
        "query": take("self_attn.q_proj", width, width),
        "key_value": np.concatenate([take(f"self_attn.{each}_proj", sizes.key_width, width) for each in "kv"]),
        "mix": take("self_attn.o_proj", width, width),
        "expand": take("mlp.gate_proj", sizes.inner_width, width),
        "multiplier": take("mlp.up_proj", sizes.inner_width, width),
        "contract": take("mlp.down_proj", width, sizes.inner_width),
    }
    return {f"{name}.kernel": stored_kernel(matrix) for name, matrix in matrices.items()} | {
        "attention_norm.gain": take("input_layernorm", width),
        "output_norm.gain": take("post_attention_layernorm", width),
    }


_GPT2_USUAL = {"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False, "add_cross_attention": False}
_LLAMA_USUAL = {"attention_bias": False, "mlp_bias": False}
# By `model_type`.
DESIGNS = {
    "gpt2": _Design("transformer.", _GPT2_USUAL, _gpt2_sizes, _gpt2_outer, _gpt2_block),
    "llama": _Design("model.", _LLAMA_USUAL, _llama_sizes, _llama_outer, _llama_block),
}


def load(repository: hub.Repository) -> tuple[CausalLmSettings, Vocabulary, Weights]:
    """The weights are fetched last, so that a model which cannot be read is refused before a large download."""
    name = repository.name
    config = repository.config()
    design = DESIGNS[config["model_type"]]
    for key, value in {**design.usual, "tie_word_embeddings": True}.items():
        if config.get(key, value) != value:
            raise UserError(f"{name} has {key} = {config[key]}, and only {value} is supported.")
    with repository.reading(hub.CONFIG):
        sizes = design.sizes(config)

    tokenizer_files.fetch(repository.file)
    files = tokenizer_files.read(repository.folder, causal_config=config)
    if not files.published.merges:
        raise UserError(f"The tokenizer of {name} is not GPT-2's byte-level BPE, which this kind of model needs.")
    vocabulary = conventions.with_usual_spacing(causal.vocabulary_of(files.published, files.adds_prefix_space))
    if vocabulary.output_size > sizes.pieces:
        raise UserError(f"The tokenizer of {name} has more pieces than its weights do. They do not belong together.")

    tensors = hub.Tensors(repository, lambda key: key.removeprefix(design.prefix), "AutoModelForCausalLM")
    arrays = design.outer(tensors, sizes)
    arrays["embedding.table"] = arrays["embedding.table"][: vocabulary.output_size]  # It may have spare rows.
    arrays["head.bias"] = np.zeros(vocabulary.output_size, np.float32)
    for number in range(sizes.layers):
        block = design.block(tensors, sizes, number)
        arrays |= {f"transformer.blocks.{number}.{key}": value for key, value in block.items()}
    tensors.check_all_taken(_UNUSED)
    settings = CausalLmSettings(pretrained=name, pretrained_revision=repository.revision, causal_sizes=sizes.to_json())
    return settings, vocabulary, {f"generator.{key}": np.ascontiguousarray(value) for key, value in arrays.items()}
