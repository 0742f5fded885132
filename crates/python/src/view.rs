//! Implements `shardc.View` and `shardc.mix`.

use indicatif::HumanCount;
use pyo3::exceptions::{PyAttributeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyTuple};
use shardc::reader::view::Spec;
use shardc::reader::{self, Batch};

use crate::arguments::{IndexParser, is_bool, iterate, selects_many, unsigned};
use crate::arrays;
use crate::errors::{Failure, Result};
use crate::loader::{Loader, Settings};
use crate::split::Split;
use crate::task::{Task, WORK_CHUNK};
use crate::torch::{self, Epoch};

/// A sequence of training examples, which are computed on demand from a split's rows.
///
/// `loader` returns shuffled batches, and `take` a batch of any examples. A batch is a dict of
/// NumPy arrays that you may modify: ids are int64, masks bool, and "index" has each example's
/// number.
///
/// `view[7]` is one example, without the batch axis; for `skipgram` it is the word's pairs.
/// Indexing with a slice or a list is the same as calling `take`.
#[pyclass(frozen, sequence, module = "shardc")]
pub struct View {
    pub examples: reader::View,
    origin: Origin,
    epoch: Epoch,
    /// For the result of `hf`, the `Converter` of `shardc/_hf.py`.
    converter: Option<Py<PyAny>>,
}

/// How a view was created, so that a pickle can recreate it.
enum Origin {
    Split(Py<Split>, Spec),
    Mix(Vec<(Py<View>, f64)>),
    /// The view that `hf` was called on.
    Hf(Py<View>, Option<String>),
}

/// Returns a view of `length` examples drawn from several views, in proportion to their weights.
///
/// `sources` has (view, weight) pairs. Each view is shuffled separately, and continues in the next
/// epoch where it stopped. The views must have the same columns and the same vocabulary.
#[pyfunction]
pub fn mix(py: Python, sources: &Bound<PyAny>, length: i128) -> Result<View> {
    let expected = "mix takes a list of (view, weight), with views such as split.padded()";
    let source = |pair: PyResult<Bound<PyAny>>| {
        let pair = pair?;
        let [view, weight]: [Bound<PyAny>; 2] =
            pair.extract().map_err(|_| Failure::wrong_type(expected, &pair))?;
        let view = view.cast::<View>().map_err(|_| Failure::wrong_type(expected, &view))?;
        if view.get().converter.is_some() {
            let message =
                "mix cannot take the result of hf(). Mix the views, and call hf() on the mix";
            return Err(Failure::new::<PyValueError>(message));
        }
        Ok((view.clone().unbind(), weight.extract()?))
    };
    let sources: Vec<(Py<View>, f64)> = sources.try_iter()?.map(source).collect::<Result<_>>()?;
    let views: Vec<_> =
        sources.iter().map(|(view, weight)| (view.get().examples.clone(), *weight)).collect();
    let length = unsigned("length", length)?;
    let examples =
        Task::new("comparing", None).run(py, move |_| Ok(reader::mix(views, length)?))?;
    Ok(View { examples, origin: Origin::Mix(sources), epoch: Epoch::new(py, 0)?, converter: None })
}

impl View {
    pub fn of(split: &Bound<Split>, spec: impl Into<Spec>) -> Result<Self> {
        let spec = spec.into();
        let rows = split.get().rows.clone();
        let wanted = spec.clone();
        let examples =
            Task::new("indexing", None).run(split.py(), move |_| Ok(rows.view(wanted)?))?;
        Ok(Self {
            examples,
            origin: Origin::Split(split.clone().unbind(), spec),
            epoch: Epoch::new(split.py(), 0)?,
            converter: None,
        })
    }

    /// Returns a description such as `ngram:n=5 of "train"`.
    pub fn describe(&self) -> String {
        match &self.origin {
            Origin::Split(split, spec) => format!("{spec} of {:?}", split.get().rows.name()),
            Origin::Mix(sources) => format!("mix of {} views", sources.len()),
            Origin::Hf(view, _) => format!("{}, for transformers", view.get().describe()),
        }
    }

    /// Returns the spec of this view, or of the first source of a mix.
    fn spec(&self) -> &Spec {
        match &self.origin {
            Origin::Split(_, spec) => spec,
            Origin::Mix(sources) => sources[0].0.get().spec(),
            Origin::Hf(view, _) => view.get().spec(),
        }
    }

    /// Gives a batch or an example the columns of `transformers`, if this is the result of `hf`.
    pub fn convert<'py>(&self, columns: Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
        let Some(converter) = &self.converter else { return Ok(columns) };
        Ok(converter.bind(columns.py()).call_method1("convert", (columns,))?.cast_into()?)
    }

    fn index_parser(&self) -> IndexParser {
        IndexParser("example", self.examples.len())
    }

    fn fill(&self, py: Python, examples: Vec<usize>, seed: u64, epoch: u64) -> Result<Batch> {
        let view = self.examples.clone();
        Task::run_inline_if(examples.len() < WORK_CHUNK, "filling", py, move || {
            let mut batch = Batch::wide();
            view.take(&examples, seed, epoch, &mut batch)?;
            Ok(batch)
        })
    }
}

#[pymethods]
impl View {
    /// The number of rows that yield no example: those too short for `ngram`, too long for
    /// `seq`, or without loss once `packed` has cut them.
    #[getter]
    fn left_out(&self) -> usize {
        self.examples.left_out()
    }

    /// The number of rows that `padded` or `embedded` truncates to `max_len`, or that `packed` cuts to
    /// one window. The first use reads every row's offset.
    #[getter]
    fn cut(&self, py: Python) -> Result<usize> {
        let view = self.examples.clone();
        Task::new("measuring", None).run(py, move |_| Ok(view.cut()?))
    }

    /// Sets the epoch of `view[i]`, and the default of `take` and `loader`. Random choices, such as
    /// negatives and the draws of a mix, differ from epoch to epoch. The change reaches a
    /// `DataLoader`'s workers, including persistent ones.
    fn set_epoch(&self, py: Python, epoch: i128) -> Result<()> {
        Ok(self.epoch.set(py, unsigned("epoch", epoch)?)?)
    }

    /// A hash of the data and of the view's settings.
    #[getter]
    fn fingerprint(&self) -> String {
        self.examples.fingerprint()
    }

    /// Returns a batch of the examples with the given numbers, in the given order.
    ///
    /// An example's random choices depend on `seed`, `epoch` and its number, and on nothing else.
    #[pyo3(signature = (examples, *, seed = 0, epoch = None))]
    fn take<'py>(
        &self,
        examples: &Bound<'py, PyAny>,
        seed: i128,
        epoch: Option<i128>,
    ) -> Result<Bound<'py, PyDict>> {
        let py = examples.py();
        let examples = self.index_parser().indexes(examples)?;
        let epoch =
            epoch.map_or_else(|| Ok(self.epoch.get(py)?), |epoch| unsigned("epoch", epoch))?;
        let mut batch = self.fill(py, examples, unsigned("seed", seed)?, epoch)?;
        Ok(self.convert(arrays::batch(
            py,
            &arrays::keys(py, &batch),
            &mut batch,
            &Default::default(),
        )?)?)
    }

    /// Returns this view with the columns that a model of `transformers` takes, and no others.
    ///
    ///     hf = split.packed(2048).hf()
    ///     Trainer(model, train_dataset=hf, data_collator=hf.collate)
    ///     for batch in hf.loader(batch_size=8):
    ///         loss = model(**hf.collate(batch)).loss
    ///
    /// A padded view has "input_ids", "attention_mask", "labels" and, for BERT's pairs,
    /// "token_type_ids". A packed view has "position_ids" in place of the mask, which keeps its rows
    /// from seeing each other. The labels are the classes, or else the target, or else the ids, with
    /// -100 wherever there is no loss.
    ///
    /// For a tagger, `labels` names the column of tags. The default is "upos" for a treebank, and the
    /// last column for any other file of columns.
    #[pyo3(signature = (labels = None))]
    fn hf(slf: &Bound<Self>, labels: Option<String>) -> Result<Py<Self>> {
        let (py, view) = (slf.py(), slf.get());
        if let Origin::Hf(original, chosen) = &view.origin {
            return Self::hf(original.bind(py), labels.or(chosen.clone()));
        }
        let layout = py.detach(|| view.examples.model_layout())?;
        if let rows @ 1.. = layout.rows_without_loss {
            let message = format!(
                "max_len cuts {rows} of the chats before their answers, and a batch of only such \
                 rows has a loss of NaN. Raise max_len, or use packed(), which leaves them out"
            );
            py.import("warnings")?.call_method1("warn", (message,))?;
        }
        let columns = arrays::keys(py, &view.fill(py, Vec::new(), 0, 0)?);
        let arguments = (
            columns,
            layout.pad_id,
            layout.is_padded_left,
            layout.has_type_ids,
            layout.has_classes,
            layout.tags,
            &labels,
        );
        let converter = py.import("shardc._hf")?.call_method1("Converter", arguments)?;
        let converted = Self {
            examples: view.examples.clone(),
            origin: Origin::Hf(slf.clone().unbind(), labels),
            epoch: Epoch::new(py, view.epoch.get(py)?)?,
            converter: Some(converter.unbind()),
        };
        Ok(Py::new(py, converted)?)
    }

    /// For the result of `hf`, a function that turns a batch, or a list of examples, into a model's
    /// keyword arguments as torch tensors.
    #[getter]
    fn collate<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let missing = || PyAttributeError::new_err("only the result of view.hf() has collate");
        self.converter.as_ref().ok_or_else(missing)?.bind(py).getattr("collate")
    }

    /// Returns a `Loader` with one rank's batches for one epoch.
    ///
    /// max_tokens: in place of `batch_size`, gives each batch as many examples as fit, so that their
    ///     number times the longest is at most this. A shuffled epoch then has a `bucket` of 65,536.
    /// shuffle: True, False, "shard" or "block". The default is True, or "shard" for a URL.
    ///     "shard" mixes the examples of `shards_per_window` shards at a time, by default 4, and so
    ///     reads each shard once. "block" mixes blocks of `block_size` examples, by default 1024.
    ///     Both suit data that is larger than memory.
    /// seed, epoch: determine the order and the view's random choices. Both are 0 by default. For
    ///     another epoch, make another loader or call `set_epoch`.
    /// rank, world_size: each step has `batch_size` examples for each rank. A rank that would get
    ///     nothing in the last step gets a repeated example whose "index" is -1: leave it out of
    ///     the loss. Both must be given in a job of several processes, such as under torchrun.
    /// drop_last: leaves out a last step that is not full.
    /// bucket: groups each window of this many examples into batches of similar length, to reduce
    ///     padding.
    /// resume: the result of `Loader.state`. The loader then yields the rest of that epoch, with
    ///     any world size, and with any batch size or the same `max_tokens`. It takes
    ///     shuffle, seed, epoch and bucket from the state.
    #[pyo3(signature = (
        batch_size = None, *, max_tokens = None, shuffle = None, seed = None, epoch = None, rank = None, world_size = None,
        drop_last = false, bucket = None, block_size = None, shards_per_window = None, resume = None
    ))]
    #[allow(clippy::too_many_arguments)]
    fn loader(
        slf: &Bound<Self>,
        batch_size: Option<i128>,
        max_tokens: Option<i128>,
        shuffle: Option<&Bound<PyAny>>,
        seed: Option<i128>,
        epoch: Option<i128>,
        rank: Option<i128>,
        world_size: Option<i128>,
        drop_last: bool,
        bucket: Option<&Bound<PyAny>>,
        block_size: Option<i128>,
        shards_per_window: Option<i128>,
        resume: Option<&Bound<PyAny>>,
    ) -> Result<Loader> {
        use reader::LoaderBuilder as Builder;
        fn given<T: TryFrom<i128>>(
            name: &str,
            value: Option<i128>,
        ) -> Result<impl Iterator<Item = T>> {
            Ok(value.map(|value| unsigned(name, value)).transpose()?.into_iter())
        }
        let py = slf.py();
        if let Some(switch) = bucket.filter(|&bucket| is_bool(bucket)) {
            return Err(Failure::wrong_type(
                "bucket must be a number of examples, such as 4096",
                switch,
            ));
        }
        let bucket = bucket.map(|bucket| bucket.extract()).transpose()?;
        let is_stated = matches!((rank, world_size), (Some(_), Some(_)) | (_, Some(1)));
        if !is_stated && let processes @ 2.. = torch::world_size(py)? {
            return Err(Failure::new::<PyValueError>(format!(
                "torch.distributed has {processes} processes, and without rank and world_size \
                 each would get the same batches. Pass both to the loader. To read all examples \
                 in this process, pass rank=0, world_size=1"
            )));
        }
        let examples = slf.get().examples.clone();
        let (size, mut builder) = match (batch_size, max_tokens) {
            (Some(rows), None) => (
                ("batch_size", rows),
                reader::Loader::builder(examples, unsigned("batch_size", rows)?),
            ),
            (None, Some(tokens)) => (
                ("max_tokens", tokens),
                reader::Loader::with_max_tokens(examples, unsigned("max_tokens", tokens)?),
            ),
            _ => {
                return Err(Failure::new::<PyTypeError>(
                    "a loader takes either batch_size or max_tokens",
                ));
            }
        };
        let settings = Settings {
            size,
            rank: unsigned("rank", rank.unwrap_or(0))?,
            world_size: unsigned("world_size", world_size.unwrap_or(1))?,
            drop_last,
        };

        builder = builder.drop_last(drop_last);
        builder = given("rank", rank)?.fold(builder, Builder::rank);
        builder = given("world_size", world_size)?.fold(builder, Builder::world_size);
        if resume.is_none() {
            builder = builder.epoch(slf.get().epoch.get(py)?);
        }
        builder = given("seed", seed)?.fold(builder, Builder::seed);
        builder = given("epoch", epoch)?.fold(builder, Builder::epoch);
        builder = given("bucket", bucket)?.fold(builder, Builder::bucket);
        builder = given("block_size", block_size)?.fold(builder, Builder::block_size);
        builder = given("shards_per_window", shards_per_window)?
            .fold(builder, Builder::shards_per_window);
        builder = shuffle
            .map(crate::loader::parse_shuffle)
            .transpose()?
            .into_iter()
            .fold(builder, Builder::shuffle);
        builder = resume
            .map(crate::loader::parse_state)
            .transpose()?
            .into_iter()
            .fold(builder, Builder::resume);
        Loader::new(py, py.detach(|| builder.build())?, slf.clone().unbind(), settings)
    }

    fn __getitem__<'py>(&self, key: &Bound<'py, PyAny>) -> Result<Bound<'py, PyDict>> {
        if selects_many(key) {
            return self.take(key, 0, None);
        }
        let py = key.py();
        let example = self.index_parser().signed_index(key)?;
        let mut batch = self.fill(py, vec![example], 0, self.epoch.get(py)?)?;
        let keys = arrays::keys(py, &batch);
        let example = match self.spec() {
            Spec::Skipgram(_) | Spec::Cbow(_) => {
                arrays::batch(py, &keys, &mut batch, &Default::default())
            }
            _ => arrays::example(py, &keys, &mut batch),
        };
        Ok(self.convert(example?)?)
    }

    fn __iter__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyIterator>> {
        iterate(slf)
    }

    fn __len__(&self) -> usize {
        self.examples.len()
    }

    fn __repr__(&self, py: Python) -> Result<String> {
        let mut facts = format!("examples: {}", HumanCount(self.__len__() as u64));
        for (what, rows) in [("cut", self.cut(py)?), ("left out", self.left_out())] {
            facts.extend((rows > 0).then(|| format!("; rows {what}: {}", HumanCount(rows as u64))));
        }
        Ok(format!("<shardc.View {}; {facts}>", self.describe()))
    }

    fn __setstate__(&self, epoch: Py<PyAny>) {
        self.epoch.restore(epoch);
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let epoch = self.epoch.object(py);
        match &self.origin {
            Origin::Split(split, spec) => {
                (split.getattr(py, "view")?, (spec.to_string(),), epoch).into_pyobject(py)
            }
            Origin::Hf(view, labels) => {
                (view.getattr(py, "hf")?, (labels,), epoch).into_pyobject(py)
            }
            Origin::Mix(sources) => {
                let sources: Vec<_> = sources.iter().map(|(view, weight)| (view, weight)).collect();
                (py.import("shardc")?.getattr("mix")?, (sources, self.__len__()), epoch)
                    .into_pyobject(py)
            }
        }
    }
}
