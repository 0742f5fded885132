//! Defines the options that each preset stands for.

use shardc_reader::Role;

use super::Options;
use super::choices::{Blank, Lower, Normalizer, Oov, Preset, SpacedWords, Tokenizer, Tree};
use super::resolve::SPECIALS;
use super::split_names::TRAIN;

impl Preset {
    pub(super) fn options(self) -> Options {
        match self {
            // The original keeps words seen more than 50 times.
            Self::Imikolov => Options::new()
                .min_count(51)
                .count_splits([TRAIN, "valid"])
                .count_markers(true)
                .special(Role::Pad, "")
                .blank(Blank::Keep),
            // The original keeps words seen more than 5 times, and has no specials.
            Self::PaddleWord2vec => SPECIALS
                .iter()
                .fold(Options::new(), |options, &(role, _)| options.special(role, ""))
                .cr_ends_line(true)
                .normalize([Normalizer::Letters])
                .min_count(6)
                .oov(Oov::Drop)
                .tree(Tree::Huffman)
                .blank(Blank::Keep),
            Self::Opennlp => Options::new()
                .lossy(true)
                .normalize([Normalizer::Lower])
                .tokenizer(Tokenizer::Space)
                .max_words(20_000)
                .oov(Oov::Drop)
                .blank(Blank::Keep),
            Self::Syntaxnet => Options::new()
                .normalize([Normalizer::Digits])
                .lower(Lower::Ascii)
                .spaced_words(SpacedWords::Unk),
        }
    }
}
