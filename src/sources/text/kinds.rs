//! The kinds that read documents: `text`, `labels`, which gives each a label, and `chat`, whose
//! documents are conversations.

use super::TextSource;
use crate::input::Convention;
use crate::options::{KindOptions, OptionGroup};
use crate::sources::KindHelp;
use crate::sources::KindSpec;

pub(crate) const TEXT: KindSpec = KindSpec {
    options: KindOptions {
        name: "text",
        groups: &[
            OptionGroup::Target,
            OptionGroup::Documents,
            OptionGroup::Records,
            OptionGroup::Format,
            OptionGroup::Lossy,
            OptionGroup::Tokenizer,
            OptionGroup::Words,
            OptionGroup::Encoding,
            OptionGroup::Vocab,
            OptionGroup::Holdout,
        ],
    },
    help: KindHelp {
        about: "Compile plain text, JSON Lines, CSV, TSV or Parquet into token ids",
        inputs: "Each line of plain text, and each record of the other formats, becomes a row.",
        common_options: &["holdout", "field", "tokenizer", "normalize", "min_count", "vocab"],
        option_overrides: &[],
        examples: &[
            "shardc compile text corpus/ -o out --normalize lower --min-count 5",
            "shardc compile text 'crawl/*.jsonl.zst' -o web --tokenizer gpt2/ --holdout valid=0.01",
            "shardc compile text 'news/*.txt.gz' -o news --split valid=dev.txt",
            "shardc compile text pairs.jsonl -o mt --field en --target-field de --tokenizer t5/",
            "shardc compile text corpus.tgz::data/test.txt -o test --vocab out",
        ],
    },
    convention: Convention::Corpus,
    add_inputs: None,
    open: |config, imported, input_set, setup| {
        TextSource::open(false, config, imported, input_set, setup)
    },
};

pub(crate) const LABELS: KindSpec = KindSpec {
    options: KindOptions {
        name: "labels",
        groups: &[
            OptionGroup::Documents,
            OptionGroup::Records,
            OptionGroup::Format,
            OptionGroup::Lossy,
            OptionGroup::Labels,
            OptionGroup::Tokenizer,
            OptionGroup::Words,
            OptionGroup::Encoding,
            OptionGroup::Vocab,
            OptionGroup::Holdout,
        ],
    },
    help: KindHelp {
        about: "Compile labelled documents into token ids and a label",
        inputs: "An input has one folder of documents, images or audio for each class, or is JSON \
                 Lines, CSV, TSV or Parquet with a label field. A label may be a list of classes, or \
                 a list of tags for a list of words.",
        common_options: &["holdout", "field", "label_field", "tokenizer", "normalize", "min_count"],
        option_overrides: &[("rows", "How plain text is divided into rows [default: file]")],
        examples: &[
            "shardc compile labels reviews.csv -o out --field review --label-field stars",
            "shardc compile labels reviews/ -o out --normalize lower --holdout test=0.2",
            "shardc compile labels mnli.parquet -o nli --field premise,hypothesis --tokenizer bert/",
            "shardc compile labels photos/ -o photos --holdout test=0.1 --stratify",
            "shardc compile labels movies.csv -o genres --label-field genres --label-separator '|'",
            "shardc compile labels wnut.jsonl -o ner --field tokens --label-field tags --tokenizer bert/",
            "shardc compile labels aclImdb_v1.tar.gz -o imdb --embeddings glove.6B.50d.txt",
        ],
    },
    convention: Convention::ClassFolders,
    add_inputs: None,
    open: |config, imported, input_set, setup| {
        TextSource::open(true, config, imported, input_set, setup)
    },
};

pub(crate) const CHAT: KindSpec = KindSpec {
    options: KindOptions {
        name: "chat",
        groups: &[
            OptionGroup::Records,
            OptionGroup::Format,
            OptionGroup::Chat,
            OptionGroup::Lossy,
            OptionGroup::Tokenizer,
            OptionGroup::Encoding,
            OptionGroup::Vocab,
            OptionGroup::Holdout,
        ],
    },
    help: KindHelp {
        about: "Compile conversations into token ids and a loss mask",
        inputs: "An input is JSON, JSON Lines, Parquet or CSV. A record has messages, ShareGPT's \
                 conversations, Alpaca's instruction and output, a prompt and a completion, or a \
                 chosen and a rejected answer.",
        common_options: &["holdout", "tokenizer", "template", "loss", "on_error"],
        option_overrides: &[
            ("tokenizer", "The model's folder, with its tokenizer.json"),
            (
                "field",
                "The fields, if they have other names: MESSAGES, or PROMPT,COMPLETION, or \
                 PROMPT,CHOSEN,REJECTED",
            ),
            (
                "parse_specials",
                "Encode a marker that a message spells, such as <|im_end|>, as that token \
                 [default: it stays text]",
            ),
        ],
        examples: &[
            "shardc compile chat chats.jsonl -o sft --tokenizer smollm2/",
            "shardc compile chat qa.csv -o sft --tokenizer qwen3/ --field question,answer",
            "shardc compile chat chats/ -o sft --tokenizer base/ --template chatml.jinja --loss last",
        ],
    },
    convention: Convention::Corpus,
    add_inputs: None,
    open: |config, imported, input_set, setup| {
        TextSource::open(false, config, imported, input_set, setup)
    },
};
