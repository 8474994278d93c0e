"""The names of people and of streets, as a published model tags them.

The model misses a name in one sentence that it finds in another, so what it has found is looked for everywhere.
It also misses names that are ordinary words. So a listed first name counts too, before a listed surname or after words
such as "this is".
"""

import hashlib
import itertools
import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import regex
import wordfreq
from faker.providers.address import en_US as addresses
from faker.providers.person import en, en_GB, en_US

from maskgan_tf import progress
from maskgan_tf.data import cache
from maskgan_tf.inference.anonymizing.patterns import HOUSE_NUMBER, Detail, DetailKind
from maskgan_tf.models import hub
from maskgan_tf.models.masked_lm.tagger import NameTagger, TaggedWords
from maskgan_tf.models.settings import HUB_PREFIX
from maskgan_tf.text import prose

log = logging.getLogger(__name__)

_CACHE_VERSION = 1
_TEXTS_AT_ONCE = 512
_POSSIBLE = 0.1  # A missed name costs more than a lost word, so the model is believed from this probability on,
_SURE = 0.7  # or from this one for a word
_COMMON = 20  # that the corpus has so often,
_COMMON_ZIPF = 5  # or that is one in 10,000 words of English, and no listed name.
_WORD_SHARE = 0.25  # A word that is tagged in this share of its uses is a name in all of them,
_PHRASE_SHARE = 0.05  # and so is a run of words at this share.
_ORDINARY_ZIPF = 4.3  # A word as common as "bill" or "banks" is a name only where it is found to be one.
_MOST_NAME_WORDS = 3
_WORD = regex.compile(r"\pL[\pL\pM]*+(?:['’](?!s\b)\pL++)?")
_INITIAL = regex.compile(r"\p{Cased}")  # It names no one, but one Chinese character may be a surname.
_INSIDE_A_NAME = regex.compile(r"[ '’-]?|(?<=\b\pL)\. ?")
_HOUSE_BEFORE = regex.compile(rf"(?r){HOUSE_NUMBER},? \Z", regex.IGNORECASE)
_INTRODUCED = regex.compile(
    r"\b(?:name(?: is|['’]s|:)|i am|i['’]m|this is|it['’]s|thanks,|regards,) \K"
    r"(\pL++)(?: (?!here|again|speaking)\pL++)?(?=[,.;!]|$| (?:here|again|speaking|and)\b)",
    regex.IGNORECASE | regex.MULTILINE,
)
_NUMBERED = regex.compile(rf"{HOUSE_NUMBER},? (\pL++) (\pL++)", regex.IGNORECASE)
_NAMED_STREET = regex.compile(r" (?:street|road|avenue|lane|drive|crescent|terrace)\Z", regex.IGNORECASE)
_NEAR = 12  # In characters.
_FIRST_NAMES = {name.casefold() for name in en.Provider.first_names}
_SURNAMES = {name.casefold() for name in (*en_US.Provider.last_names, *en_GB.Provider.last_names)}
_STREET_ENDS = {word.casefold() for word in addresses.Provider.street_suffixes}

_Found = tuple[list[Detail], list[tuple[int, int]]]


def names_and_places(texts: Sequence[str], model: str) -> list[_Found]:
    """For each text, its names and streets; and the spans of other places, which alone are no personal detail."""
    uses = Counter(key for text in texts for key, _, _ in _phrases(text))
    found = [_details(text, tags, uses) for text, tags in zip(texts, _cached_tags(texts, model), strict=True)]
    tagged = Counter(
        key
        for text, (details, _) in zip(texts, found, strict=True)
        for detail in set(details)
        if detail.kind is DetailKind.NAME
        for key, _, _ in _phrases(text[detail.start : detail.end])
    )
    names = {key for key, count in uses.items() if _is_name(key, tagged[key] / count)}
    for text, (details, _) in zip(texts, found, strict=True):
        details += [Detail(start, end, DetailKind.NAME) for key, start, end in _phrases(text) if key in names]
    return found


def _is_name(phrase: str, tagged_share: float) -> bool:
    first, _, rest = phrase.partition(" ")
    if rest:
        return tagged_share >= _PHRASE_SHARE or (first in _FIRST_NAMES and rest in _SURNAMES)
    return tagged_share >= _WORD_SHARE and len(phrase) > 2 and wordfreq.zipf_frequency(phrase, "en") < _ORDINARY_ZIPF


def _phrases(text: str) -> Iterator[tuple[str, int, int]]:
    """Each word, and each short run of words that could be one name, in lower case and with its span."""
    words = list(_WORD.finditer(text))
    for first, opening in enumerate(words):
        end = opening.start()
        for word in words[first : first + _MOST_NAME_WORDS]:
            if not _INSIDE_A_NAME.fullmatch(text, end, word.start()):
                break
            end = word.end()
            yield text[opening.start() : end].casefold(), opening.start(), end


def _details(text: str, tags: list[list], uses: Counter[str]) -> _Found:
    """`tags` has the start, the end and the two probabilities of each word that may be a name or a place."""
    people = [(start, end, person) for start, end, person, _ in tags if person >= _POSSIBLE]
    details = [
        Detail(start, end, DetailKind.NAME)
        for start, end, person in _joined(text, people)
        if not _INITIAL.fullmatch(text, start, end)
        and (person >= _SURE or not _is_common(text[start:end].casefold(), uses))
    ]
    details += _listed(text)
    places = _joined(text, [(start, end, place) for start, end, _, place in tags if place >= _POSSIBLE])
    for start, end, _ in places:
        if house := _HOUSE_BEFORE.search(text[max(start - _NEAR, 0) : start]):
            details.append(Detail(start - len(house[0]), end, DetailKind.STREET))
        elif _NAMED_STREET.search(text, start, end):
            details.append(Detail(start, end, DetailKind.STREET))
    return details, [(start, end) for start, end, _ in places]


def _is_common(phrase: str, uses: Counter[str]) -> bool:
    is_listed = phrase in _FIRST_NAMES or phrase in _SURNAMES or " " in phrase
    return uses[phrase] >= _COMMON or (not is_listed and wordfreq.zipf_frequency(phrase, "en") >= _COMMON_ZIPF)


def _listed(text: str) -> Iterator[Detail]:
    """As in "this is dawn, from 3 hunt hollow"."""
    for match in _INTRODUCED.finditer(text):
        if match[1].casefold() in _FIRST_NAMES:
            yield Detail(match.start(), match.end(), DetailKind.NAME)
    for match in _NUMBERED.finditer(text):
        if match[1].casefold() in _SURNAMES and match[2].casefold() in _STREET_ENDS:
            yield Detail(match.start(), match.end(), DetailKind.STREET)


def _joined(text: str, words: list[tuple[int, int, float]]) -> list[tuple[int, int, float]]:
    """Runs of neighbouring words, each with its highest probability. A possessive ending is no part of one."""
    runs: list[tuple[int, int, float]] = []
    for start, end, probability in words:
        if word := _WORD.search(text, start, end):
            start, end = word.span()
            if runs and _INSIDE_A_NAME.fullmatch(text, runs[-1][1], start):
                start, _, earlier = runs.pop()
                probability = max(probability, earlier)
            runs.append((start, end, probability))
    return runs


def _cached_tags(texts: Sequence[str], model: str) -> list[list[list]]:
    """Tagging is slow, and resuming and evaluating need it again. The cache gets places in the texts, and no words."""
    repository = hub.Repository(model.removeprefix(HUB_PREFIX))

    def write(folder: Path) -> None:
        tagger = NameTagger(repository)
        words = sum(len(prose.words(text)) for text in texts)
        log.info("Looking for names in %s words. A core reads about 15,000 in a minute.", f"{words:,}")
        batches = [texts[first : first + _TEXTS_AT_ONCE] for first in range(0, len(texts), _TEXTS_AT_ONCE)]
        tagged = itertools.chain.from_iterable(map(tagger, progress.bar(batches, desc="Finding names")))
        (folder / "tags.json").write_text(json.dumps(list(map(_possible, tagged))), "utf-8")

    digest = hashlib.sha256(json.dumps(texts).encode()).hexdigest()
    key = json.dumps([_CACHE_VERSION, str(repository.folder.resolve()), digest])
    return cache.cached("names", key, write, lambda folder: json.loads((folder / "tags.json").read_text("utf-8")))


def _possible(words: TaggedWords) -> list[list]:
    rows = zip(words.spans.tolist(), words.person.tolist(), words.place.tolist(), strict=True)
    return [[*span, person, place] for span, person, place in rows if max(person, place) >= _POSSIBLE]
