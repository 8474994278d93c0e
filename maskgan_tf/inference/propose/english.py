"""When a published model of English can do without the search over its pieces, which takes most of a fill's time.

Such a model lists the likely words, but for contractions. A model of many languages lists far fewer words of each, and
without the search it offers halves of words. So a model that is not recognised here always searches.
"""

import re

from maskgan_tf.text.vocabulary import Vocabulary

_PIECES_OF_A_CONTRACTION = {"'t", "shouldn"}  # As byte pairs and as WordPiece cut "shouldn't".
# Under one mask, a model that means a contraction offers it without its apostrophe, or a word of the same sense.
_FOR_A_CONTRACTION = re.compile(
    r"(?i)(?:ca|do|wo|did|does|is|was|are|has|have|could|would|should)nt|cannot|never|im|ive|its|(?:that|there|s?he)s|youre"
)
_LEAST_SUGGESTION = 0.02


def is_language_of(vocabulary: Vocabulary) -> bool:
    """Whether a published model's pieces were learnt from English. Its files name no language."""
    published = vocabulary.published
    return published is not None and not _PIECES_OF_A_CONTRACTION.isdisjoint(published.pieces)


def suggests_contraction(best_tokens: list[tuple[str, float]]) -> bool:
    """Whether the best listed words of a blank, with their probabilities, stand for a contraction.

    >>> suggests_contraction([("will", 0.3), ("dont", 0.1)]), suggests_contraction([("will", 0.3), ("want", 0.1)])
    (True, False)
    """
    return any(share >= _LEAST_SUGGESTION and _FOR_A_CONTRACTION.fullmatch(word) for word, share in best_tokens)
