//! Tests damaged datasets: `verify` finds the damage, and the reader returns errors instead of
//! panicking.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use shardc::reader::view::Spec;
use shardc::reader::{Batch, Dataset, Error, Loader, Split};

use crate::support::{Folder, tokenizer_json};

const SHARD: &str = "train/part-000000.parquet";

fn small() -> Folder {
    let folder = Folder::with("in", "the cat sat\n\non the mat é\nthe end\n");
    folder.compile_text("in --blank keep --tree");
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

/// Calls every reader method, and returns the first error.
fn read_all(dataset: &Dataset) -> Result<(), Error> {
    for split in dataset.splits().iter().filter(|_| dataset.kind() == "lattice") {
        (0..split.len())
            .try_for_each(|row| split.record(row).and(split.find(split.key(row)?)).map(drop))?;
    }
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
fn ten_thousand_random_corruptions_are_all_found_and_never_panic() {
    let folder = Folder::with("in/x/a", "the cat sat");
    folder.write("in/y/b", "the end");
    folder.write("vectors", "the 1 2 3\ncat 5 4 3\n");
    folder.write("tokenizer.json", tokenizer_json(&["?", "the", "cat"]));
    folder.write("ark", include_bytes!("../../examples/lattices.ark"));
    folder.write("tree", include_bytes!("../../examples/treebank.conllu"));
    let mut random = fastrand::Rng::with_seed(8);
    for call in [
        "text in --shard-size 8 --tree",
        "labels in --embeddings vectors",
        "text in --tokenizer tokenizer.json --view padded",
        "conllu tree",
        "lattice ark",
    ] {
        let (dataset, _) = folder.build(call);
        let names = Vec::from_iter(dataset.manifest().paths().chain(["manifest.json"]));
        for _ in 0..2000 {
            let name = names[random.usize(..names.len())];
            let path = dataset.path().join(name);
            let original = fs::read(&path).unwrap();
            let mut bytes = original.clone();
            let at = random.usize(..original.len());
            match random.u8(..8) {
                0 => bytes.truncate(at),
                1 => _ = bytes.remove(at),
                2 => bytes.insert(random.usize(..=original.len()), b' '),
                _ => bytes[at] ^= 1 << random.u8(..8),
            }
            overwrite(&path, &bytes);
            let verified = Dataset::open(dataset.path()).map_err(Into::into).and_then(|damaged| {
                _ = read_all(&damaged);
                shardc::verify(&damaged)
            });
            let error = verified.expect_err(name).to_string();
            assert!(error.contains(name), "{call}: byte {at} of {name}: {error}");
            overwrite(&path, &original);
        }
    }
}

/// Overwrites a file without emptying it first, which would make ext4 wait for the disk.
fn overwrite(path: &Path, bytes: &[u8]) {
    let mut file = fs::File::options().write(true).open(path).unwrap();
    file.write_all(bytes).and_then(|()| file.set_len(bytes.len() as u64)).unwrap();
}

/// Returns the JSON pointer of every number, string and Boolean.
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
    write_manifest(folder, manifest);
}

/// Writes `manifest` with a matching checksum, as `docs/format.md` specifies.
fn write_manifest(folder: &Folder, mut manifest: Value) {
    manifest.as_object_mut().unwrap().remove("checksum");
    let body = format!("{},\"checksum\": \"", manifest.to_string().strip_suffix('}').unwrap());
    let checksum = twox_hash::XxHash3_64::oneshot(body.as_bytes());
    folder.write("out/manifest.json", format!("{body}{checksum:016x}\"\n}}\n"));
}

#[test]
fn no_value_in_the_manifest_makes_the_reader_panic() {
    let folder = small();
    try_wrong_values(&folder);
    folder.compile_text("in --view padded --force");
    try_wrong_values(&folder);
}

#[test]
fn no_value_in_a_manifest_with_labels_and_vectors_makes_the_reader_panic() {
    let folder = Folder::with("in/x/a", "the cat sat");
    folder.write("in/y/b", "the end");
    folder.write("vectors", "the 1 2 3 4 5\ncat 5 4 3 2 1\n");
    folder.build("labels in --embeddings vectors --tree");
    try_wrong_values(&folder);
    folder.build("labels in --embeddings vectors --view embedded:max_len=5");
    try_wrong_values(&folder);
}

fn try_wrong_values(folder: &Folder) {
    let original: Value =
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
        leaves(&original, "").iter().flat_map(|leaf| wrong.iter().map(move |v| (leaf, v)))
    {
        let mut manifest = original.clone();
        let before = std::mem::replace(manifest.pointer_mut(leaf).unwrap(), value.clone());
        write_manifest(folder, manifest);
        let noticed = Dataset::open(folder.path("out")).map_or(true, |dataset| {
            // An export always refuses the other views, so that error does not count.
            let is_damage = |error| !matches!(error, Error::Request { .. });
            read_all(&dataset).is_err_and(is_damage) | shardc::verify(&dataset).is_err()
        });
        let locates_rows =
            leaf.contains("/shards/") || leaf.contains("/file/") || leaf.contains("/shape/");
        let is_width = leaf.ends_with("/width");
        assert!(noticed || !(locates_rows || is_width) || before == *value, "{leaf} = {value}");
    }
    write_manifest(folder, original);
    folder.ok("verify out");
}

#[test]
fn a_newer_format_is_refused_and_unknown_keys_are_not() {
    let folder = small();
    let added = folder.read("out/manifest.json").replacen('{', "{\"novelty\": [1],", 1);
    folder.write("out/manifest.json", added);
    read_all(&Dataset::open(folder.path("out")).unwrap()).unwrap();
    for call in
        ["verify out", "export out --view rows -o new", "compile text in --vocab out -o new"]
    {
        folder.fails(1, call, &["out/manifest.json", "does not match its checksum"]);
    }

    edit_manifest(&folder, |manifest| manifest["required_features"] = json!(["teleport"]));
    folder.fails(1, "inspect out", &["teleport", "Upgrade"]);
    edit_manifest(&folder, |manifest| *manifest = json!({"format": "shardc", "format_version": 2}));
    assert!(matches!(Dataset::open(folder.path("out")), Err(Error::Unsupported { .. })));
    folder.fails(1, "compile text in -o out", &["format version 2"]);
}

#[test]
fn a_manifest_cannot_point_outside_its_dataset() {
    for path in ["../in", "/in", "train/../../in", ""] {
        let folder = small();
        edit_manifest(&folder, |manifest| manifest["splits"][0]["shards"][0]["path"] = json!(path));
        folder.fails(1, "head out", &["manifest.json", "points outside the dataset's"]);
        let folder = small();
        edit_manifest(&folder, |manifest| manifest["splits"][0]["name"] = json!(path));
        folder.fails(
            1,
            "export out --view rows -o new",
            &["manifest.json", "not a valid split name"],
        );
    }
}

#[test]
fn verify_compares_the_mapping_with_a_parquet_reader() {
    // Every checksum holds, but the mapping would read two-byte ids from an array of bytes.
    let folder = Folder::with("in", "a b c\n");
    folder.compile_text("in");
    edit_manifest(&folder, |manifest| manifest["columns"][0]["width"] = json!(2));
    folder.fails(
        1,
        "verify out",
        &[SHARD, "differs between shardc's reader and a standard Parquet reader"],
    );
}

#[test]
fn commands_name_a_missing_stray_or_damaged_file() {
    let folder = small();
    for stray in ["out/train/.part.crc", "out/tables/more.parquet"] {
        folder.write(stray, "");
        folder.fails(1, "verify out", &[stray, "not part of the dataset"]);
        fs::remove_file(folder.path(stray)).unwrap();
    }

    for (name, call) in
        [(SHARD, "head out"), ("tables/vocab.parquet", "compile text in -o new --vocab out")]
    {
        let mut bytes = fs::read(folder.path("out").join(name)).unwrap();
        bytes[64] ^= 1;
        folder.write(&format!("out/{name}"), bytes);
        folder.fails(1, call, &[name, "damaged", "checksum"]);
    }
    fs::remove_file(folder.path("out/tables/inputs.parquet")).unwrap();
    folder.fails(1, "verify out", &["inputs.parquet", "missing"]);
    // Opening a pipe would wait for a writer.
    let pipe = Command::new("mkfifo").arg(folder.path("out/tables/inputs.parquet")).status();
    assert!(pipe.unwrap().success());
    assert!(
        folder.run("verify out", b"").stderr.ends_with(b"compile the dataset again with --force\n")
    );
    fs::remove_file(folder.path("out/tables/inputs.parquet")).unwrap();
    folder.fails(1, "verify absent", &["absent: not a shardc dataset"]);
}
