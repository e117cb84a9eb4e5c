//! Labeling by the k nearest labeled seeds.

use fearless_simd::{dispatch, prelude::*};

use crate::error::{Result, require};
use crate::lanes::{self, LANES, LEVEL, Lanes};
use crate::points::Points;
use crate::workers::Workers;

/// Gives each point the commonest label among its `k` nearest seeds. The nearer seed settles a tie.
pub fn nearest(
    points: Points,
    seeds: Points,
    labels: &[u32],
    k: usize,
    out: &mut [u32],
    workers: &Workers,
) -> Result<()> {
    require(points.dims() == seeds.dims(), "the points and the seeds must have the same axes")?;
    require(!seeds.is_empty() && seeds.len() == labels.len(), "there must be seeds, each with a label")?;
    require(k > 0 && seeds.len() < 1 << 24, "k must be positive, with fewer than 2^24 seeds")?;
    require(out.len() == points.len(), "the output needs room for each point")?;
    let rows: Vec<f32> = (0..seeds.len()).flat_map(|seed| seeds.point(seed)).collect();
    let k = k.min(seeds.len());
    let step = Workers::task_len(seeds.len() * (points.dims() + k) / 2);
    workers.run(out.chunks_mut(step).enumerate(), |(task, out)| {
        dispatch!(*LEVEL, simd => label(simd, points, task * step, &rows, labels, k, out));
    })?;
    Ok(())
}

#[inline(always)]
fn label<S: Simd>(
    simd: S,
    points: Points,
    start: usize,
    seeds: &[f32],
    labels: &[u32],
    k: usize,
    out: &mut [u32],
) {
    let zero = Lanes::splat(simd, 0.0);
    let mut batch = vec![zero; points.dims()];
    // Per lane, (squared distance, seed) of the nearest seeds so far, in order.
    let mut ranked = vec![(zero, zero); k];
    for (place, out) in out.chunks_mut(LANES).enumerate() {
        for (axis, values) in batch.iter_mut().enumerate() {
            *values = lanes::load(simd, points.axis(axis), start + place * LANES, 0.0);
        }
        match (batch.as_slice(), ranked.as_mut_slice()) {
            // The usual sizes are spelled out so that the compiler keeps them in registers.
            (&[a, b], [only]) => rank_one(simd, &[a, b], seeds, only),
            (&[a, b, c], [only]) => rank_one(simd, &[a, b, c], seeds, only),
            (&[a, b, c, d], [only]) => rank_one(simd, &[a, b, c, d], seeds, only),
            (batch, ranked) => rank(simd, batch, seeds, ranked),
        }
        for (lane, out) in out.iter_mut().enumerate() {
            let voters = || ranked.iter().map(|(_, seed)| labels[seed[lane] as usize]);
            let votes = |&label: &u32| voters().filter(|&other| other == label).count();
            *out = if k == 1 { voters().next() } else { voters().rev().max_by_key(votes) }.unwrap_or(0);
        }
    }
}

#[inline(always)]
fn rank_one<S: Simd>(simd: S, batch: &[Lanes<S>], seeds: &[f32], nearest: &mut (Lanes<S>, Lanes<S>)) {
    let mut ranked = [*nearest];
    rank(simd, batch, seeds, &mut ranked);
    *nearest = ranked[0];
}

#[inline(always)]
fn rank<S: Simd>(simd: S, batch: &[Lanes<S>], seeds: &[f32], ranked: &mut [(Lanes<S>, Lanes<S>)]) {
    let mut index = Lanes::splat(simd, 0.0);
    ranked.fill((Lanes::splat(simd, f32::INFINITY), index));
    for seed in seeds.chunks_exact(batch.len()) {
        let mut squared = (batch[0] - seed[0]) * (batch[0] - seed[0]);
        for (&values, &coordinate) in batch.iter().zip(seed).skip(1) {
            squared += (values - coordinate) * (values - coordinate);
        }
        let mut carried = (squared, index);
        for held in ranked.iter_mut() {
            let nearer = carried.0.simd_lt(held.0);
            let displaced = (carried.0.max(held.0), nearer.select(held.1, carried.1));
            *held = (carried.0.min(held.0), nearer.select(carried.1, held.1));
            carried = displaced;
        }
        index += 1.0;
    }
}
