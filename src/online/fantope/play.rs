//! Random subspaces that include each of some axes with a given probability.

use crate::data::Row;
use crate::geometry::{Subspace, span_loss};

/// The projection of `rate * values` onto { 0 <= p <= 1, sum p = rank }: clip(. - theta, 0, 1).
pub(super) fn inclusion_probabilities(
    values: &[f64],
    rank: usize,
    rate: impl Fn(f64) -> f64,
) -> Vec<f64> {
    // Measured from the k-th value, theta lies in [-1, 1] at any scale.
    let shifted: Vec<f64> = values.iter().map(|value| rate(value - values[rank - 1])).collect();
    let at = |theta: f64| shifted.iter().map(move |value| (value - theta).clamp(0.0, 1.0));
    let (mut low, mut high) = (-1.0, 1.0);
    for _ in 0..f64::MANTISSA_DIGITS {
        let middle = (low + high) / 2.0;
        *(if at(middle).sum::<f64>() >= rank as f64 { &mut low } else { &mut high }) = middle;
    }
    at(low).collect()
}

/// The expected loss of a row within the axes, from its coordinates.
pub(super) fn left_out(along: &[f64], inclusion: &[f64]) -> f64 {
    along
        .iter()
        .zip(inclusion)
        .map(|(along, probability)| (1.0 - probability) * along * along)
        .sum()
}

/// Orthonormal axes in consecutive rows, with probabilities that sum to the rank.
pub(super) struct Play<'a> {
    pub axes: &'a [f64],
    pub inclusion: &'a [f64],
    pub rank: usize,
}

impl Play<'_> {
    fn dimension(&self) -> usize {
        self.axes.len() / self.inclusion.len()
    }

    /// Systematic sampling: the axes whose stretches of the cumulated probabilities hold
    /// `offset`, `offset + 1` and so on.
    fn axes_at(&self, offset: f64) -> Vec<f64> {
        let d = self.dimension();
        let (mut chosen, mut cumulated) = (Vec::with_capacity(self.rank * d), 0.0);
        for (i, (axis, probability)) in self.axes.chunks_exact(d).zip(self.inclusion).enumerate() {
            cumulated += probability;
            let (found, left) = (chosen.len() / d, self.inclusion.len() - i);
            if found < self.rank && (cumulated > offset + found as f64 || left == self.rank - found)
            {
                chosen.extend_from_slice(axis);
            }
        }
        chosen
    }

    /// The draw for an offset that is uniform from 0 to 1.
    pub(super) fn subspace_at(&self, offset: f64) -> Subspace {
        Subspace::from_axes(self.axes_at(offset), self.dimension())
    }

    /// The expected loss of a row with gaps or entry weights.
    pub(super) fn weighted_loss(&self, row: Row<'_>) -> f64 {
        // The sample changes only where the offset passes a cumulated probability.
        let (mut cuts, mut cumulated) = (vec![0.0, 1.0], 0.0);
        for probability in self.inclusion {
            cumulated += probability;
            cuts.push(f64::fract(cumulated));
        }
        cuts.sort_by(f64::total_cmp);
        let mut scratch = Vec::new();
        let stretches = cuts.windows(2).filter(|ends| ends[1] - ends[0] > 1e-13);
        stretches
            .map(|ends| {
                (ends[1] - ends[0])
                    * span_loss(&self.axes_at((ends[0] + ends[1]) / 2.0), row, &mut scratch)
            })
            .sum()
    }
}
