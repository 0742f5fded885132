//! `shardc.Split` and `shardc.concat`.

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
    Embedded, Ngram, Packed, Padded, Rows, Seq, Skipgram, Spec, Stored, Tail,
};
use shardc::reader::{self};

use crate::arguments::{Numbered, is_many, iterate, room, whole};
use crate::arrays::{self, Cached};
use crate::dataset::Opened;
use crate::errors::{Failure, Result};
use crate::task::{Handle, LOT, Task};
use crate::view::View;

/// The rows of a split such as "train", or those that `select` or `shardc.concat` took from others.
///
/// `split[7]` is a dict of the row's mapped columns. Lists and binaries are read-only views of the
/// mapped file, which they keep open. Ids are uint8, uint16 or int32, as they are stored.
/// A slice, a list or a mask in place of the 7 is the same as `select`.
///
/// `rows`, `padded`, `ngram`, `seq`, `packed`, `skipgram` and `embedded` each give a `View` for training.
#[pyclass(frozen, sequence, module = "shardc")]
pub struct Split {
    pub rows: reader::Split,
    pub columns: Vec<Stored>,
    origin: Origin,
    lengths: Cached,
}

/// How to make it again from a pickle.
enum Origin {
    Stored(Arc<Opened>),
    Selected(Py<Split>),
    Joined(Vec<Py<Split>>),
}

/// A split of the rows of all `splits`, one after the other.
///
/// They must have the same mapped columns and the same vocabulary: compile them with one `vocab`.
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

/// From the argument `pad`.
fn pads(pad: Option<&Bound<PyAny>>) -> Result<BTreeMap<String, f64>> {
    let expected = "pad must be a dict of numbers by the names of lists, such as {\"tags\": -100}";
    pad.map_or(Ok(BTreeMap::new()), |pad| {
        pad.extract().map_err(|_| Failure::wrong_type(expected, pad))
    })
}

impl Split {
    pub fn stored(rows: &reader::Split, opened: &Arc<Opened>) -> Self {
        Self::new(rows.clone(), Origin::Stored(opened.clone()))
    }

    fn new(rows: reader::Split, origin: Origin) -> Self {
        Self { columns: Stored::all(&rows), rows, origin, lengths: Cached::default() }
    }

    fn numbered(&self) -> Numbered {
        Numbered("row", self.rows.len())
    }
}

#[pymethods]
impl Split {
    /// Its name.
    #[getter]
    fn name(&self) -> &str {
        self.rows.name()
    }

    /// The names of the mapped columns, which a row has. `to_arrow` also has the plain ones.
    #[getter]
    fn columns(&self) -> Vec<&str> {
        self.columns.iter().map(|stored| &stored.column.name[..]).collect()
    }

    /// The number of word ids in all rows. In an export, that counts padding.
    #[getter]
    fn tokens(&self) -> u64 {
        self.rows.tokens()
    }

    /// Each row's number of stored ids, or a lattice's of bytes, as a read-only array of int64.
    #[getter]
    fn lengths<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let (rows, len) = (self.rows.clone(), self.rows.len());
        let read = move |handle: Handle| {
            let mut lengths = room(len)?;
            for start in (0..len).step_by(LOT) {
                rows.lengths(start..len.min(start + LOT), &mut lengths)?;
                handle.advance(LOT)?;
            }
            Ok((vec![len], lengths.into_iter().map(|length| length as i64).collect()))
        };
        self.lengths.get(py, || Task::new("measuring", Some(len)).run(py, read))
    }

    /// A split of these rows, in this order. A row may come more than once.
    ///
    /// `rows` is any sequence of their numbers, such as the column "row" of a data frame, or an array
    /// with a bool for each row. The numbers are kept in memory, and in a pickle.
    fn select(slf: &Bound<Self>, rows: &Bound<PyAny>) -> Result<Self> {
        let (split, numbers) = (slf.get().rows.clone(), slf.get().numbered().many(rows)?);
        let chosen = Task::new("selecting", Some(numbers.len())).run(slf.py(), move |handle| {
            let lots = numbers.chunks(LOT).take_while(|lot| handle.advance(lot.len()).is_ok());
            Ok(split.select(lots.flatten().copied())?)
        })?;
        Ok(Self::new(chosen, Origin::Selected(slf.clone().unbind())))
    }

    /// The row of the lattice that has this key, or KeyError. The index is stored, so nothing is scanned.
    fn find<'py>(slf: &Bound<'py, Self>, key: &str) -> Result<Bound<'py, PyDict>> {
        arrays::row(slf, slf.get().row_of(slf.py(), key)?)
    }

    /// The number of the row that `find` gives.
    fn row_of(&self, py: Python, key: &str) -> Result<usize> {
        Ok(py.detach(|| self.rows.find(key))?.ok_or_else(|| PyKeyError::new_err(key.to_owned()))?)
    }

    /// The rows of each chunk of lattices.
    #[getter]
    fn chunks<'py>(&self, py: Python<'py>) -> Result<Vec<Bound<'py, PyRange>>> {
        let all =
            || (0..self.rows.chunk_count()?).map(|chunk| Ok(self.rows.chunk(chunk)?)).collect();
        let chunks: Result<Vec<Range<usize>>> = py.detach(all);
        let range = |rows: Range<_>| Ok(PyRange::new(py, rows.start as isize, rows.end as isize)?);
        chunks.map_err(Failure::of_attribute)?.into_iter().map(range).collect()
    }

    /// All columns, plain ones included, as a `pyarrow.Table` in memory. This needs pyarrow.
    ///
    /// Its column "row" counts from 0 also after `select` and `concat`, so it suits this split's `select`.
    fn to_arrow<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let py = slf.py();
        let pyarrow = py.import("pyarrow").map_err(|error| {
            if !error.is_instance_of::<PyImportError>(py) {
                return error;
            }
            let remedy = PyImportError::new_err("to_arrow needs pyarrow. Run: pip install pyarrow");
            remedy.set_cause(py, Some(error));
            remedy
        })?;
        pyarrow.call_method1("table", (slf,))
    }

    /// The table of `to_arrow` for any library that takes Arrow's C streams, such as Polars.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<&Bound<PyAny>>,
    ) -> Result<Bound<'py, PyCapsule>> {
        // The protocol leaves any cast to the caller.
        _ = requested_schema;
        let rows = self.rows.clone();
        let (schema, batches) = Task::new("decoding", Some(rows.len()))
            .run(py, move |handle| Ok(shardc::program::to_arrow(&rows, |n| handle.advance(n))?))?;
        let reader = RecordBatchIterator::new(batches.into_iter().map(Ok), schema);
        let stream = FFI_ArrowArrayStream::new(Box::new(reader));
        Ok(PyCapsule::new_with_value(py, stream, c"arrow_array_stream")?)
    }

    /// The view that `spec` names as the command line does, such as "ngram:n=5".
    fn view(slf: &Bound<Self>, spec: &str) -> Result<View> {
        View::of(slf, spec.parse::<Spec>()?)
    }

    /// A view whose example is a stored row.
    ///
    /// In a batch, a column of variable length is its rows end to end. NAME_offset has each row's start,
    /// and the last one's end.
    fn rows(slf: &Bound<Self>) -> Result<View> {
        View::of(slf, Rows::new())
    }

    /// A view whose example is a row in its tokenizer's template, cut to `max_len`.
    ///
    /// A batch has "ids" and each other list, "mask", "length", "source_row", and columns such as "label".
    /// It is padded to its longest row, or to `max_len` if `fixed`. A list that is as long as "ids" in every
    /// row is cut and padded with them; any other has a mask of its own, NAME_mask.
    ///
    /// "labels" are padded with -100, "head" with -2, and other lists with their pad id or else 0.
    /// `pad={"tags": -100}` sets another value.
    #[pyo3(signature = (max_len = None, *, fixed = false, pad = None))]
    fn padded(
        slf: &Bound<Self>,
        max_len: Option<i128>,
        fixed: bool,
        pad: Option<&Bound<PyAny>>,
    ) -> Result<View> {
        let max_len = max_len.map(|max_len| whole("max_len", max_len)).transpose()?;
        let padded = max_len.into_iter().fold(Padded::new().fixed(fixed), Padded::max_len);
        View::of(
            slf,
            pads(pad)?.into_iter().fold(padded, |view, (name, value)| view.pad(name, value)),
        )
    }

    /// A view whose example is `n` neighbours in a row that has a marker at each end: "ids".
    #[pyo3(signature = (n = 5))]
    fn ngram(slf: &Bound<Self>, n: i128) -> Result<View> {
        View::of(slf, Ngram::new(whole("n", n)?))
    }

    /// A view for a language model: "src" is the start marker and a row, and "trg" the row and the
    /// end marker; with "mask".
    ///
    /// Rows whose "src" would exceed `max_len` are left out. `fixed` pads every batch to `max_len`.
    #[pyo3(signature = (max_len = None, *, fixed = false))]
    fn seq(slf: &Bound<Self>, max_len: Option<i128>, fixed: bool) -> Result<View> {
        View::of(slf, Seq::new().max_len(whole("max_len", max_len.unwrap_or(0))?).fixed(fixed))
    }

    /// A view whose example is `length` ids of all rows end to end, each followed by the end marker, and
    /// after the start marker if the tokenizer's template has one.
    ///
    /// A batch has "ids" and the lists that run along them, "positions" (from 0 in each row), "segments"
    /// (the window's rows, from 1) and "mask". Windows start `stride` apart, by default `length`.
    /// `tail="pad"` keeps the last ids. `pad` is as in `padded`.
    #[pyo3(signature = (length, *, stride = None, tail = "drop", pad = None))]
    fn packed(
        slf: &Bound<Self>,
        length: i128,
        stride: Option<i128>,
        tail: &str,
        pad: Option<&Bound<PyAny>>,
    ) -> Result<View> {
        let tail = match tail {
            "drop" => Tail::Drop,
            "pad" => Tail::Pad,
            _ => {
                return Err(Failure::new::<PyValueError>(format!(
                    "tail is {tail:?}. Give \"drop\" or \"pad\""
                )));
            }
        };
        let packed = Packed::new(whole("length", length)?).tail(tail);
        let packed =
            pads(pad)?.into_iter().fold(packed, |view, (name, value)| view.pad(name, value));
        View::of(slf, packed.stride(whole("stride", stride.unwrap_or(length))?))
    }

    /// A view whose example is one word. It yields a pair of "target" and "context" for each word
    /// within a radius drawn from `min_window` to `window`, so batches vary in size and may be empty.
    ///
    /// `unique` yields each distinct context once. `negatives` adds that many draws for each pair.
    /// `subsample`, such as 1e-4, removes common words first, as word2vec does. `paths` adds the
    /// target's "path", "code" and "mask" in the vocabulary's tree.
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
        let pairs = Skipgram::new().unique(unique).subsample(subsample).paths(paths);
        let pairs =
            pairs.window(whole("window", window)?).min_window(whole("min_window", min_window)?);
        View::of(slf, pairs.negatives(whole("negatives", negatives)?))
    }

    /// A view whose example is a labelled row as vectors, cut and padded to `max_len` steps.
    ///
    /// A batch has "features" [rows, vector size, steps], "labels" [rows, classes, steps],
    /// "features_mask", "labels_mask" and "label".
    #[pyo3(signature = (max_len = 256))]
    fn embedded(slf: &Bound<Self>, max_len: i128) -> Result<View> {
        View::of(slf, Embedded::new().max_len(whole("max_len", max_len)?))
    }

    fn __getitem__<'py>(slf: &Bound<'py, Self>, key: &Bound<PyAny>) -> Result<Bound<'py, PyAny>> {
        let own = slf.get();
        if key.is_instance_of::<PyString>() {
            let expected = "a lattice's key goes to find(), and a column's name comes after the row, as in \
                            split[7][\"ids\"]. Rows are numbered by integers";
            return Err(Failure::wrong_type(expected, key));
        } else if is_many(key) {
            return Ok(Self::select(slf, key)?.into_bound_py_any(slf.py())?);
        }
        let row = own.numbered().index(key)?;
        if own.columns.is_empty() {
            // That says why.
            own.rows.view(Rows::new())?;
        }
        Ok(arrays::row(slf, row)?.into_any())
    }

    fn __contains__(&self, key: &Bound<PyAny>) -> Result<bool> {
        let wrong = |_| Failure::wrong_type("`in` looks for the key of a lattice: give a str", key);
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
        let (name, rows) = (self.name(), HumanCount(self.rows.len() as u64));
        format!("<shardc.Split {name:?}; rows: {rows}; columns: {:?}>", self.columns())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let getitem = py.import("operator")?.getattr("getitem")?;
        match &self.origin {
            Origin::Stored(opened) => {
                (getitem, (opened.object(py)?, self.name())).into_pyobject(py)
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
