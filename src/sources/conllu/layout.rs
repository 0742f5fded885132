//! Decides the columns of a dataset of sentences, from `--columns` and `--tokenizer`.

use shardc_reader::format::manifest::{Column, IDS, IGNORED_LABEL, Type, VOCAB};

use crate::columns::{coded_column, mapped_column};
use crate::error::{Error, Result};
use crate::formats::{FORM, HEAD, TagColumns};
use crate::options::{Config, Lower, Normalizer, check_new_column};
use crate::sources::words::{along_ids, spelling_column, word_column};
use crate::vocab::{DEPREL, LOWER, UPOS, XPOS};

pub(super) struct Layout {
    /// `None` for a treebank.
    pub file_columns: Option<TagColumns>,
    /// The normalizers of the column `lower`, if there is one.
    pub lower: Option<Vec<Normalizer>>,
    /// The columns of tags. Each has a table of the same name.
    pub tag_names: Vec<String>,
    pub has_heads: bool,
    /// Whether a tokenizer splits the words into pieces.
    pub has_pieces: bool,
}

impl Layout {
    pub fn new(config: &Config, has_pieces: bool) -> Result<Self> {
        let Some(names) = &config.input.columns else {
            let is_ascii = config.text.lower == Lower::Ascii;
            let to_lower = if is_ascii { Normalizer::AsciiLower } else { Normalizer::Lower };
            return Ok(Self {
                file_columns: None,
                lower: (!has_pieces).then(|| [&config.text.normalize[..], &[to_lower]].concat()),
                tag_names: [UPOS, XPOS, DEPREL].map(String::from).into(),
                has_heads: true,
                has_pieces,
            });
        };
        if !names.iter().any(|name| name == FORM) {
            return Err(Error::usage(
                "--columns must call the column of words form, as in --columns form,xpos,chunk,ner",
            ));
        }
        let columns = TagColumns(names.clone());
        let tag_names = Vec::from_iter(columns.tag_names().map(String::from));
        let taken = [FORM, HEAD, LOWER, "word", "spelling", "source", "line", "char", "chars"];
        for name in &tag_names {
            check_new_column("--columns", name, &taken, tag_names.iter())?;
        }
        let has_heads = names.iter().any(|name| name == HEAD);
        Ok(Self { file_columns: Some(columns), lower: None, tag_names, has_heads, has_pieces })
    }

    pub fn is_treebank(&self) -> bool {
        self.file_columns.is_none()
    }

    /// Yields the names of the tables other than the vocabulary, in the order of their columns.
    pub fn table_names(&self) -> impl Iterator<Item = &str> {
        self.lower.iter().map(|_| LOWER).chain(self.tag_names.iter().map(String::as_str))
    }

    pub fn columns(&self) -> Vec<Column> {
        let pad = self.has_pieces.then_some(IGNORED_LABEL);
        let mut columns = vec![coded_column(IDS, Type::Int32List, VOCAB)];
        columns.extend(
            self.table_names()
                .map(|name| along_ids(coded_column(name, Type::Int32List, name), pad)),
        );
        let heads = Column { holds_positions: true, ..mapped_column(HEAD, Type::Int32List) };
        columns.extend(self.has_heads.then(|| along_ids(heads, pad)));
        columns.extend(self.has_pieces.then(word_column));
        columns.push(spelling_column());
        columns.extend(self.is_treebank().then(|| Column::plain("sent_id", Type::String)));
        let lists = if self.is_treebank() { &[FORM, "lemma", "feats"][..] } else { &[FORM] };
        columns.extend(lists.iter().map(|name| Column::plain(name, Type::StringList)));
        columns
    }
}
