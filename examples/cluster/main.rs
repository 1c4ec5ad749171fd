//! PCA, cross moments, random effects or completion over files that several processes read.

mod arguments;
mod effects;
mod low_rank;
mod merges;
#[path = "../support"]
mod support {
    pub mod answers;
    pub mod bars;
    pub mod cells;
    pub mod cli;
    pub mod effects;
    pub mod methods;
    pub mod model;
    pub mod progress;
    pub mod rank;
    pub mod reading;
    pub mod sketches;
    pub mod table;
    pub mod watch;
}

use std::process::ExitCode;
use std::time::Duration;

use subspaces::cluster::{Cluster, Files, Worker};
use subspaces::io;

use arguments::{Arguments, Job};
use support::cli::{self, Result};

/// What worker 0 writes, once all workers have succeeded.
type Report = Box<dyn FnOnce(&Arguments) -> Result<()> + Send>;

/// Process 0 lists what each process has read.
fn list(worker: &Worker<'_>, files: &mut Files<'_>) -> Result<()> {
    files.remarks().into_iter().for_each(cli::remark);
    let counts = worker.share(&files.counts().to_vec())?;
    for (k, own) in counts.iter().enumerate().filter(|_| worker.index() == 0) {
        let process = worker.process_of(k);
        own.iter().for_each(|(file, rows)| {
            cli::remark(format!("process {process} read {file}: {rows} rows"))
        });
    }
    Ok(())
}

fn work(worker: &Worker<'_>, arguments: &Arguments) -> Result<Option<Report>> {
    worker.agree(arguments.settings()?)?;
    let outputs = arguments.outputs();
    let wanted = worker.share(&outputs.map(|output| output.1.is_some()))?;
    if let Some(k) = (0..outputs.len()).find(|&k| !wanted[0][k] && wanted.iter().any(|own| own[k]))
    {
        return Err(format!("process 0 writes the outputs, so give {} to it", outputs[k].0).into());
    } else if worker.index() == 0 {
        io::check_outputs(&arguments.files, outputs.iter().filter_map(|output| output.1.as_ref()))?;
    }
    let job = arguments.job()?;
    let is_generated =
        job == Job::Sketches && !worker.share(&arguments.files.is_empty())?.contains(&false);
    let reader = match job {
        Job::Sketches => arguments.reading.reader(),
        Job::LowRank => arguments.low_rank.roles.reader(&arguments.reading),
        _ => arguments.model.reader(&arguments.reading, true),
    };
    let mut files = (!is_generated).then(|| worker.open(&reader, &arguments.files)).transpose()?;
    let report = match (job, &mut files) {
        (Job::CrossMoments, Some(files)) => merges::cross_moments(worker, files, arguments)?,
        (Job::RandomEffects, Some(files)) => effects::fit(worker, files, arguments)?,
        (Job::LowRank, Some(files)) => low_rank::fit(worker, files, arguments)?,
        (_, files) => merges::sketches(worker, files.as_mut(), arguments)?,
    };
    files.iter_mut().try_for_each(|files| list(worker, files))?;
    cli::remark(format!("worker {} sent {} bytes", worker.index(), worker.bytes_sent()));
    Ok(report)
}

fn run(arguments: Arguments) -> Result<()> {
    arguments.job()?;
    let cluster = Cluster::from_flags(&arguments.timely)?.job(&arguments.job);
    let cluster = cluster.timeout(Duration::from_secs(arguments.timeout.into()));
    let reports = cluster.run(|worker| work(worker, &arguments))?;
    reports.into_iter().flatten().try_for_each(|report| report(&arguments))
}

fn main() -> ExitCode {
    cli::main(run)
}
