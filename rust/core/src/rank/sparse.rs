//! Rows of the product of two sparse matrices.
//!
//! With histories on the left and item-to-item weights on the right, a row is a user's scores. With
//! the ratings' transpose on the left and the ratings on the right, it is an item's co-occurrences.

use fearless_simd::dispatch;

use super::best::{Best, Entry};
use super::rerank::check_candidates;
use super::{Eligible, Lists, NO_ITEM};
use crate::error::require;
use crate::{Records, Result, Workers};

const JOBS_PER_THREAD: usize = 4;

#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub left: Records<'a>,
    pub right: Records<'a>,
}

/// What every row's scores start from.
#[derive(Clone, Copy)]
pub struct Prior<'a> {
    pub scores: &'a [f32],
    /// The columns by falling score, then by rising index.
    pub order: &'a [u32],
}

impl Product<'_> {
    /// Writes rows `first..` of the product, in full, to `out`.
    pub fn dense(&self, workers: &Workers, first: u32, columns: usize, out: &mut [f32]) -> Result<()> {
        require(columns > 0 && out.len().is_multiple_of(columns), "the output must hold whole rows")?;
        workers.for_each((first..).zip(out.chunks_mut(columns)), |(row, sums)| {
            sums.fill(0.0);
            self.add_row(row, sums);
        });
        Ok(())
    }

    /// The `width` best eligible columns of each of `rows`.
    pub fn top_n(
        &self,
        workers: &Workers,
        prior: Prior,
        rows: &[u32],
        eligible: Eligible,
        width: usize,
    ) -> Result<Lists> {
        let columns = prior.scores.len();
        eligible.check(rows, columns, width)?;
        let mut open = vec![eligible.allowed.is_none(); columns];
        eligible.allowed.unwrap_or_default().iter().for_each(|&column| open[column as usize] = true);
        eligible.denied.iter().for_each(|&column| open[column as usize] = false);
        let narrowed: Option<Vec<u32>> = eligible
            .allowed
            .map(|_| prior.order.iter().copied().filter(|&column| open[column as usize]).collect());

        let mut lists = Lists::empty(rows.len(), width);
        let per_job = rows_per_job(workers, rows);
        workers.for_each(rows.chunks(per_job).zip(lists.chunks_mut(per_job)), |(rows, (items, scores))| {
            // `settled` holds a row's own mark at the columns that it has dealt with.
            let (mut sums, mut settled) = (vec![0.0; columns], vec![0_u32; columns]);
            for ((mark, &row), (items, scores)) in
                (1..).zip(rows).zip(items.chunks_mut(width).zip(scores.chunks_mut(width)))
            {
                let terms = self.add_row(row, &mut sums);
                let hidden = &eligible.hidden.items[eligible.hidden.span(row)];
                let mut best = Best::new(width);
                if is_crowded(terms, columns) {
                    hidden.iter().for_each(|&column| sums[column as usize] = f32::NAN);
                    dispatch!(workers.backend.level, _ => {
                        for ((sum, &prior), &open) in sums.iter_mut().zip(prior.scores).zip(&open) {
                            *sum = if open { *sum + prior } else { f32::NAN };
                        }
                        best.offer_all(&sums);
                    });
                    sums.fill(0.0);
                } else {
                    hidden.iter().for_each(|&column| settled[column as usize] = mark);
                    let mut offer = |column: u32| {
                        let at = column as usize;
                        let score = std::mem::take(&mut sums[at]) + prior.scores[at];
                        let fresh = std::mem::replace(&mut settled[at], mark) != mark && open[at];
                        !fresh || best.offer(Entry::new(score, column))
                    };
                    self.for_each_touched(row, |column| _ = offer(column));
                    // The untouched columns have only their prior, so the first that fails ends the search.
                    _ = narrowed.as_deref().unwrap_or(prior.order).iter().all(|&column| offer(column));
                }
                for (place, entry) in best.into_sorted().into_iter().enumerate() {
                    (items[place], scores[place]) = (entry.index(), entry.score());
                }
            }
        });
        Ok(lists)
    }

    /// The score of each of `items`, which holds equally many for each row; NaN for `NO_ITEM`.
    pub fn score_lists(
        &self,
        workers: &Workers,
        prior: Prior,
        rows: &[u32],
        items: &[u32],
    ) -> Result<Vec<f32>> {
        let (columns, width) = (prior.scores.len(), items.len().checked_div(rows.len()).unwrap_or(0));
        check_candidates(items, rows.len() * width, columns)?;
        let mut scores = vec![f32::NAN; items.len()];
        let per_job = rows_per_job(workers, rows);
        let places = (per_job * width).max(1);
        workers.for_each(
            rows.chunks(per_job).zip(items.chunks(places).zip(scores.chunks_mut(places))),
            |(rows, (items, scores))| {
                let (mut sums, mut summed) = (vec![0.0; columns], None);
                for (&row, (items, scores)) in
                    rows.iter().zip(items.chunks(width).zip(scores.chunks_mut(width)))
                {
                    // Pairs often come sorted by user.
                    if summed.is_none_or(|(previous, _)| previous != row) {
                        match summed {
                            Some((_, terms)) if is_crowded(terms, columns) => sums.fill(0.0),
                            Some((previous, _)) => {
                                self.for_each_touched(previous, |column| sums[column as usize] = 0.0)
                            }
                            None => {}
                        }
                        summed = Some((row, self.add_row(row, &mut sums)));
                    }
                    for (&item, score) in items.iter().zip(scores).filter(|(item, _)| **item != NO_ITEM) {
                        *score = sums[item as usize] + prior.scores[item as usize];
                    }
                }
            },
        );
        Ok(scores)
    }

    /// Returns how many terms it added.
    fn add_row(&self, row: u32, sums: &mut [f32]) -> usize {
        let mut terms = 0;
        for (middle, weight) in self.left.row(row) {
            self.right.row(middle).for_each(|(column, value)| sums[column as usize] += weight * value);
            terms += self.right.pairs.span(middle).len();
        }
        terms
    }

    #[inline]
    fn for_each_touched(&self, row: u32, mut visit: impl FnMut(u32)) {
        self.left
            .row(row)
            .for_each(|(middle, _)| self.right.row(middle).for_each(|(column, _)| visit(column)));
    }
}

/// Whether it is quicker to sweep all the columns as vectors than to visit a row's terms one by one.
fn is_crowded(terms: usize, columns: usize) -> bool {
    terms * 16 >= columns
}

fn rows_per_job(workers: &Workers, rows: &[u32]) -> usize {
    let jobs = if workers.threads() == 1 { 1 } else { JOBS_PER_THREAD * workers.threads() };
    rows.len().div_ceil(jobs).max(1)
}
