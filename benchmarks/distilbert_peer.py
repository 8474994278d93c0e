"""A Hugging Face masked language model on the sentences that a benchmark sends. Needs torch and transformers.

It fills all blanks in one pass or, with --surest_first, takes a pass for each and fills the surest with a word.
"""

import argparse
import json
import statistics
import sys
import time

import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
parser.add_argument("--surest_first", action="store_true")
parser.add_argument("--bfloat16", action="store_true")
options = parser.parse_args()
tokenizer = AutoTokenizer.from_pretrained(options.model)
model = AutoModelForMaskedLM.from_pretrained(options.model).eval()
texts = [text.replace("<m>", tokenizer.mask_token) for text in json.load(sys.stdin)]
spellings = [text.strip() for text in tokenizer.batch_decode([[piece] for piece in range(model.config.vocab_size)])]
is_word = torch.tensor([spelling.isalpha() for spelling in spellings])


def logits_at(inputs: dict[str, torch.Tensor], where: torch.Tensor) -> torch.Tensor:
    """[N, V]. Only these places reach the output layer."""
    hook = model.get_output_embeddings().register_forward_pre_hook(lambda _, hidden: hidden[0][where])
    with hook, torch.autocast("cpu", torch.bfloat16, enabled=options.bfloat16):
        return model(**inputs).logits.float()


@torch.inference_mode()
def fill(batch: list[str]) -> list[list[str]]:
    inputs = tokenizer(batch, return_tensors="pt", padding=True)
    ids = inputs["input_ids"]
    blanks = ids == tokenizer.mask_token_id
    if not options.surest_first:
        ids[blanks] = logits_at(inputs, blanks).argmax(-1)
    while (is_open := ids == tokenizer.mask_token_id).any():
        sureness, words = logits_at(inputs, is_open).masked_fill(~is_word, -torch.inf).softmax(-1).max(-1)
        rows, columns = is_open.nonzero(as_tuple=True)
        for row in rows.unique():
            surest = (sureness * (rows == row)).argmax()
            ids[row, columns[surest]] = words[surest]
    return [[spellings[piece] for piece in row[where]] for row, where in zip(ids, blanks, strict=True)]


single = []
for text in texts[:20]:
    began = time.perf_counter()
    fill([text])
    single.append(time.perf_counter() - began)
began = time.perf_counter()
cpu_began = time.process_time()
fills = [words for start in range(0, len(texts), 64) for words in fill(texts[start : start + 64])]
rate = len(texts) / (time.perf_counter() - began)
figures = {"single_ms": 1000 * statistics.median(single[10:]), "per_second": rate}
print(json.dumps(figures | {"per_cpu_second": len(texts) / (time.process_time() - cpu_began), "fills": fills}))
