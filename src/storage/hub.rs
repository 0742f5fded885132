//! Fetches a tokenizer from the Hugging Face Hub into the cache that `huggingface_hub` uses.
//!
//! ```text
//! models--ORG--NAME/refs/REVISION            the commit that a branch or tag last had
//! models--ORG--NAME/blobs/ETAG               the contents of a file
//! models--ORG--NAME/snapshots/COMMIT/FILE    a link to them
//! models--ORG--NAME/.no_exist/COMMIT/FILE    says that the commit has no such file
//! ```

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::bucket::Persistence;
use super::bucket::client::{WebResponse, web_request};
use super::paths::expand_home;
use crate::error::{Error, IoContext, Result};

const SCHEME: &str = "hf://";

/// The tokenizer, and the other files of a model that a build may read.
const FILES: [&str; 6] = [
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/tool_use.jinja",
];

/// The tokenizer of one commit of a model.
#[derive(Clone, Debug)]
pub(crate) struct HubTokenizer {
    /// The local folder with its files.
    pub folder: PathBuf,
    /// Its name, as in `hf://ORG/NAME@COMMIT`.
    pub pinned_name: String,
}

pub(crate) fn is_hub_name(path: &Path) -> bool {
    path.to_str().is_some_and(|name| name.starts_with(SCHEME))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Returns the user's folder for caches, as the XDG specification defines it.
pub(crate) fn user_cache_folder() -> PathBuf {
    let home = || std::env::home_dir().unwrap_or_else(std::env::temp_dir).join(".cache");
    variable("XDG_CACHE_HOME").map_or_else(home, PathBuf::from)
}

/// Returns the path in a variable, in which `~/` stands for the home folder.
fn path_variable(name: &str) -> Option<PathBuf> {
    Some(expand_home(variable(name)?.as_ref()))
}

fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Returns whether `name` is safe as a relative path and in a URL.
fn is_plain(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    name.split('/')
        .all(|part| !part.is_empty() && !part.starts_with('.') && part.chars().all(is_allowed))
}

struct Model<'a> {
    id: &'a str,
    /// The model's folder in the cache.
    folder: PathBuf,
    endpoint: String,
    token: Option<String>,
    is_offline: bool,
}

/// Returns the tokenizer that `name` stands for: `hf://ORG/NAME`, with an optional `@REVISION`.
pub(crate) fn fetch_tokenizer(name: &Path) -> Result<HubTokenizer> {
    let text = name.to_string_lossy();
    let text = text.trim_start_matches(SCHEME).trim_end_matches('/');
    let (id, revision) = text.split_once('@').unwrap_or((text, "main"));
    if !is_plain(id) || !is_plain(revision) || id.matches('/').count() > 1 {
        return Err(Error::usage(format!(
            "--tokenizer {} is not the name of a model. Write hf://ORG/NAME or hf://ORG/NAME@REVISION",
            name.display()
        )));
    }
    let home = path_variable("HF_HOME").unwrap_or_else(|| user_cache_folder().join("huggingface"));
    let cache = path_variable("HF_HUB_CACHE").or_else(|| path_variable("HUGGINGFACE_HUB_CACHE"));
    let saved_token =
        || fs::read_to_string(path_variable("HF_TOKEN_PATH").unwrap_or(home.join("token"))).ok();
    let is_on = |value: String| ["1", "on", "yes", "true"].contains(&&value.to_lowercase()[..]);
    let model = Model {
        id,
        folder: cache
            .unwrap_or(home.join("hub"))
            .join(format!("models--{}", id.replace('/', "--"))),
        endpoint: variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()),
        token: variable("HF_TOKEN").or_else(saved_token).map(|token| token.trim().into()),
        is_offline: variable("HF_HUB_OFFLINE").is_some_and(is_on),
    };
    let fetch = || {
        let commit = model.resolve(revision)?;
        FILES.iter().try_for_each(|file| model.fetch(&commit, file)).map(|()| commit)
    };
    let commit = fetch().io_context("fetch", name)?;
    let folder = model.folder.join("snapshots").join(&commit);
    if !folder.join(FILES[0]).exists() {
        let message = "this model has no tokenizer.json. Load its tokenizer with transformers, call \
             save_pretrained(FOLDER), and pass that folder";
        return Err(Error::input(name.display(), message));
    }
    Ok(HubTokenizer { folder, pinned_name: format!("{SCHEME}{id}@{commit}") })
}

/// Writes a file so that no other process sees half of it.
fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mode = fs::Permissions::from_mode(0o666);
    let mut draft = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
    draft.write_all(bytes).and_then(|()| draft.as_file().sync_all())?;
    Ok(draft.persist(path).map(drop)?)
}

impl Model<'_> {
    /// Requests a file, or only its headers. Returns the response also if the model lacks the file.
    fn request(
        &self,
        revision: &str,
        file: &str,
        is_head: bool,
        persistence: Persistence,
    ) -> io::Result<WebResponse> {
        if self.is_offline {
            let cause = format!(
                "{file} is not in the Hub's cache, and HF_HUB_OFFLINE is set. Unset it once"
            );
            return Err(io::Error::new(ErrorKind::NotConnected, cause));
        }
        let revision = if revision.contains('/') {
            utf8_percent_encode(revision, NON_ALPHANUMERIC).to_string()
        } else {
            revision.into()
        };
        let endpoint = self.endpoint.trim_end_matches('/');
        let mut path = format!("/{}/resolve/{revision}/{file}", self.id);
        let mut response = None;
        // A model that was renamed redirects within the Hub. A large file redirects to another host,
        // and the headers that matter are those of that redirect.
        for _ in 0..5 {
            let url = format!("{endpoint}{path}");
            let found =
                response.insert(web_request(&url, is_head, self.token.as_deref(), persistence)?);
            match found.headers.get("location").filter(|next| next.starts_with('/')) {
                Some(next) if !found.headers.contains_key("x-linked-etag") => path = next.clone(),
                _ => break,
            }
        }
        let response = response.expect("there was a request");
        let code = response.headers.get("x-error-code").map_or("", String::as_str);
        let (kind, cause) = match (response.status, code) {
            (..400, _) | (404, "EntryNotFound") => return Ok(response),
            (404, "") if file != FILES[0] => return Ok(response),
            (_, "RevisionNotFound") => {
                (ErrorKind::NotFound, "the model has no such revision".into())
            }
            (status, _) => (
                ErrorKind::PermissionDenied,
                format!(
                    "the Hub answered {status}. Check the model's name. For a private or gated model, \
                     set HF_TOKEN or run `hf auth login`"
                ),
            ),
        };
        Err(io::Error::new(kind, cause))
    }

    /// Returns the commit of `revision`. If the Hub cannot be reached, returns the one that it last had.
    fn resolve(&self, revision: &str) -> io::Result<String> {
        if is_commit(revision) {
            return Ok(revision.into());
        }
        let saved = self.folder.join("refs").join(revision);
        let known = fs::read_to_string(&saved).ok().filter(|commit| is_commit(commit));
        let persistence = if known.is_some() { Persistence::Brief } else { Persistence::Full };
        match self.request(revision, FILES[0], true, persistence) {
            Ok(mut response) => {
                let commit =
                    response.headers.remove("x-repo-commit").filter(|commit| is_commit(commit));
                let commit = commit.ok_or_else(|| {
                    io::Error::other("the answer names no commit. Check HF_ENDPOINT")
                })?;
                if known.as_ref() != Some(&commit) {
                    write_whole(&saved, commit.as_bytes())?;
                }
                Ok(commit)
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) =>
            {
                Err(error)
            }
            Err(error) => known.ok_or(error),
        }
    }

    /// Brings `file` into the cache, or records that the commit lacks it.
    fn fetch(&self, commit: &str, file: &str) -> io::Result<()> {
        let [link, absent] =
            ["snapshots", ".no_exist"].map(|name| self.folder.join(name).join(commit).join(file));
        // `transformers` fetches all of the later files that a model has, but does not record each
        // one that it lacks.
        if link.exists() || absent.exists() || self.is_offline && !FILES[..2].contains(&file) {
            return Ok(());
        }
        let head = self.request(commit, file, true, Persistence::Full)?;
        if head.status == 404 {
            return write_whole(&absent, b"");
        }
        let tag = head.headers.get("x-linked-etag").or(head.headers.get("etag"));
        let tag = tag.map(|tag| tag.trim_start_matches("W/").trim_matches('"'));
        let tag = tag.filter(|tag| is_plain(tag) && !tag.contains('/'));
        let tag =
            tag.ok_or_else(|| io::Error::other("the answer has no ETag. Check HF_ENDPOINT"))?;
        let blob = self.folder.join("blobs").join(tag);
        if !blob.exists() {
            let response = self.request(commit, file, false, Persistence::Full)?;
            if response.status != 200 {
                return Err(io::Error::other(format!(
                    "the Hub answered {} for {file}. Try again",
                    response.status
                )));
            }
            write_whole(&blob, &response.body)?;
        }
        fs::create_dir_all(link.parent().unwrap_or(&link))?;
        let up = "../".repeat(2 + file.matches('/').count());
        // A link that is there already points to a blob that was deleted, or is another process's.
        match std::os::unix::fs::symlink(format!("{up}blobs/{tag}"), &link) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            linked => linked,
        }
    }
}
