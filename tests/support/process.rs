//! Other programs, as child processes.

use std::{
    env,
    io::{Seek, Write},
    process::{Child, Command, Output},
    thread,
};

/// A child process that ends with the test.
pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs the command to its end, with this on its standard input.
pub fn output_of(command: &mut Command, input: &[u8]) -> Output {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).unwrap();
    file.rewind().unwrap();
    command.stdin(file).output().unwrap_or_else(|error| panic!("{command:?}: {error}"))
}

/// For a test that sets a global recorder, which a process can do only once. It starts the test
/// program again with the calling test alone, and runs `test` there.
pub fn in_own_process(test: impl FnOnce()) {
    const IS_ALONE: &str = "TOWER_METER_TEST_IS_ALONE";
    if env::var_os(IS_ALONE).is_some() {
        return test();
    }
    // The harness names each test's thread after it.
    let name = thread::current().name().unwrap().to_owned();
    let mut command = Command::new(env::current_exe().unwrap());
    let output =
        output_of(command.args([&name, "--exact", "--include-ignored"]).env(IS_ALONE, "1"), b"");
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && printed.contains(" 1 passed;"), "{printed}");
}
