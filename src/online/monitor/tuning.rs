//! The monitor's constants, each with its reason.

/// What a running monitor's answers depend on. Each monitor carries and saves its own copy, so
/// that changing one here leaves saved monitors as they were.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tuning {
    /// What the smoothed error keeps of itself at each row. It averages about 12 rows, and so
    /// shows a lasting error 3.5 times smaller than one row can. Control charts use 0.8 to 0.95.
    pub smoothing: f64,
    /// The weight, in rows, of the belief that a sensor depends on its own past alone. One row is
    /// enough to settle duplicated sensors, and too little to blur a tight relation.
    pub ridge: f64,
    /// Added to each error's variance, in standard units: no relation between sensors is relied on
    /// to better than 1% of their spread. Exact ones would make rounding an alarm.
    pub floor: f64,
    /// A reading counts as at most this many standard deviations from its usual value. That is an
    /// alarm under any model, and keeps a code such as 9999 out of the next rows' forecasts.
    pub wild: f64,
    /// The share of the way that a wandering sensor's level moves to each reading. It matches the
    /// smoothed error's span, so a step shows there before the level has followed it.
    pub level_rate: f64,
    /// After a change is accepted, its new levels are averaged over this many rows. Their error
    /// then adds 2% to the smoothed error's variance.
    pub settling: f64,
    /// A sensor whose spread has grown by this factor, or was 0, gets a new unit when a change is
    /// accepted. Its ordinary readings would otherwise come near `wild`.
    pub outgrown: f64,
    /// A score above this, five times the alarm's amplitude, is gross. The smoothed error takes no
    /// more from one row, and so is quiet again 7 rows after any spike.
    pub gross: f64,
    /// The rows from a gross one on that are not learned: twice the smoothed error's span.
    pub echo: usize,
    /// A fault is a window of this many rows with too many alarms. Five spans of the smoothed
    /// error, so that one run of false alarms is not enough.
    pub window: usize,
    /// Too many is this share, plus twice the false-alarm rate.
    pub fault_share: f64,
    /// The rows whose scores set the thresholds. At the default rate 50 of them are alarms, which
    /// fixes the rate to within 15%.
    pub history: usize,
    /// A quantile with fewer scores above it than this is read from a curve through this many.
    pub tail: usize,
    /// The size of a whole error is no alarm below this multiple of its median. Among thousands of
    /// sensors chance moves it by 1%, which is less than learning does.
    pub margin: f64,
    /// The rows over which a sensor's anchor averages its readings: half of the trusted ones, so that
    /// they show how far from it the sensor goes.
    pub anchor: f64,
    /// No sensor is stuck or dead before this many rows. Later gaps may be many where the trusted rows
    /// had none, and a third of the entries then seldom line up this long.
    pub still: usize,
    /// Nor before this multiple of its longest run. Runs get longer than any that a short period shows.
    pub patience: f64,
    /// An event opens at once at a score above this, which is twice the alarm's amplitude.
    pub urgent: f64,
    /// Or with this many alarms in half a window. A run of false ones is seldom half as long.
    pub persistent: usize,
    /// A short history's thresholds rise by this many rows over its own. A young model's errors are
    /// less sure than its few held-out ones show.
    pub caution: f64,
    /// They are also at least this share of those of normal errors.
    pub least_normal: f64,
    /// Where the history is long enough to tell, one row's measures get this share of the rate. Lone
    /// false alarms are what a real plant has most of, and the smoothed error finds more faults.
    pub sudden_share: f64,
    /// The thresholds rise by this many standard deviations of the usual score from stretch to stretch,
    pub moods: f64,
    /// and by at most this factor.
    pub most_moods: f64,
    /// A sensor gets a limit of its own where its peaks are this many times those of normal errors.
    /// Chance seldom gives half of that.
    pub heavy: f64,
    /// The power of the excess by which its errors are then divided. Below 1, it leaves the burstiest
    /// sensors a part of the alarms, since their faults are bursts too.
    pub taming: f64,
    /// A level's limit is twice as wide while it rests on this many rows.
    pub youth: f64,
    /// The same for the scatter's, which forgets much faster.
    pub scatter_youth: f64,
    /// A sensor's scatter is an alarm at this multiple of its errors' variance,
    pub scatter: f64,
    /// and of the highest that it has had.
    pub scatter_peak: f64,
    /// That variance counts as at least this. Noise under 5% of a sensor's spread wakes no one.
    pub least_scatter: f64,
    /// A level's squared error is an alarm at this multiple of its variance, which is about six
    /// standard deviations,
    pub leash: f64,
    /// and of the highest that it has had.
    pub leash_peak: f64,
    /// Slow sensors go together by chance, so each keeps this share of its level's variance as its own.
    pub loose: f64,
}

pub(super) const TUNING: Tuning = Tuning {
    smoothing: 0.85,
    ridge: 1.0,
    floor: 1e-4,
    wild: 30.0,
    level_rate: 0.1,
    settling: 500.0,
    outgrown: 5.0,
    gross: 25.0,
    echo: 24,
    window: 64,
    fault_share: 0.25,
    history: 5000,
    tail: 40,
    margin: 1.25,
    anchor: 500.0,
    still: 12,
    patience: 2.5,
    urgent: 4.0,
    persistent: 10,
    caution: 12.0,
    least_normal: 1.0,
    sudden_share: 1.0 / 3.0,
    moods: 3.0,
    most_moods: 3.0,
    heavy: 4.0,
    taming: 0.8,
    youth: 1200.0,
    scatter_youth: 480.0,
    scatter: 4.0,
    scatter_peak: 3.0,
    least_scatter: 2.5e-3,
    leash: 38.0,
    leash_peak: 5.0,
    loose: 0.03,
};

impl Tuning {
    /// For this many trusted rows. A wandering sensor's distance from its level must itself look
    /// steady in them. Its pull is about sqrt(rows * level_rate / 2), which this keeps above [`PULL`].
    pub(super) fn for_rows(rows: usize) -> Self {
        const MEMORIES: f64 = 40.0;
        let level_rate = (MEMORIES / rows as f64).clamp(TUNING.level_rate, 1.0);
        Self { level_rate, anchor: (rows as f64 / 2.0).max(50.0), ..TUNING }
    }

    /// What multiplies each new error, so that independent ones keep their variance when smoothed.
    pub(super) fn smoothing_gain(&self) -> f64 {
        (1.0 - self.smoothing * self.smoothing).sqrt()
    }

    /// The rows that the smoothed error averages.
    pub(super) fn span(&self) -> f64 {
        (1.0 + self.smoothing) / (1.0 - self.smoothing)
    }

    /// The share of alarms that marks a fault.
    pub(super) fn troubled(&self, false_alarm_rate: f64) -> f64 {
        self.fault_share + 2.0 * false_alarm_rate
    }
}

// The rest act only while a monitor is fitted.

/// The trusted period is cut into this many stretches, and each is scored by a fit to the others.
/// Single rows would not do, since their neighbours give them away.
pub(super) const FOLDS: usize = 5;
/// Fewer trusted rows leave each stretch too short to set a threshold, and false alarms abound.
pub(super) const FEWEST_ROWS: usize = 40;
/// The readings of each sensor that give it a mean and a spread.
pub(super) const FEWEST_READINGS: usize = 5;
/// A trusted reading this many spreads from the middle 98% of its sensor's is a glitch, and has no
/// say in the units. The bursts of real servers stay below it.
pub(super) const GLITCH: f64 = 100.0;
/// So are up to [`MOST_STRAYS`] readings this many spreads from the rest, with none on the way there.
pub(super) const STRAY: f64 = 15.0;
pub(super) const MOST_STRAYS: usize = 5;
/// Gaps and the model are estimated in turn, until the errors' variances move by this share.
pub(super) const SETTLED: f64 = 0.005;
/// Or this many times. The thresholds are then those of the model reached.
pub(super) const MOST_PASSES: usize = 30;
/// The dense form has d coefficients a sensor, and needs this many rows for each.
pub(super) const ROWS_PER_COEFFICIENT: usize = 4;
/// The most common factors of the low-rank form, unless the user says otherwise.
pub(super) const RANK: usize = 16;
/// The rows that a row waits before it is learned. A fault shorter than this is never learned.
pub(super) const DELAY: usize = 1000;
/// Rows are learned this many at a time. Solving the model then costs less than scoring them.
pub(super) const BLOCK: usize = 256;
/// The spans of rows whose peaks set the sensors' limits.
pub(super) const SPANS: usize = 20;
/// Of each cycle.
pub(super) const HARMONICS: usize = 4;
/// A sensor that has risen this often and fallen at most once is a counter.
pub(super) const FEWEST_RISES: usize = 20;
/// The model forgets over this many rows, or over the trusted ones if they are more.
pub(super) const MEMORY: usize = 10_000;

/// A sensor is not wandering if the folds' means hold less than this share of its variance, however
/// smooth it is, as a daily cycle may be. They hold over a quarter for 97 random walks in 100.
pub(super) const STILL: f64 = 0.1;
/// Above this share, a sensor may be wandering though it seems to be pulled to its mean.
pub(super) const ADRIFT: f64 = 0.25;

/// Above this share it is a trend: a straight line has 96%. It is sure to leave the range that was
/// trusted, however well a fixed level served within it.
pub(super) const TREND: f64 = 0.9;
/// One random walk in 100 shows a stronger pull to its mean than this (Dickey and Fuller).
pub(super) const PULL: f64 = 3.43;
/// A gain of the fixed level that chance does not give a walk. Its own pull may give the square of
/// [`PULL`], and its relations to a few other walks as much again for each.
pub(super) const CLEARLY: f64 = 4.0 * PULL * PULL;
/// A sensor is slow if the means of 40 stretches hold this share of its variance.
pub(super) const SLOW: f64 = 0.3;
/// About one walk in 20 gives those means a stronger pull than this.
pub(super) const WEAK_PULL: f64 = 2.8;
/// In fewer readings than this, a walk under noise often passes for a slow sensor with a level.
pub(super) const FEW: usize = 300;
/// So that level must show a gain of this over the readings.
pub(super) const DOUBT: f64 = 600.0;
