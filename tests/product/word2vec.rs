//! Tests both modes of Paddle's word2vec against the output of Paddle's own programs.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Folder, batch_to_json, ids, view, vocab_entries, whole_batch};

/// The name of each mode in `expected.json`, and the flags that give it.
const MODES: [(&str, &str); 2] = [
    ("strip", "--preset paddle-word2vec"),
    ("other_dict", "--preset paddle-word2vec --tokenizer python2 --normalize none --oov unk"),
];

/// Reads a file that has a word and its numbers on each line.
fn numbers(path: impl AsRef<Path>) -> BTreeMap<String, Vec<i64>> {
    let line = |line: &str| {
        let mut fields = line.split([' ', '\t']);
        (fields.next().unwrap().into(), fields.map(|field| field.parse().unwrap()).collect())
    };
    fs::read_to_string(path).unwrap().lines().map(line).collect()
}

#[test]
fn a_dictionary_gives_paddles_ids_pairs_paths_and_codes() {
    let Some((folder, expected)) = Folder::with_reference_data("word2vec") else { return };
    for (mode, flags) in MODES {
        let (expected, dict) = (
            &expected[mode],
            format!("data/word2vec/{}", expected[mode]["dict"].as_str().unwrap()),
        );
        let dataset = folder.compile_text(&format!("data/word2vec/corpus --vocab {dict} {flags}"));
        let lines = expected["lines"].as_array().unwrap();
        assert_eq!(
            json!(ids(&dataset, "train")),
            lines.iter().map(|line| line["ids"].clone()).collect::<Value>()
        );

        let pairs = |radius: &str| {
            let spec =
                format!("skipgram:window={radius},min_window={radius},unique=true,paths=true");
            batch_to_json(&whole_batch(&view(&dataset.splits()[0], &spec), 0, 0))
        };
        for (radius, count) in expected["pair_count_by_radius"].as_object().unwrap() {
            assert_eq!(pairs(radius).len(), *count);
        }
        let found: Vec<_> =
            pairs("2").iter().map(|pair| json!([pair["target"], pair["context"]])).collect();
        assert!(
            found
                .iter()
                .eq(lines.iter().flat_map(|line| line["pairs_radius_2"].as_array().unwrap()))
        );

        let tables =
            ["_ptable", "_pcode"].map(|suffix| numbers(folder.path(&format!("{dict}{suffix}"))));
        for pair in pairs("2") {
            let word = expected["words_by_id"][pair["target"].as_u64().unwrap() as usize]
                .as_str()
                .unwrap();
            let [path, code] = tables.each_ref().map(|table| json!(table[word][..5]));
            assert_eq!([&pair["path"], &pair["code"]], [&path, &code]);
        }
        assert_eq!(
            folder.inspect()["tree"]["weighted_length"],
            expected["tree"]["weighted_length"]
        );
    }
}

#[test]
fn the_four_files_come_back_as_they_were_and_the_dictionary_alone_gives_either_tree() {
    let Some((folder, expected)) = Folder::with_reference_data("word2vec") else { return };
    for (mode, _) in MODES {
        let dict = format!("data/word2vec/{}", expected[mode]["dict"].as_str().unwrap());
        folder
            .compile_text(&format!("data/word2vec/corpus --vocab {dict} --preset paddle-word2vec"));
        folder.ok("vocab out --format paddle --force -o copy");
        assert_eq!(fs::read(folder.path("copy")).unwrap(), fs::read(folder.path(&dict)).unwrap());
        for suffix in ["_ptable", "_pcode", "_word_to_id_"] {
            assert_eq!(
                numbers(folder.path(&format!("copy{suffix}"))),
                numbers(folder.path(&format!("{dict}{suffix}")))
            );
        }

        fs::copy(folder.path("copy"), folder.path("alone")).unwrap();
        folder.ok(
            "compile text data/word2vec/corpus --vocab alone --preset paddle-word2vec --tree=paddle -o old",
        );
        assert!(folder.snapshot("old/tables") == folder.snapshot("out/tables"));
        assert!(
            folder
                .ok("compile text data/word2vec/corpus --vocab alone --tree -o out")
                .1
                .contains("--tree=paddle")
        );
        let shortest = &expected[mode]["tree"]["weighted_length_true_huffman"];
        assert_eq!(folder.inspect()["tree"]["weighted_length"], *shortest);
    }
}

#[test]
fn the_preset_counts_as_paddle_does() {
    let Some((folder, _)) = Folder::with_reference_data("word2vec") else { return };
    let dataset =
        folder.compile_text("data/word2vec/corpus --preset paddle-word2vec --min-count 3");
    let counts =
        vocab_entries(&dataset).into_iter().map(|(term, count)| (term.into(), vec![count as i64]));
    assert_eq!(counts.collect::<BTreeMap<_, _>>(), numbers(folder.path("data/word2vec/dict")));
}
