//! One slice's deal of the items into blocks.

use rand::Rng;
use rand::seq::SliceRandom;

use super::grid::{Grid, MAX_BLOCKS};

pub(super) type PerBlock<T> = [Vec<T>; MAX_BLOCKS];

pub(super) struct Blocks {
    /// Each block's rows in the table that the slice trains. Their counts differ by one at most.
    pub rows: PerBlock<u32>,
    pub dealt: usize,
    block_of_item: Vec<u8>,
    /// For a packed slice, which trains a copy of the items with each block's rows together.
    pub packing: Option<Packing>,
}

pub(super) struct Packing {
    pub item_at: Vec<u32>,
    /// `u32::MAX` for an item that was not dealt.
    pub row_of: Vec<u32>,
}

impl Blocks {
    /// Deals `items`, which are all below `item_count`.
    pub fn deal(items: &[u32], item_count: usize, grid: Grid, rng: &mut impl Rng) -> Self {
        let mut labels: Vec<u8> = (0..grid.blocks as u8).cycle().take(items.len()).collect();
        labels.shuffle(rng);
        let mut rows = [const { Vec::new() }; MAX_BLOCKS];
        let mut block_of_item = vec![0; item_count];
        for (&item, block) in items.iter().zip(labels) {
            rows[usize::from(block)].push(item);
            block_of_item[item as usize] = block;
        }
        let packing = grid.packed.then(|| {
            let (item_at, mut row_of) = (rows.concat(), vec![u32::MAX; item_count]);
            for (row, member) in (0..).zip(rows.iter_mut().flatten()) {
                row_of[std::mem::replace(member, row) as usize] = row;
            }
            Packing { item_at, row_of }
        });
        Self { rows, dealt: items.len(), block_of_item, packing }
    }

    pub fn item_count(&self) -> usize {
        self.block_of_item.len()
    }

    #[inline(always)]
    pub fn block_of(&self, item: u32) -> usize {
        usize::from(self.block_of_item[item as usize]) % MAX_BLOCKS
    }

    #[inline(always)]
    pub fn row_of(&self, item: u32) -> u32 {
        self.packing.as_ref().map_or(item, |packing| packing.row_of[item as usize])
    }

    pub fn item_at(&self, row: u32) -> u32 {
        self.packing.as_ref().map_or(row, |packing| packing.item_at[row as usize])
    }
}
