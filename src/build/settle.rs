//! Before a build: its options and its `--vocab`, which depend on each other.

use std::path::PathBuf;

use shardc_reader::format::manifest::{Counts, Manifest};

use crate::options::{Lender, TRAIN};
use crate::vocab::{self, TermList};
use crate::{Options, Result, Tree};

pub(super) struct Settled {
    /// As they take effect.
    pub options: Options,
    pub imported: Option<TermList>,
    /// How the vocabulary will differ from the imported one.
    pub notes: Vec<String>,
}

pub(super) fn settle(given: &Options, inputs: &[PathBuf]) -> Result<Settled> {
    let mut options = given.clone();
    options.splits.splice(..0, inputs.iter().map(|input| (TRAIN.into(), input.clone())));
    let imported = given.vocab.as_ref().map(|path| vocab::import(path, given));
    let (mut imported, lender) = imported.transpose()?.unzip();
    let (options, mut notes) = (options.resolve(lender.as_ref())?, Vec::new());
    if let Some(list) = &mut imported {
        let (first, added) = (list.len(), list.add_specials(&options.specials)?);
        if !added.is_empty() {
            notes.push(format!(
                "the --vocab lacks {}, now added from id {first} on. --special ROLE=TERM gives a \
                 role to one of its own terms, and --special ROLE= leaves a role out",
                added.join(" ")
            ));
        }
        list.tree.take_if(|_| given.tree == Some(Tree::None));
        let is_dictionary = matches!(lender, Some(Lender::File { has_counts: true, .. }));
        if is_dictionary && list.tree.is_none() && options.tree == Some(Tree::Huffman) {
            notes.push(
                "the --vocab has no _ptable and _pcode beside it, so it gets a new Huffman tree. \
                 For a model that Paddle trained, give --tree=paddle"
                    .into(),
            );
        }
    }
    // A view that cannot be had is refused before the work, not after it.
    if let Some(view) = &options.view {
        let has_role = |role| match &imported {
            Some(list) => list.specials.contains_key(&role),
            None => options.specials.iter().any(|(other, _)| *other == role),
        };
        let lends_tree = imported.as_ref().is_some_and(|list| list.tree.is_some());
        view.check(has_role, lends_tree || options.tree != Some(Tree::None))?;
    }
    Ok(Settled { options, imported, notes })
}

/// Says so if an imported vocabulary misses nearly all of the text.
pub(super) fn misfit_note(manifest: &Manifest) -> Option<String> {
    let mut all = Counts::default();
    manifest.splits.iter().for_each(|split| all += split.counts);
    let share = all.unknown_share();
    (share > 0.9).then(|| {
        format!(
            "{:.0}% of the tokens are not in the --vocab. Check that it has one word a line, and \
             that it was made with this --tokenizer and --normalize",
            100.0 * share
        )
    })
}
