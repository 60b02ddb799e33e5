//! Factor tables that many threads read and write with no locks.
//!
//! When two threads touch one row at once, that is a data race by Rust's rules. Hogwild accepts it,
//! and it is contained here:
//!
//! - The racing memory holds only `f32`, for which every bit pattern is a value. No index, length
//!   or pointer is read from it, so a torn or stale read can change a number and nothing else.
//! - It is reached only through raw pointers. The `&mut` that `SharedTables` takes stays borrowed
//!   and unused while it lives, so no reference is aliased.
//! - Every access is checked against the table's bounds.
//!
//! The deterministic schedule never gives one row to two threads, and so has no race at all.
#![allow(unsafe_code)]

use std::marker::PhantomData;

use fearless_simd::prelude::*;

use crate::intrinsics::prefetch;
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
    pub(super) shape: Shape,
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

    pub(super) fn user_count(&self) -> usize {
        self.users.rows
    }

    pub(super) fn item_count(&self) -> usize {
        self.items.rows
    }

    #[inline(always)]
    pub(super) fn user<S: Simd>(&self, simd: S, index: u32) -> Row<'a, S> {
        self.row(simd, self.users, index)
    }

    #[inline(always)]
    pub(super) fn item<S: Simd>(&self, simd: S, index: u32) -> Row<'a, S> {
        self.row(simd, self.items, index)
    }

    #[inline(always)]
    fn row<S: Simd>(&self, simd: S, table: RawTable, index: u32) -> Row<'a, S> {
        assert!((index as usize) < table.rows, "a step names a row that does not exist");
        let start = table.start.wrapping_add(index as usize * self.shape.stride());
        Row { simd, start, vectors: self.shape.vectors::<S>(), borrow: PhantomData }
    }
}

/// One row, seen as `vectors` vectors, which never reach past its stride.
#[derive(Clone, Copy)]
pub(super) struct Row<'a, S> {
    simd: S,
    start: *mut f32,
    vectors: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

type Floats<S> = <<S as Simd>::f32s as SimdBase<S>>::Array;

impl<S: Simd> Row<'_, S> {
    /// The compiler drops the check in loops that run up to `Shape::vectors`.
    #[inline(always)]
    fn address(self, vector: usize) -> *mut Floats<S> {
        assert!(vector < self.vectors);
        self.start.cast::<Floats<S>>().wrapping_add(vector)
    }

    #[inline(always)]
    pub fn load(self, vector: usize) -> S::f32s {
        // SAFETY: `address` is inside the table and aligned for `f32`.
        S::f32s::load_array(self.simd, unsafe { self.address(vector).read() })
    }

    #[inline(always)]
    pub fn store(self, vector: usize, value: S::f32s) {
        // SAFETY: as for `load`, and the table was lent mutably.
        unsafe { self.address(vector).write(value.to_array()) }
    }

    /// Asks for the row's cache line that holds `vector`, once per line.
    #[inline(always)]
    pub fn prefetch(self, vector: usize) {
        if vector.is_multiple_of(LINE / S::f32s::LEN) {
            prefetch(self.address(vector));
        }
    }
}
