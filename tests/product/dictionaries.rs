//! Tests word lists and Paddle dictionaries, which `--vocab` reads and `shardc vocab` writes.

use std::fs;

use shardc::reader::Role;

use crate::support::{Folder, gzip, ids, vocab_entries};

/// Returns a folder with a corpus, and a dictionary whose tree files each list the words in a
/// different order.
fn with_dictionary() -> Folder {
    let folder = Folder::with("in", "b a z c b\n");
    folder.write("dict", "c 3\na 9\nb 5\n");
    folder.write("dict_ptable", "a\t1 0 -1\nb\t1 0 -1\nc\t1 -1 -1\n");
    folder.write("dict_pcode", "b\t1 1 -1\nc\t0 -1 -1\na\t1 0 -1\n");
    folder
}

#[test]
fn a_word_list_keeps_its_ids_and_gets_the_counts_of_the_text_and_the_missing_specials() {
    let folder = Folder::with("in", "b a z b y \"\\n\"\n");
    folder.write("v", "a a\n");
    folder.write("list", "<pad>\nunseen\nnew york\na\nb\n\"\\n\"\n");
    let dataset = folder.compile_text("in --split valid=v --vocab list --special start= --tree");
    let expected = [
        ("<pad>", 0),
        ("unseen", 0),
        ("new york", 0),
        ("a", 1),
        ("b", 2),
        ("\"\\n\"", 1),
        ("<unk>", 2),
        ("<e>", 0),
    ];
    assert_eq!(vocab_entries(&dataset), expected);
    assert_eq!(ids(&dataset, "train"), [[4, 3, 6, 4, 6, 5]]);
    let vocab = dataset.vocab().unwrap();
    assert_eq!(vocab.special(Role::Pad), Some(0));
    assert!(
        vocab.ids().all(|id| vocab.path(id).unwrap().is_empty() == (vocab.count(id).unwrap() == 0))
    );
    assert_eq!(
        vocab_entries(&folder.compile_text("in --split valid=v --vocab list --count-splits valid"))
            [3],
        ("a", 2)
    );
    folder.fails(2, "compile text in -o out --vocab list --min-count 2", &["--min-count"]);
}

#[test]
fn a_dictionary_keeps_its_ids_counts_and_tree_also_when_inherited() {
    let folder = with_dictionary();
    folder.ok("compile text in -o first --vocab dict");
    for source in ["dict", "dict --tree", "first"] {
        let dataset = folder.compile_text(&format!("in --vocab {source}"));
        assert_eq!(vocab_entries(&dataset)[..4], [("c", 3), ("a", 9), ("b", 5), ("<unk>", 0)]);
        assert_eq!(ids(&dataset, "train"), [[2, 1, 3, 0, 2]]);
        let vocab = dataset.vocab().unwrap();
        let steps = [0, 1, 2, 3]
            .map(|id| format!("{:?}{:?}", vocab.path(id).unwrap(), vocab.code(id).unwrap()));
        assert_eq!(steps, ["[1][0]", "[1, 0][1, 0]", "[1, 0][1, 1]", "[][]"]);
    }
}

#[test]
fn paddles_unknown_word_is_recognised_and_a_flag_overrides_the_preset() {
    let folder = Folder::with("in", "The z\u{1f}The\n");
    folder.write("dict", "<UNK> 7\nThe 3\n");
    let overridden = "--preset paddle-word2vec --normalize none --oov unk";
    for flags in ["", overridden] {
        assert_eq!(
            ids(
                &folder.compile_text(&format!("in --vocab dict --tokenizer python2 {flags}")),
                "train"
            ),
            [[1, 0, 1]]
        );
    }
}

#[test]
fn files_as_people_save_them_give_the_same_dataset_and_a_changed_one_is_noticed() {
    let folder = with_dictionary();
    folder.compile_text("in --vocab dict");
    let saved: [fn(String) -> Vec<u8>; 5] = [
        |text| format!("\u{feff}{}", text.replace('\n', " \r\n")).into(),
        |text| text.trim_end().replace(' ', "\t").replace('\n', "\r").into(),
        |text| (text + "\n \n").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gzip,
    ];
    for save in saved {
        for suffix in ["", "_ptable", "_pcode"] {
            folder.write(&format!("other{suffix}"), save(folder.read(&format!("dict{suffix}"))));
        }
        assert!(folder.ok("compile text in -o out --vocab other").0.contains("up to date"));
    }
    folder.write("dict_pcode", "b\t1 0\nc\t0\na\t1 1\n");
    assert_eq!(folder.compile_text("in --vocab dict").vocab().unwrap().code(1).unwrap(), [1, 1]);

    // The corpus's encoding applies to a word list only if the list is not UTF-8.
    folder.write("in", b"caf\xe9");
    for list in [&b"x\ncaf\xe9"[..], "x\ncafé".as_bytes()] {
        folder.write("list", list);
        assert_eq!(ids(&folder.compile_text("in --vocab list --encoding latin1"), "train"), [[1]]);
    }
}

#[test]
fn a_file_that_would_shift_ids_is_refused_with_its_line() {
    for (name, text, says) in [
        ("list", &b"a\n\nb\n"[..], &["list: line 2", "blank"][..]),
        ("list", b"a\nb\na\n", &["list: line 3", "on line 1 too"]),
        ("list", b"a\ncaf\xe9\n", &["list: line 2", "--encoding"]),
        ("list", b"escaped: \"a\n", &["list: line 1", "JSON"]),
        ("list", b" \n", &["no words"]),
        ("list", b"\x89PNG\r\n", &["a PNG image"]),
        ("list", b"the 0.41 0.25\nof 0.1 0.2\n", &["one word per line", "the 0.41"]),
        ("list", b"a 1\nb 0\nc 3\nd 2\ne 4\nf 5\ng 7\nh 6\n", &["ids, not counts"]),
        ("list", b"a 1\nb 8\nc 3\nd 2\ne 4\nf 5\ng 7\nh 6\n", &["ids, not counts"]),
        ("dict", b"c 3\na\nb 5\n", &["dict: line 2", "a word and its count"]),
        ("dict", b"c 3\na -9\nb 5\n", &["dict: line 2"]),
        ("dict", b"c 3\na 9\nb 5\nd 1\n", &["dict: line 4", "no line in dict_ptable"]),
        ("dict", b"c 3\na 9\n", &["dict_ptable: line 2", "not in dict"]),
        ("dict_ptable", b"a\t1 0\nb\t1 0\nc\t1\na\t1 0\n", &["dict_ptable: line 4", "line 1 too"]),
        ("dict_ptable", b"a\t1 -1 0\nb\t1 0\nc\t1\n", &["dict_ptable: line 1", "step 2"]),
        ("dict_pcode", b"a\t1 2\nb\t1 1\nc\t0\n", &["dict_pcode: line 1", "0 or 1"]),
        ("dict_pcode", b"a\t1 0\nb\t1\nc\t0\n", &["dict_pcode: line 2", "1 steps"]),
    ] {
        let folder = with_dictionary();
        folder.write(name, text);
        folder.fails(1, &format!("compile text in -o out --vocab {}", &name[..4]), says);
    }
    let folder = with_dictionary();
    folder.fails(1, "compile text in -o out --vocab dict_ptable", &["the dictionary itself"]);
    assert!(!folder.compile_text("in --vocab dict --tree=none").vocab().unwrap().has_tree());
    folder.fails(1, "compile text in -o x --vocab out/tables/vocab.parquet", &["dataset's folder"]);
    fs::remove_file(folder.path("dict_pcode")).unwrap();
    folder.fails(1, "compile text in -o out --vocab dict", &["dict_pcode: this file is missing"]);
    folder.write("list", "A\nB\n");
    assert!(folder.ok("compile text in -o out --vocab list").1.contains("100% of the tokens"));
    folder.fails(
        1,
        "compile text in -o out --vocab list --preset paddle-word2vec",
        &["--tree=none"],
    );
}

#[test]
fn any_term_survives_a_word_list_and_no_later_id_moves() {
    let terms = [
        "\u{feff}a",
        " ",
        "a b",
        "a\u{a0}b",
        "\n",
        "\r",
        "x\t",
        "\u{2028}",
        "\u{1b}[2J",
        "route 66",
        "\\n",
        "\"",
        "escaped: \"a\"",
        "z",
    ];
    let folder = Folder::with("in", "z\n");
    let line = |term: &&str| format!("escaped: {}\n", serde_json::json!(term));
    folder.write("given", terms.iter().map(line).collect::<String>());
    folder.compile_text("in --vocab given");
    assert!(folder.ok("vocab out --format text -o list").1.contains("9 of the terms"));
    let list = folder.read("list");
    assert_eq!(
        list.lines().collect::<Vec<_>>()[1..5],
        ["escaped: \" \"", "a b", "a\u{a0}b", "escaped: \"\\n\""]
    );
    assert_eq!(folder.ok("vocab out -o -").0, list);
    let dataset = folder.compile_text("in --vocab list");
    assert_eq!(
        vocab_entries(&dataset).iter().map(|entry| entry.0).collect::<Vec<_>>()[..14],
        terms
    );
    assert_eq!((vocab_entries(&dataset).len(), ids(&dataset, "train")), (18, vec![vec![13]]));
}

#[test]
fn added_specials_are_announced_and_saving_tells_how_to_get_the_roles_back() {
    let folder = Folder::with("in", "a a z\n");
    let expected = ids(&folder.compile_text("in --min-count 2 --special unk=?"), "train");
    assert!(folder.ok("vocab out -o list").1.ends_with("also add --special unk='?'\n"));
    assert!(
        folder
            .ok("compile text in -o out --vocab list")
            .1
            .contains("lacks <unk>, which shardc added from id 5")
    );
    assert_eq!(folder.ok("compile text in -o new --vocab list --special unk=?").1, "");
    assert_eq!(ids(&folder.compile_text("in --vocab list --special unk=?"), "train"), expected);
}

#[test]
fn paddles_files_are_written_whole_or_refused() {
    let folder = Folder::with("in", "a b a c\n");
    folder.compile_text("in --preset paddle-word2vec --min-count 1");
    folder.ok("vocab out --format paddle -o new/d");
    assert_eq!(
        [folder.read("new/d"), folder.read("new/d_word_to_id_")],
        ["a 2\nb 1\nc 1\n", "a 0\nb 1\nc 2\n"]
    );
    let padded = |lines: [&str; 3]| {
        lines.map(|l| format!("{l}{}\n", " -1".repeat(39 - l.matches(' ').count()))).concat()
    };
    assert_eq!(folder.read("new/d_ptable"), padded(["a\t1", "b\t1 0", "c\t1 0"]));
    assert_eq!(folder.read("new/d_pcode"), padded(["a\t1", "b\t0 1", "c\t0 0"]));
    folder.fails(1, "vocab out --format paddle -o out/d", &["inside the dataset"]);
    folder.fails(1, "vocab out --format paddle -o -", &["several files"]);
    folder.fails(1, "vocab out -o new", &["a folder"]);

    folder.compile_text("in");
    folder.fails(1, "vocab out --format paddle -o new/d", &["d_ptable", "--tree"]);
    folder.write("in", "a b\u{a0}c\n");
    folder.compile_text("in");
    folder.fails(1, "vocab out --format paddle -o d", &["(id 1)", "--format text"]);
}

#[test]
fn a_tree_deeper_than_paddles_lines_is_written_in_full() {
    let folder = Folder::with("in", "w0 w1\n");
    folder.write("dict", (0..45).map(|i| format!("w{i} {}\n", 1_u64 << i)).collect::<String>());
    folder.compile_text("in --vocab dict --tree");
    assert!(folder.ok("vocab out --format paddle -o deep").1.contains("44 deep"));
    let tables = folder.snapshot("out/tables");
    folder.compile_text("in --vocab deep");
    assert!(folder.snapshot("out/tables") == tables);
}

#[test]
fn a_word_list_may_look_like_the_start_of_a_tokenizer() {
    let folder = Folder::with("words", "{\n\"added_tokens\"\n");
    folder.write("in", "\"added_tokens\" {\n");
    assert_eq!(ids(&folder.compile_text("in --vocab words"), "train"), [[1, 0]]);
}

#[test]
fn words_with_their_ids_are_refused_and_the_remedy_keeps_those_ids() {
    for (list, due) in [
        ("the 1\ncat 2\ndog 3\n", [1, 2, 3]),
        ("cat\t0\r\nthe\t2\r\ndog\t1\r\n", [2, 0, 1]),
        ("the 4\ncat 5\ndog 6", [4, 5, 6]),
    ] {
        let folder = Folder::with("in", "the cat dog\n");
        folder.write("my words", list);
        let message = folder.compile_error("text in --vocab 'my words'");
        assert!(folder.sh(message.split_once("writes one: ").unwrap().1).status.success());
        assert_eq!(ids(&folder.compile_text("in --vocab words-by-id.txt"), "train"), [due]);
        folder.write("my words", "{\n  \"the\": 1,\n  \"cat\": 2\n}");
        assert!(folder.compile_error("text in --vocab 'my words'").contains("this file is JSON"));
    }
}

#[test]
fn the_specials_of_berts_word_list_have_their_roles() {
    let folder = Folder::with("vocab.txt", "[PAD]\n[unused0]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nthe\n");
    folder.write("in", "the cat\n");
    let dataset = folder.compile_text("in --vocab vocab.txt");
    assert_eq!((ids(&dataset, "train"), dataset.vocab().unwrap().len()), (vec![vec![6, 2]], 7));
    let specials = &dataset.manifest().tables["vocab"].specials;
    assert!(specials.values().eq(&[2, 3, 4, 0]), "{specials:?}");
}
