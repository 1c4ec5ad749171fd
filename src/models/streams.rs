//! Streams of unit rows with a known subspace at every round.

use ndarray::{Array1, Array2, ArrayView2};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::population::SAMPLE_BUDGET;
use crate::data::column_of;
use crate::error::{Result, ensure};
use crate::geometry::{Subspace, gaussian};
use crate::linalg;

/// A source of rows, one a round. Rounds count from 0.
///
/// ```
/// use subspaces::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
/// use subspaces::models::{PlanarStream, StreamModel};
///
/// let stream = PlanarStream::new(5)?;
/// let rows = stream.sample(100, &mut Xoshiro256PlusPlus::seed_from_u64(1))?;
/// assert!(stream.subspace_at(0)?.total_loss(&rows)? < 1e-20);
/// # Ok::<(), subspaces::Error>(())
/// ```
pub trait StreamModel: Send + Sync {
    /// The number of entries in a row.
    fn dimension(&self) -> usize;

    /// The ground truth: the subspace that holds this round's row but for noise.
    ///
    /// # Errors
    /// If a setting is out of range.
    fn subspace_at(&self, round: usize) -> Result<Subspace>;

    /// The row of a round.
    ///
    /// # Errors
    /// If a setting is out of range.
    fn sample_row(&self, round: usize, rng: &mut dyn Rng) -> Result<Array1<f64>>;

    /// The first `rows` rounds, as `rows` x d.
    ///
    /// # Errors
    /// If they would fill over 16 GiB, or a draw fails.
    fn sample(&self, rows: usize, rng: &mut dyn Rng) -> Result<Array2<f64>> {
        SAMPLE_BUDGET.admit(&[rows, self.dimension()], "draw a row at a time with `sample_row`")?;
        let mut out = super::population::sample_zeros(rows, self.dimension())?;
        for (round, mut out) in out.rows_mut().into_iter().enumerate() {
            out.assign(&column_of(
                &self.sample_row(round, rng)?,
                "entries drawn",
                self.dimension(),
            )?);
        }
        Ok(out)
    }
}

fn unit(row: Array1<f64>) -> Array1<f64> {
    let length = linalg::length(&row);
    if length > 0.0 { row / length } else { row }
}

fn with_noise(signal: Array1<f64>, noise_sd: f64, rng: &mut dyn Rng) -> Result<Array1<f64>> {
    ensure::non_negative("noise_sd", noise_sd)?;
    Ok(unit(gaussian(signal.len(), rng) * noise_sd + signal))
}

/// A uniform unit vector of the subspace, plus noise on each entry, scaled to length 1.
fn draw_near(subspace: &Subspace, noise_sd: f64, rng: &mut dyn Rng) -> Result<Array1<f64>> {
    with_noise(subspace.basis().dot(&unit(gaussian(subspace.rank(), rng))), noise_sd, rng)
}

macro_rules! noise_setter {
    ($default:literal) => {
        #[doc = concat!("The standard deviation of the noise on each entry, before the row is scaled to length 1. Default ", $default, ".")]
        #[must_use]
        pub fn noise_sd(self, noise_sd: f64) -> Self {
            Self { noise_sd, ..self }
        }
    };
}

/// Rows from one fixed subspace.
///
/// The paper is
/// ["Online Low-Rank Approximation via Adaptive Spherical Partitioning"](https://openreview.net/forum?id=rCHZPRf6BH).
///
/// ```
/// use subspaces::models::PlanarStream;
/// use subspaces::prelude::*;
/// use subspaces::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
///
/// let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
/// let rows = PlanarStream::new(5)?.sample(100, rng)?;
/// assert!(Subspace::first_axes(5, 2)?.total_loss(&rows)? < 1e-12);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct PlanarStream {
    subspace: Subspace,
    noise_sd: f64,
}

impl PlanarStream {
    /// The online paper's stream of rows (x1, x2, 0, ..., 0).
    ///
    /// # Errors
    /// If the dimension is below 2.
    pub fn new(dimension: usize) -> Result<Self> {
        Subspace::first_axes(dimension, 2).map(Self::within)
    }

    /// Rows from any subspace.
    pub fn within(subspace: Subspace) -> Self {
        Self { subspace, noise_sd: 0.0 }
    }

    noise_setter!("0");
}

impl StreamModel for PlanarStream {
    fn dimension(&self) -> usize {
        self.subspace.dimension()
    }

    fn subspace_at(&self, _: usize) -> Result<Subspace> {
        Ok(self.subspace.clone())
    }

    fn sample_row(&self, _: usize, rng: &mut dyn Rng) -> Result<Array1<f64>> {
        draw_near(&self.subspace, self.noise_sd, rng)
    }
}

/// The online paper's clusters: rows take turns among random unit centres.
///
/// The paper is
/// ["Online Low-Rank Approximation via Adaptive Spherical Partitioning"](https://openreview.net/forum?id=rCHZPRf6BH).
///
/// ```
/// use subspaces::models::ClusteredStream;
/// use subspaces::prelude::*;
/// use subspaces::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
///
/// let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
/// let stream = ClusteredStream::new(5, 3, rng)?.noise_sd(0.01);
/// let rows = stream.sample(4, rng)?;
/// assert!(rows.row(3).dot(&stream.centers().row(0)) > 0.99); // The first centre's turn again.
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ClusteredStream {
    centers: Array2<f64>,
    noise_sd: f64,
}

impl ClusteredStream {
    /// Draws the centres.
    ///
    /// # Errors
    /// If the dimension or the number of clusters is 0, or the centres would pass the default budget.
    pub fn new(dimension: usize, clusters: usize, rng: &mut dyn Rng) -> Result<Self> {
        ensure::at_least("dimensions", 1, dimension)?;
        ensure::at_least("clusters", 1, clusters)?;
        crate::control::Budget::default().admit(&[clusters, dimension], "use fewer clusters")?;
        let mut centers = gaussian((clusters, dimension), rng);
        centers.rows_mut().into_iter().for_each(|mut center| center /= linalg::length(&center));
        Ok(Self { centers, noise_sd: 0.3 })
    }

    noise_setter!("0.3");

    /// The centres, one a row.
    pub fn centers(&self) -> ArrayView2<'_, f64> {
        self.centers.view()
    }
}

impl StreamModel for ClusteredStream {
    fn dimension(&self) -> usize {
        self.centers.ncols()
    }

    fn subspace_at(&self, _: usize) -> Result<Subspace> {
        Subspace::from_rows(&self.centers)
    }

    fn sample_row(&self, round: usize, rng: &mut dyn Rng) -> Result<Array1<f64>> {
        with_noise(self.centers.row(round % self.centers.nrows()).to_owned(), self.noise_sd, rng)
    }
}

/// Rows from a subspace that is drawn afresh at regular times, without end.
///
/// ```
/// use subspaces::models::SwitchingStream;
/// use subspaces::prelude::*;
/// use subspaces::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
///
/// let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
/// let stream = SwitchingStream::new(20, 2, 100, rng)?;
/// let first = stream.subspace_at(0)?;
/// assert!(first.sin_theta(&stream.subspace_at(99)?)? < 1e-12);
/// assert!(first.sin_theta(&stream.subspace_at(100)?)? > 0.5);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SwitchingStream {
    dimension: usize,
    rank: usize,
    period: usize,
    seed: u64,
    noise_sd: f64,
}

impl SwitchingStream {
    /// A new uniform subspace every `period` rounds.
    ///
    /// # Errors
    /// If the rank is not from 1 to the dimension, or the period is 0.
    pub fn new(dimension: usize, rank: usize, period: usize, rng: &mut dyn Rng) -> Result<Self> {
        ensure::dimension_and_rank(dimension, rank)?;
        ensure::at_least("rounds in a period", 1, period)?;
        Ok(Self { dimension, rank, period, seed: rng.next_u64(), noise_sd: 0.02 })
    }

    noise_setter!("0.02");

    fn subspace_of(&self, period: usize) -> Result<Subspace> {
        Subspace::random(
            self.dimension,
            self.rank,
            &mut Xoshiro256PlusPlus::seed_from_u64(self.seed.wrapping_add(period as u64)),
        )
    }
}

impl StreamModel for SwitchingStream {
    fn dimension(&self) -> usize {
        self.dimension
    }

    fn subspace_at(&self, round: usize) -> Result<Subspace> {
        self.subspace_of(round / self.period)
    }

    fn sample_row(&self, round: usize, rng: &mut dyn Rng) -> Result<Array1<f64>> {
        draw_near(&self.subspace_at(round)?, self.noise_sd, rng)
    }
}

/// Rows from a subspace that turns at a steady speed along a random geodesic.
///
/// ```
/// use subspaces::models::DriftingStream;
/// use subspaces::prelude::*;
/// use subspaces::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
///
/// let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
/// let stream = DriftingStream::new(20, 2, 0.001, rng)?;
/// let moved = stream.subspace_at(0)?.geodesic_distance(&stream.subspace_at(300)?)?;
/// assert!((moved - 0.3).abs() < 1e-9);
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct DriftingStream {
    start: Subspace,
    velocity: Array2<f64>,
    noise_sd: f64,
}

impl DriftingStream {
    /// `speed` is the geodesic distance moved in a round, in radians.
    ///
    /// # Errors
    /// If the rank is not from 1 to the dimension less 1, or the speed is negative or NaN.
    pub fn new(dimension: usize, rank: usize, speed: f64, rng: &mut dyn Rng) -> Result<Self> {
        ensure::at_least("dimensions", 2, dimension)?;
        ensure::rank(rank, 1, dimension - 1)?;
        ensure::non_negative("speed", speed)?;
        let start = Subspace::random(dimension, rank, rng)?;
        let heading = start.log(&Subspace::random(dimension, rank, rng)?)?;
        Ok(Self { velocity: &heading * (speed / linalg::length(&heading)), start, noise_sd: 0.02 })
    }

    noise_setter!("0.02");
}

impl StreamModel for DriftingStream {
    fn dimension(&self) -> usize {
        self.start.dimension()
    }

    fn subspace_at(&self, round: usize) -> Result<Subspace> {
        self.start.exp(&self.velocity * round as f64)
    }

    fn sample_row(&self, round: usize, rng: &mut dyn Rng) -> Result<Array1<f64>> {
        draw_near(&self.subspace_at(round)?, self.noise_sd, rng)
    }
}
