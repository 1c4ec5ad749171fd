//! One-sided Jacobi rotations, for eight small matrices at once.

use ndarray::{Array1, Array2, ArrayView2};

use super::arrays::{binary_scale, max_abs};
use super::factorizations::{quick_svd, svd};
use super::kernels::vectorized;
use super::packs::{LANES, Pack};
use super::spectra::Svd;
use crate::error::{Result, ensure};

/// Past this many entries in each matrix, eight of them leave the cache.
pub(crate) const MOST_ROTATED: usize = 1 << 14;

#[inline(always)]
fn dot(a: &[Pack], b: &[Pack], counted: &[usize]) -> Pack {
    let (pairs, rest) = counted.as_chunks::<2>();
    let mut sums = [Pack::ZERO; 2];
    for &[i, j] in pairs {
        sums = [sums[0] + a[i] * b[i], sums[1] + a[j] * b[j]];
    }
    for &i in rest {
        sums[0] = sums[0] + a[i] * b[i];
    }
    sums[0] + sums[1]
}

/// Rotates the rows in each lane until their `counted` entries are orthogonal, and returns those entries'
/// squared lengths. A row of zeros stays as it is.
pub(crate) fn orthogonalize(rows: &mut [Pack], width: usize, counted: &[usize]) -> Vec<Pack> {
    const COSINE: f64 = 1e-14;
    /// A row with less than this share of all squares is rounding.
    const VANISHED: f64 = 1e-31;
    /// It takes about six.
    const MOST_SWEEPS: usize = 40;
    let m = rows.len() / width;
    let mut squares = vec![Pack::ZERO; m];
    vectorized(
        #[inline(always)]
        || {
            for sweep in 0..=MOST_SWEEPS {
                let (mut total, mut has_turned) = (Pack::splat(1e-290), false);
                for (square, row) in squares.iter_mut().zip(rows.chunks_exact(width)) {
                    *square = dot(row, row, counted);
                    total = total + *square;
                }
                let unit = Pack::ONE / total;
                // Pairs of one sum share no row, so their slow square roots overlap.
                for sum in 1..if sweep < MOST_SWEEPS { (2 * m).saturating_sub(2) } else { 0 } {
                    for i in (sum + 1).saturating_sub(m)..sum.div_ceil(2) {
                        let (j, a, b) = (sum - i, squares[i] * unit, squares[sum - i] * unit);
                        let (above, below) = rows.split_at_mut(j * width);
                        let (first, second) =
                            (&mut above[i * width..][..width], &mut below[..width]);
                        let link = dot(first, second, counted);
                        let scaled = link * unit;
                        let turns = (scaled * scaled).above(Pack::splat(COSINE * COSINE) * a * b)
                            * a.above(Pack::splat(VANISHED))
                            * b.above(Pack::splat(VANISHED));
                        if turns.0.iter().fold(true, |all, &turn| all & (turn == 0.0)) {
                            continue;
                        }
                        has_turned = true;
                        let half = (b - a) * Pack::splat(0.5);
                        let root =
                            (half * half + scaled * scaled + Pack::splat(1e-290)).map(f64::sqrt);
                        let tangent =
                            turns * scaled / (half + root * half.map(|x| 1f64.copysign(x)));
                        let cosine = (Pack::ONE + tangent * tangent).inverse_root();
                        let sine = cosine * tangent;
                        for (x, y) in first.iter_mut().zip(second) {
                            (*x, *y) = (cosine * *x - sine * *y, sine * *x + cosine * *y);
                        }
                        (squares[i], squares[j]) =
                            (squares[i] - tangent * link, squares[j] + tangent * link);
                    }
                }
                if !has_turned {
                    break;
                }
            }
        },
    );
    squares
}

/// The decompositions of some matrices, but for the directions whose values are all rounding. Those may be
/// left out, or have any vectors.
pub(crate) fn svds(matrices: &[Array2<f64>]) -> Result<Vec<Svd>> {
    let mut all = Vec::with_capacity(matrices.len());
    for group in matrices.chunks(LANES) {
        let [k, m] =
            [Array2::nrows, Array2::ncols].map(|size| group.iter().map(size).max().unwrap_or(0));
        let (few, many) = (k.min(m), k.max(m));
        // Empty lanes cost as much as full ones.
        if few == 0 || few > 6 + 4 * group.len() || few * (k + m) > MOST_ROTATED {
            let alone = if matrices.len() == 1 { quick_svd } else { svd };
            group.iter().try_for_each(|matrix| alone(matrix.view()).map(|own| all.push(own)))?;
        } else if k <= m {
            all.extend(rotated(Vec::from_iter(group.iter().map(|own| own.view())), few, many)?);
        } else {
            let found = rotated(Vec::from_iter(group.iter().map(|own| own.t())), few, many)?;
            all.extend(found.into_iter().map(|Svd { u, values, v }| Svd { u: v, values, v: u }));
        }
    }
    Ok(all)
}

/// Those of up to eight matrices, of at most so many rows and columns.
fn rotated(group: Vec<ArrayView2<'_, f64>>, count: usize, length: usize) -> Result<Vec<Svd>> {
    let (width, mut scales) = (length + count, [1.0; LANES]);
    let mut rows = vec![Pack::ZERO; count * width];
    for (lane, matrix) in group.iter().enumerate() {
        ensure::finite("a matrix overflowed; rescale the data", matrix)?;
        scales[lane] = binary_scale(max_abs(matrix));
        for (out, line) in rows.chunks_exact_mut(width).zip(matrix.rows()) {
            out.iter_mut().zip(line).for_each(|(out, entry)| out.0[lane] = entry / scales[lane]);
        }
    }
    (0..count).for_each(|i| rows[i * width + length + i] = Pack::ONE);
    let squares = orthogonalize(&mut rows, width, &Vec::from_iter(0..length));
    let of_lane = |(lane, matrix): (usize, &ArrayView2<'_, f64>)| {
        let values = squares.iter().map(|square| square.0[lane].sqrt());
        let mut kept: Vec<(f64, &[Pack])> = values.zip(rows.chunks_exact(width)).collect();
        kept.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let cutoff = 2.0 * f64::EPSILON * width as f64 * kept[0].0;
        kept.retain(|row| row.0 > cutoff);
        let columns = |span: std::ops::Range<usize>, is_unit: bool| {
            let mut entries = Vec::with_capacity(kept.len() * span.len());
            for (value, row) in &kept {
                let unit = if is_unit { 1.0 } else { value.recip() };
                entries.extend(row[span.clone()].iter().map(|entry| entry.0[lane] * unit));
            }
            Array2::from_shape_vec((kept.len(), span.len()), entries)
                .expect("whole rows")
                .reversed_axes()
        };
        Svd {
            u: columns(length..length + matrix.nrows(), true),
            values: Array1::from_iter(kept.iter().map(|row| row.0 * scales[lane])),
            v: columns(0..matrix.ncols(), false),
        }
    };
    Ok(group.iter().enumerate().map(of_lane).collect())
}
