//! Tests the order of an epoch, and how ranks divide and resume it.

use std::collections::HashSet;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::select;
use shardc::Options;
use shardc::reader::{Batch, Loader, LoaderBuilder, Shuffle, Split, State, View};

use crate::support::{
    Folder, assert_error, batch_to_json, seeded, step_indices, view, whole_batch,
};

fn length(row: usize) -> usize {
    row * row % 23
}

/// Returns the first `len` rows of a shared dataset of 5003.
fn first_rows(len: usize) -> Split {
    static ROWS: LazyLock<Split> = LazyLock::new(|| {
        let rows: Vec<_> = (0..5003).map(|row| vec![row as i32 % 9; length(row)]).collect();
        let folder = Folder::new();
        let dataset = folder.compile_ids("out", &rows, 9, Options::new());
        // Map the files now, so that they outlive their folder.
        dataset.vocab().unwrap().term(dataset.splits()[0].ids(1).unwrap().to_vec()[0]).unwrap();
        dataset.splits()[0].clone()
    });
    ROWS.select(0..len).unwrap()
}

fn padded(len: usize) -> View {
    view(&first_rows(len), "padded")
}

fn order(builder: LoaderBuilder) -> Vec<i64> {
    step_indices(&builder.build().unwrap()).concat()
}

#[derive(Clone, Debug)]
struct Epoch {
    len: usize,
    shuffle: Shuffle,
    block_size: usize,
    bucket: usize,
    seed: u64,
}

fn epochs() -> impl Strategy<Value = Epoch> {
    let shuffle = select(vec![Shuffle::None, Shuffle::Full, Shuffle::Block]);
    let bucket = prop_oneof![Just(0), 1..40_usize];
    (prop_oneof![0..12_usize, 0..300_usize], shuffle, 1..6_usize, bucket, any::<u64>()).prop_map(
        |(len, shuffle, block_size, bucket, seed)| Epoch { len, shuffle, block_size, bucket, seed },
    )
}

impl Epoch {
    fn builder(&self, batch_size: usize) -> LoaderBuilder {
        let builder = Loader::builder(padded(self.len), batch_size).seed(self.seed).epoch(2);
        builder.shuffle(self.shuffle).block_size(self.block_size).bucket(self.bucket)
    }
}

/// Returns each rank's indices for each step. Asserts that all ranks take the same number of steps.
fn all_ranks(builder: &LoaderBuilder, world_size: usize) -> Vec<Vec<Vec<i64>>> {
    let rank =
        |rank| step_indices(&builder.clone().rank(rank).world_size(world_size).build().unwrap());
    let ranks: Vec<_> = (0..world_size).map(rank).collect();
    assert!(ranks.iter().all(|steps| steps.len() == ranks[0].len()));
    (0..ranks[0].len())
        .map(|step| ranks.iter().map(|steps| steps[step].clone()).collect())
        .collect()
}

fn without_repeats(steps: &[Vec<Vec<i64>>]) -> Vec<i64> {
    steps.concat().concat().into_iter().filter(|&index| index != -1).collect()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_example_comes_once_in_one_order_for_any_batch_and_world_size(
        epoch in epochs(), batch_size in 1..9_usize, world_size in 1..7_usize,
    ) {
        let steps = all_ranks(&epoch.builder(batch_size), world_size);
        let mut seen = without_repeats(&steps);
        let full = epoch.len / (batch_size * world_size);
        // With buckets, the order depends on the size of a step.
        prop_assert!(epoch.bucket > 0 || seen == order(epoch.builder(1000)));
        seen.sort();
        prop_assert!(seen.into_iter().eq(0..epoch.len as i64));

        prop_assert!(steps[..full].concat().iter().all(|batch| batch.len() == batch_size));
        let left = epoch.len % (batch_size * world_size);
        prop_assert_eq!(steps.len(), full + usize::from(left > 0));
        for (rank, batch) in steps[full..].concat().iter().enumerate() {
            prop_assert!((left / world_size..=left.div_ceil(world_size)).contains(&batch.len()));
            prop_assert_eq!(batch.contains(&-1), rank >= left);
        }
        let dropped = all_ranks(&epoch.builder(batch_size).drop_last(true), world_size);
        prop_assert_eq!(dropped.len(), full);
        prop_assert_eq!(&dropped[..], &steps[..full]);
        // Buckets must not decide which examples are dropped, or the longest would be.
        let kept: HashSet<_> = without_repeats(&dropped).into_iter().collect();
        let unsorted = order(epoch.builder(1000).bucket(0));
        prop_assert_eq!(kept, unsorted[..epoch.len - left].iter().copied().collect());
    }

    #[test]
    fn resuming_twice_on_other_hardware_gives_the_unbroken_epoch(
        epoch in epochs(), runs in [(1..9_usize, 1..5_usize, 0..9_usize), (1..9, 1..5, 0..9), (1..9, 1..5, 999..1000)],
    ) {
        let mut seen = Vec::new();
        let mut saved = None::<String>;
        for (batch_size, world_size, stop) in runs {
            let builder = match &saved {
                Some(json) => Loader::builder(padded(epoch.len), batch_size).resume(serde_json::from_str(json).unwrap()),
                None => epoch.builder(batch_size),
            };
            let steps = all_ranks(&builder, world_size);
            let stop = stop.min(steps.len());
            seen.extend(without_repeats(&steps[..stop]));
            let state = builder.rank(world_size - 1).world_size(world_size).build().unwrap().state(stop).unwrap();
            prop_assert_eq!((state.position(), state.epoch()), (seen.len(), 2));
            saved = Some(serde_json::to_string(&state).unwrap());
        }
        prop_assert_eq!(seen, without_repeats(&all_ranks(&epoch.builder(runs[0].0), runs[0].1)));
    }

    #[test]
    fn a_buckets_batches_are_the_runs_of_its_window_sorted_by_length(
        epoch in epochs(), bucket in 1..50_usize, batch_size in 1..5_usize, world_size in 1..4_usize,
    ) {
        let step = batch_size * world_size;
        let mut sorted = order(epoch.builder(7).bucket(0));
        sorted.truncate(epoch.len / step * step);
        let window = bucket.next_multiple_of(step);
        sorted.chunks_mut(window).for_each(|window| window.sort_by_key(|&row| length(row as usize)));
        let runs = |order: &[i64]| -> Vec<HashSet<Vec<i64>>> {
            order.chunks(window).map(|window| window.chunks(batch_size).map(Vec::from).collect()).collect()
        };
        for spec in ["padded", "seq", "rows"] {
            let builder = Loader::builder(view(&first_rows(epoch.len), spec), batch_size).bucket(bucket);
            let builder = builder.seed(epoch.seed).epoch(2).shuffle(epoch.shuffle).block_size(epoch.block_size);
            let found = without_repeats(&all_ranks(&builder.drop_last(true), world_size));
            prop_assert_eq!(runs(&found), runs(&sorted));
            prop_assert!(epoch.shuffle != Shuffle::None || world_size > 1 || found == sorted);
        }
    }
}

/// The expected orders come from the separate implementation of `docs/order.md` in
/// `tests/python/test_order.py`.
#[test]
fn the_full_shuffle_and_the_block_shuffle_of_version_1_never_change() {
    assert_eq!(order(Loader::builder(padded(10), 4)), [4, 3, 7, 2, 1, 6, 0, 9, 5, 8]);
    let seeded = |len| Loader::builder(padded(len), 4).seed(7).epoch(3);
    assert_eq!(order(seeded(10)), [4, 6, 7, 9, 0, 8, 1, 5, 3, 2]);
    assert_eq!(order(seeded(5003))[..6], [2821, 4313, 2134, 1630, 4324, 3492]);
    let state = seeded(5003).shuffle(Shuffle::Block).block_size(10).build().unwrap().state(0);
    let mut state = serde_json::to_value(state.unwrap()).unwrap();
    state["order_version"] = 1.into();
    let old = Loader::builder(padded(5003), 4).resume(serde_json::from_value(state).unwrap());
    let blocks = order(old.clone());
    assert_eq!([&blocks[..3], &blocks[5000..]].concat(), [1285, 3777, 81, 4322, 1958, 4023]);
    // The next epoch uses the current order version.
    let next = order(seeded(5003).shuffle(Shuffle::Block).block_size(10).epoch(4));
    assert_eq!(step_indices(&old.build().unwrap().for_epoch(4).unwrap()).concat(), next);
}

#[test]
fn a_state_saved_in_order_version_1_resumes() {
    let view = padded(10);
    let saved = format!(
        r#"{{"order_version": 1, "fingerprint": "{}", "seed": 7, "epoch": 3, "shuffle": "full",
             "block_size": 1024, "bucket": 0, "remainder": 10, "position": 4}}"#,
        view.fingerprint()
    );
    let whole = order(Loader::builder(view.clone(), 3).seed(7).epoch(3));
    assert_eq!(
        order(Loader::builder(view, 3).resume(serde_json::from_str(&saved).unwrap())),
        whole[4..]
    );
}

#[test]
fn an_epoch_begun_with_buckets_and_drop_last_resumes_in_its_order() {
    let first = Loader::builder(padded(50), 8).bucket(20).drop_last(true).build().unwrap();
    let rest = order(Loader::builder(padded(50), 3).resume(first.state(5).unwrap()));
    let mut all = [&step_indices(&first)[..5].concat()[..], &rest].concat();
    assert_eq!(all[..48], step_indices(&first).concat());
    all.sort();
    assert!(all.into_iter().eq(0..50));
}

#[test]
fn a_block_shuffle_mixes_few_blocks_at_a_time() {
    let blocks = order(Loader::builder(padded(5003), 64).shuffle(Shuffle::Block).block_size(10));
    // The first 11 of the 16 windows have 313 examples.
    for window in blocks.chunks(313).take(11) {
        let all: HashSet<_> = window.iter().collect();
        let runs = window.iter().filter(|&row| !all.contains(&(row - 1))).count();
        let in_order = window.windows(2).filter(|pair| pair[0] + 1 == pair[1]).count();
        assert!((25..=34).contains(&runs) && in_order < 8, "{runs} runs, {in_order} in order");
    }
}

#[test]
fn a_step_is_the_views_examples_whatever_the_batch_held_before() {
    let view = view(&first_rows(40), "skipgram:negatives=2,subsample=0.02");
    let expected = batch_to_json(&whole_batch(&view, 5, 1));
    let mut batch = Batch::new();
    let mut seen = Vec::new();
    let sorted = |seed| Loader::builder(padded(90), 7).bucket(30).seed(seed).build().unwrap();
    let others = [sorted(0), sorted(1)];
    let loader = Loader::builder(view, 50).seed(5).epoch(1).build().unwrap();
    for step in (0..loader.len()).rev() {
        loader.fill(step, &mut batch).unwrap();
        seen.extend(batch_to_json(&batch));
        for other in &others {
            other.fill(step, &mut batch).unwrap();
            assert_eq!(batch.values::<i64>("index").unwrap(), step_indices(other)[step]);
        }
    }
    seen.sort_by_key(|pair| pair["index"].as_i64());
    assert_eq!(seen, expected);
}

#[test]
fn a_batch_keeps_its_buffers() {
    let loader = Loader::builder(view(&first_rows(99), "packed:length=8"), 4).build().unwrap();
    let mut batch = Batch::new();
    let addresses = (0..9).map(|step| {
        loader.fill(step, &mut batch).unwrap();
        ["ids", "positions", "segments"].map(|name| batch.values::<i32>(name).unwrap().as_ptr())
    });
    assert_eq!(addresses.collect::<HashSet<_>>().len(), 1);
}

#[test]
fn an_impossible_loader_says_what_to_change() {
    let builder = || Loader::builder(padded(10), 2);
    assert_error(builder().rank(4).world_size(4).build(), "ranks 0 to 3");
    assert_error(builder().world_size(0).build(), "world_size is 0");
    assert_error(Loader::builder(padded(10), 0).build(), "batch_size is 0");
    assert_error(
        Loader::builder(view(&first_rows(10), "ngram"), 2).bucket(4).build(),
        "Omit bucket",
    );
    let loader = builder().seed(1).build().unwrap();
    assert_error(loader.fill(5, &mut Batch::new()), "step 5 is out of range");
    assert_error(loader.state(6), "this loader has 5");

    let state = loader.state(1).unwrap();
    let resumed = || builder().resume(state.clone());
    assert_eq!(resumed().seed(1).build().unwrap().len(), 4);
    assert_error(resumed().seed(2).build(), "seed is 2, but the state was saved with 1");
    assert_error(resumed().epoch(1).build(), "Omit epoch");
    assert_error(resumed().shuffle(Shuffle::None).build(), "Omit shuffle");
    assert_error(resumed().bucket(4).build(), "Omit bucket");
    let reversed = first_rows(10).select((0..10).rev()).unwrap();
    for other in [view(&reversed, "padded"), view(&first_rows(10), "padded:max_len=99")] {
        assert_error(
            Loader::builder(other, 2).resume(state.clone()).build(),
            "other data or another view",
        );
    }
    let edited = |from, to| -> State {
        serde_json::from_str(&serde_json::to_string(&state).unwrap().replace(from, to)).unwrap()
    };
    assert_error(
        builder().resume(edited("\"position\":2", "\"position\":11")).build(),
        "position 11, but there are only 10",
    );
    assert_error(builder().resume(edited("version\":2", "version\":3")).build(), "Upgrade");

    let vast = Loader::builder(padded(3), usize::MAX).world_size(usize::MAX).rank(usize::MAX - 1);
    assert_eq!(order(vast.shuffle(Shuffle::Block).block_size(usize::MAX)), [-1]);
}
