//! Decides, for every format, whether a record becomes a row, is skipped or is rejected.

use super::content::Content;
use super::documents::{Documents, StringColumn};
use super::kept::KeptField;
use super::labels::Labeler;
use super::tagged::join_words;
use super::value::{Value, ValueType};
use crate::formats::Stream;
use crate::input::RecordError;
use crate::options::{Blank, Config, Rows};
use crate::sources::is_huge;
use crate::tokenize::Splitter;
use crate::util::{MAX_RECORD, Pool};

/// The rules that turn records into rows: which fields to read, and which records to skip.
pub(super) struct RecordRules {
    pub unit: Rows,
    pub is_lossy: bool,
    blank: Blank,
    splitter: Splitter,
    pub content: Content,
    pub labeler: Option<Labeler>,
    pub kept: Vec<KeptField>,
    pool: Pool<Documents>,
}

/// What a field of a record is read for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FieldRole {
    Text,
    /// A list of words.
    Words,
    Target,
    /// A part of a chat record, which may be absent and of any type.
    Chat,
    Label,
    Kept,
}

impl FieldRole {
    /// Returns whether every record must have text in this field.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Words | Self::Target)
    }

    /// Returns the flag that names a field with this role.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Text | Self::Words | Self::Chat => "--field",
            Self::Target => "--target-field",
            Self::Label => "--label-field",
            Self::Kept => "--keep",
        }
    }
}

impl RecordRules {
    pub fn new(
        config: &Config,
        content: Content,
        labeler: Option<Labeler>,
        kept: Vec<KeptField>,
    ) -> Self {
        Self {
            unit: config.text.rows,
            is_lossy: config.text.is_lossy,
            blank: config.text.blank,
            splitter: Splitter::new(&config.text),
            content,
            labeler,
            kept,
            pool: Pool::default(),
        }
    }

    /// Returns an empty `Documents`, reusing pooled buffers if there are any.
    pub fn new_documents(&self) -> Documents {
        let Documents { mut text, mut rows, mut lines, .. } = self.pool.take();
        text.clear();
        rows.clear();
        lines.clear();
        let kept = self.kept.iter().map(|_| StringColumn::default()).collect();
        Documents { text, rows, lines, kept, ..Documents::default() }
    }

    pub fn recycle(&self, Documents { text, rows, lines, .. }: Documents) {
        if !is_huge(text.capacity()) {
            self.pool.put(Documents { text, rows, lines, ..Documents::default() });
        }
    }

    /// Returns the fields to read from the records of `stream`, each with its role:
    /// the content's first, the label unless the file's folder gives it, the content's others, and the
    /// `--keep` fields.
    pub fn fields(&self, stream: &Stream) -> Vec<(&str, FieldRole)> {
        let class = self.labeler.iter().filter(|_| stream.origin.class.is_none());
        let class = class.map(|classes| (&classes.field[..], FieldRole::Label));
        let kept = self.kept.iter().map(|kept| (&kept.field[..], FieldRole::Kept));
        let mut content = self.content.fields.iter().map(|(name, role)| (&name[..], *role));
        content.next().into_iter().chain(class).chain(content).chain(kept).collect()
    }

    /// Returns the label field if the records of `stream` must not have it, because their folder
    /// gives their class.
    pub fn conflicting_label_field(&self, stream: &Stream) -> Option<&str> {
        let classes = self.labeler.as_ref().filter(|classes| !classes.prefers_folders());
        classes.filter(|_| stream.origin.class.is_some()).map(|classes| &classes.field[..])
    }

    #[inline]
    pub fn skips(&self, text: &[u8]) -> bool {
        self.blank == Blank::Skip && self.splitter.is_blank(text)
    }

    /// Adds a record of the current segment as a row, or counts it as skipped or rejected. `values`
    /// is parallel to [`Self::fields`].
    pub fn add(&self, documents: &mut Documents, line: u32, values: Result<&[Value], RecordError>) {
        match values.and_then(|values| self.try_add_row(documents, line, values)) {
            Ok(true) => documents.segment_count().rows += 1,
            Ok(false) => documents.segment_count().skipped += 1,
            Err(error) => documents.segment_count().rejected.push((line, error)),
        }
    }

    /// Appends a record as a row. Returns `false` if it is skipped.
    fn try_add_row(
        &self,
        documents: &mut Documents,
        line: u32,
        values: &[Value],
    ) -> Result<bool, RecordError> {
        let (values, kept) = values.split_at(values.len() - self.kept.len());
        let (text_and_label, others) =
            values.split_at(values.len() + 1 - self.content.fields.len());
        let (one, several);
        let content: &[&Value] = if others.is_empty() {
            one = [&values[0]];
            &one
        } else {
            several = Vec::from_iter(values[..1].iter().chain(others));
            &several
        };
        let words = self
            .content
            .has_words()
            .then(|| join_words(content[0], &self.content.fields[0].0))
            .transpose()?;
        let words = words.map(|text| Value::new(ValueType::String, text));
        let words = words.as_ref().map(|value| [value]);
        let content = words.as_ref().map_or(content, |words| words);
        self.content.check(content)?;
        let bytes: usize = content.iter().map(|value| value.text.len()).sum();
        let is_blank =
            |texts: &[&Value]| texts.iter().all(|value| self.skips(value.text.as_bytes()));
        if documents.text.len() + bytes > 3 * MAX_RECORD || bytes > MAX_RECORD {
            return Err(RecordError::TooLong);
        } else if self.content.source_texts(content).is_some_and(is_blank) {
            return Ok(false);
        }
        if let Some(classes) = &self.labeler {
            let Documents { segment_counts, stats, classes: labels, .. } = documents;
            let origin = &segment_counts.last().expect("a segment was begun").segment.stream.origin;
            if !classes.push(
                text_and_label.get(1),
                &content[0].text,
                origin,
                labels,
                &mut stats.labels,
            )? {
                return Ok(false);
            }
        }
        self.content.push(content, line, documents)?;
        for ((kept, value), strings) in self.kept.iter().zip(kept).zip(&mut documents.kept) {
            kept.push(value, strings, &mut documents.stats);
        }
        Ok(true)
    }
}
