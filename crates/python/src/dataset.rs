//! Implements `shardc.Dataset` and `shardc.open`.

use std::path::{self, PathBuf};
use std::sync::{Arc, OnceLock};

use indicatif::HumanCount;
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyTuple};
use shardc::{Encoder, reader};

use crate::arguments::{IndexParser, path};
use crate::errors::{ChangedError, Failure, Result};
use crate::split::Split;
use crate::task::{Task, WORK_CHUNK};
use crate::vocab::Vocab;

/// The longest list of class names that is copied for each caller. Copying that many takes a few
/// microseconds at most.
const MAX_COPIED_LABELS: usize = 1000;

/// The state shared by a Python dataset, its splits and its vocabularies. They all refer to this
/// state, so they form no reference cycle.
pub struct SharedDataset {
    pub dataset: reader::Dataset,
    root: Option<PathBuf>,
}

impl SharedDataset {
    /// Creates an equivalent Python `Dataset`, for pickling.
    pub fn to_python<'py>(self: &Arc<Self>, py: Python<'py>) -> PyResult<Bound<'py, Dataset>> {
        Bound::new(py, Dataset::from_shared(py, self.clone())?)
    }
}

/// A compiled dataset: its splits by name, as in a dict, and its vocabulary.
///
/// `shardc.open` and `shardc.compile` return one. It pickles as its path and fingerprint, and can
/// be passed wherever that path can, as in `vocab=data`.
#[pyclass(frozen, mapping, module = "shardc")]
pub struct Dataset {
    shared_dataset: Arc<SharedDataset>,
    splits: Py<PyDict>,
    tables: Py<PyDict>,
    encoder: OnceLock<Arc<Encoder>>,
    labels: OnceLock<Py<PyAny>>,
}

/// Opens the dataset in the folder `path`. This reads the manifest but no shard.
///
/// `root` is the folder of the archives, if the dataset is `index_only` and has moved away from
/// them.
#[pyfunction]
#[pyo3(signature = (path, *, root = None))]
pub fn open(path: &Bound<PyAny>, root: Option<&Bound<PyAny>>) -> Result<Dataset> {
    let folder =
        |given| self::path(given)?.ok_or_else(|| Failure::wrong_type("open takes a path", given));
    let py = path.py();
    let path = folder(path)?;
    let root = root.map(folder).transpose()?;
    let root = root.map(path::absolute).transpose().map_err(PyErr::from)?;
    let dataset = py.detach(|| match &root {
        Some(root) => reader::Dataset::open_with_root(path, root),
        None => reader::Dataset::open(path),
    })?;
    Dataset::new(py, dataset, root)
}

/// Unpickles a dataset. Saved pickles name this function, so it keeps its name and arguments.
#[pyfunction]
pub fn _reopen(
    path: &Bound<PyAny>,
    fingerprint: &str,
    root: Option<&Bound<PyAny>>,
) -> Result<Dataset> {
    let data = open(path, root)?;
    if data.fingerprint() == fingerprint {
        Ok(data)
    } else {
        Err(Failure::new::<ChangedError>(format!(
            "{path}: the dataset was replaced since it was pickled: its fingerprint was \
         {fingerprint}, and is {}. Open it again, or put the old one back",
            data.fingerprint()
        )))
    }
}

impl Dataset {
    pub fn new(py: Python, dataset: reader::Dataset, root: Option<PathBuf>) -> Result<Self> {
        // Every array comes from a dataset, so import NumPy here. The `numpy` crate would panic if
        // its own import failed.
        py.import("numpy")?;
        Ok(Self::from_shared(py, Arc::new(SharedDataset { dataset, root }))?)
    }

    fn from_shared(py: Python, shared_dataset: Arc<SharedDataset>) -> PyResult<Self> {
        let splits = PyDict::new(py);
        let tables = PyDict::new(py);
        for split in shared_dataset.dataset.splits() {
            splits.set_item(split.name(), Split::stored(split, &shared_dataset))?;
        }
        for name in shared_dataset.dataset.table_names() {
            tables.set_item(name, Vocab::new(name, &shared_dataset))?;
        }
        Ok(Self {
            shared_dataset,
            splits: splits.unbind(),
            tables: tables.unbind(),
            encoder: OnceLock::new(),
            labels: OnceLock::new(),
        })
    }

    fn encoder(&self, py: Python) -> Result<Arc<Encoder>> {
        if let Some(encoder) = self.encoder.get() {
            return Ok(encoder.clone());
        }
        let shared_dataset = self.shared_dataset.clone();
        let encoder =
            Task::new("loading", None).run(py, move |_| match shared_dataset.dataset.vocab() {
                Ok(_) => Ok(Encoder::new(&shared_dataset.dataset)?),
                Err(_) => Err(Failure::new::<pyo3::exceptions::PyValueError>(
                    "the dataset has no vocabulary, so it has no text",
                )),
            })?;
        Ok(self.encoder.get_or_init(|| encoder.into()).clone())
    }
}

#[pymethods]
impl Dataset {
    /// The dataset's folder, as an absolute path.
    #[getter]
    fn path(&self) -> &path::Path {
        self.shared_dataset.dataset.path()
    }

    /// The kind of input that the dataset was compiled from, such as "text", or "view" for an
    /// export.
    #[getter]
    fn kind(&self) -> &str {
        self.shared_dataset.dataset.kind()
    }

    /// A hash of the inputs, the options and the compiler's version.
    #[getter]
    fn fingerprint(&self) -> &str {
        self.shared_dataset.dataset.fingerprint()
    }

    /// The `Vocab` of the column "ids".
    #[getter]
    fn vocab<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        self.table(py, "vocab").map_err(Failure::into_attribute_error)
    }

    /// The class names, in id order. A list of more than 1,000 names is read-only.
    #[getter]
    fn labels<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let table = self
            .shared_dataset
            .dataset
            .labels()
            .map_err(|e| Failure::from(e).into_attribute_error())?;
        let shared = match self.labels.get() {
            Some(shared) => shared,
            None => {
                let names =
                    table.ids().map(|id| table.term(id)).collect::<reader::Result<Vec<_>>>()?;
                let shared = py.import("shardc._labels")?.call_method1("SharedLabels", (names,))?;
                self.labels.get_or_init(|| shared.unbind())
            }
        };
        let shared = shared.bind(py);
        Ok(if table.len() <= MAX_COPIED_LABELS {
            shared.call_method0("copy")?
        } else {
            shared.clone()
        })
    }

    /// The names that `table` accepts.
    #[getter]
    fn table_names(&self) -> Vec<&str> {
        self.shared_dataset.dataset.table_names().collect()
    }

    /// Returns the `Vocab` of a coded column, such as "upos" in a treebank.
    fn table<'py>(&self, py: Python<'py>, name: &str) -> Result<Bound<'py, PyAny>> {
        self.shared_dataset.dataset.table(name)?;
        Ok(self.tables.bind(py).as_any().get_item(name)?)
    }

    /// Returns the ids that `text` would have had as a row, without markers or a template, as
    /// int64.
    fn encode<'py>(&self, py: Python<'py>, text: String) -> Result<Bound<'py, PyArray1<i64>>> {
        let encoder = self.encoder(py)?;
        let ids = Task::run_inline_if(text.len() < WORK_CHUNK, "encoding", py, move || {
            Ok(encoder.encode(&text)?.into_iter().map(i64::from).collect())
        })?;
        Ok(PyArray1::from_vec(py, ids))
    }

    /// Returns the text of a sequence of ids. Special tokens are written out, including padding.
    fn decode(&self, py: Python, ids: &Bound<PyAny>) -> Result<String> {
        let encoder = self.encoder(py)?;
        let ids = IndexParser("id", self.shared_dataset.dataset.vocab()?.len()).indexes(ids)?;
        Task::run_inline_if(ids.len() < WORK_CHUNK, "decoding", py, move || {
            Ok(encoder.decode(&Vec::from_iter(ids.into_iter().map(|id| id as i32)))?)
        })
    }

    /// Returns the split called `name`, or `default`.
    #[pyo3(signature = (name, default = None, /))]
    fn get<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        default: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        Ok(self.splits.bind(py).get_item(name)?.or(default))
    }

    /// Returns the names of the splits: "train" first, then the others sorted.
    fn keys<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.splits.bind(py).copy()?.call_method0("keys")
    }

    /// Returns the splits.
    fn values<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.splits.bind(py).copy()?.call_method0("values")
    }

    /// Returns the (name, split) pairs.
    fn items<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.splits.bind(py).copy()?.call_method0("items")
    }

    fn __getitem__<'py>(&self, name: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        let expected = "a dataset holds splits by name, as in data[\"train\"][0]: give a str";
        let split: String = name.extract().map_err(|_| Failure::wrong_type(expected, name))?;
        self.shared_dataset.dataset.split(&split)?;
        Ok(self.splits.bind(name.py()).as_any().get_item(split)?)
    }

    fn __fspath__(&self) -> &std::ffi::OsStr {
        self.path().as_os_str()
    }

    fn __contains__(&self, name: &Bound<PyAny>) -> PyResult<bool> {
        self.splits.bind(name.py()).contains(name)
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        self.splits.bind(py).try_iter()
    }

    fn __len__(&self) -> usize {
        self.shared_dataset.dataset.splits().len()
    }

    fn __repr__(&self) -> String {
        let dataset = &self.shared_dataset.dataset;
        let count =
            |split: &reader::Split| format!("{} {}", split.name(), HumanCount(split.len() as u64));
        let splits: Vec<_> = dataset.splits().iter().map(count).collect();
        let terms =
            dataset.vocab().map(|vocab| format!("; terms: {}", HumanCount(vocab.len() as u64)));
        let kind = dataset.kind().escape_debug();
        let terms = terms.unwrap_or_default();
        format!("<shardc.Dataset {:?}, {kind}; rows: {}{terms}>", dataset.path(), splits.join(", "))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let root = self.shared_dataset.root.as_ref().map(|root| root.as_os_str());
        let reopen = py.import("shardc._native")?.getattr("_reopen")?;
        (reopen, (self.path().as_os_str(), self.fingerprint(), root)).into_pyobject(py)
    }
}
