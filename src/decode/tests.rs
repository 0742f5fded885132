//! Tests of unpacking and decoding, on files that the usual libraries have packed.

use std::io::{Cursor, Read, Write};

use super::{TextKind, UnpackedFile, Unpacker, decode_text};
use crate::error::{Error, Result};
use crate::input::Origin;
use crate::options::{InputConfig, Options};
use crate::testing::input;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(name, bytes) in members {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for &(name, bytes) in members {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Returns `NAME: TEXT`, or `NAME: ERROR`, for each file that `bytes` hold.
fn unpack(bytes: &[u8], options: &Options) -> Result<Vec<String>> {
    let folder = tempfile::tempdir().unwrap();
    let input = input(folder.path(), "in", bytes);
    let mut files = Vec::new();
    let mut visit = |file: UnpackedFile| {
        let mut line = format!("{}: ", file.origin.name);
        match file.into_text(TextKind::Corpus) {
            Ok((_, mut text)) => _ = text.read_to_string(&mut line)?,
            Err(error) => line += &error.to_string(),
        }
        files.push(line);
        Ok(())
    };
    let unpacker = Unpacker::new(&InputConfig::new(options, crate::Kind::Text.spec().options)?)?;
    unpacker.layer_reader(&input, &|_| Ok(()), &mut visit).read(bytes)?;
    Ok(files)
}

#[test]
fn compression_is_found_by_content() {
    let text = b"one\ntwo\n";
    let two_streams = [gzip(b"one\n"), gzip(b"two\n"), vec![0; 10]].concat();
    let zstd = zstd::encode_all(&text[..], 1).unwrap();
    let xz = liblzma::encode_all(&text[..], 1).unwrap();
    for bytes in [text.into(), gzip(text), two_streams, gzip(&zstd), zstd, xz] {
        assert_eq!(unpack(&bytes, &Options::new()).unwrap(), ["in: one\ntwo\n"]);
    }
}

#[test]
fn archives_give_their_members_without_junk() {
    let packed = gzip(b"b\n");
    let members = [("d/a.txt", &b"a\n"[..]), ("d/.DS_Store", b"junk"), ("d/b.gz", &packed)];
    for bytes in [tar(&members), gzip(&tar(&members)), zip(&members)] {
        assert_eq!(
            unpack(&bytes, &Options::new()).unwrap(),
            ["in::d/a.txt: a\n", "in::d/b.gz: b\n"]
        );
        assert_eq!(unpack(&bytes, &Options::new().include("*.gz")).unwrap(), ["in::d/b.gz: b\n"]);
    }
}

#[test]
fn every_truncation_of_a_gzip_file_is_refused() {
    let bytes = gzip(&b"some words\n".repeat(20));
    for length in 2..bytes.len() {
        let error = unpack(&bytes[..length], &Options::new()).unwrap_err().to_string();
        assert!(error.contains("damaged or cut short"), "{length}: {error}");
    }
}

#[test]
fn text_becomes_utf8_with_line_feeds() {
    let utf16 = Vec::from_iter("\u{feff}é\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    let latin = Options::new().encoding("windows-1252");
    for (bytes, options) in
        [(&utf16[..], &latin), (b"\xe9\r\n", &latin), ("\u{feff}é\n".as_bytes(), &Options::new())]
    {
        assert_eq!(unpack(bytes, options).unwrap(), ["in: é\n"]);
    }
}

#[test]
fn a_whole_file_is_utf8_if_it_can_be_and_names_a_bad_line() {
    let decode = |bytes: &[u8], encoding| decode_text(&Origin::default(), bytes, encoding);
    assert_eq!(decode("é".as_bytes(), encoding_rs::WINDOWS_1252).unwrap(), "é\n");
    assert_eq!(decode(b"\xe9", encoding_rs::WINDOWS_1252).unwrap(), "é\n");
    assert!(
        decode(b"a\nb\n\xe9\n", encoding_rs::UTF_8).unwrap_err().to_string().contains("line 3")
    );
}

#[test]
fn a_whole_file_with_mixed_line_ends_is_refused_with_a_remedy() {
    // There is no LF in the first mebibyte, so CR is taken for the line end.
    let text = format!("{}\rb\rc\nd\n", "a\r".repeat(1 << 20));
    let error = decode_text(&Origin::default(), text.as_bytes(), encoding_rs::UTF_8).unwrap_err();
    let Error::Input { message, .. } = error else { panic!("{error}") };
    assert!(message.contains("end in CR, and later ones in LF. "), "{message}");
}
