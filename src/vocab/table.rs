//! A vocabulary as a file in `tables/`.

use std::path::Path;

use shardc_reader::format::Checksum;
use shardc_reader::format::manifest::{Column, Table, Tokenizer, Type};

use super::{TermList, Vocabulary};
use crate::Result;
use crate::cells::{Cells, GROUP_VALUES};
use crate::write::{self, mapped};

impl Vocabulary {
    /// Writes it as the table `name` of the dataset in `folder`.
    pub fn write(&self, folder: &Path, name: &str) -> Result<Table> {
        let TermList { tree, vectors, categories, specials, .. } = &self.list;
        let width = vectors.as_ref().map_or(0, |vectors| vectors.width());
        let mut entries = self.entries().enumerate().peekable();
        let groups = std::iter::from_fn(|| {
            let &(first, _) = entries.peek()?;
            // Terms can be of any length, so a row group ends at a size: that of one of int32 ids.
            let (mut room, mut counts) = (4 * GROUP_VALUES, Vec::new());
            let (mut paths, mut codes, mut depths) = (Vec::new(), Vec::new(), Vec::new());
            let terms = Cells::strings(std::iter::from_fn(|| {
                let (id, (term, count)) = entries.next_if(|_| room > 0)?;
                let depth = tree.as_ref().map(|tree| tree.append(id, &mut paths, &mut codes));
                depths.extend(depth.map(|depth| depth as u32));
                room = room.saturating_sub(term.len() + 24 + 4 * (depth.unwrap_or(0) + width));
                counts.push(count as i64);
                Some(term)
            }));
            let ids = first..first + counts.len();
            let mut cells =
                vec![Cells::int32(ids.clone().map(|id| id as i32)), terms, Cells::int64(counts)];
            if tree.is_some() {
                cells.extend([
                    Cells::lists(paths, depths.clone()),
                    Cells::int8_lists(codes, depths),
                ]);
            }
            match vectors.as_ref().map(|vectors| vectors.read(ids.clone())) {
                Some(Ok(numbers)) => {
                    cells.push(Cells::float_lists(numbers, vec![width as u32; ids.len()]));
                }
                Some(Err(error)) => return Some(Err(error)),
                None => {}
            }
            if let Some(categories) = categories {
                let tags = cells[1].spans().map(|span| &cells[1].values.bytes()[span]);
                cells.push(Cells::strings(tags.map(|tag| categories.get(tag).map_or("", |c| c))));
            }
            Some(Ok((ids.len(), cells)))
        });
        let table = write::table(folder, name, self.columns(), groups)?;
        Ok(Table { specials: specials.clone(), tokenizer: self.write_tokenizer(folder)?, ..table })
    }

    fn write_tokenizer(&self, folder: &Path) -> Result<Option<Tokenizer>> {
        let Some(subwords) = &self.list.tokenizer else { return Ok(None) };
        let (path, bytes) = (write::TOKENIZER, subwords.json.as_bytes());
        write::file(&folder.join(path), bytes)?;
        let (checksum, template) = (Checksum::of(bytes), subwords.template.clone());
        Ok(Some(Tokenizer { path: path.into(), checksum, template }))
    }

    fn columns(&self) -> Vec<Column> {
        let mut columns = vec![
            mapped("id", Type::Int32),
            mapped("term", Type::String),
            mapped("count", Type::Int64),
        ];
        if self.list.tree.is_some() {
            let path = mapped("path", Type::Int32List);
            let code = Column { offsets: path.offsets.clone(), ..mapped("code", Type::Int8List) };
            columns.extend([path, code]);
        }
        if let Some(vectors) = &self.list.vectors {
            let shape = Some(vec![vectors.width()]);
            columns.push(Column { shape, offsets: None, ..mapped("vector", Type::FloatList) });
        }
        if self.list.categories.is_some() {
            columns.push(mapped("category", Type::String));
        }
        columns
    }
}
