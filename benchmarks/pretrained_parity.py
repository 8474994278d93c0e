"""Checks that, before training, one blank's best words and their log-probabilities are those of `transformers`.

.venv/bin/python benchmarks/pretrained_parity.py --torch_python=PYTHON_WITH_TRANSFORMERS [NAME_OR_FOLDER ...]

Words are compared as text, so a mistake in our mapping from words to the published pieces shows. The peer scores a word
by the one piece that its own tokenizer gives it after a space. At the start of a text, the piece without that space
counts too. The exit status is 1 if any model differs.
"""

import argparse
import json
import subprocess
import sys

import numpy as np

from maskgan_tf.cli import console

console.set_up()
console.load_tensorflow()

from maskgan_tf import Infiller  # noqa: E402
from maskgan_tf.inference.templates import Cloze  # noqa: E402
from maskgan_tf.text.lookups.words import is_unspaced  # noqa: E402

MODELS = (
    "distilbert/distilbert-base-uncased",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "distilbert/distilroberta-base",
    "answerdotai/ModernBERT-base",
    "FacebookAI/xlm-roberta-base",
)
_GULLS = "and gulls followed it over the water, "  # Enough of these put words beyond local attention.
GAPS = [
    ("The capital of France is ", "."),
    ("the patient has ", " history of diabetes."),
    ('"Unbefriended," she said, and ', " the café's door (twice)."),
    ("", " is the capital of unbefriended France."),
    ("", " you for your help."),
    ("Merci beaucoup pour votre ", ""),
    ("The ferry left at dawn, " + _GULLS * 3 + "until it reached the ", ", " + _GULLS * 4 + "as ever."),
]
BEST = 5
TOLERANCE = 0.01
# For each gap, the logit of every word of letters that the tokenizer reads as one piece after a space.
PEER = """
import json, sys, torch
from transformers import AutoModelForMaskedLM, AutoTokenizer
name, gaps = json.load(sys.stdin)
tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForMaskedLM.from_pretrained(name).eval()
pieces = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
texts = [text.strip() for text in tokenizer.batch_decode([[piece] for piece in range(len(pieces))])]
encoded = tokenizer([" " + text for text in texts], add_special_tokens=False)["input_ids"]
words = {text: piece for piece, text in enumerate(texts) if text.isalpha() and encoded[piece] == [piece]}
ids_of = tokenizer.get_vocab()
unspaced = {piece: ids_of.get(text[1:], -1) if text[0] in "Ġ▁" else -1 for piece, text in enumerate(pieces)}
found = []
for before, after in gaps:
    read = tokenizer(before + "a" + after, return_tensors="pt")
    at = read.char_to_token(len(before))
    read["input_ids"][0, at] = tokenizer.mask_token_id
    with torch.inference_mode():
        logits = torch.cat([model(read["input_ids"]).logits[0, at, : len(pieces)], torch.tensor([-torch.inf])])
    if not before:
        logits = torch.logaddexp(logits[:-1], logits[list(unspaced.values())])
    logits = logits.tolist()
    found.append({word: logits[piece] for word, piece in words.items()})
print(json.dumps(found))
"""


def log_probs_in(infiller: Infiller, before: str, after: str) -> np.ndarray:
    """[V], with a word between the two texts hidden."""
    (encoded,) = infiller.runtime.encode([f"{before}a{after}"])
    at = encoded.starts.index(len(before.encode()))
    after_word = at + encoded.starts.count(encoded.starts[at])
    cloze = Cloze([encoded.ids[:at], encoded.ids[after_word:]], [encoded.ids[at:after_word]], infiller.tokenizer.end)
    ((_, log_probs),) = infiller.runtime.distributions([cloze])
    return log_probs[0]


def compare(name: str, torch_python: str) -> dict:
    command = [torch_python, "-c", PEER]
    peer = subprocess.run(command, input=json.dumps([name, GAPS]), stdout=subprocess.PIPE, text=True, check=True)
    infiller = Infiller.load(f"hf://{name}")
    tokens = infiller.model.vocabulary.tokens
    gaps = []
    for logits, gap in zip(json.loads(peer.stdout), GAPS, strict=True):
        # In Chinese and the like, a word's usual piece has no space, so the peer has scored another.
        theirs = {word: logit for word, logit in logits.items() if not is_unspaced(word)}
        log_probs = log_probs_in(infiller, *gap)
        ours = {word: float(value) for word, value in zip(tokens, log_probs, strict=False) if word in theirs}
        # Ours are normalised over words and not pieces, which shifts them all by a constant.
        differences = np.array([ours[word] - theirs[word] for word in ours])
        gaps.append(
            {
                "ours": sorted(ours, key=ours.get, reverse=True)[:BEST],
                "theirs": sorted(theirs, key=theirs.get, reverse=True)[:BEST],
                "largest_difference": float(np.abs(differences - np.median(differences)).max()),
            }
        )
    agrees = all(gap["ours"] == gap["theirs"] and gap["largest_difference"] < TOLERANCE for gap in gaps)
    return {"model": name, "agrees": agrees, "gaps": gaps}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--torch_python", required=True)
    options = parser.parse_args()
    status = 0
    for name in options.names:
        result = compare(name, options.torch_python)
        print(json.dumps(result, ensure_ascii=False), flush=True)
        status |= not result["agrees"]
    sys.exit(status)


if __name__ == "__main__":
    main()
