//! Tests views and splits that combine several datasets.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use shardc::Options;
use shardc::reader::{Batch, Dataset, Loader, Shuffle, Split, View, concat, mix};

use crate::support::{Folder, assert_error, batch_to_json, step_indices, view, whole_batch};

/// Builds a split for each of `lengths`. Row `i` of source `s` repeats the id `100 * s + i` two to
/// five times.
fn sources(folder: &Folder, lengths: &[i32]) -> Vec<Split> {
    let source = |(s, &len): (usize, &i32)| {
        let rows: Vec<_> =
            (0..len).map(|i| vec![100 * s as i32 + i; 2 + (s + i as usize) % 4]).collect();
        folder.compile_ids(&format!("{s}"), &rows, 400, Options::new()).splits()[0].clone()
    };
    lengths.iter().enumerate().map(source).collect()
}

fn mixed(splits: &[Split], spec: &str, weights: &[f64], length: usize) -> View {
    mix(splits.iter().map(|split| view(split, spec)).zip(weights.iter().copied()), length).unwrap()
}

fn first_ids(batch: &Batch) -> Vec<usize> {
    batch_to_json(batch).iter().map(|row| row["ids"][0].as_u64().unwrap() as usize).collect()
}

#[test]
fn sources_keep_their_shares_and_run_through_whole_passes_across_epochs() {
    let folder = Folder::new();
    let lengths = [7, 30, 1, 4];
    let weights = [0.5, 0.3, 0.2, 0.0];
    let view = mixed(&sources(&folder, &lengths), "rows", &weights, 53);
    let drawn: Vec<_> = (0..8).flat_map(|epoch| first_ids(&whole_batch(&view, 1, epoch))).collect();
    for (source, (len, weight)) in lengths.into_iter().zip(weights).enumerate() {
        let mut own = Vec::new();
        for (before, &id) in drawn.iter().enumerate() {
            assert!(
                (own.len() as f64 - weight * before as f64).abs() <= 1.0,
                "{source} at {before}"
            );
            own.extend((id / 100 == source).then_some(id % 100));
        }
        let passes: Vec<_> = own.chunks_exact(len as usize).collect();
        assert!(passes.iter().all(|pass| (0..len as usize).all(|row| pass.contains(&row))));
        assert!(len < 7 || passes[0] != passes[1]);
    }
}

/// The expected schedule comes from a separate implementation of order version 1.
#[test]
fn the_schedule_is_that_of_order_version_1() {
    let folder = Folder::new();
    let view = mixed(&sources(&folder, &[3, 5]), "rows", &[1.0, 3.0], 8);
    assert_eq!(first_ids(&whole_batch(&view, 7, 1)), [100, 1, 103, 101, 102, 2, 100, 101]);
}

#[test]
fn a_mixed_batch_is_its_examples_padded_together() {
    let folder = Folder::new();
    let splits = sources(&folder, &[2, 3]);
    let rows = batch_to_json(&whole_batch(&mixed(&splits, "rows", &[1.0, 2.0], 20), 3, 1));
    let padded = |row: &Value| {
        let ids = row["ids"].as_array().unwrap();
        let fill = |own: Value, pad| {
            (0..5).map(|i| if i < ids.len() { own.clone() } else { json!(pad) }).collect::<Value>()
        };
        json!({ "ids": fill(ids[0].clone(), 403), "mask": fill(json!(1), 0), "length": ids.len(), "source_row": row["source_row"], "index": row["index"] })
    };
    let view = mixed(&splits, "padded", &[1.0, 2.0], 20);
    assert_eq!(
        batch_to_json(&whole_batch(&view, 3, 1)),
        rows.iter().map(padded).collect::<Vec<_>>()
    );

    let mut batch = Batch::new();
    Loader::builder(view, 20).bucket(20).build().unwrap().fill(0, &mut batch).unwrap();
    assert!(batch.values::<i32>("length").unwrap().is_sorted());

    // An example's pairs and draws do not depend on the others in its batch, even in a mix of mixes.
    let pairs = mixed(&splits, "skipgram:negatives=2", &[1.0, 2.0], 30);
    let pairs = mix([(pairs.clone(), 1.0), (pairs, 1.0)], 70).unwrap();
    let loader = Loader::builder(pairs.clone(), 3).shuffle(Shuffle::None).seed(3).build().unwrap();
    let step = |step| loader.fill(step, &mut batch).map(|()| batch_to_json(&batch)).unwrap();
    let all: Vec<_> = (0..loader.len()).flat_map(step).collect();
    assert!(all.len() > 70 && all.iter().all(|pair| pair["target"] == pair["context"]));
    assert_eq!(all, batch_to_json(&whole_batch(&pairs, 3, 0)));
}

#[test]
fn different_vocabularies_trees_or_columns_are_refused() {
    let folder = Folder::with("a", "x x y z\n");
    folder.write("b", "z z y x\n");
    folder.write("list", "x\ny\nz\n");
    let split = |name: &str, arguments: &str| {
        folder.ok(&format!("compile text {arguments} -o out/{name}"));
        Dataset::open(folder.path("out").join(name)).unwrap().splits()[0].clone()
    };
    let a = split("a", "a --vocab list --tree");
    let b = split("b", "b --vocab list --tree");
    let other = split("c", "b");
    let stored = split("d", "a --vocab list --view ngram:n=2");
    assert_eq!(concat([&a, &b]).unwrap().len(), 2);
    assert_error(concat([&a, &other]), "--vocab");
    assert_error(concat([&a, &stored]), "different columns");
    assert_error(concat([]), "at least one");

    let pair = |x: (&Split, &str), y: (&Split, &str), weight| {
        mix([(view(x.0, x.1), 1.0), (view(y.0, y.1), weight)], 9)
    };
    assert_eq!(pair((&a, "ngram:n=2"), (&stored, "rows"), 1.0).unwrap().len(), 9);
    assert_error(pair((&a, "padded"), (&other, "padded"), 1.0), "--vocab");
    assert_error(pair((&a, "skipgram:paths=true"), (&b, "skipgram:paths=true"), 1.0), "--vocab");
    assert_error(
        pair((&a, "ngram:n=2"), (&b, "ngram:n=3"), 1.0),
        "ids i32[3], index i64, but the first view has ids i32[2]",
    );
    assert_error(pair((&a, "seq"), (&b, "seq:max_len=2"), 1.0), "no examples");
    for weight in [-1.0, f64::NAN, f64::INFINITY] {
        assert_error(pair((&a, "rows"), (&b, "rows"), weight), "its weight is");
    }
    assert_error(mix([], 9), "sum above 0");
    let endless = pair((&a, "rows"), (&b, "rows"), 1.0).unwrap();
    assert_error(endless.take(&[0], 0, u64::MAX, &mut Batch::new()), "Lower the epoch");
}

/// Returns each source's rows, in the order in which a loader with `ranks` ranks yields them over
/// three epochs.
fn rows_by_source(view: &View, shuffle: Shuffle, ranks: usize) -> BTreeMap<i32, Vec<i64>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    let mut batch = Batch::new();
    for epoch in 0..3 {
        let builder =
            Loader::builder(view.clone(), 5).shuffle(shuffle).epoch(epoch).world_size(ranks);
        let loaders =
            Vec::from_iter((0..ranks).map(|rank| builder.clone().rank(rank).build().unwrap()));
        for (step, loader) in
            (0..loaders[0].len()).flat_map(|s| loaders.iter().map(move |l| (s, l)))
        {
            loader.fill(step, &mut batch).unwrap();
            for row in batch_to_json(&batch).iter().filter(|row| row["index"] != -1) {
                let source = row["ids"][0].as_i64().unwrap() as i32 / 100;
                all.entry(source).or_default().push(row["source_row"].as_i64().unwrap());
            }
        }
    }
    all
}

#[test]
fn a_loader_uses_up_each_source_before_it_repeats_one_of_its_examples() {
    let folder = Folder::new();
    let sizes = [37, 90, 11];
    let splits = sources(&folder, &sizes);
    let flat = mixed(&splits, "rows", &[1.0, 2.0, 0.5], 333);
    let inner = mixed(&splits[..2], "rows", &[1.0, 2.0], 101);
    let nested = mix([(inner, 6.0), (view(&splits[2], "rows"), 1.0)], 333).unwrap();
    for (view, shuffle, ranks) in
        [(&flat, Shuffle::Full, 1), (&flat, Shuffle::Block, 3), (&nested, Shuffle::Full, 2)]
    {
        let all = rows_by_source(view, shuffle, ranks);
        assert_eq!(all.values().map(Vec::len).sum::<usize>(), 999);
        for (rows, size) in all.values().zip(sizes.map(|size| size as usize)) {
            assert!(rows.len() > 2 * size && rows[..size] != rows[size..2 * size]);
            assert!(rows.chunks(size).all(|pass| BTreeSet::from_iter(pass).len() == pass.len()));
        }
    }
}

#[test]
fn every_rank_gets_each_source_of_a_mix_in_its_share() {
    let folder = Folder::new();
    let view = mixed(&sources(&folder, &[50, 70]), "rows", &[1.0, 1.0], 4001);
    // The schedule alternates, which would give each of these ranks one source.
    for rank in 0..2 {
        let loader = Loader::builder(view.clone(), 1)
            .rank(rank)
            .world_size(2)
            .drop_last(true)
            .build()
            .unwrap();
        let examples =
            Vec::from_iter(step_indices(&loader).concat().into_iter().map(|index| index as usize));
        let mut batch = Batch::new();
        view.take(&examples, 0, 0, &mut batch).unwrap();
        let is_first = Vec::from_iter(
            batch_to_json(&batch).iter().map(|row| row["ids"][0].as_i64().unwrap() < 100),
        );
        let first = is_first.iter().filter(|&&is| is).count();
        let changes = is_first.windows(2).filter(|pair| pair[0] != pair[1]).count();
        // In a random order, both counts have a mean of 1000 and a standard deviation of 22.
        assert!(first.abs_diff(1000) < 90 && changes.abs_diff(1000) < 90, "{first}, {changes}");
    }
}
