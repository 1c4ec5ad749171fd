//! What all tasks share: the mean, the blocks of the bases, and the levels of the groupings.
//!
//! With C_j the covariance of task j's rows given those, everything here is a sum over tasks of
//! products with its inverse. The levels are solved for first, for every dense column at once. What
//! they leave of those columns gives the dense posterior. So all means are exact, and so are the dense
//! coefficients' errors. The levels' own errors are exact within their [clusters].

pub mod clusters;
pub mod dense;
pub mod freedom;
pub mod grouping;
pub mod incidence;
pub mod levels;
pub mod local;
pub mod solve;
mod strides;
