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
    folder.table("pca f.csv --rank 2 --method covariance --components c.csv");
    assert_eq!(Table::parse(&folder.read("c.csv")).numbers("x2"), components.column(1).to_vec());
    folder.refuses("pca f.csv --components c.npy", &["single"]);
}

#[test]
fn scores_are_each_rows_coordinates_by_any_method_and_from_any_input() {
    let shifted = "13,5,5\n7,5,5\n10,7,5\n10,3,5\n10,5,6\n10,5,4\n";
    let folder = Folder::new().with("f.csv", shifted).with("f.gz", gzip(shifted.repeat(30_000)));
    let expected =
        ndarray::array![[3.0, 0.0], [-3.0, 0.0], [0.0, 2.0], [0.0, -2.0], [0.0, 0.0], [0.0, 0.0]];
    for flags in ["", "--method krylov", "--method incremental-svd,krylov", "--single"] {
        let flags = format!("--rank 2 --batch 4 --rows 6 {flags}");
        folder.table(&format!("pca f.csv {flags} --scores s.npy"));
        let scores: Array2<f64> = ndarray_npy::read_npy(folder.path("s.npy")).unwrap();
        approx::assert_abs_diff_eq!(scores, expected, epsilon = 1e-5);
        for name in ["f.csv", "f.gz"] {
            Table::of(folder.piped(name, &format!("pca - {flags} --scores s.csv")));
            let table = Table::parse(&folder.read("s.csv"));
            assert_eq!(
                [table.numbers("pc1"), table.numbers("pc2")],
                [0, 1].map(|j| scores.column(j).to_vec())
            );
        }
    }
    folder.refuses("pca f.csv --scores s.xlsx", &[".npy or .csv"]);
    folder.refuses("pca f.csv --scores s.npy --plot s.npy", &["overwrite"]);
}

#[test]
fn standardize_gives_the_components_of_the_correlations() {
    // The first two columns have correlation 0.6 in any units, and the third is constant.
    let folder =
        Folder::new().with("f.csv", "1000,0.14,7\n1000,-0.02,7\n-1000,0.02,7\n-1000,-0.14,7\n");
    let all = "covariance,krylov,incremental-svd,frequent-directions";
    let table =
        folder.table(&format!("pca f.csv --standardize --batch 1 --method {all} --scores s.csv"));
    assert_close(&table.numbers("variance"), &[1.6, 0.4].repeat(4), 1e-9);
    assert_eq!(table.cells("method")[2], "krylov");
    let squares: f64 =
        Table::parse(&folder.read("s.csv")).numbers("pc1").iter().map(|x| x * x).sum();
    assert_close(&[squares / 3.0], &[1.6], 1e-9);
}

#[test]
fn single_precision_is_within_its_bound_of_double() {
    let folder = Folder::new().with_npy("f.npy", &random(2000, 64, 1));
    let [double, single] =
        ["", "--single"].map(|flag| folder.table(&format!("pca f.npy --method covariance {flag}")));
    let bound = single.get("covariance", "error_bound");
    assert!(0.0 < bound && bound < 1e-3 && double != single);
    approx::assert_abs_diff_eq!(
        &double.numbers("variance")[..],
        &single.numbers("variance")[..],
        epsilon = bound
    );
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
    for flag in ["--standardize", "--single"] {
        folder.refuses(
            &format!("pca f.csv --method covariance {flag} --checkpoint c"),
            &["other settings"],
        );
    }
    folder.refuses("pca f.csv --method krylov --checkpoint c", &["cannot resume"]);
    assert_refused(&folder.piped("f.csv", "pca - --method covariance --checkpoint c"), &["pipe"]);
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
