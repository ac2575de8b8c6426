//! Looks at 16 or 32 bytes at once: with SSE2, which every x86-64 processor has, and in plain integers elsewhere.

#[cfg(not(target_arch = "x86_64"))]
pub(crate) use portable::{differences, plain_prefix, unescaped_prefix};
#[cfg(target_arch = "x86_64")]
pub(crate) use sse2::{differences, plain_prefix, unescaped_prefix};

/// The block that starts at `start`, if there is a whole one.
#[inline(always)]
pub(crate) fn at<const LENGTH: usize>(bytes: &[u8], start: usize) -> Option<&[u8; LENGTH]> {
    bytes.get(start..)?.first_chunk()
}

#[cfg(any(test, not(target_arch = "x86_64")))]
mod portable {
    const ONES: u128 = u128::MAX / 255;

    /// Sets the top bit of the first byte that is under `bound`, and of no byte before it.
    #[inline(always)]
    fn under(word: u128, bound: u8) -> u128 {
        word.wrapping_sub(ONES * u128::from(bound)) & !word
    }

    #[inline(always)]
    fn stops(word: u128) -> u128 {
        under(word, 0x20) | under(word ^ (ONES * 0x22), 1) | under(word ^ (ONES * 0x5c), 1)
    }

    /// The bytes before the first quote, backslash or control character.
    #[inline(always)]
    pub fn unescaped_prefix(block: &[u8; 16]) -> usize {
        (stops(u128::from_le_bytes(*block)) & (ONES * 0x80)).trailing_zeros() as usize / 8
    }

    /// Like [`unescaped_prefix`], but it also stops at what is not ASCII.
    #[inline(always)]
    pub fn plain_prefix(block: &[u8; 16]) -> usize {
        let word = u128::from_le_bytes(*block);
        ((stops(word) | word) & (ONES * 0x80)).trailing_zeros() as usize / 8
    }

    /// One bit for each byte that differs.
    #[inline(always)]
    pub fn differences(left: &[u8; 32], right: &[u8; 32]) -> u32 {
        const LOW: u64 = 0x7f7f_7f7f_7f7f_7f7f;
        let left = left.as_chunks().0;
        let right = right.as_chunks().0;
        (0..4).fold(0, |bits, word| {
            let other = u64::from_le_bytes(left[word]) ^ u64::from_le_bytes(right[word]);
            let tops = (((other & LOW) + LOW) | other) & !LOW;
            bits | ((tops.wrapping_mul(0x0002_0408_1020_4081) >> 56) as u32) << (8 * word)
        })
    }
}

// SAFETY, for each block below: SSE2 is part of x86-64, and each load reads an array of 16 bytes, at any alignment.
#[cfg(target_arch = "x86_64")]
mod sse2 {
    use std::arch::x86_64::{
        __m128i, _mm_cmpeq_epi8, _mm_cmplt_epi8, _mm_loadu_si128, _mm_min_epu8, _mm_movemask_epi8, _mm_or_si128,
        _mm_set1_epi8,
    };

    #[inline(always)]
    fn load(block: &[u8; 16]) -> __m128i {
        unsafe { _mm_loadu_si128(block.as_ptr().cast()) }
    }

    /// The bytes before the first quote, backslash, or byte that is set in `others`.
    #[inline(always)]
    fn prefix(bytes: __m128i, others: __m128i) -> usize {
        let stops = unsafe {
            let quotes = _mm_set1_epi8(0x22);
            let backslashes = _mm_set1_epi8(0x5c);
            let marks = _mm_or_si128(_mm_cmpeq_epi8(bytes, quotes), _mm_cmpeq_epi8(bytes, backslashes));
            _mm_movemask_epi8(_mm_or_si128(marks, others))
        };
        (stops | 1 << 16).trailing_zeros() as usize
    }

    #[inline(always)]
    pub fn unescaped_prefix(block: &[u8; 16]) -> usize {
        let bytes = load(block);
        prefix(bytes, unsafe { _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(0x1f)), bytes) })
    }

    /// The comparison is signed, so bytes that are not ASCII count as less than a space.
    #[inline(always)]
    pub fn plain_prefix(block: &[u8; 16]) -> usize {
        let bytes = load(block);
        prefix(bytes, unsafe { _mm_cmplt_epi8(bytes, _mm_set1_epi8(0x20)) })
    }

    #[inline(always)]
    pub fn differences(left: &[u8; 32], right: &[u8; 32]) -> u32 {
        let left = left.as_chunks().0;
        let right = right.as_chunks().0;
        let half = |i: usize| unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(load(&left[i]), load(&right[i]))) } as u32;
        !(half(0) | half(1) << 16)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_agree_with_reading_byte_by_byte() {
        for (place, byte, filler) in
            (0..32).flat_map(|p| (0..=255).flat_map(move |b| [b' ', b'#', 0xc3].map(|f| (p, b, f))))
        {
            let mut bytes = [filler; 32];
            bytes[place] = byte;
            let block = bytes.first_chunk().unwrap();
            let unescaped = block.iter().take_while(|&&byte| byte >= 0x20 && byte != b'"' && byte != b'\\').count();
            let plain = block[..unescaped].iter().take_while(|byte| byte.is_ascii()).count();
            let different = u32::from(byte != filler) << place;
            assert_eq!([unescaped_prefix(block), portable::unescaped_prefix(block)], [unescaped; 2]);
            assert_eq!([plain_prefix(block), portable::plain_prefix(block)], [plain; 2]);
            assert_eq!(
                [differences(&bytes, &[filler; 32]), portable::differences(&bytes, &[filler; 32])],
                [different; 2]
            );
        }
    }
}
