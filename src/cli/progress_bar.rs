//! Draws the progress bar of a build or an export.

use std::sync::{Mutex, Once};

use indicatif::{ProgressBar, ProgressStyle};

use super::terminal::print_stderr;
use crate::progress::{Progress, Stage};
use crate::util::lock;

const BYTES: &str = "{msg:9} [{wide_bar}] {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left";
const SHARE: &str = "{msg:9} [{wide_bar}] {percent}%, {elapsed}";
const WAITING: &str = "{msg} for another build of this output: {elapsed}";
const WORDS: &str = "{msg:9} [{wide_bar}] {human_pos}/{human_len} words, {eta} left";
const EXAMPLES: &str = "{msg:9} [{wide_bar}] {human_pos}/{human_len} examples, {eta} left";

/// Creates a bar that is drawn on standard error, if `wanted` and if that is a terminal.
pub(super) fn new(wanted: bool) -> ProgressBar {
    if wanted { ProgressBar::no_length() } else { ProgressBar::hidden() }
}

/// Returns a callback like [`progress_callback`]. If the bar cannot be drawn, as in a log file, the
/// callback also prints one line when the build waits for another.
pub(super) fn callback_with_wait_notice(
    bar: &ProgressBar,
    quiet: bool,
) -> impl Fn(Progress) + Send + Sync + use<> {
    let follow = progress_callback(bar);
    let is_wanted = bar.is_hidden() && !quiet;
    let once = Once::new();
    move |progress| {
        if progress.stage == Stage::Wait && is_wanted {
            once.call_once(|| print_stderr("waiting for another build of this output"));
        }
        follow(progress);
    }
}

/// Returns a callback that shows a build's progress on `bar`.
pub fn progress_callback(bar: &ProgressBar) -> impl Fn(Progress) + Send + Sync + use<> {
    let bar = bar.clone();
    let shown = Mutex::new(None);
    move |Progress { stage, done, total }| {
        if lock(&shown).replace((stage, total)) != Some((stage, total)) {
            let (message, template) = match stage {
                Stage::Wait => ("waiting", WAITING),
                Stage::Load => ("loading", BYTES),
                Stage::Check => ("checking", BYTES),
                Stage::Count => ("counting", BYTES),
                Stage::Merge => ("merging", WORDS),
                Stage::Encode => ("writing", BYTES),
                Stage::Export => ("exporting", EXAMPLES),
                Stage::Compare => ("comparing", SHARE),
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
