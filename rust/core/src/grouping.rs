//! Sorts rows of (user, item) into compressed sparse rows.

use crate::error::require;
use crate::{Result, Workers};

/// A key holds the item above this many bits of row number.
const ROW_BITS: u32 = 33;
pub const MAX_ROWS: u64 = 1 << ROW_BITS;
const USERS_PER_JOB: usize = 512;

/// Fills `order` with the row numbers sorted by user, item and row number, and `offsets` with where
/// each user's rows begin. `offsets` is one longer than the number of users.
pub fn group_by_user(
    workers: &Workers,
    users: &[u32],
    items: &[u32],
    offsets: &mut [u64],
    order: &mut [u64],
) -> Result<()> {
    require(items.len() == users.len() && order.len() == users.len(), "the columns differ in length")?;
    require(users.len() as u64 <= MAX_ROWS && !offsets.is_empty(), "too many rows, or no offsets")?;
    require(users.iter().all(|&user| (user as usize) < offsets.len() - 1), "no such user")?;
    require(items.iter().all(|&item| item <= i32::MAX as u32), "no such item")?;

    offsets.fill(0);
    users.iter().for_each(|&user| offsets[user as usize + 1] += 1);
    // Each user's start, one place to the right; filling moves it on to the user's end.
    let mut start = 0;
    offsets.iter_mut().for_each(|offset| start += std::mem::replace(offset, start));
    for ((row, &user), &item) in (0..).zip(users).zip(items) {
        let next = &mut offsets[user as usize + 1];
        order[*next as usize] = u64::from(item) << ROW_BITS | row;
        *next += 1;
    }

    let mut rest = order;
    let jobs = (0..offsets.len() - 1).step_by(USERS_PER_JOB).map(|first| {
        let bounds = &offsets[first..offsets.len().min(first + USERS_PER_JOB + 1)];
        (bounds, rest.split_off_mut(..(bounds[bounds.len() - 1] - bounds[0]) as usize).unwrap_or_default())
    });
    workers.for_each(jobs, |(bounds, keys)| {
        for user in bounds.windows(2) {
            keys[(user[0] - bounds[0]) as usize..(user[1] - bounds[0]) as usize].sort_unstable();
        }
        keys.iter_mut().for_each(|key| *key %= MAX_ROWS);
    });
    Ok(())
}
