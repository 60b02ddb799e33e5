//! Eight steps made ready for the kernel: their rows, and which of them share one.

use fearless_simd::{f32x8, mask32x8, prelude::*, u32x4, u32x8};

use super::hogwild::{Access, Row};
use super::loss::Loss;
use super::step::{GROUP, Step};

#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub user: Row<'a>,
    pub item: Row<'a>,
    pub negative: Row<'a>,
}

impl<'a> Rows<'a> {
    #[inline(always)]
    pub fn of<S: Simd, L: Loss>(tables: &Access<'a, S>, step: &Step) -> Self {
        let item = tables.item(step.item);
        let negative = if L::PAIRWISE { tables.item(step.negative) } else { item };
        Self { user: tables.user(step.user), item, negative }
    }
}

#[derive(Clone, Copy)]
struct Indices<S: Simd> {
    users: u32x8<S>,
    items: u32x8<S>,
    negatives: u32x8<S>,
}

impl<S: Simd> Indices<S> {
    /// Which steps share a row with the step `GROUP − SHIFT` places earlier in the group.
    #[inline(always)]
    fn clashes<L: Loss, const SHIFT: usize>(self) -> mask32x8<S> {
        let none = u32x8::splat(self.users.simd, u32::MAX);
        let items = none.slide::<SHIFT>(self.items);
        let shared = self.users.simd_eq(none.slide::<SHIFT>(self.users)) | self.items.simd_eq(items);
        if !L::PAIRWISE {
            return shared;
        }
        let negatives = none.slide::<SHIFT>(self.negatives);
        shared
            | self.items.simd_eq(negatives)
            | self.negatives.simd_eq(items)
            | self.negatives.simd_eq(negatives)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Group<'a, S: Simd> {
    pub rows: [Rows<'a>; GROUP],
    pub values: f32x8<S>,
    /// A bit for each step that shares a row with an earlier one.
    pub stale: u64,
}

impl<'a, S: Simd> Group<'a, S> {
    /// Something to `fill`.
    #[inline(always)]
    pub fn blank<L: Loss>(simd: S, tables: &Access<'a, S>, any: &Step) -> Self {
        Self { rows: [Rows::of::<S, L>(tables, any); GROUP], values: f32x8::splat(simd, 0.0), stale: 0 }
    }

    #[inline(always)]
    pub fn fill<L: Loss>(&mut self, tables: &Access<'a, S>, steps: [&Step; GROUP]) {
        let simd = self.values.simd;
        let mut fields = [u32x4::splat(simd, 0); GROUP];
        for ((rows, fields), step) in self.rows.iter_mut().zip(&mut fields).zip(steps) {
            *rows = Rows::of::<S, L>(tables, step);
            *fields = u32x4::load_array(simd, bytemuck::cast(*step));
        }
        let [a, b, c, d, e, f, g, h] = fields;
        let (low, high) = (transpose([a, b, c, d]), transpose([e, f, g, h]));
        let now = Indices {
            users: low[0].combine(high[0]),
            items: low[1].combine(high[1]),
            negatives: low[2].combine(high[2]),
        };
        let clashes = now.clashes::<L, 1>()
            | now.clashes::<L, 2>()
            | now.clashes::<L, 3>()
            | now.clashes::<L, 4>()
            | now.clashes::<L, 5>()
            | now.clashes::<L, 6>()
            | now.clashes::<L, 7>();
        (self.values, self.stale) = (low[3].combine(high[3]).bitcast(), clashes.to_bitmask());
    }
}

#[inline(always)]
fn transpose<S: Simd>([a, b, c, d]: [u32x4<S>; 4]) -> [u32x4<S>; 4] {
    let ((ac_low, ac_high), (bd_low, bd_high)) = (a.interleave(c), b.interleave(d));
    let ((first, second), (third, fourth)) = (ac_low.interleave(bd_low), ac_high.interleave(bd_high));
    [first, second, third, fourth]
}
