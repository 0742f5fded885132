"""Tests token files against megatron-core, and against NumPy code like nanoGPT's and llm.c's."""

import random
import struct

import numpy as np
import pyarrow as pa
import pytest
import torch
from buckets import local_files, run
from conftest import lists, text
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import shardc

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

FORMATS = ["megatron", "nanogpt", "llmc"]
START, END = 1, 2


@pytest.fixture(scope="module")
def megatron():
    from megatron.core.datasets import indexed_dataset

    return indexed_dataset


def tokenizer(folder, size, has_start=False):
    """Saves a tokenizer whose words are their own ids, and returns the options that use it."""
    words = {"<unk>": 0, "<s>": START, "</s>": END} | {str(i): i for i in range(3, size)}
    model = Tokenizer(models.WordLevel(words, "<unk>"))
    model.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    model.add_special_tokens(["<unk>", "<s>", "</s>"])
    if has_start:
        model.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    model.save(str(folder / "tokenizer.json"))
    return {"tokenizer": folder / "tokenizer.json", "special": {"end": "</s>"}}


def documents(size, count=400):
    rng = random.Random(size)
    lengths = [0, 1, 2, 31, 32, 33, 200] * 9 + [20_000]
    return [[rng.randrange(3, size) for _ in range(rng.choice(lengths))] for _ in range(count)]


def compiled(folder, rows, options):
    for name, own in rows.items():
        (folder / f"{name}.txt").write_bytes(text(map(str, row) for row in own))
    paths = {name: folder / f"{name}.txt" for name in rows}
    return shardc.compile(
        "text", paths, folder / "data", blank="keep", shard_size="50kB", **options
    )


def build(megatron, prefix, docs, dtype):
    """Writes documents, each a list of sequences, as Megatron's own script does."""
    builder = megatron.IndexedDatasetBuilder(f"{prefix}.bin", dtype=dtype)
    for sequences in docs:
        builder.add_document([i for ids in sequences for i in ids], [len(s) for s in sequences])
    builder.finalize(f"{prefix}.idx")


def llmc(ids, wide=False):
    header = np.zeros(256, np.int32)
    header[:3] = [20240801, 7, len(ids)] if wide else [20240520, 1, len(ids)]
    return header.tobytes() + np.array(ids, np.uint32 if wide else np.uint16).tobytes()


def rows(split):
    return [row["ids"].tolist() for row in split]


@pytest.mark.parametrize(
    ("size", "has_start"), [(200, False), (65_499, True), (65_500, False), (70_000, True)]
)
def test_files_are_those_of_the_trainers_and_come_back_unchanged(
    size, has_start, megatron, tmp_path
):
    options = tokenizer(tmp_path, size, has_start)
    splits = {"train": documents(size), "valid": [[], [5]]}
    data = compiled(tmp_path, splits, options)
    for format in FORMATS:
        out = tmp_path / format
        if format == "nanogpt" and size > 2**16:
            with pytest.raises(shardc.InputError, match=r"row \d+ of train has the id 6\d+"):
                shardc.export(data, out, format=format)
            assert not out.exists()
            continue
        paths = shardc.export(data, out, format=format)
        assert sorted(paths) == sorted(map(str, out.glob("[!.]*")))
        for name, own in splits.items():
            marked = [[START] * has_start + row + [END] for row in own]
            stream = [i for row in marked for i in row]
            if format == "megatron":
                dtype = megatron.DType.optimal_dtype(size)
                build(megatron, tmp_path / name, [[row] for row in marked], dtype)
                expected = {
                    end: (tmp_path / f"{name}.{end}").read_bytes() for end in ["bin", "idx"]
                }
                read = megatron.IndexedDataset(str(out / name))
                assert [read[i].tolist() for i in range(len(read))] == marked
            elif format == "llmc":
                expected = {"bin": llmc(stream, size > 2**16)}
            else:
                expected = {"bin": np.array(stream, np.uint16).tobytes()}
            assert all((out / f"{name}.{end}").read_bytes() == own for end, own in expected.items())
        for shard_size in [None, 1000]:
            back = tmp_path / "back"
            back = shardc.compile(
                "table", out, back, format=format, shard_size=shard_size, **options
            )
            shardc.verify(back)
            assert {name: rows(split) for name, split in back.items()} == splits
            for view in [lambda split: split.packed(64), lambda split: split.padded(40)]:
                ours, theirs = (
                    view(d["train"]).loader(batch_size=16, seed=3) for d in [data, back]
                )
                assert len(ours) == len(theirs) and lists(ours[2]) == lists(theirs[2])


def test_megatrons_gpt_dataset_reads_the_stream_that_packed_cuts(megatron, tmp_path):
    data = compiled(tmp_path, {"train": documents(99, 30)}, tokenizer(tmp_path, 99, True))
    shardc.export(data, tmp_path / "out", format="megatron")
    read = megatron.IndexedDataset(str(tmp_path / "out/train"))
    stream = np.concatenate(read[:])
    view = data["train"].packed(16)
    assert torch.equal(
        torch.as_tensor(view.take(range(len(view)))["ids"]).flatten(),
        torch.as_tensor(stream[: 16 * len(view)].astype(np.int64)),
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16, np.int32, np.int64])
def test_megatrons_sentences_join_and_its_end_tokens_are_not_doubled(dtype, megatron, tmp_path):
    options = tokenizer(tmp_path, 99)
    build(megatron, tmp_path / "corpus", [[[5, 6], [7, END]], [], [[8]], [[END]], []], dtype)
    for paths in ["corpus.idx", "corpus.bin", "corpus.*"]:
        data = shardc.compile("table", tmp_path / paths, tmp_path / "out", force=True, **options)
        assert rows(data["train"]) == [[5, 6, 7], [8], []]
    assert data["train"].packed(7).take([0])["ids"].tolist() == [[5, 6, 7, END, 8, END, END]]
    # Without a tokenizer, nothing says what a marker is.
    bare = shardc.compile("table", tmp_path / "corpus.idx", tmp_path / "bare")
    assert rows(bare["train"]) == [[5, 6, 7, END], [], [8], [END], []]
    shardc.export(bare, tmp_path / "again", format="megatron")
    # Megatron's reader unmaps its arrays when it is dropped.
    again = megatron.IndexedDataset(str(tmp_path / "again/train"))
    assert again[0].tolist() == [5, 6, 7, END]


def test_a_new_index_is_noticed(megatron, tmp_path):
    options = tokenizer(tmp_path, 99)
    for docs in [[[[5, 6]]], [[[5]], [[6]]]]:
        build(megatron, tmp_path / "new", docs, np.uint16)
        (tmp_path / "new.idx").rename(tmp_path / "corpus.idx")
        if not (tmp_path / "corpus.bin").exists():
            (tmp_path / "new.bin").rename(tmp_path / "corpus.bin")
        data = shardc.compile("table", tmp_path / "corpus.bin", tmp_path / "out", **options)
        assert len(data["train"]) == len(docs)


@pytest.mark.parametrize(
    ("has_start", "stream"),
    [(False, [END, 5, 6, END, 7]), (True, [START, 5, 6, START, 7]), (False, [5, 6, END, 7])],
)
def test_llmcs_scripts_put_the_marker_first(has_start, stream, tmp_path):
    options = tokenizer(tmp_path, 99, has_start)
    (tmp_path / "a.bin").write_bytes(llmc(stream, wide=has_start))
    for shard_size in [None, 8]:
        data = shardc.compile(
            "table", tmp_path / "a.bin", tmp_path / "out", shard_size=shard_size, **options
        )
        assert rows(data["train"]) == [[5, 6], [7]]


def test_every_cut_and_every_changed_byte_of_an_index_is_refused(megatron, tmp_path):
    options = tokenizer(tmp_path, 99)
    build(megatron, tmp_path / "a", [[[5, END]], [[6, 7, END]]], np.uint16)
    (tmp_path / "b.bin").write_bytes(llmc([5, END]))
    cases = []
    for name, sizes in {
        "a.idx": range(82),
        "a.bin": range(10),
        "b.bin": [4, 1023, 1024, 1027],
    }.items():
        whole = (tmp_path / name).read_bytes()
        cases += [(name, whole[:size]) for size in sizes] + [(name, whole + b"\0\0\0\0")]
    index = (tmp_path / "a.idx").read_bytes()
    cases += [("a.idx", index[:at] + bytes([index[at] ^ 16]) + index[at + 1 :]) for at in range(82)]
    for name, content in cases:
        path = tmp_path / name
        whole = path.read_bytes()
        path.write_bytes(content)
        with pytest.raises(shardc.InputError, match=rf"{name[0]}\.(idx|bin): cannot read"):
            shardc.compile("table", path, tmp_path / "out", **options)
        path.write_bytes(whole)


def test_doubtful_files_are_refused(tmp_path):
    options = tokenizer(tmp_path, 99)
    pack = lambda *ids: struct.pack(f"<{len(ids)}H", *ids)  # noqa: E731
    nanogpt = options | {"format": "nanogpt"}
    for content, own, says in [
        (pack(5, END), options, "add --format nanogpt"),
        (pack(5, END), {"format": "nanogpt"}, "Name the --tokenizer"),
        (pack(5, END), options | {"format": "megatron"}, ".idx file is missing"),
        (pack(5, END, 6), nanogpt, "may be cut short"),
        (pack(5, 6), nanogpt, "may be cut short"),
        (pack(*[300, 0] * 40, END), nanogpt, "32-bit ids"),
        (pack(5, END)[:3], nanogpt, "each id has two"),
        (pack(5, END, 99, END), nanogpt, "byte 4.*has 99, but the vocabulary has 99 ids"),
        (llmc([5, END]), nanogpt, "Use --format llmc"),
    ]:
        (tmp_path / "a.bin").write_bytes(content)
        with pytest.raises(shardc.InputError, match=says):
            shardc.compile("table", tmp_path / "a.bin", tmp_path / "out", **own)
    (tmp_path / "a.bin").write_bytes(pack(5, END, 99, END, 6, END))
    data = shardc.compile("table", tmp_path / "a.bin", tmp_path / "out", on_error="skip", **nanogpt)
    assert rows(data["train"]) == [[5], [6]]
    (tmp_path / "a.idx").touch()
    with pytest.raises(shardc.InputError, match="add .idx"):
        shardc.compile("table", tmp_path / "a", tmp_path / "out")


def test_a_holdout_takes_the_rows_that_it_takes_from_a_table(tmp_path):
    options = tokenizer(tmp_path, 99) | {"holdout": {"test": 0.3}}
    docs = documents(99, 100)
    (tmp_path / "a.bin").write_bytes(llmc([i for row in docs for i in [*row, END]]))
    found = shardc.compile("table", tmp_path / "a.bin", tmp_path / "a", **options)
    expected = shardc.compile("table", pa.table({"ids": docs}), tmp_path / "b", **options)
    assert all(rows(found[name]) == rows(expected[name]) != [] for name in ["train", "test"])


def test_rows_that_a_token_file_would_change_are_refused(tmp_path):
    options = tokenizer(tmp_path, 99)
    frame = pa.table({"a": ["3 4"], "b": ["5"]})
    target = shardc.compile(
        "text", frame, tmp_path / "target", field="a", target_field="b", **options
    )
    padded = shardc.compile(
        "table", pa.table({"ids": [[3, END, END, END]]}), tmp_path / "p", **options
    )
    bare = shardc.compile("table", pa.table({"ids": [[3, -1]]}), tmp_path / "bare")
    view = shardc.export(target, tmp_path / "view", view="padded")
    for data, format, says in [
        (target, "megatron", 'lack the column "target"'),
        (padded, "megatron", "rows are padded"),
        (view, "llmc", "examples of a view"),
        (bare, "llmc", "no end token"),
        (bare, "megatron", "negative id"),
    ]:
        with pytest.raises(shardc.InputError, match=says):
            shardc.export(data, tmp_path / "out", format=format)


def test_only_an_earlier_export_is_replaced(numbered, tmp_path):
    out = tmp_path / "out"

    def export(format, fails=False):
        return run("export", numbered.path, "--format", format, "-o", out, fails=fails)

    assert "exported" in export("megatron") and "up to date" in export("megatron")
    intact = local_files(out)
    (out / "train.bin").write_bytes(b"")
    assert "exported" in export("megatron") and local_files(out) == intact
    (out / "cache").mkdir()
    assert "up to date" in export("megatron") and "contains cache" in export("llmc", fails=True)
    (out / "cache").rmdir()
    assert "exported" in export("llmc") and not (out / "train.idx").exists()
    (out / ".stamp").unlink()
    assert "will not replace" in export("llmc", fails=True)


@pytest.mark.parametrize("format", FORMATS)
def test_buckets_and_spark_give_the_local_bytes(format, bucket, spark, tmp_path):
    options = tokenizer(tmp_path, 999)
    data = compiled(tmp_path, {"train": documents(999), "test": [[5]]}, options)
    shardc.export(data, tmp_path / "local", format=format)
    call = ["export", bucket.upload(data.path, "data"), "-o", bucket.url("out"), "--format"]
    run(*call, format)
    assert bucket.files("out") == local_files(tmp_path / "local")
    assert "up to date" in run(*call, format)
    assert "never replaces" in run(*call, FORMATS[FORMATS.index(format) - 1], fails=True)

    options |= {"format": format, "shard_size": "30kB"}
    shardc.compile("table", tmp_path / "local", tmp_path / "a", **options)
    shardc.compile("table", bucket.url("out"), tmp_path / "b", **options)
    shardc.spark.compile(spark, "table", tmp_path / "local", tmp_path / "c", **options)
    assert local_files(tmp_path / "a") == local_files(tmp_path / "b") == local_files(tmp_path / "c")


def test_a_failed_export_leaves_nothing_in_a_bucket(bucket, tmp_path):
    data = compiled(tmp_path, {"train": [[5]], "valid": [[69_999]]}, tokenizer(tmp_path, 70_000))
    with pytest.raises(shardc.InputError, match="row 0 of valid has the id 69999"):
        shardc.export(data, bucket.url("out"), format="nanogpt")
    assert bucket.files("out") == {}
    shardc.export(data, bucket.url("out"), format="llmc")
