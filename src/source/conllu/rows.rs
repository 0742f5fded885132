//! Collects the sentences of a block and converts them to columns.

use super::TreebankStats;
use super::sentence::{Sentence, Word};
use crate::cells::Cells;
use crate::source::Reading;
use crate::tokenize::{Span, normalize};
use crate::{Normalizer, Result};

#[derive(Default)]
pub(super) struct SentenceBuffer<'a> {
    sentence_ids: Vec<&'a str>,
    lengths: Vec<u32>,
    pub words: Vec<Word<'a>>,
}

impl<'a> SentenceBuffer<'a> {
    /// Appends `sentence`, and moves its words out of it.
    pub fn push(&mut self, sentence: &mut Sentence<'a>) {
        self.sentence_ids.push(sentence.id);
        self.lengths.push(sentence.words.len() as u32);
        self.words.append(&mut sentence.words);
    }

    /// Returns the source's columns and the block's statistics. `normalizers` has those of `ids`
    /// and of `lower`.
    pub fn to_columns(
        &self,
        normalizers: &[Vec<Normalizer>; 2],
        reading: Reading,
    ) -> Result<(Vec<Cells>, TreebankStats)> {
        type Field<'a> = fn(&Word<'a>) -> &'a str;
        let coded: [(Field, &[Normalizer]); 5] = [
            (|word| word.form, &normalizers[0]),
            (|word| word.form, &normalizers[1]),
            (|word| word.upos, &[]),
            (|word| word.xpos, &[]),
            (|word| word.deprel, &[]),
        ];
        let (mut columns, mut findings) = (Vec::new(), TreebankStats::default());
        let (mut text, mut spans) = (String::new(), Vec::<Span>::new());
        for ((field, normalizers), lexicon) in coded.into_iter().zip(reading.lexicons) {
            text.clear();
            spans.clear();
            for word in &self.words {
                let start = text.len();
                text += field(word);
                normalize(normalizers, &mut text, start);
                spans.push([start as u32, text.len() as u32]);
            }
            if reading.counted && columns.is_empty() {
                findings.add_words(&text, &spans);
                findings.add_tag_pairs(self.words.iter().map(|word| (word.xpos, word.upos)));
            }
            let mut ids = Vec::with_capacity(spans.len());
            lexicon.intern(text.as_bytes(), &spans, reading.counted, &mut ids)?;
            columns.push(Cells::lists(ids, self.lengths.clone()));
        }
        let heads = self.words.iter().map(|word| word.head).collect();
        columns.extend([
            Cells::lists(heads, self.lengths.clone()),
            Cells::strings(&self.sentence_ids),
        ]);
        let plain: [Field; 3] = [|word| word.form, |word| word.lemma, |word| word.feats];
        columns.extend(plain.map(|field| Cells {
            string_counts: self.lengths.clone(),
            ..Cells::strings(self.words.iter().map(field))
        }));
        Ok((columns, findings))
    }
}
