//! Skips the rules that were written for another database and turn out not to run here.

use std::collections::HashSet;

use crate::{Contract, Mistake, Place, Rule, Skipped};

impl Contract {
    /// The contract with each rule skipped that was written for another database and has an error among `mistakes`.
    /// `None` if there is no such rule.
    pub fn without_unfit_rules(&self, mistakes: &[Mistake]) -> Option<Self> {
        let spot = |place: &Place| (place.file.clone(), place.line, place.column);
        let skipped = |rule: &Rule| {
            let mut here = mistakes.iter().filter(|mistake| spot(&mistake.place) == spot(&rule.place));
            let fault = here.find_map(|mistake| mistake.fault_of(&rule.name))?;
            let reason = format!("its SQL cannot run here: {}", in_plain_words(fault));
            Some(Skipped { slo: rule.name.clone(), reason, place: rule.place.clone() })
        };
        let unfit: Vec<_> = self.rules.iter().filter(|rule| rule.is_foreign).filter_map(skipped).collect();
        (!unfit.is_empty()).then(|| {
            let mut contract = self.clone();
            let names = unfit.iter().map(|it| it.slo.clone()).collect::<HashSet<_>>();
            contract.rules.retain(|rule| !names.contains(&rule.name));
            contract.overrides.retain(|(id, ..)| !names.contains(id));
            contract.skipped.extend(unfit);
            contract
        })
    }
}

/// DataFusion prints the syntax tree of what it does not support.
fn in_plain_words(fault: &str) -> &str {
    let shows_tree = ["Unsupported ast node", "Span(", "Ident {", "ValueWithSpan"].iter().any(|it| fault.contains(it));
    if shows_tree { "it has an operator or a clause that stipule does not support" } else { fault }
}
