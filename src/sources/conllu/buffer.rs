//! Collects the sentences of a block and converts them to columns.

use super::layout::Layout;
use crate::columns::ColumnBuffer;
use crate::error::Result;
use crate::formats::{Sentence, Word};
use crate::sources::encoder::{FirstError, TextEncoder};
use crate::sources::words::{Joined, Sentences};
use crate::sources::{ParseContext, ScanStats};

#[derive(Default)]
pub(super) struct SentenceBuffer<'a> {
    sentence_ids: Vec<&'a str>,
    lengths: Vec<u32>,
    words: Vec<Word<'a>>,
    /// For a file of columns, each word's tags in turn.
    tags: Vec<&'a str>,
}

impl<'a> SentenceBuffer<'a> {
    /// Appends `sentence`, and moves its words out of it.
    pub fn push(&mut self, sentence: &mut Sentence<'a>) {
        self.sentence_ids.push(sentence.id);
        self.lengths.push(sentence.words.len() as u32);
        self.words.append(&mut sentence.words);
        self.tags.append(&mut sentence.tags);
    }

    /// Returns a buffer for each of [`Layout::columns`], and the first sentence that cannot be encoded.
    pub fn to_columns(
        &self,
        layout: &Layout,
        encoder: &TextEncoder,
        context: ParseContext,
        stats: &mut ScanStats,
    ) -> Result<(Vec<ColumnBuffer>, FirstError)> {
        type Field<'a> = fn(&Word<'a>) -> &'a str;
        let all = |field: Field<'a>| self.words.iter().map(field);
        let (sentences, ([ids, spelling], failure)) = Sentences::encode(
            all(|word| word.form),
            &self.lengths,
            encoder,
            context,
            &mut stats.words,
        )?;
        let mut tags = Vec::from_iter(
            layout.lower.iter().map(|steps| Joined::new(all(|word| word.form), steps)),
        );
        if layout.is_treebank() {
            let fields: [Field; 3] = [|word| word.upos, |word| word.xpos, |word| word.deprel];
            tags.extend(fields.map(|field| Joined::new(all(field), &[])));
            if context.counted {
                stats.treebank.add_tag_pairs(self.words.iter().map(|word| (word.xpos, word.upos)));
            }
        } else {
            let count = layout.tag_names.len();
            let column =
                |number| Joined::new(self.tags.iter().copied().skip(number).step_by(count), &[]);
            tags.extend((0..count).map(column));
        }
        let mut columns = vec![ids];
        // A subword tokenizer has no counter, so the tables of tags are counted from the end.
        for (counter, tags) in (context.counters.len() - tags.len()..).zip(tags) {
            columns.push(sentences.at_first_pieces(tags.intern(counter, context)?));
        }
        columns.extend(
            layout
                .has_heads
                .then(|| sentences.heads(self.words.iter().map(|word| word.head).collect())),
        );
        columns.extend(layout.has_pieces.then(|| sentences.word_numbers()));
        columns.push(spelling);
        let strings = |field| ColumnBuffer {
            string_counts: self.lengths.clone(),
            ..ColumnBuffer::strings(all(field))
        };
        if layout.is_treebank() {
            let fields: [Field; 3] = [|word| word.form, |word| word.lemma, |word| word.feats];
            columns.push(ColumnBuffer::strings(&self.sentence_ids));
            columns.extend(fields.map(strings));
        } else {
            columns.push(strings(|word| word.form));
        }
        Ok((columns, failure))
    }
}
