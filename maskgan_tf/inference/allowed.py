"""What `--allow` and `--ban` leave."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maskgan_tf.errors import UserError
from maskgan_tf.inference.options import Sampling
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.text.vocabulary import RESERVED


class AllowedWords(NamedTuple):
    mask: np.ndarray  # bool [V]
    unlisted: list[str]  # the allowed words that the vocabulary does not list
    banned_unlisted: list[str]
    notices: tuple[str, ...]
    banned_phrases: list[str]  # what is banned and takes several tokens, so that no mask stops it


def allowed_words(
    runtime: Runtime, options: Sampling, writes_unlisted: bool = False, bans_phrases: bool = False
) -> AllowedWords:
    """What is not one token is ignored, with a notice, unless the caller `writes_unlisted` or `bans_phrases`.

    >>> allowed = allowed_words(runtime, Sampling(allow=("good", "splendid")), writes_unlisted=True)
    >>> int(allowed.mask.sum()), allowed.unlisted
    (1, ['splendid'])
    """
    allowed, allowed_unlisted, not_allowed, allowed_phrases = _sort_words(runtime, options.allow)
    banned, banned_unlisted, not_banned, banned_phrases = _sort_words(runtime, options.ban)
    not_allowed += allowed_phrases
    if not bans_phrases:
        not_banned += banned_phrases
    banned |= in_any_case(runtime, options.ban)
    if not (writes_unlisted and runtime.tokenizer.unit == "words"):
        not_allowed += allowed_unlisted
        allowed_unlisted = []
    if not (runtime.vocabulary.has_spelling or allowed_unlisted):
        not_banned += banned_unlisted
    notices = tuple(
        f"`{flag}` ignores what is not one token of the vocabulary: {', '.join(words)}."
        for flag, words in (("allow", not_allowed), ("ban", not_banned))
        if words
    )
    mask = runtime.classes.fill & ~banned & (allowed if options.allow else True)
    if not (mask.any() or allowed_unlisted):
        raise UserError(" ".join(["--allow and --ban leave no word that the model knows.", *notices]))
    return AllowedWords(mask, allowed_unlisted, banned_unlisted, notices, banned_phrases)


def in_any_case(runtime: Runtime, words: Sequence[str]) -> np.ndarray:
    """bool [V]: the tokens that are one of the words. The case of an atom or a note is part of its meaning.

    >>> runtime.vocabulary.tokens[in_any_case(runtime, ["GOOD"]).argmax()]
    'good'
    """
    vocabulary = runtime.vocabulary
    fold = str if runtime.tokenizer.unit == "other" else str.casefold
    wanted = set(map(fold, words))
    tokens = vocabulary.tokens[: vocabulary.output_size]
    return np.array([fold(token) in wanted for token in tokens]) if wanted else np.zeros(len(tokens), bool)


def _sort_words(runtime: Runtime, words: Sequence[str]) -> tuple[np.ndarray, list[str], list[str], list[str]]:
    """Those that are listed, as bool [V]; one word but not listed; never written; and several listed tokens."""
    vocabulary = runtime.vocabulary
    listed = np.zeros(vocabulary.output_size, bool)
    unlisted = []
    rest = []
    phrases = []
    for word, ids in zip(words, runtime.ids(words), strict=True):
        if len(ids) > 1 and word not in RESERVED and vocabulary.unknown not in ids:
            phrases.append(word)
        elif len(ids) != 1 or word in RESERVED:
            rest.append(word)
        elif ids[0] == vocabulary.unknown:
            unlisted.append(word)
        else:
            listed[ids[0]] = True
    return listed, unlisted, rest, phrases
