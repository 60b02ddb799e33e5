//! Rounds factors to bytes, and measures what the rounding lost.

/// Keeps the product of two scales a normal number.
const FLOOR: f32 = 1e-15;

/// A vector is `scale × (bytes + error)`.
#[derive(Clone, Copy, Default)]
pub(super) struct Quantized {
    pub scale: f32,
    /// The length of `bytes`.
    pub length: f32,
    /// The length of `error`.
    pub error: f32,
}

/// Fills `bytes` with values within `±limit`, whose length is at most 181.
///
/// By Cauchy–Schwarz the dot product of two such vectors is at most 181² < 2¹⁵, so it can be summed
/// in wrapping 16-bit lanes.
#[inline(always)]
pub(super) fn quantize(factors: &[f32], limit: i8, bytes: &mut [i8]) -> Quantized {
    let room = 180.9 - 0.5 * (factors.len() as f32).sqrt();
    let largest = factors.iter().map(|x| x.abs().to_bits()).max().map_or(0.0, f32::from_bits);
    let scale = (length(factors) / room).max(largest / f32::from(limit)).max(FLOOR);
    let inverse = scale.recip();
    let round = |x: f32| (x * inverse).round_ties_even();
    for (byte, &factor) in bytes.iter_mut().zip(factors) {
        // Adding 1.5·2²³ leaves the integer in the low bits; unlike a cast, this vectorises.
        *byte = (round(factor) + 12_582_912.0).to_bits() as i8;
    }
    let error = length_of(factors, |x| x * inverse - round(x));
    Quantized { scale, length: length_of(factors, round), error }
}

/// The Euclidean length of `map(x)` over the values `x`, summed in lanes so that it vectorises.
#[inline(always)]
fn length_of(values: &[f32], map: impl Fn(f32) -> f32) -> f32 {
    let (chunks, rest) = values.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for chunk in chunks {
        for (sum, &value) in sums.iter_mut().zip(chunk) {
            *sum += map(value).powi(2);
        }
    }
    (sums.iter().sum::<f32>() + rest.iter().map(|&value| map(value).powi(2)).sum::<f32>()).sqrt()
}

/// At least the Euclidean length, even where the squares underflow.
#[inline(always)]
pub(super) fn length(values: &[f32]) -> f32 {
    length_of(values, |x| x).max(FLOOR)
}
