//! The files in `tables/`.

use std::collections::BTreeMap;
use std::path::Path;

use shardc_reader::format::manifest::{Column, Table, Type};

use super::Context;
use super::ledger::{Ledger, Rejected};
use crate::Result;
use crate::cells::{Cells, GROUP_VALUES};
use crate::vocab::Vocabulary;
use crate::write::{self, mapped, plain};

pub(super) fn write(
    context: &Context,
    ledger: &Ledger,
    vocabularies: Vec<(&str, Vocabulary)>,
    folder: &Path,
) -> Result<BTreeMap<String, Table>> {
    let mut tables = BTreeMap::new();
    for (name, vocabulary) in vocabularies {
        tables.insert(name.to_string(), terms(folder, name, &vocabulary)?);
    }
    tables.insert("inputs".into(), inputs(folder, context, ledger)?);
    if !ledger.rejected.is_empty() {
        tables.insert("rejected".into(), rejected(folder, &ledger.rejected)?);
    }
    Ok(tables)
}

fn terms(folder: &Path, name: &str, vocabulary: &Vocabulary) -> Result<Table> {
    let mut columns =
        vec![mapped("id", Type::Int32), mapped("term", Type::String), mapped("count", Type::Int64)];
    let tree = vocabulary.tree();
    if tree.is_some() {
        let path = mapped("path", Type::Int32List);
        let code = Column { offsets: path.offsets.clone(), ..mapped("code", Type::Int8List) };
        columns.extend([path, code]);
    }
    let mut entries = vocabulary.entries().enumerate().peekable();
    let groups = std::iter::from_fn(|| {
        let &(first, _) = entries.peek()?;
        // Terms can be of any length, so a row group ends at a size: that of one of int32 ids.
        let (mut room, mut counts) = (4 * GROUP_VALUES, Vec::new());
        let (mut paths, mut codes, mut depths) = (Vec::new(), Vec::new(), Vec::new());
        let terms = Cells::strings(std::iter::from_fn(|| {
            let (id, (term, count)) = entries.next_if(|_| room > 0)?;
            let depth = tree.map(|tree| tree.append(id, &mut paths, &mut codes));
            depths.extend(depth.map(|depth| depth as u32));
            room = room.saturating_sub(term.len() + 24 + 4 * depth.unwrap_or(0));
            counts.push(count as i64);
            Some(term)
        }));
        let rows = counts.len();
        let ids = Cells::int32((first..first + rows).map(|id| id as i32));
        let mut cells = vec![ids, terms, Cells::int64(counts)];
        if tree.is_some() {
            cells.extend([Cells::lists(paths, depths.clone()), Cells::int8_lists(codes, depths)]);
        }
        Some((rows, cells))
    });
    let table = write::table(folder, name, columns, groups)?;
    Ok(Table { specials: vocabulary.specials().clone(), ..table })
}

fn inputs(folder: &Path, context: &Context, ledger: &Ledger) -> Result<Table> {
    let columns = [
        ("name", Type::String),
        ("size", Type::Int64),
        ("hash", Type::Int64),
        ("split", Type::String),
    ];
    let splits = context.options.split_names();
    let groups = context.inputs.chunks(GROUP_VALUES).zip(ledger.digests.chunks(GROUP_VALUES));
    let groups = groups.map(|(inputs, digests)| {
        let cells = vec![
            Cells::strings(inputs.iter().map(|input| input.label())),
            Cells::int64(digests.iter().map(|digest| digest.size as i64)),
            Cells::int64(digests.iter().map(|digest| digest.crc as i64)),
            Cells::strings(inputs.iter().map(|input| splits[input.split])),
        ];
        (inputs.len(), cells)
    });
    write::table(folder, "inputs", columns.map(|(name, ty)| plain(name, ty)).into(), groups)
}

fn rejected(folder: &Path, records: &[Rejected]) -> Result<Table> {
    let columns = vec![
        plain("source", Type::String),
        plain("line", Type::Int64),
        plain("reason", Type::String),
    ];
    let groups = records.chunks(GROUP_VALUES).map(|records| {
        let cells = vec![
            Cells::strings(records.iter().map(|record| &record.stream.origin.name)),
            Cells::int64(records.iter().map(|record| record.line as i64)),
            Cells::strings(records.iter().map(|record| record.fault.to_string())),
        ];
        (records.len(), cells)
    });
    write::table(folder, "rejected", columns, groups)
}
