//! The order of a list: by falling score, then by rising index.

use std::collections::BinaryHeap;

/// A score and an index packed into one integer, which is smaller for the better entry.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry(u64);

impl Entry {
    #[inline(always)]
    pub fn new(score: f32, index: u32) -> Self {
        // Adding zero makes −0 tie with +0.
        Self(u64::from(flip((score + 0.0).to_bits())) << 32 | u64::from(index))
    }

    #[inline(always)]
    pub fn score(self) -> f32 {
        f32::from_bits(flip((self.0 >> 32) as u32))
    }

    #[inline(always)]
    pub fn index(self) -> u32 {
        self.0 as u32
    }
}

/// Maps a float's bits to an integer that falls as the float rises, and back.
#[inline(always)]
fn flip(bits: u32) -> u32 {
    if bits >> 31 == 0 { bits ^ 0x7fff_ffff } else { bits }
}

/// The best entries offered so far.
pub(super) struct Best {
    worst_first: BinaryHeap<Entry>,
    capacity: usize,
}

impl Best {
    pub fn new(capacity: usize) -> Self {
        Self { worst_first: BinaryHeap::with_capacity(capacity), capacity }
    }

    /// Returns whether the entry got in.
    #[inline(always)]
    pub fn offer(&mut self, entry: Entry) -> bool {
        if self.worst_first.len() < self.capacity {
            self.worst_first.push(entry);
        } else if let Some(mut worst) = self.worst_first.peek_mut()
            && entry < *worst
        {
            *worst = entry;
        } else {
            return false;
        }
        true
    }

    /// No entry with a lower score can still get in.
    #[inline(always)]
    pub fn threshold(&self) -> f32 {
        match self.worst_first.peek() {
            Some(worst) if self.worst_first.len() == self.capacity => worst.score(),
            _ => f32::NEG_INFINITY,
        }
    }

    pub fn into_sorted(self) -> Vec<Entry> {
        let mut entries = self.worst_first.into_vec();
        entries.sort_unstable();
        entries
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_highest_scores_and_breaks_ties_by_index() {
        let mut best = Best::new(5);
        for (index, score) in (0..).zip([-2.0, -0.0, 3.5, -1e-40, 0.0, 3.5, -7.0, 1e-40]) {
            best.offer(Entry::new(score, index));
        }
        assert_eq!(best.threshold(), 0.0);
        let kept: Vec<_> = best.into_sorted().iter().map(|e| (e.index(), e.score())).collect();
        assert_eq!(kept, [(2, 3.5), (5, 3.5), (7, 1e-40), (1, 0.0), (4, 0.0)]);
    }
}
