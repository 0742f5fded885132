//! Fuzzes the parsing of view specs, option values and a loader's saved state.
#![no_main]

use std::sync::LazyLock;

use shardc::reader::view::Spec;
use shardc::reader::{Dataset, Loader};
use shardc_fuzz::{keywords, reading, samples, start};

static DATASET: LazyLock<Dataset> = LazyLock::new(|| samples::compile(samples::CALLS[1]));

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let split = &DATASET.splits()[0];
    let (words, state) = text.split_once('\n').unwrap_or((&text, ""));
    let Ok(spec) = words.parse::<Spec>() else { return drop(keywords(words)) };
    assert_eq!(spec.to_string().parse::<Spec>().unwrap().to_string(), spec.to_string());
    if let Ok(view) = split.view(spec) {
        let loader = Loader::builder(view, 2);
        _ = reading::steps(match serde_json::from_str(state) {
            Ok(state) => loader.resume(state),
            Err(_) => loader,
        });
    }
});
