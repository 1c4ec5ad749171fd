//! The online paper's learner. A test with `i7` in its name checks invariant 7, which is stated
//! above it, and `cargo test --test library i7_` runs that one. The module `online::hrd` defines
//! the terms. Rows are unit vectors, distances on the sphere are angles, and the bounds are those
//! on the page of `ExactHrd`, where B is the `MassTree`'s term.

mod coreset;
mod counterexamples;
mod learners;
mod tree;
mod weights;
