//! Damaged datasets: `verify` finds the damage, and the reader gives errors, not panics.

use std::fs;

use serde_json::{Value, json};
use shardc::reader::view::Spec;
use shardc::reader::{Batch, Dataset, Error, Loader, Split};

use crate::support::Folder;

const SHARD: &str = "train/part-000000.parquet";

fn small() -> Folder {
    let folder = Folder::with("in", "the cat sat\n\non the mat é\nthe end\n");
    folder.compile("in --blank keep --tree");
    folder
}

/// Reads an epoch of every view, even after one has failed, and returns the first error.
fn read_views(split: &Split) -> Result<(), Error> {
    let epoch = |spec: &str| {
        let loader = Loader::builder(split.view(spec.parse::<Spec>()?)?, 3).build()?;
        (0..loader.len()).try_for_each(|step| loader.fill(step, &mut Batch::new()))
    };
    let skipgram = "skipgram:unique=true,negatives=1,subsample=0.1,paths=true";
    let embedded = split.column("label").map_or("rows", |_| "embedded:max_len=5");
    ["rows", "padded", embedded, "ngram:n=2", "seq", "packed:length=3,stride=1,tail=pad", skipgram]
        .map(epoch)
        .into_iter()
        .collect()
}

/// Makes every call of the reader, and returns the first error.
fn read_all(dataset: &Dataset) -> Result<(), Error> {
    let vocab = dataset.vocab()?;
    for split in dataset.splits() {
        let reversed = split.select((0..split.len().min(9)).rev());
        read_views(split).and(reversed.and_then(|reversed| read_views(&reversed)))?;
        for row in 0..split.len() {
            split.column("ids_offset")?.get(row)?;
            for id in split.ids(row)?.iter() {
                vocab.count(id)?;
            }
        }
    }
    vocab.id("cat").map(drop)
}

#[test]
fn any_changed_or_missing_byte_is_found_and_never_panics() {
    let folder = small();
    for name in [SHARD, "tables/vocab.parquet", "tables/inputs.parquet"] {
        let path = folder.path("out").join(name);
        let sound = fs::read(&path).unwrap();
        let flips = (0..sound.len()).map(|at| {
            let mut bytes = sound.clone();
            bytes[at] ^= 1 << (at % 7 + at / 7 % 2);
            bytes
        });
        let cuts = (0..sound.len()).step_by(41).map(|length| sound[..length].to_vec());
        for bytes in flips.chain(cuts).chain([[&sound[..], b"x"].concat()]) {
            fs::write(&path, bytes).unwrap();
            let dataset = Dataset::open(folder.path("out")).unwrap();
            let read = read_all(&dataset);
            assert!(matches!(read, Ok(()) | Err(Error::Damaged { .. } | Error::OutOfRange { .. })));
            let error = shardc::verify(&dataset).unwrap_err().to_string();
            assert!(error.contains(name), "{error}");
        }
        fs::write(&path, sound).unwrap();
    }
}

/// The JSON pointer of every number, string and Boolean.
fn leaves(value: &Value, at: &str) -> Vec<String> {
    match value {
        Value::Object(map) => {
            map.iter().flat_map(|(key, v)| leaves(v, &format!("{at}/{key}"))).collect()
        }
        Value::Array(list) => {
            list.iter().enumerate().flat_map(|(i, v)| leaves(v, &format!("{at}/{i}"))).collect()
        }
        _ => vec![at.into()],
    }
}

fn edit_manifest(folder: &Folder, edit: impl FnOnce(&mut Value)) {
    let mut manifest =
        serde_json::from_slice(&fs::read(folder.path("out/manifest.json")).unwrap()).unwrap();
    edit(&mut manifest);
    folder.write("out/manifest.json", manifest.to_string());
}

#[test]
fn no_value_in_the_manifest_makes_the_reader_panic() {
    let folder = small();
    try_wrong_values(&folder);
    folder.compile("in --view padded --force");
    try_wrong_values(&folder);
}

#[test]
fn nor_does_one_in_the_manifest_of_labels_with_vectors() {
    let folder = Folder::with("in/x/a", "the cat sat");
    folder.write("in/y/b", "the end");
    folder.write("vectors", "the 1 2 3 4 5\ncat 5 4 3 2 1\n");
    folder.build("labels in --embeddings vectors --tree");
    try_wrong_values(&folder);
    folder.build("labels in --embeddings vectors --view embedded:max_len=5");
    try_wrong_values(&folder);
}

fn try_wrong_values(folder: &Folder) {
    let sound: Value =
        serde_json::from_slice(&fs::read(folder.path("out/manifest.json")).unwrap()).unwrap();
    let wrong = [
        json!(0),
        json!(4),
        json!(u64::MAX),
        json!(i64::MAX),
        json!("int32"),
        json!(true),
        json!(false),
    ];
    for (leaf, value) in
        leaves(&sound, "").iter().flat_map(|leaf| wrong.iter().map(move |v| (leaf, v)))
    {
        let mut manifest = sound.clone();
        let before = std::mem::replace(manifest.pointer_mut(leaf).unwrap(), value.clone());
        folder.write("out/manifest.json", manifest.to_string());
        let noticed = Dataset::open(folder.path("out")).map_or(true, |dataset| {
            // Of an export, the other views are always refused.
            let is_damage = |error| !matches!(error, Error::Request { .. });
            read_all(&dataset).is_err_and(is_damage) | shardc::verify(&dataset).is_err()
        });
        let locates_rows =
            leaf.contains("/shards/") || leaf.contains("/file/") || leaf.contains("/shape/");
        let is_width = leaf.ends_with("/width");
        assert!(noticed || !(locates_rows || is_width) || before == *value, "{leaf} = {value}");
    }
    folder.write("out/manifest.json", sound.to_string());
}

#[test]
fn a_newer_format_is_refused_and_unknown_keys_are_not() {
    let folder = small();
    edit_manifest(&folder, |manifest| manifest["novelty"] = json!([1]));
    read_all(&Dataset::open(folder.path("out")).unwrap()).unwrap();

    edit_manifest(&folder, |manifest| manifest["required_features"] = json!(["teleport"]));
    folder.fails(1, "inspect out", &["teleport", "Upgrade"]);
    edit_manifest(&folder, |manifest| *manifest = json!({"format": "shardc", "format_version": 2}));
    assert!(matches!(Dataset::open(folder.path("out")), Err(Error::Unsupported { .. })));
    folder.fails(1, "compile text in -o out", &["format version 2"]);
}

#[test]
fn a_manifest_cannot_point_outside_its_dataset() {
    for path in ["../in", "/in"] {
        let folder = small();
        edit_manifest(&folder, |manifest| manifest["splits"][0]["shards"][0]["path"] = json!(path));
        folder.fails(1, "head out", &["manifest.json", "leads out of the dataset"]);
        let folder = small();
        edit_manifest(&folder, |manifest| manifest["splits"][0]["name"] = json!(path));
        folder.fails(1, "export out --view rows -o new", &["manifest.json", "no name for a split"]);
    }
}

#[test]
fn verify_compares_the_mapping_with_a_parquet_reader() {
    // Every checksum holds, but the mapping would read two-byte ids from an array of bytes.
    let folder = Folder::with("in", "a b c\n");
    folder.compile("in");
    edit_manifest(&folder, |manifest| manifest["columns"][0]["width"] = json!(2));
    folder.fails(1, "verify out", &[SHARD, "differs between the mapping and a Parquet reader"]);
}

#[test]
fn commands_name_a_missing_stray_or_damaged_file() {
    let folder = small();
    folder.write("out/train/.part.crc", "");
    folder.fails(1, "verify out", &["train/.part.crc", "no shard"]);
    fs::remove_file(folder.path("out/train/.part.crc")).unwrap();

    for (name, call) in
        [(SHARD, "head out"), ("tables/vocab.parquet", "compile text in -o new --vocab out")]
    {
        let mut bytes = fs::read(folder.path("out").join(name)).unwrap();
        bytes[64] ^= 1;
        folder.write(&format!("out/{name}"), bytes);
        folder.fails(1, call, &[name, "row group 0", "checksum"]);
    }
    fs::remove_file(folder.path("out/tables/inputs.parquet")).unwrap();
    folder.fails(1, "verify out", &["inputs.parquet", "missing"]);
    folder.fails(1, "verify absent", &["absent: not a shardc dataset"]);
}
