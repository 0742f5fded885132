//! Tests `--holdout` against a reference implementation of its rule.

use serde_json::{Value, json};

use crate::support::{Folder, corpus, decoded_rows, vocab_entries};

const FLAGS: &str = "--holdout valid=0.2 --holdout test=10%";

fn split_of(text: &str) -> &'static str {
    match twox_hash::XxHash3_64::oneshot(text.trim().as_bytes()) as f64 / 2_f64.powi(64) {
        ..0.2 => "valid",
        0.2..0.3 => "test",
        _ => "train",
    }
}

#[test]
fn a_record_is_assigned_by_its_text_keeps_its_fields_and_only_train_is_counted() {
    let text = corpus(3, 1500);
    let record = |(n, text)| format!("{}\n", json!({"text": text, "label": n % 3, "n": n}));
    let folder = Folder::with("in.txt", &text);
    folder.write(
        "in.jsonl",
        text.lines().zip(1..).map(|(text, n)| record((n, text))).collect::<String>(),
    );
    folder.write(
        "kept.txt",
        text.lines().filter(|text| split_of(text) == "train").collect::<Vec<_>>().join("\n"),
    );
    let counted = format!("{:?}", vocab_entries(&folder.compile_text("kept.txt")));
    let blank = text.lines().filter(|line| line.is_empty()).count() as u64;

    for arguments in ["text in.txt", "labels in.jsonl --keep n --shard-size 9kB"] {
        let dataset = folder.build(&format!("{arguments} {FLAGS}")).0;
        assert_eq!(format!("{:?}", vocab_entries(&dataset)), counted);
        for split in ["train", "valid", "test"] {
            let due = text
                .lines()
                .zip(1_u64..)
                .filter(|(text, _)| !text.is_empty() && split_of(text) == split);
            let found = folder.head(&format!("out --split {split}"));
            let rows = due.clone().count() as u64;
            let skipped = if split == "train" { blank } else { 0 };
            assert_eq!(folder.record_counts(split), [rows + skipped, rows, skipped, 0]);
            for ((row, (text, line)), number) in found.iter().zip(due).zip(0..) {
                assert_eq!((&row["line"], &row["row"]), (&line.into(), &number.into()));
                assert_eq!(row["ids"].as_array().unwrap().len(), text.split_whitespace().count());
                if arguments.starts_with("labels") {
                    assert_eq!(
                        [&row["n"], &row["label"]],
                        [&Value::from(line), &(line % 3).into()]
                    );
                }
            }
        }
    }
}

#[test]
fn a_treebank_sentence_is_assigned_by_its_forms() {
    let sentence = |n| format!("1\ta\t_\tX\t_\t_\t0\troot\n2\t{n}\t_\tX\t_\t_\t1\tdep\n\n");
    let folder = Folder::with("in", (0..60).map(sentence).collect::<String>());
    let dataset = folder.build(&format!("conllu in {FLAGS} --count-splits train,valid,test")).0;
    for split in ["train", "valid", "test"] {
        let due = (0..60).filter(|n| split_of(&format!("a {n}")) == split);
        assert_eq!(decoded_rows(&dataset, split), Vec::from_iter(due.map(|n| format!("a|{n}"))));
    }
}

#[test]
fn an_invalid_holdout_is_refused_and_an_empty_one_is_reported() {
    let folder = Folder::with("in", "a\n");
    let wrong = [
        ("in --holdout valid=1", "out of range"),
        ("in --holdout valid=NaN", "out of range"),
        ("in --holdout a=0.6 --holdout b=0.6", "b=0.6 is out of range"),
        ("in --holdout train=0.1", "already"),
        ("in --holdout valid=0.1 --split valid=in", "already"),
        ("in --holdout tables=0.1", "cannot be called"),
        ("--split dev=in --holdout valid=0.1", "there is no such split"),
        ("in --holdout 0.1", "NAME=SHARE"),
    ];
    for (arguments, says) in wrong {
        folder.fails(2, &format!("compile text {arguments} -o out"), &[says]);
    }
    assert!(
        folder.build("text in --holdout valid=1e-9").1.contains("put no rows in the split valid")
    );
}

#[test]
fn texts_that_differ_only_in_spaces_or_before_normalising_stay_together() {
    let copies = |n| format!("Item {n}\nitem {n} \n\titem \u{a0}{n}\n");
    let folder = Folder::with("in", (0..300).map(copies).collect::<String>());
    let dataset = folder.compile_text(&format!(
        "in {FLAGS} --normalize lower --tokenizer unicode --count-splits train,valid,test"
    ));
    for split in ["train", "valid", "test"] {
        let due = (0..300).filter(|n| split_of(&format!("item {n}")) == split);
        let due = due.flat_map(|n| vec![format!("item|{n}"); 3]);
        assert_eq!(decoded_rows(&dataset, split), Vec::from_iter(due));
    }
}
