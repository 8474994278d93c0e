"""Tiny random checkpoints of ModernBERT and XLM-RoBERTa, which `transformers` can load too."""

import base64
import json
import zlib

import numpy as np
from safetensors.numpy import save_file

from maskgan_tf.text.lookups.byte_pairs import byte_characters
from tests import tiny_bert
from tests.tiny_bert import INNER, WIDTH

MERGES = ["h e", "Ġ t", "Ġt he", "t he", "a t", "Ġ c", "Ġc at", "Ġ a", "Ã ©", "Ġ Ġ", "1 2"]
BYTE_PIECES = [*byte_characters(), *(merge.replace(" ", "") for merge in MERGES)]
ADDED = ["   ", "  ", "[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]"]

SCORED_PIECES = {
    **dict.fromkeys(["<s>", "<pad>", "</s>", "<unk>"], 0.0),
    **{"▁": -2.0, "▁the": -3.0, "the": -6.0, "▁cat": -4.0, "▁ca": -3.1, "ts": -3.3, "▁a": -3.2, "▁fin": -5.0},
    **{"▁l": -4.1, "...": -4.2, "▁(": -4.3, "猫": -6.1},
    **{character: -5 - number / 7 for number, character in enumerate("acehtsé'.,)")},
    "<mask>": 0.0,
}
# SentencePiece's compiled form of five rules: ﬁ to fi, ａ to a, a tab or a no-break space to a space, and no U+0001.
_RULES = (
    "eNot03XsF0QYB+D7ERtstDAaUZBuJAVUSpBGuku6S0KRVEJKukO6O5QerXR3t4xGBQSeL+N2zz73x717d9t7IUYIIU6IrL5RcUOYmTqEKOclsaKF"
    "fjFDsPtGMrqMXSiE2C7GI/77MiUhER+QgIRs7hotJJWJSUIKUpKM5KThQ1KhXfiYdKTlIzKQkfR8QhaykonM5CAn2chOHvKSi9zkpwCfko/CfEZB"
    "PCEU43OKUJTilOALvqQ0X1GSUnxNOcpQlopUojwVqMo3VKYKNahJNapTh7rUojYNaEg96tOEpjSiMc1pQTO+pTVtaEkr2tOBtrSjM13oSCe68x1d"
    "6UYvetODnvThR77nB/ozIDIA9OMnfmYggxjKMAYzhBGM5BeG8ytjGMVoxjOBsYxjMlOYyCSmM4OpTGM2vzGTWcxjPnOYyyIWs4CFLGM5S1jKKlaz"
    "gpWsYz1rWMvv/MEGNrKFrWyKzCo7IgZHhW1yO7vZw052sZ8/2cs+DnKIvzjAUY5xmCOc5BTHOcFZznGaM1zkEue5wFWucZkr3OQW17nBXe5xmzs8"
    "SBwVHsi/uc9jnvCQRzznH57yjBe85F/+4zVveMX/4d3HaxyatwpvAe2fhzs="
)


def _added(first_id, tokens):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return [
        flags | {"id": number, "content": token, "special": bool(token.strip())}
        for number, token in enumerate(tokens, first_id)
    ]


def byte_pairs_json(splits_digits=False):
    splitter = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    digits = {"type": "Sequence", "pretokenizers": [{"type": "Digits", "individual_digits": True}, splitter]}
    return {
        "added_tokens": _added(len(BYTE_PIECES), ADDED),
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": digits if splits_digits else splitter,
        "model": {"type": "BPE", "vocab": {piece: n for n, piece in enumerate(BYTE_PIECES)}, "merges": MERGES},
    }


def sentencepiece_json():
    rules = base64.b64encode(zlib.decompress(base64.b64decode(_RULES))).decode()
    splitters = [{"type": "WhitespaceSplit"}, {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True}]
    return {
        "normalizer": {"type": "Precompiled", "precompiled_charsmap": rules},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splitters},
        "model": {"type": "Unigram", "unk_id": 3, "vocab": list(SCORED_PIECES.items())},
    }


def _write(folder, config, tokenizer, tensors):
    folder.mkdir(parents=True, exist_ok=True)
    sizes = {"hidden_size": WIDTH, "num_attention_heads": 2, "intermediate_size": INNER}
    (folder / "config.json").write_text(json.dumps(sizes | {"max_position_embeddings": tiny_bert.POSITIONS} | config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    save_file(tensors, folder / "model.safetensors")
    return folder


def write_modernbert(folder, **config):
    """Its middle layer attends only within two positions."""
    pieces = len(BYTE_PIECES) + len(ADDED)
    shapes = {"model.embeddings.tok_embeddings": (pieces, WIDTH), "head.dense": (WIDTH, WIDTH)}
    norms = ["model.embeddings.norm", "model.final_norm", "head.norm"]
    for number in range(3):
        layer = f"model.layers.{number}"
        shapes |= {f"{layer}.attn.Wqkv": (3 * WIDTH, WIDTH), f"{layer}.attn.Wo": (WIDTH, WIDTH)}
        shapes |= {f"{layer}.mlp.Wi": (2 * INNER, WIDTH), f"{layer}.mlp.Wo": (WIDTH, INNER)}
        norms += [f"{layer}.mlp_norm", f"{layer}.attn_norm"][: number + 1]
    rng = np.random.default_rng(0)
    tensors = {f"{name}.weight": rng.normal(0, 0.4, shape) for name, shape in shapes.items()}
    tensors |= {f"{name}.weight": rng.normal(1, 0.2, WIDTH) for name in norms}
    tensors["decoder.bias"] = rng.normal(0, 0.4, pieces)
    usual = {"model_type": "modernbert", "num_hidden_layers": 3, "vocab_size": pieces, "pad_token_id": pieces - 2}
    usual |= {"global_attn_every_n_layers": 2, "local_attention": 4, "global_rope_theta": 90.0, "local_rope_theta": 3.0}
    tensors = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    return _write(folder, usual | config, byte_pairs_json(), tensors)


def write_xlm_roberta(folder, model_type="xlm-roberta"):
    tensors = tiny_bert.tensors_of(SCORED_PIECES)
    renames = {"bert.": "roberta.", "cls.predictions": "lm_head", "transform.": "", "head.LayerNorm": "head.layer_norm"}
    for old, new in (renames | {"gamma": "weight", "beta": "bias"}).items():
        tensors = {name.replace(old, new): tensor for name, tensor in tensors.items()}
    config = {"model_type": model_type, "num_hidden_layers": tiny_bert.LAYERS, "vocab_size": len(SCORED_PIECES)}
    return _write(folder, config, sentencepiece_json(), tensors)
