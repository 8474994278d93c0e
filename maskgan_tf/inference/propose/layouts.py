"""Proposes fills for a gap whose letters may make one word or several."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from maskgan_tf.inference.options import Decoding
from maskgan_tf.inference.rank import Proposal, log_sum, rank
from maskgan_tf.inference.results import Alternative, Result, ranked_alternatives
from maskgan_tf.inference.runtime import Runtime
from maskgan_tf.inference.templates import Cloze

_NEAR = 200  # In characters, how much is read on each side.


def best_among_layouts(
    runtime: Runtime,
    filler: Callable[[Iterable[str]], Iterator[Result]],
    before: str,
    layouts: Sequence[str],
    after: str,
    decoding: Decoding,
) -> list[Alternative]:
    """The best fill of each layout between two texts that have no blanks. They compete on the whole text's score.

    >>> layouts = ["<w:????????>", "<w:????> <w:????>"]
    >>> best_among_layouts(runtime, infiller.filler(), "The plot was ", layouts, ".", Decoding())[0].text[:5]
    'very '
    """
    before = before[-_NEAR:]
    after = after[:_NEAR]
    results = filler(before + layout + after for layout in layouts)
    fills = [result.fills[0] for result in results if result.fills and not result.fills[0].unfilled]
    texts = [fill.text[fill.spans[0][0] : fill.spans[-1][1]] for fill in fills]
    space = " " * before[-1:].isspace()  # To a pretrained model, the space before a word is part of it.
    first, last, *encoded = runtime.encode([before.rstrip(), after, *(space + text for text in texts)])
    label = runtime.vocabulary.label_id(decoding.label)
    clozes = (
        Cloze([first.ids, last.ids], [each.ids], label, each.unlisted(runtime.vocabulary.unknown)) for each in encoded
    )
    scores = runtime.scores(clozes, whole_text=True).tolist()
    # A fill is a known share of all that fits its layout.
    totals = [score - math.log(max(fill.probability or 0, 1e-30)) for score, fill in zip(scores, fills, strict=True)]
    ranked = rank([Proposal([text], score, score) for text, score in zip(texts, scores, strict=True)], log_sum(totals))
    return ranked_alternatives((each.blanks[0], each.probability) for each in ranked)
