"""`Writer`: draws until it has enough texts that are whole, new, and as the options ask."""

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from maskgan_tf.data.fingerprints import Originals, fingerprint
from maskgan_tf.errors import UserError, WorkLimitError
from maskgan_tf.inference import work
from maskgan_tf.inference.allowed import allowed_words, in_any_case
from maskgan_tf.inference.filtering import text_key
from maskgan_tf.inference.options import BETTER_WRITER, FEWEST_SAMPLES, MAX_SAMPLE_LENGTH, Writing
from maskgan_tf.inference.propose.samples import Continuation, SampleSource
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.inference.writing import choosing, including
from maskgan_tf.text import prose

MASKED_MODEL_ADVICE = (
    "This model started from one that learnt to fill blanks, not to write, so its texts are poor. For writing, train "
    f"with --pretrained={BETTER_WRITER}."
)

_DRAWS_AT_ONCE = 128
_MOST_FRUITLESS_DRAWS = 100  # In a row.
_SPARE_DRAWS = 1.1
_STUBBORN_SAMPLES = 12
_STUBBORN_SHARE = 0.9
_MORE_MARKS = re.compile(r"[?!][.?!]|\.[?!]|(?<!\.)\.\.(?!\.)")  # What a model writes when it may not end yet.

# Why a draw was dropped, and what to do if that is the commonest reason.
_EMPTY = "added nothing"
_UNFINISHED = "had not ended a sentence"
_REPEATED = "repeated an earlier text"
_COPIED = "were copies or near copies of a record"
_SHORT = "were under --min_length"
_LACKING = "lacked a word of --include"
_BANNED = "had a banned word or phrase"
_REMEDIES = {
    _EMPTY: "Try another --prompt.",
    _UNFINISHED: "Raise --length.",
    _REPEATED: "The model knows few such texts. Give a --temperature for raw draws, which may repeat.",
    _COPIED: "The model knows few other such texts. Change --prompt or --temperature, or train it on more text.",
    _SHORT: "Raise --length, or lower --min_length.",
    _LACKING: "Raise --length, or include fewer words.",
    _BANNED: "Ban fewer words.",
}
_NONE_FINISHED = "No draw ended a sentence within --length={} tokens, so these texts are cut off. Raise --length."


@dataclass(frozen=True)
class Samples:
    """New texts, and sentences about them, such as why there are fewer than were asked for."""

    texts: list[str]
    notices: tuple[str, ...] = ()


class Writer:
    """It writes no near copy of the `originals`.

    Without a `temperature` among its options it draws at `usual_temperature`, which by default is the model's own.
    """

    def __init__(
        self, runtime: Runtime, originals: Originals | None = None, usual_temperature: float | None = None
    ) -> None:
        self._runtime = runtime
        self._originals = originals
        self._temperature = usual_temperature or runtime.temperature
        self._vocabulary = runtime.vocabulary

    def __call__(
        self, count: int, length: int | None, prompt: str, options: Writing, notify: Callable[[str], None]
    ) -> Iterator[str]:
        """Checks the request at once, and then yields its texts as they are drawn. `notify` gets each notice."""
        if length is None:
            length = min(max(self._runtime.window, 2 * options.min_length), MAX_SAMPLE_LENGTH)
        if count < 0 or not 1 <= length <= MAX_SAMPLE_LENGTH:
            raise UserError(f"--count must be 0 or more, and --length from 1 to {MAX_SAMPLE_LENGTH:,}.")
        if options.min_length > length:
            raise UserError(f"--min_length={options.min_length} is more than --length={length}.")
        if both := [word for word in options.include if any(prose.has_phrase(word, each) for each in options.ban)]:
            raise UserError(f"{both[0]!r} is in both --include and --ban. Take it out of one.")
        best_of = self._runtime.best_of(options)
        with work.quoted():
            self._runtime.cost.charge_samples(prompt, best_of * count, length, len(options.include))
        allowed = allowed_words(self._runtime, options, bans_phrases=True)
        for notice in allowed.notices:
            notify(notice)
        usual = choosing.temperature_to_choose_at(self._temperature) if best_of > 1 else self._temperature
        sampling = dataclasses.replace(options, temperature=options.temperature or usual)
        source = SampleSource(self._runtime, sampling, allowed.mask, options.some_seed())
        # The mask has dealt with the other words, unless pieces can spell them in another way.
        if self._runtime.tokenizer.unit != "pieces":
            options = dataclasses.replace(options, ban=tuple(allowed.banned_phrases))
        draws = self._texts(best_of * count, count, length, prompt, options, source, notify)
        if best_of == 1:
            return draws
        is_free = not (prompt or options.include or options.min_length or options.label)
        lengths = [each for each in self._runtime.record_lengths if is_free and each < length]
        return choosing.best_texts(self._runtime, draws, count, best_of, source.label, lengths, source.seed)

    def _texts(
        self,
        count: int,
        needed: int,
        length: int,
        prompt: str,
        options: Writing,
        source: SampleSource,
        notify: Callable[[str], None],
    ) -> Iterator[str]:
        """Up to `count` texts. It gives a notice if there are fewer than are `needed`."""
        seen: set[str] = set()
        dropped: Counter[str] = Counter()
        cut_off: dict[str, None] = {}
        kept = 0
        fruitless = 0
        while kept < count and fruitless < _MOST_FRUITLESS_DRAWS:
            draws = kept + dropped.total()
            # As many as should be enough, at the rate so far.
            size = (count - kept) * (draws + 1) / (kept + 1) * (_SPARE_DRAWS if options.temperature is None else 1)
            if options.include:  # Finding openings costs as much for a few texts as for this many.
                size = max(size, FEWEST_SAMPLES // 2)
            size = min(math.ceil(size), _DRAWS_AT_ONCE)
            try:
                samples = self._draw(source, prompt, size, length, options)
            except WorkLimitError:
                if draws < count:
                    raise
                break  # Only the spare draws are past the limit.
            texts = [self._finished(sample) if options.temperature is None else sample.added for sample in samples]
            self._block_stubborn_phrases(source, samples, options.ban)
            lengths = map(len, self._runtime.ids(texts)) if options.min_length else [0] * len(texts)
            for sample, added, tokens in zip(samples, texts, lengths, strict=True):
                text = sample.prompt + added
                key = text_key(text, self._vocabulary.lowercase)
                objection = self._objection(sample, added, tokens, options) or (_REPEATED if key in seen else None)
                if objection == _UNFINISHED and not (options.include or options.min_length):
                    cut_off[sample.prompt + sample.added] = None
                if objection:
                    dropped[objection] += 1
                    fruitless += 1
                elif kept < count:
                    if options.temperature is None:
                        seen.add(key)
                    kept += 1
                    fruitless = 0
                    yield text

        if cut_off and not kept:  # The model's text may have no sentences at all.
            notify(_NONE_FINISHED.format(length))
            kept = min(len(cut_off), count)
            yield from list(cut_off)[:count]
        if kept < needed:
            notify(_shortfall(kept, needed, dropped))

    def _draw(self, source: SampleSource, prompt: str, count: int, length: int, options: Writing) -> list[Continuation]:
        # In a stream the end marker is a line break, which ends no text.
        least = max(options.min_length, options.temperature is None) if self._vocabulary.layout == "records" else 0
        if not options.include:
            return source.draw([prompt], [length], [int(least)], each=count)
        openings = including.openings(source, prompt, options.include, count, length)
        if not openings:
            raise UserError(f"The words of --include do not fit in --length={length} tokens. Raise it.")
        lengths = [length - each.tokens for each in openings]
        fewest = [least - each.tokens for each in openings]
        # An opening that ends in a word to include would lose it by one more letter.
        ends_word = any(not prose.has_phrase(f"{each.text}x", word) for each in openings for word in options.include)
        samples = source.draw([each.text for each in openings], lengths, fewest, ends_word=ends_word)
        start = len(prompt.lstrip("\n"))
        return [Continuation(each.prompt[:start], each.prompt[start:] + each.added, each.has_ended) for each in samples]

    def _block_stubborn_phrases(self, source: SampleSource, samples: list[Continuation], banned: Sequence[str]) -> None:
        """If nearly every sample has a phrase, drawing again is no use. So the start of its last word is banned."""
        for phrase in banned:
            having = sum(self._adds(sample.prompt, sample.added, phrase) for sample in samples)
            if len(samples) >= _STUBBORN_SAMPLES and having >= _STUBBORN_SHARE * len(samples):
                (ids,) = self._runtime.ids([" " + phrase.split()[-1]])
                first_token = [self._vocabulary.tokens[each] for each in ids[:1]]
                allowed = source.allowed & ~in_any_case(self._runtime, first_token)
                source.allowed = allowed if allowed.any() else source.allowed

    def _adds(self, prompt: str, added: str, phrase: str) -> bool:
        """Whether the text has the phrase once more than its prompt does. It may begin in the prompt."""
        count = str.count if self._runtime.tokenizer.unit == "other" else prose.count_phrase
        tail = prompt[-2 * len(phrase) - 1 :]
        return count(tail + added, phrase) > count(tail, phrase)

    def _finished(self, sample: Continuation) -> str:
        """What the sample adds, up to the end of its record, or else of its last sentence or line."""
        vocabulary = self._vocabulary
        if sample.has_ended:
            return sample.added.rstrip()
        if vocabulary.whole_records and self._runtime.tokenizer.unit == "other":  # Half a molecule is none.
            return ""
        last_line_end = max(sample.added.rfind("\n"), 0) if vocabulary.layout == "stream" else 0
        return sample.added[: prose.last_sentence_end(sample.added) or last_line_end]

    def _objection(self, sample: Continuation, added: str, tokens: int, options: Writing) -> str | None:
        """Why the sample will not do, if it is cut down to `added`, which has so many `tokens`."""
        text = sample.prompt + added
        has_words = self._runtime.tokenizer.unit != "other"
        if options.temperature is None and not added.strip():
            return _UNFINISHED if sample.added.strip() else _EMPTY
        if not text.strip():
            return _EMPTY
        padding = sample.prompt[-1:] + (added if options.min_length else added[:2])
        if options.temperature is None and has_words and _MORE_MARKS.search(padding):
            return _SHORT if options.min_length else _EMPTY
        if min(tokens, len(prose.words(added)) if has_words else tokens) < options.min_length:
            return _SHORT
        if not all(prose.has_phrase(text, word) if has_words else word in text for word in options.include):
            return _LACKING
        if any(self._adds(sample.prompt, added, phrase) for phrase in options.ban):
            return _BANNED
        if self._originals and self._originals.has_near(fingerprint(text)):
            return _COPIED
        return None


def _shortfall(kept: int, count: int, dropped: Counter[str]) -> str:
    reasons = ", ".join(f"{number:,} {reason}" for reason, number in dropped.most_common())
    remedy = _REMEDIES[dropped.most_common(1)[0][0]]
    return f"Wrote {kept:,} of the {count:,} texts asked for. Of the other draws, {reasons}. {remedy}"
