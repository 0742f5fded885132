//! Which split each file goes to, and what splits may be called.

use crate::support::{Folder, rows, terms};

#[test]
fn words_are_counted_in_the_splits_for_training_whatever_they_are_called() {
    let folder = Folder::new();
    ["a", "b", "c"].iter().for_each(|name| folder.write(name, name));
    for (splits, words) in [
        ("training=a test=b", &["a"][..]),
        ("train-100=a train-360=b other=c", &["a", "b"]),
        ("news=a dev-other=b testing=c", &["a"]),
        ("train=a train_more=b", &["a"]),
        ("valid=a test=b", &["a", "b"]),
    ] {
        let dataset = folder.compile(&format!("--split {}", splits.replace(' ', " --split ")));
        assert_eq!(terms(&dataset, "vocab")[..words.len() + 1], [words, &["<unk>"]].concat());
    }
}

#[test]
fn a_split_has_a_name_that_hugging_faces_datasets_loads() {
    let folder = Folder::with("a", "a");
    folder.write("b", "b");
    let dataset = folder.compile("--split train-clean-100=a --count-splits train-clean-100");
    assert_eq!(rows(&dataset, "train_clean_100"), ["a"]);
    assert_eq!(folder.ok("head out --split train-clean-100").0, "0\ta\n");
    for flags in ["--split all=a", "a --holdout All=0.1", "--split a-b=a --split a_b=b"] {
        folder.fails(2, &format!("compile text {flags} -o out"), &["cannot be called"]);
    }
}
