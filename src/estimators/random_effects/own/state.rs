//! Moving a path's state over one gap: the two loops in which a filter spends its time.
//!
//! A vector of the state fills whole vectors of any processor. It begins with the entries that only *fade*, each at its own
//! rate, and its last two places hold the smooth part's level and rate, which mix. `BACK` transposes a move.

use crate::linalg::packs::LANES;
use crate::linalg::vector::{Simd, Vector};

/// How the state changes over one gap.
pub struct Move {
    pub gap: f64,
    /// The smooth part's own 2 x 2 matrix, row by row, and the covariance that it gains.
    pub mixing: [f64; 4],
    pub mixed: [f64; 3],
    /// A vector of what the fading entries are multiplied by, with 0 elsewhere.
    pub decays: Vec<f64>,
}

impl Move {
    #[inline(always)]
    fn mixing<const BACK: bool>(&self) -> [f64; 4] {
        let [a, b, c, d] = self.mixing;
        if BACK { [a, c, b, d] } else { [a, b, c, d] }
    }
}

/// x = T (x + pull * along), for one state x in each lane. Returns x times `reading`.
#[inline(always)]
pub fn advance<S: Simd, const BACK: bool>(
    x: &mut [S::f64s],
    (along, pull): (&[f64], Vector<S>),
    change: &Move,
    reading: &[f64],
) -> Vector<S> {
    let ([a, b, c, d], fading, last, simd) =
        (change.mixing::<BACK>(), x.len() - 2, along.len() - 2, pull.0);
    let (level, rate) = (
        Vector(simd, x[fading]).plus(along[last], pull),
        Vector(simd, x[fading + 1]).plus(along[last + 1], pull),
    );
    let (level, rate) = ((level * a).plus(b, rate), (level * c).plus(d, rate));
    (x[fading], x[fading + 1]) = (level.1, rate.1);
    // Two sums in turn hide each other's latency.
    let mut sums = (level * reading[last], rate * reading[last + 1]);
    let (x, along, decays, reading) =
        (&mut x[..fading], &along[..fading], &change.decays[..fading], &reading[..fading]);
    for i in 0..fading {
        let entry = Vector(simd, x[i]).plus(along[i], pull) * decays[i];
        (x[i], sums) = (entry.1, (sums.1, sums.0.plus(reading[i], entry)));
    }
    sums.0 + sums.1
}

/// A symmetric matrix on the state.
#[derive(Clone, Debug)]
pub struct Square {
    states: usize,
    /// For each of the processor's vectors among the fading columns, its entries in every row.
    entries: Vec<f64>,
    /// The smooth part's own corner.
    corner: [f64; 3],
}

impl Square {
    pub fn zero(states: usize) -> Self {
        Self {
            states,
            entries: vec![0.0; states * states.next_multiple_of(LANES)],
            corner: [0.0; 3],
        }
    }

    /// X = T (X + factor u v') T', and out = X times `reading`. Going forward, u is v and the corner gains
    /// its part of the move. Going back, v u' is added too.
    #[inline(always)]
    pub fn advance<S: Simd, const BACK: bool>(
        &mut self,
        simd: S,
        (u, v, factor): (&[f64], &[f64], f64),
        change: &Move,
        reading: &[f64],
        out: &mut [f64],
    ) {
        let ([a, b, c, d], fading, last) = (change.mixing::<BACK>(), self.states - 2, u.len() - 2);
        let mut smooth = [Vector::zero(simd); 2];
        for j in 0..fading.div_ceil(S::F64_LANES) {
            let rows =
                &mut S::as_mut_simd_f64s(&mut self.entries).0[j * self.states..][..self.states];
            let (us, vs) = (Vector::at(simd, u, j) * factor, Vector::at(simd, v, j) * factor);
            let (decays, readings) =
                (Vector::at(simd, &change.decays, j), Vector::at(simd, reading, j));
            let (mut level, mut rate) = (
                Vector(simd, rows[fading]).plus(u[last], vs),
                Vector(simd, rows[fading + 1]).plus(u[last + 1], vs),
            );
            if BACK {
                (level, rate) = (level.plus(v[last], us), rate.plus(v[last + 1], us));
            }
            (level, rate) =
                ((level * a).plus(b, rate) * decays, (level * c).plus(d, rate) * decays);
            (rows[fading], rows[fading + 1]) = (level.1, rate.1);
            smooth = [smooth[0] + level * readings, smooth[1] + rate * readings];
            let mut sums = (level * reading[last], rate * reading[last + 1]);
            let (rows, u, v, own, reading) = (
                &mut rows[..fading],
                &u[..fading],
                &v[..fading],
                &change.decays[..fading],
                &reading[..fading],
            );
            for i in 0..fading {
                let mut entry = Vector(simd, rows[i]).plus(u[i], vs);
                if BACK {
                    entry = entry.plus(v[i], us);
                }
                entry = entry * (decays * own[i]);
                (rows[i], sums) = (entry.1, (sums.1, sums.0.plus(reading[i], entry)));
            }
            (sums.0 + sums.1).store(out, j);
        }
        let (half, gained) = if BACK { (factor, [0.0; 3]) } else { (factor / 2.0, change.mixed) };
        let p = self.corner[0] + 2.0 * half * u[last] * v[last];
        let q = self.corner[1] + half * (u[last] * v[last + 1] + u[last + 1] * v[last]);
        let r = self.corner[2] + 2.0 * half * u[last + 1] * v[last + 1];
        let (top, bottom) = ([a * p + b * q, a * q + b * r], [c * p + d * q, c * q + d * r]);
        self.corner = [
            top[0] * a + top[1] * b + gained[0],
            top[0] * c + top[1] * d + gained[1],
            bottom[0] * c + bottom[1] * d + gained[2],
        ];
        for k in 0..2 {
            out[last + k] = smooth[k].sum()
                + self.corner[k] * reading[last]
                + self.corner[k + 1] * reading[last + 1];
        }
    }
}
