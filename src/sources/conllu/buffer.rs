//! Collects the sentences of a block and converts them to columns.

use super::stats::TreebankStats;
use crate::columns::ColumnBuffer;
use crate::error::Result;
use crate::formats::{Sentence, Word};
use crate::options::Normalizer;
use crate::sources::ParseContext;
use crate::tokenize::{Span, normalize};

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
        parse_context: ParseContext,
    ) -> Result<(Vec<ColumnBuffer>, TreebankStats)> {
        type Field<'a> = fn(&Word<'a>) -> &'a str;
        let coded: [(Field, &[Normalizer]); 5] = [
            (|word| word.form, &normalizers[0]),
            (|word| word.form, &normalizers[1]),
            (|word| word.upos, &[]),
            (|word| word.xpos, &[]),
            (|word| word.deprel, &[]),
        ];
        let mut columns = Vec::new();
        let mut stats = TreebankStats::default();
        let mut text = String::new();
        let mut spans = Vec::<Span>::new();
        for ((field, normalizers), counter) in coded.into_iter().zip(parse_context.counters) {
            text.clear();
            spans.clear();
            for word in &self.words {
                let start = text.len();
                text += field(word);
                normalize(normalizers, &mut text, start);
                spans.push([start as u32, text.len() as u32]);
            }
            if parse_context.counted && columns.is_empty() {
                stats.add_words(&text, &spans);
                stats.add_tag_pairs(self.words.iter().map(|word| (word.xpos, word.upos)));
            }
            let mut ids = Vec::with_capacity(spans.len());
            counter.intern(text.as_bytes(), &spans, parse_context.counted, &mut ids)?;
            columns.push(ColumnBuffer::lists(ids, self.lengths.clone()));
        }
        let heads = self.words.iter().map(|word| word.head).collect();
        columns.extend([
            ColumnBuffer::lists(heads, self.lengths.clone()),
            ColumnBuffer::strings(&self.sentence_ids),
        ]);
        let plain: [Field; 3] = [|word| word.form, |word| word.lemma, |word| word.feats];
        columns.extend(plain.map(|field| ColumnBuffer {
            string_counts: self.lengths.clone(),
            ..ColumnBuffer::strings(self.words.iter().map(field))
        }));
        Ok((columns, stats))
    }
}
