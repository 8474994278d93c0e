"""Personal details that their form gives away: addresses, numbers and dates. Loads no TensorFlow."""

import enum
from collections.abc import Iterator
from typing import NamedTuple

import phonenumbers
import regex

from maskgan_tf.data import privacy


class DetailKind(enum.StrEnum):
    """As the user is told of them. Where two details overlap, the earlier kind names both."""

    EMAIL = "e-mail addresses"
    WEB = "web addresses and user names"
    CARD = "card and account numbers"
    DATE = "dates"
    TELEPHONE = "telephone numbers"
    STREET = "street addresses"
    CODE = "other numbers and codes"
    NAME = "names"


class Detail(NamedTuple):
    start: int
    end: int
    kind: DetailKind


_REGIONS = ("US", "GB")  # Whose numbers are known without a country code. Others are replaced as plain numbers.
_TELEPHONE_DIGITS = range(9, 16)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\pL{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
HOUSE_NUMBER = r"(?<![\p{Sc}\d.,])\b\d{1,5}[a-z]?"
_FLAT = r"(?:\b(?:flat|apt|apartment|unit|suite)\b\.? #?\d{1,4}[a-z]?)"
# A street's name has none of these words, which tells "3 Mill Way" from "3 days in a row".
_STREET_WORD = r"(?!(?:an?|the|to|in|on|of|at|by|for|from|and|or|is|my|this|that)\b)\pL[\pL'’.-]{0,30}+"
_STREET_TYPE = (
    r"street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|close|court|ct|crescent|terrace|square|place|way"
    r"|gardens|grove|mews|row|rise|hill|walk|park|parkway|highway|circle|trail"
)
_POSTCODE = r"\b[a-z]{1,2}\d[a-z\d]? \d[abd-hjlnp-uw-z]{2}\b(?<!st|nd|rd|th|pm)"
_PATTERNS = [
    (DetailKind.EMAIL, r"(?<![\w.+'-])\w[\w.+'-]*+@[\w-]++(?:\.[\w-]++)++"),
    (DetailKind.CARD, r"\b[a-z]{2}\d\d ?[a-z\d]{4}(?: ?[a-z]?\d{3}[a-z\d]){2,6}(?: ?\d{1,3})?\b"),  # An IBAN.
    (DetailKind.CARD, r"(?<![\d+])\d{4}(?:[ -]?\d){9,15}\b"),
    (DetailKind.DATE, r"\b(?:\d{1,2}([/.-])\d{1,2}\1\d{4}|\d{1,2}/\d{1,2}/\d\d|\d{4}-\d\d-\d\d)\b"),
    (DetailKind.DATE, rf"\b(?:{_DAY} (?:of )?{_MONTH}|{_MONTH} {_DAY}),? \d{{4}}\b"),
    (
        DetailKind.STREET,
        rf"(?:{_FLAT},? )?{HOUSE_NUMBER},? (?:{_STREET_WORD} ){{1,3}}(?:{_STREET_TYPE})\b(?:,? {_FLAT})?",
    ),
    (
        DetailKind.STREET,
        rf"{HOUSE_NUMBER},? (?:rue|avenue|boulevard|chemin|allée)(?: (?:de la|des?|du))? \pL[\pL'’-]++",
    ),
    (DetailKind.STREET, r"\b\pL[\pL-]{1,40}? ?(?:stra(?:ße|sse)|str\.|weg|gasse|platz|allee|straat) \d{1,4}[a-z]?\b"),
    (DetailKind.STREET, rf"{HOUSE_NUMBER},? (?:{_STREET_WORD} ){{0,2}}\pL++-(?:street|road|lane|place|square|row)\b"),
    (DetailKind.STREET, r"\b(?:calle|avenida|plaza) (?:\pL++ ){0,3}\pL++,? \d{1,4}\b"),
    (DetailKind.STREET, _POSTCODE),
    (DetailKind.CODE, r"\b(?:cv[vc]2?|security code)(?: is|:)? \K\d{3}\b"),
]
_COMPILED = [(kind, regex.compile(pattern, regex.IGNORECASE)) for kind, pattern in _PATTERNS]
_WEB = regex.compile(r"://|^www\.|^@|\pL_\w", regex.IGNORECASE)
_CURRENCY = r"\p{Sc}|\b(?:usd|gbp|eur|euros?|pounds?|dollars?|quid|bucks)\b"
_NUMBER = r"\d{1,3}(?:[,. ]?\d{3}){0,2}(?:[.,]\d\d)?(?!\d)"
_AMOUNT = regex.compile(
    r"(?<=\p{Sc})\d{1,4} \d\d?s\b|"  # Pounds and shillings.
    rf"(?<=(?:{_CURRENCY}) ?){_NUMBER}|{_NUMBER} ?(?={_CURRENCY})|{_NUMBER}(?:usd|gbp|eur)|\d{{1,2}},?000"
    r"|\d\d?:\d\d\pL*|\d{1,3}[.,]\d\d(?![.,]?\d)|\d{1,3}(?:-\d{1,3})?-?\pL{2,9}",  # 9:30am, 20.00, 10th, 24-hour.
    regex.IGNORECASE,
)


def details_in(text: str) -> Iterator[Detail]:
    """In no order, and some overlap. An amount of money or a time of day is none.

    >>> sorted({detail.kind.name for detail in details_in("Pay £1200 to jo@mail.example, PIN 4821.")})
    ['CODE', 'EMAIL']
    """
    for kind, pattern in _COMPILED:
        yield from (Detail(match.start(), match.end(), kind) for match in pattern.finditer(text))
    identifiers = [each for each in privacy.identifiers(text) if not _is_amount(text, *each.span())]
    for each in identifiers:
        yield Detail(each.start(), each.end(), DetailKind.WEB if _WEB.search(each[0]) else DetailKind.CODE)
    for region in _REGIONS if identifiers else ():
        for number in phonenumbers.PhoneNumberMatcher(text, region, phonenumbers.Leniency.POSSIBLE):
            if sum(map(str.isdigit, number.raw_string)) in _TELEPHONE_DIGITS:
                yield Detail(number.start, number.end, DetailKind.TELEPHONE)


def _is_amount(text: str, start: int, end: int) -> bool:
    amount = _AMOUNT.match(text, start)
    return bool(amount and amount.end() >= end)
