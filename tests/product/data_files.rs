//! Tests which files of a folder, a glob or an archive count as data.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::*;

const LFS_POINTER: &str =
    "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a21\nsize 12345\n";

fn record(text: &str) -> String {
    format!("{{\"text\":\"{text}\"}}\n")
}

#[test]
fn documentation_and_metadata_are_left_out_unless_they_are_named() {
    let folder = folder_with_files(&[
        "d/README.md",
        "d/LICENSE.txt",
        "d/load.py",
        "d/dataset_info.json",
        "d/_SUCCESS",
    ]);
    folder.write("d/a.jsonl", record("a"));
    folder.write("d/readme.jsonl", record("b"));
    folder.write("d/license.csv", "text\nc\n");
    assert!(folder.sh("tar czf d.tgz --sort=name d").status.success());
    for input in ["d", "d/*", "d.tgz", "d --include *.json* --include *.csv"] {
        let (dataset, notes) = folder.build(&format!("text {input}"));
        assert_eq!(describe_splits(&dataset), "train: a c b", "{input}");
        assert!(notes.contains("dataset_info.json"), "{notes}");
    }
    assert_eq!(
        describe_splits(&folder.compile_text("d/a.jsonl d/README.md")),
        "train: a README.md"
    );
    assert_eq!(
        describe_splits(&folder.compile_text("d --include a.* --include *.py")),
        "train: a load.py"
    );

    // In a corpus of plain text, only a file that stands out is documentation.
    let folder = folder_with_files(&[
        "d/README.md",
        "d/license.txt",
        "d/red.hoodie.txt",
        "d/x/README",
        "d/y.py",
    ]);
    assert_eq!(
        describe_splits(&folder.compile_text("d --include *")),
        "train: license.txt red.hoodie.txt README y.py"
    );
    assert_eq!(describe_splits(&folder.compile_text("d/x")), "train: README");
}

#[test]
fn junk_is_read_if_an_option_names_it() {
    let folder = folder_with_files(&["d/a.orig", "d/b.txt", "c/.NET/x", "c/Go/y", "c/.git/z"]);
    assert_eq!(describe_splits(&folder.compile_text("d --include *.orig")), "train: a.orig");
    assert_eq!(describe_splits(&folder.compile_text("d/*.orig")), "train: a.orig");
    assert_eq!(labels(&folder.build("labels c --labels .NET,Go").0, "train"), [0, 1]);
}

#[test]
fn the_same_data_in_two_forms_is_refused_with_flags_that_read_it_once() {
    let packed = gzip(tar(&[("x/a.txt", b"a"), ("x/b.txt", b"b")]));
    type Files<'a> = &'a [(&'a str, Vec<u8>)];
    let shards = [
        ("x-00000-of-00001.txt", "a\nb"),
        ("x-00000-of-00002.txt", "a"),
        ("x-00001-of-00002.txt", "b"),
    ];
    let cases: [(Files, &str); 6] = [
        (&shards.map(|(name, text)| (name, text.into())), "--include 'x-*-of-00001.txt'"),
        (
            &[("a.txt", "a".into()), ("a.txt.gz", gzip("a")), ("b.txt", "b".into())],
            "--include '*.txt'",
        ),
        (
            &[("a.txt", "a".into()), ("a.txt.gz", gzip("a")), ("b.txt.gz", gzip("b"))],
            "--include '*.gz'",
        ),
        (
            &[("x.csv", "text\na\nb".into()), ("x.jsonl", (record("a") + &record("b")).into())],
            "--include '*.csv'",
        ),
        (
            &[("x/a.txt", "a".into()), ("x/b.txt", "b".into()), ("x.tgz", packed.clone())],
            "--include '*.txt'",
        ),
        (
            &[
                ("y/x/a.txt", "a".into()),
                ("y/x/b.txt", "b".into()),
                ("y.tar.gz", packed.clone()),
                ("y.tgz", packed),
            ],
            "--include '*.txt'",
        ),
    ];
    for (files, flags) in cases {
        let folder = Folder::new();
        files.iter().for_each(|(name, bytes)| folder.write(&format!("d/{name}"), bytes));
        for input in ["text d", "text 'd/*'"] {
            assert_eq!(
                describe_splits(&folder.follow_advice(input, flags)),
                "train: a b",
                "{input} {flags}"
            );
        }
    }
    let folder = Folder::with("a.txt", "a");
    folder.write("a.txt.gz", gzip("b"));
    let (dataset, notes) = folder.build("text a.txt a.txt.gz");
    assert!(
        describe_splits(&dataset) == "train: a b" && notes.contains("you named both"),
        "{notes}"
    );
}

#[test]
fn a_table_with_a_log_and_an_unfinished_job_are_refused_however_they_are_given() {
    for (marker, says) in [
        ("_delta_log/0.json", "_delta_log"),
        (".hoodie/hoodie.properties", ".hoodie"),
        ("metadata/v1.metadata.json", "metadata"),
        ("_temporary/0/part-00002.json", "no _SUCCESS"),
    ] {
        let folder = Folder::with(&format!("t/{marker}"), record("x"));
        folder.write("t/day=1/part-00000.json", record("a"));
        folder.write("t/day=1/part-00001.json", record("b"));
        assert!(folder.sh("tar cf t.tar t").status.success());
        for input in [
            "t",
            ".",
            "'t/*/part-*'",
            "t/day=1/*",
            "t/day=1",
            "t --include 'part-*'",
            "t.tar",
            "t.tar::t/day=1",
        ] {
            for kind in ["text", "labels", "table"] {
                let message = folder.compile_error(&format!("{kind} {input}"));
                assert!(message.contains(says), "{kind} {input}: {message}");
            }
        }
        assert_eq!(describe_splits(&folder.compile_text("t/day=1/part-00001.json")), "train: b");
        if says.contains("_SUCCESS") {
            folder.write("t/_SUCCESS", "");
            assert_eq!(describe_splits(&folder.compile_text("t")), "train: a b");
        }
    }
}

#[test]
fn csv_beside_sparks_marker_has_sparks_escapes() {
    let folder = Folder::with("d/a.csv", "text,n\n\"x,C:\\\\dir\",1\n");
    assert_eq!(describe_splits(&folder.compile_text("d")), r"train: x,C:\\dir");
    folder.write("d/_SUCCESS", "");
    assert_eq!(describe_splits(&folder.compile_text("d")), r"train: x,C:\dir");
}

#[test]
fn a_missing_shard_is_refused() {
    let folder = Folder::with("d/x-00000-of-00003.jsonl", record("a"));
    folder.write("d/x-00002-of-00003.jsonl", record("c"));
    assert!(
        folder.compile_error("text d").contains("d/x-00001-of-00003.jsonl: this shard is missing")
    );
    assert_eq!(describe_splits(&folder.follow_advice("text 'd/*'", "--include '*'")), "train: a c");
}

#[test]
fn each_link_to_a_document_in_an_archive_is_a_row() {
    let folder = folder_with_files(&["d/neg/a", "d/pos/c"]);
    fs::hard_link(folder.path("d/neg/a"), folder.path("d/neg/b")).unwrap();
    symlink("c", folder.path("d/pos/d")).unwrap();
    assert!(folder.sh("tar czf d.tgz --sort=name d").status.success());
    for input in ["text d", "text d.tgz", "labels d.tgz"] {
        assert_eq!(describe_splits(&folder.build(input).0), "train: a a c c", "{input}");
    }
}

#[test]
fn a_placeholder_file_is_refused_for_every_kind() {
    for (name, bytes, says) in [
        ("x.txt", LFS_POINTER, "Git LFS"),
        ("x", LFS_POINTER, "Git LFS"),
        ("x.parquet", LFS_POINTER, "Git LFS"),
        ("x.txt.gz", LFS_POINTER, "Git LFS"),
        ("x.txt.gz", "<html>404</html>", "gzip"),
    ] {
        let folder = Folder::with(&format!("d/c/{name}"), bytes);
        folder.write("d.tar", tar(&[(&format!("d/c/{name}"), bytes.as_bytes())]));
        for kind in ["text", "labels", "conllu", "lattice", "recordio", "table"] {
            for input in ["d", "d.tar", "d/c/*", "d --on-error skip"] {
                let message = folder.compile_error(&format!("{kind} {input}"));
                assert!(message.contains(says), "{kind} {input} with {name}: {message}");
            }
        }
    }
}

#[test]
fn a_file_that_cannot_be_read_is_rejected_and_listed_when_skipping() {
    let folder = folder_with_files(&["d/x/a", "d/y/c"]);
    symlink("gone", folder.path("d/x/b")).unwrap();
    for input in ["text d", "text d/*/*", "labels d"] {
        assert!(folder.compile_error(input).contains("d/x/b: cannot read the file"));
        assert_eq!(describe_splits(&folder.follow_advice(input, "--on-error skip")), "train: a c");
        assert_eq!(folder.record_counts("train"), [3, 2, 0, 1]);
        assert!(folder.parquet_rows("out/tables/rejected.parquet")[0].contains("x/b"));
    }
    folder.write("d/x/gone", "b");
    assert_eq!(describe_splits(&folder.build("labels d --on-error skip").0), "train: a b b c");
}

#[test]
fn of_a_kaldi_data_folder_only_the_features_are_read() {
    let folder = Folder::with("feats.ark", "u1 [ 1 2 ]\nu2 [ 3 4 ]\n");
    folder.write("cmvn.ark", "s1 [ 9 ]\n");
    for (split, entry) in [("train", "u1 feats.ark:3\n"), ("test", "u2 feats.ark:14\n")] {
        folder.write(&format!("data/{split}/feats.scp"), entry);
        folder.write(&format!("data/{split}/split1/1/feats.scp"), entry);
        folder.write(&format!("data/{split}/cmvn.scp"), "s1 cmvn.ark:3\n");
        folder.write(&format!("data/{split}/wav.scp"), "u1 sox a.flac -t wav - |\n");
    }
    let keys = |split: &str| {
        Vec::from_iter(
            folder.head(&format!("out --split {split}")).iter().map(|row| row["key"].clone()),
        )
    };
    assert!(folder.build("lattice data/train").1.contains("data/train/cmvn.scp"));
    assert_eq!(keys("train"), ["u1"]);
    assert!(
        folder
            .compile_error("lattice data/train/[cf]*.scp")
            .contains("--split cmvn=data/train/cmvn.scp")
    );
    folder.build("lattice data");
    assert_eq!([keys("train"), keys("test")], [["u1"], ["u2"]]);
}

#[test]
fn a_script_among_text_files_is_refused_until_include_decides() {
    let folder =
        folder_with_files(&["d/a.txt", "d/load.py", "c/neg/a.txt", "c/pos/b.txt", "c/pos/run.log"]);
    assert!(folder.sh("tar czf d.tgz --sort=name d").status.success());
    for input in ["d", "d/*", "d.tgz"] {
        folder.fails(
            1,
            &format!("compile text {input} -o refused"),
            &["load.py", "--include '*.txt'"],
        );
        let rows =
            |glob| describe_splits(&folder.compile_text(&format!("{input} --include {glob}")));
        assert_eq!([rows("*.txt"), rows("*")], ["train: a.txt", "train: a.txt load.py"]);
    }
    folder.fails(1, "compile labels c -o refused", &["c/pos/run.log"]);

    // Scripts are data if they are asked for, or if they outnumber the text files.
    assert_eq!(describe_splits(&folder.compile_text("d/a.txt d/*.py")), "train: a.txt load.py");
    folder.write("d/more.py", "more.py\n");
    assert_eq!(describe_splits(&folder.compile_text("d")), "train: a.txt load.py more.py");
}
