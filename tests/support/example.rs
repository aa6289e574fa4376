//! The examples, run as a user would.

use std::{
    ffi::OsStr,
    io::{BufRead, BufReader, Read},
    net::SocketAddr,
    process::{ChildStdout, Command, Stdio},
    sync::LazyLock,
};

use serde_json::Value;

use super::{Process, output_of};

pub struct Example {
    pub address: SocketAddr,
    pub process: Process,
    printed: BufReader<ChildStdout>,
}

/// The features of the tests. With any others, cargo would build the library again.
const FEATURES: [(&str, bool); 9] = [
    ("default", cfg!(feature = "default")),
    ("axum", cfg!(feature = "axum")),
    ("templates", cfg!(feature = "templates")),
    ("json", cfg!(feature = "json")),
    ("llm", cfg!(feature = "llm")),
    ("reqwest", cfg!(feature = "reqwest")),
    ("opentelemetry", cfg!(feature = "opentelemetry")),
    ("protobuf", cfg!(feature = "protobuf")),
    ("metrics-024", cfg!(feature = "metrics-024")),
];

/// What cargo says as it builds the examples. `cargo test` has built them, unless it was given a
/// filter.
static BUILT: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--message-format=json", "--examples", "--no-default-features"]);
    for (feature, _) in FEATURES.iter().filter(|(_, is_on)| *is_on) {
        cargo.args(["--features", feature]);
    }
    let built = output_of(cargo.current_dir(env!("CARGO_MANIFEST_DIR")), b"");
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    serde_json::Deserializer::from_slice(&built.stdout).into_iter().map(Result::unwrap).collect()
});

/// The path of an example's executable, which is up to date.
pub fn build_example(name: &str) -> String {
    let mut messages = BUILT.iter().filter(|message| message["target"]["name"] == name);
    let executable = messages.find_map(|message| message["executable"].as_str());
    executable.unwrap_or_else(|| panic!("these features build no example {name}")).to_owned()
}

impl Example {
    /// Starts it on a free port. If it exits instead, returns what it printed as its error.
    pub fn start(executable: &str, default_labels: Option<&OsStr>) -> Result<Self, String> {
        let mut command = Command::new(executable);
        command.env_remove("METRIC_DEFAULT_LABELS");
        Self::run(command.envs(default_labels.map(|labels| ("METRIC_DEFAULT_LABELS", labels))))
    }

    /// [`start`](Self::start) for a command with settings of its own.
    pub fn run(command: &mut Command) -> Result<Self, String> {
        command.env("ADDR", "127.0.0.1:0").stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = Process::spawn(command);
        let (mut printed, mut line) =
            (BufReader::new(process.0.stdout.take().unwrap()), String::new());
        printed.read_line(&mut line).unwrap();
        match line.trim().strip_prefix("Listening on http://") {
            Some(address) => Ok(Self { address: address.parse().unwrap(), process, printed }),
            None => {
                process.0.stderr.take().unwrap().read_to_string(&mut line).unwrap();
                assert!(!process.0.wait().unwrap().success());
                Err(line)
            }
        }
    }

    /// Waits for the next line that it prints.
    pub fn next_line(&mut self) -> String {
        self.printed.by_ref().lines().next().unwrap().unwrap()
    }
}
