//! The search's tuning constants. Tolerances are in log-likelihood.

// Climbing.

/// Three steps of a final climb gain less than this for each row. It gives five digits of a variance.
pub const FINAL_TOLERANCE: f64 = 1e-10;
/// The same for fits that are only compared with each other: a constant, and a part for each row.
pub const ROUGH_TOLERANCE: [f64; 2] = [0.01, 2e-6];
/// A rough fit that needs more steps is crawling toward a noise of 0, which predicts no better.
pub const ROUGH_ITERATIONS: usize = 150;
/// The same where L is shrunk. Such fits take 15 to 25 steps, unless their penalty is too weak.
pub const ROUGH_ITERATIONS_IF_SHRUNK: usize = 36;
/// The steps taken in the first chart, which is drawn far from the optimum, and in the longest.
pub const LEGS: [usize; 2] = [12, 200];
/// The curvature assumed where a variance is near 0, and the information about it vanishes.
pub const DAMPING: f64 = 0.02;
/// Below this share of its unit, the noise may be nearing its floor, which it does ever more slowly.
pub const NEAR_FLOOR: f64 = 1e-2;
/// How often a climb may lift variances off 0 and go on. Once is nearly always enough.
pub const MOST_LIFTS: usize = 3;

// Starting. A variance of 0 is a stationary point of its root, so none starts there.

/// All variances together start at this share of the noise: from nothing, and from another fit.
pub const FIRST_SPREAD: f64 = 0.3;
pub const LEAST_SPREAD: f64 = 0.01;
/// A new direction starts with at least this much of a typical task's information.
pub const LEAST_DIRECTION: f64 = 0.02;
/// Noise on its floor cannot leave it, so it starts at no less than this share of its unit.
pub const LEAST_NOISE: f64 = 1e-6;
/// Where the scatter within tasks is below this share of the pooled residual, the start is taken
/// from that scatter: a climb would need hundreds of steps to come down so far.
pub const FAR_APART: f64 = 0.02;

// Restarting.

/// Up to this many entries, an evaluation takes well under a millisecond.
pub const SMALL_PROBLEM: usize = 150_000;
/// By default, restarts end after this many, or once this many in a row have gained nothing. A
/// restart that finds the best optimum again counts as three.
pub const MOST_RESTARTS: usize = 24;
pub const IDLE_RESTARTS: usize = 6;
/// With less noise than this share of its unit, rows are fitted almost exactly, and optima are
/// beyond counting.
pub const CRAWLING_NOISE: f64 = 1e-4;

// Selecting.

/// Once this many tasks have been held out, more folds would hardly change the choice. Wide rows
/// cost far more, and their choices are clearer.
pub const ENOUGH_HELD_OUT: [usize; 2] = [200, 40];
/// How many ranks in a row may fail to improve before the search gives up.
pub const IDLE_RANKS: usize = 2;
/// The log-likelihood by which a model must beat a simpler one. Rough fits differ by less.
pub const MARGIN: f64 = 0.5;
/// The held-out loss is noisy, and too hard on models that a fifth more tasks would support. Akaike's
/// criterion is steady, and too easy where tasks are short. So both count.
pub const AKAIKE_SHARE: f64 = 0.5;
/// The margins that an isotropic and a diagonal spread must earn.
pub const SPREAD_MARGINS: [f64; 2] = [0.5, 1.5];
/// A small problem tries a diagonal spread unasked if it has at most this many varying slopes.
pub const FEW_SLOPES: f64 = 50.0;
/// Noise below this share of what one regression leaves has collapsed, and is held at one of these
/// shares instead.
pub const COLLAPSED_NOISE: f64 = 0.02;
pub const HELD_NOISES: [f64; 10] = [0.8, 0.6, 0.4, 0.2, 0.1, 0.03, 1e-2, 3e-3, 1e-3, 1e-4];

// Columns.

/// In a fixed model, a column is a remainder once products would lose half of its digits.
pub const NEAR_IF_FIXED: f64 = 1e-4;
/// With a free shape it is one sooner, and so is a copy of one column, rounded to about a tenth of
/// its spread or finer.
pub const NEAR_IF_FREE: [f64; 2] = [1e-3, 0.05];
/// A remainder is kept if its mean or its variance scores this many standard deviations. Rounding
/// does so in about one table of 300.
pub const REMAINDER_SCORES: [f64; 2] = [3.3, 4.5];
/// The held-out log-likelihood that chance gives between two ways of entering the columns.
pub const SCALING_MARGIN: f64 = 3.0;
/// A column is shared if it varies within at most this many tasks, and this share of all.
pub const FEW_TASKS: (usize, f64) = (5, 0.1);
/// A category is shrunk if it has a level of fewer rows than this.
pub const RARE_LEVEL: f64 = 4.5;
/// With more tasks than this, selection misses no variance that would change an error much.
pub const MANY_TASKS: usize = 400;

// Wide rows.

/// Past this many columns, d x d matrices cost more than the rows do. That changes how a search is
/// steered, and not what it looks for.
pub const DENSE_WIDTH: usize = 200;
/// The means are shrunk with at least this many columns, and fewer than this many rows for each; or as
/// many task-level columns, with as few tasks.
pub const CROWDED: (usize, f64) = (10, 3.0);
/// L is mostly noise with fewer rows than this times the square of the columns.
pub const CROWDED_SQUARE: f64 = 0.07;
/// The axes that steer a wide search, and the rows that they are taken from.
pub const AXES: usize = 64;
pub const ROWS_FOR_AXES: usize = 1000;
/// A penalty starts at this times d, which expects a direction to explain a tenth of the target's
/// variance. It moves by this factor, at most this many times.
pub const FIRST_PENALTY: f64 = 10.0;
pub const PENALTY_STEP: f64 = 4.0;
pub const MOST_PENALTY_STEPS: usize = 6;
/// One unit for all columns is tried if that changes the logarithm of some column's by this much.
pub const UNEVEN_UNITS: f64 = 0.5;

// Rounds.

/// The least and the greatest standard deviation of the weak prior on a discrete family's effects.
pub const WEAK_PRIOR_SDS: [f64; 2] = [2.5, 10.0];
/// Rounds have settled when one moves the objective by this much: a constant, and a part for each row.
/// Rough ones allow this many times more.
pub const ROUND_TOLERANCE: [f64; 2] = [1e-5, 1e-7];
pub const ROUGH_ROUNDS_FACTOR: f64 = 300.0;
/// With more shared columns than this, as a surface has, a round is dear and no variance is read to many
/// digits. Exact rounds then allow this many times more.
pub const WIDE_BASES: (usize, f64) = (64, 40.0);
/// A variance near 0 gains almost nothing as it grows, so its logarithm must not be rising by this much.
pub const LAST_RISE: f64 = 0.02;
/// The most rounds that only refine tasks' scales, other rough ones, and exact ones. Most fits take under 15.
pub const MOST_ROUNDS: [usize; 3] = [3, 30, 200];
/// Exact rounds also end once so many have gone up and down within the tolerance of rough ones.
pub const CIRCLING_ROUNDS: usize = 30;
/// The most steps of a round's climb, where sites will move and where they will not.
pub const STEPS_IN_A_ROUND: [usize; 2] = [12, 40];
/// A refit first sweeps its rows this often under the earlier fit.
pub const WARM_SWEEPS: usize = 3;

// Terms. A margin is the log-likelihood that a term must gain, which chance gives about once in a hundred.

pub const CURVE_MARGIN: f64 = 2.5;
/// The surface is dear and hard to read, so it must also gain a part for each row: 0.3% of the error.
pub const SURFACE_MARGIN: [f64; 2] = [4.0, 0.003];
pub const SHAPES_MARGIN: f64 = 1.5;
pub const NESTED_MARGIN: f64 = 3.0;
pub const PATH_MARGIN: f64 = 5.0;
/// Another scale must forecast better than the plain one by this many standard errors.
pub const SCALE_ERRORS: f64 = 2.5;
/// Unless its means are better too, it must also gain this much on each row, since plain effects read best.
pub const SCALE_WORTH: f64 = 0.1;
/// Of more columns that could bend, only the likeliest this many are tried.
pub const MOST_CURVES: usize = 16;
/// A column without a shared curve is tried with tasks' own if they score this many standard errors.
pub const OWN_BEND_ERRORS: f64 = 2.3;
/// If no shape's variance scores this many, shapes can only follow the directions that tasks already have.
pub const SHAPE_ERRORS: f64 = 1.5;
/// How many of a curve's shapes are first tried as a task's own.
pub const OWN_SHAPES: usize = 3;
/// The surface's landmarks, and the most features among which so few are of any use.
pub const LANDMARKS: usize = 150;
pub const MOST_INPUTS: usize = 64;
/// A longer table is screened for it on about this many rows.
pub const ROWS_TO_SCREEN_ON: usize = 3000;
/// The nested reading makes each of a task's levels its own effect, so it is not tried with more.
pub const MOST_NESTED: usize = 128;

// Tasks' own noises.

/// Tasks clearly differ in their noise where its logarithm has this variance between them.
pub const UNEVEN_NOISES: f64 = 1.5;
/// The least noise that a task counts as having, as a share of the average for its size.
pub const QUIETEST: f64 = 0.5;
/// Walks and trends of one kind give the logarithms of tasks' sizes up to this variance.
pub const SIZE_BY_CHANCE: f64 = 3.0;

// Time.

/// A path's settings are chosen on about this many rows: of each task, the latest steps or cycles.
pub const TIMED_ROWS: usize = 10_000;
pub const STEPS_TO_CHOOSE_ON: f64 = 150.0;
pub const CYCLES_TO_CHOOSE_ON: f64 = 5.0;
/// Forecasts are compared over this many steps, or over two cycles.
pub const STEPS_AHEAD: f64 = 6.0;
/// The most harmonics of a task's own season, and of the common one, which has all tasks' rows.
pub const HARMONICS: [usize; 2] = [6, 24];
/// The rough part is remembered for this many lengths of a task, which makes it a random walk. Its
/// steps start at this share of the noise's variance. A season starts out remembered for so many cycles.
pub const ROUGH_MEMORY: f64 = 10.0;
pub const FIRST_ROUGHNESS: f64 = 0.1;
pub const SEASON_MEMORY: f64 = 30.0;
/// A part moves in one step by at most this many times the noise's variance. Beyond that no forecast gains,
/// and the kinds would no longer reach the tasks that do have noise.
pub const LARGEST_STEP: f64 = 10.0;
/// The pattern search's steps in the logarithms, and the gain that a step must bring: a constant, and a
/// part for each row.
pub const PATH_STEPS: [f64; 2] = [1.6, 0.8];
pub const PATH_TOLERANCE: [f64; 2] = [0.1, 5e-5];
/// The steps that find a noise variance under a path.
pub const NOISE_STEPS: usize = 3;
/// What a task must gain to be fitted with one part of its path stretched.
pub const STRETCH_MARGIN: f64 = 1.0;
