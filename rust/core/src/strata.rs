//! Splits records by group of items, for a fit in which each machine holds one group at a time.

use crate::error::require;
use crate::{Records, Result, Workers};

const USERS_PER_JOB: usize = 1024;

/// An item's group, and its row in that group's table.
pub type Place = [u32; 2];

/// One sparse matrix for each group, laid end to end.
pub struct Strata<'a> {
    /// For each group, one more offset than there are users. Each group counts from zero.
    pub offsets: &'a mut [u64],
    pub rows: &'a mut [u32],
    pub values: &'a mut [f32],
}

/// Fills `strata` with the records, which may be some users' part of a larger matrix.
pub fn split_by_group(workers: &Workers, records: Records, places: &[Place], strata: Strata) -> Result<()> {
    let Strata { offsets, mut rows, mut values } = strata;
    let (users, bounds) = (records.pairs.users(), records.pairs.offsets);
    let groups = offsets.len() / (users + 1);
    require(offsets.len() == groups * (users + 1), "each group needs an offset for each user")?;
    require(places.iter().all(|&[group, _]| (group as usize) < groups), "no such group")?;
    let last = bounds.last().is_some_and(|&end| end as usize <= records.pairs.items.len());
    require(last && bounds.is_sorted(), "the offsets must rise within the records")?;
    require(records.values.len() == records.pairs.items.len(), "each record needs one value")?;
    let count = (bounds[users] - bounds[0]) as usize;
    require(rows.len() == count && values.len() == count, "each record needs one place")?;

    let jobs: Vec<_> = records.pairs.parts(USERS_PER_JOB).collect();
    // The last count is of items that have no place.
    let mut sizes = vec![vec![0; groups + 1]; jobs.len()];
    workers.for_each(jobs.iter().zip(&mut sizes), |(pairs, sizes)| {
        for &item in pairs.all_items() {
            sizes[places.get(item as usize).map_or(groups, |place| place[0] as usize)] += 1;
        }
    });
    require(sizes.iter().all(|sizes| sizes[groups] == 0), "no such item")?;

    let mut outputs: Vec<Vec<(usize, Strata)>> = jobs.iter().map(|_| Vec::new()).collect();
    for (group, offsets) in offsets.chunks_mut(users + 1).enumerate() {
        offsets[0] = 0;
        let mut start = 0;
        for ((output, sizes), offsets) in
            outputs.iter_mut().zip(&sizes).zip(offsets[1..].chunks_mut(USERS_PER_JOB))
        {
            let rows = rows.split_off_mut(..sizes[group]).unwrap_or_default();
            let values = values.split_off_mut(..sizes[group]).unwrap_or_default();
            output.push((start, Strata { offsets, rows, values }));
            start += sizes[group];
        }
    }
    workers.for_each(jobs.into_iter().zip(outputs), |(pairs, mut outputs)| {
        let mut filled = vec![0; groups];
        for user in 0..pairs.users() {
            for (item, value) in (Records { pairs, ..records }).row(user as u32) {
                let [group, row] = places[item as usize];
                let (output, at) = (&mut outputs[group as usize].1, &mut filled[group as usize]);
                (output.rows[*at], output.values[*at]) = (row, value);
                *at += 1;
            }
            for ((start, output), filled) in outputs.iter_mut().zip(&filled) {
                output.offsets[user] = (*start + filled) as u64;
            }
        }
    });
    Ok(())
}
