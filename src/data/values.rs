//! Unchecked numbers of either float type, and their checks.

use ndarray::{ArrayBase, ArrayView1, ArrayView2, Ix1, ViewRepr};

use crate::error::{Error, Result, ensure};
use crate::linalg::SparseRow;
use crate::linalg::kernels::vectorized;

/// With entries up to 1e100, weighted sums of squares then stay far from overflow.
pub(super) const LARGEST_WEIGHT: f64 = 1e30;
pub(super) const ALLOWED_WEIGHT: &str = "from 0 to 1e30";
pub(super) const ALLOWED_ENTRY: &str = "finite and at most 1e100 in magnitude";

/// A view of either float type. Public in name only, for the sealed trait.
#[derive(Clone, Copy, Debug)]
pub enum Floats<Double, Single> {
    F64(Double),
    F32(Single),
}

/// `ArrayView` spelled out: the alias leaves its element type to a projection, which would stop
/// a view's lifetime from shrinking.
pub(super) type View<'a, T, D> = ArrayBase<ViewRepr<&'a T>, D, T>;

/// The entries of one row. Public in name only, for the sealed trait.
#[derive(Clone, Copy, Debug)]
pub enum Values<'a> {
    F64(View<'a, f64, Ix1>),
    F32(View<'a, f32, Ix1>),
    /// These are always checked.
    Sparse(SparseRow<'a>),
}

pub trait Sealed: Copy + Into<f64> + 'static {
    /// The bits of a magnitude, which sort as the magnitudes do, with NaN last.
    type Bits: Copy + Default + Ord;

    fn narrow(value: f64) -> Self;
    fn magnitude(self) -> Self::Bits;
    fn of_magnitude(bits: Self::Bits) -> Self;
    fn row(view: ArrayView1<'_, Self>) -> Values<'_>;
    fn matrix(view: ArrayView2<'_, Self>) -> Floats<ArrayView2<'_, f64>, ArrayView2<'_, f32>>;
    fn nested(rows: &[Vec<Self>]) -> Floats<&[Vec<f64>], &[Vec<f32>]>;
}

/// The number types that input may have: `f64` and `f32`. Arithmetic is `f64`, unless
/// [single precision](super::Batch::in_single_precision) is asked for.
///
/// ```
/// use subspaces::geometry::Subspace;
///
/// let axis = Subspace::first_axes(2, 1)?;
/// assert_eq!(axis.loss([3.0_f32, 4.0])?, axis.loss([3.0_f64, 4.0])?);
/// # Ok::<(), subspaces::Error>(())
/// ```
pub trait Element: Sealed {}

macro_rules! element {
    ($float:ty, $bits:ty, $variant:ident) => {
        impl Element for $float {}

        impl Sealed for $float {
            type Bits = $bits;

            #[inline(always)]
            fn narrow(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn magnitude(self) -> $bits {
                self.abs().to_bits()
            }

            fn of_magnitude(bits: $bits) -> Self {
                Self::from_bits(bits)
            }

            fn row(view: ArrayView1<'_, Self>) -> Values<'_> {
                Values::$variant(view)
            }

            fn matrix(
                view: ArrayView2<'_, Self>,
            ) -> Floats<ArrayView2<'_, f64>, ArrayView2<'_, f32>> {
                Floats::$variant(view)
            }

            fn nested(rows: &[Vec<Self>]) -> Floats<&[Vec<f64>], &[Vec<f32>]> {
                Floats::$variant(rows)
            }
        }
    };
}
element!(f64, u64, F64);
element!(f32, u32, F32);

fn widen<T: Copy + Into<f64>>(view: ArrayView1<'_, T>, first: usize, out: &mut [f64]) {
    match view.as_slice() {
        Some(values) => vectorized(
            #[inline(always)]
            || out.iter_mut().zip(&values[first..]).for_each(|(out, &value)| *out = value.into()),
        ),
        None => out.iter_mut().zip(first..).for_each(|(out, j)| *out = view[j].into()),
    }
}

fn map_entries<F: Sealed, T: Sealed>(
    x: &[F],
    center: &[f64],
    factors: &[f64],
    out: &mut [T],
) -> f64 {
    let d = out.len();
    let (x, center, factors) = (&x[..d], &center[..d], &factors[..d]);
    let extent = vectorized(
        #[inline(always)]
        || {
            let mut extent = T::Bits::default();
            for (((out, x), center), factor) in out.iter_mut().zip(x).zip(center).zip(factors) {
                *out = T::narrow(((*x).into() - center) * factor);
                extent = extent.max(out.magnitude());
            }
            extent
        },
    );
    T::of_magnitude(extent).into()
}

fn all_in_range<T: Sealed>(view: ArrayView1<'_, T>) -> bool {
    let largest = |all: T::Bits, value: &T| all.max(value.magnitude());
    let extent = match view.as_slice() {
        // Four streams at once: one alone waits for memory.
        Some(values) => vectorized(
            #[inline(always)]
            || {
                let part = |i: usize| &values[i * (values.len() / 4)..][..values.len() / 4];
                let streams = part(0).iter().zip(part(1)).zip(part(2).iter().zip(part(3)));
                let rest = values[values.len() / 4 * 4..].iter().fold(T::Bits::default(), largest);
                streams.fold(rest, |all, ((a, b), (c, d))| {
                    all.max(largest(a.magnitude(), b).max(largest(c.magnitude(), d)))
                })
            },
        ),
        None => view.iter().fold(T::Bits::default(), largest),
    };
    T::of_magnitude(extent).into() <= ensure::LARGEST
}

impl Values<'_> {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::F64(view) => view.len(),
            Self::F32(view) => view.len(),
            Self::Sparse(row) => row.dimension,
        }
    }

    pub(super) fn get(&self, j: usize) -> f64 {
        match self {
            Self::F64(view) => view[j],
            Self::F32(view) => f64::from(view[j]),
            Self::Sparse(row) => row.get(j),
        }
    }

    pub(super) fn in_range(&self) -> bool {
        match *self {
            Self::F64(view) => all_in_range(view),
            Self::F32(view) => all_in_range(view),
            Self::Sparse(_) => true,
        }
    }

    /// Fills `out` with the entries from column `first` on.
    pub(super) fn write(&self, first: usize, out: &mut [f64]) {
        match *self {
            Self::F64(view) => widen(view, first, out),
            Self::F32(view) => widen(view, first, out),
            Self::Sparse(row) => {
                out.fill(0.0);
                let part = row.within(first..first + out.len());
                part.entries().for_each(|(j, value)| out[j - first] = value);
            }
        }
    }

    /// Writes (x - center) * factors. Returns their largest magnitude, or infinity if one is NaN.
    pub(crate) fn write_mapped<T: Sealed>(
        &self,
        center: &[f64],
        factors: &[f64],
        out: &mut [T],
    ) -> f64 {
        let extent = match *self {
            Self::F64(view) if view.is_standard_layout() => {
                map_entries(view.as_slice().unwrap_or_default(), center, factors, out)
            }
            Self::F32(view) if view.is_standard_layout() => {
                map_entries(view.as_slice().unwrap_or_default(), center, factors, out)
            }
            _ => {
                let mut x = vec![0.0; out.len()];
                self.write(0, &mut x);
                map_entries(&x, center, factors, out)
            }
        };
        if extent.is_nan() { f64::INFINITY } else { extent }
    }

    /// Checks the entries of row number `row`, and says whether any is missing.
    pub(super) fn check(&self, row: usize, gaps: bool) -> Result<bool> {
        if self.in_range() {
            return Ok(false);
        }
        for column in 0..self.len() {
            let value = self.get(column);
            let allowed = match (value.is_nan(), gaps) {
                (true, false) => "a number (NaN marks a gap only through `with_gaps`)",
                (false, _) if value.abs() > ensure::LARGEST => ALLOWED_ENTRY,
                _ => continue,
            };
            return Err(Error::Entry { what: "data", row, column, value, allowed });
        }
        Ok(true)
    }

    /// Checks the entries as weights. `place` gives an entry's row and column.
    pub(super) fn check_weights(&self, place: impl Fn(usize) -> (usize, usize)) -> Result<()> {
        match (0..self.len()).find(|&j| !(0.0..=LARGEST_WEIGHT).contains(&self.get(j))) {
            None => Ok(()),
            Some(j) => {
                let (row, column) = place(j);
                Err(Error::Entry {
                    what: "weights",
                    row,
                    column,
                    value: self.get(j),
                    allowed: ALLOWED_WEIGHT,
                })
            }
        }
    }
}
