//! Rows as they come.

use std::io::Cursor;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use rand::RngExt;
use rand_distr::StandardNormal;
use subspaces::io::{self, Rows, Source};

use crate::support::cli::{self, Common, Result};

/// One row at a time, or `None` for a moment in which none came.
pub enum Feed {
    File(Box<Source>),
    /// A pipe may fall silent, or never end. So it is read on a thread of its own, which leaves the
    /// run free to save, and an interrupt counts as its end.
    Live {
        rows: Receiver<Result<Rows>>,
        interrupted: Arc<AtomicBool>,
    },
}

pub fn next_row(source: &mut Source) -> Result<Option<Rows>> {
    let row = source.read(1)?;
    source.remarks().into_iter().for_each(cli::remark);
    Ok(row)
}

impl Feed {
    pub fn new(mut source: Source, is_live: bool) -> Result<Self> {
        if !is_live {
            return Ok(Self::File(Box::new(source)));
        }
        let (interrupted, (sender, rows)) = (Arc::<AtomicBool>::default(), sync_channel(64));
        #[cfg(unix)]
        for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
            signal_hook::flag::register(signal, interrupted.clone())?;
        }
        let stop = interrupted.clone();
        std::thread::Builder::new().spawn(move || {
            while let Some(next) = next_row(&mut source).transpose() {
                if sender.send(next).is_err() || stop.load(Ordering::Relaxed) {
                    break;
                }
            }
        })?;
        Ok(Self::Live { rows, interrupted })
    }
}

impl Iterator for Feed {
    type Item = Result<Option<Rows>>;

    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Self::File(source) => next_row(source).transpose().map(|row| row.map(Some)),
            Self::Live { rows, interrupted } => {
                match rows.recv_timeout(Duration::from_millis(50)) {
                    Ok(row) => Some(row.map(Some)),
                    Err(RecvTimeoutError::Timeout) if !interrupted.load(Ordering::Relaxed) => {
                        Some(Ok(None))
                    }
                    Err(_) => None,
                }
            }
        }
    }
}

/// The column of the generated labels.
pub const LABEL: &str = "anomaly";

/// A pump whose four sensors follow its load, with 2% of gaps. In the 1000 rows after the trusted
/// ones, the flow leaks a little for 100 rows, and later the current swings for 50.
pub fn generated(trusted: usize, common: Common) -> Result<Cursor<String>> {
    io::check_room(common.budget(), trusted, 100)?;
    let (rng, mut load) = (&mut cli::rng(common.seed), 0.0);
    let mut text = format!("temperature,pressure,current,flow,{LABEL}\n");
    for t in 0..trusted + 1000 {
        let (later, mut normal) =
            (t.saturating_sub(trusted), || rng.sample::<f64, _>(StandardNormal));
        load = 0.8 * load + 0.6 * normal();
        let leak = if (300..400).contains(&later) { -0.4 } else { 0.0 };
        let swing = if (700..750).contains(&later) { (t as f64 * 2.0).sin() } else { 0.0 };
        let sensors =
            [(60.0, 5.0, 0.0), (101_000.0, 900.0, 0.0), (2.0, 0.1, swing), (40.0, 8.0, leak)];
        for value in
            sensors.map(|(mean, unit, fault)| mean + unit * (load + 0.1 * normal() + fault))
        {
            text += &if rng.random_bool(0.02) { ",".to_owned() } else { format!("{value:.4},") };
        }
        text += if leak == 0.0 && swing == 0.0 { "0\n" } else { "1\n" };
    }
    Ok(Cursor::new(text))
}
