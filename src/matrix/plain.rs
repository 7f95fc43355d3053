//! Products, triangular solves and diagonals, in `f64`, of square matrices that lie row by row.

use super::lanes::{add_multiple, gather_lanes, pack_at};
use super::panels::GROUP;
use crate::batch::{Context, Cost, Rows, Workspace};
use crate::error::Result;
use crate::math::{Float, Pack, Simd, Wide, unrolled, vectorized};

const LANES: usize = f64::LANES;

/// Writes `left` · `right`.
pub fn multiply(
    cx: &Context,
    dim: usize,
    left: &[f64],
    right: &[f64],
    out: &mut [f64],
) -> Result<()> {
    const STRIP: usize = 64;
    let cost = Cost::multiply_adds::<f64>(STRIP.min(dim) * dim * dim);
    cx.for_each(Rows::new(&mut out[..dim * dim], STRIP * dim), cost, |first, run, cx| {
        let mut panel = smallvec::SmallVec::<[f64; 16 * LANES]>::from_elem(0.0, dim * LANES);
        for (strip, out) in (first..).zip(run.data.chunks_mut(STRIP * dim)) {
            multiply_rows(cx, &left[strip * STRIP * dim..][..out.len()], right, &mut panel, out);
        }
        Ok(())
    })
}

fn multiply_rows(cx: &Context, left: &[f64], right: &[f64], panel: &mut [f64], out: &mut [f64]) {
    let dim = panel.len() / LANES;
    let (height, panels) = (out.len() / dim, dim.div_ceil(LANES));
    // Packs overrun the ends of rows, so the right-hand panels go first.
    vectorized!(|simd| for column in cx.rows(panels).map(|done| (panels - 1 - done) * LANES) {
        load_columns(simd, dim, &right[column..], dim - column, 1.0, panel);
        for top in (0..height).step_by(GROUP) {
            let sums = group_product(simd, group_of_rows(dim, left, top..height, 0), panel);
            for (row, sum) in (top..height).zip(sums) {
                sum.store(&mut out[row * dim + column..]);
            }
        }
    });
}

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
    /// The largest matrices that are solved side by side.
    const SMALL: usize = 16;

    pub fn new(dim: usize) -> Self {
        Self { dim, room: Workspace::default() }
    }

    /// Replaces each `scale` by the sum of the squares below the diagonal of scale · Q⁻¹P.
    pub fn squares_below(&mut self, cx: &Context, p: Operands, q: Operands, scales: &mut [f64]) {
        let dim = self.dim;
        if dim > Self::SMALL {
            self.room.grow(dim * LANES);
            for ((&at_p, &at_q), scale) in p.starts.iter().zip(q.starts).zip(scales) {
                *scale = solve(cx, &p.data[at_p..], &q.data[at_q..], *scale, &mut self.room);
            }
            return;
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
            solve_side_by_side(dim, p_lanes, q_lanes, scales);
        }
    }
}

/// Forward substitution, a panel of columns at a time: Bᵢ = (scale · Pᵢ − Σₖ₍<ᵢ₎ Qᵢₖ Bₖ) / Qᵢᵢ.
fn solve(cx: &Context, p: &[f64], q: &[f64], scale: f64, panel: &mut [f64]) -> f64 {
    let dim = panel.len() / LANES;
    vectorized!(|simd| {
        let mut squares = Pack::zero(simd);
        for left in (0..dim).step_by(LANES) {
            let (height, panel) = (dim - left, &mut panel[left * LANES..]);
            load_columns(simd, dim, &p[left * dim + left..], height, scale, panel);
            for top in cx.rows(height.div_ceil(GROUP)).map(|group| group * GROUP) {
                let rows = group_of_rows(dim, q, left + top..dim, left);
                let sums = group_product(simd, rows, &panel[..top * LANES]);
                for ((i, row), sum) in (top..height).zip(rows).zip(sums) {
                    let mut b = pack_at(simd, panel, i) - sum;
                    for (k, &entry) in (top..i).zip(&row[top..]) {
                        b = pack_at(simd, panel, k).mul_add(-entry, b);
                    }
                    b = b * (1.0 / row[i]);
                    b.store(&mut panel[i * LANES..]);
                    squares = b.zero_from(i).mul_add(b, squares);
                }
            }
        }
        squares.sum()
    })
}

/// The same with a matrix in each lane. B overwrites P, and the sums overwrite the `scales`.
fn solve_side_by_side(dim: usize, p: &mut [f64], q: &[f64], scales: &mut [f64]) {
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

/// Fills `panel` with `scale` times the first pack of each row, of which `width` lanes are real.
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

/// The first few `rows` of a matrix, from a `column` on. The last one stands in for any it lacks.
#[inline(always)]
fn group_of_rows(
    dim: usize,
    matrix: &[f64],
    rows: std::ops::Range<usize>,
    column: usize,
) -> [&[f64]; GROUP] {
    let mut group = [matrix; GROUP];
    for (i, row) in (rows.start..).zip(&mut group) {
        *row = &matrix[i.min(rows.end - 1) * dim..][column..dim];
    }
    group
}

/// Σₖ rowₖ · panelₖ, for each of a group of rows.
#[inline(always)]
fn group_product<S: Simd>(simd: S, rows: [&[f64]; GROUP], panel: &[f64]) -> [Wide<S>; GROUP] {
    let [a, b, c, d] = rows;
    let mut sums = [Pack::zero(simd); GROUP];
    for (pack, (((&a, &b), &c), &d)) in panel.chunks_exact(LANES).zip(a.iter().zip(b).zip(c).zip(d))
    {
        let pack = Pack::load(simd, pack);
        for (sum, entry) in sums.iter_mut().zip([a, b, c, d]) {
            *sum = pack.mul_add(entry, *sum);
        }
    }
    sums
}

/// Replaces `out` by the diagonals of the matrices that start at `starts` in `data`.
pub fn diagonals<T: Float>(dim: usize, data: &[T], starts: &[usize], out: &mut Vec<f64>) {
    out.resize(starts.len() * dim, 0.0);
    unrolled!(
        dim,
        for (out, &start) in out.chunks_exact_mut(dim).zip(starts) {
            let matrix = &data[start..][..dim * dim];
            out.iter_mut().enumerate().for_each(|(k, out)| *out = matrix[k * dim + k].wide());
        }
    );
}

/// Adds `dim` consecutive `terms` to each of `sums`.
pub fn add_row_sums(dim: usize, terms: &[f64], sums: &mut [f64]) {
    unrolled!(
        dim,
        for (sum, terms) in sums.iter_mut().zip(terms.chunks_exact(dim)) {
            *sum += terms.iter().sum::<f64>();
        }
    );
}
