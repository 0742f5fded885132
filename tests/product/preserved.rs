//! Tests what a build must not lose or leak: finished pieces, an edited card, other files, and
//! paths.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use shardc::{Build, Kind, Options, Stage};

use crate::support::{Folder, corpus, gzip, tar};

const CALL: &str = "compile text in --shard-size 5kB -o out";

/// Returns a folder with ten files of one piece each.
fn ten_files() -> Folder {
    let folder = Folder::new();
    (0..10).for_each(|file| folder.write(&format!("in/{file}.txt"), corpus(file, 80)));
    folder
}

/// Runs `call`, and asserts that it writes the same bytes as a fresh build and leaves nothing
/// behind. Returns the number of reused pieces.
#[track_caller]
fn finish(folder: &Folder, call: &str) -> usize {
    let said = folder.ok(call).1;
    _ = fs::remove_dir_all(folder.path("fresh"));
    folder.ok(&call.replace("-o out", "-o fresh"));
    assert!(
        folder.snapshot("out") == folder.snapshot("fresh") && !folder.path(".shardc-out").exists()
    );
    said.split_once("reused ")
        .map_or(0, |(_, rest)| rest.split(' ').next().unwrap().parse().unwrap())
}

#[test]
fn finished_pieces_outlast_a_bad_line_and_any_mistyped_call() {
    let folder = ten_files();
    folder.ok("compile text in/0.txt -o out");
    folder.write("in/9.txt", [corpus(9, 80).as_bytes(), b"\xff\n"].concat());
    let kept = ["the finished pieces (", "iB) are kept in", ".shardc-out"];
    folder.fails(1, CALL, &[&["9.txt: line 81"], &kept[..]].concat());
    folder.fails(1, "compile text inn -o out", &kept);
    folder.fails(2, "compile text in --threads 0 -o out", &kept);
    folder.fails(1, "compile text in --shard-size 6kB --normalize lower -o out", &kept);
    folder.fails(1, "compile labels in -o out", &kept);
    let (said, noted) = folder.ok("compile text in/0.txt -o out");
    assert!(said.contains("up to date") && noted.contains("are kept in"), "{noted}");
    folder.write("in/9.txt", corpus(9, 80));
    assert_eq!(finish(&folder, CALL), 9);

    folder.write("in/9.txt", b"\xff\n");
    folder.fails(1, CALL, &kept);
    folder.write("in/9.txt", "a\n");
    assert_eq!(finish(&folder, &format!("{CALL} --force")), 0);
}

#[test]
fn in_one_large_file_the_pieces_before_a_repaired_line_are_reused() {
    let records = String::from_iter(
        corpus(1, 800).lines().map(|line| format!("{}\n", serde_json::json!({ "text": line }))),
    );
    let folder = Folder::with("in.jsonl", format!("{records}{{\"text\": broken}}\n"));
    let call = "compile text in.jsonl --shard-size 5kB -o out";
    folder.fails(1, call, &["line 801", "are kept"]);
    folder.write("in.jsonl", format!("{records}{{\"text\": \"mended\"}}\n"));
    assert!(finish(&folder, call) >= 7);
}

#[test]
fn finished_pieces_outlast_a_full_disk() {
    let folder = ten_files();
    // Everything but the vocabulary's file is smaller than this.
    folder.write("words", String::from_iter((0..90_000).map(|n| format!("w{n}\n"))));
    let call = format!("{CALL} --vocab words");
    let output = folder.command_with_setup("trap '' XFSZ; ulimit -f 1000", &call).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(said.contains("Free some space") && said.contains("are kept in"), "{said}");
    // A half-written shard would use up the space that the user frees, so it is removed.
    let inside = |path: &Path| {
        let mut entries = path.read_dir().unwrap().map(|entry| entry.unwrap().path());
        entries.find(|path| path.is_dir()).unwrap()
    };
    let unfinished = inside(&inside(&folder.path(".shardc-out"))).join("99-0.parquet");
    fs::write(&unfinished, "PAR1").unwrap();
    let output = folder.command_with_setup("trap '' XFSZ; ulimit -f 1000", &call).output().unwrap();
    assert!(!output.status.success() && !unfinished.exists());
    assert_eq!(finish(&folder, &call), 10);
}

#[test]
fn a_touched_input_is_noticed_at_the_next_piece_and_no_piece_is_lost() {
    let folder = Arc::new(ten_files());
    let seen = folder.clone();
    let counted = Arc::new(AtomicU64::new(0));
    let progress = counted.clone();
    let is_touched = AtomicBool::new(false);
    let build = Build::new(Kind::Text, folder.path("out")).input(folder.path("in"));
    let build = build.options(Options::new().shard_size(5000).threads(1)).on_progress(move |at| {
        let tenths = 10 * at.done / at.total.max(1);
        progress.store(if at.stage == Stage::Count { tenths } else { 99 }, Relaxed);
        if tenths >= 3 && !is_touched.swap(true, Relaxed) {
            seen.write("in/0.txt", seen.read("in/0.txt"));
            // Wait for the next check of all files: checks take at most 5% of the time.
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
    });
    let message = build.run().unwrap_err().to_string();
    assert!(
        message.contains("0.txt: the file changed during the build")
            && message.contains("are kept"),
        "{message}"
    );
    assert!(counted.load(Relaxed) <= 5);
    assert!(finish(&folder, CALL) >= 3);
}

#[test]
fn a_rebuild_keeps_what_the_user_has_added_to_the_card() {
    let folder = Folder::with("in", "a\n");
    let first_release =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/1/labels/README.md"))
            .unwrap();
    folder.compile_text("in");
    for (card, line_end) in [
        (folder.read("out/README.md"), "\n"),
        (first_release.clone(), "\n"),
        (first_release, "\r\n"),
    ] {
        let card = card.replacen("---\n", "---\nlicense: mit\ntags:\n- a\n", 1);
        let card = card.replacen("\n---\n", "\n# Why.\npretty_name: B\n---\nAn introduction.\n", 1);
        let card =
            format!("{card}\n## Citation\n\n| a | b |\n|---|---|\n\n---\n").replace('\n', line_end);
        folder.write("out/README.md", card);
        for text in ["a\nb\n", "a\nb\nc\n"] {
            folder.write("in", text);
            folder.ok("compile text in --force -o out");
        }
        folder.ok("compile text in -o fresh");
        let expected = folder.read("fresh/README.md").replacen(
            "---\n",
            "---\nlicense: mit\ntags:\n- a\n# Why.\npretty_name: B\n",
            1,
        );
        let expected = expected.replacen("\n---\n", "\n---\nAn introduction.\n", 1)
            + "\n## Citation\n\n| a | b |\n|---|---|\n\n---\n";
        let lines = |card: &str| {
            Vec::from_iter(card.lines().filter(|line| !line.is_empty()).map(String::from))
        };
        assert_eq!(lines(&folder.read("out/README.md")), lines(&expected));
    }
    folder.write("out/README.md", b"My own caf\xe9");
    folder.ok("compile text in --force -o out");
    assert!(
        fs::read(folder.path("out/README.md"))
            .unwrap()
            .windows(16)
            .any(|w| w == b"---\nMy own caf\xe9\n")
    );
}

#[test]
fn no_output_replaces_a_file_unasked_or_lands_in_a_surprising_place() {
    let folder = Folder::with("in", corpus(1, 50));
    let terms = folder.compile_text("in --special pad=PAD").vocab().unwrap().len();
    folder.write("secret", "old");
    fs::set_permissions(folder.path("secret"), PermissionsExt::from_mode(0o600)).unwrap();
    folder.fails(1, "vocab out -o secret", &["secret: this file exists", "--force"]);
    folder.write("other_word_to_id_", "old");
    folder.fails(1, "vocab out --format paddle -o other", &["--force"]);
    folder.ok("vocab out -o secret --force");
    assert_eq!(folder.path("secret").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    folder.sh("shardc vocab out -o - > both 2>&1");
    let both = folder.read("both");
    assert!(
        both.starts_with(&folder.read("secret")) && both.lines().count() == terms + 1,
        "{both}"
    );
    for command in ["vocab out", "compile text in", "export out --view rows"] {
        folder.fails(2, &format!("{command} -o hdfs://host/x"), &["cannot use the URL"]);
    }
    for command in ["compile text in", "export out --view rows"] {
        folder.fails(2, &format!("{command} -o -"), &["standard output"]);
    }
}

#[test]
fn the_copy_of_a_pipe_is_as_private_as_the_output() {
    let folder = Folder::new();
    // Keep the pipe open until its copy exists.
    let script = "umask 022; mkdir -m 700 out; (echo secret; until test -s .shardc-out/build-*/pipe-0; do sleep 0.01; done; \
                  ls -ld .shardc-out/build-* .shardc-out/build-*/pipe-0 > modes) | shardc compile text - -o out";
    assert!(folder.sh(script).status.success());
    let modes = Vec::from_iter(folder.read("modes").lines().map(|line| line[..10].to_owned()));
    assert_eq!(modes, ["drwx------", "-rw-------"]);
}

#[test]
fn no_file_of_a_dataset_has_an_absolute_path() {
    let folder = Folder::with("private/words", "a\n");
    folder.write("private/in/README.md", "About");
    folder.write("private/in/a.jsonl", "{\"text\": \"a\", \"label\": \"x\"}\n{\n".repeat(20));
    folder.write("private/in/b.jsonl", "");
    folder.write(
        "private/in/c.tgz",
        gzip(tar(&[("c.jsonl", b"{\"text\": \"a\", \"label\": \"y\"}\n"), ("LICENSE", b"x")])),
    );
    folder.write("private/arks/a.ark", include_bytes!("../../examples/lattices.ark"));
    let private = folder.path("private").display().to_string();
    folder.write("private/lists/a.scp", format!("utt1 {private}/arks/a.ark:5\n"));
    std::thread::sleep(std::time::Duration::from_millis(30));
    for call in [
        format!(
            "compile labels {private}/in --vocab {private}/words --on-error skip --shard-size 200 -o out"
        ),
        format!("compile lattice {private}/lists/a.scp -o out"),
    ] {
        let notes = folder.ok(&call).1;
        for entry in walkdir::WalkDir::new(folder.path("out")) {
            let path = entry.unwrap().into_path();
            assert!(
                !String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).contains("private"),
                "{path:?}"
            );
        }
        // The stamp still shows that the output is up to date, and the notes keep their paths.
        assert!(folder.read("out/.stamp").contains("\"others\":[["));
        let (said, again) = folder.ok(&call);
        assert!(
            said.contains("up to date")
                && again.contains("/private/in/README.md") == notes.contains("README.md")
        );
    }
}

#[test]
fn rejected_records_are_listed_in_order_however_many_they_are() {
    let line = |n: usize| -> &[u8] { [&b"\xff\n"[..], b"\xff\n", b"a\xfe\n", b"a\n"][n % 4] };
    let folder = Folder::with("in", Vec::from_iter((0..100_000).flat_map(line).copied()));
    folder.compile_text("in --on-error skip --shard-size 100kB");
    let expected = (0..100_000).filter(|n| n % 4 < 3).map(|n| {
        let reason = if n % 4 < 2 { "1 (0xFF)" } else { "2 (0xFE)" };
        format!("{{source: \"in\", line: {}, reason: \"invalid UTF-8 at byte {reason}\"}}", n + 1)
    });
    assert!(folder.parquet_rows("out/tables/rejected.parquet").into_iter().eq(expected));
}
