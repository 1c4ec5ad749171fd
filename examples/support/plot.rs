//! SVG plots.

use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::{Result, in_file};

const PANEL: (u32, u32) = (560, 420);
const FONT: &str = "sans-serif";
const LEGEND_ROW: u32 = 22;
const LEGEND_COLUMN: u32 = 180;

/// Okabe and Ito's colours, which readers with colour blindness can tell apart.
const COLORS: [RGBColor; 9] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(213, 94, 0),
    RGBColor(86, 180, 233),
    RGBColor(130, 130, 130),
    RGBColor(0, 0, 0),
    RGBColor(200, 190, 40),
];

#[derive(Clone)]
pub struct Series {
    pub name: String,
    /// x, y, and half the height of the error bar.
    pub points: Vec<(f64, f64, f64)>,
}

impl Series {
    /// The running total of losses, thinned to what a plot can show.
    pub fn cumulative(name: &str, losses: &[f64]) -> Self {
        let (stride, mut total, mut points) =
            (losses.len().div_ceil(300).max(1), 0.0, vec![(0.0, 0.0, 0.0)]);
        for (i, part) in losses.chunks(stride).enumerate() {
            total += part.iter().sum::<f64>();
            points.push(((i * stride + part.len()) as f64, total, 0.0));
        }
        Self { name: name.to_owned(), points }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Lines,
    /// Marked points over whole x.
    Points,
    /// Marked points with error bars, over x that doubles.
    Doubling,
    /// A bar for each series' one point.
    Bars,
}

pub struct Panel {
    pub title: String,
    pub x_label: &'static str,
    pub y_label: &'static str,
    pub style: Style,
    pub series: Vec<Series>,
}

fn label(value: f64) -> String {
    if value != 0.0 && !(1e-3..1e6).contains(&value.abs()) {
        format!("{value:.1e}")
    } else {
        format!("{}", (value * 1e4).round() / 1e4)
    }
}

/// Draws the panels two abreast, over one legend. A series has one colour in all of them.
pub fn save(path: &Path, panels: &[Panel]) -> Result<()> {
    let mut names: Vec<&str> = Vec::new();
    for series in panels.iter().flat_map(|panel| &panel.series) {
        names.extend((!names.contains(&&series.name[..])).then_some(&series.name[..]));
    }
    let (across, down) = (panels.len().clamp(1, 2) as u32, panels.len().div_ceil(2) as u32);
    let per_row = across * PANEL.0 / LEGEND_COLUMN;
    let mut svg = String::new();
    {
        let size = (
            across * PANEL.0,
            down * PANEL.1 + (names.len() as u32).div_ceil(per_row) * LEGEND_ROW + 8,
        );
        let root = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        root.fill(&WHITE)?;
        let (charts, legend) = root.split_vertically(down * PANEL.1);
        for (area, panel) in
            charts.split_evenly((down as usize, across as usize)).iter().zip(panels)
        {
            draw(area, panel, &names)?;
        }
        for (i, name) in (0..).zip(&names) {
            let (x, y) = (
                (30 + i % per_row * (LEGEND_COLUMN - 5)) as i32,
                (i / per_row * LEGEND_ROW + 4) as i32,
            );
            legend.draw(&Rectangle::new(
                [(x, y + 3), (x + 18, y + 9)],
                COLORS[i as usize % COLORS.len()].filled(),
            ))?;
            legend.draw(&Text::new(*name, (x + 24, y), (FONT, 16)))?;
        }
        root.present()?;
    }
    in_file(path, std::fs::write(path, svg))
}

fn draw(area: &DrawingArea<SVGBackend<'_>, Shift>, panel: &Panel, names: &[&str]) -> Result<()> {
    let points = || panel.series.iter().flat_map(|series| &series.points);
    let (first, last) = points()
        .fold((f64::INFINITY, 0.0f64), |(low, high), point| (low.min(point.0), high.max(point.0)));
    let place = |x: f64| if panel.style == Style::Doubling { (x / first).log2() } else { x };
    let across = match panel.style {
        Style::Lines => 0.0..last.max(1.0),
        _ if first > last => 0.0..1.0,
        _ => place(first) - 0.5..place(last) + 0.5,
    };
    // Heights are drawn as shares of a power of ten, since the tick finder fails at extreme scales.
    let highest = points().map(|point| point.1 + point.2).fold(0.0, f64::max);
    let highest = if highest > 1e-300 { highest } else { 1.0 };
    let unit = 10f64.powf(highest.log10().floor());
    let title: String = panel.title.chars().filter(|c| !c.is_control()).collect();
    let mut chart = ChartBuilder::on(area)
        .caption(title, (FONT, 20))
        .margin(14)
        .margin_right(24)
        .x_label_area_size(44)
        .y_label_area_size(66)
        .build_cartesian_2d(across, 0.0..1.06 * highest / unit)?;
    let x_text = |&x: &f64| match panel.style {
        Style::Bars => String::new(),
        _ if (x - x.round()).abs() > 1e-9 => String::new(),
        Style::Doubling => label(first * x.exp2()),
        _ => label(x),
    };
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(RGBColor(225, 225, 225))
        .x_labels(if panel.style == Style::Bars { 0 } else { 9 })
        .y_labels(8)
        .x_label_formatter(&x_text)
        .y_label_formatter(&|y| label(y * unit))
        .x_desc(panel.x_label)
        .y_desc(panel.y_label)
        .label_style((FONT, 15))
        .draw()?;
    for series in &panel.series {
        let color =
            COLORS[names.iter().position(|name| *name == series.name).unwrap_or(0) % COLORS.len()];
        let points =
            || series.points.iter().map(|&(x, y, error)| (place(x), y / unit, error / unit));
        if panel.style == Style::Bars {
            chart.draw_series(
                points().map(|(x, y, _)| {
                    Rectangle::new([(x - 0.4, 0.0), (x + 0.4, y)], color.filled())
                }),
            )?;
            chart.draw_series(points().map(|(x, y, _)| {
                EmptyElement::at((x - 0.4, y)) + Text::new(label(y * unit), (2, -15), (FONT, 14))
            }))?;
            continue;
        }
        chart.draw_series(LineSeries::new(
            points().map(|(x, y, _)| (x, y)),
            color.stroke_width(2),
        ))?;
        if panel.style != Style::Lines {
            chart.draw_series(points().map(|(x, y, error)| {
                ErrorBar::new_vertical(x, (y - error).max(0.0), y, y + error, color.filled(), 6)
            }))?;
        }
    }
    Ok(())
}

/// A file's name, for a title.
pub fn title_of(path: Option<&Path>) -> String {
    path.and_then(Path::file_name)
        .map_or("generated data".to_owned(), |name| name.to_string_lossy().into_owned())
}
