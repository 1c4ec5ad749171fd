//! Centring, whitening and compressing rows, as several estimators do.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use crate::centering::{Columns, is_rounding};
use crate::data::Task;
use crate::error::Result;
use crate::linalg::{self, Eigen, kernels::flat};

/// What a task's own intercept takes from its rows. A centred feature is (x - center) * varying,
/// so that a column which is constant but for rounding leaves nothing to fit.
pub(super) struct TaskCenter {
    pub x: Array1<f64>,
    pub varying: Array1<f64>,
    pub y: f64,
}

impl TaskCenter {
    /// Takes nothing: there is no intercept.
    pub(super) fn origin(dimension: usize) -> Self {
        Self { x: Array1::zeros(dimension), varying: Array1::ones(dimension), y: 0.0 }
    }

    pub(super) fn of(task: &Task<'_>, intercept: bool) -> Self {
        if !intercept {
            return Self::origin(task.x().ncols());
        }
        let columns = Columns::of(task.x(), task.weights(), true);
        let (y, _) = Columns::of_one(task.y(), task.weights(), true);
        Self { varying: columns.varying(), x: columns.center, y }
    }

    /// Writes a centred row, each entry times its unit and `factor`.
    #[inline(always)]
    pub(super) fn write(&self, row: &[f64], units: &[f64], factor: f64, out: &mut [f64]) {
        let d = row.len();
        let (center, varying) = (&flat(&self.x)[..d], &flat(&self.varying)[..d]);
        for (j, (out, unit)) in out[..d].iter_mut().zip(&units[..d]).enumerate() {
            *out = (row[j] - center[j]) * varying[j] * unit * factor;
        }
    }
}

/// Rows with the same Gram matrix, and no more of them than columns.
pub(super) fn compressed(rows: Array2<f64>) -> Array2<f64> {
    if rows.nrows() <= rows.ncols() { rows } else { linalg::triangular_factor(rows.view()) }
}

/// A d x m matrix T with T' G T = I, where m is the numerical rank of the Gram matrix G.
///
/// G is brought to a unit diagonal first, so the columns' units do not decide what is dropped.
pub(super) fn whitener(gram: ArrayView2<'_, f64>) -> Result<Array2<f64>> {
    Ok(seen_and_unseen(gram)?.0)
}

/// A whitener, and the combinations of G's nonzero columns that vanish.
pub(super) fn seen_and_unseen(gram: ArrayView2<'_, f64>) -> Result<(Array2<f64>, Array2<f64>)> {
    /// A Gram matrix holds its small eigenvalues only to about epsilon times the largest.
    const DEPENDENT: f64 = 1e-13;
    if gram.is_empty() {
        return Ok((gram.to_owned(), gram.to_owned()));
    }
    let (mut matrix, lengths) = linalg::correlations(gram);
    // This sorts the zero columns last, apart from the combinations.
    matrix.diag_mut().zip_mut_with(&lengths, |entry, &length| *entry -= f64::from(length == 0.0));
    let Eigen { values, vectors } = linalg::eigen(matrix.view())?;
    let above = |floor: f64| values.iter().take_while(|&&value| value > floor).count();
    let (rank, directions) = (above(DEPENDENT * values[0]), vectors * inverses(&lengths));
    let seen = &directions.slice(s![.., ..rank]) / &values.slice(s![..rank]).sqrt();
    Ok((seen, directions.slice(s![.., rank..above(-0.5)]).to_owned()))
}

/// One over each length, or 0 for none, as a column.
fn inverses(lengths: &Array1<f64>) -> Array2<f64> {
    lengths.mapv(|length| if length > 0.0 { length.recip() } else { 0.0 }).insert_axis(Axis(1))
}

/// Coordinates in which some rows are uncorrelated and of unit mean square.
pub(super) struct Whitening {
    /// d x m: the rows times this are white.
    pub forward: Array2<f64>,
    /// m x d: its left inverse.
    pub back: Array2<f64>,
    /// Whether it took a second look at the rows.
    pub is_refined: bool,
}

impl Whitening {
    /// From the rows' mean Gram matrix, and a bound on each column's entries before any centring.
    ///
    /// That matrix squares the condition number, so it loses a small difference of large columns,
    /// such as that of two time stamps. Then it only serves to even the rows out, and `gram_under`
    /// is asked for the mean Gram matrix of the rows times a d x d matrix.
    pub(super) fn new(
        gram: ArrayView2<'_, f64>,
        extents: &Array1<f64>,
        gram_under: impl FnOnce(ArrayView2<'_, f64>) -> Array2<f64>,
    ) -> Result<Self> {
        /// Down to this share of the largest, an eigenvalue keeps eight digits.
        const CLEAR: f64 = 1e-8;
        /// A smaller share may be all rounding.
        const BLURRED: f64 = 1e-14;
        let (matrix, lengths) = linalg::correlations(gram);
        let Eigen { values, vectors } = linalg::eigen(matrix.view())?;
        let clear = values.iter().take_while(|&&value| value > CLEAR * values[0]).count();
        let is_refined = clear < lengths.iter().filter(|&&length| length > 0.0).count();
        let kept = if is_refined { values.len() } else { clear };
        let roots = values.slice(s![..kept]).mapv(|value| value.max(BLURRED * values[0]).sqrt());
        let vectors = vectors.slice(s![.., ..kept]);
        let forward = &vectors * &inverses(&lengths) / &roots;
        let back = (&vectors * &roots).reversed_axes() * &lengths;
        if !is_refined {
            return Ok(Self { forward, back, is_refined });
        }
        let Eigen { values, vectors } = linalg::eigen(gram_under(forward.view()).view())?;
        let (forward, back) = (
            linalg::product(forward.view(), vectors.view()),
            linalg::product(vectors.t(), back.view()),
        );
        let is_real = |&i: &usize| {
            values[i] > BLURRED * values[0]
                && !is_rounding(values[i].sqrt(), forward.column(i).abs().dot(extents))
        };
        let real: Vec<usize> = (0..values.len()).filter(is_real).collect();
        let roots = values.select(Axis(0), &real).sqrt();
        let back = back.select(Axis(0), &real) * roots.view().insert_axis(Axis(1));
        Ok(Self { forward: forward.select(Axis(1), &real) / roots, back, is_refined })
    }
}
