//! Giving products of factors their distribution's order of variables, and its fixed entries.

use crate::batch::Context;
use crate::family::FixedEntries;
use crate::math::{Float, unrolled};

/// Rᵢⱼ ← R[pivotsᵢ, pivotsⱼ], in each of some matrices. `room` is as large as one of them.
pub fn unpivot<T: Float>(cx: &Context, pivots: &[usize], room: &mut [T], matrices: &mut [T]) {
    let dim = pivots.len();
    unrolled!(
        dim,
        for matrix in matrices.chunks_exact_mut(dim * dim) {
            room[..dim * dim].copy_from_slice(matrix);
            for (i, out) in cx.rows(dim).zip(matrix.chunks_exact_mut(dim)) {
                let row = &room[pivots[i] * dim..][..dim];
                out.iter_mut().zip(pivots).for_each(|(out, &j)| *out = row[j]);
            }
        }
    );
}

/// Writes the fixed entries into each of some matrices, and undoes the rounding that took an entry
/// past a bound. Returns a bound on how much a row changed in all, and so on any eigenvalue's change.
pub fn restore_fixed<T: Float>(cx: &Context, fixed: &FixedEntries<T>, matrices: &mut [T]) -> f64 {
    let (dim, mut most) = (fixed.columns.len(), 0.0);
    for (k, columns) in cx.rows(dim).zip(&fixed.columns).filter(|(_, it)| !it.is_empty()) {
        let wanted = &fixed.center[k * dim..][..dim];
        for row in matrices[k * dim..].chunks_mut(dim * dim) {
            let (row, mut change) = (&mut row[..dim], 0.0);
            for j in columns.iter().map(|&j| j as usize) {
                change += (wanted[j] - row[j]).wide().abs();
                row[j] = wanted[j];
            }
            most = if change > most { change } else { most };
        }
    }
    let mut clamped = 0.0;
    for &(at, lower, upper) in &fixed.ranges {
        for entry in matrices[at..].iter_mut().step_by(dim * dim) {
            let drawn = std::mem::replace(entry, entry.within(lower, upper));
            clamped += (drawn - *entry).wide().abs();
        }
    }
    most + clamped
}

/// R ← C + `kept` · (R − C), which leaves alone every entry that R shares with the center C.
pub fn move_toward<T: Float>(cx: &Context, dim: usize, center: &[T], kept: T, matrix: &mut [T]) {
    for (k, row) in cx.rows(dim).zip(matrix.chunks_exact_mut(dim)) {
        for (entry, &center) in row.iter_mut().zip(&center[k * dim..]) {
            *entry = center + kept * (*entry - center);
        }
    }
}
