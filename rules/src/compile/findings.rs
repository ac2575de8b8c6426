//! The rules that the decoder judges, which share one view over its findings.

use super::judge::CARRIED;
use super::{CompiledRule, Compiler, Counter, Role, Stage, identity};
use crate::sql::{Sql, sql};
use crate::{Alerting, CheckKind, FieldType, NullMeans, Severity, UnknownFields};

impl Compiler<'_> {
    /// `decode`, `unknown_fields`, and each field's `type` and `required`, which the decoder is directed to find.
    pub(super) fn findings(&mut self) {
        let none = Alerting::default();
        let mut decode =
            self.new_rule("decode", CheckKind::Decode, Vec::new(), "messages can be decoded".into(), &none);
        decode.checked.push(Counter::Undecodable);
        decode.identity = identity::of_decoding(&self.contract.source);
        let mut rules = vec![decode];
        let fields = self.contract.all_fields();
        if self.contract.unknown_fields == UnknownFields::Forbid
            || fields.iter().any(|(_, field)| field.kind.is_closed())
        {
            let promise = "messages have only declared fields".into();
            rules.push(self.new_rule("unknown_fields", CheckKind::UnknownFields, Vec::new(), promise, &none));
        }
        for (path, field) in &fields {
            let rule = |kind, promise| self.field_rule(kind, path, field, promise);
            if field.kind != FieldType::Json || field.null_means == NullMeans::WrongType {
                let first_release = format!("{} {} {:?}", field.kind, field.encoding.name(), field.null_means);
                rules.push(CompiledRule {
                    first_release,
                    ..rule(CheckKind::Type, format!("{path} is of type {}", field.kind))
                });
            }
            if field.required {
                rules.push(rule(CheckKind::Required, format!("{path} is present")));
            }
        }
        let mut cases = Vec::new();
        for severity in [Severity::Info, Severity::Warning] {
            let ids = Sql::texts(rules.iter().filter(|rule| rule.severity == severity).map(|rule| &rule.id));
            if !ids.piece().is_empty() {
                cases.push(sql!("WHEN rule IN ({}) THEN {}", ids, Sql::text(severity.name())));
            }
        }
        let severity = if cases.is_empty() {
            sql!("'critical'")
        } else {
            sql!("CASE {} ELSE 'critical' END", Sql::join(" ", cases))
        };
        let carried = Sql::join(", ", CARRIED.map(Sql::name));
        let found = sql!(
            "SELECT CASE kind WHEN 'decode' THEN 'decode' WHEN 'forbidden' THEN 'unknown_fields' ELSE field || '.' || kind END AS rule,\n  \
             CASE kind WHEN 'forbidden' THEN 'unknown_fields' ELSE kind END AS kind, field, observed, explanation, {}\n\
             FROM {}\nWHERE kind IN ('decode', 'forbidden', 'type', 'required')",
            carried,
            self.findings_relation(),
        );
        let query = sql!(
            "SELECT rule, kind, field, {} AS severity, observed, explanation AS message,\n  _arrived_at AS detected_at, {} AS version, {}\nFROM {}\nWHERE rule IN ({})",
            severity,
            Sql::optional_text(self.contract.version.as_deref()),
            carried,
            found.subquery(),
            Sql::texts(rules.iter().map(|rule| &rule.id)),
        );
        self.at_once.push(self.named(":schema"));
        self.shared("schema", Role::Step, query).stage = Stage::Judging;
        let view = format!("{}:schema", self.contract.name);
        self.out.rules.extend(rules.into_iter().map(|rule| CompiledRule { view: Some(view.clone()), ..rule }));
    }
}
