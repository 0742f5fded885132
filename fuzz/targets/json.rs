//! Fuzzes JSON Lines and arrays of objects.
#![no_main]

use shardc_fuzz::{Case, start};

const CALLS: [&str; 8] = [
    "labels format=jsonl field=words label_field=tags tokenizer=sample.json on_error=skip",
    "labels format=jsonl label_field=tags holdout=valid=0.5 stratify on_error=skip",
    "text",
    "labels keep=id,meta on_error=skip shard_size=64",
    "text field=meta.title keep=meta.n on_error=skip lossy",
    "labels format=jsonl blank=keep holdout=valid=0.5",
    "text records=data shard_size=64",
    "labels records=meta.rows on_error=skip",
];

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    Case::new(bytes, &["in.json"]).compile("in.json", &CALLS);
});
