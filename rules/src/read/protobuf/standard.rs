//! What protovalidate's standard rules mean, each as CEL over the field's value `this` and the option's value `rule`.

use std::cmp::Ordering;

use prost_reflect::{DynamicMessage, Kind as Type};

use super::columns;
use crate::read::cel::Value;

/// A rule that one or two options make.
pub(super) struct StandardRule {
    pub name: String,
    pub cel: String,
    /// What the value must do.
    pub words: String,
    pub variables: Vec<(&'static str, Value)>,
}

pub(super) enum Meaning {
    Rule(StandardRule),
    /// It checks nothing, or is a part of another option's rule.
    Nothing,
    Unknown,
}

/// The name of the options for single values of a type, as in `(buf.validate.field).string`.
pub(super) fn group_of(kind: &Type) -> String {
    match columns::unwrapped(kind.clone()) {
        Type::Enum(_) => "enum".into(),
        Type::Message(message) => match message.full_name().strip_prefix("google.protobuf.") {
            Some("FieldMask") => "field_mask".into(),
            Some(known) => known.to_lowercase(),
            None => "message".into(),
        },
        scalar => format!("{scalar:?}").to_lowercase(),
    }
}

/// The meaning of one option that is set among the `options` of a group.
pub(super) fn meaning(group: &str, name: &str, options: &DynamicMessage) -> Meaning {
    let stated = |name: &str| options.get_field_by_name(name).filter(|_| options.has_field_by_name(name));
    let option = |name: &str| stated(name).map(|value| columns::value(&value));
    let Some(rule) = option(name) else { return Meaning::Unknown };
    let is_strict = option("strict").is_none_or(|strict| strict.as_bool() == Some(true));
    let known = match name {
        // `defined_only` is the field's own constraint `enum`.
        "example" | "strict" | "defined_only" => return Meaning::Nothing,
        "gt" | "gte" | "lt" | "lte" => return range(name, option),
        "well_known_regex" => match (stated(name).and_then(|known| known.as_enum_number()), is_strict) {
            (Some(0), _) => return Meaning::Nothing,
            (Some(1), true) => {
                Some((r#"this.matches(r"^:?[0-9a-zA-Z!#$%&'*+,.^_|~`-]+$")"#, "be an HTTP header's name"))
            }
            (Some(1), false) => Some((r"this.matches(r'^[^\x00\n\r]+$')", "be an HTTP header's name")),
            (Some(2), true) => Some((r"!this.matches(r'[\x00-\x08\n-\x1f\x7f]')", "be an HTTP header's value")),
            (Some(2), false) => Some((r"!this.matches(r'[\x00\n\r]')", "be an HTTP header's value")),
            _ => None,
        },
        _ => match (switch(group, name), rule.as_bool()) {
            (Some(_), Some(false)) => return Meaning::Nothing,
            (Some(switched_on), _) => Some(switched_on),
            (None, _) => with_value(group, name),
        },
    };
    let Some((cel, words)) = known else { return Meaning::Unknown };
    let words = words.replace("{}", &rule.to_string());
    Meaning::Rule(StandardRule { name: name.into(), cel: cel.into(), words, variables: vec![("rule", rule)] })
}

/// Two bounds make one rule. If the upper lies below the lower, the value must be outside them.
fn range(name: &str, option: impl Fn(&str) -> Option<Value>) -> Meaning {
    let ends = [
        [("gt", "this > low", "above"), ("gte", "this >= low", "at least")],
        [("lt", "this < high", "below"), ("lte", "this <= high", "at most")],
    ];
    let mut set = Vec::new();
    for (end, variable) in ends.into_iter().zip(["low", "high"]) {
        set.extend(end.into_iter().filter_map(|(name, cel, words)| Some((name, cel, words, variable, option(name)?))));
    }
    match &set[..] {
        [(first, ..), ..] if *first != name => return Meaning::Nothing,
        [(.., first, _), (.., second, _), ..] if first == second || set.len() > 2 => return Meaning::Unknown,
        _ => {}
    }
    let is_outside = matches!(&set[..], [(.., Value::Constant(low)), (.., Value::Constant(high))]
        if high.order(low) == Some(Ordering::Less));
    let (suffix, operator, conjunction) =
        if is_outside { ("_exclusive", " || ", " or ") } else { ("", " && ", " and ") };
    let names: Vec<_> = set.iter().map(|(name, ..)| *name).collect();
    let conditions: Vec<_> = set.iter().map(|(_, cel, ..)| *cel).collect();
    let words: Vec<_> = set.iter().map(|(_, _, words, _, value)| format!("{words} {value}")).collect();
    Meaning::Rule(StandardRule {
        name: names.join("_") + suffix,
        cel: conditions.join(operator),
        words: format!("be {}", words.join(conjunction)),
        variables: set.into_iter().map(|(.., variable, value)| (variable, value)).collect(),
    })
}

/// The options that hold a value. `{}` stands for it.
fn with_value(group: &str, name: &str) -> Option<(&'static str, &'static str)> {
    Some(match (group, name) {
        ("any", "in") => ("this.type_url in rule", "have one of the types {}"),
        ("any", "not_in") => ("!(this.type_url in rule)", "have none of the types {}"),
        (_, "const") => ("this == rule", "be {}"),
        (_, "in") => ("this in rule", "be one of {}"),
        (_, "not_in") => ("!(this in rule)", "not be {}"),
        ("string", "len") => ("size(this) == rule", "have {} characters"),
        ("string", "min_len") => ("size(this) >= rule", "have at least {} characters"),
        ("string", "max_len") => ("size(this) <= rule", "have at most {} characters"),
        (_, "len" | "len_bytes") => ("size(bytes(this)) == rule", "have {} bytes"),
        (_, "min_len" | "min_bytes") => ("size(bytes(this)) >= rule", "have at least {} bytes"),
        (_, "max_len" | "max_bytes") => ("size(bytes(this)) <= rule", "have at most {} bytes"),
        (_, "pattern") => ("string(this).matches(rule)", "match {}"),
        (_, "prefix") => ("this.startsWith(rule)", "start with {}"),
        (_, "suffix") => ("this.endsWith(rule)", "end with {}"),
        (_, "contains") => ("this.contains(rule)", "contain {}"),
        (_, "not_contains") => ("!this.contains(rule)", "not contain {}"),
        (_, "min_items") => ("size(this) >= rule", "have at least {} items"),
        (_, "max_items") => ("size(this) <= rule", "have at most {} items"),
        (_, "min_pairs") => ("size(this) >= rule", "have at least {} entries"),
        (_, "max_pairs") => ("size(this) <= rule", "have at most {} entries"),
        (_, "within") => ("this >= now - rule && this <= now + rule", "be within {} of now"),
        _ => return None,
    })
}

/// The options that are true or false.
fn switch(group: &str, name: &str) -> Option<(&'static str, &'static str)> {
    Some(match (group, name) {
        (_, "finite") => ("!this.isNan() && !this.isInf()", "be finite"),
        (_, "unique") => ("this.unique()", "have no duplicate items"),
        (_, "lt_now") => ("this <= now", "not lie in the future"),
        (_, "gt_now") => ("this >= now", "not lie in the past"),
        ("bytes", "ip") => ("size(this) in [4, 16]", "be an IP address"),
        ("bytes", "ipv4") => ("size(this) == 4", "be an IPv4 address"),
        ("bytes", "ipv6") => ("size(this) == 16", "be an IPv6 address"),
        ("bytes", "uuid") => ("size(this) == 16", "be a UUID"),
        (_, "email") => ("this.isEmail()", "be an email address"),
        (_, "hostname") => ("this.isHostname()", "be a host name"),
        (_, "address") => ("this.isHostname() || this.isIp()", "be a host name or an IP address"),
        (_, "host_and_port") => ("this.isHostAndPort(true)", "be a host and a port"),
        (_, "ip") => ("this.isIp()", "be an IP address"),
        (_, "ipv4") => ("this.isIp(4)", "be an IPv4 address"),
        (_, "ipv6") => ("this.isIp(6)", "be an IPv6 address"),
        (_, "ip_with_prefixlen") => ("this.isIpPrefix()", "be an IP address with a prefix length"),
        (_, "ipv4_with_prefixlen") => ("this.isIpPrefix(4)", "be an IPv4 address with a prefix length"),
        (_, "ipv6_with_prefixlen") => ("this.isIpPrefix(6)", "be an IPv6 address with a prefix length"),
        (_, "ip_prefix") => ("this.isIpPrefix(true)", "be an IP prefix"),
        (_, "ipv4_prefix") => ("this.isIpPrefix(4, true)", "be an IPv4 prefix"),
        (_, "ipv6_prefix") => ("this.isIpPrefix(6, true)", "be an IPv6 prefix"),
        (_, "uri") => ("this.isUri()", "be a URI"),
        (_, "uri_ref") => ("this.isUriRef()", "be a URI reference"),
        (_, "uuid") => ("this.isUuid()", "be a UUID"),
        (_, "tuuid") => ("this.matches('^[[:xdigit:]]{32}$')", "be a UUID without hyphens"),
        (_, "ulid") => ("this.matches('^[0-7][0-9A-HJKMNP-TV-Za-hjkmnp-tv-z]{25}$')", "be a ULID"),
        (_, "protobuf_fqn") => (r"this.matches(r'^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$')", "be a full Protobuf name"),
        (_, "protobuf_dot_fqn") => (r"this.matches(r'^(\.[A-Za-z_]\w*)+$')", "be a full Protobuf name after a dot"),
        _ => return None,
    })
}
