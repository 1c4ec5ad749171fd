//! Learns from most tasks of a table, and predicts the others from a few rows each.

mod arguments;
mod curves;
mod data;
mod fitting;
mod plots;
mod remarks;
#[path = "../support"]
mod support {
    pub mod answers;
    pub mod axis;
    pub mod cli;
    pub mod effects;
    pub mod methods;
    pub mod model;
    pub mod plot;
    pub mod progress;
    pub mod reading;
    pub mod table;
    pub mod watch;
}
mod tables;

use std::path::Path;
use std::process::ExitCode;

use subspaces::estimators::RandomEffectsFit;
use subspaces::io;

use arguments::{Arguments, Method};
use data::Data;
use fitting::Scored;
use support::cli::{self, Result};
use support::effects::save_summary;
use support::{methods, plot, reading};
use tables::Forecaster;

/// Writes `--predict`, `--summary` and `--save`, from a fit on every row that has a target, which
/// it returns.
fn write_outputs(data: &Data<'_>, arguments: &Arguments) -> Result<Option<RandomEffectsFit>> {
    let method = match arguments.method[..] {
        [method] if !method.is_naive() => method,
        _ => Method::RandomEffects,
    };
    let (mut effects, tasks) = (None, &data.tasks);
    if let Some((path, source)) =
        arguments.predict.as_ref().zip(data.file.as_ref().zip(tasks.schema()))
    {
        let fitted = method.fit(tasks, data, arguments)?;
        let forecaster = fitted
            .effects
            .as_ref()
            .map_or(Forecaster::Other(&fitted.fit, tasks), Forecaster::Effects);
        tables::save_forecasts(path, source, forecaster, arguments)?;
        let (count, name) = (source.0.unknown.len(), methods::name(&method));
        cli::say(format!("{}: {count} forecasts by {name}", path.display()));
        effects = fitted.effects;
    }
    if effects.is_none() && (arguments.summary.is_some() || arguments.save.is_some()) {
        let method = if method == Method::ReducedRank { method } else { Method::RandomEffects };
        effects = method.fit(tasks, data, arguments)?.effects;
    }
    if let Some((path, fit)) = arguments.save.as_ref().zip(effects.as_ref()) {
        let mut note = serde_json::to_value(&arguments.model)?;
        note["yes"] = data.file.as_ref().and_then(|file| file.yes.clone()).into();
        io::save_with_note(path, fit, &note.to_string())?;
    }
    arguments.summary.iter().zip(&effects).try_for_each(|(path, fit)| save_summary(path, fit))?;
    Ok(effects)
}

/// Writes `--predict` and `--summary` from a saved fit.
fn serve(model: &Path, mut arguments: Arguments) -> Result<()> {
    let (fit, note): (RandomEffectsFit, _) = io::load_with_note(model)?;
    if let Some((path, output)) = arguments.file.as_ref().zip(arguments.predict.as_ref()) {
        let schema = fit
            .prior()
            .schema()
            .ok_or("this fit was made from a matrix, so it knows no column's name")?;
        data::recall(&mut arguments.model, &note, schema);
        // Rates need no column of exposures.
        let exposure = arguments.model.exposure.take_if(|_| arguments.rate);
        let sheet = arguments.model.reader(&arguments.reading, false).open(path)?.sheet()?;
        if exposure.as_ref().is_some_and(|name| sheet.name(name).is_ok()) {
            arguments.model.exposure = exposure;
        }
        let file = data::to_forecast(&sheet, &arguments, schema)?;
        sheet.remarks().into_iter().for_each(cli::remark);
        tables::save_forecasts(output, (&file, schema), Forecaster::Effects(&fit), &arguments)?;
        cli::say(format!(
            "{}: {} forecasts by {}",
            output.display(),
            file.unknown.len(),
            model.display()
        ));
        if !file.known.is_empty() {
            cli::remark(format!(
                "rows that have a target, which a saved fit neither learns from nor forecasts: {}",
                file.known.len()
            ));
        }
    }
    arguments.summary.iter().try_for_each(|path| save_summary(path, &fit))?;
    tables::print_scores(&[])
}

fn run(arguments: Arguments) -> Result<()> {
    arguments.check()?;
    let Arguments { file, model, saved, reading, predict, summary, save, plot, .. } = &arguments;
    io::check_outputs(
        file.iter().chain(saved),
        [predict, summary, save, plot].into_iter().flatten(),
    )?;
    if let Some(saved) = saved.clone() {
        return serve(&saved, arguments);
    }
    let sheet =
        file.as_ref().map(|path| model.reader(reading, true).open(path)?.sheet()).transpose()?;
    let (data, title) = (Data::new(sheet.as_ref(), &arguments)?, reading::title(file.as_deref()));
    sheet.iter().flat_map(|sheet| sheet.remarks()).for_each(cli::remark);
    if let Some(file) =
        data.file.as_ref().filter(|file| !file.unknown.is_empty() && arguments.predict.is_none())
    {
        cli::remark(format!(
            "rows left out for want of a target: {}; --predict forecasts them",
            file.unknown.len()
        ));
    }
    remarks::on_groupings(&data, &arguments);
    let split = match fitting::split(&data, &arguments).map_err(|error| format!("{title}: {error}"))
    {
        Err(error) if predict.is_some() || summary.is_some() || save.is_some() => {
            cli::say(error);
            None
        }
        split => Some(split?),
    };
    let results: Vec<Scored> =
        split.as_ref().map_or(Ok(Vec::new()), |split| fitting::score(&data, split, &arguments))?;
    let scored = results.iter().filter(|each| each.effects().is_some());
    let scored = scored.max_by_key(|each| each.name == "random-effects").and_then(Scored::effects);
    let whole = write_outputs(&data, &arguments)?;
    let best = whole.as_ref().or(scored);
    best.iter().try_for_each(|fit| remarks::on_outliers(fit, &data))?;
    if let Some(path) = &arguments.plot {
        let (mut panels, file) = (plots::scores(title, &results, model), data.file.as_ref());
        if let Some(((fit, split), file)) = scored.zip(split.as_ref()).zip(file) {
            panels.extend(curves::courses(fit, split, file, &model.target)?);
        }
        if let Some((fit, file)) = best.zip(file) {
            panels.extend(curves::season(fit, file, &model.target)?);
            panels.extend(curves::curves(fit, file, &model.target)?);
        }
        // These fill the last row of panels, and make at least two rows.
        let room = panels.len().next_multiple_of(2).max(4) - panels.len();
        panels.extend(best.map(|fit| plots::effects(fit, room)).transpose()?.into_iter().flatten());
        plot::save(path, &panels)?;
    }
    tables::print_scores(&results)
}

fn main() -> ExitCode {
    cli::main(run)
}
