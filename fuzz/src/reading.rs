//! Exercises the reader's API. A damaged dataset may claim any length, so each loop is bounded.

use std::hint::black_box;

use shardc::reader::view::Spec;
use shardc::reader::{Batch, Dataset, Loader, LoaderBuilder, Result, Split, concat};

const MAX_ITERATIONS: usize = 40;
const VIEWS: [&str; 11] = [
    "rows",
    "padded:max_len=4,chars=2",
    "cbow:negatives=1,subsample=0.1",
    "padded:max_len=5,side=left",
    "packed:length=5,whole=true",
    "padded",
    "embedded:max_len=5",
    "ngram:n=2",
    "seq",
    "packed:length=3,stride=1,tail=pad",
    "skipgram:unique=true,negatives=1,subsample=0.1,paths=true",
];

pub fn steps(loader: LoaderBuilder) -> Result<()> {
    let loader = loader.build()?;
    let mut batch = Batch::new();
    (0..loader.len().min(MAX_ITERATIONS)).try_for_each(|step| loader.fill(step, &mut batch))
}

/// Reads the tables and rows, which must succeed for every valid dataset.
pub fn rows(dataset: &Dataset) -> Result<()> {
    for name in dataset.table_names() {
        let table = dataset.table(name)?;
        for id in table.ids().take(MAX_ITERATIONS) {
            black_box((table.id(table.term(id)?)?, table.count(id)?, table.category(id)?));
            table.has_tree().then(|| table.path(id).and(table.code(id))).transpose()?;
            table.vector_size().map(|_| table.vector(id)).transpose()?;
        }
    }
    let is_mapped = dataset.manifest().columns.iter().any(|column| column.mapped);
    dataset.splits().iter().filter(|_| is_mapped).try_for_each(|split| epoch(split, VIEWS[0]))
}

/// Reads every split in every view and by every accessor, ignoring errors. Then returns the result
/// of [`rows`].
pub fn everything(dataset: &Dataset) -> Result<()> {
    for split in dataset.splits() {
        let some = split.select((0..split.len().min(9)).rev());
        for split in [Ok(split.clone()), some, concat([split, split])].iter().flatten() {
            VIEWS.iter().for_each(|view| _ = epoch(split, view));
            _ = black_box((split.find("absent"), split.chunk_count(), split.chunk(0)));
            for row in 0..split.len().min(MAX_ITERATIONS) {
                _ = black_box(split.ids(row).map(|ids| ids.to_vec()));
                _ = black_box(split.record(row).map(<[u8]>::to_vec));
                _ = black_box(split.key(row).and_then(|key| split.find(key)));
            }
        }
    }
    rows(dataset)
}

fn epoch(split: &Split, view: &str) -> Result<()> {
    steps(Loader::builder(split.view(view.parse::<Spec>()?)?, 3))
}
