//! Builds [`Options`] from the keyword arguments of a Python call, by writing them as flags and
//! parsing those.

use std::ffi::{OsStr, OsString};

use clap::error::ContextKind;
use clap::{ArgAction, Args, Command, FromArgMatches};
use serde::{Deserialize, Serialize};

use super::{Guess, Options, guess};
use crate::storage::query::redact_queries;

/// The value of a keyword.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Keyword {
    /// `True` or `False`.
    Switch(bool),
    /// A single value, written as on the command line.
    One(OsString),
    /// The values of a flag that repeats or takes a list. A comma inside a value does not split it.
    Many(Vec<OsString>),
}

/// Why keywords could not be converted to options.
#[derive(Debug)]
pub enum KeywordError {
    /// There is no such keyword, or it takes no value of this type.
    Type(String),
    /// The keyword's value is invalid.
    Value(String),
}

/// Parses keywords into options. Each name is the name of a flag, with `_` for `-`.
pub fn from_keywords(keywords: Vec<(String, Keyword)>) -> Result<Options, KeywordError> {
    let command = Command::new("compile").no_binary_name(true).disable_help_flag(true);
    let mut command = Options::augment_args(command);
    let mut words = Vec::new();
    for (name, value) in keywords {
        let flag = name.replace('_', "-");
        // `lower` is a real option of treebanks, but is no switch.
        let is_real = flag == "lower" && !matches!(value, Keyword::Switch(_));
        if let Some(Guess { purpose, keyword, .. }) = guess(&flag).filter(|_| !is_real) {
            return Err(KeywordError::Type(format!(
                "compile has no keyword {name:?}. To {purpose}, use {keyword}"
            )));
        }
        let with = |value: &OsStr| [format!("--{flag}=").as_ref(), value].join("".as_ref());
        let Some(arg) = command.get_arguments().find(|arg| arg.get_long() == Some(&flag)) else {
            return Err(unknown_keyword(
                &name,
                command.try_get_matches_from([with("".as_ref())]).err(),
            ));
        };
        let action = arg.get_action();
        let is_switch = arg.is_require_equals_set();
        let id = arg.get_id().clone();
        let is_list = arg.get_value_delimiter().is_some();
        let takes = |what| Err(KeywordError::Type(format!("{name} takes {what}")));
        match (value, action) {
            (Keyword::Switch(on), ArgAction::SetTrue) => {
                words.extend(on.then(|| format!("--{flag}").into()));
            }
            (_, ArgAction::SetTrue) => return takes("True or False"),
            (Keyword::Switch(on), _) if is_switch => words.push(with(on.to_string().as_ref())),
            (Keyword::Switch(_), _) => return takes("a value, not True or False"),
            (Keyword::One(value), _) => words.push(with(&value)),
            (Keyword::Many(values), ArgAction::Append) => {
                if is_list {
                    command = command.mut_arg(id, |arg| {
                        arg.value_delimiter(None).allow_hyphen_values(false).num_args(0..)
                    });
                    // Even an empty list overrides the preset's list.
                    words.extend(values.is_empty().then(|| format!("--{flag}").into()));
                }
                words.extend(values.iter().map(|value| with(value)));
            }
            (Keyword::Many(names), _) if flag == "field" => {
                words.push(with(&names.join(",".as_ref())))
            }
            (Keyword::Many(_), _) => return takes("one value, not several"),
        }
    }
    let matches = command.try_get_matches_from(words);
    matches.and_then(|matches| Options::from_arg_matches(&matches)).map_err(|error| {
        let text = redact_queries(&error.to_string());
        let lines = text.lines().take_while(|line| !line.starts_with("Usage:")).map(str::trim);
        let lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
        let message = lines.join(" ").trim_start_matches("error: ").to_owned();
        KeywordError::Value(message)
    })
}

/// Returns the error for an unknown keyword. `clap_error` may suggest a similar flag.
fn unknown_keyword(name: &str, clap_error: Option<clap::Error>) -> KeywordError {
    let similar = clap_error.as_ref().and_then(|error| error.get(ContextKind::SuggestedArg));
    let remedy = match similar.map(ToString::to_string) {
        Some(flag) => format!("Did you mean {}?", flag.trim_start_matches('-').replace('-', "_")),
        None => "The keywords are the options of `shardc compile KIND --help`, with _ for -".into(),
    };
    KeywordError::Type(format!("compile has no keyword {name:?}. {remedy}"))
}
