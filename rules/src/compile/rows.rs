//! Rules that judge each message: what the decoder finds, row rules, `unique` and `references`.

use std::time::Duration;

use sqlparser::ast::{Expr, Ident};

use super::sql::{Sql, sql};
use super::{CompiledRule, Compiler, NEEDS_CLOCK, Role, check, counters, metadata};
use crate::{
    Alerting, Contract, Envelope, FieldType, Place, Reference, Rule, RuleKind, UnknownFields, describe_duration,
    suggest,
};

/// The metadata that every rule's view passes on.
pub(super) const CARRIED: [&str; 10] = [
    "_payload",
    "_topic",
    "_partition",
    "_offset",
    "_key",
    "_event_time",
    "_schema_id",
    "_seq",
    "_batch",
    "_arrived_at",
];
/// How many values a violation of a row rule shows.
const SHOWN_VALUES: usize = 8;

/// The parts of a query for the messages that break a rule.
pub(super) struct Breach {
    pub observed: Sql,
    pub message: Sql,
    /// From `FROM` on.
    pub source: Sql,
    /// How long after its arrival a message is judged.
    pub delay: Option<Duration>,
}

impl Breach {
    pub fn new(observed: Sql, message: Sql, source: Sql) -> Self {
        Self { observed, message, source, delay: None }
    }
}

/// The values that some expressions have, by name, masked as their sources are.
pub(super) fn shown(values: impl IntoIterator<Item = (String, Sql)>) -> Sql {
    let pairs = Sql::join(
        ", ",
        values.into_iter().take(SHOWN_VALUES).map(|(name, value)| sql!("{}, {}", Sql::text(&name), value)),
    );
    if pairs.piece().is_empty() { Sql::optional_text(None) } else { sql!("shown({})", pairs) }
}

impl Compiler<'_> {
    pub(super) fn carried(&self) -> Sql {
        Sql::join(", ", CARRIED.map(|name| self.metadata(name)))
    }

    /// Adds a rule that judges messages, with its view.
    pub(super) fn judge(&mut self, mut rule: CompiledRule, breach: Breach, place: &Place) {
        let (arrived_at, suffix) = (self.metadata("_arrived_at"), format!("/{}", rule.id));
        let detected_at =
            breach.delay.map_or(arrived_at.clone(), |delay| sql!("{} + {}", arrived_at, Sql::interval(delay)));
        let carried = CARRIED.map(|name| match self.metadata(name) {
            own if own == Sql::name(name) => own,
            renamed => sql!("{} AS {}", renamed, Sql::name(name)),
        });
        let query = sql!(
            "SELECT {} AS rule, {} AS kind, {} AS field, {} AS severity,\n  {} AS observed,\n  {} AS message,\n  {} AS detected_at, {} AS version, {}\nFROM {}",
            Sql::text(&rule.id),
            Sql::text(rule.kind),
            Sql::optional_text(rule.field()),
            Sql::text(rule.severity.name()),
            breach.observed,
            breach.message,
            detected_at,
            Sql::optional_text(self.contract.version.as_deref()),
            Sql::join(", ", carried),
            breach.source,
        );
        let reference = self.named(&suffix);
        if rule.at_once { &mut self.at_once } else { &mut self.late }.push(reference);
        rule.meaning += breach.source.piece();
        let view = self.view_of_rule(&rule.id, place, &suffix, Role::Step, query);
        view.identity = rule.at_once.then(|| rule.meaning.clone());
        rule.view = Some(view.name.clone());
        self.out.rules.push(rule);
    }

    /// `decode`, `unknown_fields`, and each field's `type` and `required`, which the decoder is directed to find.
    pub(super) fn findings(&mut self) {
        let none = Alerting::default();
        let mut decode = self.new_rule("decode", "decode", Vec::new(), "messages can be decoded".into(), &none);
        decode.checked.push(counters::UNDECODABLE.into());
        let (mut rules, fields) = (vec![decode], self.contract.all_fields());
        let forbids =
            |kind: &FieldType| matches!(kind, FieldType::Object { unknown_fields: Some(UnknownFields::Forbid), .. });
        if self.contract.unknown_fields == UnknownFields::Forbid || fields.iter().any(|(_, field)| forbids(&field.kind))
        {
            rules.push(self.new_rule(
                "unknown_fields",
                "unknown_fields",
                Vec::new(),
                "messages have only declared fields".into(),
                &none,
            ));
        }
        for (path, field) in &fields {
            let rule =
                |kind, promise| self.new_rule(&format!("{path}.{kind}"), kind, vec![path.clone()], promise, &none);
            if field.kind != FieldType::Json || field.null_means == crate::NullMeans::WrongType {
                let meaning = format!("{} {} {:?}", field.kind, field.encoding.name(), field.null_means);
                rules.push(CompiledRule { meaning, ..rule("type", format!("{path} is of type {}", field.kind)) });
            }
            rules.extend(field.required.then(|| rule("required", format!("{path} is there"))));
        }
        let of_severity =
            |severity| Sql::texts(rules.iter().filter(|rule| rule.severity == severity).map(|rule| &rule.id));
        let lesser =
            [crate::Severity::Info, crate::Severity::Warning].map(|severity| (of_severity(severity), severity));
        let lesser = lesser.into_iter().filter(|(ids, _)| !ids.piece().is_empty());
        let severity = match Sql::join(
            " ",
            lesser.map(|(ids, severity)| sql!("WHEN rule IN ({}) THEN {}", ids, Sql::text(severity.name()))),
        ) {
            cases if cases.piece().is_empty() => sql!("'critical'"),
            cases => sql!("CASE {} ELSE 'critical' END", cases),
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
        self.lasting(":schema", Role::Step, query, Some("schema"));
        let view = format!("{}:schema", self.contract.name);
        self.out.rules.extend(rules.into_iter().map(|rule| CompiledRule { view: Some(view.clone()), ..rule }));
    }

    pub(super) fn rule(&mut self, rule: &Rule) {
        let compiled = match &rule.kind {
            RuleKind::Query { .. } | RuleKind::Distribution { .. } if self.only_messages => Ok(()),
            RuleKind::Check { check, filter, by, window, min_rows } => {
                self.check(rule, check, filter.as_deref(), by, *window, *min_rows)
            }
            RuleKind::Query { query, windowed } => self.query_rule(rule, query, *windowed),
            RuleKind::Distribution { field, max_psi, baseline, window, min_rows } => {
                self.distribution(
                    rule,
                    field,
                    *max_psi,
                    [window.unwrap_or(self.contract.window()), *baseline],
                    *min_rows,
                );
                Ok(())
            }
            RuleKind::Unique { fields, within } => {
                self.unique(&rule.name, fields, *within, &rule.alerting, &rule.place);
                Ok(())
            }
            RuleKind::JsonSchema { schema } => {
                let compiled = self.new_rule(
                    &rule.name,
                    "json_schema",
                    Vec::new(),
                    "messages are valid under the JSON Schema".into(),
                    &rule.alerting,
                );
                let (json, schema) = (self.metadata("_json"), Sql::text(&schema.to_string()));
                let source =
                    sql!("{}\nWHERE breaks(matches_json_schema({}, {}) IS TRUE)", self.messages(), json, schema);
                // The place of a fault may hold the key of a map, so it would be masked whole.
                let message = match self.contract.all_fields().iter().any(|(_, field)| field.pii) {
                    true => Sql::text("it is not valid under the JSON Schema"),
                    false => sql!("coalesce(json_schema_fault({}, {}), 'it cannot be written as JSON')", json, schema),
                };
                self.judge(compiled, Breach::new(Sql::optional_text(None), message, source), &rule.place);
                Ok(())
            }
        };
        if let Err((fault, hint)) = compiled {
            self.mistake(&rule.place, format!("in the rule `{}`: {fault}", rule.name), hint);
        }
    }

    fn check(
        &mut self,
        rule: &Rule,
        text: &str,
        filter: Option<&str>,
        by: &[String],
        window: Option<Duration>,
        min_rows: Option<u64>,
    ) -> Refused {
        let parse = |text: &str| {
            check::expression(text).map_err(|fault| (fault, "write one SQL condition, as in a WHERE clause"))
        };
        let (condition, filter) = (parse(text)?, filter.map(parse).transpose()?);
        if filter.iter().chain([&condition]).any(|expr| check::has(expr, check::is_subquery)) {
            return Err((
                "a check cannot hold a subquery".into(),
                "write the rule with `query:`; each row of that is a violation",
            ));
        }
        if check::has(&condition, check::is_aggregate) {
            if self.only_messages {
                return Ok(());
            }
            let by = by.iter().map(|key| {
                Ok((key.clone(), self.column(key).map_or_else(|| parse(key).map(|key| Sql::of(&key)), Ok)?))
            });
            let by = by.collect::<Result<Vec<_>, _>>()?;
            self.window_rule(
                rule,
                &condition,
                filter.as_ref(),
                &by,
                window.unwrap_or(self.contract.window()),
                min_rows.unwrap_or(1),
            );
            return Ok(());
        }
        let looks_back = filter.iter().chain([&condition]).any(|expr| check::has(expr, check::is_windowed));
        if !by.is_empty() || min_rows.is_some() || (window.is_some() && !looks_back) {
            let fault = "`by`, `window` and `min_rows` are for a check that aggregates, and this one does not";
            return Err((fault.into(), "use an aggregate such as avg(), or take those keys out"));
        }
        self.row_rule(rule, condition, filter, window)
    }

    /// The paths of the fields that some expressions name.
    pub(super) fn fields_in<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<String> {
        let named: Vec<_> = check::parts(exprs, check::is_column)
            .iter()
            .map(|column| column.to_string().replace('"', "").to_lowercase())
            .collect();
        let is_named = |path: &String| {
            named.iter().any(|name| {
                name.strip_prefix(&path.to_lowercase()).is_some_and(|rest| rest.is_empty() || rest.starts_with('['))
            })
        };
        self.contract.all_fields().into_iter().map(|(path, _)| path).filter(is_named).collect()
    }

    fn row_rule(
        &mut self,
        rule: &Rule,
        mut condition: Expr,
        mut filter: Option<Expr>,
        window: Option<Duration>,
    ) -> Refused {
        let promise = filter.as_ref().map_or(condition.to_string(), |filter| format!("{condition} where {filter}"));
        let mut compiled = self.new_rule(
            &rule.name,
            "row",
            self.fields_in(filter.iter().chain([&condition])),
            promise.clone(),
            &rule.alerting,
        );
        let (arrived_at, seq) = (self.metadata("_arrived_at"), self.metadata("_seq"));
        let timed = filter
            .iter_mut()
            .chain([&mut condition])
            .fold(false, |timed, expr| check::replace_clock(expr, &arrived_at) | timed);
        let lags = check::parts(filter.iter().chain([&condition]), check::is_windowed);
        if !lags.iter().all(|lag| check::looks_back(lag, seq.piece())) {
            let fault = "the only window function that a check can use is lag() OVER (... ORDER BY _seq)";
            return Err((
                fault.into(),
                "a message is judged once, as it is read; for any other order write the rule with `query:`",
            ));
        }
        compiled.looks_back = !lags.is_empty();
        if timed && !self.horizon.has_clock {
            self.skip(compiled, NEEDS_CLOCK);
            return Ok(());
        }
        let lag_name = |index: usize| format!("_lag_{}", index + 1);
        let narrows = filter
            .as_ref()
            .filter(|filter| !check::has(filter, check::is_windowed))
            .map(|filter| sql!("breaks(NOT ({}))", Sql::of(filter)));
        let mut values: Vec<_> =
            check::parts(filter.iter().chain([&condition]), |expr| check::is_column(expr) || check::is_windowed(expr));
        let name_lags = |expr: &mut Expr| {
            check::outermost(expr, check::is_windowed, |lag| {
                *lag = Expr::Identifier(Ident::new(lag_name(lags.iter().position(|known| known == lag).unwrap_or(0))))
            });
        };
        let names: Vec<_> = values
            .iter()
            .map(|value| value.to_string().split(" OVER ").next().unwrap_or_default().to_owned())
            .collect();
        values.iter_mut().chain(&mut filter).chain([&mut condition]).for_each(name_lags);
        let holds = filter.map_or(Sql::of(&condition), |filter| {
            sql!("CASE WHEN {} THEN {} END", Sql::of(&filter), Sql::of(&condition))
        });
        let (mut from, mut conditions) = (self.messages(), vec![sql!("breaks({})", holds)]);
        if let Some(narrows) = &narrows {
            compiled.checked = vec![format!(":checked {}", rule.name)];
            self.mark(&compiled.checked[0], narrows);
        }
        if let Some(Expr::Function(first)) = lags.first() {
            let mut columns: Vec<_> = lags
                .iter()
                .enumerate()
                .map(|(index, lag)| sql!("{} AS {}", Sql::of(lag), Sql::name(&lag_name(index))))
                .collect();
            if let Some((window, over)) = window.filter(|_| !self.horizon.whole_input).zip(first.over.as_ref()) {
                columns.push(sql!("lag({}) OVER {} AS _lag_arrived_at", arrived_at, Sql::of(over)));
                conditions.push(sql!("_lag_arrived_at > {} - {}", arrived_at, Sql::interval(window)));
            }
            let lagged = sql!("SELECT *, {}\nFROM {}{}", Sql::join(", ", columns), from, Sql::filter(narrows));
            from = sql!("{} AS {}", lagged.subquery(), Sql::name(&self.contract.name));
        }
        let message = sql!("coalesce(error_of({}), {})", holds, Sql::text(&format!("it must hold that {promise}")));
        let observed = shown(names.into_iter().zip(values.iter().map(Sql::of)));
        self.judge(compiled, Breach::new(observed, message, sql!("{}{}", from, Sql::filter(conditions))), &rule.place);
        Ok(())
    }

    pub(super) fn unique(&mut self, id: &str, paths: &[String], within: Duration, alerting: &Alerting, place: &Place) {
        let names = paths.join(", ");
        let mut rule = self.new_rule(id, "unique", paths.to_vec(), format!("{names} does not repeat"), alerting);
        let Some(keys) = paths.iter().map(|path| self.column(path)).collect::<Option<Vec<_>>>() else {
            return self.skip(
                rule,
                "a value inside an array or map cannot be unique across messages; `unique_items` holds within one",
            );
        };
        let observed =
            if let [key] = &keys[..] { sql!("shown({})", key) } else { shown(paths.iter().cloned().zip(keys.clone())) };
        if self.contract.source.envelope != Envelope::None {
            return self.unique_rows(rule, &keys, observed, place);
        }
        let arrived_at = self.metadata("_arrived_at");
        let (repeats, message) = match self.horizon.whole_input {
            true => (sql!("_seen_at IS NOT NULL"), format!("{names} was seen before")),
            false => (
                sql!("_seen_at > {} - {}", arrived_at, Sql::interval(within)),
                format!("{names} was seen within the {} before", describe_duration(within)),
            ),
        };
        let present = keys.iter().map(|key| sql!("{} IS NOT NULL", key));
        let lagged = sql!(
            "SELECT *, lag({}) OVER (PARTITION BY {} ORDER BY {}) AS _seen_at\nFROM {}",
            arrived_at,
            Sql::join(", ", keys.clone()),
            self.metadata("_seq"),
            self.messages()
        );
        let source = sql!("{}{}", lagged.subquery(), Sql::filter([repeats].into_iter().chain(present)));
        rule.promise +=
            &if self.horizon.whole_input { String::new() } else { format!(" within {}", describe_duration(within)) };
        self.judge(rule, Breach::new(observed, Sql::text(&message), source), place);
    }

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
        let breach = Breach {
            observed,
            message: Sql::text(&format!("{path} is not found in {target}")),
            source,
            delay: (!whole).then_some(reference.grace),
        };
        self.out.references.push((other.name.clone(), id));
        self.judge(CompiledRule { meaning, ..rule }, breach, place);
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

/// What is wrong with a rule, and what to do about it.
pub(super) type Refused = Result<(), (String, &'static str)>;
