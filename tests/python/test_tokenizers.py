"""Tests shardc's ids against Python's `tokenizers`, for real models and other kinds of file."""

import json
import random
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


def check(command, folder, file, texts):
    """Compiles the texts into `out`, compares their ids, and returns the library's tokenizer."""
    (folder / "in.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    command(
        "compile", "text", "in.jsonl", "--blank=keep", "--tokenizer", file, "-o", "out", cwd=folder
    )
    library = Tokenizer.from_file(str(file)).compile()
    bare = {"add_special_tokens": False, "padding": None, "truncation": None}
    expected = library.encode_batch(texts, encode_special_tokens=True, **bare)
    found = pq.read_table(folder / "out/train")["ids"].to_pylist()
    for text, ids, encoding in zip(texts, found, expected, strict=True):
        assert ids == encoding.ids, ascii(text)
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
    Tokenizer.from_file(str(fetch(model))).save(str(tmp_path / "saved.json"))
    assert json.loads((tmp_path / "saved.json").read_text(encoding="utf-8"))["version"] == "2.0"
    check(command, tmp_path, tmp_path / "saved.json", real_texts + local_texts)
    assert "slower" not in capfd.readouterr().err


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
# Whether the vocabulary is of bytes, the steps, the added words, and whether the fast engine runs.
KINDS = {
    "prefix space": (True, {"pre_tokenizer": byte_level(add_prefix_space=True)}, [], True),
    "added words": (True, {"pre_tokenizer": byte_level()}, ["new york", "NewWord"], True),
    "llama 3": (True, {"pre_tokenizer": split(LLAMA_3), "normalizer": {"type": "NFC"}}, [], True),
    "rare pattern": (True, {"pre_tokenizer": split(r" ?[^(\s|[.,!?])]+")}, [], False),
    "mistral": (False, {"pre_tokenizer": metaspace(prepend_scheme="first", split=False)}, [], True),
    "regex": (False, {"pre_tokenizer": metaspace(), "normalizer": SPACES}, [], True),
    "whole words": (True, {"pre_tokenizer": byte_level()}, ["New", "Word"], False),
    "added to pieces": (False, {"pre_tokenizer": metaspace()}, ["new york"], False),
}


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("kind", KINDS)
def test_other_kinds_of_file_give_its_ids_on_either_engine(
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
    if version == "2.0":
        Tokenizer.from_file(str(file)).save(str(file))
    check(command, tmp_path, file, local_texts)
    assert ("slower" not in capfd.readouterr().err) == is_fast


CHAT = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nHello!<|im_end|>\n"


def test_a_models_folder_gives_its_roles_and_rendered_chats_need_a_flag(tmp_path):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    folder = fetch(model).parent
    config = json.loads(fetch(model, "tokenizer_config.json").read_text())
    library = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    (tmp_path / "in.jsonl").write_text(json.dumps({"text": CHAT}))
    with pytest.raises(shardc.InputError, match="--parse-specials=false"):
        shardc.compile("text", tmp_path / "in.jsonl", tmp_path / "out", tokenizer=folder)
    for parse in [True, False]:
        data = shardc.compile(
            "text", tmp_path / "in.jsonl", tmp_path / "out", tokenizer=folder, parse_specials=parse
        )
        expected = library.encode(CHAT, add_special_tokens=False, encode_special_tokens=not parse)
        assert data["train"][0]["ids"].tolist() == data.encode(CHAT).tolist() == expected.ids
    keys = {"unk": "unk_token", "start": "bos_token", "end": "eos_token", "pad": "pad_token"}
    assert data.vocab.specials == {role: data.vocab.id(config[key]) for role, key in keys.items()}
    assert [data.vocab.specials[role] for role in ["end", "start", "pad"]] == [2, 1, 2]
