//! Fuzzes lattice inputs: an ark, or a list, TOC or scp with the files that it names.
#![no_main]

use shardc_fuzz::{Case, start};

const CALLS: [&str; 5] = [
    "lattice",
    "lattice on_error=skip keys=hash shard_size=256",
    "lattice sizes=gap on_error=skip chunk_size=100",
    "lattice index_only on_error=skip",
    "lattice keys=numeric max_record=200 on_error=skip",
];

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    Case::new(bytes, &["in", "a", "b"]).compile("in", &CALLS);
});
