//! `mixeff-peer FORMULA FOLDER`: mixeff-rs on the arrays that `mixed.py` stages. Writes the
//! log-likelihood and the forecasts of the hidden rows to `answer.npy`, and prints the seconds of its
//! fastest fit.

use std::path::Path;
use std::time::{Duration, Instant};

use mixeff_rs::model::{FitOptions, LinearMixedModelBuilder, NewReLevels};
use mixeff_rs::prelude::{DataFrame, MixedModelFit, parse_formula};
use ndarray::{Array1, Array2};
use ndarray_npy::{read_npy, write_npy};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn frame(folder: &Path, is_known: bool) -> Result<DataFrame> {
    let x: Array2<f64> = read_npy(folder.join("x.npy"))?;
    let y: Array1<f64> = read_npy(folder.join("y.npy"))?;
    let known: Array1<i64> = read_npy(folder.join("known.npy"))?;
    let rows = || (0..y.len()).filter(|&i| (known[i] == 1) == is_known);
    let mut frame = DataFrame::new();
    frame.add_numeric("y", rows().map(|i| y[i]).collect())?;
    for j in 0..x.ncols() {
        frame.add_numeric(&format!("x{j}"), rows().map(|i| x[(i, j)]).collect())?;
    }
    for name in ["task", "level"] {
        let ids: Array1<i64> = read_npy(folder.join(format!("{name}.npy")))?;
        frame.add_categorical(name, rows().map(|i| ids[i].to_string()).collect())?;
    }
    Ok(frame)
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, formula, folder] = &arguments[..] else {
        return Err("usage: mixeff-peer FORMULA FOLDER".into());
    };
    let folder = Path::new(folder);
    let (known, hidden) = (frame(folder, true)?, frame(folder, false)?);
    let (begin, mut least) = (Instant::now(), Duration::MAX);
    let fit = loop {
        let start = Instant::now();
        let fit =
            LinearMixedModelBuilder::new(parse_formula(formula)?, &known).fit(FitOptions::ml())?;
        least = least.min(start.elapsed());
        if begin.elapsed() > Duration::from_secs(1) {
            break fit;
        }
    };
    let forecasts = fit.predict_new(&hidden, NewReLevels::Population)?;
    let forecasts = forecasts.into_iter().map(|value| value.unwrap_or(f64::NAN));
    let answer = Array1::from_iter([fit.loglikelihood()].into_iter().chain(forecasts));
    println!("{}", least.as_secs_f64());
    Ok(write_npy(folder.join("answer.npy"), &answer)?)
}
