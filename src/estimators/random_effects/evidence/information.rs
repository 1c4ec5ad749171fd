//! The information in the tasks at one point, which sets the search's scale and its new directions.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::compressed::{Compressed, leading_rows};
use super::metric::Metric;
use super::sample::Sample;
use super::terms::{Point, Terms, add_squares};
use crate::error::Result;
use crate::estimators::random_effects::own::parameters::Parameters;
use crate::estimators::transform::whitener;
use crate::linalg::kernels::{flat_mut, vectorized};
use crate::linalg::packs::{self, LANES, Pack};
use crate::linalg::{self, PackedGram, parallel};

/// The rows of [`Totals::lines`].
const DIAGONAL: usize = 0;
const DIAGONAL_SQUARES: usize = 1;
const SCORES: usize = 2;
const EXCESS: usize = 3;
const EXCESS_SQUARES: usize = 4;

/// Sums over tasks. All are p + 1 wide: the last entry is the target's.
struct Totals {
    /// Of W_ii, W_ii^2, u_i, u_i^2 - W_ii and its square.
    lines: Array2<f64>,
    /// Of L W L'.
    inner: Array2<f64>,
    /// Of W, and of u u'. Both are empty for rows that have axes.
    gram: Array2<f64>,
    scores: Array2<f64>,
    /// With axes, each task's u.
    score_rows: Vec<f64>,
    /// Of an estimate of the squared Frobenius norm of the varying slopes' part of W.
    isotropic_squares: [f64; 1],
}

impl Totals {
    fn of(sample: &Sample<'_>, part: Range<usize>, point: &Point, rank: usize) -> Self {
        let slopes = sample.compressed.scaling.varying_slopes();
        let (width, varying) = (slopes.len() + 1, slopes.sum().max(1.0));
        let mut sum = Self {
            lines: Array2::zeros((5, width)),
            inner: Array2::zeros((rank, rank)),
            gram: Array2::zeros((0, 0)),
            scores: Array2::zeros((0, 0)),
            score_rows: Vec::new(),
            isotropic_squares: [0.0],
        };
        let counts = [sample.entries / width, part.len() * LANES];
        let mut grams = sample
            .compressed
            .axes
            .is_none()
            .then(|| counts.map(|rows| PackedGram::new(width, rows)));
        let mut terms = Terms::new(point);
        let (mut lines, mut diagonal) = (vec![[Pack::ZERO; 5]; width], vec![Pack::ZERO; width]);
        for &(bundle, mask) in &sample.bundles[part] {
            terms.whiten(bundle, mask, point);
            let (m, mut trace) = (bundle.height(), Pack::ZERO);
            vectorized(
                #[inline(always)]
                || {
                    diagonal.fill(Pack::ZERO);
                    add_squares(&mut diagonal, Pack::ONE, &terms.whitened);
                    for ((sums, &w), &u) in lines.iter_mut().zip(&diagonal).zip(&terms.scores) {
                        let terms = [w, w * w, u, u * u - w, (u * u - w) * (u * u - w)];
                        (0..5).for_each(|line| sums[line] = sums[line] + terms[line]);
                    }
                    for (&w, &slope) in diagonal.iter().zip(&slopes) {
                        trace = trace + w * Pack::splat(slope);
                    }
                    for ((a, b), inner) in sum.inner.indexed_iter_mut() {
                        *inner +=
                            packs::dot(&terms.solved[a * m..][..m], &terms.solved[b * m..][..m])
                                .sum();
                    }
                },
            );
            for lane in (0..LANES).filter(|&lane| mask.0[lane] > 0.0) {
                let height = bundle.members[lane].1.min(width);
                sum.isotropic_squares[0] += trace.0[lane].powi(2) / varying.min(height as f64);
                if grams.is_none() {
                    sum.score_rows.extend(packs::lane(&terms.scores[..width - 1], lane));
                }
            }
            if let Some([rows, scores]) = &mut grams {
                rows.add(&terms.whitened, mask);
                scores.add(&terms.scores, mask);
            }
        }
        if let Some(grams) = grams {
            [sum.gram, sum.scores] = grams.map(PackedGram::total);
        }
        sum.lines.indexed_iter_mut().for_each(|((line, j), out)| *out = lines[j][line].sum());
        sum
    }

    fn join(mut self, other: Self) -> Self {
        self.lines += &other.lines;
        self.inner += &other.inner;
        self.gram += &other.gram;
        self.scores += &other.scores;
        self.score_rows.extend(other.score_rows);
        self.isotropic_squares[0] += other.isotropic_squares[0];
        self
    }
}

pub struct Information<'a> {
    compressed: &'a Compressed<'a>,
    sums: Totals,
    pub tasks: f64,
}

impl<'a> Information<'a> {
    /// O(sum m p^2), or O(sum m p r) for rows that have axes.
    pub fn at(sample: &Sample<'a>, parameters: &Parameters) -> Result<Self> {
        let (compressed, (rank, p)) = (sample.compressed, parameters.factor.dim());
        let point =
            Point::new(parameters, &compressed.scaling, parameters.form(&compressed.scaling));
        // Each piece has its own sums, which must stay small beside its rows.
        let size = (p + 1) * if compressed.axes.is_some() { LANES } else { p + 1 };
        let pieces = parallel::pieces_for(sample.entries * (size / (p + 1)))
            .min(sample.entries / (16 * size));
        let piece = |part: Range<usize>| Totals::of(sample, part, &point, rank);
        let mut sums = parallel::reduce(0..sample.bundles.len(), pieces, &piece, &Totals::join);
        let Totals { lines, inner, gram, scores, isotropic_squares, .. } = &mut sums;
        let [lines, inner, gram, scores] = [lines, inner, gram, scores].map(|sum| flat_mut(sum));
        compressed.peers.sum(&mut [lines, inner, gram, scores, isotropic_squares])?;
        Ok(Self { compressed, sums, tasks: sample.tasks as f64 })
    }

    /// As [`at`](Self::at), from an even share of the tasks if there are many. That is close
    /// enough to set a scale, unless it misses a rare feature. It says nothing true of the scores.
    pub fn roughly_at(sample: &Sample<'a>, parameters: &Parameters) -> Result<Self> {
        const ENOUGH_TASKS: usize = 200;
        let (compressed, p) = (sample.compressed, parameters.mean.len());
        let stride = (sample.entries / (50 * (p + 1) * (p + 1))).min(sample.tasks / ENOUGH_TASKS);
        if stride > 1 && compressed.axes.is_none() {
            let bundles = sample.bundles.iter().copied().step_by(stride).collect();
            let mut rough = Self::at(&Sample::of_bundles(compressed, bundles)?, parameters)?;
            if whitener(rough.gram()).is_ok_and(|basis| basis.ncols() == p) {
                let factor = sample.tasks as f64 / rough.tasks;
                let Totals { lines, inner, gram, isotropic_squares, .. } = &mut rough.sums;
                [lines, inner, gram].into_iter().for_each(|sum| *sum *= factor);
                isotropic_squares[0] *= factor;
                return Ok(Self { tasks: sample.tasks as f64, ..rough });
            }
        }
        Self::at(sample, parameters)
    }

    fn line(&self, line: usize) -> Array1<f64> {
        self.sums.lines.slice(s![line, ..-1]).to_owned()
    }

    /// The sum of W, if there are no axes.
    pub fn gram(&self) -> ArrayView2<'_, f64> {
        self.sums.gram.slice(s![..-1, ..-1])
    }

    /// The sum of W_ii.
    pub fn diagonal(&self) -> Array1<f64> {
        self.line(DIAGONAL)
    }

    /// The sum of W_ii^2: twice the information on each coefficient's own variance.
    pub fn diagonal_squares(&self) -> Array1<f64> {
        self.line(DIAGONAL_SQUARES)
    }

    /// The same for one variance of all varying slopes.
    pub fn isotropic_squares(&self) -> f64 {
        self.sums.isotropic_squares[0]
    }

    /// The sum of u.
    pub fn score(&self) -> Array1<f64> {
        self.line(SCORES)
    }

    /// The sum of L W L'.
    pub fn inner(&self) -> &Array2<f64> {
        &self.sums.inner
    }

    /// Directions T among the coefficients that `mask` marks, with T' (sum of W + diag(ridge)) T
    /// equal to I, or near it for rows that have axes.
    pub fn metric(&self, mask: &Array1<f64>, ridge: &Array1<f64>) -> Result<Metric<'a>> {
        let slopes = self.compressed.scaling.slopes();
        if let Some(axes) = &self.compressed.axes {
            return Ok(Metric::spectral(axes, &self.diagonal(), &slopes, mask, ridge));
        }
        Metric::dense(self.masked_gram(mask, ridge).view(), &slopes)
    }

    fn masked_gram(&self, mask: &Array1<f64>, ridge: &Array1<f64>) -> Array2<f64> {
        (Array2::from_diag(ridge) + self.gram()) * mask * mask.view().insert_axis(Axis(1))
    }

    /// The `count` rows that, added to L, raise the likelihood fastest, each with the ratio of the
    /// scores' variance along it to what the model expects. A row adds 1 to a typical task's L W L'.
    /// Rows past the directions that exist are 0.
    pub fn new_directions(
        &self,
        count: usize,
        ridge: &Array1<f64>,
    ) -> Result<(Array2<f64>, Array1<f64>)> {
        let varies = &self.compressed.scaling.varies;
        let metric = self.metric(varies, ridge)?;
        let (axes, ratios) = if self.compressed.axes.is_some() {
            let shape = (self.sums.score_rows.len() / varies.len(), varies.len());
            let scores = ArrayView2::from_shape(shape, &self.sums.score_rows).expect("whole rows");
            leading_rows(&metric.contract(scores), count)?
        } else {
            let scores =
                metric.contract(metric.contract(self.sums.scores.slice(s![..-1, ..-1])).t());
            let eigen = linalg::leading_eigen(scores.view(), count.min(metric.len()))?;
            (eigen.vectors.reversed_axes(), eigen.values.to_vec())
        };
        let mut rows = Array2::zeros((count, varies.len()));
        rows.slice_mut(s![..ratios.len(), ..])
            .assign(&(metric.expand(axes.view()) * self.tasks.sqrt()));
        Ok((rows, Array1::from_shape_fn(count, |i| ratios.get(i).copied().unwrap_or(0.0))))
    }

    /// For each coefficient, in standard deviations: the evidence that its mean should move, and
    /// that its variance should grow.
    pub fn score_tests(&self) -> (Array1<f64>, Array1<f64>) {
        let root = |line: usize| self.line(line).mapv(|sum| sum.sqrt().max(f64::MIN_POSITIVE));
        (
            self.score().abs() / root(DIAGONAL),
            self.line(EXCESS) / root(DIAGONAL_SQUARES) / 2f64.sqrt(),
        )
    }

    /// A score test of whether some slopes want more variance than the others have. Where none
    /// does, each squared positive score has mean 1/2 and variance 5/4.
    pub fn suggests_diagonal(&self) -> bool {
        let slopes = self.compressed.scaling.varying_slopes();
        let spreads = self.line(EXCESS_SQUARES).mapv(|sum| sum.sqrt().max(f64::MIN_POSITIVE));
        let statistic =
            (self.line(EXCESS) / spreads).mapv(|score| score.max(0.0).powi(2)).dot(&slopes);
        statistic > slopes.sum() / 2.0 + 2.0 * (1.25 * slopes.sum()).sqrt()
    }
}
