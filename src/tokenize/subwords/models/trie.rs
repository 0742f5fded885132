//! Finds the tokens that a text starts with, in a double-array trie: one load for each byte.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use crate::tokenize::subwords::vocab::ModelVocab;

pub(super) const ROOT: u32 = 0;
const NONE: u32 = u32::MAX;
/// How far before the end of the array a node with several children looks for room.
const SEARCH_WINDOW: usize = 512;

/// A trie that is built when it is first needed. That takes as long as parsing the file.
pub(super) struct LazyTrie {
    pub vocab: Arc<ModelVocab>,
    hidden: BTreeSet<u32>,
    trie: OnceLock<Trie>,
}

impl LazyTrie {
    pub fn new(vocab: Arc<ModelVocab>, hidden: BTreeSet<u32>) -> Self {
        Self { vocab, hidden, trie: OnceLock::new() }
    }

    pub fn get(&self) -> &Trie {
        self.trie.get_or_init(|| {
            let tokens = self.vocab.iter().filter(|(_, id)| !self.hidden.contains(id));
            Trie::new(tokens.map(|(token, id)| (token.as_bytes(), id)).collect())
        })
    }
}

pub(super) struct Trie(Vec<Node>);

#[derive(Clone, Copy)]
struct Node {
    /// The child for byte `b` is the node `base + b`, if that node's `parent` is this one.
    base: u32,
    parent: u32,
    /// The id of the token that ends here.
    id: u32,
}

const FREE: Node = Node { base: 0, parent: NONE, id: NONE };

impl Trie {
    /// Builds the trie of distinct `tokens`.
    fn new(mut tokens: Vec<(&[u8], u32)>) -> Self {
        tokens.sort_unstable();
        // No child is put among the first 256 nodes, so that no base is negative.
        let mut nodes = vec![FREE; 256];
        let mut first_free = nodes.len();
        let mut children = Vec::new();
        let mut open = vec![(ROOT as usize, 0, &tokens[..])];
        while let Some((node, depth, mut tokens)) = open.pop() {
            if let [(token, id), longer @ ..] = tokens
                && token.len() == depth
            {
                (nodes[node].id, tokens) = (*id, longer);
            }
            children.clear();
            let groups = tokens.chunk_by(|a, b| a.0[depth] == b.0[depth]);
            children.extend(groups.map(|group| (usize::from(group[0].0[depth]), group)));
            let [(first, _), .., (last, _)] = match children[..] {
                [] => continue,
                [first, ..] => [first, children[children.len() - 1]],
            };
            let is_free = |at: usize| nodes.get(at).is_none_or(|node| node.parent == NONE);
            while !is_free(first_free) {
                first_free += 1;
            }
            let recent = if first == last { 0 } else { nodes.len().saturating_sub(SEARCH_WINDOW) };
            let mut base = first_free.max(recent) - first;
            while !children.iter().all(|(byte, _)| is_free(base + byte)) {
                base += 1;
            }
            nodes.resize(nodes.len().max(base + last + 1), FREE);
            nodes[node].base = base as u32;
            for &(byte, group) in &children {
                nodes[base + byte].parent = node as u32;
                open.push((base + byte, depth + 1, group));
            }
        }
        Self(nodes)
    }

    #[inline(always)]
    fn child(&self, node: u32, byte: u8) -> Option<u32> {
        let child = self.0[node as usize].base + u32::from(byte);
        (self.0.get(child as usize)?.parent == node).then_some(child)
    }

    /// Returns the node that `text` leads to from the root.
    pub fn node(&self, text: &[u8]) -> Option<u32> {
        text.iter().try_fold(ROOT, |node, &byte| self.child(node, byte))
    }

    pub fn id(&self, token: &[u8]) -> Option<u32> {
        Some(self.0[self.node(token)? as usize].id).filter(|&id| id != NONE)
    }

    /// Calls `found` with the length and id of each non-empty prefix of `text` that completes a
    /// token from `node`, shortest first.
    #[inline(always)]
    pub fn for_each_prefix(&self, mut node: u32, text: &[u8], mut found: impl FnMut(usize, u32)) {
        for (i, &byte) in text.iter().enumerate() {
            let Some(child) = self.child(node, byte) else { return };
            node = child;
            let id = self.0[node as usize].id;
            if id != NONE {
                found(i + 1, id);
            }
        }
    }
}
