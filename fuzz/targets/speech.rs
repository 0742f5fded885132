//! Fuzzes speech: an ark, scp or script of features with the file that it names, and a file to join.
#![no_main]

use shardc_fuzz::{Case, start};

const CALLS: [&str; 3] =
    ["speech", "speech join=x=b", "speech join=x=b on_error=skip shard_size=64 holdout=valid=0.5"];

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    Case::new(bytes, &["in", "a", "b"]).compile("in", &CALLS);
});
