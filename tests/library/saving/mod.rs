mod effects;
mod samples;

use std::path::PathBuf;

use ndarray::s;
use proptest::prelude::{any, prop_assert_eq, proptest};
use rand::RngExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use subspaces::Result;
use subspaces::online::{Fantope, Standardized};
use subspaces::prelude::*;

use crate::common::*;
use crate::conformance::LEARNERS;
pub use samples::Visitor;
use samples::visit_all;

fn reloaded<T: Serialize + DeserializeOwned>(value: &T, json: bool) -> T {
    if json {
        serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
    } else {
        postcard::from_bytes(&postcard::to_stdvec(value).unwrap()).unwrap()
    }
}

/// Defines a visitor from the body of its one method, and runs it over every sample.
macro_rules! for_each_sample {
    (|$name:ident, $value:ident: $kind:ident, $answers:ident| $body:block) => {{
        struct Each;
        impl Visitor for Each {
            fn visit<$kind: Serialize + DeserializeOwned>(&mut self, $name: &str, $value: $kind, $answers: fn($kind) -> Result<Vec<f64>>) $body
        }
        visit_all(&mut Each).unwrap();
        effects::visit_effects(&mut Each).unwrap();
        crate::completion::saving::visit_completion(&mut Each).unwrap();
    }};
}

#[test]
fn every_type_survives_json_and_a_binary_format_exactly() {
    for_each_sample!(|name, value: T, answers| {
        let copies = [
            reloaded(&value, true),
            reloaded(&value, false),
            serde_json::from_value(serde_json::to_value(&value).unwrap()).unwrap(),
        ];
        let (bytes, expected) = (postcard::to_stdvec(&value).unwrap(), answers(value).unwrap());
        for copy in copies {
            assert!(postcard::to_stdvec(&copy).unwrap() == bytes, "{name}");
            assert_eq!(answers(copy).unwrap(), expected, "{name}");
        }
    });
}

/// The two files of a sample and its answers, in the folder of one release.
fn fixtures(folder: &str, name: &str) -> [PathBuf; 3] {
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/saved").join(folder);
    ["json", "postcard", "answers.json"].map(|extension| folder.join(format!("{name}.{extension}")))
}

/// Released files never change. Those of the newest folder are written for the samples that
/// `SUBSPACES_WRITE_SAVED` names, with commas between.
#[test]
fn saved_files_open_and_give_the_answers_of_when_they_were_saved() {
    const FOLDERS: [&str; 3] = ["v1", "v2", "v3"];
    for_each_sample!(|name, value: T, answers| {
        let wanted = std::env::var("SUBSPACES_WRITE_SAVED").unwrap_or_default();
        if wanted.split(',').any(|wanted| wanted == name) {
            let [json, binary, recorded] = fixtures(FOLDERS[FOLDERS.len() - 1], name);
            std::fs::write(json, serde_json::to_vec(&value).unwrap()).unwrap();
            std::fs::write(binary, postcard::to_stdvec(&value).unwrap()).unwrap();
            std::fs::write(recorded, serde_json::to_vec(&answers(value).unwrap()).unwrap())
                .unwrap();
        }
        let pinned = FOLDERS
            .map(|folder| fixtures(folder, name))
            .into_iter()
            .filter(|paths| paths[0].exists());
        assert!(pinned.clone().next().is_some(), "{name} has no files");
        pinned.for_each(|paths| check_pinned(paths, answers));
    });
}

fn check_pinned<T: DeserializeOwned>(paths: [PathBuf; 3], answers: fn(T) -> Result<Vec<f64>>) {
    println!("{}", paths[0].display());
    // These answers are of a task just after an update with a new level, which that release did not learn.
    let learned: &[usize] = if paths[0].ends_with("v2/count_fit.json") { &[1, 4, 7] } else { &[] };
    let kept = |all: Vec<f64>| {
        Vec::from_iter((0..all.len()).filter(|i| !learned.contains(i)).map(|i| all[i]))
    };
    let [json, binary, recorded] = paths.map(|path| std::fs::read(path).unwrap());
    let expected = kept(serde_json::from_slice(&recorded).unwrap());
    // Some stores, such as PostgreSQL's jsonb, put the state before the format.
    let whole: Value = serde_json::from_slice(&json).unwrap();
    let reordered = format!(r#"{{"state":{},"format":{}}}"#, whole["state"], whole["format"]);
    for opened in [
        serde_json::from_slice::<T>(&json).unwrap(),
        serde_json::from_str(&reordered).unwrap(),
        postcard::from_bytes(&binary).unwrap(),
    ] {
        assert_close(&kept(answers(opened).unwrap()), &expected, 1e-8);
    }
}

#[test]
fn truncated_newer_and_foreign_files_are_errors() {
    for_each_sample!(|name, value: T, _answers| {
        let (text, bytes) =
            (serde_json::to_string(&value).unwrap(), postcard::to_stdvec(&value).unwrap());
        for end in (0..bytes.len()).step_by(1 + bytes.len() / 50) {
            assert!(
                postcard::from_bytes::<T>(&bytes[..end]).is_err()
                    && serde_json::from_slice::<T>(&text.as_bytes()[..end]).is_err(),
                "{name}"
            );
        }
        let error = |text: String| serde_json::from_str::<T>(&text).err().unwrap().to_string();
        let (format, state) = text.split_once("\",").unwrap();
        let (kind, version) = format.rsplit_once('/').unwrap();
        let next = version.parse::<u32>().unwrap() + 1;
        let newer = error(format!("{kind}/{next}\",{state}"));
        assert!(newer.contains(&format!("version {next}, which is newer")), "{name}");
        assert!(
            error(text.replacen("subspaces/", "subspaces/Other", 1)).contains("expected a saved"),
            "{name}"
        );
    });
}

/// The JSON pointer of every part, but of a long list only the ends.
fn pointers(value: &Value, at: String, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| pointers(field, format!("{at}/{key}"), found))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .filter(|(i, _)| *i == 0 || i + 1 == items.len())
            .for_each(|(i, item)| pointers(item, format!("{at}/{i}"), found)),
        _ => {}
    }
    found.push(at);
}

#[test]
fn a_damaged_file_is_refused_or_harmless() {
    for_each_sample!(|name, value: T, answers| {
        let (whole, mut all) = (serde_json::to_value(&value).unwrap(), Vec::new());
        pointers(&whole, String::new(), &mut all);
        for pointer in all {
            let damages: Vec<Value> = match whole.pointer(&pointer).unwrap() {
                Value::Number(number) => {
                    [0, number.as_u64().unwrap().wrapping_add(1), u64::MAX].map(Value::from).into()
                }
                Value::String(_) => ["0", "-3", "NaN", "1e30"].map(Value::from).into(),
                Value::Bool(flag) => vec![(!flag).into()],
                Value::Array(items) => {
                    vec![items.iter().skip(1).cloned().collect(), Value::Array(Vec::new())]
                }
                _ => Vec::new(),
            };
            for damage in damages {
                let mut damaged = whole.clone();
                *damaged.pointer_mut(&pointer).unwrap() = damage.clone();
                let outcome = std::panic::catch_unwind(|| {
                    serde_json::from_value::<T>(damaged)
                        .ok()
                        .and_then(|opened| answers(opened).ok())
                });
                assert!(
                    outcome.is_ok_and(|answers| answers
                        .iter()
                        .flatten()
                        .all(|answer| answer.is_finite())),
                    "{name}{pointer} = {damage}"
                );
            }
        }
    });
    let text = serde_json::to_string(&span(&[[1.0, 0.0]])).unwrap().replace("\"0.0\"", "\"0.5\"");
    assert!(
        serde_json::from_str::<Subspace>(&text).unwrap_err().to_string().contains("orthonormal")
    );
}

/// The losses, and the final state, of a learner that is saved and loaded before round `stop`.
fn history<L: OnlineLearner + Serialize + DeserializeOwned>(
    mut learner: L,
    rows: Batch<'_>,
    stop: Option<(usize, bool)>,
) -> (Vec<f64>, Vec<u8>) {
    let mut losses = Vec::new();
    for (round, row) in rows.rows().enumerate() {
        if let Some((_, json)) = stop.filter(|stop| stop.0 == round) {
            learner = reloaded(&learner, json);
        }
        losses.push(learner.observe(row).unwrap());
    }
    (losses, postcard::to_stdvec(&learner).unwrap())
}

proptest! {
    #![proptest_config(cases(30))]

    #[test]
    fn stopping_at_any_round_changes_nothing(seed in any::<u64>(), stop in 0..50usize, json in any::<bool>(), gaps in any::<bool>(), k in 1..3usize) {
        let rng = &mut rng(seed);
        let wide = near_subspace(50, 7, 2, 0.2, rng).mapv(|value| if gaps && rng.random_bool(0.1) { f64::NAN } else { value });
        let (narrow, stop) = (wide.slice(s![.., ..3]), Some((stop, json)));
        let (wide, narrow) = (Batch::with_gaps(&wide).unwrap(), Batch::with_gaps(&narrow).unwrap());
        for make in LEARNERS {
            let (learner, rows) = make(7, k).ok().filter(|learner| learner.name() != "exact-hrd").map_or_else(|| (make(3, 1).unwrap(), narrow), |learner| (learner, wide));
            prop_assert_eq!(history(learner.clone(), rows, stop), history(learner, rows, None));
        }
        let (portfolio, standardized) = (Portfolio::new(7, k).unwrap(), Standardized::new(Fantope::new(7, k).unwrap()));
        prop_assert_eq!(history(portfolio.clone(), wide, stop), history(portfolio, wide, None));
        prop_assert_eq!(history(standardized.clone(), wide, stop), history(standardized, wide, None));
    }
}
