//! Child processes that never outlive the lab.
//!
//! `setpriv` asks the kernel to kill a child when its parent dies, which needs no unsafe code here. The
//! kernel takes "parent" to mean the spawning thread, so one thread that never ends spawns them all.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::files::OrPanic;
use crate::runtime::locked;
use crate::tools;
use crate::wait::{try_patiently, wait_for_ok, wait_for_value};

const TAIL_LINES: usize = 25;
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// With this, ClickHouse 25.8 rarely ends while it loads its metadata, before it takes a connection.
const CRASH_WHILE_LOADING: &str = "recursive_mutex lock failed: Invalid argument";

const PROXY_VARIABLES: [&str; 8] = [
    "ALL_PROXY",
    "all_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "HTTPS_PROXY",
    "https_proxy",
    "NO_PROXY",
    "no_proxy",
];

type SpawnRequest = (Arc<Mutex<Command>>, mpsc::Sender<io::Result<Child>>);

static SPAWNER: LazyLock<mpsc::Sender<SpawnRequest>> = LazyLock::new(|| {
    let (sender, requests) = mpsc::channel::<SpawnRequest>();
    thread::spawn(move || {
        for (command, answer) in requests {
            let _ = answer.send(locked(&command).spawn());
        }
    });
    sender
});

/// A command whose process is killed when the thread that spawned it ends, however that happens. It gets neither
/// this machine's proxy nor its AWS region, since the lab's servers are on loopback.
pub fn bound_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(tools::require("setpriv", "util-linux"));
    command.args(["--pdeathsig", "KILL", "--"]).arg(program).env("AWS_EC2_METADATA_DISABLED", "true");
    for name in PROXY_VARIABLES.iter().chain(&["AWS_REGION", "AWS_DEFAULT_REGION"]) {
        command.env_remove(name);
    }
    command
}

/// Gives this machine's proxy back to a [`bound_command`] that downloads.
pub fn keep_proxy(command: &mut Command) -> &mut Command {
    command.envs(PROXY_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
}

/// A server that can be killed, frozen and started again. Killed on drop.
pub struct Process {
    name: String,
    log: PathBuf,
    command: Arc<Mutex<Command>>,
    child: Mutex<Child>,
}

impl Process {
    /// Starts a [`bound_command`], with stdout and stderr appended to `log`.
    pub fn spawn(name: &str, mut command: Command, log: impl Into<PathBuf>) -> Self {
        let log = log.into();
        let open = || File::options().create(true).append(true).open(&log).or_panic("open a log");
        // A group of its own keeps Ctrl-C from reaching it, so that its owner decides how it ends.
        command.stdin(Stdio::null()).stdout(open()).stderr(open()).process_group(0);
        let command = Arc::new(Mutex::new(command));
        let child = Mutex::new(launch(name, &command));
        Self { name: name.to_owned(), log, command, child }
    }

    /// Starts it again after it has ended, without waiting for it to answer.
    pub fn start(&self) {
        assert!(!self.is_running(), "{} is already running", self.name);
        *locked(&self.child) = launch(&self.name, &self.command);
    }

    /// Takes effect at the next start.
    pub fn set_env(&self, key: &str, value: &str) {
        locked(&self.command).env(key, value);
    }

    /// SIGKILL. Does nothing if it has ended.
    pub fn kill(&self) {
        let mut child = locked(&self.child);
        let _ = child.kill();
        let _ = child.wait();
    }

    /// SIGTERM, and waits for the end.
    pub fn stop(&self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.wait()
    }

    pub fn wait(&self) -> ExitStatus {
        wait_for_value(&format!("{} to exit", self.name), || self.exit_status())
    }

    /// SIGSTOP: its sockets stay open, and nothing answers.
    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::SIGCONT);
    }

    pub fn sighup(&self) {
        self.signal(Signal::SIGHUP);
    }

    pub fn pid(&self) -> u32 {
        locked(&self.child).id()
    }

    pub fn is_running(&self) -> bool {
        self.exit_status().is_none()
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        locked(&self.child).try_wait().or_panic(format_args!("poll {}", self.name))
    }

    /// All that it has printed, over all its starts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Repeats `probe` until it succeeds, but gives up at once if the process ends.
    pub fn wait_until_ready<T, E: Display>(&self, mut probe: impl FnMut() -> Result<T, E>) -> T {
        wait_for_ok(&format!("{} to be ready", self.name), || {
            self.assert_running();
            probe()
        })
    }

    /// Like `wait_until_ready`, but a server that ends or stalls is started once more. Only for a lab
    /// server's first start: a later failure, or one of replwatch, may be what a test should find.
    pub(crate) fn wait_first_start<T, E: Display>(&self, mut probe: impl FnMut() -> Result<T, E>) {
        let early_exit = try_patiently(|| match self.exit_status() {
            Some(status) => Ok(Some(status)),
            None => probe().map(|_| None),
        });
        let reason = match early_exit {
            Ok(None) => return,
            Ok(Some(status)) => status.to_string(),
            Err(error) => format!("not ready in time: {error}"),
        };
        self.start_once_more(&reason, probe);
    }

    /// Like `wait_until_ready`, but a server is started once more if it meets one of ClickHouse's own faults: it falls
    /// silent, as it has after loading 200 tables, or ends with `CRASH_WHILE_LOADING`. Any other end fails the test.
    pub(crate) fn wait_restart<T, E: Display>(&self, mut probe: impl FnMut() -> Result<T, E>) {
        let is_silent = || {
            let written =
                fs::metadata(&self.log).and_then(|log| log.modified()).or_panic("read a log's time");
            written.elapsed().is_ok_and(|silence| silence > LONGEST_SILENCE)
        };
        let start = Instant::now();
        let own_fault = wait_for_ok(&format!("{} to be ready", self.name), || {
            if !self.is_running() {
                if self.log_tail().contains(CRASH_WHILE_LOADING) {
                    return Ok(Some(CRASH_WHILE_LOADING));
                }
                self.assert_running();
            }
            match probe() {
                Err(_) if start.elapsed() > LONGEST_SILENCE && is_silent() => Ok(Some("it hangs")),
                outcome => outcome.map(|_| None),
            }
        });
        if let Some(reason) = own_fault {
            self.start_once_more(reason, probe);
        }
    }

    fn start_once_more<T, E: Display>(&self, reason: &str, probe: impl FnMut() -> Result<T, E>) {
        self.kill();
        let notice = format!("{} failed to start ({reason}), and is started once more.\n", self.name);
        // The test harness would hide `eprintln!` if the test passes.
        let _ = io::stderr().write_all([notice, self.log_tail()].concat().as_bytes());
        self.start();
        self.wait_until_ready(probe);
    }

    pub(crate) fn assert_running(&self) {
        if let Some(status) = self.exit_status() {
            panic!("{} is not running ({status})", self.name);
        }
    }

    fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<&str> = log.lines().filter(|line| !is_stack_frame(line)).collect();
        let mut tail = format!("---- end of the log of {} ----\n", self.name);
        for line in &lines[lines.len().saturating_sub(TAIL_LINES)..] {
            tail += &format!("{line:.400}\n");
        }
        tail
    }

    fn signal(&self, signal: Signal) {
        // Once a child is reaped, its pid may be somebody else's.
        self.assert_running();
        kill(Pid::from_raw(self.pid().cast_signed()), signal).or_panic(format_args!("signal {}", self.name));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprint!("{}", self.log_tail());
        }
    }
}

/// One of ClickHouse's stack traces would fill the whole tail.
fn is_stack_frame(line: &str) -> bool {
    line.is_empty() || line.split_once(". ").is_some_and(|(number, _)| number.parse::<u8>().is_ok())
}

fn launch(name: &str, command: &Arc<Mutex<Command>>) -> Child {
    let (answer, child) = mpsc::channel();
    SPAWNER.send((Arc::clone(command), answer)).or_panic("reach the spawning thread");
    child.recv().or_panic("hear from the spawning thread").or_panic(format_args!("start {name}"))
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;
    use crate::files::temp_dir;

    /// Whether a server that fails so many times comes up, and how often it is started.
    fn first_start(failures: usize) -> (bool, usize) {
        let dir = temp_dir();
        let script = format!(
            "echo started; [ $(grep -c started log) -gt {failures} ] || exit 1; echo ready; exec sleep 600"
        );
        let mut command = bound_command("sh");
        command.arg("-c").arg(script).current_dir(dir.path());
        let server = Process::spawn("A script that fails on purpose", command, dir.path().join("log"));
        let probe = || if server.log().contains("ready") { Ok(()) } else { Err("it is not ready") };
        let came_up = catch_unwind(AssertUnwindSafe(|| server.wait_first_start(probe))).is_ok();
        (came_up, server.log().matches("started").count())
    }

    #[test]
    fn a_server_that_fails_to_start_gets_one_more_start() {
        assert_eq!(first_start(0), (true, 1));
        assert_eq!(first_start(1), (true, 2));
        assert_eq!(first_start(2), (false, 2));
    }
}
