//! Which of a target's two values is yes.

use super::cli::{Result, remark};

/// Numbers sort as numbers, so 1 and 1.0 are one value. Text sorts in any letter case.
fn key(cell: &str) -> (f64, String) {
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

    /// Reads a cell as 1 for the later of the two values, 0 for the other, and NaN for a gap.
    pub fn coder(mut self) -> Result<impl Fn(&str) -> f64> {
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
        if yes != "1" {
            remark(format!("the target {yes:?} counts as yes"));
        }
        let yes = key(yes);
        Ok(move |cell: &str| if cell.is_empty() { f64::NAN } else { f64::from(key(cell) == yes) })
    }
}
