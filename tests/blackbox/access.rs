//! Tokens, origins, connections and secrets. TLS is among the system tests, which have OpenSSL.

use std::io::Read;
use std::net::TcpStream;

use reqwest::blocking::RequestBuilder;
use serde_json::Value;

use crate::harness::{ORDERS, Server, said, serve_orders, until};

const TOKENS: &str = "tokens: [{token: 'reader:s3cret', role: read}, {token: admin-s3cret, role: admin}]\n";
const SELECT: &str = "GET /api/v1/sql?query=SELECT+1";

/// `line` is a method and a path.
fn request(server: &Server, line: &str) -> RequestBuilder {
    let (method, path) = line.split_once(' ').unwrap();
    server.request(method, path)
}

/// The code of the refusal, or `in` if the request got as far as the router.
fn verdict(request: RequestBuilder) -> String {
    let response = request.send().unwrap();
    assert!(response.headers()["content-security-policy"].to_str().unwrap().contains("frame-ancestors 'none'"));
    assert!(!response.headers().contains_key("access-control-allow-origin"));
    match response.status().as_u16() {
        401 | 403 => response.json::<Value>().unwrap()["error"]["code"].as_str().unwrap().to_owned(),
        _ => "in".to_owned(),
    }
}

#[test]
fn each_route_takes_its_role() {
    let (_folder, _broker, server) = serve_orders(TOKENS, &[]);
    let (open, read, admin) = (["in"; 3], ["unauthorized", "in", "in"], ["unauthorized", "forbidden", "in"]);
    for (line, expected) in [
        ("GET /healthz", open),
        ("GET /readyz", open),
        ("GET /", open),
        ("GET /assets/console.js", open),
        (SELECT, read),
        ("POST /api/v1/sql", read),
        ("POST /api/v1/contracts/orders/validate", read),
        ("GET /api/v1/views/orders/changes", read),
        ("GET /metrics", read),
        ("GET /api/v1/not-yet-a-route", read),
        ("POST /api/v1/reload", admin),
        ("POST /api/v1/silences", admin),
        ("DELETE /api/v1/silences/validate", admin),
        ("POST /api/v1/incidents/sql", admin),
        ("PUT /healthz", admin),
    ] {
        let holders = [None, Some("reader:s3cret"), Some("admin-s3cret")];
        let bearer = holders.map(|token| token.into_iter().fold(request(&server, line), RequestBuilder::bearer_auth));
        assert_eq!(bearer.map(verdict), expected, "{line}");
        assert_eq!(
            holders.map(|token| verdict(request(&server, line).basic_auth("anyone", token))),
            expected,
            "{line}"
        );
    }
    for wrong in ["", "admin-s3cre", "admin-s3crets", "ADMIN-S3CRET"] {
        assert_eq!(verdict(request(&server, SELECT).bearer_auth(wrong)), "unauthorized", "{wrong}");
    }
}

#[test]
fn a_page_on_another_origin_gets_nowhere_even_without_tokens() {
    let (_folder, _broker, server) = serve_orders("external_url: https://stipule.example.org/data\n", &[]);
    let own = format!("origin: http://{}", server.address());
    let link = ["sec-fetch-site: cross-site", "sec-fetch-mode: navigate", "sec-fetch-dest: document"];
    let cases: [(&str, &[&str], &str); 15] = [
        ("POST /api/v1/reload", &[], "in"),
        ("POST /api/v1/reload", &[&own, "sec-fetch-site: same-origin"], "in"),
        ("POST /api/v1/reload", &["origin: https://stipule.example.org", "host: stipule.example.org"], "in"),
        ("POST /api/v1/reload", &["origin: https://stipule.example.org"], "in"),
        ("POST /api/v1/reload", &["origin: https://other.example.org"], "cross_origin"),
        ("POST /api/v1/reload", &["origin: http://127.0.0.1:1"], "cross_origin"),
        ("POST /api/v1/reload", &["origin: null"], "cross_origin"),
        ("POST /api/v1/reload", &link, "cross_origin"),
        ("OPTIONS /api/v1/sql", &["origin: https://other.example.org"], "cross_origin"),
        (SELECT, &["sec-fetch-site: same-site"], "cross_origin"),
        (SELECT, &link, "cross_origin"),
        (SELECT, &["host: other.example.org:8642", "sec-fetch-site: same-origin"], "unknown_host"),
        (SELECT, &["host: localhost:8642", "sec-fetch-site: none"], "in"),
        ("GET /", &link, "in"),
        ("GET /", &["sec-fetch-site: cross-site", "sec-fetch-dest: iframe"], "cross_origin"),
    ];
    for (line, headers, expected) in cases {
        let pairs = headers.iter().filter_map(|header| header.split_once(": "));
        let request = pairs.fold(request(&server, line), |request, (name, value)| request.header(name, value));
        assert_eq!(verdict(request), expected, "{line} {headers:?}");
    }
}

#[test]
fn silent_connections_give_way() {
    let (folder, _broker, server) = serve_orders("", &[]);
    let mut follower = request(&server, "GET /api/v1/views/orders/changes").send().unwrap();
    let mut silent: Vec<_> = (0..600).map(|_| TcpStream::connect(server.address()).unwrap()).collect();
    assert_eq!(server.rows("SELECT 1")[0][0], 1);
    silent[0].set_read_timeout(Some(std::time::Duration::from_mins(1))).unwrap();
    assert_eq!(silent[0].read(&mut [0]).unwrap(), 0);

    // The follower is older than any of them, and still hears of a change.
    folder.write("orders.yaml", ORDERS.replace("note", "remark"));
    request(&server, "POST /api/v1/reload").send().unwrap();
    let mut heard = Vec::new();
    while !heard.ends_with(b"remark") {
        heard.push(0);
        follower.read_exact(std::slice::from_mut(heard.last_mut().unwrap())).unwrap();
    }
}

#[test]
fn no_secret_is_ever_shown() {
    // It hangs up on every receiver, so that there are errors to log.
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let peer = closed.local_addr().unwrap();
    std::thread::spawn(move || closed.incoming().for_each(drop));
    let config = format!(
        "{TOKENS}\
         kafka: {{security.protocol: SASL_PLAINTEXT, sasl.mechanism: PLAIN, sasl.username: u, sasl.password: s3cret}}\n\
         source: {{stalled_after: 1s}}\n\
         group_wait: 0s\n\
         operator: [hook, chat, pager]\n\
         heartbeat: {{every: 1s, url: 'http://{peer}/s3cret'}}\n\
         receivers:\n\
         - {{name: hook, webhook: {{url: 'http://u:s3cret@{peer}/?key=s3cret', secret: s3cret}}}}\n\
         - {{name: chat, slack: {{url: 'http://{peer}/s3cret'}}}}\n\
         - {{name: pager, pagerduty: {{routing_key: s3cret, url: 'http://{peer}/'}}}}\n"
    );
    let (_folder, _broker, server) = serve_orders(&config, &["--log", "trace"]);
    until("a page to fail", || server.log().contains("pager").then_some(()));
    let text = |line: &str, token| request(&server, line).bearer_auth(token).send().unwrap().text().unwrap();
    let tables: Value = serde_json::from_str(&text("GET /api/v1/sql?query=SHOW+TABLES", "admin-s3cret")).unwrap();
    let views = tables["rows"].as_array().unwrap().iter().map(|row| {
        let [schema, name] = ["table_schema", "table_name"].map(|column| row[column].as_str().unwrap());
        format!("GET /api/v1/sql?query=SELECT+*+FROM+{schema}.{name}")
    });
    let routes = ["GET /metrics", "GET /readyz", "GET /api/v1/contracts/orders", "GET /api/v1/incidents"];
    let mut shown: Vec<_> = views.chain(routes.map(String::from)).map(|line| text(&line, "admin-s3cret")).collect();
    assert!(shown.iter().any(|text| text.contains("source.readable")));
    shown.extend([text(SELECT, "wrong-s3cret"), text("POST /api/v1/reload", "reader:s3cret"), server.log()]);
    for line in shown.iter().flat_map(|text| text.lines()) {
        assert!(!line.contains("s3cret"), "{line}");
    }
}

#[test]
fn commands_send_the_token_and_a_stranger_is_not_let_in_unasked() {
    let (folder, _broker, server) = serve_orders(TOKENS, &[]);
    let run = |arguments: &[&str], token: &str| {
        let output = folder.command(arguments).env("STIPULE_TOKEN", token).output().unwrap();
        (output.status.code().unwrap(), said(&output))
    };
    let query = ["sql", "SELECT 7 AS n", "--format", "csv", "--url", server.address()];
    assert_eq!(run(&query, "reader:s3cret\n"), (0, "n\n7\n".into()));
    assert_eq!(run(&query, "other"), (2, "error: the token is not known\n".into()));
    let (status, said) = run(&["serve", "missing.yaml", "--listen", "0.0.0.0:0"], "");
    assert!(status == 2 && said.contains("--insecure"), "{said}");
}

#[test]
fn guessing_is_slowed_and_a_long_token_in_good_use_is_not() {
    let scraper = "0123456789abcdef0123456789abcdef";
    let tokens = format!("tokens: [{{token: {scraper}, role: read}}, {{token: short, role: admin}}]");
    let (_folder, _broker, server) = serve_orders(&tokens, &[]);
    let ask = |token: &str| request(&server, "GET /metrics").bearer_auth(token).send().unwrap();
    for _ in 0..30 {
        assert_eq!(ask("stale").status(), 401);
    }
    assert_eq!([scraper, "short"].map(|token| ask(token).status().as_u16()), [200, 200]);

    let answered = (0..30).take_while(|guess| ask(&format!("guess-{guess}")).status() == 401).count();
    assert!((9..30).contains(&answered), "{answered}");
    for token in ["wrong", "short"] {
        let refused = ask(token);
        assert_eq!(refused.status(), 429);
        let seconds: u64 = refused.headers()["retry-after"].to_str().unwrap().parse().unwrap();
        assert!((1..=61).contains(&seconds));
        assert_eq!(refused.json::<Value>().unwrap()["error"]["code"], "too_many_guesses");
    }
    assert_eq!(ask(scraper).status(), 200);
    assert_eq!(request(&server, "GET /healthz").send().unwrap().status(), 200);
}
