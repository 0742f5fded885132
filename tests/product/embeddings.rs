//! Tests `--embeddings`: every layout gives the file's words and vectors, or an error with a
//! location.

use std::fs;

use proptest::prelude::*;
use shardc::reader::{Dataset, Role};
use shardc::{Build, Kind, Options};

use crate::support::{Folder, assert_error, gzip, ids, seeded, sha256, terms, vocab_entries, zip};

type WordVectors = Vec<(String, Vec<f32>)>;

/// Returns the dataset's words and vectors, without the four specials at the end.
fn stored(dataset: &Dataset) -> WordVectors {
    let vocab = dataset.vocab().unwrap();
    let row = |id| (vocab.term(id).unwrap().into(), vocab.vector(id).unwrap().into());
    vocab.ids().take(vocab.len() - 4).map(row).collect()
}

fn as_text(rows: &WordVectors, end: &str) -> String {
    let line = |(word, vector): &(String, Vec<f32>)| {
        vector.iter().fold(word.clone(), |line, number| format!("{line} {number:?}")) + end
    };
    rows.iter().map(line).collect()
}

fn header(rows: &WordVectors) -> String {
    format!("{} {}\n", rows.len(), rows[0].1.len())
}

fn as_binary(rows: &WordVectors, end: &[u8]) -> Vec<u8> {
    let row = |(word, vector): &(String, Vec<f32>)| {
        [word.as_bytes(), b" ", bytemuck::cast_slice(vector), end].concat()
    };
    header(rows).into_bytes().into_iter().chain(rows.iter().flat_map(row)).collect()
}

#[test]
fn every_reference_file_has_its_words_and_vectors() {
    let Some((folder, expected)) = Folder::with_reference_data("embeddings") else { return };
    folder.write("in", "the\n");
    for (name, expected) in expected["files"].as_object().unwrap() {
        let flags = format!("in --embeddings data/embeddings/{name}");
        if expected.get("expect").is_some() {
            folder.fails(
                1,
                &format!("compile text {flags} -o out"),
                &[name, "fastText model", ".vec"],
            );
            continue;
        }
        let (dataset, notes) = folder.build(&format!("text {flags}"));
        let (words, vectors): (Vec<_>, Vec<_>) = stored(&dataset).into_iter().unzip();
        assert_eq!(words.len(), expected["rows"], "{name}");
        assert_eq!(
            [&words[0], &words[words.len() - 1]].map(String::as_str),
            ["first_word", "last_word"].map(|key| &expected[key])
        );
        assert_eq!(
            sha256(bytemuck::cast_slice(&vectors.concat())),
            expected["vectors_sha256"],
            "{name}"
        );
        if name.contains("cut-utf8") {
            assert!(notes.contains("in 2 rows") && notes.contains("not UTF-8"), "{notes}")
        } else {
            assert_eq!(sha256(words.join("\n") + "\n"), expected["words_sha256"], "{name}")
        }
        let vocab = dataset.vocab().unwrap();
        for (word, numbers) in expected["lookups"].as_object().into_iter().flatten() {
            let numbers: Vec<f32> = serde_json::from_value(numbers.clone()).unwrap();
            assert_eq!(vocab.vector(vocab.id(word).unwrap().unwrap()).unwrap(), numbers);
        }
    }
}

fn any_rows() -> impl Strategy<Value = WordVectors> {
    // This float contains the bytes of a space and a newline, which must not split a binary file.
    let awkward = prop::sample::select(vec![f32::from_bits(0x3f20_0a20), 0.0, 1e-5]);
    let number = prop_oneof![prop::num::f32::NORMAL, -1.0..1.0_f32, awkward];
    let row = move |width| ("[a-zé.\u{a0}]{1,4}", prop::collection::vec(number.clone(), width));
    (1..7_usize).prop_flat_map(move |width| prop::collection::vec(row(width), 1..6))
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn every_layout_is_detected_and_gives_the_same_dataset(rows in any_rows()) {
        let glove = as_text(&rows, "\n");
        let utf16 = format!("\u{feff}{}{glove}", header(&rows));
        let files = [
            glove.clone().into_bytes(),
            (header(&rows) + &as_text(&rows, " \n")).into_bytes(),
            format!("\u{feff}{}\r\n", as_text(&rows, "\r\n").replace(' ', "\t")).into_bytes(),
            utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            as_binary(&rows, b""),
            gzip(as_binary(&rows, b"\n")),
            zip(&[("v.txt", glove.trim_end_matches('\n').as_bytes())]),
        ];
        let folder = Folder::with("in", "a b\n");
        for (number, file) in files.iter().enumerate() {
            folder.write("vectors", file);
            let options = Options::new().embeddings(folder.path("vectors")).threads(1);
            let build = Build::new(Kind::Text, folder.path("out")).input(folder.path("in"));
            let report = build.options(options).run().unwrap();
            prop_assert_eq!((&stored(&report.dataset), report.up_to_date), (&rows, number > 0));
        }
    }
}

#[test]
fn a_table_of_many_blocks_and_row_groups_keeps_its_order_and_its_lines() {
    let row = |i| (format!("w{i}"), (0..100).map(|j| (i * 100 + j) as f32).collect());
    let rows: WordVectors = (0..12_000).map(row).collect();
    let text = as_text(&rows, "\n");
    let folder = Folder::with("in", "w11999 w0\n");
    folder.write("vectors", &text);
    let dataset = folder.compile_text("in --embeddings vectors --threads 4");
    assert!(stored(&dataset) == rows);
    assert_eq!(ids(&dataset, "train"), [[11_999, 0]]);
    let vector = dataset.vocab().unwrap().vector(0).unwrap();
    assert_eq!(vector.as_ptr().addr() % 64, 0, "it is borrowed from the mapping");

    fs::rename(folder.path("out"), folder.path("first")).unwrap();
    assert!(stored(&folder.compile_text("in --vocab first")) == rows);

    folder.write("vectors", text.replace("w9000 900000.0", "w9000").replace("w11000 ", "w11000 x"));
    folder.fails(
        1,
        "compile text in -o out --embeddings vectors --threads 4",
        &["vectors: line 9001"],
    );
    let (dataset, notes) = folder.build("text in --embeddings vectors --max-words 9000");
    assert!(stored(&dataset) == rows[..9000] && notes.contains("the first 9,000 rows"));
}

#[test]
fn the_last_row_of_a_word_counts_and_specials_follow_with_zeros() {
    let folder = Folder::with("in", "a <s> route b a\n");
    folder.write("v", "a 1 2\nroute 66 3 4\n. . . 5 6\nc 7 8\na 9 10\n");
    let (dataset, notes) = folder.build("text in --embeddings v");
    let vocab = dataset.vocab().unwrap();
    assert_eq!(ids(&dataset, "train"), [[4, 6, 5, 5, 4]]);
    assert_eq!(
        vocab_entries(&dataset)[..6],
        [("a", 0), ("route 66", 0), (". . .", 0), ("c", 0), ("a", 2), ("<unk>", 2)]
    );
    assert_eq!((vocab.id("a").unwrap(), vocab.vector_size()), (Some(4), Some(2)));
    assert_eq!(vocab.vector(vocab.special(Role::Pad).unwrap()).unwrap(), [0.0, 0.0]);
    assert!(
        notes.contains("\"a\" (id 4), the word repeats an earlier row")
            && notes.contains("\"route 66\"")
    );
    assert_error(vocab.vector(9), "out of range");

    // `<s>` has no vector, so it is dropped like any such token, even with inherited vectors.
    assert_eq!(ids(&folder.compile_text("in --embeddings v --oov drop"), "train"), [[4, 4]]);
    fs::rename(folder.path("out"), folder.path("first")).unwrap();
    assert_eq!(ids(&folder.compile_text("in --vocab first"), "train"), [[4, 4]]);
    assert_eq!(
        ids(&folder.compile_text("in --embeddings v --oov drop --max-words 4"), "train"),
        [[0, 0]]
    );
    assert_error(folder.compile_text("in").vocab().unwrap().vector(0), "--embeddings");
}

#[test]
fn an_invalid_file_is_an_error_with_its_line_or_row() {
    let binary =
        as_binary(&vec![("a".into(), vec![1.0, 2.0]), ("b".into(), vec![3.0, f32::NAN])], b"");
    let phrase = as_binary(&["new york", "a"].map(|word| (word.into(), vec![0.5; 3])).into(), b"");
    let cases: [(&[u8], &[&str]); 15] = [
        (&phrase, &["row 1, \"new york\", seems to contain a space"]),
        (b"a 1 2\nb 1\n", &["v: line 2", "\"b\" has 1 number, not 2"]),
        (b"2 2\n\xc3\xa9 1\nb 1 2\n", &["v: line 2", "has 1 number, not 2"]),
        (b"a 1 2\n\nb 1 x\n", &["v: line 3", "\"x\" is not a finite number"]),
        (b"a 1 x 3\nb 1 2 3\n", &["v: line 1", "\"x\""]),
        (b"a 1 2\nb nan 2\n", &["v: line 2", "\"nan\""]),
        (b"a 1 2\nb 1,5 2\n", &["v: line 2", "\"1,5\""]),
        (b"a 1\nb 1 2\nc 1 2\n", &["v: line 1", "most rows have more"]),
        (b"3 1\na 1\nb 2\n", &["after 2 rows", "declares 3", "--embeddings-format glove"]),
        (b"1 1\na 1\nb 2\n", &["v: line 3", "more than the 1 row"]),
        (b"a\nb\n", &["v: line 1", "this one has 0"]),
        (b"\n", &["no rows"]),
        (b"\x89PNG\r\n", &["a PNG image"]),
        (&binary[..binary.len() - 1], &["v: row 2 (\"b\") is cut short"]),
        (&binary, &["v: row 2", "not a finite number"]),
    ];
    let folder = Folder::with("in", "a\n");
    for (file, says) in cases {
        folder.write("v", file);
        folder.fails(1, "compile text in -o out --embeddings v", says);
    }
    let packed =
        gzip(as_text(&(0..9000).map(|i| (format!("w{i}"), vec![i as f32; 3])).collect(), "\n"));
    folder.write("v", &packed[..packed.len() - 9]);
    folder.fails(1, "compile text in -o out --embeddings v", &["v: damaged or cut short"]);

    folder.write("v", zip(&[("50d", b"3 1\na 2\n"), ("README", b"Vectors")]));
    folder.fails(1, "compile text in -o out --embeddings v", &["50d, README", "v::MEMBER"]);
    let dataset = folder.compile_text("in --embeddings v::50d --embeddings-format glove");
    assert_eq!(terms(&dataset, "vocab")[..2], ["3", "a"]);
    for (flags, says) in
        [("--vocab out", "both define"), ("--min-count 2", "--embeddings uses an existing one")]
    {
        let call =
            format!("compile text in -o new --embeddings v::50d --embeddings-format glove {flags}");
        folder.fails(2, &call, &[says]);
    }
}

#[test]
fn a_note_suggests_how_to_match_more_words_to_vectors() {
    let folder = Folder::with("in", "The cat sat.\n");
    folder.write("vectors", "the 1 2\ncat 3 4\nsat 5 6\n. 7 8\n");
    let remedy = "--normalize lower --tokenizer words";
    assert!(folder.build("text in --embeddings vectors").1.contains(remedy));
    assert!(!folder.build(&format!("text in --embeddings vectors {remedy}")).1.contains(remedy));
}

#[test]
fn rows_after_max_words_need_not_be_there() {
    let folder = Folder::with("vectors", "3 2\na 1 2\nb 5 6\n");
    folder.write("in", "b a\n");
    let dataset = folder.compile_text("in --embeddings vectors --max-words 2");
    assert_eq!(dataset.vocab().unwrap().vector(1).unwrap(), [5.0, 6.0]);
    folder.fails(1, "compile text in --embeddings vectors --max-words 3 -o out", &["declares 3"]);
}
