//! Schema drift, of which a contract's owner is told once.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::status::{ContractStatus, Status};

/// What a silence calls drift.
pub const DRIFT: &str = "schema_drift";
/// A row of `monitor.schema_drift`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Drift {
    pub contract: String,
    pub field: Option<String>,
    pub change: String,
    pub observed_type: Option<String>,
}

impl Drift {
    /// The values of a field have come to look like PII.
    pub fn of_pii(contract: &str, field: &str) -> Self {
        Self {
            contract: contract.into(),
            field: Some(field.into()),
            change: "masked_as_pii".into(),
            observed_type: None,
        }
    }

    pub fn subject(&self) -> &str {
        self.field.as_deref().unwrap_or(&self.change)
    }

    /// It breaks a rule, so it is told as an incident if it matters.
    pub(super) fn is_violation(&self, of: &ContractStatus) -> bool {
        let Some(field) = &self.field else { return false };
        let is_declared = of.contract.field(field).is_some();
        let rule = if is_declared { format!("{field}.type") } else { "unknown_fields".to_owned() };
        of.objectives
            .iter()
            .any(|slo_status| slo_status.at_frontier == Status::Breached && slo_status.objective.rules.contains(&rule))
    }
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(field) = &self.field {
            write!(f, "{field}: ")?;
        }
        write!(f, "{}", self.change.replace('_', " "))?;
        self.observed_type.iter().try_for_each(|observed| write!(f, " ({observed})"))
    }
}
