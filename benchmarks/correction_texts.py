"""The texts that the corrector is fitted on, and those that its figures are reported on. No row is in both.

A text is a list of pairs of a wrong row and the right one. Only fitting reads the chat and the tweets, from NLTK's data
in the folder NLTK_DATA, and the pages in TESSERACT_PAGES, which `scanning.scan` made of BLN600's training part.
"""

import collections
import html
import json
import os
import random
import re
import string
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.corpora import Corpora
from maskgan_tf.data import sources
from maskgan_tf.data.rewriting import TextFile
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.inference.correction.excerpts import unaccented
from maskgan_tf.inference.correction.languages import language
from maskgan_tf.text import prose

Pairs = list[tuple[str, str]]

SCANS = {"news_en": "en", "news_fr": "fr", "news_de": "de", "icdar_en": "en", "icdar_fr": "fr", "bln600": "en"}
CLEAN = {"gsm8k": "en", "python": "en", "sonnets": "en", "banking": "en", "eebo": "en", "poems": "fr"}
CLEAN |= {"chat": "en", "tweets": "en", "comments": "en"}
TYPED_TODAY = ("banking", "gsm8k", "python", "chat", "tweets", "comments")
ONLY_FOR_FITTING = ("bln600_more", "tesseract")
LANGUAGES = SCANS | CLEAN | dict.fromkeys(ONLY_FOR_FITTING, "en")
BLN600_FOR_TRAINING = 9_600
_KEYS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")


def pairs_of(data: Corpora, name: str, for_tuning: bool) -> Pairs:
    """The even rows are for tuning, and the odd ones for reporting."""
    if name == "tesseract":
        folder = Path(os.environ["TESSERACT_PAGES"])
        return [
            (_text_of(page), (folder / f"pictures/{page.stem}.txt").read_text("utf-8"))
            for page in sorted(folder.glob("alto/*"))
        ]
    if name == "bln600_more":  # For a model that has not learnt from them.
        return data.pairs("bln600_train")[:BLN600_FOR_TRAINING:4]
    if name == "bln600":
        rows = data.pairs("bln600_train" if for_tuning else "bln600_test")
        return rows[BLN600_FOR_TRAINING:] if for_tuning else rows
    rows = data.pairs(name) if name in SCANS else [(text, text) for text in _clean(data, name)]
    return rows[not for_tuning :: 2]


def _text_of(page: Path) -> str:
    return "\n\n".join(placed.passage.text for placed in TextFile(page, {}).texts())


def _clean(data: Corpora, name: str) -> list[str]:
    if name == "gsm8k":
        lines = data.file("gsm8k_test.jsonl").read_text("utf-8").splitlines()
        return [json.loads(line)["question"] for line in lines]
    if name == "banking":  # It has the contractions of everyday writing. A row with a rare word may have a typo.
        texts = [row["text"] for row in data.rows("banking77_train.csv")]
        counts = collections.Counter(word for text in texts for word in prose.words(text))
        return [text for text in texts[::5] if "'" in text and min(counts[word] for word in prose.words(text)) > 2]
    if name in ("chat", "tweets"):
        return [text for text in _informal(name) if not any(map(_looks_mistyped, prose.words(text)))]
    if name == "comments":  # Those of Python's own library, which are full of jargon.
        modules = (path.read_text("utf-8") for path in sorted(Path(os.__file__).parent.glob("*.py")))
        blocks = [block for source in modules for block in re.findall(r"(?m)(?:^ *# .*\n){2,6}", source)]
        random.Random(0).shuffle(blocks)
        return [re.sub(r"(?m)^ *# ", "", block).strip() for block in blocks[:1_000]]
    if name == "eebo":
        passages = TextFile(data.file("tcp_A00011.tei.xml"), {}).texts()
        return [text for placed in passages if (text := placed.passage.prose())]
    if name == "python":
        return [record.text for record in sources.open_source(DataConfig(data_set="demo")).splits["train"]()]
    verse = data.file("sonnets.txt").read_text("utf-8").splitlines() if name == "sonnets" else data.poems()
    lines = [line for line in verse if line.strip()]
    return ["\n".join(lines[first : first + 8]) for first in range(0, len(lines), 8)]


def _informal(name: str) -> list[str]:
    corpora = Path(os.environ["NLTK_DATA"], "corpora")
    if name == "tweets":
        lines = (corpora / "twitter_samples/positive_tweets.json").read_text("utf-8").splitlines()
        return [html.unescape(json.loads(line)["text"]) for line in lines[:2_000]]
    rooms = [ElementTree.parse(path) for path in sorted(corpora.glob("nps_chat/*posts.xml"))]
    posts = [post.text or "" for room in rooms for post in room.iter("Post") if post.get("class") != "System"]
    return [re.sub(r"\S+User\d+", "@user", post).strip() for post in posts[::2] if len(post.split()) > 2]


def _looks_mistyped(word: str) -> bool:
    """Nobody has corrected these texts, so a row is left out if a word is a plain slip or has lost its apostrophe.

    A slip is a wrong vowel, a letter too many or too few inside a longer word, or two that have changed places.
    """
    english = language("en")
    if english.has_word(word):
        return False
    places = range(1, len(word))
    meant = [f"{word[:at]}'{word[at:]}" for at in places]
    meant += [word[: at - 1] + word[at] + word[at - 1] + word[at + 1 :] for at in places if len(word) > 2]
    if len(word) > 4:
        meant += [word[:at] + letter + word[at + 1 :] for at in places[:-1] for letter in ("", *"aeiou")]
        meant += [word[:at] + letter + word[at:] for at in places for letter in string.ascii_lowercase]
    least = max(english.frequencies.get(word, 0), 1e-5)
    return any(english.frequencies.get(each, 0) > least for each in meant)


def clean(pairs: Pairs) -> Pairs:
    return [(right, right) for _, right in pairs]


def mistyped(pairs: Pairs, share: float, seed: int = 0, with_misspellings: bool = False) -> Pairs:
    """The right texts, with a typing error in about this share of the words."""
    rng = random.Random(seed)

    def typed(match: re.Match) -> str:
        word = match[0]
        bare = unaccented(re.sub("['’]", "", word))
        if bare != word and rng.random() < 3 * share and word[1:].islower():
            return bare
        if word[0] == "I" and len(word) <= 2 and rng.random() < 3 * share:
            return "l" + word[1:]
        if not (len(word) > 2 and word.islower() and word.isalpha() and rng.random() < share):
            return word
        return (misspelling(word, rng) if with_misspellings and rng.random() < 0.7 else None) or slip(word, rng)

    return [(re.sub(r"(?<!\S)[\w'’]+(?=[ ,]|\.(?!\S))", typed, right), right) for _, right in pairs]


def misspelling(word: str, rng: random.Random) -> str | None:
    """An English slip that so many people make that wordfreq lists it."""
    english = language("en")
    slips = {slip(word, rng): None for _ in range(100 if len(word) > 4 else 0)}
    listed = [each for each in slips if each in english.frequencies and not english.has_word(each)]
    return rng.choices(listed, [english.frequencies[each] for each in listed])[0] if listed else None


def slip(word: str, rng: random.Random) -> str:
    """Two letters change places; or one is dropped, doubled, or confused with a key beside it or another vowel."""
    at = rng.randrange(len(word) > 3, len(word) - 1)
    if (double := re.search(r"(.)\1", word)) and rng.random() < 0.4:
        return word[: double.start()] + word[double.start() + 1 :]
    a, b = word[at : at + 2]
    row = next((row for row in _KEYS if a in row), string.ascii_lowercase + a)
    beside = rng.choice(row[max(row.index(a) - 1, 0) : row.index(a) + 2].replace(a, ""))
    vowel = rng.choice("aeiou".replace(a, "")) if a in "aeiou" else beside
    return (
        word[:at] + rng.choice([b + a, b + a, b, b, a + a + b, beside + b, vowel + b, a + beside + b]) + word[at + 2 :]
    )
