//! The surface that catches interactions: a Matern 3/2 kernel on the columns' ranks and the categories.
//!
//! It is carried by landmarks, which are spread evenly by a fixed sequence and are no training row. As
//! with a curve, its best line is taken off, so that the slopes stay the average ones.

use ndarray::{Array2, s};

use super::scaling::Scaling;
use super::spline::less_their_line;
use crate::data::Schema;
use crate::error::Result;
use crate::estimators::random_effects::rows::TaskRows;
use crate::linalg::kernels::{self, flat, flat_mut};
use crate::linalg::packs::{LANES, Pack};
use crate::linalg::{self, product};
use crate::shards::Peers;

/// One standard feature, as a coordinate that goes straight between these points.
#[derive(Clone, Debug)]
pub struct Input {
    pub feature: usize,
    pub values: Vec<f64>,
    pub coordinates: Vec<f64>,
}

#[derive(Clone, Debug)]
pub struct Surface {
    pub inputs: Vec<Input>,
    /// A row of coordinates for each.
    pub landmarks: Array2<f64>,
    /// From the kernel at each landmark, 1 and the features to the columns.
    pub map: Array2<f64>,
}

impl Input {
    /// The feature within its training range, and its coordinate.
    fn at(&self, x: f64) -> (f64, f64) {
        let last = self.values.len() - 1;
        let x = x.clamp(self.values[0], self.values[last]);
        let k = self.values[1..last].partition_point(|&value| value <= x);
        let share = (x - self.values[k]) / (self.values[k + 1] - self.values[k]);
        (x, self.coordinates[k] + share * (self.coordinates[k + 1] - self.coordinates[k]))
    }
}

#[inline(always)]
fn matern(squares: Pack) -> Pack {
    let r = (Pack::splat(3.0) * squares.max(Pack::ZERO)).map(f64::sqrt);
    (Pack::ONE + r) * (Pack::ZERO - r).exp()
}

/// Writes the kernel between each point and the landmarks into the start of its row.
fn write_kernel(points: &Array2<f64>, landmarks: &Array2<f64>, out: &mut Array2<f64>) {
    let squares = |of: &Array2<f64>| -> Vec<f64> {
        of.rows().into_iter().map(|row| kernels::square(flat(&row))).collect()
    };
    // Landmarks of zeros fill the last vector.
    let (count, width) = (landmarks.nrows(), landmarks.nrows().next_multiple_of(LANES));
    let mut padded = Array2::zeros((width, landmarks.ncols()));
    padded.slice_mut(s![..count, ..]).assign(landmarks);
    let (mut products, theirs, stride) =
        (product(points.view(), padded.t()), squares(&padded), out.ncols());
    let rows =
        flat_mut(&mut products).chunks_exact_mut(width).zip(flat_mut(out).chunks_exact_mut(stride));
    for ((row, out), own) in rows.zip(squares(points)) {
        kernels::vectorized(
            #[inline(always)]
            || {
                for (part, theirs) in row.chunks_exact_mut(LANES).zip(theirs.chunks_exact(LANES)) {
                    matern(
                        Pack::splat(own) + Pack::load(theirs) - Pack::splat(2.0) * Pack::load(part),
                    )
                    .store(part);
                }
            },
        );
        out[..count].copy_from_slice(&row[..count]);
    }
}

impl Surface {
    /// On these numbers, each with its sorted values, and on the schema's categories. `batches` visits
    /// the training rows. There is none for fewer than two columns.
    pub fn new(
        numbers: &[(usize, Vec<f64>)],
        (scaling, schema): (&Scaling, Option<&Schema>),
        landmarks: usize,
        batches: &mut dyn Iterator<Item = TaskRows>,
        peers: Peers<'_>,
    ) -> Result<Option<Self>> {
        /// The kernel's length, in standard deviations of a typical distance between rows.
        const LENGTH: f64 = 1.0;
        const RANKS: usize = 32;
        let is_used = |j: &usize| scaling.is_plain(*j);
        let categories = schema.into_iter().flat_map(Schema::spans).filter(|span| span.is_category);
        let categories: Vec<_> =
            categories.filter(|span| span.features.clone().all(|j| is_used(&j))).collect();
        let columns = numbers.len() + categories.len();
        if columns < 2 {
            return Ok(None);
        }
        let unit = (LENGTH * (columns as f64).sqrt()).recip();
        // Landmark i lies at i times an irrational step in each column, modulo 1.
        let ratio = (0..40).fold(2.0, |x: f64, _| (1.0 + x).powf(1.0 / (columns + 1) as f64));
        let lot =
            |i: usize, column: usize| (0.5 + i as f64 * ratio.powi(-1 - column as i32)).fract();
        let (mut inputs, mut places) = (Vec::new(), Vec::new());
        let shares: Vec<f64> = (0..=RANKS).map(|k| k as f64 / RANKS as f64).collect();
        for (column, (feature, sorted)) in numbers.iter().enumerate() {
            let quantiles = peers.quantiles(sorted, &shares)?;
            let ranks: Vec<(f64, f64)> =
                quantiles.iter().copied().zip(shares.iter().copied()).collect();
            let middle = |tied: &[(f64, f64)]| (tied[0].1 + tied[tied.len() - 1].1 - 1.0) / 2.0;
            let coordinate = |tied: &[(f64, f64)]| (tied[0].0, middle(tied) * 12f64.sqrt() * unit);
            let (values, coordinates) = ranks.chunk_by(|a, b| a.0 == b.0).map(coordinate).unzip();
            let input = Input { feature: *feature, values, coordinates };
            let quantile = |i: usize| quantiles[(lot(i, column) * RANKS as f64).round() as usize];
            places.extend((0..landmarks).map(|i| input.at(quantile(i)).1));
            inputs.push(input);
        }
        let shares = schema.map_or_else(Vec::new, Schema::shares);
        for (column, span) in (numbers.len()..).zip(categories) {
            // Rare levels get more than their share of the landmarks.
            let total: f64 = shares[span.features.clone()].iter().map(|share| share.sqrt()).sum();
            let mut below = 0.0;
            for j in span.features {
                let own = below..below + shares[j].sqrt() / total;
                places.extend(
                    (0..landmarks).map(|i| unit * f64::from(own.contains(&lot(i, column)))),
                );
                let values =
                    [0.0, 1.0].map(|x| (x - scaling.x_center[j]) * scaling.x_factor[j]).into();
                inputs.push(Input {
                    feature: scaling.offset() + j,
                    values,
                    coordinates: vec![0.0, unit],
                });
                below = own.end;
            }
        }
        let places =
            Array2::from_shape_fn((landmarks, inputs.len()), |(i, j)| places[j * landmarks + i]);
        Self::on(inputs, places, batches, peers).map(Some)
    }

    fn on(
        inputs: Vec<Input>,
        places: Array2<f64>,
        batches: &mut dyn Iterator<Item = TaskRows>,
        peers: Peers<'_>,
    ) -> Result<Self> {
        /// Keeps the kernel's factor finite where landmarks nearly meet.
        const JITTER: f64 = 1e-7;
        let is_first = |&i: &usize| (0..i).all(|k| places.row(k) != places.row(i));
        let distinct: Vec<usize> = (0..places.nrows()).filter(is_first).collect();
        let landmarks = Array2::from_shape_fn((distinct.len(), inputs.len()), |(i, j)| {
            places[(distinct[i], j)]
        });
        let (count, line) = (landmarks.nrows(), inputs.len() + 1);
        let mut surface = Self { inputs, landmarks, map: Array2::zeros((0, 0)) };
        // Only the products with the line are needed, and the count is among them.
        let mut gram = Array2::zeros((count + line, count + line));
        for rows in batches {
            let raw = surface.raw(&rows);
            linalg::add_product(
                gram.slice_mut(s![count.., ..]),
                1.0,
                raw.slice(s![.., count..]).t(),
                raw.view(),
            );
        }
        peers.sum(&mut [flat_mut(&mut gram)])?;
        let mut kernel = Array2::zeros((count, count));
        write_kernel(&surface.landmarks, &surface.landmarks, &mut kernel);
        kernel.diag_mut().mapv_inplace(|entry| entry + JITTER);
        let root = linalg::inverse_cholesky(kernel.view()).expect("a kernel is definite");
        surface.map = product(less_their_line(&gram, line)?.0.view(), root.t());
        Ok(surface)
    }

    /// A gap lies at its column's mean.
    fn raw(&self, rows: &TaskRows) -> Array2<f64> {
        let (count, n) = (self.landmarks.nrows(), rows.len());
        let mut points = Array2::zeros((n, self.inputs.len()));
        let mut raw = Array2::ones((n, count + 1 + self.inputs.len()));
        for ((i, j), point) in points.indexed_iter_mut() {
            (raw[(i, count + 1 + j)], *point) =
                self.inputs[j].at(rows.row(i)[self.inputs[j].feature]);
        }
        write_kernel(&points, &self.landmarks, &mut raw);
        raw
    }

    pub fn columns(&self, rows: &TaskRows) -> Array2<f64> {
        product(self.raw(rows).view(), self.map.view())
    }
}
