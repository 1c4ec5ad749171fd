//! The tables that are written: scores and forecasts.

use std::collections::BTreeMap;
use std::path::Path;

use ndarray::{Array1, Array2};
use subspaces::estimators::{Forecast, RandomEffectsFit};
use subspaces::models::{Encoded, Family, Schema};
use subspaces::prelude::*;

use crate::arguments::Arguments;
use crate::fitting::Scored;
use crate::support::cli::{self, Result, number};
use crate::support::table::File;

pub fn print_scores(results: &[Scored]) -> Result<()> {
    let lines = results.iter().map(|each| {
        let Scored { name, fitted, score } = each;
        vec![
            name.clone(),
            fitted.as_ref().and_then(|of| of.rank).map_or(String::new(), |rank| rank.to_string()),
            number(score.rmse),
            number(score.coverage90),
            number(each.effects().map(RandomEffectsFit::log_likelihood)),
            number(fitted.as_ref().map_or(0.0, |of| of.seconds)),
            number(score.log_loss),
            number(score.mase),
        ]
    });
    let header = "method,rank,rmse,coverage90,log_likelihood,seconds,log_loss,mase";
    cli::write_table(None, header.split(','), lines)
}

/// A fit that knows its tasks, or one that must adapt to each.
#[derive(Clone, Copy)]
pub enum Forecaster<'a> {
    Effects(&'a RandomEffectsFit),
    Other(&'a dyn Transfer, &'a Tasks),
}

/// Some rows' means, their intervals if the fit has any, and the chances of ordinal answers.
type Answer = (Array1<f64>, Option<Forecast>, Option<Array2<f64>>);

impl Forecaster<'_> {
    fn knows(self, id: &str) -> bool {
        match self {
            Self::Effects(fit) => fit.knows(id),
            Self::Other(_, tasks) => tasks.get(id).is_some(),
        }
    }

    /// The values of an ordinal target, and none of any other.
    fn values(self, family: Family) -> Vec<f64> {
        match self {
            Self::Effects(fit) if fit.prior().family() == Family::Ordinal => fit.summary().values,
            Self::Other(_, tasks) if family == Family::Ordinal => {
                let mut values: Vec<f64> =
                    tasks.iter().flat_map(|task| task.y().to_vec()).collect();
                values.sort_by(f64::total_cmp);
                values.dedup();
                values
            }
            _ => Vec::new(),
        }
    }

    /// Any other fit takes the rows of one task at a time.
    fn ask(self, x: &Encoded, ids: &[&str], level: f64, is_ordinal: bool) -> Result<Answer> {
        let model = match self {
            Self::Effects(fit) => {
                let forecast = fit.forecast(x, ids.iter().copied(), level)?;
                let chances =
                    is_ordinal.then(|| fit.chances(x, ids.iter().copied())).transpose()?;
                return Ok((forecast.mean.clone(), Some(forecast), chances));
            }
            Self::Other(fit, tasks) => match tasks.get(ids[0]) {
                Some(task) => fit.adapt_batch(task.batch(), &task.y())?,
                None => fit.adapt_batch(Batch::new(&[[0.0; 0]; 0])?, &Array1::zeros(0))?,
            },
        };
        let forecast = model.has_posterior().then(|| model.forecast(x, level)).transpose()?;
        Ok((model.predict(x)?, forecast, is_ordinal.then(|| model.chances(x)).transpose()?))
    }
}

/// A line for each row to forecast.
pub fn save_forecasts(
    path: &Path,
    (file, schema): (&File<'_>, &Schema),
    forecaster: Forecaster<'_>,
    &Arguments { level, ref model, .. }: &Arguments,
) -> Result<()> {
    let (mut groups, mut lines, mut unseen) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    for &i in &file.unknown {
        let group = matches!(forecaster, Forecaster::Other(..)).then_some(file.ids[i]);
        groups.entry(group).or_insert_with(Vec::new).push(i);
    }
    let (values, yes) =
        (forecaster.values(model.family.family()), file.yes.as_ref().filter(|yes| *yes != "1"));
    for rows in groups.into_values() {
        let x = file.table(&rows, false).and_then(|table| schema.encode(&table));
        let x = x.map_err(|error| file.explain(error, &rows))?;
        let ids: Vec<&str> = rows.iter().map(|&i| file.ids[i]).collect();
        let (mean, forecast, chances) = forecaster.ask(&x, &ids, level, !values.is_empty())?;
        for (k, &i) in rows.iter().enumerate() {
            let ends =
                forecast.as_ref().map(|all| [all.lower[k], all.upper[k], all.variance[k].sqrt()]);
            let mut cells = vec![(i + 1).to_string(), ids[k].to_owned(), number(mean[k])];
            cells.extend((0..3).map(|end| number(ends.map(|ends| ends[end]))));
            cells.push(u8::from(forecaster.knows(ids[k])).to_string());
            cells.extend(chances.iter().flat_map(|all| all.row(k)).map(|&chance| number(chance)));
            cells.extend(yes.map(|_| number(mean[k])));
            lines.insert(i, cells);
        }
        unseen.extend(
            x.unseen()
                .iter()
                .map(|cell| (rows[cell.row], (cell.column.clone(), cell.value.clone()))),
        );
    }
    let percent = (level * 1e8).round() / 1e6;
    let header = format!("row,task,prediction,lower{percent},upper{percent},sd,known");
    let word =
        |value: f64| model.order.get((value - 1.0) as usize).cloned().unwrap_or(value.to_string());
    let answers =
        values.into_iter().map(word).chain(yes.cloned()).map(|answer| format!("p={answer}"));
    cli::write_table(
        Some(path),
        header.split(',').map(str::to_owned).chain(answers),
        lines.into_values(),
    )?;
    let strangers = Vec::from_iter(
        file.unknown.iter().map(|&i| file.ids[i]).filter(|id| !forecaster.knows(id)),
    );
    if let [id, ..] = strangers[..] {
        let count = strangers.len();
        cli::remark(format!(
            "{count} of the forecasts are for tasks that have no target at all, such as {id:?}"
        ));
    }
    if let Some((&row, (column, value))) = unseen.first_key_value() {
        cli::remark(format!(
            "{} of the forecasts have an unseen level or gap, which gets the average effect, such as {value:?} in column {column:?} ({})",
            unseen.len(),
            file.sheet.place(row)
        ));
    }
    Ok(())
}
