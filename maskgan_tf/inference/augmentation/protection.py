"""What a variant must leave alone. Loads no TensorFlow."""

import itertools
import re

import numpy as np
import regex

from maskgan_tf.documents import plain
from maskgan_tf.errors import UserError
from maskgan_tf.settings import typed
from maskgan_tf.text import prose

_NEGATIONS = (
    r"no|not|never|none|nor|neither|nothing|nobody|nowhere|cannot|without|unable|hardly|barely|scarcely|\w{1,9}n['’]t"
    r"|(?:ai|are|could|did|does|had|has|have|is|must|need|should|was|were|would)nt?|(?:ca|do|wo)nt"
    r"|ne|n['’]|pas|jamais|rien|aucune?|sans|non|ni|nicht|nichts|nie|niemals|kein\w{0,2}|ohne|niet|geen|nooit"
    r"|nunca|nada|nadie|ning[uú]n\w?|sin|não|nem|sem|mai|senza|не|нет|ни|без"
)
_NUMBERS = (
    r"zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|(?:hundred|thousand|million|billion|dozen)s?|half|once|twice"
)
FIXED_WORD = re.compile(rf"(?i)\b(?:{_NEGATIONS}|{_NUMBERS})\b|[不没沒無无未非别別〇零一二三四五六七八九十百千万萬]")
_OTHER_NUMBERS = (  # In French, German and Spanish.
    r"deux|trois|quatre|cinq|sept|huit|neuf|dix|onze|douze|treize|quatorze|quinze|vingt|trente|(?:quar|cinqu|soix)ante"
    r"|cent|mille|eins|zwei|drei|vier|fünf|sechs|sieben|acht|neun|elf|zwölf|\w{0,6}(?:zehn|hundert|tausend)"
    r"|\w{3,14}(?:zig|ßig)|dos|tres|cuatro|cinco|seis|siete|ocho|nueve|diez|doce|quince|veinte|treinta|cien|mil"
)
# No variant loses one of these, and none gains one.
KEPT_WORD = re.compile(rf"{FIXED_WORD.pattern}|\b(?:{_OTHER_NUMBERS})\b")

_KEEP_SECONDS = 1
_CHARACTERS_A_SECOND = 100_000  # A long text gets more time.
_FLAGS = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
_BRACKETED = re.compile(r"\{[^{}]{0,200}\}|<[^<>]{0,200}>|\[[^\[\]]{0,200}\]")  # Such as [your name].
_UNBROKEN = re.compile(r"[^\s\u2e80-\u9fff\uff00-\uffef]+")  # Up to a space, or to a script that has none.
_CODE = re.compile(r"[\d_@#$%=\\]|\w[-./:&+]\w|^\W?[-/:]+\w")  # Also amounts, handles, paths and compounds.


def compiled(keep: str | re.Pattern[str] | None) -> regex.Pattern | None:
    """The user's `--keep`. Unlike Python's own module, `regex` can stop a match that takes too long."""
    if isinstance(keep, re.Pattern):
        letters = [letter for letter, flag in _FLAGS.items() if keep.flags & flag]
        keep = f"(?{''.join(letters)}){keep.pattern}" if letters else keep.pattern
    if keep is None or not (keep := typed("keep", keep, str)):
        return None
    try:
        return regex.compile(keep)
    except (regex.error, RecursionError, OverflowError) as error:
        raise UserError(f"--keep={keep} is not a regular expression: {error}.") from None


def kept_spans(text: str, keep: regex.Pattern | None) -> list[tuple[int, int]]:
    seconds = _KEEP_SECONDS + len(text) / _CHARACTERS_A_SECOND
    try:
        return [match.span() for match in keep.finditer(text, timeout=seconds)] if keep else []
    except TimeoutError:
        raise UserError(
            f"--keep={keep and keep.pattern} takes too long to match {text[:40]!r}. A repeat inside a repeat, "
            r"as in (\w+ ?)+, can do that. Write it with one repeat, as in [\w ]+."
        ) from None


def protected(text: str, keep: regex.Pattern | None, is_prose: bool) -> np.ndarray:
    """bool [characters]. Only prose is searched for codes and names; a molecule is not."""
    spans = [match.span() for pattern in (KEPT_WORD, _BRACKETED) for match in pattern.finditer(text)]
    spans += kept_spans(text, keep)
    if is_prose:
        spans += [run.span() for run in _UNBROKEN.finditer(text) if _CODE.search(run[0])] + _names(text)
    passage = plain.read(text)
    mask = np.ones(len(text), bool)
    mask[np.array(passage.starts, int)[np.frombuffer(passage.flags, np.uint8) == 0]] = False  # Tags stay True.
    for start, end in spans:
        mask[start:end] = True
    return mask


def _names(text: str) -> list[tuple[int, int]]:
    """Words with a capital inside a sentence, and a first name before one, unless the text has no other kind."""
    words = list(prose.WORD.finditer(text))
    if not any(word[0][0].islower() for word in words):
        return []
    spans = []
    for previous, word in itertools.pairwise(words):
        if word[0][0].isupper() and not _opens_sentence(text[previous.start() : word.start()]):
            is_full_name = previous[0].istitle() and word[0].istitle() and min(len(previous[0]), len(word[0])) > 3
            spans.append(((previous if is_full_name else word).start(), word.end()))
    return spans


def _opens_sentence(since_last_word: str) -> bool:
    return "\n" in since_last_word or prose.last_sentence_end(since_last_word) > 0
