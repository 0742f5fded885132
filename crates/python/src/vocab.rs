//! Implements `shardc.Vocab`.

use std::sync::Arc;

use indicatif::HumanCount;
use numpy::Element;
use pyo3::exceptions::{PyKeyError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyInt, PyIterator, PyTuple};
use shardc::program::save_vocab;
use shardc::reader::format::manifest::VOCAB;
use shardc::{VocabFormat, reader};

use crate::arguments::{self, IndexParser, try_with_capacity};
use crate::arrays::LazyArray;
use crate::compile::warn;
use crate::dataset::SharedDataset;
use crate::errors::{Failure, Result};
use crate::task::{Task, TaskHandle};

/// The terms that ids stand for: words, classes or tags. Ids run from 0 to `len(vocab) - 1`.
///
/// `vocab["the"]` is the id of a term, and `vocab.term(7)` the term of an id. `in` and iteration
/// work on terms. The arrays, such as `counts`, have a row for each id. Each is read into memory on
/// first use, and is read-only.
#[pyclass(frozen, mapping, module = "shardc")]
pub struct Vocab {
    shared_dataset: Arc<SharedDataset>,
    name: String,
    counts: LazyArray,
    vectors: LazyArray,
    paths: LazyArray,
    codes: LazyArray,
}

/// A function that appends one id's values to an array.
type Append<T> = fn(&reader::Vocab, i32, &mut Vec<T>) -> reader::Result<()>;

impl Vocab {
    pub fn new(name: &str, shared_dataset: &Arc<SharedDataset>) -> Self {
        let [counts, vectors, paths, codes] = Default::default();
        Self {
            shared_dataset: shared_dataset.clone(),
            name: name.into(),
            counts,
            vectors,
            paths,
            codes,
        }
    }

    /// Returns the dataset, if this is its vocabulary of words.
    pub fn main_dataset(&self) -> Result<&Arc<SharedDataset>> {
        if self.name == VOCAB {
            return Ok(&self.shared_dataset);
        }
        Err(Failure::new::<PyValueError>(format!(
            "this is the table {:?}, not the vocabulary of words. Use data.vocab",
            self.name
        )))
    }

    fn table(&self) -> Result<&reader::Vocab> {
        Ok(self.shared_dataset.dataset.table(&self.name)?)
    }

    fn fetched_table(&self, py: Python) -> Result<&reader::Vocab> {
        let table = self.table()?;
        self.shared_dataset.fetch(py, table).map(|()| table)
    }

    /// Returns the array in `slot`, and fills it on first use. If `width` returns a width, the
    /// array has two dimensions and its rows are padded with -1.
    fn array<'py, T: Element + From<i8> + Copy + 'static>(
        &self,
        py: Python<'py>,
        slot: &LazyArray,
        width: fn(&reader::Vocab) -> reader::Result<Option<usize>>,
        append: Append<T>,
    ) -> Result<Bound<'py, PyAny>> {
        let shared_dataset = self.shared_dataset.clone();
        let name = self.name.clone();
        let read = move |handle: TaskHandle| {
            let table = shared_dataset.dataset.table(&name)?;
            // Read from the file first. That validates the manifest's numbers before they size an
            // allocation.
            table.ids().take(1).try_for_each(|id| append(table, id, &mut Vec::new()))?;
            let shape = Vec::from_iter([table.len()].into_iter().chain(width(table)?));
            let width = shape.get(1).map_or(1, |&width| width);
            let mut values = try_with_capacity(table.len().saturating_mul(width))?;
            for id in table.ids() {
                append(table, id, &mut values)?;
                values.resize((id as usize + 1) * width, T::from(-1));
                if id % 1024 == 1023 {
                    handle.advance(1024)?;
                }
            }
            Ok((shape, values))
        };
        slot.get(py, || Task::new("reading", Some(self.table()?.len())).run(py, read))
    }
}

#[pymethods]
impl Vocab {
    /// Returns the term of one id.
    fn term(&self, id: &Bound<PyAny>) -> Result<&str> {
        let table = self.fetched_table(id.py())?;
        Ok(table.term(IndexParser("id", table.len()).unsigned_index(id)? as i32)?)
    }

    /// Returns the terms of a sequence of ids, or all terms in id order.
    #[pyo3(signature = (ids = None))]
    fn terms(&self, py: Python, ids: Option<&Bound<PyAny>>) -> Result<Vec<&str>> {
        let table = self.fetched_table(py)?;
        let term = |id| Ok(table.term(id)?);
        match ids.map(|ids| IndexParser("id", table.len()).indexes(ids)).transpose()? {
            Some(ids) => ids.into_iter().map(|id| term(id as i32)).collect(),
            None => table.ids().map(term).collect(),
        }
    }

    /// Returns the id of `term`, or raises KeyError. The term is not normalised: `Dataset.encode`
    /// does that.
    fn id(&self, py: Python, term: &str) -> Result<i32> {
        let table = self.table()?;
        Ok(py.detach(|| table.id(term))?.ok_or_else(|| PyKeyError::new_err(term.to_owned()))?)
    }

    /// Returns the id of `term`, or `default` if the vocabulary does not have it.
    #[pyo3(signature = (term, default = None, /))]
    fn get<'py>(
        &self,
        py: Python<'py>,
        term: &str,
        default: Option<Bound<'py, PyAny>>,
    ) -> Result<Option<Bound<'py, PyAny>>> {
        let table = self.table()?;
        Ok(py.detach(|| table.id(term))?.map(|id| PyInt::new(py, id).into_any()).or(default))
    }

    /// Returns the category of a treebank's tag, such as "NOUN" for "NN". `tag` is a term or an id
    /// of `data.table("xpos")`. If the tag was seen with several categories, returns the first.
    fn category(&self, tag: &Bound<PyAny>) -> Result<&str> {
        let table = self.fetched_table(tag.py())?;
        let no_categories = || {
            Failure::new::<PyValueError>("only a treebank's data.table(\"xpos\") has categories")
        };
        table.category(0)?.ok_or_else(no_categories)?;
        let id = match tag.extract::<&str>() {
            Ok(term) => self.id(tag.py(), term)?,
            Err(_) => IndexParser("id", table.len()).unsigned_index(tag)? as i32,
        };
        table.category(id)?.ok_or_else(no_categories)
    }

    /// Saves the vocabulary to `path`, like `shardc vocab`. `shardc.compile` reads it as `vocab`.
    ///
    /// `format` is "text" (one term per line, in the order of the ids), "paddle" (a dictionary of
    /// Paddle's word2vec) or "syntaxnet" (a folder of maps). An existing file raises
    /// `FileExistsError`, unless `force` is true.
    #[pyo3(signature = (path, *, format = "text", force = false))]
    fn save(&self, path: &Bound<PyAny>, format: &str, force: bool) -> Result<()> {
        let py = path.py();
        let shared = self.main_dataset()?.clone();
        let path =
            arguments::path(path)?.ok_or_else(|| Failure::wrong_type("save takes a path", path))?;
        let format = match format {
            "text" => VocabFormat::Text,
            "paddle" => VocabFormat::Paddle,
            "syntaxnet" => VocabFormat::Syntaxnet,
            other => {
                return Err(Failure::new::<PyValueError>(format!(
                    "format must be \"text\", \"paddle\" or \"syntaxnet\", not {other:?}"
                )));
            }
        };
        let notes = Task::new("saving", None)
            .run(py, move |_| Ok(save_vocab(&shared.dataset, format, &path, force)?))?;
        Ok(warn(py, &notes, 1)?)
    }

    /// The ids of the special tokens, as a dict with the keys "unk", "start", "end" and "pad". A
    /// token that the vocabulary lacks has no key.
    #[getter]
    fn specials<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyDict>> {
        let table = self.table()?;
        Ok(table.specials().map(|(role, id)| (role.to_string(), id)).into_py_dict(py)?)
    }

    /// How often each term occurred in the data that the vocabulary was counted from, as int64.
    #[getter]
    fn counts<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        self.array(
            py,
            &self.counts,
            |_| Ok(None),
            |table, id, out| table.count(id).map(|count| out.push(count as i64)),
        )
    }

    /// The vectors of a dataset that was compiled with `embeddings`, as float32.
    #[getter]
    fn vectors<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        self.array::<f32>(
            py,
            &self.vectors,
            |table| Ok(table.vector_size()),
            |table, id, out| table.vector(id).map(|vector| out.extend(vector)),
        )
    }

    /// With `tree`, the inner nodes from the root to each term, as int64 padded with -1.
    #[getter]
    fn paths<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        self.array(
            py,
            &self.paths,
            |table| table.depth().map(Some),
            |table, id, out| {
                table.path(id).map(|path| out.extend(path.iter().map(|&node| i64::from(node))))
            },
        )
    }

    /// With `tree`, the branch taken out of each node of `paths`: 0 or 1, as int8 padded with -1.
    #[getter]
    fn codes<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        self.array::<i8>(
            py,
            &self.codes,
            |table| table.depth().map(Some),
            |table, id, out| table.code(id).map(|code| out.extend(code)),
        )
    }

    fn __getitem__(&self, term: &Bound<PyAny>) -> Result<i32> {
        let expected =
            "to get the term of an id, call vocab.term(id). A vocabulary is indexed by a str";
        self.id(term.py(), term.extract().map_err(|_| Failure::wrong_type(expected, term))?)
    }

    fn __contains__(&self, term: &Bound<PyAny>) -> Result<bool> {
        let py = term.py();
        let table = self.table()?;
        let Ok(term) = term.extract::<&str>() else { return Ok(false) };
        Ok(py.detach(|| table.id(term))?.is_some())
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyIterator>> {
        Ok(self.terms(py, None)?.into_pyobject(py)?.try_iter()?)
    }

    fn __len__(&self) -> Result<usize> {
        Ok(self.table()?.len())
    }

    fn __repr__(&self) -> Result<String> {
        let table = self.table()?;
        let size =
            table.vector_size().map(|size| format!(", vectors of {size}")).unwrap_or_default();
        let tree = if table.has_tree() { ", a tree" } else { "" };
        Ok(format!(
            "<shardc.Vocab {:?}; terms: {}{size}{tree}>",
            self.name,
            HumanCount(table.len() as u64)
        ))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        (self.shared_dataset.to_python(py)?.getattr("table")?, (&self.name,)).into_pyobject(py)
    }
}
