//! Dates and times. A column is read as a whole, since one cell may not tell day from month.

use std::collections::HashMap;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;
use jiff::{Timestamp, ZonedDateTime};

use super::words::{is_missing, shown};

/// The forms that leave no doubt, with hyphens between their parts.
const DAYS: [&str; 9] = [
    "%Y-%m-%d",
    "%d-%b-%Y",
    "%d-%B-%Y",
    "%b-%d-%Y",
    "%B-%d-%Y",
    "%Y-%b-%d",
    "%d-%b-%y",
    "%a-%d-%b-%Y",
    "%A-%B-%d-%Y",
];
/// The same, for a month or a week to which its first day has been added.
const PERIODS: [&str; 8] = [
    "%Y-%m-%d",
    "%m-%Y-%d",
    "%b-%Y-%d",
    "%B-%Y-%d",
    "%Y-%b-%d",
    "%Y-%B-%d",
    "%YM%m-%d",
    "%G-W%V-%u",
];
const DAY_FIRST: &[&str] = &["%d-%m-%Y", "%d-%m-%y"];
const MONTH_FIRST: &[&str] = &["%m-%d-%Y", "%m-%d-%y"];
const SHORT_YEAR_FIRST: &[&str] = &["%y-%m-%d"];

fn date(text: &str, order: &[&str]) -> Option<Date> {
    let parts = text.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty());
    let text = parts.collect::<Vec<_>>().join("-");
    // `%Y` also takes a year of two digits.
    let by = |text: &str, forms: &[&str]| {
        forms
            .iter()
            .find_map(|form| Date::strptime(form, text).ok().filter(|date| date.year() >= 1000))
    };
    let quarter = || {
        let (before, after) = text.split_once(['Q', 'q'])?;
        let (number, after) = (after.get(..1)?.parse::<u8>().ok()?, after.get(1..)?);
        let year = [before, after].concat();
        by(&format!("{}-{}-1", year.trim_matches('-'), (3 * number).checked_sub(2)?), &DAYS[..1])
    };
    by(&text, order)
        .or_else(|| by(&text, &DAYS))
        .or_else(|| by(&format!("{text}-1"), &PERIODS))
        .or_else(quarter)
}

/// One without an offset or a zone is in UTC.
fn iso(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| match text.ends_with(']') {
        true => Some(text.parse::<ZonedDateTime>().ok()?.timestamp()),
        false => Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok(),
    })
}

/// The days since 1970 began.
fn days(cell: &str, order: &[&str]) -> Option<f64> {
    let any = || {
        let Some(colon) = cell.find(':') else { return iso(&date(cell, order)?.to_string()) };
        let (day, clock) = cell.split_at(cell[..colon].rfind([' ', 'T'])?);
        let clock = clock[1..].trim_end_matches(" UTC").trim_end_matches(" GMT").replace(' ', "");
        let half_day =
            ["%I:%M%p", "%I:%M:%S%.f%p"].iter().find_map(|form| Time::strptime(form, &clock).ok());
        let clock = half_day.map_or(clock, |time| time.to_string());
        let zero = if clock.find(':') == Some(1) { "0" } else { "" };
        iso(&format!("{}T{zero}{clock}", date(day, order)?))
    };
    let instant = match (cell.bytes().all(|byte| byte.is_ascii_digit()), cell.len()) {
        (true, _) if !cell.starts_with("19") && !cell.starts_with("20") => None,
        (true, 6) => iso(&format!("{cell}01")),
        (true, 8) => iso(cell),
        (true, 10 | 12 | 14) => iso(&format!("{}T{}", &cell[..8], &cell[8..])),
        // A number such as 2023.5 is no month.
        _ if cell.len() > 64 || cell.parse::<f64>().is_ok() => None,
        _ => iso(cell).or_else(any),
    };
    Some(instant?.as_duration().as_secs_f64() / 86_400.0)
}

pub fn is_date(cell: &str) -> bool {
    cell.bytes().any(|byte| byte.is_ascii_digit())
        && [DAY_FIRST, MONTH_FIRST].iter().any(|order| days(cell, order).is_some())
}

/// A date, or a time of day alone.
pub fn looks_like_one(cell: &str) -> bool {
    is_date(cell) || (cell.contains(':') && is_date(&format!("2000-01-01 {cell}")))
}

/// Each cell's days since 1970 began, or NaN. An error has the row that it concerns.
pub fn read<'a>(
    cells: impl Iterator<Item = &'a str> + Clone,
    day_first: Option<bool>,
) -> Result<Vec<f64>, (usize, String)> {
    let cell = |row: usize| shown(cells.clone().nth(row).unwrap_or(""));
    let under = |order: &[&str]| -> Result<Vec<f64>, usize> {
        let mut known = HashMap::new();
        let read = |(row, cell): (usize, &'a str)| match is_missing(cell) {
            true => Ok(f64::NAN),
            false => known.entry(cell).or_insert_with(|| days(cell, order)).ok_or(row),
        };
        cells.clone().enumerate().map(read).collect()
    };
    let no_date = |row: usize| {
        (
            row,
            format!(
                "{} is no date, or not written as the others are; write it as in 2024-01-31 or 2024-01-31 14:05",
                cell(row)
            ),
        )
    };
    // Nobody puts the month first between dots.
    let is_dotted =
        |cell: &str| cell.split(' ').next().is_some_and(|day| day.matches('.').count() == 2);
    let found = match day_first {
        Some(is_first) => {
            return under(if is_first { DAY_FIRST } else { MONTH_FIRST }).map_err(no_date);
        }
        None => under(&[]),
    };
    let open = match found {
        Ok(days) => return Ok(days),
        Err(row) => row,
    };
    let span = |days: &[f64]| {
        days.iter().fold(f64::MIN, |a, &b| a.max(b)) - days.iter().fold(f64::MAX, |a, &b| a.min(b))
    };
    let days = match (under(DAY_FIRST), under(MONTH_FIRST)) {
        (Err(a), Err(b)) => return Err(no_date(a.max(b))),
        (Ok(a), Ok(b)) if !cells.clone().any(is_dotted) => {
            let Some(row) = a.iter().zip(&b).position(|(a, b)| a != b && !a.is_nan()) else {
                return Ok(a);
            };
            let remedy = "say which with `Reader::day_first`";
            return Err((
                row,
                format!(
                    "in {} and all other dates, day and month cannot be told apart; {remedy}",
                    cell(row)
                ),
            ));
        }
        (Ok(days), _) | (_, Ok(days)) => days,
    };
    if under(SHORT_YEAR_FIRST).is_ok_and(|other| span(&other) < span(&days)) {
        let remedy = "write years with four digits, or use `Reader::day_first`";
        return Err((open, format!("{} may begin with the day or the year; {remedy}", cell(open))));
    }
    Ok(days)
}
