//! Each step against a naive version of it, or against what theory predicts.

mod images;
mod search;
mod tree;

use dmcseg_core::{PointBuf, Workers};
use rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
use rand_distr::{Distribution, StandardNormal};

fn random(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

fn workers() -> Workers<'static> {
    Workers::new(Some(2))
}

/// Unit Gaussians of `each` points around each center.
fn mixture(centers: &[&[f32]], each: usize, seed: u64) -> PointBuf {
    let mut random = random(seed);
    PointBuf::from_fn(centers[0].len(), centers.len() * each, |axis, index| {
        let noise: f32 = StandardNormal.sample(&mut random);
        centers[index / each][axis] + noise
    })
}

fn squared_distance(a: impl Iterator<Item = f32>, b: impl Iterator<Item = f32>) -> f32 {
    a.zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}
