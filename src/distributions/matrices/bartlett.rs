//! Bartlett's triangular factors, from which the LKJ and the Wishart distributions are both drawn.
//!
//! ```text
//! row k = (z₀, …, zₖ₋₁, √g),    z ~ Normal(0, ½),    g ~ Gamma(bₖ)
//! ```
//!
//! Factors are numbered n = draw · batch size + batch element. Row k of factor n takes the normals
//! from place n·d(d−1)/2 + k(k−1)/2 of their stream, and each row that is drawn takes the next gamma
//! variate. So a block of rows, of one factor or of many, is a flat run of each, and can start
//! anywhere.

use std::ops::Range;

use crate::batch::{Context, Gather};
use crate::family::RowBlock;
use crate::linalg::below_diagonal;
use crate::math::Float;
use crate::random::gamma::GammaRoots;
use crate::random::{Address, Purpose, Reader};

/// How the gamma shapes follow from a factor's parameter: bₖ = weight · parameter + offset + step · k.
#[derive(Clone, Copy)]
pub struct GammaShapes {
    /// The rows before this one are not drawn.
    pub first_drawn_row: usize,
    pub weight: f64,
    pub offset: f64,
    pub step: f64,
}

impl GammaShapes {
    fn drawn_rows(&self, block: &RowBlock) -> Range<usize> {
        block.rows.start.max(self.first_drawn_row)..block.rows.end
    }
}

/// Draws the z and √g of consecutive rows.
pub struct Bartlett<'a, T> {
    dim: usize,
    shapes: GammaShapes,
    /// The next row of the current factor, and that factor's parameter.
    row: usize,
    parameter: T,
    parameters: Gather<'a, T>,
    normals: Reader<T>,
    gammas: GammaRoots<T>,
    /// The kind of block that `gammas` has the shapes for, if they are the same for every factor.
    cached_shapes_for: Option<RowBlock>,
    roots: Vec<T>,
}

/// The variates of a block of rows, in order.
pub struct Variates<'a, T> {
    pub block: RowBlock,
    /// Each z, and then at least a pack of numbers to ignore.
    pub normals: &'a [T],
    /// Each √g, in whole packs.
    pub roots: &'a mut [T],
}

impl<'a, T: Float> Bartlett<'a, T> {
    /// Starts at this `row` of the `factor` whose parameter is the next of `parameters`.
    pub fn new(
        dim: usize,
        shapes: GammaShapes,
        factor: Address,
        row: usize,
        mut parameters: Gather<'a, T>,
    ) -> Self {
        let first_normal = factor.part(below_diagonal(dim), below_diagonal(row));
        let first_gamma =
            factor.part(dim - shapes.first_drawn_row, row.saturating_sub(shapes.first_drawn_row));
        Self {
            dim,
            shapes,
            row,
            // At row 0 this is a placeholder, since `set_shapes` takes the parameter.
            parameter: if row > 0 { parameters.take(1)[0] } else { T::ONE },
            parameters,
            normals: first_normal.normals(Purpose::Direction),
            gammas: GammaRoots::new(first_gamma),
            cached_shapes_for: None,
            roots: Vec::new(),
        }
    }

    /// Which of its factor's rows is drawn next.
    pub fn next_row(&self) -> usize {
        self.row
    }

    /// How many of at most `most` rows the threads of a call should share next, if any.
    pub fn rows_to_share(&self, cx: &Context, most: usize) -> Option<usize> {
        let rows = most.min(self.dim - self.row).min(RowBlock::SHARED_ROWS);
        (cx.has_spare_threads() && rows > RowBlock::most_rows(self.dim)).then_some(rows)
    }

    /// Draws a block of at most `most` rows.
    pub fn next_block(&mut self, most: usize) -> Variates<'_, T> {
        let block = RowBlock::starting_at(self.row, self.dim, most);
        self.set_shapes(&block);
        self.row = block.rows.end % self.dim;

        let count = block.factors * self.shapes.drawn_rows(&block).len();
        self.roots.resize(count.next_multiple_of(T::LANES), T::ONE);
        self.gammas.draw(count, &mut self.roots);
        let normals = self.normals.take(block.factors * block.entries_before(block.rows.end));
        Variates { block, normals, roots: &mut self.roots }
    }

    fn set_shapes(&mut self, block: &RowBlock) {
        // With a constant parameter, an equal block has equal shapes and nothing need advance.
        if self.cached_shapes_for.as_ref() == Some(block) {
            return;
        }
        self.cached_shapes_for = self.parameters.is_constant().then(|| block.clone());
        let current = [self.parameter];
        let parameters =
            if block.rows.start == 0 { self.parameters.take(block.factors) } else { &current };
        // This is read only after a block that ends within a factor, and such a block has just one.
        self.parameter = parameters[0];
        let GammaShapes { weight, offset, step, .. } = self.shapes;
        let rows = self.shapes.drawn_rows(block);
        self.gammas.set_shapes(block.factors * rows.len(), |shapes| {
            let width = rows.len();
            for (place, k) in rows.enumerate() {
                // The offset is summed first, so that a tiny η keeps its digits in the last row.
                let offset = T::of(offset + step * f64::from(k as u32));
                for (factor, &parameter) in parameters.iter().enumerate() {
                    shapes[factor * width + place] = parameter * T::of(weight) + offset;
                }
            }
        });
    }
}
