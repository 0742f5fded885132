//! Byte-pair encoding: starts from a token for each character or byte, and merges neighbours.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::merge_table::{self, MergeTable};
use super::merging::merge_with_heap;
use super::{Output, Settings, Token, no_unknown};
use crate::tokenize::subwords::file::TokenPair;
use crate::tokenize::subwords::vocab::ModelVocab;

/// The character that stands for each byte in a byte-level vocabulary. Printable Latin-1 stands
/// for itself, and the other bytes are numbered from U+0100, so a space is `Ġ`.
const BYTE_CHARS: [char; 256] = {
    let mut chars = ['\0'; 256];
    let mut unprintable = 0;
    let mut byte = 0;
    while byte < 256 {
        chars[byte] = byte as u8 as char;
        if !matches!(byte, 0x21..=0x7e | 0xa1..=0xac | 0xae..) {
            chars[byte] = char::from_u32(0x100 + unprintable).unwrap();
            unprintable += 1;
        }
        byte += 1;
    }
    chars
};

pub(in crate::tokenize::subwords) struct Bpe {
    vocab: Arc<ModelVocab>,
    pub(super) merges: MergeTable,
    hidden: BTreeSet<u32>,
    /// The merges that give no hidden token, if some do.
    visible_merges: Option<MergeTable>,
    /// The id of each of [`BYTE_CHARS`].
    byte_ids: [Option<u32>; 256],

    /// The token for each byte of an unknown character, if the model uses those.
    byte_tokens: Option<Vec<Option<u32>>>,
    /// `None` if the model names no unknown token, and `Some(None)` if the vocabulary lacks it.
    unknown: Option<Option<u32>>,
    /// Whether a run of unknown characters is one token.
    fuses_unknown: bool,
    /// Whether a word that is in the vocabulary is one token, whatever the merges would make of it.
    ignores_merges: bool,
    /// What a token starts with if it continues a word, and ends with if it ends one.
    prefix: String,
    suffix: String,
}

impl Bpe {
    pub(super) fn new(
        settings: &Settings,
        vocab: Arc<ModelVocab>,
        merges: &[TokenPair],
        hidden: BTreeSet<u32>,
    ) -> Result<Self, String> {
        let prefix = settings.continuing_subword_prefix.clone().unwrap_or_default();
        let mut list = merge_table::merge_ids(merges, &vocab, &prefix)?;
        let merges = MergeTable::new(&list);
        let count = list.len();
        list.retain(|[.., result]| !hidden.contains(result));
        let byte_ids = BYTE_CHARS.map(|c| vocab.id(c.encode_utf8(&mut [0; 4])));

        Ok(Self {
            visible_merges: (list.len() < count).then(|| MergeTable::new(&list)),
            byte_tokens: (settings.byte_fallback == Some(true)).then(|| vocab.byte_tokens()),
            unknown: settings.unk_token.as_deref().map(|token| vocab.id(token)),
            fuses_unknown: settings.fuse_unk == Some(true),
            ignores_merges: settings.ignore_merges == Some(true),
            suffix: settings.end_of_word_suffix.clone().unwrap_or_default(),
            vocab,
            merges,
            hidden,
            byte_ids,
            prefix,
        })
    }

    pub(super) fn encode(&self, word: &str, at: usize, output: &mut Output) -> Result<(), String> {
        if let Some(id) = self.ignores_merges.then(|| self.visible_id(word)).flatten() {
            output.tokens.push(Token::new(id, at..at + word.len()));
            return Ok(());
        }
        let chars = word.char_indices().map(|(i, c)| (c, at + i..at + i + c.len_utf8()));
        self.encode_chars(chars, output)
    }

    /// Works like [`super::Model::encode`], but sees each byte of `word` as one character.
    pub fn encode_bytes(&self, word: &[u8], at: usize, output: &mut Output) -> Result<(), String> {
        let chars = (at..).zip(word).map(|(at, &byte)| (BYTE_CHARS[usize::from(byte)], at..at + 1));
        let Output { tokens, spelling, .. } = output;
        if self.ignores_merges {
            spelling.clear();
            spelling.extend(chars.clone().map(|(c, _)| c));
            if let Some(id) = self.visible_id(spelling) {
                tokens.push(Token::new(id, at..at + word.len()));
                return Ok(());
            }
        }
        let before = tokens.len();
        let token = |(at, &byte)| Some(Token::new(self.byte_ids[usize::from(byte)]?, at..at + 1));
        tokens.extend((at..).zip(word).map_while(token));
        if tokens.len() - before < word.len() || self.has_affixes() {
            tokens.truncate(before);
            return self.encode_chars(chars, output);
        }
        self.merge_from(before, output);
        Ok(())
    }

    fn has_affixes(&self) -> bool {
        !self.prefix.is_empty() || !self.suffix.is_empty()
    }

    fn visible_id(&self, token: &str) -> Option<u32> {
        self.vocab.id(token).filter(|id| !self.hidden.contains(id))
    }

    /// Encodes a word that is given as its characters, each with its place in the text.
    fn encode_chars(
        &self,
        chars: impl Iterator<Item = (char, Range<usize>)>,
        output: &mut Output,
    ) -> Result<(), String> {
        let before = output.tokens.len();
        self.push_unmerged(chars, output)?;
        self.merge_from(before, output);
        Ok(())
    }

    /// Merges the tokens from `first` on as one word, or queues them for [`super::Model::finish`].
    fn merge_from(&self, first: usize, Output { tokens, merger, .. }: &mut Output) {
        let Some(visible_merges) = &self.visible_merges else {
            return merger.words.push(first..tokens.len());
        };
        // A hidden token may be a step towards a longer one, so all merges are tried first.
        let word = &mut tokens[first..];
        let unmerged = word.to_vec();
        merge_with_heap(&self.merges, word);
        let mut merged = word.iter().zip(&unmerged).filter(|(after, before)| after.id != before.id);
        if merged.any(|(token, _)| self.hidden.contains(&token.id)) {
            word.copy_from_slice(&unmerged);
            merge_with_heap(visible_merges, word);
        }
    }

    fn push_unmerged(
        &self,
        chars: impl Iterator<Item = (char, Range<usize>)>,
        Output { tokens, dropped, spelling, .. }: &mut Output,
    ) -> Result<(), String> {
        let mut chars = chars.enumerate().peekable();
        // As in the library, an unknown token is put after any byte tokens that follow it.
        let mut unknown: Option<Token> = None;
        while let Some((index, (c, place))) = chars.next() {
            spelling.clear();
            spelling.extend((index > 0).then_some(&self.prefix[..]));
            spelling.push(c);
            spelling.extend(chars.peek().is_none().then_some(&self.suffix[..]));
            let byte_token = |byte| self.byte_tokens.as_ref()?[usize::from(byte)];
            if let Some(id) = self.vocab.id(spelling) {
                tokens.extend(unknown.take());
                tokens.push(Token::new(id, place));
            } else if spelling.bytes().all(|byte| byte_token(byte).is_some()) {
                let ids = spelling.bytes().filter_map(byte_token);
                tokens.extend(ids.map(|id| Token::new(id, place.clone())));
            } else if let Some(run) = unknown.as_mut().filter(|_| self.fuses_unknown) {
                run.end = place.end as u32;
            } else if let Some(id) = self.unknown {
                tokens.extend(unknown.replace(Token::new(id.ok_or_else(no_unknown)?, place)));
            } else {
                *dropped += 1;
            }
        }
        tokens.extend(unknown);
        Ok(())
    }

    /// Returns the characters that a merge may join to a `space` after them. A word can be cut
    /// between any other character and a `space` without changing its tokens. Returns `None` if no
    /// such cut is safe.
    pub fn chars_that_join(&self, space: char) -> Option<BTreeSet<char>> {
        let has_all_bytes = self.byte_tokens.as_ref().is_some_and(|ids| !ids.contains(&None));
        let may_drop = self.unknown.is_none() && !has_all_bytes;
        self.vocab.id(space.encode_utf8(&mut [0; 4]))?;
        if may_drop || self.ignores_merges || self.has_affixes() {
            return None;
        }
        // These tokens stand for characters that they do not spell.
        let ids = self.byte_tokens.iter().flatten().chain(&self.unknown).flatten();
        let stand_ins = Vec::from_iter(ids.filter_map(|&id| self.vocab.token(id)));
        let mut chars = BTreeSet::new();
        for (token, _) in self.vocab.iter() {
            for before in token.match_indices(space).map(|(at, _)| &token[..at]) {
                let Some(c) = before.chars().next_back().filter(|&c| c != space) else { continue };
                if stand_ins.iter().any(|stand_in| before.ends_with(stand_in)) {
                    return None;
                }
                chars.insert(c);
            }
        }
        stand_ins.iter().all(|stand_in| !stand_in.ends_with(space)).then_some(chars)
    }
}
