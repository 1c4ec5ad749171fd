//! A summary as text.

use std::fmt;

use super::contents::Summary;
use super::terms::{FactorSummary, SURFACE};
use crate::estimators::digits::short;
use crate::estimators::random_effects::design::scale::Scale;

impl Summary {
    /// A line for each part of the model beside its effects.
    fn terms(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(
            self.dispersion
                .map(|dispersion| format!("dispersion: {} (0 is none)", short(dispersion))),
        );
        if self.scale != Scale::Plain {
            lines.push(format!("scale: effects are on the {} of the target", self.scale));
        }
        if !self.cuts.is_empty() {
            let cuts = self
                .cuts
                .iter()
                .zip(&self.values)
                .map(|(cut, value)| format!("{} after {value}", short(*cut)));
            lines.push(format!("cuts: {}", Vec::from_iter(cuts).join(", ")));
        }
        for FactorSummary { name, sd, slopes, is_nested, .. } in &self.groupings {
            let reading = if *is_nested { ", which are each task's own" } else { "" };
            lines.push(format!("{name}: sd {} between levels{reading}", short(*sd)));
            lines.extend(
                slopes
                    .iter()
                    .map(|(slope, sd)| format!("{name}:{slope}: sd {} between levels", short(*sd))),
            );
        }
        lines.extend(self.curves.iter().map(|curve| {
            let own = if curve.is_own { ", and tasks bend in their own ways" } else { "" };
            let what = match curve.name.as_str() {
                SURFACE => "surface of interactions".into(),
                name => format!("curve in {name}"),
            };
            format!("{what}: {:.1} degrees of freedom{own}", curve.degrees_of_freedom)
        }));
        lines.extend(self.drift.map(|drift| {
            let steps = if drift.step_sd > 0.0 {
                format!("; and steps of sd {}", short(drift.step_sd))
            } else {
                String::new()
            };
            format!(
                "drift: sd {}, half forgotten after {}{steps}",
                short(drift.sd),
                short(drift.half_life)
            )
        }));
        lines.extend(self.seasons.iter().map(|season| {
            let (steps, [common, own]) = (
                (season.steps * 100.0).round() / 100.0,
                [season.common_sd, season.own_sd].map(short),
            );
            format!(
                "season: period of {steps} steps, sd {common} in common and {own} of a task's own"
            )
        }));
        lines
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_EFFECTS: usize = 200;
        const MOST_LOADINGS: usize = 6;
        writeln!(
            f,
            "Random effects, {} family: {} task{}, {} rows",
            self.family,
            self.tasks,
            if self.tasks == 1 { "" } else { "s" },
            self.rows
        )?;
        writeln!(
            f,
            "rank {}, spread {}, {}log-likelihood {:.3}\n",
            self.rank,
            self.spread,
            if self.is_restricted { "restricted " } else { "" },
            self.log_likelihood
        )?;
        let mut lines = vec![
            ["effect", "mean", "std. error", "95% from", "to", "sd between tasks", "df", "p"]
                .map(String::from),
        ];
        lines.extend(self.effects.iter().take(MOST_EFFECTS).map(|effect| {
            let [lower, upper] = [0, 1].map(|end| effect.interval.map(|ends| ends[end]));
            let [mean, error, lower, upper, sd] =
                [Some(effect.mean), effect.standard_error, lower, upper, effect.task_sd]
                    .map(|number| number.map_or_else(String::new, short));
            let freedom =
                effect.degrees_of_freedom.map_or_else(String::new, |freedom| match freedom {
                    ..100.0 => format!("{freedom:.1}"),
                    ..1e6 => format!("{freedom:.0}"),
                    _ => "many".to_owned(),
                });
            let p = effect.p_value.map_or_else(String::new, |p| {
                if p < 1e-4 { "<0.0001".to_owned() } else { format!("{p:.4}") }
            });
            [effect.name.replace(char::is_control, " "), mean, error, lower, upper, sd, freedom, p]
        }));
        let width = |j: usize| lines.iter().map(|line| line[j].chars().count()).max().unwrap_or(0);
        let widths = [0, 1, 2, 3, 4, 5, 6, 7].map(width);
        for line in &lines {
            let mut text =
                format!("{}{}", line[0], " ".repeat(widths[0] - line[0].chars().count()));
            text.extend((1..8).map(|j| format!("  {:>1$}", line[j], widths[j])));
            writeln!(f, "{}", text.trim_end())?;
        }
        let more = self.effects.len().checked_sub(MOST_EFFECTS + 1);
        let mut notes = Vec::from_iter(more.map(|more| format!("and {} more effects", more + 1)));
        notes.extend(self.noise_sd.map(|sd| match self.degrees_of_freedom {
            Some(freedom) => format!(
                "noise: Student's t with scale {} and {freedom:.1} degrees of freedom",
                short(sd)
            ),
            None => format!("noise: sd {}", short(sd)),
        }));
        notes.extend(self.terms());
        for (number, direction) in (1..).zip(&self.directions) {
            let loadings = direction
                .loadings
                .iter()
                .take(MOST_LOADINGS)
                .map(|(name, entry)| format!("{name} {entry:+.2}"));
            let more = (direction.loadings.len() > MOST_LOADINGS).then(|| "...".to_owned());
            let loadings: Vec<String> = loadings.chain(more).collect();
            notes.push(format!(
                "direction {number}: sd {}, along {}",
                short(direction.sd),
                loadings.join(", ")
            ));
        }
        notes.extend(self.warnings.iter().map(|warning| format!("warning: {warning}")));
        notes.iter().try_for_each(|note| write!(f, "\n{}", note.replace(char::is_control, " ")))
    }
}
