//! The principal components of the completed matrix.
//!
//! A completed row is its signal X t, where X holds the columns' heads, moved toward each cell that it
//! has by the share D of that cell's error which is not the measurement's. Its covariance, given the
//! cells, is (I - D) X C X' (I - D) + (I - D) noise. Nothing of size d x d is formed unless d is small.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::engine::Solved;
use super::fit::CompletionFit;
use super::input::{Entry, Id};
use crate::control::Budget;
use crate::error::{Result, ensure};
use crate::geometry::Subspace;
use crate::linalg::kernels::{self, flat, flat_mut};
use crate::linalg::{self, LeadingSearch, parallel, product};
use crate::online::Pca;

impl CompletionFit {
    /// The principal components of the rows that it holds, in the columns' own units: as many as stand
    /// out from the noise, which may be none.
    ///
    /// They are those of the completed matrix, uncertainty included. A gap or a wild cell counts as its
    /// forecast, and a cell with an error bar lies between the two. With none of those, this is plain PCA.
    ///
    /// ```
    /// use subspaces::{completion::Completion, geometry::Batch};
    ///
    /// // Points along (0.6, 0.8), of which every fifth lacks its second entry.
    /// let point = |i: i32| [0.6 * f64::from(i), if i % 5 == 2 { f64::NAN } else { 0.8 * f64::from(i) }];
    /// let rows: Vec<[f64; 2]> = (-20..=20).map(point).collect();
    /// let pca = Completion::new().fit(&rows)?.pca()?;
    /// assert!(pca.rank() == 1 && (pca.components()[(0, 1)] - 0.8).abs() < 1e-3);
    /// assert!((pca.transform(Batch::with_gaps(&[[3.0, f64::NAN]])?)?[(0, 0)] - 5.0).abs() < 0.01);
    /// # Ok::<(), subspaces::Error>(())
    /// ```
    ///
    /// # Errors
    /// If it holds no row with a cell.
    pub fn pca(&self) -> Result<Pca> {
        self.pca_at(None, false)
    }

    /// [`pca`](Self::pca) with a rank of your own, if any, and optionally with each column divided by
    /// its standard deviation; see [`Pca::scale`].
    ///
    /// # Errors
    /// As that, and if the rank exceeds the number of columns or would pass the default [`Budget`].
    pub fn pca_at(&self, rank: impl Into<Option<usize>>, standardize: bool) -> Result<Pca> {
        let d = self.column_ids().len();
        let rank = rank.into().unwrap_or((self.rank + usize::from(self.offsets_live)).min(d));
        ensure::rank(rank, 0, d)?;
        Budget::default().admit(&[8, d, rank + self.model.layout().slots()], "lower the rank")?;
        let completed = Completed::of(self)?;
        let divisor = (completed.rows.len() as f64 - 1.0).max(1.0);
        let (centers, scales): (Vec<f64>, Vec<f64>) =
            self.units.columns[..d].iter().map(|unit| (unit.center, unit.scale)).unzip();
        let (scales, spreads) = (Array1::from(scales), (&completed.squares / divisor).sqrt());
        let sds = &scales * &spreads;
        // Squares stay in range in this unit.
        let unit = if standardize { 1.0 } else { linalg::binary_scale(linalg::max_abs(&sds)) };
        let factor = |j: usize| match standardize {
            true => {
                if sds[j] > 0.0 {
                    spreads[j].recip()
                } else {
                    0.0
                }
            }
            false => scales[j] / unit,
        };
        let factors = Array1::from_shape_fn(d, factor);
        let (axes, energies) = completed.leading(rank, &factors)?;
        let (energies, total) =
            (energies * unit * unit, factors.pow2().dot(&completed.squares) * unit * unit);
        let mean = Array1::from(centers) + &completed.mean * &scales;
        let pca = Pca::of_energies(
            Subspace::from_directions(axes, rank),
            mean,
            standardize.then_some(sds),
            energies,
            total,
            divisor,
        );
        let is_numbered =
            self.column_ids().iter().zip(0..).all(|(id, j): (_, usize)| *id == Id::from(j));
        if is_numbered {
            Ok(pca)
        } else {
            pca.with_names(self.column_ids().iter().map(Id::to_string))
        }
    }
}

/// A cell of a completed row: its column, D, and how far it moves the signal.
type Move = (usize, f64, f64);

/// In standard units, over the rows that have a cell.
struct Completed<'a> {
    fit: &'a CompletionFit,
    rows: Vec<usize>,
    /// X, and each row's t and moves.
    heads: Array2<f64>,
    signals: Array2<f64>,
    moves: Vec<Vec<Move>>,
    /// The sum of C, each times the square of its row's share of gaps.
    doubt: Array2<f64>,
    /// For each column: its mean, its summed squares about that, and the noise within those.
    mean: Array1<f64>,
    squares: Array1<f64>,
    noise: Array1<f64>,
}

impl CompletionFit {
    /// A row's t and C, and its moves.
    fn completed_row(&self, i: usize, solved: Solved) -> (Array1<f64>, Array2<f64>, Vec<Move>) {
        let (layout, noise) = (self.model.layout(), &self.model.noise);
        let (k, slots, record) = (layout.rank, layout.slots(), &solved.record);
        let swapped = |a: usize| if a < k { a } else { 2 * k + 1 - a };
        let signal = Array1::from_shape_fn(slots, |a| record[swapped(a)]);
        let covariance = Array2::from_shape_fn((slots, slots), |(a, b)| {
            record[layout.at(swapped(a), swapped(b))] - signal[a] * signal[b]
        });
        let cells: Vec<(Entry, f64)> = self.lines.entries(i).zip(solved.errors).collect();
        let heaviest = cells.iter().fold(0.0, |most, cell| cell.0.weight.max(most));
        let mut moves = Vec::with_capacity(cells.len());
        for repeats in cells.chunk_by(|a, b| a.0.place == b.0.place) {
            let j = repeats[0].0.place as usize;
            let (variance, mut sums) = (noise.variances[j], [0.0; 2]);
            for &(entry, _) in
                repeats.iter().filter(|cell| !noise.is_wild(cell.0, variance, cell.1))
            {
                let share = entry.weight / heaviest * variance / (variance + entry.bar);
                sums = [sums[0] + share, sums[1] + share * entry.value];
            }
            if sums[0] > 0.0 {
                let (share, fitted) =
                    (sums[0].min(1.0), self.model.table.slice(s![j, ..slots]).dot(&signal));
                moves.push((j, share, share * (sums[1] / sums[0] - fitted)));
            }
        }
        (signal, covariance, moves)
    }

    /// Visits each of these rows so, in order, and holds only a few at a time.
    fn for_completed_rows(
        &self,
        rows: &[usize],
        mut visit: impl FnMut(Array1<f64>, Array2<f64>, Vec<Move>),
    ) -> Result<()> {
        for rows in rows.chunks(256) {
            let found = self.map_held_rows(rows, |i, solved| self.completed_row(i, solved))?;
            found
                .into_iter()
                .for_each(|(signal, covariance, moves)| visit(signal, covariance, moves));
        }
        Ok(())
    }
}

impl<'a> Completed<'a> {
    fn of(fit: &'a CompletionFit) -> Result<Self> {
        let rows: Vec<usize> =
            (0..fit.lines.len()).filter(|&i| !fit.lines.span(i).is_empty()).collect();
        ensure::at_least("rows with a cell", 1, rows.len())?;
        let (layout, d, n) = (fit.model.layout(), fit.column_ids().len(), rows.len() as f64);
        let (slots, table) = (layout.slots(), &fit.model.table);
        let heads = table.slice(s![..d, ..slots]).to_owned();
        let (mut signals, mut all_moves) = (Array2::zeros((rows.len(), slots)), Vec::new());
        let [mut moments, mut doubt] = [0; 2].map(|_| Array2::<f64>::zeros((slots, slots)));
        let [mut mean, mut squares, mut gaps] =
            [0.0, 0.0, n].map(|start| Array1::from_elem(d, start));
        let mut image = vec![0.0; slots];
        fit.for_completed_rows(&rows, |signal, covariance, moves| {
            for &(j, share, shift) in &moves {
                let head = &flat(&heads)[j * slots..][..slots];
                kernels::dots(&mut image, flat(&covariance), head);
                let (fitted, variance) =
                    (kernels::dot(head, flat(&signal)), kernels::dot(head, &image));
                mean[j] += shift / n;
                squares[j] += shift * (2.0 * fitted + shift) - share * (2.0 - share) * variance;
                gaps[j] -= share;
            }
            let missing = 1.0 - moves.iter().map(|cell| cell.1).sum::<f64>() / d as f64;
            doubt.scaled_add(missing * missing, &covariance);
            moments += &covariance;
            signals.row_mut(all_moves.len()).assign(&signal);
            all_moves.push(moves);
        })?;
        moments += &linalg::gram(signals.view());
        mean += &(heads.dot(&signals.sum_axis(Axis(0))) / n);
        // What is uncertain of a column counts as more noise in its gaps.
        let noise = Array1::from_shape_fn(d, |j| {
            let doubt = |((a, b), moment): ((usize, usize), &f64)| {
                moment * (table[(j, layout.at(a, b))] - heads[(j, a)] * heads[(j, b)])
            };
            gaps[j].max(0.0)
                * (fit.model.noise.fresh(j)
                    + moments.indexed_iter().map(doubt).sum::<f64>().max(0.0) / n)
        });
        squares += &((product(heads.view(), moments.view()) * &heads).sum_axis(Axis(1)) + &noise
            - mean.pow2() * n);
        squares.mapv_inplace(|square| square.max(0.0));
        Ok(Self { fit, rows, heads, signals, moves: all_moves, doubt, mean, squares, noise })
    }

    /// The summed squares and products, but for the rows' own covariances, times each column of `y`.
    fn certain_part(&self, y: &Array2<f64>) -> Array2<f64> {
        let (width, mut out) = (y.ncols(), y * &self.noise.view().insert_axis(Axis(1)));
        let mut along = product(self.signals.view(), product(self.heads.t(), y.view()).view());
        let (center, entries, sums) = (self.mean.dot(y), flat(y), flat_mut(&mut out));
        for (along, moves) in flat_mut(&mut along).chunks_exact_mut(width).zip(&self.moves) {
            kernels::add_scaled(along, -1.0, flat(&center));
            moves.iter().for_each(|&(j, _, shift)| {
                kernels::add_scaled(along, shift, &entries[j * width..][..width])
            });
            moves.iter().for_each(|&(j, _, shift)| {
                kernels::add_scaled(&mut sums[j * width..][..width], shift, along)
            });
        }
        out + product(self.heads.view(), product(self.signals.t(), along.view()).view())
    }

    /// Y' (the rows' own covariances) Y, for which each row is solved again.
    fn uncertain_part(&self, y: &Array2<f64>) -> Result<Array2<f64>> {
        let (whole, width, slots) =
            (product(self.heads.t(), y.view()), y.ncols(), self.heads.ncols());
        let piece = |part: std::ops::Range<usize>| {
            let mut sum = Array2::zeros((width, width));
            self.fit.for_completed_rows(&self.rows[part], |_, covariance, moves| {
                let mut left = whole.clone();
                for (j, share, _) in moves {
                    kernels::add_outer(
                        flat_mut(&mut left),
                        -share,
                        &flat(&self.heads)[j * slots..][..slots],
                        &flat(y)[j * width..][..width],
                    );
                }
                linalg::add_product(
                    sum.view_mut(),
                    1.0,
                    left.t(),
                    product(covariance.view(), left.view()).view(),
                );
            })?;
            Ok(sum)
        };
        parallel::reduce(
            0..self.rows.len(),
            self.rows.len() / 256,
            &piece,
            &|a: Result<Array2<f64>>, b| Ok(a? + b?),
        )
    }

    /// The leading axes, in columns, and their energies, once the columns are multiplied by `factors`.
    ///
    /// Among many columns, a search with the rows' covariances pooled finds the space to look in.
    fn leading(&self, rank: usize, factors: &Array1<f64>) -> Result<(Array2<f64>, Array1<f64>)> {
        const FEW_COLUMNS: usize = 96;
        let (d, down) = (factors.len(), factors.view().insert_axis(Axis(1)));
        let scaled = |vectors: ArrayView2<'_, f64>| {
            Array2::from_shape_fn(vectors.dim(), |(j, c)| vectors[(j, c)] * factors[j])
        };
        let mut basis = Array2::eye(d.min(FEW_COLUMNS));
        if d > FEW_COLUMNS {
            let search = LeadingSearch { dimension: d, count: rank, block: 8, tolerance: 1e-6 };
            let (_, found) = search.run(&|x, out| {
                let y =
                    scaled(ArrayView2::from_shape((x.len() / d, d), x).expect("whole vectors").t());
                let pooled = product(self.doubt.view(), product(self.heads.t(), y.view()).view());
                let image =
                    (self.certain_part(&y) + product(self.heads.view(), pooled.view())) * down;
                out.iter_mut().zip(image.t()).for_each(|(out, &entry)| *out = entry);
                Ok(())
            })?;
            let span = ndarray::concatenate![Axis(1), found.t(), scaled(self.heads.view())];
            basis = linalg::orthonormal_factor(span.view(), span.ncols().max(rank).min(d));
        }
        let y = scaled(basis.view());
        let small = product(y.t(), self.certain_part(&y).view()) + self.uncertain_part(&y)?;
        // By way of a root, so that small components keep their digits beside a large one.
        let (root, _) = linalg::gram_root(small.view(), 1e-14)?;
        let (mut energies, axes) = linalg::singular_pairs(root.view(), rank)?;
        energies.truncate(axes.nrows());
        energies.resize(rank, 0.0);
        Ok((product(basis.view(), axes.t()), energies.into()))
    }
}
