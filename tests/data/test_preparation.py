import numpy as np
import pytest

from maskgan_tf import UserError
from maskgan_tf.data import preparation, pretokenized
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.data.settings import DataConfig
from tests import helpers


def corpus_of(tmp_path, lines, **settings):
    (tmp_path / "a.txt").write_text("\n".join(lines), "utf-8")
    return load_corpus(DataConfig(data_path=tmp_path / "a.txt", **settings))


def words(corpus, split):
    return [[corpus.vocabulary.tokens[i] for i in record] for record in corpus.splits[split].records()]


def test_the_cut_is_shuffled_and_the_vocabulary_comes_from_training_alone(tmp_path):
    corpus = corpus_of(tmp_path, [f"w{n} shared" for n in range(200)], min_count=1)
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
    monkeypatch.setattr(pretokenized, "_CHUNK_CHARS", 100)
    monkeypatch.setattr(pretokenized, "_CHUNK_TOKENS", 37)
    assert corpus_of(tmp_path, ["", *helpers.reviews(60)], tokenizer="wordpiece", vocab_size=50).fingerprint() == whole


def test_literal_markers_in_a_corpus_are_unknown_words(tmp_path):
    corpus = corpus_of(tmp_path, ["a <eos> <m> <unk> b"] * 20, tokenizer="whitespace", min_count=1)
    assert words(corpus, "train")[0] == ["a", "<unk>", "<unk>", "<unk>", "b", "<eos>"]


def test_the_cache_serves_the_second_start_and_heals(tmp_path, monkeypatch):
    monkeypatch.setenv("MASKGAN_CACHE", str(tmp_path / "cache"))
    first = corpus_of(tmp_path, helpers.reviews(40)).fingerprint()
    with monkeypatch.context() as patch:
        patch.setattr(preparation, "_Preparation", None)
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


@pytest.mark.parametrize("layout", ["records", "stream"])
@pytest.mark.parametrize(("flag", "name"), [("valid_path", "validation"), ("test_path", "test")])
def test_overlap_with_a_held_out_file_is_reported(tmp_path, logged, layout, flag, name):
    (tmp_path / "held.txt").write_text("\n".join([*numbered(3), "another"]))
    corpus_of(tmp_path, numbered(40), layout=layout, **{flag: tmp_path / "held.txt"})
    assert f"3 of the 4 {name} records are in the training text too" in " ".join(logged)


@pytest.mark.parametrize(
    ("lines", "settings", "message"),
    [
        (["", "  "], {}, r"a\.txt holds no text"),
        (["too short"], {}, r"a\.txt has only 3 tokens.*at least 50"),
        (["a"] * 99, {"token_pattern": "(?<=a)b"}, "RE2"),
        (["a"] * 99, {"token_pattern": "a*"}, "empty"),
        (["a"] * 99, {"encoding": "klingon"}, "encoding"),
        (["a"] * 99, {"data_set": "wiki"}, "data_set"),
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


def numbered(count):
    return [f"record w{n} of the text" for n in range(count)]


def texts(corpus, split):
    return [" ".join(record) for record in words(corpus, split)]


def test_the_copies_of_a_record_stay_on_one_side(tmp_path):
    lines = numbered(200) + [line.upper().replace(" ", "  ") for line in numbered(200)] + ["thanks"] * 400
    everything = corpus_of(tmp_path, lines, min_count=1, valid_path=tmp_path / "a.txt").vocabulary
    for seed in range(3):
        corpus = load_corpus(DataConfig(data_path=tmp_path / "a.txt", split_seed=seed), everything)
        assert (len(corpus.splits["train"]), len(corpus.splits["valid"])) == (760, 40)
        assert not set(texts(corpus, "train")) & set(texts(corpus, "valid"))
        assert len(corpus.distinct_records()[0]) == 181


def test_a_stored_split_takes_the_place_of_the_cut(tmp_path):
    first = corpus_of(tmp_path, numbered(40) * 2, min_count=1, valid_path=tmp_path / "a.txt")
    stored = first.splits["train"].select(np.array([7, 3])).compact()
    for settings in ({}, {"valid_path": tmp_path / "a.txt"}):
        corpus = load_corpus(DataConfig(data_path=tmp_path / "a.txt", **settings), first.vocabulary, stored)
        assert corpus.splits["valid"] is stored
        assert len(corpus.splits["train"]) == 76
        assert not set(texts(corpus, "train")) & set(texts(corpus, "valid"))


def test_a_stored_tail_ends_the_stream(tmp_path):
    first = corpus_of(tmp_path, numbered(40), layout="stream", valid_fraction=0.21)
    corpus = load_corpus(DataConfig(data_path=tmp_path / "a.txt"), first.vocabulary, first.splits["valid"].compact())
    assert corpus.splits["train"].num_tokens == 190


def test_the_digest_follows_the_text_alone(tmp_path):
    first = corpus_of(tmp_path, numbered(40))
    assert first.description == {"kind": "text", "records": 40, "tokens": 38 * 6}
    assert corpus_of(tmp_path, ["", *numbered(40)], tokenizer="char", split_seed=3).text_digest == first.text_digest
    assert corpus_of(tmp_path, numbered(41)).text_digest != first.text_digest
