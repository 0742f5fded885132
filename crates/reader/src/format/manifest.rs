//! Reads, validates and writes `manifest.json`, which describes a dataset.
//! `schemas/manifest.schema.json` documents each key.

use std::collections::BTreeMap;
use std::fmt;
use std::io;
use std::path::{Component, Path};

use serde::{Deserialize, Serialize};

use super::{Checksum, folder, manifest_checksum};
use crate::Error;
use crate::Result;

pub use super::column::{
    Column, Markers, Pair, Type, WORD_SEPARATOR, first_sequence, offsets_columns,
};
pub use super::tokenizer::{Template, Tokenizer};

pub const FILE_NAME: &str = "manifest.json";
/// The value of the key `format`, which distinguishes shardc's manifests from other programs'.
pub const FORMAT: &str = "shardc";
pub const FORMAT_VERSION: u32 = 1;
/// The version of the shuffles and random draws that a new epoch uses.
pub const ORDER_VERSION: u32 = 2;
/// The lowest order version that a reader must support to make views of a new dataset.
pub const REQUIRED_ORDER_VERSION: u32 = 1;
/// A required feature: stored rows contain [`Markers`], which views must not add again.
pub const STORED_MARKERS: &str = "stored_markers";
/// A required feature: the text of a special token was encoded as that token's id.
pub const PARSED_SPECIALS: &str = "parsed_specials";
/// A required feature: a column is a loss mask, a pair of texts, or a second sequence with markers.
pub const SEQUENCE_ROLES: &str = "sequence_roles";
/// A required feature: a list has a `step_width`.
pub const STEP_WIDTHS: &str = "step_widths";
/// A required feature: `label` is a list of classes.
pub const CLASS_SETS: &str = "class_sets";
/// A required feature: a list of a table's ids may also hold its negative `pad`.
pub const TAG_GAPS: &str = "tag_gaps";
const FEATURES: [&str; 6] =
    [CLASS_SETS, PARSED_SPECIALS, SEQUENCE_ROLES, STEP_WIDTHS, STORED_MARKERS, TAG_GAPS];
/// The label that PyTorch's losses ignore.
pub const IGNORED_LABEL: i32 = -100;
/// The column that has, for each piece of a subword tokenizer, the number of its word.
pub const WORD: &str = "word";
/// The `kind` of a dataset of utterances.
pub const SPEECH: &str = "speech";
/// The column of word ids.
pub const IDS: &str = "ids";
/// The column that numbers the rows of a split.
pub const ROW: &str = "row";
/// The table of the rows that a filter has removed.
pub const REMOVED: &str = "removed";
/// The table that maps word ids to terms.
pub const VOCAB: &str = "vocab";
/// The column of classes, and its table.
pub const LABEL: &str = "label";
/// The `kind` of an exported view.
pub const VIEW: &str = "view";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: String,
    pub format_version: u32,
    pub order_version: u32,
    pub builder_version: String,
    /// A number that distinguishes builders of the same version whose output differs.
    #[serde(default = "first_revision")]
    pub builder_revision: u32,
    pub required_features: Vec<String>,
    pub kind: String,
    pub fingerprint: String,
    /// The fingerprint without the builder's version and the shard size. Saved loader states depend
    /// on it.
    pub data_fingerprint: String,
    pub options: serde_json::Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<Exported>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<Filtered>,
    /// Whether the dataset is a table that was compiled from an export, so that its rows are a
    /// view's examples.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restores_export: bool,
    /// If records were left in their archives, the archives' folder relative to the dataset's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive_folder: Option<String>,
    /// How the input files were read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub detected: Vec<Detected>,
    pub columns: Vec<Column>,
    pub splits: Vec<Split>,
    pub tables: BTreeMap<String, Table>,
    /// Whether the manifest was read from a file that fails its checksum.
    #[serde(skip)]
    pub is_altered: bool,
}

fn first_revision() -> u32 {
    1
}

/// A group of one split's input files that were read with the same format and settings.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Detected {
    pub split: String,
    pub format: String,
    /// The text encoding, for text formats only.
    pub encoding: Option<String>,
    /// The field delimiter. Only CSV and TSV have `delimiter`, `quotes` and `header`.
    pub delimiter: Option<char>,
    pub quotes: Option<String>,
    pub header: Option<bool>,
    pub files: u64,
    pub first_file: String,
}

impl Detected {
    /// Returns whether the files of `other` belong to the same split and were read in the same way.
    pub fn is_same_group(&self, other: &Self) -> bool {
        (&self.split, &self.format, &self.encoding)
            == (&other.split, &other.format, &other.encoding)
            && (self.delimiter, &self.quotes, self.header)
                == (other.delimiter, &other.quotes, other.header)
    }
}

/// The view and the settings that an export was made with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exported {
    pub spec: String,
    pub seed: u64,
    pub epoch: u64,
    pub shard_size: u64,
    /// The codec, if the export is compressed. A compressed export has no mapped columns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compression: Option<String>,
}

/// The settings of the last filter that the rows went through, and what it removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filtered {
    /// A hash of the listed rows.
    pub rows: Option<Checksum>,
    pub dedup: Option<String>,
    pub similarity: Option<f64>,
    /// The data fingerprint of the excluded dataset.
    pub exclude: Option<String>,
    pub overlap: Option<usize>,
    /// The number of removed rows, by split and by reason.
    pub removed: BTreeMap<String, BTreeMap<String, u64>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Split {
    pub name: String,
    #[serde(flatten)]
    pub counts: Counts,
    pub shards: Vec<File>,
}

/// A split's record and token counts. `read = rows + skipped + rejected`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub read: u64,
    pub rows: u64,
    pub skipped: u64,
    pub rejected: u64,
    /// Rows without ids.
    pub empty: u64,
    /// Vocabulary ids stored.
    pub tokens: u64,
    /// Stored ids that are the id of the unknown word.
    pub unknown: u64,
    /// Tokens left out because the vocabulary lacks them.
    pub dropped: u64,
    /// Byte sequences of the input that were replaced with U+FFFD.
    pub replaced: u64,
}

impl Counts {
    /// Returns the fraction of the text's tokens that were stored as unknown or dropped.
    pub fn unknown_share(&self) -> f64 {
        let dropped = self.dropped as f64;
        (self.unknown as f64 + dropped) / (self.tokens as f64 + dropped).max(1.0)
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.read += other.read;
        self.rows += other.rows;
        self.skipped += other.skipped;
        self.rejected += other.rejected;
        self.empty += other.empty;
        self.tokens += other.tokens;
        self.unknown += other.unknown;
        self.dropped += other.dropped;
        self.replaced += other.replaced;
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    pub columns: Vec<Column>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub specials: BTreeMap<Role, i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokenizer: Option<Tokenizer>,
    pub file: File,
}

/// One Parquet file: a shard or a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    /// The path relative to the dataset's folder, with `/` as the separator.
    pub path: String,
    pub rows: usize,
    /// The number of values in the mapped column `ids`, so that `packed` need not open the file.
    #[serde(default)]
    pub ids: Option<usize>,
    pub bytes: u64,
    pub checksum: Checksum,
    pub footer: Footer,
}

/// A file's last bytes: Parquet's metadata, its length and the closing magic.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Footer {
    pub bytes: usize,
    pub checksum: Checksum,
    /// The offset of the layout document in the footer, so that a reader need not parse Thrift.
    pub layout_start: usize,
    pub layout_bytes: usize,
}

/// The purpose of a special entry in the vocabulary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    /// Stands for every word outside the vocabulary.
    Unk,
    /// Marks the start of a row.
    Start,
    /// Marks the end of a row.
    End,
    /// Pads the rows of a batch.
    Pad,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The keys that every format version has. They are read first, so that a newer version is not
/// mistaken for damage.
#[derive(Deserialize)]
struct Versions {
    #[serde(default)]
    format: serde_json::Value,
    #[serde(default)]
    format_version: u64,
    #[serde(default)]
    required_features: Vec<String>,
}

/// Returns whether `name` is 1 to 255 ASCII letters, digits and `_`, and so is safe as a folder
/// name.
pub fn is_split_name(name: &str) -> bool {
    (1..=255).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Manifest {
    /// Reads and checks the manifest of the dataset in `folder`.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let not_a_dataset = |cause: &str| Error::not_a_dataset(folder, cause);
        let old_dataset = || folder::work_folder(folder).join(folder::OLD_DATASET);
        let json = folder::read(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound if old_dataset().exists() => not_a_dataset(&format!(
                "a build has moved it to {}. If that build was interrupted, the next one moves it \
                 back",
                old_dataset().display()
            )),
            io::ErrorKind::NotFound if folder.join("..").join(FILE_NAME).exists() => {
                not_a_dataset("it has no manifest.json, but its parent folder has one")
            }
            io::ErrorKind::NotFound if folder.exists() => not_a_dataset("it has no manifest.json"),
            io::ErrorKind::NotFound => not_a_dataset("there is no such folder"),
            io::ErrorKind::NotADirectory => not_a_dataset("it is a file"),
            _ => Error::open_failed(&path, error),
        })?;
        Self::parse(folder, &json)
    }

    /// Parses and checks the manifest file of the dataset in `folder`.
    pub fn parse(folder: &Path, json: &[u8]) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let damaged = |cause| Error::damaged(&path, cause);
        let versions: Versions = serde_json::from_slice(json).map_err(damaged)?;
        if versions.format != FORMAT {
            let cause = "its manifest.json was written by another program";
            return Err(Error::not_a_dataset(folder, cause));
        }
        if versions.format_version > FORMAT_VERSION.into() {
            let needs = format!("format version {}", versions.format_version);
            return Err(Error::Unsupported { path, needs });
        }
        let is_unknown = |name: &&String| !FEATURES.contains(&name.as_str());
        if let Some(feature) = versions.required_features.iter().find(is_unknown) {
            return Err(Error::Unsupported { path, needs: format!("the feature {feature:?}") });
        }

        let manifest: Self = serde_json::from_slice(json).map_err(damaged)?;
        manifest.check().map_err(|cause| Error::damaged(&path, cause))?;
        Ok(Self { is_altered: !manifest_checksum::is_valid(json), ..manifest })
    }

    /// Fails if the manifest file failed its checksum. The reader does not call this, because it
    /// tolerates keys that other tools have added.
    pub fn verify_checksum(&self, folder: &Path) -> Result<()> {
        let altered = || Error::damaged(&folder.join(FILE_NAME), "it does not match its checksum");
        if self.is_altered { Err(altered()) } else { Ok(()) }
    }

    /// Returns the text of the manifest file, including its checksum.
    pub fn to_json(&self) -> serde_json::Result<String> {
        serde_json::to_string_pretty(self).map(|object| manifest_checksum::append(&object))
    }

    /// Returns every Parquet file of the dataset, with its columns.
    pub fn files(&self) -> impl Iterator<Item = (&File, &[Column])> {
        let shards = self.splits.iter().flat_map(|split| &split.shards);
        let tables = self.tables.values().map(|table| (&table.file, &table.columns[..]));
        shards.map(|file| (file, &self.columns[..])).chain(tables)
    }

    /// Returns the vocabulary's tokenizer, if it came from a tokenizer.json.
    pub fn tokenizer(&self) -> Option<&Tokenizer> {
        self.tables.get(VOCAB)?.tokenizer.as_ref()
    }

    /// Returns the paths of all files that the manifest lists.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        let tokenizer = self.tokenizer().map(|tokenizer| &tokenizer.path[..]);
        self.files().map(|(file, _)| &file.path[..]).chain(tokenizer)
    }

    /// Returns whether the dataset's rows are the examples of a view.
    pub fn holds_examples(&self) -> bool {
        self.kind == VIEW || self.restores_export
    }

    /// Returns the `--shard-size` that the dataset was compiled with.
    pub fn shard_size(&self) -> Option<u64> {
        self.options["shard_size"].as_u64().filter(|&size| size > 0)
    }

    /// Returns whether the dataset was compiled with `--parse-specials`.
    pub fn has_parsed_specials(&self) -> bool {
        self.options["parse_specials"] == true
    }

    /// Sets `required_features` from the manifest's columns and options.
    pub fn update_required_features(&mut self) {
        let has_markers = self.columns.iter().any(|column| !column.markers.is_none());
        let all = [
            (CLASS_SETS, self.columns.iter().any(Column::is_class_set)),
            (PARSED_SPECIALS, self.has_parsed_specials()),
            (SEQUENCE_ROLES, self.columns.iter().any(Column::has_role)),
            (STEP_WIDTHS, self.columns.iter().any(|column| column.step_width.is_some())),
            (STORED_MARKERS, has_markers),
            (TAG_GAPS, self.columns.iter().any(|column| column.gap().is_some())),
        ];
        let used = all.into_iter().filter(|&(_, is_used)| is_used);
        self.required_features = used.map(|(name, _)| name.into()).collect();
    }

    /// Returns whether `name` is a string column. A batch holds such a column as bytes.
    pub fn is_text(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.name == name && column.ty == Type::String)
    }

    fn check(&self) -> Result<(), String> {
        for path in self.paths() {
            let mut parts = Path::new(path).components();
            if parts.clone().count() != 2 || !parts.all(|p| matches!(p, Component::Normal(_))) {
                return Err(format!("the path {path:?} points outside the dataset's folders"));
            }
        }
        for column in self.columns.iter().filter(|column| column.step_width.is_some()) {
            let is_list = !column.mapped || column.is_mapped_list() && column.is_ragged();
            if !is_list || column.is_ids() || !(1..=i32::MAX as usize).contains(&column.step()) {
                return Err(format!("the column {:?} has an impossible step_width", column.name));
            }
        }
        for Split { name, counts, shards } in &self.splits {
            if !is_split_name(name) {
                return Err(format!("{name:?} is not a valid split name"));
            }
            let rows = shards.iter().try_fold(0_usize, |sum, file| sum.checked_add(file.rows));
            if rows.map(|rows| rows as u64) != Some(counts.rows) {
                return Err(format!(
                    "the row counts of the shards of {name:?} do not add up to the split's row \
                     count"
                ));
            }
            let parts = [counts.rows, counts.skipped, counts.rejected];
            if parts.into_iter().map(u128::from).sum::<u128>() != counts.read.into() {
                return Err(format!(
                    "in {name:?}, the number of records read is not rows + skipped + rejected"
                ));
            }
        }
        for table in self.tables.values() {
            let template = table.tokenizer.iter().flat_map(|tokenizer| tokenizer.template.ids());
            let roles = table.specials.iter().map(|(role, &id)| (role.to_string(), id));
            for (role, id) in roles.chain(template.map(|id| ("template's".into(), id))) {
                if !usize::try_from(id).is_ok_and(|id| id < table.file.rows) {
                    return Err(format!("the {role} id {id} is not in {:?}", table.file.path));
                }
            }
        }
        Ok(())
    }
}

impl Error {
    /// Turns `Damaged` into `Replaced` if the dataset has been replaced or removed. `still_lists`
    /// says whether the manifest that is now in `folder` still lists the file.
    #[cold]
    pub(crate) fn unless_replaced(
        self,
        folder: &Path,
        still_lists: impl Fn(&Manifest) -> bool,
    ) -> Self {
        let is_replaced = || match Manifest::read(folder) {
            Ok(manifest) => !still_lists(&manifest),
            Err(error) => matches!(error, Self::NotADataset { .. } | Self::Unsupported { .. }),
        };
        match self {
            Self::Damaged { .. } if is_replaced() => Self::Replaced { path: folder.into() },
            error => error,
        }
    }
}
