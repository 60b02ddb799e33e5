//! Fits users' rows to fixed item rows, with the losses that trained those.

use fearless_simd::{dispatch, f32x8, prelude::*};
use rand::SeedableRng;
use rand_xoshiro::SplitMix64;

use super::loss::{Logistic, Loss, Squared};
use super::sampler::below;
use super::step::GROUP;
use super::{Records, Rule};
use crate::error::require;
use crate::table::{ITEM_BIAS, dot};
use crate::{Result, Table, Workers};

const USERS_PER_JOB: usize = 16;
/// A step whose draws of a negative all hit the user's own items is left out.
const MOST_DRAWS: usize = 16;

#[derive(Clone, Copy)]
pub struct FoldIn<'a> {
    pub rule: Rule,
    pub items: Table<'a>,
    /// Negatives are drawn evenly from these.
    pub negatives: &'a [u32],
    pub regularization: f32,
    /// It falls linearly to zero.
    pub learning_rate: f32,
    pub least_steps: usize,
    pub least_epochs: usize,
}

/// Trains each row of `users`, from where it stands, on that user's records. The result depends on
/// nothing else, so a user gets the same row alone as in a batch.
pub fn fold_in(workers: &Workers, job: FoldIn, records: Records, users: &mut [f32]) -> Result<()> {
    let stride = job.items.shape.stride();
    require(job.items.shape.rows(users)? == records.pairs.users(), "each user needs one row")?;
    records.validate(job.items.rows)?;
    workers.for_each(users.chunks_mut(stride * USERS_PER_JOB).enumerate(), |(chunk, rows)| {
        for (user, row) in (chunk * USERS_PER_JOB..).zip(rows.chunks_mut(stride)) {
            let span = records.pairs.span(user as u32);
            let (items, values) = (&records.pairs.items[span.clone()], &records.values[span]);
            dispatch!(workers.backend.level, simd => match job.rule {
                Rule::Pairwise => job.fit::<_, Logistic>(simd, row, items, values),
                Rule::Pointwise => job.fit::<_, Squared>(simd, row, items, values),
            });
        }
    });
    Ok(())
}

impl FoldIn<'_> {
    /// Only one row changes, so eight steps share a margin's worth of waiting and move it together.
    #[inline(always)]
    fn fit<S: Simd, L: Loss>(&self, simd: S, user: &mut [f32], items: &[u32], values: &[f32]) {
        if items.is_empty() || (L::PAIRWISE && self.negatives.is_empty()) {
            return;
        }
        let groups = self.least_steps.max(self.least_epochs * items.len()).div_ceil(GROUP);
        let mut rng = SplitMix64::seed_from_u64(0);
        let mut records = items.iter().zip(values).cycle();
        let mut directions = vec![0.0; GROUP * user.len()];
        for group in 0..groups {
            let (mut margins, mut targets) = ([0.0; GROUP], [0.0; GROUP]);
            for (k, (direction, (&item, &value))) in
                directions.chunks_mut(user.len()).zip(&mut records).enumerate()
            {
                direction.copy_from_slice(self.items.row(item));
                targets[k] = value;
                if L::PAIRWISE {
                    let draws =
                        (0..MOST_DRAWS).map(|_| self.negatives[below(self.negatives.len(), &mut rng)]);
                    let negative = draws.into_iter().find(|drawn| items.binary_search(drawn).is_err());
                    let negative = self.items.row(negative.unwrap_or(item));
                    direction.iter_mut().zip(negative).for_each(|(value, other)| *value -= other);
                }
                margins[k] = dot(simd, user, direction);
            }
            let (g, _) =
                L::evaluate(simd, f32x8::load_array(simd, margins), f32x8::load_array(simd, targets));
            let rate = self.learning_rate * (1.0 - group as f32 / groups as f32);
            let keep = (1.0 - rate * self.regularization).powi(GROUP as i32);
            user.iter_mut().for_each(|value| *value *= keep);
            for (direction, g) in directions.chunks(user.len()).zip(g.to_array()) {
                user.iter_mut().zip(direction).for_each(|(value, change)| *value += rate * g * change);
            }
            user[ITEM_BIAS] = 1.0;
        }
    }
}
