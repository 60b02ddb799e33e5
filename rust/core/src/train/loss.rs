//! The two losses. Each turns a step's margin into the factor `g` that scales its update.

use fearless_simd::{f32x8, i32x8, prelude::*};

pub(super) trait Loss {
    /// Whether a step has a negative item, whose row is subtracted from the item's.
    const PAIRWISE: bool;

    /// Returns `g` and the loss of each step.
    fn evaluate<S: Simd>(simd: S, margin: f32x8<S>, value: f32x8<S>) -> (f32x8<S>, f32x8<S>);
}

/// PMF: `g = target − prediction`, and the loss is its square.
pub(super) struct Squared;

impl Loss for Squared {
    const PAIRWISE: bool = false;

    #[inline(always)]
    fn evaluate<S: Simd>(_: S, prediction: f32x8<S>, target: f32x8<S>) -> (f32x8<S>, f32x8<S>) {
        let error = target - prediction;
        (error, error * error)
    }
}

/// BPR: `g = w·σ(−x)`, and the loss is `−w·ln σ(x)`.
pub(super) struct Logistic;

impl Loss for Logistic {
    const PAIRWISE: bool = true;

    #[inline(always)]
    fn evaluate<S: Simd>(simd: S, margin: f32x8<S>, weight: f32x8<S>) -> (f32x8<S>, f32x8<S>) {
        let size = margin.abs();
        let tail = exp_negative(simd, size);
        let numerator = margin.simd_gt(0.0).select(tail, f32x8::splat(simd, 1.0));
        // `size − margin` also carries an overflow into the loss, where the caller looks for it.
        let loss = (size - margin).mul_add(0.5, ln_1p(simd, tail));
        (weight * numerator / (tail + 1.0), weight * loss)
    }
}

/// `exp(−x)` for `x ≥ 0`, within 1e-5 of its size. It stops at `exp(−30)`, far above the
/// subnormal numbers that slow some CPUs.
#[inline(always)]
fn exp_negative<S: Simd>(simd: S, x: f32x8<S>) -> f32x8<S> {
    use std::f32::consts::{LN_2, LOG2_E};
    // Adding 1.5·2²³ rounds to an integer and leaves it in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let x = x.min(30.0);
    let shifted = x.mul_add(-LOG2_E, ROUNDER);
    let rest = (shifted - ROUNDER).mul_sub(-LN_2, x);
    let taylor = polynomial(simd, rest, [1.0, 1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0]);
    (taylor.bitcast::<i32x8<S>>() + (shifted.bitcast::<i32x8<S>>() << 23)).bitcast()
}

/// `ln(1 + x)` on 0..=1, within 1e-3 of its size. Only the reported loss uses it.
#[inline(always)]
fn ln_1p<S: Simd>(simd: S, x: f32x8<S>) -> f32x8<S> {
    x * polynomial(simd, x, [0.999_552_4, -0.485_514_6, 0.251_729_9, -0.072_851_9])
}

#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, x: f32x8<S>, rising: [f32; N]) -> f32x8<S> {
    let mut sum = f32x8::splat(simd, rising[N - 1]);
    for power in (0..N - 1).rev() {
        sum = sum.mul_add(x, rising[power]);
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Backend;

    fn logistic(backend: Backend, margin: f32) -> (f32, f32) {
        fearless_simd::dispatch!(backend.level, simd => {
            let (g, loss) = Logistic::evaluate(simd, margin.simd_into(simd), 1.0.simd_into(simd));
            (g[0], loss[0])
        })
    }

    #[test]
    fn logistic_loss_matches_the_standard_library() {
        for backend in Backend::available() {
            for margin in (-3000..=3000).map(|n| n as f32 / 100.0) {
                let (g, loss) = logistic(backend, margin);
                let x = f64::from(margin);
                assert!((f64::from(g) * (1.0 + x.exp()) - 1.0).abs() < 1e-5, "{margin}");
                assert!((f64::from(loss) / (-x).exp().ln_1p() - 1.0).abs() < 1e-3, "{margin}");
            }
        }
    }

    #[test]
    fn an_overflow_shows_in_the_loss() {
        for backend in Backend::available() {
            for margin in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
                assert!(!logistic(backend, margin).1.is_finite());
            }
        }
    }
}
