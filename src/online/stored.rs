//! The stored forms of the simple learners and their parts.

use serde::{Deserialize, Serialize};

use super::{Coreset, Fixed, Hedge, LearningRate, MassTree};
use crate::control::Budget;
use crate::error::{Result, ensure};
use crate::geometry::Subspace;
use crate::saved::{
    self, Generator, Matrix, Real, Stored, Vector, require, serde_via_stored, stored_forms,
};

stored_forms! {
    enum RateV1 { Fixed(Real), Anytime(Real) }

    pub(crate) struct MassTreeV1 {
        rate: RateV1,
        log_masses: Vector,
        losses: Vector,
        probabilities: Vector,
        rounds: u64,
        rate_sum: Real,
        expected_loss: Real,
    }

    pub(crate) struct CoresetV1 {
        rank: usize,
        oversampling: Real,
        staleness: Real,
        rng: Generator,
        rows: Matrix,
        weights: Vector,
        energy: Real,
        gram: Matrix,
        eigenvalues: Vector,
        eigenvectors: Matrix,
        decomposed_at: usize,
    }
}

serde_via_stored!(Fixed, MassTree, Hedge, Coreset);

impl Stored for Fixed {
    const NAME: &'static str = "Fixed";
    type Form = Subspace;

    fn store(&self) -> Subspace {
        self.subspace.clone()
    }

    fn restore(stored: Subspace) -> Result<Self> {
        Ok(Self::new(stored))
    }
}

impl Stored for MassTree {
    const NAME: &'static str = "MassTree";
    type Form = MassTreeV1;

    fn store(&self) -> Self::Form {
        let rate = match self.rate {
            LearningRate::Fixed(rate) => RateV1::Fixed(Real(rate)),
            LearningRate::Anytime(scale) => RateV1::Anytime(Real(scale)),
        };
        MassTreeV1 {
            rate,
            log_masses: Vector::of(&self.log_masses),
            losses: Vector::of(&self.losses),
            probabilities: Vector::of(&self.probabilities),
            rounds: self.rounds,
            rate_sum: Real(self.rate_sum),
            expected_loss: Real(self.expected_loss),
        }
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        let rate = match stored.rate {
            RateV1::Fixed(rate) => LearningRate::Fixed(rate.0),
            RateV1::Anytime(scale) => LearningRate::Anytime(scale.0),
        };
        ensure::positive("the learning rate", rate.at(1))?;
        let (experts, rounds) = (stored.log_masses.len(), saved::count(stored.rounds)?);
        let (log_masses, losses) =
            (stored.log_masses.sized(experts)?, stored.losses.non_negative(experts)?);
        require(
            (log_masses.iter().map(|mass| mass.exp()).sum::<f64>() - 1.0).abs() <= 1e-6,
            "masses that sum to 1",
        )?;
        require(losses.iter().all(|&loss| loss <= rounds as f64), "losses of at most 1 a round")?;
        Ok(Self {
            rate,
            log_masses,
            losses,
            probabilities: stored.probabilities.distribution(experts)?,
            rounds,
            rate_sum: stored.rate_sum.non_negative()?,
            expected_loss: stored.expected_loss.non_negative()?,
        })
    }
}

impl Stored for Hedge {
    const NAME: &'static str = "Hedge";
    type Form = MassTreeV1;

    fn store(&self) -> Self::Form {
        self.0.store()
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        MassTree::restore(stored).map(Self)
    }
}

impl Stored for Coreset {
    const NAME: &'static str = "Coreset";
    type Form = CoresetV1;

    fn store(&self) -> Self::Form {
        CoresetV1 {
            rank: self.rank,
            oversampling: Real(self.oversampling),
            staleness: Real(self.staleness),
            rng: Generator::of(&self.rng),
            rows: Matrix::of(&self.kept()),
            weights: Vector::of(&self.weights),
            energy: Real(self.energy),
            gram: Matrix::of(&self.gram),
            eigenvalues: Vector::of(&self.eigenvalues),
            eigenvectors: Matrix::of(&self.eigenvectors),
            decomposed_at: self.decomposed_at,
        }
    }

    fn restore(stored: Self::Form) -> Result<Self> {
        let (d, kept) = (stored.gram.rows, stored.rows.rows);
        let (gram, eigenvectors) = (stored.gram.gram(d)?, stored.eigenvectors.orthonormal(d)?);
        require(
            eigenvectors.is_square() && stored.decomposed_at <= kept,
            "a full decomposition of rows that were kept",
        )?;
        let empty = Self::builder(d, stored.rank)
            .oversampling(stored.oversampling.0)
            .staleness(stored.staleness.0)
            .budget(Budget::UNLIMITED)
            .build()?;
        let (rows, weights) = (stored.rows.into_rows(d)?, stored.weights.non_negative(kept)?);
        let energy: f64 = rows
            .chunks_exact(d)
            .zip(&weights)
            .map(|(row, weight)| weight * crate::linalg::kernels::square(row))
            .sum();
        require(saved::agree(energy, gram.diag().sum()), "the Gram matrix of the kept rows")?;
        Ok(Self {
            rng: stored.rng.restore()?,
            rows,
            weights,
            energy: stored.energy.non_negative()?,
            gram,
            eigenvalues: stored.eigenvalues.spectrum(d)?,
            eigenvectors,
            decomposed_at: stored.decomposed_at,
            ..empty
        })
    }
}
