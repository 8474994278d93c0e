"""What the server says of its model."""

import re
import sys
import zlib
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import regex

from maskgan_tf.evaluation import summary_text
from maskgan_tf.serving import schema
from maskgan_tf.serving.settings import MAX_BODY_BYTES, MAX_TEXTS
from maskgan_tf.store.model import Model
from maskgan_tf.text.vocabulary import Vocabulary, is_phrase

if TYPE_CHECKING:
    from maskgan_tf.inference.infiller import Infiller

_EXAMPLE_DRAWS = 16
_EXAMPLE_DRAWS_IF_PRETRAINED = 3  # Such a model is far slower.
_EXAMPLE_TEMPERATURE = 0.7
_EXAMPLE_CHARACTERS = 70
_EXAMPLE_WORDS = 24
_SENTENCE = re.compile(r".+?(?:[.!?؟।](?=\s|$)|[。！？])|.+", re.DOTALL)
_EVERYDAY = "She walked into the kitchen and made herself a cup of coffee."
_COMMON_WORDS = 12
_MOST_COMMON_RANK = 200
_TOKENS_A_RANK = 200  # By Zipf's law, the word of rank N then occurs some twenty times in N times this many tokens.
_UNCAPITALISED = regex.compile(r"[\p{Ll}\p{Lo}\p{M}]+")
_LONG_WORD = 6  # Letters. Most shorter words that are common would be so in any text.


def describe(infiller: "Infiller", work_limit: int, seed: int) -> schema.ModelCard:
    model = infiller.model
    vocabulary = model.vocabulary
    small_unit: Literal["letters", "tokens"] = "letters" if vocabulary.tokenizer == "char" else "tokens"
    # A model file may come from anyone, and its card may hold anything.
    quality = _as_dict(model.card.get("quality"))
    data = _as_dict(model.card.get("data"))
    if infiller.tokenizer.unit == "words" and (words := common_words(vocabulary, data.get("tokens"))):
        data = data | {"common_words": words}
    return schema.ModelCard(
        name=_as_text(PurePath(model.name).name) or "",  # hf://FOLDER would show a local path.
        fingerprint=_fingerprint(model),
        description=_as_text(model.card.get("description")),
        pretrained=_as_text(model.card.get("pretrained")),
        stage=model.stage,
        unit=small_unit if infiller.tokenizer.unit == "other" else "words",
        tokenizer=vocabulary.tokenizer,
        vocabulary_size=vocabulary.output_size,
        weights=count_weights(model),
        window=infiller.length,
        reads_ahead=not model.causal_only,
        has_discriminator=model.has_usable_discriminator,
        can_correct=infiller.tokenizer.unit == "words",
        writes_sentences=infiller.writes_sentences,
        temperature=infiller.temperature,
        labels=infiller.labels,
        data=data,
        quality=quality,
        quality_in_words=summary_text.lines(quality | {"next_step": None}),  # That advice is for its trainer.
        example=_example(infiller, seed),
        limits=schema.Limits(body_bytes=MAX_BODY_BYTES, texts=MAX_TEXTS, work=work_limit),
    )


def count_weights(model: Model) -> int:
    return sum(array.size for array in model.generator_weights().values())


def common_words(vocabulary: Vocabulary, tokens: object) -> list[str]:
    """Words that show what a training text of so many `tokens` was about. Names and rare words may be private."""
    if vocabulary.published or not isinstance(tokens, int):  # A published vocabulary's order is not this text's.
        return []
    ranks = min(_MOST_COMMON_RANK, tokens // _TOKENS_A_RANK, len(vocabulary.word_ids()) // 2)
    spellings = [vocabulary.spellings.get(token, token) for token in vocabulary.tokens[: max(ranks, 0)]]
    words = [word for word in spellings if _UNCAPITALISED.fullmatch(word) and not is_phrase(word)]
    return sorted(words, key=lambda word: len(word) < _LONG_WORD)[:_COMMON_WORDS]


def _fingerprint(model: Model) -> str:
    checksum = 0
    for array in model.generator_weights().values():
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return f"{checksum:08x}"


def _example(infiller: "Infiller", seed: int) -> str:
    """The playground's first text. A model file holds no text, so the model writes a sentence of about one line."""
    model = infiller.model
    is_pretrained = model.stage == "pretrained" or "pretrained" in model.card
    knows_english = set(re.findall(r"\b[a-z]+", _EVERYDAY)) <= model.vocabulary.word_ids().keys()
    if is_pretrained and knows_english:
        return _EVERYDAY
    draws = _EXAMPLE_DRAWS_IF_PRETRAINED if is_pretrained else _EXAMPLE_DRAWS
    length = min(infiller.length, _EXAMPLE_CHARACTERS if infiller.tokenizer.unit == "other" else _EXAMPLE_WORDS)
    with infiller.work_limit(sys.maxsize):  # The work is the server's own, and not a client's.
        texts = infiller.sample_result(draws, length, temperature=_EXAMPLE_TEMPERATURE, seed=seed).texts
    sentences = [sentence.strip() for text in texts for sentence in _SENTENCE.findall(text)[:1]]
    return min(sentences, key=lambda sentence: abs(len(sentence) - _EXAMPLE_CHARACTERS), default="")


def _as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _as_text(value: object) -> str | None:
    return value.encode(errors="replace").decode() if isinstance(value, str) else None
