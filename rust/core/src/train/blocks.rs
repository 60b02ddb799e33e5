//! One slice's deal of the items into blocks.

use rand::Rng;
use rand::seq::SliceRandom;

use super::grid::{Grid, MAX_BLOCKS};

pub(super) type PerBlock<T> = [Vec<T>; MAX_BLOCKS];

/// The items that occur in the records; only they can be negatives.
pub(super) struct Catalogue {
    pub items: Vec<u32>,
    /// For every item, how many times it stands among the candidates for a negative.
    tickets: Vec<u16>,
}

impl Catalogue {
    pub fn new(tickets: &[u16]) -> Self {
        let items = (0..).zip(tickets).filter_map(|(item, &count)| (count > 0).then_some(item)).collect();
        Self { items, tickets: tickets.to_vec() }
    }
}

pub(super) struct Blocks {
    /// Each block's rows in the table that the slice trains, each once for every ticket.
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
    /// The blocks' counts of items differ by one run at most.
    pub fn deal(Catalogue { items, tickets }: &Catalogue, grid: Grid, rng: &mut impl Rng) -> Self {
        let item_count = tickets.len();
        let mut labels: Vec<u8> =
            (0..grid.blocks as u8).cycle().take(items.len().div_ceil(grid.run)).collect();
        labels.shuffle(rng);
        let mut rows = [const { Vec::new() }; MAX_BLOCKS];
        let mut block_of_item = vec![0; item_count];
        for (&item, block) in
            items.iter().zip(labels.into_iter().flat_map(|label| std::iter::repeat_n(label, grid.run)))
        {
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
        let mut blocks =
            Self { rows: [const { Vec::new() }; MAX_BLOCKS], dealt: items.len(), block_of_item, packing };
        blocks.rows = rows.map(|rows| {
            let copies = |row| std::iter::repeat_n(row, tickets[blocks.item_at(row) as usize] as usize);
            rows.into_iter().flat_map(copies).collect()
        });
        blocks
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
