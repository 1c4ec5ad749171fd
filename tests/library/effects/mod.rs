//! Random effects on data as people have it.

mod awkward;
mod curves;
mod families;
mod grid;
mod groupings;
mod inference;
mod intervals;
mod invariance;
mod levels;
mod made;
mod outcomes;
mod real_data;
mod robust;
mod seasons;
mod serving;
mod shards;
mod tables;
mod time;
mod wide;
