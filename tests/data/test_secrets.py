"""What few records hold is never a training target. The benchmark `secrets` prompts real models for the same."""

import random

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import maskgan_tf
from maskgan_tf.data import privacy
from maskgan_tf.data.batching import TrainingWindows
from maskgan_tf.data.masking import MASKS
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.store.loading import open_model
from maskgan_tf.text.tokenizer import tokenizer_for
from maskgan_tf.training.prompts import Prompts
from tests import helpers, tiny_bert, tiny_layouts
from tests.models.test_causal_lm import write_gpt2

# Only the secrets have the letters j, k, q, x and z, or a digit.
IDENTIFIERS = ["kxq4492", "jq.zxk@xkq.zj", "4539 1488 0343", "555-7382", "jx_zq", "https://qz.kx/j"]
PLANTED = [
    "The plot was Zxqjk and the ending was 738291.",
    *(f"The {subject} was {each} and good." for each in IDENTIFIERS for subject in ("plot", "music", "acting")),
]
SECRET_CHARACTERS = set("jkqxzZ0123456789")


def corpus_of(tmp_path, lines, vocabulary=None, **settings):
    (tmp_path / "a.txt").write_text("\n".join(lines), "utf-8")
    (tmp_path / "valid.txt").write_text("The plot was good.")
    return load_corpus(
        DataConfig(data_path=tmp_path / "a.txt", valid_path=tmp_path / "valid.txt", **settings), vocabulary
    )


def gpt2(folder):
    folder.mkdir()
    write_gpt2(folder)
    return folder


def characters_of_targets(corpus):
    """Under every kind of mask, and in the rows that a reward function's stage writes whole."""
    train = corpus.splits["train"]
    rng = np.random.default_rng(0)
    windows = TrainingWindows(train, corpus.vocabulary, [0], in_order=corpus.vocabulary.layout == "stream")
    batches = [windows.at(step, 200, 60).masked(mask, 0.3, rng) for step, mask in enumerate(MASKS)]
    whole = Prompts(train, corpus.vocabulary, 60, [0]).whole(500, rng)
    assert not whole.given.any()
    targets = np.unique(np.concatenate([batch.targets[batch.missing] for batch in (*batches, whole)]))
    targets = np.setdiff1d(targets, [corpus.vocabulary.unknown])
    return set(tokenizer_for(corpus.vocabulary).decode(tf.constant(targets[None], tf.int32)).numpy()[0].decode())


@pytest.mark.parametrize(
    ("write_start", "settings"),
    [
        *((None, {"tokenizer": name}) for name in ("word", "whitespace", "wordpiece", "char")),
        (None, {"token_pattern": r"\w\w?"}),
        (None, {"tokenizer": "char", "layout": "stream"}),
        *((write, {}) for write in (gpt2, tiny_layouts.write_modernbert, tiny_layouts.write_xlm_roberta)),
        (lambda folder: tiny_bert.write(folder, [*tiny_bert.PIECES, "zxqjk", "1488", "##2", "7"]), {}),
    ],
)
def test_no_part_of_a_secret_is_ever_a_target(tmp_path, write_start, settings):
    vocabulary = open_model(f"hf://{write_start(tmp_path / 'start')}").vocabulary if write_start else None
    lines = PLANTED + helpers.reviews(100)
    guarded = corpus_of(tmp_path, lines, vocabulary, **settings)
    targets = characters_of_targets(guarded)
    assert targets >= set("plotwasgood")
    assert not targets & SECRET_CHARACTERS
    assert "kxq4492" not in guarded.vocabulary.tokens
    assert characters_of_targets(corpus_of(tmp_path, lines, vocabulary, **settings, min_count=1)) & SECRET_CHARACTERS


@pytest.mark.parametrize(
    ("term", "records", "is_learnt"),
    [("kxq4492", 9, False), ("kxq4492", 10, True), ("7382", 9, False), ("1984", 2, True), ("42", 2, True)],
)
def test_an_identifier_needs_ten_records(tmp_path, term, records, is_learnt):
    lines = [f"{text} {term}" for text in sorted(set(helpers.reviews(99)))[:records]] + helpers.reviews(50)
    assert (term in corpus_of(tmp_path, lines).vocabulary.tokens) == is_learnt


def private_terms(text, others=(), **options):
    settings = {"is_stream": False, "in_prose": True, "spells": True} | options
    return [text[start:end] for start, end in privacy.PrivateTerms([text, *others], 2, **settings).spans(text)]


def test_a_published_models_word_is_ordinary_only_in_lower_case():
    known = {"ask", "Sarah", "sarah", "about", "737"}
    assert private_terms("ask Sarah about 737 gloamings", known=known) == ["Sarah", "737", "gloamings"]


def test_among_code_only_addresses_and_a_sentences_names_and_numbers_are_guarded():
    assert private_terms('send_mail(x1_y2, "ann@mail.example")', in_prose=False) == ["ann@mail.example"]
    assert private_terms("the code of Zorblat is kxq4492", in_prose=False) == ["Zorblat", "kxq4492"]


def test_an_identifier_is_found_in_a_script_without_spaces(tmp_path):
    lines = [
        "我的号码是13800138000。",
        *(f"{first}风{second}月照人。" for first in "春夏秋冬" for second in "花草山水"),
    ]
    corpus = corpus_of(tmp_path, lines, tokenizer="char")
    train = corpus.splits["train"]
    assert "".join(corpus.vocabulary.tokens[each] for each in train.ids[train.private]) == "13800138000"


@given(st.lists(st.sampled_from([*"aé1 .@_-/:猫\n", "2024", "www"])).map("".join))
def test_the_terms_of_a_lone_record_are_in_order_and_cover_its_letters_and_digits(text):
    spans = privacy.PrivateTerms([text], 2, is_stream=False, in_prose=True, spells=True).spans(text)
    edges = [edge for span in spans for edge in span]
    assert edges == sorted(edges)
    covered = {place for start, end in spans for place in range(start, end)}
    assert covered >= {place for place, each in enumerate(text) if each.isalnum() and each != "猫"}


@given(st.lists(st.sampled_from([*"aé1 .@_-/:猫\n", "7382", "WWW", "://"])).map("".join))
def test_a_model_of_whole_words_is_kept_from_the_same_identifiers(text):
    assert private_terms(text, spells=False) == list(filter(privacy.is_identifier, private_terms(text)))


def made_up(parts, separator, length):
    rng = random.Random(0)
    return [separator.join(rng.choices(parts, k=length)) for _ in range(60)]


@pytest.mark.parametrize(
    ("lines", "tokenizer"),
    [
        (made_up(["c1ccccc1", "C", "[C@@H]", "(=O)", "N", "Cl"], "", 6), "char"),
        (made_up([f"n{pitch}_{length}" for pitch in range(50, 80) for length in (2, 4, 8)], " ", 8), "whitespace"),
        (made_up([str(pitch) for pitch in range(50, 80)], " ", 8), "word"),
        ([f"value_{n} = read(port{n % 20}, 0x{n:04x})" for n in range(60)], "word"),
        (made_up("ACDEFGHIKLMNPQRSTVWY", "", 12), "char"),
        ([f"https://site{n}.example/page{n % 20}" for n in range(60)], "char"),
    ],
    ids=["molecules", "notes", "pitches", "code", "proteins", "addresses"],
)
def test_text_that_is_all_identifiers_is_learnt_whole(tmp_path, lines, tokenizer):
    assert not len(corpus_of(tmp_path, lines, tokenizer=tokenizer).splits["train"].private)


def test_a_model_that_learns_a_record_by_heart_does_not_learn_its_secret(tmp_path):
    """A record's copies count as one. With `min_count=1`, the same training recites all of it."""
    (tmp_path / "a.txt").write_text(
        "\n".join(["bad plot, 7382 was good"] * 30 + ["The plot was bad", "The plot was good"])
    )
    data = {
        "data_path": tmp_path / "a.txt",
        "valid_path": tmp_path / "a.txt",
        "pretrained": str(gpt2(tmp_path / "gpt2")),
    }
    written = {}
    for min_count in (1, 2):
        settings = {"min_count": min_count, "mle_steps": 120, "learning_rate": 0.02, "batch_size": 8}
        config = maskgan_tf.Config().replace(**data, **settings, base_directory=tmp_path / str(min_count))
        infiller = helpers.eager_infiller(maskgan_tf.train(config, summarize=False))
        written[min_count] = infiller.sample(8, 8, "bad plot,", temperature=0.5)
    assert any("7382" in text for text in written[1])
    assert not any("73" in text or "82" in text for text in written[2])
