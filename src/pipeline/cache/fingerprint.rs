//! Computes a build's fingerprints: hashes of everything that determines its output.

use serde_json::{Value, json};

use crate::input::{Digest, markers};
use crate::options::Options;
use crate::pipeline::context::Context;
use crate::revision::{BUILDER, fingerprint_of};
use crate::sources::Kind;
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
        let is_left_out = |name: &str| ["shard_size", "cr_ends_line"].contains(&name);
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
