//! Recognises the paths that are URLs.
//!
//! A URL travels through the program as a `Path`, since joining and splitting work the same on both.

use std::io;
use std::path::{Path, PathBuf};

/// Spark's users write `s3a` for `s3`.
const SCHEMES: [&str; 6] = ["s3", "s3a", "gs", "az", "https", "http"];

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
}
