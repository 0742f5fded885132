//! Turns chat records into token ids and a loss mask.
//!
//! A [record](record) becomes one conversation, or two if it has a chosen and a rejected answer. The
//! model's [template](template) renders each, with the [markers](markers) that its messages spell
//! hidden. The template's [layout](layout) tells where the answers are, and the tokens that overlap
//! the [trained](loss) ones get a loss.

mod files;
mod forms;
mod instrument;
mod layout;
mod loss;
mod markers;
mod message;
mod omissions;
mod python;
mod record;
mod recorder;
mod samples;
mod template;
mod transcripts;

use std::collections::HashSet;

use serde_json::json;
use shardc_reader::format::Checksum;

use crate::error::{Error, Result};
use crate::input::{FileTracker, RecordError};
use crate::options::{ChatConfig, Loss};
use crate::tokenize::{FlaggedRows, SpanEncoder};
use crate::util::{catch_panic, quote_excerpt};
use crate::vocab::TermList;
use layout::Layout;
use markers::Markers;
use record::Conversation;
use template::{RenderError, Rendered, Template};

pub(crate) use omissions::Omissions;
pub(crate) use record::{FIELDS, FIRST_SETTING, Field, Record, is_chat_field, named_fields};

/// The size of the largest record. A model's whole context is far smaller.
const MAX_RECORD_BYTES: usize = 16 << 20;
const NEEDS_DATE: &str = "the chat template writes today's date, so each day's build would differ";
const SET_DATE: &str = "Choose the date that it writes with --date, as in --date 2026-01-31";

pub(crate) struct ChatEncoder {
    /// The default template and, if the model has one, that for records with tools.
    templates: Vec<(Template, Layout)>,
    tokenizer: SpanEncoder,
    /// The tokens that a message must not spell. `None` with `--parse-specials`.
    markers: Option<Markers>,
    /// The ids of the markers that are found in normalized text, and those markers.
    normalized_markers: (HashSet<i32>, Markers),
    loss: Loss,
    /// A hash of the templates and of their variables.
    pub hash: u64,
}

impl ChatEncoder {
    /// `terms` is the vocabulary of a tokenizer.json.
    pub fn new(config: &ChatConfig, terms: &TermList, tracker: &FileTracker) -> Result<Self> {
        let (default, for_tools) = files::templates(config, tracker)?;
        let sources = Vec::from_iter([default].into_iter().chain(for_tools));
        let variables = files::token_variables(config, terms)?;
        let load = |source: &files::TemplateFile| {
            load_template(&source.text, &variables, config)
                .map_err(|message| Error::input(source.path.display(), message))
        };
        let templates = sources.iter().map(load).collect::<Result<Vec<_>>>()?;
        let texts = Vec::from_iter(sources.iter().map(|source| &source.text));
        let hash = Checksum::of_json(&json!([texts, variables])).0;
        let unusable = |cause| {
            Error::input(
                config.tokenizer.display(),
                format!("shardc cannot run this tokenizer: {cause}"),
            )
        };
        let tokenizer = terms.tokenizer.clone().expect("the options were checked");
        let tokenizer = SpanEncoder::new(tokenizer).map_err(unusable)?;

        // Some models delimit their turns with added tokens that are not marked as special. A header may also
        // have `<think>`, which answers spell to give their reasoning.
        let delimiters = || templates.iter().flat_map(|(_, layout)| &layout.delimiters);
        let markers = Vec::from_iter(tokenizer.added_tokens().filter(|token| {
            let is_delimiter = || {
                delimiters().any(|text| text.contains(token.text)) && !token.text.contains("think")
            };
            !config.parses_specials
                && !token.text.trim().is_empty()
                && (token.is_special || is_delimiter())
        }));
        let normalized = || markers.iter().filter(|token| token.is_normalized);
        let searcher = |texts: Vec<&str>| Markers::new(&texts).map_err(unusable);
        Ok(Self {
            normalized_markers: (
                normalized().map(|token| token.id).collect(),
                searcher(normalized().map(|token| token.text).collect())?,
            ),
            markers: Some(searcher(markers.iter().map(|token| token.text).collect())?)
                .filter(|_| !markers.is_empty()),
            templates,
            tokenizer,
            loss: config.loss,
            hash,
        })
    }

    /// Appends the record's conversation to `rows[0]`. If `rows` has a second item, the record must be
    /// a preference, and its rejected conversation goes there. Appends the prompt's text to `prompt`.
    pub fn encode(
        &self,
        record: &Record,
        rows: &mut [FlaggedRows],
        prompt: Option<&mut String>,
    ) -> Result<Omissions, RecordError> {
        if record.bytes() > MAX_RECORD_BYTES {
            let cause = format!(
                "the conversation is larger than the limit of {} MiB",
                MAX_RECORD_BYTES >> 20
            );
            return Err(RecordError::malformed(cause, "Split it"));
        }
        let mut conversations = record.conversations(rows.len() == 2)?.into_iter();
        let chosen = conversations.next().expect("a record has a conversation");
        prompt.into_iter().for_each(|text| chosen.prompt_text(text));
        let omissions = self.encode_conversation(chosen, &mut rows[0])?;
        let Some(rejected) = conversations.next() else { return Ok(omissions) };
        self.encode_conversation(rejected, &mut rows[1]).map_err(|error| {
            rows[0].pop();
            error.with_location("with the rejected answer")
        })?;
        Ok(omissions)
    }

    /// Returns notes on a template that has no end marker, or that is for another tokenizer.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let (template, layout) = &self.templates[0];
        let no_end = (!layout.has_end_marker && !template.has_generation_tags).then(|| {
            "the chat template has no end marker: nothing follows a conversation's last answer, so a \
             model does not learn to stop there. To train that, pass a template that writes one to \
             --template"
                .into()
        });
        let is_text = |marker: &&str| {
            marker.contains("<|")
                && !self.tokenizer.added_tokens().any(|token| marker.contains(token.text))
        };
        let foreign = layout.delimiters.first().map(|end| end.trim()).filter(is_text).map(|marker| {
            format!(
                "the chat template's end marker {} is not a token of the --tokenizer, and is stored \
                 as text. Check that both belong to the same model",
                quote_excerpt(marker)
            )
        });
        no_end.into_iter().chain(foreign)
    }

    fn encode_conversation(
        &self,
        conversation: Conversation,
        rows: &mut FlaggedRows,
    ) -> Result<Omissions, RecordError> {
        let has_tools = !conversation.tools.is_none();
        let (template, layout) =
            self.templates.get(usize::from(has_tools)).unwrap_or(&self.templates[0]);
        if conversation.messages.is_empty() {
            return Err(loss::nothing_to_train_on("the conversation has no messages"));
        }
        let conversation = layout.forms.adapt(conversation);
        let mut rendered = render(template, &conversation)?;
        let omissions = omissions::check(template, &conversation)?;
        let mut values = conversation.messages.iter().chain([&conversation.tools]);
        values.try_for_each(|value| python::check_floats(value, &rendered.text)).map_err(
            |number| {
                let cause = format!(
                    "shardc cannot write the number {number} as this chat template would in Python"
                );
                RecordError::malformed(cause, "Write that number as a string")
            },
        )?;
        let escaped = self.markers.as_ref().and_then(|markers| markers.escape(&conversation));
        if let Some((escaped, placeholders)) = &escaped {
            let plain = std::mem::replace(&mut rendered, render(template, escaped)?);
            if placeholders.restore_all(&rendered.text) != plain.text {
                return Err(spelt_marker_error(
                    &quote_excerpt(&placeholders.example),
                    "the chat template reacts to it",
                ));
            }
        }
        let deletions = &rendered.recording.deletions;
        if self.markers.iter().any(|markers| deletions.iter().any(|d| markers.are_joined_by(d))) {
            return Err(spelt_marker_error("a marker in parts", "the chat template joins them"));
        }
        let spans = loss::trained_spans(self.loss, (template, layout), &conversation, &rendered)?;
        let text = &rendered.text;
        let encoded = match &escaped {
            Some((_, swapped)) => {
                self.tokenizer.encode_escaped(text, &spans, |c| swapped.restore(c), rows)
            }
            None => self.tokenizer.encode(text, &spans, rows),
        };
        encoded.map_err(|cause| {
            RecordError::malformed(
                format!("the --tokenizer cannot encode this record: {cause}"),
                "Remove the record",
            )
        })?;
        self.check_last_row(text, rows).inspect_err(|_| rows.pop()).map(|()| omissions)
    }

    /// Checks the last of `rows`, which is the encoding of `text`.
    fn check_last_row(&self, text: &str, rows: &FlaggedRows) -> Result<(), RecordError> {
        let (marker_ids, markers) = &self.normalized_markers;
        let found = || rows.ids[rows.last()].iter().filter(|id| marker_ids.contains(id)).count();
        if !marker_ids.is_empty() && found() > markers.count(text) {
            Err(spelt_marker_error("a marker", "the tokenizer finds it after normalizing"))
        } else if !rows.flags[rows.last()].contains(&1) {
            Err(loss::nothing_to_train_on("the chat template marks no token as the assistant's"))
        } else {
            Ok(())
        }
    }
}

/// Compiles a template, and learns its layout. The error is a message for the user.
fn load_template(
    source: &str,
    variables: &[(String, String)],
    config: &ChatConfig,
) -> Result<(Template, Layout), String> {
    const OTHER: &str = "Correct it, or pass another to --template";
    let template = catch_panic(|| Template::new(source, variables, config.date))
        .map_err(|cause| format!("the chat template is not valid: {cause}. {OTHER}"))?;
    let eos_token =
        variables.iter().find(|(name, _)| name == "eos_token").map(|(_, token)| &token[..]);
    let layout = catch_panic(|| Ok::<_, String>(Layout::learn(&template, eos_token)));
    let layout = match layout.map_err(RenderError::Rejected).flatten() {
        Ok(layout) => layout,
        Err(RenderError::NeedsDate) => return Err(format!("{NEEDS_DATE}. {SET_DATE}")),
        Err(RenderError::Limit(limit)) => {
            return Err(format!("the chat template {limit}, which passes shardc's limit. {OTHER}"));
        }
        Err(RenderError::Rejected(cause)) => {
            return Err(format!("the chat template fails: {cause}. {OTHER}"));
        }
    };
    Ok((template, layout))
}

fn render(template: &Template, conversation: &Conversation) -> Result<Rendered, RecordError> {
    let rendered = catch_panic(|| Ok::<_, String>(template.render(conversation, false)));
    rendered.map_err(RenderError::Rejected).flatten().map_err(|error| match error {
        RenderError::NeedsDate => RecordError::fatal(NEEDS_DATE, SET_DATE),
        RenderError::Limit(limit) => RecordError::malformed(
            format!("the chat template {limit} for this record, which passes shardc's limit"),
            "Shorten the conversation, or correct the template",
        ),
        RenderError::Rejected(cause) => RecordError::malformed(
            format!("the chat template rejects this record: {cause}"),
            "Correct the record, or pass another template to --template",
        ),
    })
}

fn spelt_marker_error(marker: &str, reason: &str) -> RecordError {
    RecordError::malformed(
        format!("a message spells {marker}, which cannot stay text, because {reason}"),
        "Remove it from the message or, if the records can be trusted, add --parse-specials",
    )
}
