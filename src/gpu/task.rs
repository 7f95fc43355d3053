//! What a call asks for, and how it is cut into chunks that a device can hold.

use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice};

use super::panels::Panels;
use super::shader::{Pass, STREAMS, TILE, WORD, WORKGROUP};
use crate::batch::{Context, Parameter, Shape, View, count, join};
use crate::distributions::lkj::{Form, Lkj};
use crate::distributions::matrices::quadratic_form_shape;
use crate::error::{Error, Result};
use crate::family::calls::draws_shape;
use crate::family::{Family, same_family};
use crate::linalg::below_diagonal;
use crate::random::stream::SIDE;
use crate::random::{Address, Draws, Owner, Purpose};

/// The largest dimension on a GPU.
pub const MAX_DIM: u64 = 4096;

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
    /// In a pass without panels. Once the device is full, more would only add to the receipt's cost.
    pub workgroups: usize,
    /// The memory of one workgroup, which a factor's longest row must fit in.
    pub workgroup_words: usize,
}

/// How a task is cut, and the most words that a chunk needs in each buffer.
pub struct Cut {
    factors: usize,
    /// Either all of them, or a chunk has one factor: so its results are consecutive.
    portfolios: usize,
    panels: Panels,
    /// As in [`Budget`].
    workgroups: usize,
    pub table: usize,
    pub scratch: usize,
    pub results: usize,
}

/// The work of one submission.
#[derive(Clone)]
pub struct Chunk {
    pub header: Header,
    /// The levels of the panels, and the bits of the parameters and the weights.
    pub table: Vec<u32>,
    /// With the number of workgroups of each.
    pub passes: Vec<(Pass, u32)>,
    /// Its part of the task's result.
    pub results: Range<usize>,
}

/// `Chunk` in `chunk.wgsl`, which explains the fields.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    key: [u32; 8],
    retries: [u32; 4],
    streams: [StreamStart; STREAMS.len()],
    dim: u32,
    factors: u32,
    portfolios: u32,
    factors_per_panel: u32,
    levels: u32,
    sums_per_form: u32,
    portfolios_per_workgroup: u32,
    concentrations_at: u32,
    concentrations: u32,
    scales_at: u32,
    scales: u32,
    weights_at: u32,
    sigmas_at: u32,
    exposures_at: u32,
    sums_at: u32,
    pub results_at: u32,
    pub serial: u32,
    padding: [u32; 3],
}

/// Its namesake in `chunk.wgsl` explains the fields.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct StreamStart {
    counter: [u32; 4],
    skipped: u32,
    padding: [u32; 3],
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

    fn sigmas_per_factor(&self) -> usize {
        if self.lkj.scale_prior.is_some() { self.lkj.dim } else { 0 }
    }

    /// The products of a weight and a σ that a chunk needs. Factors without σ share theirs.
    fn exposures(&self, factors: usize, portfolios: usize) -> usize {
        let distinct = if self.lkj.scale_prior.is_some() { factors } else { 1 };
        distinct * self.lkj.dim * portfolios
    }

    /// The largest chunks within `budget`, for a result that is not empty.
    pub fn cut(&self, budget: Budget) -> Result<Cut> {
        let dim = self.lkj.dim;
        let panels = Panels::new(dim, budget.workgroup_words)?;
        let row_variates = dim - 1 + self.sigmas_per_factor();
        // Its exposures, at most, and its sums.
        let per_form = dim + panels.sums_per_form;
        let products = below_diagonal(dim + 1);
        let portfolios = (budget.scratch.saturating_sub(row_variates) / per_form)
            .min(budget.products / products)
            .min(budget.results)
            .max(1)
            .min(self.portfolios());
        let scratch = row_variates + portfolios * per_form;
        let results = self.results_per_factor(portfolios);
        let most = if portfolios < self.portfolios() { 1 } else { self.factors() };
        let factors = (budget.scratch / scratch)
            .min(budget.products / (portfolios.max(1) * products))
            .min(budget.results / results)
            .clamp(1, most);
        let distinct = factors.min(count(&self.lkj.batch().shape));
        let parameters = distinct * (1 + self.sigmas_per_factor());
        Ok(Cut {
            factors,
            portfolios,
            workgroups: budget.workgroups,
            table: size_of_val(&*panels.levels) / WORD as usize + parameters + portfolios * dim,
            scratch: factors * scratch,
            results: factors * results,
            panels,
        })
    }

    /// The chunks, in the order of their results.
    pub fn chunks(&self, cut: &Cut) -> impl Iterator<Item = Chunk> {
        let runs = |total: usize, step: usize| {
            let firsts = (0..total.max(1)).step_by(step.max(1));
            firsts.map(move |first| first..total.min(first + step))
        };
        runs(self.factors(), cut.factors).flat_map(move |factors| {
            runs(self.portfolios(), cut.portfolios)
                .map(move |portfolios| self.chunk(cut, factors.clone(), portfolios))
        })
    }

    fn chunk(&self, cut: &Cut, factors: Range<usize>, portfolios: Range<usize>) -> Chunk {
        let Self { lkj, draws, weights, .. } = self;
        let (dim, per_draw) = (lkj.dim, count(&lkj.batch().shape));
        let address = draws.address(Owner::SHARED, per_draw, factors.start);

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

        let Cut { panels, .. } = cut;
        let levels: &[u32] = cast_slice(&panels.levels);
        let sigmas_at = factors.len() * (dim - 1);
        let exposures_at = sigmas_at + factors.len() * self.sigmas_per_factor();
        let retries = address.stream(Purpose::GammaRetry);
        let header = Header {
            key: retries.key,
            retries: retries.counter(0, address.position * (dim - 1) as u128),
            streams: STREAMS.map(|(purpose, _)| StreamStart::new(address, purpose, dim)),
            dim: dim as u32,
            factors: factors.len() as u32,
            portfolios: portfolios.len() as u32,
            factors_per_panel: panels.factors as u32,
            levels: panels.levels.len() as u32,
            sums_per_form: panels.sums_per_form as u32,
            portfolios_per_workgroup: panels.portfolios_per_workgroup(factors.len()) as u32,
            concentrations_at: levels.len() as u32,
            concentrations: etas.len() as u32,
            scales_at: (levels.len() + etas.len()) as u32,
            scales: scales.len() as u32,
            weights_at: (levels.len() + etas.len() + scales.len()) as u32,
            sigmas_at: sigmas_at as u32,
            exposures_at: exposures_at as u32,
            sums_at: (exposures_at + self.exposures(factors.len(), portfolios.len())) as u32,
            ..Header::default()
        };
        let start = factors.start * self.results_per_factor(self.portfolios()) + portfolios.start;
        Chunk {
            header,
            table: [levels, cast_slice(&etas), cast_slice(&scales), cast_slice(weights)].concat(),
            passes: self.passes(cut, factors.len(), portfolios.len()),
            results: start..start + factors.len() * self.results_per_factor(portfolios.len()),
        }
    }

    /// Those of a chunk of so many factors and portfolios.
    fn passes(&self, cut: &Cut, factors: usize, portfolios: usize) -> Vec<(Pass, u32)> {
        let (dim, panels) = (self.lkj.dim, &cut.panels);
        let to_share = |items: usize| items.div_ceil(WORKGROUP).min(cut.workgroups);
        // An invocation draws sixteen of a kind, and each end of the chunk can waste most of a tile.
        let to_draw = |variates: usize| to_share((variates + 2 * TILE) / SIDE);

        let mut passes = vec![(Pass::Roots, to_draw(factors * (dim - 1)))];
        if self.lkj.scale_prior.is_some() {
            passes.push((Pass::Sigmas, to_draw(factors * dim)));
        }
        if self.weights.is_none() {
            passes.push((Pass::Entries, panels.count(factors)));
        } else {
            let sets = portfolios.div_ceil(panels.portfolios_per_workgroup(factors));
            passes.push((Pass::Exposures, to_share(self.exposures(factors, portfolios))));
            passes.push((Pass::Products, panels.count(factors) * sets));
            if panels.levels.len() > 1 {
                passes.push((Pass::Columns, to_share(factors * portfolios * dim)));
            }
            passes.push((Pass::Forms, to_share(factors * portfolios)));
        }
        passes.into_iter().map(|(pass, workgroups)| (pass, workgroups as u32)).collect()
    }
}

impl StreamStart {
    /// Where the factor at `address` begins in a stream.
    fn new(address: Address, purpose: Purpose, dim: usize) -> Self {
        let words_per_factor = match purpose {
            Purpose::Direction => below_diagonal(dim),
            Purpose::CovarianceScale => 2 * dim,
            _ => dim - 1,
        };
        let position = address.position * words_per_factor as u128;
        Self {
            counter: address.stream(purpose).counter(0, position / TILE as u128 * SIDE as u128),
            skipped: (position % TILE as u128) as u32,
            padding: [0; 3],
        }
    }
}
