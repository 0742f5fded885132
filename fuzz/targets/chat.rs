//! Fuzzes chat records, and the template that renders them.
#![no_main]

use shardc_fuzz::{Case, start};

const CALLS: [&str; 6] = [
    "chat tokenizer=sample.json template=template date=2026-01-31",
    "chat tokenizer=sample.json template=template on_error=skip loss=last lossy",
    "chat tokenizer=sample.json template=sample.jinja on_error=skip holdout=test=0.5",
    "chat tokenizer=sample.json template=sample.jinja on_error=skip view=packed:length=9",
    "chat tokenizer=sample.json template=template on_error=skip loss=all keep=n",
    "text tokenizer=sample.json field=prompt,chosen target_field=rejected view=padded:max_len=6",
];

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    Case::new(bytes, &["in.json", "template"]).compile("in.json", &CALLS);
});
