//! How far the groupings' variances move, beside the steps that their levels ask for.

use ndarray::Array1;

use super::grouping::Step;

#[derive(Clone)]
pub struct Strides {
    /// The share of each grouping's step that is taken.
    shares: Array1<f64>,
    /// For each, the mean logarithm that it last asked for, and that it was given.
    asked: Array1<f64>,
    given: Array1<f64>,
}

impl Strides {
    pub fn new(groupings: usize) -> Self {
        let zeros = Array1::zeros(groupings);
        Self { shares: Array1::ones(groupings), asked: zeros.clone(), given: zeros }
    }

    /// A step that undoes most of the last has overshot, and later ones are shortened. Where terms can stand in
    /// for each other, steps shrink slowly instead. Then the secant of "Iterative Procedures for Nonlinear
    /// Integral Equations" goes to where they would end.
    pub fn adjust(&mut self, steps: &mut [Step]) {
        /// What the secant adds is at most the first times the step, and at most the second.
        const FARTHEST: [f64; 2] = [6.0, 1.0];
        let asked = Array1::from_iter(steps.iter().map(|step| step.logs.mean().unwrap_or(0.0)));
        for ((share, now), (before, given)) in
            self.shares.iter_mut().zip(&asked).zip(self.asked.iter().zip(&self.given))
        {
            let has_swung = now * before < -0.5 * before * before && given.abs() <= before.abs();
            *share = if has_swung { *share / 2.0 } else { (*share * 1.3).min(1.0) };
        }
        let (change, square) = (&asked - &self.asked, asked.dot(&asked));
        let mut more = (&self.given + &change) * (-asked.dot(&change) / change.dot(&change));
        let (length, most) = (more.dot(&more).sqrt(), FARTHEST[1].min(FARTHEST[0] * square.sqrt()));
        let is_steady = self.shares.iter().all(|&share| share == 1.0)
            && more.dot(&asked) > 0.0
            && length.is_finite();
        more = if is_steady { more * (most / length).min(1.0) } else { Array1::zeros(asked.len()) };
        for ((step, share), more) in steps.iter_mut().zip(&self.shares).zip(&more) {
            step.logs.mapv_inplace(|log| share * log + more);
        }
        (self.given, self.asked) = (&asked * &self.shares + more, asked);
    }
}
