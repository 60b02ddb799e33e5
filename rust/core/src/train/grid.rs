//! How an epoch is cut up.
//!
//! An epoch is a series of *slices*. A slice takes some *shards* of users and deals the items at
//! random into *blocks*; one shard's steps in one block are a *tile*. A thread takes a shard and
//! works through its tiles, so it owns the users' rows, and a block's rows stay in its cache.

use super::{Rule, Schedule};
use crate::Shape;

pub(super) const MAX_BLOCKS: usize = 64;

pub fn knob(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |v| v.parse().unwrap())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Grid {
    pub slices: usize,
    /// In each slice.
    pub shards: usize,
    pub blocks: usize,
}

pub(super) struct Size {
    pub steps: usize,
    pub items: usize,
    pub shape: Shape,
}

impl Grid {
    pub fn new(size: Size, rule: Rule, schedule: Schedule, threads: usize) -> Self {
        // A deterministic result must not depend on the number of threads.
        let threads = if schedule == Schedule::Hogwild { threads } else { 1 };
        let mut longest = (knob("SLICE", 256) << 20) / size.shape.stride().max(64);
        if rule == Rule::Pairwise {
            longest = longest.min((size.items * knob("DEAL", 256)).max(1 << 15));
        }
        let slices = size.steps.div_ceil(longest).max(1);
        let steps = size.steps / slices;
        let shard_steps = knob("SHARD", 128) << 10;
        let shards =
            (steps / shard_steps).max(knob("MINSHARDS", 8)).max(2 * threads).min(steps / 1024).max(1);
        let wanted = knob("BLOCKS", 16).max(2 * threads);
        let affordable = (size.items / knob("MINITEMS", 24)).min(steps / shards / knob("MINTILE", 256));
        Self { slices, shards, blocks: wanted.min(affordable).clamp(1, MAX_BLOCKS) }
    }
}
