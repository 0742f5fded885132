//! A value for every character, computed when a text first has a character near it.
//!
//! The engine asks the library what it does with each character, in place of keeping Unicode tables
//! of its own. The library's steps use several versions of Unicode, and this follows each exactly.

use std::sync::OnceLock;

const BLOCK: usize = 128;

pub(super) struct CharTable<T> {
    blocks: Vec<OnceLock<Box<[T; BLOCK]>>>,
    compute: Box<dyn Fn(char) -> T + Send + Sync>,
}

impl<T: Copy> CharTable<T> {
    pub fn new(compute: impl Fn(char) -> T + Send + Sync + 'static) -> Self {
        let blocks = (0..=char::MAX as usize / BLOCK).map(|_| OnceLock::new()).collect();
        Self { blocks, compute: Box::new(compute) }
    }

    #[inline(always)]
    pub fn get(&self, c: char) -> T {
        self.get_code(c as usize)
    }

    /// Returns the value of the character with this code point.
    #[inline(always)]
    pub fn get_code(&self, code: usize) -> T {
        let block = self.blocks[code / BLOCK].get();
        block.map_or_else(|| self.fill(code / BLOCK), |block| &**block)[code % BLOCK]
    }

    /// Computes a block under no lock, because Python may fork while another thread is here.
    #[cold]
    fn fill(&self, block: usize) -> &[T; BLOCK] {
        let value = |i| (self.compute)(char::from_u32((block * BLOCK + i) as u32).unwrap_or('\0'));
        let values = Box::new(std::array::from_fn(value));
        self.blocks[block].get_or_init(|| values)
    }
}
