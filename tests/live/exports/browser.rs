//! Drives headless Chromium through the DevTools protocol, over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::Sandbox;

/// Only a hung browser takes this long.
const PATIENCE: Duration = Duration::from_secs(90);
/// Chromium reads commands from descriptor 3 and answers on 4. No host name resolves.
const LAUNCH: &str = "exec chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage \
    --disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND' --window-size=1280,900 \
    --user-data-dir=browser --remote-debugging-pipe 3<&0 4>&1 </dev/null >/dev/null 2>&1";
/// The protocol's bit for that key.
const SHIFT: u32 = 8;

pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    /// Everything received that was no answer.
    events: Vec<Value>,
    session: Option<Value>,
}

impl Browser {
    pub fn start(sandbox: &Sandbox) -> Self {
        let mut command = sandbox.command("sh");
        command.args(["-c", LAUNCH]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap()).split(0).map_while(Result::ok);
        let mut answers = answers.map(|bytes| serde_json::from_slice(&bytes).unwrap());
        let (sender, messages) = mpsc::channel();
        std::thread::spawn(move || answers.try_for_each(|message| sender.send(message)));

        let mut browser = Self { process, messages, events: Vec::new(), session: None };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let tab = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", tab)["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    /// Loads a file afresh. `fragment` is empty, or starts with `?` or `#`.
    pub fn open(&mut self, file: &Path, fragment: &str) {
        for url in ["about:blank".into(), format!("file://{}{fragment}", file.display())] {
            self.call("Page.navigate", json!({ "url": url }));
            self.eval("document.readyState == 'complete' || new Promise(done => onload = done)");
        }
    }

    #[track_caller]
    pub fn eval(&mut self, script: &str) -> Value {
        let request = json!({ "expression": script, "returnByValue": true, "awaitPromise": true });
        let mut answer = self.call("Runtime.evaluate", request);
        assert!(answer["exceptionDetails"].is_null(), "{script}\n{answer}");
        answer["result"]["value"].take()
    }

    /// The text of the first element that matches the selector.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        let text = self.eval(&format!("document.querySelector({}).textContent", json!(selector)));
        text.as_str().unwrap().into()
    }

    /// The text of every element that matches the selector.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        serde_json::from_value(self.eval(&format!("{all}.map(it => it.textContent)"))).unwrap()
    }

    /// Runs a script, and waits for the page to act on what it did.
    #[track_caller]
    pub fn act(&mut self, script: &str) {
        self.eval(script);
        self.settle();
    }

    /// Goes back one step within the page.
    pub fn back(&mut self) {
        self.act(
            "new Promise(done => {
                const { hash } = location;
                addEventListener('hashchange', () => done(), { once: true });
                addEventListener('popstate', () => location.hash == hash && done(), { once: true });
                history.back();
            })",
        );
    }

    /// Types over what the search box holds.
    pub fn search(&mut self, text: &str) {
        self.eval("{ const box = document.querySelector('input'); box.focus(); box.select() }");
        self.call("Input.insertText", json!({ "text": text }));
        self.settle();
    }

    pub fn resize(&mut self, width: u32) {
        let size =
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", size);
        self.settle();
    }

    /// Clicks with the pointer on the first visible match of the selector whose text holds `text`.
    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        let middle = self.eval(&format!(
            "{{ const node = [...document.querySelectorAll({})]
                    .find(it => it.textContent.includes({}) && it.checkVisibility());
                const shape = node.querySelector(':scope > rect') ?? node;
                shape.scrollIntoView({{ block: 'center' }});
                const box = shape.getBoundingClientRect();
                [box.x + box.width / 2, box.y + box.height / 2] }}",
            json!(selector),
            json!(text),
        ));
        self.point(&[("mousePressed", &middle), ("mouseReleased", &middle)]);
    }

    /// Drags across an element, between two shares of its width.
    pub fn drag(&mut self, selector: &str, from: f64, to: f64) {
        let ends = self.eval(&format!(
            "{{ const box = document.querySelector({}).getBoundingClientRect();
                [{from}, {to}].map(share => [box.x + share * box.width, box.y + box.height / 2]) }}",
            json!(selector),
        ));
        let (from, to) = (&ends[0], &ends[1]);
        self.point(&[("mousePressed", from), ("mouseMoved", to), ("mouseReleased", to)]);
    }

    fn point(&mut self, events: &[(&str, &Value)]) {
        for (kind, at) in events {
            let (x, y) = (&at[0], &at[1]);
            let event = json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
        self.settle();
    }

    /// Presses keys, each a character or a name such as `Enter` or `Shift+ArrowLeft`.
    pub fn press(&mut self, keys: &[&str]) {
        for key in keys {
            let (key, modifiers) = key.strip_prefix("Shift+").map_or((*key, 0), |key| (key, SHIFT));
            let text = if key.len() == 1 { key } else { "" };
            for (kind, text) in [("keyDown", text), ("keyUp", "")] {
                let event =
                    json!({ "type": kind, "key": key, "text": text, "modifiers": modifiers });
                self.call("Input.dispatchKeyEvent", event);
            }
            self.settle();
        }
    }

    /// Nothing has been logged or thrown, no dialog opened, and nothing fetched but the pages.
    #[track_caller]
    pub fn assert_quiet(&self) {
        let amiss = self.events.iter().filter(|event| match event["method"].as_str().unwrap() {
            "Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded" => true,
            "Page.javascriptDialogOpening" => true,
            "Network.requestWillBeSent" => {
                let url = event["params"]["request"]["url"].as_str().unwrap();
                let is_page = event["params"]["type"] == "Document" && url.starts_with("file:");
                !is_page && !url.starts_with("data:")
            }
            _ => false,
        });
        assert_eq!(Vec::from_iter(amiss), Vec::<&Value>::new());
    }

    /// Waits for the page to act on an input and draw the result.
    fn settle(&mut self) {
        // A change of address is announced in a task, which frames may overtake. The page gives
        // each step of the history a state once it has drawn it.
        self.eval(
            "(async () => {
                const frame = () => new Promise(requestAnimationFrame);
                do await frame(); while (document.querySelector('main') && history.state === null);
                await frame();
            })()",
        );
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        let mut request = json!({ "id": 1, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.process.stdin.as_ref().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE).expect("Chromium should answer");
            if message["id"] == 1 {
                assert!(message["error"].is_null(), "{request}\n{message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // `wait` closes the pipe, at which Chromium ends its helpers and then itself.
        if std::thread::panicking() {
            let _ = self.process.kill();
        }
        let _ = self.process.wait();
    }
}
