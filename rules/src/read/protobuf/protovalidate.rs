//! protovalidate's options as rules. Whatever is set and does not become a rule is listed as skipped.

use std::collections::HashSet;

use prost_reflect::{DescriptorPool, DynamicMessage, FieldDescriptor, Kind as Type, MessageDescriptor};
use stipule_protobuf::{UnreadOption, has_presence};

use super::columns::{self, holding};
use super::options::{Unread, custom};
use super::standard::{self, Meaning};
use crate::model::mistake::quoted;
use crate::model::path::field_mut;
use crate::read::cel::{Absent, Column, Member, RuleWriter, Site, Translated, Translator, Value};

const UNKNOWN: &str = "this option of protovalidate is not known, or does not go with the field's type";
/// The package of protoc-gen-validate, which came before protovalidate.
const OLDER_PACKAGE: &str = "validate";

/// For which values a field's rules are passed over.
#[derive(Clone, Copy, PartialEq)]
enum Ignore {
    Unstated,
    Never,
    IfZero,
    IfDefault,
    Always,
}

impl Ignore {
    fn take(rules: &mut Unread) -> Self {
        let older = [(rules.flag("skipped"), Self::Always), (rules.flag("ignore_empty"), Self::IfZero)];
        match rules.take("ignore").and_then(|value| value.as_enum_number()) {
            Some(1) => Self::IfZero,
            Some(2) => Self::IfDefault,
            Some(3) => Self::Always,
            Some(_) => Self::Never,
            None => older.into_iter().find(|(is_set, _)| *is_set).map_or(Self::Unstated, |(_, ignore)| ignore),
        }
    }
}

pub(super) struct Protovalidate<'a, 'c> {
    pub writer: &'a mut RuleWriter<'c>,
    pub translator: &'a mut Translator,
    pub unread_options: &'a [UnreadOption],
    /// The messages that have rules at any depth.
    pub holding_rules: HashSet<String>,
}

pub(super) fn holding_rules(pool: &DescriptorPool, unread_options: &[UnreadOption]) -> HashSet<String> {
    let owners: HashSet<_> = unread_options.iter().map(|option| option.owner.as_str()).collect();
    let has_rules = |name: &str, options: DynamicMessage| {
        owners.contains(name)
            || options.extensions().any(|(option, _)| ["buf.validate", OLDER_PACKAGE].contains(&option.package_name()))
    };
    holding(pool, |message| {
        has_rules(message.full_name(), message.options())
            || message.fields().any(|field| has_rules(field.full_name(), field.options()))
            || message.oneofs().any(|oneof| has_rules(oneof.full_name(), oneof.options()))
    })
}

impl Protovalidate<'_, '_> {
    pub fn message(&mut self, site: &Site, message: &MessageDescriptor) {
        if !self.holding_rules.contains(message.full_name()) {
            return;
        }
        let Column::Record(members) = &site.stored.column else {
            return self.writer.skip(
                site,
                "rules",
                "the field is read as `json`, so the rules within it are not checked",
            );
        };
        let mut rules = Unread::new(custom(&message.options(), "buf.validate.message"));
        self.foreign_options(site, "", message.full_name(), &message.options());
        if rules.flag("disabled") {
            return;
        }
        self.custom_rules(site, &mut rules, site.stored.read(&Absent::Impossible));
        let mut in_oneofs = HashSet::new();
        for mut oneof in rules.messages("oneof") {
            let names = oneof.texts("fields");
            self.oneof(site, "message.oneof", &names, oneof.flag("required"));
            self.skip_left(site, "message.oneof", &oneof);
            in_oneofs.extend(names);
        }
        self.skip_left(site, "message", &rules);
        for oneof in message.oneofs() {
            let mut rules = Unread::new(custom(&oneof.options(), "buf.validate.oneof"));
            let id = format!("{}.oneof", oneof.name());
            if rules.flag("required") {
                let names: Vec<_> = oneof.fields().map(|field| field.name().to_owned()).collect();
                self.oneof(site, &format!("{id}.required"), &names, true);
            }
            self.skip_left(site, &id, &rules);
            self.foreign_options(site, &format!("{}.", oneof.name()), oneof.full_name(), &oneof.options());
        }
        for member in members.iter() {
            if let Some(field) = message.get_field_by_name(&member.name) {
                self.field(site.member(member), member, &field, in_oneofs.contains(&member.name));
            }
        }
    }

    fn skip_left(&mut self, site: &Site, prefix: &str, rules: &Unread) {
        for name in rules.left() {
            self.writer.skip(site, &format!("{prefix}.{name}"), UNKNOWN);
        }
    }

    /// Lists the options of protoc-gen-validate, and those that are not defined.
    fn foreign_options(&mut self, site: &Site, prefix: &str, owner: &str, options: &DynamicMessage) {
        for (option, _) in options.extensions().filter(|(option, _)| option.package_name() == OLDER_PACKAGE) {
            let reason = "the rules of protoc-gen-validate are not checked; those of protovalidate are";
            self.writer.skip(site, &format!("{prefix}{}", option.full_name()), reason);
        }
        for option in self.unread_options.iter().filter(|option| option.owner == owner) {
            let reason = format!("the import that defines the option {} was not found", quoted(&option.name));
            self.writer.skip(site, &format!("{prefix}{}", option.name), reason);
        }
    }

    /// At most one of the fields is set, or exactly one.
    fn oneof(&mut self, site: &Site, id: &str, names: &[String], is_required: bool) {
        let count = if is_required { "exactly one" } else { "at most one" };
        let promise = site.about(&format!("{count} of {} must be set", names.join(", ")));
        let holds = site.stored.read(&Absent::Impossible).and_then(|record| record.has_one_of(names, is_required));
        self.writer.add(site, id, promise, holds);
    }

    /// A field of a message's `oneof` rule is passed over while it is zero, unless it says otherwise.
    fn field(&mut self, site: Site, member: &Member, field: &FieldDescriptor, is_in_oneof: bool) {
        self.foreign_options(&site, "", field.full_name(), &field.options());
        let mut rules = Unread::new(custom(&field.options(), "buf.validate.field"));
        let ignore = Ignore::take(&mut rules);
        if ignore == Ignore::Always {
            return;
        }
        let absent = &member.slot.absent;
        let is_required = rules.flag("required");
        if is_required && !has_presence(field) {
            let promise = format!("{} must not be zero or empty", site.path);
            self.writer.add(&site, "field.required", promise, site.stored.is_set(absent));
        } else if is_required && let Some(declared) = field_mut(&mut self.writer.contract.fields, &site.path) {
            declared.required = true;
        }
        let skips_zero =
            matches!(ignore, Ignore::IfZero | Ignore::IfDefault) || ignore == Ignore::Unstated && is_in_oneof;
        let this = site.stored.read(if has_presence(field) { &Absent::Impossible } else { absent });
        let mut site = match has_presence(field) || skips_zero || is_required {
            true => site.clone().when(site.stored.is_set(absent)),
            false => site,
        };
        if let (Ignore::IfDefault, Absent::Default(Some(default))) = (ignore, absent) {
            site = site.when(this.clone().and_then(|this| this.equals(&default.clone().into())?.not()));
        }
        match field.kind() {
            Type::Message(entry) if field.is_map() => {
                let mut inner = self.own_rules(&site, this, "map", rules);
                if let Some(keys) = site.keys() {
                    self.item(keys, &entry.map_entry_key_field().kind(), inner.message("keys"));
                }
                if let Some((values, _)) = site.values() {
                    self.item(values, &entry.map_entry_value_field().kind(), inner.message("values"));
                }
            }
            kind if field.is_list() => {
                let mut inner = self.own_rules(&site, this, "repeated", rules);
                if let Some((items, _)) = site.values() {
                    self.item(items, &kind, inner.message("items"));
                }
            }
            kind => self.single(&site, this, &kind, rules),
        }
    }

    /// An item of a list, or a key or a value of a map.
    fn item(&mut self, mut site: Site, kind: &Type, rules: Option<DynamicMessage>) {
        let mut rules = Unread::new(rules);
        let this = site.stored.read(&Absent::Impossible);
        match Ignore::take(&mut rules) {
            Ignore::Always => return,
            Ignore::IfZero | Ignore::IfDefault if kind.as_message().is_none() => {
                site = site.when(this.clone().and_then(|this| this.is_zero()?.not()));
            }
            _ => {}
        }
        if rules.flag("required") {
            self.writer.skip(
                &site,
                "field.required",
                "protovalidate does not apply `required` to items, keys or values",
            );
        }
        self.single(&site, this, kind, rules);
    }

    fn single(&mut self, site: &Site, this: Translated<Value>, kind: &Type, rules: Unread) {
        self.own_rules(site, this, &standard::group_of(kind), rules);
        if let Type::Message(message) = kind {
            self.message(site, message);
        }
    }

    /// Adds the rules on a value itself, and gives the options of its group, among which are those for its items.
    fn own_rules(&mut self, site: &Site, this: Translated<Value>, group: &str, mut rules: Unread) -> Unread {
        self.custom_rules(site, &mut rules, this.clone());
        let options = rules.message(group);
        self.skip_left(site, "field", &rules);
        let Some(options) = options else { return Unread::default() };
        if group == "enum"
            && !Unread::new(Some(options.clone())).flag("defined_only")
            && let Some(declared) = field_mut(&mut self.writer.contract.fields, &site.path)
        {
            declared.allowed = None;
        }
        for (option, _) in options.fields().filter(|(option, _)| !["items", "keys", "values"].contains(&option.name()))
        {
            match standard::meaning(group, option.name(), &options) {
                Meaning::Nothing => {}
                Meaning::Unknown => self.writer.skip(site, &format!("{group}.{}", option.name()), UNKNOWN),
                Meaning::Rule(rule) => {
                    let mut variables = vec![("this", this.clone())];
                    variables.extend(rule.variables.into_iter().map(|(name, value)| (name, Ok(value))));
                    let holds = self.translator.condition(&rule.cel, &variables);
                    self.writer.add(
                        site,
                        &format!("{group}.{}", rule.name),
                        format!("{} must {}", site.path, rule.words),
                        holds,
                    );
                }
            }
        }
        self.predefined_rules(site, &this, group, &options);
        for unknown in options.unknown_fields() {
            self.writer.skip(site, &format!("{group}.{}", unknown.number()), UNKNOWN);
        }
        Unread::new(Some(options))
    }

    /// The rules that a user has added to a group as extensions.
    fn predefined_rules(&mut self, site: &Site, this: &Translated<Value>, group: &str, options: &DynamicMessage) {
        for (extension, value) in options.extensions() {
            let id = format!("{group}.{}", extension.name());
            let mut predefined = Unread::new(custom(&extension.options(), "buf.validate.predefined"));
            let rules = predefined.messages("cel");
            if rules.is_empty() {
                self.writer.skip(site, &id, "this extension has no `(buf.validate.predefined).cel`");
            }
            let all = columns::value(&prost_reflect::Value::Message(options.clone()));
            let variables = [("this", this.clone()), ("rule", Ok(columns::value(value))), ("rules", Ok(all))];
            for mut rule in rules {
                self.expression(site, &id, &rule.text("expression"), &rule.text("message"), &variables);
            }
            self.skip_left(site, &id, &predefined);
        }
    }

    fn custom_rules(&mut self, site: &Site, rules: &mut Unread, this: Translated<Value>) {
        let variables = [("this", this)];
        for mut rule in rules.messages("cel") {
            let id = format!("cel.{}", rule.text("id"));
            let id = id.trim_end_matches('.');
            self.expression(site, id, &rule.text("expression"), &rule.text("message"), &variables);
            self.skip_left(site, id, &rule);
        }
        for expression in rules.texts("cel_expression") {
            self.expression(site, "cel", &expression, "", &variables);
        }
    }

    fn expression(&mut self, site: &Site, id: &str, cel: &str, message: &str, variables: &[(&str, Translated<Value>)]) {
        let holds = self.translator.condition(cel, variables);
        self.writer.add(site, id, site.about(if message.is_empty() { cel } else { message }), holds);
    }
}
