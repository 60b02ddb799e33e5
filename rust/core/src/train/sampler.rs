//! Draws a shard's steps: each of its records once, with a negative from the item's own block.
//!
//! The blocks are a fresh random deal, so by symmetry a negative is uniform over the items that the
//! user lacks. A record is skipped when the user has every item of its block.

use rand::Rng;
use rand::seq::SliceRandom;
use rand_xoshiro::SplitMix64;

use super::blocks::{Blocks, PerBlock};
use super::grid::MAX_BLOCKS;
use super::step::Step;
use super::{Records, Rule};
use crate::intrinsics::prefetch;

/// A user's own items are about half of the candidates at most, so this many draws all fail only
/// when the block has nothing else.
const MOST_DRAWS: usize = 64;

/// One thread's buffers, on cache lines of their own.
#[repr(align(128))]
pub(super) struct Sampler {
    tiles: PerBlock<Step>,
    /// Holds `mark` at the rows of the current user's items. Each user has a new mark, so nothing
    /// needs clearing.
    holder: Vec<u32>,
    mark: u32,
    /// The items that the current user lacks, if they have most of the catalogue.
    lacking: PerBlock<u32>,
}

impl Sampler {
    pub fn new() -> Self {
        Self {
            tiles: [const { Vec::new() }; MAX_BLOCKS],
            holder: Vec::new(),
            mark: 0,
            lacking: [const { Vec::new() }; MAX_BLOCKS],
        }
    }

    /// The steps of `users`, who come in a random order, as one list for each block.
    pub fn draw(
        &mut self,
        rule: Rule,
        records: Records,
        users: &[u32],
        blocks: &Blocks,
        mut rng: SplitMix64,
    ) -> &[Vec<Step>] {
        self.tiles.iter_mut().for_each(Vec::clear);
        let mut users: Vec<_> = users.iter().map(|&user| (user, records.pairs.span(user))).collect();
        users.shuffle(&mut rng);
        for (index, (user, span)) in users.iter().cloned().enumerate() {
            if let Some((_, coming)) = users.get(index + 2) {
                for record in coming.clone().step_by(16).take(8) {
                    prefetch(&records.pairs.items[record]);
                    prefetch(&records.values[record]);
                }
            }
            let (items, values) = (&records.pairs.items[span.clone()], &records.values[span]);
            match rule {
                Rule::Pairwise => rng = self.draw_pairwise(blocks, user, items, values, rng),
                Rule::Pointwise => self.sort_pointwise(blocks, user, items, values),
            }
        }
        &self.tiles
    }

    #[inline(never)]
    fn sort_pointwise(&mut self, blocks: &Blocks, user: u32, items: &[u32], values: &[f32]) {
        for (&item, &value) in items.iter().zip(values) {
            let row = blocks.row_of(item);
            self.tiles[blocks.block_of(item)].push(Step { user, item: row, negative: row, value });
        }
    }

    /// The generator goes in and out by value, which keeps it in a register.
    #[inline(never)]
    fn draw_pairwise(
        &mut self,
        blocks: &Blocks,
        user: u32,
        items: &[u32],
        values: &[f32],
        mut rng: SplitMix64,
    ) -> SplitMix64 {
        if self.mark == u32::MAX || self.holder.len() != blocks.item_count() {
            (self.holder, self.mark) = (vec![0; blocks.item_count()], 0);
        }
        self.mark += 1;
        let (holder, mark) = (&mut self.holder[..], self.mark);
        items.iter().for_each(|&item| holder[blocks.row_of(item) as usize] = mark);
        let is_negative = |row: &u32| holder[*row as usize] != mark;
        let mut candidates = &blocks.rows;
        if 2 * items.len() > blocks.dealt {
            for (lacking, members) in self.lacking.iter_mut().zip(candidates) {
                lacking.clear();
                lacking.extend(members.iter().copied().filter(is_negative));
            }
            candidates = &self.lacking;
        }
        for (&item, &value) in items.iter().zip(values) {
            let block = blocks.block_of(item);
            let candidates = &candidates[block][..];
            let draws = (0..MOST_DRAWS).map_while(|_| candidates.get(below(candidates.len(), &mut rng)));
            if let Some(negative) = draws.copied().find(is_negative) {
                self.tiles[block].push(Step { user, item: blocks.row_of(item), negative, value });
            }
        }
        rng
    }
}

/// A number below `bound`, by one multiplication. The bias is under `bound / 2⁶⁴`.
#[inline(always)]
pub(super) fn below(bound: usize, rng: &mut impl Rng) -> usize {
    ((u128::from(rng.next_u64()) * bound as u128) >> 64) as usize
}
