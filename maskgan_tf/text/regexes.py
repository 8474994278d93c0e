"""What a token is, as RE2 patterns.

A vocabulary stores the pattern that it was made with, so a change here affects new models only.
"""

SPACE = r"\s\pZ\x0b\x00\x{85}\x{feff}"
# Scripts that put no space between words.
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# Hints for breaking lines and for the direction of writing. Between words they are no more than a space.
_INVISIBLE = r"\x{ad}\x{200b}-\x{200f}\x{202a}-\x{202e}\x{2060}\x{2066}-\x{2069}"
# Soft hyphen, Mongolian vowel separator, zero-width non-joiner and joiner, word joiner.
_JOINERS = r"\x{ad}\x{180e}\x{200c}\x{200d}\x{2060}"
# Variation selectors, the keycap, skin tones, and the tags of regional flags.
_EMOJI_MODIFIERS = r"\x{fe0e}\x{fe0f}\x{20e3}\x{1f3fb}-\x{1f3ff}\x{e0020}-\x{e007f}"
# What a composed letter falls apart into: accents, Japanese voicing marks, and Korean vowels and finals.
_ACCENTS = r"\x{300}-\x{36f}\x{3099}\x{309a}\x{1160}-\x{11ff}"

_FLAG = r"[\x{1f1e6}-\x{1f1ff}]{2}"
_REST_OF_EMOJI = rf"(?:[{_ACCENTS}{_EMOJI_MODIFIERS}]|\x{{200d}}[^{SPACE}\pL\pN\pP\pM])*"
_MARK = rf"{_FLAG}|[^{SPACE}{_INVISIBLE}]{_REST_OF_EMOJI}"

NUMBER = r"\pN+(?:[.,]\pN+)+"
# French, Italian and Catalan write a short word against the next one: l'amour, dell'arte. RE2 cannot look
# ahead, so a word boundary stands in for that, and leaves alone the quote that closes 'that is all'.
ELISION = r"(?i:(?:[cdjlmnst]|(?:jus|lors|puis|quoi)?qu|un|quest|(?:da|de|ne|su|que)ll)['’]|all['’](?:\b|$))"
NOT_ELISION = r"(?i:[cdjlmnst]['’](?:s|mon)\b)"  # English: C's, c'mon
# An apostrophe, Catalan's middle dot and Hebrew's gershayim stand inside a word.
_LETTERS = rf"[\pL\pN\pM][\pL\pN\pM{_JOINERS}]*(?:['’·״]\pL[\pL\pM{_JOINERS}]*)*"

WORD = rf"<unk>|{NUMBER}|{NOT_ELISION}[\pL\pM]*|{ELISION}|{_LETTERS}|{_MARK}"
BETWEEN_SPACES = f"[^{SPACE}]+"
CHARACTER = rf"{_FLAG}|[^\x00]{_REST_OF_EMOJI}"
# {} is the user's pattern. What it misses is a token too, so nothing is lost.
CUSTOM = f"(?:{{}})|[^{SPACE}]"
