//! Keeps what a build has listed, so that asking about each of a million files costs no request.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::sync::Mutex;

use super::{Depth, Listed, Object, REQUESTS_AT_ONCE, WORK, client, in_parallel, watched};
use crate::error::{IoContext, Result};
use crate::storage::url::Url;
use crate::util::{PerProcess, lock};

/// The files by which a folder on a web server is recognised: that of a dataset, and of a model.
const WEB_FOLDER_FILES: [&str; 2] = ["manifest.json", "tokenizer.json"];

/// What has one name. A bucket may have both an object `a` and a folder `a/`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Node {
    pub object: Option<Object>,
    pub is_folder: bool,
}

const FOLDER: Node = Node { object: None, is_folder: true };

type Folder = BTreeMap<String, Node>;

#[derive(Default)]
struct Known {
    /// The folders whose entries are all known.
    folders: HashMap<Url, Folder>,
    /// The listings that `folders` came from.
    listed: Vec<(Url, Depth)>,
    /// What was asked for by name. `None` if there is nothing.
    singles: HashMap<Url, Option<Node>>,
}

static KNOWN: PerProcess<Mutex<Known>> = PerProcess::new();

pub(super) fn forget() {
    *lock(KNOWN.get()) = Known::default();
}

/// Lists every known folder again, so that later answers show any change.
pub(crate) fn refresh() -> Result<()> {
    let listed = std::mem::take(&mut *lock(KNOWN.get())).listed;
    listed.into_iter().try_for_each(|(folder, depth)| {
        let path = folder.path();
        watched(&path, false, || children(&folder, depth)).map(drop).io_context("list", &path)
    })
}

/// Returns whether other processes may be adding files at `url`. Those files never change.
fn is_work(url: &Url) -> bool {
    url.key.split('/').any(|part| part == WORK)
}

fn not_found() -> io::Error {
    io::Error::new(ErrorKind::NotFound, "there is no such object or prefix")
}

impl Known {
    /// Returns what is at `url`, or `None` if that is not known.
    fn get(&self, url: &Url) -> Option<Option<Node>> {
        if let Some(&single) = self.singles.get(url) {
            return Some(single);
        }
        let (parent, name) = url.parent().filter(|_| !is_work(url))?;
        match self.folders.get(&parent) {
            Some(folder) => Some(folder.get(name).copied()),
            None => self.lacks_folder(&parent).then_some(None),
        }
    }

    /// Returns whether a listing shows that there is no folder at `url`.
    fn lacks_folder(&self, url: &Url) -> bool {
        url.parent().is_some_and(|(parent, name)| match self.folders.get(&parent) {
            Some(folder) => folder.get(name).is_none_or(|node| !node.is_folder),
            None => self.lacks_folder(&parent),
        })
    }
}

/// Returns what is at `url`.
pub(super) fn find(url: &Url) -> io::Result<Node> {
    if let Some(known) = lock(KNOWN.get()).get(url) {
        return known.ok_or_else(not_found);
    }
    let found = if url.key.is_empty() { Err(not_found()) } else { client::head(url).wait() };
    let node = match found {
        // A web server answers for a folder with a page that lists it.
        Ok(object) if url.is_web() && object.is_html && !url.key.contains(".htm") => Ok(FOLDER),
        // Some stores answer for a folder as for an empty object.
        Ok(object) if object.size == 0 && !url.is_web() && find_folder(url).is_ok() => Ok(FOLDER),
        Ok(object) => Ok(Node { object: Some(object), is_folder: false }),
        Err(error) if error.kind() == ErrorKind::NotFound => find_folder(url),
        // A policy may allow the keys below a prefix, but not the prefix as a key.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            find_folder(url).or(Err(error))
        }
        Err(error) => Err(error),
    };
    match &node {
        Ok(node) => _ = lock(KNOWN.get()).singles.insert(url.clone(), Some(*node)),
        Err(error) if error.kind() == ErrorKind::NotFound && !is_work(url) => {
            lock(KNOWN.get()).singles.insert(url.clone(), None);
        }
        Err(_) => {}
    }
    node
}

/// Fails unless there is a folder at `url`.
pub(super) fn find_folder(url: &Url) -> io::Result<Node> {
    if !url.is_web() {
        let is_empty = client::list(url, Depth::Any).wait()?.is_empty();
        return if is_empty && !url.key.is_empty() { Err(not_found()) } else { Ok(FOLDER) };
    }
    for name in WEB_FOLDER_FILES {
        match client::head(&url.join(name)).wait() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            found => return found.map(|_| FOLDER),
        }
    }
    Err(not_found())
}

/// Lists `folder`. An object that only marks a folder, as `a/` does, is returned as that folder.
pub(super) fn list_now(folder: &Url, depth: Depth) -> io::Result<Listed> {
    let mut listed = client::list(folder, depth).wait()?;
    if depth != Depth::All {
        return Ok(listed);
    }
    // The library drops the slash at the end of a key, so a marker looks like an empty object.
    let parents = listed
        .objects
        .iter()
        .flat_map(|(name, _)| name.match_indices('/').map(move |(slash, _)| &name[..slash]));
    let parents = HashSet::<_>::from_iter(parents);
    let empty = listed.objects.iter().filter(|(_, object)| object.size == 0).map(|(name, _)| name);
    let (markers, doubtful): (Vec<_>, Vec<_>) =
        empty.cloned().partition(|name| parents.contains(&name[..]));
    let mut markers = HashSet::<_>::from_iter(markers);
    let requests = doubtful.iter().map(|name| client::head(&folder.join(name)));
    for (name, found) in doubtful.iter().zip(in_parallel(requests, REQUESTS_AT_ONCE)) {
        match found {
            Err(error) if error.kind() == ErrorKind::NotFound => _ = markers.insert(name.clone()),
            found => _ = found?,
        }
    }
    listed.objects.retain(|(name, object)| object.size > 0 || !markers.contains(name));
    listed.folders.extend(markers);
    Ok(listed)
}

/// Returns the entries of `folder`. If they are not known, lists it to this `depth`.
pub(super) fn children(folder: &Url, depth: Depth) -> io::Result<Folder> {
    if let Some(entries) = lock(KNOWN.get()).folders.get(folder).filter(|_| !is_work(folder)) {
        return Ok(entries.clone());
    }
    let Listed { objects, folders } = list_now(folder, depth)?;
    let files = objects.into_iter().map(|(name, object)| (name, Some(object)));
    let mut tree = HashMap::from([(folder.clone(), Folder::new())]);
    for (name, object) in files.chain(folders.into_iter().map(|name| (name, None))) {
        let mut url = folder.join(&name);
        let mut object = object;
        if object.is_none() && depth == Depth::All {
            tree.entry(url.clone()).or_default();
        }
        while let Some((parent, name)) = url.parent().filter(|_| url != *folder) {
            let node = tree.entry(parent.clone()).or_default().entry(name.into()).or_default();
            match object.take() {
                Some(object) => node.object = Some(object),
                None if node.is_folder => break,
                None => node.is_folder = true,
            }
            url = parent;
        }
    }
    let entries = tree[folder].clone();
    let mut known = lock(KNOWN.get());
    if is_work(folder) {
        known.singles.extend(entries.iter().map(|(name, &node)| (folder.join(name), Some(node))));
    } else {
        known.folders.extend(tree);
        known.listed.push((folder.clone(), depth));
    }
    Ok(entries)
}
