import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from maskgan_tf import UserError
from maskgan_tf.text import learning
from maskgan_tf.text.lookups.byte_pairs import byte_characters
from maskgan_tf.text.lookups.words import word_pieces
from maskgan_tf.text.pretrained import piece_texts, vocabulary_from
from maskgan_tf.text.strings import split_corpus
from maskgan_tf.text.tokenizer import tokenizer_for
from maskgan_tf.text.vocabulary import Vocabulary
from tests.text.learnt import filled, ids_of, respelt, spellings_in

BERT_PIECES = [
    *("[PAD]", "[unused0]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"),
    *("the", "The", "cat", "##s", "sat", "i", "a", "##a", "don", *"'t.,\"5£", "##5", "cafe", "café", *"汉字σ", "##σ"),
]
MERGES = ["h e", "Ġ t", "Ġt he", "T he", "a t", "Ġ c", "Ġc at", "' t", '. "', 'Ġ "', "Ġ (", "a a", "Ã ©", "Ġ Ġ"]
ROBERTA_PIECES = ["<s>", "<pad>", "</s>", "<unk>", *byte_characters(), *(m.replace(" ", "") for m in MERGES), "<mask>"]


def numbered(pieces):
    return {piece: index for index, piece in enumerate(pieces)}


def folder_of(path, files):
    path.mkdir(exist_ok=True)
    for name, content in files.items():
        (path / name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


FILES = {
    "uncased": {"vocab.txt": "\ufeff" + "\r\n".join(BERT_PIECES) + "\r\n"},  # As Windows saves it.
    "cased": {"vocab.txt": "\n".join(BERT_PIECES), "tokenizer_config.json": {"do_lower_case": False}},
    "roberta": {"vocab.json": numbered(ROBERTA_PIECES), "merges.txt": "\n".join(["#version: 0.2", *MERGES, ""])},
}


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    folders = {name: folder_of(tmp_path_factory.mktemp(name), files) for name, files in FILES.items()}
    return {name: tokenizer_for(vocabulary_from(folder)) for name, folder in folders.items()}


def expanded(tokenizer, text):
    """The published pieces that a model reads: a word's spelling pieces, or else its default ones."""
    vocabulary = tokenizer.vocabulary
    defaults = word_pieces(vocabulary)
    ids = ids_of(tokenizer, text)
    pieces = []
    for token, following in zip(ids, [*ids[1:], 0], strict=False):
        if vocabulary.is_spelling(token):
            pieces.append(token - vocabulary.output_size)
        elif not vocabulary.is_spelling(following):
            pieces.extend(piece for piece in defaults[token] if piece >= 0)
    return " ".join(vocabulary.published.pieces[piece] for piece in pieces)


# Hugging Face's `tokenizers` gives these pieces for these files.
PIECES = [
    ("uncased", "The CATS don't.", "the cat ##s don ' t ."),
    ("uncased", "Café cafe\u0301 £5,5 ΣΣ", "cafe cafe £ ##5 , 5 σ ##σ"),
    ("uncased", "c\x85a\u200bt\xa0a汉字 \u0301 dog", "cat a 汉 字 [UNK]"),
    ("uncased", "a" * 10, "a" + " ##a" * 9),
    ("uncased", "a" * 101, "[UNK]"),
    ("cased", "The the THE café cafe\u0301", "The the [UNK] café [UNK]"),
    ("roberta", 'The cat, "the cat."', 'The Ġcat , Ġ" t he Ġcat ."'),
    ("roberta", "cat  the\tcat   (é", "c at Ġ Ġthe ĉ c at ĠĠ Ġ( Ã©"),
    ("roberta", "'tat can't 'tat aaaaa", "'t at Ġc a n 't Ġ ' t at Ġ aa aa a"),
]


@pytest.mark.parametrize(("name", "text", "pieces"), PIECES)
def test_a_model_reads_the_pieces_of_its_published_tokenizer(tokenizers, name, text, pieces):
    assert expanded(tokenizers[name], text) == pieces


def test_byte_pieces_spell_the_text_however_it_is_cut(tokenizers):
    tokenizer = tokenizers["roberta"]

    @settings(max_examples=25)
    @given(st.text(st.sampled_from("The cat'\".(\t\n\xa0é\u0301汉😀15"), max_size=14).map(str.rstrip))
    def check(text):
        spelt = "".join(byte_characters()[byte] for byte in text.encode())
        assert expanded(tokenizer, text).replace(" ", "") == spelt
        spellings = split_corpus([text], tokenizer.pattern).flat_values.numpy().tolist()
        assert tokenizer.lookup(spellings).flat_values.numpy().tolist() == ids_of(tokenizer, text)

    check()


def test_only_whole_words_can_be_written(tokenizers):
    vocabulary = tokenizers["cased"].vocabulary
    words = ["<eos>", "<unk>", *(piece for piece in BERT_PIECES if not piece.startswith(("[", "##")))]
    assert vocabulary.tokens[: vocabulary.output_size] == words
    assert vocabulary.is_spelling(np.arange(len(vocabulary))).tolist() == [False] * len(words) + [True] * len(
        BERT_PIECES
    )
    assert not tokenizers["cased"].is_fill.numpy()[vocabulary.output_size :].any()
    assert word_pieces(vocabulary)[:3, :2].tolist() == [[4, -1], [2, -1], [6, -1]]
    assert (vocabulary.published.start, vocabulary.published.mask) == (3, 5)
    assert Vocabulary.from_json(vocabulary.to_json()) == vocabulary

    roberta = tokenizers["roberta"].vocabulary
    default = {word: ROBERTA_PIECES[word_pieces(roberta)[index, 0]] for word, index in roberta.word_ids().items()}
    assert {word for word in default if word.isalpha()} == {"t", "the", "c", "cat"}
    assert [default[word] for word in ("the", "(", ".", '."', "<eos>")] == ["Ġthe", "Ġ(", ".", '."', "</s>"]


def test_a_word_that_is_read_by_its_pieces_is_not_unknown(tokenizers):
    encoded = tokenizers["uncased"].encode(tf.constant(["cats dog [MASK]"]))
    assert encoded.starts_word.numpy().tolist()[:4] == [True, False, False, True]
    assert encoded.words[~encoded.known].numpy().tolist() == [b"dog", b"[", b"MASK", b"]"]


def test_the_space_before_a_word_stays_outside_it(tokenizers):
    assert tokenizers["roberta"].cut(tf.constant(["a  cat."])).to_list() == [[b"", b"a", b"  ", b"cat", b"", b".", b""]]
    encoded = tokenizers["roberta"].encode(tf.constant([" the  cat"]))
    assert encoded.starts[encoded.starts_word].numpy().tolist() == [1, 6]


def test_text_is_spelt_sensibly_with_no_corpus(tokenizers):
    assert respelt(tokenizers["uncased"], 'the cat , " i sat . " a cat 汉字') == 'The cat, "I sat." A cat 汉字'
    assert respelt(tokenizers["roberta"], 'the "cat." (the cat)') == 'the "cat." (the cat)'


@pytest.mark.parametrize("name", FILES)
def test_a_fill_stands_among_words_that_are_read_by_their_pieces(tokenizers, name):
    assert filled(tokenizers[name], "Cats,  <m:2> cats <m>.", " the cat", " cat") == "Cats,  the cat cats cat."


@pytest.mark.parametrize("name", FILES)
def test_a_corpus_adds_its_words_and_no_rare_one(tokenizers, name):
    before = tokenizers[name].vocabulary
    lines = ["the cats sat, the cats don't, " + "a" * 20 + "."] * 3 + ["the cata.the cata.the cafe.the cafe.the"]
    written = spellings_in(lines, before.pattern)
    rare = {spelling for spelling in written if spelling.strip() in ("cata", "cafe")}
    after = learning.extended(before, written, lines, size=9, layout="stream", labels=["x"], rare=rare)
    assert after.tokens[: before.output_size] == before.tokens[: before.output_size]
    assert after.tokens[before.output_size] == "cats"
    assert "cata" not in after.to_json()
    assert not any("cafe" in context for context in after.joins | after.capitals)
    assert (after.is_final, after.layout, after.labels) == (True, "stream", {"x": len(after) - 1})
    tokenizer = tokenizer_for(after)
    assert respelt(tokenizer, lines[0]) == lines[0]
    assert expanded(tokenizer, lines[0]) == expanded(tokenizers[name], lines[0])
    assert len(ids_of(tokenizer, " cats")) == 1
    assert (
        learning.extended(before, written, lines, size=1, layout="stream", labels=[]).output_size
        == before.output_size + 1
    )


def test_tokenizer_json_says_the_same_as_the_plain_files(tokenizers, tmp_path):
    described = {
        "cased": {
            "normalizer": {"type": "BertNormalizer", "lowercase": False},
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "model": {"continuing_subword_prefix": "##", "vocab": numbered(BERT_PIECES)},
        },
        "roberta": {
            "added_tokens": [{"id": len(ROBERTA_PIECES) - 1, "content": "<mask>", "special": True}],
            "pre_tokenizer": {"type": "ByteLevel"},
            "model": {"vocab": numbered(ROBERTA_PIECES[:-1]), "merges": [merge.split() for merge in MERGES]},
        },
    }
    for name, content in described.items():
        assert vocabulary_from(folder_of(tmp_path, {"tokenizer.json": content})) == tokenizers[name].vocabulary


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "is missing"),
        ({"tokenizer.json": {"model": {"type": "WordLevel"}}}, "another kind .WordLevel"),
        ({"tokenizer.json": '{"model": '}, "damaged"),
        ({"tokenizer.json": []}, "damaged"),
        ({"vocab.txt": "[CLS]\n[SEP]\n[UNK]"}, "has no .MASK"),
        (FILES["uncased"] | {"tokenizer_config.json": {"tokenizer_class": "BertJapaneseTokenizer"}}, "Japanese"),
        (FILES["uncased"] | {"config.json": {"tokenizer_class": "BertJapaneseTokenizer"}}, "Japanese"),
        ({"tokenizer.json": {}, "config.json": {"tokenizer_class": "RoFormerTokenizer"}}, "RoFormer"),
        (FILES["roberta"] | {"tokenizer_config.json": {"add_prefix_space": True}}, "add_prefix_space"),
        (FILES["roberta"] | {"merges.txt": "x y"}, "damaged"),
    ],
)
def test_other_tokenizers_are_refused_with_the_cause(tmp_path, files, cause):
    with pytest.raises(UserError, match=cause):
        vocabulary_from(folder_of(tmp_path, files))


def test_a_cased_vocabulary_that_is_lower_cased_gives_a_word_its_own_piece(tmp_path, caplog):
    pieces = [*BERT_PIECES[:6], "A", "The", "Paris", "a", "the"]
    vocabulary = vocabulary_from(folder_of(tmp_path, {"vocab.txt": "\n".join(pieces)}))
    default = {word: pieces[vocabulary.public_id(index)] for word, index in vocabulary.word_ids().items()}
    assert [default[word] for word in ("a", "the", "paris")] == ["a", "the", "Paris"]
    assert "do_lower_case" in caplog.text


def test_a_variant_that_is_read_as_a_listed_word_counts_as_that_word(tmp_path):
    pieces = [piece for piece in BERT_PIECES if piece != "café"]
    vocabulary = vocabulary_from(folder_of(tmp_path, {"vocab.txt": "\n".join(pieces)}))
    assert ids_of(tokenizer_for(vocabulary), "Café dog") == [vocabulary.tokens.index("cafe"), vocabulary.unknown]


@pytest.mark.parametrize(
    ("name", "piece", "want"),
    [
        ("cased", "cat", ("cat", True, True, False)),
        ("cased", "##s", ("s", False, False, True)),
        ("cased", "'", ("'", True, True, True)),
        ("cased", "[MASK]", ("", False, False, False)),
        ("cased", "[unused0]", ("", False, False, False)),
        ("roberta", "Ġcat", ("cat", True, False, False)),
        ("roberta", "Ã©", ("é", False, True, True)),
        ("roberta", "Ã", ("", False, False, False)),
    ],
)
def test_each_piece_has_its_text_and_its_places(tokenizers, name, piece, want):
    vocabulary = tokenizers[name].vocabulary
    index = vocabulary.published.pieces.index(piece)
    assert tuple(column[index] for column in piece_texts(vocabulary)) == want


def test_added_tokens_are_not_dropped_in_silence(tmp_path, caplog):
    vocabulary_from(folder_of(tmp_path, FILES["cased"] | {"added_tokens.json": {"covid": 99}}))
    assert "1 added tokens" in caplog.text


def test_a_saved_tokenizer_loads_with_tensorflow_alone(tokenizers, tmp_path):
    text = 'The cafe\u0301 cats, "the cat."'
    module = tf.Module()
    module.tokenizers = [tokenizers["uncased"], tokenizers["roberta"]]
    module.respell = tf.function(
        lambda texts: tf.concat([each.decode(each.encode(texts).ids[None]) for each in module.tokenizers], 0),
        input_signature=[tf.TensorSpec([None], tf.string)],
        autograph=False,
    )
    tf.saved_model.save(module, str(tmp_path))
    program = f"import tensorflow as tf; m = tf.saved_model.load('.'); print(m.respell([{text!a}]).numpy())"
    printed = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert printed.strip() == str(module.respell([text]).numpy())
