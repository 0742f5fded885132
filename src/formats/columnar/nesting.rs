//! Rejects Parquet schemas that nest too deeply. The `parquet` crate parses a schema recursively,
//! and a stack overflow cannot be caught, so this module first scans the schema in the footer's
//! compact Thrift.

use bytes::Bytes;
use parquet::file::reader::ChunkReader;

/// The maximum depth of a schema. A struct counts as one level, and a list or a map as two.
const MAX_LEVELS: usize = 100;
/// The maximum nesting of the Thrift values that are skipped, as in the `parquet` crate.
const MAX_SKIP_DEPTH: u8 = 64;
const SCHEMA_FIELD: i64 = 2;
const CHILDREN_FIELD: i64 = 5;

fn footer(file: &impl ChunkReader) -> Option<Bytes> {
    let end = file.len().checked_sub(8)?;
    let length = u32::from_le_bytes(*file.get_bytes(end, 4).ok()?.first_chunk()?);
    file.get_bytes(end.checked_sub(length.into())?, length as usize).ok()
}

/// Fails if the schema nests deeper than [`MAX_LEVELS`]. A malformed file passes, so that the
/// `parquet` crate can report what is wrong with it.
pub(crate) fn check_nesting(file: &impl ChunkReader) -> Result<(), String> {
    // The number of children still to come in each open group.
    let mut open = Vec::new();
    let mut deepest = 0;
    ThriftReader(&footer(file).unwrap_or_default()).schema(|children| {
        if let Some(remaining) = open.last_mut() {
            *remaining -= 1;
        }
        if children > 0 {
            open.push(children);
        }
        deepest = deepest.max(open.len());
        while open.pop_if(|remaining| *remaining == 0).is_some() {}
    });
    if deepest > MAX_LEVELS {
        Err(format!("the columns are nested deeper than the limit of {MAX_LEVELS} levels"))
    } else {
        Ok(())
    }
}

/// A minimal reader of Thrift's compact protocol. Methods return `None` on malformed input.
struct ThriftReader<'a>(&'a [u8]);

impl ThriftReader<'_> {
    /// Calls `visit` with the number of children of each schema element, depth first.
    fn schema(&mut self, mut visit: impl FnMut(i64)) -> Option<()> {
        let mut id = 0;
        while let Some(ty) = self.field(&mut id)? {
            if id == SCHEMA_FIELD {
                return (0..self.list()?.0).try_for_each(|_| self.children().map(&mut visit));
            }
            self.skip(ty, MAX_SKIP_DEPTH)?;
        }
        None
    }

    fn children(&mut self) -> Option<i64> {
        let mut id = 0;
        let mut children = 0;
        while let Some(ty) = self.field(&mut id)? {
            match id {
                CHILDREN_FIELD => children = self.signed()?,
                _ => self.skip(ty, MAX_SKIP_DEPTH)?,
            }
        }
        Some(children)
    }

    /// Reads a field header, updates `id` to that field's id, and returns its type. Returns
    /// `Some(None)` at the end of the struct.
    fn field(&mut self, id: &mut i64) -> Option<Option<u8>> {
        let head = *self.0.split_off_first()?;
        *id = match (head >> 4, head & 15) {
            (_, 0) => return Some(None),
            (0, _) => self.signed()?,
            (step, _) => id.wrapping_add(step.into()),
        };
        Some(Some(head & 15))
    }

    /// Reads a list header, and returns the length and the item type.
    fn list(&mut self) -> Option<(u64, u8)> {
        let head = *self.0.split_off_first()?;
        Some((if head >> 4 == 15 { self.unsigned()? } else { (head >> 4).into() }, head & 15))
    }

    fn skip(&mut self, ty: u8, depth: u8) -> Option<()> {
        let depth = depth.checked_sub(1)?;
        let mut id = 0;
        // A Boolean field is stored in its type code, but a Boolean item takes a byte.
        let item = |reader: &mut Self, ty: u8| reader.skip(ty.max(3), depth);
        match ty {
            1 | 2 => {}
            3 => self.skip_bytes(1)?,
            4..=6 => _ = self.unsigned()?,
            7 => self.skip_bytes(8)?,
            8 => self.unsigned().and_then(|bytes| self.skip_bytes(bytes))?,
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
            13 => self.skip_bytes(16)?,
            _ => return None,
        }
        Some(())
    }

    fn skip_bytes(&mut self, bytes: u64) -> Option<()> {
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
