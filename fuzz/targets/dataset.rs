//! Fuzzes opening and reading a damaged dataset, including one with forged checksums.
#![no_main]

use shardc::reader::Dataset;
use shardc_fuzz::{damage, reading, start};

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    let is_plainly_damaged = damage::write("damaged".as_ref(), bytes);
    if let Ok(dataset) = Dataset::open("damaged") {
        _ = reading::everything(&dataset);
        assert!(shardc::verify(&dataset).is_err() || !is_plainly_damaged);
    }
});
