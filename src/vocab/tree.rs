//! Builds the tree for hierarchical softmax. Each word has a path (the inner nodes from the root)
//! and a code (the branch taken at each).

use std::cmp::Reverse;

use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::options::Tree;

/// The parent of the root, and of an entry that is not in the tree.
const NONE: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub(crate) enum TreePaths {
    /// A tree that was built here. Each leaf and inner node holds twice its parent's number, plus
    /// the branch that leads to it.
    Built { leaves: Vec<u32>, inner: Vec<u32> },
    /// Paths imported from a dataset or a dictionary, which need not form a tree that shardc would
    /// build.
    Listed(ListedPaths),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ListedPaths {
    /// For each id, its range in `nodes` and `branches`.
    spans: Vec<(usize, usize)>,
    nodes: Vec<i32>,
    branches: Vec<i8>,
}

impl ListedPaths {
    /// Appends the path and code of the next id. The two must be equally long.
    pub fn push(&mut self, path: &[i32], code: &[i8]) {
        self.spans.push((self.nodes.len(), self.nodes.len() + path.len()));
        self.nodes.extend_from_slice(path);
        self.branches.extend_from_slice(code);
    }
}

impl TreePaths {
    /// Builds the tree of the ids whose count is above 0. Numbers it as Paddle does: inner nodes
    /// from 0 in order of creation, and branch 0 to the child that was picked first.
    ///
    /// Among equal counts the later id is picked first, and an inner node before a leaf.
    pub fn build(counts: &[u64], tree: Tree) -> Result<Self> {
        let mut queue: Vec<u32> =
            (0..counts.len() as u32).filter(|&id| counts[id as usize] > 0).collect();
        // Paddle runs Huffman's algorithm on a queue that is sorted in reverse.
        let flip = if tree == Tree::Paddle { u64::MAX } else { 0 };
        queue.par_sort_unstable_by_key(|&id| (counts[id as usize] ^ flip, Reverse(id)));
        let nodes = queue.len().checked_sub(1).ok_or_else(|| {
            Error::corpus(
                "--tree needs word counts, but every count in the vocabulary is 0. Check that the \
                 --vocab matches the text, or add --tree=none",
            )
        })?;
        let mut leaves = vec![NONE; counts.len()];
        let mut inner = vec![NONE; nodes];
        let mut queue = queue.into_iter().map(|id| id as usize).peekable();
        let mut weights = Vec::<u128>::with_capacity(nodes);
        let mut oldest = 0;
        for node in 0..nodes as u32 {
            let mut weight = 0;
            for link in [2 * node, 2 * node + 1] {
                let is_lighter =
                    |&id: &usize| weights.get(oldest).is_none_or(|&w| w > counts[id].into());
                if let Some(id) = queue.next_if(is_lighter) {
                    leaves[id] = link;
                    weight += u128::from(counts[id]);
                } else {
                    inner[oldest] = link;
                    weight += weights[oldest];
                    oldest += 1;
                }
            }
            weights.push(weight);
        }
        Ok(Self::Built { leaves, inner })
    }

    /// Appends the path and code of `id`, from the root down, and returns their length.
    pub fn append(&self, id: usize, path: &mut Vec<i32>, code: &mut Vec<i8>) -> usize {
        let start = path.len();
        match self {
            Self::Built { leaves, inner } => {
                let mut link = leaves[id];
                while link != NONE {
                    path.push((link / 2) as i32);
                    code.push((link % 2) as i8);
                    link = inner[link as usize / 2];
                }
                path[start..].reverse();
                code[start..].reverse();
            }
            Self::Listed(ListedPaths { spans, nodes, branches }) => {
                // Specials that were appended after the import have no path.
                let (from, to) = spans.get(id).copied().unwrap_or_default();
                path.extend_from_slice(&nodes[from..to]);
                code.extend_from_slice(&branches[from..to]);
            }
        }
        path.len() - start
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BinaryHeap, HashMap};

    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn steps(counts: &[u64]) -> Vec<(Vec<i32>, Vec<i8>)> {
        let tree = TreePaths::build(counts, Tree::Huffman).unwrap();
        let of = |id| {
            let mut path = Vec::new();
            let mut code = Vec::new();
            tree.append(id, &mut path, &mut code);
            (path, code)
        };
        (0..counts.len()).map(of).collect()
    }

    #[test]
    fn nodes_and_branches_are_numbered_as_worked_out_by_hand() {
        // 0 = (e, d) of weight 4; 1 = (c, 0) of 7; 2 = (b, 1) of 12; 3 = (a, 2).
        let expected = [
            (vec![3], vec![0]),
            (vec![3, 2], vec![1, 0]),
            (vec![3, 2, 1], vec![1, 1, 0]),
            (vec![3, 2, 1, 0], vec![1, 1, 1, 1]),
            (vec![3, 2, 1, 0], vec![1, 1, 1, 0]),
            (vec![], vec![]),
        ];
        assert_eq!(steps(&[9, 5, 3, 3, 1, 0]), expected);
        assert_eq!(steps(&[0, 7]), [(vec![], vec![]), (vec![], vec![])]);
        assert!(TreePaths::build(&[0, 0], Tree::Huffman).is_err());
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn the_tree_is_whole_and_as_short_as_one_from_a_heap(
            counts in prop::collection::vec(prop_oneof![1..6_u64, 1..1_u64 << 63], 2..60),
        ) {
            let mut heap: BinaryHeap<_> = counts.iter().map(|&n| Reverse(u128::from(n))).collect();
            let mut optimum = 0;
            while let (Some(Reverse(a)), Some(Reverse(b))) = (heap.pop(), heap.pop()) {
                optimum += a + b;
                heap.push(Reverse(a + b));
            }
            let mut length = 0;
            let mut children = HashMap::new();
            for (id, (path, code)) in steps(&counts).iter().enumerate() {
                length += u128::from(counts[id]) * path.len() as u128;
                prop_assert_eq!(path[0] as usize, counts.len() - 2);
                for (i, branch) in path.iter().copied().zip(code.iter().copied()).enumerate() {
                    let child = path.get(i + 1).copied().ok_or(id);
                    prop_assert_eq!(*children.entry(branch).or_insert(child), child);
                }
            }
            prop_assert_eq!((length, children.len()), (optimum, 2 * (counts.len() - 1)));
        }
    }
}
