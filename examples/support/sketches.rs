//! The sketches by name, and the table of their components.

use subspaces::control::{Budget, MergeQuality};
use subspaces::online::{Covariance, FrequentDirections, IncrementalSvd, Pca};
use subspaces::prelude::*;

use super::cli::{self, Result, number};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Method {
    Covariance,
    IncrementalSvd,
    FrequentDirections,
}

/// Checkpoints hold this enum, so its variants keep their order.
#[derive(serde::Serialize, serde::Deserialize)]
pub enum AnySketch {
    Covariance(Box<Covariance>),
    IncrementalSvd(Box<IncrementalSvd>),
    FrequentDirections(Box<FrequentDirections>),
}

impl AnySketch {
    pub fn new(
        method: Method,
        dimension: usize,
        rank: usize,
        budget: Budget,
        standardize: bool,
    ) -> Result<Self> {
        // The builders share their settings, and no trait.
        macro_rules! built {
            ($builder:expr) => {
                $builder.budget(budget).standardize(standardize).build()?.into()
            };
        }
        Ok(match method {
            Method::Covariance => Self::Covariance(built!(Covariance::builder(dimension))),
            Method::IncrementalSvd => {
                Self::IncrementalSvd(built!(IncrementalSvd::builder(dimension, rank)))
            }
            Method::FrequentDirections => {
                Self::FrequentDirections(built!(FrequentDirections::builder(dimension, rank)))
            }
        })
    }

    pub fn get(&mut self) -> &mut dyn Sketch {
        match self {
            Self::Covariance(sketch) => sketch,
            Self::IncrementalSvd(sketch) => sketch,
            Self::FrequentDirections(sketch) => sketch,
        }
    }
}

impl Merge for AnySketch {
    fn merge(&mut self, other: &Self) -> subspaces::Result<MergeQuality> {
        match (self, other) {
            (Self::Covariance(ours), Self::Covariance(theirs)) => ours.merge(theirs),
            (Self::IncrementalSvd(ours), Self::IncrementalSvd(theirs)) => ours.merge(theirs),
            (Self::FrequentDirections(ours), Self::FrequentDirections(theirs)) => {
                ours.merge(theirs)
            }
            _ => Err(subspaces::Error::Custom("the sketches are of different kinds".to_owned())),
        }
    }
}

/// Enough rows for the sketches' fastest path, in at most 16 MiB.
pub fn default_batch(dimension: usize) -> usize {
    ((1 << 21) / dimension.max(1)).clamp(1, 8192)
}

/// One method's part of the table.
pub struct Components {
    pub method: String,
    pub variances: Vec<f64>,
    pub ratios: Option<Vec<f64>>,
    pub error_bound: Option<f64>,
    pub seconds: f64,
}

impl Components {
    pub fn of(method: String, pca: &Pca, error_bound: Option<f64>, seconds: f64) -> Self {
        // The bound is on energies, and the table is of variances.
        let error_bound = error_bound.map(|bound| {
            let (energy, variance) = (pca.energies()[0], pca.variances()[0]);
            if energy > 0.0 { bound / energy * variance } else { 0.0 }
        });
        Self {
            method,
            variances: pca.variances().to_vec(),
            ratios: Some(pca.variance_ratios().to_vec()),
            error_bound,
            seconds,
        }
    }
}

pub fn print_components(results: &[Components]) -> Result<()> {
    let rows = results.iter().flat_map(|result| {
        result.variances.iter().enumerate().map(|(i, &variance)| {
            let ratio = result.ratios.as_ref().map(|ratios| ratios[i]);
            vec![
                result.method.clone(),
                (i + 1).to_string(),
                number(variance),
                number(ratio),
                number(result.seconds),
                number(result.error_bound),
            ]
        })
    });
    cli::write_table(None, "method,component,variance,ratio,seconds,error_bound".split(','), rows)
}
