//! Watches a file or a live pipe for anomalies, one row at a time.

mod arguments;
mod feed;
mod journal;
mod progress;
mod story;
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
use std::process::ExitCode;
use std::time::Instant;

use subspaces::io::{self, Checkpoint, Rows};
use subspaces::prelude::*;

use arguments::Arguments;
use feed::Feed;
use journal::{Journal, Past, has_later_row, is_event};
use progress::Progress;
use story::Story;
use support::cli::{self, Result, number, remark};
use support::{plot, reading};

/// A run past its trusted rows.
struct Run<'a> {
    arguments: &'a Arguments,
    progress: Progress,
    story: Story,
    /// Each sensor's name, and its column in the file, from 0.
    names: Vec<String>,
    columns: Vec<usize>,
    scores: Journal,
    fill: Journal,
    events: Journal,
    checkpoint: Option<Checkpoint>,
    /// Whether to tell of each event as it opens, and the start of the last that was told.
    announce: bool,
    told: Option<u64>,
}

impl Run<'_> {
    fn take(&mut self, row: &Rows) -> Result<()> {
        let (values, column) = (row.x.row(0), self.arguments.time.as_deref());
        let time = column.map(|column| row.aside.texts(column)).transpose()?.map(|cells| cells[0]);
        let (label, monitor) = (self.arguments.labels(row)?[0], &mut self.progress.monitor);
        let (changes, recoveries) = (monitor.changes(), monitor.recoveries());
        let reading = monitor.observe(Row::with_gaps(&values)?)?;
        self.progress.count(row, column, label, &reading)?;

        let (place, monitor) = (self.progress.rows(), &self.progress.monitor);
        if monitor.changes() > changes {
            remark(format!(
                "row {place}: the alarms had lasted so long that they were accepted as a change"
            ));
        }
        if monitor.recoveries() > recoveries {
            remark(format!(
                "row {place}: the last change is undone, so what was normal before it is again"
            ));
        }
        let suspect = reading.suspect().map_or("", |j| &self.names[j]);
        if let Some(event) = self.announce.then(|| monitor.open_event()).flatten()
            && self.told.replace(event.start()) != Some(event.start())
        {
            cli::say(format_args!("row {place}: event, {}, suspect {suspect:?}", event.kind()));
        }

        let gaps = (0..values.len()).filter(|&j| values[j].is_nan());
        self.fill.write(gaps.map(|j| {
            let (value, sd) = (number(reading.filled()[j]), number(reading.sd()[j]));
            vec![place.to_string(), (self.columns[j] + 1).to_string(), value, sd]
        }))?;
        self.events.write(self.story.add(monitor, (values, time), &reading, &self.names))?;
        self.scores.write(std::iter::once_with(|| {
            let alarm = u8::from(reading.is_alarm()).to_string();
            let cells = [place.to_string(), number(reading.score()), alarm, suspect.to_owned()];
            cells.into_iter().chain(time.map(str::to_owned)).collect()
        }))
    }

    fn save(&mut self) -> Result<()> {
        let Some(checkpoint) = &mut self.checkpoint else { return Ok(()) };
        self.progress.written = [self.scores.settle()?, self.fill.settle()?];
        self.story.written = self.events.settle()?;
        Ok(checkpoint.save(&(&self.progress, &self.story))?)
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
    let Arguments { file, scores, fill, events, checkpoint, plot, .. } = &arguments;
    io::check_outputs(file, [scores, fill, events, checkpoint, plot].into_iter().flatten())?;
    let (start, title, mut source) =
        (Instant::now(), reading::title(file.as_deref()), arguments.open()?);
    let checkpoint = checkpoint.as_ref().map(|path| Checkpoint::new(path, "monitor", 2));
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
    let (mut progress, story, first) = match resumed {
        Some(resumed) => resumed,
        None => {
            let (progress, story) = arguments.fit(&mut source)?.with_story();
            (progress, story, None)
        }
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
    let [in_scores, in_fill] = progress.written.map(past);
    let scores =
        Journal::plan(scores, format!("row,score,alarm,suspect{time}"), in_scores, has_later_row)?;
    let fill = Journal::plan(fill, "row,column,value,sd".to_owned(), in_fill, has_later_row)?;
    let events = Journal::plan(events, story::HEADER.to_owned(), past(story.written), is_event)?;
    checkpoint.iter().try_for_each(|checkpoint| io::Output::create(checkpoint.path()).map(drop))?;
    let mut run = Run {
        arguments: &arguments,
        names: arguments::names(&source),
        columns: source.columns().to_vec(),
        scores: scores.open()?,
        fill: fill.open()?,
        events: events.open()?,
        progress,
        story,
        checkpoint,
        announce: arguments.is_live() && std::io::stderr().is_terminal(),
        told: None,
    };
    if arguments.is_live() {
        // A pipe may never end.
        cli::release_remarks();
    }
    run.save()?;
    first.iter().try_for_each(|row| run.take(row))?;
    run.follow(Feed::new(source, arguments.is_live())?)?;

    // An event that is still open comes after the checkpoint, so a resumed run writes it anew.
    let Progress { monitor, tally, trace, .. } = &run.progress;
    run.events.write(monitor.open_event().map(|event| run.story.close(&event, &run.names)))?;
    if let Some(path) = plot {
        plot::save(path, &run.story.panels(title, trace, &run.names))?;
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
