//! The operations that the portable vector types lack.

use fearless_simd::{i16x32, prelude::*};

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and changes no register or memory.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Asks for the cache line of `row[column]` in order to write to it. A plain prefetch of a line that
/// another core has written would fetch a shared copy, and the store would wait for a second trip.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub(crate) fn prefetch_to_write(row: *const f32, column: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it never faults and changes no register or memory. CPUs that lack it skip it.
    unsafe {
        std::arch::asm!("prefetchw [{} + {} * 4]", in(reg) row, in(reg) column, options(nostack, readonly, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it never faults and changes no register or memory.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) row.wrapping_add(column), options(nostack, readonly, preserves_flags));
    }
}

/// Reads each lane as two bytes and returns `low × low + high × high`.
///
/// The bytes of `small` lie in 0..=127, and those of `signed` in -127..=127.
#[inline(always)]
pub(crate) fn dot_byte_pairs<S: Simd>(simd: S, small: i16x32<S>, signed: i16x32<S>) -> i16x32<S> {
    #[cfg(target_arch = "x86_64")]
    {
        let (small, signed) = (small.to_array(), signed.to_array());
        if let Some(avx512) = simd.level().as_avx512() {
            return i16x32::load_array(simd, x86::avx512(avx512, small, signed));
        }
        if let Some(avx2) = simd.level().as_avx2() {
            return i16x32::load_array(simd, x86::avx2(avx2, small, signed));
        }
    }
    (small & i16x32::splat(simd, 0xff)) * ((signed << 8) >> 8) + (small >> 8) * (signed >> 8)
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86 {
    use std::arch::x86_64::{__m256i, _mm256_maddubs_epi16, _mm512_maddubs_epi16};

    use bytemuck::cast;

    fearless_simd::kernel!(
        #[inline(always)]
        pub fn avx512(token: Avx512, small: [i16; 32], signed: [i16; 32]) -> [i16; 32] {
            cast(_mm512_maddubs_epi16(cast(small), cast(signed)))
        }
    );

    fearless_simd::kernel!(
        #[inline(always)]
        pub fn avx2(token: Avx2, small: [i16; 32], signed: [i16; 32]) -> [i16; 32] {
            let ([a, b], [c, d]): ([__m256i; 2], [__m256i; 2]) = (cast(small), cast(signed));
            cast([_mm256_maddubs_epi16(a, c), _mm256_maddubs_epi16(b, d)])
        }
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Backend;

    #[test]
    fn byte_pairs_are_multiplied_exactly_over_their_whole_range() {
        let lanes = |bytes: [[i8; 2]; 32]| bytes.map(|pair| i16::from_le_bytes(pair.map(i8::cast_unsigned)));
        for backend in Backend::available() {
            for (first, weight) in (0..4).flat_map(|part| (-127..=127).map(move |weight| (32 * part, weight)))
            {
                let small = std::array::from_fn(|lane| [first + lane as i8, 127 - lane as i8]);
                let signed =
                    std::array::from_fn(|lane| [weight, if lane % 2 == 0 { weight } else { -weight }]);
                let found = fearless_simd::dispatch!(backend.level, simd => {
                    dot_byte_pairs(simd, lanes(small).simd_into(simd), lanes(signed).simd_into(simd)).to_array()
                });
                let product =
                    |lane: usize, at: usize| i16::from(small[lane][at]) * i16::from(signed[lane][at]);
                let expected = std::array::from_fn(|lane| product(lane, 0) + product(lane, 1));
                assert_eq!(found, expected, "{}", backend.name);
            }
        }
    }

    #[test]
    fn a_prefetch_of_no_memory_is_harmless() {
        prefetch(std::ptr::null::<f32>());
        prefetch_to_write(std::ptr::null(), 16);
    }
}
