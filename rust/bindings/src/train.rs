use cofitor_core::train::{
    self, FoldIn, Plan, Rates, Rule, Schedule, Sequence, SharedTables, Slice, Step, Tables,
};
use cofitor_core::{Backend, Shape, Table};
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2};
use pyo3::prelude::*;

use crate::{CsrArrays, compute, invalid, view, view_mut, with_records, workers};

/// The user table, the item table and the number of factors.
type TableArrays = (Py<PyArray2<f32>>, Py<PyArray2<f32>>, usize);

fn rule(pairwise: bool) -> Rule {
    if pairwise { Rule::Pairwise } else { Rule::Pointwise }
}

fn with_tables<T>(py: Python, arrays: &TableArrays, work: impl FnOnce(Tables) -> PyResult<T>) -> PyResult<T> {
    let mut users = arrays.0.bind(py).try_readwrite()?;
    let mut items = arrays.1.bind(py).try_readwrite()?;
    let shape = Shape::new(arrays.2).map_err(invalid)?;
    work(Tables { users: view_mut(&mut users)?, items: view_mut(&mut items)?, shape })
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
    #[pyo3(signature = (records, tables, *, pairwise, deterministic, seed, tickets, cpu))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        py: Python,
        records: CsrArrays,
        tables: TableArrays,
        pairwise: bool,
        deterministic: bool,
        seed: u64,
        tickets: PyReadonlyArray1<u16>,
        cpu: (&str, usize),
    ) -> PyResult<Self> {
        let schedule = if deterministic { Schedule::Deterministic } else { Schedule::Hogwild };
        let plan = Plan { rule: rule(pairwise), schedule, seed };
        let tickets = view(&tickets)?;
        let trainer = with_records(py, &records, |records| {
            with_tables(py, &tables, |tables| {
                compute(py, || train::Trainer::new(workers(cpu)?, plan, records, tables, tickets))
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

#[pyfunction]
#[pyo3(signature = (records, users, items, factors, negatives, *, learning_rate, regularization, least_steps, least_epochs, cpu))]
#[allow(clippy::too_many_arguments)]
pub fn fold_in(
    py: Python,
    records: CsrArrays,
    mut users: PyReadwriteArray2<f32>,
    items: PyReadonlyArray2<f32>,
    factors: usize,
    negatives: Option<PyReadonlyArray1<i32>>,
    learning_rate: f32,
    regularization: f32,
    least_steps: usize,
    least_epochs: usize,
    cpu: (&str, usize),
) -> PyResult<()> {
    let (users, items) = (view_mut(&mut users)?, view(&items)?);
    let (rule, negatives) =
        (rule(negatives.is_some()), negatives.as_ref().map(view).transpose()?.unwrap_or_default());
    with_records(py, &records, |records| {
        compute(py, || {
            let items = Table::new(items, Shape::new(factors)?)?;
            let job =
                FoldIn { rule, items, negatives, regularization, learning_rate, least_steps, least_epochs };
            train::fold_in(&workers(cpu)?, job, records, users)
        })
    })
}
