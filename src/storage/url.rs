//! Recognises the paths that are URLs, and keeps their signed queries out of sight.
//!
//! A URL travels through the program as a `Path`, since joining and splitting work the same on both.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::error::{Error, Result};
use crate::util::lock;

/// Spark's users write `s3a` for `s3`.
const SCHEMES: [&str; 6] = ["s3", "s3a", "gs", "az", "https", "http"];

/// The query that was given with each URL. It also applies to the files below that URL.
static QUERIES: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Url {
    pub scheme: &'static str,
    /// The bucket, or the host of a web server.
    pub bucket: String,
    /// The rest, without empty parts, `.` and `..`. It is percent-encoded only for a web server.
    pub key: String,
}

fn split_scheme(path: &Path) -> Option<(&'static str, &[u8])> {
    let bytes = path.as_os_str().as_encoded_bytes();
    let rest = |scheme: &str| bytes.strip_prefix(scheme.as_bytes())?.strip_prefix(b"://");
    SCHEMES.into_iter().find_map(|scheme| Some((scheme, rest(scheme)?)))
}

pub(crate) fn is_url(path: &Path) -> bool {
    split_scheme(path).is_some()
}

/// Returns whether `path` is on a web server, whose folders cannot be listed or written.
pub(crate) fn is_web(path: &Path) -> bool {
    split_scheme(path).is_some_and(|(scheme, _)| scheme.starts_with("http"))
}

impl Url {
    pub fn parse(path: &Path) -> io::Result<Self> {
        let invalid = |cause| io::Error::new(io::ErrorKind::InvalidFilename, cause);
        let (scheme, rest) = split_scheme(path).ok_or_else(|| invalid("this is not a URL"))?;
        let rest = str::from_utf8(rest).map_err(|_| invalid("a URL must be UTF-8"))?;
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.is_empty() {
            return Err(invalid(
                "this URL names no bucket or host. Write it as s3://BUCKET/PREFIX",
            ));
        }
        let mut parts = Vec::new();
        for part in key.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                part => parts.push(part),
            }
        }
        Ok(Self { scheme, bucket: bucket.into(), key: parts.join("/") })
    }

    pub fn is_web(&self) -> bool {
        self.scheme.starts_with("http")
    }

    pub fn path(&self) -> PathBuf {
        let slash = if self.key.is_empty() { "" } else { "/" };
        format!("{}://{}{slash}{}", self.scheme, self.bucket, self.key).into()
    }

    pub fn join(&self, name: &str) -> Self {
        let key = if self.key.is_empty() { name.into() } else { format!("{}/{name}", self.key) };
        Self { scheme: self.scheme, bucket: self.bucket.clone(), key }
    }

    /// Returns the folder above this URL, and its name there. Returns `None` for a whole bucket.
    pub fn parent(&self) -> Option<(Self, &str)> {
        let (key, name) = self.key.rsplit_once('/').unwrap_or(("", &self.key));
        let parent = Self { scheme: self.scheme, bucket: self.bucket.clone(), key: key.into() };
        (!name.is_empty()).then_some((parent, name))
    }

    /// Returns the query that [`hide_query`] took from this URL or from one above it.
    #[cfg(feature = "buckets")]
    pub fn query(&self) -> Option<String> {
        let path = self.is_web().then(|| self.path())?;
        let queries = lock(&QUERIES);
        path.ancestors().find_map(|above| queries.get(above)).cloned()
    }
}

/// Removes the query from a web URL, and keeps it for the requests. A query is often a signature,
/// which must not reach a message, a manifest or a pickle. Any other path is returned as it is.
pub(crate) fn hide_query(path: &Path) -> Result<PathBuf> {
    let Some(text) = path.to_str().filter(|_| is_url(path)) else { return Ok(path.into()) };
    let Url { scheme, bucket, .. } =
        Url::parse(path).map_err(|cause| Error::usage(cause.to_string()))?;
    if bucket.contains('@') {
        return Err(Error::usage(format!(
            "a URL that starts with {scheme}:// has a user name or a password before an @. Remove \
             that part, and put the credentials in the environment"
        )));
    }
    let Some((visible, query)) = text.split_once('?').filter(|_| is_web(path)) else {
        return Ok(path.into());
    };
    let (query, member) = query.split_at(query.find("::").unwrap_or(query.len()));
    if let Ok(url) = Url::parse(visible.as_ref()) {
        lock(&QUERIES).insert(url.path(), query.into());
    }
    Ok(format!("{visible}{member}").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_normalised_but_not_decoded() {
        let url = Url::parse("s3://b/./a%20b//x/../c?d #/".as_ref()).unwrap();
        assert_eq!(url.path().to_str(), Some("s3://b/a%20b/c?d #"));
        assert_eq!(url.parent().unwrap().0.parent().unwrap().0.path().to_str(), Some("s3://b"));
        assert!(!is_url("s3:/b".as_ref()) && Url::parse("s3:///key".as_ref()).is_err());
    }

    #[test]
    fn a_query_is_hidden_and_applies_to_the_files_below() {
        let visible = hide_query("https://host/data.tar?sig=secret::a.txt".as_ref()).unwrap();
        assert_eq!(visible.to_str(), Some("https://host/data.tar::a.txt"));
        let query = |url: &str| Url::parse(url.as_ref()).unwrap().query();
        assert_eq!(query("https://host/data.tar/x").as_deref(), Some("sig=secret"));
        assert_eq!(query("https://host/data.tar2"), None);
        let refused = hide_query("s3://key:secret@bucket/x".as_ref()).unwrap_err();
        assert!(!refused.to_string().contains("secret"));
    }
}
