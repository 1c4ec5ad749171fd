//! The dense form: every sensor may depend on every other. O(d^2) a row.

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1, s};

use super::dynamics::{
    Correction, Dynamics, Expectation, Persistence, Precision, Successions, column_squares,
    columns, inverse_root, smooth,
};
use super::tuning::Tuning;
use crate::error::Result;
use crate::linalg::kernels::{self, flat, flat_mut, vectorized};
use crate::linalg::{self, product};

/// Sums of squares of p = [1, last, row], and of p smoothed. An error is linear in p, so they give
/// the covariance of both errors under any coefficients.
#[derive(Clone, Debug)]
pub(super) struct PairSquares {
    pub sudden: Array2<f64>,
    pub lasting: Array2<f64>,
    /// The smoothed p so far.
    pub trail: Vec<f64>,
}

impl PairSquares {
    pub(super) fn new(dimension: usize) -> Self {
        let side = 2 * dimension + 1;
        let zeros = Array2::zeros((side, side));
        Self { sudden: zeros.clone(), lasting: zeros, trail: vec![0.0; side] }
    }

    pub(super) fn weight(&self) -> f64 {
        self.sudden[(0, 0)]
    }

    pub(super) fn fade(&mut self, decay: f64) {
        self.sudden *= decay;
        self.lasting *= decay;
    }

    pub(super) fn add(&mut self, pairs: &Successions, tuning: &Tuning) {
        let side = self.trail.len();
        let mut block = Array2::zeros((pairs.weights.len(), side));
        let sources = pairs.entries.chunks_exact(side - 1).zip(&pairs.weights);
        for (out, (pair, weight)) in flat_mut(&mut block).chunks_exact_mut(side).zip(sources) {
            out[0] = weight.sqrt();
            kernels::add_scaled(&mut out[1..], weight.sqrt(), pair);
        }
        self.sudden += &linalg::gram(block.view());
        let (kept, gain) = (tuning.smoothing, tuning.smoothing_gain());
        vectorized(
            #[inline(always)]
            || {
                for row in flat_mut(&mut block).chunks_exact_mut(side) {
                    for (entry, trail) in row.iter_mut().zip(&mut self.trail) {
                        smooth(trail, kept, gain * *entry);
                        *entry = *trail;
                    }
                }
            },
        );
        self.lasting += &linalg::gram(block.view());
        for sums in [&mut self.sudden, &mut self.lasting] {
            for &(i, j, doubt) in &pairs.doubts {
                sums[(i + 1, j + 1)] += doubt;
                sums[(j + 1, i + 1)] = sums[(i + 1, j + 1)];
            }
        }
    }

    /// Takes in later pairs.
    pub(super) fn merge(&mut self, later: &Self) {
        self.sudden += &later.sudden;
        self.lasting += &later.lasting;
        self.trail.clone_from(&later.trail);
    }

    /// Ridge regression of a row on the last, shrunk towards each sensor's regression on itself.
    pub(super) fn solve(&self, tuning: &Tuning) -> Result<Dense> {
        let (d, weight) = (self.trail.len() / 2, self.weight());
        let mean: Array1<f64> = &self.sudden.slice(s![0, 1..]) / weight;
        let centered = |offset: usize| {
            Array2::from_shape_fn((d, d), |(i, j)| {
                self.sudden[(1 + i, 1 + offset + j)] - weight * mean[i] * mean[offset + j]
            })
        };
        let (mut squares, mut products) = (centered(0), centered(d));
        for j in 0..d {
            squares[(j, j)] += tuning.ridge * (squares[(j, j)] / weight + tuning.floor);
            products[(j, j)] += tuning.ridge * products[(j, j)] / weight;
        }
        let root = inverse_root(squares.view())?;
        let effects = product(root.t(), product(root.view(), products.view()).view());
        let offset: Array1<f64> = &mean.slice(s![d..]) - mean.slice(s![..d]).dot(&effects);

        // The error is row - [1, last] coefficients.
        let mut coefficients = offset.clone().insert_axis(Axis(0));
        coefficients.append(Axis(0), effects.view()).expect("equal widths");
        let covariance = |sums: &Array2<f64>| {
            let mut with_error = sums.slice(s![.., d + 1..]).to_owned();
            linalg::add_product(
                with_error.view_mut(),
                -1.0,
                sums.slice(s![.., ..=d]),
                coefficients.view(),
            );
            let explained = product(coefficients.t(), with_error.slice(s![..=d, ..]));
            (&with_error.slice(s![d + 1.., ..]) - explained) / weight
        };
        let (sudden, lasting) = (covariance(&self.sudden), covariance(&self.lasting));
        // Real errors persist, some more than others, which the smoothed ones' own covariance
        // allows for. It rests on fewer independent rows, so it is shrunk towards Q.
        let kept = tuning.smoothing.powi(2);
        let independent = weight * (1.0 - kept) / (1.0 + kept);
        let share = independent / (independent + d as f64);
        let lasting = lasting * share + &sudden * (1.0 - share);
        Ok(Dense {
            usual: mean.slice(s![d..]).to_vec(),
            offset: offset.to_vec(),
            transition: effects.t().as_standard_layout().into_owned(),
            inverses: [Inverse::of(sudden, tuning)?, Inverse::of(lasting, tuning)?],
        })
    }
}

#[derive(Debug)]
pub(super) struct Inverse {
    matrix: Array2<f64>,
    diagonal: Vec<f64>,
    /// One over the diagonal of the covariance itself.
    alone: Vec<f64>,
}

impl Inverse {
    pub(super) fn of(mut covariance: Array2<f64>, tuning: &Tuning) -> Result<Self> {
        covariance.diag_mut().mapv_inplace(|variance| variance + tuning.floor);
        let matrix = linalg::gram(inverse_root(covariance.view())?.view());
        let alone = covariance.diag().recip().to_vec();
        Ok(Self { diagonal: matrix.diag().to_vec(), matrix, alone })
    }
}

impl Precision for Inverse {
    fn times(&self, x: &[f64]) -> Vec<f64> {
        let mut out = vec![0.0; x.len()];
        kernels::dots(&mut out, flat(&self.matrix), x);
        out
    }

    fn diagonal(&self) -> &[f64] {
        &self.diagonal
    }
}

#[derive(Debug)]
pub(super) struct Dense {
    usual: Vec<f64>,
    offset: Vec<f64>,
    /// A.
    transition: Array2<f64>,
    /// For each [`Persistence`].
    inverses: [Inverse; 2],
}

impl Dynamics for Dense {
    fn usual(&self) -> &[f64] {
        &self.usual
    }

    fn forecast(&self, last: &[f64]) -> Vec<f64> {
        let mut forecast = vec![0.0; last.len()];
        kernels::dots(&mut forecast, flat(&self.transition), last);
        forecast.iter_mut().zip(&self.offset).for_each(|(entry, offset)| *entry += offset);
        forecast
    }

    fn weigh(&self, pace: Persistence, error: &[f64]) -> Vec<f64> {
        self.inverses[pace as usize].times(error)
    }

    fn precisions(&self, pace: Persistence) -> &[f64] {
        &self.inverses[pace as usize].diagonal
    }

    fn precisions_alone(&self) -> &[f64] {
        &self.inverses[Persistence::Sudden as usize].alone
    }

    fn covariance(&self, pace: Persistence, sensors: &[usize]) -> Result<Array2<f64>> {
        let root = inverse_root(self.inverses[pace as usize].matrix.view())?;
        Ok(linalg::gram(columns(&root, sensors).view()))
    }

    /// The last row's gaps are off by F' z, with z ~ N(0, I), and this row's by x. So the error is
    /// r + N' v, where v = [z, x] and N stacks -F A' on the gaps' axes. The posterior of v has the
    /// precision H = N Q^-1 N' + diag(I, 0). For m gaps that costs O(m d^2), and not d^3.
    fn condition(
        &self,
        last: &Expectation,
        surprise: &[f64],
        gaps: &[usize],
    ) -> Result<Correction> {
        let (d, inverse) = (surprise.len(), &self.inverses[Persistence::Sudden as usize]);
        let factor = root_of(last);
        let (z, m) = (factor.nrows(), gaps.len());
        let spread = -product(factor.view(), columns(&self.transition, &last.gaps).t());
        let mut weighed = product(spread.view(), inverse.matrix.view());
        gaps.iter().for_each(|&j| weighed.push_row(inverse.matrix.row(j)).expect("equal widths"));

        let mut precision = Array2::zeros((z + m, z + m));
        precision.slice_mut(s![.., ..z]).assign(&product(weighed.view(), spread.t()));
        precision.slice_mut(s![.., z..]).assign(&columns(&weighed, gaps));
        (0..z).for_each(|i| precision[(i, i)] += 1.0);
        let root = inverse_root(precision.view())?;
        let v: Array1<f64> = -root.dot(&weighed.dot(&aview1(surprise))).dot(&root);
        let (past, corrections) = (v.slice(s![..z]), v.slice(s![z..]).to_vec());

        let mut error = surprise.to_vec();
        kernels::add_rows(&mut error, 1.0, &past.to_vec(), flat(&spread));
        gaps.iter().zip(&corrections).for_each(|(&j, correction)| error[j] += correction);
        let mut pull = self.weigh(Persistence::Sudden, &error);
        let mut information = column_squares(&product(root.view(), weighed.view()));
        information.iter_mut().zip(&inverse.diagonal).for_each(|(lost, all)| *lost = all - *lost);
        gaps.iter().for_each(|&j| (pull[j], information[j]) = (0.0, 0.0));

        // The covariance of v is root' root, and `root` is lower triangular.
        let on_past = root.slice(s![.., ..z]);
        let both = [product(on_past, factor.view()), root.slice(s![.., z..]).to_owned()];
        let both = ndarray::concatenate![Axis(1), both[0], both[1]];
        let places: Vec<usize> =
            last.gaps.iter().copied().chain(gaps.iter().map(|j| d + j)).collect();
        let covariance = linalg::gram(both.view());
        let lower = (0..places.len()).flat_map(|i| (0..=i).map(move |j| (i, j)));
        Ok(Correction {
            error,
            pull,
            information,
            freedom: (d - m) as f64 - z as f64 + on_past.iter().map(|x| x * x).sum::<f64>(),
            corrections,
            own: vec![0.0; m],
            shared: root.slice(s![z.., z..]).as_standard_layout().into_owned(),
            revisions: past.dot(&factor).to_vec(),
            doubts: lower.map(|(i, j)| (places[i], places[j], covariance[(i, j)])).collect(),
        })
    }
}

/// F, where F' F is the covariance of a belief's gaps.
fn root_of(belief: &Expectation) -> Array2<f64> {
    let mut root = belief.shared.clone();
    if belief.own.iter().any(|&variance| variance > 0.0) {
        let own = Array2::from_diag(&aview1(&belief.own).sqrt());
        root.append(Axis(0), ArrayView2::from(&own)).expect("equal widths");
    }
    root
}
