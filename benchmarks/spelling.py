"""How much of a text's spacing and capitals survives being turned into ids and written out again.

  .venv/bin/python benchmarks/spelling.py --data_path=FILE [--data_set=imdb] [--tokenizer=wordpiece]

A vocabulary is learnt with the default settings from nine records in ten, and the tenth is respelt. A join is the
place between two neighbouring words or marks; it is right if it has white space exactly when the original had.
Unknown words count for joins, written as <unk>, but not for capitals.
"""

import argparse
import collections
import tempfile
from pathlib import Path

import numpy as np

from maskgan_tf.cli import console

console.set_up()
console.load_tensorflow()

import tensorflow as tf  # noqa: E402

from maskgan_tf.data.preparation import load_corpus  # noqa: E402
from maskgan_tf.data.settings import DataConfig  # noqa: E402
from maskgan_tf.data.sources import open_source  # noqa: E402
from maskgan_tf.text.tokenizer import Tokenizer, tokenizer_for  # noqa: E402


def learnt_tokenizer(texts: list[str], kind: str) -> Tokenizer:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.txt")
        path.write_text("\n".join(texts), "utf-8")
        return tokenizer_for(load_corpus(DataConfig(data_path=str(path), tokenizer=kind, format="text")).vocabulary)


def report(tokenizer: Tokenizer, texts: list[str], mistakes: int) -> None:
    encoded = tokenizer.encode(tf.constant(texts))
    ids = tf.RaggedTensor.from_value_rowids(encoded.ids, encoded.row).to_tensor(-1)
    respelt = [token.decode() for token in tokenizer.spell(ids)[ids >= 0].numpy()]
    row, _, known, words, starts_word, starts, ends = (part.numpy() for part in encoded)

    is_join = starts_word & (np.diff(row, prepend=-1) == 0)
    had_space = starts > np.roll(ends, 1)
    wrong_join = is_join & (had_space != [token.startswith(" ") for token in respelt])
    print(f"Joins: {1 - wrong_join.sum() / is_join.sum():.2%} of {is_join.sum():,}")

    first_letters = [word.decode()[0] for word in words]
    has_case = starts_word & known & [letter.isalpha() for letter in first_letters]
    wrong_case = has_case & (np.char.isupper(first_letters) != [token.lstrip()[:1].isupper() for token in respelt])
    print(f"First letters: {1 - wrong_case.sum() / has_case.sum():.2%} of {has_case.sum():,}")

    written = collections.Counter("".join(respelt[at - 1 : at + 1]).strip() for at in np.flatnonzero(wrong_join))
    for text, count in written.most_common(mistakes):
        print(f"{count:6} {text}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data_path", required=True)
    parser.add_argument("--data_set", default="text")
    parser.add_argument("--tokenizer", default="word")
    parser.add_argument("--mistakes", type=int, default=0, help="List this many of the commonest wrong joins.")
    flags = parser.parse_args()

    records = open_source(DataConfig(data_set=flags.data_set, data_path=flags.data_path)).splits["train"]()
    texts = [" ".join(record.text.split()) for record in records if record.text.strip()]
    tokenizer = learnt_tokenizer([text for index, text in enumerate(texts) if index % 10], flags.tokenizer)
    report(tokenizer, texts[::10], flags.mistakes)


if __name__ == "__main__":
    main()
