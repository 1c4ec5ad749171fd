//! The tables that are written: scores and forecasts.

use std::collections::BTreeMap;
use std::path::Path;

use subspaces::estimators::{RandomEffectsFit, TaskModel};
use subspaces::models::Schema;

use crate::fitting::Scored;
use crate::support::cli::{self, Result, number};
use crate::support::table::File;

pub fn print_scores(results: &[Scored]) -> Result<()> {
    let lines = results.iter().map(|Scored { name, fitted, score }| {
        vec![
            name.clone(),
            fitted.rank.map_or(String::new(), |rank| rank.to_string()),
            number(score.rmse),
            number(score.coverage90),
            number(fitted.effects.as_ref().map(RandomEffectsFit::log_likelihood)),
            number(fitted.seconds),
            number(score.log_loss),
        ]
    });
    cli::write_table(
        None,
        "method,rank,rmse,coverage90,log_likelihood,seconds,log_loss".split(','),
        lines,
    )
}

/// A line for each row to forecast. `model` gives a task's model, and whether the task is known.
pub fn save_forecasts(
    path: &Path,
    (file, schema): (&File<'_>, &Schema),
    level: f64,
    model: impl Fn(&str) -> Result<(TaskModel, bool)>,
) -> Result<()> {
    let (mut groups, mut lines) = (BTreeMap::new(), BTreeMap::new());
    file.unknown.iter().for_each(|&i| groups.entry(file.ids[i]).or_insert_with(Vec::new).push(i));
    let (mut strangers, mut unseen) = (Vec::<usize>::new(), BTreeMap::new());
    for (id, rows) in groups {
        let x =
            schema.encode(&file.table(&rows, false)).map_err(|error| file.explain(error, &rows))?;
        let (model, is_known) = model(id)?;
        let (mean, forecast) = (
            model.predict(&x)?,
            model.has_posterior().then(|| model.forecast(&x, level)).transpose()?,
        );
        for (k, &i) in rows.iter().enumerate() {
            let ends =
                forecast.as_ref().map(|all| [all.lower[k], all.upper[k], all.variance[k].sqrt()]);
            let mut cells = vec![(i + 1).to_string(), id.to_owned(), number(mean[k])];
            cells.extend((0..3).map(|end| number(ends.map(|ends| ends[end]))));
            cells.push(u8::from(is_known).to_string());
            lines.insert(i, cells);
        }
        strangers.extend(rows.iter().filter(|_| !is_known));
        unseen.extend(
            x.unseen()
                .iter()
                .map(|cell| (rows[cell.row], (cell.column.clone(), cell.value.clone()))),
        );
    }
    let percent = (level * 1e8).round() / 1e6;
    let header = format!("row,task,prediction,lower{percent},upper{percent},sd,known");
    cli::write_table(Some(path), header.split(','), lines.into_values())?;
    if let Some(&first) = strangers.iter().min() {
        let (count, id) = (strangers.len(), file.ids[first]);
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
