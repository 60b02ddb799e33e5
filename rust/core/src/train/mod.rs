//! SGD for the two update rules. Drawing steps (`sampler`) is apart from applying them (`kernel`).

mod blocks;
mod fold_in;
mod grid;
mod group;
mod hogwild;
mod kernel;
mod loss;
mod packed;
mod sampler;
mod schedule;
mod step;
mod trainer;

pub use fold_in::{FoldIn, fold_in};
pub use hogwild::SharedTables;
pub use kernel::apply;
pub use schedule::Schedule;
pub use step::{Sequence, Step};
pub use trainer::Trainer;

use crate::{Records, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// BPR, with a weight on each record.
    Pairwise,
    /// PMF.
    Pointwise,
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub rule: Rule,
    pub schedule: Schedule,
    pub seed: u64,
}

pub struct Tables<'a> {
    pub users: &'a mut [f32],
    pub items: &'a mut [f32],
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug)]
pub struct Rates {
    pub learning: f32,
    pub regularization: f32,
}

#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub epoch: usize,
    pub index: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    /// Steps really applied.
    pub steps: u64,
    /// The sum of their losses; not finite once training has diverged.
    pub loss: f64,
}
