//! `transfer`'s flags for groupings, families, curves and seasons.

use crate::common::*;
use crate::transfer::shops;

const FIT: &str = "transfer f.csv --method random-effects";

impl Folder {
    fn written(&self, name: &str) -> Table {
        Table::parse(&self.read(name))
    }

    fn header(&self, name: &str) -> String {
        self.read(name).lines().next().unwrap().to_owned()
    }
}

#[test]
fn groupings_and_their_slopes_have_rows_in_the_summary() {
    // Items differ by 0 to 4 and their slopes by 1 either way, and aisles by 6.
    let text = shops("y,item,aisle,x", |shop, week, noise| {
        let (item, aisle, x) =
            ((shop * 7 + week * 3) % 20, (shop + week * week) % 6, (week % 5) as f64 - 2.0);
        let slope = if item < 10 { 1.0 } else { -1.0 };
        format!(
            "{},i{item},{aisle},{x}",
            (shop + item % 5 + aisle % 2 * 6) as f64 + slope * x + noise / 10.0
        )
    });
    let folder = Folder::new().with("f.csv", text);
    let fixed = "--rank 0 --spread diagonal --shared all --factor item,AISLE";
    folder.table(&format!("{FIT} {fixed} --slopes Item:x --summary s.csv"));
    let summary = folder.written("s.csv");
    assert_eq!(summary.cells("term"), ["(intercept)", "x", "item", "item:x", "aisle", "(noise)"]);
    assert_close(&summary.numbers("sd")[2..5], &[2f64.sqrt(), 1.0, 3.0], 0.1);
    folder.refuses(&format!("{FIT} {fixed} --slopes item:z"), &["--slopes", "item:z"]);
    folder.refuses(&format!("{FIT} --factor item --slopes aisle:x"), &["aisle", "no grouping"]);
    folder.refuses(&format!("{FIT} --factor item,item"), &["twice"]);
}

#[test]
fn reml_gives_the_t_test_of_the_tasks_means() {
    // Five tasks have the means 1 to 5, so t = 3 / sqrt(1 / 2) on 4 degrees of freedom.
    let rows: String = (1..=5)
        .map(|j| format!("{j},{}\n{j},{}\n", f64::from(j) - 0.5, f64::from(j) + 0.5))
        .collect();
    let folder = Folder::new().with("f.csv", format!("task,y\n{rows}"));
    folder.table(&format!("{FIT} --rank 0 --spread diagonal --reml --summary s.csv"));
    assert_eq!(folder.header("s.csv"), "term,mean,se,sd,df,p");
    let mean = folder.written("s.csv").only("term", "(intercept)");
    let found = ["se", "sd", "df"].map(|column| mean.numbers(column)[0]);
    assert_close(&found, &[0.5f64.sqrt(), 1.5, 4.0], 1e-2);
    assert_close(&[mean.numbers("p")[0] / 0.013_236], &[1.0], 0.03);
}

#[test]
fn ordinal_answers_get_a_chance_each_as_numbers_or_as_words() {
    let with = |answers: [&'static str; 3]| {
        let text = shops("y,x", |shop, week, noise| {
            let liking = shop as f64 / 10.0 + week as f64 / 5.0 + 1.5 * noise;
            format!("{},{week}", answers[usize::from(liking > 1.7) + usize::from(liking > 3.0)])
        });
        Folder::new().with("f.csv", text + "301,s0,,0\n302,s19,,14\n")
    };
    let (numbers, words) = (with(["1", "2", "7"]), with(["low", "mid", "high"]));
    let line = format!("{FIT} --family ordinal --predict p.csv");
    numbers.table(&format!("{line} --summary s.csv"));
    let found = numbers.written("p.csv");
    let [low, mid, high] = ["p=1", "p=2", "p=7"].map(|column| found.numbers(column));
    assert!(low[0] > 0.8 && high[1] > 0.8 && numbers.read("s.csv").contains("(cut 2|7)"));
    assert_close(
        &found.numbers("prediction"),
        &[0, 1].map(|i| low[i] + 2.0 * mid[i] + 7.0 * high[i]),
        1e-9,
    );

    words.refuses(&line, &["line 2", "--order"]);
    words.refuses(&format!("{line} --order low,high"), &["\"mid\" is not in --order"]);
    words.table(&format!("{line} --order low,mid,high --save m"));
    assert!(words.header("p.csv").ends_with("known,p=low,p=mid,p=high"));
    assert_close(&words.written("p.csv").numbers("p=high"), &high, 1e-3);
    words.table("transfer f.csv --model m --predict q.csv");
    assert_eq!(words.read("q.csv"), words.read("p.csv"));
    numbers.table("transfer f.csv --family ordinal --method pooled --predict q.csv");
    assert_eq!(numbers.header("q.csv"), numbers.header("p.csv"));
}

#[test]
fn the_yes_can_be_named_and_the_forecasts_name_it() {
    let text = shops("y", |shop, _, noise| {
        if shop as f64 + 9.0 * noise > 10.0 { "ja" } else { "nein" }.into()
    });
    let folder = Folder::new().with("f.csv", text + "301,s19,\n");
    let line = format!("{FIT} --family binary --predict p.csv");
    assert!(folder.table(&line).remarks.contains("--yes"));
    let no = folder.written("p.csv").numbers("p=nein")[0];
    folder.table(&format!("{line} --yes JA --save m"));
    folder.table("transfer f.csv --model m --predict q.csv");
    let yes = folder.written("q.csv");
    assert!(no < 0.2 && yes.cells("p=ja") == yes.cells("prediction"));
    assert_close(&yes.numbers("p=ja"), &[1.0 - no], 1e-3);
    folder.refuses(&format!("{line} --yes oui"), &["--yes", "oui"]);
}

#[test]
fn a_row_without_an_exposure_gets_a_rate_only_on_request() {
    let text =
        shops("y,days", |shop, week, _| format!("{},{}", (shop + 1) * (week + 1), 10 * (week + 1)));
    let folder =
        Folder::new().with("f.csv", text + "301,s9,,\n302,s9,,70\n").with("new.csv", "task\ns9\n");
    let line = format!("{FIT} --family count --exposure days --predict p.csv");
    folder.refuses(&line, &["line 302", "--rate"]);
    folder.table(&format!("{line} --rate --save m"));
    assert_close(&folder.written("p.csv").numbers("prediction"), &[1.0, 70.0], 0.02);
    folder.table("transfer f.csv --model m --predict q.csv --rate");
    assert_eq!(folder.read("q.csv"), folder.read("p.csv"));
    folder.refuses("transfer new.csv --model m --predict q.csv", &["days"]);
    folder.table("transfer new.csv --model m --predict q.csv --rate");
    assert_close(&folder.written("q.csv").numbers("prediction"), &[1.0], 0.02);
}

#[test]
fn curves_and_a_scale_are_found_drawn_and_can_be_turned_off() {
    // Each shop has its own hump, on the scale of logarithms.
    let truth = |shop: usize, x: f64| {
        (shop as f64 / 10.0 + (1.0 + (shop % 4) as f64 / 3.0) * (x / 4.5).sin()).exp()
    };
    let text = shops("y,x", |shop, week, noise| {
        format!("{},{week}", truth(shop, week as f64) * (noise / 20.0).exp())
    });
    let folder = Folder::new().with("f.csv", text + "301,s7,,6.5\n");
    let miss = |flags: &str| {
        let remarks =
            folder.table(&format!("{FIT} --predict p.csv --summary s.csv {flags}")).remarks;
        ((folder.written("p.csv").numbers("prediction")[0] / truth(7, 6.5) - 1.0).abs(), remarks)
    };
    assert!(miss("--plot p.svg").0 < 0.05);
    let svg = folder.read("p.svg");
    assert!(
        ["The curve of x", "curve, 90%", "shape 1", "own curves"]
            .iter()
            .all(|text| svg.contains(text))
    );
    assert!(miss("--curves none --scale plain").0 > 0.2);
    assert!(miss("--rank 0 --spread diagonal --curves auto --scale root").1.contains("root"));
}

/// Eight shops of five years by the month, and three months to forecast. December doubles the sales.
fn months() -> Folder {
    let noise = random(504, 1, 3) - 5.0;
    let line = |i: usize| {
        let (shop, t) = (i / 63, i % 63);
        let mean = (20 + 10 * shop + t / 4) as f64
            * [1.0, 0.8, 1.0, 1.2, 1.3, 1.1, 0.7, 0.6, 1.0, 1.1, 1.4, 2.0][t % 12];
        let y = if t < 60 {
            (mean + noise[(i, 0)] * mean.sqrt()).round().to_string()
        } else {
            String::new()
        };
        format!("s{shop},{}-{:02},{y},g{}\n", 2019 + t / 12, t % 12 + 1, (i * i + i / 5) % 7)
    };
    Folder::new()
        .with("f.csv", "task,month,y,g\n".to_owned() + &(0..504).map(line).collect::<String>())
}

#[test]
fn time_alone_scores_as_many_latest_rows_as_there_are_to_forecast() {
    let (folder, line) = (months(), "transfer f.csv --time month --ignore g");
    let table = folder
        .table(&format!("{line} --method random-effects,last-value,seasonal-naive --plot p.svg"));
    let mase = table.numbers("mase");
    assert!(mase[0] < mase[2] && mase[2] < 2.0 && mase[1] > 3.0, "{mase:?}");
    assert!(
        table.remarks.contains("season of 12 steps")
            && folder.read("p.svg").contains("season of 12 steps")
    );
    assert!(folder.read("p.svg").contains("2024-01"));
    let naive = |flags: &str| folder.table(&format!("{line} --method last-value {flags}"));
    assert_eq!(naive("--ahead 3"), table.only("method", "last-value"));
    assert_eq!(naive("--rows 60"), naive("--rows 60 --ahead 6"));
    assert!(naive("--season none").get("last-value", "mase") < mase[1]);
    folder.refuses(&format!("{line} --season none --method seasonal-naive"), &["no season"]);
    for bad in ["0", "-12", "1.5", "x"] {
        folder.refuses(&format!("{line} --season {bad}"), &["--season", "period"]);
    }
    folder.refuses(&format!("{FIT} --time month --season 100"), &["period", "longest task"]);
}

#[test]
fn seasons_work_with_counts_and_a_grouping_and_are_saved() {
    let folder = months().with("new.csv", "task,month,g\ns4,2024-12,g1\ns4,Aug 2024,g1\n");
    folder.table(&format!("{FIT} --time month --family count --factor g --season 12 --save m"));
    folder.table("transfer new.csv --model m --predict p.csv");
    let found = folder.written("p.csv").numbers("prediction");
    assert_close(&[found[0] / (2.0 * 77.0), found[1] / (0.6 * 76.0)], &[1.0; 2], 0.12);
}
