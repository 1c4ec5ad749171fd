//! How the sensors' distances from their anchors go together, in either form.

use ndarray::{Array2, aview1};

use super::dense::Inverse;
use super::dynamics::{Precision, Successions};
use super::factored::PairSketch;
use super::sums::RowSums;
use super::tuning::Tuning;
use crate::error::Result;
use crate::linalg;

/// Weighted sums of the distances' squares.
#[derive(Clone, Debug)]
pub(super) enum Relations {
    Dense {
        weight: f64,
        squares: Array2<f64>,
    },
    /// Of each distance paired with itself.
    LowRank(PairSketch),
}

impl Relations {
    /// Of no rows, in the form of a model's sums.
    pub(super) fn like(sums: &RowSums) -> Self {
        let size = sums.coefficients();
        match sums {
            RowSums::Dense(_) => Self::Dense { weight: 0.0, squares: Array2::zeros((size, size)) },
            RowSums::LowRank(sums) => {
                Self::LowRank(PairSketch::new(sums.own.ncols(), size.div_ceil(2)))
            }
        }
    }

    pub(super) fn weight(&self) -> f64 {
        match self {
            Self::Dense { weight, .. } | Self::LowRank(PairSketch { weight, .. }) => *weight,
        }
    }

    /// Takes in samples that each stand for so many rows. On failure the sums are spoilt.
    pub(super) fn add(&mut self, samples: &[&[f64]], rows: f64) -> Result<()> {
        match self {
            _ if samples.is_empty() => {}
            Self::Dense { weight, squares } => {
                let shape = (samples.len(), squares.ncols());
                let block = Array2::from_shape_fn(shape, |(i, j)| samples[i][j]);
                squares.scaled_add(rows, &linalg::gram(block.view()));
                *weight += rows * samples.len() as f64;
            }
            Self::LowRank(sums) => {
                // With its mirror image each has a mean of 0, so the sketch's centring takes nothing away.
                let mirrored = |u: &&[f64]| {
                    let (u, minus) = (aview1(u), -&aview1(u));
                    ndarray::concatenate![ndarray::Axis(0), u, u, minus, minus]
                };
                let entries = samples.iter().flat_map(mirrored).collect();
                let weights = vec![rows / 2.0; 2 * samples.len()];
                sums.add(Successions { entries, weights, doubts: Vec::new() })?;
            }
        }
        Ok(())
    }

    pub(super) fn merge(&mut self, other: &Self) -> Result<()> {
        match (self, other) {
            (Self::Dense { weight, squares }, Self::Dense { weight: more, squares: others }) => {
                *weight += more;
                *squares += others;
            }
            (Self::LowRank(sums), Self::LowRank(other)) => sums.merge(other)?,
            _ => unreachable!("a monitor keeps one form"),
        }
        Ok(())
    }

    /// Slow sensors go together by chance, so each keeps a share of its variance as its own.
    pub(super) fn solve(&self, tuning: &Tuning) -> Result<Box<dyn Precision>> {
        Ok(match self {
            Self::Dense { weight, squares } => {
                let mut covariance = squares / weight.max(1.0);
                covariance.diag_mut().mapv_inplace(|variance| variance * (1.0 + tuning.loose));
                Box::new(Inverse::of(covariance, tuning)?)
            }
            Self::LowRank(sums) => Box::new(sums.of_last(tuning.loose, tuning)?),
        })
    }
}
