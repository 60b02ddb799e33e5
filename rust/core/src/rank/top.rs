//! Each user's best items among all that they may be shown.

use fearless_simd::{dispatch, prelude::*};

use super::best::{Best, Entry};
use super::screen::{PANEL, Query, Screen};
use super::{Lists, Scorer};
use crate::error::require;
use crate::table::dot;
use crate::{Interactions, Result, Workers};

/// Users that pass over a panel while it is in the nearest cache.
const USERS_PER_JOB: usize = 64;
/// Users that share each load of a panel.
const USERS_AT_ONCE: usize = 4;
/// How often finished users are dropped from the search.
const PANELS_PER_CHECK: usize = 4;

/// The items that may be listed.
#[derive(Clone, Copy)]
pub struct Eligible<'a> {
    /// All items if `None`.
    pub allowed: Option<&'a [u32]>,
    pub denied: &'a [u32],
    /// Hidden from that user alone.
    pub hidden: Interactions<'a>,
}

impl Eligible<'_> {
    pub(super) fn check(&self, users: &[u32], item_count: usize, width: usize) -> Result<()> {
        require(width <= item_count, "a list cannot be longer than the catalogue")?;
        let known = |items: &[u32]| items.iter().all(|&item| (item as usize) < item_count);
        let histories_known = users.iter().all(|&user| self.hidden.row(user).is_some_and(known));
        require(histories_known && known(self.denied) && self.allowed.is_none_or(known), "no such item")
    }
}

/// The `width` best eligible items for each of `users`. `screen` was made from `scorer`.
pub fn top_n(
    workers: &Workers,
    scorer: Scorer,
    screen: &Screen,
    users: &[u32],
    eligible: Eligible,
    width: usize,
) -> Result<Lists> {
    scorer.check_users(users)?;
    let item_count = scorer.items.rows;
    let same_model =
        screen.item_at.len() == item_count && screen.mean_factors.len() == scorer.items.shape.factors();
    require(same_model, "the screen belongs to another model")?;
    eligible.check(users, item_count, width)?;

    let search =
        Search { scorer, screen, open: open_items(screen, eligible), hidden: eligible.hidden, width };
    let mut lists = Lists::empty(users.len(), width);
    let per_job = USERS_PER_JOB.min(users.len().div_ceil(workers.threads())).max(1);
    workers.for_each(users.chunks(per_job).zip(lists.chunks_mut(per_job)), |(users, (items, scores))| {
        let found = dispatch!(workers.backend.level, simd => search.run(simd, users));
        for ((best, items), scores) in
            found.into_iter().zip(items.chunks_mut(width)).zip(scores.chunks_mut(width))
        {
            for (place, entry) in best.into_sorted().into_iter().enumerate() {
                (items[place], scores[place]) = (entry.index(), scorer.report(entry.score()));
            }
        }
    });
    Ok(lists)
}

/// An item's panel, and its bit there.
#[inline(always)]
fn locate(screen: &Screen, item: u32) -> (usize, u32) {
    let position = screen.position_of[item as usize] as usize;
    (position / PANEL, 1 << (position % PANEL))
}

/// For each panel, a bit for each item that is allowed and not denied.
fn open_items(screen: &Screen, eligible: Eligible) -> Vec<u32> {
    let mut open = vec![0; screen.panel_count()];
    if let Some(allowed) = eligible.allowed {
        allowed.iter().map(|&item| locate(screen, item)).for_each(|(panel, bit)| open[panel] |= bit);
    } else {
        for (bits, members) in open.iter_mut().zip(screen.item_at.chunks(PANEL)) {
            *bits = u32::MAX >> (PANEL - members.len());
        }
    }
    eligible.denied.iter().map(|&item| locate(screen, item)).for_each(|(panel, bit)| open[panel] &= !bit);
    open
}

struct Search<'a> {
    scorer: Scorer<'a>,
    screen: &'a Screen,
    open: Vec<u32>,
    hidden: Interactions<'a>,
    width: usize,
}

impl Search<'_> {
    /// Preparing a query costs more than it can save on so few items.
    #[inline(always)]
    fn is_small(&self) -> bool {
        self.open.len() <= 4
    }

    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, users: &[u32]) -> Vec<Best> {
        // Indexed by panel, then user.
        let mut hidden = vec![0; self.open.len() * users.len()];
        let mut queries = Vec::with_capacity(users.len());
        for (nth, &user) in users.iter().enumerate() {
            for &item in &self.hidden.items[self.hidden.span(user)] {
                let (panel, bit) = locate(self.screen, item);
                hidden[panel * users.len() + nth] |= bit;
            }
            queries.push(if self.is_small() {
                Query::unscreened(nth)
            } else {
                self.screen.query(self.scorer.users.row(user), nth)
            });
        }
        let mut found: Vec<_> = users.iter().map(|_| Best::new(self.width)).collect();
        let mut survivors = vec![0; users.len()];
        for (panel, (&open, hidden)) in self.open.iter().zip(hidden.chunks(users.len())).enumerate() {
            if panel % PANELS_PER_CHECK == 0 && !self.is_small() {
                queries.retain(|query| self.screen.may_improve(panel, query));
                survivors.truncate(queries.len());
                if queries.is_empty() {
                    break;
                }
            }
            if open == 0 || !self.screen_panel(simd, panel, open, &queries, &mut survivors) {
                continue;
            }
            for (query, &survivors) in queries.iter_mut().zip(&survivors) {
                let mut bits = survivors & !hidden[query.nth];
                if bits != 0 {
                    let (user, best) = (self.scorer.users.row(users[query.nth]), &mut found[query.nth]);
                    while bits != 0 {
                        let item = self.screen.item_at[panel * PANEL + bits.trailing_zeros() as usize];
                        best.offer(Entry::new(dot(simd, user, self.scorer.items.row(item)), item));
                        bits &= bits - 1;
                    }
                    query.set_threshold(best.threshold());
                }
            }
        }
        found
    }

    /// Marks the open items that each query must score in full, and says whether there are any.
    #[inline(always)]
    fn screen_panel<S: Simd>(
        &self,
        simd: S,
        panel: usize,
        open: u32,
        queries: &[Query],
        survivors: &mut [u32],
    ) -> bool {
        // A full score costs about as much as screening half a panel.
        if open.count_ones() <= 2 || self.is_small() {
            survivors.fill(open);
            return true;
        }
        let (together, alone) = queries.as_chunks::<USERS_AT_ONCE>();
        let (for_together, for_alone) = survivors.as_chunks_mut::<USERS_AT_ONCE>();
        for (queries, bits) in together.iter().zip(for_together) {
            *bits = self.screen.survivors(simd, panel, queries);
        }
        for (query, bits) in alone.iter().zip(for_alone) {
            [*bits] = self.screen.survivors(simd, panel, std::array::from_ref(query));
        }
        let mut any = 0;
        for bits in survivors {
            *bits &= open;
            any |= *bits;
        }
        any != 0
    }
}
