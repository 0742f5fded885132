//! Plan, count and encode, one after the other.

use std::path::Path;

use shardc_reader::Role;
use shardc_reader::format::manifest::{self, Manifest};

use super::ledger::Ledger;
use super::spill::Spill;
use super::{Context, Identity, VERSION, count, encode, plan, tables};
use crate::Result;

/// Writes the shards and tables into `folder`.
pub(super) fn compile(
    context: &Context,
    identity: &Identity,
    scratch: &Path,
    folder: &Path,
    notes: &mut Vec<String>,
) -> Result<(Manifest, Ledger)> {
    let pieces = plan::plan(context)?;

    let recipes = context.source.tables();
    let threads = context.threads.current_num_threads();
    let bytes = context.input_bytes();
    let lexicons = recipes.iter().map(|(_, recipe)| recipe.lexicon(threads, bytes));
    let lexicons: Vec<_> = context.threads.install(|| lexicons.collect());
    let spill = Spill::new(scratch, threads)?;
    let counted = count::count(context, &pieces, &lexicons, &spill);
    context.meter.check()?;
    let ledger = Ledger::new(context, &pieces, counted)?;

    let (mut vocabularies, mut recoders) = (Vec::new(), Vec::new());
    for ((name, recipe), lexicon) in recipes.into_iter().zip(lexicons) {
        let apply = || recipe.apply(lexicon.finish(), ledger.counted_rows);
        let (vocabulary, recoder) = context.threads.install(apply)?;
        recoders.push(recoder);
        vocabularies.push((name, vocabulary));
    }
    notes.extend(ledger.notes(context));
    context.source.finish(&mut vocabularies, notes)?;
    let mut recoders = recoders.into_iter();
    let codings = vocabularies.iter().map(|&(name, ref table)| {
        let unknown = table.specials().get(&Role::Unk).copied();
        encode::Coding { name, ids: table.len(), unknown, recoder: recoders.next() }
    });
    let codings: Vec<_> = codings.collect();

    let (encoded, tables) = std::thread::scope(|scope| {
        let tables = scope.spawn(|| tables::write(context, &ledger, vocabularies, folder));
        let encoded = encode::encode(context, &ledger, &codings, spill, folder);
        (encoded, tables.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let (columns, splits) = encoded?;
    let manifest = Manifest {
        format: manifest::FORMAT.into(),
        format_version: manifest::FORMAT_VERSION,
        order_version: manifest::ORDER_VERSION,
        builder_version: VERSION.into(),
        required_features: Vec::new(),
        kind: identity.kind.into(),
        fingerprint: identity.fingerprint(context, &ledger.digests),
        options: identity.options.clone(),
        view: None,
        archive_folder: context.source.archive_folder().map(String::from),
        columns,
        splits,
        tables: tables?,
        is_altered: false,
    };
    Ok((manifest, ledger))
}
