//! The example `complete`.

use ndarray::Array2;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use subspaces::completion::{Cells, Completion, CompletionFit};

use crate::common::*;

pub const LONG: &str = "--row user --column film --value stars";

/// A matrix of rank 2, and the same with noise of sd 0.115 and a third of its cells missing.
pub fn matrix(rows: usize, columns: usize) -> [Array2<f64>; 2] {
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
    let [u, v] = [rows, columns]
        .map(|count| Array2::from_shape_fn((count, 2), |_| rng.random_range(-2.0..2.0)));
    let truth = u.dot(&v.t());
    let seen = truth.mapv(|value| {
        if rng.random_bool(1.0 / 3.0) { f64::NAN } else { value + rng.random_range(-0.2..0.2) }
    });
    [truth, seen]
}

/// Every cell on a line, column by column. One in seven is marked.
pub fn long(seen: &Array2<f64>) -> String {
    let line = |((j, i), value): ((usize, usize), &f64)| {
        format!(
            "u{i},f{j},{},{}\n",
            value.to_string().replace("NaN", ""),
            u8::from((i + 3 * j) % 7 == 0)
        )
    };
    "user,film,stars,test\n".to_owned() + &seen.t().indexed_iter().map(line).collect::<String>()
}

/// With a column of names first.
pub fn wide(seen: &Array2<f64>) -> String {
    let header: String = (0..seen.ncols()).map(|j| format!(",f{j}")).collect();
    let lines: String =
        csv_of(seen).lines().zip(0..).map(|(line, i)| format!("u{i},{line}\n")).collect();
    format!("name{header}\n{}", lines.replace("NaN", ""))
}

/// The places of an output's lines, less these first numbers.
fn places(table: &Table, first: [usize; 2]) -> Vec<(usize, usize)> {
    let number = |cell: &str| cell.trim_start_matches(['u', 'f']).parse::<usize>().unwrap();
    table
        .lines
        .iter()
        .map(|line| (number(&line["row"]) - first[0], number(&line["column"]) - first[1]))
        .collect()
}

fn error(table: &Table, first: [usize; 2], truth: &Array2<f64>) -> f64 {
    let errors = places(table, first)
        .into_iter()
        .zip(table.numbers("value"))
        .map(|(place, value)| value - truth[place]);
    (errors.map(|error| error * error).sum::<f64>() / table.lines.len() as f64).sqrt()
}

fn gaps(seen: &Array2<f64>) -> Vec<(usize, usize)> {
    seen.indexed_iter().filter(|cell| cell.1.is_nan()).map(|cell| cell.0).collect()
}

#[test]
fn a_long_table_is_scored_filled_in_its_order_and_recommended_from() {
    let [truth, seen] = matrix(150, 24);
    let folder = Folder::new().with("f.csv", long(&seen));
    let table = folder.table(&format!(
        "complete f.csv {LONG} --test test --fill o.csv --top 2 --recommend r.csv --plot p.svg"
    ));
    assert_eq!(
        (table.cells("method"), table.cells("rank")),
        (vec!["low-rank", "offsets"], vec!["2", "0"])
    );
    assert!(
        table.get("low-rank", "rmse") < 0.14 && table.get("offsets", "rmse") > 1.0,
        "{table:?}"
    );
    assert!((0.86..0.97).contains(&table.get("low-rank", "coverage90")), "{table:?}");

    let (filled, mut expected) = (Table::parse(&folder.read("o.csv")), gaps(&seen));
    expected.sort_by_key(|&(i, j)| (j, i));
    assert_eq!(places(&filled, [0, 0]), expected);
    assert!(
        error(&filled, [0, 0], &truth) < 0.06 && filled.numbers("sd").iter().all(|&sd| sd > 0.1)
    );

    let best = places(&Table::parse(&folder.read("r.csv")).only("row", "u7"), [0, 0]);
    let lacking = || expected.iter().filter(|place| place.0 == 7);
    assert!(best.len() == 2 && best.iter().all(|place| expected.contains(place)));
    assert!(lacking().all(|&place| truth[place] < truth[best[0]] + 0.2));
    assert!(folder.read("p.svg").contains("held-out value"));
}

#[test]
fn the_order_of_the_lines_changes_no_score() {
    let text = long(&matrix(80, 12)[1]);
    let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
    lines[1..].reverse();
    let folder = Folder::new().with("f.csv", &text).with("g.csv", lines.concat());
    let [ours, theirs] =
        ["f", "g"].map(|name| folder.table(&format!("complete {name}.csv {LONG}")).numbers("rmse"));
    assert_close(&ours, &theirs, 1e-12);
}

#[test]
fn a_wide_table_is_filled_by_its_own_numbers_as_the_library_fills_it() {
    let [_, mut seen] = matrix(100, 10);
    seen.row_mut(4).fill(f64::NAN);
    let folder =
        Folder::new().with("f.csv", wide(&seen)).with("g.csv", csv_of(&seen).replace("NaN", ""));
    let expected = Completion::new().fit(&seen).unwrap().fill(&seen).unwrap();
    for (file, first) in [("f.csv --ignore name", [1, 2]), ("g.csv", [1, 1])] {
        folder.table(&format!("complete {file} --fill o.csv"));
        let filled = Table::parse(&folder.read("o.csv"));
        assert_eq!(places(&filled, first), gaps(&seen));
        assert!(error(&filled, first, &expected) < 1e-9);
    }
}

#[test]
fn the_absent_cells_of_matrix_market_are_unknown_and_its_zeros_are_not() {
    let [truth, mut seen] = matrix(100, 20);
    let zero = seen.indexed_iter().find(|cell| cell.1.abs() < 0.05).unwrap().0;
    seen[zero] = 0.0;
    let known = seen.indexed_iter().filter(|cell| !cell.1.is_nan());
    let lines: Vec<_> =
        known.map(|((i, j), value)| format!("{} {} {value}\n", i + 1, j + 1)).collect();
    let text = format!(
        "%%MatrixMarket matrix coordinate real general\n100 20 {}\n{}",
        lines.len(),
        lines.concat()
    );
    let folder = Folder::new().with("f.mtx", text);
    folder.table("complete f.mtx --fill o.csv");
    let filled = Table::parse(&folder.read("o.csv"));
    assert!(places(&filled, [1, 1]) == gaps(&seen) && error(&filled, [1, 1], &truth) < 0.07);
}

#[test]
fn error_bars_and_the_robust_option_discount_bad_cells() {
    let [truth, seen] = matrix(120, 16);
    let sds =
        Array2::from_shape_fn(seen.dim(), |(i, j)| if (i + 5 * j) % 31 == 0 { 30.0 } else { 0.1 });
    let seen = seen + sds.mapv(|sd| if sd > 1.0 { sd } else { 0.0 });
    let bars = ["sd".to_owned()].into_iter().chain(sds.t().into_iter().map(f64::to_string));
    let barred: String =
        long(&seen).lines().zip(bars).map(|(line, sd)| format!("{line},{sd}\n")).collect();
    let folder =
        Folder::new().with("f.csv", wide(&seen)).with("sd.csv", wide(&sds)).with("l.csv", barred);
    let error = |flags: &str, first| {
        folder.table(&format!("complete {flags} --fill o.csv"));
        error(&Table::parse(&folder.read("o.csv")), first, &truth)
    };
    assert!(error("f.csv --ignore name", [1, 2]) > 0.5);
    assert!(error("f.csv --ignore name --sd sd.csv", [1, 2]) < 0.1);
    assert!(error("f.csv --ignore name --robust", [1, 2]) < 0.1);
    assert!(error(&format!("l.csv {LONG} --sd sd"), [0, 0]) < 0.1);
}

#[test]
fn a_saved_fit_serves_new_rows_with_no_refit() {
    let [truth, seen] = matrix(140, 12);
    let (old, new) = seen.view().split_at(ndarray::Axis(0), 120);
    let folder =
        Folder::new().with("f.csv", long(&old.to_owned())).with("w.csv", wide(&new.to_owned()));
    let folder = folder.with("g.csv", "film,user,stars\nf3,ann,2\nf5,ann,\nf5,u9,\nf99,bo,\n");
    folder.table(&format!("complete f.csv {LONG} --save m"));
    let fit: CompletionFit = subspaces::io::load(folder.path("m")).unwrap();
    folder.table(&format!("complete g.csv {LONG} --model m --fill o.csv"));
    let mut expected = vec![fit.adapt([("f3", 2.0)]).unwrap().predict("f5")];
    expected
        .extend(fit.forecast(&Cells::from_events(["u9", "bo"], ["f5", "f99"]).unwrap()).unwrap());
    assert_eq!(
        Table::parse(&folder.read("o.csv")).numbers("value"),
        Vec::from_iter(expected.iter().map(|cell| cell.value))
    );

    folder.table("complete w.csv --ignore name --model m --fill o.csv");
    let truth = truth.slice_move(ndarray::s![120.., ..]);
    assert!(error(&Table::parse(&folder.read("o.csv")), [1, 2], &truth) < 0.1);
    folder
        .refuses("complete g.csv --row user --column film --clicks --model m", &["CompletionFit"]);
    folder
        .with("x.csv", "a,b\n1,\n")
        .refuses("complete x.csv --model m", &["none of the table's columns"]);
}

#[test]
fn clicks_beat_popularity_and_are_saved() {
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(2);
    let line = |i: usize| format!("u{},f{}\n", i % 200, i % 4 + 4 * rng.random_range(0..12));
    let folder = Folder::new()
        .with("f.csv", "user,film\n".to_owned() + &(0..1600).map(line).collect::<String>());
    let (folder, flags) =
        (folder.with("g.csv", "user,film\nann,f1\nann,f5\n"), "--row user --column film --clicks");
    let table = folder.table(&format!("complete f.csv {flags} --save m --plot p.svg"));
    assert!(table.get("low-rank", "ndcg10") > 2.0 * table.get("popular", "ndcg10"), "{table:?}");
    assert_eq!(table.cells("rmse"), ["", ""]);
    folder.table(&format!("complete g.csv {flags} --model m --top 4 --recommend r.csv"));
    let best = Table::parse(&folder.read("r.csv"));
    let suits = |film: &&str| film[1..].parse::<usize>().is_ok_and(|j| j % 4 == 1 && j > 5);
    assert!(best.lines.len() == 4 && best.cells("column").iter().all(suits), "{best:?}");
}

#[test]
fn bad_input_is_refused_with_its_place() {
    let folder = Folder::new()
        .with("l.csv", "user,film,stars,sd,none\na,x,1,1,\nb,x,-2,0,\n")
        .with("inf.csv", "user,film,stars\na,x,1\nb,x,inf\n")
        .with("w.csv", "a,b\n1,\n3,4\n")
        .with("sd.csv", "b,a\n,1\n1,-1\n")
        .with("short.csv", "a,b\n1,1\n");
    for (flags, words) in [
        (format!("l.csv {LONG} --sd sd"), &["l.csv, line 3, column 4", "above 0"][..]),
        (format!("inf.csv {LONG}"), &["inf.csv, line 3, column 3"]),
        (format!("l.csv {LONG} --clicks"), &["line 3", "negative"]),
        (format!("l.csv {LONG} --test none"), &["--test marks no line"]),
        (format!("l.csv {LONG} --fill l.csv"), &["overwrite"]),
        ("l.csv --row user --column film --value none".into(), &["l.csv: no cell"]),
        ("l.csv --row user --column USER --value stars".into(), &["two flags"]),
        ("l.csv --row user --column film".into(), &["--value"]),
        ("w.csv --sd sd.csv".into(), &["sd.csv, line 3, column 2", "above 0"]),
        ("w.csv --sd short.csv".into(), &["short.csv", "1 rows of 2", "2 rows of 2"]),
        ("l.csv".into(), &["line 2", "--row"]),
        ("w.csv --top 3".into(), &["--recommend"]),
        ("w.csv --rank 3".into(), &["rank 3"]),
    ] {
        folder.refuses(&format!("complete {flags}"), words);
    }
}

#[test]
fn with_no_file_it_generates_ratings() {
    let table = Folder::new().table("complete");
    assert!(table.remarks.contains("generated") && table.get("low-rank", "rank") == 3.0);
}
