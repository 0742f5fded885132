//! Tests that input beyond a documented limit is refused, within 2 GB of address space.

use std::sync::Arc;

use arrow_array::{ArrayRef, FixedSizeListArray, Int32Array, NullArray, RecordBatch};
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field};
use parquet::basic::{Repetition, Type as Physical};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use shardc::reader::{Batch, Dataset, Loader};

use crate::support::{Folder, gzip, recordio_chunk, tar, view, zip};

#[track_caller]
fn refuses(folder: &Folder, call: &str, says: &[&str]) {
    let call = format!("compile {call} --threads 2 -o out");
    let run = folder.command_with_setup("ulimit -v 2000000", &call).output().unwrap();
    let said = String::from_utf8(run.stderr).unwrap();
    assert!(run.status.code() == Some(1) && says.iter().all(|s| said.contains(s)), "{said}");
    assert!(!folder.path("out").exists() && !folder.path(".shardc-out").exists());
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

/// Returns zstd frames that decompress to `start`, followed by `mebibytes` MiB of `byte`.
fn bomb(start: &[u8], byte: u8, mebibytes: usize) -> Vec<u8> {
    [zstd(start), zstd(&vec![byte; 1 << 20]).repeat(mebibytes)].concat()
}

#[test]
fn a_file_may_not_unpack_without_end() {
    const LIMIT: &str = "more than the limit of 256 MiB plus 500 times its size. Unpack it first";
    let terabyte = zstd(&bomb(b"", b'a', 1 << 20));
    let folder = Folder::with("twice", &terabyte);
    folder.write("zipped", zip(&[("a", &terabyte)]));
    folder.write("in", "a\n");
    for call in ["text twice --on-error skip", "text zipped", "text in --vocab twice"] {
        refuses(&folder, call, &[LIMIT]);
    }
    folder.write("onion", (0..5).fold(b"a\n".to_vec(), |inner, _| gzip(inner)));
    refuses(&folder, "text onion", &["onion", "compressed too many times"]);
}

#[test]
fn a_tars_headers_are_bounded_and_its_names_never_reach_the_disk() {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::GNULongName);
    header.set_size(200 << 20);
    header.set_cksum();
    let folder = Folder::with("long", bomb(header.as_bytes(), b'n', 200));
    refuses(&folder, "text long", &["headers exceed the limit of 64 MiB"]);

    folder.write("long", zip(&[(&"a/".repeat(3000), b""), (&("a/".repeat(3000) + "x"), b"a")]));
    refuses(&folder, "labels long", &["name is longer than 4096 bytes"]);

    let outside = folder.path("absolute");
    let absolute = folder.path("absolute/x");
    let members: [(&str, &[u8]); 3] =
        [("../../../up/x", b"a"), (absolute.to_str().unwrap(), b"b"), ("c/x", b"c")];
    for archive in [tar(&members), zip(&members)] {
        folder.write("in", archive);
        for kind in ["text", "labels", "conllu", "lattice", "recordio", "table"] {
            folder.run(&format!("compile {kind} in -o out"), b"");
            assert!(!outside.exists() && !folder.snapshot("").keys().any(|p| p.ends_with("x")));
        }
    }
}

#[test]
fn a_word_has_at_most_16_mib() {
    let text = |bytes| format!("a\nb {} c\n", "w".repeat(bytes));
    let folder = Folder::with("in", text((16 << 20) + 1));
    refuses(&folder, "text in", &["in: line 2", "limit of 16 MiB", "--tokenizer"]);
    folder.write("in", text(16 << 20));
    assert_eq!(folder.compile_text("in").split("train").unwrap().tokens(), 4);
}

#[test]
fn a_record_may_not_take_many_times_its_size() {
    let folder = Folder::with("in.csv", format!("text,b\na,b\na{}c\n", ",".repeat(2 << 20)));
    refuses(&folder, "text in.csv", &["in.csv: line 3", "fields"]);
    folder.write("in.csv", format!("text{}\na\n", ",column".repeat(50_000)));
    refuses(&folder, "text in.csv", &["limit of 256 KiB for a header"]);

    folder.write(
        "chunk",
        recordio_chunk(&[[&b"\x80\x02"[..], &b"N0".repeat(1 << 23), b"N."].concat()]),
    );
    refuses(&folder, "recordio chunk", &["limit of 16777216 instructions"]);

    let nulls = Arc::new(NullArray::new(i32::MAX as usize));
    let item = Arc::new(Field::new("item", DataType::Null, true));
    let list: ArrayRef = Arc::new(FixedSizeListArray::new(item, i32::MAX, nulls, None));
    let number: ArrayRef = Arc::new(Int32Array::from(vec![1]));
    let batch = RecordBatch::try_from_iter([("n", number), ("list", list)]).unwrap();
    let mut stream = StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    stream.write(&batch).unwrap();
    folder.write("in.arrow", stream.into_inner().unwrap());
    refuses(&folder, "table in.arrow", &["in.arrow", "run-length encoded values"]);
}

/// Builds a Parquet file without rows, whose second column is nested `levels` groups deep, counting
/// the root.
fn nested(levels: usize) -> Vec<u8> {
    let write = move || {
        let leaf = Type::primitive_type_builder("n", Physical::INT32).build().unwrap();
        let wrap = |inner, _| {
            let group = Type::group_type_builder("g").with_repetition(Repetition::OPTIONAL);
            Arc::new(group.with_fields(vec![inner]).build().unwrap())
        };
        let leaf = Arc::new(leaf);
        let fields = vec![leaf.clone(), (1..levels).fold(leaf, wrap)];
        let schema = Type::group_type_builder("root").with_fields(fields).build().unwrap().into();
        let writer = SerializedFileWriter::new(Vec::new(), schema, Default::default());
        writer.unwrap().into_inner().unwrap()
    };
    std::thread::Builder::new().stack_size(256 << 20).spawn(write).unwrap().join().unwrap()
}

#[test]
fn nesting_never_overflows_the_stack() {
    let folder = Folder::new();
    for (levels, says) in [(100, "no rows"), (101, "limit of 100 levels"), (20_000, "Flatten")] {
        folder.write("in.parquet", nested(levels));
        refuses(&folder, "table in.parquet", &["in.parquet", says]);
    }
    let deep = "[".repeat(1 << 20) + &"]".repeat(1 << 20);
    folder.write("in.jsonl", format!("{{\"text\": \"a\", \"deep\": {deep}}}\n"));
    folder.write("tokenizer.json", format!("{{\"model\": {deep}}}"));
    refuses(&folder, "text in.jsonl --tokenizer tokenizer.json", &["tokenizer.json"]);
    assert_eq!(folder.compile_text("in.jsonl --keep deep").split("train").unwrap().len(), 1);
}

#[test]
fn there_may_be_more_shards_than_open_files() {
    let folder = Folder::with("in", String::from_iter((0..300).map(|i| format!("{i:03}\n"))));
    let build = "compile text in --shard-size 4 -o out";
    for call in [build, build, "verify out", "export out --view rows -o rows", "head out -n 300"] {
        let run = folder.command_with_setup("ulimit -n 48", call).output().unwrap();
        assert!(run.status.success(), "{call}: {run:?}");
    }
    assert_eq!(folder.inspect()["splits"]["train"]["shards"], 300);
    let dataset = Dataset::open(folder.path("out")).unwrap();
    let loader = Loader::builder(view(dataset.split("train").unwrap(), "rows"), 300);
    loader.build().unwrap().fill(0, &mut Batch::new()).unwrap();
    let open = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    let mut open = open.filter_map(|descriptor| descriptor.path().read_link().ok());
    assert!(!open.any(|path| path.starts_with(dataset.path())));
}
