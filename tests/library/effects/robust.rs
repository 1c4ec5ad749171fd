//! Targets with outliers.

use subspaces::estimators::*;
use subspaces::models::Family;

use super::made::*;
use crate::common::*;

#[test]
fn a_typo_barely_moves_a_robust_fit_and_is_named_by_both() {
    for (seed, typo) in [(8, 300.0), (9, 1e4), (10, -1e12), (11, 1e40)] {
        let mut data = made(20, 10, &[2.0, 0.5], &mut rng(seed));
        let clean = data.forecasts().mean;
        data.y[44] = typo;
        let [plain, robust] = [Family::Gaussian, Family::Robust]
            .map(|family| RandomEffects::new().family(family).fit(&data.tasks()).unwrap());
        let moved = rms(&(robust.predict(&data.x, &data.ids).unwrap() - &clean));
        assert!(robust.report().converged() && moved < 0.2, "{typo}: {moved}");
        for fit in [plain, robust] {
            assert_eq!(
                fit.outliers(&data.tasks())
                    .unwrap()
                    .iter()
                    .map(|outlier| outlier.row)
                    .collect::<Vec<_>>(),
                [44]
            );
        }
    }
}

#[test]
fn the_tails_are_fitted_and_robust_intervals_cover() {
    let rng = &mut rng(11);
    for (noise, range) in [
        (subspaces::models::Noise::StudentT(3.0), 2.5..4.5),
        (subspaces::models::Noise::Gaussian, 15.0..101.0),
    ] {
        let population = population(3, 1, rng).noise(noise);
        let fit = RandomEffects::new()
            .family(Family::Robust)
            .fit(&draw(&population, 150, 20, rng).tasks)
            .unwrap();
        let coverage =
            evaluate(&fit, &draw(&population, 100, 20, rng).tasks, 8).unwrap().coverage90.unwrap();
        assert!(
            range.contains(&fit.summary().degrees_of_freedom.unwrap())
                && (0.87..0.94).contains(&coverage),
            "{}",
            fit.summary()
        );
    }
}

#[test]
fn the_robust_family_passes_the_conformance_suite() {
    subspaces::conformance::check_estimator(&RandomEffects::new().family(Family::Robust).rank(1))
        .unwrap();
}
