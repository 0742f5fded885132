//! Implements `--join`: reads the files of a column, and finds each utterance's value by its key.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use shardc_reader::format::manifest::Column;

use super::archived::{ArchivedColumn, CommonType, Object};
use super::data_folder::missing_key_error;
use super::states::{Mlfs, Runs, StateColumn};
use super::terms::Terms;
use crate::columns::ColumnBuffer;
use crate::decode::ArchiveAccess;
use crate::error::{Error, Result};
use crate::formats::kaldi_values::ObjectType;
use crate::formats::mlf;
use crate::input::{Input, Listing, RecordError};
use crate::options::{Config, InputConfig};
use crate::sources::SetupContext;
use crate::sources::keyed::{self, Catalog, Duplicates};
use crate::util::{pluralize, quote_excerpt};
use crate::vocab::Tables;

/// A column while its values are looked up.
pub(super) struct Join {
    name: String,
    lookup: Lookup,
}

enum Lookup {
    Archived {
        by_key: HashMap<String, Result<Object, RecordError>>,
        common: CommonType,
        archives: Vec<Input>,
        taken: Vec<Object>,
    },
    States {
        mlfs: Mlfs,
        taken: Vec<Runs>,
    },
}

/// One utterance's value.
pub(super) enum Joined {
    Object(Object),
    States(Runs),
}

/// A column that has the value of every utterance.
#[derive(Serialize, Deserialize)]
pub(super) enum JoinedColumn {
    Archived(ArchivedColumn),
    States(StateColumn),
}

fn is_mlf(file: &Input, config: &Config) -> Result<bool> {
    let head = file.read_head(64)?;
    Ok(config.input.encoding.decode(&head).0.trim_start().starts_with(mlf::HEADER))
}

impl Join {
    /// Reads the files in `listing`. `tables` are those of a `--vocab` dataset.
    pub fn read(
        (name, mut listing): (String, Listing),
        config: &Config,
        tables: &Tables,
        setup: SetupContext,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        listing.expand_archives(ArchiveAccess::Seekable, setup.spooler(), |_| true)?;
        listing.members =
            listing.files().filter(|file| file.in_archive().is_some()).cloned().collect();
        keyed::add_listed_files(&mut listing, setup)?;
        let strict =
            InputConfig { holdout: Vec::new(), skips_errors: false, ..config.input.clone() };
        let mut files = listing.finish(&strict)?;
        let are_mlfs =
            files.inputs.iter().map(|file| is_mlf(file, config)).collect::<Result<Vec<_>>>()?;
        if are_mlfs.contains(&true) {
            if let Some((other, _)) = files.inputs.iter().zip(are_mlfs).find(|(_, is)| !is) {
                let message = format!(
                    "this file is not an MLF, but others of --join {name} are. Join it under another name"
                );
                return Err(Error::input(&other.origin, message));
            }
            let mlfs = Mlfs::read(&files.inputs, config, tables.get(&name))?;
            return Ok(Self { name, lookup: Lookup::States { mlfs, taken: Vec::new() } });
        }
        let catalog = Catalog::new(config, &mut files, setup, Duplicates::Fatal)?;
        notes.extend(files.skipped_files.notes());
        for (entries, file) in catalog.entries.iter().zip(&files.inputs) {
            notes.extend(entries.check(file, false).err().map(|first| {
                format!(
                    "--join {name} ignores {} that cannot be read, such as {first}",
                    pluralize(entries.errors.len() as u64, "line")
                )
            }));
        }
        let objects = Object::read_all(&catalog, config)?;
        let Some(common) = CommonType::of(&objects) else {
            let first_error = objects.into_iter().flatten().find_map(Result::err);
            let cause =
                first_error.map_or("the file has no values".into(), |error| error.to_string());
            let message = format!(
                "{cause}. --join takes alignments, matrices, vectors and lattices. Check the path"
            );
            return Err(Error::input(&files.inputs[0].origin, message));
        };
        let keys = catalog
            .entries
            .iter()
            .flat_map(|e| e.records.iter().map(|record| record.key(&e.keys).into()));
        let by_key = keys.zip(objects.into_iter().flatten()).collect();
        Ok(Self {
            name,
            lookup: Lookup::Archived {
                by_key,
                common,
                archives: catalog.archives.all,
                taken: Vec::new(),
            },
        })
    }

    /// Returns the value of the utterance `key`, which has these `features`.
    pub fn find(&self, key: &str, features: &Object) -> Result<Joined, RecordError> {
        let missing = || missing_key_error(key, &format!("the files of --join {}", self.name));
        let misfit = |what: String, remedy| {
            RecordError::malformed(
                format!("the {} of {} {what}", self.name, quote_excerpt(key)),
                remedy,
            )
        };
        let (value, labels) = match &self.lookup {
            Lookup::Archived { by_key, common, .. } => {
                let object = by_key.get(key).ok_or_else(missing)?.clone()?;
                if let Some(what) = common.mismatch(&object) {
                    return Err(misfit(what, "Join each type of object under a name of its own"));
                }
                let labels = (common.ty == ObjectType::Alignment).then(|| object.shape.rows.len());
                (Joined::Object(object), labels)
            }
            Lookup::States { mlfs, .. } => {
                let runs = mlfs
                    .find(key, features.htk.map(|header| header.period))
                    .ok_or_else(missing)??;
                let labels = runs.iter().map(|&(_, frames)| frames as usize).sum();
                (Joined::States(runs), Some(labels))
            }
        };
        let frames = features.shape.rows.len();
        match labels.filter(|&labels| labels != frames) {
            None => Ok(value),
            Some(labels) => Err(misfit(
                format!(
                    "has a length of {labels}, but its features have {}",
                    pluralize(frames as u64, "frame")
                ),
                match value {
                    Joined::States(_) => {
                        "Use an MLF that was made from these features, with times in units of 100 ns"
                    }
                    _ => {
                        "Use alignments that were made from these features, at the same frame rate"
                    }
                },
            )),
        }
    }

    /// Makes `value`, which [`Self::find`] returned, that of the next row. Returns its bytes in a shard.
    pub fn take(&mut self, value: Joined, is_counted: bool) -> usize {
        match (&mut self.lookup, value) {
            (Lookup::Archived { taken, .. }, Joined::Object(object)) => {
                taken.push(object);
                taken[taken.len() - 1].stored_bytes()
            }
            (Lookup::States { mlfs, taken }, Joined::States(runs)) => {
                for &(id, frames) in runs.iter().filter(|_| is_counted) {
                    mlfs.terms.0[id as usize].1 += u64::from(frames);
                }
                let bytes = runs.iter().map(|&(_, frames)| 4 * frames as usize).sum();
                taken.push(runs);
                bytes
            }
            _ => unreachable!("the value is from this join"),
        }
    }

    /// `features` has the features of each row.
    pub fn finish(self, features: &[Object]) -> JoinedColumn {
        match self.lookup {
            Lookup::States { mlfs, taken } => {
                JoinedColumn::States(StateColumn::new(&self.name, taken, mlfs.terms))
            }
            Lookup::Archived { common, archives, taken, .. } => {
                let length = |object: &Object| object.shape.rows.len();
                let is_per_frame = taken.iter().map(length).eq(features.iter().map(length));
                let same_length = taken
                    .first()
                    .map(length)
                    .filter(|&first| taken.iter().all(|object| length(object) == first));
                let mut joined = ArchivedColumn::new(&self.name, common, archives, taken);
                if common.ty == ObjectType::Vector && !is_per_frame {
                    joined.column.shape =
                        same_length.filter(|&length| length > 0).map(|length| vec![length]);
                }
                JoinedColumn::Archived(joined)
            }
        }
    }
}

impl JoinedColumn {
    pub fn column(&self) -> &Column {
        match self {
            Self::Archived(ArchivedColumn { column, .. })
            | Self::States(StateColumn { column, .. }) => column,
        }
    }

    /// Returns the terms of the column's table, if it has one.
    pub fn terms(&self) -> Option<&Terms> {
        if let Self::States(states) = self { Some(&states.terms) } else { None }
    }

    /// Replaces the contents of `buffer` by the values of the utterances with these numbers.
    pub fn fill(&self, utterances: &[usize], buffer: &mut ColumnBuffer) -> Result<()> {
        match self {
            Self::Archived(archived) => archived.fill(utterances, buffer)?,
            Self::States(states) => *buffer = states.to_buffer(utterances),
        }
        Ok(())
    }
}
