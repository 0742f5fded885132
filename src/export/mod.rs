//! Stores the examples of a view as a dataset of kind `view`, or rows as another trainer's files.

mod columns;
mod inherited;
mod plain;
mod tokens;

use std::path::Path;

use rayon::prelude::*;
use serde_json::json;
use shardc_reader::format::manifest::{self, Counts, Exported, Manifest};
use shardc_reader::view::{Spec, ViewStats};
use shardc_reader::{Batch, Dataset, Shard};

use crate::columns::GROUP_VALUES;
use crate::error::{Error, Result};
use crate::options::Codec;
use crate::parquet::SplitWriter;
use crate::progress::{ProgressTracker, Stage};
use crate::revision::{BUILDER, fingerprint_of};
use crate::util::pluralize;
use columns::ExportColumns;

pub(crate) use inherited::inherit;
pub use tokens::TokenFormat;
pub(crate) use tokens::TokenJob;

/// An export without a `max_len` is refused if more than this fraction of it would be padding, and
/// it would have more than `SMALL_EXPORT_IDS` ids.
const MAX_PADDING: f64 = 0.98;
const SMALL_EXPORT_IDS: f64 = (16 << 20) as f64;

/// Everything but the source dataset that determines an export.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ExportJob<'a> {
    pub view: &'a Spec,
    pub seed: u64,
    pub epoch: u64,
    pub shard_size: u64,
    pub compress: Option<Codec>,
}

impl ExportJob<'_> {
    pub fn manifest_entry(&self) -> Exported {
        let &Self { view, seed, epoch, shard_size, compress } = self;
        let compression = compress.map(|Codec::Zstd| "zstd".into());
        Exported { spec: view.to_string(), seed, epoch, shard_size, compression }
    }

    pub fn fingerprint(&self, source_fingerprint: &str) -> String {
        let Exported { spec, seed, epoch, shard_size, compression } = self.manifest_entry();
        fingerprint_of(&json!([
            BUILDER,
            source_fingerprint,
            spec,
            seed,
            epoch,
            shard_size,
            compression
        ]))
    }

    fn data_fingerprint(&self, source_fingerprint: &str) -> String {
        fingerprint_of(&json!([source_fingerprint, self.view.to_string(), self.seed, self.epoch]))
    }

    /// Writes the shards and tables into `folder`.
    pub fn write(
        &self,
        source: &Dataset,
        threads: &rayon::ThreadPool,
        progress: &ProgressTracker,
        folder: &Path,
        notes: &mut Vec<String>,
    ) -> Result<Manifest> {
        let old = source.manifest();
        // Verifies the source first, or its damage would be copied to the export under valid
        // checksums.
        old.verify_checksum(source.path())?;
        // A remote file is checked when it is fetched.
        let files: Vec<_> = old.files().filter(|_| source.source().as_remote().is_none()).collect();
        let check =
            |&(file, columns): &_| Shard::open(source.path(), file, columns)?.check(file, columns);
        let checked: Vec<_> = threads.install(|| files.par_iter().map(check).collect());
        checked.into_iter().collect::<Result<(), _>>()?;

        let spec = self.view.with_fixed_shape(source.splits())?;
        let views = source.splits().iter().map(|split| split.view(&spec));
        let views = views.collect::<Result<Vec<_>, _>>()?;
        let Some(first) = views.iter().find(|view| !view.is_empty()) else {
            return Err(self.empty_view_error());
        };
        let columns = ExportColumns::new(&spec, first, source, self.compress)?;
        let losses =
            source.splits().iter().zip(&views).map(|(split, view)| spec.stats(split, view));
        let losses = losses.collect::<Result<Vec<_>, _>>()?;
        let shape = columns.schema.columns()[0].shape.as_deref();
        if let Some(&[width, ..]) = shape.filter(|_| self.view.lacks_max_len()) {
            self.check_padding(width, &losses)?;
            let width = pluralize(width as u64, if losses[0].has_frames { "frame" } else { "id" });
            notes.push(format!(
                "the view has no max_len, so every row is padded to the longest: {width}"
            ));
        }

        progress.start(Stage::Export, views.iter().map(|view| view.len() as u64).sum());
        let mut splits = Vec::new();
        for (((split, view), entry), losses) in
            source.splits().iter().zip(&views).zip(&old.splits).zip(&losses)
        {
            let name = split.name();
            // Shards end at row group boundaries, so small shards need small groups.
            let group_values = (self.shard_size / 4).clamp(1, GROUP_VALUES as u64) as usize;
            let mut ends = spec.row_group_ends(split, view, columns.width, group_values)?;
            columns.plain.add_group_ends(split, view, &mut ends)?;
            let load = |number: usize, (examples, batch): &mut (Vec<_>, Batch), buffers: &mut _| {
                examples.clear();
                examples.extend(number.checked_sub(1).map_or(0, |last| ends[last])..ends[number]);
                view.take(examples, self.seed, self.epoch, batch)?;
                let counts = columns.load(split, batch, buffers)?;
                progress.advance(examples.len() as u64)?;
                Ok((counts, columns.mapped_bytes(buffers)))
            };
            let row = columns.row_column();
            let writer =
                SplitWriter::new(folder, name, &columns.schema, row, (0, 0), self.shard_size)?;
            let (written, shards) = writer.append(threads, ends.len(), load)?.finish()?;
            let skipped = entry.counts.skipped + view.left_out() as u64;
            let rejected = entry.counts.rejected;
            let read = written.rows + skipped + rejected;
            let replaced = entry.counts.replaced;
            let counts = Counts { read, skipped, rejected, replaced, ..written };
            splits.push(manifest::Split { name: name.into(), counts, shards });
            for (count, noun, why) in spec.describe_dropped(losses) {
                notes.push(format!("in {name}, {} {why}", pluralize(count, noun)));
            }
        }
        if splits.iter().all(|split| split.counts.rows == 0) {
            return Err(self.empty_view_error());
        }
        let mut manifest = Manifest {
            restores_export: false,
            kind: manifest::VIEW.into(),
            fingerprint: self.fingerprint(&old.fingerprint),
            data_fingerprint: self.data_fingerprint(&old.data_fingerprint),
            view: Some(self.manifest_entry()),
            columns: columns.schema.columns().to_vec(),
            splits,
            archive_folder: None,
            ..inherit(source, folder)?
        };
        manifest.update_required_features();
        Ok(manifest)
    }

    /// Fails if padding every row to `width` would make a large export almost all padding.
    fn check_padding(&self, width: usize, losses: &[ViewStats]) -> Result<()> {
        let positions = |split: &ViewStats| split.examples as f64 * width as f64;
        let all: f64 = losses.iter().map(positions).sum();
        let padding: f64 = losses.iter().map(|split| split.padding_share * positions(split)).sum();
        if all <= SMALL_EXPORT_IDS || padding <= MAX_PADDING * all {
            return Ok(());
        }
        Err(Error::corpus(format!(
            "the longest row has {}, so {:.1}% of the export's {} would be padding. Set a \
             max_len, as in --view {}:max_len=512",
            pluralize(width as u64, "id"),
            100.0 * padding / all,
            pluralize(all as u64, "id"),
            if matches!(self.view, Spec::Seq(_)) { "seq" } else { "padded" }
        )))
    }

    fn empty_view_error(&self) -> Error {
        let remedy = self.view.why_empty();
        Error::corpus(format!("the view {} has nothing to export: {remedy}", self.view))
    }
}
