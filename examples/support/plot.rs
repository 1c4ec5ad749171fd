//! SVG plots. A panel is plain data, so start from `Default` and set what differs.

use std::io::Write;
use std::path::Path;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use subspaces::io::Output;

pub use super::axis::Axis;
use super::cli::Result;

/// x, y, and the ends of y's interval.
pub type Point = [f64; 4];

#[derive(Clone, Debug)]
pub struct Series {
    pub name: String,
    pub points: Vec<Point>,
    /// Joins the points, and shades their intervals unless they are `dots`.
    pub line: bool,
    /// Marks the points, with a stroke for each interval.
    pub dots: bool,
    /// A bar from 0 to each point, with its value.
    pub bars: bool,
}

impl Series {
    /// A line through `[x, y]` or `[x, y, lower, upper]`. A point that is not finite is left out.
    pub fn new<const N: usize>(name: &str, points: impl IntoIterator<Item = [f64; N]>) -> Self {
        let points = points.into_iter().filter(|point| point.iter().all(|x| x.is_finite()));
        let points = points.map(|point| [0, 1, 2, 3].map(|k| point[k.min(N - 1)])).collect();
        Self { name: name.to_owned(), points, line: true, dots: false, bars: false }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Panel {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    /// A grey line between two points.
    pub guide: Option<[[f64; 2]; 2]>,
    /// Whether x runs down the page and y across, as for a row for each task.
    pub sideways: bool,
}

const PANEL: (i32, i32) = (560, 420);
const LEGEND: (i32, i32) = (175, 22);
const GRID: RGBColor = RGBColor(225, 225, 225);
/// Okabe and Ito's colours, which readers with colour blindness can tell apart, and then three more.
const COLORS: [u32; 12] = [
    0x0072b2, 0xe69f00, 0x009e73, 0xcc79a7, 0xd55e00, 0x56b4e9, 0x828282, 0x000000, 0xc8be28,
    0x882255, 0x99ddbb, 0x5533aa,
];

type Area<'a> = DrawingArea<SVGBackend<'a>, plotters::coord::Shift>;

/// A user's text, cut to fit and without what XML cannot hold.
fn printable(text: &str, most: usize) -> String {
    let is_legal = |c: &char| !c.is_control() && !matches!(c, '\u{fffe}' | '\u{ffff}');
    let kept: Vec<char> = text.chars().filter(is_legal).collect();
    if kept.len() <= most {
        kept.iter().collect()
    } else {
        kept[..most - 1].iter().chain(&['…']).collect()
    }
}

fn font(size: i32, across: HPos) -> TextStyle<'static> {
    TextStyle::from(("sans-serif", size)).pos(Pos::new(across, VPos::Center))
}

fn draw(area: &Area<'_>, panel: &Panel, color: impl Fn(&str) -> RGBColor) -> Result<()> {
    let points = || panel.series.iter().flat_map(|series| &series.points);
    let x = panel.x.scale(points().map(|point| point[0]));
    let y = panel.y.scale(points().flat_map(|point| [point[1], point[2], point[3]]));
    let ((across, below), (up, beside)) = if panel.sideways {
        ((&y, &panel.y), (&x, &panel.x))
    } else {
        ((&x, &panel.x), (&y, &panel.y))
    };
    let widest = up.ticks.iter().map(|tick| tick.1.chars().count().min(22)).max().unwrap_or(0);
    let (left, right, top, bottom) = (44 + 7 * widest as i32, PANEL.0 - 34, 44, PANEL.1 - 58);
    let column = |value: f64| left + (f64::from(right - left) * across.share(value)).round() as i32;
    let row = |value: f64| {
        let share = if panel.sideways { up.share(value) } else { 1.0 - up.share(value) };
        top + (f64::from(bottom - top) * share).round() as i32
    };
    let at =
        |x: f64, y: f64| if panel.sideways { (column(y), row(x)) } else { (column(x), row(y)) };
    let stroke =
        |ends: Vec<(i32, i32)>, style: ShapeStyle| area.draw(&PathElement::new(ends, style));

    let (middle, turned) =
        ((left + right) / 2, font(15, HPos::Center).transform(FontTransform::Rotate270));
    area.draw_text(&printable(&panel.title, 56), &font(20, HPos::Center), (PANEL.0 / 2, 22))?;
    area.draw_text(&printable(&below.label, 60), &font(15, HPos::Center), (middle, bottom + 38))?;
    area.draw_text(&printable(&beside.label, 45), &turned, (18, (top + bottom) / 2))?;
    for (value, text) in &across.ticks {
        let (x, end) = (column(*value), if panel.sideways { top } else { bottom + 4 });
        stroke(vec![(x, bottom), (x, end)], if panel.sideways { GRID } else { BLACK }.into())?;
        area.draw_text(&printable(text, 22), &font(15, HPos::Center), (x, bottom + 15))?;
    }
    for (value, text) in &up.ticks {
        stroke(
            vec![(left, row(*value)), (if panel.sideways { left } else { right }, row(*value))],
            GRID.into(),
        )?;
        area.draw_text(&printable(text, 22), &font(15, HPos::Right), (left - 6, row(*value)))?;
    }
    stroke(vec![(left, top), (left, bottom), (right, bottom)], BLACK.into())?;
    if let Some(ends) = panel.guide.filter(|ends| ends.as_flattened().iter().all(|x| x.is_finite()))
    {
        stroke(ends.map(|[x, y]| at(x, y)).to_vec(), RGBColor(130, 130, 130).into())?;
    }
    for Series { name, points, line, dots, bars } in &panel.series {
        let (color, edge) = (color(name), |k: usize| points.iter().map(move |p| at(p[0], p[k])));
        if *line && !dots && points.iter().any(|p| p[2] < p[3]) {
            area.draw(&Polygon::new(
                Vec::from_iter(edge(3).chain(edge(2).rev())),
                color.mix(0.25),
            ))?;
        }
        if *line {
            stroke(edge(1).collect(), color.stroke_width(2))?;
        }
        let size = if points.len() > 22 { 1 } else { 2 };
        for &[x, y, lower, upper] in points.iter().filter(|_| *dots) {
            if lower < upper {
                stroke(vec![at(x, lower), at(x, upper)], color.mix(0.6).stroke_width(size))?;
            }
            area.draw(&Circle::new(at(x, y), size + 1, color.filled()))?;
        }
        for &[x, y, ..] in points.iter().filter(|_| *bars) {
            area.draw(&Rectangle::new([at(x - 0.4, y), at(x + 0.4, 0.0)], color.filled()))?;
            let text = if y == 0.0 || (1e-2..1e5).contains(&y.abs()) {
                format!("{y:.3}")
            } else {
                format!("{y:.1e}")
            };
            area.draw_text(&text, &font(14, HPos::Center), (at(x, y).0, at(x, y).1 - 8))?;
        }
    }
    Ok(())
}

/// Draws the panels two abreast, over one legend. A series has one colour in all of them.
pub fn save(path: &Path, panels: &[Panel]) -> Result<()> {
    let mut names: Vec<&str> = Vec::new();
    for series in panels.iter().flat_map(|panel| &panel.series) {
        names.extend((!names.contains(&&series.name[..])).then_some(&series.name[..]));
    }
    let color = |name: &str| {
        let place = names.iter().position(|other| *other == name).unwrap_or(0);
        let [_, red, green, blue] = COLORS[place % COLORS.len()].to_be_bytes();
        RGBColor(red, green, blue)
    };
    let (across, down) = (panels.len().clamp(1, 2) as i32, panels.len().div_ceil(2) as i32);
    let (abreast, mut svg) = (across * PANEL.0 / LEGEND.0, String::new());
    let height = down * PANEL.1 + (names.len() as i32 + abreast - 1) / abreast * LEGEND.1 + 8;
    let root = SVGBackend::with_string(&mut svg, ((across * PANEL.0) as u32, height as u32))
        .into_drawing_area();
    root.fill(&WHITE)?;
    for (i, panel) in (0..).zip(panels) {
        draw(&root.clone().shrink((i % 2 * PANEL.0, i / 2 * PANEL.1), PANEL), panel, color)?;
    }
    for (i, name) in (0..).zip(&names) {
        let (x, y) = (30 + i % abreast * LEGEND.0, down * PANEL.1 + i / abreast * LEGEND.1 + 10);
        root.draw(&Rectangle::new([(x, y - 3), (x + 18, y + 3)], color(name).filled()))?;
        root.draw_text(&printable(name, 20), &font(16, HPos::Left), (x + 24, y))?;
    }
    root.present()?;
    drop(root);
    let mut file = Output::create(path)?;
    file.write_all(svg.as_bytes())?;
    Ok(file.commit()?)
}
