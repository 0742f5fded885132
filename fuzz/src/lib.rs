//! Helpers shared by the fuzz targets, which drive shardc through its public interface. An input
//! may be refused, but any dataset that is written must verify and be fully readable.

pub mod damage;
pub mod reading;
pub mod recordio;
pub mod samples;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::{env, fs};

use shardc::program::{Keyword, from_keywords};
use shardc::reader::format::Checksum;
use shardc::{Build, Options, Stage};

/// Separates the files of a case.
const FILE_SEPARATOR: &[u8] = b"\n====\n";

/// Changes to a new temporary folder below `TMPDIR`, and writes the sample inputs there.
pub fn start() {
    // A dependency's panic is not a bug if shardc turns it into an error.
    shardc::program::silence_caught_panics();
    env::set_current_dir(tempfile::tempdir().unwrap().keep()).unwrap();
    samples::write();
}

/// One fuzz input. The first byte chooses a call, and the rest is the content of the files.
pub struct Case {
    choice: usize,
    /// Whether the build runs to the end. Writing and reading take most of the time, so seven cases
    /// in eight stop after parsing.
    runs_to_end: bool,
}

impl Case {
    /// Writes the files in `bytes` under `names`, and removes any of `names` that gets no content.
    pub fn new(bytes: &[u8], names: &[&str]) -> Self {
        let (&choice, rest) = bytes.split_first().unwrap_or((&0, &[]));
        let mut parts = parts(rest);
        match names {
            [only] => fs::write(only, rest).unwrap(),
            _ => names.iter().for_each(|name| match parts.next() {
                Some(part) => fs::write(name, part).unwrap(),
                None => _ = fs::remove_file(name),
            }),
        }
        Self { choice: choice.into(), runs_to_end: Checksum::of(bytes).0.is_multiple_of(8) }
    }

    pub fn rewrite(&self, name: &str, change: fn(&[u8]) -> Vec<u8>) {
        fs::write(name, change(&fs::read(name).unwrap())).unwrap();
    }

    pub fn compile(&self, input: &str, calls: &[&str]) {
        let build = build(calls[self.choice % calls.len()], input, "out");
        if !self.runs_to_end {
            let is_parsed = Arc::new(AtomicBool::new(false));
            let seen = is_parsed.clone();
            let build =
                build.on_progress(move |now| seen.store(now.stage == Stage::Encode, Relaxed));
            _ = build.stop_if(move || is_parsed.load(Relaxed)).run();
        } else if let Ok(report) = build.run() {
            shardc::verify(&report.dataset).unwrap();
            reading::rows(&report.dataset).unwrap();
            fs::remove_dir_all("out").unwrap();
        }
    }
}

fn parts(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(bytes);
    std::iter::from_fn(move || {
        let bytes = rest?;
        let end = bytes.windows(FILE_SEPARATOR.len()).position(|window| window == FILE_SEPARATOR);
        rest = end.map(|end| &bytes[end + FILE_SEPARATOR.len()..]);
        Some(&bytes[..end.unwrap_or(bytes.len())])
    })
}

/// Creates the build for `call`: a kind, followed by options in the syntax of [`keywords`].
fn build(call: &str, input: &str, output: &str) -> Build {
    static PARSED: Mutex<BTreeMap<String, Options>> = Mutex::new(BTreeMap::new());
    let (kind, words) = call.split_once(' ').unwrap_or((call, ""));
    let mut parsed = PARSED.lock().unwrap();
    let options = parsed.entry(words.into()).or_insert_with(|| keywords(words).expect(call));
    Build::new(kind.parse().expect(call), output).input(input).options(options.clone().threads(1))
}

/// Parses options written as `name=value switch`.
pub fn keywords(words: &str) -> Option<Options> {
    let keyword = |word: &str| match word.split_once('=') {
        Some((name, value)) => (name.into(), Keyword::One(value.into())),
        None => (word.into(), Keyword::Switch(true)),
    };
    from_keywords(words.split_whitespace().map(keyword).collect::<Vec<_>>()).ok()
}
