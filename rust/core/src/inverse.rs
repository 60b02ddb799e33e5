//! Inverts a symmetric positive definite matrix in place, by the sweep operator.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayViewMut2, Axis, s};

use crate::error::require;
use crate::{Result, Workers};

/// Fixed, so that sums are formed alike at any thread count.
const ROWS_PER_JOB: usize = 192;

/// Sweeps the rows and columns `pivots` of a `size × size` matrix, using its lower triangle only.
///
/// Once every index has been swept, that triangle holds the negative of the inverse. Each call is a
/// small part of the work. Returns false if the matrix is not positive definite in `f32`.
pub fn sweep(workers: &Workers, matrix: &mut [f32], size: usize, pivots: Range<usize>) -> Result<bool> {
    require(!pivots.is_empty() && pivots.end <= size, "no such pivots")?;
    let Ok(mut matrix) = ArrayViewMut2::from_shape((size, size), matrix) else {
        return Err(crate::Error::Invalid("the matrix must be square"));
    };
    let lower = |row: usize, column: usize| (row.max(column), row.min(column));
    let columns =
        Array2::from_shape_fn((size, pivots.len()), |(row, k)| matrix[lower(row, pivots.start + k)]);
    let Some(inverse) = invert(columns.slice(s![pivots.clone(), ..]).mapv(f64::from)) else {
        return Ok(false);
    };
    let inverse = inverse.mapv(|value| value as f32);

    let mut scaled = Array2::zeros(columns.dim());
    let bands = matrix
        .axis_chunks_iter_mut(Axis(0), ROWS_PER_JOB)
        .zip(scaled.axis_chunks_iter_mut(Axis(0), ROWS_PER_JOB));
    // The widest bands go first, so that threads finish together.
    workers.for_each(bands.enumerate().rev(), |(band, (mut rows, mut scaled))| {
        let (start, end) = (band * ROWS_PER_JOB, band * ROWS_PER_JOB + rows.nrows());
        general_mat_mul(1.0, &columns.slice(s![start..end, ..]), &inverse, 0.0, &mut scaled);
        general_mat_mul(
            -1.0,
            &scaled,
            &columns.slice(s![..end, ..]).t(),
            1.0,
            &mut rows.slice_mut(s![.., ..end]),
        );
    });
    scaled.slice_mut(s![pivots.clone(), ..]).assign(&-inverse);
    scaled.indexed_iter().for_each(|((row, k), &value)| matrix[lower(row, pivots.start + k)] = value);
    Ok(true)
}

/// Gauss–Jordan elimination, which needs no row swaps for a positive definite matrix.
fn invert(mut matrix: Array2<f64>) -> Option<Array2<f64>> {
    for k in 0..matrix.nrows() {
        let pivot = std::mem::replace(&mut matrix[(k, k)], 1.0);
        if pivot.is_nan() || pivot <= 0.0 {
            return None;
        }
        let pivot_row = &matrix.row(k) / pivot;
        for mut row in matrix.rows_mut() {
            let factor = std::mem::take(&mut row[k]);
            row.scaled_add(-factor, &pivot_row);
        }
        matrix.row_mut(k).assign(&pivot_row);
    }
    Some(matrix)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Backend;

    #[test]
    fn sweeping_every_index_inverts() {
        let size = 230;
        let root = Array2::from_shape_fn((size, size), |(row, column)| {
            ((row * 31 + column * column) % 7) as f32 / 30.0
        });
        let original = root.t().dot(&root) + Array2::<f32>::eye(size) * 5.0;
        let mut swept = original.clone();
        let workers = Workers::new(Backend::named("portable").unwrap(), 2).unwrap();
        for pivots in [0..100, 100..101, 101..size] {
            assert!(sweep(&workers, swept.as_slice_mut().unwrap(), size, pivots).unwrap());
        }
        let inverse = Array2::from_shape_fn((size, size), |(a, b)| -swept[(a.max(b), a.min(b))]);
        assert!((inverse.dot(&original) - Array2::<f32>::eye(size)).iter().all(|error| error.abs() < 1e-3));
        assert!(!sweep(&workers, &mut [1.0, 2.0, 2.0, 1.0], 2, 0..2).unwrap());
    }
}
