//! The kinds of target. Nothing outside this folder asks which one it has.
//!
//! A family turns each row into a Gaussian *site*, given its *cavity*: what all other rows say of
//! that row's predictor. It fits its own parameters on the same cavities, and it forecasts. To add
//! one, write a [`Likelihood`], and name it in [`start`] and [`restore`].

mod binary;
mod count;
mod gaussian;
mod logistic;
pub mod mixture;
mod ordinal;
mod quadrature;
mod student;
mod traits;

use std::sync::Arc;

pub use traits::{Discrete, Likelihood, Response, Traits};

use crate::data::{Family, Tasks};
use crate::error::Result;
use crate::shards::Peers;

pub fn gaussian() -> Response {
    Arc::new(gaussian::Gaussian)
}

/// A family's first guess at its parameters, from all workers' targets.
pub fn start(family: Family, tasks: &Tasks, intercept: bool, peers: Peers<'_>) -> Result<Response> {
    tasks.check(family)?;
    Ok(match family {
        Family::Gaussian => gaussian(),
        Family::Robust => Arc::new(student::Student::start(tasks, peers)?),
        Family::Binary => Arc::new(binary::Binary::start(tasks, intercept, peers)?),
        Family::Count => Arc::new(count::Count::start(tasks, intercept, peers)?),
        Family::Ordinal => Arc::new(ordinal::Ordinal::start(tasks, intercept, peers)?),
    })
}

/// The family with these [numbers](Likelihood::numbers), if they are in range.
#[cfg(feature = "serde")]
pub fn restore(family: Family, numbers: &[f64]) -> Option<Response> {
    Some(match family {
        Family::Gaussian => numbers.is_empty().then(gaussian)?,
        Family::Robust => Arc::new(student::Student::restore(numbers)?),
        Family::Binary => Arc::new(binary::Binary::restore(numbers)?),
        Family::Count => Arc::new(count::Count::restore(numbers)?),
        Family::Ordinal => Arc::new(ordinal::Ordinal::restore(numbers)?),
    })
}
