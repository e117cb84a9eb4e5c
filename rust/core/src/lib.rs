//! Dynamic mean-shift clustering, and the per-voxel kernels that a segmentation needs.
//!
//! | Step | Module |
//! |---|---|
//! | Scale and whiten | [`affine`] |
//! | Summarize many points by few | [`cells`] |
//! | Sum the points in a sphere | [`kdtree`] |
//! | Partition each contrast | [`quadtree`] |
//! | Choose the seeds | [`seeds`] |
//! | Climb down the radius ladder | [`meanshift`] |
//! | Perturb and climb again | [`restart`] |
//! | Merge nearby centers | [`merge`] |
//! | Look for valleys | [`density`], [`profile`] |
//! | Label points | [`assign`], [`gaussian`] |
//! | Work on the image grid | [`smooth`], [`regions`] |
//!
//! Results have the same bits for any number of threads and with or without vector instructions.
//!
//! ```
//! use dmcseg_core::{Points, Workers, assign::Neighbors, kdtree::KdTree, meanshift::Ladder, restart};
//!
//! // Six points on a line, in two groups.
//! let points = Points::new(&[0.0, 0.1, 0.2, 5.0, 5.1, 5.2], 1)?;
//! let workers = Workers::new(None);
//! let tree = KdTree::new(points, &[1.0; 6])?;
//! let ladder = Ladder::new(vec![0.5, 1.0], 0.01, 100, 0.0)?;
//!
//! let modes = restart::find_modes(&tree, points, &[1; 6], &ladder, 0.5, Some(0), &workers)?;
//! assert_eq!(modes.centers.view().len(), 2);
//!
//! let mut labels = [0; 6];
//! Neighbors::new(points, &modes.of_seed, 1)?.label(points, &mut labels, &workers)?;
//! assert_eq!(labels, [0, 0, 0, 1, 1, 1]);
//! # Ok::<(), dmcseg_core::Error>(())
//! ```

pub mod affine;
pub mod assign;
pub mod cells;
pub mod density;
mod error;
pub mod gaussian;
pub mod kdtree;
mod lanes;
pub mod meanshift;
pub mod merge;
mod points;
pub mod profile;
pub mod quadtree;
pub mod regions;
pub mod restart;
pub mod seeds;
pub mod smooth;
mod workers;

pub use error::{Error, Result};
pub use points::{Image, OUTSIDE, PointBuf, Points};
pub use workers::Workers;
