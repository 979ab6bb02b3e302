//! A headless Chromium, driven over the DevTools protocol on a pipe.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::files::{OrPanic, temp_dir};
use crate::process::bound_command;
use crate::tools;
use crate::wait::{PATIENCE, wait_for_ok};

/// Together these keep the browser from reaching for anything but loopback.
const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP replwatch.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Browser {
    child: Child,
    commands: ChildStdin,
    messages: Receiver<Value>,
    last_id: u64,
    session: Option<String>,
    _profile: TempDir,
}

impl Browser {
    /// A name for 127.0.0.1 that is no secure context, as a daemon's plain HTTP is not.
    pub const PLAIN_HOST: &str = "replwatch.test";

    /// The arguments of a Chromium that keeps to loopback and to this profile.
    fn flags(profile: &Path) -> Vec<String> {
        // Chromium does not start as root with its sandbox on.
        let is_root = profile.metadata().or_panic("look at the profile").uid() == 0;
        let fixed = FLAGS.into_iter().chain(is_root.then_some("--no-sandbox")).map(str::to_owned);
        fixed.chain([format!("--user-data-dir={}", profile.display())]).collect()
    }

    pub fn start() -> Self {
        let profile = temp_dir();
        let log = File::create(profile.path().join("log")).or_panic("create the browser's log");
        // It reads descriptor 3 and writes 4.
        let mut child = bound_command("sh")
            .args(["-c", r#"exec "$@" --remote-debugging-pipe 3<&0 4>&1 </dev/null >&2"#, "sh"])
            .arg(tools::require("chromium", "chromium"))
            .args(Self::flags(profile.path()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()
            .or_panic("start Chromium");
        let (commands, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            let texts = BufReader::new(output).split(0).map_while(Result::ok);
            texts.flat_map(|text| serde_json::from_slice(&text)).try_for_each(|message| sender.send(message))
        });
        let mut browser = Self { child, commands, messages, last_id: 0, session: None, _profile: profile };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached =
            browser.call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}));
        browser.session = attached["sessionId"].as_str().map(str::to_owned);
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).or_panic(format_args!("call {method}"))
    }

    fn try_call(&mut self, method: &str, params: Value) -> Result<Value, String> {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = json!(session);
        }
        self.commands.write_all(format!("{command}\0").as_bytes()).or_panic("write to Chromium");
        loop {
            let mut message: Value = self.messages.recv_timeout(PATIENCE).or_panic("hear from Chromium");
            if message["id"] == self.last_id {
                let error = message.get("error").or(message["result"].get("exceptionDetails"));
                return error.map(Value::to_string).map_or_else(|| Ok(message["result"].take()), Err);
            }
        }
    }

    /// The value of a JavaScript expression, which runs as if the user had caused it.
    #[track_caller]
    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.try_evaluate(expression).or_panic(format_args!("evaluate {expression}"))
    }

    fn try_evaluate(&mut self, expression: &str) -> Result<Value, String> {
        let params = json!({"expression": expression, "returnByValue": true, "userGesture": true});
        Ok(self.try_call("Runtime.evaluate", params)?["result"]["value"].take())
    }

    /// Waits until the expression is `true`.
    #[track_caller]
    pub fn wait_until(&mut self, expression: &str) {
        wait_for_ok(expression, || match self.try_evaluate(expression)? {
            Value::Bool(true) => Ok(()),
            _ => Err(format!("the page says {}", self.try_evaluate("document.body.innerText")?)),
        });
    }

    /// Loads the page anew, and waits until its scripts have run.
    #[track_caller]
    pub fn open(&mut self, url: &str) {
        self.evaluate("window.isLeft = true");
        self.call("Page.navigate", json!({"url": url}));
        self.wait_until("!window.isLeft && document.readyState === 'complete'");
    }

    /// What Ctrl+V would paste.
    #[track_caller]
    pub fn clipboard(&mut self) -> String {
        self.evaluate(
            "window.pasted = ''; document.addEventListener('paste', (event) => { \
             window.pasted = event.clipboardData.getData('text'); event.preventDefault(); }, {once: true})",
        );
        self.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "commands": ["paste"]}));
        self.evaluate("window.pasted").as_str().unwrap_or_default().to_owned()
    }

    pub fn resize(&mut self, width: u64, height: u64) {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    /// A PNG of the window at this size, in base64.
    pub fn screenshot(&mut self, (width, height): (u64, u64), scheme: &str) -> String {
        self.resize(width, height);
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.call("Emulation.setEmulatedMedia", json!({"features": features}));
        self.call("Page.captureScreenshot", json!({}))["data"].as_str().unwrap_or_default().to_owned()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
