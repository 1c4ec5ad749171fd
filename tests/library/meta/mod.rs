mod baselines;
mod cases;
mod fitting;
mod random_effects;
mod statements;
