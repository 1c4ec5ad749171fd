mod coreset;
mod counterexamples;
mod learners;
mod tree;
mod weights;
