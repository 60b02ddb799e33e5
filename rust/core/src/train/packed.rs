//! A copy of the item table in a slice's own order.

use bytemuck::{Pod, Zeroable};

use super::blocks::Packing;
use crate::Workers;
use crate::table::LINE;

const FLOATS_PER_JOB: usize = 1 << 15;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([f32; LINE]);

#[derive(Default)]
pub(super) struct PackedItems(Vec<Line>);

impl PackedItems {
    /// Lends `train` the packed rows of `items`, and then writes them back.
    pub fn lend<R>(
        &mut self,
        workers: &Workers,
        items: &mut [f32],
        stride: usize,
        packing: &Packing,
        train: impl FnOnce(&mut [f32]) -> R,
    ) -> R {
        self.0.resize(packing.item_at.len() * stride / LINE, Line::zeroed());
        let packed = bytemuck::cast_slice_mut(&mut self.0);
        gather(workers, items, &packing.item_at, packed, stride);
        let result = train(packed);
        gather(workers, packed, &packing.row_of, items, stride);
        result
    }
}

/// Copies row `sources[n]` of `from` to row `n` of `to`, unless that source is `u32::MAX`.
fn gather(workers: &Workers, from: &[f32], sources: &[u32], to: &mut [f32], stride: usize) {
    let rows = FLOATS_PER_JOB.div_ceil(stride);
    workers.for_each(to.chunks_mut(rows * stride).zip(sources.chunks(rows)), |(to, sources)| {
        for (row, &source) in to.chunks_mut(stride).zip(sources).filter(|(_, source)| **source != u32::MAX) {
            row.copy_from_slice(&from[source as usize * stride..][..stride]);
        }
    });
}
