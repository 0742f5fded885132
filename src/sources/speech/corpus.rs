//! Lists the utterances of a corpus, and joins each with its transcript, its speaker and its other
//! columns.

use std::hash::Hasher;

use serde::{Deserialize, Serialize};
use shardc_reader::format::Checksum;
use twox_hash::XxHash3_64;

use super::archived::{ArchivedColumn, CommonType, Object};
use super::data_folder::{DataFolders, KeyedLines};
use super::joins::{Join, JoinedColumn};
use super::terms::Terms;
use super::{FEATS, SPEAKER};
use crate::error::{Error, Result};
use crate::formats::kaldi_values::ObjectType;
use crate::input::{Input, InputSet, KALDI_FILES, RecordError};
use crate::options::{Config, training_splits};
use crate::revision::fingerprint_of;
use crate::sources::SetupContext;
use crate::sources::holdout::{Holdout, destination_of_hash};
use crate::sources::keyed::{Catalog, Duplicates, Entries};
use crate::storage::log::to_bytes;
use crate::util::quote_excerpt;
use crate::vocab::Tables;

/// The bytes that a row takes in a shard, apart from its lists and its key.
const ROW_OVERHEAD_BYTES: usize = 32;

#[derive(Serialize, Deserialize)]
pub(super) struct Utterance {
    pub key: String,
    pub transcript: String,
    pub speaker: i32,
    input: usize,
    /// The utterance's [destination](crate::sources::holdout::destination).
    pub destination: usize,
    /// The bytes that the row takes in a shard, and that the earlier rows of its input take.
    pub bytes: usize,
    pub start: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Corpus {
    /// The format, the digest and the rejected records of each input.
    pub indexes: Vec<Entries>,
    /// The utterances that become rows, in the order of the inputs.
    pub utterances: Vec<Utterance>,
    /// The utterance of each row of each split.
    pub splits: Vec<Vec<usize>>,
    pub features: ArchivedColumn,
    pub has_transcripts: bool,
    pub speakers: Option<Terms>,
    pub joins: Vec<JoinedColumn>,
    /// A hash of all values and errors.
    pub hash: u64,
    /// A hash of all inputs' digests.
    pub reuse_key: String,
}

/// Returns a hash of an object's values that does not depend on where they are.
fn content_hash(Object { record, shape, .. }: &Object) -> u64 {
    Checksum::of(&to_bytes(&(record.checksum, shape))).0
}

impl Corpus {
    /// Reads every index, and every record once. `tables` are those of a `--vocab` dataset.
    pub fn read(
        config: &Config,
        tables: &Tables,
        input_set: &mut InputSet,
        setup: SetupContext,
    ) -> Result<Self> {
        let folders = DataFolders::take_from(input_set);
        let catalog = Catalog::new(config, input_set, setup, Duplicates::Rejected)?;
        let objects = Object::read_all(&catalog, config)?;
        let common =
            CommonType::of(&objects).unwrap_or(CommonType { ty: ObjectType::Matrix, width: 1 });
        let InputSet { inputs, splits: names, notes, joins, .. } = input_set;
        if common.ty != ObjectType::Matrix {
            return Err(not_features_error(&inputs[0], common.ty));
        }
        let training = training_splits(names);
        let is_evaluation = |input: &Input| !training.contains(&names[input.split]);
        let transcripts = folders.read(KALDI_FILES[1], inputs, config, is_evaluation)?;
        let speakers = folders.read(KALDI_FILES[2], inputs, config, |_| false)?;
        let untranscribed =
            transcripts.iter().flatten().zip(&*inputs).filter(|(file, _)| file.is_none());
        notes.extend(untranscribed.map(|(_, input)| {
            format!("{} has no file text beside it, so the ids of its rows are empty", input.origin)
        }));
        let joins = joins.drain(..).map(|join| Join::read(join, config, tables, setup, notes));
        let mut joins = joins.collect::<Result<Vec<_>>>()?;

        let Catalog { entries: mut indexes, archives } = catalog;
        let holdouts = Holdout::per_split(config, names);
        let mut splits = vec![Vec::new(); names.len()];
        let (mut utterances, mut features, mut speaker_names) =
            (Vec::new(), Vec::new(), Vec::new());
        for (number, ((index, objects), input)) in
            indexes.iter_mut().zip(objects).zip(&*inputs).enumerate()
        {
            let mut start = 0;
            for (record, object) in std::mem::take(&mut index.records).into_iter().zip(objects) {
                let key = record.key(&index.keys);
                let found = object.and_then(|object| {
                    if let Some(what) = common.mismatch(&object) {
                        let cause = format!("the utterance {} {what}", quote_excerpt(key));
                        return Err(RecordError::malformed(
                            cause,
                            "Compile each kind of features by itself, or add it with --join",
                        ));
                    }
                    let transcript = value_of(&transcripts, number, key, true)?;
                    let speaker = value_of(&speakers, number, key, false)?;
                    let values = joins.iter().map(|join| join.find(key, &object));
                    Ok((values.collect::<Result<Vec<_>, _>>()?, object, transcript, speaker))
                });
                let (values, object, transcript, speaker) = match found {
                    Ok(found) => found,
                    Err(error) => {
                        index.errors.push((record.line, error));
                        continue;
                    }
                };
                let holdouts = &holdouts[input.split];
                let destination = destination_of_hash(holdouts, content_hash(&object));
                let split = destination.checked_sub(1).map_or(input.split, |at| holdouts[at].split);
                let is_counted = config.vocab.counts_split(&names[split]);
                let joined: usize = joins
                    .iter_mut()
                    .zip(values)
                    .map(|(join, value)| join.take(value, is_counted))
                    .sum();
                let bytes = object.stored_bytes()
                    + joined
                    + transcript.len()
                    + key.len()
                    + ROW_OVERHEAD_BYTES;
                splits[split].push(utterances.len());
                utterances.push(Utterance {
                    key: key.into(),
                    transcript: transcript.into(),
                    speaker: 0,
                    input: number,
                    destination,
                    bytes,
                    start,
                });
                start += bytes as u64;
                features.push(object);
                speaker_names.push((speaker, is_counted));
            }
            index.drop_rejected();
            index.check(input, config.input.skips_errors)?;
            (index.keys, index.windows) = Default::default();
        }

        let speakers = speakers.as_ref().map(|_| {
            let mut terms =
                Terms::new(tables.get(SPEAKER), speaker_names.iter().map(|&(name, _)| name));
            let ids = terms.ids();
            for (utterance, &(name, is_counted)) in utterances.iter_mut().zip(&speaker_names) {
                utterance.speaker = ids[name];
                terms.0[ids[name] as usize].1 += u64::from(is_counted);
            }
            terms
        });
        let digests = Vec::from_iter(indexes.iter().map(|index| index.digest));
        let mut corpus = Self {
            indexes,
            utterances,
            splits,
            joins: joins.into_iter().map(|join| join.finish(&features)).collect(),
            features: ArchivedColumn::new(FEATS, common, archives.all, features),
            has_transcripts: transcripts.is_some(),
            speakers,
            hash: 0,
            reuse_key: fingerprint_of(&serde_json::json!(digests)),
        };
        corpus.hash = corpus.compute_hash();
        Ok(corpus)
    }

    /// Saved loader states depend on this hash, so it must stay the same in every release.
    fn compute_hash(&self) -> u64 {
        let mut hasher = XxHash3_64::new();
        let add_objects = |hasher: &mut XxHash3_64, column: &ArchivedColumn| {
            column
                .objects
                .iter()
                .for_each(|object| hasher.write(&content_hash(object).to_le_bytes()))
        };
        add_objects(&mut hasher, &self.features);
        for Utterance { key, transcript, speaker, .. } in &self.utterances {
            hasher.write(&to_bytes(&(key, transcript, speaker)));
        }
        hasher.write(&to_bytes(&(self.has_transcripts, &self.speakers)));
        for join in &self.joins {
            hasher.write(&to_bytes(&join.column().name));
            match join {
                JoinedColumn::Archived(column) => add_objects(&mut hasher, column),
                JoinedColumn::States(column) => {
                    hasher.write(&to_bytes(&(&column.runs, &column.terms)))
                }
            }
        }
        for (line, error) in self.indexes.iter().flat_map(|index| &index.errors) {
            hasher.write(format!("{line} {error}").as_bytes());
        }
        hasher.finish()
    }

    /// Returns the utterances of the input with this index.
    pub fn utterances_of(&self, input: usize) -> &[Utterance] {
        let first = |input| self.utterances.partition_point(|row| row.input < input);
        &self.utterances[first(input)..first(input + 1)]
    }
}

/// Returns the value of `key` in the file of the input with this index, or an empty string if that has
/// no such file.
fn value_of<'a>(
    files: &'a Option<Vec<Option<KeyedLines>>>,
    input: usize,
    key: &str,
    may_be_empty: bool,
) -> Result<&'a str, RecordError> {
    let file = files.as_ref().and_then(|files| files[input].as_ref());
    file.map_or(Ok(""), |file| file.get(key, may_be_empty))
}

fn not_features_error(input: &Input, ty: ObjectType) -> Error {
    let message = format!(
        "each record is {}, not a matrix of features. Pass the features as the input and this file \
         with --join NAME=PATH, or store its records as they are with `compile lattice`",
        ty.description()
    );
    Error::input(&input.origin, message)
}
