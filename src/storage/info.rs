//! What storage knows of a file: its kind, its size, and a version that tells when it has changed.

use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use shardc_reader::format::Checksum;

/// Longer than the tick of any file system's clock.
const MAX_TAG_WAIT: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileKind {
    File,
    Folder,
    Link,
    /// A pipe, a socket or a device.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct FileInfo {
    pub kind: FileKind,
    pub size: u64,
    pub version: FileVersion,
    /// The version of a dataset's own file. It has a tag even if the file was just renamed or
    /// linked, as it is by a commit.
    pub output_version: FileVersion,
}

/// Identifies the contents of a file without reading it, as an ETag does. The default is for
/// files whose changes cannot be seen, such as pipes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FileVersion {
    /// Differs after any write, unless it came within one tick of the file system's clock.
    pub(super) hash: u64,
    /// Tells files apart. Some file systems make up a new one now and then, so it is not compared
    /// during a build.
    pub(super) inode: u64,
    /// Whether the last write is so old that the next one will change `hash`.
    pub(super) is_stable: bool,
}

impl FileVersion {
    /// The version of a path at which there is nothing.
    pub const ABSENT: Self = Self { hash: 1, inode: 0, is_stable: true };
    /// The version of any folder. The files in a folder are tracked separately, by name.
    pub(super) const FOLDER: Self = Self { hash: 2, ..Self::ABSENT };

    /// Returns the current version of `path`.
    pub fn at(path: &Path) -> Self {
        super::stat(path).map_or(Self::ABSENT, |info| info.version)
    }

    /// Returns whether `path`, which had this version, now has another.
    pub fn has_changed(&self, path: &Path) -> bool {
        self.hash != Self::default().hash && Self::at(path).hash != self.hash
    }

    /// Returns a number that all links to this version of this file share.
    pub fn file_id(&self) -> u64 {
        Checksum::of(bytemuck::cast_slice(&[self.hash, self.inode])).0
    }

    /// Returns the version tag: a number by which a later build can tell that the file is
    /// unchanged. `None` if the file was written too recently for that.
    pub fn tag(&self) -> Option<u64> {
        self.is_stable.then(|| self.file_id())
    }

    /// Returns the version tag of the local file at `path`, which has this version. If the file is
    /// too new for one, waits for that.
    pub fn await_tag(&self, path: &Path) -> Option<u64> {
        let start = Instant::now();
        let mut now = *self;
        while !now.is_stable && now.hash == self.hash && start.elapsed() < MAX_TAG_WAIT {
            std::thread::sleep(Duration::from_millis(5));
            now = Self::at(path);
        }
        now.tag().filter(|_| now.hash == self.hash)
    }

    /// Returns a version tag that also changes if a link on `path` is pointed elsewhere.
    pub fn tag_with(&self, path: &Path) -> Option<u64> {
        let real = super::real_path(path).unwrap_or_default();
        Some(self.tag()? ^ Checksum::of(real.as_os_str().as_encoded_bytes()).0)
    }
}
