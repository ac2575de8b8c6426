//! What a measured number must be.

use super::{Skip, skip};
use crate::Share;
use crate::model::number::{json_number, parse_share, unscaled};
use crate::read::{YamlNode, quoted};

/// What rounding to two places hides of a percentage: 0.005%.
const ROUNDED_AWAY_BILLIONTHS: u32 = 50_000;
const DIGITS_OF_A_DOUBLE: usize = 15;

/// Comparisons with numbers. With none, a count of failing rows must be zero.
#[derive(Clone, Default)]
pub(crate) struct Threshold {
    /// An operator of SQL and a number.
    terms: Vec<(&'static str, String)>,
    /// One comparison that holds is enough.
    any: bool,
    /// A count of rows is taken as a percentage of all rows.
    pub percent: bool,
    /// A percentage is rounded to two places before it is compared.
    pub is_rounded: bool,
    /// No more rows than this are counted.
    pub limit: Option<u64>,
}

impl Threshold {
    /// Adds a comparison. A number that ends in `%` makes it a percentage.
    pub fn and(&mut self, operator: &str, number: &str) -> Result<(), Skip> {
        let operator = match operator {
            "==" => "=",
            "!=" => "<>",
            operator => operator,
        };
        let Some(operator) = ["=", "<>", "<", "<=", ">", ">="].into_iter().find(|known| *known == operator) else {
            return skip(format!("`{operator}` is not a comparison"));
        };
        let bare = number.trim().trim_end_matches('%');
        self.percent |= bare.len() < number.trim().len();
        match json_number(&bare.trim().replace('_', "")) {
            Some(number) => self.terms.push((operator, number.to_string())),
            None => return skip(format!("{} is not a number", quoted(number))),
        }
        Ok(())
    }

    pub fn and_node(&mut self, operator: &str, number: &YamlNode) -> Result<(), Skip> {
        self.and(operator, number.text().ok_or_else(|| Skip(format!("{} is not a number", number.described())))?)
    }

    /// Adds a comparison written as `>= 10`.
    pub fn and_text(&mut self, comparison: &str) -> Result<(), Skip> {
        let comparison = comparison.trim();
        let number = comparison.trim_start_matches(['<', '>', '=', '!']);
        self.and(&comparison[..comparison.len() - number.len()], number)
    }

    /// Between two numbers, by the operators for the lower and the upper one.
    pub fn between(ends: &YamlNode, [above, below]: [&str; 2]) -> Result<Self, Skip> {
        let [least, most] = ends.items() else { return skip("a range takes two numbers") };
        let mut threshold = Self::default();
        threshold.and_node(above, least)?;
        threshold.and_node(below, most)?;
        Ok(threshold)
    }

    pub fn is_stated(&self) -> bool {
        !self.terms.is_empty()
    }

    /// Holds where this does not.
    pub fn negated(self) -> Self {
        let opposites = [("=", "<>"), ("<>", "="), ("<", ">="), (">=", "<"), (">", "<="), ("<=", ">")];
        let opposite = |operator| opposites.iter().find(|(one, _)| *one == operator).map_or(operator, |pair| pair.1);
        let any = !self.any && self.terms.len() > 1;
        Self {
            terms: self.terms.into_iter().map(|(operator, number)| (opposite(operator), number)).collect(),
            any,
            ..self
        }
    }

    /// Holds where one of its comparisons does.
    pub fn either(self) -> Self {
        Self { any: true, ..self }
    }

    pub fn sql(&self, measured: &str) -> String {
        let measured = match self.limit {
            Some(limit) => format!("least({measured}, {limit})"),
            None if self.percent && self.is_rounded => format!("round({measured}, 2)"),
            None => measured.into(),
        };
        self.joined(self.terms().map(|(operator, number)| format!("{measured} {operator} {number}")).collect())
    }

    /// Each operator and its number.
    pub fn terms(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let stated = self.terms.iter().map(|(operator, number)| (*operator, number.as_str()));
        stated.chain(self.terms.is_empty().then_some(("=", "0")))
    }

    /// One condition from the SQL of each term.
    pub fn joined(&self, terms: Vec<String>) -> String {
        terms.join(if self.any { " OR " } else { " AND " })
    }

    pub fn exceeds_a_double(&self) -> bool {
        self.terms().any(|(_, number)| number.bytes().take_while(|byte| *byte != b'.').count() > DIGITS_OF_A_DOUBLE)
    }

    pub fn allows_zero(&self) -> bool {
        let holds = |(operator, number): &(&str, String)| match number.parse::<f64>().unwrap_or_default() {
            0.0 => matches!(*operator, "=" | "<=" | ">="),
            number if number > 0.0 => matches!(*operator, "<" | "<=" | "<>"),
            _ => matches!(*operator, ">" | ">=" | "<>"),
        };
        if self.any { self.terms.iter().any(holds) } else { self.terms.iter().all(holds) }
    }

    /// Whether a single failing row breaks it.
    pub fn allows_no_row(&self) -> bool {
        match self.only_term().map(|(operator, number)| (operator, number.parse::<f64>())) {
            Some(("=" | "<=", Ok(0.0))) => true,
            Some(("<", Ok(1.0))) => !self.percent,
            _ => self.terms.is_empty(),
        }
    }

    /// The share of rows that must pass, if it can be said so.
    pub fn passing_share(&self) -> Option<Share> {
        let failing = match self.only_term().filter(|_| self.percent)? {
            _ if self.allows_no_row() && !self.is_rounded => return None,
            _ if self.allows_no_row() => Share::ALL.rest(),
            ("<=", number) => parse_share(&format!("{number}%")).ok()?,
            _ => return None,
        };
        let hidden = if self.is_rounded { ROUNDED_AWAY_BILLIONTHS } else { 0 };
        Some(Share { billionths: failing.rest().billionths.saturating_sub(hidden) })
    }

    /// At least this share of rows must pass.
    pub fn of_passing(share: Share) -> Self {
        let failing = unscaled(share.rest().billionths.into(), 7);
        Self { terms: vec![("<=", failing)], percent: true, ..Self::default() }
    }

    /// The number that it stays under, if that is all it says.
    pub fn ceiling(&self) -> Option<&str> {
        self.only_term().filter(|(operator, _)| matches!(*operator, "<" | "<=")).map(|(_, number)| number)
    }

    fn only_term(&self) -> Option<(&str, &str)> {
        match &self.terms[..] {
            [(operator, number)] => Some((operator, number)),
            _ => None,
        }
    }
}
