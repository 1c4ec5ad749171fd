//! The *still* view: for how long each sensor has not changed, or not reported.

use super::tuning::Tuning;

/// One kind of run, in rows.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Run {
    pub length: u64,
    /// Among those that were no fault.
    pub longest: u64,
    /// The trusted rows that were in such runs.
    pub total: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Habit {
    /// Its last reading, or NaN before the first.
    pub last: f64,
    /// Of rows without a new value, and without any.
    pub runs: [Run; 2],
    /// Whether the runs that are going on have been accepted.
    pub excused: bool,
}

impl Habit {
    /// Which of its runs an entry makes longer.
    fn goes_on(&self, entry: f64) -> [bool; 2] {
        [entry.is_nan() || entry == self.last, entry.is_nan()]
    }
}

/// The rows from which the habits are known, and how many of them are yet to come.
#[derive(Clone, Copy, Debug)]
pub(super) struct Trust {
    pub rows: u64,
    pub to_come: u64,
}

impl Trust {
    /// If a run is a fault, the longest that would be none. That is a multiple of the longest so far, and more
    /// for a sensor that mostly rests. After one of a quarter of the trusted rows, as of a rain
    /// gauge, any is allowed.
    fn passed(self, Run { length, longest, total }: Run, tuning: &Tuning) -> Option<f64> {
        // Most runs end here, with no division.
        if length <= (tuning.still as u64).max(longest) || self.to_come > 0 {
            return None;
        }
        let [longest, total, rows] = [longest, total, self.rows].map(|count| count as f64);
        let room = (1.0 - 4.0 * longest / rows) * (1.0 - total / rows).max(1e-3);
        let limit = (tuning.patience * longest / room).max(tuning.still as f64);
        (room > 0.0 && length as f64 > limit).then_some(limit)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Stillness {
    pub habits: Vec<Habit>,
    pub trust: Trust,
}

impl Stillness {
    /// It will take the next rows, of which there are this many, for the sensors' habits.
    pub(super) fn new(dimension: usize, rows: u64) -> Self {
        let habit = Habit { last: f64::NAN, runs: Default::default(), excused: false };
        Self { habits: vec![habit; dimension], trust: Trust { rows, to_come: rows } }
    }

    /// The sensors that repeated their last reading in nine of ten trusted rows in which they had one.
    pub(super) fn switches(&self) -> Vec<usize> {
        let rests = |&j: &usize| {
            let [still, silent] = self.habits[j].runs.map(|run| run.total);
            (still - silent) as f64 > 0.9 * (self.trust.rows - silent) as f64
        };
        (0..self.habits.len()).filter(rests).collect()
    }

    /// The sensors that this row would leave stuck or dead, each with its run over its limit.
    pub(super) fn overdue(&self, raw: &[f64], tuning: &Tuning) -> Vec<(usize, f64)> {
        let mut found = Vec::new();
        for (j, (habit, &entry)) in self.habits.iter().zip(raw).enumerate() {
            // The second kind of run is never the longer.
            if habit.runs[0].length >= tuning.still as u64 {
                let runs = habit.runs.iter().zip(habit.goes_on(entry)).filter(|(_, on)| *on);
                let overruns = runs.filter_map(|(&run, _)| {
                    let run = Run { length: run.length + 1, ..run };
                    self.trust.passed(run, tuning).map(|limit| run.length as f64 / limit)
                });
                found.extend(overruns.reduce(f64::max).map(|overrun| (j, overrun)));
            }
        }
        found
    }

    /// Moves on by a row that has something in it. One that has not is an outage, and no sensor's doing.
    pub(super) fn advance(&mut self, raw: &[f64], learn: bool, tuning: &Tuning) {
        let (trust, is_trusted) = (self.trust, self.trust.to_come > 0);
        for (habit, &entry) in self.habits.iter_mut().zip(raw) {
            let goes_on = habit.goes_on(entry);
            habit.last = if entry.is_nan() { habit.last } else { entry };
            if !goes_on[0] && habit.runs[0].length == 0 {
                continue;
            }
            for (run, goes_on) in habit.runs.iter_mut().zip(goes_on) {
                run.length += u64::from(goes_on);
                run.total += u64::from(goes_on && is_trusted);
                if is_trusted {
                    run.longest = run.longest.max(run.length);
                } else if learn && !goes_on && trust.passed(*run, tuning).is_none() {
                    // A habit grows by degrees, so that one lucky fault does not become it.
                    run.longest = run.length.clamp(run.longest, 2 * run.longest.max(3));
                }
                run.length *= u64::from(goes_on);
            }
            let is_still = |&run: &Run| trust.passed(run, tuning).is_some();
            habit.excused = habit.excused && habit.runs.iter().any(is_still);
        }
        self.trust.to_come = trust.to_come.saturating_sub(1);
    }

    /// Accepts the runs that have been faults for at least this many rows, except of `context`.
    /// Returns the most rows that one of them has been.
    pub(super) fn excuse(&mut self, rows: u64, context: &[usize], tuning: &Tuning) -> u64 {
        let (trust, mut most) = (self.trust, 0);
        let past =
            |run: Run| trust.passed(run, tuning).map_or(0, |limit| run.length - limit as u64);
        for (j, habit) in self.habits.iter_mut().enumerate() {
            let lasted = past(habit.runs[0]).max(past(habit.runs[1]));
            if lasted >= rows && !habit.excused && !context.contains(&j) {
                (habit.excused, most) = (true, most.max(lasted));
            }
        }
        most
    }
}
