//! Before a build: its inputs, its options and its imported tables, which depend on each other.

use shardc_reader::format::manifest::{Counts, LABEL, Manifest, VOCAB};
use shardc_reader::view::Available;

use super::{Identity, Meter, Staging};
use crate::input::{self, Found, Unpacker};
use crate::source::Source;
use crate::vocab::{self, TermList};
use crate::{Kind, Options, Result, Tree};

pub(super) struct Settled {
    /// As they take effect.
    pub options: Options,
    pub identity: Identity,
    pub source: Box<dyn Source>,
    pub found: Found,
    /// About the imported tables.
    pub notes: Vec<String>,
}

pub(super) fn settle(
    kind: Kind,
    given: &Options,
    unpacker: &Unpacker,
    staging: &Staging,
    meter: &Meter,
) -> Result<Settled> {
    let listing = input::discover(given, &unpacker.filter, staging.output(), staging.scratch())?;
    let mut found = kind.arrange(listing, given, unpacker, staging.scratch(), meter)?.finish();
    let mut imported = vocab::import(given, staging.scratch(), meter)?;
    let options = given.resolve(kind, &found.splits, imported.lender.as_ref())?;
    let notes = imported.adapt(given, &options)?;
    let identity = Identity::new(kind, &options, &imported);

    let words = imported.tables.get(VOCAB);
    let mut available = available(&options, words);
    let source = kind.source(&options, imported.tables, &mut found)?;
    // A view that cannot be had is refused before the work, not after it.
    available.labels = source.columns().iter().any(|column| column.name == LABEL);
    options.view.iter().try_for_each(|view| view.check(&available))?;
    Ok(Settled { options, identity, source, found, notes })
}

fn available(options: &Options, words: Option<&TermList>) -> Available {
    Available {
        roles: match words {
            Some(list) => list.specials.keys().copied().collect(),
            None => options.specials.iter().map(|(role, _)| *role).collect(),
        },
        tree: words.is_some_and(|list| list.tree.is_some()) || options.tree != Some(Tree::None),
        vectors: words.is_some_and(|list| list.vectors.is_some()),
        labels: false,
    }
}

/// Says so if an imported vocabulary misses nearly all of the text.
pub(super) fn misfit_note(manifest: &Manifest, options: &Options) -> Option<String> {
    options.vocab.as_ref().or(options.embeddings.as_ref())?;
    let mut all = Counts::default();
    manifest.splits.iter().for_each(|split| all += split.counts);
    let share = all.unknown_share();
    (share > 0.9).then(|| {
        let flag = options.lending_flag();
        let layout = options.vocab.as_ref().filter(|path| path.is_file());
        format!(
            "{:.0}% of the tokens are not in the {flag}. Check that {}its words were split and \
             normalised as this text is",
            100.0 * share,
            layout.map_or("", |_| "it has one word a line, and that ")
        )
    })
}
