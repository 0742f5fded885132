//! Tests `export`, `compile --view` and `head --view`.

use std::fs;

use shardc::reader::Dataset;
use shardc::reader::view::Ngram;

use crate::support::{Folder, assert_error, batch_to_json, corpus, view, whole_batch};

const SOURCE: &str = "t --split valid=v --split none=n --tree --blank keep";

fn compiled() -> Folder {
    let folder = Folder::with("t", corpus(1, 60));
    folder.write("v", "w1\nw0 w1 w2\n");
    folder.write("n", "");
    folder.compile_text(SOURCE);
    folder
}

#[test]
fn an_export_holds_the_rows_that_the_view_yields_and_head_shows() {
    let folder = compiled();
    let source = Dataset::open(folder.path("out")).unwrap();
    for (spec, stored) in [
        ("rows", "rows"),
        ("padded", "padded:max_len=19,fixed=true"),
        ("padded:max_len=25", "padded:max_len=25,fixed=true"),
        ("ngram:n=4", "ngram:n=4"),
        ("seq", "seq:max_len=20,fixed=true"),
        ("seq:max_len=3", "seq:max_len=3,fixed=true"),
        ("packed:length=16,tail=pad", "packed:length=16,tail=pad"),
        (
            "skipgram:negatives=2,subsample=0.001,paths=true",
            "skipgram:negatives=2,subsample=0.001,paths=true",
        ),
    ] {
        let flags = format!("--view {spec} --seed 3 --epoch 1");
        folder.ok(&format!("export out {flags} -o export --shard-size 3kB"));
        let export = Dataset::open(folder.path("export")).unwrap();
        shardc::verify(&export).unwrap();
        assert_eq!((export.kind(), export.splits().len()), ("view", 3));
        for (split, name) in source.splits().iter().map(|split| (split, split.name())) {
            let mut expected = batch_to_json(&whole_batch(&view(split, stored), 3, 1));
            assert_eq!(folder.head(&format!("out --split {name} {flags}")), expected, "{spec}");
            let stored_rows = folder.head(&format!("out --split {name}"));
            let mut rows = folder.head(&format!("export --split {name}"));
            rows.iter_mut().for_each(|row| {
                let row = row.as_object_mut().unwrap();
                if let Some(source_row) = row.get("source_row") {
                    let stored = &stored_rows[source_row.as_u64().unwrap() as usize];
                    assert_eq!(
                        [&row["source"], &row["line"]],
                        [&stored["source"], &stored["line"]]
                    );
                }
                row.retain(|key, _| !["row", "ids_offset", "source", "line"].contains(&&key[..]))
            });
            assert_eq!(rows, expected, "{spec}");
            // When an export is read back, each row is an example, numbered by its position.
            expected.iter_mut().enumerate().for_each(|(row, record)| record["index"] = row.into());
            assert_eq!(
                batch_to_json(&whole_batch(&view(export.split(name).unwrap(), "rows"), 0, 0)),
                expected,
                "{spec}"
            );
        }
    }
    assert!(folder.snapshot("export/train").len() > 5);
    assert!(folder.snapshot("export/tables") == folder.snapshot("out/tables"));
}

#[test]
fn compile_with_a_view_is_compile_then_export_on_any_number_of_threads() {
    let folder = compiled();
    let source = format!("{SOURCE} --shard-size 900");
    let view = "--view skipgram:negatives=1,subsample=0.001";
    folder.compile_text(&source);
    folder.ok(&format!("export out {view} -o first --threads 1"));
    folder.ok(&format!("export out {view} -o second --threads 5"));
    folder.ok(&format!("compile text {source} {view} -o third"));
    assert!(
        ["second", "third"].iter().all(|name| folder.snapshot(name) == folder.snapshot("first"))
    );

    let is_current = |call: &str| folder.ok(&format!("{call} -o first")).0.contains("up to date");
    assert!(
        is_current(&format!("compile text {source} {view}"))
            && is_current(&format!("export out {view}"))
    );
    assert!(
        !is_current(&format!("export out {view} --force"))
            && !is_current(&format!("export out {view} --epoch 1"))
    );
    assert!(folder.snapshot("first/train") != folder.snapshot("second/train"));
    assert!(
        !is_current(&format!("compile text {source} {view}"))
            && !is_current(&format!("compile text {source}"))
    );
    folder.write("v", "w2\n");
    assert!(!folder.ok(&format!("compile text {source} {view} -o third")).0.contains("up to date"));
}

#[test]
fn what_a_view_leaves_out_is_reported_and_counted() {
    let folder = Folder::with("in", b"a b c d\n\na\n\xff\na b\n");
    for (spec, note, counts) in [
        ("seq:max_len=3", "1 row left out: longer than 3", [5, 2, 2, 1]),
        ("ngram:n=5", "2 rows left out: too short", [6, 2, 3, 1]),
        ("padded:max_len=3", "1 row cut to 3 ids", [5, 3, 1, 1]),
        ("padded", "padded to the longest: 4 ids", [5, 3, 1, 1]),
        ("packed:length=3,stride=4,tail=pad", "2 ids left out: stride", [5, 3, 1, 1]),
        ("packed:length=4", "2 ids left out", [4, 2, 1, 1]),
    ] {
        let (_, notes) =
            folder.ok(&format!("compile text in -o out --on-error skip --view {spec}"));
        assert!(notes.contains(note) && notes.contains("1 record rejected"), "{notes}");
        assert_eq!(
            (folder.record_counts("train"), folder.inspect()["view"]["spec"].as_str()),
            (counts, Some(spec))
        );
    }
}

#[test]
fn head_shows_words_without_padding() {
    let folder = Folder::with("in", "a b a\nb\n");
    folder.compile_text("in --tree");
    for (spec, expected) in [
        ("ngram:n=3", "0\t<s> a b\n1\ta b a\n"),
        ("seq", "0\tsrc: <s> a b a\ttrg: a b a <e>\n1\tsrc: <s> b\ttrg: b <e>\n"),
        (
            "skipgram:window=1,negatives=0,paths=true",
            "0\ttarget: a\tcontext: b\tpath: 0\tcode: 1\n1\ttarget: b\tcontext: a\tpath: 0\tcode: 0\n",
        ),
    ] {
        folder.ok(&format!("export out --view {spec} -o export"));
        assert_eq!(folder.ok(&format!("head out -n 2 --view {spec}")).0, expected);
        assert_eq!(folder.ok("head export -n 2").0, expected);
    }
}

#[test]
fn an_impossible_export_says_what_to_change_and_writes_nothing() {
    let folder = Folder::with("in", "a\nb\n");
    folder.compile_text("in");
    folder.ok("export out --view ngram:n=2 -o grams");
    // This file's error would come first if it were read before the view is checked.
    folder.write("binary", b"\xff");
    for (status, call, says) in [
        (2, "export out --view ngram:n=0 -o new", "n must be from 1"),
        (2, "export out --view skipgram:paths=true -o new", "--tree"),
        (2, "head out --view skipgram:paths=true", "--tree"),
        (2, "head out --seed 1", "--view"),
        (2, "compile text binary --view skipgram:paths=true -o new", "--tree"),
        (2, "compile text binary --preset paddle-word2vec --view seq -o new", "--special start="),
        (
            2,
            "export grams --view padded -o new",
            "is an export, whose rows are already the examples of a view",
        ),
        (2, "export out --view rows -o new --shard-size 0", "--shard-size"),
        (2, "export out --view padded:max_len=2000000000 -o new", "Lower the view's max_len"),
        (1, "export out --view ngram:n=4 -o new", "Lower n"),
        (1, "compile text in --view skipgram -o new", "no row has two words"),
        (1, "export out --view rows -o out", "Choose another -o"),
        (1, "export out --view rows -o out/inside", "Choose another -o"),
        (1, "export out --view rows -o in", "it is a file"),
    ] {
        folder.fails(status, call, &[says]);
    }
    assert!(folder.ok("head out --view ngram:n=4").1.contains("Lower n"));
    assert_error(
        Dataset::open(folder.path("grams")).unwrap().splits()[0].view(Ngram::new(2)),
        "is an export, whose rows are already the examples of a view",
    );

    // Exporting a damaged shard would give the damage valid checksums.
    let mut shard = fs::read(folder.path("out/train/part-000000.parquet")).unwrap();
    shard[64] ^= 1;
    folder.write("out/train/part-000000.parquet", shard);
    folder.fails(1, "export out --view rows -o new", &["part-000000.parquet", "checksum"]);
}

#[test]
fn kept_fields_stay_wherever_an_example_is_one_row() {
    let record = |n: usize| {
        let weight = if n.is_multiple_of(3) { "null".into() } else { format!("{n}.5") };
        format!(
            "{{\"text\": \"{}\", \"id\": {n}, \"w\": {weight}, \"mask\": \"m{n}\"}}\n",
            "a ".repeat(1 + n % 5)
        )
    };
    let folder = Folder::with("in.jsonl", String::from_iter((0..300).map(record)));
    folder.compile_text("in.jsonl --keep id,w,mask --shard-size 4kB");
    let source = folder.head("out");
    let check = |name: &str, mask: &str, count: usize| {
        let rows = folder.head(name);
        assert_eq!(rows.len(), count, "{name}");
        for row in rows {
            let stored = &source[row["source_row"].as_u64().unwrap() as usize];
            assert_eq!(
                [&row["id"], &row["w"], &row[mask]],
                [&stored["id"], &stored["w"], &stored["mask"]]
            );
        }
        folder.ok(&format!("verify {name}"));
    };
    folder.ok("export out --view rows --compress zstd -o small");
    check("small", "mask", 300);
    folder.ok("compile table small -o back");
    check("back", "mask", 300);
    folder.ok("export out --view seq:max_len=3 --shard-size 200 -o short");
    check("short", "stored_mask", 120);
    folder.ok("compile text in.jsonl --keep id,w,mask --view padded:max_len=2 -o direct");
    check("direct", "stored_mask", 300);
    folder.ok("export out --view ngram:n=2 -o grams");
    assert!(folder.head("grams")[0].get("id").is_none());
}

#[test]
fn one_very_long_row_does_not_set_the_width_of_all() {
    let folder = Folder::with("in", "a b\n".repeat(2000) + &"a ".repeat(90_000));
    folder.compile_text("in");
    for view in ["padded", "seq"] {
        let says = ["the longest row has 90,00", &format!("--view {view}:max_len=")];
        folder.fails(1, &format!("export out --view {view} -o wide"), &says);
    }
    folder.ok("export out --view padded:max_len=8 -o narrow");
}
