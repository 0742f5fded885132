//! Tests `export --compress`, and compiling its output back with `compile table`. Tables that
//! engines write are in `tests/python/test_tables.py`.

use std::fs;

use parquet::basic::ColumnOrder;
use parquet::file::reader::{FileReader, SerializedFileReader};
use shardc::reader::Dataset;

use crate::support::*;

fn open(folder: &Folder, name: &str) -> Dataset {
    let dataset = Dataset::open(folder.path(name)).unwrap();
    shardc::verify(&dataset).unwrap();
    dataset
}

#[test]
fn a_compressed_export_is_smaller_and_maps_again_to_the_same_batches() {
    let folder = Folder::with("in", corpus(1, 1500));
    folder.write("dev", corpus(2, 100));
    folder.compile_text("in --split valid=dev --tree --blank keep --min-count 2 --shard-size 30kB");
    for spec in
        ["rows", "padded:max_len=30", "seq", "packed:length=64", "skipgram:window=1,paths=true"]
    {
        folder.ok(&format!("export out --view {spec} -o mapped"));
        folder.ok(&format!("export out --view {spec} --compress zstd -o small"));
        folder.ok("compile table small -o back");
        let [mapped, small, back] = ["mapped", "small", "back"].map(|name| open(&folder, name));
        let bytes = |name: &str| {
            folder.snapshot(name).into_values().flatten().map(|b| b.len()).sum::<usize>()
        };
        assert!(bytes("small/train") < bytes("mapped/train") * 3 / 4, "{spec}");
        assert_eq!(vocab_entries(&back), vocab_entries(&mapped));
        for split in ["train", "valid"] {
            let [before, after] = [&mapped, &back]
                .map(|data| whole_batch(&view(data.split(split).unwrap(), "rows"), 0, 0));
            assert!(before.tensors() == after.tensors(), "{spec}");
            assert_eq!(mapped.split(split).unwrap().tokens(), back.split(split).unwrap().tokens());
        }
        let head = |name| folder.ok(&format!("head {name} -n 20")).0;
        assert_eq!(head("small"), head("mapped"), "{spec}");
        assert_error(small.splits()[0].view(shardc::reader::view::Rows::new()), "compile table");
        assert_error(small.splits()[0].ids(0), "compile table");
        if spec.starts_with("padded") {
            folder.fails(2, "head back --view padded", &["rename that column", "rows view"]);
        }
    }
    let again = "export out --view skipgram:window=1,paths=true -o small";
    assert!(folder.ok(&format!("{again} --compress zstd")).0.contains("up to date"));
    assert!(folder.ok(again).0.contains("exported"));
}

#[test]
fn stored_rows_come_back_with_every_view_and_table() {
    let folder = Folder::new();
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
    std::os::unix::fs::symlink(examples, folder.path("examples")).unwrap();
    folder.write("vectors", "the 1 2\na 3 4\n");
    for (call, specs) in [
        (
            "text examples/corpus --tree",
            &["ngram:n=3", "seq", "packed:length=7", "skipgram:negatives=2,paths=true"][..],
        ),
        ("labels examples/reviews --embeddings vectors", &["embedded:max_len=9"]),
        ("conllu examples/treebank.conllu", &["padded:max_len=3"]),
    ] {
        let first = folder.build(call).0;
        folder.ok("export out --view rows --compress zstd -o small");
        for input in ["small", "small/train", "out"] {
            folder.ok(&format!("compile table {input} -o back"));
            let back = open(&folder, "back");
            for spec in specs.iter().chain(&["padded", "rows"]) {
                let [before, after] =
                    [&first, &back].map(|data| whole_batch(&view(&data.splits()[0], spec), 3, 1));
                let kept = after.tensors().iter().filter(|tensor| tensor.name() != "line");
                assert!(before.tensors().iter().eq(kept), "{call}: {spec}");
            }
        }
        // The plain columns stay too.
        assert_eq!(folder.head("back")[1]["source"], folder.head("out")[1]["source"]);
    }
}

#[test]
fn lattices_come_back_with_their_keys_unless_they_were_left_in_their_archives() {
    let folder = Folder::with("ark", "a 1 2\nb 3\n");
    let first = folder.build("lattice ark --index-only").0;
    folder.fails(1, "compile table out -o back", &["in their archives", "export --view rows"]);
    folder.ok("export out --view rows --compress zstd -o small");
    folder.ok("compile table small -o back");
    let rows = |data: &Dataset| whole_batch(&view(&data.splits()[0], "rows"), 0, 0);
    assert_eq!(rows(&first).tensors(), rows(&open(&folder, "back")).tensors());
}

#[test]
fn the_ids_of_a_dataset_never_get_other_terms() {
    let folder = Folder::with("a", "x x y\n");
    folder.write("b", "x y y\n");
    for call in ["a -o all/first", "b -o other", "b --vocab all/first -o same"] {
        folder.ok(&format!("compile text {call}"));
    }
    assert_eq!(decoded_rows(&folder.build("table all/first same").0, "train"), ["x|x|y", "x|y|y"]);
    for call in ["all/first other", "other/train --vocab same"] {
        folder.fails(
            1,
            &format!("compile table {call} -o out"),
            &["other: id 0", "is \"y\", but \"x\""],
        );
    }
    folder.fails(1, "compile table all -o out", &["this input contains a shardc dataset"]);
}

#[test]
fn a_damaged_or_missing_shard_is_not_mapped_again() {
    let folder = Folder::with("in", corpus(1, 300));
    folder.compile_text("in --shard-size 2kB");
    folder.ok("export out --view rows --compress zstd -o small");
    let shard = "small/train/part-000001.parquet";
    let mut bytes = fs::read(folder.path(shard)).unwrap();
    bytes[40] ^= 1;
    folder.write(shard, bytes);
    for call in ["verify small", "compile table small -o back", "compile table small/train -o back"]
    {
        folder.fails(1, call, &[shard, "checksum"]);
    }
    fs::remove_file(folder.path(shard)).unwrap();
    folder.fails(1, "compile table small -o back", &[shard, "missing"]);
    folder.fails(1, "compile table in -o back", &["in: the file is neither Parquet nor Arrow"]);
}

/// Polars 1 refuses a file with the newer order of floats.
#[test]
fn floats_have_the_column_order_that_every_engine_knows() {
    let folder = Folder::with("in", include_bytes!("../stored/inputs/table.parquet"));
    folder.build("table in");
    let shard = folder.path("out/train/part-000000.parquet");
    let reader = SerializedFileReader::try_from(shard.as_path()).unwrap();
    let orders = reader.metadata().file_metadata().column_orders().unwrap();
    assert!(orders.iter().all(|order| matches!(order, ColumnOrder::TYPE_DEFINED_ORDER(_))));
}
