//! The samples of saved fits, and of the types whose forms they brought a version to.

use ndarray::Array2;
use subspaces::Result;
use subspaces::completion::{Cells, Clicks, ClicksFit, Completion, CompletionFit};
use subspaces::online::Pca;
use subspaces::prelude::*;

use crate::saving::Visitor;

fn value(i: usize, j: usize) -> f64 {
    let [i, j] = [i, j].map(|number| number as f64);
    (3.0 + 2.5 * i.sin() * (2.0 * j).cos() + 0.2 * (i * i + 7.0 * j).sin()).clamp(1.0, 5.0)
}

fn ratings() -> Result<Cells> {
    let places = || {
        (0..44).flat_map(|i| (0..5).map(move |j| (i, j))).filter(|(i, j)| (i * i + 3 * j) % 7 > 1)
    };
    Cells::from_triplets(
        places().map(|cell| cell.0),
        places().map(|cell| format!("c{}", cell.1)),
        places().map(|(i, j)| value(i, j)),
    )
}

fn completion(mut fit: CompletionFit) -> Result<Vec<f64>> {
    fit.update(&Cells::from_triplets([1, 2, 3], ["new"; 3], [2.0, 4.0, 3.0])?)?;
    let estimates = [
        fit.predict(3, "c1")?,
        fit.predict(9, "new")?,
        fit.adapt([("c0", 4.0)])?.predict("c2"),
        fit.predict(99, "c9")?,
    ];
    let rest = [
        fit.log_likelihood(),
        fit.similar("c0", 1)?[0].1,
        fit.top_rows("c1", 1)?[0].1,
        fit.pca()?.total_variance(),
    ];
    Ok(estimates.iter().flat_map(|estimate| [estimate.value, estimate.sd]).chain(rest).collect())
}

fn clicks(mut fit: ClicksFit) -> Result<Vec<f64>> {
    fit.update(&Cells::from_events([1, 2], ["new"; 2])?)?;
    Ok(vec![
        fit.row(3).score("c1"),
        fit.row(9).score("new"),
        fit.row(99).score("c0"),
        fit.similar("c0", 1)?[0].1,
    ])
}

pub fn visit_completion(visitor: &mut impl Visitor) -> Result<()> {
    let plain = ratings()?;
    visitor.visit("completion", Completion::new().fit(&plain)?, completion);
    let sds: Vec<f64> = (0..plain.len()).map(|cell| 0.1 + 0.05 * (cell % 3) as f64).collect();
    let rich = plain
        .clone()
        .with_weights(&sds)?
        .with_sds(&sds)?
        .with_row_features([0, 1, 2], [[1.0], [f64::NAN], [4.0]])?;
    let rich = rich.with_column_features(["c0", "c1"], [[1.0], [0.0]])?;
    let fit = Completion::new().robust(true).standardize(true).fit(&rich)?;
    visitor.visit("named_pca", fit.pca_at(2, true)?, |pca: Pca| {
        let names = pca.names().map_or(0, |names| names.concat().len());
        let row = [[1.0, f64::NAN, 3.0, 4.0, f64::NAN]];
        Ok(pca.transform(Batch::with_gaps(&row)?)?.into_iter().chain([names as f64]).collect())
    });
    visitor.visit("rich_completion", fit, completion);
    visitor.visit("clicks", Clicks::new().rank(2).weight(3.0).penalty(1.0).fit(&plain)?, clicks);

    let mut portfolio = Portfolio::new(3, 1)?;
    subspaces::online::run(&mut portfolio, Array2::from_shape_fn((30, 3), |(i, j)| value(i, j)))?;
    visitor.visit("filling_portfolio", portfolio, |portfolio: Portfolio| {
        Ok(portfolio.fill(Row::with_gaps(&[1.0, f64::NAN, 4.0])?)?.to_vec())
    });
    Ok(())
}
