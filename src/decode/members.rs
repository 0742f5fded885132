//! Replaces an archive in the listing with its members, so that the rules for data files, splits
//! and classes treat it like a folder.

use std::collections::HashMap;
use std::sync::Arc;

use rayon::prelude::*;
use shardc_reader::format::Checksum;

use super::archive::relative_to;
use super::spool::{Contents, CopyMode, Spooler};
use crate::error::{Error, Result};
use crate::input::{Archive, Input, InputSet, Listing, RecordError, Root, RootKind, SkippedFiles};
use crate::options::Format;
use crate::progress::Stage;

/// How a kind of dataset needs to access the files in an archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ArchiveAccess {
    /// In the archive's order. If all members end up in one split, they are read straight from the
    /// archive, which takes no scratch space.
    Streamed,
    /// Unpacked, in byte order of their names.
    Sorted,
    /// Like `Sorted`, but a single compressed file is unpacked too, for random access.
    Seekable,
}

impl Listing {
    /// Replaces each archive that `is_wanted` picks with its members.
    pub fn expand_archives(
        &mut self,
        access: ArchiveAccess,
        spooler: Spooler,
        is_wanted: impl Fn(&Input) -> bool + Sync,
    ) -> Result<()> {
        let files = self.roots.iter().enumerate().flat_map(|(number, root)| {
            let may_open =
                |file: &Input| file.listed.error.is_none() && file.listed.archive.is_none();
            let files = root.files.iter().enumerate();
            let is_wanted = &is_wanted;
            files
                .filter(move |(_, file)| may_open(file) && is_wanted(file))
                .map(move |(at, file)| ((number, at), file))
        });
        let files = Vec::from_iter(files);
        let packings = files.par_iter().map(|(_, file)| file.check_packed()).collect::<Vec<_>>();
        let mut packed = Vec::new();
        let mut outcomes = HashMap::new();
        for ((position, file), packing) in files.into_iter().zip(packings) {
            match packing? {
                Ok(true) => packed.push((position, file)),
                // With streamed access, the file is instead rejected later, when it is read.
                Err(error) if access != ArchiveAccess::Streamed => {
                    _ = outcomes.insert(position, Err(error))
                }
                _ => {}
            }
        }
        if !packed.is_empty() {
            spooler.progress.start(Stage::Load, packed.iter().map(|(_, file)| file.size).sum());
        }
        let opened: Vec<_> =
            packed.par_iter().map(|(_, file)| list_or_unpack(file, access, spooler)).collect();
        for ((position, _), contents) in packed.into_iter().zip(opened) {
            outcomes.insert(position, Ok(contents?));
        }
        if outcomes.is_empty() {
            return Ok(());
        }
        for (number, root) in self.roots.iter_mut().enumerate() {
            for (at, mut file) in std::mem::take(&mut root.files).into_iter().enumerate() {
                match outcomes.remove(&(number, at)) {
                    Some(Ok(contents)) if !contents.files.is_empty() => {
                        self.skipped_files.merge(root.add_contents(file, contents));
                        continue;
                    }
                    Some(Ok(Contents { error: Some(error @ RecordError::NotText(_)), .. }))
                        if access == ArchiveAccess::Sorted && file.listed.is_exact_path =>
                    {
                        let message = format!("{error}. Pass a folder, or a tar or zip archive");
                        return Err(Error::input(&file.origin, message));
                    }
                    Some(Err(error)) => file.listed.error = Some(error.into()),
                    _ => {}
                }
                root.files.push(file);
            }
        }
        Ok(())
    }
}

fn list_or_unpack(packed: &Input, access: ArchiveAccess, spooler: Spooler) -> Result<Contents> {
    if access == ArchiveAccess::Streamed {
        let names = spooler.read(packed, CopyMode::ListOnly)?;
        let is_columnar =
            |file: &Input| file.origin.format_from_extension() == Some(Format::Parquet);
        if names.extras.links.is_empty() && !names.files.iter().any(is_columnar) {
            return Ok(names);
        }
        return spooler.unpack(packed, CopyMode::Members);
    }
    let mode =
        if access == ArchiveAccess::Seekable { CopyMode::MembersOrFile } else { CopyMode::Members };
    let mut contents = spooler.unpack(packed, mode)?;
    contents.files.sort_by(|a, b| a.origin.name.cmp(&b.origin.name));
    Ok(contents)
}

impl Root {
    /// Adds the contents of `packed`, which was one of this root's files. Returns the skipped
    /// members.
    fn add_contents(&mut self, packed: Input, contents: Contents) -> SkippedFiles {
        let Contents { mut files, is_archive, extras, .. } = contents;
        if !is_archive {
            self.files.extend(
                files.into_iter().map(|file| Input { is_explicit: packed.is_explicit, ..file }),
            );
            return extras.skipped_files;
        }
        let wanted = packed.member.clone().unwrap_or_default();
        if self.is_file() {
            let is_inside = |file: &Input| {
                relative_to(file.name_in(&packed), &wanted).is_some_and(|rest| !rest.is_empty())
            };
            let is_folder = !wanted.is_empty() && files.iter().all(is_inside);
            let origin =
                packed.origin.member(&if is_folder { format!("{wanted}/") } else { String::new() });
            self.kind = if is_folder { RootKind::Folder } else { RootKind::Archive };
            self.prefix_len = origin.name.len();
            self.display_name =
                origin.display_name.trim_end_matches("::").trim_end_matches('/').to_owned();
        }
        let (listed_only, skipped_files) = match files[0].spooled_at {
            Some(_) => (None, extras.skipped_files),
            None => (Some((files.len(), extras.skipped_files)), SkippedFiles::default()),
        };
        let archive = Arc::new(Archive { packed, markers: extras.markers, listed_only });
        for file in &mut files {
            let name = file.name_in(&archive.packed);
            let hash = Checksum::of(name.as_bytes()).0;
            let is_exact_path = name == wanted;
            file.listed.file_id ^= hash;
            file.listed.is_exact_path = is_exact_path;
            file.listed.archive = Some(archive.clone());
        }
        self.files.extend(files);
        skipped_files
    }
}

impl InputSet {
    /// Makes the members that were only listed readable. If all members of an archive go to one
    /// split, the archive replaces them and is streamed. Otherwise it is unpacked.
    pub fn resolve_listed_members(&mut self, spooler: Spooler) -> Result<()> {
        let listed_in = |input: &Input| {
            input.listed.archive.clone().filter(|archive| archive.listed_only.is_some())
        };
        let mut members = HashMap::<_, Vec<usize>>::new();
        let mut archives = Vec::new();
        for (number, archive) in
            self.inputs.iter().enumerate().filter_map(|(n, i)| Some((n, listed_in(i)?)))
        {
            let indices = members.entry(Arc::as_ptr(&archive)).or_default();
            archives.extend(indices.is_empty().then_some(archive));
            indices.push(number);
        }
        let mut is_dropped = vec![false; self.inputs.len()];
        for archive in archives {
            let Archive { packed, listed_only: Some((count, skipped_files)), .. } = &*archive
            else {
                continue;
            };
            let numbers = &members[&Arc::as_ptr(&archive)];
            let first = &self.inputs[numbers[0]];
            if numbers.len() == *count
                && numbers.iter().all(|&n| self.inputs[n].split == first.split)
            {
                let mut whole = Input { split: first.split, ..packed.clone() };
                let length = first.origin.name.len() - first.name_in(packed).len() - "::".len();
                whole.origin.name = first.origin.name[..length].into();
                numbers[1..].iter().for_each(|&number| is_dropped[number] = true);
                self.inputs[numbers[0]] = whole;
                continue;
            }
            self.skipped_files.merge(skipped_files.clone());
            spooler.progress.start(Stage::Load, packed.size);
            let contents = spooler.unpack(packed, CopyMode::Members)?;
            let copies = contents.files.iter().map(|copy| (&copy.origin.display_name, copy));
            let mut copies: HashMap<_, _> = copies.collect();
            for &number in numbers {
                let input = &mut self.inputs[number];
                match copies.remove(&input.origin.display_name) {
                    Some(copy) => {
                        (input.path, input.size, input.spooled_at) =
                            (copy.path.clone(), copy.size, copy.spooled_at)
                    }
                    // An earlier member with the same name has taken the copy.
                    None => is_dropped[number] = true,
                }
            }
        }
        let mut is_dropped = is_dropped.into_iter();
        self.inputs.retain(|_| is_dropped.next() == Some(false));
        Ok(())
    }
}
