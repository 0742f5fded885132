//! The source for CoNLL-U and CoNLL-X treebanks. Each sentence becomes a row with lists of words,
//! tags and heads, all of the same length.

mod findings;
mod rows;
mod sentence;

use std::ops::Range;

use shardc_reader::format::manifest::{Column, IDS, Type, VOCAB};

use super::blocks::Blocks;
use super::records::Records;
use super::{Batch, Emit, Inputs, Reading, Source, Tally, Unit, holdout};
use crate::input::{Block, Digest, Fault, Framing, Layout, OnRead, Part, PassedOver};
use crate::printing::{counted, listed, quoted};
use crate::tokenize::Positions;
use crate::vocab::{CHAR, DEPREL, LOWER, Recipe, Tables, TermList, UPOS, Vocabulary, XPOS};
use crate::write::{coded, mapped, plain};
use crate::{Lower, Normalizer, Options, Result, SpacedWords, Tree};
pub(super) use findings::Findings;
use rows::Rows;
use sentence::Sentence;

/// The columns that hold ids, each with the name of its table.
const CODED: [(&str, &str); 5] =
    [(IDS, VOCAB), (LOWER, LOWER), (UPOS, UPOS), (XPOS, XPOS), (DEPREL, DEPREL)];

pub(super) struct Conllu {
    blocks: Blocks,
    /// The normalisers of `ids` and of `lower`.
    steps: [Vec<Normalizer>; 2],
    /// How to make each table, in the order of [`CODED`].
    recipes: [Recipe; 5],
    imported_chars: Option<TermList>,
    cuts_spaced_words: bool,
}

impl Conllu {
    pub fn new(options: &Options, mut imported: Tables, notes: &mut Vec<String>) -> Result<Self> {
        let missing = CODED.into_iter().filter(|(_, table)| !imported.contains_key(*table));
        let missing = listed(missing.map(|(column, _)| column));
        if options.vocab.is_some() && !missing.is_empty() {
            notes.push(format!("counted anew, as the --vocab has no table for them: {missing}"));
        }
        let words = imported.remove(VOCAB);
        // `lower` has the same specials as the words, but no tree.
        let specials = words.as_ref().map_or(options.specials.clone(), TermList::special_terms);
        let mut lower = imported.remove(LOWER);
        lower.as_mut().map(|list| list.add_specials(&specials)).transpose()?;
        let mut of_lower = Options { specials, tree: Some(Tree::None), ..options.clone() };
        if words.is_some() {
            // With imported words, these limits are meant for the imported table only.
            (of_lower.min_count, of_lower.max_words) = (None, None);
        }

        let normalize = options.normalize.clone().unwrap_or_default();
        let is_ascii = options.lower == Some(Lower::Ascii);
        let to_lower = if is_ascii { Normalizer::AsciiLower } else { Normalizer::Lower };
        let [upos, xpos, deprel] = [UPOS, XPOS, DEPREL].map(|t| Recipe::tags(imported.remove(t)));
        Ok(Self {
            blocks: Blocks::new(Framing::BlankLine),
            steps: [normalize.clone(), [normalize, vec![to_lower]].concat()],
            cuts_spaced_words: words.is_none() && options.spaced_words == Some(SpacedWords::Unk),
            recipes: [
                Recipe::words(options, words)?,
                Recipe::words(&of_lower, lower)?,
                upos,
                xpos,
                deprel,
            ],
            imported_chars: imported.remove(CHAR),
        })
    }

    fn parse(&self, block: &Block, reading: Reading) -> Result<Batch> {
        // The sentences, line numbers and segment counts of each destination: the block's own
        // split, then each holdout.
        let mut places = Vec::from_iter(
            (0..=reading.shares.len()).map(|_| (Rows::default(), Vec::new(), Vec::new())),
        );
        let (mut positions, mut sentence) = (Positions::default(), Sentence::default());
        for segment in &block.segments {
            let text = &block.buffer[segment.range.clone()];
            let line_ends = positions.line_ends(text);
            let (mut tally, mut counts) =
                (Tally::new(segment, line_ends.len()), vec![0; places.len()]);
            let fields = match segment.stream.layout {
                Layout::Treebank { fields } => fields,
                _ => 0,
            };
            for ([start, end], line) in Records::new(crate::Rows::Paragraph, text, line_ends) {
                let record = &text[start as usize..end as usize];
                // Blocks end at blank lines, so a sentence with no blank line after it is the last
                // of its file.
                let is_unclosed = end as usize + 1 == text.len();
                let text = Fault::check(record, segment.stream.encoding);
                match text.and_then(|text| sentence.read(text, is_unclosed.then_some(fields))) {
                    Err((below, fault)) => tally.rejected.push((line + below, fault)),
                    Ok(()) if sentence.words.is_empty() => tally.skipped += 1,
                    Ok(()) => {
                        let place = match reading.shares {
                            [] => 0,
                            shares => {
                                holdout::destination(shares, &self.steps[0], &sentence.text())
                            }
                        };
                        counts[place] += 1;
                        places[place].1.push(line);
                        places[place].0.push(&mut sentence);
                    }
                }
            }
            for (place, (.., tallies)) in places.iter_mut().enumerate() {
                tallies.push(tally.share(place, counts[place]));
            }
        }
        Batch::of_shares(reading, |place, reading| {
            let (rows, lines, tallies) = std::mem::take(&mut places[place]);
            let (columns, treebank) = rows.columns(&self.steps, reading)?;
            let findings = super::Findings { treebank, ..Default::default() };
            Ok(Batch { findings, ..Batch::new(columns, lines, tallies) })
        })
    }
}

impl Source for Conllu {
    fn columns(&self, _: &super::Findings) -> Vec<Column> {
        let lists = CODED.map(|(column, table)| coded(column, Type::Int32List, table));
        let offsets = lists[0].offsets.clone();
        let lists = lists.into_iter().chain([mapped("head", Type::Int32List)]);
        lists
            .map(|column| Column { offsets: offsets.clone(), ..column })
            .chain([plain("sent_id", Type::String)])
            .chain(["form", "lemma", "feats"].map(|name| plain(name, Type::StringList)))
            .collect()
    }

    fn tables(&self) -> Vec<(&str, &Recipe)> {
        CODED.into_iter().map(|(_, table)| table).zip(&self.recipes).collect()
    }

    fn unit(&self) -> Unit {
        Unit::Line
    }

    fn ranges(&self, inputs: Inputs, number: usize) -> Result<Vec<Range<u64>>> {
        self.blocks.ranges(inputs, number)
    }

    fn layout(&self, inputs: Inputs, number: usize) -> Result<Option<String>> {
        self.blocks.layout(inputs, number)
    }

    fn read<'s>(
        &'s self,
        inputs: Inputs<'s>,
        parts: &[Part],
        on_read: OnRead,
        emit: Emit<'s, '_>,
    ) -> Vec<Result<(Digest, PassedOver)>> {
        self.blocks.read(inputs, parts, on_read, emit, |block, reading| self.parse(block, reading))
    }

    fn finish<'s>(
        &'s self,
        tables: &mut Vec<(&'s str, Vocabulary)>,
        super::Findings { treebank: findings, .. }: &super::Findings,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        self.blocks.finish();
        let (categories, conflicts) = findings.categories();
        notes.extend(conflicts);
        if let Some((_, tags)) = tables.iter_mut().find(|(name, _)| *name == XPOS) {
            tags.categories().get_or_insert(categories);
        }
        notes.extend(tables[2..].iter().filter_map(|(name, tags)| unseen_note(name, tags)));

        if let (true, spaced @ 1..) = (self.cuts_spaced_words, findings.spaced) {
            notes.push(format!(
                "{} with a space in the counted splits got the unknown word's id. --spaced-words keep \
                 gives them their own",
                counted(spaced, "token")
            ));
        }
        let chars = self.imported_chars.clone().unwrap_or_else(|| findings.chars());
        tables.push((CHAR, chars.into()));
        Ok(())
    }
}

/// Returns a note that lists the tags which occur in the input but are missing from the table.
fn unseen_note(name: &str, tags: &Vocabulary) -> Option<String> {
    let mut unseen = tags.seen.clone();
    tags.listed().iter().for_each(|(tag, _)| _ = unseen.remove(tag));
    let shown = unseen.iter().map(quoted);
    (!unseen.is_empty())
        .then(|| format!("the table {name} lacks {}, which got its unknown id", listed(shown)))
}
