//! What a run has done so far. A checkpoint holds this, and from its version 2 on a [`Story`] too.
//!
//! Version 1 still opens. The record has the settings, the columns' names, a CRC-32 of the rows
//! done, the monitor, the counts behind the table and the readings behind the plot. It also has the
//! length and CRC-32 of each output, to which a resumed run cuts them back.

use serde::{Deserialize, Serialize};
use subspaces::Error;
use subspaces::io::{Checkpoint, Rows, Source};
use subspaces::online::{Monitor, Reading};

use crate::feed::next_row;
use crate::journal::Mark;
use crate::story::Story;
use crate::support::cli::{Result, remark};
use crate::tally::Tally;
use crate::trace::Trace;

#[derive(Serialize, Deserialize)]
pub struct Progress {
    settings: String,
    /// The sensors' names, or none if there was no header.
    names: Vec<String>,
    trusted: u64,
    /// Of the first row's readings and time, and of all the rows'.
    first: Mark,
    all: Mark,
    pub monitor: Monitor,
    pub tally: Tally,
    pub trace: Trace,
    /// Of the scores and of the estimates.
    pub written: [Mark; 2],
}

/// The column of times, if there is one.
pub type Time<'a> = Option<&'a str>;

fn add_rows(mut mark: Mark, rows: &Rows, count: usize, time: Time<'_>) -> Result<Mark> {
    let times = time.map(|column| rows.aside.texts(column)).transpose()?;
    for i in 0..count {
        mark.add(&rows.x.row(i).iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>());
        times.iter().for_each(|times| mark.add(times[i].as_bytes()));
    }
    Ok(mark)
}

fn names(source: &Source) -> Vec<String> {
    source.names().into_iter().map(str::to_lowercase).collect()
}

impl Progress {
    pub fn new(
        settings: String,
        source: &Source,
        trusted: &Rows,
        time: Time<'_>,
        monitor: Monitor,
    ) -> Result<Self> {
        let count = trusted.x.nrows();
        Ok(Self {
            settings,
            names: names(source),
            trusted: count as u64,
            first: add_rows(Mark::default(), trusted, 1, time)?,
            all: add_rows(Mark::default(), trusted, count, time)?,
            monitor,
            tally: Tally::default(),
            trace: Trace::new(count as u64 + 1),
            written: Default::default(),
        })
    }

    /// With a story that starts at the next row.
    pub fn with_story(self) -> (Self, Story) {
        let story = Story::new(&self.monitor, self.rows());
        (self, story)
    }

    /// The rows so far, trusted ones included.
    pub fn rows(&self) -> u64 {
        self.trusted + self.tally.rows
    }

    pub fn count(
        &mut self,
        row: &Rows,
        time: Time<'_>,
        label: Option<bool>,
        reading: &Reading,
    ) -> Result<()> {
        self.all = add_rows(self.all, row, 1, time)?;
        self.tally.add(reading, label);
        self.trace.add(reading.score(), label == Some(true));
        Ok(())
    }

    /// What a checkpoint holds, if there is one yet, and any new row that was read to place it.
    ///
    /// A file must begin with the rows that are done, and may have grown since. A pipe may do the
    /// same, or go on where the last one stopped; its first row tells which.
    pub fn resume(
        checkpoint: &Checkpoint,
        settings: &str,
        source: &mut Source,
        time: Time<'_>,
        is_live: bool,
    ) -> Result<Option<(Self, Story, Option<Rows>)>> {
        let saved = match checkpoint.saved_version()? {
            Some(1) => checkpoint.load::<Self>()?.map(Self::with_story),
            _ => checkpoint.load()?,
        };
        let Some((saved, story)) = saved else { return Ok(None) };
        let refuse = |cause: &str| {
            Err(Error::file(
                checkpoint.path().display(),
                format!("the checkpoint was made {cause}"),
            )
            .into())
        };
        let names = names(source);
        let renamed = !names.is_empty() && !saved.names.is_empty() && names != saved.names;
        if saved.settings != settings {
            return refuse(&format!("with other settings: {}", saved.settings));
        } else if renamed || saved.monitor.dimension() != source.dimension() {
            return refuse("from other columns; remove it to start again");
        }
        source.take_words_for_gaps();
        let (first, done) = (next_row(source)?.ok_or("there are no rows")?, saved.rows());
        let mut mark = add_rows(Mark::default(), &first, 1, time)?;
        if mark != saved.first && is_live {
            remark(format!(
                "resumed after row {done}, taking the input for the rows that follow it"
            ));
            return Ok(Some((saved, story, Some(first))));
        }
        for _ in 1..done {
            let Some(row) = next_row(source)? else { break };
            mark = add_rows(mark, &row, 1, time)?;
        }
        if mark != saved.all {
            return refuse(
                "from other data; remove it to start again, or pipe in the rows that follow its own",
            );
        }
        remark(format!("resumed after row {done}"));
        Ok(Some((saved, story, None)))
    }
}
