//! Factoring small matrices with one in each lane, where a matrix by itself would leave lanes idle.

use crate::linalg::{below_diagonal, margin};
use crate::math::lanes::dot;
use crate::math::{Float, Mask, Pack, Simd, Wide, unrolled, vectorized};

pub const LANES: usize = f64::LANES;
/// So many pivots of a positive definite matrix have a product that does not underflow.
const PIVOTS_PER_LOG: usize = 16;

/// The numbers in the lower triangles of a pack of matrices.
pub const fn triangles_size(dim: usize) -> usize {
    below_diagonal(dim + 1) * LANES
}

/// The numbers that factoring them needs: L, and a [`Row`] for each row.
pub const fn room_size(dim: usize) -> usize {
    triangles_size(dim) + dim * size_of::<Row>() / size_of::<f64>()
}

/// What later rows need of row j.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Row {
    /// Lₖⱼ Dⱼ, for the row k that is being worked on. In the end, √Dⱼ.
    entry: [f64; LANES],
    inverse_scale: [f64; LANES],
    inverse_pivot: [f64; LANES],
    bound: [f64; LANES],
}

/// Where the pack of entry (k, j) starts.
#[inline(always)]
const fn place(k: usize, j: usize) -> usize {
    (below_diagonal(k + 1) + j) * LANES
}

/// Writes the lower triangle of the symmetric part of each matrix to a lane of `triangles`. Spare
/// lanes repeat a matrix.
pub fn gather_triangles<T: Float>(dim: usize, data: &[T], starts: &[usize], triangles: &mut [f64]) {
    debug_assert!((1..=LANES).contains(&starts.len()));
    vectorized!(|simd| unrolled!(dim, symmetrize(simd, dim, data, starts, triangles)));
}

#[inline(always)]
fn symmetrize<T: Float, S: Simd>(
    simd: S,
    dim: usize,
    data: &[T],
    starts: &[usize],
    triangles: &mut [f64],
) {
    let mut matrices = [data; LANES];
    for (lane, matrix) in matrices.iter_mut().enumerate() {
        *matrix = &data[*starts.get(lane).unwrap_or(&starts[0])..][..dim * dim];
    }
    for k in 0..dim {
        entries(simd, matrices, k * dim + k).store(&mut triangles[place(k, k)..]);
        for j in 0..k {
            let (lower, upper) =
                (entries(simd, matrices, k * dim + j), entries(simd, matrices, j * dim + k));
            (lower + (upper - lower) * 0.5).store(&mut triangles[place(k, j)..]);
        }
    }
}

/// One entry of each.
#[inline(always)]
pub fn entries<T: Float, S: Simd>(simd: S, matrices: [&[T]; LANES], at: usize) -> Wide<S> {
    let mut lanes = [T::ZERO; LANES];
    lanes.iter_mut().zip(matrices).for_each(|(lane, matrix)| *lane = matrix[at]);
    Pack::load_widened(simd, &lanes)
}

/// Writes ln det R for each lane of `triangles`, or −∞ unless R − δI is positive definite.
/// R is the matrix scaled to a unit diagonal, less `shift` · I. `room` is twice the [`room_size`],
/// and is left starting with the factors of R.
pub fn ln_determinants(
    dim: usize,
    shift: f64,
    triangles: &[f64],
    room: &mut [f64],
    out: &mut [f64],
) {
    let (margin, (factors, room)) = (margin::<f64>(dim), room.split_at_mut(room_size(dim)));
    vectorized!(|simd| {
        let Factored { ln_det, mut definite, inverse_trace } =
            factor(simd, dim, shift, triangles, factors);
        // The smallest eigenvalue is above 1 / trace R⁻¹, so most matrices are factored only once.
        let doubtful = definite & !inverse_trace.lt(0.25 / margin);
        if doubtful.any() {
            definite = definite
                & (!doubtful | factor(simd, dim, shift + margin, triangles, room).definite);
        }
        definite.select(ln_det, f64::NEG_INFINITY).store(out);
    });
}

/// Writes diag(σ) · L √D to the lower triangles of `squares`, which have a pack for each entry. That
/// is the Cholesky factor of `triangles`, whose `room` is as [`ln_determinants`] left it.
pub fn cholesky(dim: usize, triangles: &[f64], room: &mut [f64], squares: &mut [f64]) {
    let (lower, rows) = room[..room_size(dim)].split_at_mut(triangles_size(dim));
    let rows: &mut [Row] = bytemuck::cast_slice_mut(rows);
    vectorized!(|simd| for (k, out) in squares.chunks_exact_mut(dim * LANES).enumerate() {
        let variance = Pack::load(simd, &triangles[place(k, k)..]);
        let sigma = variance * Pack::load(simd, &rows[k].inverse_scale);
        let root = Pack::load(simd, &lower[place(k, k)..]).sqrt();
        root.store(&mut rows[k].entry);
        let entries = lower[place(k, 0)..].chunks_exact(LANES).zip(&rows[..k]);
        for (out, (l, column)) in out.chunks_exact_mut(LANES).zip(entries) {
            (Pack::load(simd, l) * Pack::load(simd, &column.entry) * sigma).store(out);
        }
        (root * sigma).store(&mut out[k * LANES..]);
    });
}

/// Writes R⁻¹ = L⁻ᵀ D⁻¹ L⁻¹ to `squares`, from the same `room`, or zeros where `ln_dets` are −∞.
///
/// From the last row up, Lᵀ R⁻¹ = D⁻¹ L⁻¹ gives Xᵢⱼ = δᵢⱼ/Dᵢ − Σₖ₍>ᵢ₎ Lₖᵢ Xⱼₖ for j ≥ i (Takahashi, 1973).
pub fn invert(dim: usize, ln_dets: &[f64], room: &mut [f64], squares: &mut [f64]) {
    let (lower, column) = room.split_at_mut(triangles_size(dim));
    let width = dim * LANES;
    vectorized!(|simd| {
        let definite = Pack::load(simd, ln_dets).gt(f64::NEG_INFINITY);
        for i in (0..dim).rev() {
            let column = &mut column[..(dim - 1 - i) * LANES];
            for (k, out) in (i + 1..).zip(column.chunks_exact_mut(LANES)) {
                (-Pack::load(simd, &lower[place(k, i)..][..LANES])).store(out);
            }
            for j in (i..dim).rev() {
                let mut entry = dot(simd, column, &squares[j * width + (i + 1) * LANES..]);
                if j == i {
                    entry += 1.0 / Pack::load(simd, &lower[place(i, i)..]);
                }
                let entry = definite.select_or_zero(entry);
                entry.store(&mut squares[i * width + j * LANES..][..LANES]);
                entry.store(&mut squares[j * width + i * LANES..][..LANES]);
            }
        }
    });
}

struct Factored<S: Simd> {
    ln_det: Wide<S>,
    /// Whether every pivot was positive.
    definite: Mask<f64, S>,
    /// An upper bound on the trace of the inverse.
    inverse_trace: Wide<S>,
}

/// R − `shift` · I = L D Lᵀ, with D kept on the diagonal of L. For each row k:
///
/// ```text
/// Lₖⱼ Dⱼ = Rₖⱼ − Σᵢ₍<ⱼ₎ Lₖᵢ Dᵢ Lⱼᵢ        Dₖ = 1 − shift − Σⱼ Lₖⱼ² Dⱼ
/// wₖ     = 1 + Σⱼ |Lₖⱼ| wⱼ                bounds the length of row k of L⁻¹
/// ```
#[inline(always)]
fn factor<S: Simd>(
    simd: S,
    dim: usize,
    shift: f64,
    triangles: &[f64],
    room: &mut [f64],
) -> Factored<S> {
    let (zero, one) = (Pack::zero(simd), Pack::splat(simd, 1.0));
    let (lower, rows) = room.split_at_mut(triangles_size(dim));
    let rows: &mut [Row] = &mut bytemuck::cast_slice_mut(rows)[..dim];
    let mut result = Factored { ln_det: zero, definite: one.eq(1.0), inverse_trace: zero };
    // The product of recent pivots, and the same less 1, which keeps its digits near the identity.
    let (mut product, mut product_m1) = (one, zero);
    for k in 0..dim {
        let variance = Pack::load(simd, &triangles[place(k, k)..]);
        let inverse_scale = if variance.eq(1.0).all() { one } else { 1.0 / variance.sqrt() };
        let (mut pivot_m1, mut bound) = (one * -shift, one);
        for j in 0..k {
            let mut entry = Pack::load(simd, &triangles[place(k, j)..][..LANES]);
            entry = entry * Pack::load(simd, &rows[j].inverse_scale) * inverse_scale;
            for (earlier, l) in rows[..j].iter().zip(lower[place(j, 0)..].chunks_exact(LANES)) {
                entry = Pack::load(simd, &earlier.entry).mul_add(-Pack::load(simd, l), entry);
            }
            let l = entry * Pack::load(simd, &rows[j].inverse_pivot);
            pivot_m1 = entry.mul_add(-l, pivot_m1);
            bound = l.abs().mul_add(Pack::load(simd, &rows[j].bound), bound);
            entry.store(&mut rows[j].entry);
            l.store(&mut lower[place(k, j)..][..LANES]);
        }
        let (pivot, inverse_pivot) = (pivot_m1 + 1.0, 1.0 / (pivot_m1 + 1.0));
        pivot.store(&mut lower[place(k, k)..][..LANES]);
        inverse_scale.store(&mut rows[k].inverse_scale);
        inverse_pivot.store(&mut rows[k].inverse_pivot);
        bound.store(&mut rows[k].bound);
        result.definite =
            result.definite & pivot.gt(0.0) & variance.gt(0.0) & variance.le(f64::MAX);
        result.inverse_trace += bound * bound * inverse_pivot;
        (product, product_m1) = (product * pivot, product_m1.mul_add(pivot, pivot_m1));
        if k + 1 == dim || (k + 1).is_multiple_of(PIVOTS_PER_LOG) {
            let near_one = product.gt(0.5);
            result.ln_det += near_one.select(-product_m1, product).ln_or_ln_1m(near_one);
            (product, product_m1) = (one, zero);
        }
    }
    result
}
