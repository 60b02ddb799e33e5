use cofitor_core::rank::{Opinions, StageScores};
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyArray3, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::prelude::*;

use crate::{compute, view, workers};

/// The scores, the wide lists' scores, and the users' traits.
#[derive(FromPyObject)]
pub struct OpinionArrays<'py>(
    PyReadonlyArray3<'py, f32>,
    PyReadonlyArray3<'py, f32>,
    PyReadonlyArray2<'py, f32>,
);

impl OpinionArrays<'_> {
    fn view(&self) -> PyResult<Opinions<'_>> {
        let Self(scores, wide, traits) = self;
        Ok(Opinions {
            stages: scores.shape()[0],
            scores: StageScores { values: view(scores)?, places: scores.shape()[2] },
            wide: StageScores { values: view(wide)?, places: wide.shape()[2] },
            traits: view(traits)?,
        })
    }
}

#[pyfunction]
pub fn blend<'py>(
    py: Python<'py>,
    opinions: OpinionArrays,
    weights: PyReadonlyArray2<f32>,
    cpu: (&str, usize),
) -> PyResult<Bound<'py, PyArray2<f32>>> {
    let (opinions, weights) = (opinions.view()?, view(&weights)?);
    let sums = compute(py, || opinions.blend(&workers(cpu)?, weights))?;
    PyArray1::from_vec(py, sums).reshape([opinions.traits.len(), opinions.scores.places])
}

#[pyfunction]
pub fn blend_features<'py>(
    py: Python<'py>,
    opinions: OpinionArrays,
    cpu: (&str, usize),
) -> PyResult<Bound<'py, PyArray3<f32>>> {
    let opinions = opinions.view()?;
    let features = compute(py, || opinions.features(&workers(cpu)?))?;
    let shape =
        [opinions.stages * cofitor_core::rank::FEATURES, opinions.traits.len(), opinions.scores.places];
    PyArray1::from_vec(py, features).reshape(shape)
}
