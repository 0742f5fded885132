//! Data frames that a Python program passes in place of files.
//!
//! A frame is written to a Parquet file in the scratch folder, and from then on is read like a
//! pipe. That file's hash is part of the fingerprint, so its bytes must depend only on the frame's
//! types and values, and not on how the frame is divided into batches.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatchReader;
use parquet::arrow::ArrowWriter;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::error::{Error, Result};
use crate::progress::ProgressTracker;
use crate::util::catch_panic;

/// A row group can end only after a multiple of this many rows.
const ROWS_PER_STEP: usize = 256;
/// The size at which a row group ends.
const GROUP_BYTES: usize = 8 << 20;
/// The key of the schema's metadata in which Hugging Face `datasets` stores class names.
const FEATURES_KEY: &str = "huggingface";

type Frame = Box<dyn RecordBatchReader + Send>;

/// The frames of one build, by the names that stand for them among its inputs.
#[derive(Clone, Default)]
pub struct Frames(Arc<Mutex<HashMap<PathBuf, Frame>>>);

impl Frames {
    /// Adds `frame`, and returns the name to pass to the build as an input.
    pub fn add(&self, frame: Frame) -> PathBuf {
        let mut frames = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let name = PathBuf::from(match frames.len() {
            0 => "<data frame>".into(),
            earlier => format!("<data frame {}>", earlier + 1),
        });
        frames.insert(name.clone(), frame);
        name
    }

    /// Removes and returns the frame that the input `name` stands for, if any.
    pub(super) fn take(&self, name: &Path) -> Option<Frame> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(name)
    }
}

/// Writes `frame` as Parquet to `file`, which is at `path`.
pub(super) fn write(
    frame: Frame,
    name: &Path,
    (file, path): (impl Write + Send, &Path),
    progress: &ProgressTracker,
) -> Result<()> {
    let written = catch_panic(|| Ok::<_, String>(write_parquet(frame, file, progress)));
    progress.check_cancelled()?;
    let cause = match written {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(ParquetError::External(cause))) => match cause.downcast::<std::io::Error>() {
            Ok(cause) => return Err(Error::io("write", path, *cause)),
            Err(cause) => cause.to_string(),
        },
        Ok(Err(cause)) => cause.to_string(),
        Err(panic) => panic,
    };
    let message = format!("cannot read the frame: {cause}. Pass only the columns that you need");
    Err(Error::input(name.display(), message))
}

fn write_parquet(
    frame: Frame,
    file: impl Write + Send,
    progress: &ProgressTracker,
) -> Result<(), ParquetError> {
    // Other metadata, such as that of pandas, names the versions of libraries.
    let mut schema = Arc::unwrap_or_clone(frame.schema());
    schema.metadata.retain(|key, _| key == FEATURES_KEY);
    // One plain page per column chunk: page boundaries would follow the frame's batches.
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_data_page_size_limit(usize::MAX)
        .set_data_page_row_count_limit(usize::MAX)
        .build();
    let mut writer = ArrowWriter::try_new(file, schema.into(), Some(properties))?;
    let mut rows = 0;
    for batch in frame {
        let mut batch = batch?;
        while batch.num_rows() > 0 && progress.check_cancelled().is_ok() {
            let step = batch.num_rows().min(ROWS_PER_STEP - rows % ROWS_PER_STEP);
            writer.write(&batch.slice(0, step))?;
            batch = batch.slice(step, batch.num_rows() - step);
            rows += step;
            if rows % ROWS_PER_STEP == 0 && writer.in_progress_size() >= GROUP_BYTES {
                // Cancellation is checked by the loop.
                _ = progress.advance(writer.in_progress_size() as u64);
                writer.flush()?;
            }
        }
        if progress.check_cancelled().is_err() {
            break;
        }
    }
    writer.close().map(drop)
}
