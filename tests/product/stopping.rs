//! Tests builds and exports that their caller cancels.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use shardc::reader::view::Ngram;
use shardc::{Build, Error, Export, Kind, OnError, Options, Report, Result};

use crate::support::{Folder, corpus, gzip, tar, zip};

/// Returns a stop callback that is true only on call number `moment`, counted from 0.
fn stop_at(moment: usize) -> impl Fn() -> bool + Send + Sync {
    let asked = AtomicUsize::new(0);
    move || asked.fetch_add(1, Relaxed) == moment
}

/// Stops `run` at each moment in turn, until it finishes before being stopped. Returns the number
/// of moments.
fn stop_everywhere(folder: &Folder, run: impl Fn(usize) -> Result<Report>) -> usize {
    let before = folder.snapshot("");
    let ends = |&moment: &usize| match run(moment) {
        Ok(_) => true,
        Err(Error::Stopped) => {
            if folder.path(".shardc-out").exists() {
                assert!(folder.has_only_kept_pieces(".shardc-out"));
                std::fs::remove_dir_all(folder.path(".shardc-out")).unwrap();
            }
            assert!(folder.snapshot("") == before, "a stop at {moment} left something");
            false
        }
        Err(other) => panic!("a stop at {moment} gave: {other}"),
    };
    (0..).find(ends).unwrap()
}

#[test]
fn a_stop_at_any_moment_leaves_the_old_dataset_even_where_errors_are_skipped() {
    let folder = Folder::with("old", "a\n");
    let text = corpus(1, 40);
    let members: [(&str, &[u8]); 2] = [("neg/1", text.as_bytes()), ("pos/1", b"good")];
    folder.write("plain", &text);
    folder.write("packed", gzip(tar(&members)));
    folder.write("zipped", zip(&members));
    folder.write("vectors", "good 1 2\nbad 3 4\n");
    folder.write("ark", include_bytes!("../../examples/lattices.ark"));
    folder.ok("compile text plain -o rows");
    let options = || Options::new().on_error(OnError::Skip).shard_size(500).threads(2);
    for (kind, input, options) in [
        (Kind::Text, "plain", options().view(Ngram::new(2))),
        (Kind::Text, "zipped", options()),
        (Kind::Labels, "packed", options().embeddings(folder.path("vectors"))),
        (Kind::Lattice, "ark", options()),
        (Kind::Table, "rows", options()),
    ] {
        let build = |out| {
            Build::new(kind, folder.path(out)).input(folder.path(input)).options(options.clone())
        };
        folder.compile_text("old");
        build("whole").run().unwrap();
        assert!(stop_everywhere(&folder, |moment| build("out").stop_if(stop_at(moment)).run()) > 3);
        assert_eq!(folder.read("out/manifest.json"), folder.read("whole/manifest.json"));
        // A build can also be stopped while it checks whether the output is up to date.
        std::fs::remove_file(folder.path("out/.stamp")).unwrap();
        assert!(stop_everywhere(&folder, |moment| build("out").stop_if(stop_at(moment)).run()) > 0);
    }
    let export = || Export::new(folder.path("rows"), Ngram::new(3), folder.path("out"));
    assert!(stop_everywhere(&folder, |moment| export().stop_if(stop_at(moment)).run()) > 1);
}
