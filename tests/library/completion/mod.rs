mod accuracy;
mod cases;
mod clicks;
mod components;
mod invariance;
mod made;
mod real_data;
pub mod saving;
mod serving;
