//! What a record's sequences are made from: one text, several, a text and its target, a list of
//! words, or a chat.

use shardc_reader::format::manifest::{Column, IDS, LABEL, Markers, Pair, Type, VOCAB};

use super::documents::{Documents, StringColumn};
use super::rules::FieldRole;
use super::tagged;
use super::value::{Value, ValueType};
use crate::chat::{self, ChatEncoder, Field, Record};
use crate::columns::{ColumnBuffer, Values, coded_column, mapped_column};
use crate::error::{Error, Result};
use crate::input::{Input, RecordError};
use crate::options::Config;
use crate::sources::encoder::TextEncoder;
use crate::sources::{ParseContext, SetupContext};
use crate::tokenize::{FlaggedRows, PairTemplate};
use crate::util::quote_excerpt;
use crate::vocab::TermList;

const TYPE_IDS: &str = "type_ids";
const FIRST_LENGTH: &str = "first_length";
const TARGET: &str = "target";
/// The names of a chat's sequences, each with that of its loss mask.
const CHAT_COLUMNS: [[&str; 2]; 2] = [[IDS, "loss"], ["rejected", "rejected_loss"]];
/// The number of inputs whose first records decide which fields there are.
pub(super) const SAMPLED_INPUTS: usize = 8;

pub(super) struct Content {
    /// The fields to read.
    pub fields: Vec<(String, FieldRole)>,
    kind: Kind,
}

enum Kind {
    /// Texts that are joined, unless there is a template for a pair. A target is the last field.
    Texts {
        pair: Option<PairTemplate>,
        has_target: bool,
    },
    /// A list of words, which [`tagged`] encodes together with their tags.
    Words,
    Chat(Box<Chat>),
}

struct Chat {
    encoder: ChatEncoder,
    /// The usual name of each field.
    names: Vec<&'static str>,
    /// A record must have one of these fields.
    key_fields: Vec<String>,
    /// The number of conversations in a record: 2 for a preference.
    conversations: usize,
    /// Whether the prompt's text is needed, to assign the record to a holdout split.
    keeps_prompt: bool,
}

impl Content {
    /// `terms` is the imported vocabulary, if there is one.
    pub fn new(
        config: &Config,
        terms: Option<&TermList>,
        inputs: &[Input],
        setup: SetupContext,
    ) -> Result<Self> {
        let has_field = |field: &str| {
            let mut first = inputs.iter().take(SAMPLED_INPUTS);
            first.any(|input| setup.input_reader.first_records_have_field(input, field))
        };
        let named: Vec<String> = match &config.input.field {
            Some(all) if all.contains(',') && !has_field(all) => {
                all.split(',').map(|name| name.trim().into()).collect()
            }
            one => one.iter().cloned().collect(),
        };
        if named.iter().any(String::is_empty) {
            return Err(Error::usage("--field has an empty name. For example, write --field a,b"));
        }
        let Some((chat_config, terms)) = config.chat.as_ref().zip(terms) else {
            return Self::texts(config, named, terms);
        };
        let (dialogue, settings) = chat::FIELDS.split_at(chat::FIRST_SETTING);
        let (names, key_fields, is_preference) = match chat::named_fields(named.len()) {
            Some(names) => (names, named.clone(), names.len() == 3),
            None if named.is_empty() => {
                let is_preference = has_field("chosen") && has_field("rejected");
                (dialogue, config.input.key_fields.clone(), is_preference)
            }
            None => {
                return Err(Error::usage(
                    "--field names too many fields. Name the messages, or PROMPT,COMPLETION, or \
                     PROMPT,CHOSEN,REJECTED",
                ));
            }
        };
        // A kept label is for the user's own loss, so it does not exclude a record.
        let is_kept_label =
            |name: &str| name == LABEL && config.input.keep.iter().any(|(_, field)| field == name);
        let settings = settings.iter().filter(|&setting| {
            !named.iter().any(|name| name == setting) && !is_kept_label(setting)
        });
        let names = Vec::from_iter(names.iter().chain(settings).copied());
        let name_in_input =
            |(at, &usual): (usize, &&str)| named.get(at).cloned().unwrap_or(usual.into());
        let fields =
            names.iter().enumerate().map(name_in_input).map(|name| (name, FieldRole::Chat));
        let fields = fields.collect();
        let chat = Chat {
            encoder: ChatEncoder::new(chat_config, terms, setup.tracker)?,
            names,
            key_fields,
            conversations: 1 + usize::from(is_preference),
            keeps_prompt: !config.input.holdout.is_empty(),
        };
        Ok(Self { fields, kind: Kind::Chat(chat.into()) })
    }

    pub fn words(config: &Config) -> Result<Self> {
        tagged::check_options(config)?;
        Ok(Self {
            fields: vec![(config.input.text_field().into(), FieldRole::Words)],
            kind: Kind::Words,
        })
    }

    pub fn has_words(&self) -> bool {
        matches!(self.kind, Kind::Words)
    }

    fn texts(config: &Config, mut names: Vec<String>, terms: Option<&TermList>) -> Result<Self> {
        let pair = match (names.len(), terms.and_then(|terms| terms.tokenizer.as_ref())) {
            (..2, _) | (_, None) => None,
            (2, Some(tokenizer)) => Some(tokenizer.pair_template.clone().ok_or_else(|| {
                Error::usage(
                    "this --tokenizer has no template for a pair of texts. Name one field with \
                     --field",
                )
            })?),
            (count, _) => {
                return Err(Error::usage(format!(
                    "--field names {count} fields, but a tokenizer.json encodes one text or a pair. \
                     Join some of the fields first"
                )));
            }
        };
        if names.is_empty() {
            names.push(config.input.text_field().into());
        }
        let target = config.input.target_field.clone().map(|name| (name, FieldRole::Target));
        let kind = Kind::Texts { pair, has_target: target.is_some() };
        let texts = names.into_iter().map(|name| (name, FieldRole::Text));
        Ok(Self { fields: texts.chain(target).collect(), kind })
    }

    pub fn chat_encoder(&self) -> Option<&ChatEncoder> {
        if let Kind::Chat(chat) = &self.kind { Some(&chat.encoder) } else { None }
    }

    /// Returns the fields of which a chat record needs one. There are none for other records.
    pub fn key_fields(&self) -> &[String] {
        if let Kind::Chat(chat) = &self.kind { &chat.key_fields } else { &[] }
    }

    /// Returns the columns that [`Self::encode`] fills.
    pub fn columns(&self) -> Vec<Column> {
        let sequence = |name| coded_column(name, Type::Int32List, VOCAB);
        let marked = |name| Column { markers: Markers::BOTH, ..sequence(name) };
        let along = |name, sequence: &str| Column {
            offsets: Some(format!("{sequence}_offset")),
            along: Some(sequence.into()),
            ..mapped_column(name, Type::Int8List)
        };
        match &self.kind {
            Kind::Words => tagged::columns(),
            Kind::Chat(chat) => {
                let with_loss = |&[name, loss]: &[&'static str; 2]| {
                    [marked(name), Column { is_loss: true, ..along(loss, name) }]
                };
                CHAT_COLUMNS[..chat.conversations].iter().flat_map(with_loss).collect()
            }
            Kind::Texts { pair, has_target } => {
                let mut columns = match pair {
                    None => vec![sequence(IDS)],
                    Some(PairTemplate { markers, .. }) => {
                        let markers = markers.each_ref().map(Vec::len);
                        let pair = Some(Pair { markers, first_length: FIRST_LENGTH.into() });
                        let first_length = mapped_column(FIRST_LENGTH, Type::Int32);
                        vec![Column { pair, ..marked(IDS) }, along(TYPE_IDS, IDS), first_length]
                    }
                };
                columns
                    .extend(has_target.then(|| Column { takes_markers: true, ..sequence(TARGET) }));
                columns
            }
        }
    }

    /// Fails if one of `values`, which are parallel to [`Self::fields`], should be text but is not.
    pub fn check(&self, values: &[&Value]) -> Result<(), RecordError> {
        let is_wrong = |((_, role), value): &(&(String, FieldRole), &&Value)| {
            role.is_text() && !value.is_text()
        };
        match self.fields.iter().zip(values).find(is_wrong) {
            Some(((name, role), value)) => Err(RecordError::malformed(
                format!("the field {} is {}, not text", quote_excerpt(name), value.description()),
                format!("Correct the record, or choose another field with {}", role.flag()),
            )),
            None => Ok(()),
        }
    }

    /// Returns those of `values` that become `ids`, unless the record is a chat.
    pub fn source_texts<'a, T>(&self, values: &'a [T]) -> Option<&'a [T]> {
        match self.kind {
            Kind::Texts { has_target, .. } => {
                Some(&values[..values.len() - usize::from(has_target)])
            }
            Kind::Words => Some(values),
            Kind::Chat(_) => None,
        }
    }

    /// Appends a record to `documents`. A chat is encoded at once, because that may reject it.
    pub fn push(
        &self,
        values: &[&Value],
        line: u32,
        documents: &mut Documents,
    ) -> Result<(), RecordError> {
        match (&self.kind, self.source_texts(values).unwrap_or_default()) {
            (Kind::Chat(chat), _) => {
                let fields = chat.names.iter().zip(values);
                let fields = fields.filter_map(|(&name, value)| Some((name, chat_field(value)?)));
                let mut prompt = String::new();
                documents.chats.resize_with(chat.conversations, FlaggedRows::default);
                let wanted_prompt = chat.keeps_prompt.then_some(&mut prompt);
                let fields = Vec::from_iter(fields);
                let has_other_fields = documents.field_count > fields.len() + documents.kept.len();
                let record = Record { fields, has_other_fields };
                let omissions =
                    chat.encoder.encode(&record, &mut documents.chats, wanted_prompt)?;
                documents.stats.omissions.merge(omissions);
                documents.push_text(&prompt, line);
            }
            (_, [text]) => documents.push_text(&text.text, line),
            (Kind::Texts { pair: Some(_), .. }, [first, second]) => {
                documents.push_text(&first.text, line);
                documents.second_texts.push_line(&second.text);
            }
            (_, texts) => {
                let texts =
                    texts.iter().map(|value| &value.text[..]).filter(|text| !text.is_empty());
                documents.push_text(&Vec::from_iter(texts).join(" "), line);
            }
        }
        if let (Kind::Texts { has_target: true, .. }, [.., target]) = (&self.kind, values) {
            documents.targets.push_line(&target.text);
        }
        Ok(())
    }

    /// Returns a buffer for each of [`Self::columns`]. `in_place` is the documents' text, if that
    /// stayed in the block's buffer.
    pub fn encode(
        &self,
        encoder: &TextEncoder,
        in_place: Option<&str>,
        documents: &mut Documents,
        parse_context: ParseContext,
    ) -> Result<Vec<ColumnBuffer>> {
        let (pair, has_target) = match &self.kind {
            Kind::Texts { pair, has_target } => (pair, *has_target),
            Kind::Words => unreachable!("words are encoded with their tags"),
            Kind::Chat(chat) => {
                documents.chats.resize_with(chat.conversations, FlaggedRows::default);
                let buffers = |FlaggedRows { ids, flags, lengths, dropped }| {
                    documents.stats.dropped_chars += dropped as u64;
                    [
                        ColumnBuffer::lists(ids, lengths.clone()),
                        ColumnBuffer::int8_lists(flags, lengths),
                    ]
                };
                return Ok(documents.chats.drain(..).flat_map(buffers).collect());
            }
        };
        let Documents { text, rows, second_texts, targets, stats, .. } = documents;
        let mut failures = Vec::new();
        let mut encode = |text: &str, rows: &mut [_]| -> Result<_> {
            let (ids, failure) =
                encoder.encode(text, rows, parse_context, &mut stats.dropped_chars)?;
            failures.extend(failure);
            Ok(ids)
        };
        let ids = encode(in_place.unwrap_or(text), rows)?;
        let mut encode_column = |column: &mut StringColumn| encode(&column.text, &mut column.spans);
        let mut buffers = match pair {
            Some(template) => join_pairs(template, [&ids, &encode_column(second_texts)?]).into(),
            None => vec![ids],
        };
        buffers.extend(has_target.then(|| encode_column(targets)).transpose()?);
        if let Some((row, error)) = failures.into_iter().min_by_key(|&(row, _)| row) {
            documents.fail_row(row, error);
        }
        Ok(buffers)
    }
}

/// Returns `None` for a field that is absent, null, or an empty cell of a table.
fn chat_field<'a>(Value { ty, text }: &'a Value) -> Option<Field<'a>> {
    let holds_messages = || {
        text.starts_with("[{")
            && text.contains("role")
            && ["user", "assistant"].iter().any(|role| text.contains(role))
    };
    match ty {
        ValueType::Absent | ValueType::Null => None,
        ValueType::Untyped if text.is_empty() => None,
        ValueType::Untyped if holds_messages() => Some(Field::Json(text)),
        ValueType::String | ValueType::Untyped => Some(Field::Text(text)),
        ValueType::Bool | ValueType::Number | ValueType::Nested => Some(Field::Json(text)),
    }
}

/// Puts the ids of `both` texts in the `template`. Returns those ids, their type ids, and the number
/// of ids of each first text.
fn join_pairs(template: &PairTemplate, both: [&ColumnBuffer; 2]) -> [ColumnBuffer; 3] {
    let [firsts, seconds] = both.map(|buffer| {
        let Values::Int32(ids) = &buffer.values else { unreachable!("ids are int32") };
        buffer.spans().map(|span| &ids[span])
    });
    let (mut ids, mut type_ids, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
    for (first, second) in firsts.zip(seconds) {
        let start = ids.len();
        let texts = [(first, template.type_ids[0]), (second, template.type_ids[1]), (&[], 0)];
        for (markers, (text, type_id)) in template.markers.iter().zip(texts) {
            ids.extend(markers.iter().map(|&(id, _)| id));
            type_ids.extend(markers.iter().map(|&(_, type_id)| type_id));
            ids.extend_from_slice(text);
            type_ids.resize(ids.len(), type_id);
        }
        lengths.push((ids.len() - start) as u32);
    }
    [
        ColumnBuffer::lists(ids, lengths.clone()),
        ColumnBuffer::int8_lists(type_ids, lengths),
        ColumnBuffer::int32(both[0].lengths.iter().map(|&length| length as i32)),
    ]
}
