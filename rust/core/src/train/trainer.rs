//! Runs slices of training: draw every shard's tiles, then apply them.

use std::sync::OnceLock;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

use super::grid::Grid;
use super::sampler::{self, Blocks, Tile};
use super::step::{Sequence, Step};
use super::{Progress, Rates, Records, Rule, Schedule, SharedTables, Slice, apply};
use crate::error::require;
use crate::{Result, Workers};

/// Every random choice follows from the seed and the slice, so training can resume at any slice.
pub struct Trainer {
    workers: Workers,
    plan: Plan,
    schedule: Schedule,
    /// Indexed by shard, then block.
    tiles: Vec<Vec<Tile>>,
}

struct Plan {
    rule: Rule,
    seed: u64,
    grid: Grid,
    /// The users of every shard of an epoch. Shards hold about equally many records.
    shards: Vec<Vec<u32>>,
    /// The items that occur in the records; only they can be negatives.
    items: Vec<u32>,
    item_count: usize,
}

impl Trainer {
    pub fn new(
        workers: Workers,
        rule: Rule,
        schedule: Schedule,
        seed: u64,
        records: Records,
        tables: SharedTables,
    ) -> Result<Self> {
        let (pairs, item_count) = (records.pairs, tables.item_count());
        require(pairs.users() == tables.user_count(), "each user needs one row")?;
        require(records.values.len() == pairs.items.len(), "each record needs one value")?;
        pairs.validate(item_count)?;
        let mut occurs = vec![false; item_count];
        for user in 0..pairs.users() as u32 {
            pairs.items[pairs.span(user)].iter().for_each(|&item| occurs[item as usize] = true);
        }
        let items: Vec<u32> = (0..item_count as u32).filter(|&item| occurs[item as usize]).collect();
        let grid = Grid::new(pairs.items.len(), items.len(), tables.shape, schedule, workers.threads());
        let shards = deal_users(records, grid.slices * grid.shards, seed);
        let plan = Plan { rule, seed, grid, shards, items, item_count };
        let tiles = vec![vec![Tile::default(); grid.blocks]; grid.shards];
        Ok(Self { workers, plan, schedule, tiles })
    }

    pub fn slices_per_epoch(&self) -> usize {
        self.plan.grid.slices
    }

    /// Trains on each slice in turn. `records` and `tables` are those that `new` was given.
    pub fn run(
        &mut self,
        records: Records,
        tables: SharedTables,
        slices: &[(Slice, Rates)],
    ) -> Result<Vec<Progress>> {
        let Self { workers, plan, schedule, tiles } = self;
        workers.install(|| {
            let train = |&(slice, rates)| {
                plan.draw(workers, records, slice, tiles)?;
                Ok(plan.apply(workers, *schedule, tables, rates, tiles))
            };
            slices.iter().map(train).collect()
        })
    }

    /// The steps that `run` applies for a slice, in the order that one thread applies them.
    pub fn steps(&mut self, records: Records, slice: Slice) -> Result<Vec<Step>> {
        self.plan.draw(&self.workers, records, slice, &mut self.tiles)?;
        let grid = self.plan.grid;
        let tiles = (0..grid.blocks).flat_map(|round| grid.round(round));
        let steps =
            |(shard, block): (usize, usize)| Sequence::interleaved(&self.tiles[shard][block].steps).iter();
        Ok(tiles.flat_map(steps).collect())
    }
}

impl Plan {
    fn draw(&self, workers: &Workers, records: Records, slice: Slice, tiles: &mut [Vec<Tile>]) -> Result<()> {
        require(slice.index < self.grid.slices, "an epoch has no such slice")?;
        let mut order: Vec<_> = self.shards.iter().collect();
        order.shuffle(&mut generator(self.seed, &[slice.epoch]));
        let shards = &order[slice.index * self.grid.shards..][..self.grid.shards];
        let mut rng = generator(self.seed, &[slice.epoch, slice.index]);
        let blocks = Blocks::deal(&self.items, self.item_count, self.grid.blocks, &mut rng);
        workers.for_each(shards.iter().zip(tiles).enumerate(), |(shard, (users, tiles))| {
            let mut rng = generator(self.seed, &[slice.epoch, slice.index, shard]);
            sampler::draw(self.rule, records, users, &blocks, &mut rng, tiles);
        });
        Ok(())
    }

    fn apply(
        &self,
        workers: &Workers,
        schedule: Schedule,
        tables: SharedTables,
        rates: Rates,
        tiles: &[Vec<Tile>],
    ) -> Progress {
        let grid = self.grid;
        // Kept apart and added in a fixed order, so that the total is as repeatable as the model.
        let losses = vec![OnceLock::new(); grid.shards * grid.blocks];
        let run_tile = |(shard, block): (usize, usize)| {
            let steps = Sequence::interleaved(&tiles[shard][block].steps);
            losses[shard * grid.blocks + block]
                .get_or_init(|| apply(workers.backend, self.rule, tables, rates, steps));
        };
        let rounds = (0..grid.blocks).map(|round| grid.round(round));
        match schedule {
            Schedule::Hogwild => workers.for_each(rounds.flatten(), run_tile),
            Schedule::Deterministic => rounds.for_each(|round| workers.for_each(round, run_tile)),
        }
        Progress {
            steps: tiles.iter().flatten().map(|tile| tile.steps.len() as u64).sum(),
            loss: losses.iter().filter_map(OnceLock::get).sum(),
        }
    }
}

/// Deals the users at random, since neighbouring ids often have similar tastes.
fn deal_users(records: Records, shard_count: usize, seed: u64) -> Vec<Vec<u32>> {
    let size = |user| records.pairs.span(user).len();
    let mut users: Vec<u32> = (0..records.pairs.users() as u32).filter(|&user| size(user) > 0).collect();
    users.shuffle(&mut generator(seed, &[]));
    let total: usize = users.iter().map(|&user| size(user)).sum();
    let mut shards = vec![Vec::new(); shard_count];
    let mut dealt = 0;
    for user in users {
        shards[(dealt + size(user) / 2) * shard_count / total].push(user);
        dealt += size(user);
    }
    shards.iter_mut().for_each(|shard| shard.sort_unstable());
    shards
}

/// An independent stream for each path under a seed.
fn generator(seed: u64, path: &[usize]) -> Xoshiro256PlusPlus {
    use rand::Rng;
    let mix = |state: u64, &part: &usize| SplitMix64::seed_from_u64(state).next_u64() ^ part as u64;
    Xoshiro256PlusPlus::seed_from_u64(path.iter().fold(seed, mix))
}
