//! Sorts each user's candidates by another model's scores.

use fearless_simd::dispatch;

use super::best::Entry;
use super::{Lists, NO_ITEM, Scorer};
use crate::error::require;
use crate::table::dot;
use crate::{Result, Workers};

const CANDIDATES_PER_JOB: usize = 4096;

/// The `width` best of each user's candidates; ties keep their order.
///
/// A user whom the model has not learned from (`trained[user]` is 0) keeps the order and the
/// scores that they came with.
pub fn rerank(
    workers: &Workers,
    scorer: Scorer,
    users: &[u32],
    candidates: &Lists,
    trained: Option<&[u8]>,
    width: usize,
) -> Result<Lists> {
    scorer.check_users(users)?;
    let given = candidates.width;
    let places = users.len() * given;
    check_candidates(&candidates.items, places, scorer.items.rows)?;
    require(candidates.scores.len() == places, "each candidate needs one score")?;
    require(width <= given, "a list cannot be longer than its candidates")?;
    require(trained.is_none_or(|flags| flags.len() == scorer.users.rows), "each user needs one flag")?;

    let mut lists = Lists::empty(users.len(), width);
    let per_job = CANDIDATES_PER_JOB.div_ceil(given.max(1));
    let jobs = users.chunks(per_job).enumerate().zip(lists.chunks_mut(per_job));
    workers.for_each(jobs, |((job, users), (items, scores))| {
        let mut entries = Vec::with_capacity(given);
        let outputs = items.chunks_mut(width).zip(scores.chunks_mut(width));
        for ((nth, &user), (items, scores)) in (job * per_job..).zip(users).zip(outputs) {
            let offered = &candidates.items[nth * given..][..given];
            if trained.is_some_and(|flags| flags[user as usize] == 0) {
                items.copy_from_slice(&offered[..width]);
                scores.copy_from_slice(&candidates.scores[nth * given..][..width]);
                continue;
            }
            entries.clear();
            dispatch!(workers.backend.level, simd => for (place, &item) in (0..).zip(offered) {
                if item != NO_ITEM {
                    entries.push(Entry::new(dot(simd, scorer.users.row(user), scorer.items.row(item)), place));
                }
            });
            write_best(&mut entries, offered, |dot| scorer.report(dot), items, scores);
        }
    });
    Ok(lists)
}

/// The `width` best of each of `users` equal runs of `items`, by the given scores; ties keep their order.
pub fn best_of(
    workers: &Workers,
    users: usize,
    items: &[u32],
    scores: &[f32],
    width: usize,
) -> Result<Lists> {
    let given = items.len().checked_div(users).unwrap_or(width);
    require(items.len() == users * given && scores.len() == items.len(), "each user needs one list")?;
    require(width <= given, "a list cannot be longer than its candidates")?;
    let mut lists = Lists::empty(users, width);
    let per_job = CANDIDATES_PER_JOB.div_ceil(given.max(1));
    workers.for_each(lists.chunks_mut(per_job).enumerate(), |(job, (best_items, best_scores))| {
        let mut entries = Vec::with_capacity(given);
        let outputs = best_items.chunks_mut(width).zip(best_scores.chunks_mut(width));
        for (nth, (best_items, best_scores)) in (job * per_job..).zip(outputs) {
            let (offered, scores) = (&items[nth * given..][..given], &scores[nth * given..][..given]);
            entries.clear();
            let listed = (0..given).filter(|&place| offered[place] != NO_ITEM);
            entries.extend(listed.map(|place| Entry::new(scores[place], place as u32)));
            write_best(&mut entries, offered, |score| score, best_items, best_scores);
        }
    });
    Ok(lists)
}

/// Fills one list from entries whose indices are places in `offered`.
fn write_best(
    entries: &mut [Entry],
    offered: &[u32],
    report: impl Fn(f32) -> f32,
    items: &mut [u32],
    scores: &mut [f32],
) {
    // Selecting first pays only where few are kept.
    let best =
        if entries.len() > 3 * items.len() { entries.select_nth_unstable(items.len()).0 } else { entries };
    best.sort_unstable();
    for ((entry, item), score) in best.iter().zip(items).zip(scores) {
        (*item, *score) = (offered[entry.index() as usize], report(entry.score()));
    }
}

/// The score of each of `items`, which holds equally many for each user; NaN for `NO_ITEM`.
pub fn score_lists(workers: &Workers, scorer: Scorer, users: &[u32], items: &[u32]) -> Result<Vec<f32>> {
    scorer.check_users(users)?;
    let width = items.len().checked_div(users.len()).unwrap_or(0);
    check_candidates(items, users.len() * width, scorer.items.rows)?;
    let mut scores = vec![f32::NAN; items.len()];
    let jobs = items.chunks(CANDIDATES_PER_JOB).zip(scores.chunks_mut(CANDIDATES_PER_JOB)).enumerate();
    workers.for_each(jobs, |(job, (items, scores))| {
        dispatch!(workers.backend.level, simd => for ((place, &item), score) in (job * CANDIDATES_PER_JOB..).zip(items).zip(scores) {
            if item != NO_ITEM {
                *score = scorer.report(dot(simd, scorer.users.row(users[place / width]), scorer.items.row(item)));
            }
        });
    });
    Ok(scores)
}

pub(super) fn check_candidates(items: &[u32], places: usize, item_count: usize) -> Result<()> {
    require(items.len() == places, "each user needs one list")?;
    require(items.iter().all(|&item| item == NO_ITEM || (item as usize) < item_count), "no such item")
}
