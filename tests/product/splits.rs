//! Tests which split each file goes to, and which split names are allowed.

use crate::lattices::{all_records, archive};
use crate::support::*;

/// Creates a folder `d` with a file for each of the space-separated `paths`, and packs it as
/// `d.tgz` and `d.zip`. The first file contains the word `0`, the second `1`, and so on.
fn numbered(paths: &str) -> Folder {
    let files = paths.split(' ').enumerate().map(|(n, path)| {
        let text = if path.contains(".json") {
            format!("{{\"text\":\"{n}\"}}\n")
        } else {
            format!("{n}\n")
        };
        (format!("d/{path}"), text)
    });
    let folder = Folder::new().with_words("0 1 2 3 4 5 6 7");
    let mut files = Vec::from_iter(files);
    files.sort();
    files.iter().for_each(|(path, text)| folder.write(path, text));
    let members = Vec::from_iter(files.iter().map(|(path, text)| (&path[..], text.as_bytes())));
    folder.write("d.tgz", gzip(tar(&members)));
    folder.write("d.zip", zip(&members));
    folder
}

#[test]
fn the_names_at_the_top_give_the_splits_in_a_folder_a_glob_and_an_archive() {
    for (paths, expected) in [
        ("train.jsonl test.jsonl", "train: 0; test: 1"),
        ("train/a train/b Test/c", "train: 0 1; test: 2"),
        ("x.train.txt x.VALID.txt x_eval2.txt", "train: 0; eval: 2; valid: 1"),
        ("a/b/train-1 a/b/train-2 a/b/val", "train: 0 1; val: 2"),
        (
            "data/train-00000-of-00001.jsonl data/validation-00000-of-00001.jsonl notes",
            "train: 0; validation: 1",
        ),
        ("test_set_train test_set_dev test_set_test", "train: 0; dev: 1; test: 2"),
        ("train.txt dev.txt sample_submission.txt original/a", "train: 0; dev: 1"),
        (
            "train.jsonl dev.jsonl original/a.jsonl original/b.jsonl original/c.jsonl",
            "train: 0; dev: 1",
        ),
        ("split=train/a split=test/a", "train: 0; test: 1"),
        // One corpus.
        ("test.txt", "train: 0"),
        ("test-1.txt test-2.txt", "train: 0 1"),
        ("test/a test/b", "train: 0 1"),
        ("a.txt blood-test.txt latest.txt", "train: 0 1 2"),
        ("a/x b/test/y c/test.txt", "train: 0 1 2"),
        ("contest.txt restraint.txt", "train: 0 1"),
        ("a b blood-test c night-train", "train: 0 1 2 3 4"),
    ] {
        let folder = numbered(paths);
        for input in ["d", "'d/*'", "'d/**/*'", "d.tgz", "d.zip", "d.tgz::d", "- < d.tgz"] {
            assert_eq!(
                describe_splits(&folder.build_in_shell(&format!("text {input} --vocab words"))),
                expected,
                "{input} of {paths}"
            );
        }
    }
}

#[test]
fn several_inputs_count_as_one_folder() {
    let folder =
        numbered("train/a test/b dev.txt x/train.txt y/test.txt both/train both/test corpus/c");
    for (inputs, expected) in [
        ("d/test d/train", "train: 0; test: 1"),
        ("d/train d/dev.txt", "train: 0; dev: 2"),
        ("d/y/test.txt d/x/train.txt d/dev.txt", "train: 3; dev: 2; test: 4"),
        ("d/x d/y", "train: 3; test: 4"),
        ("d/both d/corpus", "train: 5 7; test: 6"),
        ("d/both d/dev.txt", "train: 5; dev: 2; test: 6"),
        ("d.zip::d/train d.zip::d/dev.txt", "train: 0; dev: 2"),
        ("d/test", "train: 1"),
    ] {
        assert_eq!(
            describe_splits(&folder.compile_text(&format!("{inputs} --vocab words"))),
            expected,
            "{inputs}"
        );
    }
}

#[test]
fn files_beside_the_splits_are_listed() {
    let folder = numbered("train.txt test.txt sample_submission.txt original/a");
    let notes = folder.build("text d").1;
    assert!(notes.contains("d/original, d/sample_submission.txt (not part of a split"), "{notes}");
}

#[test]
fn an_ambiguous_name_is_refused_and_each_remedy_can_be_pasted() {
    let both = "corpus.txt test.txt";
    let deep = "en/en-train.txt en/en-test.txt fr/fr-train.txt fr/fr-test.txt";
    for (paths, input, flags, expected) in [
        (both, "d", "--split test=d/test.txt", "train: 0; test: 1"),
        (both, "d", "--split train=d", "train: 0 1"),
        (both, "'d/*'", "--split test=d/test.txt", "train: 0; test: 1"),
        (both, "'d/*'", "--split 'train=d/*'", "train: 0 1"),
        (both, "d/*", "--split test=d/test.txt", "train: 0; test: 1"),
        (both, "d/*", "--split train=d/test.txt", "train: 0 1"),
        (both, "d.tgz", "--split test=d.tgz::d/test.txt", "train: 0; test: 1"),
        (both, "d.zip", "--split train=d.zip", "train: 0 1"),
        (both, "- < d.tgz", "--split test=-::d/test.txt", "train: 0; test: 1"),
        ("a/x Test/y Test/test.txt", "d", "--split test=d/Test", "train: 0; test: 2 1"),
        ("a/x test/y", "d/a d/test", "--split test=d/test", "train: 0; test: 1"),
        (
            "valid.txt test.txt x",
            "d",
            "--split test=d/test.txt --split valid=d/valid.txt",
            "train: 2; test: 1; valid: 0",
        ),
        (
            "valid.txt test.txt",
            "d",
            "--split test=d/test.txt --split valid=d/valid.txt",
            "test: 1; valid: 0",
        ),
        ("a b c test train", "d", "--split test=d/test", "train: 0 1 2 4; test: 3"),
        ("a b c test train", "d", "--include test --include train", "train: 4; test: 3"),
        ("a b c x_train x_test", "d", "--include x_test --include x_train", "train: 3; test: 4"),
        ("training_set.txt test_set.txt", "d", "--split test=d/test_set.txt", "train: 0; test: 1"),
        (
            "xTrain xTest y",
            "d",
            "--include xTest --include xTrain --split test=d/xTest",
            "train: 0; test: 1",
        ),
        (
            "eng.train eng.testa eng.testb",
            "d/*",
            "--split testa=d/eng.testa --split testb=d/eng.testb",
            "train: 0; testa: 1; testb: 2",
        ),
        (
            "training.1.txt testdata.2.txt",
            "d",
            "--split test=d/testdata.2.txt",
            "train: 0; test: 1",
        ),
        (
            "train-00000-of-00001 holdout-00000-of-00001",
            "d",
            "--split holdout=d/holdout-00000-of-00001",
            "train: 0; holdout: 1",
        ),
        (
            "raw/train.txt raw/test.txt all.txt",
            "d",
            "--split 'test=d/*/test.*' --split 'train=d/*/train.*' --include 'test.*' --include 'train.*'",
            "train: 0; test: 1",
        ),
        ("a train.txt", "d", "--split train=d", "train: 0 1"),
        ("it's/a it's/test", "d", r"--split 'test=d/it'\''s/test'", "train: 0; test: 1"),
        ("train test extra", "d/*", "--split train=d/extra", "train: 0 2; test: 1"),
        ("train test train-dev", "d", "--split train=d/train-dev", "train: 0 2; test: 1"),
        (
            deep,
            "d",
            "--split 'test=d/*/*-test.*' --split 'train=d/*/*-train.*'",
            "train: 0 2; test: 1 3",
        ),
        (deep, "d", "--split train=d", "train: 1 0 3 2"),
        (
            "en/train/a en/test/b fr/train/c",
            "d.zip",
            "--split 'test=d.zip::d/*/test/**/*' --split 'train=d.zip::d/*/train/**/*'",
            "train: 0 2; test: 1",
        ),
    ] {
        let folder = numbered(paths);
        let dataset = folder.follow_advice(&format!("text {input} --vocab words"), flags);
        assert_eq!(describe_splits(&dataset), expected, "{input} {flags}");
    }
}

#[test]
fn a_split_that_is_given_takes_all_of_its_path_out_of_other_inputs() {
    let folder = numbered("train.jsonl test.jsonl dev.jsonl");
    std::os::unix::fs::symlink("d", folder.path("link")).unwrap();
    for (inputs, expected) in [
        ("d --split test=d/test.jsonl", "train: 0; dev: 2; test: 1"),
        ("d --split final=link/../d/test.jsonl", "train: 0; dev: 2; final: 1"),
        ("d/*.jsonl --split test=link/dev.jsonl", "train: 0; test: 1 2"),
        ("--split train=d --split test=d/test.jsonl", "train: 2 0; test: 1"),
        ("--split other=d", "other: 2 1 0"),
        ("--split train=d.tgz --split test=d.tgz::d/t*st.jsonl", "train: 2 0; test: 1"),
    ] {
        assert_eq!(
            describe_splits(&folder.compile_text(&format!("{inputs} --vocab words"))),
            expected,
            "{inputs}"
        );
    }
    assert!(folder.compile_error("text --split a=d --split b=link").contains("to both a and b"));
    assert!(
        folder
            .compile_error("text d/dev.jsonl --split b=d/dev.jsonl")
            .contains("nothing for train")
    );
    assert!(folder.compile_error("text d --holdout test=0.5").contains("already has a split test"));
}

#[test]
fn lattices_and_recordio_have_the_same_splits() {
    let folder = Folder::new();
    let (records, toc) = archive(&folder, "all.lats", 3);
    let lines = Vec::from_iter(toc.lines().map(|line| line.replace("=[", "=all.lats[") + "\n"));
    let files = [
        ("all.lats", records.concat()),
        ("train.toc", lines[..2].concat().into()),
        ("test.toc", lines[2].clone().into()),
    ];
    files.iter().for_each(|(name, bytes)| folder.write(&format!("d/{name}"), bytes));
    folder.write(
        "d.tar",
        tar(&Vec::from_iter(files.iter().map(|(name, bytes)| (*name, &bytes[..])))),
    );
    std::fs::remove_file(folder.path("all.lats")).unwrap();
    for input in ["d", "d/*.toc", "d.tar"] {
        let (dataset, _) = folder.build(&format!("lattice {input}"));
        assert_eq!(all_records(dataset.split("train").unwrap()), records[..2], "{input}");
        assert_eq!(all_records(dataset.split("test").unwrap()), records[2..], "{input}");
    }

    folder.write("r/imdb_train-00000", recordio_chunk(&["(I1\ntp1\n."]));
    folder.write("r/imdb_test-00000", recordio_chunk(&["(I2\ntp1\n."]));
    let (dataset, _) = folder.build("recordio r");
    assert_eq!((ids(&dataset, "train"), ids(&dataset, "test")), (vec![vec![1]], vec![vec![2]]));
}

#[test]
fn words_are_counted_in_the_splits_for_training_whatever_they_are_called() {
    let folder = Folder::new();
    ["a", "b", "c"].iter().for_each(|name| folder.write(name, name));
    for (splits, words) in [
        ("training=a test=b", &["a"][..]),
        ("train-100=a train-360=b other=c", &["a", "b"]),
        ("news=a dev-other=b testing=c", &["a"]),
        ("train=a train_more=b", &["a"]),
        ("valid=a test=b", &["a", "b"]),
    ] {
        let dataset = folder.compile_text(&format!("--split {}", splits.replace(' ', " --split ")));
        assert_eq!(terms(&dataset, "vocab")[..words.len() + 1], [words, &["<unk>"]].concat());
    }
}

#[test]
fn a_split_has_a_name_that_hugging_faces_datasets_loads() {
    let folder = Folder::with("a", "a");
    folder.write("b", "b");
    let dataset = folder.compile_text("--split train-clean-100=a --count-splits train-clean-100");
    assert_eq!(decoded_rows(&dataset, "train_clean_100"), ["a"]);
    assert_eq!(folder.ok("head out --split train-clean-100").0, "0\ta\n");
    for flags in ["--split all=a", "a --holdout All=0.1", "--split a-b=a --split a_b=b"] {
        folder.fails(2, &format!("compile text {flags} -o out"), &["cannot be called"]);
    }
}

#[test]
fn splits_inside_several_archives_do_not_reach_train() {
    let folder = Folder::new().with_words("0 1 2 3");
    folder.write("d/a.zip", zip(&[("train.txt", b"0"), ("test.txt", b"1")]));
    folder.write("d/b.zip", zip(&[("train.txt", b"2"), ("test.txt", b"3")]));
    let flags = "--split 'test=d/*.zip::test.*' --split 'train=d/*.zip::train.*'";
    assert_eq!(
        describe_splits(&folder.follow_advice("text d --vocab words", flags)),
        "train: 0 2; test: 1 3"
    );
    assert_eq!(
        describe_splits(&folder.compile_text("d/*.zip --vocab words")),
        "train: 0 2; test: 1 3"
    );
    folder.write("d/notes.txt", "4");
    let flags = format!("{flags} --include '*.zip' --include 'test.*' --include 'train.*'");
    assert_eq!(
        describe_splits(&folder.follow_advice("text d --vocab words", &flags)),
        "train: 0 2; test: 1 3"
    );
}

#[test]
fn beside_a_data_folder_with_splits_no_other_name_counts() {
    let folder = numbered("data/x.train.txt data/x.test.txt 1-train/run.sh README.md");
    assert_eq!(describe_splits(&folder.compile_text("d --vocab words")), "train: 0; test: 1");
    assert!(folder.compile_error("text d/data d/README.md").contains("pass the folder"));
}
