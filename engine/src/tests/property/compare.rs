//! Whether two answers are the same. Only doubles may differ at all.

use arrow::array::RecordBatch;
use arrow::datatypes::Field;

use super::queries::PERCENTILE;
use crate::tests::rig::texts;

/// Each number is written in one way, since the two sides need not agree on the scale of a decimal or the sign of zero.
pub fn sorted_rows(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let mut rows = texts(batches);
    for row in &mut rows {
        for (cell, field) in row.iter_mut().zip(batches[0].schema_ref().fields()) {
            if let (true, Ok(number)) = (field.data_type().is_floating(), cell.parse::<f64>()) {
                *cell = (number + 0.0).to_string();
            } else if field.data_type().is_decimal() && cell.contains('.') {
                *cell = cell.trim_end_matches('0').trim_end_matches('.').to_owned();
            }
        }
    }
    rows.sort();
    rows
}

/// By what share of a value the two may differ.
fn tolerance(field: &Field) -> Option<f64> {
    // DataFusion interpolates a percentile in millionths.
    field.data_type().is_floating().then(|| if field.name().starts_with(PERCENTILE) { 1e-4 } else { 1e-12 })
}

pub fn agree(ours: &[RecordBatch], theirs: &[RecordBatch]) -> bool {
    let same_cell =
        |(field, (a, b)): (&Field, (&String, &String))| match (tolerance(field), a.parse::<f64>(), b.parse::<f64>()) {
            _ if a == b => true,
            (Some(tolerance), Ok(a), Ok(b)) => (a - b).abs() <= tolerance * a.abs().max(1.0),
            _ => false,
        };
    let same_row = |(a, b): (&Vec<String>, &Vec<String>)| {
        let fields = ours[0].schema_ref().fields().iter().map(AsRef::as_ref);
        a.len() == b.len() && fields.zip(a.iter().zip(b)).all(same_cell)
    };
    let ours = sorted_rows(ours);
    let theirs = sorted_rows(theirs);
    ours.len() == theirs.len() && ours.iter().zip(&theirs).all(same_row)
}
