//! Fuzzes RecordIO's two container formats and their snappy framings.
#![no_main]

use shardc_fuzz::{Case, recordio, start};

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    let case = Case::new(bytes, &["in"]);
    case.rewrite("in", recordio::repair_checksums);
    case.compile("in", &["recordio", "recordio on_error=skip shard_size=64"]);
});
