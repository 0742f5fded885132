//! A stream: one file or archive member, with the encoding and format that were detected for it.

use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use shardc_reader::format::manifest::Detected;

use crate::formats::{Header, RecordFormat};
use crate::input::{Input, Origin};

/// A file or archive member that is being read, with its detected encoding and record format.
#[derive(Debug)]
pub(crate) struct Stream {
    pub origin: Origin,
    /// The encoding that the text was decoded from.
    pub encoding: &'static Encoding,
    pub record_format: RecordFormat,
}

impl Stream {
    pub fn plain(origin: Origin) -> Self {
        Self { origin, encoding: UTF_8, record_format: RecordFormat::Plain }
    }

    /// Creates the stream for a binary input that its source decodes itself. `format` is the name
    /// of the format.
    pub fn binary(input: &Input, format: &'static str) -> Arc<Self> {
        Arc::new(Self {
            record_format: RecordFormat::Binary(format),
            ..Self::plain(input.origin.clone())
        })
    }

    /// Returns the manifest's record of what was detected, for this one file of `split`.
    pub fn detected(&self, split: &str) -> Detected {
        let header = self.record_format.header();
        let format = match &self.record_format {
            RecordFormat::Plain => "text",
            RecordFormat::JsonLines => "jsonl",
            RecordFormat::JsonObjects { .. } => "json",
            RecordFormat::Delimited(header) if header.is_tsv => "tsv",
            RecordFormat::Delimited(_) => "csv",
            RecordFormat::FastText => "fasttext",
            RecordFormat::Treebank { .. } => "conllu",
            RecordFormat::Binary(format) => format,
        };
        let is_text = !matches!(self.record_format, RecordFormat::Binary(_));
        let delimiter = header.filter(|header| header.names.len() > 1).map(|h| h.dialect.delimiter);
        Detected {
            split: split.into(),
            format: format.into(),
            encoding: is_text.then(|| self.encoding.name().to_ascii_lowercase()),
            delimiter: delimiter.map(char::from),
            quotes: header.map(|header| header.dialect.quotes.name().into()),
            header: header.map(Header::has_names),
            files: 1,
            first_file: self.origin.name.clone(),
        }
    }
}
