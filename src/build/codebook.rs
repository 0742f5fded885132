//! The write plan: the dataset-wide facts needed to write any piece, such as column types and final
//! ids.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardc_reader::format::manifest::{Column, Type};

use super::Context;
use super::count::Lineage;
use super::summary::Spread;
use crate::source::{Findings, Unit};
use crate::vocab::merge::{Pile, Ranking};
use crate::vocab::{Recoder, TagIds};
use crate::write::{self, Schema};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Codebook {
    pub findings: Findings,
    pub spreads: Vec<Spread>,
    /// The encoding of each table.
    pub codings: Vec<Coding>,
}

/// How to encode the columns that hold ids of one table of terms.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Coding {
    pub name: String,
    /// The number of terms in the table.
    pub ids: usize,
    pub unknown: Option<i32>,
    /// Whether words that are not in the table are dropped from their rows.
    pub drops: bool,
    pub numbering: Numbering,
}

/// How a table's spilled ids map to its final ids.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Numbering {
    /// The spilled ids are already final.
    Final,
    /// Each piece numbered its tags independently.
    Tags(TagIds),
    /// One word counter assigned all provisional ids, and its map is in memory.
    Held(Arc<Recoder>),
    /// Several generations assigned provisional ids, and their maps are loaded on demand. The list
    /// of spills is parallel to the sorted list of generation ids.
    Shelved {
        ranking: Ranking,
        piles: Vec<Pile>,
        lineages: Vec<Lineage>,
    },
}

/// The columns of the shards.
pub(super) struct Form {
    pub schema: Schema,
    /// The source's columns, each with the index of its table.
    pub columns: Vec<(Column, Option<usize>)>,
    /// The schema positions of `row` and, if present, `source` and `line`.
    pub provenance: Range<usize>,
}

impl Codebook {
    pub fn form(&self, context: &Context) -> Form {
        let spreads = self.spreads.iter().cloned().chain(std::iter::repeat_with(Spread::default));
        let settled = |(column, spread): (Column, Spread)| {
            let mut column = spread.settle(column);
            let table = self.codings.iter().position(|c| column.table.as_ref() == Some(&c.name));
            if let (Some(table), Some(width)) = (table, &mut column.width) {
                *width = write::id_width(self.codings[table].ids);
            }
            (column, table)
        };
        let columns = context.source.columns(&self.findings).into_iter().zip(spreads);
        let columns = Vec::from_iter(columns.map(settled));
        let provenance = [("row", Type::Int64), ("source", Type::String), ("line", Type::Int64)];
        let added = provenance.into_iter().map(|(name, ty)| write::plain(name, ty));
        let added = added.take(if context.source.unit() == Unit::Line { 3 } else { 1 });
        let mut all: Vec<_> = columns.iter().map(|(column, _)| column.clone()).collect();
        let at = all.iter().take_while(|column| column.mapped).count();
        let provenance = at..at + added.len();
        all.splice(at..at, added);
        let schema = Schema::with_foreign(all, &context.source.foreign(&self.findings));
        Form { schema, columns, provenance }
    }
}
