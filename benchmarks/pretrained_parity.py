"""Checks that, before training, one blank's logits equal those that `transformers` gives.

.venv/bin/python benchmarks/pretrained_parity.py --torch_python=PYTHON_WITH_TRANSFORMERS [NAME ...]
"""

import argparse
import json
import subprocess

import numpy as np

from maskgan_tf.cli import console

console.set_up()
console.load_tensorflow()

from maskgan_tf import Infiller  # noqa: E402

MODELS = (
    "distilbert/distilbert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "distilbert/distilroberta-base",
)
GAPS = [
    ("The capital of France is ", "."),
    ('"Unbefriended," she said, and ', " the café's door (twice)."),
    ("", " is the capital of unbefriended France."),
]
PEER = """
import json, sys, torch
from transformers import AutoModelForMaskedLM, AutoTokenizer
name, gaps = json.load(sys.stdin)
tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForMaskedLM.from_pretrained(name).eval()
rows = [tokenizer(before + tokenizer.mask_token + after, return_tensors="pt")["input_ids"] for before, after in gaps]
with torch.inference_mode():
    print(json.dumps([model(ids).logits[ids == tokenizer.mask_token_id][0].tolist() for ids in rows]))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--torch_python", required=True)
    options = parser.parse_args()
    for name in options.names:
        command = [options.torch_python, "-c", PEER]
        peer = subprocess.run(command, input=json.dumps([name, GAPS]), stdout=subprocess.PIPE, text=True, check=True)
        infiller = Infiller.load(f"hf://{name}")
        vocabulary = infiller.model.vocabulary
        pieces = vocabulary.published.word_pieces
        whole = {word: pieces[word][0] for word in np.flatnonzero(infiller.tokenizer.is_fill) if len(pieces[word]) == 1}
        theirs = np.array(json.loads(peer.stdout))[:, list(whole.values())]
        differences = infiller.gap_log_probs(GAPS)[:, list(whole)] - theirs
        # Ours are normalised, over words and not pieces, which shifts each row by a constant.
        largest = np.abs(differences - np.median(differences, axis=1, keepdims=True)).max()
        best = {vocabulary.tokens[list(whole)[n]]: round(theirs[-1, n], 4) for n in np.argsort(-theirs[-1])[:4]}
        print(json.dumps({"model": name, "words": len(whole), "largest_difference": largest, "last_gap": best}))


if __name__ == "__main__":
    main()
