//! The quad-tree partition of each contrast, which proposes the seeds. In a volume it is an octree.

use std::ops::Range;

use crate::error::{Result, require};
use crate::points::{INSIDE_BELOW, Image};
use crate::workers::Workers;

/// The voxels of a region that are inside the mask.
#[derive(Debug, Clone, Copy, Default)]
struct Region {
    count: u32,
    sum: f64,
    squares: f64,
    /// The voxel that stands for the region: of those tried, the nearest to its mean.
    voxel: u32,
}

impl Region {
    fn mean(&self) -> f64 {
        self.sum / f64::from(self.count)
    }

    fn variance(&self) -> f64 {
        self.squares / f64::from(self.count) - self.mean().powi(2)
    }
}

struct Partition<'a> {
    values: &'a [f32],
    shape: [usize; 3],
    block: [usize; 3],
    variance: f64,
    /// (voxels in the region, the voxel that stands for it)
    leaves: Vec<(u32, u32)>,
}

impl Partition<'_> {
    fn for_each_voxel(&self, blocks: &[Range<usize>; 3], mut visit: impl FnMut(usize, f32)) {
        let voxels = |axis: usize| {
            blocks[axis].start * self.block[axis]..self.shape[axis].min(blocks[axis].end * self.block[axis])
        };
        for slice in voxels(0) {
            for row in voxels(1) {
                let start = (slice * self.shape[1] + row) * self.shape[2];
                let span = start + voxels(2).start..start + voxels(2).end;
                for (voxel, &value) in span.clone().zip(&self.values[span]) {
                    if value < INSIDE_BELOW {
                        visit(voxel, value);
                    }
                }
            }
        }
    }

    /// One block, which is never split. If it is mixed, its darkest and brightest voxels are proposed
    /// too, so that an object smaller than a block is not lost.
    fn smallest(&mut self, blocks: &[Range<usize>; 3]) -> Option<Region> {
        let mut region = Region::default();
        let (mut darkest, mut brightest) = ((f32::INFINITY, 0), (f32::NEG_INFINITY, 0));
        self.for_each_voxel(blocks, |voxel, value| {
            region.count += 1;
            region.sum += f64::from(value);
            region.squares += f64::from(value).powi(2);
            darkest = if value < darkest.0 { (value, voxel as u32) } else { darkest };
            brightest = if value > brightest.0 { (value, voxel as u32) } else { brightest };
        });
        if region.count == 0 {
            return Some(region);
        }
        let [slice, row, column] = std::array::from_fn(|axis| {
            (blocks[axis].start * self.block[axis] + self.block[axis] / 2).min(self.shape[axis] - 1)
        });
        let center = (slice * self.shape[1] + row) * self.shape[2] + column;
        region.voxel = if self.values[center] < INSIDE_BELOW { center as u32 } else { darkest.1 };
        if region.variance() <= self.variance {
            return Some(region);
        }
        self.leaves.extend([(region.count, region.voxel), (0, darkest.1), (0, brightest.1)]);
        None
    }

    /// Returns the region if it is uniform. Otherwise records its uniform parts as leaves.
    ///
    /// A region is uniform only if its parts are: its own variance would hide a small object.
    fn split(&mut self, blocks: [Range<usize>; 3]) -> Option<Region> {
        let longest = blocks.iter().map(Range::len).max().unwrap_or(0);
        if longest == 1 {
            return self.smallest(&blocks);
        }
        // Blocks are about as long in mm on every axis, so halving only the long axes keeps regions cubic.
        let halves = |range: &Range<usize>| {
            let middle = if 2 * range.len() > longest { range.start + range.len() / 2 } else { range.start };
            [range.start..middle, middle..range.end].into_iter().filter(|half| !half.is_empty())
        };
        let (mut parts, mut n_parts) = ([Region::default(); 8], 0);
        let (mut whole, mut uniform) = (Region::default(), true);
        for slices in halves(&blocks[0]) {
            for rows in halves(&blocks[1]) {
                for columns in halves(&blocks[2]) {
                    match self.split([slices.clone(), rows.clone(), columns]) {
                        None => uniform = false,
                        Some(part) if part.count > 0 => {
                            whole.count += part.count;
                            whole.sum += part.sum;
                            whole.squares += part.squares;
                            parts[n_parts] = part;
                            n_parts += 1;
                        }
                        Some(_) => {}
                    }
                }
            }
        }
        let parts = &parts[..n_parts];
        if uniform && (whole.count == 0 || whole.variance() <= self.variance) {
            let error = |voxel: u32| (f64::from(self.values[voxel as usize]) - whole.mean()).abs();
            let typical = parts.iter().map(|part| part.voxel).min_by(|&a, &b| error(a).total_cmp(&error(b)));
            return Some(Region { voxel: typical.unwrap_or(0), ..whole });
        }
        self.leaves.extend(parts.iter().map(|part| (part.count, part.voxel)));
        None
    }
}

/// Splits each contrast until the variance in a region is at most `variance`, or the region is one `block`
/// of (slices, rows, columns). Returns a flat voxel index for each region, largest regions first.
pub fn propose(image: Image, block: [usize; 3], variance: f32, workers: &Workers) -> Result<Vec<u32>> {
    require(!block.contains(&0) && variance >= 0.0, "blocks must not be empty, nor the variance negative")?;
    // The top levels are always split, which bounds the time between two checks of the stop hook.
    let extent: [usize; 3] = std::array::from_fn(|axis| image.shape[axis].div_ceil(block[axis]));
    let tile = ((1 << 18) as f64 / block.iter().product::<usize>() as f64).cbrt().ceil() as usize;
    let tiles = |axis: usize| (0..extent[axis]).step_by(tile).map(move |at| at..extent[axis].min(at + tile));
    let mut tasks = Vec::new();
    for contrast in 0..image.voxels.dims() {
        for slices in tiles(0) {
            for rows in tiles(1) {
                tasks.extend(tiles(2).map(|columns| (contrast, [slices.clone(), rows.clone(), columns])));
            }
        }
    }
    let leaves = workers.run(tasks.into_iter(), |(contrast, blocks)| {
        let (values, variance) = (image.voxels.axis(contrast), f64::from(variance));
        let mut partition = Partition { values, shape: image.shape, block, variance, leaves: Vec::new() };
        let root = partition.split(blocks).filter(|root| root.count > 0);
        partition.leaves.extend(root.map(|root| (root.count, root.voxel)));
        partition.leaves
    })?;
    let mut leaves = leaves.concat();
    leaves.sort_unstable_by_key(|&(count, voxel)| u64::from(!count) << 32 | u64::from(voxel));
    leaves.dedup();
    Ok(leaves.into_iter().map(|(_, voxel)| voxel).collect())
}
