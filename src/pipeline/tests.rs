//! Tests of the pipeline on the [toy source](crate::sources::Kind::Toy), which has no code for
//! caching, resuming or inspection.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use shardc_reader::Value;

use super::job::Job;
use super::{Context, Report, plan, resolve};
use crate::Build;
use crate::error::Error;
use crate::formats::InputReader;
use crate::input::FileTracker;
use crate::inspect::Summary;
use crate::options::{InputConfig, Options};
use crate::progress::{Callbacks, Stage};
use crate::sources::Kind;

const SHARD_SIZE: u64 = 1000;

/// Returns text whose line `n` has `n % 7` bytes.
fn lines(count: usize) -> String {
    (0..count).map(|n| "x".repeat(n % 7) + "\n").collect()
}

fn toy(folder: &Path) -> Build {
    let options = Options::new().shard_size(SHARD_SIZE).threads(1);
    Build::new(Kind::Toy, folder.join("out")).input(folder.join("in.txt")).options(options)
}

fn assert_has_lines(report: &Report, count: usize) {
    crate::verify(&report.dataset).unwrap();
    let train = report.dataset.split("train").unwrap();
    let lengths = train.column("length").unwrap();
    let stored = Vec::from_iter((0..train.len()).map(|row| lengths.get(row).unwrap()));
    assert_eq!(stored, Vec::from_iter((0..count as i64).map(|n| Value::Int(n % 7))));
}

#[test]
fn a_new_source_gets_caching() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = ["in.txt", "more.txt"].map(|name| folder.path().join(name));
    fs::write(&first, lines(2100)).unwrap();
    assert!(!toy(folder.path()).run().unwrap().up_to_date);
    fs::write(&first, lines(2100)).unwrap();
    assert!(toy(folder.path()).run().unwrap().up_to_date);

    fs::write(&second, lines(700)).unwrap();
    let grown = toy(folder.path()).input(second).run().unwrap();
    assert_eq!(grown.changes, ["added: more.txt"]);
    assert_eq!((grown.pieces, grown.reused_pieces), (12, 9));
    assert_has_lines(&grown, 2800);
}

#[test]
fn a_new_source_gets_resuming() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.txt"), lines(2000)).unwrap();
    let is_writing = Arc::new(AtomicBool::new(false));
    let flag = is_writing.clone();
    let stopped = toy(folder.path())
        .on_progress(move |progress| flag.store(progress.stage == Stage::Encode, Relaxed))
        .stop_if(move || is_writing.load(Relaxed));
    assert!(matches!(stopped.run(), Err(Error::Stopped)));
    assert!(!folder.path().join("out").exists());

    let resumed = toy(folder.path()).run().unwrap();
    assert_eq!((resumed.pieces, resumed.reused_pieces), (8, 8));
    assert_has_lines(&resumed, 2000);
}

#[test]
fn a_new_source_gets_inspect() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.txt"), lines(10)).unwrap();
    let dataset = toy(folder.path()).run().unwrap().dataset;
    let summary = serde_json::to_value(Summary::of(&dataset).unwrap()).unwrap();
    assert_eq!(summary["kind"], "toy");
    assert_eq!(summary["columns"][0]["name"], "length");
    assert_eq!(summary["splits"]["train"]["rows"], 10);
}

/// NFS cannot remove a folder while a file in it is open.
#[cfg(target_os = "linux")]
#[test]
fn no_file_of_the_checkpoint_is_open_at_the_commit() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.txt"), lines(2000)).unwrap();
    let work = folder.path().canonicalize().unwrap().join(".shardc-out");
    let open_counts = Arc::new(Mutex::new(Vec::new()));
    let counts = open_counts.clone();
    // The commit is the last step to ask whether it should stop.
    let build = toy(folder.path()).stop_if(move || {
        let descriptors = fs::read_dir("/proc/self/fd").unwrap().flatten();
        let files = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
        let open = files.filter(|file| file.starts_with(&work) && !file.ends_with("lock"));
        counts.lock().unwrap().push(open.count());
        false
    });
    build.run().unwrap();
    let open_counts = open_counts.lock().unwrap();
    assert!(open_counts.iter().any(|&count| count > 0));
    assert_eq!(open_counts.last(), Some(&0));
}

/// Plans a build of files with these numbers of lines.
fn plan_of(line_counts: &[usize]) -> Vec<plan::Piece> {
    let folder = tempfile::tempdir().unwrap();
    for (number, &count) in line_counts.iter().enumerate() {
        fs::write(folder.path().join(format!("{number}.txt")), lines(count)).unwrap();
    }
    let given =
        Options { inputs: vec![folder.path().into()], ..Options::new().shard_size(SHARD_SIZE) };
    let output = folder.path().join("out");
    let config = InputConfig::new(&given, crate::Kind::Text.spec().options).unwrap();
    let job = Job {
        frames: Default::default(),
        kind: Kind::Toy,
        input_reader: InputReader::new(config, Kind::Toy.spec().convention).unwrap(),
        threads: crate::util::thread_pool(Some(1), &output).unwrap(),
        tracker: FileTracker::new(&output, crate::storage::bucket::Watch::start()),
        memory: 1 << 30,
        scratch: folder.path().into(),
        given,
        output,
    };
    let pieces = Callbacks::default().with_progress(|progress| {
        let resolved = resolve::resolve(&job, job.list_inputs(progress)?, progress)?;
        plan::plan(&Context::new(&job, &resolved, progress))
    });
    pieces.unwrap()
}

#[test]
fn a_plan_groups_small_files_and_splits_large_ones() {
    // A line has 4 bytes on average, so these files have about 400, 400, 400 and 2,400 bytes.
    let pieces = plan_of(&[100, 100, 100, 600]);
    let inputs = |piece: &plan::Piece| Vec::from_iter(piece.parts.iter().map(|part| part.input));
    assert_eq!(Vec::from_iter(pieces.iter().map(inputs)), [&[0, 1][..], &[2], &[3], &[3], &[3]]);

    let text = lines(600);
    let ranges = pieces[2..].iter().map(|piece| piece.parts[0].range.clone());
    let parts = Vec::from_iter(ranges.map(|range| &text[range.start as usize..range.end as usize]));
    assert_eq!(parts.concat(), text);
    assert!(parts.iter().all(|part| part.ends_with('\n')));
}

#[test]
fn a_piece_keeps_its_key_when_later_input_changes() {
    let keys = |counts: &[usize]| Vec::from_iter(plan_of(counts).iter().map(|piece| piece.key));
    let before = keys(&[100, 100, 600]);
    let after = keys(&[100, 100, 610, 300]);
    assert_eq!(before[..3], after[..3]);
    assert_ne!(before[3], after[3]);
}
