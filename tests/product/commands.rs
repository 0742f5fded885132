//! Tests what the commands print, and how they report invalid arguments.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Folder, folder_with_files, parquet_of_lists, recordio_chunk};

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
fn quiet_prints_nothing_but_errors() {
    let folder = Folder::with("in/a.txt", b"a b\n\xff\n");
    folder.write("in/.hidden", "x");
    let calls = [
        "compile text in -o out --on-error skip",
        "compile text in -o out --lossy",
        "export out --view padded -o padded",
        "verify out",
    ];
    // The second run of each call finds its output up to date.
    for call in calls.iter().flat_map(|call| [call, call]) {
        assert_eq!(folder.ok(&format!("{call} -q")), Default::default(), "{call}");
    }
    folder.fails(1, "compile text in -o out -q", &["line 2"]);
}

#[test]
fn json_reports_success_and_failure() {
    let folder = Folder::with("in.csv", "text,label\na b,x\nb,y\nbroken\n");
    let run = |call: &str| {
        let output = folder.run(&format!("{call} --json"), b"");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(report["ok"], output.status.success(), "{call}");
        report
    };
    let failed = run("compile labels in.csv -o out");
    assert_eq!([&failed["file"], &failed["line"]], [&json!("in.csv"), &json!(4)]);

    let built = run("compile labels in.csv -o out --on-error skip");
    let train = &built["splits"]["train"];
    assert_eq!(["rows", "tokens", "rejected"].map(|key| &train[key]), [2, 3, 1]);
    assert_eq!(
        [&built["labels"], &train["labels"]],
        [&json!(["x", "y"]), &json!({"x": 1, "y": 1})]
    );
    assert!(built["notes"][0].as_str().unwrap().contains("1 record rejected"));
    let again = run("compile labels in.csv -o out --on-error skip -q");
    assert_eq!([&built["up_to_date"], &again["up_to_date"]], [false, true]);
    assert_eq!(again["splits"], built["splits"]);

    assert_eq!(run("export out --view ngram:n=2 -o grams")["splits"]["train"]["rows"], 5);
    assert_eq!(run("verify out")["rows"], 2);
    folder.write("out/train/part-000000.parquet", "damaged");
    assert!(run("verify out")["file"].as_str().unwrap().ends_with("part-000000.parquet"));
}

#[test]
fn head_starts_at_any_row_of_any_shard() {
    let records = (0..300).map(|i| format!("{{\"text\": \"w{i} x\", \"url\": \"u{i}\"}}\n"));
    let folder = Folder::with("in.jsonl", String::from_iter(records));
    let dataset = folder.compile_text("in.jsonl --keep url --shard-size 2kB");
    assert!(dataset.manifest().splits[0].shards.len() > 3);
    for view in ["", "--view padded"] {
        let head = |flags: String| {
            let lines = folder.ok(&format!("head out --json {flags} {view}")).0;
            Vec::from_iter(lines.lines().map(String::from))
        };
        let all = head("-n 300".into());
        for row in (0..300).step_by(23).chain([299]) {
            assert_eq!(head(format!("--row {row}")), all[row..=row]);
            assert_eq!(head(format!("--row {row} -n 99")), all[row..300.min(row + 99)]);
        }
    }
    assert_eq!(folder.ok("head out --row 250 --tokens").0, "250\tw250│x\n");
    assert_eq!(folder.ok("head out --row 1 --tokens --view ngram:n=3").0, "1\tw0│x│<e>\n");
    assert_eq!(folder.head("out --row 7 --tokens")[0]["tokens"], json!(["w7", "x"]));
    folder.fails(2, "head out --row 300", &["train has 300 rows"]);

    folder.compile_text("in.jsonl --keep tokens=url");
    let row = &folder.head("out --row 7 --tokens")[0];
    assert_eq!([&row["tokens"], &row["_tokens"]], [&json!("u7"), &json!(["w7", "x"])]);
}

const KINDS: [&str; 7] = ["text", "labels", "conllu", "speech", "lattice", "recordio", "table"];

#[test]
fn help_fits_a_screen_and_names_only_options_of_its_kind() {
    let folder = Folder::new();
    for kind in KINDS {
        let short = folder.ok(&format!("compile {kind} -h")).0;
        assert!(
            short.lines().count() < 24
                && short.contains(&format!("Example:\n  shardc compile {kind}")),
            "{short}"
        );
        assert!(short.lines().all(|line| line.len() <= 80), "{short}");
        let long = folder.ok(&format!("compile {kind} --help")).0;
        let options = |text: &str| {
            let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
            Vec::from_iter(words.filter(|word| word.starts_with("--")).map(String::from))
        };
        let is_definition = |line: &&str| line.starts_with("      --") || line.starts_with("  -");
        let defined = options(&Vec::from_iter(long.lines().filter(is_definition)).join(" "));
        for option in options(&(short + &long)) {
            assert!(defined.contains(&option), "the help of {kind} mentions {option}");
        }
        assert_eq!(defined.contains(&"--min-count".into()), KINDS[..4].contains(&kind));
    }
}

#[test]
fn a_missing_kind_gets_the_list_and_a_suggestion() {
    let folder = folder_with_files(&[
        "a.txt",
        "classes/neg/1",
        "classes/pos/1",
        "splits/train/1",
        "splits/test/1",
        "ud/en.conllu",
    ]);
    folder.write("a.csv", "id,Label,text\n");
    folder.write("a.jsonl", "{\"text\": \"a label here\"}\n");
    folder.write("a.parquet", parquet_of_lists(&[("input_ids", vec![vec![1]])]));
    folder.write("shard", recordio_chunk(&[b"x"]));
    for (arguments, suggestion) in [
        ("a.txt", "text a.txt -o out"),
        ("a.txt -qo x", "text a.txt -qo x\n"),
        ("-o x a.csv", "labels -o x a.csv"),
        ("a.jsonl -o x", "text a.jsonl -o x"),
        ("a.jsonl --label-field y", "labels a.jsonl --label-field y -o out"),
        ("classes", "labels classes"),
        ("splits", "text splits"),
        ("ud", "conllu ud"),
        ("scp:feats", "lattice scp:feats"),
        ("a.parquet", "table a.parquet"),
        ("shard", "recordio shard"),
        ("txt a.txt", "text a.txt"),
        ("-o x table a.txt", "table -o x a.txt"),
    ] {
        let suggestion = format!("Try: shardc compile {suggestion}");
        folder.fails(2, &format!("compile {arguments}"), &[&KINDS[..], &[&suggestion]].concat());
    }
}

#[test]
fn names_from_other_tools_lead_to_the_right_option() {
    let folder = Folder::with("in", "A\n");
    for call in
        ["text in --lowercase -o out", "labels in -o out --lower", "conllu in --lowercase=true"]
    {
        folder.fails(2, &format!("compile {call}"), &["use --normalize lower"]);
    }
    folder.fails(2, "compile text in --column a -o out", &["use --field NAME"]);
}

#[test]
fn kaldi_prefixes_give_the_same_dataset() {
    let folder = Folder::with("a.ark", "utt1 1 2 3\nutt2 4\n");
    folder.write("a.scp", "utt2 a.ark:16\n");
    let fingerprint =
        |input: &str| folder.build(&format!("lattice {input}")).0.fingerprint().to_owned();
    for (prefixed, bare) in [
        ("ark:a.ark", "a.ark"),
        ("ark,t,s,cs:*.ark", "a.ark"),
        ("p,scp:a.scp", "a.scp"),
        ("--split dev=scp:a.scp", "--split dev=a.scp"),
    ] {
        assert_eq!(fingerprint(prefixed), fingerprint(bare));
    }
    assert!(folder.compile_error("lattice 'ark:gunzip -c a.gz |'").contains("never runs"));
    assert!(folder.compile_error("lattice ark,scp:a.ark,a.scp").contains("for an output"));
    // A file that has the whole name comes first, and other kinds know no prefix.
    folder.write("ark:b", "utt9 1\n");
    assert_eq!(folder.build("lattice ark:b").0.splits()[0].key(0).unwrap(), "utt9");
    assert!(folder.compile_error("text ark:a.ark").contains("Check the path"));
}

#[test]
fn a_url_is_not_taken_for_a_folder_unless_it_is_one() {
    let folder = Folder::with("in", "a\n");
    folder.fails(2, "compile text in -o hdfs://host/out", &["the URL hdfs://host/out", "Mount"]);
    folder.fails(2, "compile text dbfs:/in/*.txt -o out", &["the URL dbfs:/in/*.txt"]);
    folder.fails(2, "compile text in -o s3:/bucket/out", &["two slashes"]);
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
        ("in --split ../x=in", "letters, digits, _ or -"),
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
