//! Finding a byte among sixteen, for a table's tags.

/// The place of each byte that equals `byte`, counted from the lowest of the first half.
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
#[inline(always)]
pub(crate) fn places_of(byte: u8, halves: [u64; 2]) -> impl Iterator<Item = usize> {
    use core::arch::x86_64::{_mm_cmpeq_epi8, _mm_movemask_epi8, _mm_set_epi64x, _mm_set1_epi8};

    // SAFETY: the target has SSE2, and these touch no memory.
    let mask = unsafe {
        let bytes = _mm_set_epi64x(halves[1] as i64, halves[0] as i64);
        _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte as i8)))
    };
    ones(u64::from(mask as u32))
}

/// The place of each byte that equals `byte`, counted from the lowest of the first half. After one that does, it may
/// also give those that differ in their lowest bit alone.
#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn places_of(byte: u8, halves: [u64; 2]) -> impl Iterator<Item = usize> {
    const ONES: u64 = u64::MAX / 255;
    let matches = |half: u64| {
        let differences = half ^ (ONES * u64::from(byte));
        differences.wrapping_sub(ONES) & !differences & (ONES << 7)
    };
    // One mask for both halves, since a branch between them would be mispredicted half the time.
    ones((matches(halves[0]) >> 1) + matches(halves[1])).map(|bit| bit % 2 * 8 + bit / 8)
}

/// The places of the bits that are set.
#[cfg_attr(not(debug_assertions), inline(always))]
fn ones(mut mask: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(bit)
    })
}

#[test]
fn every_equal_byte_is_found_once_and_no_far_one_is() {
    let mut random = fastrand::Rng::with_seed(1);
    for byte in (0..=255).cycle().take(10_000) {
        let bytes: [u8; 16] = core::array::from_fn(|_| byte ^ [0, 1, 0x80, random.u8(..)][random.usize(..4)]);
        let (all, mut times) = (u128::from_le_bytes(bytes), [0; 16]);
        places_of(byte, [all as u64, (all >> 64) as u64]).for_each(|place| times[place] += 1);
        for (other, times) in bytes.into_iter().zip(times) {
            assert!(matches!((other ^ byte, times), (0 | 1, 1) | (1.., 0)), "{byte} in {bytes:?}");
        }
    }
}
