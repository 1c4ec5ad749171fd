//! The constants that tune the fit.

/// The components of the pattern of cells that a line's prior mean is regressed on.
pub const PATTERN_COMPONENTS: usize = 20;
/// A side takes one of them for so many of its lines, so that it cannot learn them by heart.
pub const LINES_A_COVARIATE: usize = 20;
/// Beforehand, all covariates together are thought to explain 1 / this of what they leave.
pub const RIDGE: f64 = 3.0;
/// A pattern counts as no more than so many standard deviations from the others. A newcomer with two
/// cells may lie far from all that were seen.
pub const PATTERN_REACH: f64 = 4.0;
/// Passes of subspace iteration. Neither the pattern nor a start needs to be exact.
pub const PATTERN_PASSES: usize = 3;
pub const START_PASSES: usize = 4;

/// Residuals are cut at so many standard deviations, lest a new component be spent on one cell.
pub const CLIP: f64 = 3.0;
/// New components together start with no more than this share of the noise. Those that are not
/// needed add their variance to every cell's, and would crowd out those that are.
pub const NEW_SHARE: f64 = 0.5;

/// Where lines have few cells, the priors' covariances creep, and so does each column's own noise.
/// Each step goes so much further.
pub const OVERSHOOT: f64 = 0.8;

/// A component's strength is 1 where it just pays for itself, and counts toward the rank from there.
pub const LIVE: f64 = 1.0;
/// Weaker ones still help the forecasts of ratings, down to about this.
pub const DEAD: f64 = 0.01;
/// Dropping takes two more sweeps, so it waits until one component in so many is dead.
pub const WORTH_DROPPING: usize = 5;
/// There may be more to find if all are stronger than this, and all but a fifth live.
pub const CROWDED: f64 = 0.2;
/// Sweeps between two looks at the components.
pub const STRIDE: usize = 4;
/// While a sweep gains more than this for each cell, the noise is still falling, and a component that
/// looks dead may yet come to life.
pub const CALM: f64 = 1e-2;
/// If the noise fell by this factor, it may have hidden components, and so many are tried afresh.
pub const FALL: f64 = 2.0;
pub const RETRIED: usize = 4;
/// The greatest rank that is tried unasked, and the least that the budget must admit.
pub const MOST_RANK: usize = 126;
pub const LEAST_RANK: usize = 6;
