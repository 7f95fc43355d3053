//! Data for which no posterior exists: as Σ collapses, their likelihood grows faster than the prior
//! falls.

use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, Side};

use super::{Counts, Data, Kept, Scatter, Stack, Survey, Table};
use crate::batch::Context;
use crate::error::{Error, Obstacle, Result};
use crate::posterior::Prior;
use crate::posterior::lkj::LkjPrior;

/// The most columns in a dependence that is looked for where complete rows are too few to show it.
const MOST_SUSPECTS: usize = 24;
/// The rows that such a search has to spare, since a few rows of discrete data may agree by chance.
const SPARE_ROWS: usize = 10;

/// Refuses what leaves no posterior under this prior, though it may under another.
///
/// Rows with more degrees of freedom than rank reward Σ for collapsing onto their span. An LKJ prior
/// resists that by 2η, and a fixed inverse Wishart always does.
pub fn check_prior(prior: &Prior, data: &Data) -> Result<()> {
    let (dim, Counts { freedom, rank, .. }) = (data.dim(), data.counts());
    let is_too_repeated = match prior {
        Prior::Lkj(prior) => 2.0 * LkjPrior::new(prior)?.concentration <= (freedom - rank) as f64,
        Prior::InverseWishart(_) => false,
        Prior::Vague if data.complete.freedom < dim + 3 || data.complete.rank < dim => {
            let (rows, means) = (data.complete.rows, data.complete.rows - data.complete.freedom);
            return Err(Obstacle::TooVague { rows, needed: dim + 3 + means }.into());
        }
        Prior::Vague => return data.against_vague.clone().map_or(Ok(()), |it| Err(it.into())),
        Prior::Automatic | Prior::Shrink => defeats_shrinking(dim, freedom, rank, dim - rank),
    };
    if rank < dim && is_too_repeated {
        Err(Obstacle::Repeated { freedom, rank }.into())
    } else {
        Ok(())
    }
}

/// Whether columns of this `rank`, with a `surplus` beyond it, leave the shrinking prior no posterior.
/// As their Ψ shrinks by c, the likelihood goes as √c^(ν · rank − freedom · surplus), and ν > d + 1.
fn defeats_shrinking(dim: usize, freedom: usize, rank: usize, surplus: usize) -> bool {
    (dim + 1) * rank <= freedom * surplus
}

/// The scatter of some `columns`, unless any of them are dependent on the rows that have those.
pub fn independent_scatter(
    cx: &Context,
    table: &Table,
    survey: &Survey,
    columns: Vec<usize>,
) -> Result<Scatter> {
    let (scatter, mut dependent) = Scatter::of(cx, table, survey, &columns)?;
    let (mut rows, mut surplus) = (scatter.rows, columns.len() - scatter.rank);
    // A column that is constant on these rows is all that is reported, and may hide a dependence.
    if let [constant] = dependent[..]
        && (2..=rows).contains(&columns.len())
    {
        let others = columns.iter().copied().filter(|&k| k != constant);
        independent_scatter(cx, table, survey, others.collect())?;
    }
    while !dependent.is_empty() {
        // Fewer columns may be seen together in more rows, which may tell them apart.
        let (narrower, still) = Scatter::of(cx, table, survey, &dependent)?;
        match dependent[..] {
            _ if narrower.rows > rows => {}
            [column] => return Err(Obstacle::NearlyConstant { column }.into()),
            _ => return Err(Obstacle::Dependent { columns: dependent, surplus }.into()),
        }
        (rows, surplus, dependent) = (narrower.rows, dependent.len() - narrower.rank, still);
    }
    Ok(scatter)
}

/// Tries each column with those that explain it best when gaps are filled with means, taking as
/// many as leave enough rows. To try every set of columns would take too long.
pub fn search_for_dependence(cx: &Context, table: &Table, kept: &Kept) -> Result<()> {
    let (dim, Survey { means, spreads, freedom, gaps, .. }) = (table.dim, &kept.survey);
    let (mut stack, mut filled) = (Stack::new(dim, table.rows), vec![0.0; dim]);
    table.each_row(cx, |_, group, cells| {
        (0..dim)
            .for_each(|k| filled[k] = if cells[k].is_nan() { means[group][k] } else { cells[k] });
        stack.push((*freedom as f64).sqrt().recip(), &filled, &means[group]);
    })?;
    let root = stack.take_root();
    let root = Mat::from_fn(dim, dim, |i, j| root[(i, j)] / spreads[i]);
    let ridged = &root * root.transpose() + Mat::<f64>::identity(dim, dim) * 0.01;
    let unsolved = Obstacle::Unsolved { task: "the search for dependent columns" };
    let precision = ridged.llt(Side::Lower).map_err(|_| unsolved)?.inverse();

    for column in 0..dim {
        let partial_correlation =
            |&k: &usize| precision[(k, column)].abs() / precision[(k, k)].sqrt();
        let mut ranked: Vec<_> = (0..dim).collect();
        ranked.sort_by(|a, b| partial_correlation(b).total_cmp(&partial_correlation(a)));
        let (mut rows, mut suspects) = (kept.used.clone(), Vec::new());
        for &k in ranked.iter().take(MOST_SUSPECTS) {
            let is_seen = |row: &usize| !kept.row(*row).1[k].is_nan();
            if rows.iter().copied().filter(is_seen).count()
                > suspects.len() + means.rows + SPARE_ROWS
            {
                rows.retain(is_seen);
                suspects.push(k);
            }
        }
        suspects.sort_unstable();
        match (!suspects.is_empty()).then(|| independent_scatter(cx, table, &kept.survey, suspects))
        {
            // So few complete rows leave a posterior in spite of most dependences.
            Some(Err(Error::Fit(Obstacle::Dependent { columns, surplus })))
                if *gaps == 0
                    && !defeats_shrinking(dim, *freedom, columns.len() - surplus, surplus) => {}
            Some(Err(error)) => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

/// Refuses ties that Student-t rows with so few `df` would collapse onto, and returns what only
/// the vague prior would not withstand.
///
/// As Σ shrinks by c, a tied cell's likelihood grows as 1/√c, and any other row's falls as √c^df.
/// As one σ shrinks, a row that is not tied in that column falls as σ^(df + d − 1).
pub fn check_ties(cx: &Context, table: &Table, kept: &Kept, df: f64) -> Result<Option<Obstacle>> {
    let (dim, rows) = (table.dim, kept.used.len());
    let mut sorted = kept.used.clone();
    let key = |&row: &usize| (kept.row(row).0, kept.row(row).1.iter().map(|x| (x + 0.0).to_bits()));
    sorted.sort_unstable_by(|a, b| key(a).0.cmp(&key(b).0).then_with(|| key(a).1.cmp(key(b).1)));

    let (mut tied_values, mut tied_rows, mut tied_cells) = (vec![0; dim], 0, 0);
    let mut met_rows = 0;
    for group in sorted.chunk_by(|a, b| key(a).0 == key(b).0) {
        let cells = || group.iter().map(|&row| kept.row(row).1);
        // Σ can collapse only onto a mean, which is the known one if there is one.
        let mut modes = table.loc().map_or(vec![0.0; dim], <[f64]>::to_vec);
        for k in 0..dim {
            cx.check()?;
            let mut values: Vec<_> =
                cells().map(|cells| cells[k]).filter(|x| !x.is_nan()).collect();
            values.sort_unstable_by(f64::total_cmp);
            if table.loc().is_none() {
                modes[k] = longest_run(&values, |a, b| a == b);
            }
            tied_values[k] += values.iter().filter(|&&value| value == modes[k]).count();
        }
        let commonest = kept.row(longest_run(group, |a, b| key(a).1.eq(key(b).1))).1;
        let ties = |center: &[f64]| {
            let tied =
                cells().filter(|it| it.iter().zip(center).all(|(x, at)| x.is_nan() || x == at));
            let seen = tied.map(|cells| cells.iter().filter(|cell| !cell.is_nan()).count());
            seen.fold((0, 0), |(cells, rows), seen| (cells + seen, rows + 1))
        };
        let (cells, rows) = ties(&modes).max(ties(table.loc().unwrap_or(commonest)));
        // An unknown mean can meet one row, but pays for that with its own volume.
        if rows > usize::from(table.loc().is_none()) {
            let paid = if tied_rows == 0 { 0 } else { cells / rows };
            (tied_cells, tied_rows) = (tied_cells + cells - paid, tied_rows + rows);
        } else {
            met_rows += rows;
        }
    }

    if df * (rows - tied_rows - met_rows) as f64 <= tied_cells as f64 {
        return Err(Obstacle::EqualRows { equal: tied_rows, rows, df }.into());
    }
    for (column, &tied) in tied_values.iter().enumerate() {
        let values = kept.used.iter().filter(|&&row| !kept.row(row).1[column].is_nan()).count();
        // Each further group's mean meets one value, tied or not, and pays for it in the same way.
        let unpaid = tied - (kept.survey.means.rows - 1);
        if unpaid > 1 && (values - tied) as f64 * (df + dim as f64 - 1.0) <= unpaid as f64 {
            return Err(Obstacle::TiedColumn { column, tied, values, df }.into());
        }
    }
    // The vague prior itself grows as 1/√c^(d² − d).
    let untied = kept.survey.freedom.saturating_sub(tied_rows);
    let is_too_vague = df * untied as f64 <= (tied_cells + dim * (dim - 1)) as f64;
    Ok(is_too_vague.then_some(Obstacle::TooVagueForTails { rows, df }))
}

/// The commonest of some `sorted` items.
fn longest_run<T: Copy>(sorted: &[T], are_equal: impl FnMut(&T, &T) -> bool) -> T {
    sorted.chunk_by(are_equal).max_by_key(|run| run.len()).unwrap_or(sorted)[0]
}
