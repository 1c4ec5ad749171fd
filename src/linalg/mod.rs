//! Linear algebra: the only place that names a back end.
//!
//! No back end starts a thread. Threads come from [`parallel`], which cuts work into pieces that
//! do not depend on the thread count.

mod arrays;
mod exponential;
mod factorizations;
#[cfg_attr(feature = "lapack", allow(dead_code))]
mod faer_backend;
#[allow(clippy::needless_range_loop)]
mod gather;
mod graded;
#[allow(clippy::needless_range_loop)]
mod gradients;
mod gram;
mod gram_tile;
mod jacobi;
pub(crate) mod kernels;
mod lanczos;
#[cfg(feature = "lapack")]
mod lapack_backend;
mod leading;
mod packed_gram;
#[allow(clippy::needless_range_loop)]
mod packed_qr;
#[allow(clippy::needless_range_loop)]
mod packed_solve;
#[allow(clippy::needless_range_loop)]
pub(crate) mod packs;
mod panels;
pub(crate) mod parallel;
mod products;
pub(crate) mod secular;
mod secular_roots;
mod short_rows;
#[allow(clippy::needless_range_loop)]
mod small;
mod small_fit;
mod sparse;
mod spectra;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_of_lines;
#[cfg(test)]
mod tests_of_small;
mod tridiagonal;
pub(crate) mod vector;
mod wide;

#[cfg(not(feature = "lapack"))]
use faer_backend as backend;
#[cfg(feature = "lapack")]
use lapack_backend as backend;

pub(crate) use arrays::*;
pub(crate) use exponential::*;
pub(crate) use factorizations::*;
pub(crate) use gather::Picked;
pub(crate) use graded::*;
pub(crate) use gradients::Gradients;
pub(crate) use gram::{BLOCK_ROWS, GramBuffer, SINGLE_ERROR, blocked_gram, gram, gram_pieces};
pub(crate) use jacobi::{MOST_ROTATED, orthogonalize, svds};
pub(crate) use lanczos::{Operator, lanczos};
pub(crate) use leading::{LeadingSearch, certified_lanczos, leading_eigen};
pub(crate) use packed_gram::PackedGram;
pub(crate) use packed_qr::triangular_factors;
pub(crate) use packed_solve::{PackedSystems, into_lanes, out_of_lanes, triangle};
pub(crate) use panels::{Panels, TILE_ROWS};
pub(crate) use products::*;
pub(crate) use short_rows::{ShortRows, add_short_rows};
pub(crate) use small::{Left, add_short, add_small_product, scale_short, triangle_of_rows};
pub(crate) use small_fit::SmallFit;
pub(crate) use sparse::*;
pub(crate) use spectra::*;
pub(crate) use tridiagonal::Tridiagonal;
pub(crate) use wide::*;
