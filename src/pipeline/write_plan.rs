//! The write plan: the dataset-wide facts needed to write any piece, such as column types and final
//! ids.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardc_reader::format::manifest::{Column, ROW, Type};

use super::attempt::ColumnStats;
use super::context::Context;
use super::scan::GenerationId;
use crate::columns::id_width;
use crate::parquet::Schema;
use crate::sources::{ScanStats, SourceSchema};
use crate::vocab::merge::CountSpill;
use crate::vocab::merge::rank::Ranking;
use crate::vocab::{Recoder, TagIds};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct WritePlan {
    pub stats: ScanStats,
    pub column_stats: Vec<ColumnStats>,
    /// The encoding of each table.
    pub encodings: Vec<TableEncoding>,
}

/// How to encode the columns that hold ids of one table of terms.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct TableEncoding {
    pub name: String,
    /// The number of terms in the table.
    pub id_count: usize,
    pub unknown_id: Option<i32>,
    /// Whether words that are not in the table are dropped from their rows.
    pub drops_unknown: bool,
    pub id_mapping: IdMapping,
}

/// How a table's spilled ids map to its final ids.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum IdMapping {
    /// The spilled ids are already final.
    Final,
    /// Each piece numbered its tags independently.
    Tags(TagIds),
    /// One word counter assigned all provisional ids, and its map is in memory.
    InMemory(Arc<Recoder>),
    /// Several generations assigned provisional ids, and their maps are loaded on demand. The list
    /// of spills is parallel to the sorted list of generation ids.
    OnDisk { ranking: Ranking, count_spills: Vec<CountSpill>, generation_ids: Vec<GenerationId> },
}

/// The columns of the shards.
pub(super) struct ShardSchema {
    pub schema: Schema,
    /// The source's columns, each with the index of its table.
    pub columns: Vec<(Column, Option<usize>)>,
    /// For each of the source's columns, the index of its buffer in a batch.
    pub buffer_indices: Vec<usize>,
    /// The schema positions of `row` and, if present, `source` and `line`.
    pub provenance: Range<usize>,
}

impl WritePlan {
    pub fn shard_schema(&self, context: &Context) -> ShardSchema {
        let resolve_column = |(column, &buffer): (Column, &usize)| {
            let mut column =
                self.column_stats.get(buffer).cloned().unwrap_or_default().resolve(column);
            let table = self.encodings.iter().position(|c| column.table.as_ref() == Some(&c.name));
            let has_gaps = column.gap().is_some();
            if let (Some(table), Some(width), false) = (table, &mut column.width, has_gaps) {
                *width = id_width(self.encodings[table].id_count);
            }
            (column, table)
        };
        let SourceSchema { columns, passthrough, buffer_indices } =
            context.source.schema(&self.stats);
        let columns = columns.into_iter().zip(&buffer_indices);
        let columns = Vec::from_iter(columns.map(resolve_column));
        let provenance = [(ROW, Type::Int64), ("source", Type::String), ("line", Type::Int64)];
        let added = provenance.into_iter().map(|(name, ty)| Column::plain(name, ty));
        let added = added.take(if context.description.has_lines { 3 } else { 1 });
        let mut all: Vec<_> = columns.iter().map(|(column, _)| column.clone()).collect();
        let at = all.iter().take_while(|column| column.mapped).count();
        let provenance = at..at + added.len();
        all.splice(at..at, added);
        let schema = Schema::with_passthrough(all, &passthrough);
        ShardSchema { schema, columns, buffer_indices, provenance }
    }
}
