//! Records whose text is a list of words, with a tag for each.

use shardc_reader::format::manifest::{
    Column, IDS, IGNORED_LABEL, LABEL, Type, VOCAB, WORD_SEPARATOR,
};

use super::documents::Documents;
use super::value::Value;
use crate::columns::{ColumnBuffer, coded_column};
use crate::error::{Error, Result};
use crate::input::RecordError;
use crate::options::{Config, Tokenizer};
use crate::sources::ParseContext;
use crate::sources::encoder::TextEncoder;
use crate::sources::words::{
    Sentences, WordStats, along_ids, check_word, spelling_column, word_column,
};
use crate::util::quote_excerpt;

/// Fails for options that would split or drop words, and so misalign them with their tags.
pub(super) fn check_options(config: &Config) -> Result<()> {
    let refuse =
        |cause: &str| Err(Error::usage(format!("each word of the list has a tag, so {cause}")));
    if config.vocab.drops_unknown {
        refuse("none can be dropped. Add --oov unk")
    } else if matches!(config.text.tokenizer, Tokenizer::Words | Tokenizer::Chars) {
        refuse("only a tokenizer.json can split it. Pass one, or add --tokenizer whitespace")
    } else if config.text.is_stratified {
        refuse("--stratify has no class to go by. Remove that option")
    } else {
        Ok(())
    }
}

/// Returns the words in the list `value`, which is in `field`, with a separator between them.
pub(super) fn join_words(value: &Value, field: &str) -> Result<String, RecordError> {
    let words =
        value.items().filter(|items| items.iter().all(Value::is_text)).ok_or_else(|| {
            let cause = format!(
                "the field {} must be a list of words, but is no list or has an item that is \
                 not a string",
                quote_excerpt(field)
            );
            RecordError::malformed(
                cause,
                "Correct the record, or choose another field with --field",
            )
        })?;
    let mut text = String::with_capacity(value.text.len());
    for (number, word) in words.iter().enumerate() {
        check_word(&word.text)?;
        text.extend((number > 0).then_some(WORD_SEPARATOR));
        text += &word.text;
    }
    Ok(text)
}

/// Yields the words that [`join_words`] has joined.
pub(super) fn split_words(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split(WORD_SEPARATOR).skip(usize::from(text.is_empty()))
}

pub(super) fn columns() -> Vec<Column> {
    let labels = along_ids(coded_column("labels", Type::Int32List, LABEL), Some(IGNORED_LABEL));
    vec![coded_column(IDS, Type::Int32List, VOCAB), labels, word_column(), spelling_column()]
}

/// Returns a buffer for each of [`columns`]. `tags` has the provisional id of each word's tag.
pub(super) fn encode(
    encoder: &TextEncoder,
    documents: &mut Documents,
    tags: Vec<i32>,
    context: ParseContext,
    stats: &mut WordStats,
) -> Result<Vec<ColumnBuffer>> {
    let words = documents.texts(&documents.text).map(split_words);
    let counts = Vec::from_iter(words.clone().map(|words| words.count() as u32));
    let (sentences, ([ids, spelling], failure)) =
        Sentences::encode(words.flatten(), &counts, encoder, context, stats)?;
    documents.stats.dropped_chars += stats.dropped_chars;
    if let Some((row, error)) = failure {
        documents.fail_row(row, error);
    }
    Ok(vec![ids, sentences.at_first_pieces(tags), sentences.word_numbers(), spelling])
}
