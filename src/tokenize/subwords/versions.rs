//! Converts a tokenizer.json to version 1.0 of the format, which `tokenizers` 0.23 reads.

use serde_json::{Value, json};

use super::patterns::GPT_2;

const STEPS: [&str; 3] = ["normalizer", "pre_tokenizer", "decoder"];

pub(super) fn to_version_1(file: &mut Value) -> Result<(), String> {
    match file["version"].as_str() {
        None | Some("1.0") => Ok(()),
        Some("2.0") => from_version_2(file),
        Some(other) => Err(format!("its version is {other}, not 1.0 or 2.0")),
    }
}

/// Returns whether Oniguruma (the regex library of 0.23) and fancy-regex may read `pattern`
/// differently: it has an anchor, or a `+` after a repeat count such as `{1,3}`.
fn depends_on_syntax(pattern: &str) -> bool {
    let bare =
        ["\\\\", "\\$", "\\^", "[^"].iter().fold(pattern.into(), |p: String, s| p.replace(s, ""));
    let is_count = |before: &str| before.ends_with(|c: char| c.is_ascii_digit() || c == ',');
    bare.contains(['^', '$']) || bare.match_indices("}+").any(|(at, _)| is_count(&bare[..at]))
}

/// Calls `visit` on every JSON object in the normalizer, the pre-tokenizer and the decoder.
fn for_each_step_object(
    file: &mut Value,
    visit: &mut dyn FnMut(&mut Value) -> Result<(), String>,
) -> Result<(), String> {
    let steps = file.as_object_mut().into_iter().flatten();
    let steps = steps.filter(|(key, _)| STEPS.contains(&&key[..]));
    let mut open: Vec<_> = steps.map(|(_, step)| step).collect();
    while let Some(part) = open.pop() {
        if part.is_object() {
            visit(part)?;
        }
        match part {
            Value::Object(fields) => open.extend(fields.values_mut()),
            Value::Array(items) => open.extend(items),
            _ => {}
        }
    }
    Ok(())
}

/// Converts version 2.0, which Python's `tokenizers` saves from its release 1.0 on, to version 1.0.
fn from_version_2(file: &mut Value) -> Result<(), String> {
    for_each_step_object(file, &mut |part| {
        if let Some(pattern) = part["Regex"]["pattern"].as_str() {
            if part["Regex"]["syntax"] != "oniguruma" && depends_on_syntax(pattern) {
                return Err(format!("its pattern {pattern} is not in Oniguruma's syntax"));
            }
            part["Regex"] = pattern.into();
        }
        let defaults = match part["type"].as_str() {
            Some("Split") => vec![("behavior", "Isolated".into()), ("invert", false.into())],
            Some("ByteLevel") => {
                vec![("add_prefix_space", true.into()), ("trim_offsets", true.into())]
            }
            _ => Vec::new(),
        };
        for (key, value) in defaults {
            if part[key].is_null() {
                part[key] = value;
            }
        }
        Ok(())
    })?;
    let is_byte_level = file["model"].as_object_mut().and_then(|model| model.remove("byte_level"));
    let piece = file["piece_normalizer"].take();
    let split = file["pre_tokenizer"].take();
    let steps = match (piece["type"].as_str(), is_byte_level == Some(true.into())) {
        (None, false) => Some(split),
        (None, true) => Some(append_step(split, byte_level(false, false))),
        (Some("PrefixSpace"), true) => {
            splits_at(&split, json!({"Regex": GPT_2}), "Isolated").map(|is| byte_level(true, is))
        }
        (Some("Metaspace"), false) => metaspace(&piece, &split),
        _ => None,
    };
    file["pre_tokenizer"] = steps.ok_or("version 1.0 has no equivalent of its piece_normalizer")?;
    Ok(())
}

fn byte_level(add_prefix_space: bool, use_regex: bool) -> Value {
    json!({
        "type": "ByteLevel",
        "add_prefix_space": add_prefix_space,
        "trim_offsets": true,
        "use_regex": use_regex,
    })
}

fn metaspace(piece: &Value, split: &Value) -> Option<Value> {
    let split = splits_at(split, json!({"String": piece["replacement"]}), "MergedWithNext")?;
    let step = json!({
        "type": "Metaspace",
        "replacement": piece["replacement"],
        "prepend_scheme": piece["prepend"],
        "split": split,
    });
    if piece["whitespace_match"] != "any_unicode" {
        Some(step)
    } else {
        (split && piece["prepend"] == "always")
            .then(|| append_step(json!({"type": "WhitespaceSplit"}), step))
    }
}

/// Returns `Some(true)` if the pre-tokenizer `step` is a split with this pattern and behaviour,
/// `Some(false)` if `step` is null, and `None` for any other pre-tokenizer.
fn splits_at(step: &Value, pattern: Value, behavior: &str) -> Option<bool> {
    let is_it =
        step["pattern"] == pattern && step["behavior"] == behavior && step["invert"] == false;
    (is_it || step.is_null()).then_some(is_it)
}

/// Returns a pre-tokenizer that runs `first` (null, one step or a sequence) and then `last`.
fn append_step(mut first: Value, last: Value) -> Value {
    let mut steps = match first.get_mut("pretokenizers").map(Value::take) {
        Some(Value::Array(steps)) => steps,
        _ if first.is_null() => return last,
        _ => vec![first],
    };
    steps.push(last);
    json!({"type": "Sequence", "pretokenizers": steps})
}
