//! Tests the datasets and states that earlier releases wrote, in `tests/stored/`. The Python tests
//! compare every value.

use std::fs;
use std::path::Path;

use serde_json::Value;
use shardc::reader::{Dataset, Loader, State};

use crate::support::{step_indices, view};

const FIRST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/1");

#[test]
fn a_dataset_of_each_kind_opens_whole() {
    let mut kinds = Vec::new();
    for entry in fs::read_dir(FIRST).unwrap() {
        let path = entry.unwrap().path();
        if !path.ends_with("states") {
            let dataset = Dataset::open(path).unwrap();
            shardc::verify(&dataset).unwrap();
            kinds.push(dataset.kind().to_owned());
        }
    }
    kinds.sort();
    kinds.dedup();
    assert_eq!(kinds, ["conllu", "labels", "lattice", "recordio", "table", "text", "view"]);
}

#[test]
fn a_saved_state_resumes() {
    let saved = fs::read(Path::new(FIRST).join("states/padded.json")).unwrap();
    let saved: Value = serde_json::from_slice(&saved).unwrap();
    let state: State = serde_json::from_value(saved["state"].clone()).unwrap();
    let dataset = Dataset::open(Path::new(FIRST).join("text")).unwrap();
    let rest = Loader::builder(view(dataset.split("train").unwrap(), "padded"), 2).resume(state);
    let expected = saved["rest"].as_array().unwrap().iter().map(|batch| batch["index"].clone());
    assert_eq!(Value::from(step_indices(&rest.build().unwrap())), Value::from_iter(expected));
}
