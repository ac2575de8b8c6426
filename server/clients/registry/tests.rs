//! The clients against stand-ins on loopback, whose answers follow each registry's documentation.

use std::path::Path;

use axum::extract::Request;
use axum::http::StatusCode;
use serde_json::json;
use stipule_decode::WireFormat;

use super::*;
use crate::config::Config;

/// Answers a request whose path and body are those of a route and whose authorization starts as given.
async fn client(settings: &str, authorization: &'static str, routes: Vec<(&'static str, u16, String)>) -> Client {
    let answer = async move |request: Request| {
        let given = request.headers().get("authorization").map_or(&b""[..], |value| value.as_bytes());
        let is_allowed = given.starts_with(authorization.as_bytes());
        let uri = request.uri().to_string();
        let body = axum::body::to_bytes(request.into_body(), 4_096).await.unwrap();
        let asked = format!("{uri}{}", String::from_utf8_lossy(&body));
        match routes.iter().find(|(route, ..)| *route == asked) {
            _ if !is_allowed => (StatusCode::UNAUTHORIZED, String::new()),
            Some((_, status, body)) => (StatusCode::from_u16(*status).unwrap(), body.clone()),
            None => (StatusCode::NOT_FOUND, json!({"error_code": 404, "name": "NotFoundException"}).to_string()),
        }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let text = format!("registry: {{{}}}", settings.replace("HOST", &listener.local_addr().unwrap().to_string()));
    let service = axum::Router::new().fallback(move |request| {
        let answer = answer.clone();
        async move { answer(request).await }
    });
    tokio::spawn(axum::serve(listener, service).into_future());
    let config = Config::parse(&text, Path::new("stipule.yaml")).unwrap();
    apart(|| Client::new(config.registry.as_ref().unwrap(), &config.aws)).unwrap()
}

fn by_id(client: &Client, id: SchemaId) -> Result<Option<RegisteredSchema>, String> {
    Registry::schema(client, id, None).map_err(|error| error.to_string())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn confluent_follows_references_and_tells_unknown_from_unavailable() {
    let refers = json!([{"name": "a.proto", "subject": "a/b", "version": 2}]);
    let metadata = json!({"tags": {"**.ssn": ["PII"]}, "properties": null});
    let order =
        json!({"schema": "order", "schemaType": "PROTOBUF", "references": refers, "metadata": metadata}).to_string();
    let routes = vec![
        ("/base/schemas/ids/1", 200, order.clone()),
        ("/base/subjects/orders/versions/latest", 200, order),
        ("/base/subjects/a%2Fb/versions/2?deleted=true", 200, json!({"schema": "a", "references": refers}).to_string()),
        ("/base/schemas/guids/01010101-0101-0101-0101-010101010101", 200, json!({"schema": "avro"}).to_string()),
        ("/base/schemas/ids/2", 404, json!({"error_code": 40403, "message": "Schema 2 not found"}).to_string()),
        ("/base/schemas/ids/3", 503, String::new()),
    ];
    let registry = client("url: 'http://HOST/base/', username: u, password: p", "Basic dTpw", routes.clone()).await;
    let found = by_id(&registry, SchemaId::Number(1)).unwrap().unwrap();
    assert_eq!((found.format, &*found.text, &*found.references["a.proto"]), (WireFormat::Protobuf, "order", "a"));
    assert_eq!(Subjects::schema(&registry, "orders", None).unwrap().references, found.references);
    assert_eq!(Subjects::schema(&registry, "orders", None).unwrap().tags["**.ssn"], ["PII"]);
    assert_eq!(by_id(&registry, SchemaId::Uuid([1; 16])).unwrap().unwrap().format, WireFormat::Avro);
    for unknown in [SchemaId::Number(2), SchemaId::Number(u32::MAX.into()), SchemaId::Uuid([2; 16])] {
        assert_eq!(by_id(&registry, unknown), Ok(None));
    }
    assert!(by_id(&registry, SchemaId::Number(3)).unwrap_err().contains("503"));
    assert!(by_id(&registry, SchemaId::Number(4)).unwrap_err().contains("check its `url`"));
    let stranger = client("url: 'http://u:hunter2@HOST/base'", "Bearer", routes).await;
    let error = by_id(&stranger, SchemaId::Number(1)).unwrap_err();
    assert!(error.contains("credentials") && !error.contains("hunter2"), "{error}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn apicurio_is_asked_by_content_id_or_global_id() {
    let record = json!({"type": "record", "name": "A", "fields": []}).to_string();
    let refers = json!([{"groupId": null, "artifactId": "b", "version": "1", "name": "B"}]).to_string();
    let routes = vec![
        ("/v3/ids/contentIds/1", 200, record.clone()),
        ("/v3/ids/contentIds/1/references", 200, refers),
        ("/v3/groups/default/artifacts/b/versions/1/content", 200, "b".to_owned()),
        ("/v3/groups/default/artifacts/b/versions/1/references", 200, "[]".to_owned()),
        ("/v3/ids/contentIds/2", 404, json!({"status": 404, "name": "ContentNotFoundException"}).to_string()),
        ("/v2/ids/globalIds/7", 200, json!({"type": "object"}).to_string()),
        ("/v2/ids/globalIds/7/references", 200, "[]".to_owned()),
        ("/v2/groups/g/artifacts/a/meta", 200, json!({"version": "4"}).to_string()),
        ("/v2/groups/g/artifacts/a/versions/4", 200, record.clone()),
        ("/v2/groups/g/artifacts/a/versions/4/references", 200, "[]".to_owned()),
    ];
    let three = client("type: apicurio3, url: 'http://HOST/v3', token: t", "Bearer t", routes.clone()).await;
    let found = by_id(&three, SchemaId::Number(1)).unwrap().unwrap();
    assert_eq!((found.format, &*found.references["B"]), (WireFormat::Avro, "b"));
    assert_eq!(by_id(&three, SchemaId::Number(2)), Ok(None));
    assert!(by_id(&three, SchemaId::Number(3)).is_err());
    let two = client("type: apicurio2, url: 'http://HOST/v2'", "", routes).await;
    assert_eq!(by_id(&two, SchemaId::Global(7)).unwrap().unwrap().format, WireFormat::Json);
    assert_eq!(Subjects::schema(&two, "g/a", None).unwrap().text, record);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn glue_is_asked_with_signed_requests() {
    let error = |name: &str| json!({"__type": name}).to_string();
    let routes = vec![
        (
            r#"/{"SchemaVersionId":"01010101-0101-0101-0101-010101010101"}"#,
            200,
            json!({"SchemaDefinition": "a", "DataFormat": "AVRO"}).to_string(),
        ),
        (r#"/{"SchemaVersionId":"02020202-0202-0202-0202-020202020202"}"#, 400, error("EntityNotFoundException")),
        (r#"/{"SchemaVersionId":"03030303-0303-0303-0303-030303030303"}"#, 400, error("x#AccessDeniedException")),
    ];
    let settings = "type: glue, url: 'http://HOST', region: eu-west-1, access_key_id: id, secret_access_key: secret";
    let registry = client(settings, "AWS4-HMAC-SHA256 Credential=id/", routes).await;
    assert_eq!(
        by_id(&registry, SchemaId::Uuid([1; 16])),
        Ok(Some(RegisteredSchema::new(WireFormat::Avro, "a".into())))
    );
    assert_eq!(by_id(&registry, SchemaId::Uuid([2; 16])), Ok(None));
    assert!(by_id(&registry, SchemaId::Uuid([3; 16])).unwrap_err().ends_with("answered AccessDeniedException"));
}

#[test]
fn settings_that_do_not_go_together_are_refused() {
    for (settings, flaw) in [
        ("username: u, password: p", "needs a `url`"),
        ("url: 'http://h', username: u", "go together"),
        ("url: 'http://h', region: eu-west-1", "`type: glue`"),
        ("type: glue, region: 'h/'", "expected a region"),
        ("url: 'http://h', identity_pool_id: p", "need `oauth` or a `token`"),
        ("url: 'http://h', context: ':.a:'", "without colons"),
        ("type: apicurio3, url: 'http://h', context: a", "are for `type: confluent`"),
        ("type: apicurio, url: 'http://h'", "apicurio3, apicurio2"),
    ] {
        let error =
            Config::parse(&format!("registry: {{{settings}}}"), Path::new("stipule.yaml")).unwrap_err().to_string();
        assert!(error.starts_with("stipule.yaml:1:") && error.contains(flaw), "{error}");
    }
}
