"""Tests shardc's ids against Python's `tokenizers`, for real models and other kinds of file."""

import json
import os
import random
import re
import subprocess
import sys
import unicodedata
from pathlib import Path

import huggingface_hub
import jsonschema
import pyarrow.parquet as pq
import pytest
from conftest import ROOT, skip_missing
from test_format import SCHEMA, closed
from tokenizers import Tokenizer

import shardc

MODELS = {
    "openai-community/gpt2": "<|endoftext|>",
    "google-bert/bert-base-uncased": "[SEP]",
    "google-t5/t5-small": "</s>",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "<|im_end|>",
}
# These differ from the above in their normalizers, added tokens or size.
MORE_MODELS = [
    "FacebookAI/xlm-roberta-base",
    "google/flan-t5-small",
    "google-bert/bert-base-multilingual-cased",
]
SENTENCES = [
    "The ferry left at 6:45, and nobody'd told the cook.",
    "Übermorgen fährt die Fähre nicht. L'été à Hà Nội, ça coûte 1 200 €.",
    "Паром ушёл утром. Το πλοίο έφυγε. العبّارة غادرت. המעבורת יצאה.",
    "渡轮早上开走了。フェリーは出ました。배가 떠났다. เรือออกแล้ว नौका चली गई",
    "👩‍👩‍👧‍👦 🇳🇴 👍🏽 ❤️ 1️⃣ \U00040000",
    " lead  two\ttab\r\nCRLF\rCR\n\n\n\u00a0\u2028\u3000\u200b\ufeff\x0b\x0c\x85\x1d\x04\0 trail ",
    "a <|endoftext|> b [SEP][CLS] </s> <pad> <|im_start|> <extra_id_0> new york NewWord",
    "x" * 3000 + " " * 300 + "9" * 100,
    "",
]


@pytest.fixture(scope="module")
def local_texts():
    """Sentences in many scripts, this project's code and prose, and a jumble of the sentences."""
    rng = random.Random(0)
    files = ["src/formats/blocks.rs", "scripts/bench.py", "Cargo.toml", "docs/guides/tokenize.md"]
    parts = [text[at : at + 3] for text in SENTENCES[:-2] for at in range(len(text))]
    jumble = ["".join(rng.choices(parts, k=rng.randrange(12))) for _ in range(400)]
    return SENTENCES + [(ROOT / file).read_text(encoding="utf-8") for file in files] + jumble


@pytest.fixture(scope="module")
def real_texts(shared):
    """English, French and Vietnamese from Universal Dependencies, and reviews from IMDb."""
    banks = (
        file.read_text(encoding="utf-8") for file in sorted(shared.glob("conllu/*_*/*.conllu"))
    )
    lines = [line for bank in banks for line in bank.split("\n") if line.startswith("# text = ")]
    reviews = sorted(shared.glob("labels/aclImdb/train/pos/*"))[:20]
    assert len(lines) > 1000 and reviews
    return [line[9:] for line in lines] + [file.read_text(encoding="utf-8") for file in reviews]


def fetch(model, name="tokenizer.json"):
    try:
        return Path(huggingface_hub.hf_hub_download(model, name))
    except OSError as error:
        skip_missing(f"{model} ({error})")


def save_as_version_2(file, to):
    """Has `tokenizers` 1.0 save the file again."""
    code = "import sys, tokenizers as t; t.Tokenizer.from_file(sys.argv[1]).save(sys.argv[2])"
    later = os.environ | {"PYTHONPATH": str(Path(sys.prefix, "later"))}
    subprocess.run([sys.executable, "-c", code, file, to], env=later, check=True)
    assert json.loads(to.read_text(encoding="utf-8"))["version"] == "2.0"
    return to


def check(command, folder, file, texts, *, version="1.0", parse_specials=False):
    """Compiles the texts into `out`, compares their ids, and returns the library's tokenizer."""
    (folder / "in.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    given = file if version == "1.0" else save_as_version_2(file, folder / "saved.json")
    flags = ["--blank=keep", "--tokenizer", given, *["--parse-specials"] * parse_specials]
    command("compile", "text", "in.jsonl", *flags, "-o", "out", cwd=folder)
    library = Tokenizer.from_file(str(file))
    library.no_padding()
    library.no_truncation()
    library.encode_special_tokens = not parse_specials
    added = library.get_added_tokens_decoder().items()
    hidden = {
        id for id, token in added if token.special and not re.search("unk|UNK", token.content)
    }
    hidden = set() if parse_specials else hidden
    expected = library.encode_batch_fast(texts, add_special_tokens=False)
    found = pq.read_table(folder / "out/train")["ids"].to_pylist()
    for text, ids, encoding in zip(texts, found, expected, strict=True):
        assert hidden.isdisjoint(ids), ascii(text)
        assert ids == encoding.ids or hidden.intersection(encoding.ids), ascii(text)
    return library


@pytest.mark.parametrize("model", MODELS)
def test_a_models_ids_terms_template_and_end_are_its_librarys(
    model, command, local_texts, tmp_path, capfd
):
    file = fetch(model)
    fetch(model, "tokenizer_config.json")
    library = check(command, tmp_path, file, local_texts)
    assert "slower" not in capfd.readouterr().err
    out = tmp_path / "out"
    assert (out / "tables/tokenizer.json").read_bytes() == file.read_bytes()
    jsonschema.validate(json.loads((out / "manifest.json").read_text()), closed(SCHEMA))
    terms = pq.read_table(out / "tables/vocab.parquet")["term"].to_pylist()
    assert {term: id for id, term in enumerate(terms)} == library.get_vocab()

    def first(view):
        return json.loads(command("head", out, "--view", view, "-n1", "--json"))

    padded, full = first("padded:max_len=64"), library.encode(local_texts[0]).ids
    assert padded["ids"][: padded["length"]] == full
    bare = library.encode(local_texts[0], add_special_tokens=False).ids
    packed = [*full[: full.index(bare[0])], *bare, library.token_to_id(MODELS[model])]
    assert first(f"packed:length={len(packed)}")["ids"] == packed
    assert command("head", out, "-n1").decode() == f"0\t{library.decode(bare)}\n"


@pytest.mark.parametrize("model", MODELS)
def test_real_text_gets_the_librarys_ids_with_the_file_as_the_library_saves_it(
    model, command, real_texts, local_texts, tmp_path, capfd
):
    check(command, tmp_path, fetch(model), real_texts + local_texts, version="2.0")
    assert "slower" not in capfd.readouterr().err


@pytest.fixture(scope="module")
def all_characters():
    """Every character that Python knows, and the others of the planes that Unicode is filling."""
    rng = random.Random(0)
    codes = [*range(0xD800), *range(0xE000, 0x20000), *range(0x20000, 0x110000, 97)]
    codes += [c for c in range(0x20000, 0xF0000) if unicodedata.category(chr(c)) != "Cn"]
    neighbours = ["", "", "a", "A", " ", "  ", "\n", "1", "'", ".", "\u0301", "中"]
    parts = [chr(code) + rng.choice(neighbours) for code in codes]
    return ["".join(parts[at : at + 50]) for at in range(0, len(parts), 50)]


@pytest.mark.parametrize("model", [*MODELS, *MORE_MODELS])
def test_all_of_unicode_and_parsed_specials_get_the_librarys_ids(
    model, command, all_characters, local_texts, tmp_path, capfd
):
    check(command, tmp_path, fetch(model), all_characters + local_texts, parse_specials=True)
    assert "slower" not in capfd.readouterr().err


def test_t5_spells_out_the_special_tokens_that_are_among_its_pieces(tmp_path):
    text = "a</s> <extra_id_0><pad>"
    (tmp_path / "in.txt").write_text(text)
    file = fetch("google-t5/t5-small")
    data = shardc.compile(
        "text", tmp_path / "in.txt", tmp_path / "out", tokenizer=file, parse_specials=False
    )
    # T5 has no token for "<".
    assert data.decode(data["train"][0]["ids"]) == text.replace("<", "<unk>")


def byte_level(**settings):
    return {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True} | settings


def split(pattern):
    step = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    return {"type": "Sequence", "pretokenizers": [step, byte_level(use_regex=False)]}


def metaspace(**settings):
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"} | settings


LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPACES = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
# Whether the vocabulary is of bytes, the steps, the added words, and whether it is fast.
KINDS = {
    "prefix space": (True, {"pre_tokenizer": byte_level(add_prefix_space=True)}, [], True),
    "added words": (True, {"pre_tokenizer": byte_level()}, ["new york", "NewWord"], True),
    "llama 3": (True, {"pre_tokenizer": split(LLAMA_3), "normalizer": {"type": "NFC"}}, [], True),
    "rare pattern": (True, {"pre_tokenizer": split(r" ?[^(\s|[.,!?])]+")}, [], False),
    "mistral": (False, {"pre_tokenizer": metaspace(prepend_scheme="first", split=False)}, [], True),
    "regex": (False, {"pre_tokenizer": metaspace(), "normalizer": SPACES}, [], True),
    "whole words": (True, {"pre_tokenizer": byte_level()}, ["New", "Word"], True),
    "added to pieces": (False, {"pre_tokenizer": metaspace()}, ["new york"], True),
}


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("kind", KINDS)
def test_other_kinds_of_file_give_the_librarys_ids(
    kind, version, command, local_texts, tmp_path, capfd
):
    is_bytes, steps, words, is_fast = KINDS[kind]
    # Most bytes have no token here.
    space = "Ġ" if is_bytes else "▁"
    merges = [(space, "t"), ("h", "e"), (space + "t", "he"), ("e", "r"), (space, space), ("9", "9")]
    tokens = ["<unk>", space, *map(chr, range(33, 127)), "Ċ", "Ã", *(a + b for a, b in merges)]
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": True}
    added = [
        {"id": len(tokens) + i, "content": word, "special": word == "</s>", **flags}
        for i, word in enumerate(["</s>", *words])
    ]
    added[-1]["single_word"] = kind == "whole words"
    model = {"type": "BPE", "vocab": {token: i for i, token in enumerate(tokens)}, "merges": merges}
    model |= {} if is_bytes else {"unk_token": "<unk>", "fuse_unk": True}
    file = tmp_path / "tokenizer.json"
    file.write_text(json.dumps({"version": "1.0", "added_tokens": added, "model": model, **steps}))
    check(command, tmp_path, file, local_texts, version=version)
    assert ("slower" not in capfd.readouterr().err) == is_fast


CHAT = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nHello!<|im_end|>\n"


def test_a_models_folder_gives_its_roles_and_rendered_chats_need_a_flag(tmp_path):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    folder = fetch(model).parent
    config = json.loads(fetch(model, "tokenizer_config.json").read_text())
    library = Tokenizer.from_file(str(folder / "tokenizer.json"))
    (tmp_path / "in.jsonl").write_text(json.dumps({"text": CHAT}))
    with pytest.raises(shardc.InputError, match="--parse-specials=false"):
        shardc.compile("text", tmp_path / "in.jsonl", tmp_path / "out", tokenizer=folder)
    for parse in [True, False]:
        data = shardc.compile(
            "text", tmp_path / "in.jsonl", tmp_path / "out", tokenizer=folder, parse_specials=parse
        )
        library.encode_special_tokens = not parse
        expected = library.encode(CHAT, add_special_tokens=False)
        assert data["train"][0]["ids"].tolist() == data.encode(CHAT).tolist() == expected.ids
    keys = {"unk": "unk_token", "start": "bos_token", "end": "eos_token", "pad": "pad_token"}
    assert data.vocab.specials == {role: data.vocab.id(config[key]) for role, key in keys.items()}
    assert [data.vocab.specials[role] for role in ["end", "start", "pad"]] == [2, 1, 2]
