//! Fuzzes CoNLL-U treebanks, and other files of words and tags.
#![no_main]

use shardc_fuzz::{Case, start};

const CALLS: [&str; 5] = [
    "conllu columns=form,_,head,ner on_error=skip tokenizer=sample.json",
    "conllu columns=form,a,b,c normalize=letters",
    "conllu",
    "conllu on_error=skip shard_size=64 lossy",
    "conllu preset=syntaxnet on_error=skip",
];

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    Case::new(bytes, &["in"]).compile("in", &CALLS);
});
