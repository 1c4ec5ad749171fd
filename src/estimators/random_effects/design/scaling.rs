//! The map between the user's units and standard ones.

use ndarray::{Array1, ArrayView1, ArrayView2, Axis, s};

use super::scale::Transform;
use crate::centering::{Columns, is_rounding};
use crate::data::{Schema, Tasks};
use crate::error::{Result, ensure};
use crate::linalg::kernels::{self, flat, flat_mut};
use crate::linalg::packs::{LANES, Pack};
use crate::shards::Peers;

/// What every indicator is multiplied by. Two levels then lie as far apart as those of an even
/// standardised column, and a rare level is not blown up.
const INDICATOR_FACTOR: f64 = std::f64::consts::SQRT_2;

/// A column that earlier ones nearly explain, and which enters as what they leave of it.
#[derive(Clone, Debug)]
pub struct Remainder {
    /// The weights of the standardised columns up to this one, whose own is 1.
    pub weights: Vec<f64>,
    /// One over the remainder's spread, or 0 if it is left out.
    pub factor: f64,
}

impl Remainder {
    pub fn column(&self) -> usize {
        self.weights.len() - 1
    }
}

#[derive(Clone, Debug)]
pub struct Scaling {
    pub intercept: bool,
    pub x_center: Array1<f64>,
    /// One over each column's spread, or 0 for a column that has none.
    pub x_factor: Array1<f64>,
    /// In the order of their columns.
    pub remainders: Vec<Remainder>,
    pub y_center: f64,
    pub y_unit: f64,
    pub weight_unit: f64,
    /// For each coefficient, 1 if it may differ between tasks, or else 0.
    pub varies: Array1<f64>,
    /// For each coefficient, 1 if its mean is fitted, or else 0.
    pub has_mean: Array1<f64>,
}

/// The columns of all workers' rows together.
fn columns(
    x: ArrayView2<'_, f64>,
    tasks: &Tasks,
    centered: bool,
    peers: Peers<'_>,
) -> Result<Columns> {
    let weights = tasks.pooled().weights();
    let own = Columns::of(x, weights, centered);
    if !peers.exist() {
        return Ok(own);
    }
    let weight = weights.map_or(x.nrows() as f64, |weights| weights.sum());
    let share = weight / peers.totals([weight])?[0];
    let mut center = &own.center * share;
    peers.sum(&mut [flat_mut(&mut center)])?;
    let mut squares = (own.spread.pow2() + (own.center - &center).pow2()) * share;
    peers.sum(&mut [flat_mut(&mut squares)])?;
    let mut spread = squares.sqrt();
    spread.zip_mut_with(&center, |spread, &center| {
        *spread *= f64::from(!is_rounding(*spread, center))
    });
    Ok(Columns { center, spread })
}

impl Scaling {
    /// Units that change nothing.
    pub fn identity(dimension: usize, intercept: bool) -> Self {
        let all = Array1::ones(dimension + usize::from(intercept));
        Self {
            intercept,
            x_center: Array1::zeros(dimension),
            x_factor: Array1::ones(dimension),
            remainders: Vec::new(),
            y_center: 0.0,
            y_unit: 1.0,
            weight_unit: 1.0,
            varies: all.clone(),
            has_mean: all,
        }
    }

    /// Standardises the features. The slope of each that varies has a mean, and differs between tasks.
    pub fn of_features(tasks: &Tasks, intercept: bool, peers: Peers<'_>) -> Result<Self> {
        let columns = columns(tasks.pooled().x(), tasks, intercept, peers)?;
        let (mut x_factor, varying) = (columns.factors(), columns.varying());
        ensure::finite(TOO_FINE, &x_factor)?;
        for j in tasks.schema().into_iter().flat_map(Schema::indicators) {
            x_factor[j] = INDICATOR_FACTOR * varying[j];
        }
        let mut scaling = Self::identity(tasks.dimension(), intercept);
        scaling.varies.slice_mut(s![usize::from(intercept)..]).assign(&varying);
        Ok(Self { x_center: columns.center, x_factor, has_mean: scaling.varies.clone(), ..scaling })
    }

    /// Standardises the transformed targets and the weights too.
    pub fn with_targets(
        self,
        (tasks, transform): (&Tasks, &Transform),
        is_robust: bool,
        peers: Peers<'_>,
    ) -> Result<Self> {
        let (all, rows) = (tasks.pooled(), tasks.rows() as f64);
        let targets = all.y().mapv(|y| transform.forward(y));
        let y = columns(targets.view().insert_axis(Axis(1)), tasks, self.intercept, peers)?;
        let units = [y.spread[0], y.center[0].abs()];
        let y_unit = units.into_iter().find(|&unit| unit > 0.0).unwrap_or(1.0);
        let robust = is_robust
            .then(|| robust_units(flat(&targets), [y.center[0], y_unit], self.intercept, peers));
        let [y_center, y_unit] = robust.transpose()?.flatten().unwrap_or([y.center[0], y_unit]);
        ensure::finite(TOO_FINE, [&y_unit.recip()])?;
        let [weight, rows] = peers.totals([all.weights().map_or(rows, |all| all.sum()), rows])?;
        Ok(Self { y_center, y_unit, weight_unit: weight / rows, ..self })
    }

    /// The same with one unit for all columns but the indicators, so that quiet ones stay quiet.
    pub fn with_one_unit(&self, schema: Option<&Schema>) -> Self {
        let mut spreads =
            self.x_factor.mapv(|factor| if factor > 0.0 { factor.recip() } else { 0.0 });
        schema.into_iter().flat_map(Schema::indicators).for_each(|j| spreads[j] = 0.0);
        let count = spreads.iter().filter(|&&spread| spread > 0.0).count();
        let (common, mut scaling) =
            ((count as f64).sqrt() / crate::linalg::length(&spreads), self.clone());
        scaling.x_factor.zip_mut_with(&spreads, |factor, &spread| {
            *factor = if spread > 0.0 { common } else { *factor }
        });
        scaling
    }

    pub fn dimension(&self) -> usize {
        self.x_factor.len()
    }

    /// Where the slopes begin among the coefficients.
    pub fn offset(&self) -> usize {
        usize::from(self.intercept)
    }

    /// How many coefficients the user sees: the intercept and the slopes.
    pub fn linear(&self) -> usize {
        self.offset() + self.dimension()
    }

    /// Those, and any of tasks' own shapes.
    pub fn coefficients(&self) -> usize {
        self.varies.len()
    }

    /// 1 for each slope, and 0 for the intercept.
    pub fn slopes(&self) -> Array1<f64> {
        Array1::from_shape_fn(self.coefficients(), |i| f64::from(i >= self.offset()))
    }

    /// 1 for each slope that may differ between tasks, and 0 for every other coefficient.
    pub fn varying_slopes(&self) -> Array1<f64> {
        self.slopes() * &self.varies
    }

    /// Writes the intercept's 1 and the standard features of a row.
    pub fn write(&self, x: &[f64], out: &mut [f64]) {
        self.write_contrast(1.0, x, out);
    }

    /// The same for consecutive rows, each into the start of `width` entries of `out`.
    pub fn write_all(&self, x: &[f64], out: &mut [f64], width: usize) {
        let d = self.dimension();
        kernels::vectorized(
            #[inline(always)]
            || {
                for (i, out) in out.chunks_exact_mut(width).enumerate() {
                    self.write_contrast(1.0, &x[i * d..][..d], out);
                }
            },
        );
    }

    /// As [`write`](Self::write), for `level` times the intercept plus `x` times the slopes.
    #[inline(always)]
    pub fn write_contrast(&self, level: f64, x: &[f64], out: &mut [f64]) {
        let (intercept, out) = out[..self.linear()].split_at_mut(self.offset());
        intercept.iter_mut().for_each(|out| *out = level);
        let (x, center, factor) = (
            &x[..out.len()],
            &flat(&self.x_center)[..out.len()],
            &flat(&self.x_factor)[..out.len()],
        );
        // Left to itself, the compiler takes short rows an entry at a time.
        if let Some(last) = out.len().checked_sub(LANES) {
            // The last vector overlaps the one before.
            for k in 0..out.len().div_ceil(LANES) {
                let j = last.min(k * LANES);
                let centered = Pack::load(&x[j..]) - Pack::splat(level) * Pack::load(&center[j..]);
                (centered * Pack::load(&factor[j..])).store(&mut out[j..]);
            }
        } else {
            for j in 0..out.len() {
                out[j] = (x[j] - level * center[j]) * factor[j];
            }
        }
        for remainder in self.remainders.iter().rev() {
            let j = remainder.column();
            out[j] = remainder.factor * kernels::dot(&remainder.weights, &out[..=j]);
        }
    }

    /// What a standard coefficient of 1 is in the user's units, in its own column alone.
    pub fn units(&self) -> Array1<f64> {
        let mut units = self.plain_units();
        self.remainders.iter().for_each(|each| units[self.offset() + each.column()] *= each.factor);
        units
    }

    fn plain_units(&self) -> Array1<f64> {
        let factors = self.intercept.then_some(&1.0).into_iter().chain(&self.x_factor);
        factors.map(|factor| factor * self.y_unit).collect()
    }

    /// The linear part of the map from standard coefficients to the user's.
    pub fn to_user(&self, standard: ArrayView1<'_, f64>) -> Array1<f64> {
        let mut user = Array1::from_iter(standard.iter().copied().take(self.linear()));
        let slopes = &mut flat_mut(&mut user)[self.offset()..];
        for remainder in &self.remainders {
            let j = remainder.column();
            let share = remainder.factor * std::mem::take(&mut slopes[j]);
            kernels::add_scaled(&mut slopes[..=j], share, &remainder.weights);
        }
        user *= &self.plain_units();
        if self.intercept {
            user[0] -= user.slice(s![1..]).dot(&self.x_center);
        }
        user
    }

    /// The inverse of [`to_user`](Self::to_user), as far as the columns that are kept allow.
    pub fn to_standard(&self, mut user: Array1<f64>) -> Array1<f64> {
        if self.intercept {
            user[0] += user.slice(s![1..]).dot(&self.x_center);
        }
        let divide = |value: f64, unit: f64| if unit > 0.0 { value / unit } else { 0.0 };
        user.zip_mut_with(&self.plain_units(), |value, &unit| *value = divide(*value, unit));
        let slopes = &mut flat_mut(&mut user)[self.offset()..];
        for remainder in self.remainders.iter().rev() {
            let (j, share) = (remainder.column(), slopes[remainder.column()]);
            kernels::add_scaled(&mut slopes[..=j], -share, &remainder.weights);
            slopes[j] = divide(share, remainder.factor);
        }
        user
    }

    /// The user's coefficients, the intercept first if there is one.
    pub fn mean_to_user(&self, standard: ArrayView1<'_, f64>) -> Array1<f64> {
        let mut user = self.to_user(standard);
        user.slice_mut(s![..self.offset()]).mapv_inplace(|intercept| intercept + self.y_center);
        user
    }

    /// Whether a column enters as it is, and not as a remainder or not at all.
    pub fn is_plain(&self, column: usize) -> bool {
        self.x_factor[column] > 0.0 && self.remainders.iter().all(|each| each.column() != column)
    }
}

/// The centre and scale of Student's t, which no outlier moves far, from the mean and the standard
/// deviation. There are none if most targets are tied.
fn robust_units(
    y: &[f64],
    mut units: [f64; 2],
    centered: bool,
    peers: Peers<'_>,
) -> Result<Option<[f64; 2]>> {
    const FREEDOM: f64 = 2.0;
    const MOST_STEPS: usize = 400;
    for _ in 0..MOST_STEPS {
        let [center, unit] = units;
        let sums = y.iter().map(|y| (y - center) / unit).fold([0.0; 3], |sums, z| {
            let weight = (FREEDOM + z * z).recip();
            [sums[0] + weight, sums[1] + weight * z, sums[2] + weight * z * z]
        });
        let [total, first, second] = peers.totals(sums)?;
        let (shift, stretch) =
            (if centered { first / total } else { 0.0 }, (second / total).sqrt());
        units = [center + unit * shift, unit * stretch];
        if stretch.is_nan() || is_rounding(units[1], units[0]) {
            break;
        }
        if shift.abs().max((stretch - 1.0).abs()) < 1e-3 {
            return Ok(Some(units));
        }
    }
    Ok(None)
}

const TOO_FINE: &str = "a column varies too little to standardise; rescale the data";

/// The columns that vary, but never within a task, as a customer's age does; and those that vary
/// within one to `most` tasks, as a rare level does.
pub fn steady_columns(
    tasks: &Tasks,
    scaling: &Scaling,
    most: usize,
    peers: Peers<'_>,
) -> Result<(Vec<usize>, Vec<usize>)> {
    let mut open: Vec<usize> = (0..tasks.dimension()).collect();
    let mut counts = vec![0.0; tasks.dimension()];
    for task in tasks.iter() {
        open.retain(|&j| {
            let moves = |i: usize| !is_rounding(task.row(i)[j] - task.row(0)[j], task.row(0)[j]);
            counts[j] += f64::from((1..task.rows()).any(moves));
            counts[j] <= most as f64
        });
    }
    peers.sum(&mut [&mut counts])?;
    Ok((0..counts.len())
        .filter(|&j| counts[j] <= most as f64 && scaling.x_factor[j] > 0.0)
        .partition(|&j| counts[j] == 0.0))
}
