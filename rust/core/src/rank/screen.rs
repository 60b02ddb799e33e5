//! Two proven upper bounds on scores, which spare most items a full dot product.
//!
//! Items are sorted by their score for the mean user `M`. By Cauchy–Schwarz,
//!
//! ```text
//! b + U·V ≤ (b + M·V) + |U − M||V|
//! ```
//!
//! and a user's search ends once no later item can reach their list. Until then an 8-bit copy is
//! used. With `U = s(p + δ)` and `V = t(q + ε)` for bytes `p`, `q` and rounding errors `δ`, `ε`,
//!
//! ```text
//! U·V ≤ st(p·q + |δ||q| + (|p| + |δ|)|ε|)
//! ```
//!
//! Only items whose bound reaches the list are scored in full, so the result is that of scoring all.

use fearless_simd::{dispatch, f32x16, i16x32, i32x16, prelude::*};

use super::best::Entry;
use super::quantize::{Quantized, length, quantize};
use super::{NO_ITEM, Scorer};
use crate::intrinsics::dot_byte_pairs;
use crate::table::{BIAS_COLUMNS, ITEM_BIAS, USER_BIAS, dot};
use crate::{Result, Table, Workers};

/// Items that are screened together: one bit of a `u32` each.
pub(super) const PANEL: usize = 32;
/// Items' bytes lie within `±(OFFSET − 1)`, and are stored with `OFFSET` added.
const OFFSET: i8 = 64;
/// Covers the rounding of `f32` sums, in full scores and in the bounds, as a share of their terms.
const TOLERANCE: f32 = 1e-4;
const USERS_IN_MEAN: usize = 1024;

/// Two neighbouring factors of each item in a panel.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Pairs([i16; PANEL]);

#[derive(Clone, Default)]
struct Panel {
    scales: [f32; PANEL],
    biases: [f32; PANEL],
    /// Over this panel and all later ones.
    largest: Largest,
}

/// The largest of each term of the bounds, over some items.
#[derive(Clone, Copy)]
struct Largest {
    mean_score: f32,
    length: f32,
    byte_length: f32,
    byte_error: f32,
}

impl Default for Largest {
    fn default() -> Self {
        Self { mean_score: f32::NEG_INFINITY, length: 0.0, byte_length: 0.0, byte_error: 0.0 }
    }
}

impl Largest {
    fn include(&mut self, other: Self) {
        self.mean_score = self.mean_score.max(other.mean_score);
        self.length = self.length.max(other.length);
        self.byte_length = self.byte_length.max(other.byte_length);
        self.byte_error = self.byte_error.max(other.byte_error);
    }
}

pub struct Screen {
    pub(super) item_at: Vec<u32>,
    pub(super) position_of: Vec<u32>,
    pub(super) mean_factors: Vec<f32>,
    panels: Vec<Panel>,
    pairs: Vec<Pairs>,
    pairs_per_panel: usize,
    largest: Largest,
}

/// One user, prepared for the screen.
#[derive(Default)]
pub(super) struct Query {
    /// The user's place in their batch.
    pub nth: usize,
    /// Each pair of bytes twice, because a 32-bit broadcast is a plain load.
    pairs: Vec<u32>,
    /// Cancels `OFFSET`.
    start: i16,
    scale: f32,
    slack: f32,
    distance_from_mean: f32,
    bias: f32,
    /// Items whose bound, without the user's bias, is lower than this are out.
    cut: f32,
}

impl Query {
    /// For a search that scores every item in full.
    pub fn unscreened(nth: usize) -> Self {
        Self { nth, ..Self::default() }
    }

    #[inline(always)]
    pub fn set_threshold(&mut self, score: f32) {
        self.cut = score - self.bias - TOLERANCE * (score.abs() + self.bias.abs());
    }
}

impl Screen {
    pub fn new(workers: &Workers, scorer: Scorer) -> Result<Self> {
        scorer.check_users(&[])?;
        let (items, factors) = (scorer.items, scorer.items.shape.factors());
        let mean = mean_user(scorer.users);
        let mean_factors = mean[BIAS_COLUMNS..][..factors].to_vec();
        let mut order = Vec::with_capacity(items.rows);
        dispatch!(workers.backend.level, simd => for item in 0..items.rows as u32 {
            order.push(Entry::new(dot(simd, &mean, items.row(item)), item));
        });
        order.sort_unstable();
        let item_at: Vec<u32> = order.iter().map(|entry| entry.index()).collect();
        let mut position_of = vec![NO_ITEM; items.rows];
        (0..).zip(&item_at).for_each(|(position, &item)| position_of[item as usize] = position);

        let pairs_per_panel = factors.div_ceil(2).max(1);
        let mut panels = vec![Panel::default(); items.rows.div_ceil(PANEL)];
        let mut pairs = vec![Pairs([0; PANEL]); panels.len() * pairs_per_panel];
        let mean_length = length(&mean_factors);
        let jobs = order.chunks(PANEL).zip(&mut panels).zip(pairs.chunks_mut(pairs_per_panel));
        workers.for_each(jobs, |((members, panel), pairs)| {
            dispatch!(workers.backend.level, _ => pack(items, members, mean_length, panel, pairs));
        });
        let mut largest = Largest::default();
        for panel in panels.iter_mut().rev() {
            largest.include(panel.largest);
            panel.largest = largest;
        }
        Ok(Self { item_at, position_of, mean_factors, panels, pairs, pairs_per_panel, largest })
    }

    pub(super) fn panel_count(&self) -> usize {
        self.panels.len()
    }

    #[inline(always)]
    pub(super) fn query(&self, row: &[f32], nth: usize) -> Query {
        let factors = &row[BIAS_COLUMNS..][..self.mean_factors.len()];
        let mut bytes = vec![0; 2 * self.pairs_per_panel];
        let Quantized { scale, length: byte_length, error } = quantize(factors, i8::MAX, &mut bytes);
        let twice = |&[low, high]: &[i8; 2]| u32::from(pair(low, high) as u16) * 0x1_0001;
        let sum: i32 = bytes.iter().map(|&byte| i32::from(byte)).sum();
        let rounding = error * self.largest.byte_length + (byte_length + error) * self.largest.byte_error;
        let from_mean: Vec<_> =
            factors.iter().zip(&self.mean_factors).map(|(own, mean)| own - mean).collect();
        Query {
            nth,
            pairs: bytes.as_chunks().0.iter().map(twice).collect(),
            start: (-sum * i32::from(OFFSET)) as i16,
            scale,
            slack: rounding + TOLERANCE * 65536.0,
            distance_from_mean: length(&from_mean) * (1.0 + 4.0 * TOLERANCE),
            bias: row[USER_BIAS],
            cut: f32::NEG_INFINITY,
        }
    }

    /// Whether an item in this panel or a later one may still reach the query's threshold.
    #[inline(always)]
    pub(super) fn may_improve(&self, panel: usize, query: &Query) -> bool {
        let largest = &self.panels[panel].largest;
        largest.mean_score + query.distance_from_mean * largest.length >= query.cut
    }

    /// For each query, a bit for each item of the panel that may reach its threshold.
    #[inline(always)]
    pub(super) fn survivors<S: Simd, const N: usize>(
        &self,
        simd: S,
        panel: usize,
        queries: &[Query; N],
    ) -> [u32; N] {
        let pairs = &self.pairs[panel * self.pairs_per_panel..][..self.pairs_per_panel];
        let users = queries.each_ref().map(|query| &query.pairs[..pairs.len()]);
        let mut sums = [i16x32::splat(simd, 0); N];
        for (at, items) in pairs.iter().enumerate() {
            let items = i16x32::load_array_ref(simd, &items.0);
            for (sum, user) in sums.iter_mut().zip(users) {
                *sum += dot_byte_pairs(simd, items, i32x16::splat(simd, user[at] as i32).bitcast());
            }
        }
        let panel = &self.panels[panel];
        let mut survivors = [0; N];
        for ((bits, sum), query) in survivors.iter_mut().zip(sums).zip(queries) {
            let (low, high) = (sum + query.start).widen();
            for (start, products) in [(0, low), (16, high)] {
                let scales = f32x16::from_slice(simd, &panel.scales[start..start + 16]);
                let biases = f32x16::from_slice(simd, &panel.biases[start..start + 16]);
                let bounds =
                    (products.to_float::<f32x16<S>>() + query.slack).mul_add(scales * query.scale, biases);
                *bits |= (bounds.simd_ge(query.cut).to_bitmask() as u32) << start;
            }
        }
        survivors
    }
}

#[inline(always)]
fn pair(low: i8, high: i8) -> i16 {
    i16::from_le_bytes([low as u8, high as u8])
}

/// Fills a panel with the items of `members`, whose scores are those for the mean user.
#[inline(always)]
fn pack(items: Table, members: &[Entry], mean_length: f32, panel: &mut Panel, pairs: &mut [Pairs]) {
    let mut bytes = vec![0; 2 * pairs.len()];
    for (lane, member) in members.iter().enumerate() {
        let rounded = quantize(items.factors(member.index()), OFFSET - 1, &mut bytes);
        for (pairs, &[low, high]) in pairs.iter_mut().zip(bytes.as_chunks().0) {
            pairs.0[lane] = pair(low.wrapping_add(OFFSET), high.wrapping_add(OFFSET));
        }
        let bias = items.row(member.index())[ITEM_BIAS];
        let length = rounded.scale * (rounded.length + rounded.error);
        panel.biases[lane] = bias + TOLERANCE * bias.abs();
        panel.scales[lane] = rounded.scale;
        panel.largest.include(Largest {
            mean_score: member.score() + 2.0 * TOLERANCE * (bias.abs() + mean_length * length),
            length,
            byte_length: rounded.length,
            byte_error: rounded.error,
        });
    }
}

/// The row of a user with no bias and the mean factors of a sample.
fn mean_user(users: Table) -> Vec<f32> {
    let mut mean = vec![0.0; users.shape.stride()];
    let sample = (0..users.rows as u32).step_by(users.rows / USERS_IN_MEAN + 1);
    let share = 1.0 / sample.len() as f32;
    for user in sample {
        mean.iter_mut().zip(users.row(user)).for_each(|(sum, value)| *sum += share * value);
    }
    (mean[USER_BIAS], mean[ITEM_BIAS]) = (0.0, 1.0);
    mean
}
