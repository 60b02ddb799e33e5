use cofitor_core::Workers;
use cofitor_core::rank::{self, Prior};
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2};
use pyo3::prelude::*;

use crate::rank::{EligibleArrays, ListArrays, shaped_like, to_arrays};
use crate::{CsrArrays, compute, view, view_mut, with_records, workers};

#[pyclass(frozen, module = "cofitor._native")]
pub struct Product {
    left: CsrArrays,
    right: CsrArrays,
    prior: Py<PyArray1<f32>>,
    order: Py<PyArray1<i32>>,
}

impl Product {
    fn compute<T: Send>(
        &self,
        py: Python,
        cpu: (&str, usize),
        work: impl FnOnce(&Workers, rank::Product, Prior) -> cofitor_core::Result<T> + Send,
    ) -> PyResult<T> {
        let (scores, order) = (self.prior.bind(py).try_readonly()?, self.order.bind(py).try_readonly()?);
        let prior = Prior { scores: view(&scores)?, order: view(&order)? };
        with_records(py, &self.left, |left| {
            with_records(py, &self.right, |right| {
                compute(py, || work(&workers(cpu)?, rank::Product { left, right }, prior))
            })
        })
    }
}

#[pymethods]
impl Product {
    #[new]
    fn new(left: CsrArrays, right: CsrArrays, prior: Py<PyArray1<f32>>, order: Py<PyArray1<i32>>) -> Self {
        Self { left, right, prior, order }
    }

    fn dense(
        &self,
        py: Python,
        first: u32,
        mut out: PyReadwriteArray2<f32>,
        cpu: (&str, usize),
    ) -> PyResult<()> {
        let columns = out.shape()[1];
        let out = view_mut(&mut out)?;
        self.compute(py, cpu, |workers, product, _| product.dense(workers, first, columns, out))
    }

    fn top_n<'py>(
        &self,
        py: Python<'py>,
        rows: PyReadonlyArray1<i32>,
        eligible: EligibleArrays,
        width: usize,
        cpu: (&str, usize),
    ) -> PyResult<ListArrays<'py>> {
        let (rows, eligible) = (view(&rows)?, eligible.view()?);
        let lists = self.compute(py, cpu, |workers, product, prior| {
            product.top_n(workers, prior, rows, eligible, width)
        })?;
        to_arrays(py, rows.len(), lists)
    }

    fn score_lists<'py>(
        &self,
        py: Python<'py>,
        rows: PyReadonlyArray1<i32>,
        items: PyReadonlyArray2<i32>,
        cpu: (&str, usize),
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let (rows, flat) = (view(&rows)?, view(&items)?);
        let scores =
            self.compute(py, cpu, |workers, product, prior| product.score_lists(workers, prior, rows, flat))?;
        shaped_like(py, &items, scores)
    }
}

#[pyfunction]
pub fn sweep(
    py: Python,
    mut matrix: PyReadwriteArray2<f32>,
    start: usize,
    stop: usize,
    cpu: (&str, usize),
) -> PyResult<bool> {
    let size = matrix.shape()[0];
    let matrix = view_mut(&mut matrix)?;
    compute(py, || cofitor_core::sweep(&workers(cpu)?, matrix, size, start..stop))
}
