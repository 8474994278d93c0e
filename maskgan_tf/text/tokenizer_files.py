"""Reading the tokenizer files of a Hugging Face folder. What could not be followed exactly is refused."""

import base64
import json
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from maskgan_tf.errors import UserError
from maskgan_tf.text.vocabulary import CONTINUATION, Published

log = logging.getLogger(__name__)

Json = Mapping[str, Any]

_END_OF_TEXT = "<|endoftext|>"
_LINE_BREAK = "Ċ"  # As a piece of byte-level BPE.
_TURN_MARKERS = ("<|im_start|>", "<|im_end|>")  # A chat model declares these, but they do not part its documents.
# For each role of `Published`: its key in tokenizer_config.json, and its usual spellings.
_MASKED_ROLES = {
    "start": ("cls_token", "[CLS]", "<s>"),
    "end": ("sep_token", "[SEP]", "</s>"),
    "unknown": ("unk_token", "[UNK]", "<unk>"),
    "mask": ("mask_token", "[MASK]", "<mask>"),
    "padding": ("pad_token", "[PAD]", "<pad>"),
}
_PLAIN_CLASSES = re.compile("(Bert|DistilBert|Electra|Roberta|XLMRoberta|Camembert|GPT2)Tokenizer(Fast)?")
_CLASSES_OF_TOKENIZER_JSON = ("PreTrainedTokenizerFast", "TokenizersBackend")  # They do just what that file says.
_PLACEHOLDER = re.compile(r"\[unused\d+\]|\|\|\|[A-Z_]+\|\|\|")  # Added tokens that ordinary text never holds.


class TokenizerFiles(NamedTuple):
    kind: str  # "bert" for WordPiece, "roberta" for byte-level BPE, or "sentencepiece"
    lowercase: bool
    published: Published  # Its only words are the end marker and the unknown word.
    adds_prefix_space: bool


@dataclass(frozen=True)
class _Described:
    """What the files say, in either layout. `added` tokens may not be in `ids`. `options` go to `Published`."""

    kind: str
    ids: Mapping[str, int]
    merges: Sequence[str] = ()
    added: Mapping[str, int] = field(default_factory=dict)
    lowercase: bool = False
    strips_accents: bool | None = None  # None: as `lowercase`
    adds_prefix_space: bool = False
    options: Json = field(default_factory=dict)


class _UnsupportedError(Exception):
    """Says what the tokenizer has that we cannot follow."""


def fetch(download: Callable[[str], Path | None]) -> None:
    """Asks for the files that `read` needs. `download` gives None for one that the model lacks."""
    download("tokenizer_config.json")
    download("special_tokens_map.json")
    if not download("tokenizer.json"):
        for name in ("vocab.txt", "vocab.json", "merges.txt", "added_tokens.json"):
            download(name)


def read(folder: Path, causal_config: Json | None = None) -> TokenizerFiles:
    """`causal_config` is the config.json of a left-to-right model, which has other special tokens."""
    try:
        config = _read_config(folder)
        _check_class(folder, config)
        contents = _read_contents(folder, config)
        if causal_config is None:
            published = _published(contents, _masked_roles(contents, config))
        else:
            contents = _within_embedding(contents, int(causal_config["vocab_size"]))
            published = _published(contents, _causal_roles(contents, config, causal_config))
    except _UnsupportedError as error:
        raise UserError(
            f"The tokenizer in {folder} {error}. Supported are BERT's WordPiece, GPT-2's byte-level BPE, and "
            "XLM-RoBERTa's SentencePiece in a tokenizer.json."
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"The tokenizer files in {folder} are damaged ({error}). Get them again.") from None
    return TokenizerFiles(contents.kind, contents.lowercase, published, contents.adds_prefix_space)


def _read_json(path: Path) -> Json:
    """Empty if there is no such file."""
    return json.loads(path.read_text("utf-8-sig")) if path.exists() else {}


def _read_config(folder: Path) -> Json:
    """tokenizer_config.json with the special tokens, as text. As in `transformers`, their map overrules an old one."""
    config = _read_json(folder / "tokenizer_config.json")
    special = _read_json(folder / "special_tokens_map.json")
    merged = {**special, **config} if "added_tokens_decoder" in config else {**config, **special}
    tokens = {key: value for key, value in merged.items() if key.endswith("_token") and isinstance(value, dict)}
    return merged | {key: token["content"] for key, token in tokens.items()}


def _read_lines(path: Path) -> list[str]:
    """Not `splitlines`: a piece may be a character that it takes for a line break."""
    return path.read_text("utf-8-sig").rstrip("\n").split("\n")


def _check_class(folder: Path, config: Json) -> None:
    """Another class may cut text by code of its own, whatever the files say."""
    name = config.get("tokenizer_class") or _read_json(folder / "config.json").get("tokenizer_class")
    follows_its_file = name in _CLASSES_OF_TOKENIZER_JSON and (folder / "tokenizer.json").exists()
    if name and not (_PLAIN_CLASSES.fullmatch(name) or follows_its_file):
        raise _UnsupportedError(f"is a {name}")


def _read_contents(folder: Path, config: Json) -> _Described:
    """As in Hugging Face's library, the `config` from tokenizer_config.json has the last word."""
    if (folder / "tokenizer.json").exists():
        contents = _from_tokenizer_json(_read_json(folder / "tokenizer.json"))
    else:
        contents = _from_plain_files(folder, config)
    named = [token for key, token in config.items() if key.endswith("_token")]
    ids = {**{token: index for token, index in contents.added.items() if token in named}, **contents.ids}
    if count := sum(token not in ids and not _PLACEHOLDER.fullmatch(token) for token in contents.added):
        log.warning("The tokenizer's %d added tokens are not used: they are read as ordinary text.", count)
    contents = replace(contents, ids=ids, adds_prefix_space=config.get("add_prefix_space", contents.adds_prefix_space))
    if contents.kind == "sentencepiece" and not contents.adds_prefix_space:
        raise _UnsupportedError("puts no space before a text (add_prefix_space), which cannot be followed here")
    if contents.kind != "bert":
        return contents
    if not config.get("tokenize_chinese_chars", True) or not config.get("do_basic_tokenize", True):
        raise _UnsupportedError("does not cut text into words as BERT does")
    lowercase = config.get("do_lower_case", contents.lowercase)
    if lowercase and any(piece.istitle() and piece.isascii() and piece.isalpha() for piece in contents.ids):
        log.warning(
            "The model's vocabulary has capitals, but its tokenizer puts text in lower case, and so that is done here. "
            'If the model was trained with capitals, set "do_lower_case": false in its tokenizer_config.json.'
        )
    return replace(contents, lowercase=lowercase, strips_accents=config.get("strip_accents", contents.strips_accents))


def _from_plain_files(folder: Path, config: Json) -> _Described:
    if (folder / "vocab.txt").exists():
        pieces = _read_lines(folder / "vocab.txt")
        contents = _Described("bert", {piece: index for index, piece in enumerate(pieces)}, lowercase=True)
    elif (folder / "vocab.json").exists() and (folder / "merges.txt").exists():
        merges = [line for line in _read_lines(folder / "merges.txt") if line and not line.startswith("#version")]
        contents = _Described("roberta", _read_json(folder / "vocab.json"), merges)
    else:
        raise _UnsupportedError("is missing: there is no tokenizer.json, vocab.txt, or vocab.json with merges.txt")
    added = {token["content"]: int(index) for index, token in config.get("added_tokens_decoder", {}).items()}
    return replace(contents, added={**_read_json(folder / "added_tokens.json"), **added})


def _from_tokenizer_json(described: Json) -> _Described:
    model = described["model"]
    normalizers = _steps(described.get("normalizer"), "normalizers")
    splitters = _steps(described.get("pre_tokenizer"), "pretokenizers")
    steps = normalizers | splitters
    contents = _word_pieces(model, steps) or _byte_pairs(model, steps) or _unigram(model, steps)
    if contents is None:
        raise _UnsupportedError(f"is of another kind ({', '.join(filter(None, [model.get('type'), *steps]))})")

    added = {token["content"]: token for token in described.get("added_tokens") or []}
    used = {
        text: token["id"]
        for text, token in added.items()
        if token.get("special") or (contents.kind == "roberta" and not text.strip(" "))
    }
    return replace(contents, ids={**contents.ids, **used}, added={text: token["id"] for text, token in added.items()})


def _steps(described: Json | None, key: str) -> dict[str, Json]:
    """The steps of a normalizer or a pre-tokenizer, by their types."""
    return {step["type"]: step for step in described.get(key, [described])} if described else {}


def _word_pieces(model: Json, steps: Json) -> _Described | None:
    if list(steps) != ["BertNormalizer", "BertPreTokenizer"] or model.get("continuing_subword_prefix") != CONTINUATION:
        return None
    normalizer = steps["BertNormalizer"]
    if not normalizer.get("handle_chinese_chars", True):
        raise _UnsupportedError("does not cut text into words as BERT does")
    lowercase = normalizer.get("lowercase", True)
    return _Described("bert", model["vocab"], lowercase=lowercase, strips_accents=normalizer.get("strip_accents"))


def _byte_pairs(model: Json, steps: Json) -> _Described | None:
    if [name for name in steps if name != "NFC"] not in (["ByteLevel"], ["Digits", "ByteLevel"]):
        return None
    is_usual = steps["ByteLevel"].get("use_regex", True) and steps.get("Digits", {}).get("individual_digits", True)
    if not is_usual or "merges" not in model or model.get("ignore_merges"):
        return None
    return _Described(
        "roberta",
        model["vocab"],
        [merge if isinstance(merge, str) else " ".join(merge) for merge in model["merges"]],
        adds_prefix_space=steps["ByteLevel"].get("add_prefix_space", False),
        options={"composes": "NFC" in steps, "splits_digits": "Digits" in steps},
    )


def _unigram(model: Json, steps: Json) -> _Described | None:
    others = steps.keys() - {"Strip", "Replace", "WhitespaceSplit"}  # Those only drop spare spaces.
    if others != {"Precompiled", "Metaspace"} or "unk_id" not in model or model.get("byte_fallback"):
        return None
    if steps.get("Replace", {}).get("pattern") not in (None, {"Regex": " {2,}"}):
        return None
    splitter = steps["Metaspace"]
    return _Described(
        "sentencepiece",
        {piece: index for index, (piece, _) in enumerate(model["vocab"])},
        adds_prefix_space=splitter.get("add_prefix_space", True) and splitter.get("prepend_scheme") != "never",
        options={
            "composes": True,
            "scores": [round(float(score), 5) for _, score in model["vocab"]],
            "replacements": _replacements(base64.b64decode(steps["Precompiled"]["precompiled_charsmap"])),
        },
    )


def _replacements(compiled: bytes) -> dict[str, str]:
    """SentencePiece's rules for single characters. Its rules for longer runs compose letters with their accents.

    They come as the size of a trie, that trie in the double-array format of darts-clone, and the texts at its leaves.
    """
    size = int.from_bytes(compiled[:4], "little")
    units = np.frombuffer(compiled, "<u4", size // 4, 4).astype(np.int64)
    texts = compiled[4 + size :]
    labels = (units & 0x800000FF).tolist()
    offsets = (units >> 10 << ((units & 0x200) >> 6)).tolist()
    rules = {}
    for character in map(chr, [*range(1, 0xD800), *range(0xE000, 0x30000)]):
        node = 0
        for byte in character.encode():
            node ^= offsets[node] ^ byte
            if labels[node] != byte:
                break
        else:
            if units[node] & 0x100:  # It has a leaf.
                start = units[node ^ offsets[node]] & 0x7FFFFFFF
                rules[character] = texts[start : texts.index(0, start)].decode()
    return rules


def _masked_roles(contents: _Described, config: Json) -> dict[str, str]:
    if contents.kind == "roberta" and contents.adds_prefix_space:
        raise _UnsupportedError("puts a space before every text (add_prefix_space), which cannot be followed here")
    return {
        role: config.get(key) or next((spelling for spelling in usual if spelling in contents.ids), usual[0])
        for role, (key, *usual) in _MASKED_ROLES.items()
    }


def _markers(contents: _Described) -> dict[int, str]:
    """The pieces of byte-level BPE that no text is cut into, by id."""
    merged = {merge.replace(" ", "") for merge in contents.merges}
    return {index: piece for piece, index in contents.ids.items() if len(piece) > 1 and piece not in merged}


def _within_embedding(contents: _Described, size: int) -> _Described:
    """`transformers` adds the special tokens that a vocabulary lacks at its end, where the model has no row."""
    markers = _markers(contents)
    return replace(contents, ids={piece: at for piece, at in contents.ids.items() if at < size or at not in markers})


def _causal_roles(contents: _Described, config: Json, model_config: Json) -> dict[str, str]:
    """The tokenizer or the model declares them. Both name `_END_OF_TEXT` by default, so any other choice counts more.

    Such a model has no mask and needs no padding, so its end token stands in for them.
    """
    markers = _markers(contents)

    def chosen(key: str, *otherwise: str) -> str:
        declared_ids = np.ravel(model_config.get(f"{key}_id", [])).tolist()  # One, or a list.
        declared: list[Any] = [config.get(key), *map(markers.get, declared_ids)]
        own = [token for token in declared if token not in (_END_OF_TEXT, *_TURN_MARKERS)]
        return next((token for token in (*own, _END_OF_TEXT, *declared, *otherwise) if token in contents.ids), key)

    end = chosen("eos_token", "</s>", _LINE_BREAK)
    return dict.fromkeys(_MASKED_ROLES, end) | {"start": chosen("bos_token", "<s>", end)}


def _published(contents: _Described, spellings: Mapping[str, str]) -> Published:
    """`spellings` has the token of each role."""
    ids = contents.ids
    if not 0 <= min(ids.values()) <= max(ids.values()) < 2 * len(ids) + 1_000:
        raise ValueError("their ids do not run from 0")
    pieces = [""] * (max(ids.values()) + 1)
    for piece, index in ids.items():
        pieces[index] = piece
    for merge in contents.merges:
        left, right = merge.split(" ")
        if not {left, right, left + right} <= ids.keys():
            raise ValueError(f"the merge {merge!r} uses a piece that is not listed")
    if contents.kind == "roberta" and not contents.merges:
        raise ValueError("they list no merges")

    roles: dict[str, Any] = {}
    for role, spelling in spellings.items():
        if spelling not in ids:
            raise _UnsupportedError(f"has no {spelling} token")
        roles[role] = ids[spelling]
    return Published(
        pieces=pieces,
        word_pieces=[[roles["end"]], [roles["unknown"]]],
        merges=list(dict.fromkeys(contents.merges)),
        strips_accents=contents.lowercase if contents.strips_accents is None else contents.strips_accents,
        merges_variants=True,
        **roles,
        **contents.options,
    )
