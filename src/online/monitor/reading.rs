//! What a monitor says of one row.

use ndarray::{ArrayView1, aview1};

use super::events::Event;

/// A [`Monitor`](crate::online::Monitor)'s verdict on one row.
///
/// ```
/// use subspaces::{geometry::Row, online::Monitor};
///
/// // Three thermometers in one room.
/// let read = |t: f64| [1.0, 2.0, 3.0].map(|k| 20.0 + (t / 9.0).sin() + 0.05 * (k * t * t).sin());
/// let trusted: Vec<_> = (0..300).map(|t| read(f64::from(t))).collect();
/// let mut monitor = Monitor::fit(&trusted)?;
///
/// let [a, b, c] = read(300.0);
/// let reading = monitor.observe(Row::with_gaps(&[a, f64::NAN, c])?)?;
/// assert!((reading.filled()[1] - b).abs() < 3.0 * reading.sd()[1]);
///
/// let [a, b, c] = read(301.0);
/// let reading = monitor.observe([a, b, c + 1.0])?;
/// assert!(reading.is_alarm() && reading.suspect() == Some(2));
/// # Ok::<(), subspaces::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub(super) score: f64,
    pub(super) blame: Vec<f64>,
    pub(super) filled: Vec<f64>,
    pub(super) sd: Vec<f64>,
    pub(super) expected: Vec<f64>,
    pub(super) closed: Option<Event>,
}

impl Reading {
    /// How strange the row is, where 1 is the alarm level. It grows as the square of a fault's
    /// size, up to 30 of a sensor's standard deviations. A row with nothing in it scores 0.
    pub fn score(&self) -> f64 {
        self.score
    }

    /// Whether the score is above 1.
    pub fn is_alarm(&self) -> bool {
        self.score > 1.0
    }

    /// For each sensor, how far it is from what the past and the other sensors imply. It is on the
    /// score's scale: above 1, that sensor is an alarm by itself. It is 0 for context,
    /// and in a gap until the sensor has been silent for too long.
    pub fn blame(&self) -> ArrayView1<'_, f64> {
        aview1(&self.blame)
    }

    /// The sensor with the most blame, alarm or not; `None` if none has any.
    pub fn suspect(&self) -> Option<usize> {
        let blamed = (0..self.blame.len()).filter(|&j| self.blame[j] > 0.0);
        blamed.reduce(|most, j| if self.blame[j] > self.blame[most] { j } else { most })
    }

    /// The sensors to look at, most blame first. In an alarm these are the [`suspect`](Self::suspect)
    /// and any others with a blame above 1. Otherwise there are none.
    pub fn suspects(&self) -> Vec<usize> {
        let first = self.suspect().filter(|_| self.is_alarm());
        let mut suspects: Vec<usize> =
            (0..self.blame.len()).filter(|&j| self.blame[j] > 1.0 || Some(j) == first).collect();
        suspects.sort_by(|&i, &j| self.blame[j].total_cmp(&self.blame[i]));
        suspects
    }

    /// The row as it came, with an estimate in each gap. In a fault, that is what the sensor was
    /// reading, once this has been the better guess.
    pub fn filled(&self) -> ArrayView1<'_, f64> {
        aview1(&self.filled)
    }

    /// The standard deviation of each estimate, in its sensor's unit, and 0 for an entry that was
    /// seen. It grows through an outage, and in an alarm.
    pub fn sd(&self) -> ArrayView1<'_, f64> {
        aview1(&self.sd)
    }

    /// What each sensor should have read, by the past and the other sensors. In a gap it is the estimate.
    pub fn expected(&self) -> ArrayView1<'_, f64> {
        aview1(&self.expected)
    }

    /// The event that has closed with this row, if any. Each is told once.
    pub fn closed_event(&self) -> Option<&Event> {
        self.closed.as_ref()
    }
}
