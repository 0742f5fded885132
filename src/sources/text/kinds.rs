//! The two kinds that read documents: `text`, and `labels`, which gives each document a label.

use super::TextSource;
use crate::input::Convention;
use crate::options::{KindOptions, OptionGroup};
use crate::sources::KindSpec;

pub(crate) const TEXT: KindSpec = KindSpec {
    options: KindOptions {
        name: "text",
        groups: &[
            OptionGroup::Documents,
            OptionGroup::Tokenizer,
            OptionGroup::Words,
            OptionGroup::Encoding,
            OptionGroup::Vocab,
            OptionGroup::Holdout,
        ],
    },
    about: "Plain text, JSON Lines, CSV, TSV or Parquet: each line, paragraph, file or record becomes ids",
    examples: "\
Examples:
  shardc compile text corpus/ -o out --min-count 5
  shardc compile text 'crawl/*.jsonl.zst' --tokenizer tokenizer.json --holdout valid=0.01 -o web
  shardc compile text 'news/*.txt.gz' --split valid=dev.txt -o out --normalize lower
  shardc compile text corpus.tgz::data/test.txt -o test --vocab out
  shardc compile text ptb.train.txt --split valid=ptb.valid.txt -o ptb --preset imikolov",
    convention: Convention::Corpus,
    add_inputs: None,
    open: |config, imported, input_set, setup| {
        TextSource::open(false, config, imported, input_set, setup)
    },
};

pub(crate) const LABELS: KindSpec = KindSpec {
    options: KindOptions { name: "labels", groups: &[OptionGroup::Documents, OptionGroup::Labels, OptionGroup::Tokenizer, OptionGroup::Words, OptionGroup::Encoding, OptionGroup::Vocab, OptionGroup::Holdout] },
    about: "A folder for each class, or records with a class field: each document becomes ids and a label",
    examples: "\
An INPUT is a folder, or a tar or zip archive, with a folder of documents for each class. Above those
it may have split folders, such as train and test. Or it is JSON Lines, CSV, TSV or Parquet, with the
label in a field.

Examples:
  shardc compile labels reviews/ -o out --normalize lower --min-count 5
  shardc compile labels reviews.csv --field review --label-field stars --holdout test=0.2 -o out
  shardc compile labels aclImdb_v1.tar.gz -o imdb --labels pos,neg --preset opennlp \\
      --embeddings glove.6B.zip::glove.6B.50d.txt",
    convention: Convention::ClassFolders,
    add_inputs: None,
    open: |config, imported, input_set, setup| TextSource::open(true, config, imported, input_set, setup),
};
