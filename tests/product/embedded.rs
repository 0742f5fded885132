//! Tests the `embedded` view against OpenNLP's reader and a reference implementation.

use proptest::prelude::*;
use serde_json::{Value, json};
use shardc::reader::view::Embedded;
use shardc::reader::{Batch, Dataset, Loader, mix};
use shardc::{Blank, Build, Kind, Options};

use crate::support::{
    Folder, assert_error, batch_to_json, seeded, sha256, step_indices, view, whole_batch,
};

#[test]
fn reviews_have_opennlps_ids_and_features() {
    let Some((folder, expected)) = Folder::with_reference_data("labels") else { return };
    for run in ["default", "short"].map(|name| &expected["runs"][name]) {
        let max_len = run["max_len"].as_u64().unwrap() as usize;
        let (dataset, _) = folder.build(&format!(
            "labels data/labels/aclImdb --labels pos,neg --preset opennlp --max-words {} \
             --embeddings data/embeddings/glove.50d.imdb.txt",
            run["max_words"]
        ));
        for split in dataset.splits() {
            let expected = &run["splits"][format!("aclImdb/{}", split.name())];
            let stored = folder.head(&format!("out --split {}", split.name()));
            let mut order: Vec<usize> = (0..split.len()).collect();
            order.sort_by_key(|&row| stored[row]["label"].as_i64());
            let line = |&row: &usize| {
                let ids = split.ids(row).unwrap().iter().take(max_len);
                ids.map(|id| id.to_string()).collect::<Vec<_>>().join(" ") + "\n"
            };
            assert_eq!(sha256(order.iter().map(line).collect::<String>()), expected["ids_sha256"]);
            assert_eq!(split.tokens(), expected["tokens_in_vocabulary"]);

            let view = split.view(Embedded::new().max_len(max_len)).unwrap();
            let mut batch = Batch::new();
            view.take(&order, 0, 0, &mut batch).unwrap();
            let features = bytemuck::cast_slice(batch.values::<f32>("features").unwrap());
            assert_eq!(sha256(features), expected["features_sha256"]);
            assert_eq!(batch.tensor("features").unwrap().shape(), [500, 50, max_len]);
            assert_eq!(batch.tensor("labels").unwrap().shape(), [500, 2, max_len]);

            let prefix = format!("aclImdb/{}/", split.name());
            for file in run["files"].as_array().unwrap() {
                let name = file["file"].as_str().unwrap();
                let Some(name) = name.starts_with(&prefix).then(|| &name["aclImdb/".len()..])
                else {
                    continue;
                };
                let row = stored.iter().position(|row| row["source"] == name).unwrap();
                view.take(&[row], 0, 0, &mut batch).unwrap();
                let one =
                    batch.values::<f32>("labels").unwrap().iter().position(|&x| x == 1.0).unwrap();
                assert_eq!(
                    json!([one / max_len, one % max_len]),
                    json!([file["label_id"], file["label_step"]])
                );
            }
            // OpenNLP loses a document when only one is left for the last batch.
            let mut seen = step_indices(&Loader::builder(view, 499).build().unwrap()).concat();
            seen.sort();
            assert!(seen.into_iter().eq(0..500));
        }
    }
}

const WORDS: usize = 5;

/// Returns one component of a word's vector. Unknown words have zeros.
fn vector_component(word: usize, dimension: usize) -> f32 {
    if word < WORDS { (1 + word * 10 + dimension) as f32 } else { 0.0 }
}

fn reference(
    index: usize,
    words: &[usize],
    label: usize,
    [width, classes, max_len]: [usize; 3],
) -> Value {
    let steps = if words.iter().any(|&word| word < WORDS) { words.len().min(max_len) } else { 0 };
    let grid = |lines: usize, value: &dyn Fn(usize, usize) -> f32| -> Vec<f32> {
        (0..lines * max_len).map(|at| value(at / max_len, at % max_len)).collect()
    };
    json!({
        "features": grid(width, &|d, t| if t < steps { vector_component(words[t], d) } else { 0.0 }),
        "labels": grid(classes, &|class, t| f32::from(class == label && t + 1 == steps)),
        "features_mask": (0..max_len).map(|t| u8::from(t < steps)).collect::<Vec<_>>(),
        "labels_mask": (0..max_len).map(|t| u8::from(t + 1 == steps)).collect::<Vec<_>>(),
        "label": label,
        "source_row": index,
        "index": index,
    })
}

/// Compiles `documents`, giving document `i` the class `i`.
fn compile_documents(folder: &Folder, documents: &[Vec<usize>], width: usize) -> Dataset {
    for (class, words) in documents.iter().enumerate() {
        folder.write(
            &format!("in/{class}/a"),
            words.iter().map(|w| format!("w{w} ")).collect::<String>(),
        );
    }
    let row = |word| {
        (0..width).fold(format!("w{word}"), |row, d| format!("{row} {}", vector_component(word, d)))
            + "\n"
    };
    folder.write("vectors", (0..WORDS).map(row).collect::<String>());
    let options = Options::new().embeddings(folder.path("vectors")).blank(Blank::Keep).threads(1);
    let build = Build::new(Kind::Labels, folder.path("out")).input(folder.path("in"));
    build.options(options).run().unwrap().dataset
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn batches_in_one_buffer_are_those_of_a_plain_loop(
        documents in prop::collection::vec(
            prop_oneof![0..3_usize, 0..12_usize, 250..270_usize]
                .prop_flat_map(|length| prop::collection::vec(0..WORDS + 3, length)),
            1..5,
        ),
        width in 1..20_usize,
        lengths in prop::collection::vec(prop_oneof![1..10_usize, 255..265_usize], 2),
    ) {
        let folder = Folder::new();
        let mut batch = Batch::new();
        let dataset = compile_documents(&folder, &documents, width);
        let forward: Vec<usize> = (0..documents.len()).collect();
        let backward: Vec<usize> = forward.iter().rev().copied().collect();
        for max_len in lengths {
            let view = dataset.splits()[0].view(Embedded::new().max_len(max_len)).unwrap();
            for rows in [&forward[..], &backward[..1], &backward] {
                view.take(rows, 0, 0, &mut batch).unwrap();
                let shape = [width, documents.len(), max_len];
                let expected = rows.iter().map(|&row| reference(row, &documents[row], row, shape));
                prop_assert!(batch_to_json(&batch).into_iter().eq(expected));
            }
        }
    }
}

#[test]
fn an_export_and_a_mix_keep_the_tensors_and_their_shapes() {
    let folder = Folder::new();
    let dataset = compile_documents(&folder, &[vec![0, 1, 2, 3], vec![9], vec![4, 9]], 5);
    let embedded = view(&dataset.splits()[0], "embedded:max_len=3");
    let expected = batch_to_json(&whole_batch(&embedded, 0, 0));
    assert_eq!(folder.head("out --view embedded:max_len=3"), expected);
    assert_eq!(
        folder.ok("head out --view embedded -n 2").0,
        "0\tsteps: 4\tlabel: 0\n1\tsteps: 0\tlabel: 1\n"
    );

    let notes = folder.ok("export out --view embedded:max_len=3 -o stored").1;
    assert!(notes.contains("1 row cut to 3"), "{notes}");
    let stored = Dataset::open(folder.path("stored")).unwrap();
    shardc::verify(&stored).unwrap();
    let batch = whole_batch(&view(&stored.splits()[0], "rows"), 0, 0);
    assert_eq!(batch.tensor("features").unwrap().shape(), [3, 5, 3]);
    assert_eq!(
        (batch_to_json(&batch), batch.tensor("label").unwrap().table()),
        (expected.clone(), Some("label"))
    );

    let mixed = whole_batch(&mix([(embedded.clone(), 1.0), (embedded, 1.0)], 6).unwrap(), 0, 0);
    assert_eq!(mixed.tensor("labels").unwrap().shape(), [6, 3, 3]);
    for record in batch_to_json(&mixed) {
        assert_eq!(
            record["features"],
            expected[record["label"].as_u64().unwrap() as usize]["features"]
        );
    }
    let padded = folder.head("out --view padded:max_len=2");
    assert_eq!(
        padded[1],
        json!({"ids": [5, 8], "mask": [1, 0], "length": 1, "label": 1, "source_row": 1, "index": 1})
    );
}

#[test]
fn a_row_without_a_class_has_features_and_no_label_and_the_view_names_what_it_lacks() {
    let folder = Folder::new();
    let dataset = compile_documents(&folder, &[vec![1]], 1);
    let huge = dataset.splits()[0].view(Embedded::new().max_len(1 << 30)).unwrap();
    assert_error(huge.take(&[0], 0, 0, &mut Batch::new()), "max_len");
    folder.write("unlabelled/0", "w1");
    folder.build("labels in --split new=unlabelled --embeddings vectors");
    let expected = json!({
        "features": [11.0, 0.0], "labels": [0.0, 0.0], "features_mask": [1, 0], "labels_mask": [0, 0],
        "label": -1, "source_row": 0, "index": 0,
    });
    assert_eq!(folder.head("out --split new --view embedded:max_len=2"), [expected]);
    folder.fails(2, "compile labels in --view embedded -o new", &["--embeddings"]);
    folder.fails(
        2,
        "compile text in --embeddings vectors --view embedded -o new",
        &["compile labels"],
    );
    assert_error(folder.build("labels in").0.splits()[0].view(Embedded::new()), "--embeddings");
}
