//! Tests whole builds against a reference implementation, on awkward text and with tiny shards.

use std::cmp::Reverse;
use std::collections::HashMap;

use proptest::prelude::*;
use proptest::sample::select;

use crate::support::{Folder, gzip, ids, seeded, vocab_entries};

const SPECIALS: [&str; 4] = ["<unk>", "<s>", "<e>", "<pad>"];
const SPACES: [char; 6] = [' ', '\t', '\n', '\r', '\x0b', '\x0c'];
/// A placeholder in the generated text for a byte that is not UTF-8.
const INVALID_BYTE: &str = "¿";

#[derive(Clone, Debug)]
struct Case {
    /// Each file's text, and whether the file is compressed.
    files: Vec<(String, bool)>,
    rows: &'static str,
    keep_blank: bool,
    drop: bool,
    min_count: u64,
    max_words: usize,
    shard_size: u64,
    threads: usize,
}

fn cases() -> impl Strategy<Value = Case> {
    let pieces = [
        "a",
        "b",
        "é",
        "<unk>",
        "<e>",
        "twenty-three-bytes-long",
        " ",
        " ",
        " ",
        "\t",
        "\n",
        "\n",
        "\n\n",
        "\r\n",
        "\r",
        "\u{2028}",
        "\u{a0}",
    ];
    let piece = prop_oneof![60 => select(pieces.to_vec()), 1 => Just(INVALID_BYTE)];
    let text = prop::collection::vec(piece, 0..120).prop_map(|pieces| pieces.concat());
    let files = prop::collection::vec((text, prop::bool::weighted(0.3)), 1..4);
    let numbers = (1..3_u64, 1..30_usize, select(vec![7, 40, 150, 1 << 20]), 1..4_usize);
    (files, select(vec!["line", "paragraph", "file"]), any::<[bool; 2]>(), numbers).prop_map(
        |(mut files, rows, [keep_blank, drop], (min_count, max_words, shard_size, threads))| {
            // Make sure that some word survives pruning.
            files.push(("a a".into(), false));
            Case { files, rows, keep_blank, drop, min_count, max_words, shard_size, threads }
        },
    )
}

/// Returns the first line number and the text of each record.
fn records(text: &str, unit: &str) -> Vec<(usize, String)> {
    let end = if text.contains('\n') { '\n' } else { '\r' };
    let line = |line: &str| line.trim_end_matches(['\r', '\n']).to_owned() + "\n";
    let text: String = text.split_inclusive(end).map(line).collect();
    let lines: Vec<_> = (1..).zip(text.split_terminator('\n').map(String::from)).collect();
    let has_text = |(_, line): &(usize, String)| !line.trim_matches(SPACES).is_empty();
    match unit {
        "line" => lines,
        "file" => vec![(1, text)],
        _ => (lines.split(|line| !has_text(line)).filter(|lines| !lines.is_empty()))
            .map(|lines| (lines[0].0, lines.iter().map(|(_, line)| format!("{line}\n")).collect()))
            .collect(),
    }
}

fn check(case: &Case) {
    let folder = Folder::new();
    let mut rows = Vec::new();
    let mut places = Vec::new();
    let mut rejected = Vec::new();
    let mut skipped = 0;
    for (number, (text, compressed)) in case.files.iter().enumerate() {
        let bytes = text.split(INVALID_BYTE).map(str::as_bytes).collect::<Vec<_>>().join(&0xe9);
        folder.write(&format!("in/{number}"), if *compressed { gzip(bytes) } else { bytes });
        for (line, record) in records(text, case.rows) {
            let words: Vec<_> =
                record.split(SPACES).filter(|w| !w.is_empty()).map(String::from).collect();
            if let Some((before, _)) = record.split_once(INVALID_BYTE) {
                let line = line + before.matches('\n').count();
                rejected.push(format!("{{source: \"{number}\", line: {line},"));
            } else if words.is_empty() && !case.keep_blank {
                skipped += 1;
            } else {
                rows.push(words);
                places.push(format!("{number}:{line}"));
            }
        }
    }

    let mut counts = HashMap::<&str, u64>::new();
    rows.iter().flatten().for_each(|word| *counts.entry(word).or_default() += 1);
    let mut terms: Vec<_> =
        counts.keys().copied().filter(|word| !SPECIALS.contains(word)).collect();
    terms.retain(|word| counts[word] >= case.min_count);
    terms.sort_by_key(|word| (Reverse(counts[word]), *word));
    terms.truncate(case.max_words);
    let unknown = Some(terms.len()).filter(|_| !case.drop);
    terms.extend(SPECIALS);
    let id = |word: &String| Some(terms.iter().position(|term| term == word).or(unknown)? as i32);
    let expected: Vec<Vec<i32>> =
        rows.iter().map(|row| row.iter().filter_map(id).collect()).collect();
    let uses = |id| expected.iter().flatten().filter(|&&other| other == id).count() as u64;

    let Case { rows: unit, min_count, max_words, shard_size, threads, .. } = case;
    let dataset = folder.compile_text(&format!(
        "in --on-error skip --rows {unit} --min-count {min_count} --max-words {max_words} \
         --shard-size {shard_size} --threads {threads} --blank {} --oov {}",
        if case.keep_blank { "keep" } else { "skip" },
        if case.drop { "drop" } else { "unk" },
    ));
    assert_eq!(
        vocab_entries(&dataset),
        terms.iter().copied().zip((0..).map(uses)).collect::<Vec<_>>()
    );
    assert_eq!(ids(&dataset, "train"), expected);
    assert_eq!(folder.source_lines(), places);
    let kept = rows.len() as u64;
    let bad = rejected.len() as u64;
    assert_eq!(folder.record_counts("train"), [kept + skipped + bad, kept, skipped, bad]);
    if bad > 0 {
        let table = folder.parquet_rows("out/tables/rejected.parquet");
        assert_eq!(table.len(), rejected.len());
        assert!(
            table.iter().zip(&rejected).all(|(row, start)| row.starts_with(start)),
            "{table:?}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn a_build_equals_the_plain_implementation(case in cases()) {
        check(&case);
    }
}
