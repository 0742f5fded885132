//! Before a build: its inputs, its options and its imported tables, which depend on each other.

use std::path::PathBuf;

use shardc_reader::format::manifest::{Counts, LABEL, Manifest, VOCAB};
use shardc_reader::view::DatasetCapabilities;

use super::cache::Fingerprinter;
use crate::Result;
use crate::input::{InputSet, Listing};
use crate::options::{Kind, Options, Tokenizer, Tree};
use crate::sources::{Holdout, ScanStats, SetupContext, Source};
use crate::vocab::{self, TermList};

pub(super) struct Resolved {
    /// As they take effect.
    pub options: Options,
    pub identity: Fingerprinter,
    pub source: Box<dyn Source>,
    pub input_set: InputSet,
    /// About the imported tables.
    pub notes: Vec<String>,
}

pub(super) fn settle(
    kind: Kind,
    given: &Options,
    listing: Listing,
    setup: SetupContext,
) -> Result<Resolved> {
    vocab::import_paths(given).iter().for_each(|path| _ = setup.tracker.track(path));
    let input_set = kind.arrange(listing, given, setup)?;
    Holdout::check(given, &input_set.splits)?;
    prepare(kind, given, input_set, setup)
}

/// The rest of that, once the inputs are arranged. A cluster's executors do it too.
pub(super) fn prepare(
    kind: Kind,
    given: &Options,
    mut input_set: InputSet,
    setup: SetupContext,
) -> Result<Resolved> {
    let SetupContext { scratch, loading, tracker, .. } = setup;
    let mut imported =
        vocab::import(given, input_set.datasets.first().map(PathBuf::as_path), scratch, loading)?;
    let options = given.resolve(kind, &input_set.splits, imported.inherited.as_ref())?;
    let notes = imported.apply_options(given, &options)?;
    let identity = Fingerprinter::new(kind, &options, &imported);

    let available = available(&options, imported.tables.get(VOCAB));
    let source = kind.source(&options, imported, &mut input_set, setup)?;
    tracker.check_outside_output()?;
    // A view that cannot be had is refused before the work, not after it.
    let columns = source.columns(&ScanStats::default());
    let ids = columns.iter().find(|column| column.is_ids());
    let available = DatasetCapabilities {
        ids: ids.is_some(),
        vocab: ids.is_some_and(|ids| ids.table.is_some()),
        labels: columns.iter().any(|column| column.table.as_deref() == Some(LABEL)),
        ..available
    };
    options.view.iter().try_for_each(|view| view.check(&available))?;
    Ok(Resolved { options, identity, source, input_set, notes })
}

/// But for what the columns tell.
fn available(options: &Options, words: Option<&TermList>) -> DatasetCapabilities {
    DatasetCapabilities {
        roles: match words {
            Some(list) => list.specials.keys().copied().collect(),
            None => options.specials.iter().map(|(role, _)| *role).collect(),
        },
        template_len: words
            .and_then(|list| list.tokenizer.as_ref())
            .map_or(0, |t| t.template.margin()),
        tree: words.is_some_and(|list| list.tree.is_some())
            || options.tree.is_some_and(|tree| tree != Tree::None),
        vectors: words.is_some_and(|list| list.vectors.is_some()),
        ..DatasetCapabilities::default()
    }
}

/// Says so if an imported vocabulary misses nearly all of the text, or vectors miss much of a text that
/// was taken as it is.
pub(super) fn misfit_note(manifest: &Manifest, options: &Options) -> Option<String> {
    options.vocab.as_ref().or(options.embeddings.as_ref())?;
    let mut all = Counts::default();
    manifest.splits.iter().for_each(|split| all += split.counts);
    let share = all.unknown_share();
    let is_raw = options.normalize.as_ref().is_none_or(Vec::is_empty)
        && options.tokenizer == Some(Tokenizer::Whitespace);
    if options.embeddings.is_some() && is_raw && (0.2..=0.9).contains(&share) {
        return Some(format!(
            "{:.0}% of the tokens are not in the --embeddings. If its words are in small letters and \
             without punctuation, as GloVe's are, add --normalize lower --tokenizer words",
            100.0 * share
        ));
    }
    (share > 0.9).then(|| {
        let flag = options.vocab_flag();
        let layout = options.vocab.as_ref().filter(|path| path.is_file());
        format!(
            "{:.0}% of the tokens are not in the {flag}. Check that {}its words were split and \
             normalised as this text is",
            100.0 * share,
            layout.map_or("", |_| "it has one word a line, and that ")
        )
    })
}
