//! Servers, of which only Kafka's say anything about a stream.

use crate::read::{Loader, YamlNode, quoted};
use crate::{Contract, DeclaredFormat};

/// The keys that a server must have, and the types that need them.
const NEEDS: &[(&str, &str)] = &[
    ("", "custom kinesis"),
    ("host", "kafka exasol hana presto teradata"),
    ("location", "api s3 sftp"),
    ("location format", "azure"),
    ("path format", "local"),
    ("schema", "athena"),
    ("project", "pubsub"),
    ("project dataset", "bigquery"),
    ("database", "duckdb fastobjects poet versant"),
    ("database schema", "redshift"),
    ("account database", "glue"),
    ("account database schema", "snowflake"),
    ("catalog schema", "databricks"),
    ("catalog catalogUrl", "iceberg"),
    ("host port", "denodo dremio"),
    ("host database", "btrieve hive impala informix ingres vectorwise zen"),
    ("host database schema", "sqlserver"),
    ("host port database", "clickhouse db2 mysql synapse"),
    ("host port serviceName", "oracle"),
    ("host port catalog schema", "trino"),
    ("host port database schema", "cloudsql postgres postgresql vertica"),
];

/// Each server with its name.
pub(super) fn checked<'n>(root: &'n YamlNode, is_strict: bool, loader: &mut Loader) -> Vec<(&'n str, &'n YamlNode)> {
    let types: Vec<_> =
        NEEDS.iter().flat_map(|(keys, types)| types.split(' ').map(move |kind| (kind, *keys))).collect();
    let servers = loader.list(root.get("servers"));
    for server in servers {
        let kind = loader.needed(server, "this server", "type");
        let keys = loader.word(kind, "a type of server", &types).unwrap_or_default();
        for key in keys.split_whitespace().filter(|_| is_strict).chain(["server"]) {
            loader.needed(server, "this server", key);
        }
    }
    servers.iter().map(|server| (server.text_of("server").unwrap_or_default(), server)).collect()
}

/// The Kafka server of the chosen environment, else that of production, else the first.
pub(in crate::read) fn kafka<'n>(servers: &[(&'n str, &'n YamlNode)], loader: &mut Loader) -> Option<&'n YamlNode> {
    let is_kafka = |server: &YamlNode| server.text_of("type").is_some_and(|kind| kind.eq_ignore_ascii_case("kafka"));
    let named: Vec<_> = servers
        .iter()
        .filter(|(_, server)| is_kafka(server))
        .flat_map(|(name, server)| {
            [Some(*name), server.text_of("environment")].into_iter().flatten().map(|name| (name, *server))
        })
        .collect();
    loader.environments.extend(named.iter().map(|(name, _)| (*name).to_owned()));
    let chosen = named.iter().find(|(name, _)| loader.options.environment.as_deref() == Some(name));
    let production = named.iter().find(|(name, _)| name.to_lowercase().starts_with("prod"));
    chosen.or(production).or(named.first()).map(|(_, server)| *server)
}

/// A server's topic is that of the document's only contract.
pub(in crate::read) fn apply(contract: &mut Contract, server: Option<&YamlNode>, is_alone: bool, loader: &mut Loader) {
    if let Some(server) = server {
        let source = &mut contract.source;
        source.brokers = server.text_of("host").filter(|host| !host.contains("${")).map(String::from);
        source.format = match server.text_of("format").map(str::to_lowercase).as_deref() {
            Some("json") => Some(DeclaredFormat::Json),
            Some("avro") => Some(DeclaredFormat::Avro),
            Some("protobuf") => Some(DeclaredFormat::Protobuf),
            Some(other) => {
                let message = format!("messages in {} cannot be decoded", quoted(other));
                loader.warn(server.place_of("format"), message, "stipule reads json, avro and protobuf");
                None
            }
            None => None,
        };
        match server.text_of("topic") {
            Some(topic) if is_alone => source.topic = Some(topic.into()),
            Some(_) if source.topic.is_none() => {
                let message = "this topic is not used, since the file describes several streams";
                loader.warn(server.place_of("topic"), message, "each is read from the topic of its own name");
            }
            _ => {}
        }
    }
    // The physical name of a table need not be one that Kafka allows.
    contract.source.topic.take_if(|topic| *topic == contract.name || !crate::read::is_topic(topic));
}
