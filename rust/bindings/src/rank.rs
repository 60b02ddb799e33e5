use cofitor_core::rank::{self, Eligible, Lists};
use cofitor_core::{Shape, Table, Workers};
use numpy::ndarray::Array2;
use numpy::prelude::*;
use numpy::{PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::{compute, interactions, invalid, view, workers};

pub type ListArrays<'py> = (Bound<'py, PyArray2<i32>>, Bound<'py, PyArray2<f32>>);

pub fn to_arrays(py: Python, users: usize, lists: Lists) -> PyResult<ListArrays> {
    let shape = (users, lists.width);
    let items = Array2::from_shape_vec(shape, bytemuck::cast_vec(lists.items)).map_err(invalid)?;
    let scores = Array2::from_shape_vec(shape, lists.scores).map_err(invalid)?;
    Ok((items.into_pyarray(py), scores.into_pyarray(py)))
}

/// `ranking.ranker.Eligible`: the hidden items as offsets and items, the allowed, the denied, and a length.
#[derive(FromPyObject)]
pub struct EligibleArrays<'py>(
    (PyReadonlyArray1<'py, i64>, PyReadonlyArray1<'py, i32>),
    Option<PyReadonlyArray1<'py, i32>>,
    Option<PyReadonlyArray1<'py, i32>>,
    #[allow(dead_code)] usize,
);

impl EligibleArrays<'_> {
    pub fn view(&self) -> PyResult<Eligible<'_>> {
        let Self((offsets, hidden), allowed, denied, _) = self;
        Ok(Eligible {
            allowed: allowed.as_ref().map(view).transpose()?,
            denied: denied.as_ref().map(view).transpose()?.unwrap_or_default(),
            hidden: interactions(offsets, hidden)?,
        })
    }
}

pub fn shaped_like<'py>(
    py: Python<'py>,
    items: &PyReadonlyArray2<i32>,
    scores: Vec<f32>,
) -> PyResult<Bound<'py, PyArray2<f32>>> {
    Ok(Array2::from_shape_vec(items.dims(), scores).map_err(invalid)?.into_pyarray(py))
}

#[pyfunction]
pub fn best_of<'py>(
    py: Python<'py>,
    items: PyReadonlyArray2<i32>,
    scores: PyReadonlyArray2<f32>,
    width: usize,
    cpu: (&str, usize),
) -> PyResult<ListArrays<'py>> {
    let (users, items, scores) = (items.shape()[0], view(&items)?, view(&scores)?);
    to_arrays(py, users, compute(py, || rank::best_of(&workers(cpu)?, users, items, scores, width))?)
}

#[pyclass(frozen, module = "cofitor._native")]
pub struct Screen(rank::Screen);

#[pyclass(frozen, module = "cofitor._native")]
pub struct Scorer {
    users: Py<PyArray2<f32>>,
    items: Py<PyArray2<f32>>,
    shape: Shape,
    slope: f32,
    intercept: f32,
}

impl Scorer {
    fn compute<T: Send>(
        &self,
        py: Python,
        cpu: (&str, usize),
        work: impl FnOnce(&Workers, rank::Scorer) -> cofitor_core::Result<T> + Send,
    ) -> PyResult<T> {
        let (users, items) = (self.users.bind(py).try_readonly()?, self.items.bind(py).try_readonly()?);
        let (users, items) = (view(&users)?, view(&items)?);
        compute(py, || {
            let (users, items) = (Table::new(users, self.shape)?, Table::new(items, self.shape)?);
            let scorer = rank::Scorer { users, items, slope: self.slope, intercept: self.intercept };
            work(&workers(cpu)?, scorer)
        })
    }
}

#[pymethods]
impl Scorer {
    #[new]
    fn new(
        users: Py<PyArray2<f32>>,
        items: Py<PyArray2<f32>>,
        factors: usize,
        slope: f32,
        intercept: f32,
    ) -> PyResult<Self> {
        Ok(Self { users, items, shape: Shape::new(factors).map_err(invalid)?, slope, intercept })
    }

    fn screen(&self, py: Python, cpu: (&str, usize)) -> PyResult<Screen> {
        self.compute(py, cpu, rank::Screen::new).map(Screen)
    }

    fn top_n<'py>(
        &self,
        py: Python<'py>,
        screen: &Screen,
        users: PyReadonlyArray1<i32>,
        eligible: EligibleArrays,
        width: usize,
        cpu: (&str, usize),
    ) -> PyResult<ListArrays<'py>> {
        let users = view(&users)?;
        let eligible = eligible.view()?;
        let lists = self.compute(py, cpu, |workers, scorer| {
            rank::top_n(workers, scorer, &screen.0, users, eligible, width)
        })?;
        to_arrays(py, users.len(), lists)
    }

    fn score_lists<'py>(
        &self,
        py: Python<'py>,
        users: PyReadonlyArray1<i32>,
        items: PyReadonlyArray2<i32>,
        cpu: (&str, usize),
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let (users, flat) = (view(&users)?, view(&items)?);
        shaped_like(
            py,
            &items,
            self.compute(py, cpu, |workers, scorer| rank::score_lists(workers, scorer, users, flat))?,
        )
    }

    fn rerank<'py>(
        &self,
        py: Python<'py>,
        users: PyReadonlyArray1<i32>,
        candidates: (PyReadonlyArray2<i32>, PyReadonlyArray2<f32>),
        trained: Option<PyReadonlyArray1<u8>>,
        width: usize,
        cpu: (&str, usize),
    ) -> PyResult<ListArrays<'py>> {
        let users = view(&users)?;
        let trained = trained.as_ref().map(view).transpose()?;
        let candidates = Lists {
            items: view(&candidates.0)?.to_vec(),
            scores: view(&candidates.1)?.to_vec(),
            width: candidates.0.shape()[1],
        };
        let lists = self.compute(py, cpu, |workers, scorer| {
            rank::rerank(workers, scorer, users, &candidates, trained, width)
        })?;
        to_arrays(py, users.len(), lists)
    }
}
