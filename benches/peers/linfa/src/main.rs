//! `linfa-peer RANK FOLDER`: linfa's PCA of `x.npy`. Writes `answer.npy` and prints the seconds.

use std::path::Path;
use std::time::Instant;

use linfa::prelude::*;
use ndarray::Array2;

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, rank, folder] = &arguments[..] else {
        return Err("usage: linfa-peer RANK FOLDER".into());
    };
    let x: Array2<f64> = ndarray_npy::read_npy(Path::new(folder).join("x.npy"))?;
    let data = DatasetBase::from(x);
    let start = Instant::now();
    let pca = linfa_reduction::Pca::params(rank.parse()?).fit(&data)?;
    println!("{}", start.elapsed().as_secs_f64());
    Ok(ndarray_npy::write_npy(Path::new(folder).join("answer.npy"), pca.components())?)
}
