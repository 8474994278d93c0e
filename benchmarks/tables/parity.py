"""Whether a published model, before any training, gives what it does in `transformers`."""

from collections.abc import Iterator

import numpy as np

import maskgan_tf
from benchmarks.harness import Row, Work, table
from benchmarks.models import DISTILBERT, DISTILGPT2, JUDGE, MODERNBERT, XLM_ROBERTA
from maskgan_tf.inference.templates import Cloze
from maskgan_tf.text.lookups.words import is_unspaced

_GULLS = "and gulls followed it over the water, "  # Enough of these put words beyond local attention.
_GAPS = [
    ("The capital of France is ", "."),
    ("the patient has ", " history of diabetes."),
    ('"Unbefriended," she said, and ', " the café's door (twice)."),
    ("", " is the capital of unbefriended France."),
    ("", " you for your help."),
    ("Merci beaucoup pour votre ", ""),
    ("The ferry left at dawn, " + _GULLS * 3 + "until it reached the ", ", " + _GULLS * 4 + "as ever."),
]
_TEXTS = (
    "The capital of France is",
    "\"Unbefriended,\" she said; the café's 1,250 doors (🙂) didn't",
    " 你好",
    "«\xa0Quoi\u202f?\xa0» dit-il.  Deux   espaces,\tet \xa0plus",
)
_BEST = 5

Comparison = tuple[bool, float]  # Whether words or tokens agree, and the largest difference of a log-probability.


@table(minutes=2)
def parity(work: Work) -> Iterator[Row]:
    """A masked model is compared in seven gaps, where its five best words must be those of `transformers`. A
    left-to-right one is compared at the end of four odd texts, whose tokens must be the same."""
    for name in (MODERNBERT, DISTILBERT, XLM_ROBERTA):
        yield _row(f"`{name}`", _masked(work, name))
    for name in (DISTILGPT2, JUDGE):
        yield _row(f"`{name}`", _causal(work, [name]))
    folders = work.peer("causal.layouts", str(work.path("layouts")), _TEXTS)
    yield _row(f"Tiny models in {len(folders)} layouts of GPT-2 and Llama", _causal(work, folders))


def _row(title: str, comparisons: Iterator[Comparison]) -> Row:
    agreements, differences = zip(*comparisons, strict=True)
    return {
        "Model": title,
        "Agrees": "Yes" if all(agreements) else "**No**",
        "Largest difference of a log-probability": f"{max(differences):.0e}",
    }


def _masked(work: Work, name: str) -> Iterator[Comparison]:
    """Words are compared as text, so a mistake in our mapping from words to the published pieces shows."""
    infiller = maskgan_tf.Infiller.load(f"hf://{name}")
    tokens = infiller.model.vocabulary.tokens
    for logits, gap in zip(work.peer("masked.references", name, _GAPS), _GAPS, strict=True):
        # In Chinese and the like, a word's usual piece has no space, so the peer has scored another.
        theirs = {word: logit for word, logit in logits.items() if not is_unspaced(word)}
        by_token = zip(tokens, _log_probs_in(infiller, *gap).tolist(), strict=False)
        ours = {word: value for word, value in by_token if word in theirs}
        # Ours are normalised over words and not pieces, which shifts them all by a constant.
        differences = np.array([ours[word] - theirs[word] for word in ours])
        our_best, their_best = (sorted(each, key=each.get, reverse=True)[:_BEST] for each in (ours, theirs))
        yield our_best == their_best, np.abs(differences - np.median(differences)).max()


def _log_probs_in(infiller: maskgan_tf.Infiller, before: str, after: str) -> np.ndarray:
    """[V], with a word between the two texts hidden."""
    (encoded,) = infiller.runtime.encode([f"{before}a{after}"])
    at = encoded.starts.index(len(before.encode()))
    after_word = at + encoded.starts.count(encoded.starts[at])
    cloze = Cloze([encoded.ids[:at], encoded.ids[after_word:]], [encoded.ids[at:after_word]], infiller.tokenizer.end)
    ((_, log_probs),) = infiller.runtime.distributions([cloze])
    return log_probs[0]


def _causal(work: Work, names: list[str]) -> Iterator[Comparison]:
    for name, theirs in zip(names, work.peer("causal.references", names, _TEXTS), strict=True):
        infiller = maskgan_tf.Infiller.load(f"hf://{name}")
        ids = [each.ids for each in infiller.runtime.encode(_TEXTS)]
        ours = infiller.gap_log_probs([(text, "") for text in _TEXTS])
        yield ids == [each["ids"] for each in theirs], np.abs(ours - [each["last"] for each in theirs]).max()
