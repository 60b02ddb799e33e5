//! A blend's features of each stage's scores, and their weighted sum.
//!
//! A feature is relative to the scores of the user's *wide* list, in which NaN fills unused places.

use fearless_simd::dispatch;

use crate::error::require;
use crate::{Result, Workers};

pub const TRAITS: usize = 3;
pub const FEATURES: usize = 3 + TRAITS;
const SCORES_PER_JOB: usize = 4096;

/// Scores by stage, user and place.
#[derive(Clone, Copy)]
pub struct StageScores<'a> {
    pub values: &'a [f32],
    pub places: usize,
}

#[derive(Clone, Copy)]
pub struct Opinions<'a> {
    pub stages: usize,
    pub scores: StageScores<'a>,
    pub wide: StageScores<'a>,
    /// One entry for each user.
    pub traits: &'a [[f32; TRAITS]],
}

impl Opinions<'_> {
    /// By stage, feature, user and place.
    pub fn features(&self, workers: &Workers) -> Result<Vec<f32>> {
        self.check()?;
        let mut all = vec![0.0; FEATURES * self.scores.values.len()];
        let (users, places) = (self.traits.len(), self.scores.places);
        // A feature is the blend that weighs it alone.
        workers.for_each(all.chunks_mut((users * places).max(1)).enumerate(), |(nth, out)| {
            let weights = std::array::from_fn(|feature| f32::from(feature == nth % FEATURES));
            self.add_stage(workers, nth / FEATURES, weights, 0, out);
        });
        Ok(all)
    }

    /// By user and place. A user's scores do not depend on the others in the batch.
    pub fn blend(&self, workers: &Workers, weights: &[[f32; FEATURES]]) -> Result<Vec<f32>> {
        self.check()?;
        require(weights.len() == self.stages, "each stage needs its weights")?;
        let places = self.scores.places.max(1);
        let (mut sums, per_job) =
            (vec![0.0; self.traits.len() * self.scores.places], SCORES_PER_JOB.div_ceil(places));
        workers.for_each(sums.chunks_mut(per_job * places).enumerate(), |(job, sums)| {
            for (stage, &weights) in weights.iter().enumerate() {
                self.add_stage(workers, stage, weights, job * per_job, sums);
            }
        });
        Ok(sums)
    }

    fn check(&self) -> Result<()> {
        let fits =
            |scores: StageScores| scores.values.len() == self.stages * self.traits.len() * scores.places;
        require(fits(self.scores) && fits(self.wide), "each stage needs a row of scores for each user")
    }

    /// Adds one stage's weighted features to the rows of the users from `first` on.
    fn add_stage(
        &self,
        workers: &Workers,
        stage: usize,
        weights: [f32; FEATURES],
        first: usize,
        sums: &mut [f32],
    ) {
        let [of_centred, of_standard, of_log, of_traits @ ..] = weights;
        dispatch!(workers.backend.level, _ => for (user, sums) in (first..).zip(sums.chunks_mut(self.scores.places)) {
            let row = stage * self.traits.len() + user;
            let [scores, wide] = [self.scores, self.wide].map(|one| &one.values[row * one.places..][..one.places]);
            let (mean, deviation, size) = moments(wide);
            // The floor keeps a list of equal scores from turning rounding into a signal.
            let (to_standard, to_relative) = (1.0 / (deviation + 1e-4 * size), 3.0 / size);
            let personal: f32 = of_traits.iter().zip(self.traits[user]).map(|(weight, value)| weight * value).sum();
            for (sum, &score) in sums.iter_mut().zip(scores) {
                let (centred, standard) = (score - mean, (score - mean) * to_standard);
                *sum += of_centred * centred
                    + of_standard * standard
                    + of_log * soft_log(score * to_relative)
                    + personal * soft_log(standard);
            }
        });
    }
}

/// The mean, standard deviation and root mean square of the scores that are not NaN.
#[inline(always)]
fn moments(scores: &[f32]) -> (f32, f32, f32) {
    let (mut count, mut sum, mut squares) = (0_u32, 0.0, 0.0);
    for score in scores.iter().filter(|score| !score.is_nan()).map(|&score| f64::from(score)) {
        (count, sum, squares) = (count + 1, sum + score, squares + score * score);
    }
    let (mean, square) = (sum / f64::from(count.max(1)), squares / f64::from(count.max(1)));
    (mean as f32, (square - mean * mean).max(0.0).sqrt() as f32, square.sqrt() as f32 + 1e-15)
}

/// `ln(1 + |x|)` with the sign of `x`. Unlike the standard library's, it compiles to vector code.
#[inline(always)]
fn soft_log(x: f32) -> f32 {
    use std::f32::consts::{FRAC_1_SQRT_2, LN_2};
    // Split 1 + |x| into 2^power × (1 + rest), with 1 + rest between √½ and √2.
    let bits = (1.0 + x.abs()).to_bits();
    let power = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits()) >> 23;
    let rest = if power == 0 { x.abs() } else { f32::from_bits(bits.wrapping_sub(power << 23)) - 1.0 };
    // ln(1 + rest) = 2 artanh(z).
    let z = rest / (2.0 + rest);
    let series =
        [1.0 / 7.0, 1.0 / 5.0, 1.0 / 3.0, 1.0].iter().fold(1.0 / 9.0, |sum, term| sum * (z * z) + term);
    (power as i32 as f32 * LN_2 + 2.0 * z * series).copysign(x)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_soft_logarithm_matches_the_standard_library() {
        for x in (-3000..3000).map(|n| 1.02_f32.powi(n)) {
            assert!((f64::from(soft_log(x)) / f64::from(x).ln_1p() - 1.0).abs() < 5e-7, "{x}");
            assert_eq!(soft_log(-x), -soft_log(x));
        }
    }
}
