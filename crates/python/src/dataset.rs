//! Implements `shardc.Dataset`, `shardc.open` and `shardc.verify`.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use indicatif::HumanCount;
use numpy::PyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyIterator, PyList, PyMapping, PyString, PyTuple};
use shardc::program::{open_at, parse_size, thread_pool, with_query};
use shardc::{Cache, Encoder, reader};

use crate::arguments::{IndexParser, path};
use crate::errors::{ChangedError, Failure, Result};
use crate::frames::is_frame;
use crate::keywords::flag_value;
use crate::split::Split;
use crate::task::Task;
use crate::vocab::Vocab;

/// The longest list of class names that is copied for each caller. Copying that many takes a few
/// microseconds at most.
const MAX_COPIED_LABELS: usize = 1000;

/// The state shared by a Python dataset, its splits and its vocabularies. They all refer to this
/// state, so they form no reference cycle.
pub struct SharedDataset {
    pub dataset: reader::Dataset,
}

impl SharedDataset {
    /// Returns the dataset's folder. Fails if another dataset is there now, as a build that was
    /// given this one would silently read the other.
    pub fn unchanged_path(&self, py: Python) -> Result<PathBuf> {
        let path = self.dataset.path();
        let location = with_query(path);
        let now = py.detach(|| open_at(&location, None, None))?;
        if now.fingerprint() == self.dataset.fingerprint() {
            return Ok(location);
        }
        Err(Failure::new::<ChangedError>(format!(
            "{}: the dataset was replaced since it was opened. Open it again",
            path.display()
        )))
    }

    /// Fetches the file of `table` if the dataset is remote, and lets other Python threads run
    /// meanwhile. Its terms can then be read without waiting for the network.
    pub fn fetch(&self, py: Python, table: &reader::Vocab) -> Result<()> {
        if self.dataset.source().as_remote().is_some() && !table.is_empty() {
            py.detach(|| table.term(0))?;
        }
        Ok(())
    }

    /// Creates an equivalent Python `Dataset`, for pickling.
    pub fn to_python<'py>(self: &Arc<Self>, py: Python<'py>) -> PyResult<Bound<'py, Dataset>> {
        Bound::new(py, Dataset::from_shared(py, self.clone())?)
    }
}

/// A compiled dataset. Index it like a dict to get a `Split`, as in `data["train"]`.
///
/// `shardc.open`, `shardc.compile` and `shardc.export` return one. You can pass it wherever its
/// path is expected, as in `vocab=data`. It pickles as its path and fingerprint.
#[pyclass(frozen, mapping, module = "shardc")]
pub struct Dataset {
    shared_dataset: Arc<SharedDataset>,
    splits: Py<PyDict>,
    tables: Py<PyDict>,
    encoder: OnceLock<Arc<Encoder>>,
    labels: OnceLock<Py<PyAny>>,
}

/// Opens the dataset in the folder `path`, or at an s3://, gs://, az:// or https:// URL. This reads
/// the manifest but no shard.
///
/// root: the folder of the archives, if an `index_only` dataset or its archives have moved.
/// cache: for a URL, the local folder that keeps the shards. All processes of a machine may share
///     it. The default is ~/.cache/shardc.
/// cache_size: the most that the cache holds, in bytes or as in "200GB". The default is 20 GB.
#[pyfunction]
#[pyo3(signature = (path, *, root = None, cache = None, cache_size = None))]
pub fn open(
    path: &Bound<PyAny>,
    root: Option<&Bound<PyAny>>,
    cache: Option<&Bound<PyAny>>,
    cache_size: Option<&Bound<PyAny>>,
) -> Result<Dataset> {
    let folder =
        |given| self::path(given)?.ok_or_else(|| Failure::wrong_type("open takes a path", given));
    let py = path.py();
    let path = folder(path)?;
    let root = root.map(folder).transpose()?;
    let mut cache = cache.map(folder).transpose()?.map_or_else(Cache::default, Cache::new);
    if let Some(size) = cache_size {
        let invalid =
            |remedy| Failure::new::<PyValueError>(format!("cache_size is invalid: {remedy}"));
        cache = cache
            .size(parse_size(&flag_value("cache_size", size)?.to_string_lossy()).map_err(invalid)?);
    }
    let is_local = !path.to_string_lossy().contains("://");
    let open = move || Ok(open_at(&path, root.as_deref(), Some(&cache))?);
    Dataset::new(py, Task::run_inline_if(is_local, "opening", py, open)?)
}

/// Unmaps the shards of remote datasets that no read is using, so that a fork does not inherit them.
#[pyfunction]
pub fn _release_idle_shards() {
    shardc::program::release_idle_shards();
}

/// Checks a `Dataset`, or the dataset at a path, for damage. Returns None if it is intact, and
/// otherwise raises `DamagedError` for the first damaged file.
///
/// This reads every file. It checks all checksums and counts, that every id is in its vocabulary,
/// and that a standard Parquet reader decodes the same values as shardc. A file that does not
/// belong in the folder of a split raises `FileExistsError`.
#[pyfunction]
pub fn verify(dataset: &Bound<PyAny>) -> Result<()> {
    let shared = match dataset.cast::<Dataset>() {
        Ok(opened) => opened.get().shared_dataset.clone(),
        Err(_) if path(dataset)?.is_some() => open(dataset, None, None, None)?.shared_dataset,
        Err(_) => return Err(Failure::wrong_type("verify takes a Dataset or a path", dataset)),
    };
    Task::new("verifying", None).run(dataset.py(), move |_| {
        // Avoid rayon's global pool: a forked process would wait for its threads forever.
        let threads = thread_pool(None, shared.dataset.path())?;
        Ok(threads.install(|| shardc::verify(&shared.dataset))?)
    })
}

/// Converts a path or an open `Dataset` to a path. Returns `None` for other types.
pub fn unchanged_path(value: &Bound<PyAny>) -> Result<Option<PathBuf>> {
    match value.cast::<Dataset>() {
        Ok(dataset) => dataset.get().shared_dataset.unchanged_path(value.py()).map(Some),
        Err(_) => path(value),
    }
}

/// Unpickles a dataset. Saved pickles name this function, so it keeps its name and arguments.
#[pyfunction]
#[pyo3(signature = (path, fingerprint, root, cache = None, cache_size = None))]
pub fn _reopen(
    path: &Bound<PyAny>,
    fingerprint: &str,
    root: Option<&Bound<PyAny>>,
    cache: Option<&Bound<PyAny>>,
    cache_size: Option<&Bound<PyAny>>,
) -> Result<Dataset> {
    // A pickle has no query, but the process that opened the dataset still knows it.
    let location = with_query(&path.extract::<PathBuf>()?).into_os_string();
    let data = open(&location.into_bound_py_any(path.py())?, root, cache, cache_size)?;
    if data.fingerprint() == fingerprint {
        Ok(data)
    } else {
        Err(Failure::new::<ChangedError>(format!(
            "{path}: the dataset was replaced since it was pickled: its fingerprint was \
             {fingerprint}, and is now {}. Open it again, or restore the old dataset",
            data.fingerprint()
        )))
    }
}

impl Dataset {
    pub fn new(py: Python, dataset: reader::Dataset) -> Result<Self> {
        // Every array comes from a dataset, so import NumPy here. The `numpy` crate would panic if
        // its own import failed.
        py.import("numpy")?;
        Ok(Self::from_shared(py, Arc::new(SharedDataset { dataset }))?)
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
                Err(_) => Err(Failure::new::<PyValueError>(
                    "the dataset has no vocabulary, so it cannot encode or decode text",
                )),
            })?;
        Ok(self.encoder.get_or_init(|| encoder.into()).clone())
    }
}

/// Returns whether `ids` is a sequence of sequences, and not a sequence of numbers.
fn is_nested(ids: &Bound<PyAny>) -> bool {
    // Trust an array's shape, unless its items are objects. Iterating a tensor splits all of it.
    let item_kind = || ids.getattr("dtype")?.getattr("kind")?.extract::<char>();
    if let Ok(dimensions) = ids.getattr("ndim").and_then(|ndim| ndim.extract::<usize>())
        && (dimensions != 1 || !item_kind().is_ok_and(|kind| kind == 'O'))
    {
        return dimensions > 1;
    }
    // Only an object with a length can be iterated twice.
    let first = ids.len().ok().and_then(|_| ids.try_iter().ok()?.next()?.ok());
    first.is_some_and(|first| !first.is_instance_of::<PyString>() && first.len().is_ok())
}

/// Returns the only item of `items` if `is_one`, and otherwise a list of them.
fn one_or_list<'py>(
    py: Python<'py>,
    is_one: bool,
    items: impl ExactSizeIterator<Item = impl IntoPyObject<'py>>,
) -> Result<Bound<'py, PyAny>> {
    let list = PyList::new(py, items)?;
    Ok(if is_one { list.get_item(0)? } else { list.into_any() })
}

#[pymethods]
impl Dataset {
    /// The dataset's folder, as an absolute `Path`, or its URL, as a str.
    #[getter]
    fn path<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let dataset = &self.shared_dataset.dataset;
        match dataset.source().as_remote() {
            // A `Path` would drop one of the two slashes.
            Some(_) => dataset.path().as_os_str().into_bound_py_any(py),
            None => dataset.path().into_bound_py_any(py),
        }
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
        let table = self.shared_dataset.dataset.labels().map_err(|error| match error {
            reader::Error::NotFound { .. } => Failure::new::<pyo3::exceptions::PyAttributeError>(
                "the dataset has no classes. To get them, compile it with the kind \"labels\"",
            ),
            error => error.into(),
        })?;
        let shared = match self.labels.get() {
            Some(shared) => shared,
            None => {
                self.shared_dataset.fetch(py, table)?;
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

    /// Returns the `Vocab` of another column of ids, such as "upos" in a treebank.
    fn table<'py>(&self, py: Python<'py>, name: &str) -> Result<Bound<'py, PyAny>> {
        self.shared_dataset.dataset.table(name)?;
        Ok(self.tables.bind(py).as_any().get_item(name)?)
    }

    /// Encodes `text` in the same way as the dataset's rows, and returns an int64 array of ids. No
    /// start or end tokens are added. For a list of texts, returns a list of arrays.
    fn encode<'py>(&self, text: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        let py = text.py();
        let encoder = self.encoder(py)?;
        let wrong = |found: Bound<PyAny>| {
            Failure::wrong_type("encode takes a str or a list of str", &found)
        };
        let is_one = text.is_instance_of::<PyString>();
        let texts: Vec<String> = if is_one {
            vec![text.extract()?]
        } else {
            // A dict or a data frame would iterate as its keys.
            let is_list = text.cast::<PyMapping>().is_err()
                && !text.is_instance_of::<PyBytes>()
                && !is_frame(text)?;
            let items =
                text.try_iter().ok().filter(|_| is_list).ok_or_else(|| wrong(text.clone()))?;
            let item = |item: PyResult<Bound<'py, PyAny>>| match item? {
                item if item.is_instance_of::<PyString>() => Ok(item.extract()?),
                item => Err(wrong(item)),
            };
            items.map(item).collect::<Result<_>>()?
        };
        let size = texts.iter().map(String::len).sum();
        let rows = Task::map("encoding", py, texts, size, move |text| {
            Ok(Vec::from_iter(encoder.encode(&text)?.into_iter().map(i64::from)))
        })?;
        one_or_list(py, is_one, rows.into_iter().map(|ids| PyArray1::from_vec(py, ids)))
    }

    /// Returns the text of a sequence of ids, including any special tokens and padding. For a list
    /// of sequences or a two-dimensional array, returns a list of texts.
    fn decode<'py>(&self, ids: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        let py = ids.py();
        let encoder = self.encoder(py)?;
        let parser = IndexParser("id", self.shared_dataset.dataset.vocab()?.len());
        let is_one = !is_nested(ids);
        let rows: Vec<_> = if is_one {
            vec![parser.indexes(ids)?]
        } else {
            ids.try_iter()?.map(|row| parser.indexes(&row?)).collect::<Result<_>>()?
        };
        let size = rows.iter().map(Vec::len).sum();
        let texts = Task::map("decoding", py, rows, size, move |ids| {
            Ok(encoder.decode(&Vec::from_iter(ids.into_iter().map(|id| id as i32)))?)
        })?;
        one_or_list(py, is_one, texts.into_iter())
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
        let expected = "a dataset is indexed by the name of a split, as in data[\"train\"][0]. \
             The name must be a str";
        let split: String = name.extract().map_err(|_| Failure::wrong_type(expected, name))?;
        self.shared_dataset.dataset.split(&split)?;
        Ok(self.splits.bind(name.py()).as_any().get_item(split)?)
    }

    fn __fspath__(&self) -> &std::ffi::OsStr {
        self.shared_dataset.dataset.path().as_os_str()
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

    /// Shows the splits, the first rows and a histogram of row lengths in a notebook.
    fn _repr_html_<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let columns = slf.get().shared_dataset.dataset.manifest().columns.iter();
        let tables = columns.filter_map(|column| Some((&column.name, column.table.as_ref()?)));
        let tables = tables.into_py_dict(slf.py())?;
        slf.py().import("shardc._notebook")?.call_method1("dataset_html", (slf, tables))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let dataset = &self.shared_dataset.dataset;
        let (path, root) = (self.__fspath__(), dataset.root().map(|root| root.as_os_str()));
        let reopen = py.import("shardc._native")?.getattr("_reopen")?;
        match dataset.source().as_remote().and_then(|remote| remote.cache()) {
            Some((cache, size)) => {
                (reopen, (path, self.fingerprint(), root, cache.as_os_str(), size))
                    .into_pyobject(py)
            }
            None => (reopen, (path, self.fingerprint(), root)).into_pyobject(py),
        }
    }
}
