//! Steps of SGD, and the order in which a list of them is applied.

use bytemuck::{Pod, Zeroable};

/// Steps whose margins the kernel computes together.
pub(super) const GROUP: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Step {
    pub user: u32,
    pub item: u32,
    /// Differs from `item`. The pointwise rule ignores it.
    pub negative: u32,
    /// The pairwise rule's weight, or the pointwise rule's target.
    pub value: f32,
}

#[derive(Clone, Copy)]
pub struct Sequence<'a> {
    steps: &'a [Step],
    group_stride: usize,
    member_stride: usize,
}

impl<'a> Sequence<'a> {
    pub fn in_order(steps: &'a [Step]) -> Self {
        Self { steps, group_stride: GROUP, member_stride: 1 }
    }

    /// Cuts the list into `GROUP` parts and takes a step from each in turn. A list that is sorted
    /// by user then has different users in a group, and their rows stay in the nearest cache.
    pub(super) fn interleaved(steps: &'a [Step]) -> Self {
        Self { steps, group_stride: 1, member_stride: steps.len() / GROUP }
    }

    #[inline(always)]
    pub(super) fn groups(&self) -> usize {
        self.steps.len() / GROUP
    }

    #[inline(always)]
    pub(super) fn group(&self, index: usize) -> [&'a Step; GROUP] {
        std::array::from_fn(|k| &self.steps[index * self.group_stride + k * self.member_stride])
    }

    /// The steps that follow the last whole group.
    #[inline(always)]
    pub(super) fn rest(&self) -> &'a [Step] {
        &self.steps[self.groups() * GROUP..]
    }

    pub(super) fn iter(self) -> impl Iterator<Item = Step> {
        let grouped = (0..self.groups()).flat_map(move |index| self.group(index));
        grouped.chain(self.rest()).copied()
    }
}
