//! The checks of an online learner.

use ndarray::Array2;
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::cases::{Cause, all_close, awkward, expect, for_each_layout, ordinary, run_case};
use crate::data::{Batch, Row};
use crate::error::Result;
use crate::geometry::Subspace;
use crate::online::OnlineLearner;

const ROUNDS: usize = 30;

/// Checks the learners that `make` builds from a dimension and a rank. It must accept 3 and 1, and
/// build the same learner each time.
///
/// A learner must charge what it announced, succeed exactly when its `check` does, stay as it was
/// after a refusal, ignore the memory layout, and survive degenerate rows, extreme scales, weights
/// and gaps.
///
/// # Errors
/// [`Error::Conformance`](crate::Error::Conformance), naming the first case that fails.
pub fn check_learner<L: OnlineLearner>(make: impl Fn(usize, usize) -> Result<L>) -> Result<()> {
    run_case("impossible sizes", || {
        Cause::Rank.refuses(make(0, 0), "it accepts a dimension of 0")?;
        Cause::Rank.refuses(make(0, 1), "it accepts a dimension of 0")?;
        Cause::Rank.refuses(make(3, 4), "it accepts a rank above the dimension")?;
        let empty = Cause::Rank.allows(make(3, 0))?;
        expect(empty.is_none_or(|learner| learner.rank() == 0), "it turns a rank of 0 into another")
    })?;
    run_case("ordinary rows", || {
        let rows = ordinary(ROUNDS, 3, 1);
        let losses = |rows: Batch<'_>| {
            let mut learner = make(3, 1)?;
            rows.rows().map(|row| learner.observe_row(row)).collect::<Result<Vec<f64>>>()
        };
        let expected = losses(Batch::new(&rows)?)?;
        for_each_layout(rows.view(), |rows| {
            expect(all_close(&expected, &losses(rows)?), "the memory layout changes the losses")
        })
    })?;
    for (dimension, rank) in [(1, 1), (3, 1), (3, 2), (2, 2)]
        .into_iter()
        .filter(|&(dimension, rank)| make(dimension, rank).is_ok())
    {
        let plain = ordinary(ROUNDS, dimension, 2);
        let play = |name: &str, rows: Batch<'_>| {
            run_case(&format!("{name}, at dimension {dimension} and rank {rank}"), || {
                check_rounds(make(dimension, rank)?, make(dimension, rank)?, rows)
            })
        };
        for (name, rows) in awkward(&plain) {
            play(name, Batch::new(&rows)?)?;
        }
        let gappy = Array2::from_shape_fn(plain.dim(), |(i, j)| {
            if (i * i + j) % 5 == 0 || i % 7 == 3 { f64::NAN } else { plain[(i, j)] }
        });
        let weights = ordinary(ROUNDS, dimension, 3).mapv(|value| (2.0 * value).max(0.0));
        play("gaps", Batch::with_gaps(&gappy)?)?;
        play("row weights", Batch::new(&plain)?.with_weights(&weights.column(0))?)?;
        play("entry weights", Batch::new(&plain)?.with_entry_weights(&weights)?)?;
    }
    Ok(())
}

/// `twin` learns only the rows that `learner` accepts, and is asked nothing.
fn check_rounds<L: OnlineLearner>(mut learner: L, mut twin: L, rows: Batch<'_>) -> Result<()> {
    let (d, k) = (learner.dimension(), learner.rank());
    let is_sound = |subspace: Subspace| {
        subspace.dimension() == d
            && subspace.rank() <= k
            && crate::linalg::orthonormality_error(subspace.basis()) < 1e-9
    };
    let (too_long, rng) = (vec![0.1; d + 1], &mut Xoshiro256PlusPlus::seed_from_u64(0));
    // For a learner that centres, rounding is on the scale of earlier rows too.
    let mut scale = 0.0f64;
    for row in rows.rows() {
        scale = scale.max(row.energy());
        let wrong = Row::new(&too_long)?;
        for outcome in
            [learner.check(wrong), learner.expected_loss(wrong).map(drop), learner.learn(wrong)]
        {
            Cause::Size.refuses(outcome, "it accepts a row of the wrong length")?;
        }
        expect(
            is_sound(learner.subspace()) && is_sound(learner.sample(rng)),
            "its subspace is not orthonormal, or has the wrong shape",
        )?;
        expect(
            Cause::Awkward.allows(learner.fill_row(row))?.is_none_or(|filled| {
                filled.len() == d && filled.iter().all(|value| value.is_finite())
            }),
            "a filled row is not finite",
        )?;
        expect(
            Cause::Awkward
                .allows(learner.score_row(row))?
                .flatten()
                .is_none_or(|found| found.score().is_finite()),
            "a score is not finite",
        )?;

        let (verdict, announced) = (learner.check(row), learner.expected_loss(row));
        let charged = Cause::Awkward.allows(learner.observe_row(row))?;
        expect(
            verdict.is_ok() == charged.is_some(),
            "`check` and `observe` disagree on whether a row is acceptable",
        )?;
        if let Some(charged) = charged {
            let close = |other: f64| {
                (other - charged).abs() <= 1e-9 * charged.max(scale) + f64::MIN_POSITIVE
            };
            expect(charged.is_finite() && charged >= 0.0, "a loss is negative or not finite")?;
            expect(close(announced?), "`observe` charges another loss than `expected_loss` gave")?;
            expect(
                close(twin.expected_loss(row)?),
                "a refused row changed its state, or `learn` differs from `observe`",
            )?;
            twin.learn(row)?;
        }
        expect(
            learner.regret_bound().is_none_or(|bound| bound.regret(1.0).is_finite()),
            "its bound is not finite",
        )?;
    }
    Ok(())
}

/// Checks that a learner's loss is a squared distance to a subspace that was fixed beforehand.
///
/// From one state, the losses that it is charged on the d vectors of an orthonormal basis must sum
/// to d less the mean rank of its samples. A learner that looked at the row would pay less. This
/// does not apply to learners that centre or rescale rows. Any bound that it reports must also
/// hold on rows along one line, for as long as it takes to learn that line.
///
/// # Errors
/// [`Error::Conformance`](crate::Error::Conformance), naming the first case that fails.
pub fn check_losses<L: OnlineLearner>(make: impl Fn(usize, usize) -> Result<L>) -> Result<()> {
    const SAMPLES: usize = 2000;
    let (rows, rng) = (ordinary(ROUNDS, 3, 4), &mut Xoshiro256PlusPlus::seed_from_u64(0));
    for (rank, rounds) in [(1, 0), (1, 1), (1, ROUNDS), (2, 1), (2, ROUNDS)]
        .into_iter()
        .filter(|&(rank, _)| rank == 1 || make(3, rank).is_ok())
    {
        run_case(&format!("an orthonormal basis after {rounds} rows, at rank {rank}"), || {
            let trained = || {
                let mut learner = make(3, rank)?;
                rows.rows()
                    .into_iter()
                    .take(rounds)
                    .try_for_each(|row| learner.observe(row).map(drop))
                    .map(|()| learner)
            };
            let basis = Subspace::random(3, 3, rng)?;
            let total = basis
                .basis()
                .columns()
                .into_iter()
                .map(|axis| trained()?.observe(axis))
                .sum::<Result<f64>>()?;
            let learner = trained()?;
            let ranks: ndarray::Array1<f64> =
                (0..SAMPLES).map(|_| learner.sample(rng).rank() as f64).collect();
            // Five standard errors, and room for a rank too rare to have been drawn.
            let allowed = 5.0 * ranks.std(1.0) / (SAMPLES as f64).sqrt()
                + if rank == 1 { 1e-9 } else { 10.0 / SAMPLES as f64 };
            expect(
                (total - (3.0 - ranks.sum() / SAMPLES as f64)).abs() <= allowed,
                "its losses do not sum to the dimension less its samples' mean rank",
            )
        })?;
    }
    [[0.0, 0.6, 0.8], [0.8, -0.6, 0.0]]
        .into_iter()
        .try_for_each(|line| run_case("rows along one line", || check_bound(make(3, 1)?, line)))
}

/// The best line loses nothing here, so the regret is the loss. The rounds go on for as long as the
/// learner keeps losing, since any claim holds for a while.
fn check_bound<L: OnlineLearner>(mut learner: L, line: [f64; 3]) -> Result<()> {
    const MOST_ROUNDS: usize = 4000;
    let (mut losses, mut total, mut halfway) = (Vec::new(), 0.0, 0.0);
    for round in 1..=MOST_ROUNDS {
        let loss = learner.observe(line)?;
        total += loss;
        losses.push(loss);
        let Some(bound) = learner.regret_bound().map(|bound| bound.regret(0.0)) else {
            return Ok(());
        };
        expect(total <= bound + 1e-9, "its regret exceeds its bound")?;
        if round >= ROUNDS && loss <= losses[0] / 2.0 {
            return Ok(());
        }
        if round == MOST_ROUNDS / 2 {
            halfway = bound - total;
        } else if round == MOST_ROUNDS && loss >= 0.99 * losses[0] && loss > 1e-9 {
            expect(
                bound - total >= halfway,
                "it does not learn, so its regret will exceed its bound",
            )?;
        }
    }
    Ok(())
}
