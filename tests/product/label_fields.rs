//! Tests labels that come from a field: missing ones, numbers, and folders such as `lang=en`.

use serde_json::{Value, json};

use crate::support::*;

fn column(folder: &Folder, split: &str, name: &str) -> Value {
    folder.head(&format!("out --split {split}")).iter().map(|row| row[name].clone()).collect()
}

fn table(labels: &[&str]) -> String {
    format!("text;label\n{}", String::from_iter(labels.iter().map(|label| format!("a;{label}\n"))))
}

#[test]
fn a_label_column_comes_before_folders() {
    let folder = Folder::with("r/2023/a.csv", table(&["x", "y"]));
    folder.write("r/2024/a.csv", table(&["y"]));
    for input in ["r", "r/*/*.csv", "r --labels x,y"] {
        let (dataset, _) = folder.build(&format!("labels {input}"));
        assert_eq!(
            (terms(&dataset, "label"), labels(&dataset, "train")),
            (vec!["x".into(), "y".into()], vec![0, 1, 1])
        );
    }
    assert_eq!(labels(&folder.build("labels r --labels 2023,2024").0, "train"), [0, 0, 1]);

    let folder = Folder::new();
    ["a/1", "a/2", "a/3", "b/1"]
        .iter()
        .for_each(|name| folder.write(&format!("r/{name}.csv"), "text\nx\n"));
    assert_eq!(terms(&folder.build("labels r").0, "label"), ["a", "b"]);
    folder.write("r/b/2.csv", table(&["x"]));
    assert!(folder.compile_error("labels r").contains("r/b/2.csv"));
}

#[test]
fn folders_named_key_and_value_give_fields() {
    for (name, file) in
        [("a.jsonl", "{\"text\":\"a\"}\n"), ("a.csv", "text\na\n"), ("a.txt", "a\n")]
    {
        let folder = Folder::with(&format!("d/lang=en/year=2023/{name}"), file);
        folder.write(&format!("d/lang=pt%2FBR/year=__HIVE_DEFAULT_PARTITION__/{name}"), file);
        folder.build("text d --keep lang,year");
        assert_eq!(column(&folder, "train", "lang"), json!(["en", "pt/BR"]));
        assert_eq!(column(&folder, "train", "year"), json!([2023, null]));
        assert!(folder.compile_error("labels d").contains("--label-field"));
        assert_eq!(terms(&folder.build("labels d --label-field lang").0, "label"), ["en", "pt/BR"]);

        folder.write(&format!("e/label=1/{name}"), file);
        folder.write(&format!("e/label=0/{name}"), file);
        assert_eq!(terms(&folder.build("labels e").0, "label"), ["0", "1"]);
    }
}

#[test]
fn only_a_whole_split_that_is_not_for_training_may_lack_the_label_field() {
    let labelled = "{\"text\":\"a\",\"label\":\"x\"}\n";
    let bare = "{\"text\":\"a\"}\n";
    for (ending, labelled, bare) in
        [("csv", table(&["x"]), "text\na\na\n".into()), ("jsonl", labelled.into(), bare.repeat(2))]
    {
        let folder = Folder::with(&format!("d/train-1.{ending}"), &labelled);
        folder.write(&format!("d/test-1.{ending}"), &bare);
        let (dataset, notes) = folder.build("labels d");
        assert_eq!((labels(&dataset, "train"), labels(&dataset, "test")), (vec![0], vec![-1, -1]));
        assert_eq!(folder.inspect()["splits"]["test"]["unlabelled"], 2);
        assert!(notes.contains("-1 in 2 rows"), "{notes}");

        folder.write(&format!("d/test-2.{ending}"), &labelled);
        assert!(folder.compile_error("labels d").contains("d/test-1"));
        folder.write(&format!("d/test-1.{ending}"), &labelled);
        folder.write(&format!("d/train-2.{ending}"), &bare);
        assert!(folder.compile_error("labels d").contains("d/train-2"));
    }
    // Spark omits null fields, so a whole block or part may lack the label.
    let folder =
        Folder::with("d/a.jsonl", [bare.repeat(50), labelled.into(), bare.repeat(50)].concat());
    folder.write("d/part-00001.json", bare.repeat(2));
    let (dataset, _) = folder.build("labels d --shard-size 100");
    assert_eq!(labels(&dataset, "train"), [vec![-1; 50], vec![0], vec![-1; 52]].concat());
}

#[test]
fn minus_one_is_no_class_if_training_lacks_it() {
    let folder = Folder::with("d/train.csv", table(&["1", "0"]));
    folder.write("d/test.csv", table(&["-1", "-1"]));
    let (dataset, _) = folder.build("labels d");
    assert_eq!((labels(&dataset, "train"), labels(&dataset, "test")), (vec![1, 0], vec![-1, -1]));
    folder.write("d/train.csv", table(&["1", "0", "-1"]));
    assert_eq!(terms(&folder.build("labels d").0, "label"), ["-1", "0", "1"]);
}

#[test]
fn labels_with_a_fraction_are_floats() {
    let scores = [vec!["2"; 40], vec!["0.25", "", "3.8", "1.0"]].concat();
    let folder = Folder::with("d/train.csv", table(&scores));
    folder.write("d/test.jsonl", "{\"text\":\"b\",\"label\":5,\"id\":1}\n");
    let expected =
        [vec![json!(2.0); 40], vec![json!(0.25), json!("NaN"), json!(3.8_f32), json!(1.0)]]
            .concat();
    for flags in ["", "--shard-size 30", "--label-type number", "--keep t=text"] {
        let (dataset, _) = folder.build(&format!("labels d {flags}"));
        assert_eq!(column(&folder, "train", "label"), json!(expected), "{flags}");
        assert!(dataset.labels().is_err());
        let batch = whole_batch(&view(dataset.split("test").unwrap(), "padded"), 0, 0);
        assert_eq!(batch.values::<f32>("label").unwrap(), [5.0]);
    }
    assert_eq!(folder.ok("head out --split test").0, "0\tids: <unk>\tlabel: 5.0\n");
    folder.ok("export out --view padded -o padded");
    assert_eq!(folder.head("padded --split test")[0]["label"], 5.0);

    std::fs::rename(folder.path("out"), folder.path("scores")).unwrap();
    folder.build("labels d/test.jsonl --vocab scores");
    assert_eq!(column(&folder, "train", "label"), json!([5.0]));
    let (dataset, _) = folder.build("labels d --label-type class");
    assert_eq!(terms(&dataset, "label"), ["0.25", "1", "2", "3.8", "5"]);
    folder.build("labels d/train.csv --holdout dev=0.999 --count-splits dev");
    assert_eq!(column(&folder, "dev", "label"), json!(expected));
}

#[test]
fn whole_numbers_are_classes_unless_the_type_says_otherwise() {
    let folder = Folder::with("in.csv", table(&["5", "1.00", "1"]));
    assert_eq!(labels(&folder.build("labels in.csv").0, "train"), [1, 0, 0]);
    folder.build("labels in.csv --label-type number");
    assert_eq!(column(&folder, "train", "label"), json!([5.0, 1.0, 1.0]));
}

#[test]
fn fractions_among_words_are_refused() {
    for odd in ["unsure", "3,8"] {
        let folder = Folder::with("in.csv", table(&["0.5", odd]));
        assert_eq!(
            terms(&folder.follow_advice("labels in.csv", "--label-type class"), "label"),
            ["0.5", odd]
        );
        folder.follow_advice("labels in.csv", "--label-type number --on-error skip");
        assert_eq!(
            (column(&folder, "train", "label"), folder.record_counts("train")),
            (json!([0.5]), [2, 1, 0, 1])
        );
    }
}

#[test]
fn a_placeholder_for_a_missing_value_among_numbers_is_refused() {
    let folder = Folder::with("in.csv", table(&["0", "NA", "1"]));
    assert_eq!(labels(&folder.follow_advice("labels in.csv", "--labels=0,1"), "train"), [0, 1]);
    assert_eq!(
        labels(&folder.follow_advice("labels in.csv", "--label-type class"), "train"),
        [0, 2, 1]
    );
}

#[test]
fn a_listed_class_of_the_vocab_needs_no_row() {
    let folder = Folder::with("old.csv", "text,label\na,x\nb,y\n");
    folder.write("new.csv", "text,label\nb,new\n");
    folder.ok("compile labels old.csv -o old");
    folder.fails(1, "compile labels new.csv --vocab old -o out", &["old and new classes"]);
    let (dataset, _) = folder.build("labels new.csv --vocab old --labels x,y,new");
    assert_eq!(terms(&dataset, "label"), ["x", "y", "new"]);
    assert_eq!(labels(&dataset, "train"), [2]);
}
