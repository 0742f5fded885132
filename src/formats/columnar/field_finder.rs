//! Finds columns and nested fields of a Parquet or Arrow file by name.

use std::collections::HashMap;

use arrow_schema::{DataType, Fields, SchemaRef};

use crate::formats::{ColumnarFile, decoded_type};
use crate::input::NameIndex;

/// Finds the fields of one file by name.
pub(crate) struct FieldFinder {
    schema: SchemaRef,
    /// A name index for the top-level columns and for each struct searched so far, keyed by its
    /// path.
    indexes: HashMap<Vec<usize>, NameIndex<'static>>,
}

impl FieldFinder {
    pub fn new(file: &ColumnarFile) -> Self {
        Self { schema: file.schema(), indexes: HashMap::new() }
    }

    /// Returns the index path and type of the column `name` or else, for `A.B`, of the field `B` of
    /// the struct `A`.
    pub fn find(&mut self, name: &str) -> Option<(Vec<usize>, DataType)> {
        let columns = self.schema.fields().clone();
        self.find_in(&columns, Vec::new(), name)
    }

    fn find_in(
        &mut self,
        fields: &Fields,
        mut index_path: Vec<usize>,
        path: &str,
    ) -> Option<(Vec<usize>, DataType)> {
        let names = fields.iter().map(|field| field.name().clone());
        let index = self.indexes.entry(index_path.clone()).or_insert_with(|| NameIndex::new(names));
        if let Some(at) = index.find(path) {
            index_path.push(at);
            return Some((index_path, decoded_type(fields[at].data_type())));
        }
        let (outer, inner) = path.split_once('.')?;
        let at = index.find(outer)?;
        let DataType::Struct(fields) = fields[at].data_type() else { return None };
        index_path.push(at);
        self.find_in(fields, index_path, inner)
    }
}
