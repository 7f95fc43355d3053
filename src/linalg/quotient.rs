//! The size of Q⁻¹P below its diagonal, for lower triangular P and Q that lie row by row.

use smallvec::SmallVec;

use super::thresholds::{QUOTIENT_BY_ONE_PANEL, QUOTIENT_SIDE_BY_SIDE};
use super::{Matrix, Order, solve};
use crate::batch::{Context, Cost, Rows, Workspace};
use crate::error::Result;
use crate::math::lanes::{add_multiple, gather_lanes, pack_at};
use crate::math::{Float, Pack, Simd, vectorized};

const LANES: usize = f64::LANES;

/// Room to measure the quotients Q⁻¹P of lower triangular matrices of one size.
pub struct Quotients {
    dim: usize,
    room: Workspace<f64>,
}

/// Some matrices, by where each starts in `data`.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub data: &'a [f64],
    pub starts: &'a [usize],
}

impl Quotients {
    pub fn new(dim: usize) -> Self {
        Self { dim, room: Workspace::default() }
    }

    /// Replaces each `scale` by the sum of the squares below the diagonal of scale · Q⁻¹P.
    pub fn squares_below(
        &mut self,
        cx: &Context,
        p: Operands,
        q: Operands,
        scales: &mut [f64],
    ) -> Result<()> {
        let dim = self.dim;
        if dim > QUOTIENT_SIDE_BY_SIDE {
            for ((&at_p, &at_q), scale) in p.starts.iter().zip(q.starts).zip(scales) {
                *scale = measure_large(cx, dim, &p.data[at_p..], &q.data[at_q..], *scale)?;
            }
            return Ok(());
        }
        self.room.grow(2 * dim * dim * LANES);
        let (p_lanes, q_lanes) = self.room.split_at_mut(dim * dim * LANES);
        let mut loaded: &[usize] = &[];
        let groups = p.starts.chunks(LANES).zip(q.starts.chunks(LANES));
        for ((at_p, at_q), scales) in groups.zip(scales.chunks_mut(LANES)) {
            gather_lanes(p.data, at_p, p_lanes);
            if at_q != loaded {
                gather_lanes(q.data, at_q, q_lanes);
                loaded = at_q;
            }
            measure_side_by_side(dim, p_lanes, q_lanes, scales);
        }
        Ok(())
    }
}

/// [`Quotients::squares_below`] of one large pair. Threads share the columns, a few panels at a time.
fn measure_large(cx: &Context, dim: usize, p: &[f64], q: &[f64], scale: f64) -> Result<f64> {
    // Several panels share each fetch of a large Q, at the price of working on some zeros.
    let width = if dim <= QUOTIENT_BY_ONE_PANEL { LANES } else { 4 * LANES };
    let mut sums = SmallVec::<[f64; 32]>::from_elem(0.0, dim.div_ceil(width));
    let cost = Cost::multiply_adds::<f64>(width * dim * dim / 2);
    cx.for_each(Rows::new(&mut sums, 1), cost, |first, run, cx| {
        let mut room = Workspace::new(width * dim)?;
        for (left, sum) in (first * width..).step_by(width).zip(run.data) {
            let (height, p) = (dim - left, &p[left * dim + left..]);
            let panels = &mut room[..width.min(height.next_multiple_of(LANES)) * height];
            vectorized!(|simd| for (i, panel) in panels.chunks_mut(height * LANES).enumerate() {
                load_columns(simd, dim, &p[i * LANES..], height - i * LANES, scale, panel);
            });
            solve(cx, Matrix::square(q, dim).block(left..dim, left..dim), Order::Forward, panels);
            *sum = sum_squares_below(height, panels);
        }
        Ok(())
    })?;
    Ok(sums.iter().sum())
}

/// Σ Bᵢⱼ² over i > j, for `panels` that hold the leftmost columns of a B with `dim` rows.
fn sum_squares_below(dim: usize, panels: &[f64]) -> f64 {
    vectorized!(|simd| {
        let mut squares = Pack::zero(simd);
        for (number, panel) in panels.chunks(dim * LANES).enumerate() {
            for (i, pack) in panel[number * LANES * LANES..].chunks_exact(LANES).enumerate() {
                let b = Pack::load(simd, pack).zero_from(i);
                squares = b.mul_add(b, squares);
            }
        }
        squares.sum()
    })
}

/// [`Quotients::squares_below`] with a pair in each lane. Q⁻¹P overwrites P, and the sums overwrite the `scales`.
fn measure_side_by_side(dim: usize, p: &mut [f64], q: &[f64], scales: &mut [f64]) {
    let width = dim * LANES;
    vectorized!(|simd| {
        let (scale, mut squares) = (Pack::load(simd, scales), Pack::zero(simd));
        for (i, q) in q.chunks_exact(width).enumerate() {
            let (solved, row) = p.split_at_mut(i * width);
            let row = &mut row[..(i + 1) * LANES];
            for (k, earlier) in solved.chunks_exact(width).enumerate() {
                add_multiple(-pack_at(simd, q, k), &earlier[..(k + 1) * LANES], row);
            }
            let inverse = 1.0 / pack_at(simd, q, i);
            for (j, entry) in row.chunks_exact_mut(LANES).enumerate() {
                let b = Pack::load(simd, entry) * inverse;
                b.store(entry);
                if j < i {
                    squares = (b * scale).mul_add(b * scale, squares);
                }
            }
        }
        squares.store(scales);
    });
}

/// Fills `panel` with `scale` times the first pack of each row, with zeros from lane `width` on.
#[inline(always)]
fn load_columns<S: Simd>(
    simd: S,
    dim: usize,
    rows: &[f64],
    width: usize,
    scale: f64,
    panel: &mut [f64],
) {
    for (k, pack) in panel.chunks_exact_mut(LANES).enumerate() {
        (Pack::load(simd, &rows[k * dim..]).zero_from(width) * scale).store(pack);
    }
}
