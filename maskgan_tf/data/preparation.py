"""From a source's text to a cached `Corpus`, in one streaming pass.

Text is first stored as provisional ids, one for each distinct spelling. Once the validation cut is
made and the training words are counted, a table turns those into the vocabulary's ids.
"""

import collections
import dataclasses
import itertools
import json
import logging
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from maskgan_tf.data import cache, fingerprints, imdb_records, privacy, splitting
from maskgan_tf.data.corpus import Corpus, Split
from maskgan_tf.data.pretokenized import PretokenizedCorpus, id_type
from maskgan_tf.data.settings import DataConfig
from maskgan_tf.data.sources import Mend, Source, open_source
from maskgan_tf.data.tables import Record, with_warnings
from maskgan_tf.errors import UserError
from maskgan_tf.text import learning
from maskgan_tf.text.tokenizer import KINDS, pattern_for, pattern_of
from maskgan_tf.text.vocabulary import RESERVED, Vocabulary

log = logging.getLogger(__name__)

MIN_TOKENS = 50
WHOLE_RECORD_TOKENS = 64
_FEW_RECORDS = 10
_MANY_RARE = 0.15
_JUDGED_CHARACTERS = 200  # Of each sampled text, to tell whether it is prose.
_MOSTLY_PRIVATE = 0.8  # Of the tokens. A list of names, or of proteins, has nothing else to learn.
_CACHE_VERSION = 11  # Raise it also when `--noisy` or `--anonymize` gives another text.
_WORD_LIKE = re.compile(r"[^\W\d_]{4}|\d{4}")


def load_corpus(
    config: DataConfig, vocabulary: Vocabulary | None = None, held_out: Split | None = None, mend: Mend | None = None
) -> Corpus:
    """The corpus, from the cache if its text and settings are unchanged. Logs what was read.

    Args:
        config: what to read.
        vocabulary: a trained model's, to use in place of learning one. One that is not final gains the corpus's words.
        held_out: a run's stored validation split, in the ids of `vocabulary`. It takes the place of
            the cut, and the records that equal one of its own stay out of training.
        mend: what the records go through if the text `is_mended`.
    """
    if held_out is not None and vocabulary is None:
        raise ValueError("A held-out split needs the vocabulary that its ids belong to.")
    if vocabulary and config.tokenizer not in (None, vocabulary.tokenizer):
        raise UserError(f"The model to start from has {vocabulary.tokenizer} tokens. Leave out --tokenizer.")
    if config.data_path and imdb_records.holds_records(Path(config.data_path).expanduser()):
        if config.anonymize or config.person_field:
            raise UserError(f"{config.data_path} holds ids and no text, so it takes no --anonymize or --person_field.")
        return imdb_records.load(config, vocabulary, held_out)
    if config.anonymize and mend is None:
        raise ValueError("Anonymizing needs a function that mends the records.")
    mend = mend if config.is_mended else None
    source = open_source(config).through(mend)
    settings = {name: value for name, value in vars(config).items() if not name.endswith("_path")}
    key = [
        _CACHE_VERSION,
        source.identity,
        settings | {"is_mended": bool(mend)},
        vocabulary.to_json() if vocabulary else None,
        splitting.record_keys(held_out.records()).tolist() if held_out else None,
    ]

    def write(folder: Path) -> None:
        try:
            _Preparation(source, config, vocabulary, held_out).write(folder)
        except _NoSharedWordError:
            again = open_source(config).through(mend)
            by_letters = _Preparation(again, dataclasses.replace(config, tokenizer="char"), None, None)
            by_letters.warnings.append(_only_letters(config))
            by_letters.write(folder)

    corpus, about = cache.cached("corpus", json.dumps(key), write, _read)
    log.info("Read %s: %s.", source.name, about["summary"])
    if replaced := corpus.description.get("anonymized"):
        log.info("Replaced by made-up ones: %s. Some details may have been missed.", replaced)
    if about["privacy"]:
        log.info("%s", about["privacy"])
    for warning in about["warnings"]:
        log.warning("%s: %s", source.name, warning)
    if held_out is None:
        return corpus
    return dataclasses.replace(corpus, splits=corpus.splits | {"valid": held_out})


def encode_records(records: Iterable[Record], vocabulary: Vocabulary, name: str = "The data") -> Split:
    """All of the records as one split, for evaluation. `name` is their file's, for a refusal."""
    with tempfile.TemporaryFile() as provisional, tempfile.TemporaryFile() as final:
        text = PretokenizedCorpus(pattern_of(vocabulary), provisional, vocabulary.tokenizer)
        if not len(text.read(records)):
            raise UserError(f"{name} holds no text to score.")
        split = text.encode(vocabulary, final)
        return _laid_out(dataclasses.replace(split, ids=np.array(split.ids)), vocabulary)


class _NoSharedWordError(Exception):
    """`min_count` would leave no word in the vocabulary, and the user has not chosen the tokenizer."""


class _Preparation:
    """The steps that make one entry of the cache."""

    def __init__(
        self, source: Source, config: DataConfig, vocabulary: Vocabulary | None, held_out: Split | None
    ) -> None:
        self.warnings: list[str] = []
        self._source = source
        self._config = config
        self._given = vocabulary
        self._held_out = held_out
        if vocabulary:
            self._tokenizer = vocabulary.tokenizer
            self._pattern = pattern_of(vocabulary)
            self._lowercase = vocabulary.lowercase
        else:
            self._tokenizer = config.tokenizer or source.tokenizer
            self._pattern = pattern_for(self._tokenizer, config.token_pattern)
            folds_by_default = KINDS[self._tokenizer].lowercase
            self._lowercase = folds_by_default if config.lowercase is None else config.lowercase
        self._min_count = config.min_count
        self._replaced: collections.Counter[str] = collections.Counter()

    def write(self, folder: Path) -> None:
        with (
            tempfile.TemporaryFile(dir=folder) as provisional,
            tempfile.TemporaryFile(dir=folder) as texts,
            (folder / "ids").open("w+b") as final,
        ):
            self._write(PretokenizedCorpus(self._pattern, provisional, self._tokenizer, texts), final, folder)

    def _write(self, text: PretokenizedCorpus, ids_file: BinaryIO, folder: Path) -> None:
        rows, text_digest = self._read_source(text)
        if self._source.keeps_rare_words or not self._tokens_may_be_private(text):
            self._min_count = 1
        records = len(rows["train"])
        layout = self._layout(records)
        forms = text.forms(self._tokenizer, self._lowercase)
        keys = splitting.record_keys(forms[record] for record in text.provisional().records())  # Equal for copies.
        duplicates = records - len(np.unique(keys[rows["train"]]))
        if layout == "records" and self._held_out is None and "valid" not in rows:
            rows = self._with_validation(rows, keys)
        self._warn_of_overlap(rows, keys)

        self._check_people(text.people()[rows["train"]], layout)
        counted = self._counted(text, rows, keys, layout)
        private, note = self._private(text, rows["train"], counted, layout)
        vocabulary = self._vocabulary(text, rows, forms, counted, private, layout)
        encoded = text.encode(vocabulary, ids_file, private)
        if layout == "records" and self._held_out is not None:
            rows["train"] = self._without_stored(rows["train"], keys, _laid_out(encoded, vocabulary), self._held_out)
        splits = {name: _laid_out(encoded.select(chosen), vocabulary) for name, chosen in rows.items() if len(chosen)}
        if layout == "stream" and "valid" not in splits:
            splits |= self._cut_stream(splits["train"])

        description = {"kind": self._source.kind, "records": records, "tokens": splits["train"].num_tokens}
        if self._config.anonymize:
            kinds = (f"{kind} {count:,}" for kind, count in self._replaced.most_common())
            description["anonymized"] = ", ".join(kinds) or "nothing"
        about = {
            "summary": self._source.tally.summary(records, duplicates),
            "privacy": note,
            "warnings": self._source.tally.warnings + self.warnings,
            "description": description,
            "text_digest": text_digest,
            "min_count": self._min_count,
        }
        first_copies = splitting.first_copies(keys[rows["train"]]) if layout == "records" else np.arange(1)
        arrays = {"first_copies": first_copies}
        if self._config.person_field:
            arrays["people"] = text.people()[rows["train"]]
        if self._config.anonymize or vocabulary.labels:
            for name, chosen in rows.items():
                arrays[f"fingerprints_{name}"] = np.frombuffer(fingerprints.packed(text.texts(chosen)), np.uint8)
        _store(folder, vocabulary, splits, arrays, about)

    def _read_source(self, text: PretokenizedCorpus) -> tuple[dict[str, np.ndarray], str]:
        """The rows of each split, and the digest of the training text."""
        source = self._source
        rows = {"train": text.read(self._records("train"), sampled=True)}
        if not len(rows["train"]):
            refusal = f"{source.name} holds no text. Check the file, and --text_field for a table."
            raise UserError(with_warnings(refusal, source.tally.warnings))
        tokens = text.provisional().num_tokens
        if tokens < MIN_TOKENS:
            refusal = f"{source.name} has only {tokens} tokens, and training needs at least {MIN_TOKENS}."
            raise UserError(with_warnings(refusal, source.tally.warnings))
        digest = text.digest()
        for name, path in (("valid", self._config.valid_path), ("test", self._config.test_path)):
            if name in source.splits:
                rows[name] = text.read(self._records(name))
                if not len(rows[name]) and (path or name == "valid"):
                    raise UserError(f"{path or source.name} holds no text for the {name} split.")
        return rows, digest

    def _records(self, split: str) -> Iterator[Record]:
        for record in self._source.splits[split]():
            self._replaced.update(record.replaced)
            yield record

    def _check_people(self, people: np.ndarray, layout: str) -> None:
        if not self._config.person_field:
            return
        if layout == "stream":
            raise UserError(f"{self._source.name}: --person_field needs separate records. Add --layout=records.")
        if not people.any():
            raise UserError(f"{self._source.name} names nobody in --person_field={self._config.person_field}.")
        if unnamed := np.sum(people == 0):
            self.warnings.append(f"{unnamed:,} training records name no person. They all count as one person's.")

    def _tokens_may_be_private(self, text: PretokenizedCorpus) -> bool:
        """Letters and atoms are too short to be private, but a user's pattern may match whole words."""
        if self._tokenizer == "regex":
            return any(_WORD_LIKE.search(word) for word in text.words() if _is_ordinary(word))
        return KINDS[self._tokenizer].unit != "other"

    def _layout(self, records: int) -> str:
        if self._config.layout:
            return "stream" if self._config.layout == "stream" else "records"
        if self._given and self._given.is_final:
            return self._given.layout
        return self._source.layout or ("records" if records >= _FEW_RECORDS else "stream")

    def _with_validation(self, rows: dict[str, np.ndarray], keys: np.ndarray) -> dict[str, np.ndarray]:
        if len(rows["train"]) < 2:
            raise UserError(f"{self._source.name} is one record, so none can be held out. Use --layout=stream.")
        train, valid = splitting.split_records(keys[rows["train"]], self._config)
        return rows | {"train": rows["train"][train], "valid": rows["train"][valid]}

    def _warn_of_overlap(self, rows: dict[str, np.ndarray], keys: np.ndarray) -> None:
        """In a stream, each line counts as a record."""
        for split, name in (("valid", "validation"), ("test", "test")):
            if split in rows and (shared := np.isin(keys[rows[split]], keys[rows["train"]]).sum()):
                self.warnings.append(
                    f"{shared:,} of the {len(rows[split]):,} {name} records are in the training text too, "
                    f"which flatters the {name} figures."
                )

    def _without_stored(self, rows: np.ndarray, keys: np.ndarray, encoded: Split, held_out: Split) -> np.ndarray:
        is_stored = splitting.stored_rows(encoded.select(rows), held_out)
        remaining = rows[~np.isin(keys[rows], keys[rows[is_stored]])]
        if len(remaining):
            return remaining
        self.warnings.append("every record is in the run's validation text too, which flatters its figures.")
        return rows

    def _cut_stream(self, stream: Split) -> dict[str, Split]:
        if self._held_out is None:
            tail = splitting.stream_tail(stream.num_tokens, self._config)
        else:
            tail = self._held_out.num_tokens
        if tail >= stream.num_tokens:
            raise UserError(f"{self._source.name} is no longer than the run's validation text: it is another corpus.")
        train = stream.head(stream.num_tokens - tail)
        return {"train": train, "valid": dataclasses.replace(stream, starts=train.ends)}

    def _training_text(self, text: PretokenizedCorpus, rows: dict[str, np.ndarray], layout: str) -> Split:
        """In provisional ids, and without the end of a stream that is to be held out."""
        train = text.provisional().select(rows["train"])
        if "valid" not in rows and layout == "stream":
            return train.head(train.num_tokens - splitting.stream_tail(train.num_tokens, self._config))
        return train

    def _counted(
        self, text: PretokenizedCorpus, rows: dict[str, np.ndarray], keys: np.ndarray, layout: str
    ) -> np.ndarray:
        """Which records of the `_training_text` count towards `min_count`."""
        count = len(self._training_text(text, rows, layout))
        # A file may be a stream only for having few records, and its repeated lines are still copies.
        return (
            np.arange(count) if self._config.layout == "stream" else splitting.first_copies(keys[rows["train"][:count]])
        )

    def _private(
        self, text: PretokenizedCorpus, rows: np.ndarray, counted: np.ndarray, layout: str
    ) -> tuple[np.ndarray, str]:
        """The places of the provisional ids that must not be learnt, and a sentence that tells the user."""
        min_count = self._config.min_count
        if min_count == 1 or self._source.keeps_rare_words:
            return np.zeros(0, np.int64), ""
        spells = KINDS[self._tokenizer].unit != "words" or bool(self._given and self._given.has_spelling)
        in_prose = privacy.is_prose(each[:_JUDGED_CHARACTERS] for each in text.sample)
        counts_people = bool(self._config.person_field)
        terms = privacy.PrivateTerms(
            map("\n".join, _by_person(text, rows[counted])) if counts_people else text.texts(rows[counted]),
            min_count,
            is_stream=layout == "stream",
            in_prose=in_prose,
            spells=spells,
            known=_published_words(self._given),
        )
        places = text.places_of(rows, terms.spans)
        if counts_people:
            phrases = privacy.PrivatePhrases(_by_person(text, rows), min_count)
            places = np.union1d(places, text.places_of(rows, phrases.spans))
        share = len(places) / (text.provisional().select(rows).num_tokens - len(rows))
        if share > _MOSTLY_PRIVATE and (counts_people or self._config.anonymize):
            raise UserError(
                f"{share:.0%} of {self._source.name} is words or phrases that too few people use, which leaves too "
                "little to learn. Add the text of more people."
            )
        if share > _MOSTLY_PRIVATE:
            return places[:0], "The records have hardly a word in common, so the model learns even the rarest words."
        if not in_prose:
            return places, "This is not prose, so the model may learn rare identifiers, though not addresses."
        what = "words or identifiers that few records hold" if spells else "identifiers that few records hold"
        if counts_people:
            what = "words or phrases that too few people use"
        note = (
            f"{max(share, 0.001):.1%} of the tokens belong to {what}. The model is not taught to write those, in "
            "case they are private; --min_count=1 lets it."
        )
        return places, note if share else ""

    def _vocabulary(
        self,
        text: PretokenizedCorpus,
        rows: dict[str, np.ndarray],
        forms: np.ndarray,
        counted: np.ndarray,
        private: np.ndarray,
        layout: str,
    ) -> Vocabulary:
        """A trained model's as it is; or one that is learnt, or grown, from the training text alone."""
        config = self._config
        if self._given and self._given.is_final:
            return dataclasses.replace(self._given, layout=layout)
        if layout == "stream" and config.label_field:
            raise UserError(f"{self._source.name}: --label_field needs separate records. Add --layout=records.")
        train = self._training_text(text, rows, layout)
        words = text.words()
        written = dict(zip(words, train.counts(len(words)).tolist(), strict=True))
        holders = text.people()[rows["train"][counted]] if config.person_field else counted
        rare = self._rare(words, forms, dataclasses.replace(train, private=private).select(counted), holders, layout)
        labels = text.class_names()
        if self._given:
            vocabulary = learning.extended(
                self._given, written, text.sample, size=config.vocabulary_limit, layout=layout, labels=labels, rare=rare
            )
        else:
            if rare and KINDS[self._tokenizer].unit != "pieces":
                written, rare = self._with_enough_to_learn(written, rare)
            vocabulary = learning.learn_vocabulary(
                written,
                text.sample,
                tokenizer=self._tokenizer,
                token_pattern=config.token_pattern,
                lowercase=self._lowercase,
                size=config.vocabulary_limit,
                layout=layout,
                labels=labels,
                rare=rare,
            )
        whole_records = layout == "records" and bool(np.median(train.lengths) <= WHOLE_RECORD_TOKENS)
        return dataclasses.replace(vocabulary, whole_records=whole_records)

    def _rare(self, words: list[str], forms: np.ndarray, train: Split, holders: np.ndarray, layout: str) -> set[str]:
        """The spellings of the words that too few of the records' `holders` have, or that a stream has too seldom."""
        least = learning.least_records(words, self._min_count)  # A token that is a whole phrase needs more.
        if least.max() == 1:
            return set()
        uses = np.zeros(len(forms), np.int64)
        last_holder = np.full(len(forms), -1)
        train = train.select(np.argsort(holders, kind="stable"))
        for holder, start, record in zip(np.sort(holders), train.starts, train.records(), strict=True):
            its_forms = forms[record[~train.is_private(np.arange(start, start + len(record)))]]
            is_new = last_holder[its_forms] != holder
            np.add.at(uses, its_forms if layout == "stream" else np.unique(its_forms[is_new]), 1)
            last_holder[its_forms] = holder
        rare = set(filter(_is_ordinary, itertools.compress(words, uses[forms] < least)))
        return {word for word in rare if len(word) > 1} if self._tokenizer == "regex" else rare

    def _with_enough_to_learn(self, written: dict[str, int], rare: set[str]) -> tuple[dict[str, int], set[str]]:
        """Warns if the rare words are much of the text. If they are all of it, letters take their place."""
        ordinary = {word: count for word, count in written.items() if _is_ordinary(word)}
        if not any(character.isalnum() for word in ordinary.keys() - rare for character in word):
            if self._config.tokenizer is None:
                raise _NoSharedWordError
            self.warnings.append(_only_letters(self._config))
            letters = {character for word in rare for character in word if character.isalnum()}
            return dict.fromkeys(sorted(letters), 1) | written, rare - letters
        share = sum(ordinary[word] for word in rare) / sum(ordinary.values())
        if share > _MANY_RARE and self._min_count > 1:
            self.warnings.append(
                f"{share:.0%} of the text is words that fewer than {self._min_count} different records hold. They stay "
                "out of the vocabulary, in case they are private; --min_count=1 lets them in."
            )
        return written, rare


def _by_person(text: PretokenizedCorpus, rows: np.ndarray) -> list[list[str]]:
    """The texts of these rows, for each person."""
    texts = collections.defaultdict(list)
    for person, its_text in zip(text.people()[rows].tolist(), text.texts(rows), strict=True):
        texts[person].append(its_text)
    return list(texts.values())


def _only_letters(config: DataConfig) -> str:
    warning = "no word is in enough different records to enter the vocabulary, so the model learns letters alone."
    return warning if config.min_count == 1 else f"{warning} For words, add --min_count=1, which lets rare ones in."


def _published_words(vocabulary: Vocabulary | None) -> set[str]:
    """The tokens that are one piece of a published model."""
    return set(itertools.compress(vocabulary.tokens, vocabulary.known_without_corpus())) if vocabulary else set()


def _is_ordinary(spelling: str) -> bool:
    """Neither the end of a record nor a marker."""
    return bool(spelling) and spelling.lower() not in RESERVED


def _laid_out(split: Split, vocabulary: Vocabulary) -> Split:
    if vocabulary.layout == "stream":
        split = Split(split.ids, split.starts[:1], split.ends[-1:], split.bos_ids[:1], split.private)
    if vocabulary.first_word_given and not vocabulary.labels:
        split = Split(split.ids, split.starts + 1, split.ends, split.ids[split.starts], split.private)
    return split


def _store(
    folder: Path,
    vocabulary: Vocabulary,
    splits: dict[str, Split],
    arrays: dict[str, np.ndarray],
    about: dict[str, object],
) -> None:
    ranges = {name: np.stack([split.starts, split.ends, split.bos_ids]) for name, split in splits.items()}
    private = splits["train"].private
    np.savez(folder / "splits.npz", allow_pickle=False, private=private, **arrays, **ranges)
    (folder / "vocabulary.json").write_text(vocabulary.to_json(), "utf-8")
    (folder / "about.json").write_text(json.dumps(about), "utf-8")


def _read(folder: Path) -> tuple[Corpus, dict[str, Any]]:
    """The corpus in an entry of the cache, and what its preparation has to say about it."""
    vocabulary = Vocabulary.from_json((folder / "vocabulary.json").read_text("utf-8"))
    about = json.loads((folder / "about.json").read_text("utf-8"))
    with np.load(folder / "splits.npz") as archive:
        ranges = dict(archive)
    first_copies = ranges.pop("first_copies")
    people = ranges.pop("people", None)
    keys = [key for key in ranges if key.startswith("fingerprints_")]
    its_fingerprints = {key.removeprefix("fingerprints_"): bytes(ranges.pop(key)) for key in keys}
    private = ranges.pop("private")
    size = max(int(ends.max()) for _, ends, _ in ranges.values())
    ids = np.memmap(folder / "ids", id_type(vocabulary), "r", shape=(size,)).view(np.ndarray)
    splits = {name: Split(ids, *arrays) for name, arrays in ranges.items()}
    splits["train"] = dataclasses.replace(splits["train"], private=private)
    facts = (about["description"], about["text_digest"], about["min_count"])
    return Corpus(vocabulary, splits, *facts, first_copies, people, its_fingerprints), about
