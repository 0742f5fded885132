//! Column rules shared by the RecordIO and table sources, whose records are already numeric: which
//! column a field becomes, which term table its ids refer to, and which values are in range.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use half::f16;
use serde_json::json;
use shardc_reader::format::Checksum;
use shardc_reader::format::manifest::{Column, IDS, LABEL, ROW, Type, VOCAB};

use super::{BYTES_PER_VALUE, RowBatch, SegmentCounts, bytes_of};
use crate::columns::{ColumnBuffer, Values};
use crate::error::{Error, Result};
use crate::formats::NumberType;
use crate::input::RecordError;
use crate::options::Tree;
use crate::sources::Description;
use crate::util::{join_truncated, pluralize, quote_excerpt};
use crate::vocab::{Imported, VocabSource};

/// The columns that are assumed to hold vocabulary ids when there is no `ids` column. The views use
/// the same names.
const WORD_COLUMNS: [&str; 5] = ["src", "trg", "target", "context", "negatives"];

/// An output column, with the range of integers that it can hold.
#[derive(Debug)]
pub(crate) struct Field {
    pub column: Column,
    range: RangeInclusive<i64>,
}

/// The output columns of a source, and the term tables that they refer to.
#[derive(Debug)]
pub(super) struct Fields {
    /// The fields, in input order.
    pub all: Vec<Field>,
    /// The inherited tables that are written to the new dataset.
    tables: Vec<(String, VocabSource)>,
    /// A hash of the tables' contents and of each column's table, shape and upper bound.
    pub data_hash: u64,
}

pub(super) fn holds_integers(column: &Column) -> bool {
    use Type::*;
    column.mapped && matches!(column.ty, Int32 | Int64 | Int8List | Int32List | Int64List)
}

impl Fields {
    /// Assigns a table to each column that has none, going by the column's name. Vocabulary ids
    /// must be below `vocab_size`.
    pub fn new(mut columns: Vec<Column>, imported: Imported, vocab_size: usize) -> Result<Self> {
        check_names(&columns)?;
        let Imported { mut tables, columns: provided, .. } = imported;
        let provided: HashMap<_, _> =
            provided.iter().map(|column| (&column.name[..], column)).collect();
        let has_ids = columns.iter().any(|column| column.name == IDS && holds_integers(column));
        for column in columns.iter_mut().filter(|column| column.mapped) {
            let name = &column.name[..];
            let provided = provided.get(name).copied();
            let by_name =
                if name == IDS || !has_ids && WORD_COLUMNS.contains(&name) { VOCAB } else { name };
            let table = provided.and_then(|provided| provided.table.as_deref()).unwrap_or(by_name);
            // A list called `label` has class ids only if the dataset that it came from says so.
            let was_list =
                provided.is_some_and(|old| old.ty == Type::Int32List && old.table.is_some());
            let is_spelling =
                column.ty == Type::String && provided.is_some_and(Column::is_spelling);
            let fits = is_spelling
                || holds_integers(column)
                    && column.step_width.is_none()
                    && (table != LABEL || column.ty.is_number() || was_list);
            if fits && column.table.is_none() && tables.contains_key(table) {
                column.table = Some(table.into());
            }
            if column.ty.width().is_some() {
                column.shape = column.shape.take().or_else(|| provided?.shape.clone());
                if column.is_ragged() && !column.is_ids() {
                    column.step_width = column.step_width.or_else(|| provided?.step_width);
                }
            }
        }
        inherit_roles(&mut columns, &provided);
        tables.retain(|name, _| {
            name == VOCAB || columns.iter().any(|column| column.table.as_ref() == Some(name))
        });
        let field = |column: Column| {
            let ids = match column.table.as_deref() {
                Some(VOCAB) => Some(vocab_size),
                table => table.and_then(|name| tables.get(name)).map(|table| table.len()),
            };
            Field::new(column, ids)
        };
        let all = Vec::from_iter(columns.into_iter().map(field));
        let coded =
            all.iter().map(|Field { column, range }| (&column.table, &column.shape, range.end()));
        let checksums = Vec::from_iter(tables.values().map(|table| table.checksum()));
        let data_hash = Checksum::of_json(&json!([Vec::from_iter(coded), checksums])).0;
        let tables = tables
            .into_iter()
            .map(|(name, list)| (name, VocabSource::with_final_ids(list, Tree::None)));
        Ok(Self { all, tables: tables.collect(), data_hash })
    }

    /// Fails if a vocabulary was given but no column refers to any table.
    pub fn check_vocab(&self, remedy: &str) -> Result<()> {
        let columns = || self.all.iter().map(|field| &field.column);
        if self.tables.is_empty() || columns().any(|column| column.table.is_some()) {
            return Ok(());
        }
        Err(Error::usage(format!(
            "it is unclear which column holds the token ids; the columns are: {}. {remedy}",
            join_truncated(columns().map(|column| quote_excerpt(&column.name)))
        )))
    }

    /// Returns the output columns, mapped ones first.
    pub fn columns(&self) -> Vec<Column> {
        self.mapped_first(self.all.iter().map(|field| field.column.clone()))
    }

    fn mapped_first<T>(&self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut items: Vec<_> = self.all.iter().zip(items).collect();
        items.sort_by_key(|(field, _)| !field.column.mapped);
        items.into_iter().map(|(_, item)| item).collect()
    }

    /// Builds a batch from `buffers`, which are in input order.
    pub fn batch(
        &self,
        buffers: Vec<ColumnBuffer>,
        segment_counts: Vec<SegmentCounts>,
    ) -> RowBatch {
        let bytes = bytes_of(&buffers);
        let batch = RowBatch::new(self.mapped_first(buffers), Vec::new(), segment_counts);
        RowBatch { bytes, min_group_values: bytes / BYTES_PER_VALUE, ..batch }
    }

    /// Returns the part of a source's description that its fields determine.
    pub fn describe(&self) -> Description<'_> {
        let vocabs = self.tables.iter().map(|(name, vocab)| (&name[..], vocab)).collect();
        Description { vocabs, data_hash: self.data_hash, ..Description::default() }
    }
}

/// Gives `columns` the roles of the `provided` columns of the same names, such as that of a loss mask.
/// So a chat dataset that an engine has filtered is still one.
fn inherit_roles(columns: &mut [Column], provided: &HashMap<&str, &Column>) {
    let types =
        HashMap::<_, _>::from_iter(columns.iter().map(|c| (c.name.clone(), (c.mapped, c.ty))));
    let is_present =
        |name: &String| types.get(name).copied() == provided.get(&name[..]).map(|c| (true, c.ty));
    let has_loss = |sequence: &String| {
        provided
            .values()
            .any(|c| c.is_loss && c.along.as_ref() == Some(sequence) && is_present(&c.name))
    };
    for column in columns.iter_mut().filter(|column| is_present(&column.name)) {
        let Some(old) = provided.get(&column.name[..]) else { continue };
        column.takes_markers = old.takes_markers;
        // A list whose padding is negative may hold that value too, as tags do after a word's first piece.
        if old.pad.is_some_and(|pad| pad < 0) && old.along.is_some() {
            (column.pad, column.holds_positions) = (old.pad, old.holds_positions);
        }
        if old.name == LABEL && !old.is_class_set() {
            column.along = old.along.clone().filter(|_| column.table.is_some());
        }
        column.pair = old.pair.clone().filter(|pair| is_present(&pair.first_length));
        if old.is_loss {
            (column.is_loss, column.along) = (true, old.along.clone());
        } else if column.pair.is_some() || has_loss(&column.name) {
            column.markers = old.markers;
        }
    }
}

/// Rejects duplicate and reserved column names. Duplicates are compared ignoring case, as in Spark.
fn check_names(columns: &[Column]) -> Result<()> {
    let offsets = columns.iter().filter_map(|column| column.offsets.as_deref());
    let mut seen: HashMap<_, _> = offsets.chain([ROW]).map(|n| (n.to_lowercase(), n)).collect();
    for Column { name, mapped, .. } in columns {
        let cause = match seen.insert(name.to_lowercase(), name) {
            Some(other) => {
                format!("the dataset already has a column called {}", quote_excerpt(other))
            }
            None if *mapped && name == "index" => "every batch has a column with that name".into(),
            None => continue,
        };
        return Err(Error::usage(format!(
            "a column cannot be called {}: {cause}. Rename it with --columns",
            quote_excerpt(name)
        )));
    }
    Ok(())
}

impl Field {
    /// Creates the field. `table_size` is the number of ids in the column's table, if it has one.
    fn new(mut column: Column, table_size: Option<usize>) -> Self {
        if table_size.is_some() && !column.is_spelling()
            || column.name == IDS && holds_integers(&column) && column.width.is_some()
        {
            column.ty = if column.ty.is_number() { Type::Int32 } else { Type::Int32List };
            column.width = column.ty.width();
        }
        let is_class = column.table.as_deref() == Some(LABEL) && column.ty.is_number();
        let range = match (table_size, column.ty) {
            (Some(ids), _) => -i64::from(is_class)..=ids as i64 - 1,
            (_, Type::Int8List) => i8::MIN.into()..=i8::MAX.into(),
            _ if column.is_ids() => i32::MIN.into()..=i32::MAX.into(),
            (_, Type::Float | Type::FloatList) => -(1 << 24)..=1 << 24,
            (_, Type::Double | Type::DoubleList) => -(1 << 53)..=1 << 53,
            _ => i64::MIN..=i64::MAX,
        };
        Self { column, range }
    }

    /// Returns the largest allowed value, capped at `i32::MAX`.
    pub fn max_i32(&self) -> i32 {
        i32::try_from(*self.range.end()).unwrap_or(i32::MAX)
    }

    /// Range-checks `numbers` and appends them to `values`, widening int32 to int64 if necessary.
    #[inline]
    pub fn extend_ints(
        &self,
        values: &mut Values,
        numbers: impl Iterator<Item = i64> + Clone,
    ) -> Result<(), RecordError> {
        let bounds = |(low, high), number: i64| (number.min(low), number.max(high));
        let (low, high) = match self.column.gap() {
            Some(gap) => numbers
                .clone()
                .filter(|&number| number != i64::from(gap))
                .fold((i64::MAX, i64::MIN), bounds),
            None => numbers.clone().fold((i64::MAX, i64::MIN), bounds),
        };
        if low < *self.range.start() || high > *self.range.end() {
            return Err(self.range_error(if high > *self.range.end() { high } else { low }));
        }
        match values {
            Values::Int32(narrow) if low < i32::MIN.into() || high > i32::MAX.into() => {
                *values = Values::Int64(narrow.iter().map(|&n| n.into()).chain(numbers).collect());
            }
            Values::Int8(values) => values.extend(numbers.map(|number| number as i8)),
            Values::Int32(values) => values.extend(numbers.map(|number| number as i32)),
            Values::Int64(values) => values.extend(numbers),
            Values::Float32(values) => values.extend(numbers.map(|number| number as f32)),
            Values::Float64(values) => values.extend(numbers.map(|number| number as f64)),
            Values::Bytes(_) => unreachable!("numbers go to a column of numbers"),
        }
        Ok(())
    }

    /// Appends floats, and fails if one cannot be stored exactly. After an error, the caller must
    /// roll back what was appended.
    pub fn extend_floats(
        &self,
        values: &mut Values,
        mut numbers: impl Iterator<Item = f64> + Clone,
    ) -> Result<(), RecordError> {
        let misfit = match values {
            Values::Float64(values) => {
                values.extend(numbers);
                None
            }
            Values::Float32(values) => {
                values.extend(numbers.clone().map(|number| number as f32));
                numbers.find(|&number| f64::from(number as f32) != number && !number.is_nan())
            }
            _ => numbers.next(),
        };
        misfit.map_or(Ok(()), |number| Err(self.range_error(format!("{number:?}"))))
    }

    /// Returns the error for a `value` that the column cannot hold.
    #[cold]
    pub fn range_error(&self, value: impl std::fmt::Display) -> RecordError {
        let Column { name, ty, table, .. } = &self.column;
        let has = format!("the column {} has {value}", quote_excerpt(name));
        match table.as_deref() {
            Some(table) => {
                let table = if table == VOCAB { "vocabulary" } else { &format!("table {table}") };
                let ids = pluralize((self.range.end() + 1) as u64, "id");
                RecordError::malformed(
                    format!("{has}, but the {table} has {ids}, numbered from 0"),
                    "Use the --vocab or --tokenizer that produced these ids",
                )
            }
            None if self.column.is_ids() => RecordError::malformed(
                format!("{has}, which does not fit its type, {ty}"),
                "Rename the column with --columns",
            ),
            None => RecordError::malformed(
                format!("{has}, which does not fit its type, {ty}"),
                "Store the column with the same type in all rows, and use signed integers",
            ),
        }
    }

    /// Decodes `bytes` as a little-endian array of `number_type`, and appends it to `values`.
    pub fn extend_from_bytes(
        &self,
        values: &mut Values,
        number_type: NumberType,
        bytes: &[u8],
    ) -> Result<(), RecordError> {
        macro_rules! all {
            ($ty:ty) => {
                bytes.as_chunks().0.iter().map(|&bytes| <$ty>::from_le_bytes(bytes))
            };
        }
        match (number_type, &mut *values) {
            // Copy without converting, so that a NaN keeps its bits.
            (NumberType::F32, Values::Float32(values)) => values.extend(all!(f32)),
            (NumberType::F16, _) => self.extend_floats(values, all!(f16).map(f64::from))?,
            (NumberType::F32, _) => self.extend_floats(values, all!(f32).map(f64::from))?,
            (NumberType::F64, _) => self.extend_floats(values, all!(f64))?,
            (NumberType::Bool, _) => self.extend_ints(values, all!(u8).map(|n| n.min(1).into()))?,
            (NumberType::I8, _) => self.extend_ints(values, all!(i8).map(i64::from))?,
            (NumberType::I16, _) => self.extend_ints(values, all!(i16).map(i64::from))?,
            (NumberType::I32, _) => self.extend_ints(values, all!(i32).map(i64::from))?,
            (NumberType::I64, _) => self.extend_ints(values, all!(i64))?,
            (NumberType::U8, _) => self.extend_ints(values, all!(u8).map(i64::from))?,
            (NumberType::U16, _) => self.extend_ints(values, all!(u16).map(i64::from))?,
            (NumberType::U32, _) => self.extend_ints(values, all!(u32).map(i64::from))?,
            (NumberType::U64, _) => match all!(u64).find(|&number| number > i64::MAX as u64) {
                Some(number) => return Err(self.range_error(number)),
                None => self.extend_ints(values, all!(i64))?,
            },
        }
        Ok(())
    }
}
