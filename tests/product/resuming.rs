//! Tests builds that reuse the finished pieces of an interrupted build, or of the dataset that they
//! replace.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use shardc::{Build, Error, Kind, OnError, Options, Report, Stage};

use crate::memory::varied_text;
use crate::support::{Folder, gzip};
use crate::tokenizers::with_tokenizer;

const SHARD: u64 = 4000;

struct Call<'a>(&'a Folder, Kind, Options);

impl Call<'_> {
    fn build(&self, out: &str) -> Build {
        let Self(folder, kind, options) = self;
        let options = options.clone().shard_size(SHARD).threads(1);
        Build::new(*kind, folder.path(out)).input(folder.path("in")).options(options)
    }

    /// Runs the build, and stops it when `stage` has done `fraction` of its work.
    fn interrupt(&self, stage: Stage, fraction: f64) {
        let is_due = Arc::new(AtomicBool::new(false));
        let seen = is_due.clone();
        let build =
            self.build("out").stop_if(move || is_due.load(Relaxed)).on_progress(move |at| {
                seen.fetch_or(
                    at.stage == stage && at.done as f64 >= fraction * at.total as f64,
                    Relaxed,
                );
            });
        assert!(matches!(build.run(), Err(Error::Stopped)));
    }

    /// Runs the build to the end, and asserts that the result equals a fresh build's. Returns the
    /// report, and the bytes that the scan and write stages processed.
    #[track_caller]
    fn finish(&self) -> (Report, [u64; 2]) {
        let work = Arc::new([const { AtomicU64::new(0) }; 2]);
        let seen = work.clone();
        let build = self.build("out").on_progress(move |at| {
            let stage = [Stage::Count, Stage::Encode].iter().position(|&stage| stage == at.stage);
            stage.inspect(|&stage| seen[stage].store(at.total, Relaxed));
        });
        let report = build.run().unwrap();
        _ = fs::remove_dir_all(self.0.path("fresh"));
        let fresh = self.build("fresh").run().unwrap();
        assert!(self.0.snapshot("out") == self.0.snapshot("fresh"));
        let notes = |report: &Report| report.notes.join("\n").replace("/fresh/", "/out/");
        assert_eq!(notes(&report), notes(&fresh));
        assert!(!self.0.path(".shardc-out").exists());
        (report, work.each_ref().map(|bytes| bytes.load(Relaxed)))
    }
}

/// Writes a file of several pieces and some small files, with a few invalid lines. Returns their
/// total size.
fn corpus(folder: &Folder) -> u64 {
    let bad = |seed, rows| [varied_text(seed, rows).as_bytes(), b"caf\xe9\n"].concat();
    folder.write("in/a", [bad(1, 200), bad(2, 200)].concat());
    folder.write("in/b.gz", gzip(bad(3, 200)));
    folder.write("in/c", "");
    (4..16).for_each(|seed| folder.write(&format!("in/d{seed:02}"), bad(seed, 30)));
    wait_until_stampable();
    folder.snapshot("in").values().flatten().map(|bytes| bytes.len() as u64).sum()
}

/// Sleeps until the files that were just written are old enough for their timestamps to be trusted.
fn wait_until_stampable() {
    std::thread::sleep(std::time::Duration::from_millis(30));
}

fn skipping() -> Options {
    Options::new().on_error(OnError::Skip)
}

fn kept_files(folder: &Folder, name: &str) -> Vec<PathBuf> {
    let all = walkdir::WalkDir::new(folder.path(".shardc-out")).sort_by_file_name();
    all.into_iter().map(|entry| entry.unwrap().into_path()).filter(|p| p.ends_with(name)).collect()
}

#[test]
fn an_interrupted_build_does_only_what_is_left() {
    let folder = Folder::with("words", "1é\n2é\n4é\n");
    let size = corpus(&folder);
    for options in [
        skipping().min_count(2).holdout("test", 0.3),
        skipping().memory(10_000).count_markers(true),
        skipping().vocab(folder.path("words")),
    ] {
        let call = Call(&folder, Kind::Text, options);
        call.interrupt(Stage::Count, 0.6);
        let (report, [counted, encoded]) = call.finish();
        assert!(counted > 0 && counted < size * 6 / 10 && encoded == size, "{counted} of {size}");
        assert!((1..report.pieces).contains(&report.reused_pieces));

        // Interrupt three times, so that the last build reuses work from each attempt.
        fs::remove_dir_all(folder.path("out")).unwrap();
        call.interrupt(Stage::Count, 0.3);
        call.interrupt(Stage::Count, 0.6);
        call.interrupt(Stage::Encode, 0.6);
        let (report, [counted, encoded]) = call.finish();
        assert!(counted == 0 && encoded < size * 6 / 10, "{encoded} of {size}");
        assert_eq!(report.reused_pieces, report.pieces);
    }
}

#[test]
fn an_interrupted_build_of_every_other_kind_does_only_what_is_left() {
    let folder = Folder::new();
    let tree = |n| format!("1\tW{}\t_\tU{}\tX{}\t_\t0\troot\t_\t_\n\n", n % 41, n % 3, n / 70);
    let record =
        |n| format!("{{\"text\": \"w{}\", \"label\": \"c{}\", \"n\": {n}}}\n", n % 9, n / 90);
    let lattice = |n: u32| [format!("key{n} \0BFV \x04").as_bytes(), &[0; 4]].concat();
    let matrix = |n| format!("key{n} [\n {n} 1\n 2 3 ]\n");
    let sample = |n| crate::support::recordio_chunk(&[format!("(I{n}\nI7\nt.")]);
    folder.write("rows", varied_text(1, 3000));
    folder.ok("compile text rows --shard-size 20kB -o table");
    for kind in
        [Kind::Conllu, Kind::Labels, Kind::Lattice, Kind::Speech, Kind::Recordio, Kind::Table]
    {
        ["in", "out"].iter().for_each(|name| _ = fs::remove_dir_all(folder.path(name)));
        for file in 0..4 {
            let rows = 150 * file..150 * (file + 1);
            let (ending, bytes) = match kind {
                Kind::Conllu => ("conllu", String::from_iter(rows.map(tree)).into()),
                Kind::Labels => ("jsonl", String::from_iter(rows.map(record)).into()),
                Kind::Lattice => ("ark", rows.flat_map(lattice).collect()),
                Kind::Speech => ("ark", String::from_iter(rows.map(matrix)).into()),
                Kind::Recordio => ("recordio", rows.flat_map(sample).collect()),
                _ => {
                    let shard = format!("table/train/part-00000{file}.parquet");
                    ("parquet", fs::read(folder.path(&shard)).unwrap())
                }
            };
            folder.write(&format!("in/{file}.{ending}"), bytes);
        }
        let options = match kind {
            Kind::Labels => Options::new().keep(["n"]),
            Kind::Table => Options::new().columns(["ids", "source"]),
            _ => Options::new(),
        };
        let call = Call(&folder, kind, options);
        call.interrupt(Stage::Count, 0.7);
        assert!(call.finish().0.reused_pieces > 0, "{kind:?}");
    }
}

#[test]
fn what_has_changed_or_is_damaged_since_is_done_again() {
    let folder = Folder::new();
    corpus(&folder);
    let call = Call(&folder, Kind::Text, skipping());
    let interrupted = || {
        _ = fs::remove_dir_all(folder.path("out"));
        call.interrupt(Stage::Encode, 0.6);
    };
    for name in ["journal", "layouts", "words", "spill-0", "0-0.parquet"] {
        for is_cut in [false, true] {
            interrupted();
            let [path] = &kept_files(&folder, name)[..] else { panic!("{name}") };
            let mut bytes = fs::read(path).unwrap();
            let middle = bytes.len() / 2;
            bytes[middle] ^= 1;
            fs::write(path, if is_cut { &bytes[..middle] } else { &bytes }).unwrap();
            let report = call.finish().0;
            assert_eq!(report.reused_pieces < report.pieces, name != "0-0.parquet", "{name}");
        }
    }

    // Change one file without changing its size, and only touch the others.
    interrupted();
    let mut files = folder.snapshot("in");
    files.get_mut(&PathBuf::from("d09")).unwrap().as_mut().unwrap()[0] = b'Z';
    for (name, bytes) in files {
        bytes.iter().for_each(|bytes| folder.write(&format!("in/{}", name.display()), bytes));
    }
    let report = call.finish().0;
    assert_eq!(report.reused_pieces, report.pieces - 1);

    for other in [skipping().lossy(true), skipping().force(true)] {
        interrupted();
        assert_eq!(Call(&folder, Kind::Text, other).finish().0.reused_pieces, 0);
    }
}

#[test]
fn final_ids_are_not_spilled_and_are_made_again_if_their_file_is_damaged() {
    let folder = with_tokenizer();
    folder.write("in", ("the cats ".repeat(100) + "\n").repeat(30));
    wait_until_stampable();
    let call = Call(
        &folder,
        Kind::Text,
        Options::new().tokenizer(shardc::Tokenizer::File(folder.path("model"))),
    );
    for is_cut in [false, true] {
        _ = fs::remove_dir_all(folder.path("out"));
        call.interrupt(Stage::Count, 0.8);
        let size = |name| fs::metadata(&kept_files(&folder, name)[0]).unwrap().len();
        assert!(size("ids-0.shard") > 1000 && size("spill-0") < 100);
        let path = &kept_files(&folder, "ids-0.shard")[0];
        let mut bytes = fs::read(path).unwrap();
        bytes[500] ^= 1;
        fs::write(path, if is_cut { &bytes[..500] } else { &bytes }).unwrap();
        let report = call.finish().0;
        assert!((1..report.pieces - 1).contains(&report.reused_pieces));
    }
}

#[test]
fn an_error_after_reused_pieces_has_its_line() {
    let folder = Folder::with("in", [varied_text(1, 700).as_bytes(), b"\xff\n"].concat());
    wait_until_stampable();
    let call = Call(&folder, Kind::Text, Options::new());
    call.interrupt(Stage::Count, 0.5);
    assert!(matches!(call.build("out").run(), Err(Error::Input { line: Some(701), .. })));
}

#[test]
fn with_fixed_ids_only_the_last_piece_and_new_files_are_read() {
    let folder = with_tokenizer();
    fs::remove_file(folder.path("in")).unwrap();
    folder.write("words", "1é\n2é\n4é\n");
    let tokenizer = shardc::Tokenizer::File(folder.path("model"));
    for options in [skipping().vocab(folder.path("words")), skipping().tokenizer(tokenizer)] {
        _ = fs::remove_dir_all(folder.path("in"));
        let size = corpus(&folder);
        let call = Call(&folder, Kind::Text, options.holdout("test", 0.2));
        assert_eq!(call.finish().1, [size; 2]);

        let new = varied_text(20, 5) + &varied_text(21, 300);
        folder.write("in/e", varied_text(20, 5));
        folder.write("in/f", varied_text(21, 300));
        let (report, work) = call.finish();
        assert_eq!(report.changes, ["added: e, f"]);
        assert!(work.iter().all(|&bytes| bytes <= SHARD + new.len() as u64), "{work:?}");

        // Corrupt one shard, and add rows to one file, which shifts all later rows.
        let shard = folder.path("out/train/part-000001.parquet");
        let mut bytes = fs::read(&shard).unwrap();
        bytes[100] ^= 1;
        fs::write(shard, bytes).unwrap();
        folder.write("in/d12", varied_text(12, 31));
        let report = call.finish().0;
        assert!((5..report.pieces - 4).contains(&report.reused_pieces), "{}", report.reused_pieces);

        folder.write("out/.pieces", "rubbish");
        folder.write("in/g", "1é\n");
        assert_eq!(call.finish().0.reused_pieces, 0);
    }
}

#[test]
fn old_shards_are_not_reused_if_new_files_change_a_class_or_a_type() {
    let folder = Folder::with("words", "a\n");
    let write = |name, class: &str, value: &str| {
        let record = format!("{{\"text\": \"a\", \"label\": \"{class}\", \"n\": {value}}}\n");
        folder.write(&format!("in/{name}.jsonl"), record.repeat(100));
    };
    let call = Call(&folder, Kind::Labels, Options::new().vocab(folder.path("words")).keep(["n"]));
    write(1, "b", "1");
    write(2, "d", "2");
    call.finish();
    for (name, class, value, reused) in [(3, "e", "3", 2), (4, "c", "4", 1), (5, "f", "0.5", 0)] {
        write(name, class, value);
        assert_eq!(call.finish().0.reused_pieces, reused, "{name}");
    }
    write(6, "f", "6");
    let call = "compile labels in --vocab words --keep n --shard-size 4000 -o out";
    assert!(folder.ok(call).1.contains("rebuilt: added: 6.jsonl\nreused 5 of 6 pieces\n"));
}
