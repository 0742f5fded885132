//! The tables that a build imports instead of counting them.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use shardc_reader::Role;
use shardc_reader::format::Checksum;
use shardc_reader::format::manifest::{Column, VOCAB};

use super::term_list::TermList;
use crate::error::{Error, Result};
use crate::options::{Inherited, Options, SPECIALS, Tree};

/// Other common terms for each role. If a vocabulary has two for one role, the later wins.
const ALTERNATIVE_SPECIALS: [(Role, &str); 5] = [
    (Role::Unk, "[UNK]"),
    (Role::Unk, "<UNK>"),
    (Role::Start, "[CLS]"),
    (Role::End, "[SEP]"),
    (Role::Pad, "[PAD]"),
];

/// Term lists by table name.
pub(crate) type Tables = BTreeMap<String, TermList>;

/// The imported tables and their settings. With `--vocab`, `--embeddings` or a `--tokenizer` file,
/// there is always a table of words; with nothing to import, there are no tables.
#[derive(Debug, Default)]
pub(crate) struct Imported {
    pub tables: Tables,
    pub inherited: Option<Inherited>,
    /// The columns of the dataset that the tables come from, if they come from one.
    pub columns: Vec<Column>,
    /// The number of imported words, without the specials that were appended. Set by
    /// [`Self::apply_options`].
    pub word_count: usize,
    pub(super) notes: Vec<String>,
    /// Whether the words come from a Paddle dictionary.
    pub(super) is_paddle: bool,
    /// Whether every digit in the words is a 9, as after `--normalize digits`. `None` if they have
    /// no digits, or do not come from a SyntaxNet map.
    pub(super) has_only_nines: Option<bool>,
}

impl Imported {
    /// Wraps a table of words. If a role's default term is missing, the role gets the table's
    /// alternative spelling, such as `[CLS]` for the start marker.
    pub(super) fn from_words(words: TermList, inherited: Inherited) -> Self {
        let has = |term| words.position(term).is_some();
        let lacks_default =
            |role| SPECIALS.iter().any(|&(other, term)| other == role && !has(term));
        let spellings = ALTERNATIVE_SPECIALS.into_iter();
        let special_terms =
            spellings.filter(|&(role, term)| has(term) && lacks_default(role)).collect();
        Self::from_words_as_is(words, Inherited { special_terms, ..inherited })
    }

    /// Wraps a table of words without looking for [`ALTERNATIVE_SPECIALS`].
    pub(super) fn from_words_as_is(words: TermList, inherited: Inherited) -> Self {
        let inherited = Some(Inherited { has_counts: !words.lacks_counts, ..inherited });
        Self { tables: [(VOCAB.into(), words)].into(), inherited, ..Self::default() }
    }

    /// Applies the options' specials and `--tree=none` to the table of words. Returns notes about
    /// the tables for the user.
    pub fn apply_options(&mut self, given: &Options, resolved: &Options) -> Result<Vec<String>> {
        let mut notes = std::mem::take(&mut self.notes);
        let Some(words) = self.tables.get_mut(VOCAB) else { return Ok(notes) };
        if words.tokenizer.is_some() {
            check_tokenizer_options(given, resolved)?;
        }
        let first_added_id = words.len();
        let added = words.add_specials(&resolved.specials)?;
        self.word_count = first_added_id;
        if !added.is_empty() {
            notes.push(format!(
                "the {} lacks {}, which shardc added from id {first_added_id} on. To use one of \
                 its own terms instead, add --special ROLE=TERM; to go without, add --special \
                 ROLE=",
                if given.embeddings.is_some() { "--embeddings file" } else { "--vocab" },
                added.join(" ")
            ));
        }
        if let Some(Inherited { options: dataset_options, has_roles: true, .. }) = &self.inherited
            && let Some(flag) = resolved.overridden_flag(given, dataset_options)
        {
            notes.push(format!(
                "the --preset sets a different {flag} than the --vocab dataset was compiled with, \
                 so words may get different ids. Remove --preset to keep the dataset's setting"
            ));
        }
        words.tree.take_if(|_| given.tree == Some(Tree::None));
        if self.is_paddle && words.tree.is_none() && resolved.tree == Some(Tree::Huffman) {
            notes.push(
                "the --vocab has no _ptable and _pcode files next to it, so it gets a new Huffman \
                 tree. For a model that Paddle trained, add --tree=paddle"
                    .into(),
            );
        }
        notes.extend(
            self.has_only_nines.and_then(|nines| super::files::digits_note(nines, given, resolved)),
        );
        Ok(notes)
    }

    /// Returns the manifest's record of the imported tables. It depends on their content, not on
    /// how their files were saved.
    pub fn manifest_entry(&self) -> Value {
        let Some(words) = self.tables.get(VOCAB) else { return Value::Null };
        let tables: Vec<_> =
            self.tables.iter().map(|(name, list)| (name, list.checksum())).collect();
        let checksum = Checksum::of_json(&json!(tables));
        json!({ "checksum": checksum, "specials": words.specials, "counts": !words.lacks_counts })
    }
}

/// Refuses the options that a tokenizer's vocabulary cannot serve.
fn check_tokenizer_options(given: &Options, resolved: &Options) -> Result<()> {
    match (resolved.tokenizer_file(), given.oov) {
        (None, _) => Err(Error::usage(
            "the --vocab dataset has the ids of a tokenizer.json, which cannot be combined with \
             another way of splitting words. Remove --tokenizer and --preset; a treebank needs a \
             vocabulary of whole words",
        )),
        (_, Some(_)) => {
            Err(Error::usage("a tokenizer.json has its own rule for unknown words. Remove --oov"))
        }
        _ => Ok(()),
    }
}
