//! All that encoding a piece needs to know of the other pieces, but for its first rows and line.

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
    /// By table.
    pub codings: Vec<Coding>,
}

/// A table, and the way to its ids.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Coding {
    pub name: String,
    /// How many ids there are.
    pub ids: usize,
    pub unknown: Option<i32>,
    /// Whether words that it lacks are left out of their rows.
    pub drops: bool,
    pub numbering: Numbering,
}

/// What the spilled ids of a table are.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Numbering {
    Final,
    /// Each piece's own.
    Tags(TagIds),
    /// Those of one lexicon.
    Held(Arc<Recoder>),
    /// Those of several. Each pile has a lineage, and they are in the order of those.
    Shelved {
        ranking: Ranking,
        piles: Vec<Pile>,
        lineages: Vec<Lineage>,
    },
}

/// The columns of the shards.
pub(super) struct Form {
    pub schema: Schema,
    /// The source's, each with the number of its table.
    pub columns: Vec<(Column, Option<usize>)>,
    /// The places of `row`, and of `source` and `line` if there are those, among them.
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
