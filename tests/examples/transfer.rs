use crate::common::*;

#[test]
fn exact_tasks_are_predicted_exactly_from_two_rows() {
    let folder = Folder::new().with("f.csv", exact_tasks(200, 1));
    let table = folder.table("transfer f.csv --rank 1 --shots 2 --plot p.svg");
    assert_eq!(table.lines.len(), 7);
    assert!(table.get("landscape", "rmse") < 1e-6 && table.get("random-effects", "rmse") < 1e-2);
    assert!(table.get("alone", "rmse") > 0.5 && table.get("pooled", "rmse") > 0.5);
    assert!(folder.read("p.svg").contains("cross-moments"));
}

#[test]
fn on_generated_data_random_effects_finds_the_rank_and_wins() {
    let table = Folder::new().table("transfer");
    let least = table.numbers("rmse").into_iter().fold(f64::INFINITY, f64::min);
    assert_eq!(table.get("random-effects", "rank"), 3.0);
    assert!(table.get("random-effects", "rmse") <= 1.01 * least);
}

#[test]
fn predict_forecasts_the_rows_that_have_no_target() {
    let text = exact_tasks(200, 1).replace("task,y", "Shop,Sales") + "t3,,1,1,0\n=new,NA,0,0,0\n";
    let folder = Folder::new().with("f.csv", text);
    folder.table(
        "transfer f.csv --task shop --target sales --method random-effects --predict out.csv",
    );
    let out = Table::parse(&folder.read("out.csv"));
    assert_eq!((out.cells("row"), out.cells("task")), (vec!["201", "202"], vec!["t3", "'=new"]));
    // Task 3 has y = 3 + 4 (a + 2 b), and the intercepts are 0 to 9.
    assert_close(&out.numbers("prediction"), &[15.0, 4.5], 1e-2);
    let (lower, upper) = (out.numbers("lower90"), out.numbers("upper90"));
    assert!(upper[0] - lower[0] < 0.1 && lower[1] < 1.0 && upper[1] > 8.0);
}

#[test]
fn bad_tables_are_refused_with_the_cause() {
    let folder = Folder::new()
        .with("f.csv", exact_tasks(50, 1))
        .with("gap.csv", exact_tasks(50, 1) + "t1,1,2,,3\n");
    folder.refuses("transfer gap.csv", &["gap.csv, line 52", "missing"]);
    folder.refuses("transfer f.csv --rows 4", &["five tasks", "found 4"]);
    folder.refuses("transfer f.csv --target price", &["price"]);
    folder.refuses("transfer f.csv --rank 9 --method landscape", &["rank 9"]);
}
