//! Tests list columns that are aligned with the ids, their padding, and rows that already contain
//! markers.

use proptest::prelude::*;
use serde_json::{Value, json};
use shardc::reader::view::Padded;
use shardc::reader::{Dataset, concat};

use crate::support::{
    Folder, assert_error, batch_to_json, ids, parquet_of_lists, seeded, view, whole_batch,
};
use crate::tokenizers::with_tokenizer;

type Lists<'a> = &'a [(&'a str, &'a [&'a [i64]])];

/// Compiles a table of `columns` with a tokenizer whose `[CLS]`, `[SEP]` and `[PAD]` are 1, 2 and 3.
fn table(folder: &Folder, columns: Lists) -> Dataset {
    let columns =
        columns.iter().map(|(name, rows)| (*name, rows.iter().map(|row| row.to_vec()).collect()));
    folder.write("in.parquet", parquet_of_lists(&Vec::from_iter(columns)));
    folder.build("table in.parquet --tokenizer model").0
}

fn column(dataset: &Dataset, spec: &str, name: &str) -> Value {
    let batch = batch_to_json(&whole_batch(&view(&dataset.splits()[0], spec), 0, 0));
    batch.iter().map(|row| row[name].clone()).collect()
}

#[test]
fn labels_stay_with_their_ids_and_another_sequence_has_its_own_mask() {
    let folder = with_tokenizer();
    let data = table(
        &folder,
        &[
            ("target", &[&[9], &[7, 8, 9]]),
            ("ids", &[&[4, 5], &[6]]),
            ("labels", &[&[1, 2], &[0]]),
            ("attention_mask", &[&[1, 1], &[1]]),
            ("target_tags", &[&[1], &[2, 3, 4]]),
        ],
    );
    let padded = |name| column(&data, "padded", name);
    assert_eq!(padded("ids"), json!([[1, 4, 5, 2], [1, 6, 2, 3]]));
    assert_eq!(padded("labels"), json!([[-100, 1, 2, -100], [-100, 0, -100, -100]]));
    assert_eq!(padded("attention_mask"), padded("mask"));
    assert_eq!(padded("target_mask"), json!([[1, 0, 0], [1, 1, 1]]));
    assert_eq!(padded("target_tags"), json!([[1, 0, 0], [2, 3, 4]]));
    assert_eq!(
        [padded("labels_mask"), padded("target_tags_mask")],
        [json!([null, null]), json!([null, null])]
    );
    assert_eq!(
        column(&data, "padded:max_len=3", "labels"),
        json!([[-100, 1, -100], [-100, 0, -100]])
    );
    let packed = |name| column(&data, "packed:length=4,tail=pad,pad.labels=-1", name);
    assert_eq!(packed("labels"), json!([[-1, 1, 2, -1], [-1, 0, -1, -1]]));
    assert_eq!(packed("target"), json!([null, null]));

    let inspected = folder.ok("inspect out").0;
    assert!(
        inspected.contains("aligned with ids, padded with -100")
            && inspected.contains("aligned with target")
    );
    let split = &data.splits()[0];
    assert_error(split.view(Padded::new().pad("label", -1)), "pads only: target, ids, labels");
    assert_error(split.view(Padded::new().pad("labels", 0.5)), "whole number");
    // An export can store a pad value that is not an id of the vocabulary.
    folder.ok("export out --view padded:pad.ids=-1 -o export");
    assert_eq!(folder.head("export")[1]["ids"], json!([1, 6, 2, -1]));
    folder.ok("verify export");
}

#[test]
fn one_row_of_another_length_in_any_shard_makes_a_list_a_sequence_of_its_own() {
    let folder = with_tokenizer();
    let mut other = vec![vec![1, 1]; 300];
    let build = |other: &Vec<Vec<i64>>, out: &str| {
        folder.write(
            "in.parquet",
            parquet_of_lists(&[("ids", vec![vec![4, 5]; 300]), ("other", other.clone())]),
        );
        folder.ok(&format!("compile table in.parquet --tokenizer model --shard-size 2kB -o {out}"));
        Dataset::open(folder.path(out)).unwrap()
    };
    let along = build(&other, "along");
    other[299].pop();
    let apart = build(&other, "apart");
    assert_eq!(column(&along, "padded", "other")[0], json!([0, 1, 1, 0]));
    assert_eq!(column(&apart, "padded", "other_mask")[299], json!([1, 0]));
    let both = concat([&along.splits()[0], &apart.splits()[0]]).unwrap();
    assert_eq!(
        batch_to_json(&whole_batch(&view(&both, "padded"), 0, 0))[0]["other"],
        json!([1, 1])
    );
}

#[test]
fn labels_misaligned_with_their_ids_in_a_few_rows_are_refused() {
    let folder = with_tokenizer();
    let mut labels = vec![vec![1, 1]; 30];
    labels[17].pop();
    folder.write(
        "in.parquet",
        parquet_of_lists(&[("ids", vec![vec![4, 5]; 30]), ("labels", labels)]),
    );
    let call = "compile table in.parquet --tokenizer model -o out";
    folder.fails(
        1,
        call,
        &[
            "row 17 (counted from 0) has 2 ids and 1",
            "all but 1 of 30 rows",
            "--columns ids,target=labels",
        ],
    );
    folder.ok(&format!("{call} --columns ids,target=labels"));
}

#[test]
fn markers_that_most_rows_hold_are_not_added_again() {
    let folder = with_tokenizer();
    let data = table(
        &folder,
        &[
            ("ids", &[&[1, 4, 5, 6, 2], &[1, 7, 2], &[8]]),
            ("labels", &[&[-100, 1, 2, 3, -7], &[-100, 4, -100], &[5]]),
        ],
    );
    assert_eq!(
        column(&data, "padded", "ids"),
        json!([[1, 4, 5, 6, 2], [1, 7, 2, 3, 3], [8, 3, 3, 3, 3]])
    );
    assert_eq!(column(&data, "packed:length=9", "ids"), json!([[1, 4, 5, 6, 2, 1, 7, 2, 8]]));
    assert_eq!(column(&data, "ngram:n=4", "ids"), json!([[1, 4, 5, 6], [4, 5, 6, 2]]));
    assert_eq!(
        [&column(&data, "seq", "src")[0], &column(&data, "seq", "trg")[0]],
        [&json!([1, 4, 5, 6]), &json!([4, 5, 6, 2])]
    );
    // A truncated row keeps its end marker, as it does inside a template.
    assert_eq!(column(&data, "padded:max_len=3", "ids")[0], json!([1, 4, 2]));
    assert_eq!(column(&data, "padded:max_len=3", "labels")[0], json!([-100, 1, -7]));

    let starts = table(&folder, &[("ids", &[&[1, 4], &[1, 5]])]);
    assert_eq!(column(&starts, "packed:length=6", "ids"), json!([[1, 4, 2, 1, 5, 2]]));
    let ends = table(&folder, &[("ids", &[&[4, 2], &[5, 2]])]);
    assert_eq!(column(&ends, "padded", "ids"), json!([[1, 4, 2], [1, 5, 2]]));
}

#[test]
fn a_head_follows_the_end_marker_that_a_truncated_row_keeps() {
    let folder = with_tokenizer();
    let data = table(&folder, &[("ids", &[&[1, 4, 5, 6, 2]]), ("head", &[&[4, 3, 4, 1, 0]])]);
    assert_eq!(column(&data, "padded:max_len=4", "head"), json!([[3, -2, 3, 0]]));
}

#[test]
fn stored_padding_is_never_taken_for_words() {
    let folder = with_tokenizer();
    let data = table(
        &folder,
        &[
            ("ids", &[&[1, 4, 2, 3, 3, 3], &[3, 1, 5, 6, 7, 2], &[1, 8, 9, 2, 3, 3]]),
            ("attention_mask", &[&[1, 1, 1, 0, 0, 0], &[0, 1, 1, 1, 1, 1], &[1, 1, 1, 1, 0, 0]]),
        ],
    );
    let ids = json!([[1, 4, 2, 3, 3], [1, 5, 6, 7, 2], [1, 8, 9, 2, 3]]);
    assert_eq!(column(&data, "padded", "ids"), ids);
    assert_eq!(column(&data, "padded", "length"), json!([3, 5, 4]));
    assert_eq!(column(&data, "padded", "attention_mask"), column(&data, "padded", "mask"));
    assert_eq!(column(&data, "padded:max_len=3", "ids"), json!([[1, 4, 2], [1, 5, 2], [1, 8, 2]]));
    assert_eq!(view(&data.splits()[0], "padded:max_len=4").cut().unwrap(), 1);
    for spec in ["packed:length=4", "seq", "ngram:n=2"] {
        folder.fails(2, &format!("export out --view {spec} -o export"), &["already padded"]);
    }
    // Markers go around the words, not around the padding.
    let bare = table(&folder, &[("ids", &[&[4, 3, 3], &[5, 6, 3]])]);
    assert_eq!(column(&bare, "padded", "ids"), json!([[1, 4, 2, 3], [1, 5, 6, 2]]));
}

#[test]
fn the_unknown_token_is_padding_only_outside_the_markers() {
    let folder = with_tokenizer();
    let rows = vec![vec![1, 4, 2, 0, 0], vec![0, 1, 0, 0, 2], vec![1, 5, 2, 0, 0], vec![1, 6, 0]];
    folder.write("in.parquet", parquet_of_lists(&[("ids", rows)]));
    let data = folder.build("table in.parquet --tokenizer model --special pad=[UNK]").0;
    assert_eq!(column(&data, "padded", "length"), json!([3, 4, 3, 3]));
    assert_eq!(column(&data, "padded", "ids")[1], json!([1, 0, 0, 2]));
    let loader = shardc::reader::Loader::builder(view(&data.splits()[0], "seq"), 2).bucket(4);
    let mut batch = shardc::reader::Batch::new();
    assert_error(loader.build().and_then(|loader| loader.fill(0, &mut batch)), "already padded");
}

/// One position in a window or a padded row: its id, its label, and the position of its head.
type Step = (i64, i64, Option<usize>);

/// Returns the id, label and head of each of `steps`, a slice of a row that starts at position
/// `first`.
fn lay_out(steps: &[Step], first: usize) -> Vec<[i64; 3]> {
    let head = |head: Option<usize>| {
        let inside = head
            .and_then(|head| head.checked_sub(first))
            .filter(|&at| steps.get(at).is_some_and(|s| s.0 > 3));
        inside.map_or(-2, |at| at as i64)
    };
    steps.iter().map(|&(id, label, row_head)| [id, label, head(row_head)]).collect()
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn lists_are_cut_wrapped_padded_and_packed_as_a_plain_loop_does_it(
        rows in prop::collection::vec(prop::collection::vec((4..11_i64, 0..5_i64, 0..9_usize), 0..9), 1..12),
        length in 2..14_usize, stride in 1..9_usize,
    ) {
        let folder = with_tokenizer();
        type Word = (i64, i64, usize);
        let list = |of: &dyn Fn(&Word, usize) -> i64| {
            Vec::from_iter(rows.iter().map(|row| row.iter().map(|step| of(step, row.len())).collect()))
        };
        let columns = [("ids", list(&|s, _| s.0)), ("labels", list(&|s, _| s.1)), ("head", list(&|s, len| (s.2 % len) as i64))];
        folder.write("in.parquet", parquet_of_lists(&columns));
        let data = folder.build("table in.parquet --tokenizer model --shard-size 300").0;
        let marked = |row: &[(i64, i64, usize)], kept: usize| -> Vec<Step> {
            let words = row.iter().take(kept).map(|&(id, label, head)| (id, label, Some(1 + head % row.len())));
            [(1, -100, None)].into_iter().chain(words).chain([(2, -100, None)]).collect()
        };
        let check = |spec: &str, examples: Vec<Vec<[i64; 3]>>| {
            for (at, (name, pad)) in [("ids", 3), ("labels", -100), ("head", -2)].into_iter().enumerate() {
                let padded = |steps: &Vec<[i64; 3]>| Value::from_iter((0..length).map(|i| steps.get(i).map_or(pad, |s| s[at])));
                assert_eq!(column(&data, spec, name), Value::from_iter(examples.iter().map(padded)), "{spec} {name}");
            }
        };
        check(&format!("padded:max_len={length},fixed=true"), rows.iter().map(|row| lay_out(&marked(row, length - 2), 0)).collect());

        let stream = rows.iter().enumerate().flat_map(|(number, row)| marked(row, 99).into_iter().enumerate().map(move |(at, step)| (number, at, step)));
        let stream = Vec::from_iter(stream);
        let windows = stream.windows(length).step_by(stride).map(|window| {
            let parts = window.chunk_by(|a, b| a.0 == b.0);
            parts.flat_map(|part| lay_out(&Vec::from_iter(part.iter().map(|place| place.2)), part[0].1)).collect()
        });
        check(&format!("packed:length={length},stride={stride}"), windows.collect());
    }
}

#[test]
fn a_holdout_of_a_table_keeps_rows_with_the_same_ids_together() {
    let folder = with_tokenizer();
    let rows = Vec::from_iter((0..2000).map(|n| vec![4 + n % 7, 4 + n / 7 % 7, 4 + n / 49 % 7]));
    let numbers = Vec::from_iter((0..2000).map(|n| vec![n]));
    folder.write("in.parquet", parquet_of_lists(&[("input_ids", rows), ("n", numbers)]));
    folder.fails(
        2,
        "compile table in.parquet --tokenizer model -o out",
        &["--columns ids=input_ids"],
    );
    folder.fails(
        2,
        "compile table in.parquet --tokenizer words -o out",
        &["tokenizer.json that produced the ids"],
    );
    let data = folder.build("table in.parquet --columns ids=input_ids,n --tokenizer model --holdout test=0.25 --shard-size 9kB").0;
    let [train, test] = ["train", "test"].map(|split| ids(&data, split));
    assert!(train.len() + test.len() == 2000 && (330..670).contains(&test.len()), "{}", test.len());
    assert!(test.iter().all(|row| !train.contains(row)));
    assert!(
        folder
            .head("out --split test")
            .iter()
            .all(|row| row["ids"][0] == 4 + row["n"][0].as_i64().unwrap() % 7)
    );
    // Without ids, all columns count.
    let data = folder.build("table in.parquet --holdout test=0.25").0;
    assert!((400..600).contains(&data.split("test").unwrap().len()));
}

#[test]
fn inspect_says_what_a_view_truncates_leaves_out_and_pads() {
    let folder = Folder::with("in", "a\na b c\na b c d e\n");
    let data = folder.compile_text("in");
    let losses = |spec: &str| {
        let summary: Value =
            serde_json::from_str(&folder.ok(&format!("inspect out --json --view {spec}")).0)
                .unwrap();
        let keys = ["examples", "rows_cut", "rows_left_out", "ids_left_out", "padding_share"];
        keys.map(|key| summary["splits"]["train"]["view"][key].as_f64().unwrap())
    };
    assert_eq!(losses("padded:max_len=4"), [3.0, 1.0, 0.0, 0.0, 1.0 - 8.0 / 12.0]);
    assert_eq!(losses("seq:max_len=4"), [2.0, 0.0, 1.0, 0.0, 0.25]);
    assert_eq!(losses("ngram:n=5"), [4.0, 0.0, 1.0, 0.0, 0.0]);
    assert_eq!(losses("packed:length=5"), [2.0, 0.0, 0.0, 2.0, 0.0]);
    assert_eq!(losses("packed:length=8,tail=pad"), [2.0, 0.0, 0.0, 0.0, 0.25]);
    assert!(folder.ok("inspect out --view padded:max_len=2").0.contains("rows cut"));
    assert_eq!(view(&data.splits()[0], "padded:max_len=2").cut().unwrap(), 2);
}
