//! Tests `compile recordio`. Pickles that Python itself writes are in
//! `tests/python/test_recordio.py`.

use serde_json::{Value, json};
use shardc::reader::Dataset;
use shardc::{Build, Kind, Options};

use crate::support::*;

/// Pickles `ids` as a tuple, in protocol 0.
fn tuple(ids: impl IntoIterator<Item = i64>) -> String {
    format!("({}tp1\n.", ids.into_iter().map(|id| format!("I{id}\n")).collect::<String>())
}

/// Returns the fields `names` of each row of `out`.
fn fields(folder: &Folder, names: &[&str]) -> Value {
    let fields = |row: &Value| Value::from_iter(names.iter().map(|&name| row[name].clone()));
    folder.head("out").iter().map(fields).collect()
}

fn grams(dataset: &Dataset, view_of: &str) -> Vec<i32> {
    whole_batch(&view(&dataset.splits()[0], view_of), 0, 0).values("ids").unwrap().into()
}

#[test]
fn every_reference_file_gives_its_samples_or_is_refused_by_name() {
    let Some((folder, expected)) = Folder::with_reference_data("recordio") else { return };
    for (name, file) in expected["files"].as_object().unwrap() {
        let call = format!("recordio data/recordio/{name}");
        let refused = |says: &[&str]| {
            folder.fails(
                1,
                &format!("compile {call} -o out"),
                &[&[&name[..], "offset"], says].concat(),
            );
        };
        let all = |pick: fn(&Value) -> Value| {
            Value::from_iter(file["records"].as_array().unwrap().iter().map(pick))
        };
        match name.split(['/', '-']).nth(1).unwrap() {
            "floats" => refused(&[
                "record 1 ",
                "c1 is a list of lists",
                "but shardc stores only flat lists",
            ]),
            "mixed" => refused(&["c0 is a list of lists", "but shardc stores only flat lists"]),
            "nested" => {
                refused(&["c0 is a sequence of sequences", "but shardc stores only flat lists"])
            }
            "numpy" => refused(&["record 4 ", "shape differs", "c1 is a list of numbers"]),
            "raw" => {
                folder.build(&call);
                assert_eq!(fields(&folder, &["c0"]), all(|record| json!([record["hex"]])));
            }
            "seq" if name.starts_with("go") => {
                folder.build(&format!("{call} --columns src,trg"));
                assert_eq!(fields(&folder, &["src", "trg"]), file["records"]);
            }
            "seq" => {
                folder.build(&format!("{call} --columns ids,dense,label"));
                let samples = json!([
                    [[2, 7, 300], [0.5, -1.25], 1],
                    [[2, 9], [3.0, 0.125], 0],
                    [[2, 70000, 5, 1], [-0.75, 8.0], 1],
                    [[4], [0.0, 2.5], 1],
                    [[2, 1], [1.5, -2.0], 0],
                ]);
                assert_eq!(fields(&folder, &["ids", "dense", "label"]), samples);
            }
            "blocks" => {
                folder.build(&call);
                let rows = fields(&folder, &["c0", "c1"]);
                assert_eq!(rows[1], json!([[1, 2, 3], [4]]));
                for (field, width) in [(0, 8), (1, 4)] {
                    let numbers =
                        rows[0][field].as_array().unwrap().iter().map(|n| n.as_i64().unwrap());
                    let bytes = numbers.flat_map(|n| n.to_le_bytes().into_iter().take(width));
                    assert_eq!(
                        sha256(Vec::from_iter(bytes)),
                        file["records"][0][field]["data_sha256"]
                    );
                }
            }
            _ if file["bytes"] == 0 => {
                folder.fails(1, &format!("compile {call} -o out"), &["no samples"])
            }
            _ => {
                let ids = grams(&folder.build(&call).0, "rows");
                assert_eq!(sha256(bytemuck::cast_slice(&ids)), file["int32_sha256"], "{name}");
            }
        }
    }
}

#[test]
fn the_shards_of_convert_are_the_ngram_view_of_their_text() {
    let Some((folder, _)) = Folder::with_reference_data("ptb") else { return };
    let splits = "--split train=data/ptb/ptb.train.txt --split valid=data/ptb/ptb.valid.txt";
    folder.ok(&format!("compile text {splits} --preset imikolov -o ptb"));
    let text = Dataset::open(folder.path("ptb")).unwrap();
    let ngrams = whole_batch(&view(text.split("valid").unwrap(), "ngram:n=5"), 0, 0);

    let old = folder.build("recordio data/recordio/convert --vocab ptb").0;
    let rows = whole_batch(&view(&old.splits()[0], "rows"), 0, 0);
    assert_eq!(rows.tensor("ids").unwrap().shape(), [2001, 5]);
    assert!(rows.values::<i32>("ids").unwrap() == &ngrams.values::<i32>("ids").unwrap()[..10_005]);
    assert_eq!(folder.ok("head out -n 1").0, "0\t<s> consumers may want to\n");
}

#[test]
fn columns_names_the_fields_and_vocab_checks_their_ids() {
    let folder = Folder::with("in", recordio_chunk(&[tuple([2, 0, 1]), tuple([1, 1, 0])]));
    folder.write("words", "a\nb\nc\n");
    folder.build("recordio in --columns x,y,z");
    assert_eq!(fields(&folder, &["x", "z"]), json!([[2, 1], [1, 0]]));
    let data = folder.build("recordio in --vocab words").0;
    assert_eq!(decoded_rows(&data, "train"), ["c|a|b", "b|b|a"]);
    assert_eq!(vocab_entries(&data)[..4], [("a", 2), ("b", 3), ("c", 1), ("<unk>", 0)]);
    assert_eq!(grams(&data, "packed:length=4"), [2, 0, 1, 5, 1, 1, 0, 5]);

    folder.fails(2, "compile recordio in --columns ids=c0 -o out", &["List one name"]);
    folder.fails(2, "compile recordio in --columns x,y -o out", &["2 names", "3 fields"]);
    folder.fails(2, "compile recordio in --columns x,Row,z -o out", &["\"Row\"", "Rename it"]);
    folder.fails(2, "compile recordio in --columns x,y,z --vocab words -o out", &["--columns"]);
    folder.fails(2, "compile recordio in --view ngram -o out", &["--vocab"]);
    // The id that `<unk>` gets here meant something else in the old dictionary.
    folder.write("in", recordio_chunk(&[tuple([2, 0, 1]), tuple([1, 3, 0])]));
    let says = ["in: record 2 of the chunk at offset 0", "has 3, but the vocabulary has 3 ids"];
    folder.fails(1, "compile recordio in --vocab words -o out", &says);
    // The table is the same whether the list has this term or the build adds it, but the valid ids
    // differ.
    let call = "recordio in --vocab words --on-error skip";
    let rows = folder.build(call).0.splits()[0].len();
    folder.write("words", folder.read("words").trim_end().to_owned() + "\n<unk>\n");
    assert_eq!(folder.build(call).0.splits()[0].len(), rows + 1);
}

#[test]
fn types_and_shapes_follow_all_samples_on_any_number_of_threads() {
    let sample =
        |i: i64| format!("(I{}\n{}t.", i.pow(3), tuple(0..2 + i / 2999).trim_end_matches('.'));
    let samples: Vec<_> = (0..3000).map(sample).collect();
    let folder =
        Folder::with("in", samples.chunks(700).flat_map(recordio_chunk).collect::<Vec<_>>());
    folder.write("few", recordio_chunk(&samples[..1200]));
    let columns = |call: &str| {
        folder.build(call);
        let columns = folder.inspect()["columns"].clone();
        json!([columns[0]["type"], columns[1]["shape"], columns[1]["width"]])
    };
    assert_eq!(columns("recordio few"), json!(["int32", [2], 1]));
    assert_eq!(columns("recordio in --shard-size 20kB"), json!(["int64", null, 1]));
    let expected = (0..3000_i64).map(|i| json!([i.pow(3), Vec::from_iter(0..2 + i / 2999)]));
    assert!(fields(&folder, &["c0", "c1"]) == Value::from_iter(expected));
    assert!(folder.inspect()["splits"]["train"]["shards"].as_u64().unwrap() > 2);
    let before = folder.snapshot("out");
    folder.build("recordio in --shard-size 20kB --threads 1 --force");
    assert!(before == folder.snapshot("out"));
    assert!(folder.ok("compile recordio in --shard-size 20kB -o out").0.contains("up to date"));
}

#[test]
fn a_large_file_is_read_in_ranges_and_its_errors_keep_their_positions() {
    let record = |i: usize| format!("({}t.", format!("I{i}\n").repeat(500));
    let mut records: Vec<_> = (0..1000).map(record).collect();
    records[777] = "(Nt.".into();
    let chunks: Vec<_> = records.chunks(10).map(recordio_chunk).collect();
    let folder = Folder::with("in", chunks.concat());
    let place = format!("record 8 of the chunk at offset {}", chunks[..77].concat().len());
    folder.fails(1, "compile recordio in -o out", &[&place, "None"]);
    let data = folder.build("recordio in --on-error skip").0;
    assert!(ids(&data, "train").iter().map(|row| row[499]).eq((0..1000).filter(|&i| i != 777)));
    assert!(folder.parquet_rows("out/tables/rejected.parquet")[0].contains("line: 778,"));
    assert!(folder.ok("compile recordio in --on-error skip -o out").0.contains("up to date"));
}

#[test]
fn shards_are_ordered_by_number_and_their_names_are_checked() {
    let folder = Folder::new();
    for number in [99_998, 100_000, 100_001] {
        folder.write(&format!("in/train-{number}"), recordio_chunk(&[tuple([number])]));
    }
    folder.write("in/test-00000", gzip(recordio_chunk(&[tuple([0])])));
    assert!(folder.compile_error("recordio in").contains("in/train-99999: this shard is missing"));
    let data = folder.follow_advice("recordio in", "--include '*'");
    assert_eq!(ids(&data, "train"), [[99_998], [100_000], [100_001]]);
    assert_eq!(ids(&data, "test"), [[0]]);

    folder.write("in/train-99999", recordio_chunk(&[tuple([99_999])]));
    folder.write("in/README", "These are shards.");
    assert_eq!(ids(&folder.build("recordio in").0, "train").len(), 4);
    folder.write("in/train-notes", "These are shards.");
    folder.fails(
        1,
        "compile recordio in -o out",
        &["in/train-notes", "not Paddle's RecordIO", "--include"],
    );
}

#[test]
fn any_truncated_chunk_or_flipped_bit_is_an_error_with_its_offset() {
    let first = recordio_chunk(&[tuple([1, 2]), tuple([3, 4])]);
    let folder = Folder::new();
    let file = [&first[..], &recordio_chunk(&[tuple([5, 6])])].concat();
    let build = Build::new(Kind::Recordio, folder.path("out")).input(folder.path("in"));
    let build = build.options(Options::new().threads(1).on_error(shardc::OnError::Skip));
    for at in 0..file.len() {
        let mut flipped = file.clone();
        flipped[at] ^= 1 << (at % 8);
        let cut = (at != 0 && at != first.len()).then(|| file[..at].to_vec());
        for bytes in [flipped].into_iter().chain(cut) {
            folder.write("in", bytes);
            let message = build.run().unwrap_err().to_string();
            let offset = if at < first.len() { 0 } else { first.len() };
            assert!(
                message.contains("/in: ") && message.contains(&format!("offset {offset}")),
                "{message}"
            );
        }
    }
}

#[test]
fn a_pickle_is_never_run_and_cannot_grow_without_bound() {
    let many = |what: &str| what.repeat(3000);
    let folder = Folder::new();
    for (pickle, cause) in [
        (
            b"cos\nsystem\n(S'touch ran'\ntR.".to_vec(),
            "needs \"os.system\", but shardc never runs code from",
        ),
        (b"\x80\x04\x8c\x08builtins\x8c\x04eval\x93\x8c\x011\x85R.".into(), "\"builtins.eval\""),
        (b"(S'touch ran'\nios\nsystem\n.".into(), "\"os.system\""),
        (b"\x80\x02cnumpy\ndtype\n)\x81.".into(), "NEWOBJ"),
        (b"\x80\x02cnumpy\ndtype\nU\x02O8\x85R.".into(), "NumPy type \"O8\""),
        (b"(lp0\ng0\na.".into(), "but shardc stores only flat lists"),
        (format!("{}{}.", many("("), many("t")).into(), "is nested more than 32 levels deep"),
        ([b"\x80\x02)", &[0x85; 100_000][..], b"."].concat(), "but shardc stores only flat lists"),
        (format!("(V{}\np0\n{}l.", many("x"), many("g0\n")).into(), "repeats its own parts"),
        (b"(L9223372036854775808L\nt.".into(), "does not fit int64"),
        (b"\x80\x03B\xff\xff\xff\xffabc.".into(), "not a complete pickle"),
        (b"\x80\x03K\x01r\xff\xff\xff\xff.".into(), "not a complete pickle"),
    ] {
        folder.write("in", recordio_chunk(&[pickle]));
        // If the pickle ran, `fails` would notice the file that it creates.
        folder.fails(
            1,
            "compile recordio in -o out",
            &["in: record 1 of the chunk at offset 0", cause],
        );
    }
    // Some of these letters are pickle opcodes.
    for sentence in ["once upon a time.", "No.", "cats sleep.", "I am.", "(a note)."] {
        folder.write("in", recordio_chunk(&[sentence]));
        let data = folder.build("recordio in").0;
        let stored = data.splits()[0].column("c0").unwrap().get(0).unwrap();
        assert_eq!(stored, shardc::reader::Value::Bytes(sentence.as_bytes()));
    }
}
