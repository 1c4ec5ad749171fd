//! One bundle's terms of the evidence, with a task in each lane.
//!
//! C = B + A A', where B is the noise plus the slopes' spread, and A holds the rows' loadings on the
//! directions of L and on the intercept. C^-1 = F'F, where F is B^-1/2 followed by (I + a a')^-1/2
//! for each column a in turn. Unlike Woodbury's formula or a factorisation of C, this loses no digits
//! when A is a million times the noise. A padding row adds only the logarithm of the noise.

use super::bundle::Bundle;
use crate::estimators::random_effects::design::scaling::Scaling;
use crate::estimators::random_effects::own::parameters::{Parameters, Spread};
use crate::linalg::kernels::vectorized;
use crate::linalg::packs::{self, Pack, Rows};

/// The parameters, the same in every lane.
pub struct Point {
    /// The rows of L, the intercept's own direction if it has one, and then (-mean, 1). Each is as
    /// wide as a compressed row.
    directions: Vec<Pack>,
    /// The length of the intercept's direction.
    pub intercept_sd: Option<f64>,
    /// The slopes' variances, in their places in a row.
    spread: Vec<Pack>,
    /// The form of the slopes' spread, and the largest of their variances.
    form: Spread,
    largest: f64,
    noise: Pack,
}

impl Point {
    /// `parameters` must have the form that `spread` names.
    pub fn new(parameters: &Parameters, scaling: &Scaling, spread: Spread) -> Self {
        let (rank, p) = parameters.factor.dim();
        let mut directions = Vec::with_capacity((rank + 2) * (p + 1));
        for row in parameters.factor.rows() {
            directions.extend(row.iter().chain([&0.0]).map(|&entry| Pack::splat(entry)));
        }
        // At exactly 0, the gradient in this direction would say nothing of its variance.
        let intercept_sd = (spread != Spread::None && scaling.intercept)
            .then(|| parameters.spread[0].sqrt().max(1e-100));
        if let Some(sd) = intercept_sd {
            directions.extend((0..=p).map(|j| Pack::splat(if j == 0 { sd } else { 0.0 })));
        }
        directions.extend(parameters.mean.iter().chain([&-1.0]).map(|entry| Pack::splat(-entry)));
        let slopes = scaling.varying_slopes();
        let variances = &parameters.spread * &slopes;
        Self {
            directions,
            intercept_sd,
            spread: variances.iter().chain([&0.0]).map(|&entry| Pack::splat(entry)).collect(),
            form: if slopes.sum() > 0.0 { spread } else { Spread::None },
            largest: crate::linalg::max_abs(&variances),
            noise: Pack::splat(parameters.noise),
        }
    }

    /// Whether B is a full matrix for this bundle, and not a diagonal one.
    fn is_dense(&self, bundle: &Bundle) -> bool {
        self.form == Spread::Diagonal
            || (self.form == Spread::Isotropic && bundle.spectrum.is_empty())
    }
}

/// A sum of logarithms, as a product whose powers of two are counted apart.
pub struct LogSum {
    product: Pack,
    exponents: Pack,
}

impl Default for LogSum {
    fn default() -> Self {
        Self { product: Pack::ONE, exponents: Pack::ZERO }
    }
}

impl LogSum {
    #[inline(always)]
    fn add(&mut self, values: Pack, mask: Pack) {
        let product = self.product * (values * mask + (Pack::ONE - mask));
        let (factor, exponent) = product.split();
        // The last term keeps a product that is not finite so.
        (self.product, self.exponents) = (factor, self.exponents + exponent + product * Pack::ZERO);
    }

    pub fn total(&self) -> f64 {
        self.product.0.iter().product::<f64>().ln() + self.exponents.sum() * std::f64::consts::LN_2
    }
}

/// Totals over bundles, lane by lane, with their scratch space. A lane whose `mask` is 0 adds nothing.
#[derive(Default)]
pub struct Terms {
    pub log_determinant: LogSum,
    pub quadratic: Pack,
    /// The gradient in each of the point's directions.
    pub directions: Vec<Pack>,
    /// Twice the gradient in each slope's spread, or in the one isotropic variance.
    pub diagonal: Vec<Pack>,
    pub isotropic: Pack,
    /// What [`whiten`](Self::whiten) leaves: F Z, u, and F Z times each direction.
    pub whitened: Vec<Pack>,
    pub scores: Vec<Pack>,
    pub solved: Vec<Pack>,
    projected: Vec<Pack>,
    steps: Vec<Pack>,
    roots: Vec<Pack>,
    downdates: Vec<Pack>,
}

fn sized(buffer: &mut Vec<Pack>, length: usize) -> &mut [Pack] {
    buffer.resize(length, Pack::ZERO);
    buffer
}

/// Applies I - s s' to each of the columns, which lie one after another.
#[inline(always)]
fn reflect(columns: &mut [Pack], step: &[Pack]) {
    for column in columns.chunks_exact_mut(step.len()) {
        packs::subtract(column, packs::dot(column, step), step);
    }
}

#[inline(always)]
fn rescale(columns: &mut [Pack], factors: &[Pack]) {
    for column in columns.chunks_exact_mut(factors.len()) {
        for (entry, &factor) in column.iter_mut().zip(factors) {
            *entry = *entry * factor;
        }
    }
}

/// With A = Z times the directions, whose last column is the residual e, turns B = C^-1 A into the
/// gradient's weights on the rows: C^-1 e in the last direction, and B - C^-1 e e' B in the others.
#[inline(always)]
fn weigh_rows(solved: &mut [Pack], projected: &[Pack], m: usize) {
    let (loadings, residual) = solved.split_at_mut(solved.len() - m);
    for (projected, solved) in projected.chunks_exact(m).zip(loadings.chunks_exact_mut(m)) {
        packs::subtract(solved, packs::dot(projected, residual), residual);
    }
}

/// Adds `sign` times the square of each row to `sums`.
#[inline(always)]
pub fn add_squares(sums: &mut [Pack], sign: Pack, rows: &[Pack]) {
    for row in rows.chunks_exact(sums.len()) {
        for (sum, &entry) in sums.iter_mut().zip(row) {
            *sum = *sum + sign * entry * entry;
        }
    }
}

impl Terms {
    pub fn new(point: &Point) -> Self {
        let (directions, diagonal) =
            (vec![Pack::ZERO; point.directions.len()], vec![Pack::ZERO; point.spread.len()]);
        Self { directions, diagonal, ..Self::default() }
    }

    /// Adds the value and the gradient. O(m p r), and O(m^2 p) more where B is dense.
    pub fn add(&mut self, bundle: &Bundle, mask: Pack, point: &Point) {
        let (m, dense) = (bundle.height(), point.is_dense(bundle));
        self.solve_forward(bundle, mask, point);
        let rank = self.steps.len() / m;
        let rotated = point.form == Spread::Isotropic && !dense;
        let Self { projected, solved, steps, roots, downdates, isotropic, .. } = self;
        vectorized(
            #[inline(always)]
            || {
                for (c, step) in steps.chunks_exact(m).enumerate().rev() {
                    reflect(solved, step);
                    if dense {
                        reflect(&mut downdates[(c + 1) * m..], step);
                    }
                }
                rescale(solved, roots);
                for i in 0..if rotated { m } else { 0 } {
                    let mut left = Pack::ONE;
                    for c in 0..rank {
                        left = left - projected[c * m + i] * solved[c * m + i];
                    }
                    let residual = solved[rank * m + i];
                    *isotropic = *isotropic
                        + bundle.spectrum[i] * (left * roots[i] * roots[i] - residual * residual);
                }
                weigh_rows(solved, projected, m);
            },
        );
        if !dense {
            return bundle.rows().add_to(&mut self.directions, &self.solved);
        }
        // On rows whitened by B, C^-1 is I less the outer product of each downdate.
        let rows = Rows::dense(&self.whitened, bundle.width);
        rows.add_to(&mut self.directions, &self.solved);
        self.downdates.extend(&self.solved[rank * m..]);
        let taken = sized(&mut self.scores, (rank + 1) * bundle.width);
        taken.fill(Pack::ZERO);
        rows.add_to(taken, &self.downdates);
        vectorized(
            #[inline(always)]
            || {
                add_squares(&mut self.diagonal, Pack::ONE, rows.entries);
                add_squares(&mut self.diagonal, Pack::splat(-1.0), taken);
            },
        );
    }

    /// Applies F to the rows themselves, and finds the scores.
    pub fn whiten(&mut self, bundle: &Bundle, mask: Pack, point: &Point) {
        let (m, width) = (bundle.height(), bundle.width);
        self.solve_forward(bundle, mask, point);
        if !point.is_dense(bundle) {
            self.whitened.clone_from(&bundle.rows);
            vectorized(
                #[inline(always)]
                || {
                    for (row, &root) in self.whitened.chunks_exact_mut(width).zip(&self.roots) {
                        packs::scale(row, root);
                    }
                },
            );
        }
        let along = sized(&mut self.scores, width);
        for step in self.steps.chunks_exact(m) {
            along.fill(Pack::ZERO);
            Rows::dense(&self.whitened, width).add_to(along, step);
            vectorized(
                #[inline(always)]
                || {
                    for (row, &factor) in self.whitened.chunks_exact_mut(width).zip(step) {
                        packs::subtract(row, factor, along);
                    }
                },
            );
        }
        along.fill(Pack::ZERO);
        Rows::dense(&self.whitened, width).add_to(along, &self.solved[self.steps.len()..]);
    }

    /// Finds F, applies it to the rows' loadings and residuals, and adds the value.
    fn solve_forward(&mut self, bundle: &Bundle, mask: Pack, point: &Point) {
        let (m, rank) = (bundle.height(), point.directions.len() / bundle.width - 1);
        let dense = point.is_dense(bundle);
        if dense {
            self.factorize(bundle, mask, point);
        }
        let rows = if dense { Rows::dense(&self.whitened, bundle.width) } else { bundle.rows() };
        let (projected, steps) =
            (sized(&mut self.projected, (rank + 1) * m), sized(&mut self.steps, rank * m));
        let (roots, solved) = (sized(&mut self.roots, m), sized(&mut self.solved, (rank + 1) * m));
        let downdates = sized(&mut self.downdates, if dense { rank * m } else { 0 });
        rows.dots(projected, &point.directions);
        vectorized(
            #[inline(always)]
            || {
                roots.fill(if dense { mask } else { point.noise.inverse_root() * mask });
                for (i, root) in roots.iter_mut().enumerate().filter(|_| !dense) {
                    let mut variance = point.noise;
                    if point.form == Spread::Isotropic {
                        variance = variance + Pack::splat(point.largest) * bundle.spectrum[i];
                        *root = variance.inverse_root() * mask;
                    }
                    self.log_determinant.add(variance, mask);
                }
                solved.copy_from_slice(projected);
                rescale(solved, roots);
                for (c, step) in steps.chunks_exact_mut(m).enumerate() {
                    step.copy_from_slice(&solved[c * m..][..m]);
                    let grown = Pack::ONE + packs::dot(step, step);
                    self.log_determinant.add(grown, mask);
                    if dense {
                        downdates[c * m..][..m].copy_from_slice(step);
                        packs::scale(&mut downdates[c * m..][..m], grown.inverse_root());
                    }
                    packs::scale(step, (grown + grown.map(f64::sqrt)).inverse_root());
                    reflect(solved, step);
                }
                self.quadratic =
                    self.quadratic + packs::dot(&solved[rank * m..], &solved[rank * m..]);
            },
        );
    }

    /// Whitens the rows by a dense B = U'U, three rows of U at a time, and adds its determinant.
    fn factorize(&mut self, bundle: &Bundle, mask: Pack, point: &Point) {
        /// Rounding moves a pivot by about this share of its entry of B. Adding that much keeps
        /// the factorisation stable however small the noise.
        const JITTER: f64 = 8.0 * f64::EPSILON;
        let (m, width, whitened) = (bundle.height(), bundle.width, &mut self.whitened);
        whitened.clone_from(&bundle.rows);
        let upper = sized(&mut self.steps, m * m);
        vectorized(
            #[inline(always)]
            || {
                for tile in crate::linalg::parallel::blocks(0..m, 3) {
                    let (first, count) = (tile.start, tile.len());
                    let ((above, own), (done, next)) =
                        (upper.split_at_mut(first * m), whitened.split_at_mut(first * width));
                    let (own, next) = (&mut own[..count * m], &mut next[..count * width]);

                    // These rows of Z Psi, and then of Z Psi Z' from the diagonal on.
                    let (gains, weights) =
                        (sized(&mut self.solved, next.len()), sized(&mut self.roots, count * m));
                    gains.copy_from_slice(next);
                    rescale(gains, &point.spread);
                    Rows::dense(&bundle.rows[first * width..], width).dots(weights, gains);
                    for (a, row) in own.chunks_exact_mut(m).enumerate() {
                        row[first..].copy_from_slice(&weights[a * (m - first)..][..m - first]);
                        row[first + a] = row[first + a] * Pack::splat(1.0 + JITTER);
                    }

                    for a in 0..count {
                        for k in 0..first {
                            weights[a * first + k] = Pack::ZERO - above[k * m + first + a];
                        }
                    }
                    Rows { entries: above, width: m, triangular: true }
                        .add_to(own, &weights[..count * first]);
                    Rows::dense(done, width).add_to(next, &weights[..count * first]);
                    for a in 0..count {
                        let ((row, later), (z, later_z)) =
                            (own[a * m..].split_at_mut(m), next[a * width..].split_at_mut(width));
                        let pivot = row[first + a].map(|value| value.max(0.0)) + point.noise;
                        let root = pivot.inverse_root() * mask;
                        self.log_determinant.add(pivot, mask);
                        row[..first + a].fill(Pack::ZERO);
                        packs::scale(&mut row[first + a..], root);
                        packs::scale(z, root);
                        for (b, (later, later_z)) in later
                            .chunks_exact_mut(m)
                            .zip(later_z.chunks_exact_mut(width))
                            .enumerate()
                        {
                            packs::subtract(
                                &mut later[first..],
                                row[first + a + b + 1],
                                &row[first..],
                            );
                            packs::subtract(later_z, row[first + a + b + 1], z);
                        }
                    }
                }
            },
        );
    }
}
