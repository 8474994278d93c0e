"""The family on a left-to-right model. `benchmarks/writing.py parity` compares real ones with `transformers`."""

import csv
import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

import maskgan_tf
from maskgan_tf import UserError
from maskgan_tf.text.lookups.byte_pairs import byte_characters
from tests import helpers

WORDS = ["The", "plot", "was", "good", "bad", "pos", "neg"]
MERGES = list(dict.fromkeys((f"Ġ{word[:n]}", word[n]) for word in WORDS for n in range(len(word))))
PIECES = [*byte_characters(), *("".join(pair) for pair in MERGES), "<|endoftext|>"]
WIDTH = 8


def write_gpt2(folder, **config):
    """One random layer. Returns its tensors."""
    shapes = {"wte.weight": (len(PIECES), WIDTH), "wpe.weight": (64, WIDTH), "h.0.attn.bias": (1, 1, 4, 4)}
    for name in ("ln_f", "h.0.ln_1", "h.0.ln_2"):
        shapes |= {f"{name}.weight": (WIDTH,), f"{name}.bias": (WIDTH,)}
    for name, inputs, outputs in (
        ("attn.c_attn", 1, 3),
        ("attn.c_proj", 1, 1),
        ("mlp.c_fc", 1, 4),
        ("mlp.c_proj", 4, 1),
    ):
        shapes |= {f"h.0.{name}.weight": (inputs * WIDTH, outputs * WIDTH), f"h.0.{name}.bias": (outputs * WIDTH,)}
    rng = np.random.default_rng(0)
    tensors = {name: rng.normal(0.1, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    save_file({f"transformer.{name}": value for name, value in tensors.items()}, folder / "model.safetensors")
    sizes = {"n_layer": 1, "n_embd": WIDTH, "n_head": 1, "n_positions": 64, "vocab_size": len(PIECES)}
    (folder / "config.json").write_text(json.dumps({"model_type": "gpt2"} | sizes | config))
    (folder / "vocab.json").write_text(json.dumps({piece: index for index, piece in enumerate(PIECES)}))
    (folder / "merges.txt").write_text("\n".join(" ".join(pair) for pair in MERGES), "utf-8")
    return tensors


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("gpt2")


@pytest.fixture(scope="module")
def tensors(folder):
    return write_gpt2(folder)


@pytest.fixture(scope="module")
def published(folder, tensors):
    return helpers.eager_infiller(f"hf://{folder}")


@pytest.fixture(scope="module")
def tuned(folder, tensors):
    with (folder / "rows.csv").open("w", newline="") as file:
        rows = [(f"The plot\nwas {word}.", label) for word, label in (("good", "pos"), ("bad", "neg"))]
        csv.writer(file).writerows([("text", "label"), *rows * 20, ("The plot was good", "pos")])
    settings = {"data_path": folder / "rows.csv", "valid_path": folder / "rows.csv", "label_field": "label"}
    settings |= {"pretrained": str(folder), "stages": "mle", "mle_steps": 150, "learning_rate": 0.02, "batch_size": 8}
    run = maskgan_tf.train(maskgan_tf.Config().replace(**settings, base_directory=folder / "run"), summarize=False)
    return helpers.eager_infiller(run)


def test_the_distribution_is_that_of_the_published_tensors(published, tensors):
    def dense(x, name):
        return x @ tensors[f"h.0.{name}.weight"] + tensors[f"h.0.{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    ids = [PIECES.index(piece) for piece in ("<|endoftext|>", "ĠThe", "Ġplot", "s", ",")]
    x = tensors["wte.weight"][ids] + tensors["wpe.weight"][: len(ids)]
    queries, keys, values = np.split(dense(norm(x, "h.0.ln_1"), "attn.c_attn"), 3, axis=1)
    weights = np.tril(np.exp(queries @ keys.T / WIDTH**0.5))
    x = x + dense(weights / weights.sum(1, keepdims=True) @ values, "attn.c_proj")
    inner = dense(norm(x, "h.0.ln_2"), "mlp.c_fc")
    x = x + dense(inner / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (inner + 0.044715 * inner**3))), "mlp.c_proj")
    logits = norm(x, "ln_f")[-1] @ tensors["wte.weight"].T
    (got,) = published.gap_log_probs([("The plots,", "")])
    np.testing.assert_allclose(got, logits - np.logaddexp.reduce(logits), atol=1e-4)


@given(
    st.lists(st.sampled_from(["The", " plot", "s", ".", ' "', " é", "😀", "你好", "'t", " 12", "\nwas"]), min_size=1)
)
def test_any_text_is_spelt_back_as_it_was(tuned, parts):
    text = "".join(parts).lstrip()
    ids = tuned.tokenizer.encode(tf.constant([text])).ids
    assert tuned.tokenizer.decode(ids[None]).numpy()[0].decode() == text


def test_a_word_has_the_same_tokens_at_the_start_of_a_text_or_a_line(tuned):
    (encoded,) = tuned.scorer.encode(["The plot\nThe"])
    assert [tuned.model.vocabulary.tokens[token] for token in encoded.ids] == ["The", "plot", "\n", "The"]


def test_it_writes_by_class_and_keeps_line_breaks_that_its_corpus_has(tuned, published):
    for label, word in (("pos", "good"), ("neg", "bad")):
        assert tuned.sample(1, label=label, temperature=0.01) == [f"The plot\nwas {word}."]
    assert "\n" not in published.model.vocabulary.tokens


def test_fills_and_candidates_are_whole_words(tuned):
    assert tuned.fill("The plot\nwas ___.", label="neg")[0].text == "The plot\nwas bad."
    assert [fill.blanks for fill in tuned.score("The ___\nwas bad.", ["gloom", "plot"])] == [["plot"], ["gloom"]]


def test_a_new_row_is_kept_only_if_the_model_gives_it_its_class(tuned):
    texts = ["The plot\nwas good.", "The plot\nwas bad."]
    assert tuned._augmenter._row_writer.of_class("pos", {text: ["neg"] for text in texts}) == texts[:1]
    assert tuned.augment(["The plot was very good."], 1, label="pos", new_rows=1, temperature=0.01) == [texts[:1]]
    with pytest.raises(UserError, match="needs a class"):
        tuned.augment(["Fine."], 1, new_rows=1)


@pytest.mark.parametrize("setting", [{"activation_function": "relu"}, {"tie_word_embeddings": False}])
def test_a_design_that_would_be_misread_is_refused(tmp_path, setting):
    write_gpt2(tmp_path, **setting)
    with pytest.raises(UserError, match=next(iter(setting))):
        helpers.eager_infiller(f"hf://{tmp_path}")
