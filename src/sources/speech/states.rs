//! A column of the states that MLFs give to each frame.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use shardc_reader::format::manifest::{Column, Type};

use super::archived::{along_features, as_json};
use super::terms::Terms;
use crate::columns::{ColumnBuffer, coded_column};
use crate::error::Result;
use crate::formats::mlf;
use crate::input::{Input, RecordError};
use crate::options::Config;
use crate::sources::keyed::name_in_errors;
use crate::util::quote_excerpt;
use crate::vocab::TermList;

/// The usual time from one frame to the next, 10 ms, in HTK's units of 100 ns.
const USUAL_PERIOD: u32 = 100_000;

/// Each state's id, with its number of frames.
pub(super) type Runs = Vec<(i32, u32)>;
/// The end time of each state, and its id.
type TimedStates = Vec<(u64, i32)>;

/// The entries of some MLFs, by key.
pub(super) struct Mlfs {
    entries: HashMap<String, Result<TimedStates, RecordError>>,
    pub terms: Terms,
}

impl Mlfs {
    /// `inherited` has the states of a `--vocab` dataset.
    pub fn read(files: &[Input], config: &Config, inherited: Option<&TermList>) -> Result<Self> {
        let mut entries = HashMap::new();
        let mut numbers = HashMap::<String, i32>::new();
        for file in files {
            let mut number = |(end, name): (u64, &str)| {
                let next = numbers.len() as i32;
                (
                    end,
                    numbers
                        .get(name)
                        .copied()
                        .unwrap_or_else(|| *numbers.entry(name.into()).or_insert(next)),
                )
            };
            let add = |mlf::Entry { key, states }: mlf::Entry| {
                let states = states.map(|all| Vec::from_iter(all.into_iter().map(&mut number)));
                let place = format!("{} in {}", quote_excerpt(key), name_in_errors(file, config));
                match entries
                    .insert(key.to_owned(), states.map_err(|error| error.with_location(place)))
                {
                    None => Ok(()),
                    Some(_) => Err(RecordError::fatal(
                        format!("an earlier entry has the key {} too", quote_excerpt(key)),
                        "Remove one of the entries",
                    )),
                }
            };
            let text = file.read_text(config.input.encoding)?;
            mlf::parse(&text, add)
                .map_err(|(line, error)| error.to_error(&file.origin, Some(line)))?;
        }
        let names = || numbers.keys().map(String::as_str);
        let terms = Terms::numbers(names()).filter(|_| inherited.is_none());
        let terms = terms.unwrap_or_else(|| Terms::new(inherited, names()));
        let ids = terms.ids();
        let mut final_ids = vec![0; numbers.len()];
        numbers.iter().for_each(|(name, &number)| final_ids[number as usize] = ids[name]);
        entries.values_mut().flatten().flatten().for_each(|(_, id)| *id = final_ids[*id as usize]);
        Ok(Self { entries, terms })
    }

    /// Returns the states of the utterance `key`, or `None` if there is no entry for it. `period` is
    /// that of its HTK file, if it has one.
    pub fn find(&self, key: &str, period: Option<u32>) -> Option<Result<Runs, RecordError>> {
        let ends =
            [key].into_iter().chain(key.match_indices(['/', '\\']).map(|(at, _)| &key[at + 1..]));
        let mut names = [key.to_owned()].into_iter().chain(ends.map(|end| format!("*/{end}")));
        let states = names.find_map(|name| self.entries.get(&name))?;
        let period = u64::from(period.filter(|&period| period > 0).unwrap_or(USUAL_PERIOD));
        let mut start = 0;
        let run = |&(time, id): &(u64, i32)| {
            let end = (time.saturating_add(period / 2) / period).min(u32::MAX.into()) as u32;
            (id, end - std::mem::replace(&mut start, end))
        };
        Some(states.as_ref().map(|all| all.iter().map(run).collect()).map_err(RecordError::clone))
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct StateColumn {
    #[serde(with = "as_json")]
    pub column: Column,
    /// The states of each utterance.
    pub runs: Vec<Runs>,
    pub terms: Terms,
}

impl StateColumn {
    pub fn new(name: &str, runs: Vec<Runs>, terms: Terms) -> Self {
        Self { column: along_features(coded_column(name, Type::Int32List, name)), runs, terms }
    }

    /// Returns the state of each frame of the utterances with these numbers.
    pub fn to_buffer(&self, utterances: &[usize]) -> ColumnBuffer {
        let (mut ids, mut lengths) = (Vec::new(), Vec::new());
        for runs in utterances.iter().map(|&utterance| &self.runs[utterance]) {
            ids.extend(
                runs.iter().flat_map(|&(id, frames)| std::iter::repeat_n(id, frames as usize)),
            );
            lengths.push(runs.iter().map(|(_, frames)| frames).sum());
        }
        ColumnBuffer::lists(ids, lengths)
    }
}
