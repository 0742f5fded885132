//! Decodes every reference file in full and compares it with the original libraries' output,
//! including files whose samples cannot become rows.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::formats::recordio::{array::Array, tensors};
use crate::formats::{ChunkReader, Item, NumberType, Payload, Unpickler, next_record};
use crate::input::Input;
use crate::testing::reference_data;

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Returns NumPy's name for the type, and the numbers in `bytes`.
fn numbers(number: NumberType, bytes: &[u8]) -> (&'static str, Vec<Value>) {
    macro_rules! all {
        ($ty:ty) => {
            bytes.as_chunks().0.iter().map(|&bytes| json!(<$ty>::from_le_bytes(bytes))).collect()
        };
    }
    match number {
        NumberType::I32 => ("int32", all!(i32)),
        NumberType::I64 => ("int64", all!(i64)),
        NumberType::F32 => ("float32", all!(f32)),
        NumberType::F64 => ("float64", all!(f64)),
        other => panic!("{other:?}"),
    }
}

fn of_pickle(unpickler: &Unpickler, item: Item) -> Value {
    match item {
        Item::Int(number) => json!(number),
        Item::Float(number) => json!(number),
        Item::None => Value::Null,
        Item::Bytes(span) => json!({ "hex": hex(unpickler.bytes(span)) }),
        Item::Text(span) => json!(str::from_utf8(unpickler.bytes(span)).unwrap()),
        Item::Array(number) => {
            let array @ Array { dtype: number, shape, .. } = unpickler.array(number).unwrap();
            let (dtype, data) = numbers(number, &array.to_row_major_le());
            json!({ "dtype": dtype, "shape": shape, "data": data })
        }
        _ => {
            unpickler.items(item).unwrap().iter().map(|&item| of_pickle(unpickler, item)).collect()
        }
    }
}

fn of_tensor(tensors::Tensor { dtype: number, lod, dims, bytes }: &tensors::Tensor) -> Value {
    let (dtype, data) = numbers(*number, bytes);
    let mut tensor = json!({ "dtype": dtype, "dims": dims, "lod": lod });
    if data.len() > 1000 {
        tensor["data_first_4"] = data[..4].into();
        tensor["data_sha256"] = hex(&Sha256::digest(bytes)).into();
    } else {
        tensor["data"] = data.into();
    }
    tensor
}

/// Converts bools and NumPy scalars in `value` to the plain numbers that they are stored as.
fn as_stored(value: &Value) -> Value {
    match value {
        Value::Bool(flag) => u8::from(*flag).into(),
        Value::Array(items) => items.iter().map(as_stored).collect(),
        _ if value["shape"] == json!([]) => value["data"][0].clone(),
        _ => value.clone(),
    }
}

#[test]
fn every_chunk_and_record_is_as_the_original_libraries_read_it() {
    let Some(data) = reference_data("recordio") else { return };
    let all: Value =
        serde_json::from_slice(&std::fs::read(data.join("expected.json")).unwrap()).unwrap();
    let files = all["files"].as_object().unwrap();
    assert_eq!(files.len(), 27);
    for (name, expected) in files {
        let input = Input::new(
            name.clone(),
            data.join(name),
            &crate::storage::stat(&data.join(name)).unwrap(),
        );
        let mut chunks =
            ChunkReader::new(&input, input.open(input.full_range()).unwrap(), input.full_range());
        let mut payload = Vec::new();
        for chunk in expected["chunks"].as_array().unwrap() {
            let (offset, header) = chunks.next(&mut payload).unwrap().unwrap();
            assert_eq!(
                json!([offset, header.records, header.body_bytes, header.is_fluid]),
                json!([
                    chunk["offset"],
                    chunk["records"],
                    chunk["body_bytes"],
                    expected["container"] == "fluid"
                ]),
            );
        }
        assert!(chunks.next(&mut payload).unwrap().is_none());
        assert_eq!(hex(&Sha256::digest(&payload)), expected["payload_sha256"], "{name}");

        let mut rest = &payload[..];
        let mut unpickler = Unpickler::default();
        let decode = |record| match (Payload::detect(record, None), expected["payload"].as_str()) {
            (Payload::Raw, Some("raw")) => json!({ "hex": hex(record) }),
            (Payload::Tensors, Some("tensors")) => {
                tensors::parse(record).unwrap().0.iter().map(of_tensor).collect()
            }
            (Payload::Pickles { .. }, Some("pickle")) => {
                let sample = unpickler.load(record).unwrap();
                of_pickle(&unpickler, sample)
            }
            other => panic!("{name}: {other:?}"),
        };
        let records: Vec<_> = std::iter::from_fn(|| next_record(&mut rest)).map(decode).collect();
        assert_eq!(records.len(), expected["record_count"], "{name}");
        match expected.get("records") {
            // Compare as text, which distinguishes -0.0 from 0.0.
            Some(all) => {
                assert_eq!(json!(records).to_string(), as_stored(all).to_string(), "{name}")
            }
            None => assert_eq!(
                [&records[0], &records[records.len() - 1]],
                [&expected["first"], &expected["last"]]
            ),
        }
    }
}
