//! Makes archives as good as folders: their members are listed before any is compiled, and are read
//! in byte order and in parallel. For that each archive is unpacked into one scratch file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::archive::below;
use super::{Input, Listing, Loading, PassedOver, Peeled, Root, Unpacker};
use crate::error::IoContext;
use crate::{Error, Result};

impl Listing {
    /// Replaces each argument that is an archive by its members.
    pub fn open_archives(
        &mut self,
        unpacker: &Unpacker,
        scratch: &Path,
        loading: &dyn Loading,
    ) -> Result<()> {
        for (number, root) in self.roots.iter_mut().enumerate().filter(|(_, root)| root.is_file()) {
            let spool = scratch.join(format!("archive-{number}"));
            open(root, unpacker, &spool, loading, &mut self.passed_over)?;
        }
        Ok(())
    }
}

fn open(
    root: &mut Root,
    unpacker: &Unpacker,
    spool: &Path,
    loading: &dyn Loading,
    passed_over: &mut PassedOver,
) -> Result<()> {
    let archive = &root.files[0];
    let wanted = archive.member.as_deref().unwrap_or("");
    let file = File::create_new(spool).cannot("write", spool)?;
    let mut out = Watched { inner: BufWriter::with_capacity(1 << 20, file), failed: None };
    let (mut members, mut end, mut is_folder) = (Vec::new(), 0, !wanted.is_empty());
    let mut fault = None;
    let mut copy = |file: Peeled| {
        let Some(name) = file.member else {
            fault = file.fault();
            return Ok(());
        };
        is_folder &= below(name, wanted).is_some_and(|rest| !rest.is_empty());
        let origin = file.origin.clone();
        let size = io::copy(&mut file.bytes(), &mut out)?;
        let (path, spooled_at) = (spool.into(), Some(end));
        members.push(Input { origin, path, size, spooled_at, ..Input::default() });
        end += size;
        Ok(())
    };
    loading.begin(archive.size);
    let on_read = |bytes| loading.advance(bytes);
    let read = unpacker.layers(archive, &on_read, &mut copy).read(archive.open(0..archive.size)?);
    out.failed.map_or_else(|| out.inner.flush(), Err).cannot("write", spool)?;
    passed_over.merge(read?);
    if let Some(fault) = fault {
        return Err(Error::input(
            &archive.origin,
            format!("{fault}. Give a folder, or a tar or zip archive"),
        ));
    } else if members.is_empty() {
        return Ok(());
    }
    // As when a tar archive is unpacked, the last member of a name replaces the others.
    members.reverse();
    members.sort_by(|a, b| a.origin.name.cmp(&b.origin.name));
    members.dedup_by(|earlier, later| {
        let is_replaced = earlier.origin.name == later.origin.name;
        if is_replaced {
            passed_over.add(&earlier.origin, "a later member has its name");
        }
        is_replaced
    });
    let folder = if is_folder { format!("{wanted}/") } else { String::new() };
    let origin = archive.origin.member(&folder);
    let shown = origin.shown.trim_end_matches("::").to_owned();
    (root.below, root.shown, root.files) = (Some(origin.name.len()), shown, members);
    Ok(())
}

/// Keeps a failure to write apart from a failure to read.
struct Watched<W> {
    inner: W,
    failed: Option<io::Error>,
}

impl<W: Write> Write for Watched<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write_all(bytes).map(|()| bytes.len()).map_err(|error| {
            self.failed = Some(error);
            io::Error::other("the copy failed")
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
