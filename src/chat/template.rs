//! Runs a chat template as `transformers` does, under limits of work and output.

use std::fmt::Write;

use chrono::NaiveDate;
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Value};

use super::instrument::{GENERATION, RECORDER, instrument};
use super::python;
use super::record::Conversation;
use super::recorder::{Recorder, Recording};

const NAME: &str = "template";
/// The fuel of one rendering. A unit pays for one instruction, or for making 64 bytes of data.
const BASE_FUEL: u64 = 1 << 21;
const FUEL_PER_RECORD_BYTE: u64 = 256;
const MAX_FUEL: u64 = 1 << 25;
/// The bytes that one rendering may write.
const BASE_OUTPUT: usize = 1 << 20;
const OUTPUT_PER_RECORD_BYTE: usize = 8;
/// The detail of the error that `strftime_now` raises without a date.
const NO_DATE: &str = "the date is not set";

pub(super) struct Template {
    environment: Environment<'static>,
    pub has_generation_tags: bool,
}

/// A conversation as text, with the places of its turns.
pub(super) struct Rendered {
    pub text: String,
    pub recording: Recording,
}

/// Why a conversation could not be rendered.
#[derive(Debug)]
pub(super) enum RenderError {
    /// The template raised this error, or failed in this way.
    Rejected(String),
    /// The template passed the limit that this describes.
    Limit(&'static str),
    NeedsDate,
}

impl Template {
    /// `variables` are the same for all conversations, as `eos_token` is. The error is the cause.
    pub fn new(
        source: &str,
        variables: &[(String, String)],
        date: Option<NaiveDate>,
    ) -> Result<Self, String> {
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
        let syntax = syntax.map_err(|error| describe(&error))?;
        // Jinja reads every kind of line end as an LF.
        let source = source.replace("\r\n", "\n").replace('\r', "\n");
        let instrumented = instrument(&source, syntax.clone()).map_err(|error| describe(&error))?;
        environment.set_syntax(syntax);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_fuel(Some(MAX_FUEL));
        environment.set_recursion_limit(200);
        python::add_to(&mut environment);
        environment.add_filter(GENERATION, |text: Value, recorder: &Recorder| {
            recorder.expect_generation(text.as_str().unwrap_or_default());
            text
        });
        environment.add_function("raise_exception", |message: Value| -> Result<(), Error> {
            Err(Error::new(ErrorKind::InvalidOperation, message.to_string()))
        });
        environment.add_function("strftime_now", move |format: &str| -> Result<String, Error> {
            let date = date.ok_or_else(|| Error::new(ErrorKind::InvalidOperation, NO_DATE))?;
            let mut text = String::new();
            write!(text, "{}", date.and_time(Default::default()).and_utc().format(format))
                .map_err(|_| Error::new(ErrorKind::InvalidOperation, "invalid date format"))?;
            Ok(text)
        });
        for (name, value) in variables {
            environment.add_global(name.clone(), value.as_str());
        }
        environment.add_template_owned(NAME, instrumented.source).map_err(|e| describe(&e))?;
        Ok(Self { environment, has_generation_tags: instrumented.has_generation_tags })
    }

    /// Returns whether the template's source has `text` as a string in quotes.
    pub fn has_literal(&self, text: &str) -> bool {
        let template = self.environment.get_template(NAME).expect("it was added");
        ["'", "\""].iter().any(|quote| template.source().contains(&[quote, text, quote].concat()))
    }

    pub fn render(
        &self,
        conversation: &Conversation,
        add_generation_prompt: bool,
    ) -> Result<Rendered, RenderError> {
        let Conversation { messages, tools, variables, record_bytes, .. } = conversation;
        let fuel = BASE_FUEL + FUEL_PER_RECORD_BYTE * *record_bytes as u64;
        let max_output = BASE_OUTPUT + OUTPUT_PER_RECORD_BYTE * record_bytes;
        let recorder = Recorder::new(max_output, MAX_FUEL.saturating_sub(fuel));
        let standard = [
            ("messages", messages.iter().cloned().collect()),
            ("tools", tools.clone()),
            ("documents", Value::from(())),
            ("add_generation_prompt", add_generation_prompt.into()),
            (RECORDER, Value::from_dyn_object(recorder.clone())),
        ];
        let standard = standard.map(|(name, value)| (Value::from(name), value));
        let context = Value::from_pairs(variables.iter().cloned().chain(standard));
        let template = self.environment.get_template(NAME).expect("it was added");
        template.render_captured_to(context, &*recorder).map_err(|error| match error.kind() {
            ErrorKind::OutOfFuel => RenderError::Limit("takes too many steps or too much memory"),
            ErrorKind::WriteFailure => RenderError::Limit("writes too much text"),
            _ if error.detail() == Some(NO_DATE) => RenderError::NeedsDate,
            _ => RenderError::Rejected(describe(&error)),
        })?;
        let mut recording = recorder.finish();
        let text = String::from_utf8(std::mem::take(&mut recording.output));
        Ok(Rendered { text: text.expect("a template writes strings"), recording })
    }
}

fn describe(error: &Error) -> String {
    let cause = error.detail().map_or_else(|| error.kind().to_string(), String::from);
    let cause = String::from_iter(cause.trim_end_matches('.').chars().take(300));
    match error.line() {
        Some(line) => format!("{cause} (line {line} of the template)"),
        None => cause,
    }
}
