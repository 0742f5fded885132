//! A dataset's folder, opened.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use crate::format::manifest::{FILE_NAME, Manifest, VOCAB};
use crate::{Error, Result, Split, Vocab};

/// A compiled dataset: its splits and its vocabulary.
#[derive(Debug)]
pub struct Dataset {
    folder: PathBuf,
    manifest: Manifest,
    splits: Vec<Split>,
    vocab: Option<Arc<Vocab>>,
}

impl Dataset {
    /// Opens the dataset in `folder`. This reads the manifest, and no shard.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let given = folder.as_ref();
        let manifest = Manifest::read(given)?;
        // Shards open later, when the process may have another working folder.
        let folder = path::absolute(given).map_err(|error| Error::io(given, error))?;
        let vocab =
            manifest.tables.get(VOCAB).map(|table| Vocab::new(&folder, table).map(Arc::new));
        let vocab =
            vocab.transpose().map_err(|cause| Error::damaged(&given.join(FILE_NAME), cause))?;
        let splits = Split::all(&folder, &manifest, vocab.clone());
        Ok(Self { folder, manifest, splits, vocab })
    }

    /// The dataset's folder, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// What it was compiled from, such as `text`.
    pub fn kind(&self) -> &str {
        &self.manifest.kind
    }

    /// A hash of the inputs, the options and the compiler's version.
    pub fn fingerprint(&self) -> &str {
        &self.manifest.fingerprint
    }

    /// All splits: `train` first, the others by name.
    pub fn splits(&self) -> &[Split] {
        &self.splits
    }

    /// The split called `name`.
    pub fn split(&self, name: &str) -> Result<&Split> {
        let found = self.splits.iter().find(|split| split.name() == name);
        found.ok_or_else(|| Error::not_found("split", name, self.splits.iter().map(Split::name)))
    }

    /// The vocabulary of the column `ids`.
    pub fn vocab(&self) -> Result<&Vocab> {
        let tables = self.manifest.tables.keys().map(String::as_str);
        self.vocab.as_deref().ok_or_else(|| Error::not_found("table", VOCAB, tables))
    }

    #[doc(hidden)]
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }
}
