//! [`Build`]: compiles inputs into a dataset.

use std::fmt;
use std::path::PathBuf;

use super::callbacks::impl_callbacks;
use crate::error::Result;
use crate::input::Frames;
use crate::options::Options;
use crate::pipeline::{self, Cluster, Report};
use crate::progress::Callbacks;
use crate::sources::Kind;
use crate::storage::query::without_query;

/// A build: what to read, how, and where the dataset goes.
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/1"))?;
/// use shardc::{Build, Kind, Options};
///
/// # let folder = tempfile::tempdir()?;
/// # let (reviews, out) = ("../inputs/reviews.csv", folder.path().join("out"));
/// let options = Options::new().max_words(10);
/// let report = Build::new(Kind::Labels, out).input(reviews).options(options).run()?;
/// assert_eq!(report.dataset.split("train")?.len(), 6);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Build {
    kind: Kind,
    output: PathBuf,
    inputs: Vec<PathBuf>,
    options: Options,
    frames: Frames,
    callbacks: Callbacks,
}

impl Build {
    /// Creates a build into the folder `output`, which must be new, empty, or a dataset to replace.
    ///
    /// It may be a prefix in a bucket, such as `s3://bucket/web`. A dataset there is never replaced.
    pub fn new(kind: Kind, output: impl Into<PathBuf>) -> Self {
        let inputs = Vec::new();
        let options = Options::new();
        Self {
            kind,
            output: output.into(),
            inputs,
            options,
            frames: Frames::default(),
            callbacks: Callbacks::default(),
        }
    }

    /// Adds an input: a file, a folder, a glob, a tar or zip archive, `ARCHIVE::MEMBER`, or `-` for
    /// standard input. Files named like `train.jsonl` and `test.jsonl` go to those splits, and
    /// other files go to `train`.
    pub fn input(mut self, input: impl Into<PathBuf>) -> Self {
        self.inputs.push(input.into());
        self
    }

    /// Sets the options.
    pub fn options(mut self, options: Options) -> Self {
        self.options = options;
        self
    }

    /// Compiles, unless the output is up to date. Waits while another build of the same output
    /// runs.
    ///
    /// The output is replaced atomically: it is always the whole old dataset or the whole new one.
    /// If the build fails or is killed, the next one reuses its finished work.
    pub fn run(&self) -> Result<Report> {
        self.run_with(None)
    }

    fn run_with(&self, cluster: Option<&dyn Cluster>) -> Result<Report> {
        let output = without_query(&self.output)?;
        let options = Options { inputs: self.inputs.clone(), ..self.options.clone() };
        self.callbacks.with_progress(|progress| {
            pipeline::build(self.kind, options, self.frames.clone(), &output, progress, cluster)
        })
    }
}

/// Lets `build` read the `frames` whose names are among its inputs. A frame can be read only once.
pub fn with_frames(build: Build, frames: Frames) -> Build {
    Build { frames, ..build }
}

/// Runs `build` on a `cluster`, in place of this process's threads.
pub fn run_on(build: &Build, cluster: &dyn Cluster) -> Result<Report> {
    build.run_with(Some(cluster))
}

impl_callbacks!(Build => Report);

impl fmt::Debug for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, output, inputs, options, .. } = self;
        let mut build = f.debug_struct("Build");
        build.field("kind", kind).field("output", output).field("inputs", inputs);
        build.field("options", options).finish_non_exhaustive()
    }
}
