//! How an epoch is cut up.
//!
//! An epoch is a series of *slices*. A slice takes some *shards* of users and deals the items at
//! random into *blocks*; one shard's steps in one block are a *tile*. A thread takes a shard and
//! works through its tiles, so it owns the users' rows, and a block's rows stay in its cache.

use super::{Rule, Schedule};
use crate::Shape;

pub(super) const MAX_BLOCKS: usize = 64;
/// Steps times the floats in a row, which makes a slice last about a tenth of a second.
const SLICE_WORK: usize = 1 << 28;
/// Pairwise steps never change the sum of a block's rows, so the items must be dealt again before
/// the regulariser has pulled every block's sum to zero.
const STEPS_PER_ITEM_AND_DEAL: usize = 256;
/// Smaller shards move the items between cores more often; larger ones outgrow a core's cache.
const SHARD_STEPS: usize = 1 << 16;
const USUAL_SHARDS: usize = 8;
const USUAL_BLOCKS: usize = 16;
/// In a smaller block, too many users would have every item, and so no negative.
const LEAST_BLOCK_ITEMS: usize = 24;
const LEAST_TILE_STEPS: usize = 256;
const LEAST_SHARD_STEPS: usize = 1 << 10;
const LEAST_SLICE_STEPS: usize = 1 << 15;
/// Below this, copying the items twice a slice costs more than it saves.
const STEPS_PER_ITEM_TO_PACK: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Grid {
    /// The same at any thread count.
    pub slices: usize,
    /// In each slice.
    pub shards: usize,
    pub blocks: usize,
    /// Neighbouring items that are dealt together. With no negatives to draw, that does for packing.
    pub run: usize,
    /// Whether a slice trains a copy of the items that is sorted by block. A CPU fetches the
    /// neighbours of the rows that it uses, and would else take them from other cores.
    pub packed: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub steps: usize,
    pub items: usize,
    pub shape: Shape,
}

impl Grid {
    pub fn new(size: Size, rule: Rule, schedule: Schedule, threads: usize) -> Self {
        // A deterministic result must not depend on the number of threads.
        let threads = if schedule == Schedule::Hogwild { threads } else { 1 };
        // Steps take several times as long once the items' rows no longer fit any cache.
        let slowness = if size.items * size.shape.stride() > 1 << 23 { 3 } else { 1 };
        let mut longest = SLICE_WORK / size.shape.stride().max(64) / slowness;
        let pairwise = rule == Rule::Pairwise;
        if pairwise {
            longest = longest.min((size.items * STEPS_PER_ITEM_AND_DEAL).max(LEAST_SLICE_STEPS));
        }
        let slices = size.steps.div_ceil(longest).max(1);
        let steps = size.steps / slices;
        let shards =
            (steps / SHARD_STEPS).max(USUAL_SHARDS).max(2 * threads).min(steps / LEAST_SHARD_STEPS).max(1);
        let most_blocks = (size.items / LEAST_BLOCK_ITEMS).min(steps / shards / LEAST_TILE_STEPS);
        let usual_blocks = if pairwise { USUAL_BLOCKS } else { USUAL_BLOCKS / 2 };
        let blocks = usual_blocks.max(2 * threads).min(most_blocks).clamp(1, MAX_BLOCKS);
        let run = if pairwise { 1 } else { (size.items / blocks / 8).max(1) };
        Self { slices, shards, blocks, run, packed: pairwise && steps >= STEPS_PER_ITEM_TO_PACK * size.items }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_threads_get_shards_and_blocks_of_their_own() {
        let size = Size { steps: 6_000_000, items: 10_681, shape: Shape::new(100).unwrap() };
        let grid = |schedule, threads| Grid::new(size, Rule::Pairwise, schedule, threads);
        let wide = grid(Schedule::Hogwild, 64);
        assert!(wide.shards >= 64 && wide.blocks >= 60);
        assert_eq!(wide.slices, grid(Schedule::Hogwild, 1).slices);
        assert_eq!(grid(Schedule::Deterministic, 64), grid(Schedule::Hogwild, 1));
    }
}
