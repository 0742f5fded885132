//! Implements `shardc.Split` and `shardc.concat`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatchIterator;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use indicatif::HumanCount;
use numpy::PyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyImportError, PyKeyError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyIterator, PyRange, PyString, PyTuple};
use shardc::reader::view::{
    Cbow, Embedded, Ngram, Packed, Padded, Rows, Seq, Side, Skipgram, Spec, StoredColumn, Tail,
};
use shardc::reader::{self};

use crate::arguments::{IndexParser, iterate, selects_many, try_with_capacity, unsigned};
use crate::arrays::{self, LazyArray};
use crate::dataset::SharedDataset;
use crate::errors::{Failure, Result};
use crate::task::{Task, TaskHandle, WORK_CHUNK};
use crate::view::View;

/// The rows of a split such as "train", or rows that `select` or `shardc.concat` took from other
/// splits.
///
/// `split[7]` is a dict of the row's columns. Lists and binaries are read-only views of the
/// mapped file, which they keep open. Ids are uint8, uint16 or int32, as they are stored. Indexing
/// with a slice, a list or a mask is the same as calling `select`.
///
/// `rows`, `padded`, `ngram`, `seq`, `packed`, `skipgram`, `cbow` and `embedded` each return a `View`
/// for training.
#[pyclass(frozen, sequence, module = "shardc")]
pub struct Split {
    pub rows: reader::Split,
    pub columns: Vec<StoredColumn>,
    origin: Origin,
    lengths: LazyArray,
}

/// Hands a stream that is already made to pyarrow, which accepts no bare capsule.
#[pyclass(frozen)]
struct ArrowStream(Py<PyCapsule>);

#[pymethods]
impl ArrowStream {
    #[pyo3(signature = (_requested_schema = None))]
    fn __arrow_c_stream__(&self, _requested_schema: Option<&Bound<PyAny>>) -> &Py<PyCapsule> {
        &self.0
    }
}

/// How a split was created, so that a pickle can recreate it.
enum Origin {
    Stored(Arc<SharedDataset>),
    Selected(Py<Split>),
    Joined(Vec<Py<Split>>),
}

/// Returns a split with the rows of all `splits`, in order.
///
/// The splits must have the same mapped columns and the same vocabulary: compile them with one
/// `vocab`.
#[pyfunction]
pub fn concat(py: Python, splits: &Bound<PyAny>) -> Result<Split> {
    let expected = "concat takes a list of splits, such as data[\"train\"]";
    let part = |part: PyResult<Bound<PyAny>>| {
        let part = part?;
        Ok(part.cast::<Split>().map_err(|_| Failure::wrong_type(expected, &part))?.clone().unbind())
    };
    let parts = splits.try_iter()?.map(part).collect::<Result<Vec<_>>>()?;
    let rows: Vec<_> = parts.iter().map(|part| part.get().rows.clone()).collect();
    let rows = Task::new("comparing", None).run(py, move |_| Ok(reader::concat(&rows)?))?;
    Ok(Split::new(rows, Origin::Joined(parts)))
}

/// Parses the argument `pad`.
fn parse_pad(pad: Option<&Bound<PyAny>>) -> Result<BTreeMap<String, f64>> {
    let expected = "pad must be a dict from column names to numbers, such as {\"tags\": -100}";
    pad.map_or(Ok(BTreeMap::new()), |pad| {
        pad.extract().map_err(|_| Failure::wrong_type(expected, pad))
    })
}

/// Converts the arguments that `skipgram` and `cbow` share.
fn word2vec(
    [window, min_window, negatives]: [i128; 3],
    unique: bool,
    subsample: f64,
    paths: bool,
) -> Result<Skipgram> {
    let settings = Skipgram::new().unique(unique).subsample(subsample).paths(paths);
    let settings = settings
        .window(unsigned("window", window)?)
        .min_window(unsigned("min_window", min_window)?);
    Ok(settings.negatives(unsigned("negatives", negatives)?))
}

impl Split {
    pub fn stored(rows: &reader::Split, shared_dataset: &Arc<SharedDataset>) -> Self {
        Self::new(rows.clone(), Origin::Stored(shared_dataset.clone()))
    }

    /// Returns the dataset that stores the rows and, after `select`, their numbers in its split.
    /// Returns `None` after `concat`.
    pub fn stored_rows(&self) -> Option<(&SharedDataset, Option<Vec<usize>>)> {
        match &self.origin {
            Origin::Stored(dataset) => Some((dataset, None)),
            Origin::Selected(from) => {
                let (dataset, outer) = from.get().stored_rows()?;
                let stored = |&row: &usize| outer.as_ref().map_or(row, |outer| outer[row]);
                Some((dataset, Some(self.rows.selection()?.iter().map(stored).collect())))
            }
            Origin::Joined(_) => None,
        }
    }

    fn new(rows: reader::Split, origin: Origin) -> Self {
        Self { columns: StoredColumn::all(&rows), rows, origin, lengths: LazyArray::default() }
    }

    fn arrow_stream<'py>(
        &self,
        py: Python<'py>,
        columns: Option<Vec<String>>,
    ) -> Result<Bound<'py, PyCapsule>> {
        let rows = self.rows.clone();
        let (schema, batches) = Task::new("decoding", Some(rows.len())).run(py, move |handle| {
            Ok(shardc::program::to_arrow(&rows, columns.as_deref(), |n| handle.advance(n))?)
        })?;
        let reader = RecordBatchIterator::new(batches.into_iter().map(Ok), schema);
        let stream = FFI_ArrowArrayStream::new(Box::new(reader));
        Ok(PyCapsule::new_with_value(py, stream, c"arrow_array_stream")?)
    }

    fn index_parser(&self) -> IndexParser {
        IndexParser("row", self.rows.len())
    }
}

#[pymethods]
impl Split {
    /// The split's name.
    #[getter]
    fn name(&self) -> &str {
        self.rows.name()
    }

    /// The names of the columns that a row has. `to_arrow` also has others, such as "source".
    #[getter]
    fn columns(&self) -> Vec<&str> {
        self.columns.iter().map(|stored| &stored.column.name[..]).collect()
    }

    /// The number of word ids in all rows. In an export, this includes padding.
    #[getter]
    fn tokens(&self) -> u64 {
        self.rows.tokens()
    }

    /// The length of each row, as a read-only int64 array: its stored ids or frames, or the
    /// bytes of a lattice or a file.
    #[getter]
    fn lengths<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let rows = self.rows.clone();
        let len = self.rows.len();
        let read = move |handle: TaskHandle| {
            let mut lengths = try_with_capacity(len)?;
            for start in (0..len).step_by(WORK_CHUNK) {
                rows.lengths(start..len.min(start + WORK_CHUNK), &mut lengths)?;
                handle.advance(WORK_CHUNK)?;
            }
            Ok((vec![len], lengths.into_iter().map(|length| length as i64).collect()))
        };
        self.lengths.get(py, || Task::new("measuring", Some(len)).run(py, read))
    }

    /// Returns a split of the given rows, in the given order. A row may appear more than once.
    ///
    /// `rows` is any sequence of row numbers, such as the column "row" of a data frame, or an array
    /// with a bool for each row. The numbers are kept in memory, and in a pickle.
    fn select(slf: &Bound<Self>, rows: &Bound<PyAny>) -> Result<Self> {
        let split = slf.get().rows.clone();
        let numbers = slf.get().index_parser().indexes(rows)?;
        let chosen = Task::new("selecting", Some(numbers.len())).run(slf.py(), move |handle| {
            let chunks =
                numbers.chunks(WORK_CHUNK).take_while(|chunk| handle.advance(chunk.len()).is_ok());
            Ok(split.select(chunks.flatten().copied())?)
        })?;
        Ok(Self::new(chosen, Origin::Selected(slf.clone().unbind())))
    }

    /// Returns the row of the lattice or utterance that has this key, or raises KeyError. The index
    /// is stored, so nothing is scanned.
    fn find<'py>(slf: &Bound<'py, Self>, key: &str) -> Result<Bound<'py, PyDict>> {
        arrays::row(slf, slf.get().row_of(slf.py(), key)?)
    }

    /// Returns the number of the row that `find` returns.
    fn row_of(&self, py: Python, key: &str) -> Result<usize> {
        Ok(py.detach(|| self.rows.find(key))?.ok_or_else(|| PyKeyError::new_err(key.to_owned()))?)
    }

    /// The range of rows in each chunk of lattices.
    #[getter]
    fn chunks<'py>(&self, py: Python<'py>) -> Result<Vec<Bound<'py, PyRange>>> {
        let all =
            || (0..self.rows.chunk_count()?).map(|chunk| Ok(self.rows.chunk(chunk)?)).collect();
        let chunks: Result<Vec<Range<usize>>> = py.detach(all);
        let range = |rows: Range<_>| Ok(PyRange::new(py, rows.start as isize, rows.end as isize)?);
        chunks.map_err(Failure::into_attribute_error)?.into_iter().map(range).collect()
    }

    /// Returns the split as a `pyarrow.Table` in memory. This needs pyarrow.
    ///
    /// The table also has the columns that a row lacks, such as "source" and kept fields. `columns`
    /// is a list of the columns to decode, in the order wanted; the default is all.
    ///
    /// The column "row" counts from 0 even after `select` and `concat`, so its values can be passed
    /// to this split's `select`.
    #[pyo3(signature = (columns = None))]
    fn to_arrow<'py>(
        &self,
        py: Python<'py>,
        columns: Option<&Bound<PyAny>>,
    ) -> Result<Bound<'py, PyAny>> {
        let pyarrow = py.import("pyarrow").map_err(|error| {
            if !error.is_instance_of::<PyImportError>(py) {
                return error;
            }
            let remedy = PyImportError::new_err("to_arrow needs pyarrow. Run: pip install pyarrow");
            remedy.set_cause(py, Some(error));
            remedy
        })?;
        let names = |given: &Bound<PyAny>| {
            given
                .extract()
                .map_err(|_| Failure::wrong_type("columns must be a list of names", given))
        };
        let stream = self.arrow_stream(py, columns.map(names).transpose()?)?;
        let reader = pyarrow
            .getattr("RecordBatchReader")?
            .call_method1("from_stream", (ArrowStream(stream.unbind()),))?;
        Ok(reader.call_method0("read_all")?)
    }

    /// Exports the table of `to_arrow` to any library that accepts Arrow C streams, such as Polars.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<&Bound<PyAny>>,
    ) -> Result<Bound<'py, PyCapsule>> {
        // The protocol leaves any cast to the caller.
        _ = requested_schema;
        self.arrow_stream(py, None)
    }

    /// Returns the view that `spec` describes in command-line syntax, such as "ngram:n=5".
    fn view(slf: &Bound<Self>, spec: &str) -> Result<View> {
        View::of(slf, spec.parse::<Spec>()?)
    }

    /// Returns a view in which each example is a stored row.
    ///
    /// In a batch, the rows of a variable-length column are concatenated. NAME_offset has the start
    /// of each row, followed by the end of the last.
    fn rows(slf: &Bound<Self>) -> Result<View> {
        View::of(slf, Rows::new())
    }

    /// Returns a view in which each example is one row, truncated to `max_len`. A tokenizer's
    /// special tokens, such as [CLS] and [SEP], are added within that length.
    ///
    /// A batch has "ids" and each other list, "mask", "length", "source_row", and columns such as
    /// "label". It is padded to its longest row, or to `max_len` if `fixed`. A list that is as long
    /// as "ids" in every row is truncated and padded with them; any other has a mask of its own,
    /// NAME_mask.
    ///
    /// "labels" are padded with -100, "head" with -2, and other lists with their pad id or else 0.
    /// `pad={"tags": -100}` sets another value. `side="left"` puts the padding before each row.
    ///
    /// For speech, "feats" [rows, frames, features] takes the place of "ids". For tagged words,
    /// `chars=20` adds "chars" [rows, length, 20], with ids of the table "char". If a row may have
    /// several classes, "label" is [rows, classes], of 0 and 1.
    #[pyo3(signature = (max_len = None, *, fixed = false, side = "right", chars = None, pad = None))]
    fn padded(
        slf: &Bound<Self>,
        max_len: Option<i128>,
        fixed: bool,
        side: &str,
        chars: Option<i128>,
        pad: Option<&Bound<PyAny>>,
    ) -> Result<View> {
        let side = match side {
            "left" => Side::Left,
            "right" => Side::Right,
            _ => {
                return Err(Failure::new::<PyValueError>(format!(
                    "side must be \"left\" or \"right\", not {side:?}"
                )));
            }
        };
        let max_len = max_len.map(|max_len| unsigned("max_len", max_len)).transpose()?;
        let padded =
            max_len.into_iter().fold(Padded::new().fixed(fixed).side(side), Padded::max_len);
        let chars = chars.map(|chars| unsigned("chars", chars)).transpose()?;
        let padded = chars.into_iter().fold(padded, Padded::chars);
        View::of(
            slf,
            parse_pad(pad)?.into_iter().fold(padded, |view, (name, value)| view.pad(name, value)),
        )
    }

    /// Returns a view in which each example is `n` consecutive ids of a row, with a start
    /// and an end token added to the row. A batch has "ids".
    #[pyo3(signature = (n = 5))]
    fn ngram(slf: &Bound<Self>, n: i128) -> Result<View> {
        View::of(slf, Ngram::new(unsigned("n", n)?))
    }

    /// Returns a view for a language model. A batch has "src" (the start token, then the row),
    /// "trg" (the row, then the end token) and "mask".
    ///
    /// Rows whose "src" would exceed `max_len` are left out. `fixed` pads every batch to `max_len`.
    #[pyo3(signature = (max_len = None, *, fixed = false))]
    fn seq(slf: &Bound<Self>, max_len: Option<i128>, fixed: bool) -> Result<View> {
        View::of(slf, Seq::new().max_len(unsigned("max_len", max_len.unwrap_or(0))?).fixed(fixed))
    }

    /// Returns a view in which each example is a window of `length` ids from all rows concatenated.
    /// Each row is followed by the end token, and preceded by the start token if the tokenizer's
    /// template has one.
    ///
    /// A batch has "ids" and the lists aligned with them, "positions" (from 0 in each row),
    /// "segments" (numbers the window's rows from 1) and "mask". Windows start `stride` apart, by
    /// default `length`. `tail="pad"` keeps the last ids. `pad` works as in `padded`.
    ///
    /// With `whole=True`, the default for chats, no row that fits a window is split, and windows are
    /// padded. A longer chat is cut, and left out if that leaves nothing to train on.
    #[pyo3(signature = (length, *, whole = None, stride = None, tail = "drop", pad = None))]
    fn packed(
        slf: &Bound<Self>,
        length: i128,
        whole: Option<bool>,
        stride: Option<i128>,
        tail: &str,
        pad: Option<&Bound<PyAny>>,
    ) -> Result<View> {
        let tail = match tail {
            "drop" => Tail::Drop,
            "pad" => Tail::Pad,
            _ => {
                return Err(Failure::new::<PyValueError>(format!(
                    "tail must be \"drop\" or \"pad\", not {tail:?}"
                )));
            }
        };
        let packed = Packed::new(unsigned("length", length)?).tail(tail);
        let packed = whole.into_iter().fold(packed, Packed::whole);
        let packed =
            parse_pad(pad)?.into_iter().fold(packed, |view, (name, value)| view.pad(name, value));
        View::of(slf, packed.stride(unsigned("stride", stride.unwrap_or(length))?))
    }

    /// Returns a view in which each example is one word. The word yields a "target" and "context"
    /// pair for each word within a radius drawn from `min_window` to `window`, so batches vary in
    /// size and may be empty.
    ///
    /// `unique` yields each distinct context once. `negatives` adds that many negative samples for
    /// each pair. `subsample`, such as 1e-4, removes common words first, as word2vec does. `paths`
    /// adds the target's "path", "code" and "mask" in the vocabulary's tree.
    #[pyo3(signature = (window = 5, *, min_window = 1, unique = false, negatives = 0, subsample = 0.0, paths = false))]
    fn skipgram(
        slf: &Bound<Self>,
        window: i128,
        min_window: i128,
        unique: bool,
        negatives: i128,
        subsample: f64,
        paths: bool,
    ) -> Result<View> {
        View::of(slf, word2vec([window, min_window, negatives], unique, subsample, paths)?)
    }

    /// Returns a view in which each example is one word, with all the neighbours that `skipgram`
    /// would pair it with. The keywords are those of `skipgram`.
    ///
    /// A batch has "target", "context" [rows, 2 * window] and "context_mask". A word that has no
    /// neighbour, or that `subsample` removes, yields no row.
    #[pyo3(signature = (window = 5, *, min_window = 1, unique = false, negatives = 0, subsample = 0.0, paths = false))]
    fn cbow(
        slf: &Bound<Self>,
        window: i128,
        min_window: i128,
        unique: bool,
        negatives: i128,
        subsample: f64,
        paths: bool,
    ) -> Result<View> {
        View::of(
            slf,
            Cbow::from(word2vec([window, min_window, negatives], unique, subsample, paths)?),
        )
    }

    /// Returns a view in which each example is a labelled row as vectors, truncated and padded to
    /// `max_len` steps.
    ///
    /// A batch has "features" [rows, vector size, steps], "labels" [rows, classes, steps],
    /// "features_mask", "labels_mask" and "label".
    #[pyo3(signature = (max_len = 256))]
    fn embedded(slf: &Bound<Self>, max_len: i128) -> Result<View> {
        View::of(slf, Embedded::new().max_len(unsigned("max_len", max_len)?))
    }

    fn __getitem__<'py>(slf: &Bound<'py, Self>, key: &Bound<PyAny>) -> Result<Bound<'py, PyAny>> {
        let inner = slf.get();
        if key.is_instance_of::<PyString>() {
            let expected = "to read a column, index the row first, as in split[7][\"ids\"]. To \
                 look up a lattice by key, call find(). A row number must be an integer";
            return Err(Failure::wrong_type(expected, key));
        } else if selects_many(key) {
            return Ok(Self::select(slf, key)?.into_bound_py_any(slf.py())?);
        }
        let row = inner.index_parser().signed_index(key)?;
        if inner.columns.is_empty() {
            // Creating the view fails with an error that explains why there are no columns.
            inner.rows.view(Rows::new())?;
        }
        Ok(arrays::row(slf, row)?.into_any())
    }

    fn __contains__(&self, key: &Bound<PyAny>) -> Result<bool> {
        let wrong =
            |_| Failure::wrong_type("`in` looks up the key of a lattice, which must be a str", key);
        let (py, key): (_, &str) = (key.py(), key.extract().map_err(wrong)?);
        Ok(py.detach(|| self.rows.find(key))?.is_some())
    }

    fn __iter__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyIterator>> {
        iterate(slf)
    }

    fn __len__(&self) -> usize {
        self.rows.len()
    }

    fn __repr__(&self) -> String {
        let name = self.name();
        let rows = HumanCount(self.rows.len() as u64);
        format!("<shardc.Split {name:?}; rows: {rows}; columns: {:?}>", self.columns())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let getitem = py.import("operator")?.getattr("getitem")?;
        match &self.origin {
            Origin::Stored(shared_dataset) => {
                (getitem, (shared_dataset.to_python(py)?, self.name())).into_pyobject(py)
            }
            Origin::Selected(from) => {
                let rows = PyArray1::from_slice(py, self.rows.selection().unwrap_or_default());
                (getitem, (from, rows)).into_pyobject(py)
            }
            Origin::Joined(parts) => {
                (py.import("shardc")?.getattr("concat")?, (parts,)).into_pyobject(py)
            }
        }
    }
}
