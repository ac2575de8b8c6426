//! `/api/v1/openapi.json`. The document is written by hand, and a test holds it to the router.

use std::sync::LazyLock;

use axum::Json;
use serde_json::Value;

static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
    let mut document: Value = serde_saphyr::from_str(include_str!("openapi.yaml")).expect("a test has read it");
    document["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    document
});

pub async fn document() -> Json<&'static Value> {
    Json(&DOCUMENT)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::config::TokenRole;

    const MANUAL: &str = include_str!("../../../docs/api.md");

    /// A router cannot list its routes, so they are read from its source.
    fn routed() -> BTreeSet<(String, String)> {
        let method = regex::Regex::new(r"\b(get|post|put|patch|delete)\(").unwrap();
        let routes = include_str!("mod.rs").split(".route(").skip(1).flat_map(|route| {
            let path = route.split('"').nth(1).unwrap().replace("{*", "{");
            let handlers = route.split(".fallback(").next().unwrap();
            method.captures_iter(handlers).map(move |found| (found[1].to_owned(), path.clone()))
        });
        routes.collect()
    }

    #[test]
    fn each_route_is_described_with_the_role_that_it_takes() {
        let mut described = BTreeSet::new();
        for (path, operations) in DOCUMENT["paths"].as_object().unwrap() {
            for (method, operation) in operations.as_object().unwrap() {
                let (role, word) = match crate::api::http::access::needed(&method.to_uppercase().parse().unwrap(), path)
                {
                    Some(TokenRole::Admin) => (Some("admin"), "admin"),
                    Some(TokenRole::Read) => (Some("read"), "read"),
                    None => (None, "none"),
                };
                assert_eq!(operation["x-role"].as_str(), role, "{method} {path}");
                let row = format!("| `{} {path}` | {word} |", method.to_uppercase());
                assert!(MANUAL.contains(&row), "docs/api.md lacks {row}");
                described.insert((method.clone(), path.clone()));
            }
        }
        assert_eq!(described, routed());
    }
}
