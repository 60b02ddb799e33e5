//! How an epoch is cut up.
//!
//! An epoch is a series of *slices*, each a fraction of a second long. A slice takes some *shards*
//! of users and deals the items at random into *blocks*; one shard's steps in one block are a
//! *tile*. A block's rows fit a core's cache, and tiles run in rounds in which each shard meets a
//! different block, so threads seldom or never want the same row.

use super::Schedule;
use crate::Shape;

pub(super) const MAX_BLOCKS: usize = 64;

fn knob(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |v| v.parse().unwrap())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Grid {
    pub slices: usize,
    /// In each slice; a multiple of `blocks`.
    pub shards: usize,
    /// A power of two.
    pub blocks: usize,
}

impl Grid {
    pub fn new(steps: usize, items: usize, shape: Shape, schedule: Schedule, threads: usize) -> Self {
        let slice_steps = (knob("SLICE", 256) << 20) / shape.stride().max(64);
        let slices = steps.div_ceil(slice_steps).max(1);
        // A deterministic result must not depend on the number of threads.
        let threads = if schedule == Schedule::Hogwild { threads } else { 1 };
        let wanted = knob("BLOCKS", 16).max(threads.next_power_of_two());
        let affordable = (items / knob("MINITEMS", 24)).min((steps / slices / knob("MINTILE", 512)).isqrt());
        let blocks = 1 << wanted.min(affordable).clamp(1, MAX_BLOCKS).ilog2();
        Self { slices, shards: threads.next_multiple_of(blocks), blocks }
    }

    /// The (shard, block) of each tile in a round. There are `blocks` rounds.
    pub fn round(self, round: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..self.shards).map(move |shard| (shard, (shard + round) % self.blocks))
    }
}
