use cofitor_core::train::{
    self, Rates, Records, Rule, Schedule, Sequence, SharedTables, Slice, Step, Tables,
};
use cofitor_core::{Backend, Shape};
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::{compute, interactions, invalid, view, workers};

type CsrArrays = (Py<PyArray1<i64>>, Py<PyArray1<i32>>, Py<PyArray1<f32>>);
/// The user table, the item table and the number of factors.
type TableArrays = (Py<PyArray2<f32>>, Py<PyArray2<f32>>, usize);

fn rule(pairwise: bool) -> Rule {
    if pairwise { Rule::Pairwise } else { Rule::Pointwise }
}

fn with_records<T>(py: Python, arrays: &CsrArrays, work: impl FnOnce(Records) -> PyResult<T>) -> PyResult<T> {
    let offsets = arrays.0.bind(py).try_readonly()?;
    let items = arrays.1.bind(py).try_readonly()?;
    let values = arrays.2.bind(py).try_readonly()?;
    work(Records { pairs: interactions(&offsets, &items)?, values: view(&values)? })
}

fn with_tables<T>(py: Python, arrays: &TableArrays, work: impl FnOnce(Tables) -> PyResult<T>) -> PyResult<T> {
    let mut users = arrays.0.bind(py).try_readwrite()?;
    let mut items = arrays.1.bind(py).try_readwrite()?;
    if !(users.is_c_contiguous() && items.is_c_contiguous()) {
        return Err(invalid("a table must be in row-major order"));
    }
    let shape = Shape::new(arrays.2).map_err(invalid)?;
    work(Tables { users: users.as_slice_mut()?, items: items.as_slice_mut()?, shape })
}

#[pyclass(frozen, module = "cofitor._native")]
pub struct Trainer {
    trainer: train::Trainer,
    records: CsrArrays,
    tables: TableArrays,
}

#[pymethods]
impl Trainer {
    #[new]
    #[pyo3(signature = (records, tables, *, pairwise, deterministic, seed, cpu))]
    fn new(
        py: Python,
        records: CsrArrays,
        tables: TableArrays,
        pairwise: bool,
        deterministic: bool,
        seed: u64,
        cpu: (&str, usize),
    ) -> PyResult<Self> {
        let schedule = if deterministic { Schedule::Deterministic } else { Schedule::Hogwild };
        let trainer = with_records(py, &records, |records| {
            with_tables(py, &tables, |tables| {
                compute(py, || {
                    train::Trainer::new(workers(cpu)?, rule(pairwise), schedule, seed, records, tables)
                })
            })
        })?;
        Ok(Self { trainer, records, tables })
    }

    #[getter]
    fn slices_per_epoch(&self) -> usize {
        self.trainer.slices_per_epoch()
    }

    fn run(
        &self,
        py: Python,
        slices: Vec<(usize, usize, f32)>,
        regularization: f32,
    ) -> PyResult<Vec<(u64, f64)>> {
        let convert = |(epoch, index, learning)| (Slice { epoch, index }, Rates { learning, regularization });
        let slices: Vec<_> = slices.into_iter().map(convert).collect();
        let done = with_records(py, &self.records, |records| {
            with_tables(py, &self.tables, |tables| compute(py, || self.trainer.run(records, tables, &slices)))
        })?;
        Ok(done.iter().map(|slice| (slice.steps, slice.loss)).collect())
    }

    fn steps<'py>(&self, py: Python<'py>, epoch: usize, index: usize) -> PyResult<Bound<'py, PyArray2<i32>>> {
        let steps = with_records(py, &self.records, |records| {
            compute(py, || self.trainer.steps(records, Slice { epoch, index }))
        })?;
        PyArray1::from_slice(py, bytemuck::cast_slice(&steps)).reshape([steps.len(), 4])
    }
}

#[pyfunction]
#[pyo3(signature = (steps, tables, *, pairwise, learning_rate, regularization, backend))]
pub fn apply_steps(
    py: Python,
    steps: PyReadonlyArray2<i32>,
    tables: TableArrays,
    pairwise: bool,
    learning_rate: f32,
    regularization: f32,
    backend: &str,
) -> PyResult<f64> {
    let steps = Sequence::in_order(view::<_, Step, _>(&steps)?);
    let rates = Rates { learning: learning_rate, regularization };
    with_tables(py, &tables, |tables| {
        compute(py, || {
            Ok(train::apply(
                Backend::named(backend)?,
                rule(pairwise),
                SharedTables::new(tables.users, tables.items, tables.shape)?,
                rates,
                steps,
            ))
        })
    })
}
