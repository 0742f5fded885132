//! Runs a tokenizer's normalizer without tracking offsets, which is what makes the library's slow.

use serde_json::{Value, json};
use tokenizers::NormalizerWrapper;

use super::char_map::CharMap;
use crate::tokenize::subwords::library::load;

pub(super) struct Normalizer(Vec<Step>);

enum Step {
    Chars(Box<CharMap>),
    Strip {
        left: bool,
        right: bool,
    },
    Prepend(String),
    Replace {
        from: String,
        to: String,
    },
    /// Replaces each run of two or more spaces.
    ReplaceSpaces(String),
}

impl Normalizer {
    /// The error names a step that the engine cannot run.
    pub fn new(steps: &[&Value]) -> Result<Self, String> {
        let step = |&json: &&Value| {
            let step = match load(json)? {
                NormalizerWrapper::StripNormalizer(strip) => {
                    Some(Step::Strip { left: strip.strip_left, right: strip.strip_right })
                }
                NormalizerWrapper::Prepend(step) => Some(Step::Prepend(step.prepend)),
                NormalizerWrapper::Replace(step) => match json["pattern"]["String"].as_str() {
                    Some("") => None,
                    Some(from) => Some(Step::Replace { from: from.into(), to: step.content }),
                    None => (json["pattern"] == json!({"Regex": " {2,}"}))
                        .then_some(Step::ReplaceSpaces(step.content)),
                },
                other => CharMap::new(&other).map(|map| Step::Chars(map.into())),
            };
            step.ok_or_else(|| format!("normalizer {}", json["type"]))
        };
        steps.iter().map(step).collect::<Result<_, _>>().map(Self)
    }

    /// Returns the normalized `text`, which may be in one of `buffers`.
    pub fn apply<'a>(&self, text: &'a str, buffers: &'a mut [Vec<u8>; 2]) -> &'a str {
        let [done, spare] = buffers;
        for (index, step) in self.0.iter().enumerate() {
            spare.clear();
            step.apply(if index == 0 { text } else { as_text(done) }, spare);
            std::mem::swap(done, spare);
        }
        if self.0.is_empty() { text } else { as_text(done) }
    }
}

fn as_text(bytes: &[u8]) -> &str {
    simdutf8::basic::from_utf8(bytes).expect("steps write whole characters")
}

impl Step {
    fn apply(&self, mut text: &str, out: &mut Vec<u8>) {
        let mut push = |part: &str| out.extend_from_slice(part.as_bytes());
        match self {
            Self::Chars(map) => return map.apply(text, out),
            Self::Strip { left, right } => {
                text = if *left { text.trim_start() } else { text };
                text = if *right { text.trim_end() } else { text };
            }
            Self::Prepend(prefix) => push(if text.is_empty() { "" } else { prefix }),
            Self::Replace { from, to } => {
                let mut done = 0;
                for at in memchr::memmem::find_iter(text.as_bytes(), from) {
                    push(&text[done..at]);
                    push(to);
                    done = at + from.len();
                }
                text = &text[done..];
            }
            Self::ReplaceSpaces(to) => {
                let two_spaces = memchr::memmem::Finder::new("  ");
                while let Some(at) = two_spaces.find(text.as_bytes()) {
                    push(&text[..at]);
                    push(to);
                    text = text[at..].trim_start_matches(' ');
                }
            }
        }
        push(text);
    }
}
