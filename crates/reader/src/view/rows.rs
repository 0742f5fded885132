//! The view `rows`.

use super::stored::Stored;
use super::{About, Fill, Request, Rows};
use crate::{Batch, Result, Split};

#[derive(Debug)]
pub(super) struct RowsView {
    about: About,
    split: Split,
    columns: Vec<Stored>,
}

impl RowsView {
    pub fn new(split: Split, spec: Rows) -> Self {
        Self { about: About::new(&split, spec, split.len()), columns: Stored::all(&split), split }
    }
}

impl Fill for RowsView {
    fn about(&self) -> &About {
        &self.about
    }

    fn fill(&self, request: Request, batch: &mut Batch) -> Result<()> {
        let Self { split, columns, .. } = self;
        columns.iter().try_for_each(|column| column.ask(split, request))?;
        columns.iter().try_for_each(|column| column.ask_values(split, request))?;
        columns.iter().try_for_each(|column| column.push(split, request.examples, None, batch))
    }

    fn lengths(&self, request: Request, lengths: &mut Vec<usize>) -> Result<()> {
        let ragged = self.columns.iter().find(|stored| stored.column.is_ragged());
        let ragged = ragged.ok_or_else(super::one_length)?;
        ragged.ask(&self.split, request)?;
        for &row in request.examples {
            lengths.push(ragged.len(&self.split, row)?);
        }
        Ok(())
    }
}
