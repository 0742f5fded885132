//! Runs a tokenizer.json, with the ids that Hugging Face's `tokenizers` 0.23 gives.
//!
//! The [`engine`] runs the usual kinds of tokenizer. For any other, the [`library`] normalizes and
//! splits the text. The file's steps alone decide between the two, and both use the same [`models`].

mod engine;
mod file;
mod library;
mod models;
mod patterns;
mod roles;
mod spans;
mod templates;
mod versions;
mod vocab;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use shardc_reader::format::manifest::Template;
use shardc_reader::{Dataset, Role};

use crate::util::catch_panic;
use engine::Engine;
use file::TokenizerFile;
use library::Library;
use models::Model;
use vocab::ModelVocab;

pub use engine::Workspace;
pub(crate) use spans::{FlaggedRows, SpanEncoder};
pub(crate) use templates::PairTemplate;

/// A loaded tokenizer.json.
pub struct SubwordTokenizer {
    /// The text of the tokenizer.json.
    pub(crate) json: String,
    pub(crate) template: Template,
    /// What the tokenizer puts around a pair of texts, if shardc can tell.
    pub(crate) pair_template: Option<PairTemplate>,
    /// The id of each role (unknown, start, end, pad), going by the tokenizer.json alone.
    pub(crate) roles: BTreeMap<Role, i32>,
    /// Notes about this tokenizer to show to the user.
    pub(crate) notes: Vec<String>,
    /// The file without its vocabulary and merges, in version 1.0 of the format.
    settings: serde_json::Value,
    vocab: Arc<ModelVocab>,
    model: Model,
    library: Library,
    engine: Option<Engine>,
}

/// The ids of some texts, without the template's start and end tokens.
#[derive(Debug, Default)]
pub struct EncodedRows {
    /// The ids of all texts, end to end.
    pub ids: Vec<i32>,
    /// The number of ids of each text.
    pub lengths: Vec<u32>,
    /// How many characters (bytes, for a byte-level model) were dropped for lack of a token.
    pub dropped: usize,
    /// The index of the first text that cannot be encoded, and the cause.
    pub failure: Option<(usize, String)>,
}

impl EncodedRows {
    /// Records that the text whose ids are being appended cannot be encoded.
    fn fail(&mut self, cause: String) {
        self.failure.get_or_insert((self.lengths.len(), cause));
    }
}

impl fmt::Debug for SubwordTokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subwords").field("roles", &self.roles).finish_non_exhaustive()
    }
}

impl SubwordTokenizer {
    /// Loads the tokenizer that a dataset stores, if any. `parse_specials` overrides the dataset's
    /// setting.
    pub(crate) fn from_dataset(
        dataset: &Dataset,
        parse_specials: Option<bool>,
    ) -> crate::error::Result<Option<Self>> {
        let Some(stored) = dataset.manifest().tokenizer() else { return Ok(None) };
        let damaged =
            |cause| shardc_reader::Error::damaged(&dataset.path().join(&stored.path), cause);
        let parse_specials = parse_specials.unwrap_or(dataset.manifest().has_parsed_specials());
        Ok(Some(Self::new(dataset.source().tokenizer(stored)?, parse_specials).map_err(damaged)?))
    }

    /// Loads a tokenizer.json. With `parse_specials`, a special token that appears in a text gets
    /// its special id. The error is the cause, to be put in a message.
    pub fn new(json: String, parse_specials: bool) -> Result<Self, String> {
        let TokenizerFile { mut settings, vocab, merges } = TokenizerFile::parse(&json)?;
        let template = templates::single(&settings)?;
        let pair_template = templates::pair(&settings);
        catch_panic(|| versions::to_version_1(&mut settings))?;
        let vocab = Arc::new(vocab);
        let library = catch_panic(|| Library::new(&settings, &vocab, parse_specials))?;
        let is_unknown = |id: i32| library.token(id as u32, &vocab).is_none();
        let pair_template = pair_template.filter(|pair| !pair.ids().any(is_unknown));
        if let Some(id) = template.ids().find(|&id| is_unknown(id)) {
            return Err(format!("its post_processor adds the id {id}, which no token has"));
        }

        // A special token of one character stays in the model, which has no other way to spell it.
        let hidden = library.added_tokens().into_iter().filter(|(_, token)| {
            !parse_specials && token.special && token.content.chars().nth(1).is_some()
        });
        let hidden = hidden.map(|(id, _)| id).collect();
        let model = Model::new(&settings["model"], merges.as_deref(), vocab.clone(), hidden)?;
        drop(merges);

        let mut notes = Vec::new();
        if settings["model"]["dropout"].as_f64().is_some_and(|dropout| dropout > 0.0) {
            notes.push(
                "the --tokenizer's dropout is turned off, so that builds are repeatable".into(),
            );
        }
        let engine = catch_panic(|| Engine::new(&settings, &library, &model));
        let slow_part = match &engine {
            Ok(engine) => engine.slow_part(),
            Err(part) => Some(&part[..]),
        };
        notes.extend(slow_part.map(|part| {
            format!(
                "this --tokenizer runs many times slower than most, because shardc has no fast \
                 code for its {part}"
            )
        }));
        let roles = roles::find(&library, &vocab, &template, &settings);
        let engine = engine.ok();
        Ok(Self {
            json,
            template,
            pair_template,
            roles,
            notes,
            settings,
            vocab,
            model,
            library,
            engine,
        })
    }

    /// Builds the tables that only encoding needs, so that the first text does not wait for them.
    pub(crate) fn prepare(&self) {
        self.model.prepare();
    }

    /// Returns the id of `token`, if it has one.
    pub(crate) fn id(&self, token: &str) -> Option<i32> {
        self.library.id(token, &self.vocab).map(|id| id as i32)
    }

    /// Returns the special tokens, except the model's unknown token, which a corpus may contain in
    /// place of rare words.
    pub(crate) fn specials(&self) -> Vec<String> {
        let unknown = self.roles.get(&Role::Unk).map(|&id| id as u32);
        let added = self.library.added_tokens().into_iter();
        let specials = added.filter(|(id, token)| token.special && Some(*id) != unknown);
        let specials = specials.map(|(_, token)| token.content.clone());
        specials.filter(|token| !token.trim().is_empty()).collect()
    }

    /// Returns one more than the highest id.
    fn id_count(&self) -> u32 {
        let added = self.library.added.get_added_tokens_decoder().keys().map(|id| id + 1);
        added.fold(self.vocab.id_count(), u32::max)
    }

    /// Returns the token of each id, with an empty string for an unused id.
    pub(crate) fn terms(&self) -> Result<impl Iterator<Item = String>, String> {
        if self.id_count() == 0 {
            return Err("it has no tokens".into());
        }
        Ok((0..self.id_count()).map(|id| self.library.token(id, &self.vocab).unwrap_or_default()))
    }

    /// Creates the cache and working memory for [`Self::encode`]. Threads can share them.
    pub fn workspace(&self) -> Workspace {
        Workspace::new(self.vocab.id_count())
    }

    /// Encodes `texts`, and appends their ids to `rows`. `workspace` must be this tokenizer's.
    pub fn encode(
        &self,
        texts: impl IntoIterator<Item = impl AsRef<str>>,
        workspace: &Workspace,
        rows: &mut EncodedRows,
    ) {
        if let Some(engine) = &self.engine {
            return engine.encode(&self.model, texts, workspace, rows);
        }
        for text in texts {
            let before = rows.ids.len();
            match self.encode_with_ranges(text.as_ref(), |id, _| rows.ids.push(id)) {
                Ok(dropped) => rows.dropped += dropped,
                Err(cause) => rows.fail(cause),
            }
            rows.lengths.push((rows.ids.len() - before) as u32);
        }
    }

    /// Calls `emit` with the id of each token of `text`, and the bytes of `text` that it stands
    /// for. A token that has part of a character gets the whole character. Returns how many
    /// characters were dropped.
    pub fn encode_with_ranges(
        &self,
        text: &str,
        emit: impl FnMut(i32, Range<usize>),
    ) -> Result<usize, String> {
        let Self { library, engine, model, .. } = self;
        catch_panic(|| library.encode(library.split(text), engine.as_ref(), model, emit))
    }

    /// Turns ids back into text, including special tokens.
    pub(crate) fn decode(&self, ids: &[i32]) -> Result<String, String> {
        catch_panic(|| self.library.decode(bytemuck::cast_slice(ids), &self.vocab))
    }
}
