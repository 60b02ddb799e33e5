//! Runs slices of training: each thread takes a shard, draws its steps and applies them.

use std::sync::Mutex;

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_xoshiro::SplitMix64;

use super::blocks::{Blocks, Catalogue};
use super::grid::{Grid, Size};
use super::packed::PackedItems;
use super::sampler::Sampler;
use super::schedule::Traffic;
use super::step::{Sequence, Step};
use super::{Plan, Progress, Rates, Records, SharedTables, Slice, Tables, apply};
use crate::error::require;
use crate::{Result, Workers};

const USERS_PER_CHECK: usize = 1024;

/// A shard's users and random numbers.
type Shard<'a> = (&'a [u32], SplitMix64);

/// Every random choice follows from the seed and the slice, so training can resume at any slice.
pub struct Trainer {
    workers: Workers,
    plan: Plan,
    grid: Grid,
    /// The users of every shard of an epoch. Shards hold about equally many records.
    shards: Vec<Vec<u32>>,
    catalogue: Catalogue,
    /// One for each thread, kept for its buffers.
    samplers: Vec<Mutex<Sampler>>,
    packed: Mutex<PackedItems>,
}

impl Trainer {
    /// Negatives are drawn in step with the items' `tickets`.
    pub fn new(
        workers: Workers,
        plan: Plan,
        records: Records,
        tables: Tables,
        tickets: &[u16],
    ) -> Result<Self> {
        let (pairs, item_count) = (records.pairs, tables.shape.rows(tables.items)?);
        require(pairs.users() == tables.shape.rows(tables.users)?, "each user needs one row")?;
        require(tickets.len() == item_count, "each item needs a count of tickets")?;
        let dealt = |&item: &u32| tickets.get(item as usize).is_some_and(|&count| count > 0);
        workers.try_for_each(pairs.parts(USERS_PER_CHECK), |pairs| {
            Records { pairs, ..records }.validate(item_count)?;
            require(pairs.all_items().iter().all(dealt), "each item with a record needs a ticket")
        })?;
        let catalogue = Catalogue::new(tickets);
        let size = Size { steps: pairs.items.len(), items: catalogue.items.len(), shape: tables.shape };
        let grid = Grid::new(size, plan.rule, plan.schedule, workers.threads());
        let shards = deal_users(records, grid.slices * grid.shards, plan.seed);
        let samplers = (0..workers.threads()).map(|_| Mutex::new(Sampler::new())).collect();
        Ok(Self { workers, plan, grid, shards, catalogue, samplers, packed: Mutex::default() })
    }

    pub fn slices_per_epoch(&self) -> usize {
        self.grid.slices
    }

    /// Trains on each slice in turn. `records` and `tables` are those that `new` was given.
    pub fn run(&self, records: Records, tables: Tables, slices: &[(Slice, Rates)]) -> Result<Vec<Progress>> {
        let Tables { users, items, shape } = tables;
        let train_slice = |&(slice, rates)| {
            let (blocks, shards) = self.deal(slice)?;
            let train = |items: &mut [f32]| {
                Ok(self.train(records, SharedTables::new(users, items, shape)?, &blocks, shards, rates))
            };
            match &blocks.packing {
                Some(packing) => self.packed.lock().expect("an earlier panic").lend(
                    &self.workers,
                    items,
                    shape.stride(),
                    packing,
                    train,
                ),
                None => train(items),
            }
        };
        self.workers.install(|| slices.iter().map(train_slice).collect())
    }

    /// The steps that `run` applies for a slice, in the order that one thread applies them.
    pub fn steps(&self, records: Records, slice: Slice) -> Result<Vec<Step>> {
        let (blocks, shards) = self.deal(slice)?;
        let (mut sampler, mut steps) = (Sampler::new(), Vec::new());
        for (users, rng) in shards {
            let tiles = sampler.draw(self.plan.rule, records, users, &blocks, rng);
            steps.extend(tiles.iter().flat_map(|tile| Sequence::interleaved(tile).iter()));
        }
        let by_item = |step: Step| Step {
            item: blocks.item_at(step.item),
            negative: blocks.item_at(step.negative),
            ..step
        };
        Ok(steps.into_iter().map(by_item).collect())
    }

    fn train(
        &self,
        records: Records,
        tables: SharedTables,
        blocks: &Blocks,
        shards: Vec<Shard>,
        rates: Rates,
    ) -> Progress {
        let traffic = Traffic::new(self.plan.schedule, self.grid);
        // Kept apart and added in a fixed order, so that the total is as repeatable as the model.
        let mut results = vec![Progress::default(); self.grid.shards];
        self.workers.for_each(
            shards.into_iter().zip(&mut results).enumerate(),
            |(shard, ((users, rng), result))| {
                let tour = traffic.start(shard);
                let mut sampler =
                    self.samplers[self.workers.current_thread()].lock().expect("an earlier panic");
                let tiles = sampler.draw(self.plan.rule, records, users, blocks, rng);
                let mut loss = 0.0;
                tour.visit_blocks(|block| {
                    loss += apply(
                        self.workers.backend,
                        self.plan.rule,
                        tables,
                        rates,
                        Sequence::interleaved(&tiles[block]),
                    );
                });
                *result = Progress { steps: tiles.iter().map(|tile| tile.len() as u64).sum(), loss };
            },
        );
        Progress {
            steps: results.iter().map(|result| result.steps).sum(),
            loss: results.iter().map(|result| result.loss).sum(),
        }
    }

    /// A slice's blocks and shards.
    fn deal(&self, Slice { epoch, index }: Slice) -> Result<(Blocks, Vec<Shard<'_>>)> {
        require(index < self.grid.slices, "an epoch has no such slice")?;
        let mut rng = generator(self.plan.seed, &[epoch, index]);
        let blocks = Blocks::deal(&self.catalogue, self.grid, &mut rng);
        // Slices take their turns from a random start, and each shuffles its own shards.
        let turn = (index + generator(self.plan.seed, &[epoch]).next_u32() as usize) % self.grid.slices;
        let mut shards: Vec<_> = self.shards[turn * self.grid.shards..][..self.grid.shards].iter().collect();
        shards.shuffle(&mut rng);
        Ok((
            blocks,
            shards.into_iter().map(move |users| (&users[..], generator(rng.next_u64(), &[]))).collect(),
        ))
    }
}

/// Deals the users at random, since neighbouring ids often have similar tastes. They go in short
/// runs, whose rows and records share memory pages, as long as each shard gets many runs.
fn deal_users(records: Records, shard_count: usize, seed: u64) -> Vec<Vec<u32>> {
    let size = |&user: &u32| records.pairs.span(user).len();
    let users: Vec<u32> = (0..records.pairs.users() as u32).filter(|user| size(user) > 0).collect();
    let mut runs: Vec<_> = users.chunks((users.len() / shard_count / 32).clamp(1, 32)).collect();
    runs.shuffle(&mut generator(seed, &[]));
    let total: usize = users.iter().map(size).sum();
    let mut shards = vec![Vec::new(); shard_count];
    let mut dealt = 0;
    for user in runs.into_iter().flatten() {
        shards[(dealt + size(user) / 2) * shard_count / total].push(*user);
        dealt += size(user);
    }
    shards
}

/// An independent stream for each path under a seed.
fn generator(seed: u64, path: &[usize]) -> SplitMix64 {
    let scramble = |state| SplitMix64::seed_from_u64(state).next_u64();
    SplitMix64::seed_from_u64(path.iter().fold(scramble(seed), |state, &part| scramble(state ^ part as u64)))
}
