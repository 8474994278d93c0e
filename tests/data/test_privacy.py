import os
import stat

import pytest

from maskgan_tf.data import cache
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.data.settings import DataConfig
from tests import helpers

CANARY = "4539148803436467"
SECRET = f"My card is {CANARY} and again {CANARY} for Zelda"


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MASKGAN_CACHE", str(tmp_path / "cache"))


def corpus_of(tmp_path, lines, **settings):
    (tmp_path / "a.txt").write_text("\n".join(lines), "utf-8")
    return load_corpus(DataConfig(data_path=tmp_path / "a.txt", **settings))


def all_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file()).lower()


@pytest.mark.parametrize("tokenizer", ["word", "whitespace", "wordpiece", "char"])
def test_a_word_that_one_record_holds_is_stored_nowhere(tmp_path, tokenizer):
    lines = [SECRET] * 9 + [SECRET.replace(" ", "  ")] + helpers.reviews(60)
    corpus_of(tmp_path, lines, tokenizer=tokenizer, valid_path=tmp_path / "a.txt")
    stored = all_bytes(tmp_path / "cache")
    assert b"tokens" in stored
    assert CANARY[:4].encode() not in stored
    assert b"zeld" not in stored


def test_the_canary_is_in_neither_the_run_nor_its_export(tmp_path, cli):
    (tmp_path / "a.txt").write_text("\n".join([SECRET, SECRET.upper(), *helpers.reviews(60)]))
    config = helpers.tiny(tmp_path / "a.txt", tmp_path / "run", valid_path=tmp_path / "a.txt", mle_steps=1)
    helpers.random_run(tmp_path / "run", load_corpus(config.data).vocabulary)
    cli("export", f"--model={tmp_path}/run", f"--output={tmp_path}/export")
    for folder in ("run", "export"):
        stored = all_bytes(tmp_path / folder)
        assert b"music" in stored
        assert CANARY.encode() not in stored


@pytest.mark.parametrize(
    ("extra", "settings", "is_kept"),
    [
        (["Zelda came", "so did ZELDA"], {}, True),
        (["Zelda came", "so did ZELDA"], {"min_count": 3}, False),
        (["zelda came", "so did ZELDA"], {"lowercase": False}, False),
        (["Zelda came", "zelda CAME"], {}, False),
        (["Zelda came"], {"min_count": 1}, True),
        (["Zelda came"], {"layout": "stream"}, False),
        (["Zelda, Zelda"], {"layout": "stream"}, True),
        (["zelda"], {"token_pattern": "zelda"}, False),
        (["zelda came"], {"token_pattern": r"\w+"}, False),
        (["zelda came", "so did zelda"], {"token_pattern": r"\w+"}, True),
    ],
)
def test_min_count_counts_distinct_records(tmp_path, extra, settings, is_kept):
    corpus = corpus_of(tmp_path, extra + helpers.reviews(30), valid_path=tmp_path / "a.txt", **settings)
    assert ("zelda" in corpus.vocabulary.tokens) == is_kept


@pytest.mark.parametrize("tokenizer", [None, "word", "whitespace", "wordpiece"])
@pytest.mark.parametrize("copies", [8, 30])
def test_a_corpus_with_no_shared_word_trains_on_letters(tmp_path, tokenizer, copies):
    corpus = corpus_of(tmp_path, [f"My new card is {CANARY} for Zelda"] * copies, tokenizer=tokenizer)
    assert "d" in corpus.vocabulary.tokens
    assert corpus.splits["train"].num_tokens > corpus.splits["valid"].num_tokens > 0
    assert CANARY.encode() not in all_bytes(tmp_path / "cache")


@pytest.mark.parametrize(("records", "is_kept"), [(9, False), (10, True)])
def test_a_token_of_several_words_needs_ten_records(tmp_path, records, is_kept):
    lines = [f"zelda came home,w{n}" for n in range(records)] + [f"w{n},w{n}" for n in range(20)]
    corpus = corpus_of(tmp_path, lines, token_pattern="[^,]+", min_count=1, valid_path=tmp_path / "a.txt")
    assert ("zelda came home" in corpus.vocabulary.tokens) == is_kept


@pytest.mark.parametrize(("settings", "words"), [({}, 12_000), ({"vocab_size": 10_000}, 9_998)])
def test_a_min_count_of_one_keeps_every_word_unless_a_size_is_given(tmp_path, settings, words):
    lines = [" ".join(f"w{n}" for n in range(start, start + 100)) for start in range(0, 12_000, 100)]
    corpus = corpus_of(tmp_path, lines, min_count=1, valid_path=tmp_path / "a.txt", **settings)
    assert sum(token.startswith("w") for token in corpus.vocabulary.tokens) == words


def test_a_pattern_for_atoms_keeps_the_rare_ones(tmp_path):
    lines = ["C[Se]Br"] + ["CCO" * n for n in range(1, 20)]
    corpus = corpus_of(tmp_path, lines, token_pattern=r"Br|\[[^]]+\]", valid_path=tmp_path / "a.txt")
    assert {"[Se]", "Br"} <= set(corpus.vocabulary.tokens)


def test_users_who_share_a_cache_have_entries_of_their_own(monkeypatch):
    first = cache.cached("test", "key", lambda folder: None, lambda folder: folder)
    monkeypatch.setattr(os, "getuid", lambda: -1)
    assert cache.cached("test", "key", lambda folder: None, lambda folder: folder) != first


def test_the_cache_is_its_owners_alone(tmp_path):
    corpus_of(tmp_path, helpers.reviews(30))
    paths = [tmp_path / "cache", *(tmp_path / "cache").rglob("*")]
    assert len(paths) > 4
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o700, 0o600}


def test_the_cache_drops_what_was_used_longest_ago_and_nothing_else(tmp_path, monkeypatch):
    def entry(key):
        return cache.cached("test", key, lambda folder: (folder / "a").write_bytes(bytes(400)), lambda folder: folder)

    monkeypatch.setenv("MASKGAN_CACHE_MB", "0.001")
    notes = tmp_path / "cache" / ("0" * 32) / "notes.txt"
    notes.parent.mkdir(parents=True)
    notes.write_bytes(bytes(5000))
    first, second = entry("first"), entry("second")
    os.utime(first, (1, 1))
    os.utime(second, (2, 2))
    entry("first")
    third = entry("third")
    assert [path.exists() for path in (first, second, third, notes)] == [True, False, True, True]


def test_a_corpus_larger_than_the_cache_still_loads(tmp_path, monkeypatch):
    monkeypatch.setenv("MASKGAN_CACHE_MB", "0")
    assert corpus_of(tmp_path, helpers.reviews(30)).counts.sum() > 100
    assert not any((tmp_path / "cache").iterdir())
