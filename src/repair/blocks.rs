//! Blocks of variables whose entries among themselves are all fixed.
//!
//! A block's eigenvalues are known before the search starts. One below the floor is a conflict. One
//! on the floor makes its eigenvector one of the answer's too, and leaves only the face of the cone
//! that is orthogonal to it. One just above the floor makes the dual nearly flat along its eigenvector.

use super::spectrum::Spectrum;
use crate::batch::Context;
use crate::completion::Pattern;
use crate::error::Result;
use crate::linalg::Dense;
use crate::support::Bounds;

/// An eigenvalue that is this near the floor counts as on it.
pub const NO_ROOM: f64 = 1e-9;
/// A block with an eigenvalue this near the floor is tight.
const LITTLE_ROOM: f64 = 0.1;

/// The floor of the eigenvalues, and how the fixed entries lie to it.
#[derive(Clone, Copy)]
pub struct Geometry<'a> {
    pub floor: f64,
    pub blocks: &'a [Block],
    pub face: Option<&'a Face>,
}

impl<'a> Geometry<'a> {
    /// The entry of what every answer has, besides a positive semidefinite matrix within the face.
    pub fn base(&self, i: usize, j: usize) -> f64 {
        self.floor * f64::from(i == j) + self.face.map_or(0.0, |face| face.excess[i][j])
    }

    pub fn span(&self) -> Option<&'a Dense> {
        self.face.map(|face| &face.span)
    }
}

pub struct Block {
    pub variables: Vec<usize>,
    pub spectrum: Spectrum,
}

impl Block {
    /// Eigenvector `k`, among all `dim` variables.
    pub fn axis(&self, k: usize, dim: usize) -> Vec<f64> {
        let mut axis = vec![0.0; dim];
        self.variables.iter().zip(&self.spectrum.axes[k]).for_each(|(&i, &x)| axis[i] = x);
        axis
    }

    /// The positions in a pattern of the block's entries, row by row.
    pub fn positions(&self, pattern: &Pattern) -> Vec<usize> {
        let row = |&i| self.variables.iter().filter_map(move |&j| pattern.position(i, j));
        self.variables.iter().flat_map(row).collect()
    }
}

/// The tight blocks that are quick to find, largest first.
pub fn tight_blocks(cx: &Context, bounds: &Bounds, floor: f64) -> Result<Vec<Block>> {
    let (dim, matrix, is_fixed) = (bounds.dim(), bounds.lower.view(), |i, j| bounds.is_fixed(i, j));
    let neighbors = |i| (0..dim).filter(|&j| j != i && is_fixed(i, j)).collect::<Vec<_>>();
    // A variable with few neighbours is the likeliest to be in one block alone.
    let mut seeds: Vec<_> = cx.rows(dim).map(|i| (neighbors(i).len(), i)).collect();
    seeds.retain(|&(count, _)| count > 0);
    seeds.sort_unstable();
    let (mut cliques, mut is_covered) = (Vec::new(), vec![false; dim]);
    // Each variable that no block has yet grows one, by adding every neighbour that fits.
    for (_, seed) in seeds {
        cx.check()?;
        let mut clique = vec![seed];
        for next in neighbors(seed) {
            // A pair on the floor or beyond it must not be missed.
            if next < seed && 1.0 - matrix.get(seed, next).abs() < floor + NO_ROOM {
                cliques.push(vec![seed, next]);
            }
            if !is_covered[seed] && clique.iter().all(|&member| is_fixed(member, next)) {
                clique.push(next);
            }
        }
        clique.iter().for_each(|&member| is_covered[member] = true);
        cliques.push(clique);
    }
    cliques.sort_by_key(|clique| std::cmp::Reverse(clique.len()));
    let mut blocks: Vec<Block> = Vec::new();
    for variables in cliques {
        // A part of an earlier block says nothing more, and would count twice in a face.
        if blocks.iter().any(|block| variables.iter().all(|i| block.variables.contains(i))) {
            continue;
        }
        let entry = |a: usize, b: usize| matrix.get(variables[a], variables[b]);
        // No eigenvalue is below 1 less the largest sum of a row (Gershgorin).
        let row_sum = |a| (0..variables.len()).map(|b| entry(a, b).abs()).sum::<f64>() - 1.0;
        if variables.len() > 1
            && (0..variables.len()).any(|a| 1.0 - row_sum(a) < floor + LITTLE_ROOM)
        {
            let spectrum = Spectrum::of(cx, Dense::from_fn([variables.len(); 2], entry)?)?;
            blocks.push(Block { variables, spectrum });
        }
    }
    blocks.retain(|block| block.spectrum.values[0] < floor + LITTLE_ROOM);
    Ok(blocks)
}

/// The face of the cone that some blocks leave.
pub struct Face {
    /// Orthonormal rows that span it.
    pub span: Dense,
    /// What the blocks have above the floor outside it, which is next to nothing.
    pub excess: Dense,
}

impl Face {
    /// `None` if no block has an eigenvalue on the floor, or if they conflict and leave no face.
    pub fn of(cx: &Context, blocks: &[Block], dim: usize, floor: f64) -> Result<Option<Self>> {
        let (mut normals, mut excesses) = (Vec::new(), Vec::new());
        for block in blocks {
            for (k, value) in block.spectrum.values.iter().enumerate() {
                if *value < floor + NO_ROOM {
                    normals.extend(block.axis(k, dim));
                    excesses.push(value - floor);
                }
            }
        }
        if excesses.is_empty() {
            return Ok(None);
        }
        let axes = Dense { data: normals, rows: excesses.len(), columns: dim };
        let normals = Spectrum { values: excesses, axes };
        let Spectrum { values, axes } = Spectrum::of(cx, normals.map(cx, |_| 1.0)?)?;
        // The face is the null space of Σ n nᵀ, over the eigenvectors n that are on the floor.
        let nullity = values.partition_point(|&value| value < NO_ROOM);
        if nullity == 0 {
            return Ok(None);
        }
        let span = Dense::copy_of(axes.view().block(0..nullity, 0..dim))?;
        Ok(Some(Self { span, excess: normals.map(cx, |excess| excess)? }))
    }
}
