//! Compares shardc's subword engine with `tokenizers` 0.23, on built tokenizers and random texts.
//! `tests/python` does so for real tokenizers.

use fastrand::Rng;
use rayon::prelude::*;
use shardc::program::{EncodedRows, SubwordTokenizer};

use crate::subword_samples::{Pair, build, kind_count, text};
use crate::support::Folder;

/// Calls `check` for each kind of tokenizer, in as many variants as `seeds`.
fn for_each_kind(seeds: u64, check: impl Fn(&Pair, &mut Rng) + Sync) {
    (0..kind_count() as u64 * seeds).into_par_iter().for_each(|seed| {
        let mut random = Rng::with_seed(seed);
        let (name, _, json) = build((seed / seeds) as usize, &mut random);
        let run = || check(&Pair::new(&json, seed % 2 == 1), &mut random);
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run));
        assert!(result.is_ok(), "{name}, with the seed {seed}");
    });
}

fn check_random_texts(pair: &Pair, random: &mut Rng, batches: usize) {
    for _ in 0..batches {
        pair.check(&[(); 50].map(|()| text(random, 40)));
    }
}

#[test]
fn ids_and_ranges_are_the_librarys() {
    for_each_kind(2, |pair, random| check_random_texts(pair, random, 4));
}

#[test]
#[ignore = "it takes minutes: cargo test --release --test product -- --ignored subwords"]
fn ids_and_ranges_are_the_librarys_on_many_texts_and_every_character() {
    for_each_kind(20, |pair, random| check_random_texts(pair, random, 40));
    for_each_kind(1, |pair, random| {
        let mut around = |c| format!("{}{c}{}", text(random, 2), text(random, 2));
        let texts = Vec::from_iter(('\0'..=char::MAX).map(&mut around));
        texts.chunks(1000).for_each(|texts| pair.check(texts));
    });
}

#[test]
fn only_unusual_kinds_get_a_note_that_they_are_slow() {
    let folder = Folder::with("in", "a b\n");
    for kind in 0..kind_count() {
        let (name, is_fast, json) = build(kind, &mut Rng::with_seed(0));
        folder.write("tokenizer.json", json.replace(":655", ":5"));
        let (_, notes) = folder.ok("compile text in --tokenizer tokenizer.json -o out");
        assert_eq!(!notes.contains("many times slower"), is_fast, "{name}: {notes}");
    }
}

#[test]
fn threads_that_fill_and_replace_the_cache_get_the_ids_that_the_model_gives() {
    let (.., json) = build(0, &mut Rng::with_seed(0));
    let tokenizer = SubwordTokenizer::new(json, false).unwrap();
    let workspace = tokenizer.workspace();
    (0..40).into_par_iter().for_each(|seed| {
        let mut random = Rng::with_seed(seed % 20);
        // Many words share a start, and are too long for a key or have too many ids for a slot.
        let word = |_| format!(" {}{}", "1".repeat(random.usize(..20)), random.u16(..));
        let text = String::from_iter((0..1000).map(word));
        let mut rows = EncodedRows::default();
        tokenizer.encode([&text], &workspace, &mut rows);
        let mut expected = Vec::new();
        tokenizer.encode_with_ranges(&text, |id, _| expected.push(id)).unwrap();
        assert_eq!(rows.ids, expected);
    });
}
