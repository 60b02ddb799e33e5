//! `cofitor._native`: conversions between NumPy arrays and the core. `_native.pyi` describes it.

mod blend;
mod rank;
mod sparse;
mod train;

use std::panic::{AssertUnwindSafe, catch_unwind};

use cofitor_core::{Backend, Interactions, Records, Shape, Strata, Workers};
use numpy::{
    Element, PyArray1, PyArrayMethods, PyReadonlyArray, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray,
    PyReadwriteArray1, PyReadwriteArray2, PyUntypedArrayMethods,
};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// Runs core code without the GIL. PyO3's own exception for a panic would slip past
/// `except Exception`, so a panic becomes a `RuntimeError` here.
fn compute<T: Send>(py: Python, work: impl FnOnce() -> cofitor_core::Result<T> + Send) -> PyResult<T> {
    match py.detach(|| catch_unwind(AssertUnwindSafe(work))) {
        Ok(result) => result.map_err(invalid),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
            Err(PyRuntimeError::new_err(format!("internal error in cofitor: {message}")))
        }
    }
}

fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// An array's elements in row-major order, seen as another type of the same size. NumPy's signed
/// indices become the core's unsigned ones, so that a negative index is simply out of range.
fn view<'a, A, B, D>(array: &'a PyReadonlyArray<A, D>) -> PyResult<&'a [B]>
where
    A: Element + bytemuck::Pod,
    B: bytemuck::Pod,
    D: numpy::ndarray::Dimension,
{
    if !array.is_c_contiguous() {
        return Err(invalid("an array must be in row-major order"));
    }
    bytemuck::try_cast_slice(array.as_slice()?).map_err(invalid)
}

fn view_mut<'a, A, B, D>(array: &'a mut PyReadwriteArray<A, D>) -> PyResult<&'a mut [B]>
where
    A: Element + bytemuck::Pod,
    B: bytemuck::Pod,
    D: numpy::ndarray::Dimension,
{
    view::<A, B, D>(array)?;
    Ok(bytemuck::cast_slice_mut(array.as_slice_mut()?))
}

/// Offsets, items and values.
type CsrArrays = (Py<PyArray1<i64>>, Py<PyArray1<i32>>, Py<PyArray1<f32>>);

fn with_records<T>(py: Python, arrays: &CsrArrays, work: impl FnOnce(Records) -> PyResult<T>) -> PyResult<T> {
    let offsets = arrays.0.bind(py).try_readonly()?;
    let items = arrays.1.bind(py).try_readonly()?;
    let values = arrays.2.bind(py).try_readonly()?;
    work(Records { pairs: interactions(&offsets, &items)?, values: view(&values)? })
}

fn interactions<'a>(
    offsets: &'a PyReadonlyArray1<i64>,
    items: &'a PyReadonlyArray1<i32>,
) -> PyResult<Interactions<'a>> {
    Ok(Interactions { offsets: view(offsets)?, items: view(items)? })
}

fn workers((backend, threads): (&str, usize)) -> cofitor_core::Result<Workers> {
    Workers::new(Backend::named(backend)?, threads)
}

#[pyfunction]
fn backends() -> Vec<&'static str> {
    Backend::available().map(|backend| backend.name).collect()
}

/// Follows the affinity mask and the cgroup's CPU quota.
#[pyfunction]
fn available_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[pyfunction]
fn row_stride(factors: usize) -> PyResult<usize> {
    Ok(Shape::new(factors).map_err(invalid)?.stride())
}

#[pyfunction]
fn group_by_user(
    py: Python,
    users: PyReadonlyArray1<i32>,
    items: PyReadonlyArray1<i32>,
    mut offsets: PyReadwriteArray1<i64>,
    mut order: PyReadwriteArray1<i64>,
    cpu: (&str, usize),
) -> PyResult<()> {
    let (users, items) = (view(&users)?, view(&items)?);
    let offsets = view_mut(&mut offsets)?;
    let order = view_mut(&mut order)?;
    compute(py, || cofitor_core::group_by_user(&workers(cpu)?, users, items, offsets, order))
}

#[pyfunction]
fn contains<'py>(
    py: Python<'py>,
    rows: (PyReadonlyArray1<i64>, PyReadonlyArray1<i32>),
    chosen: PyReadonlyArray1<i32>,
    lists: (PyReadonlyArray1<i64>, PyReadonlyArray1<i32>),
    item_count: usize,
) -> PyResult<Bound<'py, PyArray1<bool>>> {
    let (rows, lists) = (interactions(&rows.0, &rows.1)?, interactions(&lists.0, &lists.1)?);
    let chosen = view(&chosen)?;
    Ok(PyArray1::from_vec(py, compute(py, || rows.contains(chosen, lists, item_count))?))
}

#[pyfunction]
fn split_by_group(
    py: Python,
    records: CsrArrays,
    places: PyReadonlyArray2<i32>,
    mut offsets: PyReadwriteArray2<i64>,
    mut rows: PyReadwriteArray1<i32>,
    mut values: PyReadwriteArray1<f32>,
    cpu: (&str, usize),
) -> PyResult<()> {
    let places = view(&places)?;
    let (offsets, rows, values) = (view_mut(&mut offsets)?, view_mut(&mut rows)?, view_mut(&mut values)?);
    with_records(py, &records, |records| {
        let strata = Strata { offsets, rows, values };
        compute(py, || cofitor_core::split_by_group(&workers(cpu)?, records, places, strata))
    })
}

/// The same checksum as `zlib.crc32`, several times as fast.
#[pyfunction]
fn crc32(py: Python, bytes: PyReadonlyArray1<u8>, start: u32) -> PyResult<u32> {
    let (bytes, mut hasher) = (view(&bytes)?, crc32fast::Hasher::new_with_initial(start));
    py.detach(|| hasher.update(bytes));
    Ok(hasher.finalize())
}

#[pyfunction]
fn crc32_of_each<'py>(
    py: Python<'py>,
    offsets: PyReadonlyArray1<i32>,
    bytes: PyReadonlyArray1<u8>,
) -> PyResult<Bound<'py, PyArray1<u32>>> {
    let (offsets, bytes) = (view::<_, u32, _>(&offsets)?, view(&bytes)?);
    let text = |ends: &[u32]| bytes.get(ends[0] as usize..ends[1] as usize);
    let sums =
        py.detach(|| offsets.windows(2).map(|ends| text(ends).map(crc32fast::hash)).collect::<Option<_>>());
    Ok(PyArray1::from_vec(py, sums.ok_or_else(|| invalid("the offsets must rise within the bytes"))?))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    const BIAS_COLUMNS: usize = cofitor_core::BIAS_COLUMNS;
    #[pymodule_export]
    const BLEND_FEATURES: usize = cofitor_core::rank::FEATURES;
    #[pymodule_export]
    const BLEND_TRAITS: usize = cofitor_core::rank::TRAITS;
    #[pymodule_export]
    const MAX_FACTORS: usize = cofitor_core::MAX_FACTORS;
    #[pymodule_export]
    const MAX_ROWS: u64 = cofitor_core::MAX_ROWS;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    use super::blend::{blend, blend_features};
    #[pymodule_export]
    use super::rank::{Scorer, Screen, best_of};
    #[pymodule_export]
    use super::sparse::{Product, sweep};
    #[pymodule_export]
    use super::train::{Trainer, apply_steps, fold_in};
    #[pymodule_export]
    use super::{
        available_threads, backends, contains, crc32, crc32_of_each, group_by_user, row_stride,
        split_by_group,
    };
}
