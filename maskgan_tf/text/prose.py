"""What a word is, and where a sentence ends, for every job that reads plain text. Loads no TensorFlow."""

import regex

_ABBREVIATION = r"\b(?:Mrs?|Ms|Dr|St|Jr|vs|e\.g|i\.e|[A-HJ-Z])"
# (*SKIP) keeps a run of marks that ends no sentence from being tried again at each of its marks.
SENTENCE_END = regex.compile(
    rf"(?:(?<!{_ABBREVIATION})\.|[!?…؟।])[.!?]*+(?:[\"'”’»)\]]|[\xa0\u202f]»)*+(*SKIP)(?=\s|$)|[。！？][」』”）]*"
)

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
LETTER = rf"[[\pL\pM\pN]--[{_UNSPACED}]]"  # It needs the flag (?V1).
HYPHENS = "-\u00ad¬⸗"
LINE_END = r"(?:\r?\n|\r)"
BREAK = rf"(?:-|[{HYPHENS[1:]}])[ \t]*{LINE_END}[ \t]*"  # A hyphen at the end of a line.
WORD = regex.compile(rf"(?V1){LETTER}+(?:(?:['’]|{BREAK})(?=\pL){LETTER}+)*")
LINE_BREAK = regex.compile(BREAK)
_BREAK_IN_A_WORD = regex.compile(rf"(?<=\w){BREAK}(?=\w)")
WORD_OR_LETTER = regex.compile(rf"{WORD.pattern}|[{_UNSPACED}]")
_UNSPACED_LETTER = regex.compile(rf"[{_UNSPACED}、。，；：！？]")
# What a phrase is matched by: a number, an elision, a word, the possessive 's, or a symbol such as $ or +.
_TERM = regex.compile(
    rf"\d++(?:[.,]\d++)++|(?:[cdjlmnst]|qu)'(?=\w)|[{_UNSPACED}]|[^\W{_UNSPACED}]++(?:'(?!s\b)[^\W{_UNSPACED}]++)*+"
    r"|(?<=\w)'s\b|[\pS%#@&]"
)
_STARTS_APART = regex.compile(r"[\p{Ps}\p{Pi}\"'¿¡#@.*_-]*+[\pL\pN\p{Sc}\p{So}&+=]")
_ENDS_OPEN = regex.compile(r"(?r)(?:^|\s|[(\[{„¿¡]|(?<![^\s(\[{])[\"'“‘«]|\w-)\Z")
_REPEATED_SHARE = 0.6  # Of the shorter sentence's words.
_REPEATED_RUN = 4


def words(text: str) -> list[str]:
    """In lower case. In a script without spaces, each letter counts as a word."""
    return WORD_OR_LETTER.findall(unbroken(text).casefold().replace("’", "'"))


def unbroken(text: str) -> str:
    """With the words that are hyphenated across lines made whole."""
    return _BREAK_IN_A_WORD.sub("", text)


def has_phrase(text: str, phrase: str) -> bool:
    return count_phrase(text, phrase) > 0


def count_phrase(text: str, phrase: str) -> int:
    """How often the text has these whole words and symbols in a row, in any letter case, or else this mark."""
    wanted = _terms(phrase)
    return _terms(text).count(wanted) if wanted else text.count(phrase)


def _terms(text: str) -> str:
    return "".join(f" {term} " for term in _TERM.findall(text.casefold().replace("’", "'")))


def space_between(left: str, right: str) -> str:
    """The space, if any, that must be added to keep two texts apart."""
    needs_none = (
        _ENDS_OPEN.match(left) or not _STARTS_APART.match(right) or _UNSPACED_LETTER.search(left[-1] + right[0])
    )
    return "" if needs_none else " "


def sentences(text: str) -> list[str]:
    """The text, cut after each sentence. The last part may be unfinished."""
    ends = [match.end() for match in SENTENCE_END.finditer(text)]
    parts = [text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True)]
    return [part for part in parts if part.strip()]


def is_at_sentence_start(before: str) -> bool:
    """Whether what follows this text opens a sentence or a line."""
    text = before.rstrip(" \t")
    return text.endswith("\n") or ends_sentence(text)


def ends_sentence(text: str) -> bool:
    """Whether the text is blank, or ends where a sentence does."""
    return last_sentence_end(text := text.rstrip()) == len(text)


def last_sentence_end(text: str) -> int:
    """Where the last whole sentence ends, or 0."""
    return max((match.end() for match in SENTENCE_END.finditer(text)), default=0)


def repeats(one: str, other: str) -> bool:
    """Whether two sentences share most of their words, or a run of them."""
    ours = words(one)
    theirs = words(other)
    fewest = min(len(set(ours)), len(set(theirs)))
    shares_most = fewest > 0 and len(set(ours) & set(theirs)) >= _REPEATED_SHARE * fewest
    return shares_most or not _runs(ours, _REPEATED_RUN).isdisjoint(_runs(theirs, _REPEATED_RUN))


def _runs(row: list[str], length: int) -> set[tuple[str, ...]]:
    return {tuple(row[start : start + length]) for start in range(len(row) - length + 1)}
