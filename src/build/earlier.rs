//! Finds the pieces that earlier builds of the same output finished.
//!
//! Their journals are in the folders left by interrupted builds, and in the dataset itself.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use shardc_reader::format::folder::PIECES;
use shardc_reader::format::manifest::Manifest;

use super::plan::Piece;
use super::stint::{self, Encoded, Entry};
use super::{Context, Stage};
use crate::Result;
use crate::input::{Digest, Part};
use crate::shelf::{Items, Place, from_bytes};

#[derive(Default)]
pub(super) struct Earlier {
    /// The scan entries whose input bytes are unchanged, by piece key.
    pub counted: HashMap<u128, Place>,
    /// The write entries, by task key.
    pub encoded: HashMap<u128, Place>,
}

/// The entries of one journal that concern this build's pieces.
#[derive(Default)]
struct Journal<'a> {
    /// The scan entries, by piece index.
    counted: BTreeMap<usize, Account<'a>>,
    encoded: Vec<(u128, Place)>,
}

struct Account<'a> {
    piece: &'a Piece,
    entry: Place,
    /// For each part: its recorded digest, and whether its input may have changed since.
    parts: Vec<(Digest, bool)>,
}

impl Earlier {
    /// Searches the folders of interrupted builds and the `old` dataset for reusable work.
    pub fn find(
        context: &Context,
        pieces: &[Piece],
        kept: &[PathBuf],
        old: Option<(&Path, &Manifest)>,
    ) -> Result<Self> {
        let keys = pieces.iter().enumerate().map(|(number, piece)| (piece.key, (number, piece)));
        let (keys, mut journals) = (keys.collect(), Vec::new());
        if let Some((folder, manifest)) = old {
            let paths = HashSet::<&str>::from_iter(manifest.paths());
            let admits = |path: &str| paths.contains(path);
            journals.push(Journal::read(context, &folder.join(PIECES), &keys, admits));
        }
        for journal in kept.iter().flat_map(|folder| stint::journals(folder)) {
            journals.push(Journal::read(context, &journal, &keys, |path| !path.contains('/')));
        }

        let touched = Vec::from_iter(journals.iter().map(|journal| journal.touched(context)));
        let digests = digests(context, touched.iter().flat_map(HashMap::keys))?;
        let ranges = journals.iter().flat_map(|journal| journal.counted.values());
        let ranges = ranges.filter(|account| account.piece.stands_alone && account.is_touched());
        let ranges = range_digests(context, ranges.flat_map(|account| &account.piece.parts))?;
        let mut earlier = Self::default();
        // The dataset's journal comes first. The first write entry wins, as the dataset's shards
        // are the most reliable. The last scan entry wins, as only the other journals have spilled
        // rows.
        for (Journal { counted, encoded }, touched) in journals.into_iter().zip(touched) {
            let is_same = |input| touched.get(&input).is_some_and(|old| *old == digests[&input]);
            for Account { piece, entry, parts } in counted.into_values() {
                let is_unchanged = |(part, (digest, is_touched)): (&Part, (Digest, bool))| {
                    match piece.stands_alone {
                        _ if !is_touched => true,
                        true => ranges.get(&(part.input, part.range.clone())) == Some(&digest),
                        false => is_same(part.input),
                    }
                };
                if piece.parts.iter().zip(parts).all(is_unchanged) {
                    earlier.counted.insert(piece.key, entry);
                }
            }
            for (order, entry) in encoded {
                earlier.encoded.entry(order).or_insert(entry);
            }
        }

        Ok(earlier)
    }
}

/// Hashes each of `inputs` once.
fn digests<'a>(
    context: &Context,
    inputs: impl Iterator<Item = &'a usize>,
) -> Result<HashMap<usize, Digest>> {
    let (inputs, meter) = (HashSet::<usize>::from_iter(inputs.copied()), context.meter);
    if !inputs.is_empty() {
        meter.start(Stage::Check, inputs.iter().map(|&number| context.inputs[number].size).sum());
    }
    let digest = |&number: &usize| {
        Ok((number, context.source.digest(context.files(), number, &|n| meter.advance(n))?))
    };
    context.threads.install(|| inputs.par_iter().map(digest).collect())
}

/// Hashes each of `parts` once. The result is keyed by input and byte range.
fn range_digests<'a>(
    context: &Context,
    parts: impl Iterator<Item = &'a Part>,
) -> Result<HashMap<(usize, Range<u64>), Digest>> {
    let parts = HashSet::<_>::from_iter(parts.map(|part| (part.input, part.range.clone())));
    let meter = context.meter;
    if !parts.is_empty() {
        meter.start(Stage::Check, parts.iter().map(|(_, range)| range.end - range.start).sum());
    }
    let digest = |(input, range): (usize, Range<u64>)| {
        let digest = Digest::of_range(&context.inputs[input], &range, &|n| meter.advance(n))?;
        Ok(((input, range), digest))
    };
    context.threads.install(|| parts.into_par_iter().map(digest).collect())
}

impl Account<'_> {
    fn is_touched(&self) -> bool {
        self.parts.iter().any(|&(_, is_touched)| is_touched)
    }
}

impl<'a> Journal<'a> {
    /// Reads the journal at `path`, or nothing if it is unreadable. `pieces` maps keys to indices
    /// and pieces. Ignores a write entry if a shard's path fails `is_allowed`.
    fn read(
        context: &Context,
        path: &Path,
        pieces: &HashMap<u128, (usize, &'a Piece)>,
        admits: impl Fn(&str) -> bool,
    ) -> Self {
        let mut journal = Self::default();
        for (range, bytes) in Items::open(path).iter().flat_map(Items::all) {
            let entry = Place { shelf: path.into(), at: range.start };
            match from_bytes(&bytes, path) {
                Ok(Entry::Counted(counted)) if counted.summary.failure.is_none() => {
                    let Some(&(number, piece)) = pieces.get(&counted.piece) else { continue };
                    let marks = piece.marks(context).into_iter().zip(counted.marks);
                    let touched = marks.map(|(new, old)| new.is_none() || new != old);
                    let parts = counted.summary.digests.into_iter().zip(touched).collect();
                    journal.counted.insert(number, Account { piece, entry, parts });
                }
                Ok(Entry::Encoded(Encoded { piece, order, shards }))
                    if pieces.contains_key(&piece)
                        && shards.iter().all(|(f, _)| admits(&f.path)) =>
                {
                    journal.encoded.push((order, entry));
                }
                _ => {}
            }
        }
        journal
    }

    /// Returns the inputs that may have changed, with their recorded digests.
    ///
    /// Includes only inputs that the journal covers completely, and whose pieces are not
    /// [self-contained](Piece::is_self_contained).
    fn touched(&self, context: &Context) -> HashMap<usize, Digest> {
        let mut inputs = HashMap::<usize, Digest>::new();
        for Account { piece, parts, .. } in self.counted.values().filter(|a| !a.piece.stands_alone)
        {
            for (part, &(digest, _)) in piece.parts.iter().zip(parts).filter(|(_, part)| part.1) {
                inputs.entry(part.input).or_default().append(digest);
            }
        }
        inputs.retain(|&number, digest| digest.size == context.inputs[number].size);
        inputs
    }
}
