//! The eigenpairs of diag(d) + z z' in O(n^2), without allocating.
//!
//! The eigenvalues are the roots of f(x) = 1 + sum z_i^2 / (d_i - x). The eigenvectors are built
//! from the z for which the computed roots are exact, which keeps them orthogonal however close
//! the roots lie (Gu and Eisenstat's method).

use super::kernels::{self, vectorized};

const LANES: usize = 8;
/// On the scale of the largest entry, a smaller z_i^2 changes nothing that `f64` can show.
const NEGLIGIBLE_WEIGHT: f64 = 1e-34;
/// Diagonal entries this close, relatively or absolutely, are taken as equal.
const TIE: (f64, f64) = (4.0 * f64::EPSILON, 1e-50);
/// Bisection alone ends within this many steps.
const MOST_STEPS: usize = 400;

/// The workspace, and after [`solve`](Self::solve) the result.
#[derive(Clone, Debug)]
pub(crate) struct RankOneUpdate {
    /// The eigenvalues, in decreasing order.
    pub values: Vec<f64>,
    /// An eigenvector in each row.
    pub vectors: Vec<f64>,
    /// The coordinates that the update moves, with their d_i, z_i and z_i^2.
    active: Vec<usize>,
    poles: Vec<f64>,
    z: Vec<f64>,
    weights: Vec<f64>,
    /// Row j holds d_i - root_j, to full relative accuracy.
    gaps: Vec<f64>,
    /// Rotations (i, j, cosine, sine) that moved the weight of a tie onto one coordinate.
    rotations: Vec<(usize, usize, f64, f64)>,
    /// Each eigenvalue, its coordinate, and its root's number if the update moved it.
    order: Vec<(f64, usize, Option<usize>)>,
}

impl RankOneUpdate {
    pub(crate) fn new(size: usize) -> Self {
        let padded = size.next_multiple_of(LANES);
        Self {
            values: vec![0.0; size],
            vectors: vec![0.0; size * size],
            active: vec![0; size],
            poles: vec![0.0; padded],
            z: vec![0.0; size],
            weights: vec![0.0; padded],
            gaps: vec![0.0; size * padded],
            rotations: vec![(0, 0, 1.0, 0.0); size],
            order: vec![(0.0, 0, None); size],
        }
    }

    /// `diagonal` must be non-negative and non-increasing, and no longer than the workspace.
    pub(crate) fn solve(&mut self, diagonal: &[f64], z: &[f64]) {
        let unit = super::binary_scale(super::max_abs(z).max(diagonal[0].sqrt()));
        self.deflate(diagonal, z, unit);
        vectorized(
            #[inline(always)]
            || {
                self.find_roots(unit);
                self.build_vectors();
            },
        );
        let n = diagonal.len();
        self.order.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let stride = self.poles.len();
        for (row, &(value, own, root)) in self.order.iter().enumerate() {
            self.values[row] = value;
            let vector = &mut self.vectors[row * n..][..n];
            vector.fill(0.0);
            match root {
                None => vector[own] = 1.0,
                Some(j) => self
                    .active
                    .iter()
                    .zip(&self.gaps[j * stride..])
                    .for_each(|(&i, &entry)| vector[i] = entry),
            }
            for &(i, j, cosine, sine) in self.rotations.iter().rev() {
                (vector[i], vector[j]) =
                    (cosine * vector[i] - sine * vector[j], sine * vector[i] + cosine * vector[j]);
            }
        }
    }

    /// Sets aside the coordinates that keep their eigenvalue, which leaves distinct poles.
    fn deflate(&mut self, diagonal: &[f64], z: &[f64], unit: f64) {
        self.active.clear();
        self.poles.clear();
        self.z.clear();
        self.rotations.clear();
        self.order.clear();
        for (i, (&value, &entry)) in diagonal.iter().zip(z).enumerate() {
            let (pole, entry) = (value / unit / unit, entry / unit);
            let tied = self.poles.last().is_some_and(|&last| last - pole <= TIE.0 * last + TIE.1);
            if entry * entry <= NEGLIGIBLE_WEIGHT {
                self.order.push((value, i, None));
            } else if tied {
                let last = self.z.len() - 1;
                let length = self.z[last].hypot(entry);
                self.rotations.push((self.active[last], i, self.z[last] / length, entry / length));
                self.z[last] = length;
                self.order.push((value, i, None));
            } else {
                self.active.push(i);
                self.poles.push(pole);
                self.z.push(entry);
            }
        }
        // Padding has no weight, and a pole far from every root.
        let padded = self.z.len().next_multiple_of(LANES);
        self.poles.resize(padded, -1e30);
        self.weights.clear();
        self.weights.extend(self.z.iter().map(|z| z * z));
        self.weights.resize(padded, 0.0);
    }

    #[inline(always)]
    fn find_roots(&mut self, unit: f64) {
        let stride = self.poles.len();
        let total: f64 = self.weights.iter().sum();
        for j in 0..self.z.len() {
            let (origin, shift) =
                if self.z.len() == 1 { (0, total) } else { self.find_root(j, total) };
            let base = self.poles[origin];
            for (gap, pole) in self.gaps[j * stride..].iter_mut().zip(&self.poles) {
                *gap = (pole - base) - shift;
            }
            self.order.push(((base + shift) * unit * unit, self.active[j], Some(j)));
        }
    }

    /// Root j, which lies just above pole j, as an offset from the nearer pole.
    #[inline(always)]
    fn find_root(&mut self, j: usize, total: f64) -> (usize, f64) {
        let (mut origin, mut other) = (j, if j == 0 { 1 } else { j - 1 });
        let reach = if j == 0 { total } else { (self.poles[other] - self.poles[j]) / 2.0 };
        let (value, ..) = self.secular(j, reach);
        let (mut low, mut high) = (0.0, reach);
        let rest = value + self.weights[j] / reach
            - self.weights[other] / (self.poles[other] - self.poles[j] - reach);
        if j > 0 && value < 0.0 {
            (origin, other, low, high) = (other, origin, -reach, 0.0);
        }
        let (weight, far) = (self.weights[origin], self.poles[other] - self.poles[origin]);
        let mut shift = two_pole_root(rest, weight, self.weights[other], far, j == 0);
        self.weights[origin] = 0.0;
        for step in 0..MOST_STEPS {
            // The model converges in a few steps. If it does not, bisection takes every other.
            if !(shift >= low && shift <= high && shift != 0.0) || (step > 8 && step % 2 == 0) {
                shift = (low + high) / 2.0;
            }
            let (rest, slope, size) = self.secular(origin, shift);
            let own = weight / shift;
            if (rest - own).abs() <= 8.0 * f64::EPSILON * (size + own.abs())
                || high - low <= 4.0 * f64::EPSILON * shift.abs()
                || step + 1 == MOST_STEPS
            {
                break;
            }
            *(if rest < own { &mut low } else { &mut high }) = shift;
            // Keep the near pole as it is, and let the other match the value and slope of the rest.
            let gap = far - shift;
            shift = two_pole_root(rest - slope * gap, weight, slope * gap * gap, far, j == 0);
        }
        self.weights[origin] = weight;
        (origin, shift)
    }

    /// f, f' and the sum of the magnitudes of f's terms, at `shift` from a pole.
    #[inline(always)]
    fn secular(&self, origin: usize, shift: f64) -> (f64, f64, f64) {
        let base = self.poles[origin];
        let (mut value, mut slope, mut size) = ([0.0; LANES], [0.0; LANES], [0.0; LANES]);
        for (poles, weights) in
            self.poles.as_chunks::<LANES>().0.iter().zip(self.weights.as_chunks::<LANES>().0)
        {
            for i in 0..LANES {
                let inverse = 1.0 / ((poles[i] - base) - shift);
                let term = weights[i] * inverse;
                value[i] += term;
                slope[i] += term * inverse;
                size[i] += term.abs();
            }
        }
        (1.0 + lane_sum(value), lane_sum(slope), 1.0 + lane_sum(size))
    }

    /// Turns each row of gaps into its eigenvector, z_i / (d_i - root), normalised.
    #[inline(always)]
    fn build_vectors(&mut self) {
        let (n, stride) = (self.z.len(), self.poles.len());
        let (exact, poles) = (&mut self.weights[..n], &self.poles[..n]);
        // z_i^2 = prod_j (root_j - d_i) / prod_{j != i} (d_j - d_i)
        exact.fill(1.0);
        for j in 0..n {
            let gaps = &self.gaps[j * stride..][..n];
            for i in 0..n {
                exact[i] *= gaps[i] / if i == j { -1.0 } else { poles[i] - poles[j] };
            }
        }
        for (exact, z) in exact.iter_mut().zip(&self.z) {
            *exact = exact.abs().sqrt().copysign(*z);
        }
        for j in 0..n {
            let vector = &mut self.gaps[j * stride..][..n];
            for (entry, z) in vector.iter_mut().zip(&*exact) {
                *entry = z / *entry;
            }
            kernels::scale(vector, kernels::square(vector).sqrt().recip());
        }
    }
}

#[inline(always)]
fn lane_sum(v: [f64; LANES]) -> f64 {
    ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]))
}

/// The root of constant - near / x + other / (far - x) between 0 and `far`, or else the outer one.
#[inline(always)]
fn two_pole_root(constant: f64, near: f64, other: f64, far: f64, outer: bool) -> f64 {
    let b = constant * far + near + other;
    let root = (b * b - 4.0 * constant * near * far).abs().sqrt();
    let root = if outer { -root } else { root };
    if (b > 0.0) == outer { (b - root) / (2.0 * constant) } else { 2.0 * near * far / (b + root) }
}
