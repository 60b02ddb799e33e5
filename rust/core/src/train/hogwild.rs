//! Factor tables that many threads read and write with no locks.
//!
//! When two threads touch one row at once, that is a data race by Rust's rules. Hogwild accepts it,
//! and it is contained here:
//!
//! - The racing memory holds only `f32`, for which every bit pattern is a value. No index, length
//!   or pointer is read from it, so a torn or stale read can change a number and nothing else.
//! - It is reached only through raw pointers. The `&mut` that `SharedTables` takes stays borrowed
//!   and unused while it lives, so no reference is aliased.
//! - Every row and column is checked against the tables' bounds.
//!
//! The deterministic schedule never gives one row to two threads, and so has no race at all.
#![allow(unsafe_code)]

use std::marker::PhantomData;

use fearless_simd::prelude::*;

use crate::intrinsics::prefetch_to_write;
use crate::table::LINE;
use crate::{Result, Shape};

#[derive(Clone, Copy)]
struct RawTable {
    start: *mut f32,
    rows: usize,
}

/// The user and item tables of a model in training.
#[derive(Clone, Copy)]
pub struct SharedTables<'a> {
    users: RawTable,
    items: RawTable,
    shape: Shape,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: the pointers stay valid for 'a on any thread; for the races, see the module's comment.
unsafe impl Send for SharedTables<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for SharedTables<'_> {}

impl<'a> SharedTables<'a> {
    pub fn new(users: &'a mut [f32], items: &'a mut [f32], shape: Shape) -> Result<Self> {
        let raw = |values: &mut [f32]| {
            let rows = shape.rows(values)?;
            Result::Ok(RawTable { start: values.as_mut_ptr(), rows })
        };
        Ok(Self { users: raw(users)?, items: raw(items)?, shape, borrow: PhantomData })
    }

    /// Lends `work` the only way to reach the rows.
    #[inline(always)]
    pub(super) fn access<S: Simd, R>(
        self,
        simd: S,
        work: impl for<'brand> FnOnce(Access<'brand, S>) -> R,
    ) -> R {
        let Self { users, items, shape, .. } = self;
        work(Access {
            simd,
            users,
            items,
            stride: shape.stride(),
            vectors: shape.vectors::<S>(),
            brand: PhantomData,
        })
    }
}

/// Invariant, so that the rows and columns of two `Access`es cannot be mixed. Each is checked when
/// it is made, which leaves nothing to check in the inner loops.
type Brand<'brand> = PhantomData<fn(&'brand ()) -> &'brand ()>;

#[derive(Clone, Copy)]
pub(super) struct Access<'brand, S> {
    simd: S,
    users: RawTable,
    items: RawTable,
    stride: usize,
    /// At least one, and they end within the stride.
    vectors: usize,
    brand: Brand<'brand>,
}

#[derive(Clone, Copy)]
pub(super) struct Row<'brand>(*mut f32, Brand<'brand>);

/// Where a vector starts in a row.
#[derive(Clone, Copy)]
pub(super) struct Column<'brand>(usize, Brand<'brand>);

type Floats<S> = <<S as Simd>::f32s as SimdBase<S>>::Array;

impl<'brand, S: Simd> Access<'brand, S> {
    #[inline(always)]
    pub fn user(&self, index: u32) -> Row<'brand> {
        self.row(self.users, index)
    }

    #[inline(always)]
    pub fn item(&self, index: u32) -> Row<'brand> {
        self.row(self.items, index)
    }

    #[inline(always)]
    fn row(&self, table: RawTable, index: u32) -> Row<'brand> {
        assert!((index as usize) < table.rows, "a step names a row that does not exist");
        Row(table.start.wrapping_add(index as usize * self.stride), self.brand)
    }

    /// The column that holds the biases.
    #[inline(always)]
    pub fn head(&self) -> Column<'brand> {
        Column(0, self.brand)
    }

    /// Visits each column after the head, and says whether it is the first in its cache line.
    #[inline(always)]
    pub fn for_each_later_column(&self, mut visit: impl FnMut(Column<'brand>, bool)) {
        let (lanes, end) = (S::f32s::LEN, self.vectors * S::f32s::LEN);
        let mut at = lanes;
        while at + LINE <= end {
            for offset in (0..LINE).step_by(lanes) {
                visit(Column(at + offset, self.brand), offset + lanes == LINE);
            }
            at += LINE;
        }
        for offset in (0..LINE - lanes).step_by(lanes) {
            if at + offset < end {
                visit(Column(at + offset, self.brand), false);
            }
        }
    }

    #[inline(always)]
    pub fn load(&self, row: Row<'brand>, column: Column<'brand>) -> S::f32s {
        // SAFETY: the row is in one of the tables, and the vector is in the row.
        S::f32s::load_array(self.simd, unsafe { row.0.add(column.0).cast::<Floats<S>>().read() })
    }

    #[inline(always)]
    pub fn store(&self, row: Row<'brand>, column: Column<'brand>, value: S::f32s) {
        // SAFETY: as for `load`, and the tables were lent mutably.
        unsafe { row.0.add(column.0).cast::<Floats<S>>().write(value.to_array()) }
    }

    #[inline(always)]
    pub fn prefetch(&self, row: Row<'brand>, column: Column<'brand>) {
        prefetch_to_write(row.0, column.0);
    }
}
