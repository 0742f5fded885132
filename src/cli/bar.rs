//! The progress bar.

use std::sync::Mutex;

use indicatif::{ProgressBar, ProgressStyle};

use crate::memory::lock;
use crate::{Progress, Stage};

const TEMPLATE: &str = "{msg:8} [{wide_bar}] {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left";

/// Drawn on standard error if that is a terminal, and wiped when dropped.
pub(super) struct Bar(ProgressBar);

impl Bar {
    pub fn new(wanted: bool) -> Self {
        let bar = if wanted { ProgressBar::no_length() } else { ProgressBar::hidden() };
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is well formed");
        Self(bar.with_style(style.progress_chars("=> ")))
    }

    pub fn follower(&self) -> impl Fn(Progress) + Send + Sync + 'static {
        let (bar, shown) = (self.0.clone(), Mutex::new(None));
        move |Progress { stage, done, total }| {
            if lock(&shown).replace(stage) != Some(stage) {
                bar.set_message(match stage {
                    Stage::Check => "checking",
                    Stage::Count => "counting",
                    Stage::Encode => "writing",
                });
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
