//! Which sensor an error points to.

use crate::linalg::kernels::vectorized;

/// Each seen sensor's squared pull over its variance, times a factor.
#[inline(always)]
pub(super) fn blame(
    pull: &[f64],
    factor: f64,
    gaps: &[usize],
    variance: impl Fn(usize) -> f64,
) -> Vec<f64> {
    let mut blame = pull.to_vec();
    vectorized(
        #[inline(always)]
        || {
            for (j, pull) in blame.iter_mut().enumerate() {
                let variance = variance(j);
                *pull = if variance > 0.0 { factor * *pull * *pull / variance } else { 0.0 };
            }
        },
    );
    gaps.iter().for_each(|&j| blame[j] = 0.0);
    blame
}

/// Positive numbers are in the order of their bits, whose greatest is a vector loop.
#[inline(always)]
pub(super) fn greatest(sizes: &[f64]) -> f64 {
    f64::from_bits(sizes.iter().fold(0, |most, size| size.to_bits().max(most)))
}

/// Sensors that check each other are all blamed for a fault in one, and the one with the tightest
/// limit most. If correcting another would explain more, and half of that one's error too, the other
/// comes first. `weigh` multiplies by the precision, whose diagonal is `precisions`.
pub(super) fn redirect(
    blame: &mut [f64],
    pull: &[f64],
    precisions: &[f64],
    weigh: impl Fn(&[f64]) -> Vec<f64>,
) {
    let most = |size: &dyn Fn(usize) -> f64| {
        let sizes = (0..pull.len()).filter(|&j| blame[j] > 0.0).map(|j| (j, size(j)));
        sizes.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(j, _)| j)
    };
    let explained = |j: usize| pull[j] * pull[j] / precisions[j];
    let Some(first) = most(&|j| blame[j]) else { return };
    if most(&explained) == Some(first) {
        return;
    }
    let links = weigh(&Vec::from_iter((0..pull.len()).map(|j| f64::from(j == first))));
    let clears = |j: usize| links[j] * pull[j] / precisions[j] / pull[first] > 0.5;
    let cause = most(&|j| if clears(j) { explained(j) } else { 0.0 });
    if let Some(cause) = cause.filter(|&j| explained(j) > explained(first)) {
        let top = blame[first];
        blame[first] *= explained(first) / explained(cause);
        blame[cause] = top;
    }
}
