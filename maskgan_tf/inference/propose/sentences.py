"""Proposes sentences for `<m:sentence>`: the model writes several, and each scores by how well it leads to the next."""

import functools
import math
import re

import numpy as np

from maskgan_tf.errors import UserError
from maskgan_tf.inference.allowed import allowed_words
from maskgan_tf.inference.options import SENTENCE_TOKENS, Decoding
from maskgan_tf.inference.propose.samples import SampleSource
from maskgan_tf.inference.rank import Proposal, log_sum
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.text import prose

_FEWEST_WORDS = 3
_TRIES = 3
_NEXT_TOKENS = 16  # Of the text after the blank, so many count.
_FLUENCY_WEIGHT = 2.0  # Of a sentence's mean log-probability, beside the log-probability of what follows it.
_PAIRS = (("(", ")"), ("[", "]"), ("“", "”"))
_NONE_FOUND = "The model wrote no whole sentence that fits <m:sentence>. Write <m:4-12> for some words."


class SentenceProposer:
    """Call it with two texts. It gives the sentences that could stand between them, and their total for `rank`.

    >>> proposals, log_total = SentenceProposer(runtime)("", " The music was dull.", Decoding())
    >>> proposals[0].blanks[0].startswith("The ")
    True
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def __call__(self, before: str, after: str, decoding: Decoding) -> tuple[list[Proposal], float]:
        runtime = self._runtime
        seed = decoding.some_seed() if decoding.method == "sample" else decoding.seed or 0
        source = SampleSource(runtime, decoding, allowed_words(runtime, decoding).mask, seed)
        texts = self._candidates(source, before, after, decoding)
        prompt, following, *written = runtime.ids([before, after, *texts])
        continuations = [ids + following[:_NEXT_TOKENS] for ids in written]
        (tables,) = runtime.continuation_scores([prompt], [continuations], [source.label])

        realness = np.zeros(len(texts))
        if runtime.best_of(decoding) > 1:
            realness = runtime.realness([text.strip() for text in texts], source.label)

        proposals = []
        leads = []
        for text, ids, table, logit in zip(texts, written, tables, realness.tolist(), strict=True):
            own = float(table[: len(ids), 0].sum())
            leads_on = float(table[len(ids) :, 0].sum())
            leads.append(leads_on)
            score = leads_on + _FLUENCY_WEIGHT * own / len(ids) + logit
            proposals.append(Proposal([_fitted(text, after)], score, own + leads_on))
        # By Bayes' rule, the total is the probability of what follows. The samples' mean estimates that.
        return proposals, log_sum(leads) - math.log(len(leads))

    def notices(self, decoding: Decoding) -> tuple[str, ...]:
        """About those of the options that have no effect on a sentence."""
        return allowed_words(self._runtime, decoding).notices

    @functools.cached_property
    def _stops(self) -> np.ndarray:
        """bool [V]: the tokens that end a sentence."""
        tokens = self._runtime.vocabulary.tokens[: self._runtime.vocabulary.output_size]
        return self._runtime.classes.end | [bool(prose.SENTENCE_END.fullmatch(token)) for token in tokens]

    def _candidates(self, source: SampleSource, before: str, after: str, decoding: Decoding) -> list[str]:
        neighbours = prose.sentences(before)[-1:] + prose.sentences(after)[:1]
        length = min(SENTENCE_TOKENS, max(self._runtime.window, SENTENCE_TOKENS // 2))
        count = max(decoding.sentences, (decoding.best_of or 1) * decoding.num_fills)
        found: dict[str, None] = {}
        for _ in range(_TRIES):
            for sample in source.draw([before], [length], [length], count, self._stops, ends_word=True):
                if _is_one_sentence(sample.added) and not any(prose.repeats(sample.added, each) for each in neighbours):
                    found[sample.added] = None
            if len(found) >= decoding.num_fills:
                break
        if not found:
            raise UserError(_NONE_FOUND)
        return list(found)


def _is_one_sentence(text: str) -> bool:
    is_closed = text.count('"') % 2 == 0 and all(text.count(left) == text.count(right) for left, right in _PAIRS)
    is_whole = len(prose.sentences(text)) == 1 and prose.last_sentence_end(text) == len(text) and "\n" not in text
    opens_well = re.match(r"\s*[\w\"“«¿¡(]", text) is not None
    return is_whole and is_closed and opens_well and len(prose.words(text)) >= _FEWEST_WORDS


def _fitted(sentence: str, after: str) -> str:
    """Without its last mark if the user typed one after the blank, and apart from a word that follows directly."""
    if after[:1] in (".", "!", "?"):
        return sentence.rstrip(".!?")
    return sentence + prose.space_between(sentence, after)
