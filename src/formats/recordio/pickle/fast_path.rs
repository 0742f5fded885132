//! The fast path for the most common pickles: samples of ids and lists of ids, as Python writes
//! them.
//!
//! It decodes bytes straight into column buffers. On anything else it gives up, and the general
//! [`Unpickler`](super::Unpickler) reads the record. For any input that it accepts, the two agree.

use wide::u8x16;

use crate::columns::{ColumnBuffer, Values};

/// The number of one- or two-byte ids, each with its opcode, that always fit in 64 bytes.
const RUN_IDS: usize = 21;

/// The fast-path decoder, which holds the sample layout that it expects.
#[derive(Debug)]
pub(crate) struct FastPath {
    /// Whether a sample is a tuple of fields, rather than a single field.
    pub is_multi_field: bool,
    /// For each field, whether it is a list, and its largest allowed value.
    pub fields: Vec<(bool, i32)>,
}

/// A cursor over a pickle. `bytes` continues past the pickle's end, so that look-ahead need not
/// stop there.
#[derive(Clone, Copy)]
struct Scanner<'a> {
    bytes: &'a [u8],
    position: usize,
    /// The largest value seen so far in the current field.
    max_value: u32,
}

impl FastPath {
    /// Decodes the pickle in `bytes[..size]` and appends it to `buffers`. Returns `None` if it
    /// gives up, and the caller must then roll back what was appended.
    #[inline(always)]
    pub fn push(&self, bytes: &[u8], size: usize, buffers: &mut [ColumnBuffer]) -> Option<()> {
        let mut scan = Scanner { bytes, position: 0, max_value: 0 };
        let has_short_tuples = scan.skip(0x80, 1);
        scan.skip(0x95, 8);
        let is_marked = self.is_multi_field && !(has_short_tuples && self.fields.len() <= 3);
        if is_marked {
            scan.expect(b'(')?;
        }
        for (&(is_list, limit), ColumnBuffer { values, lengths, .. }) in
            self.fields.iter().zip(buffers)
        {
            let Values::Int32(ids) = values else { return None };
            let before = ids.len();
            scan.max_value = 0;
            if is_list {
                scan.sequence(ids, size).map(|()| lengths.push((ids.len() - before) as u32))
            } else {
                scan.int().map(|id| ids.push(id))
            }?;
            (i64::from(scan.max_value) <= i64::from(limit)).then_some(())?;
        }
        if self.is_multi_field {
            scan.expect(if is_marked { b't' } else { 0x84 + self.fields.len() as u8 })?;
            scan.skip_memo_put()?;
        }
        scan.expect(b'.').filter(|()| scan.position == size)
    }
}

impl Scanner<'_> {
    /// Skips the next instruction and its `argument` bytes if it is `opcode`, and returns whether
    /// it was.
    #[inline(always)]
    fn skip(&mut self, opcode: u8, argument: usize) -> bool {
        let is_next = self.bytes.get(self.position) == Some(&opcode);
        if is_next {
            self.position += 1 + argument;
        }
        is_next
    }

    #[inline(always)]
    fn expect(&mut self, opcode: u8) -> Option<()> {
        self.skip(opcode, 0).then_some(())
    }

    /// Skips a store to the memo, if one is next. The fast path never loads from the memo.
    #[inline(always)]
    fn skip_memo_put(&mut self) -> Option<()> {
        if !self.skip(b'q', 1) && !self.skip(0x94, 0) && self.skip(b'p', 0) {
            let (index, used) = short_decimal(*self.bytes.get(self.position..)?.first_chunk()?)?;
            self.position += used;
            return (index <= 0xff).then_some(());
        }
        Some(())
    }

    /// Reads the next instruction if it pushes an integer. A negative value fails the caller's
    /// range check.
    #[inline(always)]
    fn int(&mut self) -> Option<i32> {
        let &[opcode, argument @ ..] = self.bytes.get(self.position..)?.first_chunk::<9>()?;
        let word = u64::from_le_bytes(argument) as u32;
        // Ids take one byte (`K`) or two (`M`) unpredictably, so avoid branching on the width.
        let wide = opcode.wrapping_sub(b'K');
        let (value, used) = match opcode {
            _ if wide & !2 == 0 => (word & (0xffff >> (8 - 4 * wide)), 1 + usize::from(wide / 2)),
            b'I' => short_decimal(argument).map(|(value, used)| (value as u32, used))?,
            b'J' => (word, 4),
            _ => return None,
        };
        // As unsigned, a negative value exceeds every limit.
        self.max_value = self.max_value.max(value);
        self.position += 1 + used;
        Some(value as i32)
    }

    /// Appends the next [`RUN_IDS`] integers, if each takes one or two bytes. Finding all `M`
    /// opcodes up front means that an id's position does not depend on loading the previous id.
    #[inline(always)]
    fn int_run(&mut self, ids: &mut Vec<i32>) -> Option<()> {
        let bytes: &[u8; 68] = self.bytes.get(self.position..)?.first_chunk()?;
        let find = |&lane: &[u8; 16]| u8x16::new(lane).simd_eq(u8x16::splat(b'M')).to_bitmask();
        let lanes = bytes.as_chunks().0.iter().rev();
        let mut wide = lanes.fold(0, |all, lane| all << 16 | u64::from(find(lane)));
        let mut run = [0; RUN_IDS];
        let mut at = 0;
        let mut odd = 0;
        let mut max_value = self.max_value;
        for id in &mut run {
            let word = u32::from_le_bytes(*bytes[at % 64..].first_chunk()?);
            let is_wide = wide as u32 & 1;
            let value = (word >> 8) & (0xff + 0xff00 * is_wide);
            odd |= word ^ (u32::from(b'K') + 2 * is_wide);
            (*id, max_value) = (value as i32, max_value.max(value));
            (at, wide) = (at + 2 + is_wide as usize, wide >> 2 >> is_wide);
        }
        (odd as u8 == 0).then_some(())?;
        (self.position, self.max_value) = (self.position + at, max_value);
        ids.extend_from_slice(&run);
        Some(())
    }

    /// Appends consecutive integers, up to the offset `end`, and returns their count.
    #[inline(never)]
    fn ints(&mut self, ids: &mut Vec<i32>, end: usize) -> usize {
        // Work on local copies, which can stay in registers.
        let mut scan = *self;
        let mut local_ids = std::mem::take(ids);
        let before = local_ids.len();
        while scan.position + 2 * RUN_IDS < end && scan.int_run(&mut local_ids).is_some() {}
        while scan.position < end
            && let Some(id) = scan.int()
        {
            local_ids.push(id);
        }
        (*self, *ids) = (scan, local_ids);
        ids.len() - before
    }

    /// Reads a list or tuple of integers and appends them to `ids`.
    #[inline(always)]
    fn sequence(&mut self, ids: &mut Vec<i32>, end: usize) -> Option<()> {
        let is_marked = self.skip(b'(', 0);
        if !self.skip(if is_marked { b'l' } else { b']' }, 0) {
            match self.ints(ids, end) {
                _ if is_marked => self.expect(b't')?,
                count @ 1..=3 => self.expect(0x84 + count as u8)?,
                _ => return None,
            }
            return self.skip_memo_put();
        }
        self.skip_memo_put()?;
        while self.position < end {
            let rest = &self.bytes[self.position..];
            match rest.first_chunk() {
                Some([b'(', b'K' | b'M' | b'J']) => {
                    self.position += 1;
                    self.ints(ids, end);
                    self.expect(b'e')?;
                }
                _ => {
                    let at = self.position;
                    let max_value = self.max_value;
                    match self.int().filter(|_| self.skip(b'a', 0)) {
                        Some(id) => ids.push(id),
                        None => {
                            (self.position, self.max_value) = (at, max_value);
                            break;
                        }
                    }
                }
            }
        }
        Some(())
    }
}

/// Parses a line of up to seven digits at the start of `head`. Returns its value and its length
/// including the LF. Does not branch on the number of digits, which varies unpredictably between
/// ids.
#[inline(always)]
fn short_decimal(head: [u8; 8]) -> Option<(i32, usize)> {
    const EACH: u64 = u64::MAX / 0xff;
    let digits = u64::from_le_bytes(head) ^ (EACH * b'0' as u64);
    let not_digits = (digits.wrapping_add(EACH * 0x76) | digits) & (EACH * 0x80);
    let count = not_digits.trailing_zeros() as usize / 8;
    if count == 0 || head.get(count) != Some(&b'\n') {
        return None;
    }
    // The first digit is in the lowest byte. Join neighbours into pairs, fours and all eight.
    let digits = digits << (64 - 8 * count);
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some(((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i32, count + 1))
}

#[cfg(test)]
mod tests {
    use shardc_reader::format::manifest::Type;

    use super::super::{Item, Unpickler};
    use super::*;

    /// Decodes a sample with the general unpickler. A scalar field becomes a list of one.
    fn by_unpickler(pickle: &[u8], flat: &FastPath) -> Option<Vec<Vec<i64>>> {
        let mut unpickler = Unpickler::default();
        let sample = [unpickler.load(pickle).ok()?];
        let fields = if flat.is_multi_field { unpickler.items(sample[0])? } else { &sample };
        let int = |item: &Item| if let Item::Int(int) = *item { Some(int) } else { None };
        let field = |(item, &(is_list, _)): (&Item, &(bool, i32))| {
            if is_list {
                unpickler.items(*item)?.iter().map(int).collect()
            } else {
                Some(vec![int(item)?])
            }
        };
        (fields.len() == flat.fields.len())
            .then(|| fields.iter().zip(&flat.fields).map(field).collect())?
    }

    #[test]
    fn fast_path_agrees_with_unpickler() {
        let list = (true, i32::MAX);
        let number = (false, i32::MAX);
        let long = [&b"\x80\x03]q\x00("[..], &b"KMMKMM\xff\xfeK\x07".repeat(12), b"e."].concat();
        let samples: [(&[u8], bool, &[_]); 7] = [
            (&long, false, &[list]),
            (b"(I2\nI1063\nI1234567\ntp1\n.", false, &[list]),
            (b"\x80\x03(K\x02M'\x04K_J\x01\x02\x03\x04tq\x00.", false, &[list]),
            (b"((lp1\nI7\naI80\naI1\ntp2\n.", true, &[list, number]),
            (b"\x80\x02]q\x01(K\x07M\x00\x01eK\x09aK\x01\x86q\x02.", true, &[list, number]),
            (b"\x80\x04\x95\0\0\0\0\0\0\0\0]\x94K\x01K\x02\x86\x94\x86\x94.", true, &[list, list]),
            (b"(K\x01]q\x00K\x02]K\x03atq\x01.", true, &[number, list, number, list]),
        ];
        let mut random = fastrand::Rng::with_seed(0);
        let mut changed_and_read = 0;
        for (sample, is_multi_field, fields) in samples {
            let flat = FastPath { is_multi_field, fields: fields.into() };
            for changes in (0..30_000).map(|case| case.min(1 + case % 3)) {
                let mut pickle = sample.to_vec();
                for _ in 0..changes {
                    let at = random.usize(..pickle.len());
                    let other = samples[random.usize(..samples.len())].0;
                    let bytes = (0..random.usize(..3)).map(|_| other[random.usize(..other.len())]);
                    pickle
                        .splice(at..at + usize::from(at % 2 == changes % 2), Vec::from_iter(bytes));
                }
                let mut buffers = vec![ColumnBuffer::new(Type::Int32); fields.len()];
                let read = flat.push(&[&pickle, sample].concat(), pickle.len(), &mut buffers);
                assert!(read.is_some() || changes > 0, "{}", pickle.escape_ascii());
                if read.is_some() {
                    let ids = buffers
                        .iter()
                        .map(|buffers| bytemuck::cast_slice::<_, i32>(buffers.values.bytes()));
                    let ids = ids.map(|ids| ids.iter().map(|&id| id.into()).collect()).collect();
                    assert_eq!(
                        Some(ids),
                        by_unpickler(&pickle, &flat),
                        "{}",
                        pickle.escape_ascii()
                    );
                    changed_and_read += usize::from(pickle != sample);
                }
            }
        }
        assert!(changed_and_read > 1000);
    }
}
