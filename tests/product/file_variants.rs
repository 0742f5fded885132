//! Tests that every kind and every option reads the same text from a file, however the file is
//! encoded or compressed.

use std::io::Write;

use crate::lattices::archive;
use crate::support::{Folder, corpus, decoded_rows, gzip, tar};
use crate::tokenizers::WORD_PIECE;

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn xz(bytes: &[u8]) -> Vec<u8> {
    liblzma::encode_all(bytes, 0).unwrap()
}

type Codec = fn(&[u8]) -> Vec<u8>;
const CODECS: [Codec; 4] = [|bytes| gzip(bytes), zstd, bzip2, xz];

/// Returns `text` saved in several ways, each with the flags needed to read it.
fn saved_variants(text: &str) -> Vec<(Vec<u8>, &'static str)> {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let (first, second) = text.as_bytes().split_at(text.len() / 2);
    let mut all = vec![
        text.replace('\n', "\r").into(),
        text.trim_end().into(),
        marked.clone().into(),
        utf16(u16::to_le_bytes),
        xz(&utf16(u16::to_be_bytes)),
        // `pzstd` starts a file with a skippable frame.
        [b"\x50\x2a\x4d\x18\x04\0\0\0size", &zstd(text.as_bytes())[..]].concat(),
    ];
    all.extend(CODECS.map(|pack| [pack(first), pack(b""), pack(second)].concat()));
    let western = encoding_rs::WINDOWS_1252.encode(text).0.into();
    all.into_iter().map(|bytes| (bytes, "")).chain([(western, "--encoding windows-1252")]).collect()
}

#[test]
fn every_kind_of_text_file_gives_the_same_shards_and_tables_however_it_is_saved() {
    let folder = Folder::with("corpus", "cafe the é\n");
    let toc = archive(&folder, "lats", 3).1.replacen('=', "é=", 1);
    let cases = [
        ("text in", "a é\nc\n"),
        ("text in", "{\"text\": \"a é\"}\n{\"text\": \"c\\nd\"}\n"),
        ("text in --field text", "[\n {\n  \"text\": \"a é\"\n },\n {\"text\": \"c\"}\n]\n"),
        ("labels in --format csv --tokenizer chars", "text,label\n\"a\né\",é\nc,b\n"),
        ("conllu in", "1\té\t_\tX\t_\t_\t0\troot\n\n1\tb\t_\tX\t_\t_\t0\troot\n"),
        ("lattice in", &toc),
        ("text corpus --vocab in", "the\né\n"),
        ("text corpus --vocab in", "the 7\né 2\n"),
        ("text corpus --embeddings in", "2 2\nthe 1 2\né 3 4\n"),
        ("text corpus --tokenizer ./in", WORD_PIECE),
    ];
    for (arguments, text) in cases {
        let built = |bytes: &[u8], flags| {
            folder.write("in", bytes);
            folder.ok(&format!("compile {arguments} {flags} -o out"));
            (
                folder.snapshot("out/train"),
                std::fs::read(folder.path("out/tables/vocab.parquet")).ok(),
            )
        };
        let clean = built(text.as_bytes(), "");
        // `--encoding` also applies to the corpus, whose text must stay the same.
        for (bytes, flags) in saved_variants(text) {
            folder.write(
                "corpus",
                if flags.is_empty() { "cafe the é\n".as_bytes() } else { b"cafe the \xe9\n" },
            );
            assert!(built(&bytes, flags) == clean, "{arguments}: {}", bytes.escape_ascii());
        }
        folder.write("corpus", "cafe the é\n");
    }
}

#[test]
fn a_truncated_or_damaged_compressed_file_is_an_error_even_when_skipping() {
    let text = corpus(1, 2000);
    for pack in CODECS {
        let whole = pack(text.as_bytes());
        for bytes in
            [&whole[..whole.len() / 2], &whole[..whole.len() - 1], &[&whole[..], b"more"].concat()]
        {
            let folder = Folder::with("in.txt.z", bytes);
            folder.fails(
                1,
                "compile text in.txt.z --on-error skip -o out",
                &["in.txt.z", "damaged or cut short"],
            );
        }
    }
}

#[test]
fn archives_and_their_members_may_have_any_codec() {
    for (outer, inner) in CODECS.into_iter().zip(CODECS.into_iter().rev()) {
        let members = [("a.jsonl.xz", &inner(b"{\"text\": \"a\"}")[..]), ("b.csv", b"n,text\n1,b")];
        let folder = Folder::with("in", outer(&tar(&members)));
        assert_eq!(decoded_rows(&folder.compile_text("in"), "train"), ["a", "b"]);
        assert_eq!(folder.source_lines(), ["in::a.jsonl.xz:1", "in::b.csv:2"]);
    }
}

#[test]
fn a_long_window_of_zstd_is_read() {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(28).unwrap();
    encoder.write_all(b"a b\n").unwrap();
    encoder.flush().unwrap();
    let folder = Folder::with("in", encoder.finish().unwrap());
    assert_eq!(decoded_rows(&folder.compile_text("in"), "train"), ["a|b"]);
}
