//! Reads the labels of a record that has several: any number of classes, or a tag for each word.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use shardc_reader::format::manifest::{IGNORED_LABEL, WORD_SEPARATOR};

use super::numbers::ParsedNumber;
use super::{LabelShape, LabelStats, Labeler};

use crate::error::{Error, Result};
use crate::input::{Origin, RecordError};
use crate::sources::ParseContext;
use crate::sources::text::documents::StringColumn;
use crate::sources::text::tagged::split_words;
use crate::sources::text::value::{Value, ValueType};
use crate::sources::words::{Joined, check_word};
use crate::util::{pluralize, quote_excerpt};

/// What may show that lists of classes are really something else.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ListStats {
    /// Whether some list has a class twice.
    has_repeats: bool,
    /// Whether some list is not as long as its text has words.
    differs_from_words: bool,
    /// The least and the greatest length of a list.
    lengths: Option<(usize, usize)>,
}

impl ListStats {
    pub fn merge(&mut self, later: Self) {
        self.has_repeats |= later.has_repeats;
        self.differs_from_words |= later.differs_from_words;
        let both = self.lengths.into_iter().chain(later.lengths);
        self.lengths = both.reduce(|(least, most), (low, high)| (least.min(low), most.max(high)));
    }

    /// Fails if the lists, whose items are `classes`, may be tags of words or marks of 0 and 1.
    pub fn check(&self, classes: &[&[u8]], field: &str) -> Result<()> {
        let are_marks = classes.iter().all(|&class| class == b"0" || class == b"1")
            && self.lengths.is_some_and(|(least, most)| least == most && least > 1);
        let (what, remedy) = if are_marks {
            (
                "a 0 or a 1 for each class",
                "List the names or the numbers of each record's classes instead",
            )
        } else if self.has_repeats && !self.differs_from_words {
            ("a tag for each word of the text", "Set --field to a list of those words")
        } else {
            return Ok(());
        };
        Err(Error::corpus(format!(
            "the field {} seems to have {what}. {remedy} or, if it does list classes, add --label-type class",
            quote_excerpt(field)
        )))
    }
}

impl Labeler {
    /// Returns the classes or tags in `value`, each followed by a separator. `text` is the record's.
    pub(super) fn parse_list(
        &self,
        value: &Value,
        text: &str,
        origin: &Origin,
        stats: &mut LabelStats,
    ) -> Result<String, RecordError> {
        let field = || quote_excerpt(&self.field);
        let words = || split_words(text).count();
        let is_per_word = self.shape == LabelShape::PerWord;
        let items = match (value.items(), &self.separator) {
            (Some(items), _) => items,
            (None, Some(separator)) if value.ty != ValueType::Nested => {
                let parts = value.text.split(separator).filter(|part| !part.trim().is_empty());
                parts.map(|part| Value::new(ValueType::Untyped, part)).collect()
            }
            _ if !matches!(value.ty, ValueType::Absent | ValueType::Null) => vec![value.clone()],
            _ if origin.evaluation_split.is_some() => {
                vec![Value::NULL; if is_per_word { words() } else { 0 }]
            }
            _ => {
                let cause = format!("the field {} is missing or null", field());
                let remedy = if is_per_word {
                    "Check --label-field"
                } else {
                    "Check --label-field or, for a record that has no class, write []"
                };
                return Err(RecordError::malformed(cause, remedy));
            }
        };
        if is_per_word && items.len() != words() {
            let [words, tags] = [(words(), "word"), (items.len(), "tag")]
                .map(|(n, noun)| pluralize(n as u64, noun));
            let tags = if value.items().is_some() || self.separator.is_some() {
                tags
            } else {
                "no list of tags".into()
            };
            let cause = format!("the record has {words}, but {tags} in the field {}", field());
            return Err(RecordError::malformed(
                cause,
                "Give each word one tag or, for one class, join the words into a text",
            ));
        }
        let mut joined = String::new();
        let mut seen = HashSet::new();
        let mut has_repeats = false;
        for item in &items {
            let is_fraction = matches!(ParsedNumber::parse(&item.text), ParsedNumber::Fraction(_));
            if item.ty == ValueType::Bool
                || item.ty == ValueType::Number && is_fraction && !self.has_explicit_type
            {
                let cause =
                    format!("the field {} has {}, which is not a class", field(), item.text);
                return Err(RecordError::malformed(
                    cause,
                    "List the names or the numbers of the classes",
                ));
            }
            let is_ignored = is_per_word && item.text.parse() == Ok(IGNORED_LABEL);
            let class = if is_ignored { Some("") } else { self.parse_label(item, stats)? };
            let class = match class {
                Some(class) if is_per_word => class,
                None if is_per_word => {
                    let cause =
                        format!("the tag {} is not in --labels", quote_excerpt(&*item.text));
                    return Err(RecordError::malformed(
                        cause,
                        "List every tag, or remove --labels",
                    ));
                }
                Some("") | None => continue,
                Some(class) if seen.insert(class) => class,
                Some(_) => {
                    has_repeats = true;
                    continue;
                }
            };
            check_word(class)?;
            joined += class;
            joined.push(WORD_SEPARATOR);
        }
        let differs_from_words =
            stats.lists.differs_from_words || text.split_whitespace().count() != items.len();
        stats.lists.merge(ListStats {
            has_repeats,
            differs_from_words,
            lengths: Some((items.len(), items.len())),
        });
        stats.unlabelled += u64::from(joined.chars().all(|c| c == WORD_SEPARATOR));
        Ok(joined)
    }

    /// Returns the provisional ids of the lists that [`Self::parse_list`] made. A word without a tag
    /// gets [`IGNORED_LABEL`].
    pub fn to_lists(
        &self,
        labels: &StringColumn,
        context: ParseContext,
    ) -> Result<(Vec<i32>, Vec<u32>)> {
        let rows =
            (0..labels.spans.len()).map(|row| labels.get(row).split_terminator(WORD_SEPARATOR));
        let classes = Joined::new(rows.clone().flatten(), &[]);
        let mut ids = classes.intern(context.counters.len() - 1, context)?;
        let untagged = ids.iter_mut().zip(&classes.spans).filter(|(_, [start, end])| start == end);
        untagged.for_each(|(id, _)| *id = IGNORED_LABEL);
        Ok((ids, rows.map(|row| row.count() as u32).collect()))
    }
}

/// Fails for a cell of a table in which a program has printed a list, such as `['a', 'b']`.
pub(super) fn refuse_printed_list(label: &str) -> Result<(), RecordError> {
    let inside = label.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    if inside.is_some_and(|inside| inside.is_empty() || inside.contains(['\'', '"', ','])) {
        return Err(RecordError::fatal(
            format!("the label {} looks like a list that was saved as text", quote_excerpt(label)),
            "Save lists as JSON Lines or Parquet, or write a|b and add --label-separator '|'. If \
             this is one class, add --label-type class",
        ));
    }
    Ok(())
}

/// Fails if one of `classes` is several of the others with a separator between them, as `a|b` is.
pub(super) fn check_joined_classes(classes: &[&[u8]]) -> Result<()> {
    let all = HashSet::<_>::from_iter(classes.iter().copied());
    for (class, separator) in
        classes.iter().flat_map(|class| b"|;,".map(|separator| (class, separator)))
    {
        let mut parts = class.split(|&byte| byte == separator);
        if class.contains(&separator) && parts.all(|part| all.contains(part.trim_ascii())) {
            return Err(Error::corpus(format!(
                "the label {} looks like several classes. Add --label-separator '{}' or, if it is one \
                 class, --label-type class",
                quote_excerpt(class),
                char::from(separator)
            )));
        }
    }
    Ok(())
}

/// Fails if the sorted `tags` are numbers that would get other ids, as 0, 1 and 3 would get 0, 1 and 2.
/// Such tags are usually a model's ids already.
pub(super) fn check_numbered_tags(tags: &[&[u8]]) -> Result<()> {
    let numbers = tags.iter().map(|tag| str::from_utf8(tag).ok()?.parse::<i64>().ok());
    let numbers: Vec<_> = numbers.collect::<Option<_>>().unwrap_or_default();
    let Some((id, number)) = (0..).zip(numbers).find(|(id, number)| id != number) else {
        return Ok(());
    };
    let remedy = if number < 0 {
        "For a word without a tag, write null or -100"
    } else {
        "To keep the numbers, list them all from 0, as in --labels 0,1,2,3"
    };
    Err(Error::corpus(format!(
        "the tags are numbers, but they do not count up from 0, so the tag {number} would be \
         stored as {id}. {remedy}. To renumber the tags, add --label-type class"
    )))
}
