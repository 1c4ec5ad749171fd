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
        .with("word.csv", exact_tasks(50, 1) + "t1,1,2,none,3\n");
    folder.refuses("transfer word.csv", &["word.csv, line 52", "none"]);
    folder.refuses("transfer f.csv --rows 4", &["five tasks", "found 4"]);
    folder.refuses("transfer f.csv --target price", &["price"]);
    folder.refuses("transfer f.csv --rank 9 --method landscape", &["rank 9"]);
}

/// Twenty shops of fifteen weeks, as R writes them. `make` gives the last cells of a row.
pub fn shops(header: &str, make: impl Fn(usize, usize, f64) -> String) -> String {
    let noise = random(300, 1, 7) - 5.0;
    let row = |i: usize| {
        format!("\"{}\",\"s{}\",{}\n", i + 1, i / 15, make(i / 15, i % 15, noise[(i, 0)]))
    };
    format!("\"\",\"task\",{header}\n") + &(0..300).map(row).collect::<String>()
}

fn sales() -> String {
    shops("y,price,size,code", |shop, week, noise| {
        let (size, effect) = [("big", 0.0), ("mid", 2.0), ("small", 5.0)][week % 3];
        let price = if week == 7 { "NA".into() } else { (week % 4).to_string() };
        format!(
            "{},{price},\"{size}\",{}",
            shop as f64 + effect - (week % 4) as f64 + noise / 10.0,
            week % 2
        )
    })
}

#[test]
fn a_table_with_text_and_gaps_is_summarised_and_forecast_as_it_stands() {
    let folder = Folder::new()
        .with("f.csv", sales() + "301,s3,NA,1,mid,0\n302,s3,NA,1,huge,0\n303,other,NA,1,mid,0\n");
    let line = "transfer f.csv --method random-effects --category code --summary s.csv --predict p.csv --plot p.svg";
    let remarks = String::from_utf8(folder.command(line).output().unwrap().stderr).unwrap();
    for words in
        ["20 missing cells", "\"huge\" in column \"size\"", "std. error", "such as \"other\""]
    {
        assert!(remarks.contains(words), "{remarks}");
    }
    let summary = Table::parse(&folder.read("s.csv"));
    let terms = [
        "(intercept)",
        "price",
        "price=(missing)",
        "size=big",
        "size=mid",
        "size=small",
        "code=0",
        "code=1",
        "(noise)",
    ];
    assert_eq!(summary.cells("term"), terms);
    for (term, truth) in
        [("(intercept)", 9.5), ("price", -1.0), ("size=small", 5.0), ("code=1", 0.0)]
    {
        let row = summary.only("term", term);
        assert!((row.numbers("mean")[0] - truth).abs() < 4.0 * row.numbers("se")[0], "{term}");
    }
    let forecasts = Table::parse(&folder.read("p.csv"));
    assert_eq!(forecasts.cells("known"), ["1", "1", "0"]);
    assert_close(&forecasts.numbers("prediction"), &[4.0, 2.0 + 7.0 / 3.0, 10.5], 0.05);
    assert!(forecasts.numbers("sd")[1] > 2.0 && folder.read("p.svg").contains("s19"));
}

#[test]
fn shared_and_spread_fix_the_model() {
    let folder = Folder::new().with("f.csv", sales());
    folder.table("transfer f.csv --method random-effects --rank 0 --spread diagonal --shared SIZE,price,code --summary a.csv");
    folder.table("transfer f.csv --method random-effects --rank 0 --spread diagonal --shared all --summary b.csv");
    assert_eq!(folder.read("a.csv"), folder.read("b.csv"));
    let sds = Table::parse(&folder.read("a.csv")).numbers("sd");
    assert!((sds[0] - 33.25f64.sqrt()).abs() < 0.05 && sds[1..7] == [0.0; 6], "{sds:?}");
    folder.refuses("transfer f.csv --shared cost", &["--shared", "cost"]);
}

#[test]
fn any_two_words_are_a_binary_target_and_pooled_follows_the_family() {
    let answer = |shop: usize, week: usize, noise: f64| {
        if shop as f64 / 3.0 + 3.0 * noise > week as f64 / 2.0 { "yes" } else { "no" }
    };
    let text = shops("y,week", |shop, week, noise| format!("{},{week}", answer(shop, week, noise)));
    let folder = Folder::new()
        .with("f.csv", text.clone() + "301,s19,,0\n302,s0,,14\n")
        .with("three.csv", text + "301,s0,maybe,0\n");
    let table = folder.table("transfer f.csv --family binary --predict p.csv --plot p.svg");
    assert_eq!(table.cells("method"), ["pooled", "reduced-rank", "random-effects"]);
    assert!(table.get("random-effects", "log_loss") < 0.9 * table.get("pooled", "log_loss"));
    let chances = Table::parse(&folder.read("p.csv")).numbers("prediction");
    assert!(chances[0] > 0.95 && chances[1] < 0.05 && folder.read("p.svg").contains("Calibration"));
    folder.refuses("transfer three.csv --family binary", &["line 302", "maybe"]);
    folder.refuses("transfer f.csv --family binary --method landscape", &["no binary family"]);
}

#[test]
fn counts_follow_their_exposure_and_successes_their_trials() {
    let text = shops("y,size", |shop, week, _| {
        format!("{},{}", (shop + 1) * (week + 1), 100 * (week + 1))
    });
    let folder = Folder::new()
        .with("f.csv", text.clone() + "301,s9,,700\n")
        .with("open.csv", text.clone() + "301,s9,,\n")
        .with("gap.csv", text.clone() + "301,s9,1,\n")
        .with("bad.csv", text + "301,s9,1.5,700\n");
    for (flags, expected) in [("count --exposure", 70.0), ("binary --trials", 0.1)] {
        folder.table(&format!(
            "transfer f.csv --method random-effects --predict p.csv --family {flags} size"
        ));
        assert_close(
            &[Table::parse(&folder.read("p.csv")).numbers("prediction")[0] / expected],
            &[1.0],
            0.01,
        );
        folder.refuses(
            &format!("transfer bad.csv --family {flags} size"),
            &["bad.csv, line 302", "whole number"],
        );
        folder.refuses(&format!("transfer gap.csv --family {flags} size"), &["302", "missing"]);
    }
    // A row to forecast needs no trials, and an exposure only if it is forecast.
    let open = "transfer open.csv --method random-effects --family";
    folder.table(&format!("{open} binary --trials size --predict q.csv"));
    assert_eq!(folder.read("q.csv"), folder.read("p.csv"));
    folder.table(&format!("{open} count --exposure size"));
    folder.refuses(&format!("{open} count --exposure size --predict q.csv"), &["302", "exposure"]);
    folder.refuses("transfer f.csv --exposure size", &["--family count"]);
}

#[test]
fn a_typo_is_remarked_on_and_the_robust_family_shrugs_it_off() {
    let text = shops("y", |shop, week, noise| {
        if (shop, week) == (3, 2) { 9999.0 } else { shop as f64 + noise }.to_string()
    });
    let folder = Folder::new().with("f.csv", text + "301,s3,\n");
    let remarks = String::from_utf8(
        folder.command("transfer f.csv --method random-effects").output().unwrap().stderr,
    )
    .unwrap();
    assert!(remarks.contains("f.csv, line 49") && remarks.contains("--family robust"), "{remarks}");
    folder.table("transfer f.csv --method random-effects --family robust --predict p.csv");
    assert!((Table::parse(&folder.read("p.csv")).numbers("prediction")[0] - 3.0).abs() < 0.6);
}

#[test]
fn a_second_factor_is_fitted_and_has_its_row_in_the_summary() {
    let item = |shop: usize, week: usize| (shop * 7 + week * 3) % 40;
    let folder = Folder::new().with(
        "f.csv",
        shops("y,item", |shop, week, noise| {
            format!(
                "{},i{}",
                shop as f64 + (item(shop, week) % 5) as f64 + noise / 10.0,
                item(shop, week)
            )
        }),
    );
    assert!(
        folder.table("transfer f.csv --factor item --summary s.csv").get("random-effects", "rmse")
            < 0.2
    );
    assert_close(
        &Table::parse(&folder.read("s.csv")).only("term", "item").numbers("sd"),
        &[2f64.sqrt()],
        0.05,
    );
}

#[test]
fn ahead_scores_the_latest_rows_by_date_beside_the_last_value() {
    let folder = Folder::new().with(
        "f.csv",
        shops("y,day", |shop, week, noise| {
            let day = week * 4 % 15;
            format!(
                "{},2024-03-{:02}",
                (shop as f64 + 0.3 * day as f64).sin() + noise / 100.0,
                day + 1
            )
        }),
    );
    let table = folder.table("transfer f.csv --time day --ahead 2 --plot p.svg");
    let step = |shop: u32, day: f64| {
        ((f64::from(shop) + 0.3 * day).sin() - (f64::from(shop) + 3.6).sin()).powi(2)
    };
    let expected =
        ((0..20).map(|shop| step(shop, 13.0) + step(shop, 14.0)).sum::<f64>() / 40.0).sqrt();
    assert_close(&[table.get("last-value", "rmse")], &[expected], 0.02);
    assert!(
        table.get("random-effects", "rmse") < expected / 2.0
            && folder.read("p.svg").contains("forecast, 90%")
    );
    folder.refuses("transfer f.csv --ahead 2", &["--time"]);
    folder.refuses("transfer f.csv --time day --ahead 15", &["longest task"]);
    assert!(!table.remarks.contains("drift"), "{}", table.remarks);

    let robust = |flags: &str| {
        let line =
            format!("transfer f.csv --time day --family robust --method random-effects {flags}");
        folder.table(&line).get("random-effects", "rmse")
    };
    // Tasks' own curves can follow a wave too, so the baseline has none.
    assert!(robust("") < robust("--no-drift --curves none") / 2.0);
}

#[test]
fn drift_that_is_left_out_and_intervals_that_miss_are_remarked_on() {
    let run = |step: f64| {
        let text = shops("y,week", |shop, week, noise| {
            // The step is in the last week of half of the shops.
            let step = if week == 14 && shop < 10 { step } else { 0.0 };
            format!("{},{week}", shop as f64 + noise + step)
        });
        let line = "transfer f.csv --time week --ahead 1 --method random-effects";
        Folder::new().with("f.csv", text).table(line)
    };
    let (steady, stepped) = (run(0.0), run(50.0));
    assert!(steady.remarks.contains("drift was tried and left out of the fit to 280 rows"));
    assert!(!steady.remarks.contains("intervals"), "{}", steady.remarks);
    let coverage = stepped.get("random-effects", "coverage90");
    let told = format!("held only {:.0}% of the 20 scored rows", 100.0 * coverage);
    assert!(coverage <= 0.5 && stepped.remarks.contains(&told), "{}", stepped.remarks);
}

#[test]
fn without_features_the_methods_that_need_them_say_so() {
    let text = shops("y", |shop, _, noise| (shop as f64 + noise).to_string());
    let folder = Folder::new().with("f.csv", text);
    let table = folder.table("transfer f.csv");
    assert_eq!(table.cells("method"), ["alone", "pooled", "random-effects"]);
    assert_eq!(table.remarks.matches("features, and there are none").count(), 4);
    folder.refuses("transfer f.csv --method landscape", &["features, and there are none"]);
}

#[test]
fn a_saved_fit_forecasts_another_file_as_the_run_that_saved_it_did() {
    let text = sales().replace("\"task\"", "shop") + "301,s3,NA,1,mid,0\n302,other,NA,2,big,1\n";
    let folder = Folder::new()
        .with("f.csv", text)
        .with("new.csv", "Code,size,price,shop\n0,mid,1,s3\n1,big,2,other\n");
    folder.table("transfer f.csv --task shop --method random-effects --category code --level 0.8 --predict a.csv --save m");
    folder.table("transfer new.csv --model m --level 0.8 --predict b.csv");
    folder.table("transfer f.csv --model m --predict c.csv");
    let [a, b, c] = ["a.csv", "b.csv", "c.csv"].map(|name| Table::parse(&folder.read(name)));
    for column in ["prediction", "lower80", "upper80", "sd", "known"] {
        assert_close(&a.numbers(column), &b.numbers(column), 1e-9);
    }
    assert!(c.cells("row") == ["301", "302"] && c.numbers("upper90")[0] > a.numbers("upper80")[0]);
    let fit: subspaces::estimators::RandomEffectsFit =
        subspaces::io::load(folder.path("m")).unwrap();
    assert!(fit.knows("s19"));
    folder.refuses("transfer new.csv --model m --predict m", &["overwrite"]);
    folder.refuses("transfer new.csv --model f.csv --predict b.csv", &["f.csv", "no saved value"]);
    folder.refuses("transfer f.csv --level 95", &["--level"]);
    folder
        .with("few.csv", "shop,price\ns3,1\n")
        .refuses("transfer few.csv --model m --predict b.csv", &["size"]);
}

#[test]
fn a_row_of_weight_zero_counts_for_nothing() {
    let text = shops("y,w", |shop, _, noise| format!("{},1", shop as f64 + noise));
    let folder = Folder::new()
        .with("f.csv", text.clone() + "301,s3,999,0\n302,s3,,\n")
        .with("g.csv", text + "302,s3,,\n");
    folder.table("transfer f.csv --method random-effects --weights w --predict a.csv");
    folder.table("transfer g.csv --method random-effects --ignore w --predict b.csv");
    let [a, b] =
        ["a.csv", "b.csv"].map(|name| Table::parse(&folder.read(name)).numbers("prediction"));
    assert_close(&a, &b, 1e-9);
}

#[test]
fn columns_that_are_no_features_are_refused_with_the_remedy() {
    let with = |make: fn(usize, usize) -> String| {
        Folder::new()
            .with("f.csv", shops("y,x", |shop, week, _| format!("{week},{}", make(shop, week))))
    };
    with(|_, week| format!("2024-01-{:02}", week + 1))
        .refuses("transfer f.csv", &["\"x\"", "--time"]);
    with(|shop, week| format!("order-{shop}-{week}"))
        .refuses("transfer f.csv", &["300 levels", "--ignore"]);
    with(|_, week| format!("{week} kg"))
        .refuses("transfer f.csv", &["line 2", "\"0 kg\"", "--category"]);
    with(|_, _| "1".into())
        .refuses("transfer f.csv --weights x --factor X", &["--weights and --factor"]);
}
