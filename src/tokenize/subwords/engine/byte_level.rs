//! Splits chunks for a byte-level model. A plain word or number is recognised by its classes, and
//! only the rest needs the tokenizer's regular expressions.

use std::ops::Range;
use std::sync::LazyLock;

use tokenizers::pre_tokenizers::byte_level::ByteLevel as LastStep;
use tokenizers::pre_tokenizers::split::SplitPattern;
use tokenizers::utils::SysRegex;
use tokenizers::{PreTokenizerWrapper as Step, SplitDelimiterBehavior};

use super::char_table::CharTable;
use super::cuts::{Class, Rule, Scanner};
use crate::tokenize::subwords::patterns::{GPT_2, GPT_4_FAMILY, Gpt4Pattern};
use crate::util::catch_panic;

pub(super) struct ByteLevel {
    family: Family,
    /// Each of these splits the parts that the one before it made.
    splits: Vec<Split>,
}

#[derive(Clone, Copy)]
enum Family {
    Gpt2 { isolates_digits: bool },
    Gpt4(Gpt4Pattern),
    Unknown,
}

/// Makes a part of each match, and of the text between two matches.
enum Split {
    Regex(SysRegex),
    EachDigit,
}

/// Receives a pre-token and its offset in the chunk.
type Emit<'a> = &'a mut dyn FnMut(usize, &str) -> Result<(), String>;

impl ByteLevel {
    /// Takes the steps `before` the `last` one. Returns `None` if the engine cannot run them.
    pub fn new(before: &[Step], last: &LastStep) -> Option<(Self, Scanner)> {
        let find = |regex: &str| GPT_4_FAMILY.into_iter().find(|known| known.regex == regex);
        // The patterns in order, with `None` for a step that isolates digits.
        let mut patterns = Vec::new();
        for step in before {
            patterns.push(match step {
                Step::Digits(digits) if digits.individual_digits => None,
                Step::Split(split) => {
                    let SplitPattern::Regex(regex) = &split.pattern else { return None };
                    // The known patterns match all text, so removing the rest removes nothing.
                    let is_known = regex == GPT_2 || find(regex).is_some();
                    match (split.behavior, split.invert) {
                        (SplitDelimiterBehavior::Isolated, _) => Some(&regex[..]),
                        (SplitDelimiterBehavior::Removed, true) if is_known => Some(&regex[..]),
                        _ => return None,
                    }
                }
                _ => return None,
            });
        }
        // After a split, every part would get a space.
        if last.add_prefix_space && !before.is_empty() {
            return None;
        }
        patterns.extend(last.use_regex.then_some(Some(GPT_2)));
        let family = match patterns[..] {
            [Some(GPT_2)] => Family::Gpt2 { isolates_digits: false },
            [None, Some(GPT_2)] => Family::Gpt2 { isolates_digits: true },
            [Some(regex)] => find(regex).map_or(Family::Unknown, Family::Gpt4),
            _ => Family::Unknown,
        };
        let split = |pattern: Option<&str>| match pattern {
            Some(regex) => SysRegex::new(regex).ok().map(Split::Regex),
            None => Some(Split::EachDigit),
        };
        let splits = patterns.into_iter().map(split).collect::<Option<_>>()?;
        let rule = match family {
            Family::Gpt2 { isolates_digits } => Rule::Gpt2 { isolates_digits },
            Family::Gpt4(_) => Rule::Gpt4,
            Family::Unknown => Rule::Spaces { splits: false },
        };
        Some((Self { family, splits }, Scanner::new(rule, move |c| class(family, c))))
    }

    pub fn split(&self, chunk: &str, classes: &CharTable<Class>, emit: Emit) -> Result<(), String> {
        use Class::*;
        let mut rest = chunk.chars().map(|c| classes.get(c)).peekable();

        match self.family {
            Family::Gpt2 { .. } => {
                // The scanner leaves only white space and apostrophes with a run of another class.
                rest.next_if_eq(&Space);
                let is_visible = matches!(rest.next(), Some(Letter | Capital | Digit | Symbol));
                if is_visible && !chunk.bytes().fold(false, |has, byte| has | (byte == b'\'')) {
                    return emit(0, chunk);
                }
            }
            Family::Gpt4(pattern) if chunk.bytes().all(|byte| byte.is_ascii_digit()) => {
                let group = |at: usize| emit(at, &chunk[at..chunk.len().min(at + pattern.digits)]);
                return (0..chunk.len()).step_by(pattern.digits).try_for_each(group);
            }
            Family::Gpt4(pattern) => {
                rest.next_if(|class| matches!(class, Space | Blank | Symbol | Slash));
                while rest.next_if_eq(&Capital).is_some() {}
                if rest.all(|class| class == Letter || class == Capital && !pattern.splits_case) {
                    return emit(0, chunk);
                }
            }
            Family::Unknown => {}
        }
        // Oniguruma gives up on some very long matches, and its wrapper then panics.
        catch_panic(|| apply(&self.splits, chunk, 0, emit))
    }
}

fn apply(splits: &[Split], text: &str, at: usize, emit: Emit) -> Result<(), String> {
    let Some((split, later)) = splits.split_first() else { return emit(at, text) };
    let mut done = 0;
    let mut isolate = |found: Range<usize>| {
        let parts = [std::mem::replace(&mut done, found.end)..found.start, found];
        let mut parts = parts.into_iter().filter(|part| !part.is_empty());
        parts.try_for_each(|part| apply(later, &text[part.clone()], at + part.start, emit))
    };
    match split {
        Split::Regex(regex) => {
            regex.find_iter(text).try_for_each(|(start, end)| isolate(start..end))
        }
        Split::EachDigit => text
            .match_indices(char::is_numeric)
            .try_for_each(|(start, digit)| isolate(start..start + digit.len())),
    }?;
    isolate(text.len()..text.len())
}

/// Asks the library's regex engine for the class of `c`.
fn class(family: Family, c: char) -> Class {
    static CLASSES: LazyLock<[(SysRegex, Class); 5]> = LazyLock::new(|| {
        [
            (r"[\p{Ll}\p{Lm}\p{Lo}]", Class::Letter),
            (r"[\p{Lu}\p{Lt}]", Class::Capital),
            (r"\p{N}", Class::Digit),
            (r"\p{M}", Class::Joiner),
            (r"\s", Class::Blank),
        ]
        .map(|(regex, class)| (SysRegex::new(regex).expect("the pattern is valid"), class))
    });
    let matches = |regex: &SysRegex| regex.find_iter(c.encode_utf8(&mut [0; 4])).next().is_some();
    let class = CLASSES.iter().find(|(regex, _)| matches(regex)).map(|&(_, class)| class);
    match (family, c, class) {
        (Family::Unknown, ..) => Class::Joiner,
        (_, ' ', _) => Class::Space,
        (_, '\r' | '\n', _) => Class::LineEnd,
        (_, '\'', _) => Class::Apostrophe,
        (Family::Gpt4(_), '/', _) => Class::Slash,
        // The step that isolates digits goes by Rust's version of Unicode, which is newer.
        (Family::Gpt2 { isolates_digits: true }, ..) if c.is_numeric() => Class::Digit,
        (Family::Gpt2 { .. }, _, Some(Class::Joiner)) | (.., None) => Class::Symbol,
        (.., Some(class)) => class,
    }
}
