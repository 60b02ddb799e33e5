//! Applies steps to the factor tables.
//!
//! Margins are computed eight steps at a time, so that one vector sigmoid serves them all. A step
//! that shares a row with an earlier one in its group is computed again when its turn comes. The
//! result is therefore that of plain SGD, one step after another.

use std::marker::PhantomData;

use fearless_simd::{dispatch, f32x4, f32x8, prelude::*};

use super::group::{Group, Rows};
use super::hogwild::{Access, Column, SharedTables};
use super::loss::{Logistic, Loss, Squared};
use super::step::{GROUP, Sequence};
use super::{Rates, Rule};
use crate::Backend;
use crate::table::{ITEM_BIAS, USER_BIAS};

/// Room for the group in hand and those being fetched.
const RING: usize = 4;

/// Applies the steps in order and returns the sum of their losses.
pub fn apply(backend: Backend, rule: Rule, tables: SharedTables, rates: Rates, steps: Sequence) -> f64 {
    match rule {
        Rule::Pairwise => apply_loss::<Logistic>(backend, tables, rates, steps),
        Rule::Pointwise => apply_loss::<Squared>(backend, tables, rates, steps),
    }
}

fn apply_loss<L: Loss>(backend: Backend, tables: SharedTables, rates: Rates, steps: Sequence) -> f64 {
    dispatch!(backend.level, simd => tables.access(simd, #[inline(always)] |tables| {
        Kernel::<_, L>::new(simd, tables, rates).run(steps)
    }))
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

struct Kernel<'a, S: Simd, L> {
    simd: S,
    tables: Access<'a, S>,
    factors: Lanes<S>,
    user_head: Lanes<S>,
    item_head: Lanes<S>,
    loss: PhantomData<L>,
}

impl<'a, S: Simd, L: Loss> Kernel<'a, S, L> {
    /// Rows are fetched this many groups before their turn, which is about a memory access's time.
    const AHEAD: usize = if L::PAIRWISE { 1 } else { 2 };

    #[inline(always)]
    fn new(simd: S, tables: Access<'a, S>, rates: Rates) -> Self {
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
            let mut ring = [Group::blank::<L>(self.simd, &self.tables, steps.group(0)[0]); RING];
            for (index, group) in ring[..Self::AHEAD].iter_mut().enumerate() {
                group.fill::<L>(&self.tables, steps.group(last.min(index)));
            }
            for index in 0..=last {
                let (now, later) = (index % RING, (index + Self::AHEAD) % RING);
                let [a, b, c, d, e, f, g, h] = ring[now].rows;
                let margins = self.margins([a, b, c, d]).combine(self.margins([e, f, g, h]));
                let evaluated = L::evaluate(self.simd, margins, ring[now].values);
                // This needs no margin, so it runs while the sigmoid is under way.
                ring[later].fill::<L>(&self.tables, steps.group(last.min(index + Self::AHEAD)));
                loss += f64::from(self.update_group(&ring[now], evaluated, &ring[later]));
            }
        }
        for step in steps.rest() {
            let rows = Rows::of::<S, L>(&self.tables, step);
            let (g, step_loss) = self.evaluate_alone(rows, step.value);
            self.update(rows, g, rows);
            loss += f64::from(step_loss);
        }
        loss
    }

    /// Returns the group's loss.
    #[inline(always)]
    fn update_group(
        &self,
        group: &Group<'a, S>,
        (g, losses): (f32x8<S>, f32x8<S>),
        coming: &Group<'a, S>,
    ) -> f32 {
        let (mut g, mut losses) = (g.to_array(), losses.to_array());
        for k in 0..GROUP {
            if group.stale & (1 << k) != 0 {
                (g[k], losses[k]) = self.evaluate_alone(group.rows[k], group.values[k]);
            }
            self.update(group.rows[k], g[k], coming.rows[k]);
        }
        f32x8::load_array(self.simd, losses).reduce_sum()
    }

    #[inline(always)]
    fn evaluate_alone(&self, rows: Rows<'a>, value: f32) -> (f32, f32) {
        let [sums] = self.partial_sums([rows]);
        let margin = f32x8::splat(self.simd, sums.reduce_sum());
        let (g, loss) = L::evaluate(self.simd, margin, f32x8::splat(self.simd, value));
        (g[0], loss[0])
    }

    #[inline(always)]
    fn margins(&self, steps: [Rows<'a>; 4]) -> f32x4<S> {
        let [a, b, c, d] = self.partial_sums(steps);
        add_neighbours(add_neighbours(a, b), add_neighbours(c, d))
    }

    /// For each step, four numbers that add up to its margin. Several sums at once hide the
    /// latency of the additions.
    #[inline(always)]
    fn partial_sums<const N: usize>(&self, steps: [Rows<'a>; N]) -> [f32x4<S>; N] {
        let tables = &self.tables;
        let mut sums = [S::f32s::splat(self.simd, -0.0); N];
        self.add_products(&mut sums, steps, tables.head());
        tables.for_each_later_column(
            #[inline(always)]
            |at, _| self.add_products(&mut sums, steps, at),
        );
        let mut folded = [f32x4::splat(self.simd, -0.0); N];
        for (folded, sum) in folded.iter_mut().zip(&sums) {
            for quarter in sum.as_slice().as_chunks::<4>().0 {
                *folded += f32x4::load_array_ref(self.simd, quarter);
            }
        }
        folded
    }

    #[inline(always)]
    fn add_products<const N: usize>(&self, sums: &mut [S::f32s; N], steps: [Rows<'a>; N], at: Column<'a>) {
        for (sum, rows) in sums.iter_mut().zip(steps) {
            let item = self.tables.load(rows.item, at);
            let direction = if L::PAIRWISE { item - self.tables.load(rows.negative, at) } else { item };
            *sum = self.tables.load(rows.user, at).mul_add(direction, *sum);
        }
    }

    /// Updates one step's rows, and meanwhile fetches those of a step to come.
    #[inline(always)]
    fn update(&self, rows: Rows<'a>, g: f32, coming: Rows<'a>) {
        self.prefetch(coming, self.tables.head());
        self.update_column(rows, self.tables.head(), g, self.user_head, self.item_head);
        self.tables.for_each_later_column(
            #[inline(always)]
            |at, starts_line| {
                if starts_line {
                    self.prefetch(coming, at);
                }
                self.update_column(rows, at, g, self.factors, self.factors);
            },
        );
    }

    #[inline(always)]
    fn prefetch(&self, rows: Rows<'a>, at: Column<'a>) {
        self.tables.prefetch(rows.user, at);
        self.tables.prefetch(rows.item, at);
        if L::PAIRWISE {
            self.tables.prefetch(rows.negative, at);
        }
    }

    #[inline(always)]
    fn update_column(&self, rows: Rows<'a>, at: Column<'a>, g: f32, users: Lanes<S>, items: Lanes<S>) {
        let tables = &self.tables;
        let (user, item) = (tables.load(rows.user, at), tables.load(rows.item, at));
        let pull = user * (items.rate * g);
        let mut direction = item;
        if L::PAIRWISE {
            let negative = tables.load(rows.negative, at);
            direction -= negative;
            tables.store(rows.negative, at, negative.mul_sub(items.keep, pull));
        }
        tables.store(rows.item, at, item.mul_add(items.keep, pull));
        tables.store(rows.user, at, user.mul_add(users.keep, direction * (users.rate * g)));
    }
}

/// `[a0 + a1, a2 + a3, b0 + b1, b2 + b3]`
#[inline(always)]
fn add_neighbours<S: Simd>(a: f32x4<S>, b: f32x4<S>) -> f32x4<S> {
    a.unzip_low(b) + a.unzip_high(b)
}
