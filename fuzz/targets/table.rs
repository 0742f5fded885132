//! Fuzzes Parquet and Arrow input: the check of a schema's nesting, and the decoding of columns.
#![no_main]

use shardc_fuzz::{Case, start};

const CALLS: [&str; 3] = ["table", "table on_error=skip columns=ids", "text keep=meta,ids"];

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    Case::new(bytes, &["in"]).compile("in", &CALLS);
});
