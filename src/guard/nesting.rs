//! How deep a Parquet schema goes. The `parquet` crate follows one by recursion, and an overflow of
//! the stack cannot be caught. So its place in the footer, which is compact Thrift, is walked first.

use bytes::Bytes;
use parquet::file::reader::ChunkReader;

/// A struct is one level, and a list or a map two.
const MAX_LEVELS: usize = 100;
/// Of Thrift's own structs, as in the crate.
const MAX_SKIPPED: u8 = 64;
const SCHEMA_FIELD: i64 = 2;
const CHILDREN_FIELD: i64 = 5;

fn footer(file: &impl ChunkReader) -> Option<Bytes> {
    let end = file.len().checked_sub(8)?;
    let length = u32::from_le_bytes(*file.get_bytes(end, 4).ok()?.first_chunk()?);
    file.get_bytes(end.checked_sub(length.into())?, length as usize).ok()
}

/// A file that is malformed passes: the crate says what is wrong with it.
pub(crate) fn check_nesting(file: &impl ChunkReader) -> Result<(), String> {
    // For each group that is open, the children that it still lacks.
    let (mut open, mut deepest) = (Vec::new(), 0);
    Thrift(&footer(file).unwrap_or_default()).schema(|children| {
        if let Some(lacking) = open.last_mut() {
            *lacking -= 1;
        }
        if children > 0 {
            open.push(children);
        }
        deepest = deepest.max(open.len());
        while open.pop_if(|lacking| *lacking == 0).is_some() {}
    });
    match deepest > MAX_LEVELS {
        true => Err(format!("its columns nest deeper than the limit of {MAX_LEVELS} levels")),
        false => Ok(()),
    }
}

struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    /// Calls `visit` with the number of children of each element, depth first.
    fn schema(&mut self, mut visit: impl FnMut(i64)) -> Option<()> {
        let mut id = 0;
        while let Some(ty) = self.field(&mut id)? {
            if id == SCHEMA_FIELD {
                return (0..self.list()?.0).try_for_each(|_| self.children().map(&mut visit));
            }
            self.skip(ty, MAX_SKIPPED)?;
        }
        None
    }

    fn children(&mut self) -> Option<i64> {
        let (mut id, mut children) = (0, 0);
        while let Some(ty) = self.field(&mut id)? {
            match id {
                CHILDREN_FIELD => children = self.signed()?,
                _ => self.skip(ty, MAX_SKIPPED)?,
            }
        }
        Some(children)
    }

    /// The type of a struct's next field, if it has one. `id` goes from the last one's to this one's.
    fn field(&mut self, id: &mut i64) -> Option<Option<u8>> {
        let head = *self.0.split_off_first()?;
        *id = match (head >> 4, head & 15) {
            (_, 0) => return Some(None),
            (0, _) => self.signed()?,
            (step, _) => id.wrapping_add(step.into()),
        };
        Some(Some(head & 15))
    }

    /// Its length, and the type of its items.
    fn list(&mut self) -> Option<(u64, u8)> {
        let head = *self.0.split_off_first()?;
        Some((if head >> 4 == 15 { self.unsigned()? } else { (head >> 4).into() }, head & 15))
    }

    fn skip(&mut self, ty: u8, depth: u8) -> Option<()> {
        let (depth, mut id) = (depth.checked_sub(1)?, 0);
        // A field's type holds a Boolean, but an item has a byte for it.
        let item = |own: &mut Self, ty: u8| own.skip(ty.max(3), depth);
        match ty {
            1 | 2 => {}
            3 => self.pass(1)?,
            4..=6 => _ = self.unsigned()?,
            7 => self.pass(8)?,
            8 => self.unsigned().and_then(|bytes| self.pass(bytes))?,
            9 | 10 => self.list().and_then(|(n, ty)| (0..n).try_for_each(|_| item(self, ty)))?,
            11 => {
                let pairs = self.unsigned()?;
                let types = if pairs > 0 { *self.0.split_off_first()? } else { 0 };
                (0..pairs).try_for_each(|_| item(self, types >> 4).and(item(self, types & 15)))?;
            }
            12 => {
                while let Some(ty) = self.field(&mut id)? {
                    self.skip(ty, depth)?;
                }
            }
            13 => self.pass(16)?,
            _ => return None,
        }
        Some(())
    }

    fn pass(&mut self, bytes: u64) -> Option<()> {
        self.0.split_off(..usize::try_from(bytes).ok()?).map(drop)
    }

    fn unsigned(&mut self) -> Option<u64> {
        let bytes = self.0.split_off(..=self.0.iter().position(|&byte| byte < 0x80)?)?;
        Some(bytes.iter().rev().fold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f)))
    }

    fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }
}
