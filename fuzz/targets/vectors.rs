//! Fuzzes word vectors, in text and binary formats.
#![no_main]

use shardc_fuzz::{Case, start};

const CALLS: [&str; 4] = [
    "text embeddings=vectors",
    "text embeddings=vectors embeddings_format=binary max_words=2",
    "text embeddings=vectors embeddings_format=glove tree",
    "text embeddings=vectors embeddings_format=text encoding=windows-1252",
];

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    Case::new(bytes, &["vectors"]).compile("sample.txt", &CALLS);
});
