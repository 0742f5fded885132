//! Writes the files in `tables/`: the tables of terms, the source's extra tables, `inputs` and
//! `rejected`.

use std::collections::BTreeMap;
use std::path::Path;

use shardc_reader::format::manifest::{Table, Type};

use super::ledger::Ledger;
use super::{Context, rejected};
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
    tables.insert(INPUTS.into(), write_inputs_table(folder, context, ledger)?);
    if !ledger.rejected.is_empty() || !context.unreadable.is_empty() {
        let table = rejected::write(folder, context.unreadable, &ledger.rejected)?;
        tables.insert(rejected::TABLE.into(), table);
    }
    Ok(tables)
}

fn write_inputs_table(folder: &Path, context: &Context, ledger: &Ledger) -> Result<Table> {
    let columns = [
        ("name", Type::String),
        ("size", Type::Int64),
        ("hash", Type::Int64),
        ("split", Type::String),
    ];
    let groups = context.inputs.chunks(GROUP_VALUES).zip(ledger.digests.chunks(GROUP_VALUES));
    let groups = groups.map(|(inputs, digests)| {
        let buffers = vec![
            Cells::strings(inputs.iter().map(|input| input.name_with_member())),
            Cells::int64(digests.iter().map(|digest| digest.size as i64)),
            Cells::int64(digests.iter().map(|digest| digest.crc as i64)),
            Cells::strings(inputs.iter().map(|input| &context.splits[input.split])),
        ];
        (inputs.len(), buffers)
    });
    write::table(folder, INPUTS, columns.map(|(name, ty)| plain(name, ty)).into(), groups)
}
