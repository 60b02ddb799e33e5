//! Draws a shard's steps: each of its records once, with a negative from the item's own block.
//!
//! The blocks are a fresh random deal, so by symmetry a negative is uniform over the items that the
//! user lacks. A record is skipped when the user has every item of its block.

use rand::Rng;
use rand::seq::SliceRandom;

use super::grid::MAX_BLOCKS;
use super::step::Step;
use super::{Records, Rule};
use crate::intrinsics::prefetch;

/// The items, dealt into blocks whose sizes differ by one at most.
#[derive(Clone)]
pub(super) struct Blocks {
    /// Block `b` fills `slots[b << shift..ends[b]]`.
    slots: Vec<u32>,
    slot_of_item: Vec<u32>,
    ends: [u32; MAX_BLOCKS],
    shift: u32,
}

impl Blocks {
    /// Deals `items`, which are all below `item_count`, into `blocks` blocks.
    pub fn deal(items: &[u32], item_count: usize, blocks: usize, rng: &mut impl Rng) -> Self {
        let mut items = items.to_vec();
        items.shuffle(rng);
        let shift = items.len().div_ceil(blocks).next_power_of_two().ilog2();
        let mut dealt = Self {
            slots: vec![0; blocks << shift],
            slot_of_item: vec![0; item_count],
            ends: [0; MAX_BLOCKS],
            shift,
        };
        for block in 0..blocks {
            let members = &items[block * items.len() / blocks..(block + 1) * items.len() / blocks];
            let start = (block << shift) as u32;
            for (slot, &item) in (start..).zip(members) {
                dealt.place(item, slot);
            }
            dealt.ends[block] = start + members.len() as u32;
        }
        dealt
    }

    #[inline(always)]
    fn place(&mut self, item: u32, slot: u32) {
        self.slots[slot as usize] = item;
        self.slot_of_item[item as usize] = slot;
    }

    #[inline(always)]
    fn block_of(&self, item: u32) -> usize {
        (self.slot_of_item[item as usize] >> self.shift) as usize % MAX_BLOCKS
    }

    /// Swaps a user's items to the ends of their blocks, and returns where they now begin. Whatever
    /// lies before that is a valid negative, so no draw is ever rejected.
    #[inline(always)]
    fn set_aside(&mut self, items: &[u32]) -> [u32; MAX_BLOCKS] {
        let mut ends = self.ends;
        for &item in items {
            let end = &mut ends[self.block_of(item)];
            *end -= 1;
            self.place(self.slots[*end as usize], self.slot_of_item[item as usize]);
            self.place(item, *end);
        }
        ends
    }
}

/// On its own cache line, since threads fill neighbouring shards' tiles at the same time.
#[derive(Clone, Default)]
#[repr(align(64))]
pub(super) struct Tile {
    pub steps: Vec<Step>,
}

/// Refills `tiles`, one for each block, with the steps of `users` taken in a random order.
pub(super) fn draw(
    rule: Rule,
    records: Records,
    users: &[u32],
    blocks: &Blocks,
    rng: &mut impl Rng,
    tiles: &mut [Tile],
) {
    tiles.iter_mut().for_each(|tile| tile.steps.clear());
    let mut users: Vec<_> = users.iter().map(|&user| (user, records.pairs.span(user))).collect();
    users.shuffle(rng);
    let mut own_blocks = (rule == Rule::Pairwise).then(|| blocks.clone());
    for (index, (user, span)) in users.iter().cloned().enumerate() {
        if let Some((_, coming)) = users.get(index + 2) {
            for record in coming.clone().step_by(16).take(8) {
                prefetch(&records.pairs.items[record]);
                prefetch(&records.values[record]);
            }
        }
        let items = &records.pairs.items[span.clone()];
        let rated = items.iter().zip(&records.values[span]);
        let Some(blocks) = &mut own_blocks else {
            for (&item, &value) in rated {
                tiles[blocks.block_of(item)].steps.push(Step { user, item, negative: item, value });
            }
            continue;
        };
        let ends = blocks.set_aside(items);
        for (&item, &value) in rated {
            let block = blocks.block_of(item);
            let start = block << blocks.shift;
            let choices = ends[block] as usize - start;
            if choices > 0 {
                let negative = blocks.slots[start + below(choices, rng)];
                tiles[block].steps.push(Step { user, item, negative, value });
            }
        }
    }
}

/// A number below `bound`, by one multiplication. The bias is under `bound / 2⁶⁴`.
#[inline(always)]
fn below(bound: usize, rng: &mut impl Rng) -> usize {
    ((u128::from(rng.next_u64()) * bound as u128) >> 64) as usize
}
