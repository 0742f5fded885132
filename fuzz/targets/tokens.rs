//! Fuzzes token files: a .bin file, with or without Megatron's index.
#![no_main]

use shardc_fuzz::{Case, start};

const CALLS: [&str; 5] = [
    "table",
    "table tokenizer=sample.json",
    "table tokenizer=sample.json shard_size=24 on_error=skip holdout=a=0.5",
    "table tokenizer=sample.json format=nanogpt shard_size=8 on_error=skip",
    "table tokenizer=sample.json format=llmc shard_size=520",
];

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    Case::new(bytes, &["in.bin", "in.idx"]).compile("in.bin", &CALLS);
});
