//! The numeric core of cofitor: SGD for BPR and PMF, and exact top-N selection.
//!
//! Users and items are dense indices. The caller owns every large array and lends it for one call.

mod backend;
mod error;
mod grouping;
mod interactions;
mod intrinsics;
mod inverse;
pub mod rank;
mod strata;
mod table;
pub mod train;
mod workers;

pub use backend::Backend;
pub use error::{Error, Result};
pub use grouping::{MAX_ROWS, group_by_user};
pub use interactions::{Interactions, Records};
pub use inverse::sweep;
pub use strata::{Strata, split_by_group};
pub use table::{BIAS_COLUMNS, MAX_FACTORS, Shape, Table};
pub use workers::Workers;
