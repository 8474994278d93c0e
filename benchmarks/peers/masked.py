"""A masked language model in `transformers`: as it comes, and fine-tuned in the usual way."""

import random
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import transformers

from benchmarks.timing import seconds

_BATCH = 32
_PEAK_RATE = 1e-4
_HIDDEN_SHARE = 0.2
_MOST_PIECES = 4
_BEAM = 4


class MaskedModel:
    """Its output layer runs only at the places that are asked for, which the stock model does not do."""

    def __init__(self, name: str, in_bfloat16: bool = False) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.model = transformers.AutoModelForMaskedLM.from_pretrained(name, dtype=torch.float32).eval()
        self.pieces = [each or "" for each in self.tokenizer.convert_ids_to_tokens(range(self.model.config.vocab_size))]
        self.letters = [self.tokenizer.convert_tokens_to_string([each]).strip() for each in self.pieces]
        self._is_word = torch.tensor([each.isalpha() for each in self.letters])
        self._in_bfloat16 = in_bfloat16

    def logits(self, ids: torch.Tensor, exists: torch.Tensor | None, where: torch.Tensor) -> torch.Tensor:
        """[N, pieces], at the N places `where` [B, T]."""
        hook = self.model.get_output_embeddings().register_forward_pre_hook(lambda _, hidden: hidden[0][where])
        with hook, torch.autocast("cpu", torch.bfloat16, enabled=self._in_bfloat16):
            return self.model(input_ids=ids, attention_mask=exists).logits.float()

    def fill_all(self, texts: list[str]) -> list[list[str]]:
        return [words for first in range(0, len(texts), 50) for words in self.fill(texts[first : first + 50])]

    @torch.inference_mode()
    def fill(self, texts: list[str]) -> list[list[str]]:
        """Takes a pass for each blank and fills the surest first, which beats filling them all at once."""
        mask = self.tokenizer.mask_token_id
        texts = [text.replace("<m>", self.tokenizer.mask_token) for text in texts]
        batch = self.tokenizer(texts, return_tensors="pt", padding=True)
        ids = batch["input_ids"]
        blanks = ids == mask
        while (is_open := ids == mask).any():
            logits = self.logits(ids, batch["attention_mask"], is_open).masked_fill(~self._is_word, -torch.inf)
            sureness, words = logits.softmax(-1).max(-1)
            rows, columns = is_open.nonzero(as_tuple=True)
            for row in rows.unique():
                surest = (sureness * (rows == row)).argmax()
                ids[row, columns[surest]] = words[surest]
        return [[self.letters[piece] for piece in row[where]] for row, where in zip(ids, blanks, strict=True)]

    def train(self, lines: list[str], limit: float) -> int:
        """All weights learn for `limit` seconds of steps alone. Returns how many pieces they learnt from."""
        optimizer = torch.optim.AdamW(self.model.train().parameters(), weight_decay=0.01, fused=True)
        batches = _batches(self.tokenizer(lines, truncation=True, max_length=64)["input_ids"])
        special = torch.tensor(self.tokenizer.all_special_ids)
        pieces = 0
        began = time.monotonic()
        while (progress := (time.monotonic() - began) / limit) < 1:
            optimizer.param_groups[0]["lr"] = _PEAK_RATE * min(0.02 + progress / 0.06, 1 - progress)
            batch = self.tokenizer.pad({"input_ids": next(batches)}, return_tensors="pt")
            ids = batch["input_ids"]
            is_text = ~torch.isin(ids, special)
            hidden = is_text & (torch.rand(ids.shape) < _HIDDEN_SHARE)
            logits = self.logits(ids.masked_fill(hidden, self.tokenizer.mask_token_id), batch["attention_mask"], hidden)
            torch.nn.functional.cross_entropy(logits, ids[hidden]).backward()
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            pieces += int(is_text.sum())
        self.model.eval()
        return pieces


def _batches(rows: list[list[int]]) -> Iterator[list[list[int]]]:
    """Of about one length each, so that little is padding."""
    while True:
        rows.sort(key=lambda row: len(row) + 3 * random.random())
        batches = [rows[first : first + _BATCH] for first in range(0, len(rows), _BATCH)]
        yield from random.sample(batches, len(batches))


def fine_tuned(name: str, lines: list[str], limit: float, texts: list[str]) -> dict:
    """The `fills` of the texts after training, in bfloat16 if the processor has it, and the `pieces` trained on."""
    info = Path("/proc/cpuinfo")
    model = MaskedModel(name, in_bfloat16=info.exists() and "avx512_bf16" in info.read_text())
    in_a_pass = sum(map(len, model.tokenizer(lines, add_special_tokens=False)["input_ids"]))
    return {"pieces": model.train(lines, limit), "pieces_in_a_pass": in_a_pass, "fills": model.fill_all(texts)}


def as_it_comes(name: str, texts: list[str]) -> list[list[str]]:
    return MaskedModel(name).fill_all(texts)


def pipeline(name: str, texts: list[str]) -> dict:
    """The `seconds` that the fill-mask pipeline takes in batches of 16, and its `fills`."""
    fill_mask = transformers.pipeline("fill-mask", name)
    texts = [text.replace("<m>", fill_mask.tokenizer.mask_token) for text in texts]
    answers = []
    taken = seconds(lambda: answers.append(fill_mask(texts, batch_size=16)), rounds=1)
    return {"seconds": taken, "fills": [[best["token_str"]] for best, *_ in answers[0]]}


@torch.inference_mode()
def restore(name: str, cases: list[list[str]]) -> dict:
    """The `words` that fit each (text before, pattern, text after), and their `seconds`. It needs SentencePiece."""
    model = MaskedModel(name)
    began = time.perf_counter()
    words = [_restored(model, *case) for case in cases]
    return {"words": words, "seconds": time.perf_counter() - began}


def _restored(model: MaskedModel, left: str, pattern: str, right: str) -> str:
    """For each count of pieces, a beam fills that many masks from left to right. The likeliest word wins."""
    tokenizer = model.tokenizer
    before = [tokenizer.cls_token_id, *tokenizer.encode(left.rstrip(), add_special_tokens=False)]
    after = [*tokenizer.encode(right, add_special_tokens=False), tokenizer.sep_token_id]
    fitting: dict[int, list[int]] = {}

    def next_pieces(done: int, is_last: bool) -> list[int]:
        rest = pattern[done:]
        if done not in fitting:
            fitting[done] = [
                number
                for number, (piece, letters) in enumerate(zip(model.pieces, model.letters, strict=True))
                if piece.startswith("▁") == (done == 0) and letters.isalpha() and len(letters) <= len(rest)
                if all(wanted in ("?", letter) for wanted, letter in zip(rest, letters, strict=False))
            ]
        return [number for number in fitting[done] if (len(model.letters[number]) == len(rest)) == is_last]

    found = [(-np.inf, [], "")]
    for count in range(1, _MOST_PIECES + 1):
        beam = [(0.0, [], "")]
        for step in range(count):
            if not beam:
                break
            ids = torch.tensor(
                [before + its + [tokenizer.mask_token_id] * (count - step) + after for _, its, _ in beam]
            )
            where = (torch.arange(ids.shape[1]) == len(before) + step).expand_as(ids)
            log_probs = model.logits(ids, None, where).log_softmax(-1).numpy()
            longer = (
                (score + row[piece], [*its, piece], word + model.letters[piece])
                for (score, its, word), row in zip(beam, log_probs, strict=True)
                for piece in next_pieces(len(word), is_last=step == count - 1)
            )
            beam = sorted(longer, reverse=True)[:_BEAM]
        found += beam[:1]
    return max(found)[2]


@torch.inference_mode()
def references(name: str, gaps: list[list[str]]) -> list[dict[str, float]]:
    """For each gap between two texts, the logit of every word of letters that is one piece after a space.

    At the start of a text, the piece without that space counts too.
    """
    model = MaskedModel(name)
    tokenizer = model.tokenizer
    encoded = tokenizer([f" {text}" for text in model.letters], add_special_tokens=False)["input_ids"]
    words = {text: piece for piece, text in enumerate(model.letters) if text.isalpha() and encoded[piece] == [piece]}
    ids_of = tokenizer.get_vocab()
    unspaced = [ids_of.get(piece[1:], -1) if piece.startswith(("Ġ", "▁")) else -1 for piece in model.pieces]
    found = []
    for before, after in gaps:
        read = tokenizer(f"{before}a{after}", return_tensors="pt")
        where = torch.arange(read["input_ids"].shape[1])[None] == read.char_to_token(len(before))
        (logits,) = model.logits(read["input_ids"].masked_fill(where, tokenizer.mask_token_id), None, where)
        if not before:
            logits = torch.logaddexp(logits, torch.cat([logits, torch.tensor([-torch.inf])])[unspaced])
        by_piece = logits.tolist()
        found.append({word: by_piece[piece] for word, piece in words.items()})
    return found
