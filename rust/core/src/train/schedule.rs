//! The order in which a thread visits the blocks. This is all that the two schedules differ in.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::grid::Grid;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    /// No thread ever waits. It prefers a block that no other thread is in.
    Hogwild,
    /// A shard enters a block once the shard before it has left. No row is ever shared, and the
    /// result is that of one thread doing the shards in order.
    Deterministic,
}

#[derive(Default)]
#[repr(align(128))]
struct OwnLine<T>(T);

/// What the threads of one slice know of each other. It is touched once a tile.
pub(super) struct Traffic {
    schedule: Schedule,
    occupied: Vec<OwnLine<AtomicBool>>,
    /// For each shard, how many blocks it has left.
    finished: Vec<OwnLine<AtomicUsize>>,
}

impl Traffic {
    pub fn new(schedule: Schedule, grid: Grid) -> Self {
        let occupied = (0..grid.blocks).map(|_| OwnLine::default()).collect();
        Self { schedule, occupied, finished: (0..grid.shards).map(|_| OwnLine::default()).collect() }
    }

    /// Shards must start in order.
    pub fn start(&self, shard: usize) -> Tour<'_> {
        Tour { traffic: self, shard }
    }
}

pub(super) struct Tour<'a> {
    traffic: &'a Traffic,
    shard: usize,
}

impl Tour<'_> {
    /// Calls `visit` once for each block. A thread on its own goes in rising order.
    pub fn visit_blocks(self, mut visit: impl FnMut(usize)) {
        let Traffic { schedule, occupied, finished } = self.traffic;
        let mut left: Vec<usize> = (0..occupied.len()).collect();
        for done in 0..left.len() {
            if *schedule == Schedule::Deterministic {
                self.wait_for_previous_shard(done + 1);
            }
            let free = left.iter().position(|&block| {
                let flag = &occupied[block].0;
                !flag.load(Ordering::Relaxed) && !flag.swap(true, Ordering::Relaxed)
            });
            let block = left.remove(free.unwrap_or(0));
            visit(block);
            if free.is_some() {
                occupied[block].0.store(false, Ordering::Relaxed);
            }
            finished[self.shard].0.store(done + 1, Ordering::Release);
        }
    }

    fn wait_for_previous_shard(&self, blocks: usize) {
        let Some(previous) = self.shard.checked_sub(1) else { return };
        while self.traffic.finished[previous].0.load(Ordering::Acquire) < blocks {
            std::thread::yield_now();
        }
    }
}

impl Drop for Tour<'_> {
    /// After a panic, the next shard must not wait for ever.
    fn drop(&mut self) {
        self.traffic.finished[self.shard].0.store(usize::MAX, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;
    use crate::{Backend, Workers};

    const GRID: Grid = Grid { slices: 1, shards: 40, blocks: 5, run: 1, packed: false };

    /// For each block, the shards in the order that they visited it.
    fn visitors(schedule: Schedule) -> Vec<Vec<usize>> {
        let workers = Workers::new(Backend::named("portable").unwrap(), 7).unwrap();
        let traffic = Traffic::new(schedule, GRID);
        let visitors = Mutex::new(vec![Vec::new(); GRID.blocks]);
        workers.for_each(0..GRID.shards, |shard| {
            traffic.start(shard).visit_blocks(|block| {
                std::thread::yield_now();
                visitors.lock().unwrap()[block].push(shard);
            });
        });
        visitors.into_inner().unwrap()
    }

    #[test]
    fn deterministic_shards_pass_each_block_in_order() {
        assert_eq!(visitors(Schedule::Deterministic), vec![Vec::from_iter(0..GRID.shards); GRID.blocks]);
    }

    #[test]
    fn hogwild_visits_each_tile_once() {
        for mut shards in visitors(Schedule::Hogwild) {
            shards.sort_unstable();
            assert_eq!(shards, Vec::from_iter(0..GRID.shards));
        }
    }
}
