//! Export: stores a view's examples as a dataset of kind `view`.

mod columns;
mod shards;

use std::path::Path;

use rayon::prelude::*;
use serde_json::json;
use shardc_reader::format::lattice::KEYS;
use shardc_reader::format::manifest::{self, Counts, Exported, Manifest};
use shardc_reader::view::Spec;
use shardc_reader::{Dataset, Shard};

use super::{Meter, Stage, VERSION, digits};
use crate::printing::{counted, listed, quoted};
use crate::{Codec, Error, Result, write};
use columns::Columns;
use shards::SplitWriter;

/// All that shapes an export, but for its source.
#[derive(Clone, Copy, Debug)]
pub(super) struct Job<'a> {
    pub view: &'a Spec,
    pub seed: u64,
    pub epoch: u64,
    pub shard_size: u64,
    pub compress: Option<Codec>,
}

impl Job<'_> {
    pub fn record(&self) -> Exported {
        let &Self { view, seed, epoch, shard_size, compress } = self;
        let compression = compress.map(|Codec::Zstd| "zstd".into());
        Exported { spec: view.to_string(), seed, epoch, shard_size, compression }
    }

    pub fn fingerprint(&self, of_source: &str) -> String {
        let Exported { spec, seed, epoch, shard_size, compression } = self.record();
        digits(&json!([VERSION, of_source, spec, seed, epoch, shard_size, compression]))
    }

    fn data_fingerprint(&self, of_source: &str) -> String {
        digits(&json!([of_source, self.view.to_string(), self.seed, self.epoch]))
    }

    /// Writes the shards and tables into `folder`.
    pub fn write(
        &self,
        source: &Dataset,
        threads: &rayon::ThreadPool,
        meter: &Meter,
        folder: &Path,
        notes: &mut Vec<String>,
    ) -> Result<Manifest> {
        let old = source.manifest();
        // Damage would spread to the export, under fresh checksums.
        old.check_bytes(source.path())?;
        let files: Vec<_> = old.files().collect();
        let check =
            |&(file, columns): &_| Shard::open(source.path(), file, columns)?.check(file, columns);
        let checked: Vec<_> = threads.install(|| files.par_iter().map(check).collect());
        checked.into_iter().collect::<Result<(), _>>()?;

        let spec = self.view.with_one_shape(source.splits())?;
        let views = source.splits().iter().map(|split| split.view(&spec));
        let views = views.collect::<Result<Vec<_>, _>>()?;
        let Some(first) = views.iter().find(|view| !view.is_empty()) else {
            return Err(self.nothing());
        };
        let columns = Columns::new(first, source, self.compress)?;
        if let Some(width) =
            columns.schema.columns()[0].length().filter(|_| self.view.lacks_width())
        {
            let width = counted(width as u64, "id");
            notes.push(format!("without a max_len, every row is padded to the longest: {width}"));
        }
        let plain = old.columns.iter().filter(|column| !column.mapped).map(|column| &column.name);
        let is_made_anew = |name: &str| name == "row" || name == "index" && old.view.is_some();
        let plain = listed(plain.filter(|name| !is_made_anew(name)).map(quoted));
        // Whoever compresses rows may mean to delete their source.
        if self.compress.is_some() && matches!(spec, Spec::Rows(_)) && !plain.is_empty() {
            notes.push(format!("a view has only mapped columns, so the export lacks {plain}"));
        }
        meter.start(Stage::Export, views.iter().map(|view| view.len() as u64).sum());
        let mut splits = Vec::new();
        for ((split, view), entry) in source.splits().iter().zip(&views).zip(&old.splits) {
            let name = split.name();
            let writer = SplitWriter { job: self, view, columns: &columns, meter, folder, name };
            let ends = spec.group_ends(split, view, columns.width, writer.group_values())?;
            let (written, shards) = writer.write(&ends, threads)?;
            let (skipped, rejected) =
                (entry.counts.skipped + view.left_out() as u64, entry.counts.rejected);
            let (read, replaced) = (written.rows + skipped + rejected, entry.counts.replaced);
            let counts = Counts { read, skipped, rejected, replaced, ..written };
            splits.push(manifest::Split { name: name.into(), counts, shards });
            if let (count @ 1.., noun, why) = self.view.loss(split, view)? {
                notes.push(format!("in {name}, {} {why}", counted(count, noun)));
            }
        }
        if splits.iter().all(|split| split.counts.rows == 0) {
            return Err(self.nothing());
        }
        let mut tables = old.tables.clone();
        // Only a dataset of lattices finds its rows by key.
        tables.remove(KEYS);
        for manifest::Table { file, columns, .. } in tables.values() {
            write::file(
                &folder.join(&file.path),
                Shard::open(source.path(), file, columns)?.bytes(),
            )?;
        }
        if let Some(tokenizer) = old.tokenizer() {
            write::file(&folder.join(&tokenizer.path), tokenizer.read(source.path())?.as_bytes())?;
        }
        Ok(Manifest {
            builder_version: VERSION.into(),
            kind: manifest::VIEW.into(),
            fingerprint: self.fingerprint(&old.fingerprint),
            data_fingerprint: self.data_fingerprint(&old.data_fingerprint),
            view: Some(self.record()),
            columns: columns.schema.columns().to_vec(),
            splits,
            tables,
            archive_folder: None,
            ..old.clone()
        })
    }

    fn nothing(&self) -> Error {
        let remedy = self.view.why_empty();
        Error::corpus(format!("the view {} has nothing to export: {remedy}", self.view))
    }
}
