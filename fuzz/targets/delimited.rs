//! Fuzzes CSV and TSV, with their headers and quoting styles.
#![no_main]

use shardc_fuzz::{Case, start};

const CALLS: [&str; 8] = [
    "text",
    "labels keep=id on_error=skip shard_size=64",
    "text format=tsv keep=id,label on_error=skip",
    "labels quotes=backslash lossy",
    "text quotes=none field=2 on_error=skip",
    "labels field=2 label_field=1 blank=keep",
    "labels field=2 label_field=1 header cr_ends_line",
    "labels label_type=number on_error=skip",
];

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    Case::new(bytes, &["in.csv"]).compile("in.csv", &CALLS);
});
