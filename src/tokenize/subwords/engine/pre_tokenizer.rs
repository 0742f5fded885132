//! Recognises the usual pre-tokenizers. For each, it chooses the [rule](Rule) that cuts text into
//! chunks, and splits a chunk that the cache lacks into pre-tokens for the model.

use serde_json::{Value, json};
use tokenizers::PreTokenizerWrapper as Step;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::pre_tokenizers::metaspace::PrependScheme;

use super::byte_level::ByteLevel;
use super::cuts::{Class, Rule, Scanner};
use crate::tokenize::subwords::library::{count_parts, is_word_char, load};
use crate::tokenize::subwords::models::{Model, Output};

/// The character with which SentencePiece writes a space.
pub(super) const METASPACE: char = '▁';

pub(super) struct PreTokenizer {
    pub scanner: Scanner,
    /// Which segments get a space before them, unless they start with one.
    prefix: PrependScheme,
    kind: Kind,
}

enum Kind {
    ByteLevel(ByteLevel),
    /// Each chunk is one pre-token.
    Words,
    /// Spaces become [`METASPACE`]. If `splits`, each starts a pre-token. If `marks_words`, chunks
    /// have no spaces, and each gets one before it.
    Metaspace {
        splits: bool,
        marks_words: bool,
    },
}

/// Returns whether a normalizer's `step` replaces each space with [`METASPACE`].
pub(super) fn replaces_spaces(step: &Value) -> bool {
    *step == json!({"type": "Replace", "pattern": {"String": " "}, "content": METASPACE})
}

impl PreTokenizer {
    /// `normalizers` are the steps that run before. The error names what the engine cannot run.
    pub fn new(json: &[&Value], normalizers: &[&Value], model: &Model) -> Result<Self, String> {
        let steps = json.iter().map(|step| load(step)).collect::<Result<Vec<Step>, _>>()?;
        let has_no_spaces = normalizers.last().is_some_and(|step| replaces_spaces(step));
        let words = |class: fn(char) -> Class, kind| Self {
            scanner: Scanner::new(Rule::Words, class),
            prefix: PrependScheme::Never,
            kind,
        };
        let found = match &steps[..] {
            [before @ .., Step::ByteLevel(last)] if matches!(model, Model::Bpe(_)) => {
                ByteLevel::new(before, last).map(|(byte_level, scanner)| Self {
                    scanner,
                    prefix: match last.add_prefix_space {
                        true => PrependScheme::Always,
                        false => PrependScheme::Never,
                    },
                    kind: Kind::ByteLevel(byte_level),
                })
            }
            [Step::BertPreTokenizer(_)] => Some(words(bert_class, Kind::Words)),
            [Step::Whitespace(_)] => Some(words(word_or_symbols_class, Kind::Words)),
            [Step::WhitespaceSplit(_)] => Some(words(word_class, Kind::Words)),
            [Step::WhitespaceSplit(_), Step::Metaspace(step)]
                if step.get_replacement() == METASPACE
                    && step.prepend_scheme == PrependScheme::Always =>
            {
                Some(words(word_class, Kind::Metaspace { splits: step.split, marks_words: true }))
            }
            // Which segment counts as the first depends on the offsets that a normalizer leaves.
            [Step::Metaspace(step)]
                if step.get_replacement() == METASPACE
                    && (step.prepend_scheme != PrependScheme::First || normalizers.is_empty()) =>
            {
                Some(Self::metaspace(step.prepend_scheme, step.split, model))
            }
            // Llama 2 has no pre-tokenizer, and Gemma's splits at the spaces that are gone.
            [] | [Step::Split(_)]
                if has_no_spaces
                    && json.iter().all(|step| {
                        step["pattern"] == json!({"String": " "}) && step["invert"] == false
                    }) =>
            {
                Some(Self::metaspace(PrependScheme::Never, false, model))
            }
            _ => None,
        };
        found.ok_or_else(|| describe(json))
    }

    fn metaspace(prefix: PrependScheme, splits: bool, model: &Model) -> Self {
        // Unigram's sums are rounded differently in a part of a pre-token, so that is never cut.
        let joiners = match model {
            _ if splits => Some(Default::default()),
            Model::Bpe(model) => model.chars_that_join(METASPACE),
            _ => None,
        };
        let class = move |c| match &joiners {
            Some(_) if c == ' ' || c == METASPACE => Class::Space,
            Some(joiners) if !joiners.contains(&c) => Class::Letter,
            _ => Class::Joiner,
        };
        let scanner = Scanner::new(Rule::Spaces { splits }, class);
        Self { scanner, prefix, kind: Kind::Metaspace { splits, marks_words: false } }
    }

    /// Returns whether this writes spaces as [`METASPACE`] itself, and treats the two alike.
    pub fn replaces_spaces(&self) -> bool {
        matches!(self.kind, Kind::Metaspace { marks_words: false, .. })
    }

    /// Names what keeps ordinary words from being cut apart, and so from being cached, if anything does.
    pub fn slow_part(&self) -> Option<&'static str> {
        // If even the most common letter may join a space, few words are cut from the next.
        let is_cut = [' ', 'e'].iter().all(|&c| self.scanner.classes.get(c) != Class::Joiner);
        match self.kind {
            _ if is_cut => None,
            Kind::ByteLevel(_) => Some("pre_tokenizer's split pattern"),
            _ => Some("model, whose tokens may depend on the text beyond a space"),
        }
    }

    /// Returns whether a space goes before `segment`. `is_first` if no added token precedes it.
    pub fn needs_prefix(&self, segment: &str, is_first: bool) -> bool {
        let has_space =
            segment.starts_with(' ') || self.replaces_spaces() && segment.starts_with(METASPACE);
        match self.prefix {
            PrependScheme::Always => !has_space,
            PrependScheme::First => !has_space && is_first,
            PrependScheme::Never => false,
        }
    }

    /// Appends the tokens of `chunk`. Their ranges are in the chunk as the model sees it, and
    /// [`Self::locate`] corrects them. `marked` is working memory.
    pub fn encode(
        &self,
        model: &Model,
        chunk: &str,
        marked: &mut String,
        output: &mut Output,
    ) -> Result<(), String> {
        match (&self.kind, model) {
            (Kind::ByteLevel(byte_level), Model::Bpe(model)) => {
                byte_level.split(chunk, &self.scanner.classes, &mut |at, word| {
                    model.encode_bytes(word.as_bytes(), at, output)
                })
            }
            (&Kind::Metaspace { splits, .. }, _) => {
                marked.clear();
                marked.extend(self.adds_mark(chunk).then_some(METASPACE));
                let mut start = 0;
                for c in chunk.chars() {
                    let is_space = c == ' ' || c == METASPACE;
                    if splits && is_space && start < marked.len() {
                        model.encode(&marked[start..], start, output)?;
                        start = marked.len();
                    }
                    marked.push(if is_space { METASPACE } else { c });
                }
                model.encode(&marked[start..], start, output)
            }
            _ => model.encode(chunk, 0, output),
        }
    }

    fn adds_mark(&self, chunk: &str) -> bool {
        matches!(self.kind, Kind::Metaspace { marks_words: true, .. })
            && !chunk.starts_with(METASPACE)
    }

    /// Returns, for each byte of `chunk` as the model sees it, the offset of its byte in `chunk`.
    pub fn locate(&self, chunk: &str) -> impl Iterator<Item = u32> {
        let mark = METASPACE.len_utf8();
        let space = if self.replaces_spaces() { mark } else { 1 };
        let added = std::iter::repeat_n(0, if self.adds_mark(chunk) { mark } else { 0 });
        let bytes = (0..).zip(chunk.bytes());
        added.chain(bytes.flat_map(move |(at, byte)| {
            std::iter::repeat_n(at, if byte == b' ' { space } else { 1 })
        }))
    }
}

/// Names a pre-tokenizer that the engine cannot run, for a note.
fn describe(steps: &[&Value]) -> String {
    let names = Value::from_iter(steps.iter().map(|step| step["type"].clone()));
    let is_first = steps.iter().any(|step| step["prepend_scheme"] == "first");
    let detail = if is_first { " with prepend_scheme \"first\" after another step" } else { "" };
    format!("pre_tokenizer {names}{detail}")
}

fn word_class(c: char) -> Class {
    if c.is_whitespace() { Class::Space } else { Class::Letter }
}

fn word_or_symbols_class(c: char) -> Class {
    match word_class(c) {
        Class::Letter if !is_word_char(c) => Class::Joiner,
        class => class,
    }
}

/// Asks the library how BERT's pre-tokenizer treats `c` between two letters.
fn bert_class(c: char) -> Class {
    match count_parts(&BertPreTokenizer, format!("a{c}a")) {
        1 => Class::Letter,
        2 => Class::Space,
        _ => Class::Symbol,
    }
}
