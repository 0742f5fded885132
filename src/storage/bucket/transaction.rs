//! Provides the folders for a build whose output is in a bucket.
//!
//! The dataset's files are written straight to their keys, and the manifest goes last. Work files
//! stay on this machine, unless a cluster has to share them.
//!
//! ```text
//! $TMPDIR/shardc-UID/.shardc-HASH/   the work folder of a build on one machine
//! OUT/.shardc-work/                  that of a cluster, and the record of finished shards
//! ```

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use shardc_reader::format::{Checksum, folder};

use crate::error::{Error, IoContext, Result};
use crate::progress::ProgressTracker;
use crate::storage::local::Local;
use crate::storage::url::Url;
use crate::storage::{CheckOutput, Sharing, Storage, Transaction, work};

/// The folder within an output that has its work files.
pub(crate) const WORK: &str = ".shardc-work";

#[derive(Debug)]
pub(super) struct BucketTransaction {
    output: PathBuf,
    is_occupied: bool,
    /// A transaction on a local folder that stands for the output. It has the local work files, and
    /// makes builds on this machine take turns at them.
    local: Box<dyn Transaction>,
    /// For a cluster, the work folder in the bucket, and the scratch folder in that.
    shared: Option<(PathBuf, PathBuf)>,
}

fn temporary_folder() -> PathBuf {
    std::env::temp_dir().join(format!("shardc-{}", rustix::process::geteuid().as_raw()))
}

/// Returns whether `path` is a local work file of a build into a bucket.
pub(crate) fn is_temporary(path: &Path) -> bool {
    path.starts_with(temporary_folder())
}

fn stand_in(output: &Path) -> PathBuf {
    temporary_folder().join(Checksum::of(output.as_os_str().as_encoded_bytes()).to_string())
}

/// Returns the local work folder of `output`, and that in the bucket.
pub(crate) fn work_folders(output: &Path) -> [PathBuf; 2] {
    [folder::work_folder(&stand_in(output)), output.join(WORK)]
}

/// Creates a folder for this user alone, in a place where anyone may have made one first.
fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let found = path.symlink_metadata()?;
    if found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() {
        return Ok(());
    }
    Err(io::Error::other("this folder belongs to another user. Set TMPDIR to a folder of your own"))
}

impl BucketTransaction {
    pub fn begin(
        given: &Path,
        sharing: Sharing,
        progress: &ProgressTracker,
        check: CheckOutput,
    ) -> Result<Self> {
        let url = Url::parse(given).io_context("write", given)?;
        if url.is_web() {
            let message = "a web server cannot be written to. Set -o to a folder, or to an s3://, \
                 gs:// or az:// URL";
            return Err(Error::output(given, message));
        }
        let output = url.path();
        create_private_folder(&temporary_folder()).io_context("write", &temporary_folder())?;
        let local = Local.begin(&stand_in(&output), sharing, progress, &|_| Ok(false))?;
        let shared = match sharing {
            Sharing::OneMachine => None,
            Sharing::Cluster => {
                Some((output.join(WORK), work::create_unique_folder(&output.join(WORK), "build-")?))
            }
        };
        Ok(Self { is_occupied: check(&output)?, output, local, shared })
    }
}

impl Transaction for BucketTransaction {
    fn output(&self) -> &Path {
        &self.output
    }

    fn is_occupied(&self) -> bool {
        self.is_occupied
    }

    fn scratch(&self) -> &Path {
        self.shared.as_ref().map_or(self.local.scratch(), |(_, scratch)| scratch)
    }

    fn local_scratch(&self) -> &Path {
        self.local.scratch()
    }

    fn checkpoint_folder(&self) -> Option<&Path> {
        self.shared.as_ref().map_or(self.local.checkpoint_folder(), |(work, _)| Some(work))
    }

    fn copy_output_permissions(&self, _: &Path) {}

    fn dataset_folder(&self) -> PathBuf {
        self.output.clone()
    }

    fn create_dataset_folder(&mut self) -> Result<PathBuf> {
        Ok(self.dataset_folder())
    }

    /// The manifest has made the files a dataset, so only the work files of all builds are left.
    fn commit(&mut self, _: &[&str], _: CheckOutput) -> Result<()> {
        super::discard_folder(&self.output.join(WORK));
        self.shared = None;
        Ok(())
    }

    fn notes(&self) -> &[String] {
        self.local.notes()
    }
}

impl Drop for BucketTransaction {
    fn drop(&mut self) {
        self.shared.iter().for_each(|(_, scratch)| super::discard_folder(scratch));
    }
}
