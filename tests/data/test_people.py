import csv
import json

import numpy as np
import pytest

from maskgan_tf import UserError
from maskgan_tf.data import privacy, tables
from maskgan_tf.data.preparation import load_corpus
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.models.masked_lm import counting
from tests import helpers

REVIEWS = helpers.reviews(150)


def corpus_of(tmp_path, extra, **settings):
    rows = [*((text, number) for number, text in enumerate(REVIEWS)), *extra]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "Customer"), *rows])
    (tmp_path / "valid.txt").write_text("The plot was good.")
    paths = {"data_path": tmp_path / "a.csv", "valid_path": tmp_path / "valid.txt"}
    return load_corpus(DataConfig(**paths, **{"person_field": "customer"} | settings))


def learnt(corpus):
    """The text of the targets."""
    train = corpus.splits["train"].redacted(corpus.vocabulary.unknown)
    return "".join(corpus.vocabulary.tokens[token] for record in train.records() for token in record)


@pytest.mark.parametrize("tokenizer", ["word", "char"])
@pytest.mark.parametrize(
    ("secret", "people", "is_learnt"),
    [
        ("zelda", ["ann", " Ann "], False),
        ("zelda", ["", ""], False),
        ("zelda", ["ann", "bob"], True),
        ("ab4821", "abcdefghi", False),
        ("ab4821", "abcdefghij", True),
    ],
)
def test_thresholds_count_people(tmp_path, tokenizer, secret, people, is_learnt):
    texts = list(dict.fromkeys(REVIEWS))[:20]
    extra = [(f"{secret} {text}", people[number % len(people)]) for number, text in enumerate(texts)]
    assert (secret in learnt(corpus_of(tmp_path, extra, tokenizer=tokenizer))) == is_learnt


def test_one_persons_phrase_of_common_words_is_not_learnt(tmp_path):
    extra = [(f"{text} Music plot!", "ann") for text in REVIEWS[:12]]
    assert "musicplot" in learnt(corpus_of(tmp_path, extra, person_field=None))
    assert "musicplot" not in learnt(corpus_of(tmp_path, extra))


def test_a_longer_phrase_is_private_only_if_its_one_user_repeats_it():
    others = [["a b", "x b c"], ["a b", "x b c"]]
    assert privacy.PrivatePhrases([*others, ["a b c"]], 2).spans("a b c") == []
    assert privacy.PrivatePhrases([*others, ["a b c", "A, b c"]], 2).spans("a b c") == [(4, 5)]


def test_stored_counts_of_phrases_count_people_too(tmp_path):
    texts = list(dict.fromkeys(REVIEWS))[:12]
    extra = [(f"Zelda {text}", "ab"[number % 2]) for number, text in enumerate(texts)]
    for field, holders in ((None, 12), ("customer", 2)):
        corpus = corpus_of(tmp_path, extra, person_field=field)
        zelda = corpus.vocabulary.tokens.index("zelda")
        counts = counting._count(corpus)
        assert counts.word_counts[zelda] == holders
        assert np.any(counts.words == zelda) == (field is None)


def test_the_person_of_a_nested_message_is_the_nearest_one(tmp_path):
    chat = {"owner": "ann", "messages": [{"by": "bob", "text": "Hello there"}, {"by": "cy", "text": "Hi"}]}
    (tmp_path / "a.jsonl").write_text(json.dumps(chat))
    for field, people in (("owner", ["ann", "ann"]), ("messages.by", ["bob", "cy"])):
        table = tables.open_table(tmp_path / "a.jsonl", text_field="messages.text", person_field=field)
        assert [row.person for row in table.rows] == people


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"person_field": "client"}, "client"),
        ({"layout": "stream"}, "separate records"),
        ({"min_count": 500}, "too few"),
    ],
)
def test_what_cannot_be_counted_by_people_is_refused(tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        corpus_of(tmp_path, [], **settings)
