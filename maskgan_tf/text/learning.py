"""Learning a vocabulary from the words of a corpus."""

import collections
import dataclasses
import logging
import unicodedata
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from maskgan_tf.errors import UserError
from maskgan_tf.text import conventions, folding, pretrained
from maskgan_tf.text.composition import composed
from maskgan_tf.text.lookups import causal
from maskgan_tf.text.tokenizer import KINDS, pattern_for, tokenizer_for
from maskgan_tf.text.vocabulary import CONTINUATION, END, MIN_RECORDS_A_PHRASE, RESERVED, UNKNOWN, Vocabulary, is_phrase

log = logging.getLogger(__name__)

_MOST_WORDS_FOR_PIECES = 50_000


def learn_vocabulary(
    written: Mapping[str, int],
    sample: Sequence[str],
    *,
    tokenizer: str,
    token_pattern: str | None,
    lowercase: bool | None,
    size: int,
    layout: str,
    labels: Sequence[str],
    rare: Collection[str] = (),
) -> Vocabulary:
    """The vocabulary of a corpus.

    Args:
        written: how often each spelling occurs in the training text; "" counts the ends of records.
        sample: some of the training texts, to learn spacing and capitals from.
        rare: the spellings of words that fewer records hold than `least_records` asks. The vocabulary must not
            reveal them.
    """
    kind = KINDS[tokenizer]
    vocabulary = Vocabulary(
        tokens=[END, UNKNOWN],
        tokenizer=tokenizer,
        layout=layout,
        pattern=pattern_for(tokenizer, token_pattern),
        token_pattern=token_pattern,
        lowercase=kind.lowercase if lowercase is None else lowercase,
        folding=_folding_for(written),
        composes=True,
        phrases_counted=True,
    )
    written_words = _without_secrets(written, rare, vocabulary)
    counts = _count_forms(written_words, vocabulary)
    room = size - 2
    unknown = sum(written.values()) - written.get("", 0) - counts.total()
    if kind.unit == "pieces":
        counts = _count_pieces(counts, room, vocabulary, letters=set("".join(_forms(list(written), vocabulary))))

    kept = {token: counts[token] for token in _by_frequency(counts)[:room]}
    if not kept:
        raise UserError("The text holds nothing but markers such as <unk>.")
    markers = {END: written.get("", 0), UNKNOWN: unknown + counts.total() - sum(kept.values())}
    vocabulary = _with_tokens(vocabulary, _by_frequency(kept | markers), labels)
    return conventions.with_conventions(vocabulary, written_words, sample)


def extended(
    vocabulary: Vocabulary,
    written: Mapping[str, int],
    sample: Sequence[str],
    *,
    size: int,
    layout: str,
    labels: Sequence[str],
    rare: Collection[str] = (),
) -> Vocabulary:
    """A pretrained model's vocabulary with the `size` commonest words that it lacks, and a corpus's conventions.

    The words that it has keep their ids. The other arguments are those of `learn_vocabulary`.
    """
    if vocabulary.byte_pairs:  # Its pieces spell any word, with its spaces and capitals.
        vocabulary = causal.with_line_breaks(vocabulary, written)
        return dataclasses.replace(_with_tokens(vocabulary, vocabulary.tokens, labels), layout=layout, grows=False)
    written_words = _without_secrets(written, rare, vocabulary)
    listed = vocabulary.word_ids()
    new_words = [word for word in _by_frequency(_count_forms(written_words, vocabulary)) if word not in listed]
    visible = [word for word in new_words if any(character.isprintable() for character in word)]
    vocabulary = pretrained.with_words(vocabulary, visible[:size])
    vocabulary = _with_tokens(vocabulary, vocabulary.tokens, labels)
    vocabulary = dataclasses.replace(vocabulary, layout=layout, grows=False, phrases_counted=True)
    return conventions.with_conventions(vocabulary, written_words, sample)


def least_records(spellings: Sequence[str], min_count: int) -> np.ndarray:
    """int [W]: how many different records must hold each spelling for it to be listed."""
    for_phrases = max(min_count, MIN_RECORDS_A_PHRASE)
    return np.array([for_phrases if is_phrase(spelling) else min_count for spelling in spellings], np.int64)


def word_forms(spellings: Sequence[str], *, tokenizer: str, lowercase: bool | None) -> list[str]:
    """Each spelling as a new vocabulary would list it. Spellings with one form are one word."""
    lowercase = KINDS[tokenizer].lowercase if lowercase is None else lowercase
    rules = _folding_for(spellings)
    return _forms(spellings, Vocabulary(tokens=[], tokenizer=tokenizer, layout="", lowercase=lowercase, folding=rules))


def _forms(spellings: Sequence[str], vocabulary: Vocabulary) -> list[str]:
    if KINDS[vocabulary.tokenizer].leading_space:
        spellings = [spelling.lstrip() for spelling in spellings]
    if vocabulary.lowercase:
        spellings = folding.folded(spellings, vocabulary.folding)
    return [composed(spelling) for spelling in spellings]


def _folding_for(spellings: Collection[str]) -> dict[str, str]:
    """Turkish, if more of the words that start with I are also seen with ı than with i."""
    endings = [spelling[1:] for spelling in spellings if spelling.startswith("I")]
    seen = set(spellings)
    dotless = sum(f"ı{ending}" in seen for ending in endings)
    dotted = sum(f"i{ending}" in seen for ending in endings)
    return folding.TURKISH_FOLDING if dotless > dotted else folding.FOLDING


def _without_secrets(written: Mapping[str, int], rare: Collection[str], vocabulary: Vocabulary) -> dict[str, int]:
    """The counts of the spellings that may be listed: not those of rare words, nor those that look like markers."""
    forms = dict(zip(written, _forms(list(written), vocabulary), strict=True))
    if literal := sum(count for word, count in written.items() if forms[word] in RESERVED and forms[word] != UNKNOWN):
        log.warning("%d tokens are spelt like the markers <m>, ___ or <eos>; they count as unknown.", literal)
    left_out = {"", *RESERVED, *_forms(list(rare), vocabulary)}
    return {word: count for word, count in written.items() if count and forms[word] not in left_out}


def _count_forms(written: Mapping[str, int], vocabulary: Vocabulary) -> collections.Counter[str]:
    counts: collections.Counter[str] = collections.Counter()
    for form, count in zip(_forms(list(written), vocabulary), written.values(), strict=True):
        counts[form] += count
    return counts


def _count_pieces(
    words: collections.Counter[str], size: int, vocabulary: Vocabulary, letters: Collection[str]
) -> collections.Counter[str]:
    """Learns at most `size` pieces from the counted words, and counts how often they are used.

    `letters` are all those of the corpus, so that a rare word can be spelt though no longer piece comes from it.
    """
    from tensorflow_text.tools.wordpiece_vocab import wordpiece_tokenizer_learner_lib as learner

    common = words.most_common(_MOST_WORDS_FOR_PIECES)
    learnt: list[str] = []
    if common:
        learnt = learner.learn(common, size, [], lower_thresh=2, num_iterations=2, max_unique_chars=size // 2)
    alphabet = list(dict.fromkeys([*(piece for piece in learnt if len(piece) == 1), *sorted(letters)]))[: size // 2]
    # The learner gives each letter as the start of a word; a rare one must be able to continue one too.
    continuing = [CONTINUATION + letter for letter in alphabet if _may_continue_a_word(letter)]
    pieces = [piece for piece in dict.fromkeys(alphabet + continuing + learnt) if piece != CONTINUATION][:size]

    encoded = tokenizer_for(dataclasses.replace(vocabulary, tokens=[END, UNKNOWN, *pieces])).lookup(list(words))
    weights = np.repeat(np.array(list(words.values()), int), encoded.row_lengths())
    uses = np.bincount(encoded.flat_values, weights, len(pieces) + 2).astype(int)
    return collections.Counter(dict(zip(pieces, uses[2:].tolist(), strict=True)))


def _may_continue_a_word(character: str) -> bool:
    return character.isalnum() or character in "'.," or unicodedata.category(character) in ("Mn", "Mc", "Cf", "Sk")


def _by_frequency(counts: Mapping[str, int]) -> list[str]:
    return sorted(counts, key=lambda token: (-counts[token], token))


def _with_tokens(vocabulary: Vocabulary, tokens: list[str], labels: Sequence[str]) -> Vocabulary:
    return dataclasses.replace(
        vocabulary,
        tokens=tokens + [f"<label:{label}>" for label in labels],
        labels={label: index for index, label in enumerate(labels, len(tokens))},
    )
