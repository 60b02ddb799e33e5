//! An 8-bit copy of the items that gives a proven upper bound on every score.
//!
//! With `U = s(p + δ)` and `V = t(q + ε)` for bytes `p`, `q` and rounding errors `δ`, `ε`:
//!
//! ```text
//! U·V ≤ st(p·q + |δ||q| + (|p| + |δ|)|ε|)
//! ```
//!
//! An item whose bound is below a list's last score cannot enter the list. Only the others are
//! scored in full, so the result is that of scoring them all.

use fearless_simd::{dispatch, f32x16, i16x32, i32x16, prelude::*};

use super::quantize::{Quantized, quantize};
use super::{NO_ITEM, Scorer};
use crate::intrinsics::dot_byte_pairs;
use crate::table::{ITEM_BIAS, USER_BIAS, dot};
use crate::{Result, Table, Workers};

/// Items that are screened together: one bit of a `u32` each.
pub(super) const PANEL: usize = 32;
/// Items' bytes lie within `±(OFFSET − 1)`, and are stored with `OFFSET` added.
const OFFSET: i8 = 64;
/// Covers the rounding of `f32` sums, in full scores and in the bounds, as a share of their terms.
const TOLERANCE: f32 = 1e-4;

/// Two neighbouring factors of each item in a panel.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Pairs([i16; PANEL]);

#[derive(Clone, Default)]
struct Panel {
    scales: [f32; PANEL],
    biases: [f32; PANEL],
    longest: f32,
    largest_error: f32,
}

pub struct Screen {
    /// The likeliest items come first, so that lists' thresholds rise early.
    pub(super) item_at: Vec<u32>,
    pub(super) position_of: Vec<u32>,
    pub(super) factors: usize,
    panels: Vec<Panel>,
    pairs: Vec<Pairs>,
    pairs_per_panel: usize,
    longest: f32,
    largest_error: f32,
}

/// One user, prepared for the screen.
pub(super) struct Query {
    /// Each pair of bytes twice, because a 32-bit broadcast is a plain load.
    pairs: Vec<u32>,
    /// Cancels `OFFSET`.
    start: i16,
    scale: f32,
    slack: f32,
    bias: f32,
    /// Items whose bound, without the user's bias, is lower than this are out.
    cut: f32,
}

impl Query {
    #[inline(always)]
    pub fn set_threshold(&mut self, score: f32) {
        self.cut = score - self.bias - TOLERANCE * (score.abs() + self.bias.abs());
    }
}

impl Screen {
    pub fn new(workers: &Workers, scorer: Scorer) -> Result<Self> {
        scorer.check_users(&[])?;
        let items = scorer.items;
        let item_at = likeliest_first(workers, scorer);
        let mut position_of = vec![NO_ITEM; items.rows];
        (0..).zip(&item_at).for_each(|(position, &item)| position_of[item as usize] = position);

        let pairs_per_panel = items.shape.factors().div_ceil(2).max(1);
        let mut panels = vec![Panel::default(); items.rows.div_ceil(PANEL)];
        let mut pairs = vec![Pairs([0; PANEL]); panels.len() * pairs_per_panel];
        let jobs = item_at.chunks(PANEL).zip(&mut panels).zip(pairs.chunks_mut(pairs_per_panel));
        workers.for_each(jobs, |((members, panel), pairs)| {
            dispatch!(workers.backend.level, _ => pack(items, members, panel, pairs));
        });
        Ok(Self {
            longest: panels.iter().map(|panel| panel.longest).fold(0.0, f32::max),
            largest_error: panels.iter().map(|panel| panel.largest_error).fold(0.0, f32::max),
            factors: items.shape.factors(),
            item_at,
            position_of,
            panels,
            pairs,
            pairs_per_panel,
        })
    }

    pub(super) fn panel_count(&self) -> usize {
        self.panels.len()
    }

    #[inline(always)]
    pub(super) fn query(&self, users: Table, user: u32) -> Query {
        let mut bytes = vec![0; 2 * self.pairs_per_panel];
        let Quantized { scale, length, error } = quantize(users.factors(user), i8::MAX, &mut bytes);
        let twice = |&[low, high]: &[i8; 2]| u32::from(pair(low, high) as u16) * 0x1_0001;
        let sum: i32 = bytes.iter().map(|&byte| i32::from(byte)).sum();
        Query {
            pairs: bytes.as_chunks().0.iter().map(twice).collect(),
            start: (-sum * i32::from(OFFSET)) as i16,
            scale,
            slack: error * self.longest + (length + error) * self.largest_error + TOLERANCE * 65536.0,
            bias: users.row(user)[USER_BIAS],
            cut: f32::NEG_INFINITY,
        }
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

#[inline(always)]
fn pack(items: Table, members: &[u32], panel: &mut Panel, pairs: &mut [Pairs]) {
    let mut bytes = vec![0; 2 * pairs.len()];
    for (lane, &item) in members.iter().enumerate() {
        let rounded = quantize(items.factors(item), OFFSET - 1, &mut bytes);
        for (pairs, &[low, high]) in pairs.iter_mut().zip(bytes.as_chunks().0) {
            pairs.0[lane] = pair(low.wrapping_add(OFFSET), high.wrapping_add(OFFSET));
        }
        let bias = items.row(item)[ITEM_BIAS];
        panel.biases[lane] = bias + TOLERANCE * bias.abs();
        panel.scales[lane] = rounded.scale;
        panel.longest = panel.longest.max(rounded.length);
        panel.largest_error = panel.largest_error.max(rounded.error);
    }
}

/// The items by falling score for the sum of a sample of users.
fn likeliest_first(workers: &Workers, Scorer { users, items, .. }: Scorer) -> Vec<u32> {
    use super::best::Entry;
    let mut typical = vec![0.0; users.shape.stride()];
    for user in (0..users.rows as u32).step_by(users.rows / 1024 + 1) {
        typical.iter_mut().zip(users.row(user)).for_each(|(sum, value)| *sum += value);
    }
    let mut entries = Vec::with_capacity(items.rows);
    dispatch!(workers.backend.level, simd => for item in 0..items.rows as u32 {
        entries.push(Entry::new(dot(simd, &typical, items.row(item)), item));
    });
    entries.sort_unstable();
    entries.into_iter().map(Entry::index).collect()
}
