"""Unicode's composed form (NFC) in a graph, for the published tokenizers that ask for it."""

import functools
import itertools
import unicodedata

import tensorflow as tf

from maskgan_tf.text.strings import replace_matches, table_of

_LETTER_WITH_MARKS = r"(?s).[\pM\x{1160}-\x{11ff}]+|[^\x00-\x7f]"


class Composition(tf.Module):
    """A letter with its marks is composed if all of it makes one character, and is otherwise left as it is."""

    def __init__(self) -> None:
        super().__init__()
        self._table = table_of(_composed_forms(), "")

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        return replace_matches(texts, _LETTER_WITH_MARKS, self._table)


@functools.cache
def _composed_forms() -> dict[str, str]:
    """By each other way to type them: ệ is also ê and a dot, or e, a dot and a circumflex."""
    characters = map(chr, itertools.chain(range(0xC0, 0xD800), range(0xF900, 0xFB50)))
    forms: dict[str, str] = {}
    for character in itertools.filterfalse(functools.partial(unicodedata.is_normalized, "NFD"), characters):
        base, *marks = list(unicodedata.normalize("NFD", character))
        spellings = {character, base + "".join(marks)}
        if len(marks) == 2:
            for first, second in (marks, marks[::-1]):
                spellings |= {base + first + second, unicodedata.normalize("NFC", base + first) + second}
        forms |= {spelling: unicodedata.normalize("NFC", spelling) for spelling in spellings}
    return {spelling: form for spelling, form in sorted(forms.items()) if spelling != form}
