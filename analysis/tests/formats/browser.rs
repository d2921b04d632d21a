//! Drives headless Chromium over its DevTools pipe, with no network and no port.

use crate::support::rendered;
use causal_analysis::record::Profile;
use causal_analysis::render::Format;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use tempfile::TempDir;

pub struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    next_id: u64,
    events: Vec<Value>,
    home: TempDir,
}

impl Browser {
    /// Opens the report on a profile.
    pub fn showing(profile: &Profile, format: Format) -> Browser {
        let mut browser = Browser::start();
        let page = browser.home.path().join(if format == Format::Svg { "report.svg" } else { "report.html" });
        std::fs::write(&page, rendered(profile, format)).unwrap();
        browser.events.clear();
        browser.call("Page.navigate", json!({ "url": format!("file://{}", page.display()) }));
        browser.wait_for("location.protocol == 'file:' && document.readyState == 'complete'");
        browser
    }

    pub fn start() -> Browser {
        let home = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        // The protocol uses descriptors 3 and 4.
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"]);
        command.args(["--headless", "--remote-debugging-pipe", "--disable-gpu", "--no-first-run", "--disable-sync"]);
        command.args(["--disable-background-networking", "--disable-component-update", "--disable-quic"]);
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND").arg(format!("--user-data-dir={}", home.path().display()));
        // Chromium refuses to start as root with its sandbox on.
        command.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Browser { child, replies, session: None, next_id: 0, events: Vec::new(), home };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached = browser.call("Target.attachToTarget", json!({ "targetId": tab["targetId"], "flatten": true }));
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Page", "Runtime", "Network", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    fn receive(&mut self) -> Value {
        let mut message = Vec::new();
        self.replies.read_until(0, &mut message).unwrap();
        assert_eq!(message.pop(), Some(0), "chromium ended; is it installed?");
        serde_json::from_slice(&message).unwrap()
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.next_id += 1;
        let mut request = json!({ "id": self.next_id, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        write!(self.child.stdin.as_ref().unwrap(), "{request}\0").expect("chromium ended; is it installed?");
        loop {
            let message = self.receive();
            if message["id"] == self.next_id {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].clone();
            }
            self.events.push(message);
        }
    }

    pub fn reload(&mut self) {
        self.evaluate("window.isStale = true");
        self.call("Page.reload", json!({}));
        self.wait_for("!window.isStale && document.readyState == 'complete'");
    }

    pub fn resize(&mut self, width: u32) {
        let screen = json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    /// Polls, since a page acts on input in its own time. A minute means that it never will.
    pub fn wait_for(&mut self, condition: &str) {
        for _ in 0..3000 {
            if self.evaluate(condition) == true {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        panic!("never true: {condition}");
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        let reply = self.call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true }));
        assert!(reply["exceptionDetails"].is_null(), "{reply}");
        reply["result"]["value"].clone()
    }

    /// The text of each element in view that matches.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts =
            self.evaluate(&format!("{all}.filter((it) => it.checkVisibility()).map((it) => it.textContent.trim())"));
        serde_json::from_value(texts).unwrap()
    }

    /// Clicks, with the mouse, the first element in view that matches and starts with `text`.
    pub fn click(&mut self, selector: &str, text: &str) {
        let script = format!(
            "{{ const it = [...document.querySelectorAll({})].find((it) => it.checkVisibility() && it.textContent.trim().startsWith({}));
               it.scrollIntoView({{ block: 'center' }}); const box = it.getClientRects()[0]; [box.x + box.width / 2, box.y + box.height / 2] }}",
            json!(selector),
            json!(text)
        );
        let at = self.evaluate(&script);
        for kind in ["mousePressed", "mouseReleased"] {
            self.call(
                "Input.dispatchMouseEvent",
                json!({ "type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": 1 }),
            );
        }
    }

    pub fn type_in(&mut self, text: &str) {
        self.call("Input.insertText", json!({ "text": text }));
    }

    /// Presses Tab until `condition` holds of the focused element.
    pub fn tab_to(&mut self, condition: &str) {
        let reached = (0..80).any(|_| {
            self.press("Tab");
            self.evaluate(&format!("document.activeElement.{condition}")) == true
        });
        assert!(reached, "the keyboard cannot reach {condition}");
    }

    /// Presses a key as a keyboard would.
    pub fn press(&mut self, key: &str) {
        let codes = [
            ("Tab", 9),
            ("Enter", 13),
            ("Escape", 27),
            ("ArrowLeft", 37),
            ("ArrowUp", 38),
            ("ArrowRight", 39),
            ("ArrowDown", 40),
        ];
        let (code, text) =
            (codes.iter().find(|(name, _)| *name == key).unwrap().1, if key == "Enter" { "\r" } else { "" });
        for kind in ["keyDown", "keyUp"] {
            let event = json!({ "type": kind, "key": key, "code": key, "windowsVirtualKeyCode": code, "text": text });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Script errors, policy violations and requests for anything but the page itself, since it was opened.
    pub fn complaints(&self) -> Vec<&Value> {
        let is_complaint = |event: &&Value| match event["method"].as_str() {
            Some("Runtime.exceptionThrown" | "Log.entryAdded") => true,
            Some("Network.requestWillBeSent") => {
                let params = &event["params"];
                params["type"] != "Document" && params["request"]["url"] != "data:,"
            }
            _ => false,
        };
        self.events.iter().filter(is_complaint).collect()
    }
}

impl Drop for Browser {
    /// Closing its pipe makes Chromium shut down in good order, helpers and all.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = std::io::copy(&mut self.replies, &mut std::io::sink());
        let _ = self.child.wait();
    }
}
