//! Tests each view against a reference implementation, over many small shards and in every id
//! width.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};
use shardc::reader::view::{Ngram, Packed, Padded, Rows, Seq, Skipgram, Spec, Tail};
use shardc::reader::{Batch, Data, Dataset, Split, Vocab, concat};
use shardc::{Options, Tree};

use crate::support::{Folder, assert_error, batch_to_json, seeded, view, whole_batch};

/// For each example, the rows that it yields.
type Examples = Vec<Vec<Value>>;

struct Reference<'a> {
    rows: &'a [Vec<i32>],
    /// The stored row number of each of `rows`.
    numbers: &'a [usize],
    vocab: &'a Vocab,
    start: i32,
    end: i32,
    pad: i32,
}

fn pad(ids: &[i32], width: usize, value: i32) -> Vec<i32> {
    ids.iter().copied().chain(std::iter::repeat(value)).take(width).collect()
}

fn mask(length: usize, width: usize) -> Vec<i32> {
    pad(&vec![1; length], width, 0)
}

impl Reference<'_> {
    fn numbered(&self) -> impl Iterator<Item = (&Vec<i32>, &usize)> {
        self.rows.iter().zip(self.numbers)
    }

    fn rows(&self) -> Examples {
        self.numbered()
            .map(|(row, number)| vec![json!({ "ids": row, "source_row": number })])
            .collect()
    }

    fn padded(&self, width: usize) -> Examples {
        let example = |(row, number): (&Vec<i32>, _)| {
            let ids = pad(row, width, self.pad);
            let length = row.len().min(width);
            vec![
                json!({ "ids": ids, "mask": mask(length, width), "length": length, "source_row": number }),
            ]
        };
        self.numbered().map(example).collect()
    }

    fn ngram(&self, n: usize) -> Examples {
        let marked: Vec<_> =
            self.rows.iter().map(|row| [&[self.start][..], row, &[self.end]].concat()).collect();
        marked
            .iter()
            .flat_map(|row| row.windows(n))
            .map(|ids| vec![json!({ "ids": ids })])
            .collect()
    }

    fn seq(&self, width: usize) -> Examples {
        let example = |(row, number): (&Vec<i32>, _)| {
            let src = pad(&[&[self.start][..], row].concat(), width, self.pad);
            let trg = pad(&[row, &[self.end][..]].concat(), width, self.pad);
            vec![
                json!({ "src": src, "trg": trg, "mask": mask(row.len() + 1, width), "source_row": number }),
            ]
        };
        self.numbered().filter(|(row, _)| row.len() < width).map(example).collect()
    }

    fn packed(&self, length: usize, stride: usize, tail: Tail) -> Examples {
        let marked = |(number, row): (usize, &Vec<i32>)| {
            row.iter().chain([&self.end]).map(|&id| (id, number)).collect::<Vec<_>>()
        };
        let stream: Vec<_> = self.rows.iter().enumerate().flat_map(marked).collect();
        let mut examples = Vec::new();
        for start in (0..stream.len()).step_by(stride) {
            let window = &stream[start..stream.len().min(start + length)];
            if window.len() < length && tail == Tail::Drop {
                break;
            }
            let ids: Vec<_> = window.iter().map(|&(id, _)| id).collect();
            let segments: Vec<_> =
                window.iter().map(|(_, row)| (row - window[0].1 + 1) as i32).collect();
            let positions: Vec<_> =
                window.chunk_by(|a, b| a.1 == b.1).flat_map(|row| 0..row.len() as i32).collect();
            examples.push(vec![json!({
                "ids": pad(&ids, length, self.pad),
                "positions": pad(&positions, length, 0),
                "segments": pad(&segments, length, 0),
                "mask": mask(window.len(), length),
            })]);
            if start + length >= stream.len() {
                break;
            }
        }
        examples
    }

    fn skipgram(&self, radius: usize, unique: bool) -> Examples {
        let depth = self.vocab.ids().map(|id| self.vocab.path(id).unwrap().len()).max().unwrap();
        let example = |row: &[i32], at: usize| {
            let near = (0..row.len()).filter(|&i| i != at && i.abs_diff(at) <= radius);
            let mut contexts: Vec<_> = near.map(|i| row[i]).collect();
            if unique {
                contexts.sort();
                contexts.dedup();
            }
            let path = self.vocab.path(row[at]).unwrap();
            let code: Vec<_> =
                self.vocab.code(row[at]).unwrap().iter().map(|&b| b.into()).collect();
            let mask = mask(path.len(), depth);
            let path = pad(path, depth, -1);
            let code = pad(&code, depth, -1);
            let pair = |context| json!({ "target": row[at], "context": context, "path": path, "code": code, "mask": mask });
            contexts.into_iter().map(pair).collect()
        };
        self.rows.iter().flat_map(|row| (0..row.len()).map(|at| example(row, at))).collect()
    }
}

#[derive(Clone, Debug)]
struct Case {
    /// The rows of two datasets. Each value counts down from the last word's id.
    parts: [Vec<Vec<i32>>; 2],
    words: i32,
    shard_size: u64,
    selected: Vec<Index>,
    picks: Vec<Index>,
    sizes: [usize; 2],
    flag: bool,
}

fn cases() -> impl Strategy<Value = Case> {
    let length = prop_oneof![3 => 0..4_usize, 2 => 0..15_usize, 1 => 15..30_usize];
    let row = length.prop_flat_map(|length| prop::collection::vec(0..12, length));
    let part = prop::collection::vec(row, 0..12).prop_map(|rows| [rows, vec![vec![0, 1]]].concat());
    let indices = || prop::collection::vec(any::<Index>(), 0..40);
    let words = prop_oneof![14 => Just(12), 5 => Just(300), 1 => Just(65_600)];
    let numbers = (words, select(vec![20, 90, 1 << 20]), [1..26_usize, 1..14_usize], any::<bool>());
    ([part.clone(), part], indices(), indices(), numbers).prop_map(
        |(parts, selected, picks, (words, shard_size, sizes, flag))| Case {
            parts,
            words,
            shard_size,
            selected,
            picks,
            sizes,
            flag,
        },
    )
}

fn check_split(
    split: &Split,
    rows: &[Vec<i32>],
    numbers: &[usize],
    vocab: &Vocab,
    case: &Case,
    batch: &mut Batch,
) {
    let &Case { words, sizes: [a, b], flag, .. } = case;
    let tail = if case.flag { Tail::Pad } else { Tail::Drop };
    let plain =
        Reference { rows, numbers, vocab, start: words + 1, end: words + 2, pad: words + 3 };
    assert_eq!((split.len(), split.tokens()), (rows.len(), rows.concat().len() as u64));
    assert!(rows.iter().enumerate().all(|(i, row)| split.ids(i).unwrap().to_vec() == *row));
    let mut lengths = Vec::new();
    let mut wide = Batch::wide();
    let middle = rows.len() / 2;
    [0..middle, middle..rows.len()]
        .into_iter()
        .for_each(|r| split.lengths(r, &mut lengths).unwrap());
    assert!(lengths.into_iter().eq(rows.iter().map(Vec::len)));
    let skipgram = Skipgram::new().window(a).min_window(a).unique(flag).paths(true);
    let views: [(Spec, Examples); 6] = [
        (Rows::new().into(), plain.rows()),
        (Padded::new().max_len(a).fixed(true).into(), plain.padded(a)),
        (Ngram::new(b).into(), plain.ngram(b)),
        (Seq::new().max_len(a).fixed(true).into(), plain.seq(a)),
        (Packed::new(a).stride(b).tail(tail).into(), plain.packed(a, b, tail)),
        (skipgram.into(), plain.skipgram(a, flag)),
    ];
    for (spec, mut expected) in views {
        for (index, rows) in expected.iter_mut().enumerate() {
            rows.iter_mut().for_each(|row| row["index"] = json!(index));
        }
        let view = split.view(&spec).unwrap();
        assert_eq!(view.len(), expected.len(), "{spec}");
        assert_eq!(batch_to_json(&whole_batch(&view, 0, 0)), expected.concat(), "{spec}");
        let picks = case.picks.iter().filter(|_| !view.is_empty());
        let picks: Vec<_> = picks.map(|pick| pick.index(view.len())).collect();
        view.take(&picks, 0, 0, batch).unwrap();
        let expected: Vec<_> = picks.iter().flat_map(|&pick| expected[pick].clone()).collect();
        assert_eq!(batch_to_json(batch), expected, "{spec} at {picks:?}");
        view.take(&picks, 0, 0, &mut wide).unwrap();
        assert_eq!(batch_to_json(&wide), expected, "{spec} in 64 bits");
        assert!(wide.tensors().iter().all(|tensor| !matches!(tensor.data(), Data::I32(_))));
    }
}

fn check(case: &Case) {
    let folder = Folder::new();
    let ids = |row: &Vec<i32>| row.iter().map(|step| case.words - 1 - step).collect::<Vec<_>>();
    let parts = case.parts.each_ref().map(|rows| rows.iter().map(ids).collect::<Vec<_>>());
    let options = Options::new().shard_size(case.shard_size).tree(Tree::Huffman);
    let [first, second] =
        [0, 1].map(|i| folder.compile_ids(&format!("{i}"), &parts[i], case.words, options.clone()));
    // One batch serves every view.
    let vocab = first.vocab().unwrap();
    let mut batch = Batch::new();
    let numbers = Vec::from_iter(0..parts[0].len());
    check_split(&first.splits()[0], &parts[0], &numbers, vocab, case, &mut batch);

    let joined = concat([&first.splits()[0], &second.splits()[0]]).unwrap();
    let all = parts.concat();
    let rows = case.selected.iter().map(|row| row.index(all.len()));
    let numbers = Vec::from_iter((0..parts[0].len()).chain(0..parts[1].len()));
    let numbers = Vec::from_iter(rows.clone().map(|row| numbers[row]).chain(numbers.clone()));
    let selected = joined.select(rows.clone()).unwrap();
    let chosen = rows.map(|row| all[row].clone());
    let rows: Vec<_> = chosen.chain(all.iter().cloned()).collect();
    check_split(&concat([&selected, &joined]).unwrap(), &rows, &numbers, vocab, case, &mut batch);
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn every_view_of_stored_selected_and_joined_rows_equals_the_plain_one(case in cases()) {
        check(&case);
    }
}

#[test]
fn a_batch_is_as_wide_as_its_longest_row_and_pads_with_0_without_a_pad_id() {
    let folder = Folder::with("in", "a b c a\nb\na b\n");
    let dataset = folder.compile_text("in --special pad=");
    let take = |spec, examples: &[usize]| {
        let mut batch = Batch::new();
        view(&dataset.splits()[0], spec).take(examples, 0, 0, &mut batch).unwrap();
        (
            batch.tensors()[0].shape().to_vec(),
            batch.values::<i32>(batch.tensors()[0].name()).unwrap().to_vec(),
        )
    };
    assert_eq!(take("padded", &[1, 2]), (vec![2, 2], vec![1, 0, 0, 1]));
    assert_eq!(take("padded:max_len=3", &[1, 0]), (vec![2, 3], vec![1, 0, 0, 0, 1, 2]));
    assert_eq!(take("seq:max_len=4", &[0, 1]), (vec![2, 3], vec![4, 1, 0, 4, 0, 1]));
    assert_eq!(take("padded", &[]), (vec![0, 0], vec![]));
}

#[test]
fn examples_are_found_once_the_index_holds_only_samples() {
    // Over four million examples, in a long row between short and empty ones.
    let short = (0..3000).map(|i| (0..i % 7).map(|j| (i + j) % 10).collect::<Vec<_>>());
    let long = (0..4_200_000_i64).map(|i| (i * i % 1009 % 10) as i32).collect();
    let rows: Vec<Vec<i32>> = short.clone().chain([long]).chain(short).collect();
    let folder = Folder::new();
    let dataset = folder.compile_ids("out", &rows, 10, Options::new());
    let view = view(&dataset.splits()[0], "ngram:n=3");
    let ids = rows.concat();
    let mut batch = Batch::new();
    let mut random = fastrand::Rng::with_seed(0);
    let ends = (0..10_000).flat_map(|i| [i, ids.len() - 1 - i]);
    let picks: Vec<_> = ends.chain((0..10_000).map(|_| random.usize(..ids.len()))).collect();
    view.take(&picks, 0, 0, &mut batch).unwrap();
    // A 3-gram has a word of the text in its middle.
    let middles = batch.values::<i32>("ids").unwrap().chunks(3).map(|gram| gram[1]);
    assert!(view.len() == ids.len() && middles.eq(picks.iter().map(|&pick| ids[pick])));
}

#[test]
fn an_impossible_request_says_what_to_change() {
    let folder = Folder::with("in", "a b\n");
    let dataset = folder.compile_text("in --special start= --special end=");
    let train = &dataset.splits()[0];
    let mut batch = Batch::new();
    assert_error(train.view(Skipgram::new().paths(true)), "--tree");
    assert_error(dataset.vocab().unwrap().path(0), "--tree");
    assert_error(train.view(Ngram::new(0)), "n must be from 1");
    assert_error(train.view(Seq::new()), "--special start='<s>' --special end='<e>'");
    assert_error(train.view(Packed::new(4)), "with --special end='<e>'");
    assert_error(train.select([0, 1]), "row 1 is out of range");

    let padded = view(train, "padded");
    padded.take(&[0], 0, 0, &mut batch).unwrap();
    assert_error(batch.values::<i64>("ids"), "values::<i32>");
    assert_error(batch.tensor("src"), "ids, mask, length, source_row, index");
    assert_error(padded.take(&[0, usize::MAX], 0, 0, &mut batch), "out of range: there are 1");
    assert!(batch.tensors().is_empty());
    for huge in ["padded:max_len=2000000000,fixed=true", "skipgram:negatives=2000000000"] {
        assert_error(view(train, huge).take(&[0], 0, 0, &mut batch), "Lower the view's max_len");
    }

    let manifest = folder.read("out/manifest.json");
    folder.write(
        "out/manifest.json",
        manifest.replace("\"order_version\": 1", "\"order_version\": 3"),
    );
    assert_error(
        Dataset::open(folder.path("out")).unwrap().splits()[0].view(Rows::new()),
        "Upgrade",
    );
}
