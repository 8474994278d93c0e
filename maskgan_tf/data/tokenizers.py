"""What a token is, and tokenizing a corpus with tensorflow-text.

`inference/codec.py` gives the same tokens from core ops alone, so that an export loads anywhere.
"""

import collections
from collections.abc import Mapping, Sequence

import tensorflow as tf

from maskgan_tf.data.vocabulary import CONTINUATION, UNKNOWN, Vocabulary
from maskgan_tf.errors import UserError

SPACE = r"\s\pZ\x0b\x00\x{85}\x{feff}"
_WORD = rf"<unk>|\pN+(?:[.,]\pN+)+|[\pL\pN\pM]+(?:['’]\pL[\pL\pM]*)*|[^{SPACE}]"
TOKENIZERS = {
    "word": _WORD,
    "whitespace": f"[^{SPACE}]+",
    "char": r"[^\x00]",
    "regex": f"(?:{{}})|[^{SPACE}]",  # What the user's pattern misses is a token too, so nothing is lost.
    "wordpiece": _WORD,
}
MAX_WORD_BYTES = 100  # A longer word is unknown to wordpiece.


def token_pattern(tokenizer: str, custom: str | None) -> str:
    """The RE2 pattern that matches one token."""
    if custom is None:
        return TOKENIZERS[tokenizer]
    try:
        matches_nothing = bool(tf.strings.regex_full_match("", tf.constant(custom)))
    except tf.errors.InvalidArgumentError:
        raise UserError(f"--token_pattern={custom} is not an RE2 pattern (RE2 has no look-around).") from None
    if matches_nothing:
        raise UserError(f"--token_pattern={custom} matches the empty text. Use + in place of *.")
    return TOKENIZERS[tokenizer].replace("{}", custom)


def split(texts: Sequence[str], pattern: str) -> tuple[tf.RaggedTensor, ...]:
    """Tokens with their start and end offsets in bytes, each [text, token]."""
    import tensorflow_text

    clean = tf.constant([text.replace("\0", " ").encode("utf-8", "replace") for text in texts], tf.string)
    return tensorflow_text.regex_split_with_offsets(clean, f"{pattern}|[{SPACE}]", pattern)


def fold(tokens: tf.Tensor) -> tf.Tensor:
    """Lower case, with the typographic apostrophe as the plain one."""
    return tf.strings.regex_replace(tf.strings.lower(tokens, encoding="utf-8"), "’", "'")


def learn_wordpieces(counts: Mapping[str, int], size: int) -> list[str]:
    """At most `size` pieces that spell the counted words, the most useful first."""
    from tensorflow_text.tools.wordpiece_vocab import wordpiece_tokenizer_learner_lib as learner

    common = collections.Counter(counts).most_common(50_000)
    pieces = learner.learn(common, size, [], lower_thresh=2, num_iterations=2, max_unique_chars=size // 2)
    # The learner gives each letter as the start of a word; a rare one must be able to continue one too.
    letters = [CONTINUATION + piece for piece in pieces if len(piece) == 1 and piece.isalnum()]
    ordered = [piece for piece in pieces if len(piece) == 1] + letters + pieces
    return [piece for piece in dict.fromkeys(ordered) if piece != CONTINUATION][:size]


def lookup(words: Sequence[str], vocabulary: Vocabulary) -> tf.RaggedTensor:
    """The ids of each word, [word, piece]. A word that is unknown as written is tried in lower case."""
    ids, unknown = vocabulary.word_ids(), vocabulary.unknown
    written = tf.constant(words, tf.string)
    folded = fold(written)
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(list(ids), list(ids.values()), value_dtype=tf.int64), -1
    )
    first_choice = folded if vocabulary.lowercase else written
    if vocabulary.tokenizer == "wordpiece":
        import tensorflow_text

        pieces = tensorflow_text.WordpieceTokenizer(
            table, max_bytes_per_word=MAX_WORD_BYTES, token_out_type=tf.string, unknown_token=UNKNOWN
        ).tokenize(first_choice)
        return tf.ragged.map_flat_values(table.lookup, pieces)
    found = table.lookup(first_choice)
    found = tf.where(found < 0, table.lookup(folded), found)
    return tf.RaggedTensor.from_tensor(tf.where(found < 0, tf.constant(unknown, tf.int64), found)[:, None])
