//! Compares shardc's subword engine with `tokenizers` 0.23. The first byte chooses a tokenizer: a
//! built one, or a real one in the folder `SHARDC_FUZZ_TOKENIZERS`.
#![no_main]

#[allow(dead_code)]
#[path = "../../tests/product/subword_samples.rs"]
mod subword_samples;

use std::sync::LazyLock;
use std::{env, fs};

use subword_samples::{FRAGMENTS, Pair, build, kind_count};

static PAIRS: LazyLock<Vec<Pair>> = LazyLock::new(|| {
    let built =
        (0..kind_count()).map(|kind| build(kind, &mut fastrand::Rng::with_seed(kind as u64)).2);
    let folder = env::var_os("SHARDC_FUZZ_TOKENIZERS")
        .into_iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap());
    let mut real = Vec::from_iter(folder.map(|file| file.unwrap().path()));
    real.sort();
    let all = built.chain(real.iter().map(|path| fs::read_to_string(path).unwrap()));
    all.flat_map(|json| [false, true].map(|parse_specials| Pair::new(&json, parse_specials)))
        .collect()
});

libfuzzer_sys::fuzz_target!(init: assert!(!PAIRS.is_empty()), |bytes: &[u8]| {
    let [choice, rest @ ..] = bytes else { return };
    // A byte that is not UTF-8 stands for a fragment that some tokenizer treats in its own way.
    let mut text = String::new();
    for chunk in rest.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|&byte| FRAGMENTS[usize::from(byte) % FRAGMENTS.len()]));
    }
    PAIRS[usize::from(*choice) % PAIRS.len()].check(&Vec::from_iter(text.split('|')));
});
