//! The flags, and the fit that they ask for.

use std::path::PathBuf;

use subspaces::Error;
use subspaces::io::{Rows, Source};
use subspaces::online::{Monitor, MonitorBuilder};
use subspaces::prelude::*;

use crate::feed;
use crate::progress::Progress;
use crate::support::cli::{self, Result, remark};
use crate::support::reading;

/// Learns what is normal from the first rows, and then scores each row as it comes. A score above 1
/// is an alarm.
#[derive(clap::Parser)]
#[command(name = "monitor")]
pub struct Arguments {
    /// A CSV or NPY file, or - for standard input; an empty cell or NaN is a gap [default: generated data]
    #[arg(requires = "trusted")]
    pub file: Option<PathBuf>,
    /// How many rows at the start are known to be normal
    #[arg(long, value_name = "N", value_parser = cli::positive)]
    trusted: Option<usize>,
    /// A column that is true, or not 0, on an anomaly, for auc, recall and false_alarm_rate. The
    /// monitor never sees it, and a row with no label counts in none of them
    #[arg(long, value_name = "COL")]
    label: Option<String>,
    /// A column of times, for the scores, the events and the plot
    #[arg(long, value_name = "COL")]
    pub time: Option<String>,
    /// Write row,score,alarm,suspect for each later row as it comes, and its time with --time. The
    /// suspect is the sensor with the most blame, alarm or not
    #[arg(long, value_name = "OUT.csv")]
    pub scores: Option<PathBuf>,
    /// Write row,column,value,sd for each gap in the later rows. Rows and columns are the file's,
    /// from 1
    #[arg(long, value_name = "OUT.csv")]
    pub fill: Option<PathBuf>,
    /// Write start,end,rows,peak,suspect,kind for each event as it closes, and for one that is open
    /// at the end. Start and end are rows, or times with --time
    #[arg(long, value_name = "OUT.csv")]
    pub events: Option<PathBuf>,
    /// Save the state here as it goes, and resume from it as if the run had never stopped. A
    /// resumed file must begin with the rows that are done. A pipe may do the same, or bring only
    /// the rows that follow, under the same header
    #[arg(long, value_name = "F")]
    pub checkpoint: Option<PathBuf>,
    /// Draw the score and the events, and what the suspects of the highest read
    #[arg(long, value_name = "F.svg")]
    pub plot: Option<PathBuf>,
    /// Columns that say how the plant is run, such as a set point. They help the forecast, and are never alarms
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    context: Vec<String>,
    /// Sensors that must keep their trusted level, even if they seemed to wander
    #[arg(long, value_name = "COL,...", value_delimiter = ',')]
    steady: Vec<String>,
    /// The periods of the cycles, in rows, or none [default: found in the trusted rows]
    #[arg(long, value_name = "P,...|none", value_parser = periods)]
    season: Option<Periods>,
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
    pub frozen: bool,
    /// On resuming from a frozen checkpoint, learn again
    #[arg(long, requires = "checkpoint", conflicts_with = "frozen")]
    pub thaw: bool,
    /// On resuming from a checkpoint, take the alarms that were going on for the new normal
    #[arg(long, requires = "checkpoint")]
    pub accept: bool,
    #[command(flatten)]
    reading: reading::Reading,
}

/// Under this name, clap takes the list for one value.
type Periods = Vec<f64>;

fn periods(text: &str) -> Result<Periods> {
    let periods = text.split(',').filter(|_| !text.eq_ignore_ascii_case("none"));
    let periods = periods.map(|period| period.trim().parse().ok()).collect::<Option<_>>();
    Ok(periods.ok_or("give numbers of rows, such as 24,168, or none")?)
}

impl Arguments {
    fn trusted(&self) -> usize {
        self.trusted.unwrap_or(500)
    }

    pub fn is_live(&self) -> bool {
        self.file.as_deref().is_some_and(|path| !path.is_file())
    }

    fn label(&self) -> Option<&str> {
        self.label.as_deref().or(self.file.is_none().then_some(feed::LABEL))
    }

    pub fn open(&self) -> Result<Source> {
        if self.time.is_some() && self.time == self.label {
            return Err("--time and --label name the same column".into());
        }
        let reader = self.reading.reader().empty_rows(true).live(self.trusted());
        let reader = reader.aside(self.time.as_deref().into_iter().chain(self.label()));
        Ok(match &self.file {
            Some(path) => reader.open(path)?,
            None => reader.open_bytes(
                "generated data",
                feed::generated(self.trusted(), self.reading.common)?,
            )?,
        })
    }

    /// Whether each row is labelled an anomaly, if it is labelled.
    pub fn labels(&self, rows: &Rows) -> Result<Vec<Option<bool>>> {
        let marks = self
            .label()
            .map_or(Ok(vec![f64::NAN; rows.x.nrows()]), |column| rows.aside.numbers(column))?;
        Ok(marks.into_iter().map(|mark| (!mark.is_nan()).then_some(mark != 0.0)).collect())
    }

    /// What a checkpoint must agree with.
    pub fn settings(&self) -> String {
        let flag =
            |name: &str, value: Option<String>| value.map(|value| format!(" --{name} {value}"));
        let list = |items: &[String]| (!items.is_empty()).then(|| items.join(","));
        let season = self.season.as_ref().map(|it| Vec::from_iter(it.iter().map(f64::to_string)));
        let optional = [
            flag("delay", self.delay.map(|delay| delay.to_string())),
            flag("rank", self.rank.map(|rank| rank.to_string())),
            flag("context", list(&self.context)),
            flag("steady", list(&self.steady)),
            flag("season", season.map(|periods| list(&periods).unwrap_or("none".to_owned()))),
        ];
        format!("--trusted {} --false-alarm-rate {}", self.trusted(), self.false_alarm_rate)
            + &optional.into_iter().flatten().collect::<String>()
    }

    fn builder(&self, source: &Source) -> Result<MonitorBuilder> {
        let find = |flag: &str, wanted: &[String]| {
            wanted.iter().map(|name| find(source, flag, name)).collect::<Result<Vec<_>>>()
        };
        let (context, steady) =
            (find("--context", &self.context)?, find("--steady", &self.steady)?);
        if let Some(i) = steady.iter().position(|j| context.contains(j)) {
            return Err(format!("--context and --steady both name {:?}", self.steady[i]).into());
        }
        if (0..source.dimension()).all(|j| context.contains(&j)) && !context.is_empty() {
            let context = self.context.join(",");
            return Err(format!("--context {context} leaves no sensor to watch").into());
        }
        let settings = Monitor::builder().false_alarm_rate(self.false_alarm_rate);
        let settings =
            settings.budget(self.reading.common.budget()).context(context).steady(steady);
        let settings = self.season.clone().into_iter().fold(settings, MonitorBuilder::seasons);
        let settings = self.delay.into_iter().fold(settings, MonitorBuilder::delay);
        Ok(self.rank.into_iter().fold(settings, MonitorBuilder::rank))
    }

    pub fn fit(&self, source: &mut Source) -> Result<Progress> {
        let (count, settings) = (self.trusted(), self.builder(source)?);
        let rows = source.read(count).map_err(|error| match self.time {
            Some(_) => error.to_string(),
            None => error.to_string().replace("`Reader::aside`", "--time"),
        })?;
        let (rows, names) = (rows.ok_or("there are no rows")?, names(source));
        source.remarks().into_iter().for_each(remark);
        source.take_words_for_gaps();
        if rows.x.nrows() < count {
            let cause = format!("--trusted is {count}, and there are only {} rows", rows.x.nrows());
            return Err(Error::file(source.name(), cause).into());
        }
        let monitor = settings.fit(Batch::with_gaps(&rows.x)?).map_err(|error| match error {
            Error::Unseen { column, needed, found } => format!(
                "column {} has {found} readings in the trusted rows, and needs {needed}; raise --trusted, or leave it out with --ignore",
                names[column]
            ),
            other => other.to_string(),
        });
        let monitor = monitor.map_err(|cause| Error::file(source.name(), cause))?;

        let anomalies =
            self.labels(&rows)?.into_iter().filter(|&label| label == Some(true)).count();
        if anomalies > 0 {
            remark(format!("{anomalies} of the trusted rows are labelled as anomalies"));
        }
        self.describe(&monitor, &names);
        Progress::new(self.settings(), source, &rows, self.time.as_deref(), monitor)
    }

    /// Remarks on what the fit has made of the trusted rows.
    fn describe(&self, monitor: &Monitor, names: &[String]) {
        if let Some(rank) = monitor.rank().filter(|_| self.rank.is_none()) {
            remark(format!(
                "there are many sensors for these rows or this budget, so they are related through at most {rank} factors"
            ));
        }
        let named = |sensors: Vec<usize>| Vec::from_iter(sensors.iter().map(|&j| names[j].clone()));
        let periods = monitor.periods().iter().filter(|_| self.season.is_none());
        let periods = periods.map(|period| ((period * 10.0).round() / 10.0).to_string()).collect();
        let rows = monitor.wild_rows().iter().map(|row| (row + 1).to_string()).collect();
        for (what, items) in [
            ("these trusted rows are wild, and were left out of the fit", rows),
            ("counters, so watched by their gains", named(monitor.counters())),
            ("cycles were found, of this many rows", periods),
            (
                "no fixed level in the trusted rows, so free to wander unless --steady names them",
                named(monitor.wandering()),
            ),
        ] {
            let more = if items.len() > 8 { " and others" } else { "" };
            if !items.is_empty() {
                remark(format!("{what}: {}{more}", items[..items.len().min(8)].join(", ")));
            }
        }
    }
}

/// Each sensor's name, or else its column's number.
pub fn names(source: &Source) -> Vec<String> {
    let names = source.names().into_iter().chain(std::iter::repeat(""));
    let name = |(name, j): (&str, &usize)| {
        if name.is_empty() { (j + 1).to_string() } else { name.to_owned() }
    };
    names.zip(source.columns()).map(name).collect()
}

/// The sensor that a flag names, by its name in any case or by its column's number.
fn find(source: &Source, flag: &str, wanted: &str) -> Result<usize> {
    let (names, plain) = (names(source), |name: &str| name.trim().to_lowercase());
    let found = (names.iter().position(|name| name == wanted))
        .or_else(|| names.iter().position(|name| plain(name) == plain(wanted)))
        .or_else(|| source.columns().iter().position(|j| (j + 1).to_string() == wanted.trim()));
    let some = &names[..names.len().min(12)];
    let cause = || format!("{flag} names {wanted:?}, which is not among the sensors {some:?}");
    Ok(found.ok_or_else(|| Error::file(source.name(), cause()))?)
}
