//! Repeats failed requests with back-off, and words the error when they keep failing.
//!
//! The library's own retries are off. They leave out stalled uploads and listings that are cut
//! short, and their errors quote the request and the response, which may hold credentials.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::time::Duration;

use super::connect::Store;
use crate::storage::bucket::Persistence;

/// How long a store may stay silent, unless `SHARDC_TIMEOUT` says otherwise. The limit doubles after
/// each stall, since an upload shows no progress until it is done.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The codes with which S3 answers 400 to a request that was damaged or delayed on its way.
const DAMAGED_REQUEST: [&str; 4] =
    ["BadDigest", "IncompleteBody", "RequestTimeout", "XAmzContentSHA256Mismatch"];

/// Why one attempt failed.
pub(super) enum Failure {
    Store(object_store::Error),
    Web(reqwest::Error),
    /// The status of a response that was sent without `object_store`.
    Status(reqwest::StatusCode),
    Stalled,
    Cut,
    /// An error that no repetition can fix.
    Final(io::Error),
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        Self::Store(error)
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        Self::Web(error.without_url())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Final(error)
    }
}

/// The attempts at one request.
pub(super) struct Attempts<'a> {
    /// What to do if the request is refused.
    remedy: &'a str,
    failures: u32,
    max_failures: u32,
    stalls: u32,
    max_stalls: u32,
    timeout: Duration,
}

impl<'a> Attempts<'a> {
    pub fn new(store: &'a Store, persistence: Persistence) -> Self {
        Self::with_remedy(&store.remedy, persistence)
    }

    pub fn with_remedy(remedy: &'a str, persistence: Persistence) -> Self {
        let timeout = super::variables::timeout().unwrap_or(DEFAULT_TIMEOUT);
        let (max_failures, max_stalls) = match persistence {
            Persistence::Full => (10, 3),
            Persistence::Brief => (3, 1),
        };
        Self { remedy, failures: 0, max_failures, stalls: 0, max_stalls, timeout }
    }

    /// Repeats `request` until it succeeds or the attempts are used up.
    pub async fn send<T, E: Into<Failure>, F: Future<Output = Result<T, E>>>(
        mut self,
        mut request: impl FnMut() -> F,
    ) -> io::Result<T> {
        loop {
            match self.limit(request()).await {
                Ok(response) => return Ok(response),
                Err(failure) => self.back_off(failure).await?,
            }
        }
    }

    /// Waits for one step of a request, but not for longer than the time limit.
    pub async fn limit<T, E: Into<Failure>>(
        &self,
        step: impl Future<Output = Result<T, E>>,
    ) -> Result<T, Failure> {
        let limit = self.timeout.saturating_mul(1 << self.stalls);
        tokio::time::timeout(limit, step).await.map_err(|_| Failure::Stalled)?.map_err(Into::into)
    }

    /// Forgets the failures so far, since the request has come nearer to its end. Stalls still
    /// count, so that a server that sends a byte now and then cannot hold it up for ever.
    pub fn forgive(&mut self) {
        self.failures = self.stalls;
    }

    /// Pauses before the next attempt, or returns the error if there is to be none.
    pub async fn back_off(&mut self, failure: Failure) -> io::Result<()> {
        self.failures += 1;
        self.stalls += u32::from(matches!(failure, Failure::Stalled));
        let (kind, cause, remedy) = match failure {
            Failure::Final(error) => return Err(error),
            Failure::Stalled => (
                ErrorKind::TimedOut,
                "the server stopped answering".into(),
                "On a slow network, set SHARDC_TIMEOUT to more seconds",
            ),
            Failure::Cut => (ErrorKind::ConnectionAborted, "the response was cut short".into(), ""),
            Failure::Status(status) => self.of_status(status.as_u16(), status.to_string())?,
            Failure::Web(error) => of_transport(&error),
            Failure::Store(error) => self.of_store(&error)?,
        };
        if self.failures >= self.max_failures || self.stalls >= self.max_stalls {
            let remedy =
                if remedy.is_empty() { "Check the network and the endpoint" } else { remedy };
            let message = format!("{cause}, in the last of {} attempts. {remedy}", self.failures);
            return Err(io::Error::new(kind, message));
        }
        let pause = FIRST_PAUSE.saturating_mul(1 << self.failures).min(LONGEST_PAUSE);
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        Ok(())
    }

    /// Describes an error that may pass, or fails with one that will not.
    fn of_store(
        &self,
        error: &object_store::Error,
    ) -> io::Result<(ErrorKind, String, &'static str)> {
        use object_store::Error::*;
        // The library shows the status and the body of a response only as text.
        let text = error.to_string();
        let between = |start: &str, end: &str| Some(text.split_once(start)?.1.split_once(end)?.0);
        let status = between("status code: ", ":");
        let code =
            between("<Code>", "</Code>").filter(|code| code.chars().all(char::is_alphanumeric));
        let number = status.and_then(|status| status.get(..3)?.parse().ok());
        let refused = |kind, cause: &str| Err(io::Error::new(kind, cause));
        match (error, status.zip(number)) {
            // S3 answers 409 to one of two conditional puts that are under way at once.
            (_, Some((status, 409))) if code == Some("ConditionalRequestConflict") => {
                self.of_status(503, status.into())
            }
            (AlreadyExists { .. }, _) => refused(ErrorKind::AlreadyExists, "the object exists"),
            _ if code == Some("NoSuchBucket") || code == Some("ContainerNotFound") => {
                refused(ErrorKind::NotFound, "there is no such bucket")
            }
            (_, Some((status, number))) => {
                let is_damaged = code.is_some_and(|code| DAMAGED_REQUEST.contains(&code));
                let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
                self.of_status(if is_damaged { 503 } else { number }, format!("{status}{code}"))
            }
            (InvalidPath { source }, _) => refused(
                ErrorKind::InvalidFilename,
                &format!("a key cannot be read: {source}. Rename that object"),
            ),
            (NotFound { .. }, _) => self.of_status(404, String::new()),
            _ if text.contains("redirect without LOCATION") => refused(
                ErrorKind::NotConnected,
                "the bucket is in another region. Set AWS_REGION to its region",
            ),
            _ if text.contains("Content-Length Header missing") => refused(
                ErrorKind::NotSeekable,
                "the server does not give the file's size. Download it first, or pipe it to shardc",
            ),
            _ => Ok(of_transport(error)),
        }
    }

    fn of_status(
        &self,
        number: u16,
        status: String,
    ) -> io::Result<(ErrorKind, String, &'static str)> {
        let cause = format!("the server answered {status}");
        match number {
            408 | 429 | 500 | 502.. => Ok((ErrorKind::ResourceBusy, cause, "Try again later")),
            404 => Err(io::Error::new(ErrorKind::NotFound, "there is no such object")),
            401 | 403 => Err(io::Error::new(
                ErrorKind::PermissionDenied,
                format!("{cause}. {}", self.remedy),
            )),
            416 => Err(crate::storage::bucket::changed()),
            _ => Err(io::Error::new(
                ErrorKind::NotConnected,
                format!("{cause}. Check the URL, the region and the endpoint"),
            )),
        }
    }
}

/// Describes an error by its innermost cause, such as "Connection refused". That quotes no URL.
fn of_transport(error: &dyn Error) -> (ErrorKind, String, &'static str) {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    // A response that has the status 200 may still hold an error, which may quote the request.
    let cause = cause.split(['<', '?']).next().unwrap_or_default().trim_end_matches([' ', ':']);
    (ErrorKind::ConnectionAborted, cause.into(), "")
}
