"""The text that the playground starts with. A model file holds no text, so the model writes one."""

import re
from typing import TYPE_CHECKING

from maskgan_tf.store.model import Model

if TYPE_CHECKING:
    from maskgan_tf.inference.infiller import Infiller

_DRAWS = 16
_TEMPERATURE = 0.7
_CHARACTERS = 70
_WORDS = 24
_SENTENCE = re.compile(r".+?(?:[.!?؟।](?=\s|$)|[。！？])|.+", re.DOTALL)
_EVERYDAY = "She walked into the kitchen and made herself a cup of coffee."


def example_for(infiller: "Infiller", seed: int) -> str:
    if _is_stock_english(infiller.model):
        return _EVERYDAY
    length = min(infiller.length, _CHARACTERS if infiller.tokenizer.unit == "other" else _WORDS)
    texts = infiller.sample(_DRAWS, length, temperature=_TEMPERATURE, seed=seed)
    sentences = [sentence.strip() for text in texts for sentence in _SENTENCE.findall(text)[:1]]
    return max(sentences, key=_appeal, default="")


def _is_stock_english(model: Model) -> bool:
    """A pretrained model as it comes fills everyday text well, and has never learnt to write from nothing."""
    return model.stage == "pretrained" and set(re.findall(r"\b[a-z]+", _EVERYDAY)) <= model.vocabulary.word_ids().keys()


def _appeal(sentence: str) -> float:
    """Higher for a whole sentence that fills about a line, and does not repeat itself."""
    words = sentence.lower().split()
    repeats = len(words) - len(set(words))
    is_whole = sentence.endswith(tuple(".!?؟।。！？"))
    odd_marks = len(re.findall(r'["()<>\[\]_*/]', sentence))
    return 3 * is_whole - repeats - 2 * odd_marks - abs(len(sentence) - _CHARACTERS) / 15
