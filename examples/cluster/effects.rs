//! One fit of random effects, to tasks that are spread over the workers.

use std::io::Write;
use std::time::Instant;

use serde::{Serialize, de::DeserializeOwned};
use subspaces::cluster::{Files, Worker};
use subspaces::control::Control;
use subspaces::estimators::RandomEffectsFit;
use subspaces::io::Output;

use crate::Report;
use crate::arguments::Arguments;
use crate::support::cli::{self, Result, number};
use crate::support::table::{File, Holders, Open};
use crate::support::{effects, watch};

const METHOD: &str = "random-effects";

impl Holders for Worker<'_> {
    fn all<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<Vec<T>> {
        Ok(self.share(&own)?)
    }
}

pub fn fit(
    worker: &Worker<'_>,
    files: &mut Files<'_>,
    arguments: &Arguments,
) -> Result<Option<Report>> {
    let Arguments { model, reading, .. } = arguments;
    let sheet = files.gather(model.task())?;
    let file =
        File::to_fit(&sheet, model, Open { are_forecast: false, may_be_rates: false }, worker)?;
    let (tasks, [left_out]) = (file.tasks(model, worker)?, worker.totals([file.unknown.len()])?);
    let own = tasks
        .map(|tasks| {
            model.settings(&tasks, Some(&sheet), reading).map(|settings| (tasks, settings))
        })
        .transpose()?;
    sheet.remarks().into_iter().for_each(cli::remark);
    drop(file);
    drop(sheet);
    if left_out > 0 {
        cli::remark(format!("rows left out for want of a target: {left_out}"));
    }

    // A worker that holds no task sits out.
    let mut result = None;
    if let Some((member, (tasks, settings))) = worker.among(own.is_some())?.zip(own) {
        let control = &mut if member.index() == 0 { watch::steps(METHOD) } else { Control::new() };
        let (start, before) = (Instant::now(), worker.bytes_sent());
        let fit = settings.fit_shard(&tasks, &member, control)?;
        let (index, count, rows, bytes) =
            (worker.index(), tasks.len(), tasks.rows(), worker.bytes_sent() - before);
        cli::remark(format!(
            "worker {index} held {count} tasks with {rows} rows, and its sums sent {bytes} bytes"
        ));
        result = (member.index() == 0).then(|| (fit, start.elapsed().as_secs_f64()));
    } else {
        cli::remark(format!("worker {} held no task", worker.index()));
    }
    let result = worker.reduce(vec![result], |ours, theirs| {
        ours.extend(theirs.iter().cloned());
        Ok(())
    })?;
    let Some(results) = result else { return Ok(None) };
    let (fit, seconds) = results
        .into_iter()
        .flatten()
        .next()
        .ok_or("every row that has a target has a weight of 0")?;
    Ok(Some(Box::new(move |arguments| write(&fit, seconds, arguments))))
}

fn write(fit: &RandomEffectsFit, seconds: f64, arguments: &Arguments) -> Result<()> {
    // The prior takes its name last, so that a summary that fails leaves neither.
    let mut prior = arguments.prior.as_ref().map(Output::create).transpose()?;
    if let Some(file) = &mut prior {
        writeln!(file, "{}", serde_json::to_string(fit.prior())?).and_then(|()| file.flush())?;
    }
    arguments.summary.iter().try_for_each(|path| effects::save_summary(path, fit))?;
    prior.into_iter().try_for_each(Output::commit)?;
    watch::remark_if_unfinished(METHOD, fit.report());
    effects::remark_on_fit(METHOD, fit);
    let whole = fit.summary();
    let counts = [whole.rank, whole.tasks, whole.rows].map(|count| count.to_string());
    let line = [METHOD.to_owned()]
        .into_iter()
        .chain(counts)
        .chain([whole.log_likelihood, seconds].map(number));
    cli::write_table(
        None,
        "method,rank,tasks,rows,log_likelihood,seconds".split(','),
        [line.collect()],
    )
}
