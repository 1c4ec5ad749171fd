use std::time::Duration;

use ndarray::{Array2, s};

use crate::common::*;
use crate::complete::{matrix, wide};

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

#[test]
fn gaps_go_through_the_low_rank_fit_wherever_the_first_one_is() {
    let [truth, mut seen] = matrix(200, 12);
    seen.slice_mut(s![..20, ..]).assign(&truth.slice(s![..20, ..]));
    let folder = Folder::new().with("f.csv", wide(&seen)).with("whole.csv", wide(&truth));
    let expected =
        folder.table("pca whole.csv --ignore name --rank 2 --method krylov --scores e.csv");
    let table = folder.table("pca f.csv --label name --rank auto --scores s.csv");
    assert_eq!(table.cells("method"), ["low-rank"; 2]);
    assert_close(&table.numbers("variance"), &expected.numbers("variance"), 0.02);
    let [scores, exact] = ["s.csv", "e.csv"].map(|name| Table::parse(&folder.read(name)));
    assert_eq!(scores.cells("name")[199], "u199");
    assert_close(&scores.numbers("pc1"), &exact.numbers("pc1"), 0.8);

    for batch in [7, 50] {
        assert_eq!(
            folder.table(&format!(
                "pca f.csv --ignore name --rank 2 --batch {batch} --components c.csv"
            )),
            table
        );
    }
    assert_eq!(Table::of(folder.piped("f.csv", "pca - --ignore name --rank 2 --batch 50")), table);
    assert_refused(
        &folder.piped("f.csv", "pca - --ignore name --batch 7"),
        &["line 22", "--method low-rank"],
    );
    folder.refuses("pca f.csv --ignore name --method krylov", &["line 22", "--method low-rank"]);
    folder.refuses("pca whole.csv --ignore name --method krylov --rank auto", &["low-rank"]);
}

#[test]
fn error_bars_keep_a_bad_cell_out_and_noise_has_no_component() {
    let (mut rows, mut sds) = (matrix(100, 8)[0].clone(), Array2::from_elem((100, 8), 0.01));
    let folder = Folder::new()
        .with("whole.csv", csv_of(&rows))
        .with("noise.csv", csv_of(&random(300, 8, 3)));
    (rows[(5, 5)], sds[(5, 5)]) = (999.0, 1e4);
    let folder = folder.with("f.csv", csv_of(&rows)).with("sd.csv", csv_of(&sds));
    let expected = folder.table("pca whole.csv --rank 2 --method krylov").numbers("variance");
    assert_close(
        &folder.table("pca f.csv --sd sd.csv --rank auto").numbers("variance"),
        &expected,
        1e-3,
    );
    let noise = folder.table("pca noise.csv --rank auto --scores s.npy --plot p.svg --save m");
    assert!(noise.lines.is_empty() && noise.remarks.contains("no component"));
}

#[test]
fn saved_components_find_their_columns_by_name_and_labels_stay_text() {
    let folder = Folder::new()
        .with("f.csv", "a,b,c\n".to_owned() + SIX_ROWS)
        .with("g.csv", "C,kind,extra,a,b\n0,\"<x>, \"\"y\"\"\",9,2,1\n1,=z,9,-1,4\n")
        .with("h.csv", "a,c,d\n1,2,3\n");
    folder.table("pca f.csv --rank 2 --save m");
    let table = folder.table("pca g.csv --model m --label kind --scores s.csv --plot p.svg");
    assert_close(&table.numbers("variance"), &[3.6, 1.6], 1e-12);
    let scores = Table::parse(&folder.read("s.csv"));
    assert_close(
        &[scores.numbers("pc1"), scores.numbers("pc2")].concat(),
        &[2.0, -1.0, 1.0, 4.0],
        1e-12,
    );
    assert_eq!(scores.cells("kind"), ["<x>, \"y\"", "'=z"]);
    assert!(["pc2", "&lt;x&gt;"].iter().all(|text| folder.read("p.svg").contains(text)));
    folder.refuses("pca h.csv --model m", &["h.csv", "the column \"b\""]);
}
