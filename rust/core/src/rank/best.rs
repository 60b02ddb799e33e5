//! The order of a list: by falling score, then by rising index.

use std::collections::BinaryHeap;

const STRIPES_PER_PLACE: usize = 4;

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

    /// Offers each score that is not NaN, with its place as the index.
    #[inline(always)]
    pub fn offer_all(&mut self, scores: &[f32]) {
        // The best of each stripe are distinct entries, so they give a bar that few others pass.
        let mut maxima =
            vec![f32::NEG_INFINITY; (STRIPES_PER_PLACE * self.capacity).max(1).next_multiple_of(64)];
        for run in scores.chunks(maxima.len()) {
            for (most, &score) in maxima.iter_mut().zip(run) {
                *most = if score > *most { score } else { *most };
            }
        }
        let bar = *maxima.select_nth_unstable_by(self.capacity.saturating_sub(1), |a, b| b.total_cmp(a)).1;
        for (first, run) in (0..).step_by(32).zip(scores.chunks(32)) {
            let mut passing =
                (0..).zip(run).fold(0_u32, |bits, (at, &score)| bits | u32::from(score >= bar) << at);
            while passing != 0 {
                let at = passing.trailing_zeros();
                self.offer(Entry::new(run[at as usize], first + at));
                passing &= passing - 1;
            }
        }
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
