//! The arguments that many expectations share.

use crate::model::number::parse_share;
use crate::read::YamlNode;
use crate::read::constraint::End;
use crate::read::expect::texts;
use crate::read::table::{Check, Keys, NullKeys, Skip, TableDefinition, Threshold, operator_of, pasted_values, skip};

pub(super) const NO_COUNTERPART: &str = "stipule has no counterpart of this expectation";

/// dbt's port differs in the names of some arguments, in what it makes of NULL, and in pasting values into SQL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tool {
    GreatExpectations,
    Dbt,
}

/// One expectation, whose `row_condition` is already in the check.
pub(super) struct Expectation<'e> {
    pub table: &'e mut TableDefinition,
    pub check: Check,
    pub keys: &'e Keys,
    pub tool: Tool,
}

impl<'e> Expectation<'e> {
    /// The first of these arguments that is given.
    pub fn argument(&self, names: &[&str]) -> Result<&'e YamlNode, Skip> {
        names.iter().find_map(|name| self.keys.get(name)).ok_or_else(|| Skip(format!("it has no `{}`", names[0])))
    }

    pub fn texts(&self, names: &[&str]) -> Result<Vec<String>, Skip> {
        Ok(texts(Some(self.argument(names)?)))
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.keys.flag(name) == Some(true)
    }

    pub fn value_set(&self) -> Result<Vec<YamlNode>, Skip> {
        let listed = self.argument(&["value_set"])?;
        match self.tool {
            _ if !listed.is_list() => skip("its `value_set` is no list"),
            Tool::Dbt if self.keys.flag("quote_values") == Some(false) => pasted_values(listed.items()),
            _ => Ok(listed.items().to_vec()),
        }
    }

    /// Each end of its range that is given. `value` is both.
    pub fn ends(&self) -> Vec<(End, &'e YamlNode)> {
        let is_strict = |name| if self.tool == Tool::Dbt { self.is_on("strictly") } else { self.is_on(name) };
        let lower = if is_strict("strict_min") { End::Above } else { End::AtLeast };
        let upper = if is_strict("strict_max") { End::Below } else { End::AtMost };
        // The example in ODCS spells them in camel case.
        let ends = [(lower, ["min_value", "minValue", "value"]), (upper, ["max_value", "maxValue", "value"])];
        ends.into_iter().filter_map(|(end, names)| Some((end, self.argument(&names).ok()?))).collect()
    }

    /// Makes the range the threshold of an aggregate, for all rows or for each group.
    pub fn bound_aggregate(&mut self) -> Result<(), Skip> {
        self.judge_whole()?;
        self.check.threshold = Threshold::default();
        for (end, number) in self.ends() {
            self.check.threshold.and_node(operator_of(end), number)?;
        }
        Ok(())
    }

    pub fn judge_whole(&mut self) -> Result<(), Skip> {
        self.check.judged_whole()?;
        self.keys.harmless("mostly", &["1", "1.0"]);
        if self.tool == Tool::Dbt {
            self.table.group(&mut self.check, &texts(self.keys.get("group_by")))?;
        }
        Ok(())
    }

    /// Makes `mostly` the share of rows that must pass.
    pub fn tolerate(&mut self) -> Result<(), Skip> {
        if self.tool == Tool::GreatExpectations
            && let Some(mostly) = self.keys.take("mostly", |mostly| mostly.text()?.parse::<f64>().ok())
        {
            self.check.threshold = Threshold::of_passing(parse_share(&format!("{mostly:.9}"))?);
        }
        Ok(())
    }

    /// Which rows with missing values it passes over.
    pub fn ignored_rows(&self) -> NullKeys {
        let words = [
            ("both_values_are_missing", NullKeys::IgnoredIfAllNull),
            ("all_values_are_missing", NullKeys::IgnoredIfAllNull),
            ("either_value_is_missing", NullKeys::Ignored),
            ("any_value_is_missing", NullKeys::Ignored),
            ("neither", NullKeys::Compared),
            ("never", NullKeys::Compared),
        ];
        self.keys.word("ignore_row_if", &words).unwrap_or(NullKeys::IgnoredIfAllNull)
    }
}
