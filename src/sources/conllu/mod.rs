//! The source for CoNLL-U and CoNLL-X treebanks, and for other files with a word and its tags on each
//! line. Each sentence becomes a row with lists of words, tags and heads, all of the same length.

mod buffer;
mod layout;
mod stats;

use shardc_reader::format::manifest::{IDS, VOCAB, WORD_SEPARATOR};

use super::encoder::TextEncoder;
use super::records::Records;
use super::text_input::TextInput;
use super::words::check_word;
use super::{Emit, ParseContext, RowBatch, SegmentCounts, Source, SourceInputs, holdout};

use crate::error::Result;
use crate::formats::{Block, Framing, Part, RecordFormat, Sentence};
use crate::input::{Convention, OnRead, RecordError};
use crate::options::{Config, KindOptions, OptionGroup, Rows, Tree, VocabConfig, VocabImport};
use crate::sources::KindHelp;
use crate::sources::{Description, InputRanges, KindSpec, PartResult, ScanStats, SourceSchema};
use crate::tokenize::Positions;
use crate::util::{join_truncated, pluralize, quote_excerpt};
use crate::vocab::{CHAR, LOWER, Tables, TermList, VocabSource, Vocabulary, XPOS};
use buffer::SentenceBuffer;
use layout::Layout;

pub(crate) use stats::TreebankStats;

pub(super) const KIND: KindSpec = KindSpec {
    options: KindOptions {
        name: "conllu",
        groups: &[
            OptionGroup::Treebank,
            OptionGroup::Words,
            OptionGroup::Tokenizer,
            OptionGroup::Columns,
            OptionGroup::Lossy,
            OptionGroup::Encoding,
            OptionGroup::Vocab,
            OptionGroup::Holdout,
        ],
    },
    help: KindHelp {
        about: "Compile a treebank, or another file of words and tags",
        inputs: "An input is CoNLL-U or CoNLL-X or, with --columns, any file with a word and its tags on \
                 each line; name the words form, and a column to skip _. \
                 Each sentence becomes a row. The column head counts words from 0, and is \
                 -1 for the root and -2 if the head is missing.",
        common_options: &["holdout", "columns", "tokenizer", "min_count", "vocab"],
        option_overrides: &[
            ("columns", "The columns of a file that is not a treebank"),
            ("tokenizer", "A tokenizer.json, to split words into pieces"),
        ],
        examples: &[
            "shardc compile conllu train.conllu dev.conllu -o ewt --min-count 2",
            "shardc compile conllu conll2003/ -o ner --columns form,xpos,chunk,ner --tokenizer bert/",
            "shardc compile conllu new.conllu -o new --vocab ewt",
            "shardc compile conllu train.conll -o out --preset syntaxnet",
        ],
    },
    convention: Convention::Treebank,
    add_inputs: None,
    open: |config, imported, input_set, _| {
        Ok(Box::new(Conllu::new(config, imported.tables, &mut input_set.notes)?))
    },
};

pub(super) struct Conllu {
    text_input: TextInput,
    layout: Layout,
    encoder: TextEncoder,
    /// How to make each of [`Layout::table_names`].
    vocab_sources: Vec<VocabSource>,
    imported_chars: Option<TermList>,
    prunes_spaced_words: bool,
}

impl Conllu {
    pub fn new(config: &Config, mut imported: Tables, notes: &mut Vec<String>) -> Result<Self> {
        let words = imported.remove(VOCAB);
        let layout =
            Layout::new(config, words.as_ref().is_some_and(|list| list.tokenizer.is_some()))?;
        let missing = layout.table_names().filter(|table| !imported.contains_key(*table));
        let missing = join_truncated(words.is_none().then_some(IDS).into_iter().chain(missing));
        if matches!(config.vocab.import, Some(VocabImport::Vocab(_))) && !missing.is_empty() {
            notes.push(format!(
                "these tables were counted from the input, because the --vocab \
                 does not have them: {missing}"
            ));
        }
        let source = |name| match name {
            LOWER => lower_source(config, words.as_ref(), imported.remove(LOWER)),
            _ => Ok(VocabSource::tags(imported.remove(name))),
        };
        Ok(Self {
            text_input: TextInput::new(Framing::BlankLine),
            vocab_sources: layout.table_names().map(source).collect::<Result<_>>()?,
            prunes_spaced_words: words.is_none() && config.vocab.prunes_spaced_words,
            encoder: TextEncoder::new(config, words)?,
            imported_chars: imported.remove(CHAR),
            layout,
        })
    }

    /// Parses one paragraph, as [`Sentence::parse`] does.
    fn parse_sentence<'a>(
        &self,
        text: &'a str,
        final_fields: Option<usize>,
        sentence: &mut Sentence<'a>,
    ) -> Result<(), (u32, RecordError)> {
        match &self.layout.file_columns {
            Some(columns) => columns.parse(text, sentence)?,
            None => sentence.parse(text, final_fields)?,
        }
        let mut suspects =
            sentence.words.iter().take(if text.contains(WORD_SEPARATOR) { usize::MAX } else { 0 });
        suspects.try_for_each(|word| check_word(word.form).map_err(|error| (word.line, error)))
    }

    fn parse(&self, block: &Block, parse_context: ParseContext) -> Result<RowBatch> {
        // The sentences, line numbers and segment counts of each destination: the block's own
        // split, then each holdout.
        let mut destinations = Vec::from_iter(
            (0..=parse_context.holdouts.len())
                .map(|_| (SentenceBuffer::default(), Vec::new(), Vec::new())),
        );
        let mut positions = Positions::default();
        let mut sentence = Sentence::default();
        for segment in &block.segments {
            let text = &block.buffer[segment.range.clone()];
            let line_ends = positions.line_ends(text);
            let mut segment_count = SegmentCounts::new(segment, line_ends.len());
            let mut row_counts = vec![0; destinations.len()];
            let fields = match segment.stream.record_format {
                RecordFormat::Treebank { fields } => fields,
                _ => 0,
            };
            for ([start, end], line) in Records::new(Rows::Paragraph, text, line_ends) {
                let record = &text[start as usize..end as usize];
                // Blocks end at blank lines, so a sentence with no blank line after it is the last
                // of its file.
                let is_unclosed = end as usize + 1 == text.len();
                let text = RecordError::validate_text(record, segment.stream.encoding);
                match text.and_then(|text| {
                    self.parse_sentence(text, is_unclosed.then_some(fields), &mut sentence)
                }) {
                    Err((line_offset, error)) => {
                        segment_count.rejected.push((line + line_offset, error))
                    }
                    Ok(()) if sentence.words.is_empty() => segment_count.skipped += 1,
                    Ok(()) => {
                        let destination = match parse_context.holdouts {
                            [] => 0,
                            holdouts => holdout::destination(
                                holdouts,
                                self.encoder.normalizers(),
                                &sentence.text(),
                            ),
                        };
                        row_counts[destination] += 1;
                        destinations[destination].1.push(line);
                        destinations[destination].0.push(&mut sentence);
                    }
                }
            }
            for (destination, (.., segment_counts)) in destinations.iter_mut().enumerate() {
                segment_counts
                    .push(segment_count.for_destination(destination, row_counts[destination]));
            }
        }
        RowBatch::per_destination(parse_context, |destination, parse_context| {
            let (rows, lines, mut segment_counts) = std::mem::take(&mut destinations[destination]);
            let mut stats = ScanStats::default();
            let (columns, failure) =
                rows.to_columns(&self.layout, &self.encoder, parse_context, &mut stats)?;
            if let Some((row, error)) = failure {
                SegmentCounts::fail_row(&mut segment_counts, row, lines[row], error);
            }
            let dropped = stats.words.dropped_chars;
            Ok(RowBatch { stats, dropped, ..RowBatch::new(columns, lines, segment_counts) })
        })
    }
}

impl Source for Conllu {
    fn describe(&self) -> Description<'_> {
        let others = self.layout.table_names().zip(&self.vocab_sources);
        let vocabs = [(VOCAB, &self.encoder.vocab_source)].into_iter().chain(others).collect();
        Description { vocabs, has_lines: true, ..Description::default() }
    }

    fn schema(&self, _: &ScanStats) -> SourceSchema {
        SourceSchema::new(self.layout.columns())
    }

    fn ranges(&self, inputs: SourceInputs, index: usize) -> Result<InputRanges> {
        self.text_input.ranges(inputs, index)
    }

    fn read<'s>(
        &'s self,
        inputs: SourceInputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> Vec<PartResult> {
        self.text_input.read(inputs, parts, on_read, emit, |block, parse_context| {
            self.parse(block, parse_context)
        })
    }

    fn prepare(&self) {
        self.encoder.prepare();
    }

    fn finalize_tables<'s>(
        &'s self,
        tables: &mut Vec<(&'s str, Vocabulary)>,
        ScanStats { treebank, words, .. }: &ScanStats,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        self.text_input.free_buffers();
        let (categories, conflicts) = treebank.first_categories();
        notes.extend(conflicts);
        if let Some((_, tags)) =
            tables.iter_mut().find(|(name, _)| *name == XPOS && self.layout.is_treebank())
        {
            tags.categories_mut().get_or_insert(categories);
        }
        let tags = &tables[tables.len() - self.layout.tag_names.len()..];
        notes.extend(tags.iter().filter_map(|(name, tags)| missing_tags_note(name, tags)));
        notes.extend(self.encoder.notes(&tables[0].1, words.dropped_chars, false));
        notes.extend(words.notes(&self.encoder));

        if let (true, spaced @ 1..) = (self.prunes_spaced_words, words.spaced_words) {
            notes.push(format!(
                "{} with a space in the counted splits got the id of the unknown word. Add \
                 --spaced-words keep to give them their own ids",
                pluralize(spaced, "token")
            ));
        }
        tables.push((CHAR, words.char_table(self.imported_chars.as_ref())?.into()));
        Ok(())
    }
}

/// Returns how to make the table `lower`, which has the same specials as the `words`, but no tree.
fn lower_source(
    config: &Config,
    words: Option<&TermList>,
    mut imported: Option<TermList>,
) -> Result<VocabSource> {
    let specials = words.map_or(config.vocab.specials.clone(), TermList::special_terms);
    imported.as_mut().map(|list| list.add_specials(&specials)).transpose()?;
    let mut config = VocabConfig { specials, tree: Tree::None, ..config.vocab.clone() };
    if words.is_some() {
        // With imported words, these limits are meant for the imported table only.
        config.min_count = 1;
        config.max_words = usize::MAX;
    }
    VocabSource::words(&config, imported)
}

/// Returns a note that lists the tags which occur in the input but are missing from the table.
fn missing_tags_note(name: &str, tags: &Vocabulary) -> Option<String> {
    let mut missing_tags = tags.seen.clone();
    tags.term_list().iter().for_each(|(tag, _)| _ = missing_tags.remove(tag));
    let shown = missing_tags.iter().map(quote_excerpt);
    (!missing_tags.is_empty()).then(|| {
        format!(
            "the table {name} lacks {}, which got the id of the unknown tag",
            join_truncated(shown)
        )
    })
}
