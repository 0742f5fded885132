//! Parses and serialises the option values that are more than a name or a number.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use clap::builder::{EnumValueParser, OsStringValueParser, PossibleValue, TypedValueParser};
use clap::error::{ContextKind, ContextValue};
use serde::Serializer;
use shardc_reader::Role;

use super::choices::Tokenizer;
use crate::storage;

pub(super) trait Switch {
    /// Makes a boolean flag: `--flag` turns it on, and `--flag=false` overrides a preset that turns
    /// it on.
    fn switch(self) -> Self;
}

impl Switch for clap::Arg {
    fn switch(self) -> Self {
        let optional = self.num_args(0..=1).require_equals(true).default_missing_value("true");
        optional.value_name("BOOL").hide_possible_values(true)
    }
}

/// Returns a parser for `NAME=PATH`. The path need not be UTF-8.
pub(super) fn named_path(
    example: &'static str,
) -> impl TypedValueParser<Value = (String, PathBuf)> {
    OsStringValueParser::new().try_map(move |argument| {
        let mut parts = argument.as_bytes().splitn(2, |&byte| byte == b'=');
        match (parts.next(), parts.next()) {
            (Some(name), Some(path)) if !path.is_empty() => {
                Ok((String::from_utf8_lossy(name).into(), OsStr::from_bytes(path).into()))
            }
            _ => Err(format!("write NAME=PATH, such as {example}")),
        }
    })
}

/// Parses a `--holdout` value: `NAME=0.1` or `NAME=10%`.
pub(super) fn holdout(argument: &str) -> Result<(String, f64), &'static str> {
    let parsed = argument.split_once('=').and_then(|(name, holdout)| {
        let (number, whole) = holdout.strip_suffix('%').map_or((holdout, 1.0), |n| (n, 100.0));
        Some((name.into(), number.parse::<f64>().ok()? / whole))
    });
    parsed.ok_or("write NAME=SHARE, such as valid=0.1")
}

/// Parses a `--tokenizer` value: the name of a built-in [`Tokenizer`], or else a path.
#[derive(Clone)]
pub(super) struct RuleOrFile;

impl TypedValueParser for RuleOrFile {
    type Value = Tokenizer;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Tokenizer, clap::Error> {
        // A bare word that is not a file is more likely a typo, for which clap suggests the right
        // name.
        let is_path = value.as_bytes().iter().any(|byte| b"./".contains(byte));
        match EnumValueParser::new().parse_ref(command, arg, value) {
            Err(_) if is_path || storage::exists(Path::new(value)) => {
                Ok(Tokenizer::File(value.into()))
            }
            Err(mut error) => {
                let tip = "or pass a folder with a tokenizer.json, or hf://ORG/NAME for a model on \
                     the Hugging Face Hub";
                error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
                Err(error)
            }
            rule => rule,
        }
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(Tokenizer::value_variants().iter().filter_map(Tokenizer::to_possible_value)))
    }
}

/// Serialises the path of a file that the dataset stores as the fixed word `file`.
pub(super) mod stored_file {
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serializer, de};

    const RECORDED: &str = "file";

    pub fn serialize<S: Serializer>(_: &Path, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(RECORDED)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
        let is_recorded = String::deserialize(input)? == RECORDED;
        is_recorded.then(PathBuf::new).ok_or_else(|| de::Error::custom("it is unknown"))
    }
}

pub(super) fn special(argument: &str) -> Result<(Role, String), &'static str> {
    let parsed = argument
        .split_once('=')
        .and_then(|(role, term)| Some((serde_json::from_value(role.into()).ok()?, term.into())));
    parsed.ok_or("write ROLE=TERM, where ROLE is unk, start, end or pad")
}

/// Parses a number of bytes, with an optional unit: `kB`, `MB`, ... count in 1000s; `KiB`, `MiB`,
/// ... and a bare `K`, `M`, ... in 1024s, as in GNU's tools.
pub fn parse_size(argument: &str) -> Result<u64, &'static str> {
    const HELP: &str = "write a number of bytes, such as 1000000, 64MiB or 1.5GB";
    let argument = argument.to_ascii_lowercase();
    let (number, unit) =
        argument.split_at(argument.find(char::is_alphabetic).unwrap_or(argument.len()));
    let number: f64 = number.trim().parse().map_err(|_| HELP)?;
    let scale = match unit.as_bytes() {
        [] | [b'b'] => 1.0,
        [prefix, suffix @ ..] => {
            let power = b"kmgt".iter().position(|known| known == prefix).ok_or(HELP)? as i32 + 1;
            match suffix {
                b"b" => 1000_f64.powi(power),
                b"" | b"ib" => 1024_f64.powi(power),
                _ => return Err(HELP),
            }
        }
    };
    Some(number * scale).filter(|bytes| (0.0..1e18).contains(bytes)).map(|n| n as u64).ok_or(HELP)
}

pub(super) fn as_map<S: Serializer>(pairs: &[(Role, String)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(pairs.iter().map(|(role, term)| (role, term)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_take_decimal_and_binary_units() {
        let good = [("7", 7), ("7B", 7), ("2kB", 2000), ("2K", 2048), ("1.5 MiB", 3 << 19)];
        for (text, bytes) in good {
            assert_eq!(super::parse_size(text), Ok(bytes), "{text}");
        }
        for text in ["", "MB", "-1", "3 apples", "1e9", "nan", "9999999999TB"] {
            assert!(super::parse_size(text).is_err(), "{text}");
        }
    }
}
