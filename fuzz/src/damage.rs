//! Turns a fuzzer's bytes into damage to one of the sample datasets.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Value, json};
use shardc::reader::format::Checksum;

use crate::samples;

const MANIFEST: &str = "manifest.json";

type Files = BTreeMap<String, Vec<u8>>;

static VALID_DATASETS: LazyLock<[Files; samples::CALLS.len()]> = LazyLock::new(|| {
    samples::CALLS.map(|call| {
        let dataset = samples::compile(call);
        let read = |name: &str| (name.into(), fs::read(dataset.path().join(name)).unwrap());
        dataset.manifest().paths().chain([MANIFEST]).map(read).collect()
    })
});

/// Writes a damaged sample dataset to `folder`. The first of `bytes` chooses the dataset, and each
/// following group of eight is an edit.
///
/// Returns true if files were changed and no checksum was forged to match.
pub fn write(folder: &Path, bytes: &[u8]) -> bool {
    let (&choice, edits) = bytes.split_first().unwrap_or((&0, &[]));
    let valid = &VALID_DATASETS[usize::from(choice) % VALID_DATASETS.len()];
    let mut files = valid.clone();
    let edits = edits.as_chunks::<8>().0;
    let mut manifest: Value = serde_json::from_slice(&files[MANIFEST]).unwrap();
    let is_forged = choice >= 64;
    for &[how, file, low, high, a, b, c, d] in edits {
        let at = usize::from(u16::from_le_bytes([low, high]));
        let value = [a, b, c, d];
        let name = valid.keys().nth(usize::from(file) % valid.len()).unwrap();
        let bytes = files.get_mut(name).unwrap();
        match how % 8 {
            0 | 1 if is_forged => change_leaf(&mut manifest, at, value),
            2 | 3 if is_forged => _ = change_layout(&mut manifest, name, bytes, at, value),
            0 => bytes.truncate(at),
            1 => bytes.push(a),
            _ => {
                let start = at % bytes.len().max(1);
                let count = usize::from(how >> 6) + 1;
                bytes[start..].iter_mut().zip(&value[..count]).for_each(|(old, new)| *old = *new);
            }
        }
    }
    if is_forged {
        files.insert(MANIFEST.into(), manifest.to_string().into());
    }
    _ = fs::remove_dir_all(folder);
    for (name, bytes) in &files {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), bytes).unwrap();
    }
    !is_forged && files != *valid
}

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Object(map) => map.values_mut().flat_map(leaves).collect(),
        Value::Array(list) => list.iter_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

/// Replaces one JSON scalar with a generated value, or with the value of another scalar.
fn change_leaf(document: &mut Value, at: usize, [how, a, b, c]: [u8; 4]) {
    let mut leaves = leaves(document);
    let count = leaves.len();
    let number = u64::from_le_bytes([a, b, c, 0, 0, 0, 0, 0]);
    *leaves[at % count] = match how % 6 {
        0 => json!(a),
        1 => json!(number << (how >> 2)),
        2 => json!((u64::MAX >> (b % 64)).wrapping_sub(a.into())),
        3 => json!(-i64::from(a)),
        4 => Value::Null,
        _ => leaves[number as usize % count].clone(),
    };
}

/// Appends a changed layout to the file as its new footer, and updates the manifest to match.
fn change_layout(
    manifest: &mut Value,
    name: &str,
    bytes: &mut Vec<u8>,
    at: usize,
    value: [u8; 4],
) -> Option<()> {
    let entry = entry(manifest, name)?;
    let number = |key: &str| Some(entry["footer"][key].as_u64()? as usize);
    let footer = bytes.get(bytes.len().checked_sub(number("bytes")?)?..)?;
    let layout = footer.get(number("layout_start")?..)?.get(..number("layout_bytes")?)?;
    let mut layout: Value = serde_json::from_slice(layout).ok()?;
    (!leaves(&mut layout).is_empty()).then(|| change_leaf(&mut layout, at, value));
    let layout = layout.to_string();
    bytes.extend(layout.as_bytes());
    let size = layout.len();
    let checksum = Checksum::of(layout.as_bytes());
    entry["bytes"] = json!(bytes.len());
    entry["footer"] =
        json!({"bytes": size, "checksum": checksum, "layout_start": 0, "layout_bytes": size});
    Some(())
}

/// Returns the manifest's entry for the file `name`.
fn entry<'a>(value: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    if value["path"] == name {
        return Some(value);
    }
    match value {
        Value::Object(map) => map.values_mut().find_map(|value| entry(value, name)),
        Value::Array(list) => list.iter_mut().find_map(|value| entry(value, name)),
        _ => None,
    }
}
