"""A limit on how much work a call may cause. The runtime charges for each call of the model before it makes it.

The unit is one token that the model reads once. `SearchCost` prices a whole call from the size of its texts, for a
server to refuse it at once, and `give_way` lets that server pause a long call. This module loads no TensorFlow.
"""

import collections
import concurrent.futures
import contextlib
import contextvars
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from maskgan_tf.errors import WorkLimitError
from maskgan_tf.inference.options import FEWEST_SAMPLES, SENTENCE_TOKENS, Decoding, judged_edits
from maskgan_tf.text import markers

GUESS = 10  # Weighing every word of the vocabulary for one place costs about as much as reading this many tokens.
_BYTES_A_WORD = 4
_STEP = 100  # Each step of a search costs about this much, however few texts share it.
_COPIES_A_UNIT = 8  # Copying a token into so many fills costs about as much as reading it once.
_PIECE_PASSES = 8
_CORRECTING = 30  # For each token: its candidates are listed, and then weighed in several passes.
_AUGMENTING = 2 * (4 + GUESS)  # For each token: the text is read four times with its label, and four without.
_JUDGING = 4  # For each token of a variant that may be judged. Many are dropped before they are read.
_SECONDS_BETWEEN_PAUSES = 0.05

Item = TypeVar("Item")


@dataclass
class WorkMeter:
    limit: int
    spent: int = 0
    pause: Callable[[], None] | None = None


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


@contextlib.contextmanager
def quoted() -> Iterator[None]:
    """What this block charges is checked against the limit, and not spent. It refuses a long job before it starts."""
    meter = _METER.get()
    spent = meter.spent if meter else 0
    yield
    if meter:
        meter.spent = spent


def give_way() -> None:
    """Long work calls this between its steps. It returns once more urgent work has had its turn."""
    meter = _METER.get()
    if meter and meter.pause:
        meter.pause()


def giving_way(items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        give_way()
        yield item


def giving_way_during(load: Callable[[], Item]) -> Item:
    """For long work that has no steps of ours, such as a library's loading of its data."""
    meter = _METER.get()
    if not (meter and meter.pause):
        return load()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load)
        while not concurrent.futures.wait([loading], timeout=_SECONDS_BETWEEN_PAUSES).done:
            give_way()
    return loading.result()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _words(texts: Sequence[str]) -> str:
    return counted(sum(len(text.split()) for text in texts), "word")


@dataclass(frozen=True)
class SearchCost:
    """Estimates work from a text's size and markers, without tokenizing it.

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
        # One pass serves a short text. Otherwise each blank is read again for each length and each partial fill.
        is_one_round = tokens + sum(map(max, lengths)) <= self.window and all(len(each) == 1 for each in lengths)
        passes = 1 if is_one_round else sum(map(len, lengths)) * decoding.width
        copies = tokens * max(decoding.width // _COPIES_A_UNIT, 1)
        return copies + passes * min(tokens + guesses, self.window) + guesses * GUESS

    def charge_fills(self, texts: list[str], decoding: Decoding) -> list[int]:
        """Charges for filling the texts, and returns the work of each."""
        costs = [self.of_fill(text, decoding) + self._of_sentences(text, decoding) for text in texts]
        if _METER.get():
            lengths = [self._blank_lengths(text, decoding) for text in texts]
            steps = [sum(map(max, its)) for its in lengths]
            blanks = f"{counted(sum(map(len, lengths)), 'blank')} of up to {counted(sum(steps), 'word')} in all"
            task = f"try {counted(decoding.width, 'fill')} of {blanks}, in {_words(texts)} of text,"
            charge(sum(costs) + _STEP * max(steps, default=0), task)
        return costs

    def charge_pieces(self, texts: Sequence[str]) -> None:
        """For the search of a pretrained model's pieces, which follows the fill of each word with a letter pattern."""
        counts = [markers.most_patterns(text) for text in texts]
        sizes = [min(self._tokens(text), self.window) + 2 * GUESS for text in texts]
        units = _PIECE_PASSES * sum(count * size for count, size in zip(counts, sizes, strict=True))
        charge(units, f"spell {counted(sum(counts), 'word')}")

    def charge_scores(self, text: str, fills: Sequence[str | Sequence[str]], blank: str | None = None) -> None:
        """Scoring searches the blanks too, since a probability is a share of all that could fill them."""
        decoding = Decoding(blank=blank)
        self.charge_fills([text], decoding)
        tokens = self._tokens(text)
        rounds = min(len(self._blank_lengths(text, decoding)), 1 + 4 * tokens // self.window)
        units = len(fills) * tokens // _COPIES_A_UNIT
        for hidden in (self._tokens("".join(fill)) for fill in fills):
            # A fill that has a word which is not listed is read again for each of its tokens.
            units += (rounds + hidden // 3) * min(tokens + hidden, self.window) + hidden * GUESS
        charge(units, f"weigh {counted(len(fills), 'fill')}")

    def charge_copies(self, text: str, count: int) -> None:
        charge(count * self._tokens(text) // _COPIES_A_UNIT, f"write out {counted(count, 'fill')} of {_words([text])}")

    def charge_words(self, texts: Sequence[str]) -> None:
        """For weighing each word when it alone is hidden. A text that is too long costs nothing, as it is refused."""
        sizes = [self._tokens(text) for text in texts if len(text) <= markers.MAX_TEXT_BYTES]
        charge(sum(size * (min(size, self.window) + GUESS) for size in sizes), f"weigh {_words(texts)}")

    def charge_corrections(self, texts: Sequence[str]) -> None:
        charge(_CORRECTING * sum(map(self._tokens, texts)), f"correct {_words(texts)}")

    def charge_variants(self, texts: Sequence[str], count: int) -> None:
        task = f"make {counted(count, 'variant')} of {_words(texts)}"
        charge((_AUGMENTING + _JUDGING * (judged_edits(count) + count)) * sum(map(self._tokens, texts)), task)

    def charge_samples(self, prompt: str, count: int, length: int, included: int = 0) -> None:
        """For the texts, and for the samples that place each of the `included` words."""
        task = f"write {counted(count, 'text')} of up to {counted(length, 'word')}"
        if included:
            task += f", with {counted(included, 'word')} to include,"
        samples = count + max(count, FEWEST_SAMPLES) * included
        charge(samples * (self._tokens(prompt) + length * (GUESS + 1)), task)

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
        for marker, times in collections.Counter(re.findall(markers.DEFAULT_MARKER, text)).items():
            if re.fullmatch(markers.TOKEN_MARKER, marker):
                numbers = re.fullmatch(markers.COUNTED_MARKER, marker)
                fewest = int(numbers[1]) if numbers else 1
                most = int(numbers[2] or fewest) if numbers else 1
            else:
                fewest = 1
                most = self.word_tokens if self.has_words else min(len(marker), self.word_tokens)
            if fewest <= most <= markers.MAX_BLANK_TOKENS:
                lengths += [range(fewest, most + 1)] * times
        return lengths
