//! Describes why a dataset was rebuilt: how the old and the new one differ in flags and inputs.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use serde_json::{Value, json};
use shardc_reader::Error;
use shardc_reader::format::manifest::Manifest;

use super::inputs::{RecordedInput, read_inputs};
use crate::util::join_truncated;

pub(super) fn describe_damage(error: &Error, folder: &Path) -> String {
    match error {
        Error::Damaged { path, cause, .. } => {
            format!("{} was damaged ({cause})", path.strip_prefix(folder).unwrap_or(path).display())
        }
        other => format!("it could not be read ({other})"),
    }
}

/// Lists the differences between two datasets, each given as its folder and manifest.
pub(super) fn between(old: (&Path, &Manifest), new: (&Path, &Manifest)) -> Vec<String> {
    let [inputs_before, inputs] =
        [old, new].map(|(folder, manifest)| read_inputs(folder, manifest));
    let old = old.1;
    let new = new.1;
    let mut changes = Vec::new();
    if old.builder_version != new.builder_version {
        changes.push(format!("it was built by shardc {}", old.builder_version));
    } else if old.builder_revision != new.builder_revision {
        changes.push(format!(
            "it was built by revision {} of this version of shardc, and this is revision {}",
            old.builder_revision, new.builder_revision
        ));
    }
    match (&old.view, &new.view) {
        (None, None) if old.kind != new.kind => return vec![format!("its kind was {}", old.kind)],
        (None, None) => {}
        (Some(_), Some(_)) => changes.extend(flag_changes(&json!(old.view), &json!(new.view))),
        (Some(view), None) => changes.push(format!("--view was {}", view.spec)),
        (None, Some(view)) => changes.push(format!("--view {} is new", view.spec)),
    }
    let filters = [old, new].map(|manifest| json!(manifest.filter));
    changes.extend(flag_changes(&filters[0], &filters[1]));
    changes.extend(flag_changes(&old.options, &new.options));
    // Removes duplicates: both the options and the view report a changed shard size.
    let mut seen = BTreeSet::new();
    changes.retain(|change| seen.insert(change.clone()));
    if let (Ok(before), Ok(now)) = (inputs_before, inputs) {
        changes.extend(input_changes(&before, &now));
    }
    if changes.is_empty() && old.fingerprint != new.fingerprint {
        changes.push("the archives, the classes or the source dataset changed".into());
    }
    changes
}

/// Compares two JSON objects key by key, and reports each key as its command-line flag.
fn flag_changes(old: &Value, new: &Value) -> Vec<String> {
    let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|all| all.keys());
    let change = |key: &String| {
        let flag = match &key[..] {
            "vocab" => {
                return "the vocabulary from --vocab, --embeddings or --tokenizer changed".into();
            }
            "rows" | "exclude" if old["removed"].is_object() || new["removed"].is_object() => {
                return format!("--{key} changed");
            }
            "specials" => "special",
            "spec" => "view",
            "compression" => "compress",
            key => key,
        };
        format!(
            "--{} was {} and is {}",
            flag.replace('_', "-"),
            format_value(&old[key]),
            format_value(&new[key])
        )
    };
    // An absent list and an empty one are both shown as unset.
    let differs = |&key: &&String| {
        old[key] != new[key]
            && key != "removed"
            && (key == "vocab" || format_value(&old[key]) != format_value(&new[key]))
    };
    BTreeSet::from_iter(keys).into_iter().filter(differs).map(change).collect()
}

fn format_value(value: &Value) -> String {
    let pair = |(name, value): (&String, &Value)| format!("{name}={}", format_value(value));
    let item = |item: &Value| match item.as_array() {
        Some(pair) => Vec::from_iter(pair.iter().map(format_value)).join("="),
        None => format_value(item),
    };
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) if !items.is_empty() => {
            Vec::from_iter(items.iter().map(item)).join(",")
        }
        Value::Object(all) if !all.is_empty() => Vec::from_iter(all.iter().map(pair)).join(" "),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ => "unset".into(),
    }
}

fn input_changes(old: &[RecordedInput], new: &[RecordedInput]) -> Vec<String> {
    // A file may be given several times.
    fn by_name(inputs: &[RecordedInput]) -> HashMap<&str, Vec<&RecordedInput>> {
        let mut all = HashMap::<_, Vec<_>>::new();
        inputs.iter().for_each(|input| all.entry(&*input.name).or_default().push(input));
        all
    }
    let before = by_name(old);
    let now = by_name(new);
    let [mut added, mut changed, mut moved, mut repeated] = [const { BTreeSet::new() }; 4];
    for (&name, now) in &now {
        match before.get(name) {
            None => _ = added.insert(name),
            Some(before) if before.len() != now.len() => _ = repeated.insert(name),
            Some(before) if before.iter().zip(now).any(|(a, b)| a.digest != b.digest) => {
                changed.insert(name);
            }
            Some(before) if before != now => _ = moved.insert(name),
            Some(_) => {}
        }
    }
    let removed = before.keys().copied().filter(|name| !now.contains_key(name)).collect();
    let all = [
        (changed, "changed"),
        (added, "added"),
        (removed, "no longer read"),
        (moved, "in other splits"),
        (repeated, "given a different number of times"),
    ];
    let all = all.into_iter().filter(|(names, _)| !names.is_empty());
    let mut changes =
        Vec::from_iter(all.map(|(names, how)| format!("{how}: {}", join_truncated(names))));
    if changes.is_empty() && old != new {
        changes.push("the inputs are in a different order".into());
    }
    changes
}
