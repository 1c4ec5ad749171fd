//! The events so far, with their times and what their suspects read, in bounded memory.

use std::collections::{BTreeMap, VecDeque};

use ndarray::ArrayView1;
use serde::{Deserialize, Serialize};
use subspaces::online::{Event, Monitor, Reading};

use crate::journal::Mark;
use crate::support::cli::number;
use crate::support::plot::{Axis, Panel, Series};
use crate::trace::{MOST_POINTS, Trace};

pub const HEADER: &str = "start,end,rows,peak,suspect,kind";
/// The rows that are remembered. An event starts under 32 rows before it opens, and ends 24 before it closes.
const RECENT: usize = 96;
/// The events that get a panel.
const SHOWN: usize = 3;

/// A row of the file, from 1, with its time if it has one, and what was read and expected.
#[derive(Clone, Serialize, Deserialize)]
struct Moment<T> {
    row: u64,
    time: Option<String>,
    values: [T; 2],
}

impl Moment<Vec<f64>> {
    fn of(&self, sensor: usize) -> Moment<f64> {
        let values = self.values.each_ref().map(|values| values[sensor]);
        Moment { row: self.row, time: self.time.clone(), values }
    }
}

/// Of each `1 << halvings` rows of one sensor, the one furthest from what was expected.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Excerpt {
    moments: Vec<Moment<f64>>,
    halvings: u32,
}

impl Excerpt {
    fn add(&mut self, moment: Moment<f64>) {
        let miss = |moment: &Moment<f64>| (moment.values[0] - moment.values[1]).abs().max(-1.0);
        match self.moments.last_mut() {
            Some(last) if last.row >> self.halvings == moment.row >> self.halvings => {
                if miss(&moment) > miss(last) {
                    *last = moment;
                }
            }
            _ => self.moments.push(moment),
        }
        if self.moments.len() > MOST_POINTS / 4 {
            self.halvings += 1;
            std::mem::take(&mut self.moments).into_iter().for_each(|moment| self.add(moment));
        }
    }

    /// Rows, labelled by their times as the file gives them. Three of those have room, unless long.
    fn axis(&self) -> Axis {
        let tick = |twelfths: &usize| {
            let moment = self.moments.get(self.moments.len() * twelfths / 12)?;
            Some((moment.row as f64, moment.time.clone()?))
        };
        let places =
            if tick(&0).is_some_and(|tick| tick.1.len() > 19) { &[3, 9][..] } else { &[2, 6, 10] };
        let ticks: Option<Vec<_>> = places.iter().map(tick).collect();
        Axis {
            label: if ticks.is_some() { "time" } else { "row" }.into(),
            ticks,
            ..Axis::default()
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Story {
    /// The file's row that the monitor calls 0.
    offset: u64,
    recent: VecDeque<Moment<Vec<f64>>>,
    /// For the times on the score's axis.
    whole: Excerpt,
    /// Of the open event: the time of its start, and an excerpt of each sensor that it has led to.
    start: Option<String>,
    suspects: BTreeMap<usize, Excerpt>,
    /// The first and last rows of the closed events. Those that a plot could not tell apart are one.
    spans: Vec<[u64; 2]>,
    /// The highest of them, highest first, and one for each suspect.
    highest: Vec<(Event, Excerpt)>,
    /// Of the table of events.
    pub written: Mark,
}

impl Story {
    /// For a monitor that has had this many rows of the file.
    pub fn new(monitor: &Monitor, rows: u64) -> Self {
        Self {
            offset: rows + 1 - monitor.rows(),
            recent: VecDeque::new(),
            whole: Excerpt::default(),
            start: None,
            suspects: BTreeMap::new(),
            spans: Vec::new(),
            highest: Vec::new(),
            written: Mark::default(),
        }
    }

    /// Takes in the row that a monitor has just observed. Returns the line of an event that has closed.
    pub fn add(
        &mut self,
        monitor: &Monitor,
        (values, time): (ArrayView1<'_, f64>, Option<&str>),
        reading: &Reading,
        names: &[String],
    ) -> Option<Vec<String>> {
        let closed = reading.closed_event().map(|event| self.close(event, names));
        let (row, time) = (self.offset + monitor.rows() - 1, time.map(str::to_owned));
        let moment = Moment { row, time, values: [values.to_vec(), reading.expected().to_vec()] };
        self.whole.add(Moment { values: [0.0; 2], ..moment.of(0) });
        self.suspects.iter_mut().for_each(|(&j, excerpt)| excerpt.add(moment.of(j)));
        if self.recent.len() == RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back(moment);
        if let Some(event) = monitor.open_event() {
            self.start = self.start.take().or_else(|| Some(self.time_of(event.start())));
            self.suspects.retain(|j, _| event.suspects().contains(j));
            self.follow(&event);
        }
        closed
    }

    /// Starts an excerpt of each of an event's first suspects.
    fn follow(&mut self, event: &Event) {
        for &j in event.suspects().iter().take(SHOWN) {
            self.suspects.entry(j).or_insert_with(|| {
                let mut excerpt = Excerpt::default();
                self.recent.iter().for_each(|moment| excerpt.add(moment.of(j)));
                excerpt
            });
        }
    }

    /// The time of one of the monitor's recent rows, or else its number in the file.
    fn time_of(&self, row: u64) -> String {
        let moment = self.recent.iter().rfind(|moment| moment.row == self.offset + row);
        moment.and_then(|it| it.time.clone()).unwrap_or_else(|| (self.offset + row).to_string())
    }

    /// Files an event, and returns its line.
    pub fn close(&mut self, event: &Event, names: &[String]) -> Vec<String> {
        self.spans.push([event.start(), event.end()].map(|row| self.offset + row));
        let near = (self.offset + event.end() - self.spans[0][0]) / MOST_POINTS as u64;
        self.spans.dedup_by(|later, span| {
            let is_near = later[0] <= span[1] + near;
            span[1] = if is_near { later[1] } else { span[1] };
            is_near
        });

        self.follow(event);
        let (suspect, mut excerpts) =
            (event.suspects().first(), std::mem::take(&mut self.suspects));
        self.highest.extend(suspect.and_then(|j| Some((event.clone(), excerpts.remove(j)?))));
        self.highest.sort_by(|a, b| b.0.peak().total_cmp(&a.0.peak()));
        let mut shown = Vec::new();
        self.highest.retain(|(event, _)| {
            let is_new = shown.len() < SHOWN && !shown.contains(&event.suspects()[0]);
            shown.extend(is_new.then_some(event.suspects()[0]));
            is_new
        });
        vec![
            self.start.take().unwrap_or_else(|| self.time_of(event.start())),
            self.time_of(event.end()),
            event.rows().to_string(),
            number(event.peak()),
            suspect.map_or_else(String::new, |&j| names[j].clone()),
            event.kind().to_string(),
        ]
    }

    /// The score, and then the suspects of the highest events.
    pub fn panels(&self, title: String, trace: &Trace, names: &[String]) -> Vec<Panel> {
        let mut panels = vec![Panel { title, x: self.whole.axis(), ..trace.panel(&self.spans) }];
        for (event, excerpt) in &self.highest {
            let values = excerpt.moments.iter().flat_map(|moment| moment.values);
            let (low, high) =
                values.fold((f64::MAX, f64::MIN), |(low, high), y| (low.min(y), high.max(y)));
            let first = excerpt.moments[0].row;
            let ends = [event.start(), event.end() + 1].map(|row| (self.offset + row).max(first));
            let mut series =
                vec![Series::new("event", ends.map(|x| [x as f64 - 0.5, low, low, high]))];
            for (i, name) in ["reading", "expected"].into_iter().enumerate() {
                // The line breaks at a gap.
                let runs = excerpt.moments.split(|moment| moment.values[i].is_nan());
                series.extend(runs.filter(|run| !run.is_empty()).map(|run| {
                    Series::new(name, run.iter().map(|it| [it.row as f64, it.values[i]]))
                }));
            }
            let name = &names[event.suspects()[0]];
            let title = format!("{name}: {}, peak {:.1}", event.kind(), event.peak());
            panels.push(Panel {
                title,
                x: excerpt.axis(),
                y: name[..].into(),
                series,
                ..Panel::default()
            });
        }
        panels
    }
}
