//! The kernels that solve many short lines, against obvious loops, on every instruction set.

use approx::assert_abs_diff_eq;
use ndarray::{Array1, Array2, Axis, s};
use pulp::Arch;

use super::kernels::{CHOSEN, flat, flat_mut};
use super::packs::{LANES, Pack, lane};
use super::*;

fn made(rows: usize, columns: usize, seed: usize) -> Array2<f64> {
    Array2::from_shape_fn((rows, columns), |(i, j)| ((i * i + 7 * j * (i + 1) + seed) as f64).sin())
}

fn on_each_set(check: impl Fn()) {
    let mut sets = vec![Arch::new(), Arch::Scalar];
    #[cfg(target_arch = "x86_64")]
    sets.extend(pulp::x86::V3::try_new().map(Arch::V3));
    for set in sets {
        CHOSEN.set(Some(set));
        check();
    }
    CHOSEN.set(None);
}

#[test]
fn picked_rows_are_added_and_multiplied() {
    on_each_set(|| {
        for (packs, count) in (1..27).zip([0, 1, 2, 3, 4, 5, 6, 9].into_iter().cycle()) {
            let (width, table) = (packs * LANES, made(5, (packs + 2) * LANES, 1));
            let rows: Vec<u32> = (0..count).map(|i| i * 3 % 5).collect();
            let picked =
                Picked { table: flat(&table), stride: table.ncols(), rows: &rows }.skip(LANES);
            let numbers: Vec<usize> = rows.iter().map(|&i| i as usize).collect();
            let dense = table.select(Axis(0), &numbers).slice_move(s![.., LANES..LANES + width]);
            let (weights, x) = (
                made(1, rows.len(), 2).remove_axis(Axis(0)),
                made(1, width, 3).remove_axis(Axis(0)),
            );
            let (mut sum, mut products) = (x.clone(), Array1::zeros(rows.len()));
            picked.add_to(flat_mut(&mut sum), flat(&weights));
            picked.dots(flat_mut(&mut products), flat(&x));
            assert_abs_diff_eq!(sum, weights.dot(&dense) + &x, epsilon = 1e-12);
            assert_abs_diff_eq!(products, dense.dot(&x), epsilon = 1e-12);
        }
    });
}

#[test]
fn rows_go_into_lanes_and_come_back() {
    on_each_set(|| {
        let (rows, mut packs) = (made(LANES, 24, 4), vec![Pack::ZERO; 24]);
        into_lanes(flat(&rows), &mut packs);
        assert!((0..LANES).all(|i| lane(&packs, i).eq(rows.row(i).iter().copied())));
        let mut back = Array2::zeros(rows.dim());
        out_of_lanes(&packs, flat_mut(&mut back));
        assert_eq!(back, rows);
    });
}

#[test]
fn packed_systems_give_each_lane_its_own_gaussian() {
    on_each_set(|| {
        for size in 1..14 {
            let mut systems = PackedSystems::new(size);
            // The second round meets what the first left behind.
            for round in 0..2 {
                let system = |i: usize| {
                    (
                        gram(made(size, size, i + round).view()) + Array2::<f64>::eye(size),
                        made(size, 1, i),
                    )
                };
                for (i, (matrix, vector)) in (0..LANES).map(system).enumerate() {
                    for (a, b) in (0..size).flat_map(|a| (0..=a).map(move |b| (a, b))) {
                        systems.matrix[triangle(a) + b].0[i] = matrix[(a, b)];
                        systems.vector[a].0[i] = vector[(a, 0)];
                    }
                }
                systems.solve();
                for (i, (matrix, vector)) in (0..LANES).map(system).enumerate() {
                    let mean = Array2::from_shape_fn((size, 1), |(a, _)| systems.vector[a].0[i]);
                    let moments = Array2::from_shape_fn((size, size), |(a, b)| {
                        systems.matrix[triangle(a.max(b)) + a.min(b)].0[i]
                    });
                    assert_abs_diff_eq!(matrix.dot(&mean), vector, epsilon = 1e-12);
                    assert_abs_diff_eq!(
                        matrix.dot(&(moments - mean.dot(&mean.t()))),
                        Array2::eye(size),
                        epsilon = 1e-12
                    );
                    let determinant = eigen(matrix.view()).unwrap().values.product();
                    assert_abs_diff_eq!(
                        lane(&systems.pivots, i).product::<f64>().powi(2) * determinant,
                        1.0,
                        epsilon = 1e-11
                    );
                }
            }
        }
    });
}

#[test]
fn gradients_reach_the_minimum_and_report_it() {
    on_each_set(|| {
        let (table, rows) = (made(11, 16, 5) * 0.3, Vec::from_iter(0..11));
        let (extras, mut x) = (Array1::linspace(0.0, 9.0, 11), made(1, 16, 6).remove_axis(Axis(0)));
        let picked = Picked { table: flat(&table), stride: 16, rows: &rows };
        let reported = Gradients::new(16).improve(flat_mut(&mut x), picked, flat(&extras), 40);
        let scores = table.dot(&x);
        assert_abs_diff_eq!(x, (1.0 + &extras * (1.0 - &scores)).dot(&table), epsilon = 1e-9);
        let objective =
            x.dot(&x) + (1.0 + &extras).dot(&(1.0 - &scores).pow2()) - scores.dot(&scores);
        assert_abs_diff_eq!(reported, objective, epsilon = 1e-9);
    });
}
