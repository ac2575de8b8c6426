//! The constraints of a model or a column.

use super::names::{Subject, contract_of, unquoted};
use crate::read::expect::texts;
use crate::read::table::{Check, Keys, TableDefinition, skip};
use crate::read::{Loader, YamlNode, quoted};

pub(super) fn add(table: &mut TableDefinition, node: &YamlNode, subject: Option<&Subject>, loader: &Loader) {
    let column = subject.map(Subject::name);
    let keys = Keys::of(node);
    keys.descriptive(&["warn_unenforced", "warn_unsupported"]);
    // These tell a database's planner whether to trust the constraint.
    keys.harmless("expression", &["rely", "norely", "not enforced"]);
    let kind = keys.text("type").unwrap_or("constraint");
    let check = Check::new(column, kind, keys.text("name"), &node.place);
    let names = |key| Vec::from_iter(texts(keys.get(key)).iter().map(|name| unquoted(name).to_owned()));
    let columns = column.map_or_else(|| names("columns"), |column| vec![column.into()]);
    table.enforce([check], &keys, |table, check| match kind {
        _ if matches!(subject, Some(Subject::Expression(_))) => skip("it is of a nested field, and no column"),
        "not_null" if columns.is_empty() => skip("it names no column"),
        "not_null" => columns.iter().try_for_each(|column| table.require(column)),
        "unique" => table.duplicates(&check, &columns),
        "primary_key" => table.primary_key(&[table.contract.primary_key.clone(), columns.clone()].concat()),
        "check" => {
            let passes = table.expression(keys.text("expression").unwrap_or_default(), column)?;
            table.rows(&check, &passes)
        }
        "foreign_key" => match keys.text("to") {
            Some(to) => table.references(&check, &columns, &contract_of(to, loader), &names("to_columns")),
            None => {
                let Some((to, listed)) = keys.text("expression").and_then(|expression| expression.rsplit_once('('))
                else {
                    return skip("it does not say what it refers to");
                };
                let listed = listed.trim_end_matches([')', ' ']).split(',').map(|name| name.trim().into());
                table.references(&check, &columns, &contract_of(to, loader), &Vec::from_iter(listed))
            }
        },
        _ => skip(format!("{} is not a constraint that stipule checks", quoted(kind))),
    });
}
