"""No export holds a sequence of words that fewer than ten records do."""

import dataclasses
import json
import zipfile

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.inference.graph.export import export
from maskgan_tf.models.families import family_of
from maskgan_tf.models.masked_lm import counting
from maskgan_tf.store.loading import open_model
from maskgan_tf.store.model import Model
from maskgan_tf.store.model_file import write_model_file
from tests import helpers, tiny_bert

SECRET = "ann lee of elm road owes money"
COMMON = "kind regards from us all"


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Makes a model whose corpus has `SECRET` in nine different records, and `COMMON` in twenty."""
    folder = tmp_path_factory.mktemp("phrases")
    words = [*SECRET.split(), *COMMON.split()]
    start = open_model(f"hf://{tiny_bert.write(folder / 'bert', [*tiny_bert.PIECES, *words])}")
    lines = [f"{'a ' * n}{phrase}" for phrase, count in ((SECRET, 9), (COMMON, 20)) for n in range(count)]
    (folder / "a.txt").write_text("\n".join(lines + lines[:1] * 10 + helpers.reviews(100)))
    (folder / "valid.txt").write_text("the plot was bad")
    config = start.config.replace(data_path=folder / "a.txt", valid_path=folder / "valid.txt", neighbour_counts=3000)

    def model():
        corpus = load_corpus(config.data, start.vocabulary)
        family = family_of(config.model)(config.model, corpus.vocabulary)
        family.initialize(0, corpus)
        family.warm_start(start.weights)
        family.generator.neighbours.direct.assign(np.ones((len(counting.PATTERNS), 3), np.float32))
        return Model("mine", config, corpus.vocabulary, family.arrays(), "mle")

    return model


@pytest.fixture
def released(build, monkeypatch):
    """With the counts that the last release stored."""
    with monkeypatch.context() as patch:
        patch.setattr(counting, "MIN_RECORDS_A_PHRASE", 2)
        return build()


def in_model_file(model, folder):
    with zipfile.ZipFile(write_model_file(model, folder / "a.maskgan")) as archive:
        weights = safetensors.numpy.load(archive.read("weights.safetensors"))
    return weights["generator.neighbours.keys"], weights["generator.neighbours.words"]


def in_saved_model(model, folder):
    export(model, folder / "export", only=["vocabulary"])
    stored = tf.train.load_checkpoint(str(folder / "export/variables/variables"))
    tables = [stored.get_tensor(name) for name, kind in stored.get_variable_to_dtype_map().items() if kind == tf.int64]
    words, keys = sorted((table for table in tables if table.shape == (3000,)), key=np.max)
    return keys, words


def chained(keys, words, tokens, phrase):
    """What the 4-grams give after the first three words of a phrase."""
    after = {
        tuple(tokens[key >> 19 * n & 0x7FFFF] for n in range(3)): tokens[word]
        for key, word in zip(keys, words, strict=True)
        if key >> 57 == 2 and word
    }
    text = phrase.split()[:3]
    while tuple(text[-3:]) in after:
        text.append(after[tuple(text[-3:])])
    return " ".join(text)


@pytest.mark.parametrize("read", [in_model_file, in_saved_model])
@pytest.mark.parametrize("is_released", [False, True])
def test_chaining_an_export_gives_only_common_phrases(build, released, is_released, read, tmp_path, caplog):
    model = released if is_released else build()
    tokens = model.vocabulary.tokens
    keys, words = read(model, tmp_path)
    assert chained(keys, words, tokens, COMMON) == COMMON
    assert chained(keys, words, tokens, SECRET) == "ann lee of"
    named = {*words, *(key >> 19 * n & 0x7FFFF for key in keys for n in range(3))}
    assert not named & {tokens.index(word) for word in SECRET.split()}
    assert ("pruned" in caplog.text) == is_released


def test_a_released_model_itself_is_left_as_it_was(released, tmp_path):
    in_model_file(released, tmp_path)
    keys, words = (released.weights[f"generator.neighbours.{name}"] for name in ("keys", "words"))
    assert chained(keys, words, released.vocabulary.tokens, SECRET) == SECRET


def test_a_new_model_equals_its_export(build, tmp_path):
    model = build()
    exported = open_model(write_model_file(model, tmp_path / "a.maskgan"))
    helpers.assert_same_arrays(exported.weights, model.weights)
    assert exported.vocabulary == model.vocabulary


def test_phrases_that_an_earlier_vocabulary_lists_are_left_out(tmp_path, caplog):
    tokens = ["<eos>", "<unk>", "a", "ann lee", "我想取消我的订单", "订单"]
    vocabulary = helpers.letters(tokens=tokens, spellings={"ann lee": "Ann Lee"}, joins={"7 . ann lee": True})
    model = open_model(helpers.random_run(tmp_path / "run", vocabulary).path)
    path = write_model_file(model, tmp_path / "a.maskgan")
    with zipfile.ZipFile(path) as archive:
        stored = archive.read("vocabulary.json").decode()
    assert json.loads(stored)["tokens"] == ["<eos>", "<unk>", "a", "", "", "订单"]
    assert "lee" not in stored.lower()
    assert "pruned" in caplog.text
    assert {fill.blanks[0] for fill in helpers.eager_infiller(path).fill("a <m> a", 5)} == {"a", "订单"}
    counted = dataclasses.replace(vocabulary, phrases_counted=True)
    assert counted.without_rare_phrases() is counted
