//! The source for CoNLL-U and CoNLL-X treebanks. Each sentence becomes a row with lists of words,
//! tags and heads, all of the same length.

mod buffer;
mod stats;

use shardc_reader::format::manifest::{Column, IDS, Type, VOCAB};

use super::records::Records;
use super::text_input::TextInput;
use super::{Emit, ParseContext, RowBatch, SegmentCounts, Source, SourceInputs, holdout};
use crate::columns::{coded_column, mapped_column};
use crate::error::Result;
use crate::formats::{Block, Framing, Part, RecordFormat, Sentence};
use crate::input::{Convention, OnRead, RecordError};
use crate::options::{
    Config, KindOptions, Lower, Normalizer, OptionGroup, Rows, Tree, VocabConfig, VocabImport,
};
use crate::sources::KindHelp;
use crate::sources::{Description, InputRanges, KindSpec, PartResult, ScanStats, SourceSchema};
use crate::tokenize::Positions;
use crate::util::{join_truncated, pluralize, quote_excerpt};
use crate::vocab::{CHAR, DEPREL, LOWER, Tables, TermList, UPOS, VocabSource, Vocabulary, XPOS};
use buffer::SentenceBuffer;

pub(crate) use stats::TreebankStats;

pub(super) const KIND: KindSpec = KindSpec {
    options: KindOptions {
        name: "conllu",
        groups: &[
            OptionGroup::Treebank,
            OptionGroup::Words,
            OptionGroup::Lossy,
            OptionGroup::Encoding,
            OptionGroup::Vocab,
            OptionGroup::Holdout,
        ],
    },
    help: KindHelp {
        about: "Compile a CoNLL-U or CoNLL-X treebank into words, tags and heads",
        inputs: "Each sentence becomes a row. The column head counts words from 0, and is -1 for \
                 the root and -2 if the head is missing.",
        common_options: &["splits", "holdout", "normalize", "min_count", "vocab"],
        option_overrides: &[],
        examples: &[
            "shardc compile conllu train.conllu dev.conllu -o ewt --min-count 2",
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

/// The columns that hold ids, each with the name of its table.
const CODED: [(&str, &str); 5] =
    [(IDS, VOCAB), (LOWER, LOWER), (UPOS, UPOS), (XPOS, XPOS), (DEPREL, DEPREL)];

pub(super) struct Conllu {
    text_input: TextInput,
    /// The normalisers of `ids` and of `lower`.
    normalizers: [Vec<Normalizer>; 2],
    /// How to make each table, in the order of [`CODED`].
    vocab_sources: [VocabSource; 5],
    imported_chars: Option<TermList>,
    prunes_spaced_words: bool,
}

impl Conllu {
    pub fn new(config: &Config, mut imported: Tables, notes: &mut Vec<String>) -> Result<Self> {
        let missing = CODED.into_iter().filter(|(_, table)| !imported.contains_key(*table));
        let missing = join_truncated(missing.map(|(column, _)| column));
        if matches!(config.vocab.import, Some(VocabImport::Vocab(_))) && !missing.is_empty() {
            notes.push(format!(
                "these tables were counted from the input, because the --vocab \
                 does not have them: {missing}"
            ));
        }
        let words = imported.remove(VOCAB);
        // `lower` has the same specials as the words, but no tree.
        let specials =
            words.as_ref().map_or(config.vocab.specials.clone(), TermList::special_terms);
        let mut lower = imported.remove(LOWER);
        lower.as_mut().map(|list| list.add_specials(&specials)).transpose()?;
        let mut lower_config = VocabConfig { specials, tree: Tree::None, ..config.vocab.clone() };
        if words.is_some() {
            // With imported words, these limits are meant for the imported table only.
            lower_config.min_count = 1;
            lower_config.max_words = usize::MAX;
        }

        let normalize = config.text.normalize.clone();
        let is_ascii = config.text.lower == Lower::Ascii;
        let to_lower = if is_ascii { Normalizer::AsciiLower } else { Normalizer::Lower };
        let [upos, xpos, deprel] =
            [UPOS, XPOS, DEPREL].map(|t| VocabSource::tags(imported.remove(t)));
        Ok(Self {
            text_input: TextInput::new(Framing::BlankLine),
            normalizers: [normalize.clone(), [normalize, vec![to_lower]].concat()],
            prunes_spaced_words: words.is_none() && config.vocab.prunes_spaced_words,
            vocab_sources: [
                VocabSource::words(&config.vocab, words)?,
                VocabSource::words(&lower_config, lower)?,
                upos,
                xpos,
                deprel,
            ],
            imported_chars: imported.remove(CHAR),
        })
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
                match text.and_then(|text| sentence.parse(text, is_unclosed.then_some(fields))) {
                    Err((line_offset, error)) => {
                        segment_count.rejected.push((line + line_offset, error))
                    }
                    Ok(()) if sentence.words.is_empty() => segment_count.skipped += 1,
                    Ok(()) => {
                        let destination = match parse_context.holdouts {
                            [] => 0,
                            holdouts => holdout::destination(
                                holdouts,
                                &self.normalizers[0],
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
            let (rows, lines, segment_counts) = std::mem::take(&mut destinations[destination]);
            let (columns, treebank) = rows.to_columns(&self.normalizers, parse_context)?;
            let stats = ScanStats { treebank, ..Default::default() };
            Ok(RowBatch { stats, ..RowBatch::new(columns, lines, segment_counts) })
        })
    }
}

impl Source for Conllu {
    fn describe(&self) -> Description<'_> {
        let vocabs = CODED.into_iter().map(|(_, table)| table).zip(&self.vocab_sources).collect();
        Description { vocabs, has_lines: true, ..Description::default() }
    }

    fn schema(&self, _: &ScanStats) -> SourceSchema {
        let lists = CODED.map(|(column, table)| coded_column(column, Type::Int32List, table));
        let offsets = lists[0].offsets.clone();
        let lists = lists.into_iter().chain([mapped_column("head", Type::Int32List)]);
        let columns = lists
            .map(|column| Column { offsets: offsets.clone(), ..column })
            .chain([Column::plain("sent_id", Type::String)])
            .chain(["form", "lemma", "feats"].map(|name| Column::plain(name, Type::StringList)));
        SourceSchema::new(columns.collect())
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

    fn finalize_tables<'s>(
        &'s self,
        tables: &mut Vec<(&'s str, Vocabulary)>,
        ScanStats { treebank: stats, .. }: &ScanStats,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        self.text_input.free_buffers();
        let (categories, conflicts) = stats.first_categories();
        notes.extend(conflicts);
        if let Some((_, tags)) = tables.iter_mut().find(|(name, _)| *name == XPOS) {
            tags.categories_mut().get_or_insert(categories);
        }
        notes.extend(tables[2..].iter().filter_map(|(name, tags)| missing_tags_note(name, tags)));

        if let (true, spaced @ 1..) = (self.prunes_spaced_words, stats.spaced_tokens) {
            notes.push(format!(
                "{} with a space in the counted splits got the id of the unknown word. Add \
                 --spaced-words keep to give them their own ids",
                pluralize(spaced, "token")
            ));
        }
        let chars = self.imported_chars.clone().unwrap_or_else(|| stats.char_table());
        tables.push((CHAR, chars.into()));
        Ok(())
    }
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
