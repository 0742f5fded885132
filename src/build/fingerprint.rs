//! What a build is a function of, and whether the output is that function's value already.

use std::path::Path;

use rayon::prelude::*;
use serde_json::{Value, json};
use shardc_reader::Shard;
use shardc_reader::format::manifest::Manifest;

use super::export::Job;
use super::{Context, Stage, VERSION, card};
use crate::input::Digest;
use crate::vocab::Imported;
use crate::{Kind, Options, Result};

/// All that shapes the output, but for the inputs.
pub(super) struct Identity {
    pub kind: &'static str,
    /// As the manifest records them. They hold no path, so that a project can move.
    pub options: Value,
}

impl Identity {
    pub fn new(kind: Kind, options: &Options, imported: &Imported) -> Self {
        let mut options = json!(options);
        options["vocab"] = imported.identity();
        // Another crate in the same program may have turned on serde_json's insertion order.
        options.sort_all_objects();
        Self { kind: kind.name(), options }
    }

    /// `digests` has one for each input.
    pub fn fingerprint(&self, context: &Context, digests: &[Digest]) -> String {
        let mut hasher = twox_hash::XxHash3_128::new();
        hasher.write(
            json!([VERSION, self.kind, self.options, context.source.identity()])
                .to_string()
                .as_bytes(),
        );
        for (input, digest) in context.inputs.iter().zip(digests) {
            let (split, class) = (&context.splits[input.split], input.origin.class.as_deref());
            let input = (split, input.label(), class, digest.size, digest.crc);
            hasher.write(&serde_json::to_vec(&input).expect("it has only strings and numbers"));
        }
        format!("{:032x}", hasher.finish_128())
    }

    /// Whether `output` has the fingerprint of this build, followed by `export`, and all its files.
    /// Inputs are hashed only if all else agrees.
    pub fn is_current(
        &self,
        context: &Context,
        export: Option<Job>,
        output: &Path,
    ) -> Result<bool> {
        let Some(old) = intact(output) else { return Ok(false) };
        if (&old.builder_version[..], &old.options, old.view)
            != (VERSION, &self.options, export.map(|job| job.record()))
        {
            return Ok(false);
        }
        let meter = context.meter;
        meter.start(Stage::Check, context.input_bytes());
        let digest = |input| {
            meter.check()?;
            context.source.digest(context.files(), input, &|n| meter.advance(n))
        };
        let digests = (0..context.inputs.len()).into_par_iter().map(digest);
        let digests: Vec<Result<Digest>> = context.threads.install(|| digests.collect());
        let rows = self.fingerprint(context, &digests.into_iter().collect::<Result<Vec<_>>>()?);
        Ok(export.map(|job| job.fingerprint(&rows)).unwrap_or(rows) == old.fingerprint)
    }
}

/// The manifest of the dataset at `output`, if all its files are there.
pub(super) fn intact(output: &Path) -> Option<Manifest> {
    Manifest::read(output).ok().filter(|manifest| {
        output.join(card::FILE_NAME).is_file()
            && manifest.tokenizer().is_none_or(|tokenizer| tokenizer.read(output).is_ok())
            && manifest.files().all(|(file, columns)| Shard::open(output, file, columns).is_ok())
    })
}
