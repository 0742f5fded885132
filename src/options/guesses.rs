//! Option names that people bring from other tools, and what to use instead.

/// The advice for some wrong names.
pub(crate) struct Guess {
    names: &'static [&'static str],
    /// What the user probably wants to do.
    pub purpose: &'static str,
    /// The field of [`Options`](super::Options) that does it.
    pub field: &'static str,
    /// An example for the command, and one for Python.
    pub flag: &'static str,
    pub keyword: &'static str,
}

const GUESSES: [Guess; 5] = [
    Guess {
        names: &["lowercase", "lower-case", "do-lower-case", "uncased", "lower"],
        purpose: "lowercase the text",
        field: "normalize",
        flag: "--normalize lower",
        keyword: "normalize=\"lower\"",
    },
    Guess {
        names: &["text", "text-field", "text-column", "column"],
        purpose: "choose the text",
        field: "field",
        flag: "--field NAME",
        keyword: "field=\"NAME\"",
    },
    Guess {
        names: &["label", "label-column"],
        purpose: "choose the label",
        field: "label_field",
        flag: "--label-field NAME",
        keyword: "label_field=\"NAME\"",
    },
    Guess {
        names: &["test-size", "val-size", "valid-size", "validation-split"],
        purpose: "split off some rows",
        field: "holdout",
        flag: "--holdout test=0.1",
        keyword: "holdout={\"test\": 0.1}",
    },
    Guess {
        names: &["max-len", "max-length", "seq-len", "pack", "padding"],
        purpose: "pad, truncate or pack rows",
        field: "view",
        flag: "a view when you train, or --view padded:max_len=512 to store one",
        keyword: "a view, as in data[\"train\"].padded(max_len=512)",
    },
];

/// Returns the advice for `name`, which is written with `-` between its words.
pub(crate) fn guess(name: &str) -> Option<&'static Guess> {
    GUESSES.iter().find(|guess| guess.names.contains(&name))
}
