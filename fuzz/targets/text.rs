//! Fuzzes plain text in any encoding, and the compression and archives around it.
#![no_main]

use shardc_fuzz::{Case, start};

const CALLS: [&str; 9] = [
    "labels format=fasttext on_error=skip",
    "text",
    "text on_error=skip rows=paragraph tokenizer=unicode shard_size=64",
    "text lossy rows=file tokenizer=words normalize=nfkc,lower",
    "text encoding=shift_jis tokenizer=chars blank=keep on_error=skip",
    "text tokenizer=python2 normalize=letters,digits tree holdout=valid=0.5",
    "text encoding=utf-16le tokenizer=space lossy",
    "labels on_error=skip",
    "text cr_ends_line shard_size=64",
];

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    Case::new(bytes, &["in"]).compile("in", &CALLS);
});
