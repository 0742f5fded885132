//! Keeps rows on disk between count and encode, so that the text is read once and memory does not
//! follow the corpus.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Result;
use crate::cells::Cells;
use crate::error::IoContext;

/// Writes to one file take turns in the kernel, so threads use several.
const MAX_FILES: usize = 16;

/// Its files have no names: they vanish with the process.
#[derive(Debug)]
pub(super) struct Spill {
    folder: PathBuf,
    files: Vec<(File, AtomicU64)>,
}

/// Where the cells of one column of one block are.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    file: usize,
    start: u64,
    values: usize,
    lengths: usize,
    strings: usize,
    /// The length of its lists, if they all have one.
    pub length: Option<u32>,
}

impl Spill {
    pub fn new(folder: &Path, threads: usize) -> Result<Self> {
        let file =
            |_| Ok((tempfile::tempfile_in(folder).cannot("write", folder)?, AtomicU64::new(0)));
        Ok(Self {
            folder: folder.into(),
            files: (0..threads.min(MAX_FILES)).map(file).collect::<Result<_>>()?,
        })
    }

    pub fn put(&self, cells: &Cells) -> Result<Extent> {
        let number = rayon::current_thread_index().unwrap_or(0) % self.files.len();
        let (file, end) = &self.files[number];
        let Cells { values, lengths, strings, .. } = cells;
        let parts = [values.bytes(), bytemuck::cast_slice(lengths), bytemuck::cast_slice(strings)];
        let bytes: usize = parts.iter().map(|part| part.len()).sum();
        let start = end.fetch_add(bytes as u64, Ordering::Relaxed);
        let write = |at, part: &[u8]| file.write_all_at(part, at).map(|()| at + part.len() as u64);
        parts.into_iter().try_fold(start, write).cannot("write", &self.folder)?;
        let length = lengths.first().copied().filter(|first| lengths.iter().all(|n| n == first));
        let (values, lengths, strings) = (values.len(), lengths.len(), strings.len());
        Ok(Extent { file: number, start, values, lengths, strings, length })
    }

    /// Frees the space now, which takes time, rather than when the spill is dropped.
    pub fn release(&self) {
        self.files.iter().for_each(|(file, _)| _ = file.set_len(0));
    }

    /// Replaces `cells` by those of `extents`, joined.
    pub fn get(
        &self,
        extents: impl Iterator<Item = Extent> + Clone,
        cells: &mut Cells,
    ) -> Result<()> {
        let values = extents.clone().map(|extent| extent.values).sum();
        cells.values.resize(values);
        cells.lengths.resize(extents.clone().map(|extent| extent.lengths).sum(), 0);
        cells.strings.resize(extents.clone().map(|extent| extent.strings).sum(), 0);
        let width = cells.values.bytes().len() / values.max(1);
        let mut rooms = [
            cells.values.bytes_mut(),
            bytemuck::cast_slice_mut(&mut cells.lengths),
            bytemuck::cast_slice_mut(&mut cells.strings),
        ];
        for extent in extents {
            let mut start = extent.start;
            let sizes = [extent.values * width, extent.lengths * 4, extent.strings * 4];
            for (room, bytes) in rooms.iter_mut().zip(sizes) {
                let target =
                    room.split_off_mut(..bytes).expect("the cells were sized for all extents");
                self.files[extent.file]
                    .0
                    .read_exact_at(target, start)
                    .cannot("read", &self.folder)?;
                start += bytes as u64;
            }
        }
        Ok(())
    }
}
