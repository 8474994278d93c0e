"""A left-to-right model in `transformers`: the judge of texts, a reference, and the usual fine-tuning."""

import json
import math
import random
import time
from pathlib import Path

import tokenizers
import torch
import transformers

from benchmarks.timing import seconds

BATCH = 24
PEAK_RATE = 2e-4
END_OF_TEXT = "<|endoftext|>"
OWN_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}


def load(name: str) -> tuple:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    return model, transformers.AutoTokenizer.from_pretrained(name)


def row_losses(model: torch.nn.Module, rows: list[list[int]], starts: list[int] | None = None) -> torch.Tensor:
    """[rows]: the loss in nats of each row's tokens from its `starts` on; by default of all but the first."""
    ids = torch.zeros(len(rows), max(map(len, rows)), dtype=torch.long)
    counts = torch.zeros_like(ids, dtype=torch.bool)
    for number, (row, start) in enumerate(zip(rows, starts or [1] * len(rows), strict=True)):
        ids[number, : len(row)] = torch.tensor(row)
        counts[number, start : len(row)] = True
    logits = model.lm_head(model.base_model(ids[:, :-1]).last_hidden_state[counts[:, 1:]])
    losses = torch.nn.functional.cross_entropy(logits, ids[counts], reduction="none")
    return torch.zeros(len(rows)).index_add(0, counts.nonzero()[:, 0], losses)


@torch.inference_mode()
def bits_of(model: torch.nn.Module, rows: list[list[int]], starts: list[int] | None = None) -> list[float]:
    found = [0.0] * len(rows)
    order = sorted(range(len(rows)), key=lambda number: len(rows[number]))
    for first in range(0, len(rows), 16):
        part = order[first : first + 16]
        losses = row_losses(model, [rows[each] for each in part], starts and [starts[each] for each in part])
        for number, loss in zip(part, losses.tolist(), strict=True):
            found[number] = loss / math.log(2)
    return found


def judge(name: str, pairs: list[list[str]]) -> list[float]:
    """The bits of the second text of each pair, after the first."""
    model, tokenizer = load(name)
    starts = [len(tokenizer.encode(before)) for before, _ in pairs]
    return bits_of(model, [tokenizer.encode(before) + tokenizer.encode(text) for before, text in pairs], starts)


@torch.inference_mode()
def reference(name: str, texts: list[str]) -> list[dict]:
    """Each text's ids after the start token, and the log-probabilities of all tokens at its end."""
    model, tokenizer = load(name)
    start = tokenizer.convert_tokens_to_ids(END_OF_TEXT) if tokenizer.chat_template else tokenizer.bos_token_id
    if start >= model.config.vocab_size:
        start = model.config.bos_token_id
    rows = [[start, *tokenizer.encode(text, add_special_tokens=False)] for text in texts]
    return [{"ids": row[1:], "last": model(torch.tensor([row])).logits[0, -1].log_softmax(0).tolist()} for row in rows]


def references(names: list[str], texts: list[str]) -> list[list[dict]]:
    """A model that adds no space before a text is given one, as ours reads a first word so."""
    found = []
    for name in names:
        adds_space = getattr(transformers.AutoTokenizer.from_pretrained(name), "add_prefix_space", False)
        found.append(reference(name, [text if adds_space or not text[0].isalpha() else f" {text}" for text in texts]))
    return found


def layouts(parent: str, texts: list[str]) -> list[str]:
    """Writes a tiny random model in each layout, with pieces that are learnt from the texts. Returns their folders."""
    folders = []

    def write(
        name: str, special: list[str], config: dict | None = None, llama: bool = False, **options: object
    ) -> Path:
        learnt = tokenizers.ByteLevelBPETokenizer()
        learnt.train_from_iterator(texts, vocab_size=330, min_frequency=1, special_tokens=special, show_progress=False)
        folders.append(folder := Path(parent, name))
        folder.mkdir(parents=True, exist_ok=True)
        learnt.save_model(str(folder))
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.4}
        sizes |= {"vocab_size": learnt.get_vocab_size(), "bos_token_id": 0, "eos_token_id": min(1, len(special) - 1)}
        if llama:
            design = transformers.LlamaConfig(**sizes, intermediate_size=24, tie_word_embeddings=True)
        else:
            design = transformers.GPT2Config(**sizes)
        transformers.AutoModelForCausalLM.from_config(design).save_pretrained(folder)
        transformers.GPT2Tokenizer.from_pretrained(folder, **options).save_pretrained(folder)
        stored = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(stored | (config or {})))
        return folder

    own = list(OWN_TOKENS.values())
    write("usual", [END_OF_TEXT])
    write("leftover_end_of_text", [*own, END_OF_TEXT], **OWN_TOKENS)
    write("end_of_text_past_the_embedding", own)
    write("prefix_space", [END_OF_TEXT], add_prefix_space=True)
    folder = write("special_tokens_map", [END_OF_TEXT, *own], {"eos_token_id": 0})
    (folder / "special_tokens_map.json").write_text(json.dumps(OWN_TOKENS))
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (folder / name).unlink()
    for name in ("gelu", "gelu_python", "gelu_pytorch_tanh", "gelu_fast", "swish"):
        write(name, [END_OF_TEXT], {"activation_function": name})
    llamas = {
        "llama": {},
        "llama_gelu": {"hidden_act": "gelu_pytorch_tanh"},
        "llama_theta_inside": {"rope_parameters": {"rope_type": "default", "rope_theta": 7.0}, "rope_theta": 50.0},
        "llama_theta_beside": {"rope_parameters": {"rope_type": "default"}, "rope_theta": 7.0},
        "llama_unscaled": {"rope_parameters": None, "rope_scaling": {"rope_type": "default"}, "rope_theta": 7.0},
    }
    for name, config in llamas.items():
        write(name, own, config, llama=True, unk_token="</s>", **OWN_TOKENS)
    return list(map(str, folders))


def fine_tuned(name: str, lines: list[str], limit: float, count: int) -> list[str]:
    """All weights learn for `limit` seconds of steps alone. Returns samples from `generate` at temperature 0.8."""
    model, tokenizer = load(name)
    end = tokenizer.eos_token_id
    rows = [[end, *tokenizer.encode(line)[:62], end] for line in lines]
    optimizer = torch.optim.AdamW(model.train().parameters(), weight_decay=0.01, fused=True)
    began = time.monotonic()
    while (progress := (time.monotonic() - began) / limit) < 1:
        optimizer.param_groups[0]["lr"] = PEAK_RATE * min(0.02 + progress / 0.06, 1 - progress)
        batch = sorted(random.sample(rows, 4 * BATCH), key=len)[BATCH * random.randrange(4) :][:BATCH]
        (row_losses(model, batch).sum() / sum(len(row) - 1 for row in batch)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    drawn = _generate(model.eval(), end, count, max_new_tokens=40, temperature=0.8, top_k=0)
    return [" ".join(text.split()) for text in tokenizer.batch_decode(drawn, skip_special_tokens=True)]


def sampling_seconds(name: str, count: int, length: int) -> float:
    model, tokenizer = load(name)
    return seconds(lambda: _generate(model, tokenizer.eos_token_id, count, max_new_tokens=length), rounds=1)


def _generate(model: torch.nn.Module, end: int, count: int, **options: object) -> torch.Tensor:
    starts = torch.full([count, 1], end)
    return model.generate(starts, attention_mask=torch.ones_like(starts), do_sample=True, pad_token_id=end, **options)
