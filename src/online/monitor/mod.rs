//! Anomaly scores, blame, events and gap filling along a stream.
//!
//! Each sensor is seen in four *views*, each under a limit of its own: the *jump* and the *shift*
//! of its forecast's errors, the *drift* of its level, and how long it has been *still*. Only `dense`, `factored`,
//! `sums` and `relations` know the model's form.
//!
//! | file | job |
//! |---|---|
//! | `inputs`, `counters`, `season` | the *plain* row: counters become gains, and cycles are taken out |
//! | `wandering`, `units` | which sensors have no fixed level; standard units, and those sensors' moving levels |
//! | `dynamics` | what a model of one row given the last must answer, and what it learns from |
//! | `dense`, `factored`, `sums` | the two forms of that model, each solved from running sums |
//! | `filter`, `fills` | a Kalman filter: each row's error, and a belief about its gaps; that belief in a fault |
//! | `scorer`, `scatter`, `blame` | the jump and the shift, and the sensor that caused them |
//! | `limits`, `thresholds` | each sensor's limits on those, and the sizes at which they are alarms |
//! | `level`, `relations`, `stillness` | the other two views |
//! | `observing`, `reading`, `events` | a row's way through the views, its verdict, and alarms that belong together |
//! | `normal`, `waiting`, `learning` | what is known, the rows not yet learned, and changes of what is normal |
//! | `training`, `replay` | the fit and the first limits, from trusted rows |
//! | `engine`, `builder`, `tuning` | [`Monitor`], its settings and its constants |

mod blame;
mod builder;
mod counters;
mod dense;
mod dynamics;
mod engine;
mod events;
mod factored;
mod fills;
mod filter;
mod inputs;
mod learning;
mod level;
mod limits;
mod normal;
mod observing;
mod reading;
mod relations;
mod replay;
mod scatter;
mod scorer;
mod season;
mod stillness;
#[cfg(feature = "serde")]
mod stored;
mod sums;
#[cfg(test)]
mod tests;
mod thresholds;
mod training;
mod tuning;
mod units;
mod waiting;
mod wandering;

pub use builder::MonitorBuilder;
pub use engine::Monitor;
pub use events::{Event, EventKind};
pub use reading::Reading;
