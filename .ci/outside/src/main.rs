//! Both jobs, from a crate that depends on subspaces as a user's would.

use subspaces::models::{GaussianTasks, SwitchingStream, TaskSizes};
use subspaces::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
use subspaces::{online, prelude::*};

fn main() -> subspaces::Result<()> {
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
    let population = GaussianTasks::new(Subspace::random(6, 2, rng)?).noise_sd(0.1);
    let sample = population.sample(TaskSizes::Equal { tasks: 80, rows: 8 }, rng)?;
    let angle = RandomEffects::new().fit(&sample.tasks)?.subspace().sin_theta(&sample.subspace)?;

    let rows = SwitchingStream::new(10, 2, 200, rng)?.sample(600, rng)?;
    let run = online::run(&mut Portfolio::new(10, 2)?, &rows)?;

    assert!(angle < 0.1 && run.regret < Some(0.0) && run.bound.is_some());
    Ok(())
}
