//! What is a task's own: its coefficients, and a path through time.
//!
//! [`solve::Own`] is one task's posterior on its own rows, and [`sites`] refits those rows under it.
//! Fitting, adapting and updating all go through these two. Once the sites are settled, [`spectral`]
//! gives that posterior for every noise variance at once, and for new rows.

pub mod block;
pub mod filter;
pub mod kinds;
pub mod parameters;
pub mod path;
pub mod sites;
pub mod solve;
pub mod spectral;
mod state;
