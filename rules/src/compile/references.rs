//! `references`: values that another contract's messages must hold, by the end of a grace period.

use super::judge::Violations;
use super::sql::{Sql, sql};
use super::{CompiledRule, Compiler, Role, metadata};
use crate::{Alerting, Contract, FieldType, Place, Reference, suggest};

impl Compiler<'_> {
    /// `items` are the values of the field at `path` beside the carried metadata, where the field is inside an array.
    pub(super) fn references(
        &mut self,
        path: &str,
        reference: &Reference,
        value: &Sql,
        items: Option<&Sql>,
        place: &Place,
    ) {
        let (id, target) = (format!("{path}.references"), &reference.target);
        let promise = format!("{path} is found in {target}");
        let rule = CompiledRule {
            at_once: false,
            ..self.new_rule(&id, "references", vec![path.into()], promise, &Alerting::default())
        };
        let split =
            self.loaded.iter().filter_map(|other| Some((*other, target.strip_prefix(&other.name)?.strip_prefix('.')?)));
        let Some((other, field)) = split.max_by_key(|(other, _)| (other.name.len(), other.version_order())) else {
            return self.skip(rule, format!("the contract that has {target} is not loaded, or has no input"));
        };
        let Some(key) = super::constraints::column(other, field) else {
            let fields = other.all_fields();
            let meant = suggest(field, fields.iter().map(|(path, _)| path.as_str())).filter(|meant| *meant != field);
            let hint = meant.map_or("name a field that is outside any array".into(), |meant| {
                format!("did you mean `{}.{meant}`?", other.name)
            });
            return self.mistake(
                place,
                format!("`{path}` references `{field}`, which is no field of `{}` that can be a key", other.name),
                hint,
            );
        };
        let [value, key] = comparable([(self.contract, path, value.clone()), (other, field, key)]);
        let (arrived_at, grace, suffix) =
            (self.metadata("_arrived_at"), Sql::interval(reference.grace), format!("/{id}/unmatched"));
        let (mut matches, whole) = (vec![sql!("known._wanted = own._value")], self.horizon.whole_input);
        matches.extend((!whole).then(|| sql!("known._known_at <= own.{} + {}", arrived_at, grace)));
        let own = sql!(
            "SELECT {} AS _value, {} FROM {}",
            value,
            self.carried(),
            items.cloned().unwrap_or_else(|| self.messages())
        );
        let known = sql!(
            "SELECT {} AS _wanted, {} AS _known_at FROM messages.{}",
            key,
            metadata(other, "_arrived_at"),
            Sql::name(&other.name)
        );
        let unmatched = sql!(
            "SELECT * FROM ({}) AS own\nWHERE _value IS NOT NULL AND NOT EXISTS (\nSELECT 1 FROM ({}) AS known{}\n)",
            own,
            known,
            Sql::filter(matches),
        );
        let meaning = unmatched.piece().to_owned();
        self.view_of_rule(&id, place, &suffix, Role::Step, unmatched);
        let due = if whole { sql!("end_of_input()") } else { sql!("{} < now() - {}", arrived_at, grace) };
        let (mut observed, mut source) = (sql!("shown(_value)"), sql!("{}\nWHERE {}", self.named(&suffix), due));
        if items.is_some() {
            (observed, source) =
                (Sql::optional_text(None), sql!("SELECT DISTINCT {} FROM {}", self.carried(), source).subquery());
        }
        let violations = Violations {
            observed,
            message: Sql::text(&format!("{path} is not found in {target}")),
            source,
            delay: (!whole).then_some(reference.grace),
        };
        self.out.references.push((other.name.clone(), id));
        self.judge(CompiledRule { meaning, ..rule }, violations, place);
    }
}

/// The values of two fields in a form in which they can be compared whatever they hold.
fn comparable(sides: [(&Contract, &str, Sql); 2]) -> [Sql; 2] {
    use FieldType::{Bigint, Int, Json, String};
    let kinds = sides.each_ref().map(|(contract, path, _)| {
        contract.all_fields().into_iter().find(|(other, _)| other == path).map(|(_, field)| &field.kind)
    });
    sides.map(|(.., value)| match kinds {
        [Some(Json), Some(Json)] => value,
        // A value of type `json` is JSON text, in which a string has quotes.
        [Some(Json), _] | [_, Some(Json)] => sql!("btrim(CAST({} AS TEXT), '\"')", value),
        [Some(String), Some(Int | Bigint)] | [Some(Int | Bigint), Some(String)] => sql!("CAST({} AS TEXT)", value),
        _ => value,
    })
}
