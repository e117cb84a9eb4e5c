//! Summaries of many points by few, so that the cost of the search does not grow with the image.

use std::hash::Hasher;

use rustc_hash::{FxHashMap, FxHasher};

use crate::error::{Result, positive, require};
use crate::points::{PointBuf, Points};
use crate::workers::Workers;

/// Points gathered into the cubes of a grid.
#[derive(Debug, Clone, PartialEq)]
pub struct Cells {
    /// The centroid of the points in each cube.
    pub centroids: PointBuf,
    /// Their summed weight.
    pub weights: Vec<f32>,
    /// The cell of each point.
    pub of_point: Vec<u32>,
    /// The edge of a cube.
    pub edge: f32,
}

/// The cell of each point and the number of cells, or `None` if there are more than `limit`.
fn locate(points: Points, edge: f32, limit: usize) -> Option<(Vec<u32>, usize)> {
    const BATCH: usize = 256;
    // A 64-bit hash stands for the cube. Two of a few thousand cubes share one with odds near 1e-12.
    let mut cells = FxHashMap::with_capacity_and_hasher(limit.min(points.len()), Default::default());
    let mut of_point = Vec::with_capacity(points.len());
    for start in (0..points.len()).step_by(BATCH) {
        let mut hashers = vec![FxHasher::default(); BATCH.min(points.len() - start)];
        for axis in 0..points.dims() {
            for (hasher, &value) in hashers.iter_mut().zip(&points.axis(axis)[start..]) {
                // Adding 1.5 * 2^23 leaves no bits for a fraction, so it rounds to a whole number.
                hasher.write_u32((value / edge + 12_582_912.0).to_bits());
            }
        }
        for hasher in hashers {
            let next = cells.len() as u32;
            of_point.push(*cells.entry(hasher.finish()).or_insert(next));
        }
        if cells.len() > limit {
            return None;
        }
    }
    Some((of_point, cells.len()))
}

/// Gathers `points` into cubes with the given `edge`, grown as needed to leave at most `limit` cells.
pub fn collapse(
    points: Points,
    weights: &[f32],
    mut edge: f32,
    limit: usize,
    workers: &Workers,
) -> Result<Cells> {
    require(points.len() == weights.len() && weights.iter().all(|&w| positive(w)), "weights must be > 0")?;
    require(points.all_finite(), "points must be finite")?;
    require(positive(edge) && limit > 0, "the edge and the limit must be positive")?;
    let (of_point, len) = loop {
        workers.check()?;
        match locate(points, edge, limit) {
            Some(found) => break found,
            None => edge *= 1.25,
        }
    };
    let sum = |value: &dyn Fn(usize) -> f32| {
        let mut sums = vec![0.0; len];
        for (index, &cell) in of_point.iter().enumerate() {
            sums[cell as usize] += f64::from(weights[index]) * f64::from(value(index));
        }
        sums
    };
    let totals = sum(&|_| 1.0);
    let sums: Vec<_> = (0..points.dims()).map(|axis| sum(&|index| points.axis(axis)[index])).collect();
    let centroids = PointBuf::from_fn(points.dims(), len, |axis, at| (sums[axis][at] / totals[at]) as f32);
    Ok(Cells { centroids, weights: totals.iter().map(|&total| total as f32).collect(), of_point, edge })
}
