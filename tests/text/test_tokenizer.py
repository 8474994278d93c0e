import json
import unicodedata

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf import UserError
from maskgan_tf.text.strings import split_corpus
from maskgan_tf.text.tokenizer import TOKENIZERS, pattern_for, tokenizer_for
from maskgan_tf.text.vocabulary import Vocabulary
from tests import helpers
from tests.text.learnt import ids_of, learnt, respelt, words_of

FRAGMENTS = [*"Thewas .,!\"'(\t\n\x01\xa0\xad\u200b\u200d\u0301éß’汉😀🏽🇨\\%1", "l'", "all'", "<unk>"]
awkward = st.lists(st.sampled_from(FRAGMENTS) | st.characters(codec="utf-8", min_codepoint=1), max_size=12).map("".join)


@pytest.fixture(scope="module")
def words():
    return learnt(["The plot was good."] * 3)


@pytest.mark.parametrize("kind", TOKENIZERS)
def test_the_graph_cuts_as_tensorflow_text_does_and_its_offsets_point_at_the_words(kind):
    tokenizer = learnt(["The sea was wet, ééé."] * 3, kind, "Th|[a-z]+" if kind == "regex" else None)
    encode = tf.function(tokenizer.encode, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)

    @given(st.lists(awkward, max_size=3))
    def check(texts):
        row, ids, _, found, starts_word, starts, ends = (part.numpy() for part in encode(tf.constant(texts, tf.string)))
        spellings = split_corpus(texts, tokenizer.pattern).flat_values.numpy().tolist()
        assert found[starts_word].tolist() == spellings
        assert ids.tolist() == tokenizer.lookup(spellings).flat_values.numpy().tolist()
        assert [texts[r].encode()[start:end] for r, start, end in zip(row, starts, ends, strict=True)] == found.tolist()

    check()


@given(texts=st.lists(awkward, max_size=3))
def test_cutting_loses_nothing(words, texts):
    cut = words.cut(tf.constant(texts, tf.string)).to_list()
    assert [b"".join(parts).decode() for parts in cut] == texts
    assert all(len(parts) % 2 == 1 for parts in cut)


def test_word_pieces_are_those_of_tensorflow_text():
    import tensorflow_text

    tokens = ["<eos>", "<unk>", "a", "ab", "é", "##a", "##b", "##éa"]
    tokenizer = tokenizer_for(helpers.letters(tokens=tokens, tokenizer="wordpiece"))
    initializer = tf.lookup.KeyValueTensorInitializer(tokens, tf.range(len(tokens), dtype=tf.int64))
    theirs = tensorflow_text.WordpieceTokenizer(
        tf.lookup.StaticHashTable(initializer, -1), token_out_type=tf.string, unknown_token="<unk>"
    )

    @given(st.lists(st.text("abéA", min_size=1, max_size=7) | st.just("a" * 101), min_size=1, max_size=4))
    def check(spellings):
        assert tf.gather(tokens, tokenizer.lookup(spellings)).to_list() == theirs.tokenize(spellings).to_list()

    check()


@pytest.mark.parametrize(
    "token",
    [
        "👍🏽",
        "🇨🇦",
        "❤️",
        "1️⃣",
        "👩🏽‍❤️‍💋‍👨🏻",
        "🏳️‍🌈",
        "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
        "می\u200cخواهم",
        "ශ්\u200dරී",
        "co\xadoperate",
        "col·lecció",
        "צה״ל",
        "cafe\u0301",
        "don’t",
        "C's",
        "aujourd'hui",
        "O'Brien",
        "1,000.50",
    ],
)
def test_these_are_one_token(words, token):
    assert words_of(words, f"{token} ({token})") == [token, "(", token, ")"]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("L'amour qu’il", ["L'", "amour", "qu’", "il"]),
        ("dell'arte all'alba", ["dell'", "arte", "all'", "alba"]),
        ("'that is all' now", ["'", "that", "is", "all", "'", "now"]),
        ("🇨🇦🇫🇷👍🏽👍", ["🇨🇦", "🇫🇷", "👍🏽", "👍"]),
        ("\u200fone\u200btwo \xad", ["one", "two"]),
    ],
)
def test_these_are_several(words, text, tokens):
    assert words_of(words, text) == tokens


@pytest.mark.parametrize("kind", ["word", "wordpiece", "whitespace", "char"])
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_accents_are_the_same_however_they_are_typed(kind, form):
    line = "café việt 한국 が ångström"
    tokenizer = learnt([unicodedata.normalize(form, line)] * 3, kind)
    assert respelt(tokenizer, line) == line
    assert ids_of(tokenizer, unicodedata.normalize("NFD", line)) == ids_of(tokenizer, line)
    assert ids_of(tokenizer, "viê\u0323t vie\u0302\u0323t") == ids_of(tokenizer, "việt việt")


@pytest.mark.parametrize(
    ("corpus", "spellings"),
    [
        ("iyi", ["İyi", "I\u0307yi", "İYİ"]),
        ("Işık ışık", ["IŞIK", "Işık", "ışık"]),
        ("cooperate", ["co\xadoperate", "Cooperate"]),
        ("don't", ["Don’t"]),
        ("école", ["E\u0301cole"]),
        ("å", ["\u212b"]),
    ],
)
def test_these_spellings_are_one_known_word(corpus, spellings):
    tokenizer = learnt([corpus] * 3)
    (word,) = set(ids_of(tokenizer, " ".join([corpus, *spellings])))
    assert word != tokenizer.unknown


def test_a_cased_vocabulary_falls_back_on_lower_case():
    tokenizer = learnt(["Bill paid the bill"], lowercase=False)
    assert respelt(tokenizer, "The Bill bill Zed") == "the Bill bill <unk>"


def test_the_tables_say_what_each_token_is():
    tokens = ["<eos>", "<unk>", "a", "##b", "7", ",", "(", "l'", "<label:x>"]
    fields = {"glued_left": [","], "glued_right": ["("], "labels": {"x": 8}, "spellings": {"a": "A"}}
    tokenizer = tokenizer_for(helpers.letters(tokens=tokens, tokenizer="wordpiece", **fields))

    def chosen(table):
        return [token for token, yes in zip(tokens, table.numpy(), strict=True) if yes]

    assert chosen(tokenizer.is_fill) == ["a", "##b", "7", ",", "(", "l'"]
    assert chosen(tokenizer.is_word) == ["a", "##b", "7", "l'"]
    assert chosen(tokenizer.continues) == ["##b"]
    assert chosen(tokenizer.glued_left) == ["##b", ","]
    assert chosen(tokenizer.glued_right) == ["(", "l'"]
    assert tokenizer.spellings.numpy()[2:4].tolist() == [b"A", b"b"]


@pytest.mark.parametrize(("pattern", "cause"), [("(?=a)", "not an RE2 pattern"), ("a*", "matches the empty text")])
def test_a_bad_pattern_is_refused(pattern, cause):
    with pytest.raises(UserError, match=cause):
        pattern_for("regex", pattern)


def test_a_released_vocabulary_cuts_as_it_did_and_gets_the_spelling_fixes():
    stored = json.loads((helpers.ROOT / "tests/released/finished/vocabulary.json").read_text("utf-8"))
    stored["tokens"][-4] = '"'
    stored["glued_right"].append(".")
    vocabulary = Vocabulary.from_json(json.dumps(stored))
    assert Vocabulary.from_json(vocabulary.to_json()) == vocabulary
    tokenizer = tokenizer_for(vocabulary)
    assert words_of(tokenizer, "L’amour 👍🏽") == ["L’amour", "👍", "🏽"]
    assert respelt(tokenizer, "l’amour café cafe\u0301") == "L'amour café <unk>"
    assert respelt(tokenizer, 'i saw " the plot " . the music') == 'I saw "the plot". The music'
