//! The styles of plot, drawn directly.

#[path = "../../examples/support/axis.rs"]
mod axis;
#[path = "../../examples/support/plot.rs"]
mod plot;
mod cli {
    pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
}

use crate::common::*;
use plot::{Axis, Panel, Series};

fn drawn(panel: Panel, series: Series) -> String {
    let folder = Folder::new();
    let panel = Panel { title: "title".to_owned(), series: vec![series], ..panel };
    plot::save(&folder.path("p.svg"), &[panel]).unwrap();
    folder.read("p.svg")
}

fn texts(svg: &str) -> Vec<&str> {
    svg.lines().filter(|line| !line.starts_with('<')).collect()
}

#[test]
fn intervals_have_their_labels_as_text_and_reach_below_zero() {
    let ticks = Some(vec![(0.0, "<b>&\u{0}".to_owned()), (1.0, "Zoë".to_owned())]);
    let panel = Panel { x: Axis { ticks, ..Axis::default() }, sideways: true, ..Panel::default() };
    let points = [[0.0, -2.0, -3.0, -1.5], [1.0, 1.0, 0.5, 2.0], [2.0, f64::NAN, 0.0, 1.0]];
    let svg = drawn(panel, Series { dots: true, ..Series::new("a<b", points) });
    assert!(["&lt;b&gt;&amp;", "Zoë", "a&lt;b", "-3", "2"].iter().all(|t| texts(&svg).contains(t)));
    assert_eq!(svg.matches("<circle").count(), 2);
}

#[test]
fn a_band_is_shaded_and_its_ticks_differ_at_any_scale() {
    for (offset, unit) in [(0.0, 1.0), (1.7e9, 1.0), (0.0, 1e-200), (-1e100, 1e95)] {
        let at = |x: f64| offset + unit * x;
        let points =
            [0.0, 1.0, 2.0].map(|x| [1960.0 + x, at(x * x), at(x * x - 1.0), at(x * x + 2.0)]);
        let svg = drawn(Panel::default(), Series::new("band", points));
        let mut ticks: Vec<f64> = texts(&svg).iter().filter_map(|text| text.parse().ok()).collect();
        let count = ticks.len();
        ticks.dedup();
        assert!(svg.contains("<polygon") && count >= 6 && ticks.len() == count, "{ticks:?}");
        assert!(ticks.iter().any(|tick| (at(1.0)..at(6.0)).contains(tick)), "{ticks:?}");
    }
}

#[test]
fn an_axis_of_dates_has_years_months_days_or_hours() {
    // Day 19723 is the first of 2024.
    for (days, tick) in
        [(3000.0, "2028"), (400.0, "2024-07"), (3.0, "2024-01-03"), (1.0, "01-01 12:00")]
    {
        let panel = Panel { x: Axis { dates: true, ..Axis::default() }, ..Panel::default() };
        let svg = drawn(panel, Series::new("s", [[19_723.0, 0.0], [19_723.0 + days, 1.0]]));
        assert!(texts(&svg).contains(&tick), "{:?}", texts(&svg));
    }
    assert!(drawn(Panel::default(), Series::new("none", [[0.0; 2]; 0])).contains("title"));
}
