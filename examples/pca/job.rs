//! The methods, and their passes over the rows.

use std::time::Instant;

use subspaces::completion::Completion;
use subspaces::online::{Krylov, Pca};

use crate::data::{Block, Data, Gap};
use crate::resume::Resumption;
use crate::support::cli::{self, Result};
use crate::support::sketches::{self, AnySketch, Components};
use crate::support::{methods, progress, rank, watch, wide_bars};
use crate::{Arguments, Method, Rank};

/// The flags, with their defaults filled in.
pub struct Job<'a> {
    pub arguments: &'a Arguments,
    pub data: Data,
    rank: usize,
    pub batch: usize,
    /// The number of rows, once a pass has counted them.
    pub rows: usize,
    /// All of them, if a method has needed that.
    pub held: Option<Block>,
}

impl<'a> Job<'a> {
    pub fn new(arguments: &'a Arguments, data: Data) -> Result<Self> {
        let asked = if let Some(Rank::Fixed(rank)) = arguments.rank { Some(rank) } else { None };
        let rank = rank::checked(asked, data.shape().1)?;
        let batch = arguments.batch.unwrap_or(data.default_batch());
        Ok(Self { arguments, data, rank, batch, rows: 0, held: None })
    }

    /// What a checkpoint must have been made with. A flag that is off adds nothing, so older
    /// checkpoints still match.
    fn settings(&self, method: &str) -> String {
        let Arguments { reading, file, standardize, single, label, .. } = self.arguments;
        format!(
            "--method {method} --rank {} --batch {} --rows {} --ignore [{}] --header {} --seed {}{}{}{}{}",
            self.rank,
            self.batch,
            reading.rows.map_or("all".to_owned(), |rows| rows.to_string()),
            reading.ignore.join(",").to_lowercase(),
            reading.header.map_or("auto", |yes| if yes { "yes" } else { "no" }),
            if file.is_some() { 0 } else { reading.common.seed },
            if *standardize { " --standardize" } else { "" },
            if *single { " --single" } else { "" },
            reading.decimal_comma.map_or(String::new(), |yes| format!(" --decimal-comma {yes}")),
            label.as_ref().map_or(String::new(), |label| format!(" --label {label}")),
        )
    }

    /// One pass, side by side, of these sketches, or of all that fit the budget if none is named.
    fn sketch(&mut self, named: &[sketches::Method]) -> Result<Vec<(Pca, Components)>> {
        let Arguments { reading, file, standardize, single, checkpoint, .. } = self.arguments;
        let ((total, dimension), budget) = (self.data.shape(), reading.common.budget());
        let mut running = methods::run_each(named, |&method| {
            Ok((AnySketch::new(method, dimension, self.rank, budget, *standardize)?, 0.0))
        })?;
        let mut checkpoint = checkpoint
            .as_ref()
            .map(|path| Resumption::new(path, file.as_deref(), self.settings(&running[0].0)))
            .transpose()?;
        if let Some((rows, sketch)) =
            checkpoint.as_ref().map(Resumption::load).transpose()?.flatten()
        {
            cli::say(format!("resuming after row {rows}"));
            self.data.skip(rows)?;
            (self.rows, running[0].1.0) = (rows, sketch);
        }
        let bar = progress::bar("rows", total);
        while let Some(block) = self.data.read_complete(self.batch)? {
            let rows = block.batch(*single)?;
            for (_, (sketch, seconds)) in &mut running {
                let start = Instant::now();
                sketch.get().update_batch(rows)?;
                *seconds += start.elapsed().as_secs_f64();
            }
            self.rows += rows.len();
            bar.set_position(self.rows as u64);
            if let Some(checkpoint) = checkpoint.as_mut().filter(|checkpoint| checkpoint.is_due()) {
                checkpoint.save(self.rows, &running[0].1.0)?;
            }
        }
        if let Some(checkpoint) = &mut checkpoint {
            checkpoint.save(self.rows, &running[0].1.0)?;
        }
        let finish = |(name, (mut sketch, seconds)): (String, (AnySketch, f64))| {
            let start = Instant::now();
            let pca = sketch.get().pca(self.rank)?;
            let seconds = seconds + start.elapsed().as_secs_f64();
            let components = Components::of(name, &pca, sketch.get().error_bound(), seconds);
            Ok((pca, components))
        };
        running.into_iter().map(finish).collect()
    }

    /// All the rows, with their error bars.
    fn hold(&mut self) -> Result<&Block> {
        let Arguments { reading, sd, label, .. } = self.arguments;
        let block = match self.held.take() {
            Some(block) => block,
            None => {
                if self.rows > 0 {
                    self.data.rewind()?;
                }
                let mut block = self.data.read(usize::MAX)?.ok_or("there are no rows")?;
                if let Some(path) = sd {
                    let (reader, names) =
                        (reading.reader().aside(label), self.data.names().unwrap_or_default());
                    block.sds =
                        Some(wide_bars::read(&reader, path, &names, block.dense(reading)?)?);
                }
                block
            }
        };
        self.rows = block.batch(false)?.len();
        Ok(self.held.insert(block))
    }

    /// `krylov` or `low-rank`.
    fn in_memory(&mut self, method: Method) -> Result<(Pca, Components)> {
        let (Arguments { reading, standardize, single, .. }, rank) = (self.arguments, self.rank);
        let (name, budget) = (methods::name(&method), reading.common.budget());
        let start;
        let wanted = (self.arguments.rank != Some(Rank::Auto)).then_some(rank);
        self.hold()?;
        let block = self.held.as_mut().ok_or("there are no rows")?;
        let pca = if method == Method::Krylov {
            block.require_complete()?;
            start = Instant::now();
            let settings = Krylov::new(rank).standardize(*standardize).budget(budget);
            settings.fit_with(block.batch(*single)?, &mut watch::steps(&name))
        } else {
            // Here the absent entries of a sparse file are zeros, and not gaps.
            block.dense(reading)?;
            start = Instant::now();
            let fit = Completion::new()
                .budget(budget)
                .fit_with(block.batch(false)?, &mut watch::steps(&name));
            fit.and_then(|fit| {
                watch::remark_if_unfinished(&name, fit.report());
                fit.pca_at(wanted, *standardize)
            })
        };
        let pca = pca.map_err(|error| format!("{name}: {error}"))?;
        let components = Components::of(name, &pca, None, start.elapsed().as_secs_f64());
        Ok((pca, components))
    }

    /// Each method's result, in the order in which they were named.
    pub fn results(&mut self, mut named: Vec<Method>) -> Result<Vec<(Pca, Components)>> {
        const SINGLE: &str = "--components and --checkpoint need a single --method";
        let Arguments { components, checkpoint, .. } = self.arguments;
        if named.is_empty() && self.data.is_sparse() {
            named.push(Method::Krylov);
        }
        let sketches: Vec<_> = named.iter().filter_map(|method| method.sketch()).collect();
        if (components.is_some() && named.len() > 1) || (checkpoint.is_some() && named.len() != 1) {
            return Err(SINGLE.into());
        } else if checkpoint.is_some() && sketches.is_empty() {
            let name = methods::name(&named[0]);
            return Err(format!(
                "--checkpoint needs a sketch as its --method; {name} cannot resume"
            )
            .into());
        } else if named.is_empty() {
            return match self.sketch(&[]) {
                Err(error)
                    if error.is::<Gap>() && (self.rows == 0 || self.data.rewind().is_ok()) =>
                {
                    self.rows = 0;
                    Ok(vec![self.in_memory(Method::LowRank)?])
                }
                Ok(results) if components.is_some() && results.len() > 1 => Err(SINGLE.into()),
                results => results,
            };
        }
        let mut results = if sketches.is_empty() { Vec::new() } else { self.sketch(&sketches)? };
        for (place, &method) in named.iter().enumerate().filter(|pair| pair.1.sketch().is_none()) {
            results.insert(place, self.in_memory(method)?);
        }
        Ok(results)
    }

    /// Saved components, whose columns are found in the file by their names.
    pub fn saved(&mut self, pca: Pca) -> Result<(Pca, Components)> {
        if self.arguments.sd.is_some() {
            self.hold()?;
        }
        while self.held.is_none()
            && let Some(block) = self.data.read(self.batch)?
        {
            self.rows += block.batch(false)?.len();
        }
        self.data.match_to(&pca)?;
        let components = Components::of("saved".to_owned(), &pca, None, 0.0);
        Ok((pca, components))
    }
}
