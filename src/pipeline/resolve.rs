//! The resolve step: decides the inputs, the options and the source, which depend on each other.
//! For example, an input that is a dataset brings a vocabulary, and that brings a tokenizer.

use std::path::PathBuf;

use shardc_reader::format::manifest::{Counts, LABEL, Manifest, VOCAB};
use shardc_reader::view::DatasetCapabilities;

use super::job::Job;
use crate::arrange;
use crate::error::Result;
use crate::input::{InputSet, Listing};
use crate::options::{Config, Tokenizer, Tree, VocabConfig, VocabImport};
use crate::pipeline::cache::Fingerprinter;
use crate::progress::ProgressTracker;
use crate::sources::{Holdout, ScanStats, SetupContext, Source};
use crate::storage;
use crate::vocab::{self, TermList};

/// Everything that is decided before the scan.
pub(super) struct Resolved {
    pub config: Config,
    pub fingerprinter: Fingerprinter,
    pub source: Box<dyn Source>,
    pub input_set: InputSet,
    /// Notes about the imported vocabulary.
    pub vocab_notes: Vec<String>,
}

/// Arranges the `listing` into splits, and opens the source.
pub(super) fn resolve(
    job: &Job,
    mut listing: Listing,
    progress: &ProgressTracker,
) -> Result<Resolved> {
    let setup = job.setup_context(progress);
    let config = &job.input_reader.config;
    vocab::import_paths(&job.given).iter().for_each(|path| _ = job.tracker.track(path));
    arrange::arrange(&mut listing, &job.input_reader, setup.spooler(), &job.tracker)?;
    if let Some(add_inputs) = job.kind.spec().add_inputs {
        add_inputs(&mut listing, setup)?;
    }
    let mut input_set = listing.finish(config)?;
    input_set.resolve_listed_members(setup.spooler())?;
    Holdout::check(config, &input_set.splits)?;
    open_source(job, input_set, setup)
}

/// Imports the vocabulary, resolves the options, and opens the source. A cluster's executors start
/// here, with the driver's `input_set`.
pub(super) fn open_source(
    job: &Job,
    mut input_set: InputSet,
    setup: SetupContext,
) -> Result<Resolved> {
    let Job { kind, given, .. } = job;
    let dataset = input_set.datasets.first().map(PathBuf::as_path);
    let mut imported = vocab::import(given, dataset, setup.scratch, setup.progress)?;
    let options =
        given.resolve(kind.spec().options, &input_set.splits, imported.inherited.as_ref())?;
    let vocab_notes = imported.apply_options(given, &options)?;
    let fingerprinter = Fingerprinter::new(*kind, &options, &imported);
    let config = Config::new(job.input_reader.config.clone(), &options);
    let from_vocab = vocab_capabilities(&config.vocab, imported.tables.get(VOCAB));
    let source = (kind.spec().open)(&config, imported, &mut input_set, setup)?;
    setup.tracker.check_outside_output()?;

    // Refuse a view that the dataset cannot have before the work, not after it.
    if let Some(view) = &config.view {
        let columns = source.schema(&ScanStats::default()).columns;
        let ids = columns.iter().find(|column| column.is_ids());
        view.check(&DatasetCapabilities {
            ids: ids.is_some(),
            stored_end: ids.is_some_and(|ids| ids.markers.end),
            vocab: ids.is_some_and(|ids| ids.table.is_some()),
            labels: columns.iter().any(|column| column.table.as_deref() == Some(LABEL)),
            ..from_vocab
        })?;
    }
    Ok(Resolved { config, fingerprinter, source, input_set, vocab_notes })
}

/// Returns what the vocabulary will offer to a view. `words` is the imported one, if any.
fn vocab_capabilities(config: &VocabConfig, words: Option<&TermList>) -> DatasetCapabilities {
    let tokenizer = words.and_then(|list| list.tokenizer.as_ref());
    DatasetCapabilities {
        roles: match words {
            Some(list) => list.specials.keys().copied().collect(),
            None => config.specials.iter().map(|(role, _)| *role).collect(),
        },
        template_len: tokenizer.map_or(0, |tokenizer| tokenizer.template.margin()),
        tree: words.is_some_and(|list| list.tree.is_some()) || config.tree != Tree::None,
        vectors: words.is_some_and(|list| list.vectors.is_some()),
        ..DatasetCapabilities::default()
    }
}

/// Returns a note if an imported vocabulary lacks nearly all of the text's tokens, or if embeddings
/// lack many tokens of a text that was not normalised.
pub(super) fn coverage_note(manifest: &Manifest, config: &Config) -> Option<String> {
    let mut counts = Counts::default();
    manifest.splits.iter().for_each(|split| counts += split.counts);
    let unknown = counts.unknown_share();
    let is_raw = config.text.normalize.is_empty() && config.text.tokenizer == Tokenizer::Whitespace;
    let (flag, is_word_list) = match config.vocab.import.as_ref()? {
        VocabImport::Tokenizer => return None,
        VocabImport::Embeddings if is_raw && (0.2..=0.9).contains(&unknown) => {
            return Some(format!(
                "{:.0}% of the tokens are not in the --embeddings. If its words are lowercase and \
                 without punctuation, as in GloVe, add --normalize lower --tokenizer words",
                100.0 * unknown
            ));
        }
        VocabImport::Embeddings => ("--embeddings", false),
        VocabImport::Vocab(path) => ("--vocab", storage::is_file(path)),
    };
    (unknown > 0.9).then(|| {
        format!(
            "{:.0}% of the tokens are not in the {flag}. Check that {}its words were tokenized \
             and normalized in the same way as this text",
            100.0 * unknown,
            if is_word_list { "it has one word per line, and that " } else { "" }
        )
    })
}
