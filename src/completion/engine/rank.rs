//! Adding components, weighing them, and dropping them.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::prior::Offsets;
use super::problem::Problem;
use super::sweep::State;
use super::tuning::{CLIP, LIVE, NEW_SHARE, START_PASSES};
use crate::error::{Error, Result};
use crate::linalg::kernels::flat;
use crate::linalg::{self, Picked, parallel, product};
use crate::shards::Peers;

/// The components in the basis that makes them uncorrelated on both sides, strongest first.
pub(crate) struct Spectrum {
    /// What each explains of the cells, over the least that pays for a component in a full matrix.
    pub strengths: Vec<f64>,
    /// For the rows and for the columns: the centres, and a row of weights for each component.
    centers: [Array1<f64>; 2],
    maps: [Array2<f64>; 2],
    /// The rows' second moments about their centre, in the old basis.
    pub spread: Array2<f64>,
    /// Whether the rows' offsets vary in a way that the live components do not.
    pub offsets_live: bool,
}

impl Spectrum {
    /// How many components are stronger than this.
    pub fn above(&self, least: f64) -> usize {
        self.strengths.iter().filter(|&&strength| strength > least).count()
    }
}

/// The mean of some lines' heads and their second moments, with each line counted by its mass.
struct Weighted {
    mass: f64,
    /// How many lines of equal mass would be worth as much.
    count: f64,
    moments: Array2<f64>,
}

impl Weighted {
    fn of(
        heads: ArrayView2<'_, f64>,
        masses: &[f64],
        rank: usize,
        peers: Peers<'_>,
    ) -> Result<Self> {
        let mut moments = Array2::zeros((rank + 2, rank + 2));
        for part in parallel::blocks(0..masses.len(), 1024) {
            let heads = heads.slice(s![part.clone(), ..rank + 2]).to_owned();
            let weighted = &heads * &ndarray::aview1(&masses[part]).insert_axis(Axis(1));
            linalg::add_product(moments.view_mut(), 1.0, weighted.t(), heads.view());
        }
        let (moments, [squares]) =
            (peers.matrix(moments)?, peers.totals([linalg::kernels::square(masses)])?);
        let mass = moments[(rank, rank)];
        Ok(Self { mass, count: mass * mass / squares, moments: moments / mass })
    }

    /// The covariance of two combinations of the slots.
    fn covariance(&self, a: &Array1<f64>, b: &Array1<f64>) -> f64 {
        let means = self.moments.row(a.len() - 2);
        self.moments.dot(a).dot(b) - means.dot(a) * means.dot(b)
    }

    /// The mean square of a combination of the slots.
    fn square(&self, weights: &Array1<f64>) -> f64 {
        self.moments.dot(weights).dot(weights).max(0.0)
    }
}

/// The part of a component that shows in pairs of columns. What it adds to one column alone might as
/// well be that column's noise.
fn shared_part(loadings: ArrayView1<'_, f64>, masses: &[f64]) -> f64 {
    let (mut total, mut pairs) = (0.0, 0.0);
    for size in loadings.iter().zip(masses).map(|(loading, mass)| mass * loading * loading) {
        (total, pairs) = (total + size, pairs + size * total);
    }
    if pairs > 0.0 { 2.0 * pairs / total / total } else { 0.0 }
}

impl State {
    /// Adds up to `count` components along what the present ones leave. Returns how many.
    pub(super) fn grow(&mut self, problem: &Problem<'_>, count: usize) -> Result<usize> {
        let (lines, layout, noise) = (problem.lines, self.model.layout(), &self.model.noise);
        // Each cell's residual in units of its own noise.
        let (mut residuals, mut head) = (vec![0.0; lines.values.len()], vec![0.0; layout.head()]);
        for (i, own) in flat(&self.heads).chunks_exact(layout.head()).enumerate() {
            head.copy_from_slice(own);
            head.swap(layout.rank, layout.rank + 1);
            let table = Picked {
                table: flat(&self.model.table),
                stride: layout.stride(),
                rows: lines.places_of(i),
            };
            table.dots(&mut residuals[lines.span(i)], &head);
            for cell in lines.span(i) {
                let (entry, error) =
                    (lines.entry(cell), self.errors.as_ref().map_or(0.0, |errors| errors[cell]));
                let precision =
                    noise.precision(entry, noise.variances[entry.place as usize], error);
                residuals[cell] =
                    ((entry.value - residuals[cell]) * precision.sqrt()).clamp(-CLIP, CLIP);
            }
        }
        let (squares, mut vectors) =
            problem.pattern().directions(&residuals, count, START_PASSES)?;
        if squares.is_empty() {
            return Ok(0);
        }
        let counts = ndarray::aview1(&problem.counts).insert_axis(Axis(1));
        let noises = ndarray::aview1(&noise.variances).insert_axis(Axis(1));
        vectors *= &noises.sqrt();
        let sizes = (vectors.pow2() * counts).sum_axis(Axis(0)) / problem.cells;
        vectors /= &sizes.sqrt().mapv(|size| size.max(f64::MIN_POSITIVE));
        let typical = (&noises * &counts).sum() / problem.cells;
        let [energy] = problem.peers.totals([linalg::kernels::square(&residuals)])?;
        let (n, d, cells) = (problem.seen_rows, problem.seen_columns() as f64, problem.cells);
        // Each starts with what it has above the singular values of noise, or else at the edge of sight.
        let edge = energy * (n.sqrt().recip() + d.sqrt().recip()).powi(2);
        let floor = (n * d).sqrt() / cells;
        let variance = |square: f64| {
            let excess = (square - edge) * n * d / (cells * cells);
            typical * excess.max(floor).min(NEW_SHARE * square / squares.sum())
        };
        let variances = squares.mapv(variance);
        let model = &mut self.model;
        model.table = layout.extended(&model.table, vectors.view());
        model.rows = model.rows.extended(&variances)?;
        model.columns = model.columns.extended(&Array1::ones(variances.len()))?;
        self.column_bound = None;
        Ok(variances.len())
    }

    pub(super) fn spectrum(&self, problem: &Problem<'_>) -> Result<Spectrum> {
        let (model, k) = (&self.model, self.model.layout().rank);
        let rows = Weighted::of(self.heads.view(), &self.row_masses, k, problem.peers)?;
        let columns = Weighted::of(model.table.view(), &self.column_masses, k, Peers::NONE)?;
        // A constant over the columns belongs to the rows' offsets, if they have them.
        let mean = |side: &Weighted| side.moments.slice(s![k, ..k]).to_owned();
        let centers =
            [mean(&rows), mean(&columns) * f64::from(problem.rows.offsets != Offsets::Absent)];
        let [of_rows, of_columns] = [
            (&problem.rows, &model.rows, &centers[0]),
            (&problem.columns, &model.columns, &centers[1]),
        ]
        .map(|(side, prior, center)| {
            let point = center.iter().copied().chain([0.0]).collect();
            side.spread(prior, &point).slice(s![..k, ..k]).to_owned()
        });
        let whitening = linalg::inverse_cholesky(of_rows.view())
            .ok_or(Error::Numerical { what: "the rows' components have no spread" })?;
        let root = product(whitening.view(), of_rows.view());
        let eigen = linalg::eigen(
            product(product(root.view(), of_columns.view()).view(), root.t()).view(),
        )?;
        let maps =
            [product(eigen.vectors.t(), whitening.view()), product(eigen.vectors.t(), root.view())];
        // From Nakajima, Sugiyama, Babacan and Tomioka, "Global Analytic Solution of Fully-observed
        // Variational Bayesian Matrix Factorization".
        let (n, d) = (rows.count, columns.count);
        let least = 6.3 * n * d / (n + d + 2.9 * (n * d).sqrt());
        let slots = |side: usize, c: usize| {
            let weights = maps[side].row(c);
            weights
                .iter()
                .copied()
                .chain([-weights.dot(&centers[side]), 0.0])
                .collect::<Array1<f64>>()
        };
        let loadings = product(model.table.slice(s![..self.column_masses.len(), ..k]), maps[1].t())
            - maps[1].dot(&centers[1]);
        let strength = |c: usize| {
            let size = rows.mass * rows.square(&slots(0, c)) * columns.square(&slots(1, c));
            size * shared_part(loadings.column(c), &self.column_masses) / least
        };
        let strengths: Vec<f64> = (0..k).map(strength).collect();
        let level = centers[1].iter().copied().chain([0.0, 1.0]).collect();
        let shared =
            |c: usize| rows.covariance(&level, &slots(0, c)).powi(2) / rows.square(&slots(0, c));
        let own = rows.covariance(&level, &level)
            - (0..k).filter(|&c| strengths[c] > LIVE).map(shared).sum::<f64>();
        let offsets_live = rows.mass * own > least.max(n / 10.0);
        let mut order: Vec<(usize, f64)> = strengths.into_iter().enumerate().collect();
        order.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (order, strengths): (Vec<usize>, Vec<f64>) = order.into_iter().unzip();
        Ok(Spectrum {
            strengths,
            centers,
            maps: maps.map(|map| map.select(Axis(0), &order)),
            spread: of_rows,
            offsets_live,
        })
    }

    /// Keeps the strongest components. What the others' centres gave moves to the offsets.
    pub(super) fn prune(&mut self, spectrum: &Spectrum, kept: usize) -> Result<()> {
        let (k, Spectrum { centers, maps, .. }) = (self.model.layout().rank, spectrum);
        let [of_rows, of_columns] = [0, 1].map(|side| {
            let (mut map, components) =
                (Array2::zeros((kept + 2, k + 2)), maps[side].slice(s![..kept, ..]));
            map.slice_mut(s![..kept, ..k]).assign(&components);
            map.slice_mut(s![..kept, k]).assign(&-components.dot(&centers[side]));
            map.slice_mut(s![kept + 1, ..k]).assign(&centers[1 - side]);
            (map[(kept, k)], map[(kept + 1, k + 1)]) = (1.0, 1.0);
            map[(kept + 1, k)] = if side == 1 { -centers[0].dot(&centers[1]) } else { 0.0 };
            map
        });
        let model = &mut self.model;
        model.table = model.layout().mapped(&model.table, of_columns.view());
        model.rows = model.rows.mapped(of_rows.view())?;
        model.columns = model.columns.mapped(of_columns.view())?;
        self.column_bound = None;
        Ok(())
    }
}
