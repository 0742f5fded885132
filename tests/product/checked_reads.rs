//! Tests that a corrupt byte in a shard gives an error, and never reaches a row or a batch.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use shardc::reader::view::Spec;
use shardc::reader::{self, Batch, Dataset, Error};

use crate::support::{Folder, batch_to_json, corpus};

const SHARD: &str = "out/train/part-000000.parquet";

/// Reads the dataset at `path` by row and through each view in `specs`, opening it anew each time.
fn read_every_way(path: &Path, specs: &[&str]) -> Vec<reader::Result<Value>> {
    let split = || Ok::<_, Error>(Dataset::open(path)?.splits()[0].clone());
    let rows = || {
        let split = split()?;
        (0..split.len()).map(|row| Ok(json!(split.ids(row)?.to_vec()))).collect()
    };
    let of_view = |spec: &&str| {
        let view = split()?.view(spec.parse::<Spec>()?)?;
        // Some examples, out of order, so that most blocks stay unchecked.
        let examples = Vec::from_iter((0..view.len()).step_by(view.len() / 12 + 1).rev());
        let mut batch = Batch::new();
        view.take(&examples, 0, 0, &mut batch)?;
        Ok(json!(batch_to_json(&batch)))
    };
    [rows()].into_iter().chain(specs.iter().map(of_view)).collect()
}

/// Flips a bit at each offset in `places` in turn. Returns how many reads failed and how many
/// passed.
fn corrupt_each_byte(
    folder: &Folder,
    specs: &[&str],
    places: impl Iterator<Item = usize>,
) -> [usize; 2] {
    let read = || read_every_way(&folder.path("out"), specs);
    let bytes = fs::read(folder.path(SHARD)).unwrap();
    let expected = read();
    let mut outcomes = [0, 0];
    for place in places {
        let mut changed = bytes.clone();
        changed[place] ^= 1;
        fs::write(folder.path(SHARD), changed).unwrap();
        for (found, expected) in read().iter().zip(&expected) {
            match found {
                Ok(values) => assert!(values == expected.as_ref().unwrap(), "byte {place}"),
                Err(error) => assert!(matches!(error, Error::Damaged { .. }), "{place}: {error}"),
            }
            outcomes[usize::from(found.is_ok())] += 1;
        }
    }
    outcomes
}

const VIEWS: [&str; 6] =
    ["rows", "padded:max_len=4", "seq", "ngram:n=2", "packed:length=40", "skipgram"];

#[test]
fn every_view_gives_the_right_values_or_an_error() {
    let folder = Folder::with("in", corpus(1, 3000));
    folder.compile_text("in");
    let size = fs::metadata(folder.path(SHARD)).unwrap().len() as usize;
    assert!(size > 100_000);
    let [failed, passed] = corrupt_each_byte(&folder, &VIEWS, (0..size).step_by(1009));
    assert!(failed > 100 && passed > 100, "{failed}, {passed}");
}

#[test]
fn a_shard_of_the_first_release_is_checked_by_chunk() {
    let folder = Folder::new();
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/1/conllu");
    assert!(folder.sh(&format!("cp -r '{stored}' out")).status.success());
    let size = fs::metadata(folder.path(SHARD)).unwrap().len() as usize;
    assert!(
        corrupt_each_byte(&folder, &["padded", "packed:length=4"], (0..size).step_by(7))[0] > 100
    );
}

#[test]
fn only_the_rows_in_a_changed_block_fail_and_compile_repairs_them() {
    let folder = Folder::with("in", corpus(1, 20_000));
    let good = folder.compile_text("in").splits()[0].clone();
    let expected = Vec::from_iter((0..good.len()).map(|row| good.ids(row).unwrap().to_vec()));
    folder.ok("export out --view rows -o export");
    std::thread::sleep(std::time::Duration::from_millis(30));
    let calls = [("compile text in -o out", "out"), ("export out --view rows -o export", "export")];
    for (call, name) in calls {
        assert!(folder.ok(call).0.contains("up to date"));
        // Keep the size and modification time, as a careful copy would.
        let path = folder.path(&SHARD.replace("out", name));
        let mut bytes = fs::read(&path).unwrap();
        let time = path.metadata().unwrap().modified().unwrap();
        let size = bytes.len();
        bytes[size / 2] ^= 0x40;
        fs::write(&path, bytes).unwrap();
        fs::File::open(&path).unwrap().set_modified(time).unwrap();

        let split = Dataset::open(folder.path(name)).unwrap().splits()[0].clone();
        let mut failed = 0;
        for (row, expected) in expected.iter().enumerate() {
            match split.ids(row) {
                Ok(ids) => assert_eq!(ids.to_vec(), *expected),
                Err(error) => {
                    let start = size / 2 / 4096 * 4096;
                    assert!(
                        error
                            .to_string()
                            .contains(&format!("bytes {start} to {} do not match", start + 4096))
                    );
                    failed += 1;
                }
            }
        }
        assert!((100..520).contains(&failed), "{failed}");
        assert!(folder.ok(call).1.contains("rebuilt: train/part-000000.parquet was damaged"));
        folder.ok(&format!("verify {name}"));
    }
}
