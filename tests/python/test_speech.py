"""Tests `compile speech` and the views of frames, against `kaldi_native_io` and NumPy."""

import json

import kaldi_native_io as kio
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import lists
from speech_files import corpus, htk, matrices, read_matrices, write, write_matrices

import shardc

FORMS = ["FM", "DM", "CM", "CM2", "CM3", "text"]


def assert_features(split, expected):
    assert [row["key"] for row in split] == list(expected)
    for key, matrix in expected.items():
        np.testing.assert_array_equal(split.find(key)["feats"], matrix, strict=True)


def padded(rows, max_len=None, pad=0, left=False):
    rows = [np.asarray(row)[:max_len] for row in rows]
    width = max(map(len, rows))
    sides = [(width - len(row), 0)[:: 1 if left else -1] for row in rows]
    widths = [[side] + [(0, 0)] * (row.ndim - 1) for row, side in zip(rows, sides, strict=True)]
    return np.stack([np.pad(*pair, constant_values=pad) for pair in zip(rows, widths, strict=True)])


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech")
    join, rows = corpus(folder)
    data = shardc.compile("speech", folder / "train", folder / "out", join=join, shard_size=4000)
    return data, rows


@pytest.mark.parametrize("form", FORMS)
def test_matrices_and_their_ranges_have_the_bits_that_kaldi_reads(tmp_path, form):
    scp = write_matrices(tmp_path / "m", matrices(60, 13), form)
    whole = read_matrices(scp)
    for source in [scp, tmp_path / "m.ark"]:
        assert_features(shardc.compile("speech", source, tmp_path / "out")["train"], whole)
    lines = []
    for line, matrix in zip(scp.read_text().splitlines(), whole.values(), strict=True):
        last = len(matrix) - 1
        ranges = [f"{last // 3}:{last // 2},2:6", f"{last}:{last + 3},8:12", ":,0:4"]
        lines += [f"{n}-{line}[{text}]\n" for n, text in enumerate(ranges)]
    scp.write_text("".join(lines))
    assert_features(shardc.compile("speech", scp, tmp_path / "out")["train"], read_matrices(scp))


@pytest.mark.parametrize("name", ["feats", "feats-compressed", "feats-text"])
def test_files_that_kaldi_wrote(shared, tmp_path, monkeypatch, name):
    monkeypatch.chdir(shared / "lattice/kaldi")
    data = shardc.compile("speech", f"scp:{name}.scp", tmp_path / "out")
    assert_features(data["train"], read_matrices(f"{name}.scp"))


def test_every_column_is_joined_by_its_key(joined):
    data, rows = joined
    shardc.verify(data.path)
    assert data["train"].lengths.tolist() == [len(row["feats"]) for row in rows.values()]
    for key, expected in rows.items():
        row = data["train"].find(key)
        assert data.decode(row["ids"]) == expected["text"]
        assert data.table("speaker").term(row["speaker"]) == expected["speaker"]
        assert row["lat"].tobytes().decode() == expected["lat"]
        for name in ["feats", "ali", "pitch", "ivector"]:
            np.testing.assert_array_equal(row[name], expected[name])


@pytest.mark.parametrize(("max_len", "side"), [(None, "right"), (7, "right"), (20, "left")])
def test_padded_cuts_and_pads_by_frames(joined, max_len, side):
    data, rows = joined
    view = data["train"].padded(max_len, side=side)
    for source in [view, shardc.mix([(view, 1), (view, 1)], 40)]:
        for batch in source.loader(batch_size=6):
            picked = [list(rows.values())[row] for row in batch["source_row"]]
            for name, pad in [("feats", 0), ("pitch", 0), ("ali", -100)]:
                expected = padded([row[name] for row in picked], max_len, pad, side == "left")
                np.testing.assert_array_equal(batch[name], expected)
            assert batch["feats"].dtype == np.float32
            assert np.array_equal(batch["mask"], batch["ali"] >= 0)
            assert np.array_equal(batch["length"], batch["mask"].sum(1))
            assert batch["ids_mask"].sum(1).tolist() == [len(r["text"].split()) for r in picked]
            assert np.array_equal(batch["ivector"], [row["ivector"] for row in picked])
            lattices = np.split(batch["lat"], batch["lat_offset"][1:-1])
            assert [lat.tobytes().decode() for lat in lattices] == [row["lat"] for row in picked]
            assert "pitch_mask" not in batch


def test_max_tokens_counts_frames_and_rows_has_offsets_in_frames(joined):
    data, rows = joined
    batches = list(data["train"].padded().loader(max_tokens=100))
    assert 80 < max(batch["mask"].size for batch in batches) <= 100
    assert sorted(row for batch in batches for row in batch["source_row"]) == list(range(40))
    batch = data["train"].rows().take([3, 1])
    parts = np.split(batch["feats"], batch["feats_offset"][1:-1])
    assert [part.tolist() for part in parts] == [
        rows[f"utt00{i}"]["feats"].tolist() for i in [3, 1]
    ]


@pytest.mark.parametrize("view", ["rows", "padded:max_len=9"])
@pytest.mark.parametrize("compress", [None, "zstd"])
def test_exports_and_tables_keep_the_frames(joined, tmp_path, view, compress):
    data, _ = joined
    out = shardc.export(data, tmp_path / "export", view=view, compress=compress)
    shardc.verify(out.path)
    again = shardc.compile("table", out.path, tmp_path / "again")
    expected = data["train"].view(view + ",fixed=true" * (view != "rows")).take([5, 0])
    for name in ["feats", "ali", "ivector", "ids"]:
        np.testing.assert_array_equal(again["train"].rows().take([5, 0])[name], expected[name])


def test_a_compiled_dataset_stays_speech_as_a_table(joined, tmp_path):
    data, _ = joined
    again = shardc.compile("table", data.path, tmp_path / "again")
    assert lists(again["train"].padded(9).take([5, 0])) == lists(
        data["train"].padded(9).take([5, 0])
    )


def test_a_table_maps_lists_of_fixed_size_lists(tmp_path):
    values = list(matrices(20, 3).values())
    frames = pa.array([matrix.tolist() for matrix in values], pa.list_(pa.list_(pa.float32(), 3)))
    labels = [list(range(len(matrix))) for matrix in values]
    pq.write_table(pa.table({"labels": labels, "x": frames}), tmp_path / "in.parquet")
    train = shardc.compile("table", tmp_path / "in.parquet", tmp_path / "out")["train"]
    np.testing.assert_array_equal(train[7]["x"], values[7], strict=True)
    batch = train.padded(10).take(range(20))
    assert set(batch) == {"x", "mask", "labels", "length", "source_row", "index"}
    assert np.array_equal(batch["x"], padded(values, 10))
    assert np.array_equal(batch["labels"], padded(labels, 10, -100))


@pytest.mark.parametrize("options", [{}, {"order": "<"}, {"compressed": True, "period": 50_000}])
def test_htk_files_with_an_mlf_and_a_toc(shared, tmp_path, options):
    keys = [f"utt00{i}" for i in range(6)]
    content, values = htk(np.concatenate(list(matrices(20).values())), **options)
    (tmp_path / "all.chunk").write_bytes(content)
    lines = (f"{key}.mfc=.../all.chunk[{9 * i},{9 * i + 4}]\r\n" for i, key in enumerate(keys))
    (tmp_path / "train.scp").write_text("".join(lines))
    step = options.get("period", 100_000)
    entry = f'"*/{{}}.lab"\n0 {2 * step} sil -1.5 sil\n{2 * step} {5 * step} s{{}}\n.\n'
    entries = [entry.format(key, i % 2) for i, key in enumerate(keys)]
    (tmp_path / "a.mlf").write_text("#!MLF!#\n" + "".join(reversed(entries)))
    toc = shared / "lattice/cntk/single.toc"
    join = {"state": tmp_path / "a.mlf", "lat": toc}
    data = shardc.compile("speech", tmp_path / "train.scp", tmp_path / "out", join=join)
    shardc.verify(data.path)
    assert_features(data["train"], {key: values[9 * i :][:5] for i, key in enumerate(keys)})
    assert [data.table("state").term(i) for i in data["train"][3]["state"]] == ["sil"] * 2 + [
        "s1"
    ] * 3
    assert [len(row["lat"]) for row in data["train"]] == [96, 226, 608, 402, 1936, 394]


def test_a_plain_list_of_htk_files_with_numbered_states(tmp_path):
    values = matrices(3)
    for key, matrix in values.items():
        (tmp_path / f"{key}.fbank").write_bytes(htk(matrix)[0])
    (tmp_path / "list").write_text("".join(f"{key}.fbank\n" for key in values))
    entries = (f'"{key}.rec"\n0 {len(matrix)}00000 17\n.\n' for key, matrix in values.items())
    (tmp_path / "mlf").write_text("#!MLF!#\n" + "".join(entries))
    data = shardc.compile(
        "speech", tmp_path / "list", tmp_path / "out", join={"a": tmp_path / "mlf"}
    )
    assert_features(data["train"], values)
    assert set(data["train"][1]["a"]) == {17}


def without_second_line(path):
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:1] + lines[2:]))


def with_entry(folder, entry):
    scp = folder / "train/feats.scp"
    lines = scp.read_text().splitlines()
    lines[1] = entry.format(lines[1])
    scp.write_text("\n".join(lines))


DAMAGE = {
    "text": (lambda f: without_second_line(f / "train/text"), '"utt001" is not in'),
    "speaker": (lambda f: without_second_line(f / "train/utt2spk"), '"utt001" is not in'),
    "join": (lambda f: without_second_line(f / "pitch.scp"), r'"utt0\d\d" is not in .* pitch'),
    "length": (lambda f: with_entry(f, "{}[0:0]"), 'ali of "utt001" has a length of'),
    "width": (lambda f: with_entry(f, "{}[:,0:1]"), '"utt001" has 2 columns'),
    "range": (lambda f: with_entry(f, "{}[0:99]"), "the range is 0:99"),
    "command": (lambda f: with_entry(f, f"utt001 touch {f}/ran |"), "never runs"),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_a_bad_utterance_is_named_or_counted(tmp_path, case):
    (damage, message), (join, _) = DAMAGE[case], corpus(tmp_path, 8)
    damage(tmp_path)
    call = ["speech", tmp_path / "train", tmp_path / "out"]
    with pytest.raises(shardc.InputError, match=message):
        shardc.compile(*call, join=join)
    data = shardc.compile(*call, join=join, on_error="skip")
    shardc.verify(data.path)
    [split] = json.loads((data.path / "manifest.json").read_text())["splits"]
    assert (split["rows"], split["rejected"]) == (7, 1)
    assert not (tmp_path / "ran").exists()


def test_a_key_that_two_joined_files_have_is_never_skipped(tmp_path):
    join, _ = corpus(tmp_path, 4)
    twice = {"pitch": [join["pitch"], tmp_path / "pitch.ark"]}
    with pytest.raises(shardc.InputError, match="Join only one file"):
        shardc.compile("speech", tmp_path / "train", tmp_path / "out", join=twice, on_error="skip")


def test_a_change_to_any_joined_file_is_noticed(tmp_path):
    scp = write_matrices(tmp_path / "m", matrices(2))

    def vectors(on_error):
        join = {"v": tmp_path / "v*.ark"}
        data = shardc.compile("speech", scp, tmp_path / "out", join=join, on_error=on_error)
        return [row["v"].tolist() for row in data["train"]]

    write(kio.FloatVectorWriter, tmp_path / "v0", {"utt000": np.float32([1])})
    assert vectors("skip") == [[1]]
    write(kio.FloatVectorWriter, tmp_path / "v1", {"utt001": np.float32([2])})
    assert vectors("skip") == [[1], [2]]
    write(kio.FloatVectorWriter, tmp_path / "v1", {"utt001": np.float32([3, 4])})
    assert vectors("skip") == [[1], [3, 4]]


def test_splits_holdouts_and_a_tokenizer(tmp_path):
    join, rows = corpus(tmp_path, 60)
    (tmp_path / "test").mkdir()
    other = matrices(3, prefix="new")
    write_matrices(tmp_path / "new", other).rename(tmp_path / "test/feats.scp")
    (tmp_path / "test/utt2spk").write_text("".join(f"{key} zed\n" for key in other))
    inputs = [tmp_path / "train", tmp_path / "test"]
    options = {"tokenizer": "chars", "holdout": {"valid": 0.3}, "shard_size": 3000}
    data = shardc.compile("speech", inputs, tmp_path / "out", **options)
    shardc.verify(data.path)
    assert_features(data["test"], other)
    assert 8 < len(data["valid"]) == 60 - len(data["train"]) < 30
    for row in [*data["train"], *data["valid"]]:
        assert np.array_equal(row["feats"], rows[row["key"]]["feats"])
        assert len(row["ids"]) == len(rows[row["key"]]["text"])
    with pytest.raises(shardc.InputError, match="not a matrix of features"):
        shardc.compile("speech", join["ivector"], tmp_path / "out")


def test_a_large_batch_keeps_its_values_while_later_ones_reuse_memory(tmp_path):
    values = {f"u{i}": np.full((3000 + i, 400), i, np.float32) for i in range(8)}
    data = shardc.compile("speech", write_matrices(tmp_path / "m", values), tmp_path / "out")
    loader = data["train"].padded().loader(batch_size=1, shuffle=False)
    kept = loader[1]["feats"][0, 5:]
    for step, batch in enumerate(loader):
        assert np.array_equal(batch["feats"][0], values[f"u{step}"])
        batch["feats"] += 100
    del loader
    assert (kept == 1).all()
