//! Tests datasets built with a tokenizer.json. `tests/python` compares real tokenizers with the
//! `tokenizers` library.

use serde_json::{Value, json};
use shardc::Encoder;
use shardc::reader::{Dataset, Role};

use crate::support::{Folder, batch_to_json, corpus, ids, view, vocab_entries, whole_batch};

/// A WordPiece tokenizer saved with truncation and padding, which a build turns off.
pub const WORD_PIECE: &str = r###"{
  "version": "1.0",
  "truncation": {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0},
  "padding": {"strategy": {"Fixed": 12}, "direction": "Right", "pad_to_multiple_of": null,
              "pad_id": 3, "pad_type_id": 0, "pad_token": "[PAD]"},
  "added_tokens": [
    {"id": 0, "content": "[UNK]", "single_word": false, "lstrip": false, "rstrip": false, "normalized": false, "special": true},
    {"id": 1, "content": "[CLS]", "single_word": false, "lstrip": false, "rstrip": false, "normalized": false, "special": true},
    {"id": 2, "content": "[SEP]", "single_word": false, "lstrip": false, "rstrip": false, "normalized": false, "special": true},
    {"id": 3, "content": "[PAD]", "single_word": false, "lstrip": false, "rstrip": false, "normalized": false, "special": true}
  ],
  "normalizer": {"type": "Lowercase"},
  "pre_tokenizer": {"type": "BertPreTokenizer"},
  "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 2], "cls": ["[CLS]", 1]},
  "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
  "model": {
    "type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100,
    "vocab": {"[UNK]": 0, "[CLS]": 1, "[SEP]": 2, "[PAD]": 3, "the": 4, "cat": 5, "##s": 6, "é": 7, "[": 8, "]": 9, "sep": 10}
  }
}
"###;

pub fn with_tokenizer() -> Folder {
    let folder = Folder::with("model/tokenizer.json", WORD_PIECE);
    folder.write("in", "The cats the cats the cats dog\n[SEP]\né\n");
    folder
}

fn column(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row[name].clone()).collect()
}

#[test]
fn rows_are_whole_and_bare_and_the_dataset_has_the_tokenizer() {
    let folder = with_tokenizer();
    folder.write("copy", folder.read("in"));
    let dataset = folder.compile_text("in --split valid=copy --tokenizer model/tokenizer.json");
    assert_eq!(
        ids(&dataset, "train"),
        [vec![4, 5, 6, 4, 5, 6, 4, 5, 6, 0], vec![8, 10, 9], vec![7]]
    );
    assert_eq!(
        vocab_entries(&dataset)[..6],
        [("[UNK]", 1), ("[CLS]", 0), ("[SEP]", 0), ("[PAD]", 0), ("the", 3), ("cat", 3)]
    );
    let roles = [Role::Unk, Role::Start, Role::End, Role::Pad]
        .map(|role| dataset.vocab().unwrap().special(role));
    assert_eq!(roles, [0, 1, 2, 3].map(Some));
    assert_eq!(
        (
            folder.inspect()["vocab_size"].clone(),
            folder.inspect()["splits"]["train"]["unknown"].clone()
        ),
        (11.into(), 1.into())
    );
    assert_eq!(folder.read("out/tables/tokenizer.json"), WORD_PIECE);

    std::fs::remove_dir_all(folder.path("model")).unwrap();
    assert_eq!(folder.ok("head out -n 1").0, "0\tthe cats the cats the cats [UNK]\n");
    let encoder = Encoder::new(&dataset).unwrap();
    assert_eq!(encoder.encode("CATS [SEP]").unwrap(), [5, 6, 8, 10, 9]);
    assert_eq!(encoder.decode(&[1, 5, 6, 2]).unwrap(), "[CLS] cats [SEP]");
    assert!(encoder.decode(&[11]).is_err() && encoder.decode(&[-1]).is_err());
}

#[test]
fn padded_has_the_template_inside_its_length_and_packed_both_markers() {
    let folder = with_tokenizer();
    let dataset = folder.compile_text("in --tokenizer model");
    let batch =
        |spec| batch_to_json(&whole_batch(&view(dataset.split("train").unwrap(), spec), 0, 0));
    let cut = batch("padded:max_len=5");
    assert_eq!(column(&cut, "ids"), json!([[1, 4, 5, 6, 2], [1, 8, 10, 9, 2], [1, 7, 2, 3, 3]]));
    assert_eq!(
        (column(&cut, "length"), &cut[2]["mask"]),
        (json!([5, 5, 3]), &json!([1, 1, 1, 0, 0]))
    );
    assert_eq!(column(&batch("padded"), "length"), json!([12, 5, 3]));
    assert_eq!(
        batch("packed:length=20")[0]["ids"],
        json!([1, 4, 5, 6, 4, 5, 6, 4, 5, 6, 0, 2, 1, 8, 10, 9, 2, 1, 7, 2])
    );

    assert!(folder.ok("export out --view padded:max_len=11 -o cut").1.contains("1 row cut to 11"));
    folder.ok("export out --view padded -o whole");
    assert_eq!(column(&folder.head("whole"), "ids"), column(&batch("padded"), "ids"));
    assert!(folder.ok("head whole").0.ends_with("2\t[CLS] é [SEP]\n"));
    folder.ok("verify whole");
    let says = ["template alone has 2 ids"];
    folder.fails(2, "compile text in --tokenizer model --view padded:max_len=1 -o other", &says);
}

#[test]
fn roles_move_among_its_own_tokens_and_nothing_else_may_shape_its_vocabulary() {
    let folder = with_tokenizer();
    let dataset =
        folder.compile_text("in --tokenizer model --special end=[PAD] --special start= --tree");
    let vocab = dataset.vocab().unwrap();
    assert_eq!(
        (vocab.special(Role::End), vocab.special(Role::Start), vocab.len()),
        (Some(3), None, 11)
    );
    assert!(vocab.has_tree());
    folder.write("words", "the\n");
    let wrong = [
        ("--special end=<e>", "and shardc cannot add one"),
        ("--min-count 2", "--tokenizer uses an existing one unchanged"),
        ("--oov drop", "Remove --oov"),
        ("--vocab words", "differs from the tokenizer of the --vocab or of the input dataset"),
        ("--embeddings words", "both define the vocabulary"),
    ];
    for (flags, says) in wrong {
        folder.fails(2, &format!("compile text in --tokenizer model {flags} -o other"), &[says]);
    }
    folder.fails(
        2,
        "compile text in --vocab out --tokenizer chars -o other",
        &["ids of a tokenizer.json"],
    );
    folder.fails(2, "compile text in --tokenizer whitespce -o other", &["whitespace"]);
    folder.fails(
        1,
        "compile text in --tokenizer org/model -o other",
        &["org/model", "hf://ORG/NAME"],
    );
    folder.fails(
        1,
        "compile text in --vocab model/tokenizer.json -o other",
        &["Pass it to --tokenizer"],
    );
    for (json, says) in [
        ("{\"the\": 1}", "`model`"),
        (&WORD_PIECE[..300], "EOF"),
        (&WORD_PIECE.replace("1.0", "3.0"), "3.0"),
    ] {
        folder.write("bad.json", json);
        folder.fails(1, "compile text in --tokenizer bad.json -o other", &["bad.json", says]);
    }
    folder
        .write("bad.json", WORD_PIECE.replace("\"unk_token\": \"[UNK]\"", "\"unk_token\": \"?\""));
    folder.write("late", "the\nthe dog\n");
    folder.fails(
        1,
        "compile text late --tokenizer bad.json -o other",
        &["late: line 2", "cannot encode"],
    );
}

#[test]
fn text_and_tables_inherit_a_datasets_tokenizer() {
    let folder = with_tokenizer();
    let first = ids(&folder.compile_text("in --tokenizer model"), "train");
    std::fs::rename(folder.path("out"), folder.path("first")).unwrap();
    for arguments in
        ["text in --vocab first", "text in --vocab first --tokenizer model", "table first"]
    {
        assert_eq!(ids(&folder.build(arguments).0, "train"), first);
        assert_eq!(folder.read("out/tables/tokenizer.json"), WORD_PIECE);
        assert_eq!(folder.head("out --view padded:max_len=3")[0]["ids"], json!([1, 4, 2]));
    }
}

#[test]
fn another_tokenizer_at_the_same_path_rebuilds_and_a_damaged_copy_is_found() {
    let folder = with_tokenizer();
    let is_up_to_date = |path| {
        folder.ok(&format!("compile text in --tokenizer {path} -o out")).0.contains("up to date")
    };
    folder.write("copy.json", WORD_PIECE);
    assert!(!is_up_to_date("model") && is_up_to_date("model") && is_up_to_date("copy.json"));
    folder.write("copy.json", WORD_PIECE.replace("Lowercase", "NFC"));
    assert!(!is_up_to_date("copy.json"));
    assert_eq!(ids(&Dataset::open(folder.path("out")).unwrap(), "train")[0][0], 0);

    folder.write("out/tables/tokenizer.json", WORD_PIECE);
    for command in ["verify out", "head out", "export out --view rows -o other"] {
        folder.fails(1, command, &["tables/tokenizer.json", "checksum"]);
    }
    assert!(!is_up_to_date("copy.json"));
}

#[test]
fn the_encoder_gives_each_text_the_ids_of_its_row() {
    let text = corpus(5, 60) + "Don't <s> ＳＴＯＰ, é 42 <pad>\n";
    let folder = with_tokenizer();
    folder.write("in", &text);
    folder.write("vectors", "w1 1\nw0 2\nw1 3\n");
    let builds = [
        "--min-count 2",
        "--min-count 2 --oov drop --tokenizer words --normalize nfkc,lower,digits",
        "--tokenizer chars --max-words 9",
        "--embeddings vectors --oov drop",
        "--tokenizer model --normalize letters",
    ];
    for flags in builds {
        let dataset = folder.compile_text(&format!("in --blank keep {flags}"));
        let encoder = Encoder::new(&dataset).unwrap();
        let encoded: Vec<_> = text.lines().map(|line| encoder.encode(line).unwrap()).collect();
        assert_eq!(encoded, ids(&dataset, "train"), "{flags}");
    }
}

#[test]
fn characters_that_get_no_token_count_as_unknown() {
    let folder = Folder::with("in", "ab aéb\nxx\n");
    for (step, lacking) in [
        (json!({"type": "WhitespaceSplit"}), 3),
        // The unknown characters now include the space and both bytes of é.
        (json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true}), 5),
    ] {
        let model = json!({"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []});
        let file = json!({"added_tokens": [], "pre_tokenizer": step, "model": model});
        folder.write("tokenizer.json", file.to_string());
        let dataset = folder.compile_text("in --tokenizer tokenizer.json");
        assert_eq!(ids(&dataset, "train"), [vec![0, 1, 0, 1], vec![]]);
        let train = &folder.inspect()["splits"]["train"];
        assert_eq!(train["dropped"], lacking);
        assert_eq!(train["unknown_share"], f64::from(lacking) / f64::from(4 + lacking));
    }
}

fn roles(dataset: &shardc::reader::Dataset) -> [Option<i32>; 3] {
    [Role::Start, Role::End, Role::Pad].map(|role| dataset.vocab().unwrap().special(role))
}

#[test]
fn the_files_beside_a_tokenizer_say_which_token_has_which_role() {
    let folder = with_tokenizer();
    folder.write(
        "model/special_tokens_map.json",
        r#"{"eos_token": "cat", "pad_token": {"content": "the"}}"#,
    );
    assert_eq!(roles(&folder.compile_text("in --tokenizer model")), [Some(1), Some(5), Some(4)]);
    // Write the file as a Windows editor saves it. The change also makes the dataset out of date.
    folder.write(
        "model/tokenizer_config.json",
        "\u{feff}{\"eos_token\": \"sep\",\r\n \"bos_token\": null, \"pad_token\": null}",
    );
    for path in ["model", "model/tokenizer.json"] {
        assert_eq!(
            roles(&folder.compile_text(&format!("in --tokenizer {path}"))),
            [None, Some(10), Some(4)]
        );
    }
    folder.write("model/tokenizer_config.json", r#"{"eos_token": "<eos>"}"#);
    folder.fails(
        1,
        "compile text in --tokenizer model -o out",
        &["tokenizer_config.json", "\"<eos>\"", "--special end="],
    );
    assert_eq!(roles(&folder.compile_text("in --tokenizer model --special end=é"))[1], Some(7));
    folder.write("model/tokenizer_config.json", "{");
    folder.fails(
        1,
        "compile text in --tokenizer model -o out",
        &["tokenizer_config.json", "not a JSON object"],
    );
}

#[test]
fn a_flag_is_needed_if_most_records_contain_specials() {
    let folder = with_tokenizer();
    folder.write("chats", "[CLS] the [SEP]\n".repeat(501) + &"cat [UNK]\n".repeat(2000));
    let parsed = folder.follow_advice("text chats --tokenizer model", "--parse-specials");
    assert_eq!(
        [&ids(&parsed, "train")[0][..], &ids(&parsed, "train")[501]],
        [&[1, 4, 2][..], &[5, 0]]
    );
    assert_eq!(Encoder::new(&parsed).unwrap().encode("cat[SEP]").unwrap(), [5, 2]);
    folder.ok("compile text in --vocab out -o second");
    assert_eq!(folder.head("second")[1]["ids"], json!([2]));
    let as_text = folder.follow_advice("text chats --tokenizer model", "--parse-specials=false");
    assert_eq!(ids(&as_text, "train")[0], [8, 0, 9, 4, 8, 10, 9]);
    // Exactly half is not a majority, and the unknown token does not count.
    folder.write("crawl", "[SEP]\n".repeat(500) + &"[UNK]\n".repeat(500) + &"[SEP]\n".repeat(2000));
    assert_eq!(
        ids(&folder.compile_text("crawl --tokenizer model --shard-size 2kB"), "train")[0],
        [8, 10, 9]
    );
    folder.fails(2, "compile text in --parse-specials -o other", &["--tokenizer"]);
    // Views do not add markers that the text already contains.
    folder.write("marked", "[CLS] the [SEP]\n");
    folder.compile_text("marked --tokenizer model --parse-specials");
    assert_eq!(folder.head("out --view padded")[0]["ids"], json!([1, 4, 2]));
}

#[test]
fn shards_do_not_depend_on_the_threads_or_on_ids_waiting_in_the_spill() {
    let folder = with_tokenizer();
    let row = |i: usize| format!("{}{}\n", "the cats ".repeat(i % 700), "é [".repeat(i % 11));
    // Three read groups, whose ids fill two row groups.
    for file in 0..3 {
        folder.write(&format!("many/{file}"), String::from_iter((file..700).map(row)));
    }
    let build = |flags: &str| {
        let dataset = folder
            .compile_text(&format!("many --tokenizer model --holdout test=0.1 --force {flags}"));
        folder.ok("verify out");
        let shards = ["train", "test"].map(|split| folder.snapshot(&format!("out/{split}")));
        (dataset, shards)
    };
    let (dataset, shards) = build("--threads 1");
    assert!(build("--threads 5").1 == shards && build("--threads 5 --memory 1").1 == shards);

    let row = |i: usize| [[4, 5, 6].repeat(i % 700), [7, 8].repeat(i % 11)].concat();
    let mut expected = Vec::from_iter((0..3).flat_map(|file| file.max(1)..700).map(row));
    let mut found = [ids(&dataset, "train"), ids(&dataset, "test")].concat();
    expected.sort();
    found.sort();
    assert!(found == expected);
}

#[test]
fn of_added_tokens_that_match_the_same_text_the_first_is_taken() {
    let folder = Folder::with("in", "covid\n");
    let mut file: Value = serde_json::from_str(WORD_PIECE).unwrap();
    file["added_tokens"] = Value::from_iter(["COVID", "Covid", "coviD", "cOvid", "covId"].map(|content| {
        json!({"id": 0, "content": content, "single_word": false, "lstrip": false, "rstrip": false,
               "normalized": true, "special": false})
    }));
    // The library runs the second pre-tokenizer, and its own choice is random.
    for step in ["BertPreTokenizer", "Punctuation"].repeat(3) {
        file["pre_tokenizer"] = json!({"type": step});
        folder.write("tokenizer.json", file.to_string());
        assert_eq!(
            ids(&folder.compile_text("in --tokenizer tokenizer.json --force"), "train"),
            [[11]]
        );
    }
    // The settings of the other tokens do not matter.
    file["added_tokens"][1]["special"] = true.into();
    folder.write("tokenizer.json", file.to_string());
    assert_eq!(ids(&folder.compile_text("in --tokenizer tokenizer.json"), "train"), [[11]]);
}

#[test]
fn a_tokenizer_may_have_only_added_tokens() {
    let folder = Folder::with("in", "GAAG\n");
    let token = |content| {
        json!({"id": 0, "content": content, "single_word": false, "lstrip": false, "rstrip": false,
               "normalized": true, "special": false})
    };
    let mut file = json!({"added_tokens": [token("A"), token("G")], "model": {"type": "BPE", "vocab": {}, "merges": []}});
    folder.write("tokenizer.json", file.to_string());
    assert_eq!(ids(&folder.compile_text("in --tokenizer tokenizer.json"), "train"), [[1, 0, 0, 1]]);
    file["added_tokens"] = json!([]);
    folder.write("tokenizer.json", file.to_string());
    folder.fails(1, "compile text in --tokenizer tokenizer.json -o out", &["it has no tokens"]);
}
