//! Tests which output folders a build may replace, and what an open reader sees when it does.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::sync::{Arc, Mutex};

use shardc::reader::{Dataset, Error};
use shardc::{Build, Kind, Options, Stage};

use crate::support::{Folder, corpus, decoded_rows};

#[test]
fn an_output_with_unrelated_files_is_refused_and_untouched() {
    let folder = Folder::with("in", "a\n");
    folder.write("notes/todo.txt", "keep me");
    folder.write("app/manifest.json", r#"{"name": "app"}"#);
    folder.fails(
        1,
        "compile text in -o notes",
        &["notes", "neither empty nor a shardc dataset", "-o"],
    );
    folder.fails(1, "compile text in -o app --force", &["app", "neither empty nor"]);
    folder.fails(1, "compile text in -o notes/todo.txt", &["todo.txt", "it is a file"]);
    folder.fails(1, "compile text in -o .", &["neither empty nor"]);

    folder.compile_text("in");
    folder.fails(1, "compile text out/README.md -o out", &["out/README.md", "output folder"]);
    folder.fails(1, "compile text in --vocab out -o out", &["out", "output folder"]);
    folder.write("links/a", "a\n");
    symlink("../out/README.md", folder.path("links/b")).unwrap();
    folder.fails(1, "compile text links -o out", &["links/b", "output folder"]);
    // A build deletes the leftovers in its work folder, so that folder must not be a link.
    symlink("notes", folder.path(".shardc-new")).unwrap();
    folder.fails(
        1,
        "compile text in -o new",
        &[".shardc-new", "this scratch folder is a symbolic link"],
    );
    folder.write("out/train/model.bin", "weeks of work");
    folder.fails(
        1,
        "compile text in -o out --force",
        &["train/model.bin", "not part of the dataset"],
    );
}

#[test]
fn a_failed_build_leaves_the_old_dataset() {
    let folder = Folder::with("in", "a\n");
    folder.compile_text("in");
    folder.write("in", b"a\n\xff\n");
    folder.fails(1, "compile text in -o out", &["line 2"]);
}

#[test]
fn a_failed_write_is_an_error_and_leaves_nothing() {
    for (text, file) in [("a\n".repeat(20_000), ".shardc-"), ("a".repeat(200_000), "vocab.parquet")]
    {
        let folder = Folder::with("in", text);
        let output =
            folder.command_with_setup("ulimit -f 100", "compile text in -o out").output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{stderr}");
        assert!(stderr.contains(file) && stderr.contains("Free some space"), "{stderr}");
        assert_eq!(folder.snapshot("").len(), 2);
    }
}

#[test]
fn the_output_may_be_empty_deep_linked_or_among_the_inputs() {
    let folder = Folder::with("in/a", "a\n");
    fs::create_dir(folder.path("empty")).unwrap();
    symlink("empty", folder.path("link")).unwrap();
    for out in [&"n".repeat(255), "empty/", "link", "new/deep/out", "in/out", "in/out"] {
        folder.ok(&format!("compile text in -o {out} --force"));
        assert_eq!(
            decoded_rows(&Dataset::open(folder.path(out)).unwrap(), "train"),
            ["a"],
            "{out}"
        );
        let mode = |name| fs::metadata(folder.path(name)).unwrap().mode();
        assert_eq!(mode(out), mode("in"));
    }
    assert!(folder.path("link").is_symlink());
    fs::set_permissions(folder.path("empty"), fs::Permissions::from_mode(0o2710)).unwrap();
    folder.ok("compile text in/a -o empty --force");
    assert_eq!(fs::metadata(folder.path("empty")).unwrap().mode() & 0o7777, 0o2710);
    assert!(folder.snapshot("").keys().all(|path| !path.to_str().unwrap().contains(".shardc")));
}

#[test]
fn an_open_dataset_gives_old_rows_or_an_error_once_it_is_replaced() {
    let folder = Folder::with("in", "a a\nb b\n");
    let dataset = folder.compile_text("in --shard-size 4");
    let train = dataset.split("train").unwrap();
    let first = train.ids(0).unwrap();
    folder.write("in", "b b\na a\n");
    folder.compile_text("in --shard-size 4");
    assert_eq!(first.to_vec(), [0, 0]);
    assert!(matches!(train.ids(1), Err(Error::Replaced { .. })));
    fs::remove_dir_all(folder.path("out")).unwrap();
    assert!(matches!(train.ids(1), Err(Error::Replaced { .. })));
    folder.write("in", "a a\nb b\n");
    folder.compile_text("in --shard-size 4");
    assert_eq!(train.ids(1).unwrap().to_vec(), [1, 1]);
}

#[test]
fn the_library_builds_what_the_command_does_and_reports_progress() {
    let folder = Folder::with("in", corpus(1, 500));
    folder.write("v", "w1\n");
    folder.compile_text("in --split valid=v --max-words 9 --shard-size 5000");
    let reports = Arc::new(Mutex::new(Vec::new()));
    let sink = reports.clone();
    let build = Build::new(Kind::Text, folder.path("library"))
        .input(folder.path("in"))
        .options(Options::new().split("valid", folder.path("v")).max_words(9).shard_size(5000))
        .on_progress(move |progress| sink.lock().unwrap().push(progress));
    assert!(!build.run().unwrap().up_to_date);
    assert!(folder.snapshot("library") == folder.snapshot("out"));
    fs::remove_file(folder.path("library/.stamp")).unwrap();
    assert!(build.run().unwrap().up_to_date);

    let reports = reports.lock().unwrap();
    let stages: Vec<_> =
        reports.chunk_by(|a, b| a.stage == b.stage).map(|stage| stage[stage.len() - 1]).collect();
    assert_eq!(
        stages.iter().map(|end| end.stage).collect::<Vec<_>>(),
        [Stage::Count, Stage::Encode, Stage::Check]
    );
    assert!(stages.iter().all(|end| end.done == end.total && end.total > 0));
}
