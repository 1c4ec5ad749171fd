use std::time::Duration;

use ndarray::Array2;

use crate::common::*;

const SIX_ROWS: &str = "3,0,0\n-3,0,0\n0,2,0\n0,-2,0\n0,0,1\n0,0,-1\n";

#[test]
fn every_method_and_batch_size_gives_the_variances_of_six_rows() {
    let folder = Folder::new().with("f.csv", SIX_ROWS);
    for batch in [1, 5, 6] {
        let table = folder.table(&format!("pca f.csv --rank 2 --batch {batch} --plot p.svg"));
        assert_close(&table.numbers("variance"), &[3.6, 1.6].repeat(3), 1e-12);
        assert_close(&table.numbers("ratio"), &[9.0 / 14.0, 4.0 / 14.0].repeat(3), 1e-12);
    }
    folder.table("pca f.csv --rank 2 --method covariance --components c.npy");
    let components: Array2<f64> = ndarray_npy::read_npy(folder.path("c.npy")).unwrap();
    approx::assert_abs_diff_eq!(
        components,
        ndarray::array![[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]],
        epsilon = 1e-12
    );
    folder.refuses("pca f.csv --components c.npy", &["single"]);
}

#[test]
fn a_run_that_is_killed_and_restarted_gives_the_uninterrupted_result() {
    let rows = random(40_000, 30, 1);
    let folder = Folder::new().with_npy("f.npy", &rows).with("f.csv", csv_of(&rows));
    for (file, method) in
        [("f.npy", "incremental-svd"), ("f.csv", "frequent-directions"), ("f.csv", "covariance")]
    {
        let plain = format!("pca {file} --batch 3 --method {method}");
        let saving = format!("{plain} --checkpoint {method}");
        for delay in [0, 3, 111, 137] {
            let mut child = folder.command(&saving).spawn().unwrap();
            while !folder.path(method).exists() && child.try_wait().unwrap().is_none() {
                std::thread::yield_now();
            }
            std::thread::sleep(Duration::from_millis(delay));
            child.kill().unwrap();
            child.wait().unwrap();
        }
        let resumed = folder.table(&saving);
        assert!(resumed.remarks.contains("resuming after row"));
        assert_eq!(resumed.lines, folder.table(&plain).lines);
    }
}

#[test]
fn a_checkpoint_of_other_data_or_settings_is_refused_and_kept() {
    let folder = Folder::new().with("f.csv", SIX_ROWS).with("g.csv", SIX_ROWS.replace('3', "4"));
    folder.table("pca f.csv --method covariance --checkpoint c");
    let saved = std::fs::read(folder.path("c")).unwrap();
    folder.refuses("pca g.csv --method covariance --checkpoint c", &["other data"]);
    folder.refuses("pca f.csv --method incremental-svd --checkpoint c", &["other settings"]);
    folder.refuses("pca f.csv --method covariance --rank 1 --checkpoint c", &["other settings"]);
    folder.refuses("pca f.csv --method covariance --checkpoint g.csv", &["not a checkpoint"]);
    assert_eq!(std::fs::read(folder.path("c")).unwrap(), saved);
    folder
        .with("c", &saved[..saved.len() - 9])
        .refuses("pca f.csv --method covariance --checkpoint c", &["cut short"]);
}

#[test]
fn a_version_1_checkpoint_resumes() {
    let saved =
        std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/saved/v1/pca.checkpoint"))
            .unwrap();
    let table = Folder::new()
        .with("f.csv", SIX_ROWS)
        .with("c", saved)
        .table("pca f.csv --method incremental-svd --checkpoint c");
    assert!(table.remarks.contains("resuming after row 6"));
    assert_close(&table.numbers("variance"), &[3.6, 1.6], 1e-12);
}
