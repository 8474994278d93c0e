"""`SampleSource`: the model goes on from prompts."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maskgan_tf.decoding.sampling import Sampler
from maskgan_tf.inference.graph.fill import SearchOptions
from maskgan_tf.inference.options import Sampling
from maskgan_tf.inference.runtime import Runtime


class Continuation(NamedTuple):
    """`prompt + added` is the text."""

    prompt: str
    added: str
    has_ended: bool  # The model ended it, and not the limit on its length.


class SampleSource:
    """What all the samples of one request share. No prompt gets the same draw twice.

    Attributes:
        allowed: bool [V].
        drawn: how many samples each prompt has had.

    >>> source = SampleSource(runtime, Sampling(temperature=0.01), runtime.classes.fill, seed=0)
    >>> source.draw(["The plot"], lengths=[1], least=[0])
    [Continuation(prompt='The plot', added=' was', has_ended=False)]
    """

    def __init__(self, runtime: Runtime, sampling: Sampling, allowed: np.ndarray, seed: int) -> None:
        self.runtime = runtime
        self.label = runtime.vocabulary.label_id(sampling.label)
        self.allowed = allowed
        self.seed = seed
        self.drawn: Counter[str] = Counter()
        self._sampler = functools.partial(sampler_of, sampling, seed, usual_temperature=runtime.temperature)

    def draw(
        self,
        prompts: Sequence[str],
        lengths: Sequence[int],
        least: Sequence[int],
        each: int = 1,
        stops: np.ndarray | None = None,
        ends_word: bool = False,
    ) -> list[Continuation]:
        """`each` sample of every prompt, of at most its `lengths` tokens. No record ends before its `least` tokens.

        Args:
            stops: bool [V], the tokens that finish a sample; by default the end of a record.
            ends_word: whether the last word of each prompt must stay as it is. Otherwise it may be completed.
        """
        first_draws = []
        for prompt in prompts:
            first_draws.append(self.drawn[prompt])
            self.drawn[prompt] += each
        if stops is None:
            stops = self.runtime.classes.end & (self.runtime.vocabulary.layout == "records")
        count = len(prompts)
        sampler = self._sampler(first_draws)
        options = SearchOptions([self.label] * count, self.allowed, [each] * count, each, 0, False, sampler)
        written = self.runtime.sample(prompts, lengths, least, stops, ends_word, options)
        samples = []
        for prompt, its_texts in zip(prompts, written, strict=True):
            for text, has_ended in its_texts:
                shown = prompt.lstrip("\n")[: len(text)]  # A text has no line break at either end.
                samples.append(Continuation(text[: len(shown)], text[len(shown) :], has_ended))
        return samples


def sampler_of(options: Sampling, seed: int, first_draws: list[int], usual_temperature: float = 1.0) -> Sampler:
    """The options as the graph takes them. `first_draws` has the number of each text's first draw.

    >>> sampler_of(Sampling(top_k=5), seed=0, first_draws=[0]).temperature
    1.0
    """
    temperature = options.temperature or usual_temperature
    return Sampler(temperature, options.top_k, options.top_p, seed, np.array(first_draws, np.int32))
