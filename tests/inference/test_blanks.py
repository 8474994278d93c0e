"""The parser and the pattern matcher, with no model."""

import fnmatch
import itertools
import re

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from maskgan_tf.decoding.constraints import TokenClasses
from maskgan_tf.decoding.patterns import START, PatternMatcher
from maskgan_tf.inference.graph.tensors import TEXT, TEXTS, as_numpy, compiled
from maskgan_tf.inference.options import Decoding
from maskgan_tf.inference.work import GUESS, SearchCost
from maskgan_tf.text import blanks, markers
from maskgan_tf.text.folding import LetterFolding
from maskgan_tf.text.tokenizer import tokenizer_for
from tests import helpers
from tests.text.learnt import learnt

PARTS = ["th", "É", "é", " ", ".", "'", "l'", "汉", "1", "_", "<", ">", "\n", "___", "[MASK]", "<mask>", "<m>"]
PARTS += ["<m:2>", "<m:1-3>", "<m:0>", "<m:x>", "<w:t?*>", "<w:>", "<w:a|b>", "＿＿＿", "[", "]"]
texts = st.lists(st.sampled_from(PARTS), max_size=8).map("".join)


@pytest.fixture(scope="module")
def parse():
    tokenizer = learnt(["the thought of l'amour."] * 3)

    def in_graph(texts, marker):
        parsed = blanks.parse(tokenizer, texts, marker)
        return parsed._replace(segments=(parsed.segments.values, parsed.segments.row_splits))

    traced = compiled(in_graph, TEXTS, TEXT)
    return lambda *texts, marker=None: as_numpy(traced(tf.constant(texts), markers.marker_pattern(marker)))


def patterns_of(parsed):
    return [pattern.decode() for pattern in parsed.patterns.as_typed[parsed.patterns.number > 0]]


@given(texts)
def test_the_pieces_are_the_text_and_the_quick_tests_miss_nothing(parse, text):
    parsed = parse(text)
    pieces = [piece.decode() for piece in parsed.segments[0]]
    assert "".join(pieces) == text
    assert pieces[1::2] == re.findall(markers.DEFAULT_MARKER, text)
    assert len(patterns_of(parsed)) <= markers.most_patterns(text)
    assert markers.may_have_range(text) or not parsed.slots.extra.any()
    assert markers.may_have_word(text) or not (parsed.slots.is_blank & (parsed.slots.kind == blanks.WORD)).any()
    assert SearchCost(20, 1, True).of_fill(text, Decoding(decode="greedy")) >= GUESS * parsed.slots.is_blank.sum()
    is_malformed = any(marker in ("<m:0>", "<m:x>", "<w:>") for marker in pieces[1::2])
    assert bool(parsed.problem[0]) == is_malformed
    assert not (is_malformed and parsed.sizes.any())


@given(texts, texts, texts)
def test_a_text_parses_alike_among_others(parse, before, text, after):
    alone, among = parse(text), parse(before, text, after)
    size = alone.sizes.sum()
    assert among.problem[1] == alone.problem[0]
    assert among.slots.tokens[1, :size].tolist() == alone.slots.tokens[0, :size].tolist()
    is_blank = np.flatnonzero(alone.slots.is_blank[0])
    for name in ("is_blank", "extra", "choices", "kind", "left_edge", "before_space"):
        assert getattr(among.slots, name)[1, is_blank].tolist() == getattr(alone.slots, name)[0, is_blank].tolist()


@given(texts)
def test_a_marker_of_ones_own_turns_the_others_off(parse, text):
    parsed = parse(f"{text}a@b", marker="@")
    assert parsed.slots.kind[parsed.slots.is_blank].tolist() == [blanks.TOKEN]
    assert (parsed.problem[0], patterns_of(parsed)) == (b"", [])


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("But th___t of", ["th_t"]),
        ("un___ and ___ing", ["un_", "_ing"]),
        ("c___tr_____ed.", ["c_tr_ed"]),
        ("a___-b___", ["a_", "b_"]),
        ("wand___'st know'___t", ["wand_'st", "know'_t"]),
        ("l'am___r", ["am_r"]),
        ("un[MASK] мо___о", ["un_", "мо_о"]),
        ("<w: Th????t >", ["Th????t"]),
        ("l'___ ___'s (___) [___] ___.", []),
        ("19___ ___0s ca[___] th＿＿＿t", ["19_", "_0s", "ca_", "th_t"]),
        ("<w:bad | h?d>", ["bad|h?d"]),
        ("今天___雨 ไป___มา ❤️___", []),
        ("was<m>and", []),
    ],
)
def test_letters_that_touch_a_word_blank_join_it(parse, text, want):
    assert patterns_of(parse(text)) == want


@pytest.mark.parametrize(
    "text",
    ["<w:two words>", "<w:th__t>", "<w:a|>", f"<w:{'ab|' * 20}c>", f"<w:{'?' * 31}>", "a___" * 10, "<w:a> " * 201],
)
def test_bad_patterns_are_named(parse, text):
    assert re.search("is not a blank|past the limit", parse(text).problem[0].decode())


def matcher_of(tokens, kind):
    tokenizer = tokenizer_for(helpers.letters(tokens=["<eos>", "<unk>", *tokens], tokenizer=kind))
    classes = TokenClasses(tokenizer)
    spellings = [token.lstrip("#") for token in tokenizer.vocabulary.tokens]
    word_tokens = blanks.most_word_tokens(tokenizer)
    folding = LetterFolding(tokenizer.vocabulary)
    matcher = PatternMatcher(folding, spellings, classes.starts_word, classes.continues_word, word_tokens)
    return compiled(matcher, TEXTS)


WORDS = ["".join(letters) for size in range(1, 5) for letters in itertools.product("aé", repeat=size)]
PIECES = ["a", "éa", "##a", "##é", "##éé"]
patterns = st.lists(st.text("aé?*", min_size=1, max_size=6), min_size=1, max_size=3).map("|".join)


def fits(word, pattern):
    return any(fnmatch.fnmatchcase(word, choice) for choice in pattern.split("|"))


@pytest.fixture(scope="module")
def matchers():
    return {"word": matcher_of(WORDS, "word"), "wordpiece": matcher_of(PIECES, "wordpiece")}


@given(st.lists(patterns, min_size=1, max_size=3))
def test_whole_words_match_as_a_shell_pattern_does_in_any_case_and_form(matchers, listed):
    typed = [pattern.replace("é", "e\u0301").upper() for pattern in listed]
    entries = matchers["word"](tf.constant(typed)).entries.numpy()
    for pattern, row in zip(listed, entries[1:, 0, 2:], strict=True):
        assert list(itertools.compress(WORDS, row & START)) == [word for word in WORDS if fits(word, pattern)]


@given(patterns)
def test_pieces_are_permitted_just_where_they_can_complete_a_match(matchers, pattern):
    automata = matchers["wordpiece"](tf.constant([pattern]))
    words = list(itertools.product([2, 3], [4, 5, 6], [4, 5, 6]))
    spelt = {word: "".join(PIECES[token - 2].lstrip("#") for token in word) for word in words}
    matching = [word for word in words if fits(spelt[word], pattern)]
    state = tf.fill([1, len(words)], np.int64(START))
    for at in range(3):
        tokens = [word[at] for word in words]
        permitted = automata.permits(tf.ones(len(words), tf.int32), tf.fill([len(words)], 2 - at), state[0]).numpy()
        can_match = [any(word[: at + 1] == other[: at + 1] for other in matching) for word in words]
        assert permitted[range(len(words)), tokens].tolist() == can_match
        state = automata.read(tf.constant([1]), state, tf.constant([tokens]))
