//! Tests the input layer: encodings, line ends, compression, archives and file selection.

use std::os::unix::ffi::OsStrExt;

use shardc::reader::Dataset;

use crate::support::{Folder, corpus, decoded_rows, gzip, tar, zip};

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn byte_order_marks_line_ends_and_packing_do_not_change_a_shard() {
    let shard = |bytes: &[u8]| {
        let folder = Folder::with("in", bytes);
        assert_eq!(decoded_rows(&folder.compile_text("in"), "train"), ["a|é", "c"], "{bytes:?}");
        folder.snapshot("out/train")
    };
    let clean = shard("a é\nc\n".as_bytes());
    let variants = [
        "a é\r\nc\r\n".into(),
        "a é\rc\r".into(),
        "a é\nc".into(),
        "\u{feff}a é\nc\n".into(),
        utf16("\u{feff}a é\r\nc", u16::to_le_bytes),
        utf16("\u{feff}a é\nc\n", u16::to_be_bytes),
        gzip("\u{feff}a é\nc\n"),
        gzip(gzip("a é\nc\n")),
        [gzip("a é\r"), gzip(""), gzip("\nc\n")].concat(),
    ];
    for variant in variants {
        assert!(shard(&variant) == clean, "{variant:?}");
    }
}

#[test]
fn only_cr_and_lf_end_a_line() {
    let folder = Folder::with("in", "a\u{2028}b\u{2029}c\u{85}\x0cd\ne\n");
    assert_eq!(
        decoded_rows(&folder.compile_text("in"), "train"),
        ["a\u{2028}b\u{2029}c\u{85}|d", "e"]
    );
}

#[test]
fn invalid_utf8_fails_is_skipped_or_is_decoded() {
    let folder = Folder::with("in.txt", b"ok\ncaf\xe9\nok\n");
    let says = ["in.txt: line 2", "byte 4 (0xE9)", "--encoding", "--on-error skip"];
    folder.fails(1, "compile text in.txt -o out", &says);

    assert_eq!(decoded_rows(&folder.compile_text("in.txt --on-error skip"), "train"), ["ok", "ok"]);
    assert_eq!(folder.record_counts("train"), [3, 2, 0, 1]);
    let listed = r#"{source: "in.txt", line: 2, reason: "invalid UTF-8 at byte 4 (0xE9)"}"#;
    assert_eq!(folder.parquet_rows("out/tables/rejected.parquet"), [listed]);

    for label in ["windows-1252", "latin-1", "CP1252"] {
        assert_eq!(
            decoded_rows(&folder.compile_text(&format!("in.txt --encoding {label}")), "train")[1],
            "café"
        );
    }
    assert!(!folder.path("out/tables/rejected.parquet").exists());
}

#[test]
fn bytes_that_another_encoding_lacks_are_not_replaced_in_silence() {
    let lone_surrogate =
        [utf16("\u{feff}a\nb", u16::to_le_bytes), vec![0, 0xd8, b'\n', 0]].concat();
    let folder = Folder::with("in", lone_surrogate);
    folder.fails(1, "compile text in -o out", &["in: line 2", "invalid UTF-16LE"]);
}

#[test]
fn the_first_error_is_reported_whatever_the_threads_and_pieces() {
    let text = corpus(1, 3000);
    let folder =
        Folder::with("in", [text.as_bytes(), b"\xff\n", text.as_bytes(), b"\xff\n"].concat());
    for flags in ["--threads 1", "--threads 7 --shard-size 2000"] {
        folder.fails(1, &format!("compile text in -o out {flags}"), &["in: line 3001:"]);
    }
}

#[test]
fn a_file_that_is_not_text_is_reported() {
    let cases: [(&[u8], &str); 7] = [
        (&utf16("a b\nc\n", u16::to_le_bytes), "--encoding utf-16le"),
        (&utf16("a b\nc\n", u16::to_be_bytes), "--encoding utf-16be"),
        (&utf16("今天天气很好\n我们去公园\n", u16::to_le_bytes), "--encoding utf-16le"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "a PNG image"),
        (b"\x04\x22\x4d\x18\x64\x40", "lz4"),
        (b"\x01\0\0\0\x90\x02\0\0\nabc\n", "binary data"),
        (b"one two th\0ree\n", "NUL at byte 11"),
    ];
    for (bytes, cause) in cases {
        let folder = Folder::with("in/b", bytes);
        folder.write("in/a", "text\n");
        folder.fails(1, "compile text in -o out", &["in/b: line 1", cause]);
        assert_eq!(decoded_rows(&folder.compile_text("in --on-error skip"), "train"), ["text"]);
        assert_eq!(folder.record_counts("train"), [2, 1, 0, 1]);
    }
    let folder = Folder::with("in", cases[0].0);
    assert_eq!(
        decoded_rows(&folder.compile_text("in --encoding utf_16_le"), "train"),
        ["a|b", "c"]
    );
}

#[test]
fn empty_and_blank_files_are_counted_among_others_and_refused_alone() {
    let folder = Folder::with("in/empty", "");
    folder.write("in/blank", "\n \t\n");
    folder.fails(1, "compile text in/empty -o out", &["in/empty", "no rows", "empty"]);
    folder.fails(1, "compile text in/blank -o out", &["in/blank", "no rows", "blank"]);
    folder.fails(1, "compile text in/blank -o out --blank keep", &["no words"]);

    folder.write("in/text", "a\n");
    let (_, notes) = folder.ok("compile text in -o out");
    assert!(notes.contains("1 file is empty: in/empty"), "{notes}");
    assert_eq!(folder.record_counts("train"), [3, 1, 2, 0]);
    assert_eq!(folder.parquet_rows("out/tables/inputs.parquet").len(), 3);
}

#[test]
fn a_missing_input_is_named() {
    let folder = Folder::with("in/a.txt", "a\n");
    folder.fails(1, "compile text in absent.txt -o new/out", &["absent.txt", "No such file"]);
    folder.fails(1, "compile text in/*.md -o out", &["in/*.md", "no file matches"]);
    folder.fails(1, "compile text in --include *.md -o out", &["in:", "--include"]);
    std::os::unix::fs::symlink("gone", folder.path("in/link.md")).unwrap();
    folder.fails(1, "compile text in -o out", &["in/link.md", "No such file"]);
    assert_eq!(decoded_rows(&folder.compile_text("in --include *.txt"), "train"), ["a"]);
}

#[test]
fn folders_are_read_in_byte_order_without_junk_files() {
    let folder = Folder::new();
    for name in
        ["b.txt", "a/z.txt", "B.md", "a.txt", "é", ".git/HEAD", "a/._z.txt", "b.txt~", "Thumbs.db"]
    {
        folder.write(&format!("in/{name}"), "x\n");
    }
    std::fs::write(folder.path("in").join(std::ffi::OsStr::from_bytes(b"caf\xe9")), "x\n").unwrap();
    let (_, notes) = folder.ok("compile text in -o out");
    assert!(notes.contains("skipped in/.git, in/Thumbs.db, in/a/._z.txt, in/b.txt~"), "{notes}");
    assert_eq!(
        folder.source_lines(),
        ["B.md:1", "a.txt:1", "a/z.txt:1", "b.txt:1", "caf\\xe9:1", "é:1"]
    );

    for (arguments, expected) in [
        ("in --include *.md --include a/*", &["B.md:1", "a/z.txt:1"][..]),
        ("in/**/*.txt", &["a.txt:1", "a/z.txt:1", "b.txt:1"]),
        ("i?/c*", &["caf\\xe9:1"]),
        ("**/a/**/*", &["z.txt:1"]),
        ("in/b.txt in/a/../.git/HEAD", &["b.txt:1", ".git/HEAD:1"]),
    ] {
        folder.compile_text(arguments);
        assert_eq!(folder.source_lines(), expected, "{arguments}");
    }
}

#[test]
fn standard_input_may_be_packed_too() {
    let folder = Folder::new();
    let archive = gzip(tar(&[("t", b"a b\n"), ("v", b"b\n")]));
    for (arguments, stdin) in
        [("-", &b"a b\n"[..]), ("--split train=-::t --split valid=-::v", &archive)]
    {
        assert!(folder.run(&format!("compile text {arguments} -o out"), stdin).status.success());
        assert_eq!(decoded_rows(&Dataset::open(folder.path("out")).unwrap(), "train"), ["a|b"]);
    }
    assert_eq!(folder.source_lines(), ["-::t:1"]);
    assert_eq!(folder.record_counts("valid"), [1, 1, 0, 0]);
    folder.fails(1, "compile text - -o out", &["standard input", "no rows"]);
}

#[test]
fn members_are_chosen_by_name_folder_glob_or_include() {
    let first = tar(&[("./d/b.txt", b"b"), ("./d/._b.txt", b"\0"), ("./d/a.gz", &gzip("a\n"))]);
    let folder = Folder::with("x.tgz", gzip([first, tar(&[("dd/c.txt", b"c\n")])].concat()));
    for (arguments, expected) in [
        ("x.tgz", &["b", "a", "c"][..]),
        ("x.tgz::d", &["b", "a"]),
        ("x.tgz::./dd/c.txt", &["c"]),
        ("x.tgz::*/*.txt", &["b", "c"]),
        ("x.tgz --include *.gz", &["a"]),
    ] {
        assert_eq!(decoded_rows(&folder.compile_text(arguments), "train"), expected, "{arguments}");
    }
    assert_eq!(folder.source_lines(), ["x.tgz::d/a.gz:1"]);
    folder.fails(
        1,
        "compile text x.tgz::b.txt -o out",
        &["x.tgz", "no member \"b.txt\"", "d/b.txt"],
    );
    folder.write("plain", "a\n");
    folder.fails(1, "compile text plain::a -o out", &["plain", "not a tar or zip archive"]);
}

#[test]
fn a_zip_archive_is_read_as_a_tar_is_but_an_office_document_is_no_text() {
    let text = corpus(2, 100);
    let archive =
        zip(&[("d/é", b"b\r\n"), ("d/.x", b"\0"), ("a", &gzip("a")), ("z", text.as_bytes())]);
    let folder = Folder::with("x", &archive);
    assert_eq!(decoded_rows(&folder.compile_text("x"), "train")[..2], ["b", "a"]);
    folder.compile_text("x::d");
    assert_eq!(folder.source_lines(), ["x::d/é:1"]);

    folder.write("x", &archive[..archive.len() - 30]);
    folder.fails(1, "compile text x -o out", &["x: damaged or cut short"]);
    let mut flipped = archive.clone();
    flipped[archive.len() / 2] ^= 1;
    folder.write("x", flipped);
    folder.fails(1, "compile text x -o out --lossy", &["x: damaged or cut short", "in z"]);
    folder.write("x", zip(&[("[Content_Types].xml", b"<Types/>"), ("word/document.xml", b"<w/>")]));
    folder.fails(1, "compile text x -o out", &["x: line 1", "office document"]);
}

#[test]
fn lossy_replaces_each_bad_sequence_and_counts_it() {
    let bytes = b"ok\ncaf\xe9 \xf0\x9f \xff\xff\na\0b\n";
    let folder = Folder::with("in/a", bytes);
    folder.write("in/b", b"\xff\xfea\0\0\xd8\n\0");
    let (dataset, notes) = folder.build("text in --lossy");
    let expected = String::from_utf8_lossy(bytes).replace('\0', "\u{fffd}").replace(' ', "|");
    assert_eq!(
        decoded_rows(&dataset, "train"),
        expected.lines().chain(["a\u{fffd}"]).collect::<Vec<_>>()
    );
    assert_eq!(folder.inspect()["splits"]["train"]["replaced"], 6);
    assert!(notes.contains("6 bad byte sequences with U+FFFD, the first in in/a"), "{notes}");
    folder.fails(1, "compile text in -o out --preset opennlp --lossy=false", &["in/a: line 2"]);
}

#[test]
fn a_truncated_or_damaged_archive_is_an_error_even_when_skipping() {
    let text = corpus(2, 100);
    let packed = gzip(&text);
    let archive = tar(&[("a", b"a\n"), ("b", text.as_bytes())]);
    let mut bad_crc = gzip(&archive);
    let at = bad_crc.len() - 6;
    bad_crc[at] ^= 1;
    let cuts = [
        &packed[..packed.len() / 2],
        &packed[..packed.len() - 1],
        &archive[..1024],
        &archive[..2000],
    ];
    for bytes in cuts.into_iter().chain([&bad_crc[..]]) {
        let folder = Folder::with("in", bytes);
        folder.fails(
            1,
            "compile text in -o out --on-error skip",
            &["in: damaged or cut short", "byte"],
        );
    }
}

#[test]
fn tokenizers_and_normalisers_do_what_their_help_says() {
    let folder = Folder::with("in", "Don't\tpay 12,50\u{a0}ﬁ E\u{301}!\n");
    for (flags, expected) in [
        ("", "Don't|pay|12,50\u{a0}ﬁ|E\u{301}!"),
        ("--tokenizer space", "Don't\tpay|12,50\u{a0}ﬁ|E\u{301}!"),
        ("--tokenizer unicode --normalize nfc,ascii-lower", "don't|pay|12,50|ﬁ|É!"),
        ("--tokenizer words --normalize nfkc,lower,digits", "don't|pay|99,99|fi|é|!"),
        ("--normalize letters,lower", "ontpay"),
        ("--tokenizer chars --normalize lower,letters", "d|o|n|t|p|a|y| | |e"),
    ] {
        assert_eq!(
            decoded_rows(&folder.compile_text(&format!("in {flags}")), "train"),
            [expected],
            "{flags}"
        );
    }
}

#[test]
fn zeros_may_follow_the_last_compressed_stream_but_not_stand_between_two() {
    let folder = Folder::with("padded", [gzip("a\n"), gzip("b\n"), vec![0; 700]].concat());
    assert_eq!(decoded_rows(&folder.compile_text("padded"), "train"), ["a", "b"]);
    folder.write("holed", [gzip("a\n"), vec![0; 700], gzip("b\n")].concat());
    folder.fails(1, "compile text holed -o out", &["holed", "zeros between two streams"]);
}

#[test]
fn a_member_that_was_appended_again_is_not_read_twice() {
    let folder = Folder::with("in", tar(&[("a", b"old\n"), ("b", b"b\n"), ("./a", b"new\n")]));
    folder.fails(1, "compile text in -o out", &["contains a twice", "Unpack it first"]);
    assert_eq!(decoded_rows(&folder.compile_text("in::b"), "train"), ["b"]);
}

#[test]
fn only_the_files_that_an_engine_finished_are_rows() {
    let folder = Folder::with("in/part-0", "done\n");
    folder.write("in/_SUCCESS", "");
    folder.write("in/_temporary/0/part-1", "half\n");
    let (dataset, notes) = folder.build("text in");
    assert_eq!(decoded_rows(&dataset, "train"), ["done"]);
    assert!(notes.contains("unfinished output of Spark") && !notes.contains("_SUCCESS"), "{notes}");
    folder.write("in/_delta_log/0.json", "{}");
    folder.fails(1, "compile text in -o out", &["_delta_log"]);
}

#[test]
fn an_option_that_names_a_file_refuses_an_unknown_url() {
    let folder = Folder::with("in", "a\n");
    for flag in ["--vocab", "--embeddings", "--tokenizer"] {
        let output = folder.run(&format!("compile text in {flag} hdfs://b/f -o out"), b"");
        assert!(String::from_utf8(output.stderr).unwrap().contains("cannot use the URL"), "{flag}");
    }
    folder.fails(
        2,
        "compile text in --tree huffman -o out",
        &["To choose the kind of tree, write --tree=huffman"],
    );
}

#[test]
fn a_lone_cr_is_text_in_a_file_whose_lines_end_in_lf() {
    for text in
        ["one\rstill one\ntwo\n", "one\rstill one\r\ntwo\r", "one\rstill one\r\r\ntwo\r\r\n"]
    {
        for flags in ["", "--shard-size 3"] {
            let folder = Folder::with("in", text);
            assert_eq!(
                decoded_rows(&folder.compile_text(&format!("in {flags}")), "train"),
                ["one|still|one", "two"]
            );
            assert_eq!(folder.source_lines(), ["in:1", "in:2"]);
        }
    }
    // Excel for the Mac saves a two-line cell like this.
    let folder = Folder::with("in.csv", "text,n\r\"a\nb\",1\rc,2\n");
    assert_eq!(decoded_rows(&folder.compile_text("in.csv"), "train"), ["a|b", "c"]);

    folder.write("in", "old mac\r".repeat(200_000));
    assert_eq!(folder.compile_text("in --shard-size 100kB").splits()[0].len(), 200_000);
    folder.write("in", "old mac\r".repeat(200_000) + "unix\n");
    assert_eq!(folder.follow_advice("text in", "--cr-ends-line").splits()[0].len(), 200_001);
}

#[test]
fn the_byte_order_mark_of_a_file_that_was_appended_is_no_part_of_a_word() {
    let text = "\u{feff}a b\n\u{feff}a b\n";
    for bytes in [text.into(), gzip(text), utf16(text, u16::to_le_bytes)] {
        for flags in ["", "--shard-size 3"] {
            let folder = Folder::with("in", &bytes);
            assert_eq!(
                decoded_rows(&folder.compile_text(&format!("in {flags}")), "train"),
                ["a|b", "a|b"]
            );
        }
    }
}

#[test]
fn the_remedy_for_bad_bytes_does_not_garble_the_good_ones() {
    let far = ["café\n".as_bytes(), &b"plain\n".repeat(100_000), b"na\xefve\n"].concat();
    for bytes in [&b"caf\xc3\xa9\nna\xefve\n"[..], &far, &gzip(&far)] {
        let folder = Folder::with("in", bytes);
        assert!(!folder.compile_error("text in").contains("--encoding"));
        assert_eq!(decoded_rows(&folder.follow_advice("text in", "--lossy"), "train")[0], "café");
        assert_eq!(
            decoded_rows(&folder.follow_advice("text in", "--on-error skip"), "train")[0],
            "café"
        );
    }
    let folder = Folder::with("d/b", b"na\xefve\n");
    assert_eq!(
        decoded_rows(&folder.follow_advice("text d", "--encoding windows-1252"), "train"),
        ["naïve"]
    );
    folder.write("d/a", "café\n");
    let message = folder.compile_error("text d");
    assert!(
        message.contains("iconv -f windows-1252 -t utf-8 d/b") && !message.contains("--encoding")
    );
}
