//! Adapting, updating and forecasting.
//!
//! A task's rows become whole ones, [z, w, t, e, y]. The coordinates t are the errors of the levels that
//! it [touches](touched), which its rows can teach as they teach its own coefficients. The dense
//! coefficients stay at their posterior mean, and their error is carried into the forecast's variance: e
//! is what the levels take over of it.

pub mod adapted;
mod belief;
pub mod history;
mod lane;
pub mod levels;
pub mod population;
pub mod posterior;
mod predictive;
pub mod questions;
pub mod served;
mod touched;
