//! Factor tables, with the biases inside the rows so that a score is one dot product.
//!
//! ```text
//! user row:  b_u   1    U_u ...  0 ...
//! item row:   1   b_i   V_i ...  0 ...
//! ```

use fearless_simd::prelude::*;

use crate::Result;
use crate::error::require;

pub(crate) const USER_BIAS: usize = 0;
pub(crate) const ITEM_BIAS: usize = 1;
pub const BIAS_COLUMNS: usize = 2;
/// The error bounds of the top-N screen hold up to here.
pub const MAX_FACTORS: usize = 4096;
/// Floats in a cache line, and in the widest vector.
pub(crate) const LINE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    factors: usize,
}

impl Shape {
    pub fn new(factors: usize) -> Result<Self> {
        require(factors <= MAX_FACTORS, "too many factors")?;
        Ok(Self { factors })
    }

    pub(crate) fn factors(self) -> usize {
        self.factors
    }

    /// Floats from one row to the next: whole cache lines, so that no two rows share one.
    #[inline]
    pub fn stride(self) -> usize {
        (BIAS_COLUMNS + self.factors).next_multiple_of(LINE)
    }

    /// Vectors that cover a row's biases and factors.
    #[inline(always)]
    pub(crate) fn vectors<S: Simd>(self) -> usize {
        (BIAS_COLUMNS + self.factors).div_ceil(S::f32s::LEN)
    }

    pub(crate) fn rows(self, values: &[f32]) -> Result<usize> {
        let rows = values.len() / self.stride();
        require(rows * self.stride() == values.len(), "a table must hold whole rows")?;
        require(rows <= i32::MAX as usize, "a table has too many rows")?;
        Ok(rows)
    }
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    values: &'a [f32],
    pub(crate) shape: Shape,
    pub(crate) rows: usize,
}

impl<'a> Table<'a> {
    pub fn new(values: &'a [f32], shape: Shape) -> Result<Self> {
        let rows = shape.rows(values)?;
        Ok(Self { values, shape, rows })
    }

    #[inline(always)]
    pub(crate) fn row(&self, index: u32) -> &'a [f32] {
        let stride = self.shape.stride();
        &self.values[index as usize * stride..][..stride]
    }

    #[inline(always)]
    pub(crate) fn factors(&self, index: u32) -> &'a [f32] {
        &self.row(index)[BIAS_COLUMNS..][..self.shape.factors]
    }
}

/// The dot product of two rows. Every score that ranking reports comes from here.
#[inline(always)]
pub(crate) fn dot<S: Simd>(simd: S, left: &[f32], right: &[f32]) -> f32 {
    use fearless_simd::f32x16;
    let mut sum = f32x16::splat(simd, 0.0);
    for (a, b) in left.as_chunks::<LINE>().0.iter().zip(right.as_chunks::<LINE>().0) {
        sum = f32x16::load_array_ref(simd, a).mul_add(f32x16::load_array_ref(simd, b), sum);
    }
    sum.reduce_sum()
}
