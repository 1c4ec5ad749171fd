//! The stored forms of the sketches.

use ndarray::s;
use serde::{Deserialize, Serialize};

use super::engine::LowRank;
use super::spectrum::Spectrum;
use super::tally::StreamTally;
use super::{Covariance, FrequentDirections, IncrementalSvd, Pca, Sketch, SketchLearner};
use crate::centering::RunningMean;
use crate::error::{Result, ensure};
use crate::geometry::Subspace;
use crate::linalg::SINGLE_ERROR;
use crate::saved::{
    self, Matrix, Migrate, Real, Stored, Vector, require, serde_via_stored, stored_forms,
};

stored_forms! {
    struct TallyV1 {
        center: bool,
        memory: Real,
        rows: u64,
        weight: Real,
        overlap: Real,
        energy: Real,
        mean: Vector,
        mean_rest: Vector,
    }

    pub(crate) struct CovarianceV1 { tally: TallyV1, lower_triangle: Vector }

    pub(crate) struct LowRankV1 {
        tally: TallyV1,
        energies: Vector,
        rows: Matrix,
        mixing: Matrix,
        steps: u64,
        shrinkage: Option<Real>,
    }

    pub(crate) struct PcaV1 {
        subspace: Subspace,
        mean: Vector,
        energies: Vector,
        total_energy: Real,
        divisor: Real,
    }

    pub(crate) struct CovarianceV2 { sums: CovarianceV1, squares: Option<Vector>, single: bool }

    pub(crate) struct LowRankV2 {
        tally: TallyV1,
        squares: Option<Vector>,
        energies: Vector,
        rows: Matrix,
        mixing: Matrix,
        steps: u64,
        slack: usize,
        shrinkage: Vector,
    }

    pub(crate) struct PcaV2 { components: PcaV1, scale: Option<Vector> }

    pub(crate) struct PcaV3 { scaled: PcaV2, names: Option<Vec<String>> }

    pub(crate) struct SketchLearnerV1<S> { sketch: S, rank: usize }
}

impl Migrate<CovarianceV2> for CovarianceV1 {
    fn migrate(self) -> Result<CovarianceV2> {
        Ok(CovarianceV2 { sums: self, squares: None, single: false })
    }
}

impl Migrate<LowRankV2> for LowRankV1 {
    fn migrate(self) -> Result<LowRankV2> {
        let Self { tally, energies, rows, mixing, steps, shrinkage } = self;
        let (slack, shrinkage) =
            ((energies.len() / 2).max(4), Vector::of(&shrinkage.map(|real| real.0)));
        Ok(LowRankV2 { tally, squares: None, energies, rows, mixing, steps, slack, shrinkage })
    }
}

impl Migrate<PcaV3> for PcaV1 {
    fn migrate(self) -> Result<PcaV3> {
        PcaV2 { components: self, scale: None }.migrate()
    }
}

impl Migrate<PcaV3> for PcaV2 {
    fn migrate(self) -> Result<PcaV3> {
        Ok(PcaV3 { scaled: self, names: None })
    }
}

impl TallyV1 {
    fn of(tally: &StreamTally) -> Self {
        Self {
            center: tally.center,
            memory: Real(tally.memory),
            rows: tally.rows,
            weight: Real(tally.weight),
            overlap: Real(tally.overlap),
            energy: Real(tally.energy),
            mean: Vector::of(&tally.mean.main),
            mean_rest: Vector::of(&tally.mean.rest),
        }
    }

    fn restore(self, squares: Option<Vector>) -> Result<StreamTally> {
        let d = self.mean.len();
        ensure::at_least("features", 1, d)?;
        ensure::fraction("memory", self.memory.0)?;
        require((self.rows == 0) == (self.weight.0 == 0.0), "a weight for the rows counted")?;
        let (mean, mean_rest) = (self.mean.sized(d)?, self.mean_rest.sized(d)?);
        require(
            self.center || mean.iter().chain(&mean_rest).all(|&entry| entry == 0.0),
            "no mean without centring",
        )?;
        let squares = squares.map(|squares| squares.non_negative(d)).transpose()?;
        require(
            squares.iter().all(|squares| saved::agree(squares.iter().sum(), self.energy.0)),
            "columns whose energies sum to the total",
        )?;
        Ok(StreamTally {
            squares,
            center: self.center,
            memory: self.memory.0,
            rows: saved::count(self.rows)?,
            weight: self.weight.non_negative()?,
            overlap: self.overlap.non_negative()?,
            energy: self.energy.non_negative()?,
            mean: RunningMean { main: mean, rest: mean_rest },
        })
    }
}

impl LowRankV2 {
    fn of(sketch: &LowRank) -> Self {
        let Spectrum { energies, rows, used, mixing, steps, slack, .. } = &sketch.spectrum;
        Self {
            tally: TallyV1::of(&sketch.tally),
            energies: Vector::of(energies),
            rows: Matrix::of(&rows.slice(s![..*used, ..])),
            mixing: Matrix::of(&mixing.slice(s![..energies.len(), ..*used])),
            steps: *steps,
            slack: *slack,
            squares: sketch.tally.squares.as_ref().map(Vector::of),
            shrinkage: Vector::of(&sketch.shrinkage),
        }
    }

    fn restore(self, shrinks: bool) -> Result<LowRank> {
        let (tally, l, used) =
            (self.tally.restore(self.squares)?, self.energies.len(), self.rows.rows);
        let (rows, mixing) =
            (self.rows.with_columns(tally.dimension())?, self.mixing.with_columns(used)?);
        require(
            (1..=tally.dimension().min(used)).contains(&l) && mixing.nrows() == l,
            "an axis for each energy",
        )?;
        let shrinkage = self.shrinkage.non_negative(LowRank::shrinkages(&tally, shrinks))?;
        require((1..=4 * l + 16).contains(&self.slack), "room for a few rows for each axis")?;
        let mut spectrum = Spectrum::with_slack(tally.dimension(), l, self.slack);
        (spectrum.energies, spectrum.used, spectrum.steps) =
            (self.energies.spectrum(l)?, used, saved::count(self.steps)?);
        require(spectrum.has_room(), "no more stored rows than steps")?;
        spectrum.rows.slice_mut(s![..used, ..]).assign(&rows);
        spectrum.mixing.slice_mut(s![..l, ..used]).assign(&mixing);
        require(
            self.steps > 0 || mixing == ndarray::Array2::<f64>::eye(l),
            "axes that are formed after a block",
        )?;
        saved::require_orthonormal_rows(&spectrum.axes(l))?;
        let least = shrinkage.iter().copied().reduce(f64::min).filter(|_| tally.squares.is_none());
        let (held, total) =
            (spectrum.energies.iter().sum::<f64>() + least.unwrap_or(0.0), tally.total());
        require(held <= total || saved::agree(held, total), "no more energy than the rows had")?;
        Ok(LowRank { tally, spectrum, shrinkage })
    }
}

serde_via_stored!(
    Covariance after [CovarianceV1],
    IncrementalSvd after [LowRankV1],
    FrequentDirections after [LowRankV1],
    Pca after [PcaV1, PcaV2],
    SketchLearner<S: Sketch>,
);

impl Stored for Covariance {
    const NAME: &'static str = "Covariance";
    type Form = CovarianceV2;

    fn store(&self) -> Self::Form {
        let lower = self.gram.indexed_iter().filter(|((i, j), _)| j <= i).map(|(_, value)| value);
        CovarianceV2 {
            sums: CovarianceV1 {
                tally: TallyV1::of(&self.tally),
                lower_triangle: Vector::of(lower),
            },
            squares: self.tally.squares.as_ref().map(Vector::of),
            single: self.single,
        }
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        let CovarianceV2 { sums: stored, squares, single } = stored;
        let tally = stored.tally.restore(squares)?;
        let d = tally.dimension();
        let lower = stored.lower_triangle.sized(d.saturating_mul(d + 1) / 2)?;
        let gram = ndarray::Array2::from_shape_fn((d, d), |(i, j)| {
            if j <= i { lower[i * (i + 1) / 2 + j] } else { 0.0 }
        });
        saved::require_gram(&gram)?;
        let trace = gram.diag().sum();
        require(
            saved::agree(trace, tally.energy)
                || (single && (trace - tally.energy).abs() <= SINGLE_ERROR * trace),
            "a matrix whose trace is the rows' energy",
        )?;
        Ok(Self { tally, gram, single })
    }
}

impl Stored for IncrementalSvd {
    const NAME: &'static str = "IncrementalSvd";
    type Form = LowRankV2;

    fn store(&self) -> Self::Form {
        LowRankV2::of(&self.0)
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        stored.restore(false).map(Self)
    }
}

impl Stored for FrequentDirections {
    const NAME: &'static str = "FrequentDirections";
    type Form = LowRankV2;

    fn store(&self) -> Self::Form {
        LowRankV2::of(&self.0)
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        stored.restore(true).map(Self)
    }
}

impl Stored for Pca {
    const NAME: &'static str = "Pca";
    type Form = PcaV3;

    fn store(&self) -> Self::Form {
        let components = PcaV1 {
            subspace: self.subspace.clone(),
            mean: Vector::of(&self.mean),
            energies: Vector::of(&self.energies),
            total_energy: Real(self.total_energy),
            divisor: Real(self.divisor),
        };
        let scaled = PcaV2 { components, scale: self.scale.as_ref().map(Vector::of) };
        PcaV3 { scaled, names: self.names.clone() }
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        let PcaV3 { scaled: PcaV2 { components: stored, scale }, names } = stored;
        require(
            names.iter().all(|names| names.len() == stored.mean.len()),
            "a name for each column",
        )?;
        let scale =
            scale.map(|scale| scale.non_negative(stored.subspace.dimension())).transpose()?;
        let energies = ndarray::Array1::from(stored.energies.non_negative(stored.subspace.rank())?);
        require(
            stored.divisor.0 > 0.0 && energies.sum() <= stored.total_energy.0,
            "a positive divisor, and energies within their total",
        )?;
        Ok(Self {
            mean: stored.mean.array(stored.subspace.dimension())?,
            scale: scale.map(Into::into),
            subspace: stored.subspace,
            energies,
            total_energy: stored.total_energy.0,
            divisor: stored.divisor.0,
            names,
        })
    }
}

impl<S: Sketch + Clone> Stored for SketchLearner<S> {
    const NAME: &'static str = "SketchLearner";
    type Form = SketchLearnerV1<S>;

    fn store(&self) -> Self::Form {
        SketchLearnerV1 { sketch: self.sketch.clone(), rank: self.rank }
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        Self::new(stored.sketch, stored.rank)
    }
}
