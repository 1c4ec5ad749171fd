//! What an error bar may be.

pub const BAD_BAR: &str = "a cell that has a value needs an error bar above 0";

pub fn is_bar(sd: f64) -> bool {
    sd >= 1e-100
}
