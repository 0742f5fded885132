//! Tests `compile labels`: which folders are splits and classes, and what is skipped.

use serde_json::json;
use shardc::reader::{Dataset, concat};

use crate::support::{
    Folder, assert_error, batch_to_json, decoded_rows, describe_splits, folder_with_files, gzip,
    labels, tar, terms, view, whole_batch, zip,
};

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
fn one_table_serves_all_splits_and_unsup_is_no_class() {
    let folder = folder_with_files(&REVIEWS);
    let (summary, notes) = folder.ok("compile labels in -o out");
    let dataset = Dataset::open(folder.path("out")).unwrap();
    assert_eq!(terms(&dataset, "label"), ["neg", "pos"]);
    assert_eq!(
        (labels(&dataset, "train"), labels(&dataset, "test")),
        (vec![0, 1, 1, -1], vec![0, 1])
    );
    for said in ["in/README", "in/train/urls.txt", "-1 in 1 row"] {
        assert!(notes.contains(said), "{notes}");
    }
    for shown in [summary, folder.ok("inspect out").0] {
        let lines = Vec::from_iter(
            shown.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")),
        );
        for line in ["1 pos 2 50.0% 1 50.0%", "-1 (none) 1 25.0% 0 0.0%"] {
            assert!(lines.contains(&line.into()), "{shown}");
        }
    }
    let summary = folder.inspect();
    assert_eq!(summary["labels"], json!(["neg", "pos"]));
    assert_eq!(summary["splits"]["test"]["labels"], json!({"neg": 1, "pos": 1}));
    assert_eq!(folder.ok("head out -n 1").0, "0\tids: a\tlabel: neg\n");
}

#[test]
fn listed_labels_fix_the_order_and_the_subset() {
    let folder = folder_with_files(&REVIEWS);
    folder.write("in/train/unsup/broken", b"\xff");
    let (dataset, notes) = folder.build("labels in --labels pos,neg");
    assert_eq!(terms(&dataset, "label"), ["pos", "neg"]);
    assert_eq!(labels(&dataset, "train"), [1, 0, 0]);
    assert_eq!(folder.source_lines(), ["train/neg/a:1", "train/pos/b:1", "train/pos/c:1"]);
    assert!(notes.contains("in/train/unsup/ (not in --labels)"));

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
    fails(1, "in/test/neg", &["in/test/neg/e", "is in a class folder"]);
    folder.fails(2, "compile text in --labels pos -o out", &["compile text has no --labels"]);
}

#[test]
fn junk_is_skipped_but_any_other_file_is_a_document() {
    let folder = folder_with_files(&[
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
    assert_eq!(decoded_rows(&dataset, "train"), ["a", "b.md", "c.TXT"]);
    assert!(
        notes.contains(".ipynb_checkpoints") && notes.contains("and 2 more (hidden or temporary)")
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
        let folder = folder_with_files(paths);
        let (dataset, _) = folder.build(&format!("labels in {flags}"));
        assert_eq!(terms(&dataset, "label"), classes, "{paths:?}");
        for (split, expected) in splits {
            assert_eq!(labels(&dataset, split), *expected, "{paths:?}");
        }
        assert_eq!(dataset.splits().len(), splits.len(), "{paths:?}");
    }
    folder_with_files(&["in/test/a", "in/train/b"]).fails(
        1,
        "compile labels in -o out",
        &["no class folders"],
    );
}

#[test]
fn an_archive_gives_the_rows_of_its_folder_in_whatever_order_it_was_packed() {
    let folder = folder_with_files(&REVIEWS);
    let stored = |dataset: &Dataset| {
        let rows = |split| batch_to_json(&whole_batch(&view(split, "rows"), 0, 0));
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
    assert_eq!(folder.source_lines(), ["packed::in/test/neg/e:1", "packed::in/test/pos/f:1"]);

    folder.write("packed", tar(&[("in/x/a", b"a\nb\n\xff")]));
    folder.fails(1, "compile labels packed -o out", &["packed::in/x/a: line 3", "--lossy"]);
    folder.write("packed", &tar(&members)[..2048]);
    folder.fails(1, "compile labels packed -o out", &["packed: damaged or cut short"]);
}

#[test]
fn an_archive_of_one_split_is_that_folder_and_an_ambiguous_layout_is_refused() {
    let folder = folder_with_files(&[
        "in/x/a",
        "in/y/b",
        "other/X/c",
        "news/a-train/x/1",
        "news/a-test/x/2",
        "val/x/3",
    ]);
    for (member, label) in [("new/c", -1), ("test/c", -1), ("test/y/c", 1), ("new/y/c", 1)] {
        folder.write("packed", zip(&[(member, b"c")]));
        let (dataset, _) = folder.build("labels in --split test=packed");
        assert_eq!((terms(&dataset, "label").len(), labels(&dataset, "test")), (2, vec![label]));
    }
    assert_eq!(labels(&folder.build("labels news").0, "test"), [0]);
    assert_eq!(labels(&folder.follow_advice("labels in val", "--split val=val"), "val"), [0]);
    assert!(folder.build("labels other").1.contains("only one class"));
    let call = "compile labels in --split test=other --labels x,y -o out";
    folder.fails(1, call, &["other: the split test gets no documents"]);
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
fn classes_are_inherited_and_splits_with_other_classes_cannot_be_joined() {
    let folder = folder_with_files(&["a/x/1", "a/y/2", "b/y/1", "c/z/1", "loose/1"]);
    folder.ok("compile labels a -o first --labels y,x");
    let first = Dataset::open(folder.path("first")).unwrap();
    let join = |other: &Dataset| concat([&first.splits()[0], &other.splits()[0]]);
    let (inherited, _) = folder.build("labels b --split new=loose --vocab first");
    assert_eq!((labels(&inherited, "train"), labels(&inherited, "new")), (vec![0], vec![-1]));
    assert_eq!(join(&inherited).unwrap().len(), 3);
    folder.fails(
        1,
        "compile labels c --vocab first -o out",
        &["\"z\"", "\"y\", \"x\"", "--labels"],
    );
    assert_error(join(&folder.build("labels c --vocab first --labels z").0), "its own table label");

    let (reordered, _) = folder.build("labels a --vocab first --labels x,y");
    assert_eq!((labels(&reordered, "train"), join(&reordered).unwrap().len()), (vec![1, 0], 4));
    let (extended, _) = folder.build("labels b c --vocab first --labels z,y");
    assert_eq!(terms(&extended, "label"), ["y", "x", "z"]);
}

#[test]
fn the_same_names_in_other_classes_are_not_up_to_date() {
    let folder = folder_with_files(&["in/a/x/1", "in/b/y/2"]);
    assert_eq!(terms(&folder.build("labels in").0, "label"), ["a", "b"]);
    assert_eq!(terms(&folder.build("labels in/a in/b").0, "label"), ["x", "y"]);
    assert!(folder.ok("compile labels in/a in/b -o out").0.contains("up to date"));
}

#[test]
fn folders_that_could_be_read_two_ways_are_refused_with_a_flag_for_each() {
    let folder = folder_with_files(&["in/neg/a", "in/pos/b", "in/test/neg/c", "in/test/pos/d"]);
    let dataset = folder.follow_advice("labels in", "--split test=in/test");
    assert_eq!((labels(&dataset, "train"), labels(&dataset, "test")), (vec![0, 1], vec![0, 1]));
    assert_eq!(
        labels(&folder.follow_advice("labels in", "--labels neg,pos,test"), "train"),
        [0, 1, 2, 2]
    );

    let folder = folder_with_files(&["in/en/neg/a", "in/en/pos/b", "in/fr/neg/c", "in/fr/pos/d"]);
    assert_eq!(labels(&folder.follow_advice("labels in", "--labels en,fr"), "train"), [0, 0, 1, 1]);
    assert_eq!(labels(&folder.build("labels in/*").0, "train"), [0, 1, 0, 1]);

    let folder = folder_with_files(&["in/test/a", "in/train/b"]);
    assert_eq!(labels(&folder.follow_advice("labels in", "--labels test,train"), "train"), [0, 1]);
}

#[test]
fn class_folders_keep_their_splits_however_those_are_given() {
    let files = ["train/neg/a", "train/pos/b", "test/neg/c", "test/pos/d"];
    let folder = Folder::new().with_words("a b c d");
    let members = files.map(|path| (path, &path.as_bytes()[path.len() - 1..]));
    for (path, text) in members {
        let [split, class, name] = path.split('/').collect::<Vec<_>>()[..] else { panic!() };
        folder.write(&format!("in/{path}"), text);
        folder.write(&format!("by-class/{class}/{split}/{name}"), text);
        folder.write(&format!("repo/data/{path}"), text);
        folder.write(&format!("spark/split={split}/lang=en/{class}/{name}"), text);
    }
    folder.write("repo/docs/index", "x");
    folder.write("zips/train.zip", zip(&members[..2]));
    folder.write("zips/test.zip", zip(&members[2..]));
    for inputs in [
        "in",
        "in/*",
        "in/*/*/*",
        "in/test in/train",
        "in --split test=in/test",
        "by-class",
        "repo",
        "spark",
        "zips",
    ] {
        let (dataset, _) = folder.build(&format!("labels {inputs} --vocab words"));
        assert_eq!(describe_splits(&dataset), "train: a b; test: c d", "{inputs}");
        assert_eq!(terms(&dataset, "label"), ["neg", "pos"], "{inputs}");
        assert_eq!(labels(&dataset, "test"), [0, 1], "{inputs}");
    }
    let (dataset, _) = folder.build("labels --split dev=in --vocab words");
    assert_eq!(
        (describe_splits(&dataset), labels(&dataset, "dev")),
        ("dev: c d a b".into(), vec![0, 1, 0, 1])
    );
}

#[test]
fn a_folder_for_training_is_not_left_out_for_its_name() {
    let folder = folder_with_files(&[
        "in/test/x/a",
        "in/training/x/b",
        "in/training/y/c",
        "two/testing/x/a",
        "two/training/x/b",
    ]);
    let dataset = folder.follow_advice("labels in", "--split train=in/training");
    assert_eq!((labels(&dataset, "train"), labels(&dataset, "test")), (vec![0, 1], vec![0]));
    let dataset =
        folder.follow_advice("labels two", "--split test=two/testing --split train=two/training");
    assert_eq!((labels(&dataset, "train"), labels(&dataset, "test")), (vec![0], vec![0]));
}

#[test]
fn a_document_has_its_class_however_it_is_given() {
    let folder = folder_with_files(&[
        "in/neg/test.txt",
        "in/neg/train.txt",
        "in/pos/test.txt",
        "in/pos/train.txt",
    ]);
    for inputs in ["in", "in/*", "in/neg in/pos"] {
        let (dataset, _) = folder.build(&format!("labels {inputs}"));
        assert_eq!(
            (labels(&dataset, "train"), labels(&dataset, "test")),
            (vec![0, 1], vec![0, 1]),
            "{inputs}"
        );
    }
    let folder = folder_with_files(&["in/neg/a", "in/pos/b", "in/pos/c"]);
    assert_eq!(labels(&folder.build("labels in --split test=in/pos/c").0, "test"), [1]);
}
