"""The original's checkpoints: their variable names, their gate order, and the architecture they imply."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from maskgan_tf.errors import UserError

log = logging.getLogger(__name__)

Arrays = Mapping[str, np.ndarray]

_NETWORKS = {"gen": "generator", "dis": "discriminator"}
_NAMES = {
    "gen/encoder/rnn/embedding": "generator.trunk.encoder.embedding.table",
    "gen/decoder/rnn/softmax_b": "generator.softmax_bias",
    "dis/decoder/rnn/weights": "discriminator.head.kernel",
    "dis/decoder/rnn/biases": "discriminator.head.bias",
    "critic/rnn/weights": "critic.head.kernel",
    "critic/rnn/biases": "critic.head.bias",
    **{
        f"{old}/{theirs}": f"{new}.{ours}"
        for old, new in _NETWORKS.items()
        for theirs, ours in {
            "decoder/rnn/embedding": "embedding.table",
            "encoder/rnn/missing_embedding": "trunk.encoder.missing",
            "decoder/attention_keys/weights": "trunk.readout.keys",
            "decoder/rnn/attention_construct/weights": "trunk.readout.mix",
            "decoder/attention_score/attnW": "trunk.readout.query",
            "decoder/attention_score/attnV": "trunk.readout.score",
        }.items()
    },
    **{f"{scope}/embedding": "generator.embedding.table" for scope in ("Model", "model")},
    **{f"{scope}/softmax_b": "generator.softmax_bias" for scope in ("Model", "model")},
}
_CELL = re.compile(
    r"(?:(gen|dis)/(encoder|decoder)/rnn|[Mm]odel/RNN)/multi_rnn_cell/cell_(\d+)/basic_lstm_cell/(kernel|bias)"
)
_BOOKKEEPING = re.compile(
    r"global_step|learning_rate|.*/Adam(_\d+)?|(.*/)?(beta[12]_power|Variable)(_\d+)?|.*ExponentialMovingAverage.*"
)


def find_prefix(path: Path) -> str:
    """The newest checkpoint in a folder or its `train/`, or the one that a prefix or file names."""
    prefix = re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", str(path))
    if Path(f"{prefix}.index").is_file():
        return prefix
    # By step, since the `checkpoint` file's paths break when the folder moves.
    found = [*path.glob("*.index"), *path.glob("train/*.index")]
    if not found:
        raise UserError(
            f"There is no checkpoint at {path}. Give a prefix such as train/model.ckpt-1000, or its folder."
        )
    return str(max(found, key=_step_in_name)).removesuffix(".index")


def _step_in_name(index: Path) -> int:
    match = re.search(r"-(\d+)$", index.stem)
    return int(match[1]) if match else 0


def read(prefix: str) -> tuple[dict[str, np.ndarray], int]:
    """The weights under this package's names, and the global step. Every tensor is accounted for."""
    try:
        reader = tf.train.load_checkpoint(prefix)
        names = sorted(reader.get_variable_to_shape_map())
        if not any(_NAMES.get(name) == "generator.embedding.table" for name in names):
            raise UserError(
                f"{prefix} is not a checkpoint of MaskGAN or its language model: it has no gen/decoder/rnn/embedding."
            )
        theirs = {name: reader.get_tensor(name) for name in names if not _BOOKKEEPING.fullmatch(name)}
        step = int(reader.get_tensor("global_step")) if "global_step" in names else 0
    except (tf.errors.OpError, RuntimeError, IndexError) as error:
        raise UserError(f"{prefix} cannot be read; it may be damaged or incomplete ({str(error)[:150]}).") from None
    left_out = []
    if "dis/encoder/rnn/missing_embedding" not in theirs:
        left_out = [name for name in theirs if name.startswith("dis/")]
    kept = {name: value for name, value in theirs.items() if name not in left_out}
    if left_out:
        log.warning("Left out the %d tensors of its discriminator: only seq2seq_vd can be imported.", len(left_out))
    if unknown := [name for name in kept if name not in _NAMES and not _CELL.fullmatch(name)]:
        raise UserError(f"{prefix} has tensors that a seq2seq_vd model does not: {', '.join(unknown[:5])}.")
    log.info(
        "%s: %d weights imported; %d counters and optimizer slots left out.",
        prefix,
        len(kept),
        len(names) - len(theirs),
    )
    return renamed(kept), step


def renamed(theirs: Arrays) -> dict[str, np.ndarray]:
    """Splits each cell's kernel into its input and recurrent halves, and reorders its gates."""
    ours = {}
    for name, value in theirs.items():
        if not (cell := _CELL.fullmatch(name)):
            ours[_NAMES[name]] = value
            continue
        stack = "encoder.lstm" if cell[2] == "encoder" else "decoder"
        layer = f"{_NETWORKS[cell[1] or 'gen']}.trunk.{stack}.cells.{cell[3]}"
        i, g, f, o = np.array_split(value, 4, axis=-1)
        value = np.concatenate([i, f, g, o], axis=-1)
        if cell[4] == "bias":
            ours[f"{layer}.bias"] = value
        else:
            ours[f"{layer}.kernel"], ours[f"{layer}.recurrent"] = np.array_split(value, 2)
    return ours


def is_language_model(weights: Arrays) -> bool:
    return not any(name.startswith("generator.trunk.encoder.") for name in weights)


def _attention(weights: Arrays) -> str:
    if "generator.trunk.readout.score" in weights:
        return "bahdanau"
    return "luong" if "generator.trunk.readout.keys" in weights else "none"


def architecture(weights: Arrays) -> dict[str, Any]:
    """The model settings under which these weights compute what the original did."""

    def depth(network: str) -> int:
        return sum(bool(re.fullmatch(rf"{network}\.trunk\.decoder\.cells\.\d+\.bias", name)) for name in weights)

    settings = {
        "architecture": "paper",
        "rnn_size": weights["generator.embedding.table"].shape[-1],
        "num_layers": max(depth("generator"), 1),
        "attention": _attention(weights),
        "encoder_embedding": "separate" if "generator.trunk.encoder.embedding.table" in weights else "shared",
    }
    if not is_language_model(weights):
        settings |= {"encoder_reads": "inputs", "label_every_step": False}
    if "discriminator.trunk.encoder.missing" in weights:
        settings |= {
            "discriminator": "seq2seq",
            "dis_rnn_size": weights["discriminator.trunk.encoder.missing"].shape[-1],
            "dis_num_layers": max(depth("discriminator"), 1),
            "dis_embedding": "separate" if "discriminator.embedding.table" in weights else "shared",
            "critic_context": "critic.head.kernel" not in weights,
        }
    return settings
