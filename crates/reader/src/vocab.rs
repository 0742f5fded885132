//! Looks up terms by id and ids by term, along with each term's count, tree path and vector.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::OnceLock;

use hashbrown::HashTable;

use crate::Error;
use crate::Ids;
use crate::Result;
use crate::Role;
use crate::Shard;
use crate::Value;
use crate::array::{Array, Numbers};
use crate::format::{Checksum, manifest};
use crate::source::Source;
use crate::table::{Table, column_index};

/// The terms that ids stand for: words, classes or tags. Ids run from 0 without gaps.
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stored/1"))?;
/// use shardc_reader::{Dataset, Role};
///
/// let data = Dataset::open("text")?;
/// let vocab = data.vocab()?;
/// assert_eq!((vocab.id("the")?, vocab.term(0)?), (Some(0), "the"));
/// assert_eq!(vocab.special(Role::Pad), vocab.id("<pad>")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Vocab {
    table: Table,
    terms: usize,
    counts: usize,
    /// The indexes of the columns `path` and `code`.
    tree: Option<(usize, usize)>,
    /// The index of the column `vector`, and the length of its lists.
    vectors: Option<(usize, usize)>,
    categories: Option<usize>,
    checksum: Checksum,
    specials: BTreeMap<Role, i32>,
    pub(crate) template: manifest::Template,
    hasher: RandomState,
    by_term: OnceLock<HashTable<i32>>,
}

pub(crate) fn no_tree() -> Error {
    Error::request("the vocabulary has no tree, so no paths or codes. Compile with --tree")
}

pub(crate) fn no_vectors() -> Error {
    Error::request("the vocabulary has no vectors. Compile with --embeddings")
}

#[derive(Clone, Copy)]
pub(crate) struct Vectors<'a> {
    shard: &'a Shard,
    column: usize,
}

impl<'a> Vectors<'a> {
    #[inline(always)]
    pub fn get(self, id: i32) -> Option<&'a [f32]> {
        match self.shard.find(self.column, id as usize)? {
            (Array::Fixed(size, Numbers::F32(values)), row) => {
                values.get(row * size..(row + 1) * size)
            }
            _ => None,
        }
    }

    /// Returns the error for an `id` whose vector cannot be read.
    pub fn damage_error(self, id: i32) -> Error {
        self.shard.damage_error(id as usize)
    }
}

impl Vocab {
    pub(crate) fn new(source: &Source, entry: &manifest::Table) -> Result<Self> {
        let table = Table::new(source, &entry.columns, std::slice::from_ref(&entry.file));
        let column = |name| column_index(&entry.columns, name);
        let size = |column: &manifest::Column| column.length().filter(|&size| size > 0);
        Ok(Self {
            terms: column("term")?,
            counts: column("count")?,
            tree: column("path").ok().zip(column("code").ok()),
            vectors: column("vector").ok().and_then(|at| Some((at, size(&entry.columns[at])?))),
            categories: column("category").ok(),
            checksum: entry.file.checksum,
            table,
            specials: entry.specials.clone(),
            template: entry.tokenizer.as_ref().map(|t| t.template.clone()).unwrap_or_default(),
            hasher: RandomState::new(),
            by_term: OnceLock::new(),
        })
    }

    /// Returns the number of entries, specials included.
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Returns whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the term that `id` stands for, borrowed from the mapping.
    pub fn term(&self, id: i32) -> Result<&str> {
        self.text(self.terms, id)
    }

    /// Returns how often the term of `id` occurred in the data that the vocabulary was counted
    /// from.
    pub fn count(&self, id: i32) -> Result<u64> {
        self.read(self.counts, id, |value| match value {
            Value::Int(count) => count.try_into().ok(),
            _ => None,
        })
    }

    /// Returns whether the entries have the paths and codes that `--tree` adds.
    pub fn has_tree(&self) -> bool {
        self.tree.is_some()
    }

    /// Returns the tree's inner nodes from the root to the parent of `id`. The path is empty if
    /// `id` is not in the tree.
    pub fn path(&self, id: i32) -> Result<&[i32]> {
        self.read(self.tree.ok_or_else(no_tree)?.0, id, |value| match value {
            Value::Ids(Ids::I32(path)) => Some(path),
            _ => None,
        })
    }

    /// Returns the branch, 0 or 1, taken at each node of the [path](Self::path).
    pub fn code(&self, id: i32) -> Result<&[i8]> {
        self.read(self.tree.ok_or_else(no_tree)?.1, id, |value| match value {
            Value::Int8s(code) => Some(code),
            _ => None,
        })
    }

    /// Returns the length of a vector, if the entries have the vectors that `--embeddings` adds.
    pub fn vector_size(&self) -> Option<usize> {
        self.vectors.map(|(_, size)| size)
    }

    /// Returns the vector of `id`, borrowed from the mapping. A special that the embeddings lack
    /// has zeros.
    pub fn vector(&self, id: i32) -> Result<&[f32]> {
        self.read(self.vectors.ok_or_else(no_vectors)?.0, id, |value| match value {
            Value::Floats(vector) => Some(vector),
            _ => None,
        })
    }

    /// Returns the category that the tag `id` was first seen with, in a treebank's table `xpos`.
    /// The string is empty if the tag had none. Returns `None` for other tables.
    pub fn category(&self, id: i32) -> Result<Option<&str>> {
        self.categories.map(|column| self.text(column, id)).transpose()
    }

    /// Returns the id of `term`, or `None` if it has none. The first call indexes the whole
    /// vocabulary.
    ///
    /// A word that appears twice in the embeddings has two ids. This returns the last, which is the
    /// one that rows use.
    pub fn id(&self, term: &str) -> Result<Option<i32>> {
        let by_term = match self.by_term.get() {
            Some(by_term) => by_term,
            None => {
                let by_term = self.build_index()?;
                self.by_term.get_or_init(|| by_term)
            }
        };
        let is_term = |&id: &i32| self.term(id).is_ok_and(|other| other == term);
        Ok(by_term.find(self.hasher.hash_one(term), is_term).copied())
    }

    /// Returns the id that has this role, if any.
    pub fn special(&self, role: Role) -> Option<i32> {
        self.specials.get(&role).copied()
    }

    /// Returns the roles that have an id, each with that id.
    pub fn specials(&self) -> impl Iterator<Item = (Role, i32)> {
        self.specials.iter().map(|(&role, &id)| (role, id))
    }

    /// Returns the length of the longest path. Reads all paths.
    #[doc(hidden)]
    pub fn depth(&self) -> Result<usize> {
        self.ids().try_fold(0, |depth, id| Ok(self.path(id)?.len().max(depth)))
    }

    #[doc(hidden)]
    pub fn is_special(&self, id: i32) -> bool {
        self.specials.values().any(|&special| special == id)
    }

    /// Returns the number of entries without the trailing specials that were added to the
    /// embeddings, which have zero vectors.
    #[doc(hidden)]
    pub fn len_without_added_specials(&self) -> Result<i32> {
        let mut end = self.len() as i32;
        while self.vectors.is_some()
            && self.is_special(end - 1)
            && self.vector(end - 1)?.iter().all(|&number| number == 0.0)
        {
            end -= 1;
        }
        Ok(end)
    }

    /// Returns every id, in order.
    pub fn ids(&self) -> impl Iterator<Item = i32> + use<> {
        (0..=i32::MAX).take(self.len())
    }

    /// Returns whether each id has the same term and role in both vocabularies, and with `tree` the
    /// same path and code.
    pub(crate) fn is_compatible_with(&self, other: &Self, tree: bool) -> Result<bool> {
        if (self.len(), &self.specials, &self.template)
            != (other.len(), &other.specials, &other.template)
        {
            return Ok(false);
        }
        if self.checksum == other.checksum {
            return Ok(true);
        }
        for id in self.ids() {
            if self.term(id)? != other.term(id)?
                || tree && (self.path(id)?, self.code(id)?) != (other.path(id)?, other.code(id)?)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn build_index(&self) -> Result<HashTable<i32>> {
        // Read every term first. That validates the manifest's length before it sizes an
        // allocation.
        let hashes = self.ids().map(|id| Ok(self.hasher.hash_one(self.term(id)?)));
        let hashes = hashes.collect::<Result<Vec<u64>>>()?;
        let mut by_term = HashTable::with_capacity(hashes.len());
        for (id, &hash) in (0..).zip(&hashes) {
            let is_same = |&other: &i32| {
                hashes[other as usize] == hash && self.term(other).ok() == self.term(id).ok()
            };
            by_term.entry(hash, is_same, |&id| hashes[id as usize]).insert(id);
        }
        Ok(by_term)
    }

    /// Returns a reader for fast lookups of many vectors.
    pub(crate) fn vectors(&self) -> Result<Vectors<'_>> {
        let (column, _) = self.vectors.ok_or_else(no_vectors)?;
        Ok(Vectors { shard: self.table.shard_of(0)?.0, column })
    }

    fn text(&self, column: usize, id: i32) -> Result<&str> {
        self.read(column, id, |value| match value {
            Value::Text(text) => Some(text),
            _ => None,
        })
    }

    fn read<'a, T>(
        &'a self,
        column: usize,
        id: i32,
        pick: fn(Value<'a>) -> Option<T>,
    ) -> Result<T> {
        let len = self.len();
        let row = usize::try_from(id).ok().filter(|&row| row < len);
        let row = row.ok_or(Error::OutOfRange { what: "id", index: id.into(), len })?;
        let (shard, row) = self.table.shard_of(row)?;
        pick(shard.get(column, row)?).ok_or_else(|| shard.damage_error(row))
    }
}
