//! Fuzzes word lists, Paddle's dictionaries and trees, and SyntaxNet's maps.
#![no_main]

use shardc_fuzz::{Case, start};

const FILES: [&str; 6] =
    ["dict", "dict_ptable", "dict_pcode", "word-map", "tag-map", "tag-to-category"];
const CALLS: [&str; 4] =
    ["text vocab=dict", "text vocab=dict tree=paddle", "text vocab=dict tree", "conllu vocab=."];

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    Case::new(bytes, &FILES).compile("sample.conllu", &CALLS);
});
