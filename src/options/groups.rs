//! The options that only some kinds of source accept, in groups.

use super::{Format, Oov, Options};
use crate::error::{Error, Result};

/// Declares [`OptionGroup`], with the fields of [`Options`] in each group.
macro_rules! option_groups {
    ($($(#[$doc:meta])* $group:ident: $($field:ident),+;)*) => {
        /// Options that a kind of source accepts or refuses together. An option in no group, such
        /// as `--threads`, is for every kind.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum OptionGroup {
            $($(#[$doc])* $group,)*
        }

        impl KindOptions {
            /// Returns whether the kind accepts the argument with this `clap` id.
            pub fn accepts_argument(self, id: &str) -> bool {
                match id {
                    $($(stringify!($field))|+ => self.has(OptionGroup::$group),)*
                    _ => true,
                }
            }

            /// Unsets the options that the kind does not accept. Returns the fields that were set.
            pub(super) fn clear_unsupported(self, options: &mut Options) -> Vec<&'static str> {
                let mut cleared = Vec::new();
                $(if !self.has(OptionGroup::$group) {
                    $(if std::mem::take(&mut options.$field).iter().next().is_some() {
                        cleared.push(stringify!($field));
                    })+
                })*
                cleared
            }
        }
    };
}

option_groups! {
    /// The tokenizer that splits the text, or that made the input's ids.
    Tokenizer: tokenizer;
    /// Moving part of `train` to other splits.
    Holdout: holdout;
    /// Dividing plain text into documents.
    Documents: rows, blank;
    /// Giving each document a second text.
    Target: target_field;
    /// Rendering conversations.
    Chat: template, loss, date;
    /// Replacing invalid bytes.
    Lossy: lossy;
    /// Reading the fields of JSON, CSV or Parquet.
    Records: parse_specials, field, keep, quotes, header, records;
    /// Naming the format of the input files.
    Format: format;
    /// Giving each document a label.
    Labels: labels, label_field, label_type, label_separator, stratify;
    /// The words of a treebank.
    Treebank: lower, spaced_words;
    /// Turning words into ids. A kind without this group has final ids, or no words at all.
    Words: cr_ends_line, normalize, min_count, max_words, oov, count_markers, embeddings,
        embeddings_format, tree, preset;
    /// The encoding of text files.
    Encoding: encoding;
    /// Importing a vocabulary.
    Vocab: vocab, specials, count_splits;
    /// Finding records in Kaldi's and CNTK's archives.
    Archives: root, check_keys;
    /// Numbering and storing lattices.
    Lattice: keys, sizes, chunk_size, max_record, index_only;
    /// Adding columns by key.
    Join: join;
    /// Naming the fields of RecordIO or of tagged words, or selecting the columns of a table.
    Columns: columns;
}

/// The name of a kind of source, and the options that it accepts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KindOptions {
    /// The name in `shardc compile NAME`, and in the manifest.
    pub name: &'static str,
    pub groups: &'static [OptionGroup],
}

impl KindOptions {
    pub fn has(self, group: OptionGroup) -> bool {
        self.groups.contains(&group)
    }

    /// Returns whether a kind that has `--format` reads this one.
    pub fn accepts_format(self, format: Format) -> bool {
        format == Format::Parquet || format.holds_tokens() != self.has(OptionGroup::Records)
    }

    /// Refuses the `given` options for which the kind has no use.
    pub(super) fn check(self, given: &Options) -> Result<()> {
        let kind = self.name;
        if let Some(field) = self.clear_unsupported(&mut given.clone()).first() {
            let flag = field.replace('_', "-").replace("specials", "special");
            return Err(Error::usage(format!(
                "compile {kind} has no --{flag}. Remove that option"
            )));
        }
        if self.has(OptionGroup::Chat) && given.tokenizer_file().is_none() {
            return Err(Error::usage(
                "compile chat needs the model's tokenizer. Set --tokenizer to the folder with its \
                 tokenizer.json and its chat template",
            ));
        }
        let reads_ids = !self.has(OptionGroup::Words);
        if reads_ids && given.tokenizer.is_some() && given.tokenizer_file().is_none() {
            return Err(Error::usage(format!(
                "compile {kind} does not tokenize text. Set --tokenizer to the tokenizer.json \
                 that produced the ids, or remove that option"
            )));
        }
        if reads_ids
            && !given.specials.is_empty()
            && given.vocab.is_none()
            && given.tokenizer.is_none()
        {
            return Err(Error::usage("--special needs --vocab or --tokenizer"));
        }
        if self.has(OptionGroup::Treebank)
            && given.tokenizer.is_some()
            && given.tokenizer_file().is_none()
        {
            return Err(Error::usage(
                "the words of compile conllu are split already. Set --tokenizer to a tokenizer.json, or \
                 remove that option",
            ));
        }
        if self.has(OptionGroup::Treebank) && given.oov == Some(Oov::Drop) {
            return Err(Error::usage(
                "--oov drop would misalign the words of a sentence with their tags and heads. \
                 Remove that option",
            ));
        }
        Ok(())
    }
}
