//! Writes a vocabulary as a Parquet file in `tables/`.

use std::path::Path;

use shardc_reader::format::Checksum;
use shardc_reader::format::manifest::{Column, Table, Tokenizer, Type};

use super::term_list::TermList;
use super::vocabulary::Vocabulary;
use crate::columns::{ColumnBuffer, GROUP_VALUES, Values, mapped_column};
use crate::error::Result;
use crate::parquet::TOKENIZER;
use crate::parquet::table::TableWriter;
use crate::storage::work::write_file;

/// About the bytes that an entry's id, count and offsets take.
const ENTRY_OVERHEAD_BYTES: usize = 24;

/// The entries of one row group.
#[derive(Default)]
struct PendingGroup {
    first_id: usize,
    terms: Vec<u8>,
    term_lengths: Vec<u32>,
    counts: Vec<i64>,
    tree_paths: Vec<i32>,
    tree_codes: Vec<i8>,
    tree_depths: Vec<u32>,
    bytes: usize,
}

impl Vocabulary {
    /// Writes the vocabulary as the table `name` of the dataset in `folder`, and its tokenizer.json
    /// if it has one.
    pub fn write(&self, folder: &Path, name: &str) -> Result<Table> {
        let TermList { tree, vectors, specials, .. } = &self.list;
        let width = vectors.as_ref().map_or(0, |vectors| vectors.width());
        let mut writer = TableWriter::create(folder, name, self.columns())?;
        let mut group = PendingGroup::default();
        self.for_each(|term, count| {
            let id = group.first_id + group.counts.len();
            let PendingGroup { tree_paths, tree_codes, .. } = &mut group;
            let depth = tree.as_ref().map(|tree| tree.append(id, tree_paths, tree_codes));
            group.tree_depths.extend(depth.map(|depth| depth as u32));
            group.terms.extend_from_slice(term);
            group.term_lengths.push(term.len() as u32);
            group.counts.push(count as i64);
            // Terms can be of any length, so a row group ends at a byte size: that of a row group
            // of int32 ids.
            group.bytes += term.len() + ENTRY_OVERHEAD_BYTES + 4 * (depth.unwrap_or(0) + width);
            if group.bytes >= 4 * GROUP_VALUES || id + 1 == self.len() {
                let full = std::mem::replace(
                    &mut group,
                    PendingGroup { first_id: id + 1, ..PendingGroup::default() },
                );
                writer.append(full.counts.len(), &self.column_buffers(full)?)?;
            }
            Ok(())
        })?;
        let table = writer.finish()?;
        Ok(Table { specials: specials.clone(), tokenizer: self.write_tokenizer(folder)?, ..table })
    }

    fn column_buffers(&self, group: PendingGroup) -> Result<Vec<ColumnBuffer>> {
        let PendingGroup {
            first_id,
            terms,
            term_lengths,
            counts,
            tree_paths,
            tree_codes,
            tree_depths,
            ..
        } = group;
        let TermList { tree, vectors, categories, .. } = &self.list;
        let ids = first_id..first_id + counts.len();
        let terms = ColumnBuffer {
            values: Values::Bytes(terms),
            lengths: term_lengths,
            ..ColumnBuffer::new(Type::String)
        };
        let mut buffers = vec![
            ColumnBuffer::int32(ids.clone().map(|id| id as i32)),
            terms,
            ColumnBuffer::int64(counts),
        ];
        if tree.is_some() {
            buffers.extend([
                ColumnBuffer::lists(tree_paths, tree_depths.clone()),
                ColumnBuffer::int8_lists(tree_codes, tree_depths),
            ]);
        }
        if let Some(vectors) = vectors {
            let widths = vec![vectors.width() as u32; ids.len()];
            buffers.push(ColumnBuffer::float_lists(vectors.read(ids)?, widths));
        }
        if let Some(categories) = categories {
            let tags = buffers[1].spans().map(|span| &buffers[1].values.bytes()[span]);
            buffers
                .push(ColumnBuffer::strings(tags.map(|tag| categories.get(tag).map_or("", |c| c))));
        }
        Ok(buffers)
    }

    fn write_tokenizer(&self, folder: &Path) -> Result<Option<Tokenizer>> {
        let Some(subwords) = &self.list.tokenizer else { return Ok(None) };
        let path = TOKENIZER;
        let bytes = subwords.json.as_bytes();
        write_file(&folder.join(path), bytes)?;
        let checksum = Checksum::of(bytes);
        let template = subwords.template.clone();
        Ok(Some(Tokenizer { path: path.into(), checksum, template }))
    }

    fn columns(&self) -> Vec<Column> {
        let mut columns = vec![
            mapped_column("id", Type::Int32),
            mapped_column("term", Type::String),
            mapped_column("count", Type::Int64),
        ];
        if self.list.tree.is_some() {
            let path = mapped_column("path", Type::Int32List);
            let code =
                Column { offsets: path.offsets.clone(), ..mapped_column("code", Type::Int8List) };
            columns.extend([path, code]);
        }
        if let Some(vectors) = &self.list.vectors {
            let shape = Some(vec![vectors.width()]);
            columns.push(Column {
                shape,
                offsets: None,
                ..mapped_column("vector", Type::FloatList)
            });
        }
        if self.list.categories.is_some() {
            columns.push(mapped_column("category", Type::String));
        }
        columns
    }
}
