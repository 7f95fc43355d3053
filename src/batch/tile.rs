//! Cutting an operand into tiles, so that what is kept for its elements takes bounded memory.

use std::ops::Range;

use super::{Layout, Shape, count};

/// Some consecutive elements of an operand, and the elements of a result that read them.
pub struct Tile {
    pub operand: Range<usize>,
    pub results: Vec<Range<usize>>,
}

/// Cuts a dense operand that broadcasts to `shape` into tiles of at most `most` elements.
pub fn tiles(operand: &[usize], shape: &[usize], most: usize) -> Vec<Tile> {
    let own =
        |axis: usize| (axis + operand.len()).checked_sub(shape.len()).map_or(1, |i| operand[i]);
    let after = |axis: usize| (axis + 1..shape.len()).map(own).product::<usize>();
    let Some(axis) = (0..shape.len()).rfind(|&axis| own(axis) * after(axis) > most) else {
        return vec![Tile {
            operand: 0..count(operand),
            results: std::iter::once(0..count(shape)).collect(),
        }];
    };
    // The axes after `axis` stay whole, and those before it are taken one index at a time.
    let (length, step) = (shape[axis], most / after(axis));
    let outer: Shape = (0..axis).map(own).collect();
    let scaled = |line: usize, start: usize, size: usize| {
        (line * length + start) * size..(line * length + length.min(start + step)) * size
    };
    let starts = (0..length).step_by(step);
    let mut tiles: Vec<Tile> = (0..count(&outer))
        .flat_map(|line| starts.clone().map(move |start| (line, start)))
        .map(|(line, start)| Tile {
            operand: scaled(line, start, after(axis)),
            results: Vec::new(),
        })
        .collect();
    let mut lines = Layout::dense(&outer).index(&shape[..axis], 0);
    for line in 0..count(&shape[..axis]) {
        for (tile, start) in tiles[lines.step() * starts.len()..].iter_mut().zip(starts.clone()) {
            tile.results.push(scaled(line, start, count(&shape[axis + 1..])));
        }
    }
    tiles
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::batch::broadcast::tests::shapes;

    proptest! {
        #![proptest_config(crate::seeded_cases(256))]

        #[test]
        fn tiles_cover_a_result_once((shape, operand) in shapes(), most in 1..20usize) {
            let mut covered = Vec::new();
            for tile in tiles(&operand, &shape, most) {
                prop_assert!(tile.operand.len() <= most);
                for position in tile.results.into_iter().flatten() {
                    let read = Layout::dense(&operand).index(&shape, position).step();
                    prop_assert!(tile.operand.contains(&read));
                    covered.push(position);
                }
            }
            covered.sort();
            prop_assert!(covered.into_iter().eq(0..count(&shape)));
        }
    }
}
