"""`anonymized`: from records to the same records with made-up details."""

import functools
from collections.abc import Iterable, Iterator

import regex

from maskgan_tf.data.tables import Record
from maskgan_tf.inference.anonymizing import names, patterns
from maskgan_tf.inference.anonymizing.inventing import Inventor
from maskgan_tf.inference.anonymizing.patterns import Detail, DetailKind
from maskgan_tf.text import prose

_KINDS = list(DetailKind)
_INSIDE_AN_ADDRESS = regex.compile(r",?\s(?:in )?")


def anonymized(records: Iterable[Record], name_model: str) -> Iterator[Record]:
    """Each record gets details of its own, but copies of a record stay copies. It reads them all first."""
    records = list(records)
    texts = list(dict.fromkeys(record.text for record in records))
    inventor = Inventor({word for text in texts for word in prose.words(text)}, seed=len(texts))
    replaced = {}
    for text, (details, places) in zip(texts, names.names_and_places(texts, name_model), strict=True):
        details = merged(text, [*details, *patterns.details_in(text)], places)
        replaced[text] = (_replaced(text, details, inventor), tuple(detail.kind.value for detail in details))
    for record in records:
        text, kinds = replaced[record.text]
        yield record._replace(text=text, replaced=kinds)


def merged(text: str, details: list[Detail], places: list[tuple[int, int]]) -> list[Detail]:
    """The details in order, with those that overlap as one. An address takes in the places and the code after it.

    >>> details = [Detail(0, 10, DetailKind.STREET), Detail(2, 6, DetailKind.NAME)]
    >>> merged("3 Mill Way, Leeds", details, places=[(12, 17)])[0][:2]
    (0, 17)
    """
    found: list[Detail] = []
    spans = [*details, *((start, end, None) for start, end in places)]
    for start, end, kind in sorted(spans, key=lambda span: span[:2]):
        last = found[-1] if found else None
        follows_street = last and last.kind is DetailKind.STREET and _INSIDE_AN_ADDRESS.fullmatch(text, last.end, start)
        if last and (start < last.end or (follows_street and kind in (None, DetailKind.STREET, DetailKind.CODE))):
            found[-1] = Detail(last.start, max(end, last.end), min(last.kind, kind or last.kind, key=_KINDS.index))
        elif kind:
            found.append(Detail(start, end, kind))
    return found


def _replaced(text: str, details: list[Detail], inventor: Inventor) -> str:
    made_up = functools.cache(inventor)  # A detail that comes twice in a record is the same both times.
    parts = []
    done = 0
    for start, end, kind in details:
        parts += [text[done:start], made_up(kind, text[start:end])]
        done = end
    return "".join(parts) + text[done:]
