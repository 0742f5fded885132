//! Fuzzes the records inside RecordIO: pickles, NumPy arrays and Fluid tensors.
#![no_main]

use shardc_fuzz::{Case, recordio, start};

const CALLS: [&str; 3] = ["recordio", "recordio on_error=skip", "recordio columns=ids,label"];

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    let case = Case::new(bytes, &["in"]);
    case.rewrite("in", recordio::chunk);
    case.compile("in", &CALLS);
});
