//! Unigram, the model of T5 and XLM-R: finds the tokens whose scores have the highest sum.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::trie::{LazyTrie, ROOT};
use super::{Output, Settings, Token, no_unknown};
use crate::tokenize::subwords::vocab::ModelVocab;

/// How much less than the rarest token an unknown character scores.
const UNKNOWN_PENALTY: f64 = 10.0;

pub(in crate::tokenize::subwords) struct Unigram {
    pub(super) trie: LazyTrie,
    unknown: Option<u32>,
    unknown_score: f64,
    /// The token for each byte of an unknown character, if the model uses those.
    byte_tokens: Option<Vec<Option<u32>>>,
}

/// The best way to reach a position in a word.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct BestPath {
    score: f64,
    /// The last token's id, and its length, which is 0 if no path reaches the position yet.
    id: u32,
    length: u32,
}

impl BestPath {
    /// Keeps the earlier path on a tie. Returns whether `other` is better.
    #[inline(always)]
    fn improve(&mut self, other: Self) -> bool {
        let is_better = (self.length == 0) | (other.score > self.score);
        *self = std::hint::select_unpredictable(is_better, other, *self);
        is_better
    }
}

impl Unigram {
    pub(super) fn new(
        settings: &Settings,
        vocab: Arc<ModelVocab>,
        hidden: BTreeSet<u32>,
    ) -> Result<Self, String> {
        if let Some(id) = settings.unk_id.filter(|&id| id >= vocab.id_count()) {
            return Err(format!("its unk_id is {id}, which no token has"));
        }
        let lowest = vocab.scores.iter().copied().fold(f64::INFINITY, f64::min);
        Ok(Self {
            unknown: settings.unk_id,
            unknown_score: lowest - UNKNOWN_PENALTY,
            byte_tokens: (settings.byte_fallback == Some(true)).then(|| vocab.byte_tokens()),
            trie: LazyTrie::new(vocab, hidden),
        })
    }

    pub(super) fn encode(&self, word: &str, at: usize, output: &mut Output) -> Result<(), String> {
        let Output { tokens, paths, .. } = output;
        self.find_paths(word, paths)?;
        // The path is read from the end of the word, so the tokens are appended in reverse.
        let before = tokens.len();
        let is_unknown = |path: &BestPath| Some(path.id) == self.unknown;
        let mut end = word.len();
        while end > 0 {
            let last = &paths[end];
            let mut start = end - last.length as usize;
            let token = |id, start| Token::new(id, at + start..at + end);
            if is_unknown(last) {
                while start > 0 && is_unknown(&paths[start]) {
                    start -= paths[start].length as usize;
                }
                let ids = self.spell_unknown(&word.as_bytes()[start..end]);
                match ids {
                    Some(ids) => tokens.extend(ids.into_iter().rev().map(|id| token(id, start))),
                    None => tokens.push(token(last.id, start)),
                }
            } else {
                tokens.push(token(last.id, start));
            }
            end = start;
        }
        tokens[before..].reverse();
        Ok(())
    }

    /// Fills `paths` with the best path to each position, by the Viterbi algorithm.
    fn find_paths(&self, word: &str, paths: &mut Vec<BestPath>) -> Result<(), String> {
        let trie = self.trie.get();
        let scores = &self.trie.vocab.scores[..];
        paths.clear();
        paths.resize(word.len() + 1, BestPath::default());
        for (start, c) in word.char_indices() {
            let paths = &mut paths[start..];
            let so_far = paths[0].score;
            let mut is_known = false;
            trie.for_each_prefix(ROOT, &word.as_bytes()[start..], |length, id| {
                let score = scores[id as usize] + so_far;
                paths[length].improve(BestPath { score, id, length: length as u32 });
                is_known |= length == c.len_utf8();
            });
            if !is_known {
                let score = self.unknown_score + so_far;
                let id = self.unknown.unwrap_or_default();
                let path = BestPath { score, id, length: c.len_utf8() as u32 };
                if paths[c.len_utf8()].improve(path) {
                    self.unknown.ok_or_else(no_unknown)?;
                }
            }
        }
        Ok(())
    }

    /// Returns the ids for a run of unknown characters, if the run is a token or its bytes are.
    fn spell_unknown(&self, run: &[u8]) -> Option<Vec<u32>> {
        self.trie.get().id(run).map(|id| vec![id]).or_else(|| {
            let byte_tokens = self.byte_tokens.as_ref()?;
            run.iter().map(|&byte| byte_tokens[usize::from(byte)]).collect()
        })
    }
}
