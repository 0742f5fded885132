//! Tests how well each shuffle mixes data that is sorted by class or by length, in each part of an
//! epoch and on each rank. The limits are about five standard deviations of a uniform shuffle.

use shardc::Options;
use shardc::reader::{Loader, LoaderBuilder, Shuffle, View};

use crate::support::{Folder, step_indices, view};

/// Returns a view with `len` examples, made cheaply as one window per id of a single long row.
fn examples(folder: &Folder, len: usize) -> View {
    let dataset = folder.compile_ids(&format!("out{len}"), &[vec![0; len - 1]], 1, Options::new());
    view(&dataset.splits()[0], "packed:length=1")
}

/// Returns the examples of each step, for each rank.
fn ranks(builder: &LoaderBuilder, world_size: usize) -> Vec<Vec<Vec<i64>>> {
    let builder = builder.clone().world_size(world_size);
    (0..world_size).map(|rank| step_indices(&builder.clone().rank(rank).build().unwrap())).collect()
}

/// Asserts that `examples` are spread evenly over the classes, which are equal ranges of `0..len`.
#[track_caller]
fn assert_balanced(examples: &[i64], len: usize, classes: usize, slack: f64, what: &str) {
    let mut counts = vec![0.0; classes];
    examples
        .iter()
        .filter(|&&at| at >= 0)
        .for_each(|&at| counts[at as usize * classes / len] += 1.0);
    let total = counts.iter().sum::<f64>();
    let share = 1.0 / classes as f64;
    let limit = 5.0 * (total * share * (1.0 - share)).sqrt() + slack * total;
    assert!(
        counts.iter().all(|count| (count - total * share).abs() <= limit),
        "{what}: {counts:?}"
    );
}

#[test]
fn classes_are_mixed_to_the_last_step_on_every_rank() {
    let folder = Folder::new();
    // One block more than a window, one example more, a short last block, and less than a window.
    for (len, block_size) in
        [(66_000, 1024), (33 * 64, 64), (32 * 128 + 1, 128), (20_011, 100), (1500, 1024)]
    {
        let view = examples(&folder, len);
        for (shuffle, seed) in [(Shuffle::Full, 0), (Shuffle::Block, 0), (Shuffle::Block, 1)] {
            let builder = Loader::builder(view.clone(), 64)
                .shuffle(shuffle)
                .block_size(block_size)
                .seed(seed);
            // A window has a block from each band, and two of the 17 bands may straddle a class
            // boundary.
            let slack = if shuffle == Shuffle::Block { 1.0 / 17.0 } else { 0.0 };
            for (rank, steps) in ranks(&builder, 3).iter().enumerate() {
                let what = format!("{len} {shuffle:?} {seed}, rank {rank}");
                for classes in [2, 5] {
                    steps.chunks(4).for_each(|part| {
                        assert_balanced(&part.concat(), len, classes, slack, &what)
                    });
                    assert_balanced(&steps[steps.len() - 3..].concat(), len, classes, slack, &what);
                    assert_balanced(&steps.concat(), len, classes, 0.0, &what);
                }
            }
        }
    }
}

#[test]
fn blocks_meet_other_blocks_in_each_epoch() {
    let folder = Folder::new();
    let view = examples(&folder, 3200);
    let together = |epoch| {
        let builder =
            Loader::builder(view.clone(), 320).shuffle(Shuffle::Block).block_size(10).epoch(epoch);
        ranks(&builder, 1)[0].iter().any(|window| window.contains(&5) && window.contains(&2005))
    };
    // The two blocks share one of the 10 windows in a tenth of the epochs.
    assert!((8..=35).contains(&(0..200).filter(|&epoch| together(epoch)).count()));
}

fn correlation(pairs: &[(f64, f64)]) -> f64 {
    let mean =
        |of: &dyn Fn(&(f64, f64)) -> f64| pairs.iter().map(of).sum::<f64>() / pairs.len() as f64;
    let x = mean(&|pair| pair.0);
    let y = mean(&|pair| pair.1);
    let variances = mean(&|pair| (pair.0 - x).powi(2)) * mean(&|pair| (pair.1 - y).powi(2));
    mean(&|pair| (pair.0 - x) * (pair.1 - y)) / variances.sqrt()
}

#[test]
fn buckets_reduce_padding_with_balanced_ranks_and_no_trend() {
    // Sorted by length, with a long tail.
    let len = 20_011;
    let length = |row: usize| (1.0 - 12.0 * (1.0 - row as f64 / len as f64).ln()) as usize;
    let folder = Folder::new();
    let rows = Vec::from_iter((0..len).map(|row| vec![0; length(row)]));
    let view = view(&folder.compile_ids("out", &rows, 1, Options::new()).splits()[0], "padded");
    for (shuffle, batch_size, world_size, bucket) in [
        (Shuffle::Full, 32, 8, 1024_usize),
        (Shuffle::Full, 16, 1, 1024),
        (Shuffle::Block, 7, 3, 1000),
        (Shuffle::Full, 16, 4, 50),
    ] {
        let builder = Loader::builder(view.clone(), batch_size)
            .shuffle(shuffle)
            .block_size(64)
            .bucket(bucket);
        let what = format!("{shuffle:?} {batch_size} {world_size} {bucket}");
        let lengths = |batch: &Vec<i64>| {
            Vec::from_iter(batch.iter().map(|&row| length(row.max(0) as usize) as f64))
        };
        let all = Vec::from_iter(
            ranks(&builder, world_size)
                .iter()
                .map(|steps| Vec::from_iter(steps.iter().map(lengths))),
        );
        let tokens = Vec::from_iter(all.iter().map(|steps| steps.concat().iter().sum::<f64>()));
        let mean = tokens.iter().sum::<f64>() / world_size as f64;
        assert!(tokens.iter().all(|own| (own / mean - 1.0).abs() < 0.05), "{what}: {tokens:?}");

        let padded = all
            .iter()
            .flatten()
            .map(|batch| batch.len() as f64 * batch.iter().fold(0.0, |a, &b| b.max(a)));
        let waste = padded.sum::<f64>() / tokens.iter().sum::<f64>();
        assert!(waste < if bucket >= 1000 { 1.2 } else { 1.8 }, "{what}: {waste}");

        // A rank's lengths must not correlate with the step number, within a window or across
        // steps.
        let per_window = bucket.div_ceil(batch_size * world_size);
        for steps in &all {
            let means = Vec::from_iter(
                steps.iter().map(|batch| batch.iter().sum::<f64>() / batch.len() as f64),
            );
            let period = if per_window > 1 { per_window } else { world_size };
            let by_place = Vec::from_iter(
                means.iter().enumerate().map(|(step, &mean)| ((step % period) as f64, mean)),
            );
            assert!(correlation(&by_place).abs() < 4.0 / (means.len() as f64).sqrt(), "{what}");
            let by_last = Vec::from_iter(means.windows(2).map(|pair| (pair[0], pair[1])));
            assert!(correlation(&by_last) < 0.2, "{what}");
        }
    }
}
