"""The family on a left-to-right model. The benchmark `parity` compares it with `transformers`."""

import csv
import dataclasses
import json
import math

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

import maskgan_tf
from maskgan_tf import UserError
from maskgan_tf.data.preparation import encode_records
from maskgan_tf.data.tables import Record
from maskgan_tf.models.causal_lm.checkpoints import DESIGNS
from maskgan_tf.store.loading import open_model
from maskgan_tf.text.lookups import causal
from maskgan_tf.text.lookups.byte_pairs import byte_characters
from maskgan_tf.text.tokenizer import tokenizer_for
from maskgan_tf.text.vocabulary import Vocabulary
from tests import helpers

WORDS = ["The", "plot", "was", "good", "bad", "pos", "neg"]
MERGES = list(dict.fromkeys((f"Ġ{word[:n]}", word[n]) for word in WORDS for n in range(len(word))))
MERGES += [("b", "a"), ("ba", "d"), ("Â", "ł"), ("Ġ", "B"), ("ĠB", "a"), ("ĠBa", "d")]
END_OF_TEXT = "<|endoftext|>"
PIECES = [*byte_characters(), *("".join(pair) for pair in MERGES), "<s>", "</s>", "<|im_start|>", END_OF_TEXT]
WIDTH = 8
OWN_TOKENS = {"bos_token": "<s>", "eos_token": {"content": "</s>"}}
OWN_IDS = {"bos_token_id": PIECES.index("<s>"), "eos_token_id": [PIECES.index("</s>")]}
LLAMA = {"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 8, "num_attention_heads": 2}
LLAMA |= {"intermediate_size": 8, "max_position_embeddings": 64, "vocab_size": len(PIECES)}


def write_gpt2(folder, files=None, **config):
    """One random layer, and more JSON `files`. Returns its tensors."""
    rows = config.get("vocab_size", len(PIECES))
    shapes = {"wte.weight": (rows, WIDTH), "wpe.weight": (64, WIDTH), "h.0.attn.bias": (1, 1, 4, 4)}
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
    for name, contents in (files or {}).items():
        (folder / f"{name}.json").write_text(json.dumps(contents))
    return tensors


def pieces_of(vocabulary, text):
    return [PIECES[index] for index in tokenizer_for(vocabulary).encode(tf.constant([text])).ids]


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


def gelu_tanh(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def log_probs_after(tensors, pieces, activation=gelu_tanh):
    def dense(x, name):
        return x @ tensors[f"h.0.{name}.weight"] + tensors[f"h.0.{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    ids = [PIECES.index(piece) for piece in pieces]
    x = tensors["wte.weight"][ids] + tensors["wpe.weight"][: len(ids)]
    queries, keys, values = np.split(dense(norm(x, "h.0.ln_1"), "attn.c_attn"), 3, axis=1)
    weights = np.tril(np.exp(queries @ keys.T / WIDTH**0.5))
    x = x + dense(weights / weights.sum(1, keepdims=True) @ values, "attn.c_proj")
    inner = dense(norm(x, "h.0.ln_2"), "mlp.c_fc")
    x = x + dense(activation(inner), "mlp.c_proj")
    logits = norm(x, "ln_f")[-1] @ tensors["wte.weight"].T
    return logits - np.logaddexp.reduce(logits)


def test_the_distribution_is_that_of_the_published_tensors(published, tensors):
    (got,) = published.gap_log_probs([("The plots,", "")])
    np.testing.assert_allclose(got, log_probs_after(tensors, [END_OF_TEXT, "ĠThe", "Ġplot", "s", ","]), atol=1e-4)


def test_the_declared_start_and_activation_are_used_but_a_stored_vocabulary_keeps_its_reading(tmp_path):
    def gelu(x):
        return x / 2 * (1 + np.vectorize(math.erf)(x / 2**0.5))

    tensors = write_gpt2(tmp_path, {"tokenizer_config": OWN_TOKENS}, activation_function="gelu")
    model = open_model(f"hf://{tmp_path}")
    stored = json.loads(model.vocabulary.to_json())
    del stored["start"], stored["keeps_spaces"]
    earlier = dataclasses.replace(model, vocabulary=Vocabulary.from_json(json.dumps(stored)))
    for each, pieces in ((model, ["<s>", "ĠThe", "Ġ", "Ġplot"]), (earlier, ["</s>", "ĠThe", "Ġplot"])):
        (got,) = maskgan_tf.Infiller(each, eager_calls=9).gap_log_probs([("The  plot", "")])
        np.testing.assert_allclose(got, log_probs_after(tensors, pieces, gelu), atol=2e-5)


@pytest.mark.parametrize(
    ("files", "config", "start", "end"),
    [
        ({"special_tokens_map": OWN_TOKENS, "tokenizer_config": {"bos_token": END_OF_TEXT}}, {}, "<s>", "</s>"),
        ({"tokenizer_config": {"bos_token": END_OF_TEXT}}, OWN_IDS, "<s>", "</s>"),
        ({"tokenizer_config": {"bos_token": "<s>"}}, {"bos_token_id": len(PIECES) - 1}, "<s>", END_OF_TEXT),
        ({"tokenizer_config": {"bos_token": "<|im_start|>"}}, {"eos_token_id": 5}, END_OF_TEXT, END_OF_TEXT),
        ({"tokenizer_config": {"eos_token": END_OF_TEXT}}, {"vocab_size": len(PIECES) - 1}, "<s>", "</s>"),
        ({}, {"vocab_size": len(PIECES) - 4}, "Ċ", "Ċ"),
        (
            {"added_tokens": {"<go>": len(PIECES)}, "special_tokens_map": {"bos_token": "<go>"}},
            {"vocab_size": len(PIECES) + 1},
            "<go>",
            END_OF_TEXT,
        ),
    ],
)
def test_which_tokens_start_and_end_a_text(tmp_path, files, config, start, end):
    write_gpt2(tmp_path, files, **config)
    vocabulary = open_model(f"hf://{tmp_path}").vocabulary
    assert [vocabulary.byte_pairs.pieces[index] for index in (vocabulary.start, vocabulary.end)] == [start, end]


def test_a_prefix_space_also_goes_before_an_opening_mark(tmp_path, published):
    write_gpt2(tmp_path, {"tokenizer_config": {"add_prefix_space": True}})
    vocabulary = open_model(f"hf://{tmp_path}").vocabulary
    assert pieces_of(vocabulary, "(bad") == pieces_of(vocabulary, " (bad") == ["Ġ", "(", "bad"]
    assert pieces_of(vocabulary, "bad") == ["Ġbad"]
    assert [PIECES[index] for index in encode_records([Record("(bad", None)], vocabulary).ids[:2]] == ["Ġ", "("]
    assert pieces_of(published.model.vocabulary, "(bad") == ["(", "bad"]


@pytest.mark.parametrize(
    "config",
    [
        {"rope_parameters": {"rope_type": "default"}, "rope_theta": 7},
        {"rope_parameters": {"rope_theta": 7}, "rope_theta": 9},
        {"rope_scaling": {"type": "default"}, "rope_theta": 7, "head_dim": 4},
    ],
)
def test_the_rotary_base_is_found_wherever_it_stands(config):
    assert DESIGNS["llama"].sizes(LLAMA | config).rotary_base == 7


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"rope_parameters": {"type": "linear", "factor": 2}}, "linear"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "llama3"),
        ({"head_dim": 8}, "head_dim = 8"),
    ],
)
def test_a_llama_that_would_be_misread_is_refused_by_its_config_alone(tmp_path, config, cause):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA | config))
    with pytest.raises(UserError, match=cause):
        open_model(f"hf://{tmp_path}")


def test_the_conversion_command_names_the_model_and_its_class(tmp_path):
    write_gpt2(tmp_path)
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(UserError, match=f'from_pretrained."{tmp_path}".*AutoModelForCausalLM'):
        open_model(f"hf://{tmp_path}")


def test_the_markers_of_gpt_2_simple_are_no_part_of_the_text(published):
    def ids(texts, vocabulary=published.model.vocabulary):
        return [record.tolist() for record in encode_records([Record(t, None) for t in texts], vocabulary).records()]

    wrapped = ["<|startoftext|>The plot.<|endoftext|>", "<|endoftext|>", "<|startoftext|> good<|endoftext|>bad"]
    assert ids(wrapped) == ids(["The plot.", "good", "bad"])
    assert pieces_of(published.model.vocabulary, "<|startoftext|>The") == ["ĠThe"]
    earlier_pattern = causal.PATTERN.replace(f"{causal.TEXT_MARKERS}|", "")
    assert len(ids(wrapped[1:2], dataclasses.replace(published.model.vocabulary, pattern=earlier_pattern))[0]) > 10


def test_it_writes_the_kinds_of_space_that_its_corpus_has(published):
    vocabulary = published.model.vocabulary
    assert "\xa0" not in vocabulary.tokens
    assert {"\xa0", "\t"} & set(causal.with_line_breaks(vocabulary, ["good", "\xa0!"]).tokens) == {"\xa0"}


def test_no_space_follows_an_opening_mark_but_one_may_follow_a_closing_one(published):
    opening = ['was, "', "was '", "(", "good-", "was $", "“", "l'"]
    closing = ['"good"', "plots'", "5 $", "was,"]
    texts = [f"{before}___ plot" for before in opening + closing]
    found = [{fill.blanks[0] for fill in each.fills} for each in published.results(texts, 2, allow="bad")]
    assert found == [{"bad"}] * len(opening) + [{"bad", " bad"}] * len(closing)
    assert set(published.sample(9, 1, 'was, "', allow="bad", temperature=1, seed=0, min_length=1)) == {'was, "bad'}


def test_a_candidate_after_an_opening_mark_scores_as_that_fill_does(published):
    (fill,) = published.fill('was, "___ plot', allow="bad")
    assert published.score('was, "___ plot', ["bad"])[0].score == pytest.approx(fill.score, abs=1e-4)


def test_a_word_is_banned_in_any_case_and_after_an_opening_mark(published):
    with pytest.raises(UserError, match="No allowed word"):
        published.fill('"___', allow="bad,Bad,good", ban="BAD")
    assert [fill.text for fill in published.fill("The ___", 3, allow="Bad,good", ban="bad")] == ["The good"]


def test_a_prompt_that_stops_inside_a_word_is_completed(tuned):
    for prompt in ("The pl", "The plot\nwas go", "The plot"):
        assert tuned.sample(1, prompt=prompt, label="pos", temperature=0.01) == ["The plot\nwas good."]
    assert tuned.sample(1, 1, "The pl ", temperature=0.01)[0].startswith("The pl ")


def test_an_included_word_is_not_extended(tuned):
    (text,) = tuned.sample(1, 8, include="pl", temperature=0.5, seed=0)
    assert "pl" in text.lower().replace(".", " ").split()


@given(
    st.lists(
        st.sampled_from(["The", " plot", "s", ".", ' "', " é", "😀", "你好", "'t", " 12", "\nwas", "\xa0!", "   a"]),
        min_size=1,
    )
)
def test_any_text_is_spelt_back_as_it_was(tuned, parts):
    text = "".join(parts).lstrip()
    ids = tuned.tokenizer.encode(tf.constant([text])).ids
    assert tuned.tokenizer.decode(ids[None]).numpy()[0].decode() == text


def test_a_huge_word_is_not_copied_for_each_of_its_pieces(published):
    (encoded,) = published.runtime.encode(["a'" * 999 + "a"])
    assert len(encoded.ids) > 999
    assert sum(map(len, encoded.words)) == 1_999


def test_a_word_has_the_same_tokens_at_the_start_of_a_text_or_a_line(tuned):
    (encoded,) = tuned.runtime.encode(["The plot\nThe"])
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
    assert tuned.sample(label="pos", temperature=0.01) == texts[:1]
    options = {"label": "pos", "new_rows": 1, "temperature": 0.01, "keep": ".+"}
    assert tuned.augment(["Good was the plot"], **options) == [[]]  # It could only copy.
    without_records = type(tuned)(dataclasses.replace(tuned.model, fingerprints={}), eager_calls=2)
    assert without_records.augment(["Good was the plot"], **options) == [texts[:1]]
    assert without_records.augment(["42"], **options) == [[]]  # Its words are not those of the class's only row.
    with pytest.raises(UserError, match="needs a class"):
        tuned.augment(["Fine."], 1, new_rows=1)


@pytest.mark.parametrize("setting", [{"activation_function": "relu"}, {"tie_word_embeddings": False}])
def test_a_design_that_would_be_misread_is_refused(tmp_path, setting):
    write_gpt2(tmp_path, **setting)
    with pytest.raises(UserError, match=next(iter(setting))):
        helpers.eager_infiller(f"hf://{tmp_path}")
