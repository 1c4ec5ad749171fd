//! Exchanges between workers, beyond plain sums.

use ndarray::Array2;

use crate::error::Result;
use crate::linalg::kernels::flat_mut;
use crate::shards::Peers;

impl Peers<'_> {
    pub(super) const NONE: Self = Self(None);

    /// The sum of a row-major matrix.
    pub(super) fn matrix(self, mut own: Array2<f64>) -> Result<Array2<f64>> {
        self.sum(&mut [flat_mut(&mut own)]).map(|()| own)
    }

    /// Replaces each of at least one value by its greatest.
    pub(super) fn largest_each(self, values: &mut [f64]) -> Result<()> {
        for other in self.gather(values.to_vec())?.chunks(values.len()) {
            values.iter_mut().zip(other).for_each(|(own, &other)| *own = own.max(other));
        }
        Ok(())
    }
}
