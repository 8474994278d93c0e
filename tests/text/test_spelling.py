import re

import numpy as np
import pytest
import tensorflow as tf

from maskgan_tf.text import blanks, markers, splice
from maskgan_tf.text.tokenizer import tokenizer_for
from tests import helpers
from tests.text.learnt import filled, ids_of, learnt, respelt

LINES = [
    '"Is it late?" she asked.',
    "Is it far? We can walk.",
    "We use node.js and vue.js here.",
    "It rained. They left.",
    'She said "good night" and left.',
]
CORPORA = {
    "english": LINES,
    "names": ["I like ice and Paris.", "Paris has an iPhone.", "iPhone users like NASA.", "We like it in Paris."],
    "abbreviations": ["See e.g. the U.S. law... or not.", "It is $5 (or 10%) at 10:30 and/or well-known."],
    "single quotes": ["He said 'no' to the kids' toys.", "The boys' and girls' team is 'great', I say."],
    "french": ["L'amour d'abord !", "Il dit : « c'est l'été » ; qu'il parte ?"],
    "spanish and german": ["¿Dónde está? ¡Aquí!", "Er sagt „gut“ und »nein« dazu."],
    "turkish": ["İyi bir ışık var.", "Işık çok iyi."],
    "lower case": ["it rained. they left.", "i like it"],
    "chinese": ["你好，世界。", "今天，下雨。"],
    "emoji": ["So good 👍🏽 and ❤️ from 🇨🇦"],
}


@pytest.fixture(scope="module")
def english():
    return learnt(LINES * 30)


@pytest.mark.parametrize("kind", ["word", "wordpiece"])
@pytest.mark.parametrize("name", CORPORA)
def test_a_corpus_comes_back_as_it_was_written(name, kind):
    tokenizer = learnt(CORPORA[name] * 30, kind)
    assert [respelt(tokenizer, line) for line in CORPORA[name]] == CORPORA[name]


@pytest.mark.parametrize(
    ("text", "fills", "want"),
    [
        ("It <m:3> left.", ["rained . they"], "It rained. They left."),
        ("We use <m:3> and vue.js here.", ["node . js"], "We use node.js and vue.js here."),
        ("We use node.<m> here.", ["js"], "We use node.js here."),
        ("We use node<m:2> here.", [". js"], "We use node.js here."),
        ('She said "good <m:2> and left.', ['night "'], 'She said "good night" and left.'),
        ('She said <m:2> night" and left.', ['" good'], 'She said "good night" and left.'),
        ("She said <m:2> <m:2> and left.", ['" good', 'night "'], 'She said "good night" and left.'),
        ('She said "good night"<m> left.', ["and"], 'She said "good night" and left.'),
        ('"Is it late?" <m> asked.', ["she"], '"Is it late?" she asked.'),
        ('"<m> it late?"', ["is"], '"Is it late?"'),
        ("Is it far? <m> can walk.", ["we"], "Is it far? We can walk."),
        ("It rained and <m> left.", ["we"], "It rained and we left."),
        ("It <m:3> walk.", ["left . can"], "It left. Can walk."),
        ("Zed! (<m> left.)", ["they"], "Zed! (They left.)"),
        ("It <m> left.", ["."], "It . left."),
    ],
)
def test_fills_are_written_as_the_corpus_writes(english, text, fills, want):
    assert filled(english, text, *fills) == want


@pytest.mark.parametrize("kind", ["word", "wordpiece"])
def test_hiding_any_one_word_and_putting_it_back_gives_the_text(kind):
    lines = [line for name in ("english", "names", "abbreviations", "single quotes") for line in CORPORA[name]]
    tokenizer = learnt(lines * 30, kind)
    texts, wanted, hidden = [], [], []
    for line, parts in zip(lines, tokenizer.cut(tf.constant(lines)).to_list(), strict=True):
        for at in range(1, len(parts), 2):
            ids = ids_of(tokenizer, parts[at])
            texts.append(b"".join([*parts[:at], b"<m:%d>" % len(ids), *parts[at + 1 :]]))
            wanted.append(line)
            hidden.extend(ids)
    parsed = blanks.parse(tokenizer, tf.constant(texts), markers.marker_pattern(None))
    tokens = parsed.slots.tokens.numpy()
    tokens[parsed.slots.is_blank.numpy()] = hidden
    written, _ = splice.join(parsed.segments, splice.fill_segments(tokenizer, parsed, tf.constant(tokens[:, None])))
    assert [text.decode() for text in written[:, 0].numpy()] == wanted


def test_a_french_word_is_filled_after_its_article():
    tokenizer = learnt(CORPORA["french"] * 30)
    assert filled(tokenizer, "c'est l'<m> !", "amour") == "c'est l'amour !"
    assert filled(tokenizer, "<m:2> d'abord", "l'été") == "L'été d'abord"


def test_a_piece_does_not_get_the_capital_of_the_word_that_it_resembles():
    fields = {"tokenizer": "wordpiece", "lowercase": True, "spellings": {"i": "I", "paris": "Paris", "nasa": "NASA"}}
    tokens = ["<eos>", "<unk>", "i", "like", "##ce", "par", "##is", "na", "##sa", "ß", "##a"]
    tokenizer = tokenizer_for(helpers.letters(tokens=tokens, **fields))
    assert respelt(tokenizer, "ice i like paris ice nasa") == "Ice I like Paris ice NASA"
    assert respelt(tokenizer, "ßa") == "ßa"


def test_a_stream_starts_each_line_afresh(english):
    ids = [*ids_of(english, 'she said "good'), english.end, *ids_of(english, '"it rained."'), -1]
    assert english.decode([ids, [-1] * len(ids)]).numpy().tolist() == [b'She said "good\n"It rained."', b""]


def test_a_sentence_opens_after_a_word_that_holds_its_full_stop():
    assert respelt(learnt(LINES * 3, "whitespace", lowercase=True), "it rained. they left.") == "It rained. They left."


def test_atoms_are_not_spaced():
    tokenizer = learnt(["CCl(Br)C=O", "c1ccccc1Cl"], "regex", "Cl|Br")
    assert respelt(tokenizer, "BrC(Cl)=O") == "BrC(Cl)=O"


@pytest.mark.parametrize("kind", ["word", "wordpiece", "whitespace"])
def test_nothing_that_is_stored_names_a_rare_word(kind):
    secret = "Zq4111111111111111"
    lines = [*LINES * 3, f"It.{secret} we.{secret} use {secret}.and {secret}.it " * 3]
    rare = {word for line in lines for word in [*line.split(), secret] if secret in word}
    stored = learnt(lines, kind, rare=rare, lowercase=True).vocabulary.to_json().lower()
    assert not re.search("zq|41|111", stored)


def test_word_pieces_can_still_spell_a_rare_word():
    tokenizer = learnt([*LINES * 3, "We use zq41."], "wordpiece", rare={"zq41"})
    assert respelt(tokenizer, "We use zq41.") == "We use zq41."


@helpers.needs_shared
def test_the_joins_of_the_sonnets_come_back():
    text = (helpers.SHARED / "data/corpora/sonnets.txt").read_text("utf-8")
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    tokenizer = learnt(lines[::2], size=10_000)
    encoded = tokenizer.encode(tf.constant(lines[1::2]))
    ids = tf.RaggedTensor.from_value_rowids(encoded.ids, encoded.row).to_tensor(-1)
    has_space = np.array([token.startswith(b" ") for token in tokenizer.spell(ids)[ids >= 0].numpy()])
    is_join = np.diff(encoded.row, prepend=-1) == 0
    had_space = encoded.starts.numpy() > np.roll(encoded.ends, 1)
    assert np.mean((has_space == had_space)[is_join]) >= 0.99
