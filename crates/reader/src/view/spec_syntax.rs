//! Parses and prints a view's spec in the form `NAME` or `NAME:KEY=VALUE,...`.

use std::fmt;
use std::str::FromStr;

use super::{Cbow, Embedded, Ngram, Packed, Padded, Pads, Rows, Seq, Side, Skipgram, Spec, Tail};
use crate::Error;
use crate::Result;

const PAD: &str = "pad.";
const NAMES: &str = "rows, padded, ngram, seq, packed, skipgram, cbow, embedded";

impl FromStr for Spec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, settings) = text.split_once(':').unwrap_or((text, ""));
        let mut parser = SettingsParser::new(name.trim(), settings)?;
        let spec: Self = match parser.view {
            "rows" => Rows::new().into(),
            "padded" => {
                let max_len = parser.number("max_len")?;
                let fixed = parser.flag("fixed")?;
                let side = parser.take("side", "left or right", |value| match value {
                    "left" => Some(Side::Left),
                    "right" => Some(Side::Right),
                    _ => None,
                })?;
                let chars = parser.number("chars")?;
                Padded {
                    max_len,
                    fixed,
                    side: side.unwrap_or_default(),
                    chars,
                    pads: parser.pads()?,
                }
                .into()
            }
            "ngram" => Ngram::new(parser.number("n")?.unwrap_or(5)).into(),
            "seq" => {
                let max_len = parser.number("max_len")?.unwrap_or(0);
                Seq { max_len, fixed: parser.flag("fixed")? }.into()
            }
            "packed" => {
                let length = parser.number("length")?;
                let stride = parser.number("stride")?;
                let tail = parser.take("tail", "drop or pad", |value| match value {
                    "drop" => Some(Tail::Drop),
                    "pad" => Some(Tail::Pad),
                    _ => None,
                })?;
                let whole = parser.optional_flag("whole")?;
                let pads = parser.pads()?;
                parser.finish()?;
                let length = length.ok_or_else(|| {
                    Error::request("the packed view needs a length, as in packed:length=512")
                })?;
                Packed {
                    length,
                    stride: stride.unwrap_or(length),
                    tail: tail.unwrap_or_default(),
                    whole,
                    pads,
                }
                .into()
            }
            "skipgram" | "cbow" => {
                let default = Skipgram::new();
                let settings = Skipgram {
                    window: parser.number("window")?.unwrap_or(default.window),
                    min_window: parser.number("min_window")?.unwrap_or(default.min_window),
                    unique: parser.flag("unique")?,
                    negatives: parser.number("negatives")?.unwrap_or(default.negatives),
                    subsample: parser
                        .take("subsample", "a number, such as 1e-4", |value| value.parse().ok())?
                        .unwrap_or(default.subsample),
                    paths: parser.flag("paths")?,
                };
                if parser.view == "cbow" { Cbow(settings).into() } else { settings.into() }
            }
            "embedded" => parser
                .number("max_len")?
                .into_iter()
                .fold(Embedded::new(), Embedded::max_len)
                .into(),
            name => {
                return Err(Error::request(format!(
                    "there is no view {name:?}. Write NAME or NAME:KEY=VALUE,... with one of: \
                     {NAMES}"
                )));
            }
        };
        parser.finish()?;
        spec.check_settings()?;
        Ok(spec)
    }
}

/// The `KEY=VALUE` pairs of one spec that are not yet consumed, and the keys looked up so far.
struct SettingsParser<'a> {
    view: &'a str,
    pairs: Vec<(&'a str, &'a str)>,
    known: Vec<&'static str>,
}

impl<'a> SettingsParser<'a> {
    fn new(view: &'a str, settings: &'a str) -> Result<Self> {
        let mut pairs = Vec::new();
        for setting in settings.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
            let (key, value) = setting.split_once('=').unwrap_or((setting, ""));
            let key = key.trim();
            if pairs.iter().any(|&(other, _)| other == key) {
                return Err(Error::request(format!("the view sets {key:?} twice. Remove one")));
            }
            pairs.push((key, value.trim()));
        }
        Ok(Self { view, pairs, known: Vec::new() })
    }

    fn take<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        self.known.push(key);
        let Some(at) = self.pairs.iter().position(|&(other, _)| other == key) else {
            return Ok(None);
        };
        let view = self.view;
        let (_, value) = self.pairs.remove(at);
        parse(value).map(Some).ok_or_else(|| {
            Error::request(format!(
                "in the view {view}, {key} is {value:?}, but {key} must be {expected}"
            ))
        })
    }

    fn number(&mut self, key: &'static str) -> Result<Option<usize>> {
        self.take(key, "a whole number, 0 or more", |value| value.parse().ok())
    }

    fn optional_flag(&mut self, key: &'static str) -> Result<Option<bool>> {
        self.take(key, "true or false", |value| value.to_ascii_lowercase().parse().ok())
    }

    fn flag(&mut self, key: &'static str) -> Result<bool> {
        Ok(self.optional_flag(key)?.unwrap_or(false))
    }

    /// Takes all settings of the form `pad.NAME=VALUE`.
    fn pads(&mut self) -> Result<Pads> {
        self.known.push("pad.NAME");
        let view = self.view;
        let given = self.pairs.extract_if(.., |(key, _)| key.starts_with(PAD));
        let pad = |(key, value): (&str, &str)| match value.parse() {
            Ok(number) => Ok((key[PAD.len()..].into(), number)),
            Err(_) => Err(Error::request(format!(
                "in the view {view}, {key} is {value:?}, but {key} must be a number, such as -100"
            ))),
        };
        given.map(pad).collect()
    }

    /// Fails if a setting was not consumed, which means that its key is unknown.
    fn finish(&self) -> Result<()> {
        let Some((key, _)) = self.pairs.first() else { return Ok(()) };
        let known = match &self.known[..] {
            [] => "It has no settings".into(),
            known => format!("Write KEY=VALUE with one of: {}", known.join(", ")),
        };
        Err(Error::request(format!("the view {} has no setting {key:?}. {known}", self.view)))
    }
}

/// Omits optional settings at their defaults, so that adding one changes no view's fingerprint.
impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, settings): (_, &[(&str, &dyn fmt::Display, bool)]) = match self {
            Self::Rows(_) => ("rows", &[]),
            Self::Padded(Padded { max_len, fixed, side, chars, .. }) => (
                "padded",
                &[
                    ("max_len", &max_len.unwrap_or(0), max_len.is_some()),
                    ("fixed", fixed, *fixed),
                    ("side", &"left", *side == Side::Left),
                    ("chars", &chars.unwrap_or(0), chars.is_some()),
                ],
            ),
            Self::Ngram(Ngram { n }) => ("ngram", &[("n", n, true)]),
            Self::Embedded(Embedded { max_len }) => ("embedded", &[("max_len", max_len, true)]),
            Self::Seq(Seq { max_len, fixed }) => {
                ("seq", &[("max_len", max_len, *max_len > 0), ("fixed", fixed, *fixed)])
            }
            Self::Packed(Packed { length, stride, tail, whole, .. }) => (
                "packed",
                &[
                    ("length", length, true),
                    ("stride", stride, stride != length),
                    ("tail", &"pad", *tail == Tail::Pad),
                    ("whole", &(*whole == Some(true)), whole.is_some()),
                ],
            ),
            Self::Skipgram(Skipgram {
                window,
                min_window,
                unique,
                negatives,
                subsample,
                paths,
            })
            | Self::Cbow(Cbow(Skipgram {
                window,
                min_window,
                unique,
                negatives,
                subsample,
                paths,
            })) => (
                if matches!(self, Self::Cbow(_)) { "cbow" } else { "skipgram" },
                &[
                    ("window", window, true),
                    ("min_window", min_window, *min_window != 1),
                    ("unique", unique, *unique),
                    ("negatives", negatives, *negatives > 0),
                    ("subsample", subsample, *subsample != 0.0),
                    ("paths", paths, *paths),
                ],
            ),
        };
        f.write_str(name)?;
        let mut separators = std::iter::once(':').chain(std::iter::repeat(','));
        for ((key, value, _), separator) in
            settings.iter().filter(|(.., shown)| *shown).zip(&mut separators)
        {
            write!(f, "{separator}{key}={value}")?;
        }
        for ((name, value), separator) in self.pads().flatten().zip(separators) {
            write!(f, "{separator}{PAD}{name}={value}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_parses_to_its_settings_and_prints_in_one_way() {
        let skipgram = Skipgram::new().window(6).min_window(2).unique(true).negatives(3);
        let cases: [(&str, Spec, &str); 13] = [
            ("padded:chars=20", Padded::new().chars(20).into(), "padded:chars=20"),
            ("cbow:negatives=2", Cbow::new().negatives(2).into(), "cbow:window=5,negatives=2"),
            ("padded:side=left", Padded::new().side(Side::Left).into(), "padded:side=left"),
            (
                "packed:whole=False,length=4",
                Packed::new(4).whole(false).into(),
                "packed:length=4,whole=false",
            ),
            (
                "padded:pad.w=0.5,pad.tags=-100",
                Padded::new().pad("tags", -100).pad("w", 0.5).into(),
                "padded:pad.tags=-100,pad.w=0.5",
            ),
            ("embedded", Embedded::new().max_len(256).into(), "embedded:max_len=256"),
            ("rows:", Rows::new().into(), "rows"),
            ("ngram", Ngram::new(5).into(), "ngram:n=5"),
            ("seq:max_len=0,fixed=false", Seq::new().into(), "seq"),
            (
                "padded: fixed = True, max_len=8",
                Padded::new().max_len(8).fixed(true).into(),
                "padded:max_len=8,fixed=true",
            ),
            ("packed:length=4,stride=4,tail=drop", Packed::new(4).into(), "packed:length=4"),
            (
                "packed:tail=pad,stride=2,length=4",
                Packed::new(4).stride(2).tail(Tail::Pad).into(),
                "packed:length=4,stride=2,tail=pad",
            ),
            (
                "skipgram:paths=true,subsample=1e-4,negatives=3,unique=true,min_window=2,window=6",
                skipgram.subsample(1e-4).paths(true).into(),
                "skipgram:window=6,min_window=2,unique=true,negatives=3,subsample=0.0001,paths=true",
            ),
        ];
        for (text, spec, printed) in cases {
            assert_eq!(spec.to_string(), printed);
            assert_eq!(
                [text, printed].map(|text| text.parse::<Spec>().unwrap()),
                [spec.clone(), spec]
            );
        }
    }

    #[test]
    fn a_wrong_view_says_what_to_change() {
        for (text, says) in [
            ("ngrams", NAMES),
            ("ngram:n=0", "n must be from 1"),
            ("ngram:n=-1", "a whole number"),
            ("ngram:5", "one of: n"),
            ("ngram:n=2,n=3", "twice"),
            ("rows:n=2", "It has no settings"),
            ("padded:max_len=0", "max_len must be from 1"),
            ("padded:fixed=true", "needs a max_len"),
            ("padded:pad.tags=O", "must be a number"),
            ("seq:fixed=yes", "true or false"),
            ("packed", "packed:length="),
            ("packed:len=4", "length, stride, tail"),
            ("packed:length=4,stride=0", "stride must be from 1"),
            ("packed:length=4,tail=keep", "drop or pad"),
            ("skipgram:window=2,min_window=3", "which is 2"),
            ("skipgram:window=99999999999", "window must be from 1"),
            ("skipgram:subsample=nan", "from 0 to 1"),
        ] {
            let message = text.parse::<Spec>().unwrap_err().to_string();
            assert!(message.contains(says), "{text}: {message}");
        }
    }
}
