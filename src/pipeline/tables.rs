//! Writes the files in `tables/`: the tables of terms, the source's extra tables, `inputs` and
//! `rejected`.

use std::collections::BTreeMap;
use std::path::Path;

use shardc_reader::format::manifest::{Column, Table, Type};

use super::context::Context;
use super::rejected;
use super::totals::Totals;
use crate::columns::{ColumnBuffer, GROUP_VALUES};
use crate::error::Result;
use crate::parquet::INPUTS;
use crate::parquet::table::write_table;
use crate::sources::ExtraTable;
use crate::vocab::Vocabulary;

pub(super) fn write(
    context: &Context,
    totals: &Totals,
    vocabularies: Vec<(&str, Vocabulary)>,
    folder: &Path,
) -> Result<BTreeMap<String, Table>> {
    let mut tables = BTreeMap::new();
    for (name, vocabulary) in vocabularies {
        tables.insert(name.to_string(), vocabulary.write(folder, name)?);
    }
    for ExtraTable { name, columns, groups } in
        context.description.index.iter().flat_map(|source| source.extra_tables())
    {
        tables.insert(name.into(), write_table(folder, name, columns, groups)?);
    }
    tables.insert(INPUTS.into(), write_inputs_table(folder, context, totals)?);
    if !totals.rejected.is_empty() || !context.input_set.unreadable.is_empty() {
        let table = rejected::write(folder, &context.input_set.unreadable, &totals.rejected)?;
        tables.insert(rejected::TABLE.into(), table);
    }
    Ok(tables)
}

fn write_inputs_table(folder: &Path, context: &Context, totals: &Totals) -> Result<Table> {
    let columns = [
        ("name", Type::String),
        ("size", Type::Int64),
        ("hash", Type::Int64),
        ("split", Type::String),
    ];
    let groups = context.inputs.chunks(GROUP_VALUES).zip(totals.digests.chunks(GROUP_VALUES));
    let groups = groups.map(|(inputs, digests)| {
        let buffers = vec![
            ColumnBuffer::strings(inputs.iter().map(|input| input.name_with_member())),
            ColumnBuffer::int64(digests.iter().map(|digest| digest.size as i64)),
            ColumnBuffer::int64(digests.iter().map(|digest| digest.crc as i64)),
            ColumnBuffer::strings(inputs.iter().map(|input| &context.splits[input.split])),
        ];
        (inputs.len(), buffers)
    });
    write_table(folder, INPUTS, columns.map(|(name, ty)| Column::plain(name, ty)).into(), groups)
}
