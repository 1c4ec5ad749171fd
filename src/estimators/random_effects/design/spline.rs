//! A curve in one column: cubic B-splines with knots at its quantiles, less their best line.
//!
//! Their coefficients are penalised by second differences, and a little by first ones. That prior is
//! turned into uncorrelated columns, the smoothest and widest first. Outside the training range they
//! go on as they ended and level off, so that far out only the line goes on.

use ndarray::{Array1, Array2, s};

use crate::error::Result;
use crate::estimators::random_effects::rows::TaskRows;
use crate::linalg::{self, kernels::flat_mut, product};
use crate::shards::Peers;

const DEGREE: usize = 3;

#[derive(Clone, Debug)]
pub struct Spline {
    /// Its place in a standard row.
    pub feature: usize,
    /// Distinct and in order. The first and the last are the ends of the training range.
    pub knots: Vec<f64>,
    /// See [`evened`].
    pub skew: f64,
    /// From the B-splines, 1 and the feature to the columns.
    pub map: Array2<f64>,
    /// Each column's variance in training. The first is 1.
    pub variances: Vec<f64>,
}

/// Takes from some columns their best fit by the `line` last ones. From the Gram matrix of all, it
/// gives the map to what is left, and the Gram matrix of that.
pub fn less_their_line(gram: &Array2<f64>, line: usize) -> Result<(Array2<f64>, Array2<f64>)> {
    let bent = gram.nrows() - line;
    let root = crate::estimators::transform::whitener(gram.slice(s![bent.., bent..]))?;
    let along = product(root.t(), gram.slice(s![bent.., ..bent]));
    let mut map = Array2::zeros((gram.nrows(), bent));
    map.diag_mut().fill(1.0);
    map.slice_mut(s![bent.., ..]).assign(&-product(root.view(), along.view()));
    Ok((map, &gram.slice(s![..bent, ..bent]) - &linalg::gram(along.view())))
}

/// A value within its range, after the shifted logarithm that takes away its column's skew. No cubic
/// could follow a long tail as it stands.
fn evened(x: f64, [low, high]: [f64; 2], skew: f64) -> f64 {
    let [x, rest] = [x - low, high - x].map(|part| part / (high - low));
    if skew.abs() < 1e-6 { x } else { (rest + x * skew.exp()).ln() / skew }
}

/// The skew that puts the median midway between the ends. A stray value must not set it, so it is no more
/// than what does so for the inner quantiles.
fn skew_of([low, lower, median, upper, high]: [f64; 5]) -> f64 {
    const LARGEST: f64 = 25.0;
    let of_ends = 2.0 * ((high - median) / (median - low)).ln();
    let bend = (median - lower).recip() - (upper - median).recip();
    let inner =
        ((1.0 + bend * (high - median)).max(0.0) / (1.0 + bend * (low - median)).max(0.0)).ln();
    if bend.is_finite() && of_ends * inner > 0.0 {
        of_ends.abs().min(inner.abs()).min(LARGEST).copysign(of_ends)
    } else {
        0.0
    }
}

/// The B-splines at x, by de Boor's recursion.
fn write(knots: &[f64], x: f64, out: &mut [f64]) {
    let last = knots.len() - 1;
    let span = knots[1..last].partition_point(|&knot| knot <= x);
    let mut values = [1.0, 0.0, 0.0, 0.0];
    for degree in 1..=DEGREE {
        let mut carried = 0.0;
        for (r, value) in values[..degree].iter_mut().enumerate() {
            let (low, high) =
                (knots[(span + r + 1).saturating_sub(degree)], knots[last.min(span + r + 1)]);
            let share = *value / (high - low).max(f64::MIN_POSITIVE);
            (*value, carried) = (carried + (high - x) * share, (x - low) * share);
        }
        values[degree] = carried;
    }
    out[span..][..=DEGREE].copy_from_slice(&values);
}

/// For each value, the B-splines, 1 and itself.
fn raw(
    (knots, skew): (&[f64], f64),
    values: impl ExactSizeIterator<Item = Option<f64>>,
) -> Array2<f64> {
    let (width, ends) = (knots.len() + DEGREE + 1, [knots[0], knots[knots.len() - 1]]);
    let knots = Vec::from_iter(knots.iter().map(|&knot| evened(knot, ends, skew)));
    let mut out = Array2::zeros((values.len(), width));
    for (out, x) in flat_mut(&mut out).chunks_exact_mut(width).zip(values) {
        let Some(x) = x.map(|x| x.clamp(ends[0], ends[1])) else { continue };
        write(&knots, evened(x, ends, skew), out);
        out[width - 2..].copy_from_slice(&[1.0, x]);
    }
    out
}

impl Spline {
    /// From a feature's values that are not gaps, in order. There is none if they cannot bend.
    pub fn new(feature: usize, sorted: &[f64], peers: Peers<'_>) -> Result<Option<Self>> {
        /// Six pieces give nine B-splines. A long column affords more.
        const PIECES: [usize; 2] = [6, 12];
        const ROWS_IN_A_PIECE: usize = 250;
        const ON_FIRST_DIFFERENCES: f64 = 0.05;
        /// A column with less variance than this, beside the widest or the B-splines, is rounding.
        const NOTHING: f64 = 1e-9;
        let [rows] = peers.totals([sorted.len() as f64])?;
        let pieces = (rows as usize / ROWS_IN_A_PIECE).clamp(PIECES[0], PIECES[1]);
        let shares: Vec<f64> = (0..=pieces).map(|k| k as f64 / pieces as f64).collect();
        let mut knots = if rows > 0.0 { peers.quantiles(sorted, &shares)? } else { Vec::new() };
        knots.dedup();
        if knots.len() < 2 {
            return Ok(None);
        }
        let skew = skew_of(
            peers
                .quantiles(sorted, &[0.0, 0.03, 0.5, 0.97, 1.0])?
                .try_into()
                .expect("five quantiles"),
        );
        let count = knots.len() + DEGREE - 1;
        let mut gram =
            linalg::gram(raw((&knots, skew), sorted.iter().map(|&x| Some(x))).view()) / rows;
        peers.sum(&mut [flat_mut(&mut gram)])?;
        let (bent, gram) = less_their_line(&gram, 2)?;

        let differences = |of: Array2<f64>| &of.slice(s![1.., ..]) - &of.slice(s![..-1, ..]);
        let first = differences(Array2::eye(count));
        // The line takes up a constant, so any prior on that will do.
        let penalty = linalg::gram(differences(first.clone()).view())
            + linalg::gram(first.view()) * ON_FIRST_DIFFERENCES
            + 1.0;
        let root = linalg::inverse_cholesky(penalty.view()).expect("a fixed, definite matrix");
        let spread =
            linalg::eigen(product(product(root.view(), gram.view()).view(), root.t()).view())?;
        let widest = spread.values[0];
        let kept =
            spread.values.iter().take_while(|&&each| each > NOTHING * widest.max(1.0)).count();
        let mut shapes = product(root.t(), spread.vectors.slice(s![.., ..kept])) / widest.sqrt();
        linalg::fix_signs(shapes.view_mut());
        let variances = spread.values.iter().take(kept).map(|each| each / widest).collect();
        let map = product(bent.view(), shapes.view());
        Ok((kept > 0).then_some(Self { feature, knots, skew, map, variances }))
    }

    fn within(&self, values: impl ExactSizeIterator<Item = Option<f64>>) -> Array2<f64> {
        product(raw((&self.knots, self.skew), values).view(), self.map.view())
    }

    /// What the columns gain past the end of the training range, if x lies there.
    pub fn beyond(&self, x: f64) -> Option<Array1<f64>> {
        /// The slope is that over this share of the range, and lasts for about twice as far.
        const LAST: f64 = 0.2;
        let (low, high) = (self.knots[0], self.knots[self.knots.len() - 1]);
        if (low..=high).contains(&x) {
            return None;
        }
        let end = x.clamp(low, high);
        let back = (LAST * (high - low)).copysign(x - end);
        let ends = self.within([Some(end), Some(end - back)].into_iter());
        Some((&ends.row(0) - &ends.row(1)) * 2.0 * ((x - end) / back / 2.0).tanh())
    }

    /// The columns at these values. Those of a gap are 0, their mean.
    pub fn at(&self, values: impl ExactSizeIterator<Item = Option<f64>> + Clone) -> Array2<f64> {
        let mut columns = self.within(values.clone());
        for (mut row, x) in columns.rows_mut().into_iter().zip(values) {
            if let Some(gain) = x.and_then(|x| self.beyond(x)) {
                row += &gain;
            }
        }
        columns
    }

    pub fn columns(&self, rows: &TaskRows) -> Array2<f64> {
        self.at((0..rows.len()).map(|i| rows.value(i, self.feature)))
    }
}
