"""Tiny random checkpoints, laid out as Hugging Face saves them."""

import json

import numpy as np
from safetensors.numpy import save_file

SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
PIECES = [
    *SPECIALS,
    *["the", "was", "very", "good", "bad", "and", "plot", "music", "act", "end", "gr", "du", ".", "a", "b"],
    "##ing",
    "##eat",
    "##ll",
    "##a",
]
WIDTH, INNER, LAYERS, POSITIONS = 8, 12, 2, 40


def tensors_of(pieces):
    rng, tensors = np.random.default_rng(0), {}

    def add(name, *shape):
        tensors[name] = rng.normal(name.endswith("gamma"), 0.4, shape).astype(np.float32)

    def dense(name, outputs, inputs):
        add(f"{name}.weight", outputs, inputs)
        add(f"{name}.bias", outputs)

    def norm(name):
        add(f"{name}.LayerNorm.gamma", WIDTH)
        add(f"{name}.LayerNorm.beta", WIDTH)

    for name, rows in (("word", len(pieces)), ("position", POSITIONS), ("token_type", 2)):
        add(f"bert.embeddings.{name}_embeddings.weight", rows, WIDTH)
    norm("bert.embeddings")
    for layer in (f"bert.encoder.layer.{n}" for n in range(LAYERS)):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            dense(f"{layer}.attention.{name}", WIDTH, WIDTH)
        dense(f"{layer}.intermediate.dense", INNER, WIDTH)
        dense(f"{layer}.output.dense", WIDTH, INNER)
        norm(f"{layer}.attention.output")
        norm(f"{layer}.output")
    dense("bert.pooler.dense", WIDTH, WIDTH)
    dense("cls.predictions.transform.dense", WIDTH, WIDTH)
    norm("cls.predictions.transform")
    add("cls.predictions.bias", len(pieces))
    return tensors


def write(folder, pieces=PIECES, change=lambda tensors: tensors, **config):
    folder.mkdir(parents=True, exist_ok=True)
    sizes = {"num_hidden_layers": LAYERS, "hidden_size": WIDTH, "num_attention_heads": 2, "intermediate_size": INNER}
    sizes |= {"max_position_embeddings": POSITIONS, "vocab_size": len(pieces)}
    (folder / "config.json").write_text(json.dumps({"model_type": "bert"} | sizes | config))
    (folder / "vocab.txt").write_text("\n".join(pieces))
    save_file(change(tensors_of(pieces)), folder / "model.safetensors")
    return folder


def write_tagger(folder, people=("zelda", "marsh"), places=("leeds",)):
    """It tags these words wherever they stand: its layers pass the embedding on, and the embedding holds the tag."""
    pieces = [*PIECES, *people, *places]

    def as_tagger(tensors):
        tensors = {
            name: np.full_like(value, name.endswith("gamma")) for name, value in tensors.items() if "cls." not in name
        }
        tags = [(piece in people) + 2 * (piece in places) for piece in pieces]
        tensors["bert.embeddings.word_embeddings.weight"] = np.eye(WIDTH, dtype=np.float32)[tags]
        classifier = 4 * np.eye(3, WIDTH, dtype=np.float32)
        return tensors | {"classifier.weight": classifier, "classifier.bias": np.zeros(3, np.float32)}

    return write(folder, pieces, as_tagger, id2label={"0": "O", "1": "B-PER", "2": "B-LOC"})
