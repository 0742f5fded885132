//! What a build is a function of.

use serde_json::{Value, json};

use crate::build::{BUILDER, Context, digits};
use crate::input::{Digest, markers};
use crate::vocab::Imported;
use crate::{Kind, Options};

/// All that shapes the output, but for the inputs.
pub(in crate::build) struct Identity {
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

    /// That of the whole build, from that of its data.
    pub fn fingerprint(&self, of_data: &str) -> String {
        digits(&json!([BUILDER, self.options, of_data]))
    }

    /// `digests` has one for each input. Saved loader states depend on this, so it must stay the same
    /// in every release: an option that is added must be null unless it is used.
    pub fn data_fingerprint(&self, context: &Context, digests: &[Digest]) -> String {
        let options = self.options.as_object().into_iter().flatten();
        // `cr_ends_line` gives the rows that the first release gave, whose saved states must still
        // resume. Where it changes the rows, a state notices by the split's numbers of rows and tokens.
        let is_left_out = |name: &str| ["shard_size", "cr_ends_line"].contains(&name);
        // `--parse-specials=false` gives the rows of the first release too.
        let is_unused = |name: &str, value: &Value| {
            value.is_null() || name == "parse_specials" && value == false
        };
        let options =
            options.filter(|&(name, value)| !is_left_out(name) && !is_unused(name, value));
        let call = json!([self.kind, Vec::from_iter(options), context.source.identity()]);
        let mut hasher = twox_hash::XxHash3_128::new();
        hasher.write(call.to_string().as_bytes());
        for (input, digest) in context.inputs.iter().zip(digests) {
            let (split, class) = (&context.splits[input.split], input.origin.class.as_deref());
            let facts = (split, input.label(), class, digest.size, digest.crc);
            hasher.write(&serde_json::to_vec(&facts).expect("it has only strings and numbers"));
            if input.origin.has_success_marker {
                hasher.write(markers::SUCCESS.as_bytes());
            }
        }
        for file in context.unreadable {
            hasher.write(json!(file).to_string().as_bytes());
        }
        format!("{:032x}", hasher.finish_128())
    }
}
