//! Encodes new text to ids in the same way as a dataset's rows, and decodes ids to text.

use shardc_reader::{Dataset, Role, Vocab};

use crate::error::{Error, Result};
use crate::options::{Options, TextConfig, Tokenizer, VocabConfig};
use crate::tokenize::{EncodedRows, Scratch, Splitter, SubwordTokenizer};

/// Converts text to the ids that it would have had as a row of a dataset, using the dataset's
/// normalisers, tokenizer and rule for unknown words. Threads can share an encoder.
///
/// ```
/// use shardc::{Build, Encoder, Kind, Normalizer, Options};
///
/// # let folder = tempfile::tempdir()?;
/// # let (corpus, out) = (folder.path().join("corpus.jsonl"), folder.path().join("out"));
/// std::fs::write(&corpus, r#"{"text": "The cat sat"}"#)?;
/// let options = Options::new().normalize([Normalizer::Lower]);
/// let data = Build::new(Kind::Text, &out).input(&corpus).options(options).run()?.dataset;
///
/// let encoder = Encoder::new(&data)?;
/// let ids = encoder.encode("THE dog sat")?;
/// assert_eq!(encoder.decode(&ids)?, "the <unk> sat");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Encoder {
    /// An owned handle, so that the encoder has no lifetime parameter.
    dataset: Dataset,
    text: TextConfig,
    drops_unknown: bool,
    splitter: Splitter,
    subwords: Option<SubwordTokenizer>,
}

impl Encoder {
    /// Creates an encoder for a dataset, which must have a vocabulary. Loading its tokenizer.json,
    /// if it has one, takes a moment.
    pub fn new(dataset: &Dataset) -> Result<Self> {
        dataset.vocab()?;
        let options = Options::from_manifest(dataset)?;
        let subwords = SubwordTokenizer::from_dataset(dataset, None)?;
        // Not on first use: a process that forked meanwhile would wait for the tables forever.
        subwords.iter().for_each(SubwordTokenizer::prepare);
        let text = TextConfig::new(&options);
        let drops_unknown = VocabConfig::new(&options).drops_unknown;
        Ok(Self {
            dataset: dataset.clone(),
            splitter: Splitter::new(&text),
            text,
            drops_unknown,
            subwords,
        })
    }

    /// Returns the ids of `text` as one row, without markers or a template.
    pub fn encode(&self, text: &str) -> Result<Vec<i32>> {
        if text.len() > crate::util::MAX_RECORD {
            return Err(Error::usage(
                "the text is longer than the limit for a row, 1 GiB. Split it",
            ));
        }
        if let Some(subwords) = &self.subwords {
            let mut rows = EncodedRows::default();
            subwords.encode([self.splitter.normalized(text)], &subwords.workspace(), &mut rows);
            return match rows.failure {
                None => Ok(rows.ids),
                Some((_, cause)) => Err(tokenizer_error("encode this text", &cause)),
            };
        }
        let mut ids = Vec::new();
        let mut scratch = Scratch::default();
        let vocab = self.dataset.vocab()?;
        let row = [[0, text.len() as u32]];
        let (text, words) = self.splitter.split(text, &row, &mut scratch, &mut Vec::new());
        for &[start, end] in words {
            ids.extend(self.id(vocab, &text[start as usize..end as usize])?);
        }
        Ok(ids)
    }

    fn id(&self, vocab: &Vocab, word: &str) -> Result<Option<i32>> {
        Ok(match (vocab.id(word)?, self.drops_unknown) {
            (Some(id), true) if id >= vocab.len_without_added_specials()? => None,
            (None, false) => vocab.special(Role::Unk),
            (id, _) => id,
        })
    }

    /// Converts `ids` to text. With a tokenizer.json, uses its decoder and keeps special tokens.
    /// Otherwise joins the terms with spaces, or with nothing for the character tokenizer.
    pub fn decode(&self, ids: &[i32]) -> Result<String> {
        let vocab = self.dataset.vocab()?;
        let terms = ids.iter().map(|&id| vocab.term(id)).collect::<Result<Vec<_>, _>>()?;
        match &self.subwords {
            Some(subwords) => {
                subwords.decode(ids).map_err(|cause| tokenizer_error("decode these ids", &cause))
            }
            None if self.text.tokenizer == Tokenizer::Chars => Ok(terms.concat()),
            None => Ok(terms.join(" ")),
        }
    }
}

fn tokenizer_error(task: &str, cause: &str) -> Error {
    Error::corpus(format!("the dataset's tokenizer cannot {task}: {cause}"))
}
