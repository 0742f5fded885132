//! A build whose stages a cluster's scheduler runs, on a file system that all its machines share.
//!
//! The scheduler moves only bytes that mean nothing to it. Any task may run twice, even at once: each
//! attempt writes to a folder of its own, and only the result that comes back says which one counts.

mod driver;
mod executor;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::count::Chore;
use super::encode::Order;
use crate::Result;
use crate::input::Input;
use crate::options::Keyword;
use crate::shelf::Place;
use crate::vocab::merge::{Parcel, Pile};
pub(super) use driver::Driver;
pub use executor::Executor;

/// In the scratch folder: a file for each piece whose count has found a fault.
const FAULTS: &str = "faults";

/// A scheduler. Each of its machines opens an [`Executor`] on the file `job`.
///
/// If it fails, it should return [`Error::Stopped`](crate::Error::Stopped), and keep the cause.
pub trait Cluster {
    /// How many tasks it runs at once.
    fn slots(&self) -> usize;

    /// The keywords that the build's options were made of.
    fn keywords(&self) -> &[(String, Keyword)];

    /// The results of [`Executor::run`] on `tasks`, in order.
    fn map(&self, job: &Path, tasks: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>>;

    /// Has each task [scattered](Executor::scatter), and the parcels that have the same number, which is
    /// below `shares`, [gathered](Executor::gather). Returns those results, in any order.
    fn shuffle(&self, job: &Path, tasks: Vec<Vec<u8>>, shares: usize) -> Result<Vec<Vec<u8>>>;
}

/// What an executor needs to get the driver's context. In its file it follows the version.
#[derive(Serialize, Deserialize)]
struct Job {
    kind: String,
    keywords: Vec<(String, Keyword)>,
    /// The driver's working folder, and the folders of the build.
    folders: [OsString; 4],
    splits: Vec<String>,
    inputs: Vec<Input>,
    datasets: Vec<OsString>,
    survey: Option<Place>,
    /// The [manner](super::plan::manner) that the executor must arrive at.
    manner: u128,
}

#[derive(Serialize, Deserialize)]
enum Task<C, O> {
    /// With the number of the first piece.
    Count(usize, C),
    /// With the codebook.
    Encode(Place, O),
}

type Sent<'a> = Task<&'a [Chore], &'a [Order]>;
type Received = Task<Vec<Chore>, Vec<Order>>;

/// A pile to be cut into parcels.
#[derive(Serialize, Deserialize)]
struct Scatter {
    table: usize,
    number: usize,
    pile: Pile,
    shares: Place,
}

/// With the number of its table.
type Labelled = (usize, Parcel);

impl Job {
    fn folders(&self) -> [PathBuf; 4] {
        self.folders.clone().map(PathBuf::from)
    }
}
