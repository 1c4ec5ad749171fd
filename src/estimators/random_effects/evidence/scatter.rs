//! How far the targets scatter within tasks, before any model is fitted.
//!
//! The target's own spread says little of the noise: tasks may differ by a million times as much.
//! So floors, starts and the guard's range of noises are set by these figures.

use super::bundle::Bundle;
use crate::error::Result;
use crate::estimators::random_effects::design::scaling::Scaling;
use crate::linalg::packs::Pack;
use crate::shards::Peers;

/// The extremes over tasks are taken as norms of this power, which are sums and so can be merged.
const POWER: i32 = 8;

/// Sums over tasks.
#[derive(Clone, Copy, Default)]
pub struct Scatter {
    /// Squared residuals and their degrees of freedom: about each task's mean, and about its own
    /// regression.
    within: [f64; 2],
    own: [f64; 2],
    /// Of powers of each task's noise variance: of an upper bound's inverse, and of an estimate.
    extremes: [f64; 2],
}

/// A standard variance up to this is what rounding leaves of an exact fit.
pub fn rounding(scaling: &Scaling) -> f64 {
    (1e3 * f64::EPSILON * (1.0 + scaling.y_center.abs() / scaling.y_unit)).powi(2)
}

impl Scatter {
    /// Of a bundle that has not been rotated.
    pub fn of(bundle: &Bundle, scaling: &Scaling) -> Self {
        let (p, mut sums) = (scaling.coefficients(), [Pack::ZERO, Pack::splat(1e-300), Pack::ZERO]);
        let pairs = || bundle.rows.chunks_exact(bundle.width).map(|row| (row[0], row[p]));
        for (one, y) in pairs().filter(|_| scaling.intercept) {
            sums = [sums[0] + one * y, sums[1] + one * one, sums[2]];
        }
        let level = sums[0] / sums[1];
        pairs().for_each(|(one, y)| sums[2] = sums[2] + (y - level * one) * (y - level * one));
        let tasks = (0..bundle.members.len())
            .map(|lane| Self::of_task((bundle, lane), sums[2].0[lane], scaling));
        tasks.fold(Self::default(), Self::join)
    }

    /// Of the task in one lane, which has these `squares` about its mean.
    fn of_task((bundle, lane): (&Bundle, usize), squares: f64, scaling: &Scaling) -> Self {
        let (p, rows) = (scaling.coefficients(), bundle.members[lane].1);
        let (count, within) = (rows as f64, [squares, rows as f64 - scaling.offset() as f64]);
        let last = bundle.column(lane, p).nth(p).filter(|_| rows > p + 1);
        let own = last.map_or([0.0; 2], |y| [y * y, count - p as f64]);
        let usable = |[squares, freedom]: &[f64; 2]| {
            *freedom >= 3.0 && *squares > freedom * rounding(scaling)
        };
        let mut extremes = [0.0; 2];
        if let Some([squares, freedom]) = [own, within].into_iter().find(usable) {
            // Five standard deviations of the estimate's logarithm.
            let bound = squares / freedom * (5.0 * (2.0 / freedom).sqrt()).exp();
            extremes = [bound.powi(-POWER), (squares / freedom).powi(POWER)];
        }
        Self { within, own, extremes }
    }

    pub fn join(self, other: Self) -> Self {
        let add = |a: [f64; 2], b: [f64; 2]| [a[0] + b[0], a[1] + b[1]];
        Self {
            within: add(self.within, other.within),
            own: add(self.own, other.own),
            extremes: add(self.extremes, other.extremes),
        }
    }

    pub fn merged(mut self, peers: Peers<'_>) -> Result<Self> {
        peers.sum(&mut [&mut self.within, &mut self.own, &mut self.extremes]).map(|()| self)
    }

    /// The variance about each task's mean, unless no task has two rows.
    pub fn within(&self) -> Option<f64> {
        (self.within[1] > 0.0).then(|| self.within[0] / self.within[1])
    }

    /// The variance about each task's own regression, if some tasks are long enough for one.
    pub fn own(&self) -> Option<f64> {
        (self.own[1] > 0.0).then(|| self.own[0] / self.own[1])
    }

    /// No task's noise variance seems to be below the first of these, or above the second.
    pub fn extremes(&self) -> [f64; 2] {
        let root = f64::from(POWER).recip();
        [self.extremes[0].powf(-root), self.extremes[1].powf(root)]
    }
}
