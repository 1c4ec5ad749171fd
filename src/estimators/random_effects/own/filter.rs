//! The Kalman filter and smoother of a path, for every column of a task's rows at once.
//!
//! The gains depend only on the times and the weights, and cost O(s^2) a row for a state of s
//! entries. Each column then costs O(s) a row. A row of weight 0 only reads the path.

use std::sync::Arc;

use ndarray::Array2;

use super::path::{Clock, Path};
use super::state::{Move, Square, advance};
use crate::linalg::kernels::{flat, flat_mut};
use crate::linalg::packs::LANES;
use crate::linalg::vector::{Arch, Simd, Vector, WithSimd};

/// What the rows so far say of the state. The last row's own news waits for the next move.
#[derive(Clone, Debug)]
pub struct Filter {
    path: Path,
    /// That of the last row.
    pub time: f64,
    /// The covariance. Its fading entries leave out the prior's, so they only decay.
    covariance: Square,
    /// The last row's link and precision.
    news: (Vec<f64>, f64),
    /// For each vector of columns: the mean were each the target, and then the last innovation.
    means: Vec<f64>,
}

/// What a filter does with each of some rows.
pub struct Gains {
    states: usize,
    width: usize,
    moves: Vec<Move>,
    steps: Vec<Step>,
    /// For each row, the clock's reading h, and its *link* P h for the state's covariance P before it.
    /// The links begin with that of the row before the first.
    readings: Arc<[f64]>,
    links: Vec<f64>,
}

#[derive(Clone, Copy)]
struct Step {
    /// Its place among the moves.
    moves: usize,
    weight: f64,
    /// The path's variance given the rows before, and the precision of the row's innovation.
    variance: f64,
    precision: f64,
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let mut sum = Vector::zero(simd);
    for j in 0..a.len() / S::F64_LANES {
        sum = sum + Vector::at(simd, a, j) * Vector::at(simd, b, j);
    }
    sum.sum()
}

fn no_means(states: usize, columns: usize) -> Vec<f64> {
    vec![0.0; (states + 1) * columns.next_multiple_of(LANES)]
}

impl Filter {
    /// Before any row, for rows of so many columns.
    pub fn new(path: Path, columns: usize) -> Self {
        Self {
            time: f64::NEG_INFINITY,
            covariance: Square::zero(path.states()),
            news: (vec![0.0; path.width()], 0.0),
            means: no_means(path.states(), columns),
            path,
        }
    }

    pub fn bytes(&self) -> usize {
        (self.path.states() * self.path.width() + self.means.len()) * size_of::<f64>()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Moves the covariance on through rows of these weights, none of them before the last.
    pub fn gains(&mut self, clock: &Clock, weights: &[f64]) -> Gains {
        /// Calendars have a few different gaps, which keep coming back.
        const REMEMBERED: usize = 6;
        let (states, width) = (self.path.states(), self.path.width());
        let (mut moves, mut steps) = (Vec::<Move>::new(), Vec::with_capacity(weights.len()));
        for (i, &weight) in weights.iter().enumerate() {
            let gap = clock.times[i] - std::mem::replace(&mut self.time, clock.times[i]);
            let mut latest = (0..moves.len()).rev().take(REMEMBERED);
            let place = latest.find(|&k| moves[k].gap == gap).unwrap_or(moves.len());
            if place == moves.len() {
                moves.push(self.path.over(gap));
            }
            steps.push(Step { moves: place, weight, variance: 0.0, precision: 0.0 });
        }
        let mut links = vec![0.0; (steps.len() + 1) * width];
        links[..width].copy_from_slice(&self.news.0);
        let mut gains =
            Gains { states, width, moves, steps, readings: clock.readings.clone(), links };
        Arch::new().dispatch(Linking(&mut gains, self));
        self.news.0.copy_from_slice(gains.link(weights.len()));
        gains
    }

    /// Takes in rows, and replaces each by its innovation: what the rows before leave of it.
    pub fn absorb(&mut self, clock: &Clock, weights: &[f64], rows: &mut Array2<f64>) -> Gains {
        let gains = self.gains(clock, weights);
        Arch::new().dispatch(Forward(&gains, rows, &mut self.means));
        gains
    }
}

impl Gains {
    /// The precision of each row's innovation.
    pub fn precisions(&self) -> impl Iterator<Item = f64> {
        self.steps.iter().map(|step| step.precision)
    }

    /// The path's variance at each row, given those before.
    pub fn variances_ahead(&self) -> impl Iterator<Item = f64> {
        self.steps.iter().map(|step| step.variance)
    }

    #[inline(always)]
    fn reading(&self, i: usize) -> &[f64] {
        &self.readings[i * self.width..][..self.width]
    }

    /// That of the row before row i.
    #[inline(always)]
    fn link(&self, i: usize) -> &[f64] {
        &self.links[i * self.width..][..self.width]
    }

    /// Replaces a task's rows, from its first, by their innovations.
    pub fn innovate(&self, rows: &mut Array2<f64>) {
        let means = &mut no_means(self.states, rows.ncols());
        Arch::new().dispatch(Forward(self, rows, means));
    }

    /// The path at each of a task's rows given all of them, were each column the target.
    pub fn smooth(&self, rows: &Array2<f64>) -> Array2<f64> {
        let mut out = rows.clone();
        self.innovate(&mut out);
        Arch::new().dispatch(Backward(self, &mut out));
        flat_mut(&mut out).iter_mut().zip(flat(rows)).for_each(|(out, own)| *out = own - *out);
        out
    }

    /// The path's variance at each of a task's rows, given all of them.
    pub fn variances(&self) -> Vec<f64> {
        Arch::new().dispatch(Variances(self))
    }

    /// The reading of the row after row i, or of the last, and the move to it.
    #[inline(always)]
    fn next(&self, i: usize) -> (&[f64], &Move) {
        let next = (i + 1).min(self.steps.len() - 1);
        (self.reading(next), &self.moves[self.steps[next].moves])
    }
}

/// Fills in the links, the variances and the precisions.
struct Linking<'a>(&'a mut Gains, &'a mut Filter);

impl WithSimd for Linking<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(
            Gains { width, moves, steps, readings, links, .. },
            Filter { path, covariance, news: (_, precision), .. },
        ) = self;
        let (width, prior) = (*width, path.prior());
        for (i, step) in steps.iter_mut().enumerate() {
            let (last, link) = links[i * width..][..2 * width].split_at_mut(width);
            let reading = &readings[i * width..][..width];
            covariance.advance::<S, false>(
                simd,
                (last, last, -*precision),
                &moves[step.moves],
                reading,
                link,
            );
            for j in 0..width / S::F64_LANES {
                (Vector::at(simd, link, j)
                    + Vector::at(simd, &prior, j) * Vector::at(simd, reading, j))
                .store(link, j);
            }
            step.variance = dot(simd, link, reading).max(0.0);
            step.precision = step.weight / (1.0 + step.weight * step.variance);
            *precision = step.precision;
        }
    }
}

/// Replaces rows by their innovations, and moves the means on.
struct Forward<'a>(&'a Gains, &'a mut Array2<f64>, &'a mut [f64]);

impl WithSimd for Forward<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(gains, rows, means) = self;
        let (columns, rows, means) = (rows.ncols(), flat_mut(rows), S::as_mut_simd_f64s(means).0);
        for j in 0..columns.div_ceil(S::F64_LANES) {
            let (means, news) = means[j * (gains.states + 1)..].split_at_mut(gains.states);
            let mut pull = Vector(simd, news[0]);
            for (i, step) in gains.steps.iter().enumerate() {
                let (row, change) = (&mut rows[i * columns..][..columns], &gains.moves[step.moves]);
                let left = Vector::part(simd, row, j)
                    - advance::<S, false>(means, (gains.link(i), pull), change, gains.reading(i));
                left.store_part(row, j);
                pull = left * step.precision;
            }
            news[0] = pull.1;
        }
    }
}

/// Replaces innovations by what the path, given all rows, leaves of each.
struct Backward<'a>(&'a Gains, &'a mut Array2<f64>);

impl WithSimd for Backward<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(gains, rows) = self;
        let (columns, rows) = (rows.ncols(), flat_mut(rows));
        for j in 0..columns.div_ceil(S::F64_LANES) {
            let (mut later, mut pull) =
                (vec![Vector::zero(simd).1; gains.states], Vector::zero(simd));
            for i in (0..gains.steps.len()).rev() {
                let (step, (reading, change), row) =
                    (gains.steps[i], gains.next(i), &mut rows[i * columns..][..columns]);
                let told =
                    advance::<S, true>(&mut later, (reading, pull), change, gains.link(i + 1));
                let residual = (Vector::part(simd, row, j) + told)
                    * (1.0 + step.weight * step.variance).recip();
                residual.store_part(row, j);
                pull = residual * -step.weight;
            }
        }
    }
}

struct Variances<'a>(&'a Gains);

impl WithSimd for Variances<'_> {
    type Output = Vec<f64>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Vec<f64> {
        let (gains, width) = (self.0, self.0.width);
        let (mut later, mut out) = (Square::zero(gains.states), vec![0.0; gains.steps.len()]);
        let (mut pull, mut added) = (vec![0.0; width], vec![0.0; width]);
        for i in (0..out.len()).rev() {
            let (step, (reading, change), link) =
                (gains.steps[i], gains.next(i), gains.link(i + 1));
            later.advance::<S, true>(simd, (&added, reading, 1.0), change, link, &mut pull);
            let (told, kept) =
                (dot(simd, &pull, link), (1.0 + step.weight * step.variance).recip());
            out[i] = (kept * (step.variance - kept * told)).max(0.0);
            for j in 0..width / S::F64_LANES {
                let own =
                    Vector::at(simd, gains.reading(i), j) * ((1.0 + step.precision * told) / 2.0);
                ((own - Vector::at(simd, &pull, j)) * step.precision).store(&mut added, j);
            }
        }
        out
    }
}
