"""A limit on how much work a call may cause. Each piece of code that runs a model charges for it first.

The unit is one token that the model reads once. This module loads no TensorFlow.
"""

import contextlib
import contextvars
import re
from collections.abc import Iterator
from dataclasses import dataclass

from maskgan_tf.errors import WorkLimitError
from maskgan_tf.inference.options import SENTENCE_TOKENS, Decoding
from maskgan_tf.text import markers

GUESS = 10  # Weighing every word of the vocabulary for one place costs about as much as reading this many tokens.
_BYTES_A_WORD = 4


@dataclass
class WorkMeter:
    limit: int
    spent: int = 0


_METER: contextvars.ContextVar[WorkMeter | None] = contextvars.ContextVar("work", default=None)


@contextlib.contextmanager
def limit(units: int) -> Iterator[WorkMeter]:
    """Within this block, and in this thread, work beyond so many units raises `WorkLimitError` before it is done."""
    meter = WorkMeter(units)
    token = _METER.set(meter)
    try:
        yield meter
    finally:
        _METER.reset(token)


def charge(units: int, task: str) -> None:
    """`task` completes the sentence "It is too much work to ...", in words and blanks."""
    meter = _METER.get()
    if meter is None:
        return
    meter.spent += units
    if meter.spent > meter.limit:
        times = meter.spent / meter.limit
        excess = f"about {times:,.0f} times the limit" if times >= 1.5 else "a little over the limit"
        raise WorkLimitError(f"It is too much work to {task} at once: {excess}. Ask for less at a time.")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@dataclass(frozen=True)
class SearchCost:
    """Estimates the work of the search from a text's size and markers, without tokenizing it.

    Attributes:
        window: how many tokens the model reads at once.
        word_tokens: how many tokens the word in a blank may have.
        has_words: False if its tokens may be as small as letters.
    """

    window: int
    word_tokens: int
    has_words: bool

    def of_fill(self, text: str, decoding: Decoding) -> int:
        tokens = self._tokens(text)
        lengths = self._blank_lengths(text, decoding)
        guesses = sum(map(sum, lengths)) * decoding.width
        # One reading serves a short text. Otherwise each blank is read again for each length and each partial fill.
        is_one_round = tokens + sum(map(max, lengths)) <= self.window and all(len(each) == 1 for each in lengths)
        readings = 1 if is_one_round else sum(map(len, lengths)) * decoding.width
        return tokens + readings * min(tokens + guesses, self.window) + guesses * GUESS

    def charge_fills(self, texts: list[str], decoding: Decoding) -> list[int]:
        """Charges for filling the texts, and returns the work of each."""
        costs = [self.of_fill(text, decoding) + self._of_sentences(text, decoding) for text in texts]
        if _METER.get():
            lengths = [each for text in texts for each in self._blank_lengths(text, decoding)]
            blanks = f"{counted(len(lengths), 'blank')} of up to {counted(sum(map(max, lengths)), 'word')} in all"
            words = counted(sum(len(text.split()) for text in texts), "word")
            charge(sum(costs), f"try {counted(decoding.width, 'fill')} of {blanks}, in {words} of text,")
        return costs

    def charge_samples(self, prompt: str, count: int, length: int) -> None:
        task = f"write {counted(count, 'text')} of up to {counted(length, 'word')}"
        charge(count * (self._tokens(prompt) + length * (GUESS + 1)), task)

    def charge_sentences(self, text: str, decoding: Decoding) -> None:
        charge(self._of_sentences(text, decoding), f"try {counted(decoding.sentences, 'sentence')} in each blank")

    def _of_sentences(self, text: str, decoding: Decoding) -> int:
        """Each sentence is written and then read with what follows. On average it has half of the most tokens."""
        blanks = 0 if decoding.blank else len(re.findall(markers.SENTENCE_MARKER, text))
        return blanks * (self._tokens(text) + decoding.sentences * SENTENCE_TOKENS * (GUESS + 1))

    def _tokens(self, text: str) -> int:
        return 1 + (len(text.encode(errors="replace")) // _BYTES_A_WORD if self.has_words else len(text))

    def _blank_lengths(self, text: str, decoding: Decoding) -> list[range]:
        """The lengths that each blank can have, in tokens. A malformed blank costs nothing, as it is refused."""
        if decoding.blank:
            return [range(1, 2)] * text.count(decoding.blank)
        lengths = []
        for marker in re.findall(markers.DEFAULT_MARKER, text):
            if re.fullmatch(markers.TOKEN_MARKER, marker):
                numbers = re.fullmatch(markers.COUNTED_MARKER, marker)
                fewest = int(numbers[1]) if numbers else 1
                most = int(numbers[2] or fewest) if numbers else 1
            else:
                fewest = 1
                most = self.word_tokens if self.has_words else min(len(marker), self.word_tokens)
            if fewest <= most <= markers.MAX_BLANK_TOKENS:
                lengths.append(range(fewest, most + 1))
        return lengths
