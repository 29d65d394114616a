//! A real Apache Kafka broker on free loopback ports, for the tests and the benchmarks.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;

const POM: &str = include_str!("pom.xml");

/// The shell holds the read end of a pipe from this process, so the broker ends with it however it ends.
const SUPERVISOR: &str =
    r#"data=$1; shift; "$@" >"$data/broker.log" 2>&1 & read -r _; kill -9 $!; wait; rm -rf "$data""#;

pub struct Broker {
    pub address: String,
    _supervisor: Child,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn run(command: &mut Command, need: &str) {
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

impl Broker {
    pub fn start() -> Self {
        let (classpath, data) = (jars().join("*"), tempfile::tempdir().unwrap().keep());
        let (port, controller) = (free_port(), free_port());
        let single = [
            "offsets.topic.replication.factor",
            "offsets.topic.num.partitions",
            "transaction.state.log.replication.factor",
            "transaction.state.log.min.isr",
            "transaction.state.log.num.partitions",
            "node.id",
        ];
        let settings = [
            "process.roles=broker,controller".to_owned(),
            "controller.listener.names=CONTROLLER".to_owned(),
            format!("controller.quorum.voters=1@127.0.0.1:{controller}"),
            format!("listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}"),
            format!("log.dirs={}", data.join("logs").display()),
            "auto.create.topics.enable=false".to_owned(),
            "group.initial.rebalance.delay.ms=0".to_owned(),
            "group.min.session.timeout.ms=1000".to_owned(),
            "transaction.abort.timed.out.transaction.cleanup.interval.ms=1000".to_owned(),
            "log.cleaner.dedupe.buffer.size=16777216".to_owned(),
        ];
        let properties = data.join("server.properties");
        std::fs::write(&properties, [&settings[..], &single.map(|key| format!("{key}=1"))].concat().join("\n"))
            .unwrap();

        let java = [
            "-Xmx1g",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-cp",
            classpath.to_str().unwrap(),
        ];
        run(
            Command::new("java")
                .args(java)
                .args(["kafka.tools.StorageTool", "format", "-t", "driftline-tests", "-c"])
                .arg(&properties),
            "Java 17 or later",
        );
        let mut supervisor = Command::new("sh");
        supervisor.args(["-c", SUPERVISOR, "sh"]).arg(&data).arg("java").args(java).arg("kafka.Kafka").arg(&properties);
        let supervisor = supervisor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();

        let started = Instant::now();
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            let log = || std::fs::read_to_string(data.join("broker.log")).unwrap_or_default();
            assert!(started.elapsed() < Duration::from_secs(180), "the broker did not start:\n{}", log());
            std::thread::sleep(Duration::from_millis(100));
        }
        Self { address: format!("127.0.0.1:{port}"), _supervisor: supervisor }
    }

    pub fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.address);
        config
    }

    pub fn create_topic(&self, name: &str, partitions: i32) {
        let admin: AdminClient<DefaultClientContext> = self.client().create().unwrap();
        let (topic, patience) = (NewTopic::new(name, partitions, TopicReplication::Fixed(1)), Duration::from_secs(60));
        let created = admin.create_topics([&topic], &AdminOptions::new().request_timeout(Some(patience)));
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(created).unwrap().remove(0).unwrap();
        while admin.inner().fetch_metadata(Some(name), patience).unwrap().topics()[0].partitions().is_empty() {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
