//! From a table to what a fit keeps of it, or to a refusal that names the cause.

mod existence;
mod scatter;
mod survey;

pub use self::existence::check_prior;
pub use self::scatter::{Scatter, Stack, singular_directions};
pub use self::survey::HeavyTail;
use self::survey::Survey;
use super::{Means, Model, Tails};
use crate::batch::{Context, Cost, View, Violation, zeroed};
use crate::error::{Error, Obstacle, Result};
use crate::math::Float;

/// The most variables. One step takes a tenth of a second there, and cannot be interrupted.
const MAX_VARIABLES: u64 = 500;
/// The most cells with gaps or Student-t rows, all of which each step may visit.
const MAX_LATENT_CELLS: u64 = 10_000_000;
/// Complete normal rows serve only the pointwise likelihood, so a larger table is not copied.
const MAX_SPARE_CELLS: usize = 1 << 22;

/// The caller's table, in which NaN is a gap.
pub struct Table<'a> {
    rows: usize,
    dim: usize,
    means: Means<'a>,
    /// The relative spacing of each column's numbers, as they first were held. None means `f64`.
    epsilons: &'a [f64],
    read: &'a (dyn Fn(usize, &mut [f64]) + Sync),
}

impl Table<'_> {
    /// Calls `work` with the number, the group and the cells of each row.
    fn each_row(&self, cx: &Context, mut work: impl FnMut(usize, usize, &[f64])) -> Result<()> {
        let mut cells = vec![0.0; self.dim];
        for row in cx.steps(self.rows * self.dim, self.dim).map(|cell| cell / self.dim) {
            (self.read)(row, &mut cells);
            work(row, self.groups().get(row).map_or(0, |&group| group), &cells);
        }
        cx.check()
    }

    fn groups(&self) -> &[usize] {
        if let Means::Grouped(groups) = self.means { groups } else { &[] }
    }

    fn loc(&self) -> Option<&[f64]> {
        if let Means::Known(loc) = self.means { Some(loc) } else { None }
    }
}

/// What a posterior keeps of its data.
#[derive(Clone, Debug)]
pub struct Data {
    pub tails: Tails,
    /// Of the rows that have no gap.
    pub complete: Scatter,
    pub heavy_tail: Option<HeavyTail>,
    /// Why Student-t rows leave the vague prior no posterior, if they do.
    pub against_vague: Option<Obstacle>,
    pub kept: Option<Kept>,
}

/// A copy of the rows.
#[derive(Clone, Debug)]
pub struct Kept {
    pub cells: Vec<f64>,
    /// Of each row, or none if all are in group 0.
    pub groups: Vec<usize>,
    /// The rows that are not empty.
    pub used: Vec<usize>,
    /// Those of them that have a gap or a Student-t weight.
    pub latent: Vec<usize>,
    pub survey: Survey,
}

impl Data {
    /// Reads `data` of shape (rows, d). The `epsilons` are those of each column's first dtype.
    pub fn new<T: Float>(
        cx: &Context,
        data: &View<T>,
        epsilons: &[f64],
        model: &Model,
    ) -> Result<Self> {
        let [rows, dim] = check_shapes(cx, data, model)?;
        let strides = &data.layout.strides;
        let read = &|row: usize, cells: &mut [f64]| {
            let cell = |column: usize| data.data[row * strides[0] + column * strides[1]].wide();
            cells.iter_mut().enumerate().for_each(|(column, out)| *out = cell(column));
        };
        let (table, mut result) = (Table { rows, dim, means: model.means, epsilons, read }, None);
        cx.blocking(Cost::scalar(0), |cx| {
            result = Some(Self::of_table(cx, &table, model)?);
            Ok(())
        })?;
        result.ok_or(Error::Interrupted)
    }

    fn of_table(
        cx: &Context,
        table: &Table,
        &Model { ref prior, tails, .. }: &Model,
    ) -> Result<Self> {
        let (cells, is_student) = (table.rows * table.dim, tails != Tails::Normal);
        let check_size = || {
            let name = "the number of cells, in data with gaps or df,";
            Error::check_limit(name, cells as i128, 0, MAX_LATENT_CELLS)
        };
        is_student.then(check_size).transpose()?;
        let survey = Survey::of(cx, table, prior.dim().is_some())?;
        (survey.gaps > 0).then(check_size).transpose()?;
        let complete =
            existence::independent_scatter(cx, table, &survey, (0..table.dim).collect())?;
        let heavy_tail = survey.heavy_tail.filter(|_| !is_student);
        if !is_student && survey.gaps == 0 && cells > MAX_SPARE_CELLS {
            return Ok(Self { tails, complete, heavy_tail, against_vague: None, kept: None });
        }
        let kept = Kept::new(cx, table, survey, is_student)?;
        if (kept.survey.gaps > 0 || prior.dim().is_none()) && complete.freedom < table.dim {
            existence::search_for_dependence(cx, table, &kept)?;
        }
        let against_vague = match is_student {
            true => existence::check_ties(cx, table, &kept, tails.df_or(2.0))?,
            false => None,
        };
        Ok(Self { tails, complete, heavy_tail, against_vague, kept: Some(kept) })
    }

    pub fn dim(&self) -> usize {
        self.complete.root.nrows()
    }

    /// The rows, if any has a gap or a weight. Otherwise [`complete`](Self::complete) says it all.
    pub fn latent(&self) -> Option<&Kept> {
        self.kept.as_ref().filter(|kept| !kept.latent.is_empty())
    }

    pub fn counts(&self) -> Counts {
        let Scatter { rows, freedom, rank, .. } = self.complete;
        let Some(Kept { used, survey, .. }) = self.latent() else {
            return Counts { rows, freedom, rank };
        };
        let rank = self.dim().min(rank + survey.freedom - freedom);
        Counts { rows: used.len(), freedom: survey.freedom, rank }
    }
}

/// The rows that are used, and the degrees of freedom and the rank of their scatter.
pub struct Counts {
    pub rows: usize,
    pub freedom: usize,
    pub rank: usize,
}

impl Kept {
    fn new(cx: &Context, table: &Table, survey: Survey, is_student: bool) -> Result<Self> {
        let (mut cells, mut used, mut latent) = (zeroed(table.rows * table.dim)?, vec![], vec![]);
        table.each_row(cx, |row, _, given| {
            cells[row * table.dim..][..table.dim].copy_from_slice(given);
            let gaps = given.iter().filter(|cell| cell.is_nan()).count();
            used.extend((gaps < table.dim).then_some(row));
            latent.extend((gaps < table.dim && (is_student || gaps > 0)).then_some(row));
        })?;
        Ok(Self { cells, groups: table.groups().to_vec(), used, latent, survey })
    }

    /// The group and the cells of a row.
    pub fn row(&self, row: usize) -> (usize, &[f64]) {
        let dim = self.survey.spreads.len();
        (self.groups.get(row).map_or(0, |&group| group), &self.cells[row * dim..][..dim])
    }

    /// The columns in which a row has gaps.
    pub fn gaps_in(&self, row: usize) -> impl Iterator<Item = usize> + '_ {
        let cells = self.row(row).1;
        (0..cells.len()).filter(|&column| cells[column].is_nan())
    }
}

/// The rows and the columns of `data`, if it and the model fit each other.
fn check_shapes<T: Float>(cx: &Context, data: &View<T>, model: &Model) -> Result<[usize; 2]> {
    let [rows, dim] = match (data.shape(), model.prior.dim()) {
        (&[rows, dim], wanted) if wanted.is_none_or(|wanted| wanted == dim) => [rows, dim],
        (_, wanted) => {
            let dim = wanted.map_or("variables".into(), |dim| dim.to_string());
            let each = "with a column for each variable";
            return Err(data.wrong_shape(format!("must be (rows, {dim}), {each}")));
        }
    };
    Error::check_limit("the number of variables", dim as i128, 1, MAX_VARIABLES)?;
    if let Tails::Student(value) = model.tails
        && !(2.0 < value && value < f64::INFINITY)
    {
        let rule = "it must be a number above 2, so that the rows have a covariance";
        return Err(Error::Invalid { name: "df", index: Vec::new(), measure: "is", value, rule });
    }
    let one_each = |name, length: usize, wanted: usize, what: &str| {
        let expected = format!("must have one for each of the {wanted} {what}");
        (length == wanted).then_some(()).ok_or(Error::Shape { name, shape: vec![length], expected })
    };
    match model.means {
        Means::Unknown => {}
        Means::Known(loc) => {
            one_each("loc", loc.len(), dim, "variables")?;
            let violation = |mean| Violation::entry(&[], mean, "it must be finite");
            View::dense("loc", loc, &[dim]).require(cx, f64::is_finite, violation)?;
        }
        Means::Grouped(groups) => {
            one_each("groups", groups.len(), rows, "rows")?;
            let last = groups.iter().max().map_or(0, |&group| group);
            Error::check_limit("the largest group number", last as i128, 0, rows as u64)?;
        }
    }
    if rows == 0 { Err(Obstacle::TooFewRows { rows }.into()) } else { Ok([rows, dim]) }
}
