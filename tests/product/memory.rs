//! Tests `--memory`: word counts that exceed it spill to disk, and the dataset stays the same.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use shardc::{Build, Kind, Options, Stage};

use crate::support::{Folder, gzip, vocab_entries};

/// Generates text with common words, rare ones, long ones with a shared prefix, and some that equal
/// a special.
pub fn varied_text(seed: u64, rows: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut word = || {
        let limit = 1 << random.u32(1..13);
        match random.u32(..limit) {
            3 => "<s>".into(),
            9 => "<unk>".into(),
            n if n % 5 == 0 => format!("a-long-start-that-many-share-{n}"),
            n => format!("{n:x}é"),
        }
    };
    (0..rows).map(|row| Vec::from_iter((0..=row % 11).map(|_| word())).join(" ") + "\n").collect()
}

#[test]
fn every_pruning_gives_the_same_bytes_with_any_memory_limit() {
    let folder = Folder::with("in/a", varied_text(1, 1500));
    folder.write("in/b.gz", gzip(varied_text(2, 1500)));
    folder.write("valid", varied_text(3, 200));
    let tree = |n| format!("1\tW{}\t_\tU{}\tX{}\t_\t0\troot\t_\t_\n\n", n * n % 401, n % 3, n % 7);
    folder.write("trees", String::from_iter((0..2000).map(tree)));
    let record = |(n, row)| format!("{{\"text\": \"{row}\", \"label\": {}}}\n", n % 12);
    folder.write(
        "records.jsonl",
        String::from_iter(varied_text(4, 900).lines().enumerate().map(record)),
    );
    for call in [
        "text in --split valid=valid",
        "text in --min-count 3 --count-markers --tree --holdout test=0.2",
        "text in --split valid=valid --max-words 300 --oov drop",
        "text in --max-words 40 --special start=1é --special end=1é --count-markers",
        "labels records.jsonl --min-count 2",
        "conllu trees --min-count 2",
    ] {
        let call = format!("compile {call} --shard-size 20kB --force");
        folder.ok(&format!("{call} -o whole"));
        for limits in ["--memory 1 --threads 3", "--memory 30kB --threads 1"] {
            folder.ok(&format!("{call} {limits} -o out"));
            assert!(folder.snapshot("out") == folder.snapshot("whole"), "{call} {limits}");
        }
    }
}

#[test]
fn counts_are_merged_only_above_the_limit_and_match_a_plain_map() {
    let text = varied_text(5, 4000).replace('<', "");
    let folder = Folder::with("in", &text);
    let mut counts = HashMap::<_, u64>::new();
    text.split_whitespace().for_each(|word| *counts.entry(word).or_default() += 1);
    let mut expected = Vec::from_iter(counts);
    expected.sort_by_key(|&(word, count)| (std::cmp::Reverse(count), word));

    for (memory, is_merged) in [(1 << 30, false), (20_000, true)] {
        let merged = Arc::new(AtomicU64::new(0));
        let seen = merged.clone();
        let options = Options::new().memory(memory).shard_size(16_000).force(true);
        let build = Build::new(Kind::Text, folder.path("out")).input(folder.path("in"));
        let build = build.options(options).on_progress(move |progress| {
            if progress.stage == Stage::Merge {
                seen.store(progress.done, Relaxed);
            }
        });
        let dataset = build.run().unwrap().dataset;
        assert_eq!(vocab_entries(&dataset)[..expected.len()], expected);
        // A word can be in several count spills, so a merge reads more entries than there are
        // words.
        assert_eq!(merged.load(Relaxed) > expected.len() as u64, is_merged);
    }
}

#[test]
fn the_limit_does_not_affect_the_dataset_and_an_empty_vocabulary_is_still_an_error() {
    let folder = Folder::with("in", varied_text(6, 100));
    folder.compile_text("in");
    assert!(folder.ok("compile text in --memory 1 -o out").0.contains("up to date"));
    folder.fails(2, "compile text in --memory 0 -o out", &["--memory"]);
    folder.fails(1, "compile text in --memory 1 --min-count 999 -o out", &["Lower --min-count"]);
}
