import numpy as np
import pytest

from maskgan_tf import UserError
from maskgan_tf.config import DataConfig
from maskgan_tf.data import preparation
from maskgan_tf.data.preparation import load_corpus
from tests import helpers


def corpus_of(tmp_path, lines, **settings):
    (tmp_path / "a.txt").write_text("\n".join(lines), "utf-8")
    return load_corpus(DataConfig(data_path=tmp_path / "a.txt", **settings))


def words(corpus, split):
    return [[corpus.vocabulary.tokens[i] for i in record] for record in corpus.splits[split].records()]


def test_the_cut_is_shuffled_and_the_vocabulary_comes_from_training_alone(tmp_path):
    corpus = corpus_of(tmp_path, [f"w{n} shared" for n in range(200)])
    trained = {record[0] for record in words(corpus, "train")}
    assert len(trained) == 190
    assert words(corpus, "valid") == [["<unk>", "shared", "<eos>"]] * 10
    assert {f"w{n}" for n in range(190, 200)} & trained


def test_a_stream_keeps_its_order_and_validates_on_its_tail(tmp_path):
    corpus = corpus_of(tmp_path, ["a b c"] * 50, layout="stream")
    (train,), (valid,) = words(corpus, "train"), words(corpus, "valid")
    assert train + valid == ["a", "b", "c", "<eos>"] * 50
    assert len(valid) == 10


def test_chunking_changes_nothing(tmp_path, monkeypatch):
    whole = corpus_of(tmp_path, helpers.reviews(60), tokenizer="wordpiece", vocab_size=50).fingerprint()
    monkeypatch.setattr(preparation, "_CHUNK_CHARS", 100)
    monkeypatch.setattr(preparation, "_CHUNK_TOKENS", 37)
    assert corpus_of(tmp_path, ["", *helpers.reviews(60)], tokenizer="wordpiece", vocab_size=50).fingerprint() == whole


def test_literal_markers_in_a_corpus_are_unknown_words(tmp_path):
    corpus = corpus_of(tmp_path, ["a <eos> <m> <unk> b"] * 20, tokenizer="whitespace")
    assert words(corpus, "train")[0] == ["a", "<unk>", "<unk>", "<unk>", "b", "<eos>"]


def test_the_cache_serves_the_second_start_and_heals(tmp_path, monkeypatch):
    monkeypatch.setenv("MASKGAN_CACHE", str(tmp_path / "cache"))
    first = corpus_of(tmp_path, helpers.reviews(40)).fingerprint()
    with monkeypatch.context() as patch:
        patch.setattr(preparation, "_prepare", None)
        assert corpus_of(tmp_path, helpers.reviews(40)).fingerprint() == first
    next((tmp_path / "cache").glob("*/splits.npz")).write_bytes(b"broken")
    assert corpus_of(tmp_path, helpers.reviews(40)).fingerprint() == first
    assert corpus_of(tmp_path, helpers.reviews(40, seed=1)).fingerprint() != first


def test_separate_validation_and_test_files(tmp_path):
    (tmp_path / "v.txt").write_text("the plot")
    (tmp_path / "t.csv").write_text("text\nwas novel\n")
    corpus = corpus_of(tmp_path, helpers.reviews(40), valid_path=tmp_path / "v.txt", test_path=tmp_path / "t.csv")
    assert len(corpus.splits["train"]) == 40
    assert words(corpus, "valid") == [["the", "plot", "<eos>"]]
    assert words(corpus, "test") == [["was", "<unk>", "<eos>"]]


@pytest.mark.parametrize(
    ("lines", "settings", "message"),
    [
        (["", "  "], {}, "no text"),
        (["too short"], {}, "at least 50"),
        (["a"] * 99, {"token_pattern": "(?<=a)b"}, "RE2"),
        (["a"] * 99, {"token_pattern": "a*"}, "empty"),
        (["a"] * 99, {"encoding": "klingon"}, "--encoding"),
        (["a"] * 99, {"data_set": "wiki"}, "--data_set"),
    ],
)
def test_unusable_data_is_refused(tmp_path, lines, settings, message):
    with pytest.raises(UserError, match=message):
        corpus_of(tmp_path, lines, **settings)


def test_the_demo_is_english_sentences():
    corpus = load_corpus(DataConfig(data_set="demo"))
    assert corpus.splits["train"].num_tokens > 30_000
    assert "the" in corpus.vocabulary.tokens[:4]


@helpers.needs_shared
def test_ptb_has_the_originals_ids_and_sizes():
    corpus = load_corpus(DataConfig(data_set="ptb", data_path=helpers.SHARED / "data" / "ptb"))
    assert corpus.vocabulary.tokens[:5] == ["the", "<unk>", "<eos>", "N", "of"]
    assert corpus.vocabulary.tokens[9999] == "wachter"
    assert [split.num_tokens for split in corpus.splits.values()] == [929_589, 73_760, 82_430]
    assert np.all(corpus.splits["train"].counts(10_000) > 0)
