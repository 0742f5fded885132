//! The files in `tables/`.

use std::collections::BTreeMap;
use std::path::Path;

use shardc_reader::format::manifest::{Table, Type};

use super::Context;
use super::ledger::Ledger;
use super::summary::Rejected;
use crate::Result;
use crate::cells::{Cells, GROUP_VALUES};
use crate::source::Extra;
use crate::vocab::Vocabulary;
use crate::write::{self, INPUTS, plain};

pub(super) fn write(
    context: &Context,
    ledger: &Ledger,
    vocabularies: Vec<(&str, Vocabulary)>,
    folder: &Path,
) -> Result<BTreeMap<String, Table>> {
    let mut tables = BTreeMap::new();
    for (name, vocabulary) in vocabularies {
        tables.insert(name.to_string(), vocabulary.write(folder, name)?);
    }
    for Extra { name, columns, groups } in context.source.extras() {
        tables.insert(name.into(), write::table(folder, name, columns, groups)?);
    }
    tables.insert(INPUTS.into(), inputs(folder, context, ledger)?);
    if !ledger.rejected.is_empty() {
        tables.insert("rejected".into(), rejected(folder, &ledger.rejected)?);
    }
    Ok(tables)
}

fn inputs(folder: &Path, context: &Context, ledger: &Ledger) -> Result<Table> {
    let columns = [
        ("name", Type::String),
        ("size", Type::Int64),
        ("hash", Type::Int64),
        ("split", Type::String),
    ];
    let groups = context.inputs.chunks(GROUP_VALUES).zip(ledger.digests.chunks(GROUP_VALUES));
    let groups = groups.map(|(inputs, digests)| {
        let cells = vec![
            Cells::strings(inputs.iter().map(|input| input.label())),
            Cells::int64(digests.iter().map(|digest| digest.size as i64)),
            Cells::int64(digests.iter().map(|digest| digest.crc as i64)),
            Cells::strings(inputs.iter().map(|input| &context.splits[input.split])),
        ];
        (inputs.len(), cells)
    });
    write::table(folder, INPUTS, columns.map(|(name, ty)| plain(name, ty)).into(), groups)
}

fn rejected(folder: &Path, records: &[Rejected<u64>]) -> Result<Table> {
    let columns = vec![
        plain("source", Type::String),
        plain("line", Type::Int64),
        plain("reason", Type::String),
    ];
    let groups = records.chunks(GROUP_VALUES).map(|records| {
        let cells = vec![
            Cells::strings(records.iter().map(|record| &record.source)),
            Cells::int64(records.iter().map(|record| record.line as i64)),
            Cells::strings(records.iter().map(|record| &record.reason)),
        ];
        (records.len(), cells)
    });
    write::table(folder, "rejected", columns, groups)
}
