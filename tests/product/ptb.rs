//! Tests the Penn Treebank against the output of Paddle's reader.

use std::fs;

use serde_json::Value;
use shardc::reader::{Dataset, Role};

use crate::support::{Folder, gzip, reference_data, sha256, tar, view, vocab_entries, whole_batch};

const FILES: &str = "train.txt --split valid=valid.txt --preset imikolov";

fn set_up() -> Option<(Folder, Value)> {
    let data = reference_data("ptb")?;
    let read = |name: &str| fs::read(data.join(name)).unwrap();
    let folder = Folder::with("train.txt", read("ptb.train.txt"));
    folder.write("valid.txt", read("ptb.valid.txt"));
    let members = ["test", "train", "valid"].map(|split| {
        (format!("./simple-examples/data/ptb.{split}.txt"), read(&format!("ptb.{split}.txt")))
    });
    folder.write(
        "ptb.tgz",
        gzip(tar(&members.each_ref().map(|(name, text)| (&name[..], &text[..])))),
    );
    Some((folder, serde_json::from_slice(&read("expected.json")).unwrap()))
}

fn check_vocabulary(dataset: &Dataset, expected: &Value) {
    let terms: Vec<_> = vocab_entries(dataset).into_iter().map(|(term, _)| term).collect();
    assert_eq!(terms.len(), expected["size"]);
    assert_eq!(sha256(terms.join("\n")), expected["sha256"]);
    for (role, term) in [(Role::Start, "<s>"), (Role::End, "<e>"), (Role::Unk, "<unk>")] {
        assert_eq!(dataset.vocab().unwrap().special(role).unwrap(), expected["id_of"][term]);
    }
}

fn check_ids(ids: &[i32], count: usize, expected: &Value) {
    assert_eq!(count, expected["count"]);
    assert_eq!(sha256(bytemuck::cast_slice(ids)), expected["sha256"]);
}

fn check_ngrams(dataset: &Dataset, expected: &Value) {
    for (split, n) in [("train", "5"), ("train", "2"), ("valid", "5"), ("valid", "2")] {
        let batch =
            whole_batch(&view(dataset.split(split).unwrap(), &format!("ngram:n={n}")), 0, 0);
        check_ids(batch.values("ids").unwrap(), batch.len(), &expected[split]["ngram"][n]);
    }
}

#[test]
fn seq_gives_paddles_samples_and_counts_the_rows_that_it_leaves_out() {
    let Some((folder, expected)) = set_up() else { return };
    let dataset = folder.compile_text(FILES);
    for (split, limit) in [("train", "0"), ("train", "20"), ("valid", "0"), ("valid", "20")] {
        let rows = dataset.split(split).unwrap();
        let view = view(rows, &format!("seq:max_len={limit}"));
        let batch = whole_batch(&view, 0, 0);
        let mut ids = Vec::new();
        let [src, trg] = ["src", "trg"].map(|name| batch.values::<i32>(name).unwrap());
        let width = src.len() / batch.len();
        for (i, mask) in batch.values::<bool>("mask").unwrap().chunks(width).enumerate() {
            let own = i * width..i * width + mask.iter().filter(|&&flag| flag).count();
            ids.extend([&[own.len() as i32], &src[own.clone()], &trg[own]].concat());
        }
        check_ids(&ids, view.len(), &expected[split]["seq"][limit]);
        assert_eq!(view.len() + view.left_out(), rows.len());
    }
}

#[test]
fn one_command_does_what_paddles_convert_did() {
    let Some((folder, expected)) = set_up() else { return };
    let dataset = folder.compile_text(&format!("{FILES} --view ngram:n=5 --shard-size 2MB"));
    check_vocabulary(&dataset, &expected["vocab"]);
    for split in dataset.splits() {
        let batch = whole_batch(&view(split, "rows"), 0, 0);
        check_ids(batch.values("ids").unwrap(), batch.len(), &expected[split.name()]["ngram"]["5"]);
    }
}

#[test]
fn the_word2vec_preset_gives_paddles_words_in_a_true_huffman_tree() {
    let Some((folder, _)) = set_up() else { return };
    let dataset = folder.compile_text("train.txt --preset paddle-word2vec");
    let vocab = dataset.vocab().unwrap();
    assert_eq!((vocab.len(), dataset.splits()[0].tokens()), (9484, 843_845));
    let weight = |id| vocab.count(id).unwrap() * vocab.code(id).unwrap().len() as u64;
    assert_eq!(vocab.ids().map(weight).sum::<u64>(), 8_201_532);
    assert_eq!(folder.inspect()["tree"]["weighted_length"], 8_201_532);
}

#[test]
fn plain_files_give_paddles_vocabulary_and_ngrams() {
    let Some((folder, expected)) = set_up() else { return };
    let dataset = folder.compile_text(FILES);
    check_vocabulary(&dataset, &expected["vocab"]);
    check_ngrams(&dataset, &expected);
    assert_eq!(vocab_entries(&dataset)[..3], [("the", 54_892), ("<e>", 45_438), ("<s>", 45_438)]);
}

#[test]
fn members_of_the_tgz_give_the_same_with_or_without_a_leading_dot() {
    let Some((folder, expected)) = set_up() else { return };
    let dataset = folder.compile_text(
        "ptb.tgz::./simple-examples/data/ptb.train.txt --preset imikolov --shard-size 1MB \
         --split valid=ptb.tgz::simple-examples/data/ptb.valid.txt",
    );
    check_vocabulary(&dataset, &expected["vocab"]);
    check_ngrams(&dataset, &expected);
}

#[test]
fn a_flag_overrides_the_presets_pruning() {
    let Some((folder, expected)) = set_up() else { return };
    for (min_count, min_word_freq) in [(1, "0"), (50, "49")] {
        let dataset = folder.compile_text(&format!("{FILES} --min-count {min_count}"));
        check_vocabulary(&dataset, &expected["vocab_other_cuts"][min_word_freq]);
    }
}
