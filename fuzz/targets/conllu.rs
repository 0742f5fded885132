//! Fuzzes CoNLL-U treebanks.
#![no_main]

use shardc_fuzz::{Case, start};

const CALLS: [&str; 3] =
    ["conllu", "conllu on_error=skip shard_size=64 lossy", "conllu preset=syntaxnet on_error=skip"];

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    Case::new(bytes, &["in"]).compile("in", &CALLS);
});
