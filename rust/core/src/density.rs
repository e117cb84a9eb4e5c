//! Density estimates with the Epanechnikov kernel, at points and along lines.

use crate::error::{Result, positive, require};
use crate::kdtree::{KdTree, Sphere};
use crate::points::{PointBuf, Points};
use crate::workers::Workers;

impl Sphere {
    /// The sum of `weight * (1 - distance^2 / radius^2)`: the density before [`normalizer`].
    pub fn mass(&self, radius: f32) -> f32 {
        (self.weight - self.scatter / (radius * radius)).max(0.0)
    }
}

/// What turns [`Sphere::mass`] into a density that integrates to 1: `(D + 2) / (2 c_D r^D n)`, where
/// `c_D` is the volume of the unit sphere.
pub fn normalizer(tree: &KdTree, radius: f32) -> f64 {
    let (dims, radius) = (tree.dims(), f64::from(radius));
    let start = if dims % 2 == 0 { 1.0 } else { 2.0 * radius };
    let grow = |volume, d| volume * std::f64::consts::TAU * radius * radius / d as f64;
    let volume = (2 + dims % 2..=dims).step_by(2).fold(start, grow);
    (dims + 2) as f64 / (2.0 * volume * f64::from(tree.weight()))
}

/// [`Sphere::mass`] around each point.
pub fn at(tree: &KdTree, points: Points, radius: f32, workers: &Workers) -> Result<Vec<f32>> {
    require(points.dims() == tree.dims(), "the points and the tree must have the same axes")?;
    require(positive(radius), "the radius must be positive")?;
    workers.collect(points.len(), tree.work(), |range| {
        let (mut sphere, mut center) = (tree.sphere(), Vec::new());
        let mass = |index| {
            center.clear();
            center.extend(points.point(index));
            tree.query(&center, radius, &mut sphere);
            sphere.mass(radius)
        };
        range.map(mass).collect()
    })
}

/// [`Sphere::mass`] at `steps` even steps from each of `starts` to its end, both included; line by line.
pub fn along(
    tree: &KdTree,
    starts: Points,
    ends: Points,
    steps: usize,
    radius: f32,
    workers: &Workers,
) -> Result<Vec<f32>> {
    require((starts.dims(), starts.len()) == (ends.dims(), ends.len()), "each line needs two ends")?;
    require(steps >= 2, "a line needs at least two steps")?;
    let points = PointBuf::from_fn(starts.dims(), starts.len() * steps, |axis, index| {
        let (start, end) = (starts.axis(axis)[index / steps], ends.axis(axis)[index / steps]);
        start + (end - start) * ((index % steps) as f32 / (steps - 1) as f32)
    });
    at(tree, points.view(), radius, workers)
}
