//! The fit, from settings to result. It sees the tasks only as sums, so it runs across workers as it is.
//!
//! | step | files |
//! |---|---|
//! | a first look at the rows | [`plan`], [`order`], [`calendar`] |
//! | the one loop: a [`sweep`] over the [`training`] rows ([`training_rows`]), and a [`climb`] | [`rounds`], [`noises`], [`pace`], [`chart`], [`start`], [`restarts`] |
//! | choosing the terms and the scale, under a simple covariance | [`columns`], [`parts`], [`timing`], [`terms`], [`readings`], [`scales`], [`held_out`], or [`warm`] |
//! | choosing the rank and the spread | [`selection`], [`folds`], [`calibration`], [`bends`], [`narrow`] |
//! | the kinds of task, and the errors | [`guard`], [`inference`], [`result`] |

mod bends;
mod calendar;
mod calibration;
mod chart;
mod climb;
mod columns;
mod folds;
mod guard;
mod held_out;
mod inference;
mod narrow;
mod noises;
mod order;
mod pace;
mod parts;
pub mod plan;
mod readings;
mod restarts;
mod result;
mod rounds;
mod scales;
pub mod selection;
mod start;
mod steps;
mod sweep;
mod terms;
mod timing;
mod training;
mod training_rows;
mod tuning;
mod warm;
