//! What a file's name says of it: whether it is compressed or an archive, and its format.

use crate::input::Origin;
use crate::options::Format;

/// The extensions of compressed files, each with its format.
const COMPRESSION_EXTENSIONS: [(&str, &str); 7] = [
    ("gz", "gzip"),
    ("gzip", "gzip"),
    ("zst", "zstd"),
    ("zstd", "zstd"),
    ("bz2", "bzip2"),
    ("bzip2", "bzip2"),
    ("xz", "xz"),
];

const ARCHIVE_EXTENSIONS: [(&str, &str); 5] =
    [("zip", "zip"), ("tar", "tar"), ("tgz", "gzip"), ("tbz2", "bzip2"), ("txz", "xz")];

const MEDIA_EXTENSIONS: [&str; 29] = [
    "aac", "aif", "aiff", "au", "avif", "bmp", "dcm", "flac", "gif", "heic", "jfif", "jp2", "jpeg",
    "jpg", "m4a", "mp3", "oga", "ogg", "opus", "pbm", "pgm", "png", "pnm", "ppm", "sph", "tif",
    "tiff", "wav", "webp",
];

/// Returns `name` without its extension, and the format that `extensions` gives for the extension.
fn split_extension<'a>(
    name: &'a str,
    extensions: &[(&str, &'static str)],
) -> Option<(&'a str, &'static str)> {
    let (stem, extension) = name.rsplit_once('.')?;
    let known = extensions.iter().find(|(known, _)| known.eq_ignore_ascii_case(extension));
    known.map(|&(_, format)| (stem, format))
}

/// Strips compression extensions: `a.txt.gz` becomes `a.txt`.
pub(crate) fn without_compression(name: &str) -> &str {
    split_extension(name, &COMPRESSION_EXTENSIONS)
        .map_or(name, |(stem, _)| without_compression(stem))
}

pub(crate) fn is_named_as_archive(name: &str) -> bool {
    split_extension(without_compression(name), &ARCHIVE_EXTENSIONS).is_some()
}

/// Returns the compression or archive format that the extension of `name` indicates.
pub(crate) fn packing_from_extension(name: &str) -> Option<&'static str> {
    split_extension(name, &COMPRESSION_EXTENSIONS)
        .or_else(|| split_extension(name, &ARCHIVE_EXTENSIONS))
        .map(|extension| extension.1)
}

impl Origin {
    /// Returns whether the file's extension is that of an image or of audio.
    pub fn is_media(&self) -> bool {
        let extension = self.file_name().rsplit_once('.').map_or("", |(_, extension)| extension);
        MEDIA_EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension))
    }

    /// Returns the format that the file's extension indicates, ignoring compression extensions.
    pub fn format_from_extension(&self) -> Option<Format> {
        let (_, extension) = without_compression(self.file_name()).rsplit_once('.')?;
        Some(match &extension.to_ascii_lowercase()[..] {
            "txt" => Format::Text,
            "jsonl" | "ndjson" | "jsonlines" | "json" => Format::Jsonl,
            "csv" => Format::Csv,
            "tsv" => Format::Tsv,
            "parquet" | "parq" | "pq" | "arrow" | "arrows" | "feather" | "ipc" => Format::Parquet,
            _ => return None,
        })
    }
}

/// Removes `./`, doubled slashes, and a slash at either end from a member's name.
pub(crate) fn normalize_name(name: &str) -> String {
    name.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
}

/// Converts a file name to text. Bytes that are not UTF-8 become `\xNN`, so that names stay
/// distinct.
pub(crate) fn name_from_bytes(bytes: &[u8]) -> String {
    if let Ok(name) = std::str::from_utf8(bytes) {
        return name.into();
    }
    let chunks = bytes.utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}
