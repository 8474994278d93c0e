"""Made-up details, from Faker. None depends on the detail that it replaces, but for its form."""

import datetime
from collections.abc import Callable, Collection

import faker
import regex

from maskgan_tf.inference.anonymizing.patterns import DetailKind
from maskgan_tf.text import prose

_TRIES = 50
_KEPT_OPENING = {DetailKind.TELEPHONE: regex.compile(r"\+\d\d?|\(?0|"), DetailKind.CARD: regex.compile(r"\pL\pL|")}
_STREET_TYPES = ("Street", "Road", "Avenue", "Lane", "Drive")
_LETTERS = regex.compile(r"\pL{3}")


class Inventor:
    """`taken` has the words of the real text. No made-up name is among them, so none is a real person's there."""

    def __init__(self, taken: Collection[str], seed: int) -> None:
        self._taken = taken
        self._faker = faker.Faker("en_US", use_weighting=False)
        self._faker.seed_instance(seed)

    def __call__(self, kind: DetailKind, real: str) -> str:
        """A detail of that kind, in lower case or in capitals if the real one is."""
        made_up = self._invent(kind, real)
        if real.islower():
            return made_up.lower()
        return made_up.upper() if real.isupper() and kind in (DetailKind.NAME, DetailKind.STREET) else made_up

    def _invent(self, kind: DetailKind, real: str) -> str:
        fake = self._faker
        if kind is DetailKind.NAME:
            first_name = self._unused(fake.first_name)
            return f"{first_name} {self._unused(fake.last_name)}" if " " in real else first_name
        if kind is DetailKind.STREET and _LETTERS.search(real):  # A postcode alone keeps its form.
            return f"{fake.random_int(1, 199)} {self._unused(fake.last_name)} {fake.random_element(_STREET_TYPES)}"
        if kind is DetailKind.DATE:
            day = fake.date_between_dates(datetime.date(1950, 1, 1), datetime.date(2025, 1, 1))
            return day.strftime("%d %B %Y" if _LETTERS.search(real) else "%d/%m/%Y")
        if kind in (DetailKind.EMAIL, DetailKind.WEB):
            user = f"{self._unused(fake.last_name).lower()}{fake.random_int(10, 999)}"
            if kind is DetailKind.EMAIL:
                return f"{user}@{fake.safe_domain_name()}"
            return f"https://{fake.safe_domain_name()}/{user}" if "." in real else "@" * real.startswith("@") + user
        kept = _KEPT_OPENING[kind].match(real) if kind in _KEPT_OPENING else None
        start = kept.end() if kept else 0
        stays = str.isalpha if kind is DetailKind.TELEPHONE else str.isspace  # The letters of "ext. 12" say nothing.
        return real[:start] + "".join(each if stays(each) else self._like(each) for each in real[start:])

    def _like(self, character: str) -> str:
        """Any digit for a digit, and any letter for a letter."""
        if character.isalpha():
            letter = self._faker.random_lowercase_letter()
            return letter.upper() if character.isupper() else letter
        return str(self._faker.random_digit()) if character.isalnum() else character

    def _unused(self, draw: Callable[[], str]) -> str:
        for _ in range(_TRIES):
            name = draw()
            if not any(word in self._taken for word in prose.words(name)):
                return name
        return self._faker.lexify("???????").title()
