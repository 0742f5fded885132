//! A hidden file in the output that spares reading inputs which nobody has touched. It is no part of
//! the dataset: without it, or with one that does not fit, the check only takes longer.

use std::fs;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use shardc_reader::format::folder::{self, STAMP};

use crate::build::VERSION;
use crate::input::{Input, Listing, Watch};
use crate::{Kind, Options};

/// A hash of a call, with the marks of the files that its arguments stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::build) struct Call(u64);

impl Call {
    /// `None` if a file has no mark.
    pub fn new(kind: Kind, given: &Options, output: &Path, listing: &Listing) -> Option<Self> {
        let mut hasher = twox_hash::XxHash3_64::new();
        let options = Options { threads: None, memory: None, force: false, ..given.clone() };
        let options = format!("{options:?}");
        (VERSION, kind.name(), options, output, std::env::current_dir().ok()).hash(&mut hasher);
        listing.hash(&mut hasher).map(|()| Self(hasher.finish()))
    }
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::build) struct Stamp {
    /// That of the dataset which it speaks of.
    fingerprint: String,
    /// The call that gave this fingerprint, and the marks of the other paths that it looked at.
    call: Option<(Call, Vec<(PathBuf, u64)>)>,
    /// What that call had to say before it read its inputs.
    notes: Vec<String>,
    /// A mark for each row of the table `inputs`.
    inputs: Vec<Option<u64>>,
}

impl Stamp {
    pub fn new(
        fingerprint: &str,
        call: Option<Call>,
        watch: &Watch,
        inputs: &[Input],
        notes: Vec<String>,
    ) -> Self {
        let inputs = inputs.iter().map(|input| input.state.mark()).collect();
        let is_text = |marks: &Vec<(PathBuf, _)>| marks.iter().all(|m| m.0.to_str().is_some());
        let call = call.zip(watch.marks().filter(is_text));
        Self { fingerprint: fingerprint.into(), call, notes, inputs }
    }

    /// That of the dataset in `output`, or one that vouches for nothing.
    pub fn read(output: &Path, fingerprint: &str) -> Self {
        let json = folder::read(&output.join(STAMP)).unwrap_or_default();
        let stamp = serde_json::from_slice::<Self>(&json).ok();
        stamp.filter(|stamp| stamp.fingerprint == fingerprint).unwrap_or_default()
    }

    /// Puts it in `dataset` by way of `scratch`, if that can be done.
    pub fn write(&self, scratch: &Path, dataset: &Path) {
        let (json, draft) = (serde_json::to_vec(self).unwrap_or_default(), scratch.join(STAMP));
        _ = fs::write(&draft, json).and_then(|()| fs::rename(&draft, dataset.join(STAMP)));
    }

    /// The notes of `call`, if it is the one that was stamped and would find all as it was.
    pub fn notes_of(&self, call: Call) -> Option<&[String]> {
        let (own, others) = self.call.as_ref()?;
        (*own == call && Watch::finds(others)).then_some(&self.notes)
    }

    /// Whether `input` still has the bytes of the input with this number.
    pub fn vouches_for(&self, number: usize, input: &Input) -> bool {
        self.inputs.get(number).is_some_and(|mark| mark.is_some() && *mark == input.state.mark())
    }
}
