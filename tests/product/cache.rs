//! Tests when a dataset counts as up to date, and which reasons a rebuild reports.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, SystemTime};

use shardc::{Build, Kind, Options, Stage};

use crate::support::{Folder, corpus, tar, tokenizer_json};

/// Runs `call`. Returns its reasons for rebuilding `out`, or `None` if `out` was up to date.
fn rebuild_reasons(folder: &Folder, call: &str) -> Option<String> {
    let inode = || fs::metadata(folder.path("out/manifest.json")).map(|file| file.ino()).ok();
    let before = inode();
    let (said, notes) = folder.ok(&format!("{call} -o out"));
    assert_eq!(said.contains("up to date"), inode() == before);
    let reasons = notes.lines().find_map(|line| line.strip_prefix("rebuilt: "));
    (inode() != before).then(|| reasons.unwrap_or_default().into())
}

/// Sleeps until the files that were just written are old enough to be stamped.
fn wait_until_stampable() {
    std::thread::sleep(Duration::from_millis(30));
}

/// Replaces `from` by `to`, which has the same length, and restores the file's modification time.
fn tamper(folder: &Folder, name: &str, from: &str, to: &str) {
    let modified = folder.path(name).metadata().unwrap().modified().unwrap();
    assert!(from.len() == to.len() && folder.read(name).contains(from));
    folder.write(name, folder.read(name).replacen(from, to, 1));
    File::open(folder.path(name)).unwrap().set_modified(modified).unwrap();
}

/// Runs `build`, and returns the stages that it went through, each with its size.
fn stages(build: Build) -> Vec<(Stage, u64)> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let sink = seen.clone();
    let build = build.on_progress(move |now| sink.lock().unwrap().push((now.stage, now.total)));
    build.run().unwrap();
    let mut seen = seen.lock().unwrap().clone();
    seen.dedup();
    seen
}

#[test]
fn only_a_change_of_content_names_splits_or_options_rebuilds_and_is_named() {
    let folder = Folder::with("in/a", corpus(1, 50));
    let check = |arguments: &str, reasons: Option<&str>| {
        wait_until_stampable();
        let call = format!("compile text {arguments} --shard-size 500");
        assert_eq!(rebuild_reasons(&folder, &call).as_deref(), reasons, "{arguments}");
    };
    let rename = |from, to| fs::rename(folder.path(from), folder.path(to)).unwrap();
    check("in", Some(""));
    check("in --threads 3 --min-count 1 --oov unk", None);
    check("in --force", Some(""));
    File::open(folder.path("in/a")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    check("in", None);
    rename("in", "d");
    check("d", None);
    tamper(&folder, "d/a", "w", "x");
    check("d", Some("changed: a"));
    rename("d/a", "d/b");
    folder.write("d/c", "c\n");
    check("d", Some("added: b, c; no longer read: a"));
    check("d/c d/b", Some("the inputs are in a different order"));
    check("d/b --split test=d/c", Some("in other splits: c"));
    check("d/b d/b --split test=d/c", Some("given a different number of times: b"));
    check("d/b --split test=d/c", Some("given a different number of times: b"));
    check("d --min-count 2", Some("--min-count was 1 and is 2; in other splits: c"));
    assert!(!folder.path("out/test").exists());
    check("d --min-count 2 --view seq", Some("--view seq is new"));
    check("d --min-count 2 --view seq", None);
    check("d --min-count 2 --view ngram:n=2", Some("--view was seq and is ngram:n=2"));
}

#[test]
fn a_damaged_dataset_is_rebuilt() {
    let folder = Folder::with("in", corpus(1, 50));
    let call = "compile text in --shard-size 500";
    wait_until_stampable();
    rebuild_reasons(&folder, call);
    let whole = folder.snapshot("out");
    let check = |says: &str| {
        let reasons = rebuild_reasons(&folder, call).unwrap();
        assert!(reasons.contains(says) && folder.snapshot("out") == whole, "{reasons}");
    };
    fs::remove_file(folder.path("out/train/part-000001.parquet")).unwrap();
    check("train/part-000001.parquet was damaged (the file is missing)");
    folder.write("out/tables/vocab.parquet", "cut");
    check("tables/vocab.parquet was damaged (it has 3 bytes");
    tamper(&folder, "out/manifest.json", "part-000001", "part-000009");
    check("manifest.json was damaged");
    // A damaged manifest is trusted to list the dataset's files as long as it still can.
    folder.write("out/manifest.json", folder.read("out/manifest.json") + " ");
    fs::copy(folder.path("out/tables/vocab.parquet"), folder.path("out/copy.parquet")).unwrap();
    folder.fails(1, &format!("{call} -o out"), &["copy.parquet", "not part of the dataset"]);
    fs::remove_file(folder.path("out/copy.parquet")).unwrap();
    folder.write("out/manifest.json", "");
    folder.write("out/tables/mine.parquet", "PAR1");
    folder.fails(1, &format!("{call} -o out"), &["tables/mine.parquet", "not part of the dataset"]);
    fs::remove_file(folder.path("out/tables/mine.parquet")).unwrap();
    check("manifest.json was damaged");
    folder.write("out/.stamp", "{\"fingerprint\"");
    assert_eq!(rebuild_reasons(&folder, call), None);
}

#[test]
fn a_copy_of_the_project_is_up_to_date_and_notices_its_own_changes() {
    let folder = Folder::with("in/a", "a b\n");
    let copy = Folder::new();
    wait_until_stampable();
    rebuild_reasons(&folder, "compile text in");
    let mut cp = std::process::Command::new("cp");
    assert!(cp.arg("-a").args([folder.path("."), copy.path("")]).status().unwrap().success());
    assert_eq!(rebuild_reasons(&copy, "compile text in"), None);
    assert_eq!(copy.ok("compile table out -o table").1, "");
    tamper(&copy, "in/a", "a", "c");
    assert_eq!(rebuild_reasons(&copy, "compile text in").unwrap(), "changed: a");
}

#[test]
fn a_change_to_an_indirectly_read_file_rebuilds() {
    const VOCAB_CHANGED: &str = "the vocabulary from --vocab, --embeddings or --tokenizer changed";
    let folder = Folder::with("in", "a b\n");
    folder.write("model/tokenizer.json", tokenizer_json(&["a", "b", "zz"]));
    folder.write("vectors", "a 1 2\n");
    folder.write("dict", "a 2\nb 1\n");
    folder.write("maps/word-map", "2\na 2\nb 1\n");
    folder.write("ark", include_bytes!("../../examples/lattices.ark"));
    folder.write("scp", "utt1 ark:5\n");
    folder.ok("compile text in -o first");
    let check = |call: &str, change: &dyn Fn(), says: &str| {
        wait_until_stampable();
        rebuild_reasons(&folder, call);
        assert_eq!(rebuild_reasons(&folder, call), None);
        change();
        let reasons = rebuild_reasons(&folder, call).expect(call);
        assert!(reasons.contains(says), "{call}: {reasons}");
    };
    for (flag, file, from, to) in [
        ("--tokenizer model", "model/tokenizer.json", "zz", "yy"),
        ("--tokenizer model/tokenizer.json", "model/tokenizer.json", "yy", "zz"),
        ("--embeddings vectors", "vectors", "2", "3"),
        ("--vocab dict", "dict", "2", "3"),
        ("--vocab maps", "maps/word-map", "b", "c"),
    ] {
        check(
            &format!("compile text in {flag}"),
            &|| tamper(&folder, file, from, to),
            VOCAB_CHANGED,
        );
    }
    let add_tree = || {
        folder.write("dict_ptable", "a\t0\nb\t0\n");
        folder.write("dict_pcode", "a\t0\nb\t1\n");
    };
    check("compile text in --vocab dict", &add_tree, VOCAB_CHANGED);
    let replace = || _ = folder.ok("compile text in --max-words 1 -o first");
    check("compile text in --vocab first", &replace, VOCAB_CHANGED);
    check("compile lattice scp", &|| tamper(&folder, "ark", "40.25", "40.75"), "archives");
    // An archive appears in a folder that is searched earlier.
    fs::create_dir(folder.path("root")).unwrap();
    let shadow = || folder.write("root/ark", folder.read("ark").replace("12", "13"));
    check("compile lattice scp --root root", &shadow, "archives");
    // The archive moves, and a link takes its place.
    let relocate = || {
        fs::rename(folder.path("root"), folder.path("disk")).unwrap();
        std::os::unix::fs::symlink("disk", folder.path("root")).unwrap();
    };
    check("compile lattice root/ark --index-only", &relocate, "archives");
    let regrow = || _ = folder.ok("compile text dict -o first");
    check("export first --view rows", &regrow, "added: dict; no longer read: in");
}

#[test]
fn a_rejection_reads_the_same_wherever_the_inputs_are() {
    let folder = Folder::with("here/ark", include_bytes!("../../examples/lattices.ark"));
    folder.write("here/scp", "utt1 ark:5\nutt1 ark:5\nutt2 ark:7\n");
    folder.ok("compile lattice here/scp --on-error skip -o first");
    fs::rename(folder.path("here"), folder.path("there")).unwrap();
    folder.ok("compile lattice there/scp --on-error skip -o out");
    assert!(
        folder.record_counts("train")[3] == 2 && folder.snapshot("first") == folder.snapshot("out")
    );
}

#[test]
fn the_stamp_avoids_reading_unchanged_files() {
    let folder = Folder::with("in/a", "aaa\n");
    folder.write("in/b", "b\n");
    folder.write("reviews", tar(&[("neg/1", b"a"), ("pos/1", b"b")]));
    folder.write("vectors", "a 1 2\n");
    let text = || Build::new(Kind::Text, folder.path("out")).input(folder.path("in"));
    let labels = || {
        let options = Options::new().embeddings(folder.path("vectors"));
        Build::new(Kind::Labels, folder.path("out")).input(folder.path("reviews")).options(options)
    };
    wait_until_stampable();
    assert_eq!(stages(labels())[0].0, Stage::Load);
    // A file of the dataset is not stamped either until it is old enough.
    wait_until_stampable();
    labels().run().unwrap();
    assert_eq!(stages(labels()), []);
    text().run().unwrap();
    wait_until_stampable();
    text().run().unwrap();
    assert_eq!(stages(text()), []);
    folder.write("in/b", "b\n");
    wait_until_stampable();
    assert_eq!(stages(text()), [(Stage::Check, 2)]);
    assert_eq!(stages(text()), []);
    fs::remove_file(folder.path("out/.stamp")).unwrap();
    let shards = folder
        .snapshot("out")
        .into_iter()
        .filter(|(path, _)| path.extension() == Some("parquet".as_ref()));
    let shards = shards.map(|(_, bytes)| bytes.unwrap().len() as u64).sum();
    assert_eq!(stages(text()), [(Stage::Check, 6), (Stage::Check, shards)]);
    assert_eq!(stages(text()), []);
}

#[test]
fn a_file_that_changes_during_the_build_is_an_error() {
    let folder = Arc::new(Folder::with("in", corpus(1, 50)));
    folder.write("words", "w1\nw2\n");
    folder.compile_text("words");
    let old = folder.snapshot("out");
    for (name, stage) in [("in", Stage::Count), ("in", Stage::Encode), ("words", Stage::Encode)] {
        let changes: [fn(&Folder, &str); 3] = [
            |folder, name| tamper(folder, name, "w", "w"),
            |folder, name| folder.write(name, folder.read(name) + "more\n"),
            |folder, name| fs::remove_file(folder.path(name)).unwrap(),
        ];
        for change in changes {
            let own = folder.clone();
            let once = Once::new();
            let original = folder.read(name);
            wait_until_stampable();
            let build = Build::new(Kind::Text, folder.path("out")).input(folder.path("in"));
            let build = build.options(Options::new().vocab(folder.path("words")));
            let build = build.on_progress(move |progress| {
                if progress.stage == stage {
                    once.call_once(|| change(&own, name));
                }
            });
            let error = build.run().unwrap_err().to_string();
            assert!(
                error.contains(&format!("{name}: the file changed during the build")),
                "{error}"
            );
            assert!(folder.snapshot("out") == old);
            folder.write(name, original);
        }
    }
}
