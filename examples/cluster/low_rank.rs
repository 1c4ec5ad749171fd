//! One low-rank fit, to a long table whose rows are spread over the workers.

use std::path::PathBuf;
use std::time::Instant;

use serde::{Serialize, de::DeserializeOwned};
use subspaces::cluster::{Files, Worker};
use subspaces::completion::{Cells, Id};
use subspaces::control::Control;
use subspaces::estimators::Shards;
use subspaces::io;

use crate::Report;
use crate::arguments::Arguments;
use crate::support::cells::{self, Matrix, Outputs, Roles};
use crate::support::cli::{self, Result, number};
use crate::support::watch;

const METHOD: &str = "low-rank";

#[derive(clap::Args)]
#[group(id = "low-rank")]
pub struct Flags {
    #[command(flatten)]
    pub roles: Roles,
    #[command(flatten)]
    pub outputs: Outputs,
    /// Process 0 saves the fit here, with no row's cells, for `complete --model`
    #[arg(long, value_name = "F")]
    pub save: Option<PathBuf>,
}

impl Flags {
    /// Whether this is the job, given whether it is among so many named methods.
    pub fn check(&self, is_named: bool, methods: usize) -> Result<bool> {
        let Self { roles, outputs, save } = self;
        let is_asked = roles.row.is_some() || roles.sd.is_some() || roles.robust;
        match (is_named, outputs.fill.is_some() || outputs.recommend.is_some() || save.is_some()) {
            (true, _) if methods > 1 => Err("low-rank must be the only --method".into()),
            (true, _) if roles.value.is_none() => {
                Err("--method low-rank needs a long table: give --row, --column and --value".into())
            }
            (false, writes) if writes || is_asked => {
                Err("--row, --sd, --robust, --fill, --recommend and --save need --method low-rank"
                    .into())
            }
            _ => Ok(is_named),
        }
    }
}

/// A line's file, by its place in the list and its name, and its number there.
type Place = (Option<usize>, String, u64);

/// This worker's rows, with the columns of all, and the places of its cells to fill.
fn receive(
    worker: &Worker<'_>,
    files: &mut Files<'_>,
    arguments: &Arguments,
) -> Result<(Matrix, Vec<Place>)> {
    let (roles, mut parts, mut places) = (&arguments.low_rank.roles, Vec::new(), Vec::new());
    files.deliver(roles.row.as_deref().unwrap_or_default(), |sheet| {
        let (part, gaps) =
            roles.read(&sheet).map_err(|error| subspaces::Error::Custom(error.to_string()))?;
        places.extend(gaps.into_iter().map(|line| {
            let file = sheet.place(line).rsplit_once(',').unwrap_or_default().0.to_owned();
            (
                arguments.files.iter().position(|path| path.as_os_str() == &file[..]),
                file,
                sheet.lines()[line],
            )
        }));
        parts.push(part);
        Ok(())
    })?;
    let matrix = Matrix::concat(parts)?;
    let columns =
        worker.share(&Vec::from_iter(matrix.cells.column_ids().iter().map(Id::to_string)))?;
    Ok((
        Matrix { cells: matrix.cells.with_columns(columns.into_iter().flatten()), ..matrix },
        places,
    ))
}

/// All workers' lines, on worker 0, if it has an output for them.
fn collect<T: Clone + Serialize + DeserializeOwned>(
    worker: &Worker<'_>,
    output: &Option<PathBuf>,
    own: impl FnOnce() -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let own = if worker.share(&output.is_some())?[0] { own()? } else { Vec::new() };
    let join = |ours: &mut Vec<T>, theirs: &Vec<T>| {
        ours.extend_from_slice(theirs);
        Ok(())
    };
    Ok(worker.reduce(own, join)?.unwrap_or_default())
}

pub fn fit(
    worker: &Worker<'_>,
    files: &mut Files<'_>,
    arguments: &Arguments,
) -> Result<Option<Report>> {
    let Flags { roles, outputs, .. } = &arguments.low_rank;
    let (matrix, places) = receive(worker, files, arguments)?;
    let learn = |cells: &Cells| {
        let control = &mut if worker.index() == 0 { watch::steps(METHOD) } else { Control::new() };
        roles.settings(arguments.model.rank, &arguments.reading).fit_shard(cells, worker, control)
    };
    let mut tally = [0.0; 3];
    if roles.test.is_some() {
        let [shown, held] = matrix.split();
        tally = cells::tally(&held, &learn(&shown)?.forecast(&held)?)?;
        worker.sum(&mut tally)?;
    }
    let (start, before) = (Instant::now(), worker.bytes_sent());
    let (mut fit, seconds) = (learn(&matrix.cells)?, start.elapsed().as_secs_f64());
    let (index, bytes) = (worker.index(), worker.bytes_sent() - before);
    let mut counts = [fit.row_ids().len(), matrix.cells.len()].map(|count| count as f64);
    let ([rows, held], sweeps) = (counts, fit.report().iterations);
    cli::remark(format!(
        "worker {index} held {rows} rows with {held} cells, and its {sweeps} sweeps sent {bytes} bytes"
    ));
    worker.sum(&mut counts)?;

    let mut filled = collect(worker, &outputs.fill, || {
        Ok(places.into_iter().zip(matrix.filled(&fit, Id::to_string)?).collect())
    })?;
    let mut best = collect(worker, &outputs.recommend, || {
        Ok(matrix.recommended(&fit, roles.top(), Id::to_string)?.collect())
    })?;
    if index > 0 {
        return Ok(None);
    }
    filled.sort_by(|a, b| a.0.cmp(&b.0));
    best.sort_by_cached_key(|line| line.0.parse::<i64>().map_err(|_| line.0.clone()));
    fit.forget(fit.row_ids().to_vec());
    Ok(Some(Box::new(move |arguments| {
        let Flags { outputs, save, .. } = &arguments.low_rank;
        if let Some(path) = &outputs.fill {
            cells::save_filled(path, filled.into_iter().map(|line| line.1))?;
        }
        if let Some(path) = &outputs.recommend {
            cells::save_recommended(path, best.into_iter())?;
        }
        save.iter().try_for_each(|path| io::save(path, &fit))?;
        watch::remark_if_unfinished(METHOD, fit.report());
        let line = [METHOD.to_owned(), fit.rank().to_string()]
            .into_iter()
            .chain(counts.map(|count| count.to_string()));
        let line = line
            .chain([fit.log_likelihood(), seconds].map(number))
            .chain(cells::accuracy(tally).map(number));
        cli::write_table(
            None,
            "method,rank,tasks,rows,log_likelihood,seconds,rmse,coverage90".split(','),
            [line.collect()],
        )
    })))
}
