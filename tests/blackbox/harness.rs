//! Runs the binary: to its end, or as a server beside a mock broker.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Long enough for a debug build on a busy machine. Only a test that fails waits for it.
const PATIENCE: Duration = Duration::from_secs(90);

/// An empty folder that commands run in.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stipule"));
        command.args(arguments).current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// Starts a command that listens, on a port that the system picks.
    pub fn listen(&self, arguments: &[&str]) -> Server {
        let log = tempfile::Builder::new().prefix(".log").tempfile_in(self.0.path()).unwrap().keep().unwrap();
        let child = self
            .command(arguments)
            .args(["--listen", "127.0.0.1:0"])
            .stdout(log.0.try_clone().unwrap())
            .stderr(log.0)
            .spawn()
            .unwrap();
        let mut server = Server { child, log: log.1, url: String::new() };
        server.url = until("the server to listen", || {
            assert!(server.child.try_wait().unwrap().is_none(), "it has ended: {}", server.log());
            Some(server.log().split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
        });
        server
    }
}

pub const ORDERS: &str = "name: orders\nschema: [{name: id, type: bigint}, {name: note, type: string}]\n";

/// A server of the contract `ORDERS`, with this config and these further arguments.
pub fn serve_orders(config: &str, arguments: &[&str]) -> (Folder, Broker, Server) {
    let (folder, broker) = (Folder::new(), Broker::new(&["orders"]));
    folder.write("orders.yaml", ORDERS);
    folder.write("stipule.yaml", config);
    let serve =
        ["serve", "orders.yaml", "--config", "stipule.yaml", "--from", "earliest", "--brokers", &broker.address()];
    let server = folder.listen(&[&serve, arguments].concat());
    (folder, broker, server)
}

/// All that a command printed.
pub fn said(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into()
}

pub fn until<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// It is killed when this is dropped.
pub struct Server {
    child: Child,
    log: PathBuf,
    pub url: String,
}

impl Server {
    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        #[allow(deprecated, reason = "ring is the provider that the binary is built with")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder().timeout(PATIENCE).tls_certs_only([]).no_proxy().build().unwrap();
        client.request(method.parse().unwrap(), format!("{}{path}", self.url))
    }

    pub fn get(&self, path: &str) -> String {
        self.request("GET", path).send().unwrap().text().unwrap()
    }

    /// The rows of a query, each as a list of values.
    pub fn rows(&self, query: &str) -> Value {
        let answer: Value =
            self.request("POST", "/api/v1/sql").json(&json!({"query": query})).send().unwrap().json().unwrap();
        let rows = answer["rows"].as_array().unwrap_or_else(|| panic!("{query}: {answer}"));
        rows.iter().map(|row| row.as_object().unwrap().values().cloned().collect::<Value>()).collect()
    }

    #[track_caller]
    pub fn expect(&self, query: &str, rows: Value) {
        let start = Instant::now();
        while self.rows(query) != rows && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(50));
        }
        assert_eq!(self.rows(query), rows, "{query}\n{}", self.log());
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.child.id())]).status().unwrap().success()
        );
    }

    /// Stops it as an operator would, and gives its exit status.
    pub fn terminate(mut self) -> Option<i32> {
        self.signal("TERM");
        until("the server to end", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Broker {
    producer: BaseProducer,
    cluster: MockCluster<'static, DefaultProducerContext>,
}

impl Broker {
    /// With these topics, of one partition each.
    pub fn new(topics: &[&str]) -> Self {
        let cluster = MockCluster::new(1).unwrap();
        topics.iter().for_each(|topic| cluster.create_topic(topic, 1, 1).unwrap());
        Self {
            producer: ClientConfig::new().set("bootstrap.servers", cluster.bootstrap_servers()).create().unwrap(),
            cluster,
        }
    }

    pub fn address(&self) -> String {
        self.cluster.bootstrap_servers()
    }

    pub fn send_at(&self, topic: &str, message: &str, at: chrono::DateTime<chrono::Utc>) {
        self.producer.send(BaseRecord::<(), str>::to(topic).payload(message).timestamp(at.timestamp_millis())).unwrap();
        self.producer.flush(PATIENCE).unwrap();
    }

    pub fn send(&self, topic: &str, messages: &[&str]) {
        messages
            .iter()
            .for_each(|message| self.producer.send(BaseRecord::<(), str>::to(topic).payload(message)).unwrap());
        self.producer.flush(PATIENCE).unwrap();
    }
}

/// A path within the project.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
