"""Learning from a corpus how its tokens are written: the spaces around them, and their capitals.

Nothing that is stored names a word that the caller left out, and no entry holds two words.
"""

import collections
import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from maskgan_tf.text import folding
from maskgan_tf.text.composition import composed
from maskgan_tf.text.spelling import TokenContext, names_a_word
from maskgan_tf.text.strings import matches
from maskgan_tf.text.tokenizer import KINDS, Tokenizer, tokenizer_for
from maskgan_tf.text.vocabulary import Vocabulary

_CLOSING_MARKS = ".,;:!?)]}%…”’»、。，；：！？）」』،؛؟।"
_OPENING_MARKS = "([{$£“‘«„¿¡（「『、。，；：！？"
_STRAIGHT_QUOTES = ('"', "'")
_USUAL_LEAD = 4  # A mark that is usually glued stays so, unless this many more words keep clear of it than touch it.
_SAMPLE_CHARACTERS = 2_000_000  # More takes longer, and teaches next to nothing.
_MIN_GAIN = 2  # An exception must put right this many more places than it puts wrong.
# One that names no word must rest on this many pairs of tokens, so that `node.js` does not speak for every full stop.
_MIN_PAIRS = 6
_MIN_CAPITALISED = 0.25  # Below this share of sentences with a capital, the corpus is taken to use none.
_ENGLISH_I = re.compile("I(?:['’](?:m|d|ll|ve))?")
_UNSEEN_SHARE_INSIDE = 0.8  # Of the capitals on a word that the sample lacks, those taken to be its own.
_OPENING_VOTE = 0.01  # A word seen only at the start of sentences is taken to have no capital, but weakly.


class _Sample(NamedTuple):
    """The N written tokens of some texts, end to end."""

    ids: np.ndarray  # int32 [N]
    words: list[str]  # the token's whole word as it was written, composed
    starts_word: np.ndarray  # bool [N]
    spaces: np.ndarray  # bool [N], whether a space stood before the token
    context: TokenContext

    @property
    def is_join(self) -> np.ndarray:
        """bool [N]: the tokens that start a word and have another before them."""
        return self.starts_word & (self.context.place.numpy() > 0)

    @property
    def inside_sentence(self) -> np.ndarray:
        """bool [N]: the tokens whose place is no reason for a capital. After most marks it may be."""
        left = self.context.before(self.context.shapes, 1)
        return matches(left, "<(?:word|number|letter|elided|cjk)>|,").numpy() | ((left == ".").numpy() & ~self.spaces)


def with_usual_spacing(vocabulary: Vocabulary) -> Vocabulary:
    """With the marks glued as most text glues them, for a model that has seen no corpus."""
    marks = [*_marks(vocabulary.tokens[: vocabulary.output_size]), *_CLOSING_MARKS, *_OPENING_MARKS, "-", "/"]
    return dataclasses.replace(
        vocabulary,
        glued_left=sorted({mark for mark in marks if mark[0] in _CLOSING_MARKS or mark in ("-", "/")}),
        glued_right=sorted({mark for mark in marks if mark[-1] in _OPENING_MARKS or mark in ("-", "/")}),
    )


def with_conventions(vocabulary: Vocabulary, written: Mapping[str, int], texts: Sequence[str]) -> Vocabulary:
    """With the spacing and the capitals of a corpus.

    Args:
        vocabulary: its tokens.
        written: how often each spelling occurs in the corpus, without the words that must not be revealed.
        texts: a sample of the corpus.
    """
    kind = KINDS[vocabulary.tokenizer]
    if kind.spaced is not None:
        vocabulary = dataclasses.replace(vocabulary, spaced=kind.spaced)
    if kind.spaced is False or (kind.spaced and not vocabulary.lowercase):
        return vocabulary
    stride = sum(map(len, texts)) // _SAMPLE_CHARACTERS + 1
    sample = _read(tokenizer_for(vocabulary), texts[::stride], allowed=written)
    if kind.spaced is None:
        vocabulary = _with_spacing(vocabulary, sample, may_be_unspaced=kind.unit == "other")
    if vocabulary.lowercase:
        vocabulary = _with_capitals(_with_spellings(vocabulary, sample, written), sample)
    return vocabulary


def _read(tokenizer: Tokenizer, texts: Sequence[str], allowed: Iterable[str]) -> _Sample:
    """The texts as tokens, in which every word but the `allowed` spellings is unknown."""
    encoded = tokenizer.encode(tf.constant([text.encode("utf-8", "replace") for text in texts], tf.string))
    shows = tokenizer.is_written(encoded.ids).numpy()
    row, ids, _, words, starts_word, starts, ends = (part.numpy()[shows] for part in encoded)
    public = {spelling.lstrip().encode() for spelling in allowed}
    ids = np.where([word in public for word in words], ids, tokenizer.unknown).astype(np.int32)
    opens_text = np.diff(row, prepend=-1) != 0
    return _Sample(
        ids=ids,
        words=[composed(word.decode()) for word in words],
        starts_word=starts_word,
        spaces=starts_word & ~opens_text & (starts > np.roll(ends, 1)),
        context=TokenContext.of(tf.gather(tokenizer.tokens, ids), tf.constant(opens_text)),
    )


def _marks(tokens: Iterable[str]) -> list[str]:
    return [token for token in tokens if token and all(unicodedata.category(c)[0] not in "LN" for c in token)]


def _with_spacing(vocabulary: Vocabulary, sample: _Sample, may_be_unspaced: bool) -> Vocabulary:
    is_join = sample.is_join
    touches = ~sample.spaces
    if may_be_unspaced and touches[is_join].sum() > 0.9 * is_join.sum():
        return dataclasses.replace(vocabulary, spaced=False)

    vocabulary = with_usual_spacing(vocabulary)
    left = np.roll(sample.ids, 1)[is_join]
    right = sample.ids[is_join]
    vocabulary = dataclasses.replace(
        vocabulary,
        glued_left=_glued(vocabulary, vocabulary.glued_left, right, left, touches[is_join]),
        glued_right=_glued(vocabulary, vocabulary.glued_right, left, right, touches[is_join]),
        joins={},
    )
    by_rule = ~tokenizer_for(vocabulary).spaces(tf.constant(sample.ids), sample.context).numpy()
    joins = _exceptions(sample.context.join_keys(), sample, touches, by_rule, is_join)
    return dataclasses.replace(vocabulary, joins=joins)


def _glued(
    vocabulary: Vocabulary, usual: Sequence[str], ids: np.ndarray, neighbours: np.ndarray, touches: np.ndarray
) -> list[str]:
    """The marks among `ids` that touch the words beside them. Each distinct word has one vote."""
    tokens = vocabulary.tokens
    marks = set(_marks(tokens[: vocabulary.output_size]))
    votes = collections.Counter(dict.fromkeys(usual, _USUAL_LEAD))
    for mark, word, touch in set(zip(ids.tolist(), neighbours.tolist(), touches.tolist(), strict=True)):
        if tokens[mark] in marks and tokens[word] not in marks:
            votes[tokens[mark]] += 1 if touch else -1
    return sorted(mark for mark, vote in votes.items() if vote > 0 and mark not in _STRAIGHT_QUOTES)


def _exceptions(
    keys: list[tf.Tensor], sample: _Sample, truth: np.ndarray, by_rule: np.ndarray, counted: np.ndarray
) -> dict[str, bool]:
    """The keys under which the rule, with the exceptions found so far, is usually wrong.

    Args:
        keys: string [N] each, from general to specific.
        truth, by_rule: bool [N], what the corpus does and what the rule says.
        counted: bool [N], the places to learn from.
    """
    ids = sample.ids.astype(np.int64)
    pairs = (np.roll(ids, 1) * (ids.max(initial=0) + 1) + ids)[counted]
    truth = truth[counted]
    guess = by_rule[counted]
    exceptions: dict[str, bool] = {}
    for keys_of_level in keys:
        distinct, key = (part.numpy() for part in tf.unique(tf.boolean_mask(keys_of_level, counted)))
        yes = np.bincount(key, truth, len(distinct))
        no = np.bincount(key, ~truth, len(distinct))
        gain = np.maximum(yes, no) - np.bincount(key, guess == truth, len(distinct))
        for index in np.flatnonzero(gain >= _MIN_GAIN):
            name = distinct[index].decode()
            answer = bool(yes[index] > no[index])
            places = key == index
            if names_a_word(name) or len(np.unique(pairs[places & (truth == answer)])) >= _MIN_PAIRS:
                exceptions[name] = answer
                guess[places] = answer
    return exceptions


def _with_spellings(vocabulary: Vocabulary, sample: _Sample, written: Mapping[str, int]) -> Vocabulary:
    """With the capitals that words have of their own."""
    inside_sentence = sample.inside_sentence
    inside = collections.Counter(itertools.compress(sample.words, sample.starts_word & inside_sentence))
    elsewhere = collections.Counter(itertools.compress(sample.words, sample.starts_word & ~inside_sentence))

    spellings = dict(vocabulary.spellings)
    opening_spellings = {}
    for form, counts in _spellings_by_form(written, vocabulary).items():
        spellings[form] = _usual_spelling(form, counts, inside, elsewhere)
        dotted = "İ" + spellings[form][1:]
        if form.startswith("i") and dotted in counts:
            opening_spellings[form] = dotted
    spellings = {form: spelling for form, spelling in spellings.items() if spelling != form}
    return dataclasses.replace(vocabulary, spellings=spellings, opening_spellings=opening_spellings)


def _with_capitals(vocabulary: Vocabulary, sample: _Sample) -> Vocabulary:
    """With the places that call for a capital. Only words that have none of their own show those."""
    is_plain = np.array([vocabulary.spellings.get(token, token)[:1].islower() for token in vocabulary.tokens])
    is_whole = np.append(sample.starts_word[1:], True) & sample.starts_word
    counted = is_plain[sample.ids] & is_whole & ~sample.inside_sentence
    has_capital = np.array([word[:1].isupper() for word in sample.words], bool)
    spaces = tf.constant(sample.spaces)
    by_rule = sample.context.opens_sentence(spaces).numpy()

    openings = has_capital[counted & by_rule]
    if openings.sum() < _MIN_CAPITALISED * len(openings):
        return dataclasses.replace(vocabulary, capitalises=False)
    capitals = _exceptions(sample.context.capital_keys(spaces), sample, has_capital, by_rule, counted)
    return dataclasses.replace(vocabulary, capitals=capitals)


def _spellings_by_form(written: Mapping[str, int], vocabulary: Vocabulary) -> dict[str, collections.Counter[str]]:
    """How often each word that the vocabulary can write is spelt each way."""
    writes_any_word = KINDS[vocabulary.tokenizer].unit == "pieces"
    listed = vocabulary.word_ids()
    by_form: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for spelling, lower in zip(written, folding.folded(list(written), vocabulary.folding), strict=True):
        form = composed(lower)
        if written[spelling] and (writes_any_word or form in listed):
            by_form[form][composed(spelling)] += written[spelling]
    return by_form


def _usual_spelling(
    form: str, counts: Mapping[str, int], inside: Mapping[str, int], elsewhere: Mapping[str, int]
) -> str:
    """How a word is written inside a sentence.

    Args:
        form: the word in lower case.
        counts: its spellings in the whole corpus.
        inside, elsewhere: the sample's spellings inside sentences, and where they may have opened one.
    """
    votes: dict[str, float] = collections.defaultdict(float)
    for spelling, count in counts.items():
        seen = inside[spelling] + elsewhere[spelling]
        may_be_for_its_place = spelling[:1].isupper() and spelling[1:] == spelling[1:].lower()
        if not may_be_for_its_place or _ENGLISH_I.fullmatch(spelling):
            votes[spelling] += count
            continue
        share_inside = inside[spelling] / seen if seen else _UNSEEN_SHARE_INSIDE
        votes[spelling] += count * share_inside
        votes[form[0] + spelling[1:]] += count * (1 - share_inside) * _OPENING_VOTE
    return max(votes, key=lambda spelling: (votes[spelling], spelling))
