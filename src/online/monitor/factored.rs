//! The low-rank form: sensors depend on each other through a few common factors. O(d k) a row.
//!
//! A sketch of the pairs [last, row] models them as last = U' f + u and row = V' f + v, with
//! f ~ N(0, I), where each sensor's own u and v are correlated only with each other:
//! v = a u + noise. Given the last row, A and Q are then each diagonal plus low rank.

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1, s};

use super::dynamics::{
    Correction, Dynamics, Expectation, Persistence, Precision, Successions, column_squares,
    columns, inverse_root,
};
use super::tuning::Tuning;
use crate::control::Budget;
use crate::data::Batch;
use crate::error::Result;
use crate::linalg::kernels::{self, flat};
use crate::linalg::{self, product};
use crate::online::sketch::{IncrementalSvd, Sketch};

/// The centred sums of squares of pairs: exact within each sensor, and sketched between them.
#[derive(Clone, Debug)]
pub(super) struct PairSketch {
    pub weight: f64,
    pub mean: Array1<f64>,
    /// A row each for last^2, last * row and row^2.
    pub own: Array2<f64>,
    /// The leading axes, widest first, each times the root of its sum of squares.
    pub axes: Array2<f64>,
}

impl PairSketch {
    pub(super) fn new(dimension: usize, directions: usize) -> Self {
        Self {
            weight: 0.0,
            mean: Array1::zeros(2 * dimension),
            own: Array2::zeros((3, dimension)),
            axes: Array2::zeros((directions, 2 * dimension)),
        }
    }

    pub(super) fn fade(&mut self, decay: f64) {
        self.weight *= decay;
        self.own *= decay;
        self.axes *= decay.sqrt();
    }

    pub(super) fn add(&mut self, pairs: Successions) -> Result<()> {
        let (d, weights) = (self.own.ncols(), aview1(&pairs.weights));
        let mut rows =
            Array2::from_shape_vec((weights.len(), 2 * d), pairs.entries).expect("whole pairs");
        let mut mean = vec![0.0; 2 * d];
        kernels::add_rows(&mut mean, weights.sum().recip(), &pairs.weights, flat(&rows));
        for (mut row, weight) in rows.rows_mut().into_iter().zip(weights) {
            let root = weight.sqrt();
            row.zip_mut_with(&aview1(&mean), |entry, mean| *entry = (*entry - mean) * root);
        }
        self.add_own(rows.view());
        for (i, j, doubt) in pairs.doubts.into_iter().filter(|(i, j, _)| i % d == j % d) {
            self.own[(i / d + j / d, j % d)] += doubt;
        }
        self.join(weights.sum(), &mean.into(), rows.view())
    }

    pub(super) fn merge(&mut self, other: &Self) -> Result<()> {
        if other.weight == 0.0 {
            return Ok(());
        }
        self.own += &other.own;
        self.join(other.weight, &other.mean, other.axes.view())
    }

    fn add_own(&mut self, pairs: ArrayView2<'_, f64>) {
        for pair in pairs.rows() {
            let (last, row) = pair.split_at(Axis(0), self.own.ncols());
            for (sums, (a, b)) in
                self.own.rows_mut().into_iter().zip([(last, last), (last, row), (row, row)])
            {
                ndarray::azip!((sum in sums, a in a, b in b) *sum += a * b);
            }
        }
    }

    /// Takes in pairs of this weight and mean, whose centred sum of squares is that of `rows`.
    fn join(&mut self, weight: f64, mean: &Array1<f64>, rows: ArrayView2<'_, f64>) -> Result<()> {
        let (shift, share) = (mean - &self.mean, weight / (self.weight + weight));
        let between = (&shift * (self.weight * share).sqrt()).insert_axis(Axis(0));
        self.add_own(between.view());
        self.mean.scaled_add(share, &shift);
        self.weight += weight;

        // The monitor's own budget has allowed for this sketch.
        let (directions, width) = self.axes.dim();
        let settings = IncrementalSvd::builder(width, directions).spare(0).center(false);
        let mut sketch = settings.budget(Budget::UNLIMITED).build()?;
        let known = ndarray::concatenate![Axis(0), self.axes, between];
        for part in [known.view(), rows] {
            sketch.update_batch(Batch::trusted(part, None))?;
        }
        let pca = sketch.pca(directions)?;
        self.axes.assign(&pca.components());
        self.axes *= &pca.energies().sqrt().insert_axis(Axis(1));
        Ok(())
    }

    /// [U, V]: the axes that stand out from the noise, less the noise's part in them. Among p
    /// entries of n rows, noise of variance s reaches s (1 + sqrt(p / n))^2 (Marchenko and Pastur),
    /// and adds about s (1 + p / n) to a true axis.
    fn loadings(&self) -> Array2<f64> {
        let (p, n) = (self.axes.ncols() as f64, self.weight);
        let variances: Vec<f64> =
            self.axes.rows().into_iter().map(|axis| axis.dot(&axis) / n).collect();
        let mut rest = (self.own.row(0).sum() + self.own.row(2).sum()) / n;
        let (mut rank, mut noise) = (0, 0.0);
        for (k, variance) in (1..).zip(&variances).take((p.min(n) / 2.0) as usize) {
            rest -= variance;
            let level = rest.max(0.0) / ((p - k as f64) * (1.0 - k as f64 / n));
            if *variance > level * (1.0 + (p / n).sqrt()).powi(2) {
                (rank, noise) = (k, level * (1.0 + p / n));
            }
        }
        let shrink = |i: usize| ((1.0 - noise / variances[i]).max(0.0) / n).sqrt();
        &self.axes.slice(s![..rank, ..]) * Array1::from_shape_fn(rank, shrink).insert_axis(Axis(1))
    }

    /// The precision of the first row of a pair, where each sensor keeps at least a `share` of its
    /// variance as its own.
    pub(super) fn of_last(&self, share: f64, tuning: &Tuning) -> Result<Woodbury> {
        let d = self.own.ncols();
        let loadings = if self.weight > 0.0 { self.loadings() } else { Array2::zeros((0, 2 * d)) };
        let u = loadings.slice(s![.., ..d]);
        let weight = |(sum, common): (&f64, f64)| {
            let variance = sum.max(0.0) / self.weight.max(1.0);
            ((variance - common).max(0.0) + share * variance + tuning.floor).recip()
        };
        Woodbury::new(self.own.row(0).iter().zip(column_squares(&u)).map(weight).collect(), u)
    }

    pub(super) fn solve(&self, tuning: &Tuning) -> Result<Factored> {
        let (d, loadings) = (self.own.ncols(), self.loadings());
        let (u, v) = loadings.view().split_at(Axis(1), d);
        let own = |i: usize, common: Array2<f64>| {
            &self.own.row(i) / self.weight - common.sum_axis(Axis(0))
        };
        let (uu, uv, vv) = (own(0, &u * &u), own(1, &u * &v), own(2, &v * &v));
        let floored = |variance: f64| variance.max(0.0) + tuning.floor;
        let weights = uu.mapv(|variance| floored(variance).recip());
        let persistence = (&uv * &weights).clamp(-1.0, 1.0);
        let noise = (vv - (uv * 2.0 - uu * &persistence) * &persistence).mapv(floored);

        // Given the last row, f has the covariance R' R. The factors are taken in its units.
        let given_last = Woodbury::new(weights.to_vec(), u)?;
        let effects = product(given_last.root.view(), (&v - &u * &persistence).view());
        let (last_mean, usual) = self.mean.view().split_at(Axis(0), d);
        Factored::new(
            last_mean.to_vec(),
            usual.to_vec(),
            persistence.to_vec(),
            noise.to_vec(),
            given_last.axes,
            effects,
        )
    }
}

/// The inverse of D + L' L, as D^-1 - axes' axes (Woodbury's identity).
#[derive(Debug)]
pub(super) struct Woodbury {
    /// D^-1, with 0 for an entry that is left out.
    weights: Vec<f64>,
    /// R, where R' R = (I + L D^-1 L')^-1.
    root: Array2<f64>,
    /// R L D^-1.
    axes: Array2<f64>,
    diagonal: Vec<f64>,
}

impl Woodbury {
    fn new(weights: Vec<f64>, loadings: ArrayView2<'_, f64>) -> Result<Self> {
        let weighed = &loadings * &aview1(&weights);
        let inner = product(weighed.view(), loadings.t()) + Array2::<f64>::eye(loadings.nrows());
        let root = inverse_root(inner.view())?;
        let axes = product(root.view(), weighed.view());
        let remaining =
            |(common, weight): (&f64, &f64)| (weight - common).max(f64::EPSILON * weight);
        let diagonal = column_squares(&axes).iter().zip(&weights).map(remaining).collect();
        Ok(Self { weights, root, axes, diagonal })
    }
}

impl Precision for Woodbury {
    fn diagonal(&self) -> &[f64] {
        &self.diagonal
    }

    fn times(&self, x: &[f64]) -> Vec<f64> {
        let mut out: Vec<f64> = x.iter().zip(&self.weights).map(|(x, weight)| x * weight).collect();
        kernels::add_rows(&mut out, -1.0, &along(&self.axes, x), flat(&self.axes));
        out
    }
}

/// Each row's product with `x`.
fn along(rows: &Array2<f64>, x: &[f64]) -> Vec<f64> {
    let mut out = vec![0.0; rows.nrows()];
    kernels::dots(&mut out, flat(rows), x);
    out
}

/// A = diag(persistence) + effects' causes, and Q = diag(noise) + effects' effects.
#[derive(Debug)]
pub(super) struct Factored {
    last_mean: Vec<f64>,
    usual: Vec<f64>,
    persistence: Vec<f64>,
    noise: Vec<f64>,
    causes: Array2<f64>,
    effects: Array2<f64>,
    /// It serves the smoothed error too.
    precision: Woodbury,
    alone: Vec<f64>,
}

impl Factored {
    fn new(
        last_mean: Vec<f64>,
        usual: Vec<f64>,
        persistence: Vec<f64>,
        noise: Vec<f64>,
        causes: Array2<f64>,
        effects: Array2<f64>,
    ) -> Result<Self> {
        let precision =
            Woodbury::new(noise.iter().map(|noise| noise.recip()).collect(), effects.view())?;
        let common = column_squares(&effects);
        let alone = noise.iter().zip(common).map(|(own, common)| (own + common).recip()).collect();
        Ok(Self { last_mean, usual, persistence, noise, causes, effects, precision, alone })
    }

    /// What is known before any fit: entries of mean 0 and variance 1, and no relations.
    pub(super) fn unrelated(dimension: usize) -> Result<Self> {
        let (zeros, none) = (vec![0.0; dimension], Array2::zeros((0, dimension)));
        Self::new(zeros.clone(), zeros.clone(), zeros, vec![1.0; dimension], none.clone(), none)
    }

    /// The surprise's covariance as diag(variances) + L' L. The first rows of L are the factors,
    /// widened by the last gaps' own doubt, and the others are the doubt that those gaps share. It
    /// omits only that a gap's own doubt reaches its sensor by two correlated paths.
    fn spread(&self, last: &Expectation) -> Result<(Vec<f64>, Array2<f64>)> {
        let causes = columns(&self.causes, &last.gaps);
        let widened = product((&causes * &aview1(&last.own)).view(), causes.t())
            + Array2::<f64>::eye(causes.nrows());
        let mut mixing = product(inverse_root(widened.view())?.view(), widened.view());
        mixing
            .append(Axis(0), product(last.shared.view(), causes.t()).view())
            .expect("equal widths");
        let (mut variances, mut loadings) =
            (self.noise.clone(), product(mixing.view(), self.effects.view()));
        for (i, &j) in last.gaps.iter().enumerate() {
            variances[j] += self.persistence[j].powi(2) * last.own[i];
            loadings
                .slice_mut(s![causes.nrows().., j])
                .scaled_add(self.persistence[j], &last.shared.column(i));
        }
        Ok((variances, loadings))
    }
}

impl Dynamics for Factored {
    fn usual(&self) -> &[f64] {
        &self.usual
    }

    fn forecast(&self, last: &[f64]) -> Vec<f64> {
        let mut row: Vec<f64> =
            last.iter().zip(&self.last_mean).map(|(x, mean)| x - mean).collect();
        let factors = along(&self.causes, &row);
        let own = self.persistence.iter().zip(&self.usual);
        row.iter_mut().zip(own).for_each(|(x, (persistence, usual))| *x = usual + persistence * *x);
        kernels::add_rows(&mut row, 1.0, &factors, flat(&self.effects));
        row
    }

    fn weigh(&self, _: Persistence, error: &[f64]) -> Vec<f64> {
        self.precision.times(error)
    }

    fn precisions(&self, _: Persistence) -> &[f64] {
        &self.precision.diagonal
    }

    fn precisions_alone(&self) -> &[f64] {
        &self.alone
    }

    fn covariance(&self, _: Persistence, sensors: &[usize]) -> Result<Array2<f64>> {
        let (effects, own) = (columns(&self.effects, sensors), aview1(&self.noise));
        Ok(product(effects.t(), effects.view()) + Array2::from_diag(&own.select(Axis(0), sensors)))
    }

    /// O(d k^2), since the factors' posterior depends on which entries were seen.
    fn condition(
        &self,
        last: &Expectation,
        surprise: &[f64],
        gaps: &[usize],
    ) -> Result<Correction> {
        let (d, k) = (surprise.len(), self.effects.nrows());
        let (variances, loadings) = self.spread(last)?;
        let mut weights: Vec<f64> = variances.iter().map(|variance| variance.recip()).collect();
        gaps.iter().for_each(|&j| weights[j] = 0.0);
        let precision = Woodbury::new(weights, loadings.view())?;
        let pull = precision.times(surprise);
        let (latent, factors) =
            (Array1::from(along(&loadings, &pull)), along(&self.effects, &pull));
        let mut error: Vec<f64> =
            pull.iter().zip(&self.noise).map(|(pull, noise)| pull * noise).collect();
        kernels::add_rows(&mut error, 1.0, &factors, flat(&self.effects));

        let mut revisions = latent.slice(s![k..]).dot(&last.shared).to_vec();
        let mut doubts: Vec<_> = gaps.iter().map(|&j| (d + j, d + j, variances[j])).collect();
        for ((&j, &own), revision) in last.gaps.iter().zip(&last.own).zip(&mut revisions) {
            let carried = self.persistence[j] * own;
            *revision += carried * pull[j] + own * self.causes.column(j).dot(&aview1(&factors));
            doubts.push((j, j, own - carried * carried * precision.weights[j]));
            if precision.weights[j] == 0.0 {
                doubts.push((d + j, j, carried));
            }
        }
        let in_gaps = columns(&loadings, gaps);
        let (shared, rest) = leading(product(precision.root.view(), in_gaps.view()), k)?;
        Ok(Correction {
            error,
            pull,
            freedom: kernels::dot(&self.noise, &precision.weights),
            information: precision.diagonal,
            corrections: latent.dot(&in_gaps).to_vec(),
            own: gaps.iter().zip(rest).map(|(&j, rest)| variances[j] + rest).collect(),
            shared,
            revisions,
            doubts,
        })
    }
}

/// At most `count` rows that best stand for F in F' F, and the diagonal of what they leave out.
fn leading(factor: Array2<f64>, count: usize) -> Result<(Array2<f64>, Vec<f64>)> {
    let (count, gaps) = (count.min(factor.ncols()), factor.ncols());
    if factor.nrows() <= count {
        return Ok((factor, vec![0.0; gaps]));
    }
    let axes = linalg::eigen(linalg::gram(factor.t()).view())?.vectors;
    let turned = product(axes.t(), factor.view());
    Ok((turned.slice(s![..count, ..]).to_owned(), column_squares(&turned.slice(s![count.., ..]))))
}
