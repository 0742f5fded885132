//! The progress bar.

use std::sync::Mutex;

use indicatif::{ProgressBar, ProgressStyle};

use crate::memory::lock;
use crate::{Progress, Stage};

const BYTES: &str = "{msg:9} [{wide_bar}] {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left";
const EXAMPLES: &str = "{msg:9} [{wide_bar}] {human_pos}/{human_len} examples, {eta} left";

/// Drawn on standard error if that is a terminal, and wiped when dropped.
pub(super) struct Bar(ProgressBar);

impl Bar {
    pub fn new(wanted: bool) -> Self {
        Self(if wanted { ProgressBar::no_length() } else { ProgressBar::hidden() })
    }

    pub fn follower(&self) -> impl Fn(Progress) + Send + Sync + 'static {
        let (bar, shown) = (self.0.clone(), Mutex::new(None));
        move |Progress { stage, done, total }| {
            if lock(&shown).replace((stage, total)) != Some((stage, total)) {
                let (message, template) = match stage {
                    Stage::Load => ("loading", BYTES),
                    Stage::Check => ("checking", BYTES),
                    Stage::Count => ("counting", BYTES),
                    Stage::Encode => ("writing", BYTES),
                    Stage::Export => ("exporting", EXAMPLES),
                };
                let style = ProgressStyle::with_template(template).expect("it is well formed");
                bar.set_style(style.progress_chars("=> "));
                bar.set_message(message);
                bar.reset();
                bar.set_length(total);
            }
            bar.set_position(done);
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
