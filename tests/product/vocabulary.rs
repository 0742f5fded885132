//! Tests which words get which ids.

use shardc::reader::{Error, Role};

use crate::support::{Folder, decoded_rows, ids, vocab_entries};

fn two_splits() -> Folder {
    let folder = Folder::with("t", "b a b\nc <unk> b a\n");
    folder.write("v", "z z z z a\nz\n");
    folder
}

#[test]
fn train_is_counted_unless_other_splits_are_named_or_it_is_absent() {
    let folder = two_splits();
    let dataset = folder.compile_text("t --split valid=v --min-count 2");
    assert_eq!(
        vocab_entries(&dataset),
        [("b", 3), ("a", 2), ("<unk>", 2), ("<s>", 0), ("<e>", 0), ("<pad>", 0)]
    );
    assert_eq!(ids(&dataset, "valid"), [vec![2, 2, 2, 2, 1], vec![2]]);
    assert_eq!(folder.inspect()["splits"]["valid"]["unknown"], 5);

    for arguments in ["t --split valid=v --count-splits valid,train", "--split y=t --split x=v"] {
        assert_eq!(
            vocab_entries(&folder.compile_text(arguments))[..3],
            [("z", 5), ("a", 3), ("b", 3)]
        );
    }
}

#[test]
fn a_row_that_loses_all_its_words_stays_and_is_reported() {
    let folder = two_splits();
    assert_eq!(
        decoded_rows(&folder.compile_text("t --split valid=v --oov drop --special unk="), "valid"),
        ["a", ""]
    );
    let valid = &folder.inspect()["splits"]["valid"];
    assert_eq!([&valid["empty"], &valid["dropped"], &valid["tokens"]], [1, 5, 1]);
}

#[test]
fn specials_can_be_renamed_shared_left_out_and_ranked() {
    let folder = two_splits();
    let dataset = folder.compile_text(
        "t --max-words 1 --special unk=? --special start=c --special end=c --special pad=",
    );
    assert_eq!(vocab_entries(&dataset), [("b", 3), ("?", 3), ("c", 1)]);
    let roles = [Role::Unk, Role::Start, Role::End, Role::Pad];
    assert_eq!(
        roles.map(|role| dataset.vocab().unwrap().special(role)),
        [Some(1), Some(2), Some(2), None]
    );

    // Markers survive pruning even if their counts are too low.
    let dataset = folder.compile_text("t --preset imikolov --min-count 3");
    assert_eq!(vocab_entries(&dataset), [("b", 3), ("<e>", 2), ("<s>", 2), ("<unk>", 4)]);
    let dataset = folder.compile_text("t --count-markers");
    assert_eq!(ids(&dataset, "train"), [vec![0, 3, 0], vec![4, 5, 0, 3]]);
    let dataset = folder.compile_text("t --preset imikolov --min-count 3 --count-markers=false");
    assert_eq!(vocab_entries(&dataset), [("b", 3), ("<unk>", 4), ("<s>", 0), ("<e>", 0)]);
}

#[test]
fn an_inherited_vocabulary_comes_with_its_tokenizer_and_keeps_every_id() {
    let folder = Folder::with("old", "A\tB x\u{a0}y x\u{a0}y z\n");
    folder.write("new", "Z new A\tB X\u{a0}Y\n");
    folder.ok("compile text old -o first --tokenizer space --normalize lower");
    let dataset = folder.compile_text("new --vocab first");
    assert_eq!(ids(&dataset, "train"), [[2, 3, 1, 0]]);
    assert!(
        folder.snapshot("out/tables/vocab.parquet")
            == folder.snapshot("first/tables/vocab.parquet")
    );
    assert_eq!(ids(&folder.compile_text("new --vocab first --oov drop"), "train"), [[2, 1, 0]]);

    folder.ok("compile text new -o first --oov drop --special unk=");
    assert_eq!(decoded_rows(&folder.compile_text("old --vocab first"), "train"), ["A|B"]);
    folder.fails(2, "compile text old -o out --vocab first --oov unk", &["--oov drop"]);
    folder.fails(
        2,
        "compile text old -o out --vocab first --min-count 2",
        &["--min-count", "--vocab"],
    );
    folder.fails(1, "compile text old -o out --vocab out/train", &["not a shardc dataset"]);
    folder.fails(2, "compile text old -o out --vocab first --special end=z", &["--special end=z"]);
    let dataset = folder.compile_text("old --vocab first --special unk=? --oov unk");
    assert_eq!(decoded_rows(&dataset, "train"), ["A|B|?|?|?"]);
}

#[test]
fn the_reader_maps_terms_and_ids_both_ways() {
    let words: Vec<String> = (0..3000).map(|i| format!("{}{i}", "é".repeat(i % 40))).collect();
    let folder = Folder::with("in", words.join(" "));
    let dataset = folder.compile_text("in");
    let vocab = dataset.vocab().unwrap();
    for (word, id) in words.iter().zip(&ids(&dataset, "train")[0]) {
        assert_eq!((vocab.term(*id).unwrap(), vocab.id(word).unwrap()), (&word[..], Some(*id)));
    }
    assert_eq!(vocab.id("absent").unwrap(), None);
    for id in [-1, 3004] {
        assert!(matches!(vocab.term(id), Err(Error::OutOfRange { .. })));
    }
}

#[test]
fn pruning_that_leaves_nothing_says_how_far_to_lower_the_threshold() {
    two_splits().fails(
        1,
        "compile text t -o out --min-count 9",
        &["highest count is 3", "--min-count"],
    );
}
