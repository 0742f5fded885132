//! Opens a dataset's folder, and gives access to its splits and tables.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use crate::Error;
use crate::Result;
use crate::Split;
use crate::Vocab;
use crate::archives::Archives;
use crate::format::manifest::{Column, FILE_NAME, File, LABEL, Manifest, VOCAB};
use crate::part::Part;
use crate::shard::Shard;
use crate::source::Source;
use crate::term_tables::TermTables;

/// A compiled dataset: its splits, its vocabulary and its other tables.
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stored/1"))?;
/// let data = shardc_reader::Dataset::open("lattice")?;
/// let train = data.split("train")?;
/// let row = train.find("utt2")?.ok_or("no such key")?;
/// let record: &[u8] = train.record(row)?;
/// assert_eq!((row, record.len()), (1, 26));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Dataset {
    source: Source,
    root: Option<PathBuf>,
    manifest: Arc<Manifest>,
    splits: Vec<Split>,
    tables: TermTables,
}

impl Dataset {
    /// Opens the dataset in `folder`. This reads the manifest but no shard.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Self::new(folder.as_ref(), None)
    }

    /// Opens a dataset that was compiled with `--index-only` and has moved away from its archives.
    /// The paths in its table `archive` are resolved against `root`.
    pub fn open_with_root(folder: impl AsRef<Path>, root: impl AsRef<Path>) -> Result<Self> {
        Self::new(folder.as_ref(), Some(root.as_ref()))
    }

    fn new(given: &Path, root: Option<&Path>) -> Result<Self> {
        let manifest = Manifest::read(given)?;
        // Files are opened later, when the process may have changed its working directory.
        let folder = path::absolute(given).map_err(|error| Error::io(given, error))?;
        Self::from_source(Source::local(folder), manifest, root)
    }

    #[doc(hidden)]
    pub fn from_source(source: Source, manifest: Manifest, root: Option<&Path>) -> Result<Self> {
        let manifest = Arc::new(manifest);
        let absolute = |path| path::absolute(path).map_err(|error| Error::io(path, error));
        let root = root.map(absolute).transpose()?;
        let damaged = |cause| Error::damaged(&source.path().join(FILE_NAME), cause);
        let tables = TermTables::new(&source, &manifest).map_err(damaged)?;
        let archives = Archives::new(&source, &manifest, root.clone()).map_err(damaged)?;
        let splits = Split::all(&source, &manifest, tables.clone(), archives).map_err(damaged)?;
        Ok(Self { source, root, manifest, splits, tables })
    }

    /// Returns the dataset's folder, as an absolute path, or its URL.
    pub fn path(&self) -> &Path {
        self.source.path()
    }

    #[doc(hidden)]
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// Opens `part` of the shard `file` of one of the splits.
    #[doc(hidden)]
    pub fn shard(&self, file: &File, part: &Part) -> Result<Arc<Shard>> {
        self.source.shard(file, &self.manifest().columns, part)
    }

    /// Returns the folder of the archives, if the dataset was opened with one.
    #[doc(hidden)]
    pub fn root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    /// Returns the kind of input that the dataset was compiled from, such as `text`.
    pub fn kind(&self) -> &str {
        &self.manifest.kind
    }

    /// Returns a hash of the inputs, the options and the compiler's version.
    pub fn fingerprint(&self) -> &str {
        &self.manifest.fingerprint
    }

    /// Returns all splits: `train` first, then the others sorted by name.
    pub fn splits(&self) -> &[Split] {
        &self.splits
    }

    /// Returns the split called `name`.
    pub fn split(&self, name: &str) -> Result<&Split> {
        let found = self.splits.iter().find(|split| split.name() == name);
        found.ok_or_else(|| Error::not_found("split", name, self.splits.iter().map(Split::name)))
    }

    /// Returns the vocabulary of the column `ids`.
    pub fn vocab(&self) -> Result<&Vocab> {
        self.table(VOCAB)
    }

    /// Returns the classes of the column `label`.
    pub fn labels(&self) -> Result<&Vocab> {
        self.table(LABEL)
    }

    /// Returns a table of terms by name: `vocab`, or the table of a coded column, such as `label`
    /// or `upos`.
    pub fn table(&self, name: &str) -> Result<&Vocab> {
        self.tables.get(name).map(|table| &**table)
    }

    /// Returns the names that [`table`](Self::table) accepts, sorted.
    pub fn table_names(&self) -> impl Iterator<Item = &str> {
        self.tables.names()
    }

    /// Returns whether each id has the same term and role in the vocabulary of `other`, or neither
    /// dataset has one.
    #[doc(hidden)]
    pub fn has_vocab_of(&self, other: &Self) -> Result<bool> {
        Ok(self.tables.difference(&other.tables, [VOCAB].into_iter(), false)?.is_none())
    }

    /// Returns the manifest's columns, with the facts about lists that an older manifest lacks.
    #[doc(hidden)]
    pub fn described_columns(&self) -> Result<Arc<[Column]>> {
        let stored = || Ok(self.manifest.columns[..].into());
        self.splits.first().map_or_else(stored, Split::described_columns)
    }

    #[doc(hidden)]
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }
}
