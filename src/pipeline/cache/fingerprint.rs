//! Computes a build's fingerprints: hashes of everything that determines its output.

use serde_json::{Value, json};

use crate::error::Result;
use crate::input::{Digest, Origin, markers};
use crate::options::Options;
use crate::pipeline::context::Context;
use crate::pipeline::plan::{config_hash, hash_of};
use crate::revision::{BUILDER, fingerprint_of};
use crate::sources::Kind;
use crate::storage::url::is_url;
use crate::vocab::Imported;

/// Everything but the inputs that determines a build's output.
pub(crate) struct Fingerprinter {
    pub kind: &'static str,
    /// The options as the manifest records them. They contain no paths, so that a project can move.
    pub options: Value,
}

impl Fingerprinter {
    pub fn new(kind: Kind, options: &Options, imported: &Imported) -> Self {
        let mut options = json!(options);
        options["vocab"] = imported.manifest_entry();
        // Another crate in the same program may have turned on serde_json's insertion order.
        options.sort_all_objects();
        Self { kind: kind.name(), options }
    }

    /// Returns the fingerprint of the whole build, given its data fingerprint.
    pub fn fingerprint(&self, data_fingerprint: &str) -> String {
        fingerprint_of(&json!([BUILDER, self.options, data_fingerprint]))
    }

    /// Hashes the inputs (one digest each) and the options that affect the rows.
    ///
    /// Saved loader states depend on this hash, so it must stay the same in every release: a new
    /// option must be null unless it is used.
    pub(in crate::pipeline) fn data_fingerprint(
        &self,
        context: &Context,
        digests: &[Digest],
    ) -> String {
        let options = self.options.as_object().into_iter().flatten();
        // `cr_ends_line` reproduces the rows of the first release, whose saved states must still
        // resume. If it changes the rows, a state detects that from the split's row and token
        // counts.
        let is_left_out =
            |name: &str| ["shard_size", "cr_ends_line", "tokenizer_source"].contains(&name);
        // `--parse-specials=false` gives the rows of the first release too.
        let is_unused = |name: &str, value: &Value| {
            value.is_null() || name == "parse_specials" && value == false
        };
        let options =
            options.filter(|&(name, value)| !is_left_out(name) && !is_unused(name, value));
        let settings = json!([self.kind, Vec::from_iter(options), context.description.data_hash]);
        let mut hasher = twox_hash::XxHash3_128::new();
        hasher.write(settings.to_string().as_bytes());
        for (input, digest) in context.inputs.iter().zip(digests) {
            let split = &context.splits[input.split];
            let class = input.origin.class.as_deref();
            let facts = (split, input.name_with_member(), class, digest.size, digest.crc);
            hasher.write(&serde_json::to_vec(&facts).expect("it has only strings and numbers"));
            if input.origin.has_success_marker {
                hasher.write(markers::SUCCESS.as_bytes());
            }
        }
        for file in &context.input_set.unreadable {
            hasher.write(json!(file).to_string().as_bytes());
        }
        format!("{:032x}", hasher.finish_128())
    }
}

/// Hashes all that determines a build's output, with the inputs' versions in place of their
/// contents. Reads only the inputs that have no version, such as pipes.
pub(in crate::pipeline) fn claim_of(context: &Context) -> Result<String> {
    let mut inputs = Vec::new();
    for (number, input) in context.inputs.iter().enumerate() {
        let is_local_file = !input.is_copy() && !is_url(&input.path);
        let tag =
            if is_local_file { input.version.await_tag(&input.path) } else { input.version.tag() };
        let version = tag.map_or_else(|| context.digest(number).map(|digest| digest.crc), Ok)?;
        let Origin { class, has_success_marker, .. } = &input.origin;
        let name = (&context.splits[input.split], input.name_with_member(), input.is_explicit);
        inputs.push(hash_of(&(name, class, has_success_marker, input.size, version)));
    }
    context.job.tracker.watch.check()?;
    let view = context.export_job().map(|export| export.fingerprint(""));
    let all = (config_hash(context), view, context.splits, inputs, &context.input_set.unreadable);
    Ok(format!("{:032x}", hash_of(&all)))
}
