//! Reads the transcripts and the speakers of Kaldi's data folders.

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::input::{Input, InputSet, KALDI_FILES, RecordError};
use crate::options::Config;
use crate::sources::keyed::name_in_errors;
use crate::util::quote_excerpt;

/// The files `text` and `utt2spk` of all data folders, by the name that messages give them.
pub(super) struct DataFolders(HashMap<String, Input>);

/// A file in which each line is a key and then a value.
pub(super) struct KeyedLines {
    name: String,
    values: HashMap<String, String>,
}

/// Returns the name of the file `sibling`, if `features` is the `feats.scp` of a data folder.
fn beside(features: &Input, sibling: &str) -> Option<String> {
    let folder = features.origin.display_name.strip_suffix(KALDI_FILES[0]);
    folder
        .filter(|_| features.origin.file_name() == KALDI_FILES[0])
        .map(|folder| format!("{folder}{sibling}"))
}

impl DataFolders {
    /// Takes the transcripts and the speakers out of the inputs.
    pub fn take_from(input_set: &mut InputSet) -> Self {
        let names = input_set
            .inputs
            .iter()
            .flat_map(|input| KALDI_FILES[1..].iter().filter_map(|name| beside(input, name)));
        let names = std::collections::HashSet::<_>::from_iter(names);
        let files =
            input_set.inputs.extract_if(.., |input| names.contains(&input.origin.display_name));
        Self(files.map(|file| (file.origin.display_name.clone(), file)).collect())
    }

    /// Reads the file `name` beside each of `inputs`. Returns `None` if none has it. Otherwise fails for
    /// an input that lacks it, unless it `may_lack` it.
    pub fn read(
        &self,
        name: &str,
        inputs: &[Input],
        config: &Config,
        may_lack: impl Fn(&Input) -> bool,
    ) -> Result<Option<Vec<Option<KeyedLines>>>> {
        let find = |input: &Input| self.0.get(&beside(input, name)?);
        let Some(example) = inputs.iter().find_map(find) else { return Ok(None) };
        let read = |input: &Input| match find(input) {
            Some(file) => KeyedLines::read(file, config).map(Some),
            None if may_lack(input) => Ok(None),
            None => Err(Error::input(
                &input.origin,
                format!(
                    "these features have no file {name} beside them, but others have {}. Add that file, or \
                 pass each feats.scp itself to compile only the features",
                    example.origin
                ),
            )),
        };
        inputs.iter().map(read).collect::<Result<_>>().map(Some)
    }
}

impl KeyedLines {
    fn read(file: &Input, config: &Config) -> Result<Self> {
        let text = file.read_text(config.input.encoding)?;
        let mut values = HashMap::new();
        for (number, line) in
            (1..).zip(text.lines().map(str::trim_ascii)).filter(|(_, line)| !line.is_empty())
        {
            let (key, value) = line.split_once([' ', '\t']).unwrap_or((line, ""));
            if values.insert(key.into(), value.trim_ascii().into()).is_some() {
                let cause = format!("an earlier line has the key {} too", quote_excerpt(key));
                return Err(RecordError::fatal(cause, "Remove one of the lines")
                    .to_error(&file.origin, Some(number)));
            }
        }
        Ok(Self { name: name_in_errors(file, config).into(), values })
    }

    /// Returns the rest of the line that has `key`, which may be empty only if it `may_be_empty`.
    pub fn get(&self, key: &str, may_be_empty: bool) -> Result<&str, RecordError> {
        let value = self.values.get(key).filter(|value| may_be_empty || !value.is_empty());
        value.map(String::as_str).ok_or_else(|| missing_key_error(key, &self.name))
    }
}

/// Returns the error for an utterance that `place` does not have.
pub(super) fn missing_key_error(key: &str, place: &str) -> RecordError {
    let cause = format!("the key {} is not in {place}", quote_excerpt(key));
    RecordError::malformed(
        cause,
        "Check that the files belong together, and that their keys are utterances, not speakers",
    )
}
