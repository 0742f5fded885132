//! Classifies 64 bytes at a time into bit masks, with AVX-512 or AVX2 if the processor has it, and
//! with portable code otherwise.

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86;

pub(super) type Window = [u8; 64];

/// A set of separator bytes: the range `first..=first + range_width`, plus `other`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Separators {
    first: u8,
    /// The number of bytes that follow `first` in the range.
    range_width: u8,
    other: u8,
}

impl Separators {
    pub const WHITESPACE: Self = Self { first: b'\t', range_width: b'\r' - b'\t', other: b' ' };
    pub const SPACE: Self = Self { first: b' ', range_width: 0, other: b' ' };
    pub const LINE_FEED: Self = Self { first: b'\n', range_width: 0, other: b'\n' };
}

/// A class of four bits for each ASCII byte. Other bytes have the class 0.
pub(super) struct AsciiClasses {
    by_byte: [u8; 256],
    /// For each bit of a class, and each low half of a byte: the set of high halves with that bit.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    by_halves: [[u8; 16]; 4],
}

impl AsciiClasses {
    pub fn new(class: impl Fn(u8) -> u8) -> Self {
        let mut classes = Self { by_byte: [0; 256], by_halves: [[0; 16]; 4] };
        for byte in 0..0x80 {
            classes.by_byte[usize::from(byte)] = class(byte);
            for (bit, sets) in classes.by_halves.iter_mut().enumerate() {
                sets[usize::from(byte & 15)] |= (class(byte) >> bit & 1) << (byte >> 4);
            }
        }
        classes
    }
}

/// A way to compute masks, in which bit `i` describes byte `i` of a window.
pub(super) trait Classifier: Copy {
    /// Returns the mask of the bytes in `set`.
    fn mask(self, window: &Window, set: Separators) -> u64;

    /// Returns a mask for each bit of the bytes' classes, the mask of bytes beyond ASCII, and the
    /// mask of UTF-8's continuation bytes.
    fn classes(self, window: &Window, classes: &AsciiClasses) -> ([u64; 4], u64, u64);
}

#[derive(Clone, Copy)]
pub(super) struct Scalar;

/// Returns the mask of the bytes that have this `bit`.
#[inline(always)]
fn gather(bytes: &Window, bit: u32) -> u64 {
    // The product gathers the low bits of eight bytes in its top byte.
    let eight = |bytes: &[u8; 8]| {
        let low_bits = u64::from_le_bytes(*bytes) >> bit & 0x0101_0101_0101_0101;
        low_bits.wrapping_mul(0x0102_0408_1020_4080) >> 56
    };
    bytes.as_chunks().0.iter().rev().fold(0, |mask, bytes| mask << 8 | eight(bytes))
}

impl Classifier for Scalar {
    #[inline(always)]
    fn mask(self, window: &Window, set: Separators) -> u64 {
        let flags = window.map(|byte| {
            u8::from((byte.wrapping_sub(set.first) <= set.range_width) | (byte == set.other))
        });
        gather(&flags, 0)
    }

    #[inline(always)]
    fn classes(self, window: &Window, classes: &AsciiClasses) -> ([u64; 4], u64, u64) {
        let classes = window.map(|byte| classes.by_byte[usize::from(byte)]);
        let non_ascii = gather(window, 7);
        ([0, 1, 2, 3].map(|bit| gather(&classes, bit)), non_ascii, non_ascii & !gather(window, 6))
    }
}

/// A loop that is compiled once for each [`Classifier`], with that one's instructions.
pub(super) trait Kernel {
    fn run(self, classifier: impl Classifier);
}

pub(super) fn run_fastest(kernel: impl Kernel) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = x86::Avx512::detect() {
        return avx512.run(kernel);
    } else if let Some(avx2) = x86::Avx2::detect() {
        return avx2.run(kernel);
    }
    kernel.run(Scalar);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(classifier: impl Classifier) {
        let mut random = fastrand::Rng::with_seed(1);
        let class: [u8; 128] = std::array::from_fn(|_| random.u8(..16));
        let classes = AsciiClasses::new(|byte| class[usize::from(byte)]);
        for _ in 0..200 {
            let window: Window = std::array::from_fn(|_| random.u8(..));
            let mask = |test: &dyn Fn(u8) -> bool| {
                window.iter().rev().fold(0, |mask, &byte| mask << 1 | u64::from(test(byte)))
            };
            let white = mask(&|byte| b" \t\n\x0b\x0c\r".contains(&byte));
            assert_eq!(classifier.mask(&window, Separators::WHITESPACE), white);
            let bits = [1, 2, 4, 8].map(|bit| {
                mask(&|byte| class.get(usize::from(byte)).is_some_and(|class| class & bit != 0))
            });
            let expected = (bits, mask(&|byte| byte >= 0x80), mask(&|byte| byte >> 6 == 2));
            assert_eq!(classifier.classes(&window, &classes), expected);
        }
    }

    #[test]
    fn each_classifier_that_this_processor_can_run_agrees_with_a_loop_over_bytes() {
        check(Scalar);
        #[cfg(target_arch = "x86_64")]
        {
            x86::Avx2::detect().into_iter().for_each(check);
            x86::Avx512::detect().into_iter().for_each(check);
        }
    }
}
