//! Whether one flattened JSON Schema accepts all that another does. The answer is a proof, or none.

use std::collections::HashSet;

use jsonschema::canonical::{self, CanonicalSchema, Containment, Satisfiability};
use serde_json::{Map, Value};

use crate::read::json_schema::keywords::{asserts, referred};

const ANYTHING: &Value = &Value::Bool(true);
/// A schema in a message has at most this many bytes.
const SHOWN_BYTES: usize = 200;
const MAX_DEPTH: usize = 200;

/// What `to` refuses of all that `from` accepts, in words; none if that is proved to be nothing.
pub(super) fn lost(from: &Value, to: &Value) -> Option<String> {
    if from == to || (SubsetProof { documents: [from, to], assumed: HashSet::new() }).holds(from, to, 0) {
        return None;
    }
    let Err(rest) = covers(from, to) else { return None };
    let Some(rest) = rest.filter(|rest| rest.satisfiability() == Satisfiability::Yes) else {
        return Some("cannot be shown to accept all that the other does".into());
    };
    let mut schema = rest.to_json_schema();
    if let Some(keywords) = schema.as_object_mut() {
        keywords.shift_remove("$schema");
    }
    Some(match schema.to_string() {
        text if text.len() <= SHOWN_BYTES => format!("refuses the messages that match {text}"),
        _ => "refuses some messages that the other accepts".into(),
    })
}

/// Asks the library, which reasons about all keywords at once. It fails with what is lost, if that can be said.
fn covers(from: &Value, to: &Value) -> Result<(), Option<CanonicalSchema>> {
    let normal = |schema| canonical::options().offline().should_validate_formats(true).canonicalize(schema).ok();
    let (from, to) = normal(from).zip(normal(to)).ok_or(None)?;
    if matches!(to.covers(&from), Ok(Containment::Yes)) {
        return Ok(());
    }
    let rest = from.subtract(&to).map_err(|_| None)?;
    if rest.satisfiability() == Satisfiability::No { Ok(()) } else { Err(Some(rest)) }
}

/// Takes two schemas apart side by side, so that the library sees only the small parts that differ. One keyword that
/// it cannot reason about, or a recursive reference, then does not stop the proof of the rest.
struct SubsetProof<'a> {
    documents: [&'a Value; 2],
    /// The pairs that are being proved or have been. One that fails ends the walk.
    assumed: HashSet<[*const Value; 2]>,
}

type Keywords<'a> = Vec<(&'a str, &'a Value)>;

fn assertions(schema: &Value) -> Keywords<'_> {
    let all = schema.as_object().into_iter().flatten();
    all.map(|(key, value)| (key.as_str(), value)).filter(|(key, _)| asserts(key)).collect()
}

impl<'a> SubsetProof<'a> {
    /// The definition that a schema refers to, if it asks nothing else.
    fn followed(&self, side: usize, schema: &'a Value) -> Option<&'a Value> {
        let name = referred(schema.as_object()?).filter(|_| assertions(schema).len() == 1)?;
        self.documents[side]["$defs"].get(name)
    }

    fn holds(&mut self, from: &'a Value, to: &'a Value, depth: usize) -> bool {
        if from == false || to == true || !self.assumed.insert([from, to].map(std::ptr::from_ref)) {
            return true;
        }
        if to == false || depth > MAX_DEPTH {
            return false;
        }
        if let followed @ ([Some(_), _] | [_, Some(_)]) = [self.followed(0, from), self.followed(1, to)] {
            return self.holds(followed[0].unwrap_or(from), followed[1].unwrap_or(to), depth + 1);
        }
        let has = |key: &str| from.get(key).is_some() || to.get(key).is_some();
        let child = |schema: &'a Value, key: &str| schema.get(key).unwrap_or(ANYTHING);
        let mut pairs = Vec::new();
        let mut apart = Vec::new();
        if !has("patternProperties") && !has("unevaluatedProperties") {
            let names =
                [from, to].into_iter().filter_map(|schema| schema["properties"].as_object()).flat_map(Map::keys);
            let of = |schema: &'a Value, name| {
                schema["properties"].get(name).unwrap_or(child(schema, "additionalProperties"))
            };
            pairs.extend(names.map(|name| [of(from, name), of(to, name)]));
            pairs.push([from, to].map(|schema| child(schema, "additionalProperties")));
            apart.extend(["properties", "additionalProperties"]);
        }
        if !has("prefixItems") && !has("unevaluatedItems") {
            pairs.push([from, to].map(|schema| child(schema, "items")));
            apart.push("items");
        }
        for key in ["allOf", "anyOf"].into_iter().filter(|_| !has("unevaluatedProperties") && !has("unevaluatedItems"))
        {
            if let (Value::Array(from), Value::Array(to)) = (&from[key], &to[key])
                && from.len() == to.len()
            {
                pairs.extend(from.iter().zip(to).map(<[_; 2]>::from));
                apart.push(key);
            }
        }
        let [from, to] = [(0, from), (1, to)].map(|(side, schema)| self.rest(side, schema, &apart));
        (from == to || covers(&from, &to).is_ok())
            && pairs.into_iter().all(|[from, to]| self.holds(from, to, depth + 1))
    }

    /// The keywords that were not taken apart, as a document.
    fn rest(&self, side: usize, schema: &Value, apart: &[&str]) -> Value {
        let kept = assertions(schema).into_iter().filter(|(key, _)| !apart.contains(key));
        let mut rest: Value = kept.map(|(key, value)| (key, value.clone())).collect();
        if let Some(definitions) = self.documents[side].get("$defs").filter(|_| rest.to_string().contains("\"$ref\"")) {
            rest["$defs"] = definitions.clone();
        }
        rest
    }
}
