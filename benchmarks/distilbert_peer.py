"""DistilBERT's fill-mask on the sentences that `infilling.py` sends. Needs torch and transformers."""

import json
import statistics
import sys
import time

import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

NAME = "distilbert/distilbert-base-uncased"
tokenizer, model = AutoTokenizer.from_pretrained(NAME), AutoModelForMaskedLM.from_pretrained(NAME).eval()
texts = [text.replace("<m>", tokenizer.mask_token) for text in json.load(sys.stdin)]


@torch.inference_mode()
def fill(batch: list[str]) -> list[list[str]]:
    inputs = tokenizer(batch, return_tensors="pt", padding=True)
    rows = zip(model(**inputs).logits, inputs["input_ids"] == tokenizer.mask_token_id, strict=True)
    return [tokenizer.convert_ids_to_tokens(logits[masked].argmax(-1)) for logits, masked in rows]


single = []
for text in texts[:60]:
    began = time.perf_counter()
    fill([text])
    single.append(time.perf_counter() - began)
began = time.perf_counter()
fills = [words for start in range(0, len(texts), 64) for words in fill(texts[start : start + 64])]
rate = len(texts) / (time.perf_counter() - began)
print(json.dumps({"single_ms": 1000 * statistics.median(single[10:]), "per_second": rate, "fills": fills}))
