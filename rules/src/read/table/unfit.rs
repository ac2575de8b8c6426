//! What can be told of a table's checks only once all is read, or planned.

use std::collections::{HashMap, HashSet};

use crate::{Contract, Field, Mistake, Place, Rule, Skipped};

impl Contract {
    /// The contract with each rule skipped that was written for another database and has an error among `mistakes`.
    /// `None` if there is no such rule.
    pub fn without_unfit_rules(&self, mistakes: &[Mistake]) -> Option<Self> {
        let spot = |place: &Place| (place.file.clone(), place.line, place.column);
        let skipped = |rule: &Rule| {
            let mut here = mistakes.iter().filter(|mistake| spot(&mistake.place) == spot(&rule.place));
            let reason = format!("its SQL cannot run here: {}", here.find_map(|mistake| mistake.fault_of(&rule.name))?);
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

/// Declares each column that is referred to, in those tables that need not list theirs.
pub(crate) fn declare_referenced(contracts: &mut [Contract], open: &HashSet<String>) {
    let mut wanted: HashMap<String, Vec<String>> = HashMap::new();
    let references = contracts.iter().flat_map(|it| &it.fields).filter_map(|field| field.references.as_ref());
    for (table, column) in references.filter_map(|reference| reference.target.rsplit_once('.')) {
        wanted.entry(table.into()).or_default().push(column.into());
    }
    for contract in contracts.iter_mut().filter(|contract| open.contains(&contract.name)) {
        let mut known: HashSet<_> = contract.fields.iter().map(|field| field.name.to_lowercase()).collect();
        for name in wanted.get(&contract.name).into_iter().flatten().filter(|name| known.insert(name.to_lowercase())) {
            contract.fields.push(Field { name: name.clone(), place: contract.place.clone(), ..Field::default() });
        }
    }
}
