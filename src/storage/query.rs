//! Takes the query from a web URL, and keeps it for the requests alone.
//!
//! A query is often a signature, which must not reach a message, a manifest or a pickle. So the
//! program knows a URL without its query, and cannot tell two URLs apart that differ only there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::url::{Url, is_url, is_web};
use crate::error::{Error, Result};
use crate::util::lock;

struct Queries {
    /// The query of each URL that a [`HeldQuery`] has, and the number of those.
    held: BTreeMap<PathBuf, (Option<String>, usize)>,
    /// The query with which each dataset was last opened.
    kept: BTreeMap<PathBuf, Option<String>>,
}

static QUERIES: Mutex<Queries> =
    Mutex::new(Queries { held: BTreeMap::new(), kept: BTreeMap::new() });

/// While this lives, the requests for a web URL and the files below it have the query, if any, that
/// the URL was given with.
pub(crate) struct HeldQuery {
    url: PathBuf,
    query: Option<String>,
}

impl HeldQuery {
    pub fn has_query(&self) -> bool {
        self.query.is_some()
    }

    /// Keeps the query for the rest of the process. This suits only a dataset, since checksums show
    /// if another query has led to other files.
    pub fn keep(self) {
        lock(&QUERIES).kept.insert(self.url.clone(), self.query.clone());
    }
}

impl Drop for HeldQuery {
    fn drop(&mut self) {
        let held = &mut lock(&QUERIES).held;
        match held.get_mut(&self.url) {
            Some((_, holders @ 2..)) => *holders -= 1,
            _ => drop(held.remove(&self.url)),
        }
    }
}

/// Returns the query for the requests of `url`.
pub(super) fn query_of(url: &Url) -> Option<String> {
    let path = url.is_web().then(|| url.path())?;
    let Queries { held, kept } = &*lock(&QUERIES);
    let given = |above| held.get(above).map(|(query, _)| query).or_else(|| kept.get(above));
    path.ancestors().find_map(given)?.clone()
}

/// Returns the `path` of an open dataset with the query that it was opened with, to open it again.
pub fn with_query(path: &Path) -> PathBuf {
    let query = Url::parse(path).ok().and_then(|url| query_of(&url));
    query.map_or_else(|| path.into(), |query| format!("{}?{query}", path.display()).into())
}

type UrlAndQuery = (PathBuf, Option<String>);

/// Splits an argument such as `ark:https://host/a.tar?sig=1::member` into the same without its
/// query, its web URL, and its query.
fn split(path: &Path) -> Result<(PathBuf, Option<UrlAndQuery>)> {
    let text = path.to_str().unwrap_or_default();
    let after_prefix = text.split_once(':').map_or(text, |(_, rest)| rest.trim_start());
    let Some(url) = [text, after_prefix].into_iter().find(|url| is_url(url.as_ref())) else {
        return Ok((path.into(), None));
    };
    let parse =
        |url: &str| Url::parse(url.as_ref()).map_err(|cause| Error::usage(cause.to_string()));
    let Url { scheme, bucket, .. } = parse(url)?;
    if bucket.contains('@') {
        let remedy = match is_web(url.as_ref()) {
            true => "shardc cannot log in to a web server, so download the file first",
            false => "Remove that part, and put the credentials in the environment",
        };
        return Err(Error::usage(format!(
            "a URL that starts with {scheme}:// has a user name or a password before an @. {remedy}"
        )));
    } else if !is_web(url.as_ref()) {
        return Ok((path.into(), None));
    }
    let prefix = &text[..text.len() - url.len()];
    let (before, query) =
        url.split_once('?').map_or((url, None), |(url, query)| (url, Some(query)));
    // An archive's member may be named before the query or after it.
    let (query, after) =
        query.map(|text| text.split_at(text.find("::").unwrap_or(text.len()))).unzip();
    let mut file = parse(before)?;
    file.key.truncate(file.key.find("::").unwrap_or(usize::MAX));
    let visible = format!("{prefix}{before}{}", after.unwrap_or_default());
    Ok((visible.into(), Some((file.path(), query.map(String::from)))))
}

/// Returns `path` without the query that it has if it is a web URL.
pub(crate) fn without_query(path: &Path) -> Result<PathBuf> {
    Ok(split(path)?.0)
}

/// Returns `path` without its query and, for a web URL, holds that query for the requests.
pub(crate) fn hide_query(path: &Path) -> Result<(PathBuf, Option<HeldQuery>)> {
    let (visible, web_url) = split(path)?;
    let Some((url, query)) = web_url else { return Ok((visible, None)) };
    let held = &mut lock(&QUERIES).held;
    let (known, holders) = held.entry(url.clone()).or_insert((query.clone(), 0));
    if *known != query {
        return Err(Error::usage(format!(
            "{}: two URLs differ only after this part. shardc cannot tell them apart, because it \
             never stores a query, which may be a secret. Download the files first",
            url.display()
        )));
    }
    *holders += 1;
    Ok((visible, Some(HeldQuery { url, query })))
}

/// Replaces the query of each web URL with `...`, in a `message` that may quote any argument.
pub(crate) fn redact_queries(message: &str) -> String {
    let redact = |word: &str| match word.split_once('?') {
        Some((url, query)) if url.contains("http://") || url.contains("https://") => {
            let is_punctuation = |c: char| c.is_whitespace() || "'\".,:".contains(c);
            format!("{url}?...{}", &query[query.trim_end_matches(is_punctuation).len()..])
        }
        _ => word.to_owned(),
    };
    message.split_inclusive(char::is_whitespace).map(redact).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(url: &str) -> Option<String> {
        query_of(&Url::parse(url.as_ref()).unwrap())
    }

    #[test]
    fn a_query_is_hidden_and_applies_to_the_files_below_while_it_is_held() {
        let (visible, held) = hide_query("ark:http://[::1]/a.tar?sig=secret::b".as_ref()).unwrap();
        assert_eq!(visible.to_str(), Some("ark:http://[::1]/a.tar::b"));
        assert_eq!(query("http://[::1]/a.tar/x").as_deref(), Some("sig=secret"));
        assert_eq!(query("http://[::1]/a.tar2"), None);
        drop(held);
        assert_eq!(query("http://[::1]/a.tar"), None);
        let visible = without_query("http://host/a.tar::b?sig=secret".as_ref()).unwrap();
        assert_eq!(visible.to_str(), Some("http://host/a.tar::b"));
        let refused = without_query("s3://key:secret@bucket/x".as_ref()).unwrap_err();
        assert!(!refused.to_string().contains("secret"));
    }

    #[test]
    fn a_url_has_one_query_at_a_time() {
        let hide = |url: &str| hide_query(url.as_ref());
        let held = ["https://host/get?id=1", "https://host/get/more"].map(hide);
        assert!(hide("https://host/get?id=2").is_err() && hide("https://host/get").is_err());
        assert!(hide("https://host/get?id=1").is_ok());
        assert_eq!(query("https://host/get").as_deref(), Some("id=1"));
        assert_eq!(query("https://host/get/more"), None);
        drop(held);
        assert!(hide("https://host/get?id=2").is_ok());
    }

    #[test]
    fn messages_lose_their_queries() {
        let message = redact_queries("Is 'https://host/a?sig=x' a file?\nTry http://h?y");
        assert_eq!(message, "Is 'https://host/a?...' a file?\nTry http://h?...");
    }
}
