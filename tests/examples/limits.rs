//! Input that is too large is refused, and `--budget` moves the limits.

use crate::common::*;

/// An NPY file of zeros, which takes no room on disk.
#[cfg(target_os = "linux")]
fn with_zeros(folder: Folder, name: &str, kind: &str, [rows, columns, bytes]: [u64; 3]) -> Folder {
    let header = npy(kind, &format!("{rows}, {columns}"), &[]);
    let folder = folder.with(name, &header);
    let file = std::fs::File::options().write(true).open(folder.path(name)).unwrap();
    file.set_len(header.len() as u64 + rows * columns * bytes).unwrap();
    folder
}

#[test]
#[cfg(target_os = "linux")]
fn what_would_not_fit_in_a_gigabyte_is_refused_and_does_not_abort() {
    let folder = Folder::new().with("claims.npy", b"\x93NUMPY\x02\x00\xf0\xff\xff\xff{'descr'");
    let folder = with_zeros(folder, "wide.npy", "'|u1'", [2, 200_000_000, 1]);
    let folder = with_zeros(folder, "long.npy", "'<f8'", [2_000_000, 100, 8]);
    let folder = with_zeros(folder, "longer.npy", "'|u1'", [4_000_000, 100, 1]);
    for (command, cause) in [
        ("pca claims.npy", "header claims"),
        ("head -c 200000000 /dev/zero | tr '\\0' 7 | stream -", "limit of 32 MiB"),
        ("yes 1, | head -n 5000000 | tr -d '\\n' | pca -", "more columns than the limit"),
        ("pca wide.npy", "more columns than the limit"),
        ("cluster wide.npy", "more columns than the limit"),
        ("stream long.npy", "limit on memory"),
        ("online_figures longer.npy", "limit of 2048 MiB"),
        ("pca long.npy --batch 1000000000", "smaller batches"),
        ("stream --rows 1000000000", "limit of 2048 MiB"),
        ("pca --rows 1000000000", "limit of 2048 MiB"),
        ("transfer --rows 1000000000", "limit of 2048 MiB"),
        ("meta_figures --tasks 1000000", "limit of 2048 MiB"),
    ] {
        if !is_built(command) {
            continue;
        }
        let script = format!("ulimit -v 1000000; export RAYON_NUM_THREADS=2; {command}");
        assert_refused(&folder.shell(&script), &[cause]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn text_without_end_is_refused_before_memory_runs_out() {
    let row = ["1", "0"].repeat(50).join(",");
    for (header, example) in [("", "stream -"), ("echo task,y,$(seq -s, 98);", "transfer -")] {
        let script = format!("ulimit -v 250000; ({header} yes {row}) | {example}");
        assert_refused(&Folder::new().shell(&script), &["limit on memory"]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn categories_that_would_not_fit_once_encoded_are_refused() {
    let line = |i: usize| format!("{},1{}\n", i % 50, format!(",l{}", i % 30).repeat(20));
    let names: String = (0..20).map(|j| format!(",c{j}")).collect();
    let text = format!("task,y{names}\n") + &(0..30_000).map(line).collect::<String>();
    let output = Folder::new().with("f.csv", text).shell("ulimit -v 500000; transfer f.csv");
    assert_refused(&output, &["f.csv", "limit on memory"]);
}

#[test]
fn every_example_takes_a_budget() {
    let x = random(60, 400, 1);
    let names: Vec<String> = (2..400).map(|j| format!("x{j}")).collect();
    let tasks: String = (0..)
        .zip(csv_of(&x).lines())
        .map(|(i, line)| format!("{},{}\n", i % 10, line.split_once(',').unwrap().1))
        .collect();
    let folder = Folder::new()
        .with_npy("m.npy", &x)
        .with("t.csv", format!("task,y,{}\n{tasks}", names.join(",")));
    for command in [
        "pca m.npy --method covariance",
        "cluster m.npy --method covariance",
        "cluster t.csv --task task",
        "stream m.npy --rows 2 --method leader",
        "online_figures m.npy --rows 2 --rank 9 --method fantope",
        "transfer t.csv --method moments",
    ]
    .into_iter()
    .filter(|command| is_built(command))
    {
        folder.refuses(&format!("{command} --budget 1"), &["budget"]);
        folder.table(&format!("{command} --budget 64"));
    }
    folder.table("meta_figures --reps 1 --method moments --budget 64");
    folder.refuses("pca m.npy --budget 0", &["--budget"]);
}
