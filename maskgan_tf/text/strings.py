"""Small operations on string tensors and on rows of unequal length.

Only `split_corpus` uses tensorflow-text. The rest are core ops, so an export loads with TensorFlow alone.
"""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from maskgan_tf.text import regexes
from maskgan_tf.text.regexes import SPACE

_FENCE = b"\xff\xfe\xfd"  # Not valid UTF-8, so no text holds it.


def split_corpus(texts: Sequence[str], pattern: str) -> tf.RaggedTensor:
    """string [text, token]: the matches of `pattern`, which are those that `cut_around` finds in a graph."""
    import tensorflow_text

    def split(strings: tf.Tensor) -> tf.RaggedTensor:
        return tensorflow_text.regex_split(strings, f"{pattern}|(?s:.)", keep_delim_regex_pattern=pattern)

    # tensorflow-text would drop everything after a NUL.
    clean = [text.replace("\0", " ").encode("utf-8", "replace") for text in texts]
    if pattern not in (regexes.WORD, regexes.BETWEEN_SPACES):
        return split(tf.constant(clean, tf.string))
    # No match of these crosses a space, so each distinct run up to a space is matched once, which is far faster.
    runs = tf.strings.split(tf.constant([text.replace(b" ", b" \0") for text in clean], tf.string), "\0")
    distinct, index = tf.unique(runs.values)
    return runs.with_values(tf.gather(split(distinct), index)).merge_dims(1, 2)


def cut_around(texts: tf.Tensor, pattern: str | tf.Tensor) -> tf.RaggedTensor:
    """[B] to [B, 2n + 1]: the text before the first match, that match, the text after it, and so on."""
    fenced = tf.strings.regex_replace(texts, pattern, _FENCE + b"\\0" + _FENCE)
    # A fence at the end keeps an empty text from splitting into nothing. The part after it is dropped.
    places, parts, _ = tf.raw_ops.StringSplitV2(input=fenced + _FENCE, sep=_FENCE)
    row, column = tf.unstack(places, 2, axis=1)
    is_last = tf.roll(column, -1, 0) == 0
    lengths = tf.math.segment_max(column, row)
    return tf.RaggedTensor.from_row_lengths(select(parts, ~is_last), lengths, validate=False)


def matches_in(texts: tf.Tensor, pattern: str) -> tuple[tf.Tensor, tf.Tensor]:
    """Every match in texts [B], in order: its text's index, int32 [N], and the match, string [N]."""
    parts = cut_around(texts, pattern)
    row, column = places_in_row(parts)
    is_match = column % 2 == 1
    return select(row, is_match), select(parts.values, is_match)


def places_in_row(rows: tf.RaggedTensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The row and the column of each value, as int32."""
    return places_between(tf.cast(rows.row_splits, tf.int32))


def places_between(splits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The row and the column of each value, for rows that start and end at `splits`, int32 [rows + 1]."""
    index = tf.range(splits[-1])
    row = tf.searchsorted(splits, index, side="right") - 1
    return row, index - tf.gather(splits, row)


def splits_of(lengths: tf.Tensor) -> tf.Tensor:
    """int32 [rows + 1]: where rows of these lengths start and end."""
    return tf.concat([[0], tf.cumsum(lengths)], 0)


def differs_from_previous(indices: tf.Tensor) -> tf.Tensor:
    """bool [N]: where a run of equal indices starts."""
    return indices != tf.concat([[-1], indices], 0)[:-1]


def previous(values: tf.Tensor) -> tf.Tensor:
    """For each entry along the first axis, the one before it. The first entry gets the last."""
    return tf.roll(values, 1, 0)


def following(values: tf.Tensor) -> tf.Tensor:
    """For each entry along the first axis, the one after it. The last entry gets the first."""
    return tf.roll(values, -1, 0)


def any_in_group(flags: tf.Tensor, group: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """bool [count]: whether any of the flags [N] is set, in each of the groups that int32 [N] numbers."""
    return tf.math.unsorted_segment_sum(tf.cast(flags, tf.int32), group, count) > 0


def select(values: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
    """`values[wanted]` along the first axis, in two ops where `tf.boolean_mask` traces twenty."""
    return tf.gather_nd(values, tf.where(wanted))


def stable_order(keys: tf.Tensor) -> tf.Tensor:
    """The indices that sort int32 [N], with equal keys in their old order."""
    count = tf.size(keys, tf.int64)
    distinct = tf.cast(keys, tf.int64) * count + tf.range(count)
    return tf.math.top_k(-distinct, tf.size(keys)).indices


def matches(strings: tf.Tensor, pattern: str) -> tf.Tensor:
    """Whether each whole string matches. A dot matches a line break too."""
    return tf.strings.regex_full_match(strings, f"(?s){pattern}")


def prefix(strings: tf.Tensor, pattern: str) -> tuple[tf.Tensor, tf.Tensor]:
    """The longest start of each string that matches the pattern, and the rest."""
    rest = tf.strings.regex_replace(strings, f"^(?:{pattern})", "", replace_global=False)
    size = tf.strings.length(strings) - tf.strings.length(rest)
    return tf.strings.substr(strings, tf.zeros_like(size), size), rest


def suffix(strings: tf.Tensor, pattern: str) -> tf.Tensor:
    """The longest end of each string that matches the pattern."""
    rest = tf.strings.regex_replace(strings, f"(?:{pattern})$", "", replace_global=False)
    return tf.strings.substr(strings, tf.strings.length(rest), tf.strings.length(strings))


def split_off_space(spellings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The white space that each spelling starts with, and the rest."""
    pattern = rf"(?s)^([{SPACE}]*)(.*)"
    return tf.strings.regex_replace(spellings, pattern, r"\1"), tf.strings.regex_replace(spellings, pattern, r"\2")


def table_of(entries: Mapping[str, int] | Mapping[str, str], default: int | str) -> tf.lookup.StaticHashTable:
    """A lookup table from strings, which may be empty."""
    keys = tf.constant(list(entries) if entries else [_FENCE], tf.string)
    values = tf.constant(list(entries.values()) or [default])
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


def replaced(strings: tf.Tensor, table: tf.lookup.StaticHashTable) -> tf.Tensor:
    """Each string's entry in a table whose default is "", or else the string itself."""
    found = table.lookup(strings)
    return tf.where(found == "", strings, found)


def replace_matches(texts: tf.Tensor, pattern: str, table: tf.lookup.StaticHashTable) -> tf.Tensor:
    """Texts [B] with each match of `pattern` replaced by its entry in `table`, if it has one."""
    parts = cut_around(texts, pattern)
    row, _ = places_in_row(parts)
    return tf.strings.unsorted_segment_join(replaced(parts.values, table), row, tf.size(texts))
