//! How much each sensor's error has lately changed from row to row. It shows noise that is too
//! weak for any one row to be an alarm, and that no running mean keeps.

use super::dynamics::smooth;
use super::tuning::Tuning;
use crate::linalg::kernels::vectorized;

#[derive(Clone, Debug)]
pub(super) struct Scatter {
    /// Each sensor's last error given the others, in standard units.
    pub last: Vec<f64>,
    /// Half the mean square of its changes, which is its variance if it is noise.
    pub squares: Vec<f64>,
}

impl Scatter {
    pub(super) fn new(dimension: usize) -> Self {
        Self { last: vec![0.0; dimension], squares: vec![0.0; dimension] }
    }

    /// Takes in a row's pull. A gap, which has no `information`, changes nothing. The `shares`
    /// are one over the limits.
    pub(super) fn advance(
        &mut self,
        pull: &[f64],
        information: &[f64],
        [precisions, shares]: [&[f64]; 2],
        tuning: &Tuning,
    ) {
        let (d, rate) = (pull.len(), tuning.span().recip());
        let (last, squares) = (&mut self.last[..d], &mut self.squares[..d]);
        let (information, precisions, shares) = (&information[..d], &precisions[..d], &shares[..d]);
        let (least, limit) = (tuning.least_scatter, tuning.scatter);
        vectorized(
            #[inline(always)]
            || {
                for j in 0..d {
                    let (variance, is_seen) = (precisions[j].recip(), information[j] > 0.0);
                    let (error, rate) =
                        if is_seen { (pull[j] * variance, rate) } else { (last[j], 0.0) };
                    // The two changes of a spike stay below the limit. One that is not known yet is
                    // taken for that of normal errors.
                    let known = if shares[j] > 0.0 { shares[j].recip() } else { 0.0 };
                    let most = (4.0 * limit * variance.max(least)).max(3.0 * known);
                    let square = ((error - last[j]).powi(2) / 2.0).min(most);
                    smooth(&mut squares[j], 1.0 - rate, rate * square);
                    last[j] = error;
                }
            },
        );
    }
}
