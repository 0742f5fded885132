//! `compile labels`: which folders are splits and classes, and what is passed over.

use serde_json::json;
use shardc::reader::{Dataset, Value, concat};

use crate::support::{Folder, gzip, records, refuses, rows, tar, terms, view, whole, zip};

/// A file for each path, whose text is its name.
fn tree(paths: &[&str]) -> Folder {
    let folder = Folder::new();
    paths.iter().for_each(|path| folder.write(path, path.rsplit('/').next().unwrap()));
    folder
}

fn labels(dataset: &Dataset, split: &str) -> Vec<i64> {
    let split = dataset.split(split).unwrap();
    let label = |row| match split.column("label").unwrap().get(row).unwrap() {
        Value::Int(label) => label,
        other => panic!("{other:?}"),
    };
    (0..split.len()).map(label).collect()
}

const REVIEWS: [&str; 8] = [
    "in/README",
    "in/test/neg/e",
    "in/test/pos/f",
    "in/train/neg/a",
    "in/train/pos/b",
    "in/train/pos/c",
    "in/train/unsup/d",
    "in/train/urls.txt",
];

#[test]
fn one_table_serves_all_splits_and_a_class_that_one_lacks_is_named() {
    let folder = tree(&REVIEWS);
    let (dataset, notes) = folder.build("labels in");
    assert_eq!(terms(&dataset, "label"), ["neg", "pos", "unsup"]);
    assert_eq!(
        (labels(&dataset, "train"), labels(&dataset, "test")),
        (vec![0, 1, 1, 2], vec![0, 1])
    );
    for said in ["\"unsup\" is not in test", "--labels neg,pos", "in/README, in/train/urls.txt"] {
        assert!(notes.contains(said), "{notes}");
    }
    let summary = folder.inspect();
    assert_eq!(summary["labels"], json!(["neg", "pos", "unsup"]));
    assert_eq!(summary["splits"]["test"]["labels"], json!({"neg": 1, "pos": 1, "unsup": 0}));
    assert!(folder.ok("inspect out").0.contains("   1  pos        2  50.0%     1  50.0%"));
    assert_eq!(folder.ok("head out -n 1").0, "0\tids: a\tlabel: neg\n");
}

#[test]
fn listed_labels_fix_the_order_and_the_subset() {
    let folder = tree(&REVIEWS);
    folder.write("in/train/unsup/broken", b"\xff");
    let (dataset, notes) = folder.build("labels in --labels pos,neg");
    assert_eq!(terms(&dataset, "label"), ["pos", "neg"]);
    assert_eq!(labels(&dataset, "train"), [1, 0, 0]);
    assert_eq!(folder.places(), ["train/neg/a:1", "train/pos/b:1", "train/pos/c:1"]);
    assert!(notes.contains("in/train/unsup/ (not in --labels)") && !notes.contains("every class"));

    folder.write("in/train/mixed/.DS_Store", "");
    folder.write("in/train/blank/a", " \n");
    let fails = |status, flags: &str, says| {
        folder.fails(status, &format!("compile labels {flags} -o out"), says)
    };
    fails(1, "in --labels pos,mixed", &["in: ", "\"mixed\"", "no document", "\"neg\", \"pos\""]);
    fails(1, "in --labels pos,blank", &["\"blank\"", "--blank keep"]);
    fails(2, "in --labels pos,pos", &["twice"]);
    fails(2, "in --labels pos,", &["empty name"]);
    fails(2, "in --lower ascii", &["compile labels has no --lower"]);
    fails(1, "in/test/neg", &["in/test/neg/e", "no class folder"]);
    fails(1, "in/test --split dev=in", &["split folders of its own: test, train"]);
    folder.fails(2, "compile text in --labels pos -o out", &["compile text has no --labels"]);
}

#[test]
fn litter_is_no_class_and_no_row_but_any_other_file_is_a_document() {
    let folder = tree(&[
        "in/.ipynb_checkpoints/a-checkpoint",
        "in/__MACOSX/neg/._a",
        "in/@eaDir/x",
        "in/neg/.DS_Store",
        "in/neg/a",
        "in/neg/a.bak",
        "in/neg/a~",
        "in/pos/2024/05/b.md",
        "in/pos/Thumbs.db",
        "in/pos/c.TXT",
    ]);
    std::fs::create_dir(folder.path("in/none")).unwrap();
    let (dataset, notes) = folder.build("labels in");
    assert_eq!(terms(&dataset, "label"), ["neg", "pos"]);
    assert_eq!(rows(&dataset, "train"), ["a", "b.md", "c.TXT"]);
    assert!(
        notes.contains(".ipynb_checkpoints") && notes.contains("and 2 more (hidden or litter)")
    );
    assert!(notes.contains("in/none (an empty folder)"), "{notes}");
}

#[test]
fn folders_are_splits_only_where_they_hold_classes() {
    // Each case has its files, its flags, its classes, and the labels of each split.
    type Case<'a> = (&'a [&'a str], &'a str, &'a [&'a str], &'a [(&'a str, &'a [i64])]);
    let cases: [Case; 8] = [
        (
            &["in/bus/a", "in/car/b", "in/train/c"],
            "",
            &["bus", "car", "train"],
            &[("train", &[0, 1, 2])],
        ),
        (
            &["in/test/a", "in/train/b"],
            "--labels train,test",
            &["train", "test"],
            &[("train", &[1, 0])],
        ),
        (
            &["in/Dev/x/a", "in/val/y/b", "in/docs/c"],
            "",
            &["x", "y"],
            &[("dev", &[0]), ("val", &[1])],
        ),
        (&["in/in/x/a", "in/in/y/b"], "", &["x", "y"], &[("train", &[0, 1])]),
        (&["in/x/old/a"], "", &["x"], &[("train", &[0])]),
        (&["in/test/a", "in/train/x/b"], "", &["x"], &[("train", &[0]), ("test", &[-1])]),
        (
            &["in/y/a", "more/x/b"],
            "--split extra=more",
            &["x", "y"],
            &[("train", &[1]), ("extra", &[0])],
        ),
        (&["in/x/a", "in/x y/b", "in/x.z/c"], "", &["x", "x y", "x.z"], &[("train", &[1, 2, 0])]),
    ];
    for (paths, flags, classes, splits) in cases {
        let folder = tree(paths);
        let (dataset, _) = folder.build(&format!("labels in {flags}"));
        assert_eq!(terms(&dataset, "label"), classes, "{paths:?}");
        for (split, expected) in splits {
            assert_eq!(labels(&dataset, split), *expected, "{paths:?}");
        }
        assert_eq!(dataset.splits().len(), splits.len(), "{paths:?}");
    }
    tree(&["in/test/a", "in/train/b"]).fails(1, "compile labels in -o out", &["no class folders"]);
}

#[test]
fn an_archive_gives_the_rows_of_its_folder_in_whatever_order_it_was_packed() {
    let folder = tree(&REVIEWS);
    let stored = |dataset: &Dataset| {
        let rows = |split| records(&whole(&view(split, "rows"), 0, 0));
        (terms(dataset, "vocab"), dataset.splits().iter().map(rows).collect::<Vec<_>>())
    };
    let expected = stored(&folder.build("labels in").0);
    let members =
        REVIEWS.iter().rev().map(|path| (*path, path.rsplit('/').next().unwrap().as_bytes()));
    let members: Vec<_> = members.chain([("__MACOSX/in/train/._x", &b"\0"[..])]).collect();
    let stale = [&[("in/train/neg/a", &b"old"[..])], &members[..]].concat();
    let windows: Vec<_> =
        members.iter().map(|(name, text)| (name.replace('/', "\\"), *text)).collect();
    let windows: Vec<_> = windows.iter().map(|(name, text)| (&name[3..], *text)).take(8).collect();
    for archive in [tar(&members), gzip(tar(&stale)), zip(&members), zip(&windows)] {
        folder.write("packed", archive);
        assert_eq!(stored(&folder.build("labels packed").0), expected);
    }
    folder.write("packed", zip(&members));
    let (dataset, _) = folder.build("labels packed::in/test --shard-size 1");
    assert_eq!(labels(&dataset, "train"), [0, 1]);
    assert_eq!(folder.places(), ["packed::in/test/neg/e:1", "packed::in/test/pos/f:1"]);

    folder.write("packed", tar(&[("in/x/a", b"a\nb\n\xff")]));
    folder.fails(1, "compile labels packed -o out", &["packed::in/x/a: line 3", "--lossy"]);
    folder.write("packed", &tar(&members)[..2048]);
    folder.fails(1, "compile labels packed -o out", &["packed: damaged or cut short"]);
}

#[test]
fn an_archive_of_one_split_is_that_folder_and_a_doubtful_layout_is_named() {
    let folder =
        tree(&["in/x/a", "in/y/b", "other/X/c", "news/a-train/x/1", "news/a-test/x/2", "val/x/3"]);
    for (member, label) in [("new/c", -1), ("test/c", -1), ("test/y/c", 1), ("new/y/c", 1)] {
        folder.write("packed", zip(&[(member, b"c")]));
        let (dataset, _) = folder.build("labels in --split test=packed");
        assert_eq!((terms(&dataset, "label").len(), labels(&dataset, "test")), (2, vec![label]));
    }
    for (inputs, says) in [
        ("news", "both a-test and a-train hold a folder x"),
        ("in val", "--split val=val"),
        ("other", "only one class"),
    ] {
        let notes = folder.build(&format!("labels {inputs}")).1;
        assert!(notes.contains(says), "{notes}");
    }
    let call = "compile labels in --split test=other --labels x,y -o out";
    folder.fails(1, call, &["other: it gives the split test no document"]);
    folder.write("packed", b"7z\xbc\xaf\x27\x1c");
    folder.fails(1, "compile labels packed -o out", &["packed with 7z"]);
}

#[test]
fn many_files_give_the_same_bytes_on_any_threads_and_the_first_error() {
    let folder = Folder::new();
    (0..5000)
        .for_each(|i| folder.write(&format!("in/{}/{i:04}", i / 1700), format!("w{} x", i % 97)));
    let (dataset, _) = folder.build("labels in --threads 1");
    assert!(labels(&dataset, "train").into_iter().eq((0..5000).map(|i| i / 1700)));
    let expected = folder.snapshot("out");
    folder.build("labels in --threads 5 --force");
    assert!(folder.snapshot("out") == expected);
    ["in/1/2100", "in/2/4990"].iter().for_each(|path| folder.write(path, b"a\n\xff"));
    folder.fails(1, "compile labels in -o out --threads 5", &["in/1/2100: line 2"]);
}

#[test]
fn a_dataset_lends_its_classes_and_other_classes_cannot_be_joined_to_it() {
    let folder = tree(&["a/x/1", "a/y/2", "b/y/1", "c/z/1", "loose/1"]);
    folder.ok("compile labels a -o first --labels y,x");
    let first = Dataset::open(folder.path("first")).unwrap();
    let join = |other: &Dataset| concat([&first.splits()[0], &other.splits()[0]]);
    let (lent, _) = folder.build("labels b --split new=loose --vocab first");
    assert_eq!((labels(&lent, "train"), labels(&lent, "new")), (vec![0], vec![-1]));
    assert_eq!(join(&lent).unwrap().len(), 3);
    folder.fails(
        1,
        "compile labels c --vocab first -o out",
        &["\"z\"", "\"y\", \"x\"", "--labels"],
    );
    refuses(join(&folder.build("labels a --vocab first --labels x,y").0), "its own table label");
}

#[test]
fn the_same_names_in_other_classes_are_not_up_to_date() {
    let folder = tree(&["in/a/x/1", "in/b/y/2"]);
    assert_eq!(terms(&folder.build("labels in").0, "label"), ["a", "b"]);
    assert_eq!(terms(&folder.build("labels in/a in/b").0, "label"), ["x", "y"]);
    assert!(folder.ok("compile labels in/a in/b -o out").0.contains("up to date"));
}
