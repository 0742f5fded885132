//! The classifiers for AVX2 and AVX-512.
//!
//! A byte's membership of a set of ASCII takes two shuffles. Its low half selects the high halves
//! that are in the set, and its high half selects its own bit among those. A shuffle gives 0 for an
//! index beyond ASCII.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{AsciiClasses, Classifier, Kernel, Separators, Window};

/// For each high half of an ASCII byte, its bit in a set.
const HIGH_BITS: [u8; 16] = [1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0];
/// As signed bytes, only continuation bytes are less than this.
const FIRST_LEAD: i8 = 0xc0_u8 as i8;

/// Proof that the processor has AVX2, BMI1, BMI2 and POPCNT: only `detect` makes one.
#[derive(Clone, Copy)]
pub struct Avx2(());

/// Proof that the processor also has AVX-512 F and BW: only `detect` makes one.
#[derive(Clone, Copy)]
pub struct Avx512(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let found = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        found.then_some(Self(()))
    }

    pub fn run(self, kernel: impl Kernel) {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn with_features(classifier: Avx2, kernel: impl Kernel) {
            kernel.run(classifier);
        }
        // SAFETY: `self` proves that the processor has these features.
        unsafe { with_features(self, kernel) }
    }

    /// Returns the mask of the bytes that have their highest bit.
    #[inline(always)]
    fn join(self, low: __m256i, high: __m256i) -> u64 {
        // SAFETY: `self` proves that the processor has AVX2, and no memory is accessed.
        let (low, high) = unsafe { (_mm256_movemask_epi8(low), _mm256_movemask_epi8(high)) };
        u64::from(low as u32) | u64::from(high as u32) << 32
    }
}

impl Classifier for Avx2 {
    #[inline(always)]
    fn mask(self, window: &Window, set: Separators) -> u64 {
        let mut halves: [__m256i; 2] = cast(*window);
        for half in &mut halves {
            // SAFETY: `self` proves that the processor has AVX2, and no memory is accessed.
            *half = unsafe {
                let above = _mm256_sub_epi8(*half, _mm256_set1_epi8(set.first as i8));
                let capped = _mm256_min_epu8(above, _mm256_set1_epi8(set.range_width as i8));
                let is_other = _mm256_cmpeq_epi8(*half, _mm256_set1_epi8(set.other as i8));
                _mm256_or_si256(_mm256_cmpeq_epi8(above, capped), is_other)
            };
        }
        self.join(halves[0], halves[1])
    }

    #[inline(always)]
    fn classes(self, window: &Window, classes: &AsciiClasses) -> ([u64; 4], u64, u64) {
        let halves: [__m256i; 2] = cast(*window);
        // SAFETY: `self` proves that the processor has AVX2, and no memory is accessed.
        unsafe {
            let mut own_bits = halves;
            for half in &mut own_bits {
                let high = _mm256_and_si256(_mm256_srli_epi16(*half, 4), _mm256_set1_epi8(15));
                *half = _mm256_shuffle_epi8(cast([HIGH_BITS; 2]), high);
            }
            let mut bits = [0; 4];
            for (mask, sets) in bits.iter_mut().zip(classes.by_halves) {
                let mut absent = halves;
                for (half, own_bit) in absent.iter_mut().zip(own_bits) {
                    let set = _mm256_shuffle_epi8(cast([sets; 2]), *half);
                    *half =
                        _mm256_cmpeq_epi8(_mm256_and_si256(set, own_bit), _mm256_setzero_si256());
                }
                *mask = !self.join(absent[0], absent[1]);
            }
            let lead = _mm256_set1_epi8(FIRST_LEAD);
            let continuation =
                self.join(_mm256_cmpgt_epi8(lead, halves[0]), _mm256_cmpgt_epi8(lead, halves[1]));
            (bits, self.join(halves[0], halves[1]), continuation)
        }
    }
}

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let found = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw");
        Avx2::detect().filter(|_| found).map(|_| Self(()))
    }

    pub fn run(self, kernel: impl Kernel) {
        #[target_feature(enable = "avx512f,avx512bw,avx2,bmi1,bmi2,popcnt")]
        fn with_features(classifier: Avx512, kernel: impl Kernel) {
            kernel.run(classifier);
        }
        // SAFETY: `self` proves that the processor has these features.
        unsafe { with_features(self, kernel) }
    }
}

impl Classifier for Avx512 {
    #[inline(always)]
    fn mask(self, window: &Window, set: Separators) -> u64 {
        let bytes: __m512i = cast(*window);
        // SAFETY: `self` proves that the processor has AVX-512 BW, and no memory is accessed.
        unsafe {
            let above = _mm512_sub_epi8(bytes, _mm512_set1_epi8(set.first as i8));
            _mm512_cmple_epu8_mask(above, _mm512_set1_epi8(set.range_width as i8))
                | _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(set.other as i8))
        }
    }

    #[inline(always)]
    fn classes(self, window: &Window, classes: &AsciiClasses) -> ([u64; 4], u64, u64) {
        let bytes: __m512i = cast(*window);
        // SAFETY: `self` proves that the processor has AVX-512 BW, and no memory is accessed.
        unsafe {
            let high = _mm512_and_si512(_mm512_srli_epi16(bytes, 4), _mm512_set1_epi8(15));
            let own_bit = _mm512_shuffle_epi8(cast([HIGH_BITS; 4]), high);
            let mut bits = [0; 4];
            for (mask, sets) in bits.iter_mut().zip(classes.by_halves) {
                *mask = _mm512_test_epi8_mask(_mm512_shuffle_epi8(cast([sets; 4]), bytes), own_bit);
            }
            let continuation = _mm512_cmplt_epi8_mask(bytes, _mm512_set1_epi8(FIRST_LEAD));
            (bits, _mm512_movepi8_mask(bytes), continuation)
        }
    }
}
