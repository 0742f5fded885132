//! Tests that the random draws of `skipgram` follow their intended distributions.

use shardc::Options;
use shardc::reader::{Batch, Split};

use crate::support::{Folder, view, whole_batch};

const COUNTS: [usize; 6] = [24_000, 10_000, 4000, 1500, 450, 50];
const TOKENS: usize = 40_000;

/// Compiles one shuffled row of the words 0 to 5. Returns the split and the row.
fn corpus(folder: &Folder) -> (Split, Vec<i32>) {
    let mut row: Vec<i32> = (0..6).flat_map(|id| vec![id; COUNTS[id as usize]]).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut row);
    (folder.compile_ids("out", &[row.clone()], 6, Options::new()).splits()[0].clone(), row)
}

/// Returns each example's number and its contexts.
fn contexts(batch: &Batch) -> Vec<(usize, &[i32])> {
    let mut rest = batch.values::<i32>("context").unwrap();
    let examples = batch.values::<i64>("index").unwrap().chunk_by(|a, b| a == b);
    examples.map(|pairs| (pairs[0] as usize, rest.split_off(..pairs.len()).unwrap())).collect()
}

/// Asserts that `found` is within four standard deviations of the binomial mean.
#[track_caller]
fn assert_likely(found: usize, trials: usize, chance: f64) {
    let mean = trials as f64 * chance;
    assert!(
        (found as f64 - mean).abs() <= 4.0 * (mean * (1.0 - chance)).sqrt(),
        "{found} for {mean}"
    );
}

#[test]
fn the_radius_is_uniform_and_independent_of_its_neighbour_the_seed_and_the_epoch() {
    let folder = Folder::new();
    let view = view(&corpus(&folder).0, "skipgram:min_window=2,window=6");
    let radii = |seed, epoch| -> Vec<usize> {
        contexts(&whole_batch(&view, seed, epoch))[6..TOKENS - 6]
            .iter()
            .map(|(_, near)| near.len() / 2)
            .collect()
    };
    let first = radii(0, 1);
    for radius in 2..=6 {
        assert_likely(first.iter().filter(|&&r| r == radius).count(), first.len(), 0.2);
    }
    for other in [&first[1..], &radii(1, 0), &radii(1, 1), &radii(0, 2)] {
        assert_likely(first.iter().zip(other).filter(|(a, b)| a == b).count(), other.len(), 0.2);
    }
}

#[test]
fn negatives_follow_counts_to_the_power_three_quarters_without_specials() {
    let folder = Folder::with(
        "in",
        "a ".repeat(8100) + &"b ".repeat(1600) + &"c ".repeat(100) + "d d e <s> <s>",
    );
    let dataset = folder.compile_text("in --min-count 2");
    let batch = whole_batch(&view(&dataset.splits()[0], "skipgram:window=1,negatives=5"), 0, 0);
    let negatives = batch.values::<i32>("negatives").unwrap();
    let weights =
        [8100.0, 1600.0, 100.0, 2.0, 0.0, 0.0, 0.0, 0.0].map(|count: f64| count.powf(0.75));
    let chances = weights.map(|weight| weight / weights.iter().sum::<f64>());
    for (id, chance) in (0..).zip(chances) {
        assert_likely(
            negatives.iter().filter(|&&word| word == id).count(),
            negatives.len(),
            chance,
        );
    }
    // Consecutive pairs draw their negatives independently.
    let same = negatives.chunks_exact(10).filter(|two| two[0] == two[5]).count();
    assert_likely(same, negatives.len() / 10, chances.iter().map(|chance| chance * chance).sum());
}

#[test]
fn subsampling_keeps_words_as_word2vec_does_and_windows_close_over_the_others() {
    let folder = Folder::new();
    let (split, row) = corpus(&folder);
    let batch = whole_batch(&view(&split, "skipgram:min_window=3,window=3,subsample=0.01"), 4, 2);
    let kept: Vec<i32> = contexts(&batch).iter().map(|&(at, _)| row[at]).collect();
    for (id, count) in (0..).zip(COUNTS) {
        let threshold = 0.01 * TOKENS as f64;
        let chance = ((count as f64 / threshold).sqrt() + 1.0) * threshold / count as f64;
        assert_likely(kept.iter().filter(|&&word| word == id).count(), count, chance.min(1.0));
    }
    for (i, (_, near)) in contexts(&batch).into_iter().enumerate() {
        assert_eq!(
            near,
            [&kept[i.saturating_sub(3)..i], &kept[i + 1..kept.len().min(i + 4)]].concat()
        );
    }
}

/// The expected radii and kept words come from a separate implementation of order version 1.
#[test]
fn the_draws_are_those_of_order_version_1() {
    let folder = Folder::new();
    let row = [0, 1, 0, 2, 0, 1, 3, 0, 0, 1, 0, 2, 0, 1, 4, 0, 0, 1, 0, 2].to_vec();
    let dataset = folder.compile_ids("out", &[row], 5, Options::new());
    let batch = |spec| whole_batch(&view(&dataset.splits()[0], spec), 7, 3);
    let radii: Vec<_> =
        contexts(&batch("skipgram"))[5..15].iter().map(|(_, near)| near.len() / 2).collect();
    assert_eq!(radii, [5, 4, 1, 2, 5, 5, 1, 3, 1, 3]);
    let kept: Vec<_> =
        contexts(&batch("skipgram:subsample=0.05")).iter().map(|&(at, _)| at).collect();
    assert_eq!(kept, [1, 4, 5, 6, 7, 13, 14, 16, 17, 18, 19]);
    assert_eq!(
        batch("skipgram:negatives=3").values::<i32>("negatives").unwrap()[..12],
        [0, 0, 1, 4, 0, 2, 4, 1, 0, 2, 2, 0]
    );
}
