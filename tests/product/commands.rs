//! Tests what the commands print, and how they report invalid arguments.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::Folder;

fn compiled() -> Folder {
    let folder = Folder::with("t.txt", "a b a\n\nb a c d e\na\n");
    folder.write("v.txt", "b z\n");
    folder.compile_text("t.txt --split valid=v.txt --min-count 2");
    folder
}

#[test]
fn inspect_shows_counts_words_and_lengths() {
    let folder = compiled();
    let summary = folder.inspect();
    assert_eq!([&summary["format_version"], &summary["vocab_size"]], [1, 6]);
    assert_eq!(
        (&summary["kind"], summary["fingerprint"].as_str().unwrap().len()),
        (&json!("text"), 32)
    );
    let train = &summary["splits"]["train"];
    assert_eq!(
        ["rows", "tokens", "shards", "read", "skipped"].map(|key| &train[key]),
        [3, 9, 1, 4, 1]
    );
    let bin = |min, max| json!({"min": min, "max": max, "rows": 1});
    assert_eq!(train["lengths"], json!([bin(1, 1), bin(2, 3), bin(4, 7)]));

    let (text, _) = folder.ok("inspect out");
    let lines: Vec<_> =
        text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for start in ["train 3 9 33.33% 0 1 0 1", "valid 1 2 50.00%", "4 a", "2 b", "4-7 1 ####"] {
        assert!(lines.iter().any(|line| line.starts_with(start)), "{start:?} is not in:\n{text}");
    }
}

#[test]
fn head_decodes_rows_or_prints_their_columns() {
    let folder = compiled();
    assert_eq!(folder.ok("head out -n 2").0, "0\ta b a\n1\tb a <unk> <unk> <unk>\n");
    assert_eq!(folder.ok("head out -n 0").0, "");
    let row = r#"{"ids":[1,2],"ids_offset":0,"row":0,"source":"v.txt","line":1}"#;
    assert_eq!(folder.ok("head out --split valid --json").0.trim_end(), row);
    folder.fails(2, "head out --split test", &["\"test\"", "train, valid"]);

    folder.compile_text("v.txt --tokenizer chars");
    assert_eq!(folder.ok("head out").0, "0\tb z\n");
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let term = "\x1b[2J\u{9b}1m\u{202e}\x7f";
    let folder = Folder::with(&format!("in/{term}"), term);
    folder.compile_text("in");
    folder.write(&format!("in/{term}2"), b"\xff");
    let stray = format!("verify out {term}");
    for call in [
        "head out",
        "head out --json",
        "inspect out",
        "inspect out --json",
        "compile text in -o x",
        &stray,
    ] {
        let output = folder.run(call, b"");
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            text.contains("1m") && !text.contains(['\x1b', '\u{9b}', '\u{202e}', '\x7f']),
            "{call}: {text:?}"
        );
    }
    let row: Value = serde_json::from_str(&folder.ok("head out --json").0).unwrap();
    assert_eq!(row["source"], term);
}

#[test]
fn results_go_to_standard_output_and_quiet_drops_them() {
    let folder = Folder::with("in", "a\n");
    let (stdout, stderr) = folder.ok("compile text in -o out");
    assert!(stdout.contains("5 terms") && stderr.is_empty(), "{stdout}{stderr}");
    assert_eq!(folder.ok("compile text in -o out --force --quiet"), Default::default());
    assert_eq!(folder.ok("verify out").0, "out: ok (3 files, 1 row)\n");
}

#[test]
fn a_url_is_not_taken_for_a_folder_unless_it_is_one() {
    let folder = Folder::with("in", "a\n");
    folder.fails(2, "compile text in -o s3://bucket/out", &["s3://bucket/out is a URL", "Mount"]);
    folder.fails(2, "compile text dbfs:/in/*.txt -o out", &["dbfs:/in/*.txt is a URL"]);
    folder.write("notes:/in", "a\n");
    folder.ok("compile text notes:/in -o notes:/out");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = Folder::with("in", "word\n".repeat(100_000));
    folder.compile_text("in");
    let mut head = Command::new(env!("CARGO_BIN_EXE_shardc"));
    head.args(["head", "-n", "100000"]).arg(folder.path("out"));
    let mut child = head.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            Folder::new().ok(&format!("completions {shell}")).0.contains("min-count"),
            "{shell}"
        );
    }
}

#[test]
fn a_wrong_call_has_status_2_and_names_the_flag() {
    let folder = Folder::with("in", "a\n");
    for (arguments, says) in [
        ("", "--split NAME=PATH"),
        ("in --split valid", "NAME=PATH"),
        ("in --split tables=in", "tables"),
        ("in --split ../x=in", "letters, digits, _ and -"),
        ("in --split Train=in", "only in case"),
        ("in --count-splits valid", "--count-splits"),
        ("in --special unk=", "--oov drop"),
        ("in --special bos=x", "unk, start, end or pad"),
        ("in --tokenizer bpe", "whitespace"),
        ("in --encoding klingon", "--encoding"),
        ("in --include [", "--include"),
        ("in --threads 0", "--threads"),
        ("in --max-words 0", "--max-words"),
        ("in --shard-size 0", "--shard-size"),
        ("in --shard-size big", "64MiB"),
    ] {
        folder.fails(2, &format!("compile text {arguments} -o out"), &[says]);
    }
}
