//! Compares rows by their *shingles*: the hashes of their runs of five ids.
//!
//! The Jaccard similarity of two rows is the share of all their shingles that both have. A MinHash
//! signature estimates it, and rows that agree in a whole *band* of the signature are candidates.

use twox_hash::XxHash3_64;

const SHINGLE_IDS: usize = 5;
const SIGNATURE_LEN: usize = 128;
/// The least chance that two rows with exactly the wanted similarity become candidates.
const MIN_RECALL: f64 = 0.94;
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's finalizer.
#[inline]
pub(super) fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Returns a rolling hash of each run of `length` ids, in order. It needs [`mix`] to be uniform.
#[inline]
pub(super) fn run_hashes(ids: &[i32], length: usize) -> impl Iterator<Item = u64> {
    let term = |id: i32| u64::from(id as u32) + 1;
    let add = move |hash: u64, &id: &i32| hash.wrapping_add(term(id)).wrapping_mul(MULTIPLIER);
    let (head, rest) = ids.split_at(ids.len().min(length.saturating_sub(1)));
    let weight = MULTIPLIER.wrapping_pow(length as u32);
    let mut hash = head.iter().fold(0, add);
    rest.iter().zip(ids).map(move |(last, &first)| {
        let whole = add(hash, last);
        hash = whole.wrapping_sub(term(first).wrapping_mul(weight));
        whole
    })
}

/// Replaces `shingles` with those of a row's `sequences`. A sequence of fewer than five ids is one
/// shingle.
pub(super) fn find_shingles<'a>(
    sequences: impl Iterator<Item = &'a [i32]>,
    shingles: &mut Vec<u64>,
) {
    shingles.clear();
    for (number, ids) in (1..).zip(sequences) {
        let salt = mix(number);
        shingles.extend(ids.is_empty().then_some(salt));
        shingles.extend(run_hashes(ids, ids.len().min(SHINGLE_IDS)).map(|hash| hash ^ salt));
    }
}

pub(super) fn sort_distinct(shingles: &mut Vec<u64>) {
    shingles.sort_unstable();
    shingles.dedup();
}

/// Returns whether two [sorted sets](sort_distinct) have at least this Jaccard `similarity`.
pub(super) fn is_similar(a: &[u64], b: &[u64], similarity: f64) -> bool {
    // The margin keeps 4 of 5 at a similarity of 0.8, whichever way the product is rounded.
    let needed = (similarity * (a.len() + b.len()) as f64 / (1.0 + similarity) - 1e-7).ceil();
    let needed = needed as usize;
    let [mut i, mut j, mut shared] = [0; 3];
    while shared < needed {
        if shared + (a.len() - i).min(b.len() - j) < needed {
            return false;
        }
        let [left, right] = [a[i], b[j]];
        shared += usize::from(left == right);
        i += usize::from(left <= right);
        j += usize::from(right <= left);
    }
    true
}

/// Computes a MinHash signature by "fast similarity sketching" (Dahlgaard, Knudsen and Thorup,
/// 2017). Each round throws every shingle into one random slot, until no slot is empty. So a long
/// row needs one hash for each shingle, and not one for each shingle and slot.
fn signature(shingles: &mut Vec<u64>) -> [u64; SIGNATURE_LEN] {
    let mut slots = [u64::MAX; SIGNATURE_LEN];
    let mut empty = SIGNATURE_LEN;
    for round in 0_u64.. {
        let seed = round.wrapping_mul(MULTIPLIER);
        for &shingle in &*shingles {
            let hash = mix(shingle.wrapping_add(seed));
            let slot = &mut slots[hash as usize % SIGNATURE_LEN];
            empty -= usize::from(*slot == u64::MAX);
            *slot = (*slot).min(round << 44 | hash >> 20);
        }
        if empty == 0 {
            break;
        } else if round == 1 && shingles.len() > 2 * SIGNATURE_LEN {
            // A long row that repeats a few shingles would take hundreds of rounds.
            sort_distinct(shingles);
        }
    }
    slots
}

/// How a signature is cut into bands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Bands {
    pub count: usize,
    width: usize,
}

impl Bands {
    /// Chooses the widest bands, which give the fewest candidates, that find nearly all pairs with
    /// this `similarity`.
    pub fn new(similarity: f64) -> Self {
        let power = |base: f64, exponent| (0..exponent).fold(1.0, |product, _| product * base);
        let recall = |width| 1.0 - power(1.0 - power(similarity, width), SIGNATURE_LEN / width);
        let width = (1..=SIGNATURE_LEN).rfind(|&width| recall(width) >= MIN_RECALL).unwrap_or(1);
        Self { count: SIGNATURE_LEN / width, width }
    }

    /// Returns a hash of each band of a row with these `shingles`, of which there is at least one.
    pub fn hashes(self, shingles: &mut Vec<u64>) -> impl Iterator<Item = u64> + use<> {
        let signature = signature(shingles);
        (0..self.count).map(move |band| {
            let slots = &signature[band * self.width..][..self.width];
            XxHash3_64::oneshot_with_seed(band as u64, bytemuck::cast_slice(slots))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn shingles_of(ids: &[i32]) -> Vec<u64> {
        let mut shingles = Vec::new();
        find_shingles([ids].into_iter(), &mut shingles);
        sort_distinct(&mut shingles);
        shingles
    }

    #[test]
    fn similarity_is_that_of_the_sets_of_5_grams() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let a = Vec::from_iter((0..random.usize(5..40)).map(|_| random.i32(0..3)));
            let mut b = a.clone();
            b[random.usize(..a.len())] = 3;
            b.truncate(random.usize(5..=a.len() + 20));
            let [left, right] = [&a, &b].map(|ids| HashSet::<_>::from_iter(ids.windows(5)));
            let shared = left.intersection(&right).count();
            for tenths in 3..=10 {
                let found = is_similar(&shingles_of(&a), &shingles_of(&b), tenths as f64 / 10.0);
                assert_eq!(found, 10 * shared >= tenths * left.union(&right).count());
            }
        }
    }

    #[test]
    fn short_rows_are_similar_only_if_they_are_equal() {
        let rows: [&[i32]; 6] = [&[], &[0], &[0, 0], &[1, 0], &[0, 1], &[0; 5]];
        for (a, b) in rows.iter().flat_map(|a| rows.iter().map(move |b| (a, b))) {
            assert_eq!(is_similar(&shingles_of(a), &shingles_of(b), 0.3), a == b);
        }
    }

    #[test]
    fn rows_share_a_band_as_often_as_the_theory_says() {
        let bands = Bands::new(0.8);
        assert_eq!(bands, Bands { count: 16, width: 8 });
        let mut random = fastrand::Rng::with_seed(2);
        for size in [20, 200, 2000] {
            for (tenths, expected) in [(9, 995..1001), (8, 920..980), (5, 30..100)] {
                let mut is_found = || {
                    let all = Vec::from_iter((0..size).map(|_| random.u64(..)));
                    let own = size * (10 - tenths) / 20;
                    let [a, b] =
                        [&all[own..], &all[..size - own]].map(|set| bands.hashes(&mut set.into()));
                    a.zip(b).any(|(a, b)| a == b)
                };
                let found = (0..1000).filter(|_| is_found()).count();
                assert!(expected.contains(&found), "{found} of {size} at 0.{tenths}");
            }
        }
    }
}
