"""Tests words with tags, against the `word_ids` of `transformers`, and `padded(chars=)`."""

import json
import pickle
import random

import datasets
import numpy as np
import pyarrow as pa
import pytest
import transformers as tf
from conftest import lists
from test_fine_tuning import BERT, T5, TINY, model_folder

import shardc

WORDS = [
    "EU",
    "rejects",
    "Zürich's",
    "#",
    "unaffable",
    "1996-08-22",
    "東京",
    "\u200b",
    "New York",
    ".",
]
TAGS = ["O", "B-PER", "I-PER", "B-LOC"]


def sentences(count=40):
    rng = random.Random(0)
    words = [rng.choices(WORDS, k=rng.randint(1, 9)) for _ in range(count)]
    return [{"tokens": row, "tags": rng.choices(TAGS, k=len(row))} for row in words]


def compile_records(folder, records, **options):
    (folder / "in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    fields = {"field": "tokens", "label_field": "tags"}
    return shardc.compile("labels", folder / "in.jsonl", folder / "out", **fields, **options)


def compile_columns(folder, records, **options):
    pairs = (zip(record["tokens"], record["tags"], strict=True) for record in records)
    rows = ("".join(f"{word}\tNN\t{tag}\n" for word, tag in pair) for pair in pairs)
    (folder / "in.txt").write_text("-DOCSTART- -X- O\n\n# id = 1\n" + "\n".join(rows))
    return shardc.compile(
        "conllu", folder / "in.txt", folder / "out", columns="form,_,ner", **options
    )


def at_first_pieces(word_ids, values):
    pairs = zip([None, *word_ids], word_ids, strict=False)
    return [-100 if word in (None, before) else values[word] for before, word in pairs]


def spelt(data, chars):
    table = data.table("char")
    return "".join(table.term(i) for i in chars if i != table.specials["pad"])


@pytest.mark.parametrize("max_len", [None, 6])
@pytest.mark.parametrize("model", [BERT, T5, "FacebookAI/roberta-base"])
@pytest.mark.parametrize("kind", ["records", "columns"])
def test_tags_go_to_the_first_pieces_of_transformers(tmp_path, kind, model, max_len):
    tokenizer = tf.AutoTokenizer.from_pretrained(model, add_prefix_space=True)
    tokenizer.save_pretrained(tmp_path / "model")
    records, name = sentences(), "labels" if kind == "records" else "ner"
    compile_them = compile_records if kind == "records" else compile_columns
    data = compile_them(tmp_path, records, tokenizer=tmp_path / "model")
    shardc.verify(data.path)
    table = data.table("label" if kind == "records" else "ner")
    batch = data["train"].padded(max_len, chars=4).take(range(40))
    cut = {"truncation": max_len is not None, "max_length": max_len, "padding": True}
    expected = tokenizer([r["tokens"] for r in records], is_split_into_words=True, **cut)
    assert batch["ids"].tolist() == expected["input_ids"]
    for row, record in enumerate(records):
        word_ids = expected.word_ids(row)
        assert batch["word"][row].tolist() == [-1 if word is None else word for word in word_ids]
        tags = [table[tag] for tag in record["tags"]]
        assert batch[name][row].tolist() == at_first_pieces(word_ids, tags)
        words = ["" if word is None else record["tokens"][word][:4] for word in word_ids]
        assert [spelt(data, chars) for chars in batch["chars"][row]] == words


def test_heads_point_to_first_pieces(shared, tmp_path):
    treebank, folder = shared / "conllu/fr_gsd/fr_gsd-ud-dev.conllu", model_folder(BERT)
    words = shardc.compile("conllu", treebank, tmp_path / "words")
    pieces = shardc.compile("conllu", treebank, tmp_path / "pieces", tokenizer=folder)
    shardc.verify(pieces.path)
    forms = words["train"].to_arrow(["form"])["form"].to_pylist()
    expected = tf.AutoTokenizer.from_pretrained(folder)(forms, is_split_into_words=True)
    for number, row in enumerate(pieces["train"].padded()):
        word_ids, of_words = expected.word_ids(number), words["train"][number]
        heads = [head if head < 0 else word_ids.index(head) for head in of_words["head"]]
        assert row["ids"].tolist() == expected["input_ids"][number]
        assert row["head"].tolist() == at_first_pieces(word_ids, heads)
        assert row["deprel"].tolist() == at_first_pieces(word_ids, of_words["deprel"].tolist())
    view = pieces["train"].padded()
    assert np.array_equal(view.hf()[0]["labels"], view[0]["upos"])
    assert np.array_equal(pickle.loads(pickle.dumps(view.hf("xpos")))[0]["labels"], view[0]["xpos"])


@pytest.mark.parametrize("compile_them", [compile_records, compile_columns])
def test_chars_are_as_written_whatever_became_of_the_words(tmp_path, compile_them):
    records = sentences()
    options = {"normalize": "lower,digits", "max_words": 2, "holdout": {"test": 0.9}}
    data = compile_them(tmp_path, records, **options)
    found = []
    for split in data.values():
        batch = split.padded(chars=20, side="left").take(range(len(split)))
        assert batch["chars"].shape == (*batch["ids"].shape, 20)
        assert (batch["chars"][~batch["mask"]] == data.table("char").specials["pad"]).all()
        rows = zip(batch["chars"], batch["mask"], strict=True)
        found += [[spelt(data, word) for word in chars[mask]] for chars, mask in rows]
    assert sorted(found) == sorted(record["tokens"] for record in records)


def test_chars_need_words_and_are_exported(numbered, tmp_path):
    with pytest.raises(ValueError, match="chars needs the words"):
        numbered["train"].padded(chars=3)
    data = compile_records(tmp_path, sentences(), tokenizer=model_folder(BERT))
    for view in ["padded:max_len=8,fixed=true,chars=3", "rows"]:
        out = shardc.export(data, tmp_path / "export", view=view)
        shardc.verify(out.path)
        expected = lists(data["train"].view(view)[5])
        assert all(expected[name] == lists(out["train"][5])[name] for name in out["train"].columns)
    again = shardc.compile("table", data.path, tmp_path / "again")
    shardc.verify(again.path)
    first, second = (d["train"].padded(8, chars=3).take(range(40)) for d in [data, again])
    assert lists(first).items() <= lists(second).items()


def test_class_label_names_keep_their_ids_and_feed_a_model(tmp_path):
    records, names = sentences(), [*TAGS, "unused"]
    features = {"tokens": datasets.List(datasets.Value("string"))}
    features["tags"] = datasets.List(datasets.ClassLabel(names=names))
    source = datasets.Dataset.from_list(records).cast(datasets.Features(features))
    options = {"field": "tokens", "label_field": "tags"}
    data = shardc.compile("labels", source, tmp_path / "words", **options)
    assert list(data.labels) == names
    assert [row["labels"].tolist() for row in data["train"]] == list(source["tags"])
    data = shardc.compile(
        "labels", source, tmp_path / "out", tokenizer=model_folder(BERT), **options
    )
    hf = data["train"].padded(32).hf()
    config = tf.BertConfig(**TINY, intermediate_size=8, num_labels=5)
    model = tf.BertForTokenClassification(config).eval()
    losses = [model(**hf.collate(b)).loss for b in [hf.take(range(8)), [hf[i] for i in range(8)]]]
    assert losses[0].item() == pytest.approx(losses[1].item()) and losses[0].isfinite()


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"tokens": ["a", "b"], "tags": ["O"]}, "2 words, but 1 tag"),
        ({"tokens": "a b", "tags": ["O", "O"]}, "must be a list of words"),
        ({"tokens": ["a"]}, "missing or null"),
    ],
)
def test_a_record_whose_lists_do_not_fit_is_named_or_counted(tmp_path, record, message):
    with pytest.raises(shardc.InputError, match=f"in.jsonl: line 3: .*{message}"):
        compile_records(tmp_path, [*sentences(2), record])
    assert len(compile_records(tmp_path, [*sentences(2), record], on_error="skip")["train"]) == 2


def test_a_file_of_columns_with_spaces_hashes_and_heads(tmp_path):
    (tmp_path / "in").write_text("# # O 2\nEU  NNP B-ORG 0\n\n\n-DOCSTART- -X- O O\n\nx NN O _")
    columns = "form,xpos,ner,head"
    data = shardc.compile("conllu", tmp_path / "in", tmp_path / "out", columns=columns)
    assert [data.decode(row["ids"]) for row in data["train"]] == ["# EU", "x"]
    assert [row["head"].tolist() for row in data["train"]] == [[1, -1], [-2]]
    assert [data.table("ner").term(i) for i in data["train"][0]["ner"]] == ["O", "B-ORG"]
    with pytest.raises(
        shardc.InputError, match="in: line 2: .* has 4 fields, but --columns names 2"
    ):
        shardc.compile("conllu", tmp_path / "in", tmp_path / "out", columns="form,ner")
    with pytest.raises(shardc.InputError, match="--columns form,xpos,chunk,ner"):
        shardc.compile("conllu", tmp_path / "in", tmp_path / "out")


def test_heads_follow_their_words_under_padding_on_the_left(tmp_path):
    (tmp_path / "in.txt").write_text("a 2\nb 0\n\nc 0\nd 1\ne 2\nf 1\n")
    split = shardc.compile("conllu", tmp_path / "in.txt", tmp_path / "out", columns="form,head")
    split = split["train"]
    expected = [[-2, -2, 3, -1], [-1, 0, 1, 0]]
    assert split.padded(side="left").take([0, 1])["head"].tolist() == expected
    rows = [(split[row : row + 1].padded(side="left"), 1) for row in range(2)]
    assert sorted(shardc.mix(rows, 2).take([0, 1])["head"].tolist()) == expected
    with pytest.raises(ValueError, match="on the left"):
        split.padded(side="left", pad={"head": 0})


def test_a_comment_among_tabs_and_an_empty_tag(tmp_path):
    (tmp_path / "in.txt").write_text("# first\na\tO\nb\t_\n\n#\tO\n")
    data = shardc.compile("conllu", tmp_path / "in.txt", tmp_path / "out", columns="form,ner")
    assert [data.table("ner").terms(row["ner"]) for row in data["train"]] == [["O", ""], ["O"]]


@pytest.mark.parametrize("line", ["# intro", "#intro here"])
def test_a_line_that_may_be_a_comment_or_a_word_is_refused(tmp_path, line):
    call = ["conllu", tmp_path / "in.txt", tmp_path / "out"]
    (tmp_path / "in.txt").write_text(f"a NN\n\n{line}\nb NN\n")
    with pytest.raises(shardc.InputError, match="line 3: .* may be a comment or a word"):
        shardc.compile(*call, columns="form,xpos")
    (tmp_path / "in.txt").write_text("a NN\n# SYM\n\n#\tSYM\nb NN\n")
    data = shardc.compile(*call, columns="form,xpos")
    assert [data.decode(row["ids"]) for row in data["train"]] == ["a #", "# b"]


def test_head_shows_later_pieces_without_a_tag(tmp_path, command):
    (tmp_path / "in.txt").write_text("Tromsø B-LOC\n")
    options = {"columns": "form,ner", "tokenizer": model_folder(BERT)}
    shardc.compile("conllu", tmp_path / "in.txt", tmp_path / "out", **options)
    assert "ner: B-LOC _ _" in command("head", tmp_path / "out").decode()


def test_tags_that_are_numbers_are_not_renumbered_unasked(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": ["a", "b", "c"], "label": [0, 3, 1]}\n')
    call = ["labels", tmp_path / "in.jsonl", tmp_path / "out"]
    with pytest.raises(shardc.InputError, match="the tag 3 would be stored as 2"):
        shardc.compile(*call)
    assert shardc.compile(*call, labels="0,1,2,3")["train"][0]["labels"].tolist() == [0, 3, 1]
    assert shardc.compile(*call, label_type="class")["train"][0]["labels"].tolist() == [0, 2, 1]


def test_a_negative_tag_does_not_shift_the_others(tmp_path):
    with pytest.raises(shardc.InputError, match="the tag -1 would be stored as 0.* null or -100"):
        compile_records(tmp_path, [{"tokens": ["a", "b", "c"], "tags": [0, -1, 1]}])
    data = compile_records(tmp_path, [{"tokens": ["a", "b", "c"], "tags": [0, -100, 1]}])
    assert data["train"][0]["labels"].tolist() == [0, -100, 1]


def test_heads_of_frames_refuse_a_pad_value_that_would_be_shifted(tmp_path):
    frames = pa.array([[[1.0, 2.0]] * 2, [[3.0, 4.0]]], pa.list_(pa.list_(pa.float32(), 2)))
    table = pa.table({"feats": frames, "head": [[1, -1], [-1]]})
    split = shardc.compile("table", table, tmp_path / "out")["train"]
    with pytest.raises(ValueError, match="on the left"):
        split.padded(side="left", pad={"head": 0})
