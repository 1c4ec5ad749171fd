//! Time and memory of completion.

fn main() {}
