//! Each user's items, in compressed sparse rows.

use std::ops::Range;

use crate::Result;
use crate::error::require;

#[derive(Clone, Copy)]
pub struct Interactions<'a> {
    /// User `u` owns `items[offsets[u]..offsets[u + 1]]`.
    pub offsets: &'a [u64],
    pub items: &'a [u32],
}

impl<'a> Interactions<'a> {
    pub(crate) fn users(&self) -> usize {
        self.offsets.len().saturating_sub(1)
    }

    #[inline]
    pub(crate) fn span(&self, user: u32) -> Range<usize> {
        let user = user as usize;
        self.offsets[user] as usize..self.offsets[user + 1] as usize
    }

    /// The user's items, if the row exists and lies within bounds.
    pub(crate) fn row(&self, user: u32) -> Option<&'a [u32]> {
        ((user as usize) < self.users()).then(|| self.items.get(self.span(user)))?
    }

    /// The same rows, `size` at a time.
    pub(crate) fn parts(self, size: usize) -> impl Iterator<Item = Self> + Send {
        (0..self.users()).step_by(size).map(move |first| Self {
            offsets: &self.offsets[first..self.offsets.len().min(first + size + 1)],
            ..self
        })
    }

    /// Every row's items. The offsets must be sound.
    pub(crate) fn all_items(&self) -> &'a [u32] {
        &self.items[self.offsets[0] as usize..self.offsets[self.users()] as usize]
    }

    /// For each entry of `lists`, whether the row that `rows` names for its list holds it too.
    /// Nothing need be sorted. A row that does not exist, or an item past `item_count`, matches nothing.
    pub fn contains(&self, rows: &[u32], lists: Interactions, item_count: usize) -> Result<Vec<bool>> {
        require(rows.len() == lists.users(), "each list needs one row")?;
        let (mut holder, mut found) = (vec![0; item_count], Vec::with_capacity(lists.items.len()));
        for (list, &row) in (0..).zip(rows) {
            for &item in self.row(row).unwrap_or_default() {
                if let Some(holder) = holder.get_mut(item as usize) {
                    *holder = list + 1;
                }
            }
            let wanted = lists.row(list).unwrap_or_default();
            found.extend(wanted.iter().map(|&item| holder.get(item as usize) == Some(&(list + 1))));
        }
        require(found.len() == lists.items.len(), "the lists' offsets must cover their items")?;
        Ok(found)
    }

    /// Checks that every row holds items below `item_count`, in rising order.
    pub(crate) fn validate(&self, item_count: usize) -> Result<()> {
        let sound = |row: &[u32]| {
            row.is_sorted_by(|a, b| a < b) && row.last().is_none_or(|&i| (i as usize) < item_count)
        };
        require(
            (0..self.users() as u32).all(|user| self.row(user).is_some_and(sound)),
            "each user's items must be distinct, sorted and in range",
        )
    }
}

/// A value for each pair: a sparse matrix.
#[derive(Clone, Copy)]
pub struct Records<'a> {
    pub pairs: Interactions<'a>,
    pub values: &'a [f32],
}

impl<'a> Records<'a> {
    pub(crate) fn validate(&self, item_count: usize) -> Result<()> {
        require(self.values.len() == self.pairs.items.len(), "each record needs one value")?;
        self.pairs.validate(item_count)
    }

    #[inline]
    pub(crate) fn row(&self, index: u32) -> impl Iterator<Item = (u32, f32)> + use<'a> {
        let span = self.pairs.span(index);
        self.pairs.items[span.clone()].iter().copied().zip(self.values[span].iter().copied())
    }
}
