//! Watches a file or a live pipe for anomalies, one row at a time.

mod feed;
mod journal;
mod progress;
#[path = "../support"]
mod support {
    pub mod axis;
    pub mod cli;
    pub mod plot;
    pub mod reading;
}
mod tally;
mod trace;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use subspaces::Error;
use subspaces::io::{self, Checkpoint, Rows, Source};
use subspaces::online::{Monitor, Reading};
use subspaces::prelude::*;

use feed::Feed;
use journal::{Journal, Past};
use progress::Progress;
use support::cli::{self, Result, number, remark};
use support::{plot, reading};

/// Learns what is normal from the first rows, and then scores each row as it comes. A score above 1
/// is an alarm.
#[derive(clap::Parser)]
#[command(name = "monitor")]
struct Arguments {
    /// A CSV or NPY file, or - for standard input; an empty cell or NaN is a gap [default: generated data]
    #[arg(requires = "trusted")]
    file: Option<PathBuf>,
    /// How many rows at the start are known to be normal
    #[arg(long, value_name = "N", value_parser = cli::positive)]
    trusted: Option<usize>,
    /// A column that is true, or not 0, on an anomaly. The monitor is judged by it, and never sees it
    #[arg(long, value_name = "COL")]
    label: Option<String>,
    /// A column of times, which is copied to the scores
    #[arg(long, value_name = "COL")]
    time: Option<String>,
    /// Write each later row's score, whether it is an alarm, and the sensor most to blame
    #[arg(long, value_name = "OUT.csv")]
    scores: Option<PathBuf>,
    /// Write an estimate and its standard deviation for each gap in the later rows
    #[arg(long, value_name = "OUT.csv")]
    fill: Option<PathBuf>,
    /// Save the state here as it goes, and resume from it
    #[arg(long, value_name = "F")]
    checkpoint: Option<PathBuf>,
    /// Draw the score, the threshold and the labels
    #[arg(long, value_name = "F.svg")]
    plot: Option<PathBuf>,
    /// The share of normal rows that may be alarms
    #[arg(long, value_name = "P", default_value_t = 0.01)]
    false_alarm_rate: f64,
    /// The rows that a row waits before it is learned; alarms that last longer are accepted as a change [default: 1000]
    #[arg(long, value_name = "N")]
    delay: Option<usize>,
    /// Relate the sensors through at most K common factors [default: only when they are many]
    #[arg(long, value_name = "K")]
    rank: Option<usize>,
    /// Learn nothing after the trusted rows. A checkpoint stays frozen until --thaw
    #[arg(long)]
    frozen: bool,
    /// On resuming from a frozen checkpoint, learn again
    #[arg(long, requires = "checkpoint", conflicts_with = "frozen")]
    thaw: bool,
    /// On resuming from a checkpoint, take the alarms that were going on for the new normal
    #[arg(long, requires = "checkpoint")]
    accept: bool,
    #[command(flatten)]
    reading: reading::Reading,
}

impl Arguments {
    fn trusted(&self) -> usize {
        self.trusted.unwrap_or(500)
    }

    fn is_live(&self) -> bool {
        self.file.as_deref().is_some_and(|path| !path.is_file())
    }

    fn label(&self) -> Option<&str> {
        self.label.as_deref().or(self.file.is_none().then_some(feed::LABEL))
    }

    fn open(&self) -> Result<Source> {
        if self.time.is_some() && self.time == self.label {
            return Err("--time and --label name the same column".into());
        }
        let reader = self.reading.reader().empty_rows(true).live(self.trusted());
        let reader = reader.aside(self.time.as_deref().into_iter().chain(self.label()));
        Ok(match &self.file {
            Some(path) => reader.open(path)?,
            None => reader
                .read("generated data", feed::generated(self.trusted(), self.reading.common)?)?,
        })
    }

    /// Whether each row is labelled an anomaly, if it is labelled.
    fn labels(&self, rows: &Rows) -> Result<Vec<Option<bool>>> {
        let marks = self
            .label()
            .map_or(Ok(vec![f64::NAN; rows.x.nrows()]), |column| rows.aside.numbers(column))?;
        Ok(marks.into_iter().map(|mark| (!mark.is_nan()).then_some(mark != 0.0)).collect())
    }

    /// What a checkpoint must agree with.
    fn settings(&self) -> String {
        let flag =
            |name: &str, value: Option<String>| value.map(|value| format!(" --{name} {value}"));
        let optional = [
            flag("delay", self.delay.map(|delay| delay.to_string())),
            flag("rank", self.rank.map(|rank| rank.to_string())),
        ];
        format!("--trusted {} --false-alarm-rate {}", self.trusted(), self.false_alarm_rate)
            + &optional.into_iter().flatten().collect::<String>()
    }

    fn fit(&self, source: &mut Source) -> Result<Progress> {
        let (count, budget) = (self.trusted(), self.reading.common.budget());
        let rows = source.read(count).map_err(|error| match self.time {
            Some(_) => error.to_string(),
            None => error.to_string().replace("`Reader::aside`", "--time"),
        })?;
        let (rows, sensors) = (rows.ok_or("there are no rows")?, sensors(source));
        source.remarks().into_iter().for_each(remark);
        source.take_words_for_gaps();
        if rows.x.nrows() < count {
            let cause = format!("--trusted is {count}, and there are only {} rows", rows.x.nrows());
            return Err(Error::file(source.name(), cause).into());
        }
        let settings = Monitor::builder().false_alarm_rate(self.false_alarm_rate).budget(budget);
        let settings = self.delay.into_iter().fold(settings, |settings, rows| settings.delay(rows));
        let settings = self.rank.into_iter().fold(settings, |settings, rank| settings.rank(rank));
        let monitor = settings.fit(Batch::with_gaps(&rows.x)?).map_err(|error| match error {
            Error::Unseen { column, needed, found } => format!(
                "column {} has {found} readings in the trusted rows, and needs {needed}; raise --trusted, or leave it out with --ignore",
                sensors[column].0
            ),
            other => other.to_string(),
        });
        let monitor = monitor.map_err(|cause| Error::file(source.name(), cause))?;

        let anomalies =
            self.labels(&rows)?.into_iter().filter(|&label| label == Some(true)).count();
        if anomalies > 0 {
            remark(format!("{anomalies} of the trusted rows are labelled as anomalies"));
        }
        if let Some(rank) = monitor.rank().filter(|_| self.rank.is_none()) {
            remark(format!(
                "there are many sensors for these rows or this budget, so they are related through at most {rank} factors"
            ));
        }
        let wandering = monitor.wandering();
        if !wandering.is_empty() {
            let names: Vec<String> =
                wandering.iter().take(8).map(|&j| sensors[j].0.clone()).collect();
            let more = if wandering.len() > names.len() { " and others" } else { "" };
            remark(format!(
                "no fixed level in the trusted rows, so a slow drift is no alarm: {}{more}",
                names.join(", ")
            ));
        }
        Progress::new(self.settings(), source, &rows, self.time.as_deref(), monitor)
    }
}

/// Each sensor's name, or else its column's number, and that number.
fn sensors(source: &Source) -> Vec<(String, usize)> {
    let names = source.names().into_iter().chain(std::iter::repeat(""));
    let sensor = |(name, &j): (&str, &usize)| {
        (if name.is_empty() { (j + 1).to_string() } else { name.to_owned() }, j + 1)
    };
    names.zip(source.columns()).map(sensor).collect()
}

/// A run past its trusted rows.
struct Run<'a> {
    arguments: &'a Arguments,
    progress: Progress,
    sensors: Vec<(String, usize)>,
    scores: Journal,
    fill: Journal,
    checkpoint: Option<Checkpoint>,
    /// Whether to tell of each alarm as it begins, and whether one is going on.
    announce: bool,
    in_alarm: bool,
}

impl Run<'_> {
    fn take(&mut self, row: &Rows) -> Result<()> {
        let stamp =
            self.arguments.time.as_ref().map(|column| row.aside.texts(column)).transpose()?;
        let (values, changes) = (row.x.row(0), self.progress.monitor.changes());
        let (time, label) = (self.arguments.time.as_deref(), self.arguments.labels(row)?[0]);
        let reading = self.progress.monitor.observe(Row::with_gaps(&values)?)?;
        self.progress.count(row, time, label, &reading)?;
        let place = self.progress.rows();
        if self.progress.monitor.changes() > changes {
            remark(format!(
                "row {place}: the alarms had lasted so long that they were accepted as a change"
            ));
        }
        let gaps = (0..values.len()).filter(|&j| values[j].is_nan());
        self.fill.write(gaps.map(|j| {
            let (value, sd) = (number(reading.filled()[j]), number(reading.sd()[j]));
            vec![place.to_string(), self.sensors[j].1.to_string(), value, sd]
        }))?;
        self.report(place, &reading, stamp.map(|cells| cells[0]))
    }

    fn report(&mut self, place: u64, reading: &Reading, time: Option<&str>) -> Result<()> {
        let suspect = || reading.suspect().map_or("", |j| &self.sensors[j].0);
        if self.announce && reading.is_alarm() && !self.in_alarm {
            cli::say(format_args!(
                "row {place}: alarm, score {:.1}, suspect {:?}",
                reading.score(),
                suspect()
            ));
        }
        self.in_alarm = reading.is_alarm();
        self.scores.write(std::iter::once_with(|| {
            let alarm = u8::from(reading.is_alarm()).to_string();
            let cells = [place.to_string(), number(reading.score()), alarm, suspect().to_owned()];
            cells.into_iter().chain(time.map(str::to_owned)).collect()
        }))
    }

    fn save(&mut self) -> Result<()> {
        let Some(checkpoint) = &mut self.checkpoint else { return Ok(()) };
        self.progress.written = [self.scores.settle()?, self.fill.settle()?];
        Ok(checkpoint.save(&self.progress)?)
    }

    /// Takes rows until they end. A bad one ends the run, with all before it saved.
    fn follow(&mut self, feed: Feed) -> Result<()> {
        let mut unsaved = true;
        for next in feed {
            match next {
                Ok(Some(row)) => self.take(&row).map(|()| unsaved = true)?,
                Ok(None) => {}
                Err(error) => return self.save().and(Err(error)),
            }
            if unsaved && self.checkpoint.as_ref().is_some_and(Checkpoint::is_due) {
                self.save().map(|()| unsaved = false)?;
            }
        }
        self.save()
    }
}

fn run(arguments: Arguments) -> Result<()> {
    let Arguments { file, scores, fill, checkpoint, plot, .. } = &arguments;
    io::check_outputs(file, [scores, fill, checkpoint, plot].into_iter().flatten())?;
    let (start, title, mut source) =
        (Instant::now(), reading::title(file.as_deref()), arguments.open()?);
    let checkpoint = checkpoint.as_ref().map(|path| Checkpoint::new(path, "monitor", 1));
    let resumed = checkpoint.as_ref().map(|checkpoint| {
        let time = arguments.time.as_deref();
        Progress::resume(checkpoint, &arguments.settings(), &mut source, time, arguments.is_live())
    });
    let resumed = resumed.transpose()?.flatten();
    if checkpoint.is_some() {
        source.leave_unfinished_line();
    }
    // What an earlier run scored from a pipe cannot be scored again.
    let (is_resumed, is_precious) =
        (resumed.is_some(), checkpoint.is_some() && arguments.is_live());
    let (mut progress, first) = match resumed {
        Some(resumed) => resumed,
        None => (arguments.fit(&mut source)?, None),
    };
    if arguments.frozen || arguments.thaw {
        progress.monitor.set_frozen(arguments.frozen);
    } else if progress.monitor.is_frozen() {
        remark("the monitor is frozen, as it was saved; --thaw lets it learn again");
    }
    if arguments.accept {
        remark(match progress.monitor.accept()? {
            0 => "no alarm was going on, so there was no change to accept".to_owned(),
            rows => format!("accepted a change that had lasted {rows} rows"),
        });
    }

    let time = if arguments.time.is_some() { ",time" } else { "" };
    let past = |mark| match is_resumed {
        true => Past::Resumed { mark, rows: progress.rows() },
        false => Past::Fresh { is_precious },
    };
    // No output is touched until all are known to be safe, and the checkpoint can be written.
    let scores =
        Journal::plan(scores, format!("row,score,alarm,suspect{time}"), past(progress.written[0]))?;
    let fill = Journal::plan(fill, "row,column,value,sd".to_owned(), past(progress.written[1]))?;
    checkpoint.iter().try_for_each(|checkpoint| io::Output::create(checkpoint.path()).map(drop))?;
    let mut run = Run {
        arguments: &arguments,
        sensors: sensors(&source),
        scores: scores.open()?,
        fill: fill.open()?,
        progress,
        checkpoint,
        announce: arguments.is_live() && std::io::stderr().is_terminal(),
        in_alarm: false,
    };
    if arguments.is_live() {
        // A pipe may never end.
        cli::release_remarks();
    }
    run.save()?;
    first.iter().try_for_each(|row| run.take(row))?;
    run.follow(Feed::new(source, arguments.is_live())?)?;

    let Progress { tally, trace, .. } = &run.progress;
    if let Some(path) = plot {
        plot::save(path, &[trace.panel(title)])?;
    }
    let rates = [
        tally.auc(),
        tally.recall(),
        tally.false_alarm_rate(),
        Some(start.elapsed().as_secs_f64()),
    ];
    let line =
        [tally.rows.to_string(), tally.alarms.to_string()].into_iter().chain(rates.map(number));
    cli::write_table(
        None,
        "rows,alarms,auc,recall,false_alarm_rate,seconds".split(','),
        [line.collect()],
    )
}

fn main() -> ExitCode {
    cli::main(run)
}
