//! Exact top-N over a catalogue, and re-ranking of short lists.

mod best;
mod blend;
mod quantize;
mod rerank;
mod screen;
mod sparse;
mod top;

pub use blend::{FEATURES, Opinions, StageScores, TRAITS};
pub use rerank::{best_of, rerank, score_lists};
pub use screen::Screen;
pub use sparse::{Prior, Product};
pub use top::{Eligible, top_n};

use crate::error::require;
use crate::{Result, Table};

/// Fills the places after the end of a short list.
pub const NO_ITEM: u32 = u32::MAX;

/// A fitted model: it reports `slope × (user row · item row) + intercept`, with `slope > 0`.
#[derive(Clone, Copy)]
pub struct Scorer<'a> {
    pub users: Table<'a>,
    pub items: Table<'a>,
    pub slope: f32,
    pub intercept: f32,
}

impl Scorer<'_> {
    fn report(&self, dot: f32) -> f32 {
        self.slope * dot + self.intercept
    }

    fn check_users(&self, users: &[u32]) -> Result<()> {
        require(self.users.shape == self.items.shape, "the tables differ in factors")?;
        require(users.iter().all(|&user| (user as usize) < self.users.rows), "no such user")
    }
}

/// A list of `width` places for each user, best first.
#[derive(Debug, PartialEq)]
pub struct Lists {
    pub items: Vec<u32>,
    pub scores: Vec<f32>,
    pub width: usize,
}

impl Lists {
    fn empty(users: usize, width: usize) -> Self {
        Self { items: vec![NO_ITEM; users * width], scores: vec![f32::NAN; users * width], width }
    }

    /// The places of `users` users at a time; nothing if the lists have no places.
    fn chunks_mut(&mut self, users: usize) -> impl Iterator<Item = (&mut [u32], &mut [f32])> {
        let places = (users * self.width).max(1);
        self.items.chunks_mut(places).zip(self.scores.chunks_mut(places))
    }
}
