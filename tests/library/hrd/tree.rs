//! Polar boxes, the tree, and the geometric lemmas.

use std::f64::consts::PI;

use ndarray::{Array1, Array2};
use proptest::prelude::{any, prop_assert, prop_assert_eq, proptest};
use rand::RngExt;
use subspaces::online::hrd::*;
use subspaces::prelude::*;

use crate::common::*;

/// A unit vector. One in three has zero entries, which puts it on a pole or an edge.
pub fn point(d: usize, rng: &mut Generator) -> Array1<f64> {
    let (mut x, sparse, kept) = (normal(d, rng), rng.random_bool(0.33), rng.random_range(0..d));
    x.indexed_iter_mut()
        .for_each(|(j, x)| *x *= f64::from(j == kept || !sparse || rng.random_bool(0.3)));
    unit(x)
}

pub fn inside(region: &PolarBox, rng: &mut Generator) -> Array1<f64> {
    let pick = |ends: std::ops::Range<f64>| {
        [ends.start, ends.end, rng.random_range(ends)][rng.random_range(0..3)]
    };
    from_polar(region.intervals().map(pick).collect::<Vec<f64>>()).unwrap()
}

pub fn line_loss(u: &Array1<f64>, x: &Array1<f64>) -> f64 {
    norm(&(x - u * u.dot(x))).powi(2)
}

fn rule(all: bool) -> SplitRule {
    if all { SplitRule::AllAngles } else { SplitRule::LongSides }
}

fn random_box(d: usize, depth: usize, rule: SplitRule, rng: &mut Generator) -> PolarBox {
    let target = point(d, rng);
    (0..depth).fold(PolarBox::sphere(d).unwrap(), |region, _| {
        region
            .split(rule)
            .unwrap()
            .into_iter()
            .find(|child| child.contains(&target).unwrap())
            .unwrap()
    })
}

fn regions(tree: &SphericalTree) -> Vec<PolarBox> {
    (0..tree.leaves()).map(|leaf| tree.region(leaf).unwrap().clone()).collect()
}

struct Grown {
    tree: SphericalTree,
    points: Vec<Array1<f64>>,
    epsilon: f64,
}

fn grow(d: usize, rule: SplitRule, rng: &mut Generator) -> Grown {
    let (epsilon, rounds) =
        if d == 2 { (rng.random_range(0.1..1.0), 12) } else { (rng.random_range(0.7..1.0), 3) };
    let mut tree = SphericalTree::builder(d).epsilon(epsilon).split_rule(rule).build().unwrap();
    let points: Vec<_> = (0..rounds).map(|_| point(d, rng)).collect();
    points.iter().zip(1..).for_each(|(x, round)| drop(tree.insert(x, round).unwrap()));
    Grown { tree, points, epsilon }
}

fn floor(epsilon: f64, round: u64) -> f64 {
    epsilon / (2.0 * (round as f64).powi(3))
}

proptest! {
    #![proptest_config(cases(300))]

    /// Invariant 1. Turning a unit vector into polar angles and back gives the same vector.
    #[test]
    fn i1_polar_coordinates_round_trip(seed in any::<u64>(), d in 2..12usize) {
        let x = point(d, &mut rng(seed));
        prop_assert!(norm(&(from_polar(to_polar(&x).unwrap()).unwrap() - &x)) < 1e-12);
    }

    /// Invariant 3. No two points of a box are further apart than its `diameter`. If every split
    /// halves all angles, that is at most π √(d + 2) / 2^depth.
    ///
    /// Invariant 4. A point's `distance` to a box is its distance to the `nearest` point, which is
    /// in the box. No point of the box is closer, and a point inside has distance 0.
    ///
    /// Invariant 5. A box's `centroid` has length 1, and is within the diameter of all the box's
    /// points.
    #[test]
    fn i3_i4_i5_diameter_distance_and_centroid_bound_a_box(seed in any::<u64>(), d in 2..7usize, depth in 0..30usize, all in any::<bool>()) {
        let rng = &mut rng(seed);
        let (region, x) = (random_box(d, depth, rule(all), rng), point(d, rng));
        let (diameter, distance, centroid, nearest) = (region.diameter(), region.distance(&x).unwrap(), region.centroid(), region.nearest(&x).unwrap());
        prop_assert!(!all || diameter <= PI * (d as f64 + 2.0).sqrt() / 2f64.powi(depth as i32) + 1e-12);
        prop_assert!((norm(&centroid) - 1.0).abs() < 1e-12 && region.distance(&nearest).unwrap() < 1e-12);
        prop_assert!((angle_between(&x, &nearest).unwrap() - distance).abs() < 1e-12);
        for _ in 0..20 {
            let (u, v) = (inside(&region, rng), inside(&region, rng));
            prop_assert!(angle_between(&u, &v).unwrap().max(angle_between(&u, &centroid).unwrap()) <= diameter + 1e-12);
            prop_assert!(distance <= angle_between(&x, &u).unwrap() + 1e-12 && region.distance(&u).unwrap() < 1e-12);
        }
    }

    /// Invariant 10. The loss against the span of some vectors is from 0 to 1. Reordering, negating
    /// or repeating them changes nothing, and one more vector cannot raise it. For orthonormal V it
    /// is |x − VV′x|².
    #[test]
    fn i10_the_span_loss_ignores_order_signs_and_repeats(seed in any::<u64>(), d in 2..7usize, k in 1..4usize) {
        let rng = &mut rng(seed);
        let (vectors, x) = (unit_rows(normal((k + 1, d), rng)), point(d, rng));
        let loss = |rows: Array2<f64>| Subspace::from_rows(rows).unwrap().loss(&x).unwrap();
        let first: Vec<usize> = (0..k).collect();
        let jumbled: Vec<usize> = (0..k).rev().chain([0]).collect();
        let plain = loss(vectors.select(ndarray::Axis(0), &first));
        prop_assert!((0.0..=1.0 + 1e-10).contains(&plain) && loss(vectors.clone()) <= plain + 1e-10);
        prop_assert!((loss(-vectors.select(ndarray::Axis(0), &jumbled)) - plain).abs() < 1e-10);
        let v = frame(d, k.min(d), rng);
        prop_assert!((loss(v.t().to_owned()) - norm(&(&x - &v.dot(&v.t().dot(&x)))).powi(2)).abs() < 1e-10);
    }

    /// Invariant 12. Adding E to a basis raises the root of a loss by at most |E| / σ. Here |E| is
    /// the Frobenius norm, and σ is the basis's least singular value.
    #[test]
    fn i12_moving_a_basis_moves_the_root_of_the_loss_by_little(seed in any::<u64>(), k in 1..4usize, size in 0.0..0.5f64) {
        let rng = &mut rng(seed);
        let (u, change, x) = (normal((5, k), rng), normal((5, k), rng) * size, point(5, rng));
        let root = |basis: Array2<f64>| Subspace::from_columns(basis).unwrap().loss(&x).unwrap().sqrt();
        prop_assert!(root(&u + &change) <= root(u.clone()) + norm(&change) / eigen(&gram(&u)).0[k - 1].sqrt() + 1e-9);
    }

    /// Invariant 19. Turning each axis of the best subspace by an angle a adds at most sin²a times
    /// the energy along those axes. So on a fixed grid `ExactHrd` keeps the second bound.
    ///
    /// Invariant 20. No fixed subspace loses less than C, the sum of the d − k least eigenvalues of
    /// X′X. A learner may, since it moves.
    #[test]
    fn i19_i20_a_subspace_near_the_optimum_costs_little_more_and_none_costs_less(seed in any::<u64>(), k in 1..4usize, angle in 0.0..1.5f64) {
        let rng = &mut rng(seed);
        let rows = near_subspace(30, 5, k, 0.3, rng);
        let (values, mut vectors) = eigen(&gram(&rows));
        for mut axis in vectors.columns_mut() {
            let random = normal(5, rng);
            let turned = &axis * angle.cos() + unit(&random - &axis * axis.dot(&random)) * angle.sin();
            axis.assign(&turned);
        }
        let cost = Subspace::from_columns(vectors.slice(ndarray::s![.., ..k])).unwrap().total_loss(&rows).unwrap();
        let best = subspaces::online::best_fixed_subspace(&rows, k).unwrap().total_loss(&rows).unwrap();
        prop_assert!((best - best_loss(&rows, k)).abs() < 1e-9 && cost >= best - 1e-9);
        prop_assert!(cost - best <= values.iter().take(k).sum::<f64>() * angle.sin().powi(2) + 1e-9);
    }
}

proptest! {
    #![proptest_config(cases(24))]

    /// Invariant 2. A split cuts a leaf into parts that fill it with no overlap. So every point
    /// lies in exactly one leaf, which `locate` finds.
    ///
    /// Invariant 9. The parts of a split leaf have its mass between them, so all leaves' masses sum
    /// to 1.
    #[test]
    fn i2_i9_leaves_tile_the_sphere_and_share_their_parents_mass(seed in any::<u64>(), d in 2..4usize, all in any::<bool>()) {
        let rng = &mut rng(seed);
        let mut tree = grow(d, rule(all), rng).tree;
        let (old, mut next) = (regions(&tree), tree.leaves());
        for split in tree.insert(point(d, rng), 4).unwrap() {
            let parts: Vec<usize> = [split.leaf].into_iter().chain(next..next + split.shares.len() - 1).collect();
            next += parts.len() - 1;
            prop_assert_eq!(parts.iter().map(|&part| tree.mass(part).unwrap()).sum::<f64>(), old[split.leaf].mass());
            let within = |part: usize| tree.region(part).unwrap().intervals().zip(old[split.leaf].intervals()).all(|(a, b)| b.start <= a.start && a.end <= b.end);
            prop_assert!(parts.into_iter().all(within));
        }
        let new = regions(&tree);
        prop_assert_eq!((next, new.iter().map(PolarBox::mass).sum::<f64>()), (new.len(), 1.0));
        for _ in 0..6 {
            let x = inside(&new[rng.random_range(0..new.len())], rng);
            let holders: Vec<usize> = (0..new.len()).filter(|&leaf| new[leaf].contains(&x).unwrap()).collect();
            prop_assert_eq!(holders, [tree.locate(&x).unwrap()]);
        }
    }

    /// Invariant 6. No leaf is deeper than H, the `depth_limit`. No leaf is so light that ln(1 /
    /// mass) passes the tree's `complexity`.
    ///
    /// Invariant 7. Once a row has refined the tree in round t, every leaf's diameter stays at most
    /// the larger of round t's floor and ε / 2 times its distance from the row's line. Inserting
    /// that row again for that round splits nothing.
    #[test]
    fn i6_i7_every_leaf_passes_every_criterion_within_the_depth_limit(seed in any::<u64>(), d in 2..4usize, all in any::<bool>()) {
        let Grown { mut tree, points, epsilon } = grow(d, rule(all), &mut rng(seed));
        let reach = if all { PI * (d as f64 + 2.0).sqrt() } else { 4.0 * PI * (d as f64 - 1.0).sqrt() };
        let limit = (reach / floor(epsilon, points.len() as u64)).log2().ceil() as usize;
        prop_assert!(tree.depth() <= limit && tree.depth_limit(Some(points.len())) == limit);
        for (x, round) in points.iter().zip(1..) {
            for region in regions(&tree) {
                let distance = region.distance(x).unwrap().min(region.distance(-x).unwrap());
                prop_assert!(region.diameter() <= (epsilon * distance / 2.0).max(floor(epsilon, round)) + 1e-12);
                prop_assert!(-region.mass().ln() <= tree.complexity(Some(points.len())) + 1e-9);
            }
            prop_assert!(tree.insert(x, round).unwrap().is_empty());
        }
    }

    /// Invariant 8. One row is enough to bring every diameter under the cap, and under the larger
    /// of the floor and ε π / 4. With `Distance::Point` it is ε π / 2.
    #[test]
    fn i8_one_point_bounds_every_diameter(seed in any::<u64>(), d in 2..4usize, round in 1..30u64, line in any::<bool>(), cap in 0.3..2.0f64) {
        let distance = if line { Distance::Line } else { Distance::Point };
        let mut tree = SphericalTree::builder(d).epsilon(1.0).distance(distance).schedule(Diameters::new().with_cap(cap)).build().unwrap();
        tree.insert(point(d, &mut rng(seed)), round).unwrap();
        let largest = regions(&tree).iter().map(PolarBox::diameter).fold(0.0, f64::max);
        let limit = if line { PI / 4.0 } else { PI / 2.0 };
        prop_assert!(largest == tree.diameter() && largest <= cap.min(limit) + 1e-12);
    }

    /// Invariant 11. Take a row that refined the tree in round t, and two lines through one leaf.
    /// If one loses ℓ on that row, the other loses at most (1 + ε/2)² ℓ + ε / (2 t⁶). The root of
    /// its loss is at most (1 + ε/2) √ℓ or √ℓ plus the floor, whichever is more.
    #[test]
    fn i11_two_lines_of_one_leaf_lose_nearly_alike(seed in any::<u64>(), d in 2..4usize) {
        let rng = &mut rng(seed);
        let Grown { tree, points, epsilon } = grow(d, SplitRule::LongSides, rng);
        for region in regions(&tree) {
            let (u, other) = (inside(&region, rng), inside(&region, rng));
            for (x, round) in points.iter().zip(1..) {
                let (loss, moved) = (line_loss(&u, x), line_loss(&other, x));
                prop_assert!(moved.sqrt() <= ((1.0 + epsilon / 2.0) * loss.sqrt()).max(loss.sqrt() + floor(epsilon, round)) + 1e-12);
                prop_assert!(moved <= (1.0 + epsilon / 2.0).powi(2) * loss + epsilon / (2.0 * (round as f64).powi(6)) + 1e-12);
            }
        }
    }
}

#[test]
fn a_point_repeated_for_ever_stops_adding_leaves() {
    let mut tree = SphericalTree::builder(3).epsilon(1.0).build().unwrap();
    for x in [[1.0, 0.0, 0.0], [0.3, -0.5, 0.2]] {
        tree.insert(x, 100_000).unwrap();
        assert!(
            tree.insert(x, 1_000_000).unwrap().is_empty()
                && tree.insert(x, u64::MAX).unwrap().is_empty()
        );
    }
    assert!(tree.leaves() < 60_000, "{}", tree.leaves());
    assert!(message(tree.insert([0.0; 3], 1)).contains("length of a direction is 0"));
}
