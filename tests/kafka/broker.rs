//! Real Apache Kafka brokers on free loopback ports.

use std::collections::BTreeMap;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

const POM: &str = include_str!("pom.xml");

/// Each shell holds the read end of a pipe from this process, so it acts when that ends, however it ends.
const SUPERVISOR: &str = r#"log=$1; shift; "$@" >>"$log" 2>&1 & read -r _; kill -9 $!; wait"#;
const JANITOR: &str = r#"read -r _; sleep 2; rm -rf "$1""#;
const PATIENCE: Duration = Duration::from_secs(180);

pub struct Broker {
    /// Of the plain listeners.
    pub address: String,
    nodes: Vec<Node>,
    _janitor: Child,
}

struct Node {
    properties: PathBuf,
    /// By listener: the port that it binds, and the one that it tells clients of.
    ports: BTreeMap<&'static str, (u16, u16)>,
    supervisor: Mutex<Option<Child>>,
}

/// What differs from one broker with a plain listener.
#[derive(Default)]
pub struct Setup {
    pub more_nodes: usize,
    /// Each with its security protocol. The one named `PROXIED` tells clients of a port that it leaves free.
    pub listeners: Vec<(&'static str, &'static str)>,
    pub settings: Vec<String>,
    pub format_arguments: Vec<String>,
}

/// It is below the ports that outgoing connections take, so it is still free when a server comes back.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(rand::random_range(12_000..30_000)));
    std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed))
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

pub fn run(command: &mut Command, need: &str) {
    let output = command.output().unwrap_or_else(|error| panic!("the Kafka tests need {need} on the PATH: {error}"));
    assert!(
        output.status.success(),
        "{need} failed:\n{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}

/// Fetches the broker's jars from Maven Central, once.
fn jars() -> PathBuf {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("kafka");
    let (jars, fetched) = (home.join("jars"), home.join("fetched.xml"));
    if std::fs::read_to_string(&fetched).ok().as_deref() != Some(POM) {
        std::fs::remove_dir_all(&home).ok();
        std::fs::create_dir_all(&home).unwrap();
        std::fs::write(home.join("pom.xml"), POM).unwrap();
        let goal = ["-B", "-q", "dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=jars"];
        run(Command::new("mvn").args(goal).current_dir(&home), "Maven");
        std::fs::write(fetched, POM).unwrap();
    }
    jars
}

/// Java, with Kafka on its class path.
pub fn java() -> Vec<String> {
    static JARS: LazyLock<PathBuf> = LazyLock::new(jars);
    let options =
        "java -Xmx1g -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp";
    options.split(' ').map(str::to_owned).chain([JARS.join("*").display().to_string()]).collect()
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script, "sh"]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

impl Node {
    fn launch(&self) {
        let mut command = shell(SUPERVISOR);
        command.arg(self.properties.with_extension("log")).args(java()).arg("kafka.Kafka").arg(&self.properties);
        *self.supervisor.lock().unwrap() = Some(command.spawn().unwrap());
    }

    fn await_port(&self) {
        let started = Instant::now();
        while TcpStream::connect(("127.0.0.1", self.ports["PLAINTEXT"].0)).is_err() {
            let log = || std::fs::read_to_string(self.properties.with_extension("log")).unwrap_or_default();
            assert!(started.elapsed() < PATIENCE, "the broker did not start:\n{}", log());
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

fn joined(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(",")
}

impl Broker {
    pub fn start() -> Self {
        Self::start_with(&Setup::default())
    }

    pub fn start_with(setup: &Setup) -> Self {
        let data = tempfile::tempdir().unwrap().keep();
        let janitor = shell(JANITOR).arg(&data).spawn().unwrap();
        let listeners = [&[("PLAINTEXT", "PLAINTEXT"), ("CONTROLLER", "PLAINTEXT")], &setup.listeners[..]].concat();
        let ports = |&(name, _): &(&'static str, &str)| {
            let port = free_port();
            (name, (port, if name == "PROXIED" { free_port() } else { port }))
        };
        let node = |id| Node {
            properties: data.join(format!("{id}.properties")),
            ports: listeners.iter().map(ports).collect(),
            supervisor: Mutex::default(),
        };
        let nodes: Vec<_> = (0..=setup.more_nodes).map(node).collect();
        let voters =
            joined(nodes.iter().enumerate().map(|(id, node)| format!("{id}@127.0.0.1:{}", node.ports["CONTROLLER"].0)));
        let protocols = joined(listeners.iter().map(|(name, protocol)| format!("{name}:{protocol}")));
        let (copies, in_sync) = (nodes.len(), nodes.len().min(2));
        for (id, node) in nodes.iter().enumerate() {
            let bound = joined(node.ports.iter().map(|(name, (port, _))| format!("{name}://127.0.0.1:{port}")));
            let told = joined(node.ports.iter().map(|(name, (_, port))| format!("{name}://127.0.0.1:{port}")));
            let settings = format!(
                "node.id={id}
                process.roles=broker,controller
                controller.listener.names=CONTROLLER
                controller.quorum.voters={voters}
                listeners={bound}
                advertised.listeners={told}
                listener.security.protocol.map={protocols}
                log.dirs={logs}
                default.replication.factor={copies}
                offsets.topic.replication.factor={copies}
                transaction.state.log.replication.factor={copies}
                min.insync.replicas={in_sync}
                transaction.state.log.min.isr={in_sync}
                offsets.topic.num.partitions={copies}
                transaction.state.log.num.partitions={copies}
                auto.create.topics.enable=false
                group.initial.rebalance.delay.ms=0
                group.min.session.timeout.ms=1000
                transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
                log.cleaner.dedupe.buffer.size=16777216
                {more}",
                logs = data.join(id.to_string()).display(),
                more = setup.settings.join("\n"),
            );
            std::fs::write(&node.properties, settings).unwrap();
            let mut format = Command::new("env");
            format.args(java()).args(["kafka.tools.StorageTool", "format", "-t", "driftline-tests", "-c"]);
            run(format.arg(&node.properties).args(&setup.format_arguments), "Java 25");
        }
        nodes.iter().for_each(Node::launch);
        nodes.iter().for_each(Node::await_port);
        let broker = Self { address: String::new(), nodes, _janitor: janitor };
        Self { address: broker.address_of("PLAINTEXT"), ..broker }
    }

    /// For each node, the port that a listener binds and the one that it tells clients of.
    pub fn ports(&self, listener: &str) -> Vec<(u16, u16)> {
        self.nodes.iter().map(|node| node.ports[listener]).collect()
    }

    pub fn address_of(&self, listener: &str) -> String {
        joined(self.ports(listener).iter().map(|(_, port)| format!("127.0.0.1:{port}")))
    }

    /// With SIGKILL.
    pub fn kill(&self, node: usize) {
        // Waiting closes its pipe.
        self.nodes[node].supervisor.lock().unwrap().take().unwrap().wait().unwrap();
    }

    pub fn revive(&self, node: usize) {
        self.nodes[node].launch();
        self.nodes[node].await_port();
    }

    pub fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.address);
        config
    }

    pub fn create_topic(&self, name: &str, partitions: i32) {
        let (admin, topic) =
            (self.admin(), NewTopic::new(name, partitions, TopicReplication::Fixed(self.nodes.len() as i32)));
        // Brokers that have just started may not all be known yet.
        let started = Instant::now();
        while let Err(error) = finish(admin.create_topics([&topic], &patient())).unwrap().remove(0) {
            assert!(error.1 == RDKafkaErrorCode::InvalidReplicationFactor && started.elapsed() < PATIENCE, "{error:?}");
            std::thread::sleep(Duration::from_millis(200));
        }
        self.await_partitions(name, partitions);
    }

    pub fn add_partitions(&self, name: &str, total: i32) {
        finish(self.admin().create_partitions([&NewPartitions::new(name, total as usize)], &patient()))
            .unwrap()
            .remove(0)
            .unwrap();
        self.await_partitions(name, total);
    }

    /// As retention does.
    pub fn delete_records(&self, name: &str, partition: i32, before: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(name, partition, Offset::Offset(before)).unwrap();
        finish(self.admin().delete_records(&list, &patient())).unwrap().elements()[0].error().unwrap();
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client().create().unwrap()
    }

    fn await_partitions(&self, name: &str, partitions: i32) {
        let admin = self.admin();
        while admin.inner().fetch_metadata(Some(name), PATIENCE).unwrap().topics()[0].partitions().len()
            < partitions as usize
        {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

fn patient() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE / 2))
}

fn finish<T>(request: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(request)
}
