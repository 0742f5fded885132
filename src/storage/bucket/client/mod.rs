//! Sends requests to object stores and web servers. This is the only module with network code.
//!
//! Each function starts its work on a background runtime. A request that fails for a reason that
//! may pass is repeated, and every request ends within a limited time.

mod connect;
mod content_md5;
mod retry;
mod variables;
mod web;

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, mpsc};

use bytes::Bytes;
use futures_util::StreamExt;
use object_store::list::PaginatedListOptions;
use object_store::multipart::PartId;
use object_store::path::Path as Key;
use object_store::{Attribute, GetOptions, ObjectMeta, ObjectStoreExt, PutMode};
use percent_encoding::percent_decode_str;
use shardc_reader::format::Checksum;
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

use super::{Depth, Listed, Object, Persistence};
use crate::storage::url::Url;
use crate::util::PerProcess;
use connect::Store;
use retry::{Attempts, Failure};

pub(crate) use web::{WebResponse, web_request};

/// The largest file that is read from a web server without support for ranges. Each read of such a
/// file starts at its first byte.
const MAX_WITHOUT_RANGES: u64 = 64 << 20;

/// A request that runs in the background. Dropping it cancels the request.
pub(crate) struct Pending<T> {
    result: mpsc::Receiver<io::Result<T>>,
    task: Option<AbortHandle>,
}

impl<T> Pending<T> {
    pub fn wait(self) -> io::Result<T> {
        self.result.recv().unwrap_or_else(|_| Err(ErrorKind::ConnectionAborted.into()))
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.task.iter().for_each(AbortHandle::abort);
    }
}

fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: PerProcess<OnceLock<io::Result<Runtime>>> = PerProcess::new();
    let start = || {
        // This fails only if the program has chosen its cryptography already, as it must for
        // post-quantum key exchange. rustls deprecates `ring` for the lack of that.
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let cores = crate::util::cores();
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(cores.min(8)).thread_name("shardc-network").enable_all().build()
    };
    let runtime = RUNTIME.get().get_or_init(start).as_ref();
    runtime.map_err(|error| io::Error::new(error.kind(), error.to_string()))
}

fn spawn<T: Send + 'static>(
    work: io::Result<impl Future<Output = io::Result<T>> + Send + 'static>,
) -> Pending<T> {
    let (sender, result) = mpsc::channel();
    let task = match runtime().and_then(|runtime| Ok((runtime, work?))) {
        Ok((runtime, work)) => {
            Some(runtime.spawn(async move { _ = sender.send(work.await) }).abort_handle())
        }
        Err(error) => sender.send(Err(error)).ok().and(None),
    };
    Pending { result, task }
}

/// Starts `work` with the store and the key of `url`.
fn start<T: Send + 'static, F: Future<Output = io::Result<T>> + Send + 'static>(
    url: &Url,
    work: impl FnOnce(Arc<Store>, Key) -> F,
) -> Pending<T> {
    let key = if url.is_web() {
        percent_decode_str(&url.key).decode_utf8_lossy()
    } else {
        url.key.as_str().into()
    };
    let key = Key::parse(key).map_err(|cause| io::Error::new(ErrorKind::InvalidFilename, cause));
    spawn(runtime().and_then(|_| Ok(work(Store::of(url)?, key?))))
}

fn describe(meta: &ObjectMeta) -> Object {
    // Azure quotes an ETag in a header, but not in a listing.
    let tag = meta.e_tag.as_ref().map(|tag| tag.trim_matches('"').to_owned());
    let has_etag = tag.is_some();
    let facts = format!("{} {}", meta.size, tag.unwrap_or_else(|| meta.last_modified.to_string()));
    Object { size: meta.size, version: Checksum::of(facts.as_bytes()).0, has_etag, is_html: false }
}

/// Describes the object at `url`.
pub(crate) fn head(url: &Url) -> Pending<Object> {
    // A signed URL allows only GET. The body is left unread.
    let head = !url.is_web();
    start(url, |store, key| async move {
        let request = || store.objects.get_opts(&key, GetOptions { head, ..GetOptions::default() });
        let response = Attempts::new(&store, Persistence::Full).send(request).await?;
        let content_type = response.attributes.get(&Attribute::ContentType);
        let is_html = content_type.is_some_and(|name| name.starts_with("text/html"));
        Ok(Object { is_html, ..describe(&response.meta) })
    })
}

/// Reads a `range` of the object at `url`, or all of it. Also describes the object that the bytes
/// came from.
pub(crate) fn get(
    url: &Url,
    range: Option<Range<u64>>,
    persistence: Persistence,
) -> Pending<(Vec<u8>, Object)> {
    start(url, |store, key| async move {
        let mut attempts = Attempts::new(&store, persistence);
        let mut download = Download { range, bytes: Vec::new(), object: None };
        loop {
            let received = download.bytes.len();
            let failure = match download.resume(&store, &key, &attempts).await {
                Ok(object) => return Ok((download.bytes, object)),
                Err(failure) => failure,
            };
            if download.bytes.len() > received {
                attempts.forgive();
            }
            attempts.back_off(failure).await?;
        }
    })
}

struct Download {
    range: Option<Range<u64>>,
    bytes: Vec<u8>,
    /// The object that `bytes` came from.
    object: Option<Object>,
}

impl Download {
    /// Requests the bytes that are still missing.
    async fn resume(
        &mut self,
        store: &Store,
        key: &Key,
        attempts: &Attempts<'_>,
    ) -> Result<Object, Failure> {
        let first = self.range.as_ref().map_or(0, |range| range.start) + self.bytes.len() as u64;
        let end =
            self.range.as_ref().map(|range| range.end).or(self.object.map(|known| known.size));
        let rest = end.filter(|&end| first < end && !store.lacks_ranges.load(Relaxed));
        let options = GetOptions::default().with_range(rest.map(|end| first..end));
        let response = match attempts.limit(store.objects.get_opts(key, options)).await {
            Err(Failure::Store(object_store::Error::NotSupported { .. })) if rest.is_some() => {
                store.lacks_ranges.store(true, Relaxed);
                return Box::pin(self.resume(store, key, attempts)).await;
            }
            response => response?,
        };
        let object = describe(&response.meta);
        if *self.object.get_or_insert(object) != object {
            return Err(Failure::Final(super::changed()));
        } else if self.range.is_some() && rest.is_none() && object.size > MAX_WITHOUT_RANGES {
            let cause = "this server cannot send parts of a file, and the file is larger than 64 \
                 MiB. Download it first, or pipe it to shardc";
            return Err(Failure::Final(io::Error::new(ErrorKind::NotSeekable, cause)));
        }
        let end = end.unwrap_or(u64::MAX).min(object.size);
        let mut position = response.range.start;
        self.bytes
            .try_reserve_exact(end.saturating_sub(first) as usize)
            .map_err(io::Error::from)?;
        let mut body = response.into_stream();
        // A body that is read to its end leaves its connection ready for the next request.
        while position < end || rest.is_some() || end == object.size {
            let Some(chunk) = attempts.limit(async { body.next().await.transpose() }).await? else {
                break;
            };
            let [from, to] =
                [first, end].map(|at| at.saturating_sub(position).min(chunk.len() as u64));
            self.bytes.extend_from_slice(&chunk[from.min(to) as usize..to as usize]);
            position += chunk.len() as u64;
        }
        if position < end { Err(Failure::Cut) } else { Ok(object) }
    }
}

/// Lists what is below `folder`.
pub(crate) fn list(folder: &Url, depth: Depth) -> Pending<Listed> {
    start(folder, |store, key| async move {
        let bucket = store.bucket()?;
        let prefix = if key.is_root() { String::new() } else { format!("{key}/") };
        // The marker of the folder itself has no name below it.
        let name = |key: &Key| key.as_ref().strip_prefix(&prefix).map(String::from);
        let mut listed = Listed::default();
        let mut options = PaginatedListOptions {
            delimiter: (depth != Depth::All).then_some("/".into()),
            max_keys: (depth == Depth::Any).then_some(2),
            ..PaginatedListOptions::default()
        };
        loop {
            let prefix = Some(&prefix[..]).filter(|prefix| !prefix.is_empty());
            let request = || bucket.list_paginated(prefix, options.clone());
            let page = Attempts::new(&store, Persistence::Full).send(request).await?;
            let objects = page.result.objects.iter();
            listed.objects.extend(objects.filter_map(|o| Some((name(&o.location)?, describe(o)))));
            listed.folders.extend(page.result.common_prefixes.iter().filter_map(name));
            options.page_token = page.page_token;
            if options.page_token.is_none() || depth == Depth::Any && !listed.is_empty() {
                return Ok(listed);
            }
        }
    })
}

/// Writes a whole object. Unless `may_replace` is set, fails with `AlreadyExists` if there is one.
pub(crate) fn put(url: &Url, bytes: Bytes, may_replace: bool) -> Pending<()> {
    let mode = if may_replace { PutMode::Overwrite } else { PutMode::Create };
    start(url, |store, key| async move {
        store.bucket()?;
        let request = || store.objects.put_opts(&key, bytes.clone().into(), mode.clone().into());
        Attempts::new(&store, Persistence::Full).send(request).await.map(drop)
    })
}

pub(crate) fn delete(url: &Url) -> Pending<()> {
    start(url, |store, key| async move {
        Attempts::new(&store, Persistence::Brief).send(|| store.objects.delete(&key)).await
    })
}

/// An object that is written in parts, and appears when it is complete.
pub(crate) struct Multipart {
    url: Url,
    id: String,
}

pub(crate) struct UploadedPart(PartId);

impl Multipart {
    pub fn start(url: &Url) -> io::Result<Self> {
        let id = start(url, |store, key| async move {
            let bucket = store.bucket()?;
            Attempts::new(&store, Persistence::Full).send(|| bucket.create_multipart(&key)).await
        });
        Ok(Self { url: url.clone(), id: id.wait()? })
    }

    pub fn put_part(&self, number: usize, bytes: Bytes) -> Pending<UploadedPart> {
        let id = self.id.clone();
        start(&self.url, |store, key| async move {
            let bucket = store.bucket()?;
            let request = || bucket.put_part(&key, &id, number, bytes.clone().into());
            Attempts::new(&store, Persistence::Full).send(request).await.map(UploadedPart)
        })
    }

    pub fn complete(&self, parts: Vec<UploadedPart>) -> Pending<()> {
        let (id, parts) = (self.id.clone(), Vec::from_iter(parts.into_iter().map(|part| part.0)));
        start(&self.url, |store, key| async move {
            let bucket = store.bucket()?;
            let request = || bucket.complete_multipart(&key, &id, parts.clone());
            Attempts::new(&store, Persistence::Full).send(request).await.map(drop)
        })
    }

    pub fn abort(&self) -> Pending<()> {
        let id = self.id.clone();
        start(&self.url, |store, key| async move {
            let bucket = store.bucket()?;
            Attempts::new(&store, Persistence::Brief)
                .send(|| bucket.abort_multipart(&key, &id))
                .await
        })
    }
}
