//! What a call asks for, and how it is cut into chunks that a device can hold.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::MAX_DIM;
use super::shader::{Pass, STREAMS, WORKGROUP};
use crate::batch::{Context, Parameter, Shape, View, count, join};
use crate::distributions::lkj::{Form, Lkj};
use crate::distributions::matrices::quadratic_form_shape;
use crate::error::{Error, Result};
use crate::family::calls::draws_shape;
use crate::family::{Family, same_family};
use crate::matrix::below_diagonal;
use crate::random::stream::SIDE;
use crate::random::{Draws, Owner, Purpose};

const TILE: usize = SIDE * SIDE;
/// The words that rounding every stream out to whole tiles can add.
const TILE_SLACK: usize = 2 * TILE * STREAMS.len();

/// Factors to draw, or quadratic forms of them.
pub struct Task<'a> {
    lkj: &'a Lkj<f32>,
    draws: Draws<'a>,
    weights: Option<&'a [f32]>,
    /// Of the result.
    pub shape: Shape,
}

/// What a chunk should stay within. It is exceeded only where a single factor needs more.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// In words.
    pub results: usize,
    /// In words.
    pub scratch: usize,
    /// The multiplications of a quadratic form, which take time but no memory.
    pub products: usize,
    /// In one pass. More than fill the device would only add to the cost of the receipt.
    pub workgroups: u32,
}

/// How a task is cut, and the most words that a chunk needs in each buffer.
pub struct Cut {
    factors: usize,
    /// Either all of them, or a chunk has one factor: so its results are consecutive.
    portfolios: usize,
    pub table: usize,
    pub scratch: usize,
    pub results: usize,
}

/// The work of one submission.
pub struct Chunk {
    pub header: Header,
    /// The parameters and the weights.
    pub table: Vec<f32>,
    /// With the most workgroups that each can keep busy.
    pub passes: Vec<(Pass, u32)>,
    /// Its part of the task's result.
    pub results: Range<usize>,
}

/// `Chunk` in `onion.wgsl`, which explains the fields.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    key: [u32; 8],
    retries: [u32; 4],
    streams: [Tiles; STREAMS.len()],
    blocks: u32,
    dim: u32,
    factors: u32,
    portfolios: u32,
    concentrations: u32,
    scales: u32,
    rows_at: u32,
    exposures_at: u32,
    pub results_at: u32,
    pub serial: u32,
    padding: [u32; 2],
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Tiles {
    counter: [u32; 4],
    first: u32,
    at: u32,
    padding: [u32; 2],
}

impl<'a> Task<'a> {
    /// The quadratic forms of dense `weights` or, without any, the factors themselves.
    pub fn new(
        cx: &Context,
        family: &'a dyn Family<f32>,
        weights: Option<&View<'a, f32>>,
        draws: &Draws<'a>,
    ) -> Result<Self> {
        let lkj: &Lkj<f32> = same_family(family)
            .map_err(|_| Error::Unsupported("only the LKJ laws run on a GPU"))?;
        if let Some(prior) = lkj.scale_prior.as_ref().filter(|prior| prior.name != "HalfCauchy") {
            return Err(Error::PriorNotOnGpu(prior.name));
        }
        Error::check_limit("dim on a GPU", lkj.dim as i128, 2, MAX_DIM)?;
        let shape = match weights {
            Some(weights) => quadratic_form_shape(cx, lkj, weights, draws)?,
            None if lkj.form == Form::Factor && lkj.scale_prior.is_none() => {
                join(&draws_shape(lkj, draws), lkj.event_shape())
            }
            None => return Err(Error::Unsupported("only LKJCholesky samples matrices on a GPU")),
        };
        Ok(Self { lkj, draws: *draws, weights: weights.map(|weights| weights.data), shape })
    }

    fn factors(&self) -> usize {
        count(&draws_shape(self.lkj, &self.draws))
    }

    fn portfolios(&self) -> usize {
        self.weights.map_or(0, |weights| weights.len() / self.lkj.dim)
    }

    fn results_per_factor(&self, portfolios: usize) -> usize {
        if self.weights.is_some() { portfolios } else { self.lkj.dim * self.lkj.dim }
    }

    /// The words that a factor takes from a stream.
    fn words_per_factor(&self, purpose: Purpose) -> usize {
        let dim = self.lkj.dim;
        match purpose {
            Purpose::Direction => below_diagonal(dim),
            Purpose::CovarianceScale => self.lkj.scale_prior.as_ref().map_or(0, |_| 2 * dim),
            _ => dim - 1,
        }
    }

    /// The largest chunks within `budget`, for a result that is not empty.
    pub fn cut(&self, budget: Budget) -> Cut {
        let (dim, room) = (self.lkj.dim, budget.scratch.saturating_sub(TILE_SLACK));
        let (pairs, products) = (2 * dim, below_diagonal(dim + 1));
        let words: usize = STREAMS.iter().map(|stream| self.words_per_factor(stream.0)).sum();
        let portfolios = (room.saturating_sub(words + pairs) / pairs)
            .min(budget.products / products)
            .min(budget.results)
            .max(1)
            .min(self.portfolios());
        let scratch = words + (1 + portfolios) * pairs;
        let results = self.results_per_factor(portfolios);
        let most = if portfolios < self.portfolios() { 1 } else { self.factors() };
        let factors = (room / scratch)
            .min(budget.products / (portfolios.max(1) * products))
            .min(budget.results / results)
            .clamp(1, most);
        let distinct = factors.min(count(&self.lkj.batch().shape));
        Cut {
            factors,
            portfolios,
            table: distinct * (1 + dim) + portfolios * dim,
            scratch: factors * scratch + TILE_SLACK,
            results: factors * results,
        }
    }

    /// The chunks, in the order of their results.
    pub fn chunks(&self, cut: &Cut) -> impl Iterator<Item = Chunk> {
        let runs = |total: usize, step: usize| {
            let firsts = (0..total.max(1)).step_by(step.max(1));
            firsts.map(move |first| first..total.min(first + step))
        };
        runs(self.factors(), cut.factors).flat_map(move |factors| {
            runs(self.portfolios(), cut.portfolios)
                .map(move |portfolios| self.chunk(factors.clone(), portfolios))
        })
    }

    fn chunk(&self, factors: Range<usize>, portfolios: Range<usize>) -> Chunk {
        let Self { lkj, draws, weights, .. } = self;
        let (dim, per_draw) = (lkj.dim, count(&lkj.batch().shape));
        let address = draws.address(Owner::SHARED, per_draw, factors.start);
        let first_factor = address.position;

        // Parameters repeat from draw to draw, so one draw's worth is always enough.
        let gather = |parameter: &Parameter<f32>, event: &[usize]| {
            let shape = join(&draws_shape(*lkj, draws), event);
            let mut values = parameter.gather(&shape, factors.start * count(event));
            values.take(factors.len().min(per_draw) * count(event)).to_vec()
        };
        let etas = gather(&lkj.concentration, &[]);
        let scales =
            lkj.scale_prior.as_ref().map_or(Vec::new(), |it| gather(&it.parameters[0], &[dim]));
        let weights = &weights.unwrap_or_default()[portfolios.start * dim..portfolios.end * dim];

        let mut tiles = 0;
        let streams = STREAMS.map(|(purpose, _)| {
            let per_factor = self.words_per_factor(purpose);
            let position = first_factor * per_factor as u128;
            let (tile, skipped) = (position / TILE as u128, (position % TILE as u128) as usize);
            let first = tiles;
            if !matches!(purpose, Purpose::GammaBoost) || etas.iter().any(|&eta| eta < 1.0) {
                tiles += (skipped + factors.len() * per_factor).div_ceil(TILE);
            }
            Tiles {
                counter: address.stream(purpose).counter(0, tile * SIDE as u128),
                first: first as u32,
                at: (first * TILE + skipped) as u32,
                padding: [0; 2],
            }
        });

        let (rows, forms) = (factors.len() * dim, factors.len() * portfolios.len());
        let retries = address.stream(Purpose::GammaRetry);
        let header = Header {
            key: retries.key,
            retries: retries.counter(0, first_factor * (dim - 1) as u128),
            streams,
            blocks: (tiles * SIDE) as u32,
            dim: dim as u32,
            factors: factors.len() as u32,
            portfolios: portfolios.len() as u32,
            concentrations: etas.len() as u32,
            scales: scales.len() as u32,
            rows_at: (tiles * TILE) as u32,
            exposures_at: (tiles * TILE + 2 * rows) as u32,
            ..Header::default()
        };
        let last: &[_] = if weights.is_empty() {
            &[(Pass::Entries, rows * dim)]
        } else {
            &[(Pass::Exposures, forms * dim), (Pass::Columns, forms * dim), (Pass::Forms, forms)]
        };
        let first = [(Pass::Variates, tiles * SIDE), (Pass::Rows, rows)];
        let start = factors.start * self.results_per_factor(self.portfolios()) + portfolios.start;
        Chunk {
            header,
            table: [&etas, &scales, weights].concat(),
            passes: first
                .iter()
                .chain(last)
                .map(|&(pass, n)| (pass, (n as u32).div_ceil(WORKGROUP)))
                .collect(),
            results: start..start + factors.len() * self.results_per_factor(portfolios.len()),
        }
    }
}
