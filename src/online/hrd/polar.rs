//! Polar coordinates on the unit sphere in R^d, and boxes in them.

use std::f64::consts::{FRAC_PI_2, PI, TAU};
use std::ops::Range;

use ndarray::Array1;

use crate::control::Budget;
use crate::data::{AsRow, column_of};
use crate::error::{Result, ensure};
use crate::linalg;

/// Halving an angle more often would pass the resolution of `f64`.
const DEEPEST_LEVEL: u8 = 52;

/// The positive nodes of 12-point Gauss-Legendre quadrature, with their weights.
const QUADRATURE: [(f64, f64); 6] = [
    (0.125_233_408_511_468_9, 0.249_147_045_813_402_8),
    (0.367_831_498_998_180_2, 0.233_492_536_538_354_8),
    (0.587_317_954_286_617_5, 0.203_167_426_723_065_9),
    (0.769_902_674_194_304_7, 0.160_078_328_543_346_2),
    (0.904_117_256_370_474_9, 0.106_939_325_995_318_4),
    (0.981_560_634_246_719_2, 0.047_175_336_386_511_8),
];

/// The unit vector along a row, which must have this dimension if one is given.
pub(super) fn direction_of(row: impl AsRow, dimension: Option<usize>) -> Result<Vec<f64>> {
    let dimension = dimension.unwrap_or(row.as_row()?.dimension());
    ensure::at_least("dimensions", 2, dimension)?;
    let row = column_of(&row, "entries in the row", dimension)?;
    let length = linalg::length(&row);
    ensure::range("the length of a direction", length, length > 0.0, "above 0")?;
    Ok((row / length).to_vec())
}

/// The d - 1 angles of a vector's direction: the last in [0, 2 pi), the others in [0, pi].
///
/// # Errors
/// If it is zero, not finite, or has fewer than two entries.
pub fn to_polar(point: impl AsRow) -> Result<Array1<f64>> {
    Ok(angles(&direction_of(point, None)?).into())
}

/// The unit vector with x_j = sin(a_1) ... sin(a_(j-1)) cos(a_j), and all sines in its last entry.
///
/// # Errors
/// If an angle is not finite.
pub fn from_polar(angles: impl AsRow) -> Result<Array1<f64>> {
    Ok(cartesian(angles.as_row()?.to_vec().into_iter().map(f64::sin_cos)).into())
}

/// The angle between two vectors, from 0 to pi, accurate also when tiny.
///
/// # Errors
/// If their lengths differ, or one is zero or not finite.
pub fn angle_between(a: impl AsRow, b: impl AsRow) -> Result<f64> {
    let a = direction_of(a, None)?;
    Ok(angle(&a, &direction_of(b, Some(a.len()))?))
}

pub(super) fn angles(x: &[f64]) -> Vec<f64> {
    let last = x.len() - 2;
    let turn = x[last + 1].atan2(x[last]).rem_euclid(TAU);
    let (mut angles, mut rest) =
        (vec![if turn < TAU { turn } else { 0.0 }; last + 1], x[last + 1].hypot(x[last]));
    for j in (0..last).rev() {
        angles[j] = rest.atan2(x[j]);
        rest = rest.hypot(x[j]);
    }
    angles
}

fn cartesian(sines_and_cosines: impl Iterator<Item = (f64, f64)>) -> Vec<f64> {
    let (mut x, mut radius) = (Vec::new(), 1.0);
    for (sine, cosine) in sines_and_cosines {
        x.push(radius * cosine);
        radius *= sine;
    }
    x.push(radius);
    x
}

/// For unit vectors. The arc cosine of their product would give 0 for an angle of 1e-9.
fn angle(a: &[f64], b: &[f64]) -> f64 {
    let length =
        |sign: f64| a.iter().zip(b).map(|(a, b)| (a + sign * b).powi(2)).sum::<f64>().sqrt();
    2.0 * length(-1.0).atan2(length(1.0))
}

/// Which of a box's angles a split halves.
///
/// ```
/// use subspaces::online::hrd::{Partition, SphericalTree, SplitRule};
///
/// let leaves_after_a_pole = |rule| -> subspaces::Result<usize> {
///     let mut tree = SphericalTree::builder(3).epsilon(1.0).split_rule(rule).build()?;
///     tree.insert([1.0, 0.0, 0.0], 4)?;
///     Ok(tree.leaves())
/// };
/// let all = leaves_after_a_pole(SplitRule::AllAngles)?;
/// assert!(all > 2 * leaves_after_a_pole(SplitRule::LongSides)?);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SplitRule {
    /// All of them, as in the paper. Boxes at a pole are slivers, so an axis vector then costs a
    /// number of leaves of order 1 / diameter.
    AllAngles,
    /// Those whose side is at least half the longest.
    #[default]
    LongSides,
}

/// A region of the sphere in which each polar angle lies in a dyadic interval.
///
/// Its ends are held as integers, so children tile their parent exactly. Methods that take a
/// point use its direction, and fail if it is zero, not finite or of the wrong length.
///
/// ```
/// use subspaces::online::hrd::{PolarBox, SplitRule};
///
/// // The circle has one angle, so its children are its upper and lower halves.
/// let halves = PolarBox::sphere(2)?.split(SplitRule::AllAngles)?;
/// assert!(halves[0].contains([0.6, 0.8])? && !halves[1].contains([0.6, 0.8])?);
/// assert!(halves[0].mass() == 0.5 && (halves[0].centroid()[1] - 1.0).abs() < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PolarBox {
    /// For each angle: interval number `index` of the 2^`halvings` in its range.
    sides: Box<[(u64, u8)]>,
}

impl PolarBox {
    /// The whole sphere in R^`dimension`.
    ///
    /// # Errors
    /// If the dimension is below 2, or the box would pass the default budget.
    pub fn sphere(dimension: usize) -> Result<Self> {
        ensure::at_least("dimensions", 2, dimension)?;
        Budget::default().admit(&[2, dimension], "use `Hrd`")?;
        Ok(Self { sides: vec![(0, 0); dimension - 1].into() })
    }

    /// The number of entries of a point.
    pub fn dimension(&self) -> usize {
        self.sides.len() + 1
    }

    /// Each angle's interval. A point on an end belongs to the interval above.
    pub fn intervals(&self) -> impl ExactSizeIterator<Item = Range<f64>> + DoubleEndedIterator {
        self.sides.iter().enumerate().map(|(i, &(index, level))| {
            let width = (if i + 1 == self.sides.len() { TAU } else { PI }) / (1u64 << level) as f64;
            index as f64 * width..(index + 1) as f64 * width
        })
    }

    /// How often its most divided angle has been halved.
    pub fn halvings(&self) -> usize {
        self.sides.iter().map(|side| usize::from(side.1)).max().unwrap_or(0)
    }

    /// Its share of the angles' whole range, which is its mass in a tree.
    pub fn mass(&self) -> f64 {
        0.5f64.powi(self.sides.iter().map(|side| i32::from(side.1)).sum())
    }

    /// Whether a point lies in it. Of boxes that tile the sphere, exactly one says yes.
    pub fn contains(&self, point: impl AsRow) -> Result<bool> {
        Ok(self.holds(&angles(&direction_of(point, Some(self.dimension()))?)))
    }

    pub(super) fn holds(&self, angles: &[f64]) -> bool {
        let is_top = |&(index, level): &(u64, u8)| index + 1 == 1 << level;
        self.intervals().zip(angles).zip(&self.sides).all(|((interval, &angle), side)| {
            angle >= interval.start && (angle < interval.end || is_top(side))
        })
    }

    /// Each angle's width times the largest radius at which it turns.
    fn side_lengths(&self) -> impl Iterator<Item = f64> {
        self.intervals().scan(1.0, |radius, interval| {
            let length = *radius * (interval.end - interval.start);
            *radius *= largest_sine(&interval);
            Some(length)
        })
    }

    /// A bound on the angle between any two of its points.
    pub fn diameter(&self) -> f64 {
        self.side_lengths().map(|length| length * length).sum::<f64>().sqrt().min(PI)
    }

    /// The point of the closed box that is nearest to a point. O(d).
    pub fn nearest(&self, point: impl AsRow) -> Result<Array1<f64>> {
        Ok(self.nearest_to(&direction_of(point, Some(self.dimension()))?).into())
    }

    /// The angle from a point to the closed box.
    pub fn distance(&self, point: impl AsRow) -> Result<f64> {
        Ok(self.distance_to(&direction_of(point, Some(self.dimension()))?))
    }

    /// The sines of all angles but the last are not negative, so the inner product can be
    /// maximised from the last angle outward.
    fn nearest_to(&self, x: &[f64]) -> Vec<f64> {
        let (mut best, mut reach) = (vec![(0.0, 0.0); self.sides.len()], x[self.sides.len()]);
        for (i, interval) in self.intervals().enumerate().rev() {
            let (middle, half) =
                ((interval.start + interval.end) / 2.0, (interval.end - interval.start) / 2.0);
            let offset = reach.atan2(x[i]) - middle;
            best[i] = (middle
                + (if offset < -PI { offset + TAU } else { offset }).clamp(-half, half))
            .sin_cos();
            reach = x[i] * best[i].1 + reach * best[i].0;
        }
        cartesian(best.into_iter())
    }

    pub(super) fn distance_to(&self, x: &[f64]) -> f64 {
        angle(x, &self.nearest_to(x))
    }

    /// The direction of its mean point. For the whole sphere, which has none, its middle.
    pub fn centroid(&self) -> Array1<f64> {
        // Angle i has a density proportional to sin^(d - 2 - i). Closed forms cancel on small boxes.
        let means = self.intervals().enumerate().map(|(i, interval)| {
            let (middle, half) =
                ((interval.start + interval.end) / 2.0, (interval.end - interval.start) / 2.0);
            let (power, largest) = ((self.sides.len() - 1 - i) as i32, largest_sine(&interval));
            let (mut total, mut sines, mut cosines) = (0.0, 0.0, 0.0);
            for (node, weight) in
                QUADRATURE.into_iter().flat_map(|(node, weight)| [(-node, weight), (node, weight)])
            {
                let (sine, cosine) = (middle + half * node).sin_cos();
                let weight = weight * (sine / largest).powi(power);
                (total, sines, cosines) =
                    (total + weight, sines + weight * sine, cosines + weight * cosine);
            }
            (sines / total, cosines / total)
        });
        let mean = Array1::from(cartesian(means));
        match linalg::length(&mean) {
            length if length > 1e-9 => mean / length,
            _ => cartesian(
                self.intervals().map(|interval| ((interval.start + interval.end) / 2.0).sin_cos()),
            )
            .into(),
        }
    }

    /// Its children, which tile it.
    ///
    /// # Errors
    /// If they would pass the default budget, or it is too small to halve.
    pub fn split(&self, rule: SplitRule) -> Result<Vec<Self>> {
        let halved = self.sides_to_halve(rule);
        Budget::default().admit(&[child_count(&halved), 2, self.dimension()], "use `Hrd`")?;
        ensure::range(
            "the level of a box to split",
            self.halvings() as f64,
            self.can_halve(&halved),
            "below 52",
        )?;
        Ok(self.children(&halved).collect())
    }

    pub(super) fn sides_to_halve(&self, rule: SplitRule) -> Vec<usize> {
        let least = if rule == SplitRule::LongSides {
            self.side_lengths().fold(0.0, f64::max) / 2.0
        } else {
            0.0
        };
        // Sides that are exactly half the longest must count, whatever the rounding of their ends.
        self.side_lengths()
            .enumerate()
            .filter(|&(_, length)| length >= least * (1.0 - 1e-2))
            .map(|(i, _)| i)
            .collect()
    }

    pub(super) fn can_halve(&self, halved: &[usize]) -> bool {
        halved.iter().all(|&i| self.sides.get(i).is_some_and(|side| side.1 < DEEPEST_LEVEL))
    }

    pub(super) fn children(&self, halved: &[usize]) -> impl Iterator<Item = Self> {
        (0..child_count(halved)).map(move |child| {
            let mut sides = self.sides.clone();
            for (bit, &i) in halved.iter().enumerate() {
                sides[i] = (2 * sides[i].0 + (child >> bit & 1) as u64, sides[i].1 + 1);
            }
            Self { sides }
        })
    }
}

pub(super) fn child_count(halved: &[usize]) -> usize {
    2usize.saturating_pow(halved.len().try_into().unwrap_or(u32::MAX))
}

fn largest_sine(interval: &Range<f64>) -> f64 {
    FRAC_PI_2.clamp(interval.start, interval.end).sin()
}
