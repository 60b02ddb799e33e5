//! Applies steps to the factor tables.
//!
//! Margins are computed eight steps at a time, so that one vector sigmoid serves them all. A step
//! that shares a row with an earlier one in its group is computed again when its turn comes. The
//! result is therefore that of plain SGD, one step after another.

use std::marker::PhantomData;

use fearless_simd::{dispatch, f32x4, f32x8, prelude::*, u32x8};

use super::hogwild::{Row, SharedTables};
use super::loss::{Logistic, Loss, Squared};
use super::step::{GROUP, Sequence, Step};
use super::{Rates, Rule};
use crate::Backend;
use crate::table::{ITEM_BIAS, USER_BIAS};

/// Applies the steps in order and returns the sum of their losses.
pub fn apply(backend: Backend, rule: Rule, tables: SharedTables, rates: Rates, steps: Sequence) -> f64 {
    match rule {
        Rule::Pairwise => apply_loss::<Logistic>(backend, tables, rates, steps),
        Rule::Pointwise => apply_loss::<Squared>(backend, tables, rates, steps),
    }
}

fn apply_loss<L: Loss>(backend: Backend, tables: SharedTables, rates: Rates, steps: Sequence) -> f64 {
    dispatch!(backend.level, simd => Kernel::<_, L>::new(simd, tables, rates).run(steps))
}

/// Lane by lane, an update is `keep × row + g × rate × other row`.
#[derive(Clone, Copy)]
struct Lanes<S: Simd> {
    keep: S::f32s,
    rate: S::f32s,
}

impl<S: Simd> Lanes<S> {
    /// Leaves one lane as it is: the 1 that faces the other table's bias.
    #[inline(always)]
    fn freeze(mut self, lane: usize) -> Self {
        (self.keep[lane], self.rate[lane]) = (1.0, 0.0);
        self
    }
}

#[derive(Clone, Copy)]
struct Rows<'a, S> {
    user: Row<'a, S>,
    item: Row<'a, S>,
    negative: Row<'a, S>,
}

struct Kernel<'a, S: Simd, L> {
    simd: S,
    tables: SharedTables<'a>,
    factors: Lanes<S>,
    user_head: Lanes<S>,
    item_head: Lanes<S>,
    loss: PhantomData<L>,
}

impl<'a, S: Simd, L: Loss> Kernel<'a, S, L> {
    #[inline(always)]
    fn new(simd: S, tables: SharedTables<'a>, rates: Rates) -> Self {
        let factors = Lanes::<S> {
            keep: S::f32s::splat(simd, 1.0 - rates.learning * rates.regularization),
            rate: S::f32s::splat(simd, rates.learning),
        };
        let (user_head, item_head) = (factors.freeze(ITEM_BIAS), factors.freeze(USER_BIAS));
        Self { simd, tables, factors, user_head, item_head, loss: PhantomData }
    }

    #[inline(always)]
    fn run(&self, steps: Sequence) -> f64 {
        let mut loss = 0.0;
        if let Some(last) = steps.groups().checked_sub(1) {
            let mut group = steps.group(0);
            for index in 0..=last {
                let next = steps.group(last.min(index + 1));
                loss += f64::from(self.apply_group(&group, &next));
                group = next;
            }
        }
        for step in steps.rest() {
            let (g, step_loss) = self.evaluate_alone(step);
            self.update(self.rows(step), g, self.rows(step));
            loss += f64::from(step_loss);
        }
        loss
    }

    #[inline(always)]
    fn apply_group(&self, group: &[Step; GROUP], next: &[Step; GROUP]) -> f32 {
        let margins = self.margins(&group[..4]).combine(self.margins(&group[4..]));
        let values = f32x8::from_fn(self.simd, |k| group[k].value);
        let (g, losses) = L::evaluate(self.simd, margins, values);
        let (mut g, mut losses) = (g.to_array(), losses.to_array());
        let stale = self.stale(group);
        for k in 0..GROUP {
            if stale & (1 << k) != 0 {
                (g[k], losses[k]) = self.evaluate_alone(&group[k]);
            }
            self.update(self.rows(&group[k]), g[k], self.rows(&next[k]));
        }
        f32x8::load_array(self.simd, losses).reduce_sum()
    }

    /// A bit for each step that shares a row with an earlier step of the group.
    #[inline(always)]
    fn stale(&self, group: &[Step; GROUP]) -> u64 {
        let users = u32x8::from_fn(self.simd, |k| group[k].user);
        let items = u32x8::from_fn(self.simd, |k| group[k].item);
        let negatives = u32x8::from_fn(self.simd, |k| group[k].negative);
        let mut stale = 0;
        for (k, step) in group[..GROUP - 1].iter().enumerate() {
            let mut shared = users.simd_eq(step.user) | items.simd_eq(step.item);
            if L::PAIRWISE {
                shared |= items.simd_eq(step.negative)
                    | negatives.simd_eq(step.item)
                    | negatives.simd_eq(step.negative);
            }
            stale |= shared.to_bitmask() & (!1 << k);
        }
        stale
    }

    #[inline(always)]
    fn rows(&self, step: &Step) -> Rows<'a, S> {
        let item = self.tables.item(self.simd, step.item);
        let negative = if L::PAIRWISE { self.tables.item(self.simd, step.negative) } else { item };
        Rows { user: self.tables.user(self.simd, step.user), item, negative }
    }

    #[inline(always)]
    fn evaluate_alone(&self, step: &Step) -> (f32, f32) {
        let [sums] = self.partial_sums([self.rows(step)]);
        let margin = f32x8::splat(self.simd, sums.reduce_sum());
        let (g, loss) = L::evaluate(self.simd, margin, f32x8::splat(self.simd, step.value));
        (g[0], loss[0])
    }

    /// The margins of four steps.
    #[inline(always)]
    fn margins(&self, steps: &[Step]) -> f32x4<S> {
        let rows = [self.rows(&steps[0]), self.rows(&steps[1]), self.rows(&steps[2]), self.rows(&steps[3])];
        let [a, b, c, d] = self.partial_sums(rows);
        add_neighbours(add_neighbours(a, b), add_neighbours(c, d))
    }

    /// For each step, four numbers that add up to its margin. Several sums at once hide the
    /// latency of the additions.
    #[inline(always)]
    fn partial_sums<const N: usize>(&self, steps: [Rows<S>; N]) -> [f32x4<S>; N] {
        let mut sums = [S::f32s::splat(self.simd, 0.0); N];
        for at in 0..self.tables.shape.vectors::<S>() {
            for (sum, rows) in sums.iter_mut().zip(steps) {
                let item = rows.item.load(at);
                let direction = if L::PAIRWISE { item - rows.negative.load(at) } else { item };
                *sum = rows.user.load(at).mul_add(direction, *sum);
            }
        }
        let mut folded = [f32x4::splat(self.simd, -0.0); N];
        for (folded, sum) in folded.iter_mut().zip(&sums) {
            for quarter in sum.as_slice().as_chunks::<4>().0 {
                *folded += f32x4::load_array_ref(self.simd, quarter);
            }
        }
        folded
    }

    /// Updates one step's rows, and meanwhile fetches those of a step to come.
    #[inline(always)]
    fn update(&self, rows: Rows<S>, g: f32, coming: Rows<S>) {
        Self::update_vector(rows, 0, g, self.user_head, self.item_head);
        for at in 1..self.tables.shape.vectors::<S>() {
            Self::update_vector(rows, at, g, self.factors, self.factors);
        }
        for at in 0..self.tables.shape.vectors::<S>() {
            coming.user.prefetch(at);
            coming.item.prefetch(at);
            if L::PAIRWISE {
                coming.negative.prefetch(at);
            }
        }
    }

    #[inline(always)]
    fn update_vector(rows: Rows<S>, at: usize, g: f32, users: Lanes<S>, items: Lanes<S>) {
        let (user, item) = (rows.user.load(at), rows.item.load(at));
        let pull = user * (items.rate * g);
        let mut direction = item;
        if L::PAIRWISE {
            let negative = rows.negative.load(at);
            direction -= negative;
            rows.negative.store(at, negative.mul_sub(items.keep, pull));
        }
        rows.item.store(at, item.mul_add(items.keep, pull));
        rows.user.store(at, user.mul_add(users.keep, direction * (users.rate * g)));
    }
}

/// `[a0 + a1, a2 + a3, b0 + b1, b2 + b3]`
#[inline(always)]
fn add_neighbours<S: Simd>(a: f32x4<S>, b: f32x4<S>) -> f32x4<S> {
    a.unzip_low(b) + a.unzip_high(b)
}
