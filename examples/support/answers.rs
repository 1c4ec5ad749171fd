//! Targets that are answers: which of two is yes.

use super::cli::Result;

/// Numbers sort as numbers, so 1 and 1.0 are one value. Text sorts in any letter case.
pub fn key(cell: &str) -> (f64, String) {
    cell.parse().map_or_else(|_| (0.0, cell.to_lowercase()), |number| (number, String::new()))
}

/// A column's first few values, each with its first place and how often it occurs.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Answers(pub Vec<(String, String, usize)>);

impl Answers {
    pub fn add(&mut self, cell: &str, place: impl FnOnce() -> String, count: usize) {
        match self.0.iter().position(|value| value.0 == cell || key(&value.0) == key(cell)) {
            Some(known) => self.0[known].2 += count,
            None if self.0.len() < 8 && !cell.is_empty() => {
                self.0.push((cell.to_owned(), place(), count))
            }
            None => {}
        }
    }

    /// The value that is named, or else the later of the two.
    pub fn yes(mut self, named: Option<&str>) -> Result<String> {
        self.0.sort_by_key(|value| std::cmp::Reverse(value.2));
        let yes = match &self.0[..] {
            [] => "1",
            [(only, ..)] if [key("0"), key("1")].contains(&key(only)) => "1",
            [(only, place, _)] => {
                return Err(format!(
                    "{place}: every target is {only:?}; yes or no needs two values"
                )
                .into());
            }
            [(a, ..), (b, ..)] => {
                if key(a) < key(b) {
                    b
                } else {
                    a
                }
            }
            [(a, ..), (b, ..), .., (third, place, _)] => {
                let remedy = "for successes out of trials, add --trials";
                return Err(format!(
                    "{place}: {third:?} is a third value beside {a:?} and {b:?}; {remedy}"
                )
                .into());
            }
        };
        let Some(named) = named else {
            return Ok(if key(yes) == key("1") { "1" } else { yes }.to_owned());
        };
        let found = self.0.iter().find(|value| key(&value.0) == key(named));
        Ok(found.ok_or(format!("--yes: no target is {named:?}"))?.0.clone())
    }
}
