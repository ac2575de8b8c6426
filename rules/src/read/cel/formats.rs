//! The tests of text that protovalidate and Confluent add to CEL, such as `isEmail()`.
//!
//! They differ from the `format` constraint: an address follows HTML's definition and not SMTP's, a host name may end in a
//! dot, and an IPv6 address may have a zone.

use super::error::{Translated, Untranslatable};
use super::scalar::Constant;
use super::value::Value;
use crate::sql::{Sql, sql};

const HEX: &str = "[0-9A-Fa-f]";
const LABEL: &str = "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?";
const OCTET: &str = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
const PORT: &str = "(?:0|[1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])";
/// RFC 3986's unreserved characters and its sub-delimiters, for a class.
const PLAIN: &str = r"A-Za-z0-9._~!$&'()*+,;=\-";

fn whole(text: &Sql, pattern: &str) -> Sql {
    sql!("matches({}, {})", text, Sql::text(&format!("^(?:{pattern})$")))
}

fn ipv4() -> String {
    format!(r"{OCTET}(?:\.{OCTET}){{3}}")
}

/// The grammar of RFC 3986.
fn ipv6() -> String {
    let group = format!("{HEX}{{1,4}}");
    let before = |most: usize| format!("(?:(?:{group}:){{0,{most}}}{group})?::");
    let mut heads = vec![format!("(?:{group}:){{6}}"), format!("::(?:{group}:){{5}}")];
    heads.extend((0..=4).map(|most| format!("{}(?:{group}:){{{}}}", before(most), 4 - most)));
    format!("(?:(?:{})(?:{group}:{group}|{})|{}{group}|{})", heads.join("|"), ipv4(), before(5), before(6))
}

fn is_hostname(text: &Sql) -> Sql {
    let labels = whole(text, &format!(r"{LABEL}(?:\.{LABEL})*\.?"));
    let ends_in_number = sql!("matches({}, {})", text, Sql::text(r"(?:^|\.)[0-9]+\.?$"));
    sql!("({} AND NOT {} AND character_length(rtrim({}, '.')) <= 253)", labels, ends_in_number, text)
}

/// `version` 0 stands for both.
fn is_ip(text: &Sql, version: i128) -> Sql {
    let forms = [(4, ipv4()), (6, format!("{}(?:%[^]+)?", ipv6()))];
    let forms: Vec<_> =
        forms.into_iter().filter(|(own, _)| [0, *own].contains(&version)).map(|(_, form)| form).collect();
    whole(text, &if forms.is_empty() { "[]".to_owned() } else { forms.join("|") })
}

/// If it `is_strict`, the bits past the prefix must be zero.
fn is_ip_prefix(text: &Sql, version: i128, is_strict: bool) -> Translated<Sql> {
    let four = format!("{}/(?:3[0-2]|[12]?[0-9])", ipv4());
    let six = format!("{}/(?:12[0-8]|1[01][0-9]|[1-9]?[0-9])", ipv6());
    Ok(match (version, is_strict) {
        (0, false) => whole(text, &format!("{four}|{six}")),
        (4, false) => whole(text, &four),
        (6, false) => whole(text, &six),
        (4, true) => {
            let part = |number| {
                sql!("TRY_CAST(split_part(replace({}, '/', '.'), '.', {}) AS BIGINT)", text, Sql::number(number))
            };
            let address = sql!("(({} * 256 + {}) * 256 + {}) * 256 + {}", part(1), part(2), part(3), part(4));
            sql!(
                "CASE {} WHEN TRUE THEN ({}) % (4294967296 >> {}) = 0 WHEN FALSE THEN FALSE END",
                whole(text, &four),
                address,
                part(5)
            )
        }
        (0 | 6, true) => return Err(Untranslatable::Feature("the test that an IPv6 prefix has no host bits")),
        _ => whole(text, "[]"),
    })
}

fn is_host_and_port(text: &Sql, needs_port: bool) -> Sql {
    let port = format!("(?::{PORT}){}", if needs_port { "" } else { "?" });
    let with_address = whole(text, &format!(r"(?:{}|\[{}(?:%[^]+)?\]){port}", ipv4(), ipv6()));
    let host = sql!("split_part({}, ':', 1)", text);
    sql!("({} OR {} AND {})", with_address, whole(text, &format!("[^:]*{port}")), is_hostname(&host))
}

/// RFC 3986, with the zones of RFC 6874. The escapes in a host must be UTF-8.
fn is_uri(text: &Sql, may_be_relative: bool) -> Sql {
    let any_of = |others: &str| format!("(?:[{PLAIN}{others}]|%{HEX}{{2}})");
    let tail = format!("%[89ABab]{HEX}");
    let utf8 = format!(
        "%[0-7]{HEX}|(?:%[Cc][2-9A-Fa-f]|%[Dd]{HEX}|%[Ee]0%[ABab]{HEX}|%[Ee][Dd]%[89]{HEX}|\
         (?:%[Ee][1-9A-Ca-cEeFf]|%[Ff]0%[9ABab]{HEX}|%[Ff][1-3]{tail}|%[Ff]4%8{HEX}){tail}){tail}"
    );
    let literal = format!(r"\[(?:{}(?:%25(?:[A-Za-z0-9._~\-]|{utf8})+)?|[Vv]{HEX}+\.[{PLAIN}:]+)\]", ipv6());
    let authority = format!("//(?:{}*@)?(?:{literal}|(?:[{PLAIN}]|{utf8})*)(?::[0-9]*)?", any_of(":"));
    let path = format!("(?:/{}*)?", any_of(":@/"));
    let rooted = format!("{authority}{path}|/(?:{}+{path})?", any_of(":@"));
    let scheme = r"[A-Za-z][A-Za-z0-9+.\-]*:";
    let mut start =
        format!("(?:{scheme}){}(?:{rooted}|)|{scheme}{}+{path}", if may_be_relative { "?" } else { "" }, any_of(":@"));
    if may_be_relative {
        start += &format!("|{}+{path}", any_of("@"));
    }
    whole(text, &format!(r"(?:{start})(?:\?{0}*)?(?:#{0}*)?", any_of(":@/?")))
}

/// The condition of a function of this name, if it is one of these and its arguments are known.
pub(super) fn test(name: &str, text: &Sql, arguments: &[Value]) -> Option<Translated<Sql>> {
    let known = arguments.iter().map(|value| if let Value::Constant(known) = value { Some(known) } else { None });
    Some(Ok(match (name, &known.collect::<Option<Vec<_>>>()?[..]) {
        ("isEmail", []) => whole(text, &format!(r"[A-Za-z0-9.!#$%&'*+/=?^_`{{|}}~\-]+@{LABEL}(?:\.{LABEL})*")),
        ("isHostname", []) => is_hostname(text),
        ("isIp", []) => is_ip(text, 0),
        ("isIp", [version]) => is_ip(text, version.whole()?),
        ("isIpv4", []) => is_ip(text, 4),
        ("isIpv6", []) => is_ip(text, 6),
        ("isIpPrefix", []) => return Some(is_ip_prefix(text, 0, false)),
        ("isIpPrefix", [Constant::Bool(is_strict)]) => return Some(is_ip_prefix(text, 0, *is_strict)),
        ("isIpPrefix", [version]) => return Some(is_ip_prefix(text, version.whole()?, false)),
        ("isIpPrefix", [version, Constant::Bool(is_strict)]) => {
            return Some(is_ip_prefix(text, version.whole()?, *is_strict));
        }
        ("isHostAndPort", [Constant::Bool(needs_port)]) => is_host_and_port(text, *needs_port),
        ("isUri", []) => is_uri(text, false),
        ("isUriRef", []) => is_uri(text, true),
        ("isUuid", []) => sql!("has_format({}, 'uuid')", text),
        _ => return None,
    }))
}
