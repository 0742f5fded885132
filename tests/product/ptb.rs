//! The Penn Treebank, against what Paddle's own reader makes of it.

use std::fs;

use serde_json::Value;
use sha2::{Digest, Sha256};
use shardc::reader::{Dataset, Role};

use crate::support::{Folder, entries, gzip, ids, reference_data, tar};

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

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn check_vocabulary(dataset: &Dataset, expected: &Value) {
    let terms: Vec<_> = entries(dataset).into_iter().map(|(term, _)| term).collect();
    assert_eq!(terms.len(), expected["size"]);
    assert_eq!(sha256(terms.join("\n")), expected["sha256"]);
    for (role, term) in [(Role::Start, "<s>"), (Role::End, "<e>"), (Role::Unk, "<unk>")] {
        assert_eq!(dataset.vocab().unwrap().special(role).unwrap(), expected["id_of"][term]);
    }
}

fn check_ngrams(dataset: &Dataset, expected: &Value) {
    let marker = |role| [dataset.vocab().unwrap().special(role).unwrap()];
    for (split, n) in [("train", 5), ("valid", 5), ("valid", 2)] {
        let mut bytes = Vec::new();
        for row in ids(dataset, split) {
            let marked = [&marker(Role::Start)[..], &row, &marker(Role::End)].concat();
            bytes.extend(marked.windows(n).flatten().flat_map(|id| id.to_le_bytes()));
        }
        let expected = &expected[split]["ngram"][n.to_string()];
        assert_eq!(bytes.len() / 4 / n, expected["count"]);
        assert_eq!(sha256(bytes), expected["sha256"]);
    }
}

#[test]
fn plain_files_give_paddles_vocabulary_and_ngrams() {
    let Some((folder, expected)) = set_up() else { return };
    let dataset = folder.compile(FILES);
    check_vocabulary(&dataset, &expected["vocab"]);
    check_ngrams(&dataset, &expected);
    assert_eq!(entries(&dataset)[..3], [("the", 54_892), ("<e>", 45_438), ("<s>", 45_438)]);
}

#[test]
fn members_of_the_tgz_give_the_same_with_or_without_a_leading_dot() {
    let Some((folder, expected)) = set_up() else { return };
    let dataset = folder.compile(
        "ptb.tgz::./simple-examples/data/ptb.train.txt --preset imikolov --shard-size 1MB \
         --split valid=ptb.tgz::simple-examples/data/ptb.valid.txt",
    );
    check_vocabulary(&dataset, &expected["vocab"]);
    check_ngrams(&dataset, &expected);
}

#[test]
fn a_flag_overrides_the_presets_cut() {
    let Some((folder, expected)) = set_up() else { return };
    for (min_count, min_word_freq) in [(1, "0"), (50, "49")] {
        let dataset = folder.compile(&format!("{FILES} --min-count {min_count}"));
        check_vocabulary(&dataset, &expected["vocab_other_cuts"][min_word_freq]);
    }
}
