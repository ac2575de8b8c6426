//! Quantiles that are values of the column.
//!
//! The value at some rank is below a number if more values than that rank are. So counts are enough to judge it.

use super::{Check, Reading, Skip, TableDefinition, skip};
use crate::model::number::json_number;
use crate::read::YamlNode;
use crate::read::node::Value;

/// Which value is a quantile that lies between two.
#[derive(Clone, Copy)]
pub(crate) enum Rank {
    /// The first with that share of the values at or below it, as in SQL's `percentile_disc`.
    Cumulative,
    /// The nearer, and of two equally near the one of even rank, as in pandas.
    Nearest,
    Lower,
    Higher,
    /// None: it is interpolated.
    Between,
}

impl TableDefinition {
    /// Compares a quantile of a column with the threshold.
    pub fn quantile(&mut self, check: &Check, column: &str, share: &str, rank: Rank) -> Result<(), Skip> {
        let is_share = |share: &serde_json::Number| share.as_f64().is_some_and(|share| (0.0..=1.0).contains(&share));
        let Some(share) = json_number(share.trim()).filter(is_share) else {
            return skip("a quantile is a number from 0 to 1");
        };
        if !check.threshold.is_stated() {
            return skip("it has no threshold");
        }
        let value = self.read_as(column, Reading::Double)?;
        let count = format!("count({})", self.column(column)?);
        let position = format!("{share} * ({count} - 1)");
        // From 0.
        let rank = match rank {
            Rank::Cumulative => format!("greatest(ceil({share} * {count}) - 1, 0)"),
            Rank::Nearest => format!("round({position}) - CASE WHEN {position} % 2 = 0.5 THEN 1 ELSE 0 END"),
            Rank::Lower => format!("floor({position})"),
            Rank::Higher => format!("ceil({position})"),
            Rank::Between => {
                return self.measure(check, &format!("percentile_cont({share}) WITHIN GROUP (ORDER BY {value})"));
            }
        };
        let mut terms = Vec::new();
        for (operator, number) in check.threshold.terms() {
            let number = YamlNode { value: Value::Plain(number.into()), place: check.place.clone() };
            let below = format!("count(*) FILTER (WHERE {})", self.comparison(column, "<", &number)?);
            let up_to = format!("count(*) FILTER (WHERE {})", self.comparison(column, "<=", &number)?);
            terms.push(match operator {
                "<" => format!("{below} > {rank}"),
                "<=" => format!("{up_to} > {rank}"),
                ">" => format!("{up_to} <= {rank}"),
                ">=" => format!("{below} <= {rank}"),
                "=" => format!("({below} <= {rank} AND {up_to} > {rank})"),
                _ => format!("({below} > {rank} OR {up_to} <= {rank})"),
            });
        }
        let in_words = check.threshold.sql(&format!("the {share} quantile of {column}"));
        let described = Check { description: check.description.clone().or(Some(in_words)), ..check.clone() };
        self.add_check(&described, format!("{count} = 0 OR ({})", check.threshold.joined(terms)), None);
        Ok(())
    }
}
