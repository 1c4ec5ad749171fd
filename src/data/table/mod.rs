//! Tables of named columns, and the schema that turns them into rows of numbers.

mod columns;
mod encoded;
mod encoding;
mod levels;
mod schema;
#[cfg(feature = "serde")]
mod stored;

pub use columns::Table;
pub use encoded::{Encoded, Unseen};
pub use schema::Schema;
