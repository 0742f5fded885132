//! Reads a pickle as data, without running any code.
//!
//! A pickle is a program for a stack machine. [`Unpickler`] implements only the instructions that
//! build numbers, strings, tuples and lists, and recognizes a few NumPy globals as patterns.
//! Nothing is imported or called, nothing recurses, and each instruction adds at most one item.

mod fast_path;
mod literal;
mod objects;

use std::ops::Range;

use crate::formats::number::NumberType;
use objects::{Global, Ndarray};

pub(crate) use fast_path::FastPath;

/// The maximum number of marks that may be open at once.
const MAX_DEPTH: usize = 32;
/// The maximum ratio of decoded size to pickle size. A pickle can repeat values through its memo.
const MAX_GROWTH: usize = 256;
/// The maximum number of instructions in a pickle. Each may take tens of bytes of memory.
const MAX_STEPS: usize = 1 << 24;

/// A decoded value. Strings, containers and arrays are stored in the [`Unpickler`], and referred to
/// by range or index.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Item {
    /// An integer or a bool.
    Int(i64),
    Float(f64),
    None,
    Bytes(Span),
    Text(Span),
    Tuple(Span),
    List(u32),
    Dict,
    Global(Global),
    Dtype(u32),
    Array(u32),
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span(u32, u32);

impl Span {
    fn range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum PickleError {
    /// The bytes are not a valid pickle.
    Malformed,
    /// The pickle is more than plain data. The string completes the sentence "the pickle ...".
    Unsupported(String),
}

type Result<T = (), E = PickleError> = std::result::Result<T, E>;

/// A restricted pickle stack machine. Its buffers are reused from one pickle to the next.
#[derive(Debug, Default)]
pub(crate) struct Unpickler {
    stack: Vec<Item>,
    marks: Vec<usize>,
    memo: Vec<Option<Item>>,
    /// The items of all tuples.
    tuples: Vec<Item>,
    /// The lists, of which only the first `list_count` are in use.
    lists: Vec<Vec<Item>>,
    list_count: usize,
    /// The bytes of all strings.
    strings: Vec<u8>,
    /// The NumPy dtypes, each with whether it is big-endian.
    dtypes: Vec<(NumberType, bool)>,
    arrays: Vec<Option<Ndarray>>,
    /// The maximum number of bytes or numbers in the decoded sample.
    pub budget: usize,
}

/// The unread bytes of a pickle.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or(PickleError::Malformed)?;
        self.0 = rest;
        Ok(*first)
    }

    /// Reads a little-endian unsigned integer of `N` bytes.
    #[inline(always)]
    fn number<const N: usize>(&mut self) -> Result<usize> {
        let mut bytes = [0; 8];
        bytes[..N].copy_from_slice(&self.take::<N>()?);
        Ok(u64::from_le_bytes(bytes) as usize)
    }

    /// Reads a byte string that is prefixed by an `N`-byte length.
    fn length_prefixed<const N: usize>(&mut self) -> Result<&'a [u8]> {
        let length = self.number::<N>()?;
        self.0.split_off(..length).ok_or(PickleError::Malformed)
    }

    fn line(&mut self) -> Result<&'a [u8]> {
        let end = memchr::memchr(b'\n', self.0).ok_or(PickleError::Malformed)?;
        let line = &self.0[..end];
        self.0 = &self.0[end + 1..];
        Ok(line)
    }

    /// Reads a line and parses it as an integer.
    fn decimal(&mut self) -> Result<i64> {
        literal::decimal(self.line()?)
    }
}

impl Unpickler {
    /// Decodes `pickle`. The returned item is valid until the next call.
    #[inline]
    pub fn load(&mut self, pickle: &[u8]) -> Result<Item> {
        self.clear();
        self.budget = (pickle.len() * MAX_GROWTH).min(crate::util::MAX_RECORD);
        let mut rest = Cursor(pickle);
        for _ in 0..MAX_STEPS {
            let [opcode] = rest.take()?;
            match opcode {
                b'K' => self.stack.push(Item::Int(rest.number::<1>()? as i64)),
                b'M' => self.stack.push(Item::Int(rest.number::<2>()? as i64)),
                b'I' | b'L' => self.stack.push(Item::Int(rest.decimal()?)),
                b'J' => self.stack.push(Item::Int(i32::from_le_bytes(rest.take()?).into())),
                b'G' => self.stack.push(Item::Float(f64::from_be_bytes(rest.take()?))),
                b'(' if self.marks.len() < MAX_DEPTH => self.marks.push(self.stack.len()),
                b't' => self.pop_mark().map(|start| self.tuple(start))?,
                0x85..=0x87 => {
                    self.start_of_top(usize::from(opcode - 0x84)).map(|at| self.tuple(at))?
                }
                b']' => self.list(self.stack.len()),
                b'l' => self.pop_mark().map(|start| self.list(start))?,
                b'a' => self.append(self.start_of_top(1)?)?,
                b'e' => self.pop_mark().and_then(|start| self.append(start))?,
                b'p' => self.memo_put(rest.decimal()? as usize, pickle)?,
                b'q' => self.memo_put(rest.number::<1>()?, pickle)?,
                0x94 => self.memo_put(self.memo.len(), pickle)?,
                0x80 => _ = rest.take::<1>()?,
                0x95 => _ = rest.take::<8>()?,
                b'.' => {
                    return match self.stack[..] {
                        [value] if rest.0.is_empty() && self.marks.is_empty() => Ok(value),
                        _ => Err(PickleError::Malformed),
                    };
                }
                _ => rest = self.execute_rare(opcode, rest, pickle)?,
            }
        }
        Err(PickleError::Unsupported(format!(
            "has more than the limit of {MAX_STEPS} instructions"
        )))
    }

    #[inline(always)]
    fn clear(&mut self) {
        self.stack.clear();
        self.marks.clear();
        self.memo.clear();
        self.tuples.clear();
        self.strings.clear();
        self.dtypes.clear();
        self.arrays.clear();
        self.list_count = 0;
    }

    /// Executes one of the less common instructions.
    #[inline(never)]
    fn execute_rare<'a>(
        &mut self,
        opcode: u8,
        mut rest: Cursor<'a>,
        pickle: &[u8],
    ) -> Result<Cursor<'a>> {
        let item = match opcode {
            b'N' => Item::None,
            0x88 | 0x89 => Item::Int((opcode == 0x88).into()),
            0x8a => Item::Int(literal::long(rest.length_prefixed::<1>()?)?),
            0x8b => Item::Int(literal::long(rest.length_prefixed::<4>()?)?),
            b'F' => Item::Float(fast_float2::parse(rest.line()?).or(Err(PickleError::Malformed))?),
            b')' => Item::Tuple(Span::default()),
            b'U' | b'C' => Item::Bytes(self.store_string(rest.length_prefixed::<1>()?)?),
            b'T' | b'B' => Item::Bytes(self.store_string(rest.length_prefixed::<4>()?)?),
            0x8e | 0x96 => Item::Bytes(self.store_string(rest.length_prefixed::<8>()?)?),
            b'S' => Item::Bytes(self.store_string(&literal::quoted(rest.line()?)?)?),
            0x8c => Item::Text(self.store_string(rest.length_prefixed::<1>()?)?),
            b'X' => Item::Text(self.store_string(rest.length_prefixed::<4>()?)?),
            0x8d => Item::Text(self.store_string(rest.length_prefixed::<8>()?)?),
            b'V' => Item::Text(self.store_string(literal::unicode(rest.line()?)?.as_bytes())?),
            b'g' => self.memo_get(rest.decimal()? as usize)?,
            b'h' => self.memo_get(rest.number::<1>()?)?,
            b'j' => self.memo_get(rest.number::<4>()?)?,
            b'2' => self.stack[self.start_of_top(1)?],
            b'}' => Item::Dict,
            b'd' => self.pop_mark().map(|start| self.stack.truncate(start)).map(|()| Item::Dict)?,
            b'c' | b'i' => Item::Global(Global::find(rest.line()?, rest.line()?, opcode == b'c')?),
            0x93 => match self.pop_pair()? {
                [Item::Text(a), Item::Text(b)] => {
                    Item::Global(Global::find(self.bytes(a), self.bytes(b), true)?)
                }
                _ => return Err(PickleError::Malformed),
            },
            b'R' => self.pop_pair().and_then(|[name, arguments]| self.call(name, arguments))?,
            b'b' => self.pop_pair().and_then(|[object, state]| self.set_state(object, state))?,
            b'r' => return self.memo_put(rest.number::<4>()?, pickle).map(|()| rest),
            b'0' | b'1' | b's' | b'u' => {
                // Dict entries are discarded, because no column can hold a dict.
                let start = match opcode {
                    b'0' if self.marks.last() != Some(&self.stack.len()) => self.start_of_top(1)?,
                    b's' => self.start_of_top(2)?,
                    _ => self.pop_mark()?,
                };
                self.stack.truncate(start);
                return Ok(rest);
            }
            _ => return Err(unsupported(opcode)),
        };
        self.stack.push(item);
        Ok(rest)
    }

    /// Returns the stack index of the first of the top `count` items. Fails if they reach below the
    /// last mark.
    #[inline(always)]
    fn start_of_top(&self, count: usize) -> Result<usize> {
        let floor = self.marks.last().copied().unwrap_or(0);
        self.stack
            .len()
            .checked_sub(count)
            .filter(|&start| start >= floor)
            .ok_or(PickleError::Malformed)
    }

    fn pop_pair(&mut self) -> Result<[Item; 2]> {
        let start = self.start_of_top(2)?;
        let pair = [self.stack[start], self.stack[start + 1]];
        self.stack.truncate(start);
        Ok(pair)
    }

    #[inline(always)]
    fn pop_mark(&mut self) -> Result<usize> {
        self.marks.pop().ok_or(PickleError::Malformed)
    }

    #[inline(always)]
    fn tuple(&mut self, start: usize) {
        let first = self.tuples.len() as u32;
        self.tuples.extend(self.stack.drain(start..));
        self.stack.push(Item::Tuple(Span(first, self.tuples.len() as u32)));
    }

    fn list(&mut self, start: usize) {
        if self.list_count == self.lists.len() {
            self.lists.push(Vec::new());
        }
        self.lists[self.list_count].clear();
        self.lists[self.list_count].extend(self.stack.drain(start..));
        self.stack.push(Item::List(self.list_count as u32));
        self.list_count += 1;
    }

    #[inline(always)]
    fn append(&mut self, start: usize) -> Result {
        let Some(&Item::List(list)) = self.stack.get(start.wrapping_sub(1)) else {
            return Err(PickleError::Malformed);
        };
        match self.stack[start..] {
            [only] => self.lists[list as usize].push(only),
            ref all => self.lists[list as usize].extend_from_slice(all),
        }
        self.stack.truncate(start);
        Ok(())
    }

    /// Stores the top of the stack in the memo. Python numbers its memo entries in order, so an
    /// index beyond the pickle's size (and 255) is malformed.
    #[inline(always)]
    fn memo_put(&mut self, index: usize, pickle: &[u8]) -> Result {
        let top =
            self.stack.last().copied().filter(|_| index <= pickle.len().clamp(0xff, MAX_STEPS));
        let top = Some(top.ok_or(PickleError::Malformed)?);
        while self.memo.len() < index {
            self.memo.push(None);
        }
        match self.memo.get_mut(index) {
            Some(slot) => *slot = top,
            None => self.memo.push(top),
        }
        Ok(())
    }

    fn memo_get(&self, index: usize) -> Result<Item> {
        self.memo.get(index).copied().flatten().ok_or(PickleError::Malformed)
    }

    fn store_string(&mut self, bytes: &[u8]) -> Result<Span> {
        let start = self.strings.len();
        if start + bytes.len() > self.budget {
            return Err(PickleError::Unsupported(too_large()));
        }
        self.strings.extend_from_slice(bytes);
        Ok(Span(start as u32, self.strings.len() as u32))
    }

    pub fn bytes(&self, span: Span) -> &[u8] {
        &self.strings[span.range()]
    }

    /// Returns the elements of `item` if it is a tuple or a list.
    #[inline(always)]
    pub fn items(&self, item: Item) -> Option<&[Item]> {
        match item {
            Item::Tuple(span) => Some(&self.tuples[span.range()]),
            Item::List(list) => Some(&self.lists[list as usize]),
            _ => None,
        }
    }
}

pub(crate) fn too_large() -> String {
    format!("repeats its own parts until it exceeds {MAX_GROWTH} times its size, or 1 GiB")
}

#[cold]
fn unsupported(opcode: u8) -> PickleError {
    let name = match opcode {
        b'(' => {
            return PickleError::Unsupported(format!(
                "is nested more than {MAX_DEPTH} levels deep"
            ));
        }
        b'o' => "OBJ",
        b'P' => "PERSID",
        b'Q' => "BINPERSID",
        0x81 => "NEWOBJ",
        0x82..=0x84 => "EXT",
        0x8f => "EMPTY_SET",
        0x91 => "FROZENSET",
        0x92 => "NEWOBJ_EX",
        0x97 => "NEXT_BUFFER",
        _ => return PickleError::Malformed,
    };
    PickleError::Unsupported(format!("has the instruction {name}, which does not build plain data"))
}
