//! The commit stage: a dataset is written beside the output, synced, and renamed into place.
//!
//! ```text
//! .shardc-OUT/lock
//! .shardc-OUT/build-XXXXXX/new   the new dataset; after an atomic exchange, the old one
//! .shardc-OUT/kept-CALL-XXXXXX   a checkpoint: the pieces that a build has finished
//! .shardc-OUT/old                the old dataset, if the file system cannot exchange folders
//! ```
//!
//! `old` is renamed before it is deleted, so a folder with that name is always complete and can be
//! moved back.

mod claim;
mod kept;
mod place;

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind::*};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use shardc_reader::Dataset;
use shardc_reader::format::folder::{self, ASIDE};
use shardc_reader::format::manifest::{self, Manifest};
use tempfile::TempDir;

use super::cache::Stamp;
use super::{Meter, card};
use crate::error::IoContext;
use crate::paths::{refuse_dash, refuse_url, resolve};
use crate::{Error, Result, shelf, write};
use claim::Claim;
use kept::Kept;
pub(crate) use kept::kept_pieces;
use place::{is_occupied, is_vacant};

const SCRATCH: &str = "build-";

/// A locked output and a scratch folder to work in. Dropping it removes the scratch folder.
#[derive(Debug)]
pub(super) struct Staging {
    given: PathBuf,
    output: PathBuf,
    // The next three fields must be dropped in this order.
    scratch: TempDir,
    pub kept: Kept,
    claim: Option<Claim>,
    /// The reason why the lock could not be taken, if it was not.
    denied: Option<Error>,
    /// Whether the output already holds a dataset.
    pub is_occupied: bool,
    pub notes: Vec<String>,
}

impl Staging {
    /// Waits for other builds, cleans up after a killed one, and refuses an output that must not be
    /// replaced.
    pub fn new(given: &Path, meter: &Meter) -> Result<Self> {
        refuse_url(given)?;
        refuse_dash(given)?;
        let output = resolve(given).cannot("write", given)?;
        let (claim, denied) = match Claim::take(&output, meter) {
            Ok(claim) => (Some(claim), None),
            Err(error) if is_denial(&error) => (None, Some(error)),
            Err(error) => return Err(error),
        };
        let notes = claim.as_ref().map_or(Ok(Vec::new()), |claim| recover(claim, &output))?;
        let is_occupied = is_occupied(&output, given)?;
        if std::env::current_dir().is_ok_and(|current| current.starts_with(&output)) {
            let message = "a build replaces this folder, but it is the working folder or holds it. \
                           Run shardc from outside it, or give -o a new folder inside";
            return Err(Error::output(given, message));
        }
        // A dataset that cannot be replaced may still be up to date.
        let denied = match denied {
            Some(error) if !is_occupied => return Err(error),
            denied => denied,
        };
        let work = claim.as_ref().map_or_else(std::env::temp_dir, |claim| claim.work.clone());
        let scratch = tempfile::Builder::new().prefix(SCRATCH).tempdir_in(&work);
        let (given, scratch) = (given.into(), scratch.cannot("write", &work)?);
        let is_locked = claim.as_ref().is_some_and(|claim| claim.is_locked);
        let kept = if is_locked { Kept::find(&work) } else { Kept::default() };
        let staging = Self { given, output, scratch, kept, claim, denied, is_occupied, notes };
        // The scratch folder will hold copies of piped and packed inputs.
        staging.like_output(staging.scratch().into());
        if staging.claim.is_some() {
            staging.discard_aside().cannot("remove", &staging.aside())?;
        }
        Ok(staging)
    }

    /// Returns the canonical path of the output.
    pub fn output(&self) -> &Path {
        &self.output
    }

    /// Returns the folder for temporary files.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Creates the folder in which the dataset is written, with the output's group and mode.
    pub fn begin(&mut self) -> Result<PathBuf> {
        self.denied.take().map_or(Ok(()), Err)?;
        let folder = self.dataset();
        fs::create_dir(&folder).cannot("write", &self.given)?;
        Ok(self.like_output(folder))
    }

    /// Creates the parent of the attempt folders, with the output's group and mode. It survives an
    /// interruption if `keep_checkpoint` is set and the file system has locks, by which a later
    /// build can tell that this one has ended.
    pub fn stints(&mut self, kept: bool, call: u64) -> Result<PathBuf> {
        let folder = match &self.claim {
            Some(claim) if kept && claim.is_locked => self.kept.begin(&claim.work, call)?,
            _ => shelf::new_folder(self.scratch(), "stints-")?,
        };
        Ok(self.like_output(folder))
    }

    /// Adds the card and the manifest to the already synced shards and tables, and moves the
    /// dataset into place. Then removes the old dataset and the checkpoints, and writes `stamp`.
    pub fn commit(&mut self, manifest: &Manifest, mut stamp: Stamp, meter: &Meter) -> Result<()> {
        let dataset = self.dataset();
        describe(&dataset, manifest, &card::read(&self.output)?)?;
        for name in manifest.splits.iter().map(|split| &split.name[..]).chain(["tables", "."]) {
            sync_folder(&dataset.join(name)).cannot("sync", &dataset.join(name))?;
        }
        // During a long build, someone may have cleared the work folder or put files in the output.
        for path in manifest.paths().map(|path| dataset.join(path)) {
            path.metadata().cannot("find what the build wrote", &path)?;
        }
        let occupied = is_occupied(&self.output, &self.given)?;
        meter.check()?;

        let moved = if occupied { self.replace() } else { fs::rename(&dataset, &self.output) };
        if moved.as_ref().is_err_and(|e| matches!(e.kind(), ResourceBusy | CrossesDevices)) {
            let message = "a mount point cannot be replaced. Give -o a new folder inside it";
            return Err(Error::output(&self.given, message));
        }
        moved.cannot("replace", &self.given)?;
        let made = self.claim.as_ref().map_or(0, |claim| claim.made.len());
        let synced = self.output.ancestors().skip(1).take(made + 1).try_for_each(sync_folder);
        synced.cannot("sync the new dataset, which is in place", &self.given)?;
        // If this cleanup fails, the next build does it.
        _ = self.discard_aside();
        _ = fs::remove_dir_all(dataset);
        self.kept.discard();
        // Removing another link to a shard changes its ctime, so this comes last.
        stamp.mark_files(&self.output, manifest);
        stamp.write(self.scratch(), &self.output);
        Ok(())
    }

    /// Opens the dataset while the lock is still held, so that no other build can replace it first.
    pub fn finish(self) -> Result<(Dataset, Vec<String>)> {
        let mut notes = self.notes;
        notes.extend(
            kept_pieces(&self.output).map(|note| format!("another call has not finished: {note}")),
        );
        Ok((Dataset::open(&self.output)?, notes))
    }

    fn like_output(&self, folder: PathBuf) -> PathBuf {
        if let Ok(old) = self.output.metadata() {
            // Best effort: the user may lack permission, or the file system support.
            _ = std::os::unix::fs::chown(&folder, None, Some(old.gid()));
            _ = fs::set_permissions(&folder, Permissions::from_mode(old.mode() | 0o700));
        }
        folder
    }

    fn dataset(&self) -> PathBuf {
        self.scratch().join("new")
    }

    fn aside(&self) -> PathBuf {
        folder::work(&self.output).join(ASIDE)
    }

    /// Replaces the old dataset with the new one, atomically if the file system can.
    fn replace(&self) -> io::Result<()> {
        #[cfg(any(target_os = "linux", target_vendor = "apple"))]
        {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            use rustix::io::Errno;
            match renameat_with(CWD, self.dataset(), CWD, &self.output, RenameFlags::EXCHANGE) {
                Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {}
                exchanged => return Ok(exchanged?),
            }
        }
        let aside = self.aside();
        fs::rename(&self.output, &aside)?;
        fs::rename(self.dataset(), &self.output)
            .inspect_err(|_| _ = fs::rename(&aside, &self.output))
    }

    /// Deletes the backup of the old dataset. Call it only once the output holds a dataset.
    fn discard_aside(&self) -> io::Result<()> {
        let discarded = self.scratch().join("discarded");
        match fs::rename(self.aside(), &discarded) {
            Err(error) if error.kind() == NotFound => Ok(()),
            // NFS keeps the files that a reader has open.
            moved => moved.map(|()| _ = fs::remove_dir_all(discarded)),
        }
    }
}

/// Restores a dataset that was left as a backup, and deletes killed builds' scratch folders.
/// Returns notes for the user.
fn recover(claim: &Claim, output: &Path) -> Result<Vec<String>> {
    let (work, mut notes) = (&claim.work, Vec::new());
    for entry in fs::read_dir(work).cannot("list", work)? {
        let name = entry.cannot("list", work)?.file_name();
        let path = work.join(&name);
        if name == ASIDE && is_vacant(output).cannot("list", output)? {
            fs::rename(&path, output).cannot("move the old dataset back from here", &path)?;
            notes.push("a build was cut off, and the dataset that it replaced was restored".into());
        } else if claim.is_locked && name.as_encoded_bytes().starts_with(SCRATCH.as_bytes()) {
            let left = fs::remove_dir_all(&path).err();
            notes.extend(
                left.map(|e| format!("{} is left of an earlier build: {e}", path.display())),
            );
        }
    }
    if !claim.is_locked {
        notes.push(format!(
            "this file system has no locks, so builds do not wait for each other. If one is killed, \
             delete its folder {SCRATCH}* in {}",
            work.display()
        ));
    }
    Ok(notes)
}

fn is_denial(error: &Error) -> bool {
    let Error::Io { cause, .. } = error else { return false };
    matches!(cause.kind(), PermissionDenied | ReadOnlyFilesystem | StorageFull | QuotaExceeded)
}

/// Writes the manifest and the card, which keeps what the user has added to `old_card`.
pub(super) fn describe(dataset: &Path, manifest: &Manifest, old_card: &[u8]) -> Result<()> {
    let json = manifest.to_json().cannot("write", dataset)?;
    write::file(&dataset.join(card::FILE_NAME), &card::render(dataset, manifest, old_card)?)?;
    write::file(&dataset.join(manifest::FILE_NAME), json.as_bytes())
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        // Some network file systems cannot sync a folder.
        Err(error) if matches!(error.kind(), InvalidInput | Unsupported) => Ok(()),
        synced => synced,
    }
}
