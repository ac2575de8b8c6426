//! Servers, of which only Kafka's say anything about a stream.

use super::document::Document;
use super::keys;
use super::topic::{Piece, pieces};
use crate::Mistake;
use crate::read::{Loader, YamlNode, quoted};

pub(super) struct Server {
    pub name: String,
    pub protocol: String,
    pub brokers: Option<String>,
}

impl Server {
    /// As `kafka` and `kafka-secure` are.
    pub fn is_kafka(&self) -> bool {
        self.protocol.contains("kafka")
    }
}

/// A server that cannot be read gets a warning, since the brokers can be given in other ways.
pub(super) fn read_all(servers: &Option<YamlNode>, document: &Document, loader: &mut Loader) -> Vec<Server> {
    let mut all = Vec::new();
    for (name, _, node) in keys::entries(servers) {
        match read(name, node, document, loader) {
            Ok(server) => all.push(server),
            Err(mistake) => loader.warn(&mistake.place, mistake.message, "this server is left out"),
        }
    }
    loader.environments.extend(all.iter().filter(|server| server.is_kafka()).map(|server| server.name.clone()));
    all
}

fn read(name: &str, node: &YamlNode, document: &Document, loader: &mut Loader) -> Result<Server, Mistake> {
    let node = document.object(node, loader)?;
    // Credentials and the registry come from the config, never from a contract.
    let descriptive = ["protocolVersion", "pathname", "security"];
    let [url, host, protocol, variables, bindings] =
        keys::take(&node, "a server", ["url", "host", "protocol", "variables", "bindings"], &descriptive, loader)?;
    let Some(protocol) = keys::text(&protocol) else {
        return Err(Mistake::error(&node.place, "this server has no `protocol`"));
    };
    let mut server = Server { name: name.into(), protocol: protocol.to_lowercase(), brokers: None };
    if let Some(binding) = document.bindings(&bindings, loader)?.kafka {
        let descriptive = ["schemaRegistryUrl", "schemaRegistryVendor", "bindingVersion"];
        keys::take(&binding, "a server's Kafka binding", [], &descriptive, loader)?;
    }
    if let Some(address) = host.or(url).filter(|_| server.is_kafka()) {
        match brokers(&address, &variables, document, loader) {
            Ok(brokers) => server.brokers = Some(brokers),
            Err(mistake) => {
                loader.warn(&mistake.place, mistake.message, "name the brokers with --brokers or in stipule.yaml")
            }
        }
    }
    Ok(server)
}

fn brokers(
    address: &YamlNode,
    variables: &Option<YamlNode>,
    document: &Document,
    loader: &mut Loader,
) -> Result<String, Mistake> {
    let mut filled = String::new();
    for piece in pieces(address.text().unwrap_or_default()) {
        match piece {
            Piece::Text(text) => filled += text,
            Piece::Parameter(name) => {
                let missing =
                    || Mistake::error(&address.place, format!("the variable {} has no `default`", quoted(name)));
                let variable = variables.as_ref().and_then(|all| all.get(name)).ok_or_else(missing)?;
                let variable = document.object(variable, loader)?;
                let [default, values] =
                    keys::take(&variable, "a variable", ["default", "enum"], &["examples"], loader)?;
                let only = values.filter(|values| values.items().len() == 1).map(|values| values.items()[0].clone());
                filled += keys::text(&default.or(only)).ok_or_else(missing)?;
            }
        }
    }
    let hosts = filled.split(',').map(|url| {
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        let authority = rest.split('/').next().unwrap_or(rest);
        authority.rsplit('@').next().unwrap_or(authority).trim()
    });
    Ok(hosts.collect::<Vec<_>>().join(","))
}

/// The Kafka server of the chosen environment, else that of production, else the first.
pub(super) fn chosen<'s>(servers: &[&'s Server], loader: &Loader) -> Option<&'s Server> {
    let kafka = || servers.iter().copied().filter(|server| server.is_kafka());
    let named = kafka().find(|server| loader.options.environment.as_ref() == Some(&server.name));
    named.or(kafka().find(|server| server.name.to_lowercase().starts_with("prod"))).or(kafka().next())
}
