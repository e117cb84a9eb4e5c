//! Histograms of two classes along the axis that separates them.
//!
//! Projecting counts every point of both classes, where a sphere on the line between their centers would
//! hold few, so a valley shows with far less data.

use crate::error::{Result, require};
use crate::points::Points;

/// One histogram of `bins` bins for each pair of labels, over the points that have either label.
///
/// `axes` has a row `[offset, a_1, ..., a_D]` per pair, which puts a point `x` at bin `offset + a . x`.
/// Points beyond the ends are left out. Each bin holds one sum for each axis of `weights`.
pub fn project(
    points: Points,
    weights: Points,
    labels: &[u8],
    pairs: &[[u8; 2]],
    axes: &[f32],
    bins: usize,
) -> Result<Vec<f32>> {
    let (side, sums) = (points.dims() + 1, weights.dims());
    require(weights.len() == points.len() && labels.len() == points.len(), "each point needs a label")?;
    require(axes.len() == pairs.len() * side && bins > 0, "each pair needs an axis and bins")?;
    let mut members = vec![Vec::new(); 256];
    for (index, &label) in labels.iter().enumerate() {
        members[usize::from(label)].push(index as u32);
    }
    // A spare bin at each end takes what falls outside.
    let mut histograms = vec![0.0; pairs.len() * sums * (bins + 2)];
    let mut places = Vec::new();
    for (label, members) in members.iter().enumerate().filter(|(_, members)| !members.is_empty()) {
        let (points, weights) = (points.select(members), weights.select(members));
        for (pair, _) in pairs.iter().enumerate().filter(|(_, pair)| pair.contains(&(label as u8))) {
            let axis = &axes[pair * side..][..side];
            places.clear();
            places.resize(members.len(), axis[0] + 1.0);
            for (dim, &factor) in axis[1..].iter().enumerate() {
                for (place, value) in places.iter_mut().zip(points.view().axis(dim)) {
                    *place += factor * value;
                }
            }
            for sum in 0..sums {
                let histogram = &mut histograms[(pair * sums + sum) * (bins + 2)..][..bins + 2];
                for (&place, weight) in places.iter().zip(weights.view().axis(sum)) {
                    histogram[(place as u32 as usize).min(bins + 1)] += weight;
                }
            }
        }
    }
    Ok(histograms.chunks_exact(bins + 2).flat_map(|histogram| &histogram[1..=bins]).copied().collect())
}
