//! Dynamic mean shift: converge with one radius, then go on with the next smaller one.

use crate::error::{Result, positive, require};
use crate::kdtree::{KdTree, Sphere};

/// The radii `r_1 < ... < r_q`, and when to leave each.
#[derive(Debug, Clone)]
pub struct Ladder {
    radii: Vec<f32>,
    stop: f32,
    max_steps: usize,
    enough: f32,
}

/// Where a search ended.
#[derive(Debug, Clone, PartialEq)]
pub struct Summit {
    /// The end point.
    pub position: Vec<f32>,
    /// The index of the last radius used.
    pub rung: usize,
    /// Whether the step limit, not convergence, ended the work on some radius.
    pub capped: bool,
}

impl Ladder {
    /// A radius is left when the shift is at most `stop` times that radius (T_stop), or after `max_steps`.
    /// The search does not go down to a sphere that holds less weight than `enough`.
    pub fn new(radii: Vec<f32>, stop: f32, max_steps: usize, enough: f32) -> Result<Self> {
        let rising = radii.is_sorted_by(|a, b| a < b) && radii.iter().all(|&radius| positive(radius));
        require(!radii.is_empty() && rising, "radii must be positive and rising")?;
        require(positive(stop) && max_steps > 0, "the stopping threshold and step limit must be positive")?;
        require(enough >= 0.0, "the weight that is enough must not be negative")?;
        Ok(Self { radii, stop, max_steps, enough })
    }

    /// The radii, smallest first.
    pub fn radii(&self) -> &[f32] {
        &self.radii
    }

    /// The first rung whose sphere around `center` holds enough, or else the top one. Its sums are left
    /// in `sphere`.
    pub fn lowest_rung(&self, tree: &KdTree, center: &[f32], sphere: &mut Sphere) -> usize {
        let holds_enough = |&radius: &f32| {
            tree.query(center, radius, sphere);
            sphere.weight >= self.enough
        };
        self.radii.iter().position(holds_enough).unwrap_or(self.radii.len() - 1)
    }

    /// Follows the mean-shift vector from `position`, starting with the radius at index `top`.
    pub fn climb(&self, tree: &KdTree, position: Vec<f32>, top: usize, sphere: &mut Sphere) -> Summit {
        let top = top.min(self.radii.len() - 1);
        let mut summit = Summit { position, rung: top, capped: false };
        for (rung, &radius) in self.radii[..=top].iter().enumerate().rev() {
            let mut converged = false;
            for step in 0..self.max_steps {
                tree.query(&summit.position, radius, sphere);
                if sphere.weight <= 0.0 || (step == 0 && rung < top && sphere.weight < self.enough) {
                    return summit;
                }
                summit.rung = rung;
                let mut squared = 0.0;
                for (coordinate, offset) in summit.position.iter_mut().zip(&sphere.offset) {
                    let shift = offset / sphere.weight;
                    *coordinate += shift;
                    squared += shift * shift;
                }
                converged = squared.sqrt() <= self.stop * radius;
                if converged {
                    break;
                }
            }
            summit.capped |= !converged;
        }
        summit
    }
}
